"""The eight orientations of EXIF and TIFF. Any other number means upright."""

from spirula.aliases import Array, Box

# Whether the stored rows are reversed, whether the columns are, and whether the two are then exchanged.
_STEPS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def upright(pixels: Array, orientation: int) -> Array:
    """Return a view of the stored pixels that is the right way up."""
    if orientation not in _STEPS:
        return pixels
    rows, columns, exchanged = _STEPS[orientation]
    mirrored = pixels[:: -1 if rows else 1, :: -1 if columns else 1]
    return mirrored.swapaxes(0, 1) if exchanged else mirrored


def upright_size[Number: (int, float)](size: tuple[Number, Number], orientation: int) -> tuple[Number, Number]:
    return (size[1], size[0]) if 5 <= orientation <= 8 else size


def stored_box(box: Box, size: tuple[int, int], orientation: int) -> Box:
    """Convert a box in the upright picture to one in the stored picture, whose height and width are `size`."""
    if orientation not in _STEPS:
        return box
    rows, columns, exchanged = _STEPS[orientation]
    left, top, right, bottom = (box[1], box[0], box[3], box[2]) if exchanged else box
    top, bottom = (size[0] - bottom, size[0] - top) if rows else (top, bottom)
    left, right = (size[1] - right, size[1] - left) if columns else (left, right)
    return left, top, right, bottom
