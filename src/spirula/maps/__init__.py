"""Give every pixel of an image a class. The other jobs, such as `classify`, use only the names exported here."""

from spirula.dense.boxes import TILE
from spirula.maps.mapper import Mapper, MapRequest
from spirula.maps.marks.model import PixelModel, learn_marks
from spirula.maps.pieces import UNKNOWN, Piece
from spirula.maps.regions import Region
from spirula.maps.texture.reading import WindowScorer
from spirula.maps.texture.windows import SMALLEST_WINDOW, map_windows
from spirula.maps.texture_map import TextureMap

__all__ = [
    "SMALLEST_WINDOW",
    "TILE",
    "UNKNOWN",
    "MapRequest",
    "Mapper",
    "Piece",
    "PixelModel",
    "Region",
    "TextureMap",
    "WindowScorer",
    "learn_marks",
    "map_windows",
]
