"""A raster's place on the ground is the one that GDAL finds."""

import numpy as np
import pytest
from PIL import Image

import spirula
from spirula.images.placement import epsg_of, transform_of

rasterio = pytest.importorskip("rasterio")

NORTH_UP, TURNED = (30, 0, 500_000, 0, -20, 4_100_000), (26, 15, 500_000, 15, -26, 4_100_000)


@pytest.mark.parametrize("numbers", [NORTH_UP, TURNED])
@pytest.mark.parametrize(
    ("name", "tags", "options"),
    [
        ("area.tif", {}, {}),
        ("point.tif", {"AREA_OR_POINT": "Point"}, {}),
        ("aux.png", {}, {}),
        ("world.png", {}, {"worldfile": "yes"}),
    ],
)
def test_the_transform_is_the_one_that_gdal_wrote(tmp_path, numbers, name, tags, options):
    path = tmp_path / name
    place = {"transform": rasterio.Affine(*numbers), "crs": "EPSG:32633"}
    with rasterio.open(path, "w", width=8, height=6, count=1, dtype="uint8", **place, **options) as file:
        file.update_tags(**tags)
        file.write(np.ones((1, 6, 8), np.uint8))
    if options:
        (tmp_path / f"{name}.aux.xml").unlink()
    raster = spirula.open_image(path)
    assert transform_of(raster).ravel().tolist() == pytest.approx(numbers, abs=1e-6)
    assert epsg_of(raster) == (32633 if name.endswith(".tif") else None)


def test_a_world_file_places_the_stored_pixels_of_a_turned_photograph(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # The stored bottom left corner is shown at the top left.
    Image.new("L", (8, 6)).save(tmp_path / "a.jpg", exif=exif)
    assert transform_of(spirula.open_image(tmp_path / "a.jpg")) is None
    (tmp_path / "a.JGW").write_text("1,0\r\n0\r\n0\r\n-1,0\r\n100,5\r\n199,5\r\n")
    assert transform_of(spirula.open_image(tmp_path / "a.jpg")).tolist() == [[0, 1, 100], [1, 0, 194]]


def test_a_broken_world_file_is_named(tmp_path):
    Image.new("L", (8, 6)).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("1\n0\n0\n")
    with pytest.raises(spirula.SpirulaError, match=r"a\.pgw: it lacks the six numbers"):
        transform_of(spirula.open_image(tmp_path / "a.png"))
