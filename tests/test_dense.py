import cv2
import numpy as np
import pytest
import tifffile
from samples import texture

import spirula
from spirula.dense.boxes import slices, squares
from spirula.dense.scan import Workers, scan_boxes, with_halo

IMAGE = texture("grain", shape=(150, 210)).astype(np.float32)


@pytest.mark.parametrize(("side", "jobs"), [(20, 1), (48, 3), (110, 2)])
def test_a_scan_is_the_same_whatever_the_tiles_the_threads_and_the_source(side, jobs, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, tile=(32, 48))
    tifffile.imwrite(tmp_path / "b.tif", IMAGE, rowsperstrip=7, compression="zlib")
    boxes, square = list(squares((0, 0, 210, 150), side)), np.ones((9, 9))
    for raster in map(spirula.open_image, (IMAGE, *tmp_path.iterdir())):
        haloed = [with_halo(box, 4, raster, 8) for box in boxes]
        cores = list(map(slices, boxes, haloed, strict=True))
        results = scan_boxes(
            raster,
            haloed,
            cores.__getitem__,
            lambda pixels, core: cv2.dilate(pixels.values, square)[core],
            Workers(jobs),
            "",
        )
        for box, found in zip(boxes, results, strict=True):
            assert np.array_equal(found, cv2.dilate(IMAGE, square)[slices(box)])
