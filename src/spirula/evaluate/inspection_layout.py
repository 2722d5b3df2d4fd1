"""Find the images of a data set that is laid out as MVTec AD is."""

import os
from pathlib import Path
from typing import NamedTuple

from spirula.aliases import FilePath, ImageSource
from spirula.errors import SpirulaError
from spirula.images.folders import check_folder, find_images, has_images, is_skipped, walk
from spirula.images.sources import all_pages

GOOD = "good"


class Case(NamedTuple):
    """One test image, or one page of a stack."""

    image: ImageSource
    kind: str  # GOOD, or the name of its flaw's folder
    mask: str | None


class Category(NamedTuple):
    """One surface, which has an inspector of its own."""

    name: str
    folder: Path
    cases: list[Case]

    def good_images(self) -> Path:
        """Return the folder of training images, or raise an error if it has none."""
        found = self.folder / "train" / GOOD
        if not has_images(os.fspath(found)):
            raise SpirulaError(f"{self.folder}: there are no images in train/good; add some, or give a model to test")
        return found


def find_categories(folder: FilePath) -> list[Category]:
    """Return the folder as one category if it has ``test/``, and otherwise each sub-folder that has it."""
    top = Path(check_folder(folder))
    found = [top] if (top / "test").is_dir() else [each for each in _sub_folders(top) if (each / "test").is_dir()]
    if not found:
        raise SpirulaError(
            f"{folder}: neither it nor a sub-folder has test/; lay it out as MVTec AD, "
            "with train/good, test/good, test/KIND and ground_truth/KIND"
        )
    return [Category(Path(os.path.abspath(each)).name, each, _cases(each)) for each in found]


def _sub_folders(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if each.is_dir() and not is_skipped(each.name))


def _cases(folder: Path) -> list[Case]:
    """List a category's test images with their masks, the good ones first."""
    test = folder / "test"
    cases = []
    if loose := next((each for each in walk(os.fspath(test)) if Path(each.path).parent == test), None):
        raise SpirulaError(f"{loose.path} has no kind: move it to test/good, or to a folder such as test/scratch")
    for kind_folder in filter(lambda each: has_images(os.fspath(each)), _sub_folders(test)):
        kind = GOOD if kind_folder.name.casefold() == GOOD else kind_folder.name
        paths = find_images(kind_folder)
        truth = folder / "ground_truth" / kind_folder.name
        masks = {} if kind == GOOD else {_key(each.path, truth): each.path for each in walk(os.fspath(truth))}
        pages = all_pages(paths)
        for image, owner in zip(pages.images, pages.owners, strict=True):
            key = _key(paths[owner], kind_folder)
            cases.append(Case(image, kind, masks.get(f"{key}_mask", masks.get(key))))
    if not cases:
        raise SpirulaError(f"{test}: no images in this folder; add some to test/good, and to others such as test/hole")
    return sorted(cases, key=lambda case: case.kind != GOOD)


def _key(path: str, folder: Path) -> str:
    """Return the path below `folder` without its suffix, by which an image is matched with its mask."""
    return os.path.splitext(os.path.relpath(path, folder))[0]
