"""The names under which `evaluate` imports `fitted_classifier`."""

from spirula.classify.fitted_classifier import FittedClassifier as Head
from spirula.classify.fitted_classifier import fit_classifiers as fit_heads
from spirula.classify.fitted_classifier import winners

__all__ = ["Head", "fit_heads", "winners"]
