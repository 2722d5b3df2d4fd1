"""Every classifier by name."""

from spirula import specs
from spirula.aliases import Metric
from spirula.classifiers.base import Classifier
from spirula.classifiers.linear import Lda, Svm
from spirula.classifiers.lrc import Lrc
from spirula.classifiers.neighbours import NearestMean, NearestNeighbour
from spirula.classifiers.subspaces import Subspaces

_KINDS: tuple[type[Classifier], ...] = (Lrc, NearestNeighbour, NearestMean, Svm, Lda)
CLASSIFIERS = {kind.name: kind for kind in _KINDS}


def find_classifier(spec: str | None, metric: Metric = "l2") -> Classifier:
    """Return the classifier that `spec` names. None gives `lrc`, or `nn` if the descriptor's metric is a function."""
    if spec is None:
        spec = "nn" if callable(metric) else "lrc"
    return specs.parse(spec, CLASSIFIERS, "classifier")


def find_tuned(spec: str) -> Classifier:
    """Return the classifier that a model's file names. Tuning may have chosen one that users cannot ask for by name."""
    return specs.parse(spec, CLASSIFIERS | {Subspaces.name: Subspaces}, "classifier")
