"""Every descriptor by name."""

from collections.abc import Callable
from typing import Any, TypeAlias

from spirula import specs
from spirula.descriptors.base import Descriptor
from spirula.descriptors.dbc import Dbc
from spirula.descriptors.dbc_haar_hog import DbcHaarHog
from spirula.descriptors.function import Function
from spirula.descriptors.hog import Hog
from spirula.descriptors.lbp import Circle, Ellipse, FourSpirals, OneSpiral, SamplePoints, TwoSpirals
from spirula.descriptors.photo import Photo
from spirula.descriptors.texture import Texture
from spirula.errors import OptionError

DescriptorLike: TypeAlias = str | Descriptor | Callable[..., Any]

_KINDS: tuple[type[Descriptor], ...] = (
    *(Texture, Photo),
    *(Circle, Ellipse, OneSpiral, TwoSpirals, FourSpirals, SamplePoints),
    *(Dbc, Hog, DbcHaarHog),
)
DESCRIPTORS = {kind.name: kind for kind in _KINDS}
NAMES = tuple(DESCRIPTORS)


def descriptor(spec: DescriptorLike, **options: object) -> Descriptor:
    """The descriptor that a string names. A descriptor passes through, and a function is wrapped as one.

    >>> descriptor("S4LBP:points=16,mapping=u2").size
    972
    >>> descriptor("lbp", radius=2).spec
    'lbp:mapping=none,grid=1,points=8,radius=2'
    """
    if not callable(spec):
        return specs.parse(spec, DESCRIPTORS, "descriptor", **options)
    if options:
        raise OptionError("options go with a descriptor's name, not with a function or a finished descriptor")
    return spec if isinstance(spec, Descriptor) else Function(spec)
