"""The mathematics of the compared methods. `test_descriptors` checks their interface."""

import itertools

import cv2
import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from samples import KINDS, photograph, texture, textures, write_classes
from scipy import ndimage, optimize

import spirula
from spirula.baselines import color_emd, h_descriptor, h_fusion, lep, phow, sift_lbp, tiles_gvf
from spirula.baselines.pair_code import pair_table
from spirula.descriptors.catalogue import NAMES
from spirula.descriptors.topology import circle
from spirula.errors import OptionError

pytestmark = pytest.mark.slow

RIU2, U2 = twins.mapping_table("riu2", 8), twins.mapping_table("u2", 8)
RIU2_16 = twins.mapping_table("riu2", 16)
BASELINES = NAMES[NAMES.index("bsif") : NAMES.index("dinov2")]
noise = st.builds(
    lambda seed, levels: np.random.default_rng(seed).integers(levels, size=(21, 24), dtype=np.uint8),
    st.integers(0, 999),
    st.sampled_from([8, 256]),
)


def ring(image, radius=1, points=8, margin=None):
    return twins.differences(image, circle(points, radius)[0], (margin or radius,) * 4)


def assert_histograms(vector, *expected):
    """A pixel within rounding of a threshold may fall either way."""
    assert np.abs(vector - np.concatenate(expected)).sum() < 0.007 * len(expected)


@given(noise)
def test_ltp(image):
    upper, lower = (twins.pack(side * ring(image) >= 5 - 1e-9) for side in (1, -1))
    assert_histograms(spirula.descriptor("ltp")(image), twins.histogram(U2[upper], 59), twins.histogram(U2[lower], 59))


@given(noise)
def test_nrlbp_shares_a_vote_among_the_uniform_codes_that_agree(image):
    expected, uniform = np.zeros(10), [code for code in range(256) if RIU2[code] < 9]
    for ones, zeros in zip(
        *(twins.pack(side * ring(image) >= 2 - 1e-9).ravel().tolist() for side in (1, -1)), strict=True
    ):
        bins = [RIU2[code] for code in uniform if code & ones == ones and not code & zeros] or [9]
        np.add.at(expected, bins, 1 / len(bins))
    assert_histograms(spirula.descriptor("nrlbp:radii=1")(image), expected / expected.sum())
    assert_histograms(
        spirula.descriptor("nrlbp:radii=1,threshold=0")(image), spirula.descriptor("lbp:mapping=riu2")(image)
    )


def test_nrlbp_spreads_a_flat_image_over_the_uniform_codes():
    assert spirula.descriptor("nrlbp:radii=1,mapping=u2")(np.ones((5, 5))) == pytest.approx([1 / 58] * 58 + [0])


def test_the_pair_code_does_not_change_when_both_patterns_turn():
    turned = [twins.rotations(code, 8)[1] for code in range(256)]
    assert np.array_equal(pair_table()[np.ix_(turned, turned)], pair_table())
    assert (len(np.unique(pair_table())), pair_table()[1, 1]) == (492, 59 + U2[128])


@given(noise)
def test_msjlbp(image):
    codes = [twins.pack(ring(image, radius, margin=3) >= -1e-9) for radius in (1, 2, 3)]
    pairs = [twins.histogram(pair_table()[a, b], 590) for a, b in itertools.permutations(codes, 2)]
    assert_histograms(spirula.descriptor("msjlbp")(image), *pairs)


@given(noise)
def test_pricolbp(image):
    codes, gradient = twins.pack(ring(image) >= -1e-9), np.dstack(np.gradient(image.astype(float)))[1:-1, 1:-1]
    strength, expected = np.linalg.norm(gradient, axis=2), np.zeros((2, 590))
    for own in map(tuple, np.argwhere(strength)):
        unit = gradient[own] / strength[own]
        for row, step in zip(expected, (unit, (-unit[1], unit[0])), strict=True):
            partner = tuple(own + np.rint(2 * np.array(step)).astype(int))
            if min(partner) >= 0 and np.less(partner, codes.shape).all():
                row[pair_table()[codes[own], codes[partner]]] += strength[own] + strength[partner]
    assert_histograms(spirula.descriptor("pricolbp:reach=2")(image), *(row / row.sum() for row in expected))


@given(noise)
def test_elgs(image):
    def code(at):
        graph = [(0, 0), (0, -1), (-1, -2), (1, -2), (0, -1)], [(0, 0), (0, 1), (-1, 2), (1, 2), (0, 1)]
        return int("".join(str(int(at(*a) >= at(*b))) for walk in graph for a, b in itertools.pairwise(walk)), 2)

    def histogram(plane):
        patches = np.lib.stride_tricks.sliding_window_view(plane, (5, 5)).reshape(-1, 5, 5)
        return twins.histogram([code(lambda y, x, patch=patch: patch[2 + y, 2 + x]) for patch in patches], 256)

    assert_histograms(spirula.descriptor("elgs:separate=true")(image), histogram(image), histogram(image.T))
    assert_histograms(spirula.descriptor("elgs")(image), (histogram(image) + histogram(image.T)) / 2)


@given(noise)
def test_drlbp_keeps_the_shortest_list_of_turned_codes(image):
    found = ring(image)
    pairs = zip(
        twins.pack(found >= -1e-9).ravel().tolist(), np.abs(found).round(6).argmax(axis=0).ravel().tolist(), strict=True
    )
    expected = twins.histogram([twins.rotations(code, 8)[turn] for code, turn in pairs], 256)
    fitted = spirula.descriptor("drlbp").fit([image])
    assert_histograms(vector := fitted(image), expected[fitted.state["codes"]])
    assert vector[:-1].sum() <= 0.9 < vector.sum()
    assert (np.diff(vector) <= 0).all()


@given(noise)
def test_clbp(image):
    expected = []
    for radius in (1, 2):
        found = ring(image, radius, 8 * radius)
        table = RIU2 if radius == 1 else RIU2_16
        labels = 8 * radius + 2
        signs, magnitudes = table[twins.pack(found >= -1e-9)], table[twins.pack(abs(found) >= abs(found).mean())]
        bright = image[radius:-radius, radius:-radius] >= image.mean()
        expected.append(twins.histogram(signs + labels * magnitudes + labels**2 * bright, 2 * labels**2))
    for form in (image, image * 0.001 + 0.2):
        assert_histograms(spirula.descriptor("clbp:scales=2")(form), *expected)


def test_mrelbp():
    image, counts = texture("grain", 0, (40, 44)), []
    filtered = {radius: ndimage.median_filter(image, max(radius + 1, 3), mode="reflect") for radius in range(0, 9, 2)}
    for radius in (2, 4, 6, 8):
        inside = np.s_[radius:-radius, radius:-radius]
        outer, inner = (filtered[r][inside] + ring(filtered[r], r, margin=radius) for r in (radius, radius - 2))
        around, radial = (RIU2[twins.pack(outer >= bound - 1e-9)] for bound in (outer.mean(axis=0), inner))
        bright = filtered[0][inside] >= filtered[0][inside].mean()
        counts.append(np.bincount((around + 10 * radial + 100 * bright).ravel(), minlength=200))
    assert_histograms(spirula.descriptor("mrelbp")(image), np.concatenate(counts) / np.sum(counts))


def test_bsif_learns_white_zero_sum_filters_and_codes_their_signs():
    image = photograph("grass")[:200, :200]
    fitted = spirula.descriptor("bsif:side=5,bits=6").fit([image])
    filters = fitted.state["filters"]
    responses = np.array([ndimage.correlate(image.astype(float), each, mode="wrap") for each in filters])
    assert np.abs(filters.sum(axis=(1, 2))).max() < 1e-6
    np.testing.assert_allclose(np.cov(responses[:, 2:-2, 2:-2].reshape(6, -1)), np.eye(6), atol=0.05)
    assert_histograms(fitted(image), twins.histogram(twins.pack(responses[::-1] > 0), 64))
    assert fitted(np.full((20, 20), 0.7))[0] == 1


def test_lep_has_even_digits_and_turns_with_the_image():
    image = photograph("gravel")[:200, :200]
    fitted = spirula.descriptor("lep").fit([image])
    shares = lep.energy_shares(image.astype(np.float32), 1)
    assert np.bincount(np.digitize(shares.ravel(), fitted.state["thresholds"][0])) / shares.size == pytest.approx(
        [1 / 3] * 3, abs=0.01
    )
    assert lep.rotation_classes().max() == 129
    assert_histograms(fitted(np.rot90(image)), fitted(image))
    stripes = np.tile(np.sin(np.arange(60, dtype=np.float32)), (60, 1)) * 50
    cosines = np.cos(np.pi * np.arange(6) / 6) ** 4
    assert lep.energy_shares(stripes, 1)[:, 30, 30] == pytest.approx(cosines / cosines.sum(), abs=1e-3)


def test_color_histogram():
    cat = photograph()
    assert_histograms(spirula.descriptor("color-histogram")(cat), twins.histogram(cat // 32 @ [64, 8, 1], 512))


def test_emd_equals_the_linear_programme():
    one, other = spirula.describe([photograph("cat"), photograph("coffee")], "color-emd")
    a, b = (rows[rows[:, 0] > 0].astype(float) for rows in (one.reshape(-1, 4), other.reshape(-1, 4)))
    sums = np.vstack([np.kron(np.eye(len(a)), np.ones(len(b))), np.kron(np.ones(len(a)), np.eye(len(b)))])
    costs = twins.distances(a[:, 1:], b[:, 1:], "l2").ravel()
    best = optimize.linprog(costs, A_eq=sums[:-1], b_eq=np.r_[a[:, 0], b[:, 0]][:-1]).fun
    assert color_emd.emd(one, other) == pytest.approx(best, rel=1e-3)
    black, half = spirula.describe([np.zeros((4, 4)), np.eye(2)], "color-emd")
    assert color_emd.emd(black, half) == pytest.approx(50, abs=0.01)


@given(st.integers(0, 999))
def test_tiles_are_matched_greedily_in_any_order(seed):
    one, other = np.random.default_rng(seed).normal(size=(2, 1632))
    expected = twins.distances([one[-12:]], [other[-12:]], "canberra")[0, 0]
    for tiles in (np.s_[:24], np.s_[24:]):
        table = twins.distances(*(each[:-12].reshape(30, 54)[tiles] for each in (one, other)), "l2")
        while table.size:
            row, column = np.unravel_index(table.argmin(), table.shape)
            expected, table = expected + table[row, column], np.delete(np.delete(table, row, 0), column, 1)
    assert tiles_gvf.tile_distance(one, other) == pytest.approx(expected, rel=1e-4)
    assert tiles_gvf.tile_distance(one, np.r_[np.roll(one[: 24 * 54], 54), one[24 * 54 :]]) == 0


def test_the_flow_points_at_an_edge_from_afar_and_a_circle_has_even_moments():
    edges = np.zeros((30, 41), np.float32)
    edges[:, 20] = 1
    across = tiles_gvf.gradient_vector_flow(edges)[0][15]
    assert across[14] > 1e-3 > -1e-3 > across[26]
    disc, bar = np.zeros((2, 256, 384), np.float32)
    cv2.circle(disc, (190, 128), 90, 1, -1)
    bar[120:136, 30:350] = 1
    assert tiles_gvf.edge_moments(disc)[0] < 0.1 < tiles_gvf.edge_moments(bar)[0]


def test_sift_lbp_features_and_their_distance():
    grey = photograph("gravel")[:120, :140].copy()
    features = sift_lbp.patch_features(grey, None)
    np.testing.assert_allclose(
        [np.linalg.norm(part, axis=1) for part in np.split(features, [128], axis=1)], 1, rtol=1e-5
    )
    assert sift_lbp.block_histograms(grey, None)[1] == pytest.approx(
        spirula.descriptor("lbp:mapping=u2")(grey[:18, 8:26])
    )
    one, other = map(spirula.descriptor("sift-lbp-image:words=20").fit([grey]), (grey, grey[40:]))
    assert (one[:12].sum(), one[12:].sum()) == pytest.approx((0.6, 0.4))
    assert sift_lbp.intersection(one, other) == pytest.approx(1 - np.minimum(one, other).sum(), abs=1e-6)


def test_dense_sift_sees_a_slope_in_every_cell_and_phow_knows_where():
    slope = np.tile(np.linspace(0, 0.99, 100, dtype=np.float32), (100, 1))
    cells = phow.dense_sift(slope, 4, np.array([50]), np.array([50])).reshape(4, 4, 8)
    window = np.exp(-((np.arange(4) - 1.5) ** 2) / 4.5)
    np.testing.assert_allclose(cells[..., 0], 0.01 * 16 * np.outer(window, window), rtol=0.01)
    assert cells[..., 1:].max() < 1e-3
    image = np.hstack([texture("stripes"), np.zeros((96, 96), np.uint8)])
    quarters = spirula.descriptor("phow-gray:words=8").fit([image])(image)[:32].reshape(2, 2, 8)
    assert quarters.sum() == pytest.approx(0.5)
    flat_word = quarters[0, 1].argmax()
    assert quarters[0, 1, flat_word] > 0.08 > 10 * quarters[0, 0, flat_word]


def test_3d_lbp_follows_its_definition(random):
    planes = random.integers(4, size=(3, 5, 6), dtype=np.uint8)
    clockwise = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    for codes, axes in zip(h_descriptor.lbp_3d(planes), ([1, 2], [1, 0], [2, 0]), strict=True):
        for voxel in np.ndindex(planes.shape):
            channels, rows, columns = (voxel + clockwise @ np.eye(3, dtype=int)[axes]).T
            bits = planes[channels % 3, rows.clip(0, 4), columns.clip(0, 5)] >= planes[voxel]
            assert codes[voxel] == np.packbits(bits)[0]


def test_h_fusion_standardises_each_space_and_needs_labels_for_the_seventh():
    images = [photograph(name)[top : top + 60, 150:230] for name in ("cat", "coffee") for top in (0, 70, 140)]
    for labels, spaces in ((None, 6), (list("aaabbb"), 7)):
        reduced = spirula.descriptor("h-fusion:components=4").fit(images, labels)(images[0]).reshape(7, 4)
        assert reduced.std(axis=1) == pytest.approx([1] * spaces + [0] * (7 - spaces), abs=1e-4)
    corners = (255 * np.array([list(itertools.product((0, 1), repeat=3))])).astype(np.uint8)
    for space in list(h_fusion.color_spaces(corners, h_fusion._LINEAR_SPACES))[2:]:
        assert np.ptp(space, axis=1).min() >= 254


# Storage does not depend on these options, and the defaults take seconds to fit. `test_descriptors` uses the defaults.
QUICK_OPTIONS = {"bsif": ":side=5,bits=6", "phow-gray": ":words=20,step=16", "phow-color": ":words=20,step=16"}


@pytest.mark.parametrize("spec", [name + QUICK_OPTIONS.get(name, "") for name in BASELINES])
def test_each_method_works_in_a_stored_model_and_index(spec, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles_gvf, "_FLOW_STEPS", 2)
    folder = write_classes(tmp_path / "photos", KINDS[:2], 2)
    model = spirula.train(folder, descriptor=spec)
    model.save(tmp_path / "model")
    assert spirula.load_model(tmp_path / "model").predict(folder) == model.predict(folder)
    with spirula.Index(tmp_path / "index", spec) as index:
        index.update(folder)
    with spirula.Index(tmp_path / "index") as index:
        assert index.search(folder / "grain/1.png", 1) == [(folder / "grain/1.png", 0)]
    assert spirula.evaluate_retrieval(folder, descriptor=spec, k=1).precision == 1


def test_an_evaluation_fits_on_each_splits_training_images_alone(monkeypatch):
    kind = type(spirula.descriptor("drlbp"))
    real_fit = kind.fit
    seen = []

    def recording_fit(self, images, labels):
        seen.append({*map(id, images)})
        return real_fit(self, images)

    monkeypatch.setattr(kind, "fit", recording_fit)
    images, labels = textures(KINDS[:2], 6)
    spirula.evaluate_classification(images, labels, "drlbp", train=2, splits=3)
    assert [len(each) for each in seen] == [4, 4, 4]
    assert seen[0] != seen[1]
    spirula.evaluate_classification(images[::2], labels[::2], "drlbp", test=images[1::2], test_labels=labels[1::2])
    assert seen[-1] == {*map(id, images[::2])}


def test_learning_is_seeded_and_must_come_first(caplog):
    images = textures(KINDS, 1)[0]
    assert np.array_equal(
        spirula.describe(images, "bsif:side=5,bits=6"), spirula.describe(images, "bsif:side=5,bits=6")
    )
    assert "compare only with each other" in caplog.text
    with pytest.raises(OptionError, match=r"fit\(images\)"):
        spirula.descriptor("bsif")(images[0])
