"""Inspectors."""

import cv2
import numpy as np
import pytest
import tifffile
from samples import save, texture, tinted

import spirula
from spirula.errors import StoreError
from spirula.inspection.peak_distribution import Peak, PeakDistribution
from spirula.inspection.surface import SurfaceDetectors

SHAPE = 96, 96
SPOT = np.s_[40:64, 30:54]


def good(seeds, shape=SHAPE):
    return [texture("grain", seed, shape) // 2 + 50 for seed in seeds]


def scratched(image, level=255):
    return cv2.line(image.copy(), (30, 40), (54, 64), level)


def patched(image, change):
    image = image.copy()
    image[SPOT] = change(image)[SPOT]
    return image


def is_at_the_spot(result):
    left, top, right, bottom = result.defects[0].box
    return result.defective and 14 <= left < right <= 70 and 24 <= top < bottom <= 80


@pytest.fixture(scope="module")
def inspector():
    return spirula.train_inspector(good(range(12)))


@pytest.mark.parametrize(
    "spoil",
    [
        scratched,
        lambda image: cv2.circle(image.copy(), (42, 52), 4, 0, -1),
        lambda image: patched(image, lambda whole: cv2.blur(whole, (9, 9))),
        lambda image: patched(image, lambda whole: texture("stripes") // 2 + 50),
    ],
    ids=["scratch", "hole", "smear", "weave"],
)
def test_a_flaw_is_found_where_it_is(inspector, spoil):
    [result] = inspector.inspect(spoil(*good([50])))
    assert is_at_the_spot(result)
    assert (result.heat.shape, result.heat.max(), result.defects[0].score) == (SHAPE, result.score, result.score)
    assert result.heat_preview((7, 5)).max() == result.score
    assert np.array_equal(result.read_heat((5, 9, 50, 70)), result.heat[9:70, 5:50])


def test_good_images_pass_at_about_the_chosen_rate_whatever_their_size(inspector):
    images = good(range(100, 160))
    assert sum(each.defective for each in inspector.inspect(images)) <= 7
    assert 8 < sum(each.defective for each in inspector.inspect(images, false_alarms=0.5)) < 45
    assert sum(each.defective for each in inspector.inspect(good(range(8), (400, 500)))) <= 1
    assert "parts" in inspector.report.notes[0]


def test_small_samples_serve_for_much_larger_images():
    inspector = spirula.train_inspector(good(range(12), (64, 64)))
    images = good(range(20, 25), (320, 320))
    *clean, flawed = inspector.inspect([*images, scratched(images[0])])
    assert sum(each.defective for each in clean) <= 1
    assert is_at_the_spot(flawed)


def test_exposure_depth_and_a_grey_picture_in_colour_change_nothing(inspector):
    image = scratched(*good([50]), level=200)
    copies = [image, image * np.uint16(257), image / 255 * 0.5, tinted(image, (1, 1, 1))]
    scores = [each.score for each in inspector.inspect(copies)]
    assert scores == pytest.approx([scores[0]] * 4, rel=0.01)


def test_more_exposure_is_no_flaw_where_it_makes_an_image_seem_deeper(random):
    *images, last = [np.uint16(each * 25.0 + random.integers(25, size=SHAPE)) for each in good(range(9))]
    brighter = last * 2 + last // 2
    found = spirula.train_inspector(images).inspect([brighter, scratched(brighter, 0)])
    assert [each.defective for each in found] == [False, True]


def test_a_blank_frame_is_flawed_however_much_the_good_images_vary(random):
    inspector = spirula.train_inspector([cv2.blur(each, (n + 1, 8 - n)) for n, each in enumerate(good(range(8)))])
    frames = [np.uint8(random.normal(level, 0.4, SHAPE).clip(0, 255)) for level in (-9, 3, 128, 299)]
    assert [each.defects[0].box for each in inspector.inspect(frames)] == [(0, 0, 96, 96)] * 4


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: np.int16(image) - 114,
        lambda image: (image - 500.0) * 1e-6,
        lambda image: image + np.uint16(50_000),
    ],
    ids=["about zero", "tiny and negative", "far from zero"],
)
def test_heights_are_inspected_wherever_their_zero_lies(convert, tmp_path):
    *images, clean = good(range(9))
    spirula.train_inspector([convert(each) for each in images]).save(tmp_path / "model")
    found = spirula.load_model(tmp_path / "model").inspect([convert(clean + 9), convert(scratched(clean, 0))])
    assert (found[0].defective, is_at_the_spot(found[1])) == (False, True)


def test_another_weave_throughout_is_flawed(inspector):
    assert inspector.inspect(texture("stripes") // 2 + 50)[0].defective


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.8, 0.6), (1, 0.9, 0.8, 0.7, 0.6)])
def test_a_stain_of_the_same_brightness_is_found_in_any_bands(tint):
    *images, clean = [tinted(each, tint) for each in good(range(7))]
    shift = np.r_[1.15, 1 - 0.15 / tint[1], [1] * (len(tint) - 2)]
    found = spirula.train_inspector(images).inspect([patched(clean, lambda whole: whole * shift), clean // 2])
    assert (is_at_the_spot(found[0]), found[1].score < found[0].score / 4) == (True, True)


def test_a_wide_soft_stain_is_found_and_uneven_light_is_not():
    y, x = np.indices((320, 320)) - 160
    *images, clean = good(range(7), y.shape)
    lights = 1 - 0.4 * np.exp(-(x**2 + y**2) / 5000), 1 - (x**2 + y**2) / 3e5, 1 + x / 1000
    found = spirula.train_inspector(images).inspect([np.uint8(clean * light) for light in lights])
    assert [each.defective for each in found] == [True, False, False]


def test_a_scratch_along_the_grain_is_found(random):
    grains = [cv2.GaussianBlur(each, (0, 0), 12, sigmaY=0.5) for each in random.normal(size=(13, *SHAPE))]
    *images, last = [130 + 10 * each / each.std() + random.normal(0, 2, SHAPE) for each in grains]
    clean = last.copy()
    last[50] += 70
    inspector = spirula.train_inspector([np.uint8(each) for each in images])
    before, after = inspector.inspect([np.uint8(clean), np.uint8(last)])
    left, top, right, bottom = after.defects[0].box
    assert 40 <= top <= 50 < bottom <= 60
    assert right - left > 60
    assert after.score > before.score + 4


def test_a_flawed_image_among_the_good_ones_is_named_and_left_out():
    images = good(range(10))
    inspector = spirula.train_inspector([*images, scratched(*good([10]))])
    assert inspector.report.suspects == ["image 10"]
    assert is_at_the_spot(*inspector.inspect(scratched(*good([50]))))


def test_several_plainly_flawed_images_do_not_blind_it():
    images = [each // 4 + 150 for each in good(range(13))]
    holed = [cv2.circle(each.copy(), (44 + 3 * n, 48), 5, 0, -1) for n, each in enumerate(images[:3])]
    inspector = spirula.train_inspector(holed + images[3:12])
    assert inspector.report.suspects == ["image 0", "image 1", "image 2"]
    assert is_at_the_spot(*inspector.inspect(scratched(images[12], 130)))


def test_the_edges_of_a_part_raise_no_alarm_and_hide_no_flaw():
    def part(seed):
        corners = cv2.boxPoints(((80 + seed % 5 * 2, 76 + seed % 3 * 3), (130, 126), seed % 7 * 2.0 - 6))
        return np.where(cv2.fillPoly(np.zeros((160, 160)), [np.int32(corners)], 1), *good([seed], (160, 160)), 15)

    inspector, image = spirula.train_inspector([part(seed) for seed in range(10)]), part(11)
    clean, flawed = inspector.inspect([image, cv2.line(image.copy(), (70, 70), (95, 90), 230)])
    assert (clean.defective, flawed.defective) == (False, True)


def test_a_twill_passes_at_any_size_and_under_any_mask():
    y, x = np.indices((128, 128))
    twills = [
        np.uint8(each // 2 + 60 + 40 * np.sin((x + y + n) / 1.3)) for n, each in enumerate(good(range(11), y.shape))
    ]
    inspector, disc = spirula.train_inspector(twills[:10]), np.hypot(y - 64, x - 64) < 55
    found = inspector.inspect([twills[10][:101, :70], twills[10][:35], twills[10]], [None, None, disc])
    assert not any(each.defective for each in found)
    assert is_at_the_spot(*inspector.inspect(scratched(twills[10]), disc))


def test_masks_and_gaps_hide_what_they_cover(inspector):
    image, mask = scratched(*good([50])), np.ones(SHAPE, bool)
    mask[36:68, 26:58] = False
    for result in inspector.inspect([image, image], mask) + inspector.inspect(np.where(mask, image / 255, np.nan)):
        assert not result.defective
        assert (result.heat[36:68, 28:56] == -50).all()  # the cells of 4 × 4 pixels that are wholly hidden
        assert (result.heat[mask] > -50).all()


def test_a_hole_is_found_under_a_narrow_mask():
    images, mask = [each // 4 + 150 for each in good(range(9))], np.zeros(SHAPE, bool)
    mask[:, 40:56] = True
    found = spirula.train_inspector(images[:8]).inspect(
        [images[8], cv2.circle(images[8].copy(), (48, 48), 3, 0, -1)], mask
    )
    assert [each.defective for each in found] == [False, True]


def test_a_strip_is_inspected_alike_in_any_tiles_and_on_any_threads(inspector, tmp_path, monkeypatch):
    [image] = good([50], (1400, 70))
    cv2.circle(image, (30, 1024), 5, 0, -1)
    tifffile.imwrite(tmp_path / "a.tif", image, rowsperstrip=64)
    [one], [two] = inspector.inspect(image, jobs=1), inspector.inspect(tmp_path / "a.tif", jobs=2)
    assert np.array_equal(one.heat, two.heat)
    assert (len(one.defects), one.defects[0].box[1] < 1024 < one.defects[0].box[3]) == (1, True)
    monkeypatch.setattr(SurfaceDetectors, "tile_side", 2048)
    np.testing.assert_allclose(inspector.inspect(image)[0].heat, one.heat, atol=0.3)


def test_one_large_image_or_a_flat_one_is_enough():
    for images in (good([1], (200, 200)), [np.full(SHAPE, level, np.uint8) for level in (100, 110, 120)]):
        inspector = spirula.train_inspector(images)
        clean, flawed = inspector.inspect([images[0][:96, :96], scratched(images[0][:96, :96])])
        assert (clean.defective, flawed.defective) == (False, True)


def test_a_saved_inspector_inspects_and_grows_as_before(inspector, tmp_path):
    inspector.save(tmp_path / "model")
    loaded, smoother = spirula.load_model(tmp_path / "model"), [cv2.blur(each, (5, 5)) for each in good(range(20, 29))]
    assert (loaded.summary(), loaded.inspect(smoother[8])) == (inspector.summary(), inspector.inspect(smoother[8]))
    assert loaded.inspect(smoother[8])[0].defective
    grown = loaded.add(smoother[:8])
    assert (grown.report.images, grown.has_seen(smoother[0]), loaded.has_seen(smoother[0])) == (20, True, False)
    assert [each.defective for each in grown.inspect([smoother[8], *good([50]), scratched(*good([50]))])] == [0, 0, 1]
    with np.load(tmp_path / "model") as archive, (tmp_path / "damaged").open("wb") as file:
        np.savez(file, **{name: array[1:] if "gains" in name else array for name, array in archive.items()})
    with pytest.raises(StoreError, match="damaged"):
        spirula.load_model(tmp_path / "damaged")


def test_the_rate_and_bad_images_move_the_threshold(inspector):
    strict, faint = inspector.add(false_alarms=1e-12), scratched(*good([50]), level=110)
    guided = strict.add(bad=[faint])
    assert [each.inspect(faint)[0].defective for each in (inspector, strict, guided)] == [True, False, True]
    assert "catches 1 of the 1" in guided.report.notes[-1]


def test_with_many_images_the_threshold_is_read_off_their_scores(random):
    heat = random.gumbel(size=400) + 6 * (random.random(400) < 0.1)
    distribution = PeakDistribution.fit([Peak(each, each - 1, 500) for each in heat])
    assert np.mean(distribution.scores > distribution.threshold(0.05)) == pytest.approx(0.05, abs=0.003)
    assert distribution.rate_at(distribution.threshold(0.001)) == pytest.approx(0.001, rel=0.05)


def test_a_texture_model_names_the_kinds(inspector, model):
    [image] = good([50], (160, 160))
    image[48:112, 48:112] = texture("stripes", 50, (64, 64))
    assert inspector.inspect(image, kinds=model)[0].defects[0].kind == "stripes"


def test_a_bad_image_fails_alone_and_mistakes_are_named(inspector, tmp_path):
    (tmp_path / "b.png").write_text("nothing")
    save(tmp_path / "a.png", *good([50])), save(tmp_path / "c.png", np.zeros((9, 99), np.uint8))
    first, *faults = inspector.inspect_each(tmp_path)
    assert (first.path.name, "b.png" in str(faults[0]), "too small" in str(faults[1])) == ("a.png", True, True)
    for mistake, message in [
        (lambda: spirula.train_inspector(tmp_path), "skip_unreadable"),
        (lambda: spirula.train_inspector([]), "no images"),
        (lambda: spirula.train_inspector(good([1]), descriptor="lbp"), "dinov2"),
        (lambda: inspector.inspect(good([1]), false_alarms=5), "share from 0"),
        (lambda: inspector.inspect(good([1]), false_alarms=0), "pass every flaw"),
        (lambda: inspector.inspect(good([1]), kinds=inspector), "folders of classes"),
    ]:
        with pytest.raises(spirula.SpirulaError, match=message):
            mistake()


def test_a_table_of_good_images_is_read_and_a_file_that_is_no_image_is_named(classes, tmp_path):
    rows = [f"{path},good,{number // 2}\n" for number, path in enumerate(sorted((classes / "grain").iterdir()))]
    (table := tmp_path / "good.csv").write_text("".join(["path,label,group\n", *rows]))
    report = spirula.train_inspector(table).report
    assert (report.images, report.groups) == (8, 4)
    table.write_text("".join(["path,label,group\n", *rows, f"{classes / 'dots/0.png'},bad,9\n"]))
    with pytest.raises(spirula.SpirulaError, match="several labels"):
        spirula.train_inspector(table)
    with pytest.raises(spirula.SpirulaError, match=r"broken\.png"):
        spirula.train_inspector(table.rename(tmp_path / "broken.png"))
