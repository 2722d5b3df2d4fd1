"""Label every pixel of an image. Other packages use only what is named here."""

from spirula.maps.mapper import Mapper, MapRequest
from spirula.maps.pieces import TILE, UNKNOWN, Piece
from spirula.maps.regions import Region
from spirula.maps.scoring import WindowScorer
from spirula.maps.texture_map import TextureMap
from spirula.maps.window_map import map_windows

__all__ = ["TILE", "UNKNOWN", "MapRequest", "Mapper", "Piece", "Region", "TextureMap", "WindowScorer", "map_windows"]
