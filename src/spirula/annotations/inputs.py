"""The forms in which users give annotations and the names of their classes."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from spirula.aliases import FilePath, ImageSource


class GeoInterface(Protocol):
    """An object that can give itself as GeoJSON, as those of Shapely and GeoPandas can."""

    @property
    def __geo_interface__(self) -> Mapping[str, object]: ...


# A label image, the path of a JSON file, or the parsed contents of one.
type Annotation = ImageSource | Mapping[str, object] | GeoInterface
# One annotation, a folder of them, or one for each image, with None for an image that has no marks.
type Annotations = Annotation | Iterable[Annotation | None]
# The name of each value or colour of the label images, or the path of a table that gives them.
type ClassNames = FilePath | Mapping[int, str] | Mapping[str, str] | Mapping[int | str, str] | None
