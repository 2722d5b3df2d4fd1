"""Spirula classifies textures and finds similar images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spirula.batch import describe as describe
    from spirula.classify.model import Model as Model
    from spirula.classify.prediction import Prediction as Prediction
    from spirula.classify.training import train as train
    from spirula.descriptors.base import Descriptor as Descriptor
    from spirula.descriptors.catalogue import descriptor as descriptor
    from spirula.descriptors.dbc import directional_binary_codes as directional_binary_codes
    from spirula.descriptors.haar import haar as haar
    from spirula.descriptors.lbp import lbp_descriptor as lbp_descriptor
    from spirula.dropin.gabor import gabor as gabor
    from spirula.dropin.glcm import graycomatrix as graycomatrix
    from spirula.dropin.glcm import graycoprops as graycoprops
    from spirula.dropin.haralick import haralick as haralick
    from spirula.dropin.hog import hog as hog
    from spirula.dropin.lbp import local_binary_pattern as local_binary_pattern
    from spirula.errors import SpirulaError as SpirulaError
    from spirula.evaluate.classification import evaluate_classification as evaluate_classification
    from spirula.evaluate.inspection import evaluate_inspection as evaluate_inspection
    from spirula.evaluate.maps import evaluate_map as evaluate_map
    from spirula.evaluate.retrieval import evaluate_retrieval as evaluate_retrieval
    from spirula.glcm_maps.scanning import glcm_map as glcm_map
    from spirula.images.label_images import read_labels as read_labels
    from spirula.images.masks import read_mask as read_mask
    from spirula.images.raster import Raster as Raster
    from spirula.images.raster import open_image as open_image
    from spirula.images.raster import read_image as read_image
    from spirula.inspection import Defect as Defect
    from spirula.inspection import Inspection as Inspection
    from spirula.inspection import Inspector as Inspector
    from spirula.inspection import train_inspector as train_inspector
    from spirula.loading import load_model as load_model
    from spirula.maps import PixelModel as PixelModel
    from spirula.maps import Region as Region
    from spirula.maps import TextureMap as TextureMap
    from spirula.metrics import nearest as nearest
    from spirula.search.copies.groups import Copy as Copy
    from spirula.search.details.finding import Find as Find
    from spirula.search.grouping import Groups as Groups
    from spirula.search.index import Index as Index
    from spirula.search.ranking import Hit as Hit

# The module that defines each public name. A name is imported on first use, so that `import spirula` and
# `spirula --help` do not wait for Numba.
_MODULES = {
    "Copy": "search.copies.groups",
    "Defect": "inspection",
    "Descriptor": "descriptors.base",
    "Find": "search.details.finding",
    "Groups": "search.grouping",
    "Hit": "search.ranking",
    "Index": "search.index",
    "Inspection": "inspection",
    "Inspector": "inspection",
    "Model": "classify.model",
    "PixelModel": "maps",
    "Prediction": "classify.prediction",
    "Raster": "images.raster",
    "Region": "maps",
    "SpirulaError": "errors",
    "TextureMap": "maps",
    "describe": "batch",
    "descriptor": "descriptors.catalogue",
    "directional_binary_codes": "descriptors.dbc",
    "evaluate_classification": "evaluate.classification",
    "evaluate_inspection": "evaluate.inspection",
    "evaluate_map": "evaluate.maps",
    "evaluate_retrieval": "evaluate.retrieval",
    "gabor": "dropin.gabor",
    "glcm_map": "glcm_maps.scanning",
    "graycomatrix": "dropin.glcm",
    "graycoprops": "dropin.glcm",
    "haar": "descriptors.haar",
    "haralick": "dropin.haralick",
    "hog": "dropin.hog",
    "lbp_descriptor": "descriptors.lbp",
    "load_model": "loading",
    "local_binary_pattern": "dropin.lbp",
    "nearest": "metrics",
    "open_image": "images.raster",
    "read_image": "images.raster",
    "read_labels": "images.label_images",
    "read_mask": "images.masks",
    "train": "classify.training",
    "train_inspector": "inspection",
}
__all__ = list(_MODULES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'spirula' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"spirula.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
