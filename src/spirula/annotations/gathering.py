"""Turn images and their annotations, in any form that users give them, into `Marks`."""

import logging
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from spirula.aliases import ImageSource
from spirula.annotations.classes import resolve_classes
from spirula.annotations.coco import is_coco
from spirula.annotations.documents import is_document, load_document
from spirula.annotations.drawings import Drawing
from spirula.annotations.layers import read_layers
from spirula.annotations.legend import Legend
from spirula.annotations.legend_table import legends_in, read_names
from spirula.annotations.marks import UNMARKED, Annotated, ClassIndices, Layer, Marks
from spirula.annotations.paintings import Painting
from spirula.annotations.pairing import pair_coco, pair_folder
from spirula.annotations.tags import Tag
from spirula.errors import MissingFileError, OptionError, SpirulaError
from spirula.images.arrays import is_path
from spirula.images.raster import PageOf, Raster, as_raster
from spirula.images.sources import all_pages, image_name, is_single, list_images, path_and_page

log = logging.getLogger(__name__)


def gather_annotated(
    images: Any, annotations: Any, *, names: Any = None, known: Legend | None = None, complete: bool = False
) -> Annotated:
    """Read the marks on some images, and decide their classes. `docs/annotations.md` has the rules.

    `images` is one image, a list, a folder or a stack. `annotations` has one entry for each image or page (a label
    array or file, a GeoJSON or LabelMe file or dict, or None), or is a folder or one COCO file. An `Annotated` is
    returned as it is. `names` maps values or colours such as "#ff8000" to names, or is the path of a table that does.

    `known` is the legend of a model, whose classes the result keeps. If that has a background, the unmarked pixels
    belong to it only if the marks outline the model's one other class. Any other marks are taken as corrections. With
    `complete`, as for a test set, the unmarked pixels belong to the background unless it is itself marked.

    The result has the `legend`, and in `pages` the `Marks` of each image or page that has some.

    >>> annotated = gather_annotated(np.zeros((2, 3)), np.array([[0, 5, 5], [7, 0, 0]]), names={5: "oak"})
    >>> annotated.legend.classes, annotated.pages[0].read().tolist()
    ([7, 'oak'], [[-1, 1, 1], [0, -1, -1]])
    """
    if isinstance(annotations, Annotated):
        return annotations
    rows = read_names(legends_in(annotations) if names is None else names)
    found: list[tuple[ImageSource, tuple[int, int], Layer]] = []
    for number, (image, annotation) in enumerate(pair_annotations(images, annotations)):
        if annotation is None:
            continue
        raster = as_raster(image)
        layers = read_layers(annotation, raster, f"the annotation of {image_name(image, number)}")
        for page in sorted(layers):
            if raster.is_stack:
                found.append((PageOf(image, page), raster.select(page).level_shapes[0], layers[page]))
            elif page == (raster.page or 0):
                found.append((image, raster.level_shapes[0], layers[page]))
    files = [layer.tags for _, _, layer in found]
    only_strokes = any(files) and all(_has_only_strokes(layer) for _, _, layer in found)
    legend, indices, unmarked_index = resolve_classes(files, rows, known, only_strokes, complete)
    marks = (Marks(image, shape, layer, indices, unmarked_index) for image, shape, layer in found)
    pages = [page for page in marks if page.marked_classes]
    if not pages:
        raise SpirulaError("the annotations mark nothing; draw some shapes, or paint with values other than 0")
    if unmarked_index == UNMARKED:
        _warn_of_unmarked_class([layer for _, _, layer in found], rows, indices)
    return Annotated(legend, pages)


def region_of(source: Any, raster: Raster) -> Marks:
    """Return the part of one page that a mask or some shapes cover, as `Marks` that are 0 there and -1 elsewhere.

    `source` is any one annotation, whose classes are ignored. An annotation without pages serves every page of a stack.
    If it marks nothing on this page, the result has no `boxes`.
    """
    raster = raster.select(0) if raster.is_stack else raster
    shape = raster.level_shapes[0]
    layer = read_layers(source, raster, "the mask", as_region=True).get(raster.page or 0) or Drawing([], shape)
    return Marks(raster, shape, layer, {tag: 0 for tag in layer.tags if not tag.canvas and not tag.is_ignored})


def _warn_of_unmarked_class(layers: list[Layer], names: list[Tag], indices: ClassIndices) -> None:
    """Warn once if the unmarked part of a label image looks like a class, unless the user's legend names it."""
    for layer in layers:
        if isinstance(layer, Painting) and layer.has_unmarked_class:
            canvas = next((tag for tag in layer.tags if tag.canvas), None)
            color = canvas.color if canvas and canvas.color else (0, 0, 0)
            if canvas in indices or any(row.value == 0 or row.color == color for row in names):
                continue
            key = f"#{bytes(color).hex()}" if canvas else 0
            log.warning(
                "%s: its pixels of %s are left unmarked, though they look like a class; if they are one, name it with "
                "names={%r: 'its name'} or in the file of --names, and if not, name it 'unlabelled'",
                *(layer.origin, key, key),
            )
            return


def _has_only_strokes(layer: Layer) -> bool:
    return isinstance(layer, Drawing) and all(shape.is_stroke for shape in layer.shapes)


def pair_annotations(images: Any, annotations: Any) -> list[tuple[ImageSource, Any]]:
    """Return each image with its annotation, which is not read yet. Both are given as for `gather_annotated`."""
    if is_path(annotations) and not os.path.exists(annotations):
        raise MissingFileError(f"{annotations}: no such file or folder; check the path")
    images = list_images(images)
    if not images:
        raise SpirulaError("there are no images: give at least one")
    if is_path(annotations) and os.path.isdir(annotations):
        return pair_folder(images, annotations)
    if len(images) > 1 or path_and_page(images[0])[0] is not None:
        document = load_document(annotations) if is_document(annotations) else annotations
        if is_coco(document):
            return pair_coco(images, document, os.fspath(annotations) if is_path(annotations) else "the COCO file")
    entries = [annotations] if _is_one(annotations, len(images)) else list(annotations)
    if len(entries) != len(images):
        pages = all_pages(images)
        images, entries = pages.images, list(pages.per_page(entries, "annotations"))
    return list(zip(images, entries, strict=True))


def _is_one(annotations: Any, images: int) -> bool:
    """Tell whether `annotations` is that of one image, rather than a list. `images` is the number of images."""
    if isinstance(annotations, np.ndarray):
        return annotations.ndim == 2 or (images == 1 and len(annotations) > 1)
    if is_single(annotations) or isinstance(annotations, dict) or hasattr(annotations, "__geo_interface__"):
        return True
    if not isinstance(annotations, Iterable):
        raise OptionError(f"annotations is a path, an array, GeoJSON or a list of them, not {annotations!r}")
    # QuPath exports a bare list of features.
    is_features = isinstance(annotations, list) and all(
        isinstance(each, dict) and each.get("type") == "Feature" for each in annotations
    )
    return images == 1 and is_features
