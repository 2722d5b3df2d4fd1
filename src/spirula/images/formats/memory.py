"""Present an array in memory as a `Page`, so that it is handled like a file."""

import numpy as np

from spirula.errors import ImageError, OptionError
from spirula.images.arrays import check_numbers, is_on_gpu
from spirula.images.formats.page import ColorModel, Page

_MODELS: dict[int, ColorModel] = {1: "grey", 3: "rgb", 4: "rgb"}


def page_of_array(source: object) -> Page:
    """Wrap an array of shape (H, W) or (H, W, bands). The pixels that a masked array hides count as missing."""
    if is_on_gpu(source):
        raise OptionError('the array is on the GPU: use describe(..., device="cuda"), or copy it to the host')
    array = np.asarray(source)
    if array.ndim not in (2, 3):
        raise ImageError(
            f"an image has the shape (H, W), (H, W, 3) or (H, W, bands), not {array.shape}: pass several as a list"
        )
    check_numbers(array)
    array = np.where(array, np.uint8(255), np.uint8(0)) if array.dtype == bool else array
    samples = np.atleast_3d(array).astype(array.dtype.newbyteorder("="), copy=False)
    count = samples.shape[2]
    page = Page([samples.shape[:2]], count, samples.dtype, _MODELS.get(count, "bands"), lambda *region: samples)
    page.alpha = (3, "doubtful") if count == 4 else None
    if isinstance(source, np.ma.MaskedArray):
        hidden = np.asarray(np.atleast_3d(np.ma.getmaskarray(source)).any(axis=2))
        page.coverage = lambda box, level: ~hidden[box[1] : box[3], box[0] : box[2]]
    return page
