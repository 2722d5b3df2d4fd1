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
    """Open a saved model. No code in the file is ever run, so a model made with a function needs that again."""
    header, arrays = read_archive(path)
    if kind := _KINDS.get(str(header.get("kind"))):
        return kind.restore(path, header, arrays)
    return Model(storage.restore(path, header, arrays, descriptor))


def summarise_model(path: FilePath) -> dict[str, Any]:
    """The model's `summary`, which needs no function that it was made with."""
    header, arrays = read_archive(path)
    if kind := _KINDS.get(str(header.get("kind"))):
        return kind.restore(path, header, arrays).summary()
    return storage.summarise_header(path, header)
