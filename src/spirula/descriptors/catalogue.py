"""The catalogue of descriptors, and the function that builds one from its name."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module

from numpy.typing import ArrayLike

from spirula import specs
from spirula.descriptors.base import Descriptor
from spirula.descriptors.function import Function
from spirula.errors import OptionError

type DescriptorLike = str | Descriptor | Callable[..., ArrayLike]

# The class behind each name. Its module is imported only when the name is first used, since some are slow to import.
_CLASS_PATHS = {
    "texture": "descriptors.texture.Texture",
    "photo": "descriptors.photo.Photo",
    "lbp": "descriptors.lbp.Circle",
    "elbp": "descriptors.lbp.Ellipse",
    "s1lbp": "descriptors.lbp.OneSpiral",
    "s2lbp": "descriptors.lbp.TwoSpirals",
    "s4lbp": "descriptors.lbp.FourSpirals",
    "custom-lbp": "descriptors.lbp.SamplePoints",
    "dbc": "descriptors.dbc.Dbc",
    "hog": "descriptors.hog.Hog",
    "dbc-haar-hog": "descriptors.dbc_haar_hog.DbcHaarHog",
    "glcm": "descriptors.glcm.Glcm",
    "gabor": "descriptors.gabor.Gabor",
    "bsif": "baselines.bsif.Bsif",
    "lep": "baselines.lep.Lep",
    "nrlbp": "baselines.nrlbp.Nrlbp",
    "msjlbp": "baselines.msjlbp.Msjlbp",
    "pricolbp": "baselines.pricolbp.Pricolbp",
    "elgs": "baselines.elgs.Elgs",
    "drlbp": "baselines.drlbp.Drlbp",
    "clbp": "baselines.clbp.Clbp",
    "ltp": "baselines.ltp.Ltp",
    "mrelbp": "baselines.mrelbp.Mrelbp",
    "color-histogram": "baselines.color_histogram.ColorHistogram",
    "color-emd": "baselines.color_emd.ColorEmd",
    "tiles-gvf": "baselines.tiles_gvf.TilesGvf",
    "sift-lbp-image": "baselines.sift_lbp.SiftLbpImage",
    "sift-lbp-patch": "baselines.sift_lbp.SiftLbpPatch",
    "h-descriptor": "baselines.h_descriptor.HDescriptor",
    "h-fusion": "baselines.h_fusion.HFusion",
    "phow-gray": "baselines.phow.PhowGray",
    "phow-color": "baselines.phow.PhowColor",
    "dinov2": "baselines.dinov2.Dinov2",
}
NAMES = tuple(_CLASS_PATHS)


class _LazyClasses(Mapping[str, type[Descriptor]]):
    """A mapping from each name to its class, which imports the class on access."""

    def __getitem__(self, name: str) -> type[Descriptor]:
        module, _, attribute = _CLASS_PATHS[name].rpartition(".")
        kind: type[Descriptor] = getattr(import_module(f"spirula.{module}"), attribute)
        return kind

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASS_PATHS)

    def __len__(self) -> int:
        return len(_CLASS_PATHS)


KINDS = _LazyClasses()


def descriptor(spec: DescriptorLike, **options: object) -> Descriptor:
    """Build a descriptor from its name and options.

    Parameters
    ----------
    spec : str, Descriptor or callable
        A name with optional settings, such as ``"lbp"`` or ``"lbp:points=16,radius=2"``. Case does not matter.
        ``spirula info --methods`` lists the names and their options. A `Descriptor` is returned as it is. A function
        from an image to a flat vector is wrapped as a descriptor.
    **options
        Settings for a named descriptor, which override those in the string.

    Returns
    -------
    A `Descriptor`. Unless the options give a ``revision``, it has its method's newest.

    Examples
    --------
    >>> descriptor("S4LBP:points=16,mapping=u2").size
    972
    >>> descriptor("lbp", radius=2).spec
    'lbp:mapping=none,grid=1,points=8,radius=2'
    """
    if not callable(spec):
        kind, given = specs.split(spec, KINDS, "descriptor")
        return build(kind, given | options, kind.newest_revision)
    if options:
        raise OptionError("options go with a descriptor's name, not with a function or a finished descriptor")
    return spec if isinstance(spec, Descriptor) else Function(spec)


def build(kind: type[Descriptor], options: Mapping[str, object], revision: int) -> Descriptor:
    """Build a descriptor of the class `kind`. `revision` applies unless `options` has a revision of its own."""
    others = dict(options)
    wanted = str(others.pop("revision", revision))
    if not (wanted.isdecimal() and 1 <= int(wanted) <= kind.newest_revision):
        raise OptionError(f"{kind.name} has no revision {wanted}: the newest is {kind.newest_revision}")
    return specs.build(kind, others, revision=int(wanted))
