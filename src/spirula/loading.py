"""Open a saved model of any kind."""

from typing import Any

from spirula.aliases import FilePath
from spirula.classify import storage
from spirula.classify.model import Model
from spirula.descriptors.catalogue import DescriptorLike
from spirula.inspection import Inspector
from spirula.maps import PixelModel
from spirula.model_file import read_archive

_KINDS: dict[str, type[PixelModel | Inspector]] = {each.kind: each for each in (PixelModel, Inspector)}


def load_model(path: FilePath, descriptor: DescriptorLike | None = None) -> Model | PixelModel | Inspector:
    """Open a saved model of any kind. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
        A file written by a model's `save`, or by ``spirula train``.
    descriptor : function or Descriptor, optional
        The function that the model was trained with, if it was trained with one of your own. A file stores no code, so
        that must be given again.

    Returns
    -------
    A `Model`, a `PixelModel` or an `Inspector`, whichever was saved.

    Examples
    --------
    >>> load_model("stone.model").classes  # doctest: +SKIP
    ['brick', 'grass', 'gravel']
    """
    header, arrays = read_archive(path)
    if kind := _KINDS.get(str(header.get("kind"))):
        return kind.restore(path, header, arrays)
    return Model(storage.restore(path, header, arrays, descriptor))


def summarise_model(path: FilePath) -> dict[str, Any]:
    """Return a saved model's `summary`. This works without the function that the model may have been trained with."""
    header, arrays = read_archive(path)
    if kind := _KINDS.get(str(header.get("kind"))):
        return kind.restore(path, header, arrays).summary()
    return storage.summarise_header(path, header)
