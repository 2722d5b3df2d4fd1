"""Label every pixel of an image. Other packages use only what is named here."""

from spirula.maps.texture_map import TextureMap
from spirula.maps.window_map import WindowScorer, map_windows

__all__ = ["TextureMap", "WindowScorer", "map_windows"]
