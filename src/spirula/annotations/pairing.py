"""Pair the files of a folder, or the entries of a COCO file, with their images by name."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from spirula.aliases import FilePath, ImageSource
from spirula.annotations import documents
from spirula.annotations.coco import CocoImage, is_coco, split_coco
from spirula.annotations.geojson import is_geojson
from spirula.annotations.labelme import is_labelme
from spirula.errors import OptionError, SpirulaError
from spirula.images.folders import SUFFIXES, files_below, walk
from spirula.images.names import some_of, tidy
from spirula.images.raster import Raster
from spirula.images.sources import image_name, path_and_page
from spirula.images.splits import name_splits

log = logging.getLogger(__name__)

_MARK_WORDS = (
    r"masks?|label(?:s|ids|l?ed)?|lbl|annotations?|annotated|ann(?:ot?)?|gt|ground[ _-]?truth|seg|segmentations?"
    r"|marks|strokes|scribbles?"
)
_IMAGE_WORDS = r"images?|imgs?|raw|rgb|sat|input|photos?|orig(?:inal)?"
_ENDINGS = re.compile(f"(?:{'|'.join(map(re.escape, (*SUFFIXES, *documents.SUFFIXES, '.ome')))})+$")


def _affixes(words: str) -> re.Pattern[str]:
    """Return a pattern that finds one of the words at the start or end of a name, or before a final number."""
    return re.compile(rf"^(?:{words})(?:[ _.-]+|(?=\d))|(?:[ _.-]+|(?<=\d))(?:{words})(?=$|[ _.-]\d+$)")


_MARK_AFFIXES, _IMAGE_AFFIXES = _affixes(_MARK_WORDS), _affixes(_IMAGE_WORDS)


class _ImageLookup:
    """Finds the image that an annotation belongs to, from the annotation's name."""

    def __init__(self, images: Sequence[ImageSource]) -> None:
        paths = [path_and_page(image)[0] for image in images]
        if None in paths:
            raise OptionError("an array has no name to pair by: give a list with an annotation for each image")
        self._paths = [os.path.abspath(str(path)) for path in paths]
        self._images = images
        self._top = os.path.commonpath([os.path.dirname(path) for path in self._paths])
        # Each image is listed under its whole name, its stem, and its core, which lacks words such as "img".
        self._numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
        for number, path in enumerate(self._paths):
            name = _normalised(os.path.basename(path))
            for key in [("name", name), ("stem", _stem(name)), ("core", _IMAGE_AFFIXES.sub("", _stem(name)))]:
                self._numbers[key].append(number)

    def find(self, relative: str, shown: str, is_image_name: bool = False) -> list[int]:
        """Return the numbers of the images that match a name: none, one, or some pages of one stack.

        `relative` is the annotation's path within its folder or, with `is_image_name`, the image's name as a COCO file
        gives it. `shown` stands for it in errors. The closest spelling wins.
        """
        name, folders = _normalised(PurePath(relative).name), _folders(relative)
        whole = name if is_image_name else os.path.splitext(name)[0]  # as in a.tif.geojson
        core = _stem(_MARK_AFFIXES.sub("", _stem(name)))
        for key in [("name", whole), ("stem", _stem(name)), ("stem", core), ("core", core)]:
            found = self._in_folders(self._numbers.get(key, []), folders)
            if len({self._paths[number] for number in found}) > 1:
                rivals = some_of([image_name(self._images[number]) for number in found])
                raise SpirulaError(f"{shown} may belong to any of {rivals}; rename them, or use matching sub-folders")
            if found:
                return found
        return []

    def _in_folders(self, numbers: list[int], folders: tuple[str, ...]) -> list[int]:
        """Return the images in the matching sub-folder, or else those whose sub-folder does not contradict it."""
        own = {number: _folders(os.path.relpath(self._paths[number], self._top)) for number in numbers}
        if same := [number for number in numbers if own[number] == folders]:
            return same
        if not folders:
            return numbers
        below = [number for number in numbers if _folders(self._paths[number])[-len(folders) :] == folders]
        return below or [number for number in numbers if folders[len(folders) - len(own[number]) :] == own[number]]


def pair_folder(images: Sequence[ImageSource], folder: FilePath) -> list[tuple[ImageSource, Any]]:
    """Return each image that has an annotation in `folder`, with that annotation."""
    images, files = _separate(images, folder)
    if not files:
        raise SpirulaError(
            f"{folder}: no annotations in this folder; add label images, GeoJSON, LabelMe or COCO files, "
            "named as a_mask.png or a.geojson if they lie beside a.png"
        )
    names = _ImageLookup(images)
    matches = []
    for path in files:
        found = names.find(os.path.relpath(path, folder), path)
        if found or not documents.is_document(path):
            matches.append((path, path, found))
        elif is_coco(document := documents.load_document(path)):
            matches += _coco_matches(names, document, path, os.path.dirname(os.path.relpath(path, folder)))
        elif is_labelme(document) or (document and is_geojson(document)):  # Other JSON files are ignored.
            matches.append((path, path, found))
    return _pairs(images, matches)


def pair_coco(images: Sequence[ImageSource], document: Any, origin: str) -> list[tuple[ImageSource, Any]]:
    """Return each image that a COCO file lists, with its part of that file."""
    return _pairs(images, _coco_matches(_ImageLookup(images), document, origin))


def entry_for(raster: Raster, entries: list[CocoImage]) -> CocoImage:
    """Return the part of a COCO file that is about one image."""
    if len(entries) > 1:
        names = _ImageLookup([raster])
        entries = [entry for entry in entries if names.find(entry.file_name, entry.file_name, is_image_name=True)]
    if len(entries) != 1:
        raise SpirulaError(f"it has {len(entries)} entries for {image_name(raster)}; give it one of that file name")
    return entries[0]


def _coco_matches(
    names: _ImageLookup, document: Any, origin: str, within: str = ""
) -> list[tuple[str, Any, list[int]]]:
    """Match the entries of a COCO file. Images in the file's own sub-folder, `within`, come before their namesakes."""
    with documents.errors_from(origin):
        entries = split_coco(document, origin)
    matches = []
    for entry in entries:
        shown = f"{entry.file_name} in {origin}"
        spellings = dict.fromkeys([os.path.join(within, entry.file_name), entry.file_name])
        found = next(filter(None, (names.find(each, shown, is_image_name=True) for each in spellings)), [])
        if found or entry.objects:
            matches.append((shown, entry, found))
    return matches


def _pairs(images: Sequence[ImageSource], matches: list[tuple[str, Any, list[int]]]) -> list[tuple[ImageSource, Any]]:
    """Return the images with their annotations. Each match is an annotation's name, itself, and its images' numbers."""
    if orphans := [shown for shown, _, found in matches if not found]:
        raise SpirulaError(f"no image matches {some_of(orphans)}; name each annotation after its image, or remove it")
    paired: dict[int, tuple[str, Any]] = {}
    for shown, annotation, found in matches:
        for number in found:
            if number in paired:
                raise SpirulaError(f"{paired[number][0]} and {shown} both mark {image_name(images[number])}; keep one")
            paired[number] = shown, annotation
    bare = [image_name(image) for number, image in enumerate(images) if number not in paired]
    if paired and bare:
        log.warning("left out %d image(s) without annotations: %s", len(bare), some_of(bare))
    return [(images[number], paired[number][1]) for number in sorted(paired)]


def _separate(images: Sequence[ImageSource], folder: FilePath) -> tuple[list[ImageSource], list[str]]:
    """Return the images that are not annotations, and the annotations' files.

    The folder of the images may be `folder` itself, lie within it, or hold it.
    """
    pictures = (entry.path for entry in walk(os.fspath(folder)))
    files = sorted([*pictures, *filter(documents.is_document, files_below(folder))])
    paths = [os.path.abspath(path_and_page(image)[0] or "") for image in images]
    if all(Path(path).parent.resolve().is_relative_to(Path(folder).resolve()) for path in paths):
        files = [path for path in files if _looks_like_annotation(os.path.relpath(path, folder))]
    taken = {_real_name(path) for path in files}
    kept = [image for image, path in zip(images, paths, strict=True) if _real_name(path) not in taken]
    if not kept:
        raise SpirulaError(f"{folder}: all the images are named like annotations; give the images in another folder")
    return kept, files


def _real_name(path: str) -> Path:
    """Return a path that is the same for any spelling of its folder. A link to a file keeps its own name."""
    return Path(path).parent.resolve() / Path(path).name


def _looks_like_annotation(relative: str) -> bool:
    *folders, name = map(_normalised, PurePath(relative).parts)
    in_own_folder = any(re.fullmatch(_MARK_WORDS, folder) or _split_in(folder, _MARK_AFFIXES) for folder in folders)
    return in_own_folder or documents.is_document(name) or _MARK_AFFIXES.search(_stem(name)) is not None


def _normalised(name: str) -> str:
    return tidy(name).casefold()


def _stem(name: str) -> str:
    return _ENDINGS.sub("", name)


def _folders(path: str) -> tuple[str, ...]:
    """Return the folders of a path, without those such as "masks" that only say what kind of file they hold."""
    folders = map(_normalised, PurePath(path).parts[:-1])
    return tuple(
        _split_in(folder, _MARK_AFFIXES) or _split_in(folder, _IMAGE_AFFIXES) or folder
        for folder in folders
        if not re.fullmatch(f"{_MARK_WORDS}|{_IMAGE_WORDS}", folder)
    )


def _split_in(folder: str, affixes: re.Pattern[str]) -> str | None:
    """Return the name of the split in a folder's name, such as "train" in "train_masks", or None."""
    rest = affixes.sub("", folder)
    return rest if rest != folder and name_splits([rest]) else None
