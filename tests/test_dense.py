import cv2
import numpy as np
import pytest
import tifffile
from samples import texture

import spirula
from spirula.dense.scan import Workers, scan
from spirula.descriptors.windows import Windows

IMAGE = texture("grain", shape=(150, 210)).astype(np.float32)
WINDOWS = Windows(np.arange(0, 151, 10), np.arange(0, 211, 7), (2, 3))


def blurred_peaks(tile):
    blurred = cv2.blur(np.nan_to_num(tile.values), (9, 9))
    return np.array([blurred[*box].max() for box in tile.windows.boxes()]).reshape(*tile.windows.shape, 1)


@pytest.mark.parametrize(("tile_side", "jobs"), [(1, 1), (4, 3), (11, 2)])
def test_a_scan_is_the_same_whatever_the_tiles_the_threads_and_the_source(tile_side, jobs, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, tile=(32, 48))
    tifffile.imwrite(tmp_path / "b.tif", IMAGE, rowsperstrip=7, compression="zlib")
    whole = scan(spirula.open_image(IMAGE), WINDOWS, blurred_peaks, 1, halo=4, tile_side=99)
    for source in (IMAGE, *tmp_path.iterdir()):
        found = scan(
            spirula.open_image(source), WINDOWS, blurred_peaks, 1, halo=4, tile_side=tile_side, workers=Workers(jobs)
        )
        assert np.array_equal(found.values, whole.values)


def test_tiles_without_data_are_skipped_and_each_windows_share_of_data_is_known():
    image, seen = np.where(np.arange(210) < 140, np.nan, IMAGE), []

    def work(tile):
        seen.append(tile)
        return blurred_peaks(tile)

    found = scan(spirula.open_image(image), WINDOWS, work, 1, halo=4, tile_side=14)
    assert len(seen) == 1
    np.testing.assert_allclose(found.coverage[5, 16:22], [0, 0, 1 / 3, 2 / 3, 1, 1], rtol=1e-6)
