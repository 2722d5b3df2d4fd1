"""Maps of a model whose answers are known: it reads each pixel's label from its value."""

import csv
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio import features, warp
from rasterio.transform import Affine
from samples import save
from scipy import ndimage

import spirula
from spirula.annotations.legend import Legend
from spirula.maps import Mapper, Piece, extent, outlines, ring_text, spool, tiff_files
from spirula.maps.regions import Regions
from spirula.maps.scale import scale_of

CLASSES = ["oak", "pine", "ash"]
NORTH_UP = Affine(30, 0, 500_000, 0, -20, 4_000_000)


class Reader(Mapper):
    """The value 0 is unknown, and 1, 2, … are the classes. Its confidence is 250 less 50 times the label."""

    def __init__(self, legend=None):
        self.legend = legend or Legend.numbered(CLASSES)
        self.classes, self.boxes = self.legend.classes, []

    def _open(self, image, bands, white):
        return spirula.open_image(image)

    def _pieces(self, raster, boxes, request):
        self.boxes = boxes
        for box in boxes:
            values, valid = raster.pixels(box)
            labels = np.nan_to_num(np.atleast_3d(values)[..., 0]).astype(np.int16) % (len(self.classes) + 1) - 1
            confidence = np.where(labels < 0, 0, 250 - 50 * labels).astype(np.uint8)
            chances = None
            if request.probabilities:
                chances = (labels[..., np.newaxis] == np.arange(len(self.classes))) * confidence[..., np.newaxis]
            yield Piece(box, labels, confidence, valid, chances)


def blocks(shape, side=50, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 4, [length // side + 1 for length in shape], np.uint8)
    return coarse.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


def geotiff(path, values, transform=NORTH_UP, crs="EPSG:32633", tags=None, **options):
    height, width = values.shape
    with rasterio.open(path, "w", "GTiff", width, height, 1, crs, transform, values.dtype, **options) as file:
        file.update_tags(**tags or {})
        file.write(values, 1)
    return path


def signed_area(ring):
    x, y = (np.array(ring, float) - ring[0]).T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def read_table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_pieces_make_up_the_whole_map(monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 100)
    image = blocks((1100, 1300))
    found, expected = Reader().map(image), image.astype(int) - 1
    assert np.array_equal(found.read((1000, 990, 1111, 1050)), expected[990:1050, 1000:1111])
    assert np.array_equal(found.labels, expected)
    assert len(pickled := pickle.dumps(found)) < image.nbytes * 1.1  # the image is in it too
    assert np.array_equal(pickle.loads(pickled).labels, expected)
    assert [found.unknown_share, *found.shares.values()] == pytest.approx(np.bincount(image.ravel()) / image.size)
    assert (found.valid, found.nodata_share, found.mapped_share) == (None, 0, 1)


def test_a_mask_and_a_box_limit_the_work():
    image, model = blocks((40, 3200), 10), Reader()
    mask = np.zeros(image.shape, bool)
    mask[5:20, 900:1030] = mask[25:30, 1000:1010] = mask[10:30, 3100:] = True
    found = model.map(image, mask=mask, box=(0, 0, 3150, 40))
    assert model.boxes == [(900, 5, 1024, 30), (1024, 5, 1030, 20), (3100, 10, 3150, 30)]
    mask[:, 3150:] = False
    assert np.array_equal(found.valid, mask)
    assert np.array_equal(found.labels, np.where(mask, image.astype(int) - 1, -1))
    assert (found.shares["oak"], found.mapped_share) == pytest.approx((np.mean(image[mask] == 1), mask.mean()))


def test_a_mask_serves_all_images_or_one_each():
    images, (left, top) = np.ones((2, 30, 40), np.uint8), np.zeros((2, 30, 40), bool)
    left[:, :10] = top[:15] = True
    for given in (images, list(images)):
        assert [each.mapped_share for each in Reader().map(given, mask=left)] == [0.25, 0.25]
        assert [each.mapped_share for each in Reader().map(given, mask=[left, top])] == [0.25, 0.5]
    with pytest.raises(spirula.SpirulaError, match="3 masks for 2 images"):
        Reader().map(images, mask=[left] * 3)


def test_shapes_and_huge_files_are_masks_too(tmp_path, monkeypatch):
    monkeypatch.setattr(extent, "_MOST_MASK_PIXELS", 0)
    mask = np.zeros((40, 2100), np.uint8)
    mask[5:30, 1000:1100], mask[10:20, 1010:1030] = 1, 0
    source, model = geotiff(tmp_path / "a.tif", mask), Reader()
    model.map(source).save_regions(tmp_path / "a.geojson")
    for given in (tmp_path / "a.geojson", json.loads((tmp_path / "a.geojson").read_text()), source):
        assert np.array_equal(model.map(source, mask=given).valid, mask)
        assert model.boxes == [(1000, 5, 1024, 30), (1024, 5, 1100, 30)]


def test_only_a_page_of_a_stack_may_be_without_data():
    pages = np.stack([np.full((30, 40), np.nan), np.ones((30, 40))])
    assert [(each.page, each.nodata_share) for each in Reader().map(pages)] == [(0, 1), (1, 0)]
    with pytest.raises(spirula.SpirulaError, match="no pixel with data"):
        Reader().map(pages[0])


def test_confidence_and_probabilities_are_zero_where_nothing_was_mapped():
    image = blocks((30, 40), 5) % 3 + 1
    found = Reader().map(image, mask=np.tri(30, 40), probabilities=True)
    assert np.allclose(found.confidence, np.tri(30, 40) * (300 - 50 * image.astype(int)) / 255)
    assert found.probabilities.dtype == found.confidence.dtype == np.float32
    assert np.array_equal(found.probabilities, found.labels[..., np.newaxis] == np.arange(3))
    assert Reader().map(image).probabilities is None


def test_a_map_too_large_for_memory_is_read_in_parts():
    found = Reader().map(np.broadcast_to(np.uint8(2), (900_000, 900_000)), box=(500_000, 10, 500_020, 30))
    assert (found.areas["pine"], found.regions[0].box) == (400, (500_000, 10, 500_020, 30))
    assert found.read((499_999, 10, 500_001, 11)).tolist() == [[-1, 1]]
    with pytest.raises(spirula.SpirulaError, match=r"read\(box\)"):
        _ = found.labels


def test_the_overlay_has_the_users_colors_and_leaves_what_was_skipped_grey():
    model = Reader(Legend(CLASSES, [1, 2, 3], [(0, 0, 200), None, (230, 159, 0)]))
    found = model.map(np.ones((30, 4800), np.uint8), box=(0, 0, 3000, 30))
    picture = np.asarray(found.overlay(legend=False))
    assert (picture.shape, picture[5, 1498].tolist(), picture[5, 1502].tolist()) == ((15, 2400, 3), [1, 1, 91], [1] * 3)
    assert len(np.unique(found.colors, axis=0)) == 4


@pytest.mark.parametrize(("values", "kind"), [([0, 255, 7], "u1"), ([5, 300, 9], "u2"), ([-4, 70_000, 1], "i4")])
def test_label_files_hold_the_users_values(values, kind, tmp_path):
    image = blocks((30, 40), 5)
    found, expected = Reader(Legend(CLASSES, values, [None, (1, 2, 3), None])).map(image), np.r_[0, values][image]
    found.save_labels(tmp_path / "a.tif")
    written = tifffile.imread(tmp_path / "a.tif")
    assert (written.dtype, written.tolist()) == (kind, expected.tolist())
    if kind == "i4":
        with pytest.raises(spirula.SpirulaError, match=r"as \.tif"):
            found.save_labels(tmp_path / "a.png")
        return
    found.save_labels(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as picture:
        assert np.array_equal(picture, expected)
        assert kind != "u1" or picture.getpalette()[-3:] == [1, 2, 3]


def test_large_files_are_tiled_and_keep_their_place_and_mask(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff_files, "_MOST_UNTILED_VALUES", 0)
    monkeypatch.setattr(tiff_files, "_MOST_CLASSIC_BYTES", 1_000_000)
    image, model = blocks((530, 1100)), Reader(Legend.numbered(["oak", "<pïne> & co", "ash"]))
    found = model.map(geotiff(tmp_path / "a.tif", image, nodata=3), box=(9, 0, 1100, 520), probabilities=True)
    found.save_labels(tmp_path / "b.tif")
    found.save_probabilities(tmp_path / "c.tif")
    with rasterio.open(tmp_path / "b.tif") as labels, rasterio.open(tmp_path / "c.tif") as chances:
        for file in (labels, chances):
            assert (file.crs, file.transform, file.block_shapes[0]) == ("EPSG:32633", NORTH_UP, (512, 512))
            assert np.array_equal(file.dataset_mask() > 0, found.valid)
        assert np.array_equal(labels.read(1), found.labels + 1)
        assert np.array_equal(np.dstack(chances.read()), found.probabilities)
        assert list(chances.descriptions) == model.classes
    assert [(tmp_path / name).read_bytes()[2:3] for name in ("b.tif", "c.tif")] == [b"*", b"+"]  # classic and BigTIFF
    assert np.array_equal(spirula.read_image(tmp_path / "c.tif"), found.probabilities)


def test_labels_keep_a_place_that_is_turned_or_given_by_points_or_by_a_world_file(tmp_path):
    image = blocks((30, 40), 5)
    (tmp_path / "c.pgw").write_text("2\n0\n0\n-3\n100\n900\n")
    for source in (
        geotiff(tmp_path / "a.tif", image, NORTH_UP @ Affine.rotation(30)),
        geotiff(tmp_path / "b.tif", image, tags={"AREA_OR_POINT": "Point"}),
        save(tmp_path / "c.png", image),
    ):
        Reader().map(source).save_labels(tmp_path / "labels.tif")
        with rasterio.open(source) as original, rasterio.open(tmp_path / "labels.tif") as labels:
            assert (labels.crs, labels.transform) == (original.crs, pytest.approx(original.transform))


@pytest.mark.parametrize(("unit", "side"), [("µm", 0.25), ("µm", 120), ("nm", 3.5)])
def test_areas_and_files_have_the_microscopes_pixel_size(unit, side, run, monkeypatch):
    sizes = {"PhysicalSizeX": side, "PhysicalSizeY": 2 * side, "PhysicalSizeXUnit": unit, "axes": "ZYX"}
    tifffile.imwrite("a.ome.tif", np.ones((2, 30, 40), np.uint8), metadata=sizes)
    monkeypatch.setattr(spirula, "load_model", lambda path: Reader())
    result = json.loads(
        run("map", "a.model", "a.ome.tif", "--labels", "b.tif", "--probabilities", "c.tif", "--json")[1]
    )
    assert (result[1]["areas"]["oak"], result[1]["unit"]) == (pytest.approx(2400 * side**2), f"{unit}²")
    for name in ("b.tif", "c.tif"):
        raster = spirula.open_image(name, page=1)
        assert (raster.pages, raster.shape, raster.pixel_unit) == (2, (30, 40, 3), unit)
        assert raster.pixel_size == pytest.approx((side, 2 * side))


def test_a_raster_in_degrees_is_measured_in_square_metres(tmp_path):
    image = np.repeat([1, 2], 20).astype(np.uint8)[:, np.newaxis].repeat(30, 1)
    found = Reader().map(geotiff(tmp_path / "a.tif", image, Affine(0.1, 0, 10, 0, -0.1, 62), "EPSG:4326"))
    x, y = warp.transform("EPSG:4326", "EPSG:6933", [10, 13, 13], [62, 60, 58])  # a projection of equal areas
    expected = pytest.approx(-np.diff(y) * (x[1] - x[0]), rel=1e-6)
    assert (found.area_unit, [found.areas["oak"], found.areas["pine"]]) == ("m²", expected)
    assert [region.area for region in found.regions[::-1]] == expected


@pytest.mark.parametrize("side", [1, 7, 20, 1024])
def test_regions_match_a_plain_search_whatever_the_tiling(side):
    shape = (4, 5) if side == 1 else (40, 47)
    image = np.random.default_rng(side).choice(4, shape, p=[0.05, 0.65, 0.2, 0.1]).astype(np.uint8)
    found = Reader().map(image)
    regions = list(Regions(found._store, CLASSES, scale_of(found.raster), side))
    assert [each.area for each in regions] == sorted((each.pixels for each in regions), reverse=True)
    expected = {}
    for place, label in enumerate(CLASSES):
        numbers = ndimage.label(image == place + 1)[0]
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
            expected[label, (columns.start, rows.start, columns.stop, rows.stop)] = numbers == number
    assert len(regions) == len(expected)
    for region in regions:
        pixels, rings = expected[region.label, region.box], [region.outline, *region.holes]
        assert region.confidence == pytest.approx(found.confidence[pixels].mean())
        assert sum(map(signed_area, rings)) == region.pixels == pixels.sum()
        assert all(len(np.unique(ring, axis=0)) == len(ring) - 1 for ring in rings)  # none meets itself
        filled = ndimage.binary_fill_holes(pixels)
        assert signed_area(region.outline) == filled.sum()
        assert len(region.holes) == ndimage.label(filled & ~pixels)[1]


def test_a_map_without_classes_has_no_regions(tmp_path):
    for found in Reader().map(np.stack([np.full((30, 40), np.nan), np.zeros((30, 40))])):
        found.save_regions(tmp_path / "a.geojson")
        assert found.regions == json.loads((tmp_path / "a.geojson").read_text())["features"] == []


@pytest.mark.parametrize("transform", [None, NORTH_UP, Affine(24, 12, 500_000, 18, -16, 4_000_000)])
def test_geojson_paints_the_map_again(transform, tmp_path, monkeypatch):
    monkeypatch.setattr(outlines, "_POINTS_AT_A_TIME", 100)
    monkeypatch.setattr(ring_text, "_POINTS_AT_A_TIME", 37)
    image, is_placed = np.maximum(blocks((60, 1100), 9), blocks((60, 1100), 4, 1)), transform is not None
    found = Reader().map(geotiff(tmp_path / "a.tif", image, transform) if is_placed else image)
    found.save_regions(tmp_path / "a.geojson")
    written = json.loads((tmp_path / "a.geojson").read_text())
    shapes = [(each["geometry"], CLASSES.index(each["properties"]["class"]) + 1) for each in written["features"]]
    placed = features.rasterize(shapes, image.shape, transform=transform or Affine.identity())
    assert np.array_equal(placed, image)
    first, place = written["features"][0], CLASSES.index(found.regions[0].label)
    assert first["properties"]["classification"] == {"name": CLASSES[place], "color": found.colors[place].tolist()}
    assert sum(map(signed_area, first["geometry"]["coordinates"])) == pytest.approx(first["properties"]["area"])
    assert ("EPSG::32633" in str(written.get("crs"))) == is_placed


def test_the_table_of_regions_keeps_text_as_text(tmp_path):
    Reader(Legend.numbered(["=1+1"])).map(np.ones((20, 30), np.uint8)).save_regions(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == [
        "class,area,unit,pixels,left,top,right,bottom,confidence",
        "'=1+1,600,pixels,600,0,0,30,20,0.9804",
    ]


def test_only_a_slide_loses_its_glass_and_pale_tissue_stays(tmp_path):
    image = np.random.default_rng(0).integers(236, 241, (400, 2200, 3), np.uint8)
    image[:, 2000:] = 255  # not scanned
    image[50:150, 100:300], image[250:350, 700:900] = (180, 90, 160), (236, 228, 235)
    image[80:120, 150:200] = 238  # a lumen
    tifffile.imwrite(tmp_path / "a.svs", image, description="Aperio Image Library\n|MPP = 1.0", metadata=None)
    model = Reader()
    found = model.map(tmp_path / "a.svs")
    assert found.valid[50:150, 100:300].all()
    assert found.valid[250:350, 700:900].all()
    assert (len(model.boxes), found.skipped_share) == (1, pytest.approx(0.93, abs=0.02))
    assert model.map(tmp_path / "a.svs", box=(0, 0, 2200, 400)).valid is None
    assert model.map(save(tmp_path / "a.tif", image)).valid is None


@pytest.fixture
def command(run, monkeypatch):
    monkeypatch.setattr(spirula, "load_model", lambda path: Reader())
    return lambda line: run("map", "a.model", *line.split())


def test_many_images_get_their_own_files_and_a_bad_one_fails_alone(command):
    for value, name in enumerate(["in/x/a.png", "in/y/a.png", "in/s-0.png"], 1):
        save(Path(name), np.full((20, 30), value, np.uint8))
    tifffile.imwrite("in/s.tif", np.ones((2, 20, 30), np.uint8))
    Path("in/bad.png").write_text("not an image")
    status, out, err = command("in -o m.png --labels l.tif --regions r.csv --regions r.json --box 0,0,10,20 --json")
    assert (status, err.count("\n"), "bad.png" in err) == (1, 1, True)
    results = json.loads(out)
    assert [each["files"][2] for each in results] == [
        f"m-{name}.png" for name in ("s-0", "s (2)-0", "s (2)-1", "x-a", "y-a")
    ]
    assert set(os.listdir()) == {"in", "r.csv", *(name for each in results for name in each["files"])}
    assert tifffile.imread("l-y-a.tif")[0, 9:11].tolist() == [2, 0]
    assert [(row["image"], row["page"], row["area"]) for row in read_table("r.csv")] == [
        (each["path"], str(each.get("page", "")), "200") for each in results
    ]


def test_the_table_gives_areas_on_the_ground_within_a_mask(command):
    geotiff("a.tif", np.ones((20, 30), np.uint8))
    save("mask.png", np.repeat([[255, 0, 0]], 10, 1).repeat(20, 0).astype(np.uint8))
    lines = command("a.tif --mask mask.png")[1].splitlines()
    assert [line.split() for line in lines[:2]] == [["class", "area", "m²", "value"], ["oak", "100.0%", "120,000", "1"]]
    assert lines[2].startswith("66.7% of the image lies outside")


def test_a_folder_has_a_mask_for_each_image(command):
    for name, rows in (("a", 5), ("b", 10)):
        save(Path(f"in/{name}.png"), np.ones((20, 30), np.uint8))
        save(Path(f"masks/{name}_mask.png"), (np.indices((20, 30))[0] < rows) * np.uint8(255))
    assert [each["skipped"] for each in json.loads(command("in --mask masks --json")[1])] == [0.75, 0.5]


def test_labels_that_png_cannot_hold_are_refused_before_the_work(run, monkeypatch):
    model = Reader(Legend(["oak"], [70_000], [None]))
    monkeypatch.setattr(spirula, "load_model", lambda path: model)
    status, _, err = run("map", "a.model", save("a.png", np.ones((20, 30), np.uint8)), "--labels", "b.png")
    assert (status, "as .tif" in err, model.boxes) == (2, True, [])


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("a.png --box 1,2,3", 2, "is no box"),
        ("a.png --box 0,0,99,99 --regions r.csv --labels l.tif", 2, "within the 30×20"),
        ("a.png --regions r.txt", 2, ".geojson or .json or .csv"),
        ("a.png --labels l.tif --probabilities l.tif", 2, "two outputs"),
        ("a.png --mask m-a.png -o m-a.png --force", 2, "is an input too"),
        ("a.png m-a.png -o m.png --force", 2, "is an input too"),
        ("a.png --mask gone.png", 1, "no such file"),
    ],
)
def test_a_wrong_command_changes_nothing(line, status, message, command):
    for name in ("a.png", "m-a.png"):
        save(name, np.ones((20, 30), np.uint8))
    result = command(line)
    assert (result[0], result[2].count("\n"), sorted(os.listdir())) == (status, 1, ["a.png", "m-a.png"])
    assert message in result[2]
