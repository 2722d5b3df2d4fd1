"""Label every pixel of an image. Other packages use only what is named here."""

from spirula.maps.scoring import WindowScorer
from spirula.maps.texture_map import TextureMap
from spirula.maps.window_map import map_windows

__all__ = ["TextureMap", "WindowScorer", "map_windows"]
