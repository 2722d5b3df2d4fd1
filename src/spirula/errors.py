"""The errors that bad input raises. Each message is one line: the cause, then the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Real


class SpirulaError(ValueError):
    """The base class of every error that Spirula raises on purpose. It is a `ValueError`.

    Examples
    --------
    >>> import spirula
    >>> try:
    ...     spirula.nearest([[1.0]], [[2.0]], k=0)
    ... except spirula.SpirulaError as error:
    ...     print(error)
    k must be a whole number of at least 1, not 0
    """


class OptionError(SpirulaError):
    """A name, option or argument is wrong."""


class ImageError(SpirulaError):
    """An image cannot be read or described."""


class TooSmallError(ImageError):
    """An image is smaller than the descriptor's neighbourhood."""


class UnmarkedPageError(ImageError):
    """A stack of masks marks nothing on one of its pages."""


class MissingFileError(SpirulaError, FileNotFoundError):
    """A file or folder does not exist."""


class StoreError(SpirulaError):
    """A model or index file cannot be used."""


def missing_extra(purpose: str, extra: str) -> OptionError:
    return OptionError(f"{purpose} needs the extra '{extra}'; install spirula[{extra}]")


def newer_format(path: object, version: object, known: int) -> StoreError:
    return StoreError(f"{path}: its format is {version} and this release reads up to {known}; upgrade Spirula")


def unknown_choice(kind: str, given: object, valid: Iterable[str]) -> OptionError:
    """Return the error for a misspelt name, which suggests the nearest valid one."""
    choices = list(valid)
    if not choices:
        return OptionError(f"unknown {kind} {given!r}: there are none, so leave it out")
    nearest = get_close_matches(str(given).lower(), choices, n=1, cutoff=0.5)
    guess = f"did you mean {nearest[0]!r}? The" if nearest else "the"
    return OptionError(f"unknown {kind} {given!r}: {guess} choices are {', '.join(choices)}")


def check_rate(false_alarms: object) -> float:
    """Return a rate of false alarms as a float, or raise an error unless it is at least 0 and below 1."""
    if not isinstance(false_alarms, Real) or not 0 <= float(false_alarms) < 1:
        raise OptionError(f"the rate of false alarms is a share from 0 to below 1, such as 0.05, not {false_alarms!r}")
    return float(false_alarms)
