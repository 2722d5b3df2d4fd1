"""The colours of classes, and the legend beside an overlay."""

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image
from skimage.color import deltaE_ciede2000, rgb2lab, rgb2xyz

from spirula import fonts
from spirula.annotations.legend import Legend
from spirula.maps import UNKNOWN
from spirula.maps.colors import class_colors
from spirula.maps.drawing import tint
from spirula.maps.legend_drawing import with_legend


def smallest_difference(colors):
    lab = rgb2lab(np.asarray(colors) / 255)
    first, second = np.triu_indices(len(lab), 1)
    return deltaE_ciede2000(lab[first], lab[second]).min()


def legend_of(*names):
    """The grey pixels of a legend that shows only the last of `names`."""
    legend = Legend.numbered(list(names))
    shares = np.eye(len(names) + 1)[-2]
    colors = np.zeros((len(names) + 1, 3), np.uint8)
    return np.asarray(with_legend(Image.new("RGB", (1, 1)), legend, shares, colors).convert("L"))


def write_font(path, family, characters):
    """A font that draws each of `characters` as a bar of another height."""
    glyphs = {}
    for number, name in enumerate([".notdef", *(f"uni{ord(character):04X}" for character in characters)], 1):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for point in ((0, 200 * number), (900, 200 * number), (900, 0)):
            pen.lineTo(point)
        pen.closePath()
        glyphs[name] = pen.glyph()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(dict(zip(map(ord, characters), list(glyphs)[1:], strict=True)))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular"})
    builder.save(path)
    return str(path)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Replace the system's fonts by one that has 木 and 石, a damaged one, and one that stands for empty boxes."""
    (tmp_path / "damaged.ttf").write_text("not a font")
    paths = [
        str(tmp_path / "damaged.ttf"),
        write_font(tmp_path / "boxes.ttf", "Last Resort", "木石砂土"),
        write_font(tmp_path / "bars.ttf", "Bars", "木石"),
    ]
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: paths)
    fonts._installed_fonts.cache_clear()
    yield paths[-1]
    fonts._installed_fonts.cache_clear()


def test_the_first_six_colors_differ_plainly_for_a_deuteranope():
    seen = np.array([[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]])
    colors = 255 * ((class_colors([None] * 6)[:6] / 255) ** 2.2 @ seen.T).clip(0, 1) ** (1 / 2.2)
    gaps = np.linalg.norm(colors[:, np.newaxis] - colors, axis=2)
    assert gaps[np.triu_indices(6, 1)].min() > 40


@pytest.mark.parametrize(("count", "plain", "tinted"), [(10, 21, 11.5), (20, 18, 11), (40, 6, 3)])
def test_many_classes_have_clearly_different_colors(count, plain, tinted):
    colors = class_colors([None] * count)
    assert smallest_difference(colors) > plain
    overlay = tint(np.full((40, 40 * count, 3), 128, np.uint8), np.indices((40, 40 * count))[1] // 40, colors)
    assert smallest_difference(np.asarray(overlay)[20, 20::40]) > tinted


def test_default_colors_keep_away_from_the_users():
    own = [(235, 160, 10), None, (90, 175, 240), None]  # nearly the first two defaults
    colors = class_colors(own)
    assert colors[[0, 2]].tolist() == [[235, 160, 10], [90, 175, 240]]
    assert smallest_difference(colors) > 20
    assert len(np.unique(class_colors([None] * 300), axis=0)) == 301


@pytest.mark.parametrize("page", [(255, 255, 255), (26, 34, 35)])
def test_unknown_shows_on_light_and_dark_pages_and_images(page):
    colors = class_colors([None])
    darker, lighter = np.sort(rgb2xyz(np.array([page, colors[UNKNOWN]]) / 255)[:, 1])
    assert (lighter + 0.05) / (darker + 0.05) > 3  # the contrast that WCAG asks of graphics
    hatched = np.asarray(tint(np.full((24, 24, 3), page, np.uint8), np.full((24, 24), UNKNOWN), colors))
    assert (hatched.min(), hatched.max()) == (0, 255)


@pytest.mark.parametrize("start", ["weathered sandstone from the northern quarry, sample ", "x" * 200])
def test_long_names_are_wrapped_and_stay_different(start):
    first, second = legend_of(start + "1"), legend_of(start + "2")
    assert not np.array_equal(first, second)
    assert first.shape[1] < 450
    assert len(first) > len(legend_of("oak"))


def test_names_that_read_alike_are_numbered():
    assert np.array_equal(legend_of("red oak", "red\toak"), legend_of("class 2: red oak"))
    assert np.array_equal(legend_of("oak", "unknown"), legend_of("class 2: unknown"))


def test_names_are_drawn_in_a_font_that_has_their_characters(installed, caplog):
    assert fonts.fonts_for("é木砂") == {"é": fonts.DEFAULT_FONT, "木": installed}
    for first, second in (("木", "石"), ("oak 木", "oak 石"), ("дуб", "бук"), ("é", "è")):
        assert not np.array_equal(legend_of(first), legend_of(second))
    assert np.array_equal(legend_of("e\u0301"), legend_of("é"))
    assert not caplog.messages


def test_names_that_no_font_can_draw_are_numbered(installed, caplog):
    assert np.array_equal(legend_of("砂", "土"), legend_of("é", "class 2"))
    assert "class 1 is 砂, class 2 is 土; install a font" in caplog.text
    assert np.array_equal(legend_of("red 砂土"), legend_of("class 1: red …"))
