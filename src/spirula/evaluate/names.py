"""Short names for tables."""

from spirula.classify.catalogue import CLASSIFIERS
from spirula.descriptors.catalogue import descriptor
from spirula.errors import OptionError


def brief(spec: str) -> str:
    """A descriptor or classifier without the options that have their defaults.

    >>> brief("lbp:mapping=u2,grid=1,points=8,radius=1"), brief("lrc:alpha=auto,joint=auto")
    ('lbp:mapping=u2', 'lrc')
    """
    name, _, options = spec.partition(":")
    try:
        usual = (CLASSIFIERS[name]() if name in CLASSIFIERS else descriptor(name)).spec.partition(":")[2].split(",")
    except OptionError:  # the user's own
        return spec
    changed = ",".join(option for option in options.split(",") if option not in usual)
    return f"{name}:{changed}" if changed else name
