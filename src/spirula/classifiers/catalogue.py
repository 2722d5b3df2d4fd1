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
    """The classifier that `spec` names. The default is `lrc`, or `nn` for a descriptor with a distance of its own."""
    return specs.parse(("nn" if callable(metric) else "lrc") if spec is None else spec, CLASSIFIERS, "classifier")


def find_tuned(spec: str) -> Classifier:
    """The classifier of a stored head, which tuning may have made from one that users can name."""
    return specs.parse(spec, CLASSIFIERS | {Subspaces.name: Subspaces}, "classifier")
