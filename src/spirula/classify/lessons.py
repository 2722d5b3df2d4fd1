"""The name under which `evaluate` imports `Sample`."""

from spirula.classify.samples import Sample as Lesson

__all__ = ["Lesson"]
