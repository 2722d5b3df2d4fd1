"""The names under which `evaluate` imports `training_set`."""

from spirula.classify.samples import Sample
from spirula.classify.training_set import TrainingSet, fingerprint

__all__ = ["Memory", "fingerprint"]


class Memory(TrainingSet):
    @property
    def lessons(self) -> list[Sample]:
        return self.samples
