"""Marks, as annotation tools save them, give the pixels and classes that were meant."""

import base64
import io
import json
import pickle
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import spirula
from spirula import SpirulaError
from spirula.annotations import Legend, gather_annotated, region_of

SIZE = (40, 60)
IMAGE = np.zeros(SIZE, np.uint8)
RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 200, 0), (0, 0, 255), (255, 255, 255)
CRACKS = Legend(["background", "crack"], [0, 1], [None, None])


def labels(first=1, second=2, dtype=np.uint8):
    found = np.zeros(SIZE, dtype)
    found[8:24, 8:24], found[16:32, 32:56] = first, second
    return found


def painted(first, second, canvas=(0, 0, 0)):
    return np.array([canvas, first, second], np.uint8)[labels()]


def save(path, pixels=IMAGE, palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, dict | list):
        path.write_text(json.dumps(pixels))
        return path
    picture = Image.fromarray(pixels)
    if palette:
        picture.putpalette(np.ravel(palette).tolist())
    picture.save(path, **options)
    return path


def ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


FIRST, SECOND = ring(8, 8, 24, 24), ring(32, 16, 56, 32)


def feature(coordinates, kind="Polygon", plane=None, **properties):
    geometry = {"type": kind, "coordinates": coordinates} | ({"plane": plane} if plane else {})
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features, **members):
    return {"type": "FeatureCollection", "features": list(features), **members}


def two_shapes(move=lambda points: points, **members):
    first, second = (np.asarray(move(np.array(each, float))).tolist() for each in (FIRST, SECOND))
    return collection(feature([first], label="a"), feature([second], label="b"), **members)


def values(annotated, page=0):
    """The marks as a label image, with -1 where they are unmarked."""
    return np.array([*annotated.legend.values, -1])[annotated.pages[page].read()]


def assert_two_shapes(annotated, classes=("a", "b")):
    assert annotated.legend.classes == list(classes)
    assert np.array_equal(annotated.pages[0].read(), labels().astype(int) - 1)


def test_values_are_the_classes_and_0_is_unmarked():
    annotated = gather_annotated([IMAGE] * 3, [labels(7, 300, np.int64), None, IMAGE])
    assert annotated.legend == Legend([7, 300], [7, 300], [None, None])
    assert {type(label) for label in annotated.legend.classes} == {int}
    assert_two_shapes(annotated, [7, 300])
    (marks,) = annotated.pages
    assert marks.read((20, 10, 40, 20)).dtype == np.int16
    assert marks.boxes(25) == [(0, 0, 25, 25), (25, 0, 50, 25), (50, 0, 60, 25), (25, 25, 50, 40), (50, 25, 60, 40)]
    assert np.array_equal(pickle.loads(pickle.dumps(marks)).read(), marks.read())
    assert gather_annotated(None, annotated) is annotated


@pytest.mark.parametrize("form", ["rgb", "on white", "layer", "own palette", "jpeg"])
def test_one_colour_is_one_class_across_files(tmp_path, form):
    files = []
    for number, colors in enumerate([(RED, GREEN), (BLUE, RED)]):
        path, pixels = tmp_path / f"{number}.png", painted(*colors, WHITE if form == "on white" else (0, 0, 0))
        if form == "layer":
            pixels = np.dstack([pixels, labels(255, 255)])
        if form == "own palette":
            files.append(save(path, labels(), [(0, 0, 0), *colors]))
        else:
            files.append(save(path.with_suffix(".jpg") if form == "jpeg" else path, pixels, quality=85 + number * 9))
    annotated = gather_annotated([IMAGE] * 2, files)
    assert annotated.legend.classes == [1, 2, 3]
    indices = np.array([marks.read()[20, [2, 16, 44]] for marks in annotated.pages])
    assert (indices[:, 0] == -1).all()
    found = np.array(annotated.legend.colors)[indices[:, 1:]]
    assert np.abs(found - [(RED, GREEN), (BLUE, RED)]).max() <= (8 if form == "jpeg" else 0)


def test_palette_indexes_are_kept_and_shared_with_painted_files(tmp_path):
    indexed = save(tmp_path / "a.png", labels(1, 3), [(0, 0, 0), RED, GREEN, BLUE])
    annotated = gather_annotated([IMAGE] * 2, [indexed, painted(BLUE, RED)])
    assert annotated.legend == Legend([1, 3], [1, 3], [RED, BLUE])
    assert values(annotated, 1)[20, [16, 44]].tolist() == [3, 1]


def test_a_picture_may_be_painted_all_over_and_white_may_be_a_class():
    assert gather_annotated(IMAGE, painted(RED, GREEN, BLUE)).legend.colors == [BLUE, GREEN, RED]
    named = gather_annotated(IMAGE, painted(RED, BLUE, WHITE), names={"#FFFFFF": "road", "#ff0000": "roof"})
    assert named.legend.classes == [1, "road", "roof"]
    assert named.pages[0].read().min() == 0
    mixed = gather_annotated([IMAGE] * 2, [painted(RED, WHITE), painted(WHITE, WHITE)])
    assert mixed.legend.colors == [RED, WHITE]


def test_one_class_has_the_rest_as_its_background():
    annotated = gather_annotated([IMAGE] * 3, [labels(255, 255), labels() > 0, IMAGE])
    assert annotated.legend == Legend([0, 255], [0, 255], [None, None])
    assert np.array_equal(values(annotated, 1), labels(255, 255))
    assert not values(annotated, 2).any()
    assert len(annotated.pages[2].boxes(20)) == 6
    assert gather_annotated(IMAGE, feature([FIRST], label="crack")).legend == CRACKS
    assert gather_annotated(IMAGE, feature([FIRST])).legend.classes == [0, 1]


def test_ignored_and_missing_pixels_are_not_background(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", labels(1, 255), extratags=[(42113, "s", 0, "255")])
    for source, names in [(tmp_path / "a.tif", None), (labels(1, 255), {255: "ignore"}), (labels(1, -1, int), None)]:
        assert np.array_equal(values(gather_annotated(IMAGE, source, names=names)), labels(1, -1, int))


@pytest.mark.parametrize(
    "table",
    [
        "value,name\n1,a\n2,b\n",
        "\ufeffLegend;\r\n\r\nName;Pixel value\r\n a ;1,0\r\nb;2\r\n;\r\n",
        "1\ta\n2\tb",
        "1.0,a,\r2.0,b,\r",
    ],
)
def test_a_legend_in_the_folder_names_the_values(tmp_path, table):
    save(tmp_path / "labels/x.png", labels())
    (tmp_path / "labels/Legend.csv").write_text(table, encoding="utf-8")
    assert_two_shapes(gather_annotated(save(tmp_path / "x.png"), tmp_path / "labels"))


@pytest.mark.parametrize(
    "table",
    [
        "name,r,g,b\na,255,0,0\nb,0,200,0",
        "id;class;RGB\n1;a;(255, 0, 0)\n2;b;0 200 0",
        "hex\tname\nFF0000\ta\n00c800\tb",
    ],
)
def test_a_legend_may_spell_colours_in_several_ways(tmp_path, table):
    (path := tmp_path / "names.csv").write_text(table, encoding="utf-16")
    assert_two_shapes(gather_annotated(IMAGE, painted(RED, GREEN), names=path))
    path.write_text("value,name,colour\n1,a,reddish")
    with pytest.raises(SpirulaError, match="line 2: the colour is 'reddish'"):
        gather_annotated(IMAGE, painted(RED, GREEN), names=path)


def test_a_legend_may_make_0_a_class():
    annotated = gather_annotated(IMAGE, labels(), names={0: "matrix", 1: "a", 2: "b", 3: "unused"})
    assert annotated.legend == Legend(["a", "b", "matrix"], [1, 2, 0], [None] * 3)
    assert np.array_equal(values(annotated), labels())
    assert_two_shapes(gather_annotated(IMAGE, labels(), names={0: "Unlabelled", 1: "a", 2: "b"}))


def test_known_classes_keep_their_values_and_colours():
    known = Legend(["b", "c"], [1, 5], [RED, BLUE])
    assert gather_annotated(IMAGE, two_shapes(), known=known).legend == Legend(
        ["a", "b", "c"], [2, 1, 5], [None, RED, BLUE]
    )
    for marks in (labels(5, 5), painted(BLUE, BLUE)):
        annotated = gather_annotated(IMAGE, marks, known=known)
        assert annotated.legend == known
        assert np.array_equal(values(annotated), np.where(labels(), 5, -1))


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        (labels(255, 255), [0, 1]),
        (feature([FIRST], label="crack"), [0, 1]),
        (IMAGE, [0]),
        (feature(FIRST, "LineString", label="crack"), [-1, 1]),
        (feature([FIRST], label="Background"), [-1, 0]),
        (collection(feature([FIRST], label="background"), feature([SECOND], label="crack")), [-1, 0, 1]),
        (feature([FIRST], label="rust"), [-1, 2]),
    ],
)
def test_corrections_leave_the_rest_unmarked_and_masks_do_not(marks, expected):
    found = values(gather_annotated(IMAGE, marks, known=CRACKS))
    assert np.unique(found).tolist() == expected
    assert found[0, 0] == expected[0]  # Nothing is drawn in the corner.


@pytest.mark.parametrize(
    ("image", "annotation"),
    [
        ("images/a.png", "labels/a.png"),
        ("images/a.jpg", "labels/A_Mask.PNG"),
        ("images/a.ome.tif", "labels/a-labels.ome.tif"),
        ("images/a.tif", "labels/a.tif.geojson"),
        ("images/img_01.png", "labels/mask_01.png"),
        ("images/x/a.1.png", "labels/x/a.1.json"),
        ("images/a.png", "images/a_mask.png"),
        ("images/a.png", "images/a.geojson"),
        ("images/a.png", "images/drawn/a.png"),
    ],
)
def test_files_pair_by_name(tmp_path, caplog, image, annotation):
    save(tmp_path / image)
    save(tmp_path / "images/bare.png")
    save(tmp_path / annotation, two_shapes() if annotation.endswith("json") else labels())
    folder = tmp_path / ("labels" if annotation.startswith("labels") else Path(annotation).parent)
    save(folder / "settings.json", {"zoom": 2})
    annotated = gather_annotated(tmp_path / "images", folder)
    assert [marks.image for marks in annotated.pages] == [str(tmp_path / image)]
    assert caplog.messages == [f"left out 1 image(s) without annotations: {tmp_path / 'images/bare.png'}"]


def test_sub_folders_tell_like_names_apart(tmp_path):
    for value, folder in enumerate(["", "x", "y"], 1):
        save(tmp_path / "images" / folder / "a.png")
        save(tmp_path / "labels" / folder / "a.png", labels(value, value))
    annotated = gather_annotated(tmp_path / "images", tmp_path / "labels")
    assert [values(annotated, page).max() for page in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("images", "annotations", "message"),
    [
        (["a.png", "a.jpg"], ["a.png"], r"a\.png may belong to any of .*a\.jpg, .*a\.png"),
        (["a.png"], ["a.png", "a_mask.png"], r"a\.png and .*a_mask\.png both mark"),
        (["a.png"], ["a.png", "b.png"], r"no image matches .*b\.png"),
        (["x/a.png", "y/b.png"], ["y/a.png"], r"no image matches .*a\.png"),
    ],
)
def test_a_doubtful_pairing_names_the_files(tmp_path, images, annotations, message):
    for folder, names in [("images", images), ("labels", annotations)]:
        for name in names:
            save(tmp_path / folder / name, labels())
    with pytest.raises(SpirulaError, match=message):
        gather_annotated(tmp_path / "images", tmp_path / "labels")


def test_stacks_pair_page_by_page(tmp_path):
    stack, marks = tmp_path / "stack.tif", np.stack([IMAGE] * 4 + [labels(), IMAGE])
    tifffile.imwrite(stack, np.zeros((2, 3, *SIZE), np.uint8), imagej=True, metadata={"axes": "TZYX"})
    tifffile.imwrite(tmp_path / "labels.tif", marks)
    shapes = [feature([each], plane={"c": -1, "z": 1, "t": 1}, label=n) for n, each in [(1, FIRST), (2, SECOND)]]
    for source in (tmp_path / "labels.tif", marks, list(marks), shapes):
        annotated = gather_annotated(stack, source)
        assert [each.image.page for each in annotated.pages] == [4]
        assert_two_shapes(annotated, [1, 2])
    with pytest.raises(SpirulaError, match="it marks one page, and the image has 6"):
        gather_annotated(stack, labels())


@pytest.mark.parametrize(
    "properties",
    [
        lambda name: {"objectType": "annotation", "classification": {"name": name, "color": [255, 0, 0]}},
        lambda name: {"object_type": "annotation", "classification": {"name": name, "colorRGB": -65536}},
        lambda name: {"objectType": "detection", "classification": {"names": [name], "color": [255, 0, 0]}},
    ],
)
def test_qupath_gives_names_and_colours(properties):
    annotated = gather_annotated(IMAGE, [feature([SECOND], **properties("b")), feature([FIRST], **properties("a"))])
    assert annotated.legend == Legend(["a", "b"], [1, 2], [RED, RED])
    assert_two_shapes(annotated)


def test_qupath_objects_nest_and_only_classified_annotations_count(caplog):
    def drawn(outline, name, kind="annotation", **more):
        return feature([outline], objectType=kind, classification=name and {"name": name}, **more)

    inner = [drawn(ring(10, 10, 14, 14), "inner"), drawn(ring(15, 15, 20, 20), "cell", "cell")]
    everything = ring(0, 0, 60, 40)
    objects = [drawn(everything, "Region*"), drawn(SECOND, None), drawn(FIRST, "outer", childObjects=inner)]
    annotated = gather_annotated(IMAGE, objects)
    expected = np.where(labels() == 1, 2, -1)
    expected[10:14, 10:14] = 1
    assert annotated.legend.classes == ["inner", "outer"]
    assert np.array_equal(values(annotated), expected)
    assert "have no class" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "classes", "numbers"),
    [
        ({"fid": 1, "Cover": "a"}, {"fid": 2, "Cover": "b"}, ["a", "b"], [1, 2]),
        ({"CLASS_NAME": "a", "class_id": 40}, {"CLASS_NAME": "b", "class_id": 10}, ["a", "b"], [40, 10]),
        ({"class": 0}, {"class": "1"}, [0, 1], [2, 1]),
        ({"id": 3}, {"id": 4}, [3, 4], [3, 4]),
    ],
)
def test_a_gis_has_the_class_in_an_attribute(first, second, classes, numbers):
    shapes = collection(feature([FIRST], **first), feature([SECOND], **second), feature([SECOND], **second))
    annotated = gather_annotated(IMAGE, shapes)
    assert_two_shapes(annotated, classes)
    assert annotated.legend.values == numbers


def test_polygons_cover_the_pixels_that_gdal_gives_them(random):
    rasterize = pytest.importorskip("rasterio.features").rasterize
    for _ in range(20):
        outer, other = (random.uniform(-10, 70, (7, 2)).tolist() for _ in range(2))
        parts = [[[*outer, outer[0]], ring(20.2, 10.7, 30.4, 19.9)], [[*other, other[0]]]]
        marks = region_of(collection(*map(feature, parts)), spirula.open_image(IMAGE))
        expected = rasterize([{"type": "Polygon", "coordinates": part} for part in parts], SIZE) > 0
        tiled = np.zeros(SIZE, bool)
        for left, top, right, bottom in marks.boxes(7):
            tiled[top:bottom, left:right] = inside = marks.read((left, top, right, bottom)) == 0
            assert inside.any()
        assert np.array_equal(tiled, expected)


def test_lines_and_points_are_three_pixels_wide():
    shapes = collection(feature([[[5.5, 5.5], [20.5, 5.5]]], "MultiLineString"), feature([30.2, 30.9, 7], "Point"))
    expected = np.full(SIZE, -1)
    expected[4:7, 4:22] = expected[29:32, 29:32] = 0
    assert np.array_equal(region_of(shapes, spirula.open_image(IMAGE)).read(), expected)


def test_shapes_are_placed_in_pixels_or_on_the_ground(tmp_path, monkeypatch):
    rasterio, warp = pytest.importorskip("rasterio"), pytest.importorskip("rasterio.warp")
    place = {"transform": rasterio.Affine(30, 0, 500_000, 0, -30, 4_100_000), "crs": "EPSG:32633"}
    with rasterio.open(scene := tmp_path / "a.tif", "w", width=60, height=40, count=1, dtype="uint8", **place) as file:
        file.write(IMAGE, 1)
    (tmp_path / "b.pgw").write_text("30\n0\n0\n-30\n500015\n4099985\n")

    def ground(points):
        return points * [30, -30] + [500_000, 4_100_000]

    def projected(crs):
        return lambda points: np.transpose(warp.transform("EPSG:32633", crs, *ground(points).T))

    def crs(code):
        return {"type": "name", "properties": {"name": f"urn:ogc:def:crs:{code}"}}

    degrees = two_shapes(projected("EPSG:4326"))
    assert_two_shapes(gather_annotated(scene, degrees))
    assert_two_shapes(gather_annotated(scene, two_shapes(projected("EPSG:3857"), crs=crs("EPSG::3857"))))
    with pytest.raises(SpirulaError, match="no place on the ground"):
        gather_annotated(IMAGE, degrees)
    with pytest.raises(SpirulaError, match="outside the place of the image"):
        gather_annotated(scene, two_shapes(ground, crs=crs("EPSG::32634")))
    monkeypatch.setitem(sys.modules, "rasterio.warp", None)
    assert_two_shapes(gather_annotated(IMAGE, two_shapes(lambda points: points * [1, -1], crs=crs("OGC:1.3:CRS84"))))
    for image in (scene, save(tmp_path / "b.png")):
        for shapes in (two_shapes(), two_shapes(ground), two_shapes(ground, crs=crs("EPSG::32633"))):
            assert_two_shapes(gather_annotated(image, shapes))
    with pytest.raises(SpirulaError, match=r"install spirula\[geo\]"):
        gather_annotated(scene, degrees)


def test_labelme_shapes():
    Image.fromarray(np.ones((16, 24), np.uint8)).save(mask := io.BytesIO(), "PNG")
    encoded = base64.b64encode(mask.getvalue()).decode()
    second = {"label": "b", "shape_type": "mask", "points": [[32, 16], [55, 31]], "mask": encoded}
    for first in ({"points": FIRST[:4]}, {"shape_type": "rectangle", "points": [[24, 8], [8, 24]]}):
        assert_two_shapes(gather_annotated(IMAGE, {"shapes": [{"label": "a", **first}, second], "imageHeight": 40}))
    shapes = [
        {"label": "a", "shape_type": "point", "points": [[30, 20]]},
        {"label": "b", "shape_type": "circle", "points": [[30, 20], [36, 28]]},
        {"label": "c", "shape_type": "linestrip", "points": [[1, 1], [1, 10]]},
    ]
    rows, columns = np.indices(SIZE) + 0.5
    expected = np.where(np.hypot(columns - 30, rows - 20) < 10, 2, -1)
    expected[19:22, 29:32], expected[:12, :3] = 1, 3
    assert np.array_equal(values(gather_annotated(IMAGE, {"shapes": shapes})), expected)


@pytest.mark.parametrize("counts", [[1296, *[16, 24] * 23, 16, 168], "`X1`0h0" + "0" * 45 + "`4"])
def test_coco_polygons_and_run_lengths(tmp_path, counts):
    document = {
        "images": [{"id": 9, "file_name": "data\\x.png", "height": 40, "width": 60}, {"id": 3, "file_name": "y.png"}],
        "categories": [{"id": 4.0, "name": "a"}, {"id": 2, "name": "b"}, {"id": 0, "name": "unused"}],
        "annotations": [
            {"image_id": 9, "category_id": 4, "segmentation": [np.ravel(FIRST).tolist()]},
            {"image_id": 9, "category_id": 2, "segmentation": {"size": SIZE, "counts": counts}},
        ],
    }
    images = [save(tmp_path / "y.png"), save(tmp_path / "x.png")]
    for source in (save(tmp_path / "_annotations.coco.json", document), tmp_path, [None, document]):
        annotated = gather_annotated(images, source)
        assert_two_shapes(annotated)
        assert (annotated.legend.values, annotated.pages[0].image) == ([4, 2], images[1])


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (labels()[:30], "marks an image of 60×30 pixels, and the image has 60×40"),
        ({"shapes": [], "imageHeight": 80, "imageWidth": 120}, "marks an image of 120×80"),
        (two_shapes(lambda points: points + 500), "at x 508 to 556 .* lie outside the 60×40 image"),
        (two_shapes(lambda points: points * 2), "1 of its 2 shapes lie outside"),
        (feature([FIRST], soil="clay", crop="rye"), "attributes soil, crop may hold the class"),
        (feature([[[1, 2], [3]]]), "malformed"),
        ({"zoom": 2}, "not GeoJSON, LabelMe or COCO"),
        (IMAGE, "mark nothing"),
        ([labels(), labels()], "2 annotations for 1 images"),
        (np.arange(2400).reshape(SIZE), "2,399 classes"),
    ],
)
def test_wrong_marks_name_the_cause(annotation, message):
    with pytest.raises(SpirulaError, match=message):
        gather_annotated(IMAGE, annotation)


def test_marks_on_a_slide_cost_only_their_squares(tmp_path):
    def tiles():
        for number in range(9 * 9):
            yield np.full((512, 512), number // 20, np.uint8) * (number in (20, 40))

    path = tmp_path / "labels.tif"
    tifffile.imwrite(path, tiles(), shape=(4608, 4608), dtype=np.uint8, tile=(512, 512), compression="zlib")
    slide = np.broadcast_to(np.uint8(0), (100_000, 100_000))
    strokes = [feature([[10, y], [99_000, y]], "LineString", label=y) for y in (100, 90_100)]
    tracemalloc.start()
    try:
        (marks,) = gather_annotated(path, path).pages
        assert marks.boxes(512) == [(1024, 1024, 1536, 1536), (2048, 2048, 2560, 2560)]
        assert marks.read((2047, 2048, 2049, 2049)).tolist() == [[-1, 1]]
        assert tracemalloc.get_traced_memory()[1] < 12e6
    finally:
        tracemalloc.stop()
    assert len(gather_annotated(slide, strokes).pages[0].boxes(1000)) == 200
