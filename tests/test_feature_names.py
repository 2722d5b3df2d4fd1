"""Every descriptor names its values, in the order of its vector."""

import csv
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from samples import save, texture

import spirula
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import NAMES
from spirula.estimators import Describer

OPTIONS = """
    texture:revision=1 texture:keep_scale=true texture:bands=1 texture:bands=2,revision=1
    texture:bands=40,keep_scale=true lbp:points=1,mapping=u2 lbp:points=12,mapping=ri lbp:points=32,mapping=u2
    elbp:grid=11,mapping=riu2 s4lbp:grid=2,mapping=u2 dbc:color=true,grid=2 hog:form=window,orientations=1
    hog:form=window,orientations=359 hog:cells=1,block=1,orientations=1 hog:cells=2,block=1,orientations=360
    hog:cells=3,block=3 dbc-haar-hog:hog=blocks bsif:bits=1 nrlbp:radii=1,mapping=u2 msjlbp:radii=4 pricolbp:reach=3
    elgs:separate=true drlbp:count=1 clbp:scales=1 ltp:mapping=ri,points=6 color-histogram:bins=1
    sift-lbp-image:words=2,share=0.5 h-fusion:components=2 phow-gray:words=2 dinov2:revision=1
    dinov2:model=facebook/dinov2-base
"""
FLAT = np.full((48, 48), 100, np.uint8)
RED = np.full((48, 48, 3), (255, 0, 0), np.uint8)
STRIPES = np.tile(np.uint8([40] * 8 + [200] * 8), (96, 6))  # they run from top to bottom
RAMP = np.tile(np.arange(20, 212, 4, dtype=np.uint8), (48, 1))  # it brightens to the right


def values(spec, image):
    descriptor = spirula.descriptor(spec)
    return pd.Series(descriptor(image), descriptor.feature_names)


def lit(spec, image, pattern=""):
    """The names that match the pattern, of the values that are not 0."""
    found = values(spec, image).filter(regex=pattern or ".")
    return found.index[found.abs() > 1e-6].tolist()


@pytest.mark.parametrize("spec", [*(name for name in NAMES if name != "custom-lbp"), *OPTIONS.split()])
def test_each_value_has_a_safe_name_of_its_own(spec):
    descriptor = spirula.descriptor(spec)
    names = descriptor.feature_names
    assert len(names) == len(set(names)) == descriptor.size
    assert all(map(re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*").fullmatch, names))
    assert names[0] != "f0"


def test_a_users_own_descriptor_has_numbered_names():
    @dataclass(frozen=True)
    class Extremes(Descriptor):
        name = "My extremes"
        size = 2

        def compute(self, image, mask):
            return np.float32([[image.min(), image.max()]])

    assert Extremes().feature_names == spirula.descriptor(lambda image: [1, 2]).feature_names == ["f0", "f1"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("lbp", ["code11111111"]),
        ("lbp:mapping=u2", ["code11111111"]),
        ("lbp:mapping=ri", ["code11111111"]),
        ("s2lbp:mapping=riu2", ["arm0_ones8", "arm1_ones8"]),
        ("ltp", ["upper_code00000000", "lower_code00000000"]),
        ("nrlbp:radii=2,threshold=0", ["r1_ones8", "r2_ones8"]),
        ("clbp:scales=2", ["r1_bright_mag_ones8_sign_ones8", "r2_bright_mag_ones16_sign_ones16"]),
        ("msjlbp:radii=2", ["r1_ones8_r2_code11111111", "r2_ones8_r1_code11111111"]),
    ],
)
def test_a_flat_image_has_one_pattern(spec, expected):
    assert lit(spec, FLAT) == expected


@pytest.mark.parametrize("mapping", ["u2", "riu2", "ri"])
def test_a_mapped_bin_holds_the_codes_that_its_name_says(mapping, random):
    def mapped(name):
        bits = name.removeprefix("code")
        turns = [bits[shift:] + bits[:shift] for shift in range(8)]
        if mapping == "ri":
            return "code" + min(turns)
        if sum(map(str.__ne__, bits, turns[1], strict=True)) > 2:
            return "nonuniform"
        return name if mapping == "u2" else f"ones{bits.count('1')}"

    image = random.integers(256, size=(64, 64), dtype=np.uint8)
    expected = values("lbp", image).groupby(mapped).sum()
    assert values(f"lbp:mapping={mapping}", image).to_dict() == pytest.approx(expected.to_dict(), abs=1e-6)


def test_arms_cells_and_bits_are_in_order():
    image = FLAT.copy()
    image[:20, 28:] = RAMP[:20, :20]
    east_then_north = "custom-lbp:grid=2,offsets=0 1;-1 0|0 -1;-1 0"
    found = values(east_then_north, image)
    assert found["arm1_row0_col1_code10"] > 0.5
    assert found["arm0_row0_col1_code11"] > 0.9
    assert found["arm1_row1_col0_code11"] == 1


def test_dbc_names_its_channels_and_directions():
    found = values("dbc:color=true", np.dstack([FLAT, FLAT, RAMP]))
    assert found.filter(like="code000000000").loc[lambda shares: shares > 0].to_dict() == {
        "blue_deg45_code000000000": 1
    }


def test_stripes_light_the_hog_values_across_them():
    assert {name.split("_")[-1] for name in lit("hog", STRIPES)} == {"deg0to20"}
    assert {name.split("_")[-1] for name in lit("hog", STRIPES.T)} == {"deg80to100"}
    assert lit("hog:form=window", RAMP, "row1_col1") == ["window_row1_col1_deg340to20"]
    assert lit("hog:form=window", RAMP.T[::-1], "row1_col1") == ["window_row1_col1_deg60to100"]


def test_hog_names_its_blocks_and_their_cells():
    image = FLAT.copy()
    image[5:7, 41:43] = 200
    assert {name.partition("_deg")[0] for name in lit("hog:cells=4,block=2", image)} == {
        "block_row0_col2_cell_row0_col1"
    }


@pytest.mark.parametrize(("spec", "start"), [("dbc-haar-hog", "green_pixels"), ("h-descriptor", "pixels_green")])
def test_haar_bands_and_channels_are_in_order(spec, start):
    image = np.zeros((48, 48, 3), np.uint8)
    image[:, ::2, 1] = 200
    assert {name.partition("_window")[0] for name in lit(spec, image, "pixels")} == {
        f"{start}_approximation",
        f"{start}_vertical",
    }


def test_a_red_picture_lights_the_red_bins():
    assert lit("color-histogram", RED) == ["red7_green0_blue0"]
    assert values("color-emd", RED)[["cluster0_share", "cluster0_l"]].round().tolist() == [1, 53]
    assert lit("photo", RED, "^color") == ["color_hue0_sat3_val3"]
    assert values("texture", RED).filter(regex="^color_red").idxmax() == "color_red14_blue7"


def test_photo_names_its_blocks():
    assert lit("photo", FLAT, "^(fine_[ur]|coarse|strength)") == [
        "strength_red0_blue0_grey0",
        "fine_u2_code11111111",
        "fine_riu2_ones8_strength0",
        "fine_r1_ones8_r2_ones8",
        "coarse_u2_code11111111_strength0",
        "coarse_r1_ones8_r2_ones8",
        "strength_fine0_middle0",
        "strength_middle0_coarse0",
    ]
    found = values("photo", RAMP)
    for block, angle in [("edge", "deg0"), ("middle_hog", "deg0to20"), ("fine_signed", "deg0to10")]:
        assert found.filter(regex=f"^{block}").idxmax().endswith(angle)
    assert lit("photo", RAMP.T, "^pair") == ["pair_deg90_above_deg90", "pair_deg90_left_deg90"]
    assert lit("photo", RAMP, "^place_row0_col3") == ["place_row0_col3_val2", "place_row0_col3_val3"]


@pytest.mark.parametrize("spec", ["texture:revision=1", "texture:bands=40,keep_scale=true", "dinov2"])
def test_names_start_with_their_part(spec):
    descriptor = spirula.descriptor(spec)
    names = descriptor.feature_names
    for part, span in descriptor.parts.items():
        start = re.sub(r" (?=\d)", "", part).replace(" ", "_").replace("-", "to") + "_"
        assert all(name.startswith(start) for name in names[span])


def test_texture_names_its_patterns():
    assert lit("texture:keep_scale=true", FLAT, "^patterns_half_(r4|spiral)") == [
        "patterns_half_r4_bright_mag_ones0_sign_ones8",
        "patterns_half_r4_ones8_r2_ones8",
        "patterns_half_spiral_code11111111",
        "patterns_half_r4_energy0",
    ]
    assert lit("texture", RAMP, "^patterns_r1_.*harmonic1") == ["patterns_r1_ones5_harmonic1"]
    assert lit("texture:bands=2", np.dstack([FLAT, RAMP]), r"^band\d_r1_.*mag_.*sign_ones8") == [
        "band1_r1_bright_mag_ones0_sign_ones8"
    ]


def test_texture_names_its_moments():
    found = values("texture", RAMP)
    assert found.filter(like="structure_mean").idxmax() == "structure_mean_slope_r6"
    assert found.filter(like="structure_shape_r1").idxmax() == "structure_shape_r1_slope_r2_slope_r4_slope"
    assert found["structure_angle2_agreement_slope_r1_slope_r2"] == pytest.approx(0.4, abs=0.01)
    assert found["structure_angle4_coherence_slope_r1"] == pytest.approx(0.33, abs=0.01)
    found = values("texture", np.dstack([FLAT, FLAT, RAMP]))
    assert found["color_texture_correlation_lightness_yellowblue"] < -0.07
    assert found["color_texture_spread_redgreen"] < found["color_texture_spread_yellowblue"]


def test_describe_writes_the_names(run):
    save("flat.png", FLAT)
    for output in ("a.csv", "a.npz"):
        assert run("describe", "flat.png", "-d", "lbp:mapping=riu2", "-o", output)[0] == 0
    with open("a.csv", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["path"], float(row["ones8"]), float(row["nonuniform"])) == ("flat.png", 1, 0)
    with np.load("a.npz") as stored:
        assert ["path", *stored["names"]] == list(row)


def test_a_describer_names_the_columns_of_a_data_frame():
    frame = Describer("lbp:mapping=riu2").set_output(transform="pandas").fit_transform([FLAT, RAMP])
    assert frame.query("ones8 == 1").index.tolist() == [0]


def test_learnt_codes_are_named_after_fitting(run):
    images = [FLAT, texture("dots", shape=(24, 24))]
    frame = Describer("drlbp").set_output(transform="pandas").fit_transform(images)
    assert frame.shape[1] < spirula.descriptor("drlbp").size
    assert frame.loc[0, "code11111111"] == 1
    paths = [save(f"{number}.png", image) for number, image in enumerate(images)]
    assert run("describe", *paths, "-d", "drlbp", "-o", "a.csv")[0] == 0
    assert pd.read_csv("a.csv", index_col="path").columns.tolist() == frame.columns.tolist()
