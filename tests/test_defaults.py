"""`texture` and `photo`."""

import tracemalloc

import cv2
import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from samples import photograph, texture

import spirula
from spirula.descriptors import topology
from spirula.descriptors.windows import Window
from spirula.kernels import photo
from spirula.kernels.compiler import kernel
from spirula.kernels.differences import threshold_codes

TEXTURE, PHOTO = spirula.descriptor("texture"), spirula.descriptor("photo")
RIU2 = twins.mapping_table("riu2", 8)


def gap(one, other):
    return np.linalg.norm(one - other)


@given(st.integers(0, 999), st.sampled_from([1, 2, 4]))
def test_differences_and_their_codes_equal_their_twins(seed, radius):
    image = np.random.default_rng(seed).integers(6, size=(14, 25)).astype(np.float32)
    circle = topology.circle(8, radius)
    found = topology.coder_for(circle).differences(image, np.arange(radius, 14 - radius))
    np.testing.assert_allclose(found.swapaxes(0, 1), twins.differences(image, circle[0], (radius,) * 4), atol=3e-5)
    threshold_codes(found, np.zeros_like(found[:, 0]), signs := np.empty(found[:, 0].shape, np.uint8))
    assert (signs == twins.pack(found.swapaxes(0, 1) >= 0)).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda image: cv2.warpAffine(image, cv2.getRotationMatrix2D((256, 256), 37, 1), (512, 512))[90:-90, 90:-90],
        lambda image: cv2.resize(image, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA),
        lambda image: image * np.linspace(0.3, 1, 512) / 255,
    ],
)
def test_texture_tolerates_rotation_scale_and_lighting(change):
    gravel, grass = photograph("gravel"), photograph("grass")
    assert gap(TEXTURE(change(gravel)), TEXTURE(gravel)) < gap(TEXTURE(change(gravel)), TEXTURE(grass))


def test_keep_scale_tells_grain_sizes_apart():
    gravel = photograph("gravel")
    fine = cv2.resize(gravel, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
    tiles = [
        image[top : top + 96, left : left + 96]
        for image in (gravel, fine)
        for top in (0, 120, 240)
        for left in (0, 120, 240)
    ]
    labels = ["coarse"] * 9 + ["fine"] * 9
    assert spirula.evaluate_classification(tiles, labels, "texture:keep_scale=true", splits=3).accuracy > 0.95


@pytest.mark.parametrize("descriptor", [TEXTURE, PHOTO])
def test_a_mask_gives_what_a_crop_would_and_hides_the_rest(descriptor):
    image, (y, x) = photograph(), np.indices(photograph().shape[:2])
    assert np.array_equal(descriptor(image, (y >= 40) & (x < 300)), descriptor(image[40:, :300]))
    disc = np.hypot(y - 150, x - 200) < 110
    assert np.array_equal(descriptor(image, disc), descriptor(image * disc[..., np.newaxis], disc))


@pytest.mark.parametrize("descriptor", [TEXTURE, PHOTO])
def test_thin_and_scattered_masks_are_described(descriptor, random):
    for mask in (np.eye(96, dtype=bool), random.random((96, 96)) < 0.02):
        vector = descriptor(texture("grain"), mask)
        assert np.isfinite(vector).all()
        assert vector.any()
        assert not np.array_equal(vector, descriptor(texture("grain")))
        assert np.array_equal(vector, descriptor(np.where(mask, texture("grain"), texture("dots")), mask))


def test_pooled_windows_are_near_their_crops():
    image = np.hstack([photograph(name)[:192, :192] for name in ("grass", "brick")])
    windows = [Window(0, x, np.ones((192, width), bool)) for x, width in ((0, 96), (96, 96), (192, 192))]
    left, right = TEXTURE.window_views(image, windows, 96, np.array([[1, 1, 0], [0, 0, 1]]))[:, 0]
    assert gap(left, TEXTURE.views(image[:, :192])[1]) < gap(left, right) / 3


def test_texture_needs_a_few_bytes_a_pixel():
    image = np.tile(photograph("grass"), (7, 7))
    TEXTURE(image[:99])
    tracemalloc.start()
    TEXTURE(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * image.size


@given(st.integers(0, 999))
def test_photos_joint_histograms_equal_their_twins(seed):
    random = np.random.default_rng(seed)
    hsv, finer = (
        random.integers(256, size=(8, 12, 3), dtype=np.uint8),
        random.integers(70, size=(16, 24), dtype=np.uint8),
    )
    covered, (y, x) = random.integers(2, size=(8, 12), dtype=np.uint8), np.indices((8, 12))
    (hue, saturation, value), halved = (
        np.moveaxis(hsv, 2, 0).astype(int),
        (finer.reshape(8, 2, 12, 2).sum(axis=(1, 3)) + 2) // 4,
    )

    def check(found, *planes, weights=covered):
        np.add.at(expected := np.zeros(found.shape), planes, weights)
        np.testing.assert_allclose(found, expected, rtol=1e-6)

    kernel(photo.measure_strength)(hsv.reshape(8, -1) // 9, 3, (changes := np.empty_like(hsv)).reshape(8, -1))
    padded = np.pad(hsv.astype(int) // 9, ((1, 1), (1, 1), (0, 0)), "reflect")
    assert np.array_equal(
        changes, abs(padded[2:, 1:-1] - padded[:-2, 1:-1]) + abs(padded[1:-1, 2:] - padded[1:-1, :-2])
    )
    strength, (near, far) = changes[..., 0].copy(), random.integers(256, size=(2, 4, 8), dtype=np.uint8)
    bands = np.digitize([halved, strength], (3, 8, 16, 32, 64))
    kernel(photo.count_strengths)(finer, strength, covered, counts := np.zeros((6, 6), np.uint32))
    check(counts, *bands)
    kernel(photo.count_patterns)(
        np.stack([near, far]),
        strength,
        covered,
        codes := np.zeros((256, 6), np.uint32),
        pairs := np.zeros(100, np.uint32),
    )
    check(codes, near, bands[1, 2:-2, 2:-2], weights=covered[2:-2, 2:-2])
    check(pairs.reshape(10, 10), RIU2[near], RIU2[far], weights=covered[2:-2, 2:-2])
    counts = [np.zeros(shape, np.uint32) for shape in ((16, 4, 4), (5, 5, 4), (4, 4, 4))]
    kernel(photo.count_colors)(hsv, changes, finer, covered, *counts)
    check(counts[0], hue // 16, saturation // 64, value // 64)
    check(counts[1], *np.digitize(np.moveaxis(changes, 2, 0)[1:], (2, 4, 8, 16)), np.digitize(halved, (5, 14, 36)))
    check(counts[2], y // 2, x // 3, value // 64)
    magnitudes, sixteenths, grey = np.empty((8, 12), np.float32), np.empty((8, 12), np.uint8), hsv[..., 0].copy()
    kernel(photo.measure_edges)(grey, magnitudes, sixteenths)
    down, across = (each[1:-1, 1:-1] for each in np.gradient(np.pad(2.0 * grey, 1, "reflect")))
    np.testing.assert_allclose(magnitudes, np.hypot(across, down), rtol=1e-6)
    degrees = np.degrees(np.arctan2(down, across))
    kernel(photo.weigh_edges)(
        hsv, magnitudes, sixteenths, covered, edges := np.zeros((36, 4)), pairs := np.zeros((2, 8, 8))
    )
    chroma, eighths, weights = (
        (saturation * value + 128) // 256,
        np.rint(degrees / 22.5).astype(int) % 8,
        magnitudes * covered,
    )
    named = np.where(chroma < 16, value // 64, 4 + 16 * (chroma > 56) + 2 * ((hue + 16) // 32 % 8) + value // 128)
    check(edges, named, np.rint(degrees / 45).astype(int) % 4, weights=weights)
    check(pairs[0], eighths[3:], eighths[:-3], weights=np.minimum(weights[3:], weights[:-3]))
    check(pairs[1], eighths[:, 3:], eighths[:, :-3], weights=np.minimum(weights[:, 3:], weights[:, :-3]))


def test_photo_is_short_and_barely_moves_under_resizing():
    cat = photograph()
    assert PHOTO.size <= 2500
    assert gap(PHOTO(cv2.resize(cat, None, fx=2.3, fy=2.3)), PHOTO(cat)) < gap(PHOTO(cat[:, ::-1]), PHOTO(cat)) / 2


def test_photo_sees_a_dim_deep_image_and_floats_on_the_byte_scale():
    cat = photograph()
    assert np.array_equal(PHOTO(cat.astype(np.float32)), PHOTO(cat))
    assert gap(PHOTO(cat.astype(np.uint16) * 16), PHOTO(cat)) < 0.05
