"""Read a COCO file, which holds the marks of many images."""

from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.annotations.drawings import Drawing, Shape, as_points, check_drawn_size, smaller_on_top
from spirula.annotations.runs import bitmap_runs, polygon_runs
from spirula.annotations.tags import Tag, tag_of
from spirula.errors import SpirulaError


class CocoImage(NamedTuple):
    """The part of a COCO file that is about one image."""

    origin: str  # the file, for messages
    record: dict[str, Any]
    objects: list[tuple[Tag, Any]]  # the tag and the segmentation of each

    @property
    def file_name(self) -> str:
        return str(self.record.get("file_name", "")).replace("\\", "/")


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def split_coco(document: dict[str, Any], origin: str) -> list[CocoImage]:
    """Divide a COCO file into a part for each of its images."""
    tags = {category["id"]: _tag(category) for category in document.get("categories", [])}
    images = {record["id"]: CocoImage(origin, record, []) for record in document["images"]}
    for entry in document["annotations"]:
        if not entry.get("segmentation"):
            raise SpirulaError(
                f"its annotation {entry.get('id')} has no segmentation, and a box marks no pixels; "
                "export polygons or masks"
            )
        tag = tags.get(entry["category_id"]) or tag_of(entry["category_id"])
        images[entry["image_id"]].objects.append((tag, entry["segmentation"]))
    return list(images.values())


def read_coco(image: CocoImage, size: tuple[int, int]) -> Drawing:
    check_drawn_size(image.record.get("height"), image.record.get("width"), size)
    shapes = (Shape(tag, runs) for tag, segmentation in image.objects for runs in _parts(segmentation, size))
    return Drawing(smaller_on_top(shapes), size)


def _tag(category: dict[str, Any]) -> Tag:
    return tag_of(category.get("name") or category["id"]).with_value(category["id"])


def _parts(segmentation: Any, size: tuple[int, int]) -> list[Array]:
    """Return the runs of each polygon of a segmentation, or of its one run-length mask."""
    if isinstance(segmentation, dict):
        height, width = segmentation["size"]
        check_drawn_size(height, width, size)
        counts = segmentation["counts"]
        return [_from_run_lengths(counts if isinstance(counts, list) else _decode_counts(counts), size)]
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return [polygon_runs([as_points(np.reshape(polygon, (-1, 2)))], size) for polygon in polygons if polygon]


def _from_run_lengths(counts: list[int], size: tuple[int, int]) -> Array:
    """Return the runs of a mask whose counts go down the columns, and are of unmarked and marked pixels in turn."""
    height, width = size
    if sum(counts) != height * width:
        raise ValueError("a mask's run lengths do not add up to its size")
    # The empty columns on either side are never unpacked.
    lengths = np.array(counts)
    left = counts[0] // height
    lengths[0] -= left * height
    if len(counts) > 1 and len(counts) % 2:
        lengths[-1] %= height
    columns = (np.arange(len(lengths)) % 2 == 1).repeat(lengths).reshape(-1, height)
    return bitmap_runs(columns.T, left, 0, size)


def _decode_counts(text: str | bytes) -> list[int]:
    """Decode COCO's compressed counts.

    Each is a signed number, written five bits to a character, with a sixth bit that says that more follow. From the
    fourth on, each count is stored as its difference from the count two before it.
    """
    counts: list[int] = []
    number = shift = 0
    for character in text.encode() if isinstance(text, str) else text:
        continues, bits = divmod(character - ord("0"), 32)
        number, shift = number + (bits << shift), shift + 5
        if not continues:
            signed = number - (1 << shift) if bits >= 16 else number
            counts.append(signed + counts[-2] if len(counts) > 2 else signed)
            number = shift = 0
    return counts
