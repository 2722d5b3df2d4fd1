"""The figures of `evaluate inspect`, against slow and obvious twins."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from samples import save
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from spirula.dense.boxes import slices
from spirula.errors import SpirulaError
from spirula.evaluate import heat_counts
from spirula.evaluate.heat_counts import HeatCounts
from spirula.evaluate.inspection_layout import find_categories
from spirula.evaluate.inspection_scores import pooled, score_category

SHAPE = (40, 56)


def reader(heat):
    return lambda box: heat[slices(box)]


def slow_aupro(heats, masks):
    flaws = []
    for heat, mask in zip(heats, masks, strict=True):
        numbers, count = ndimage.label(mask, np.ones((3, 3)))
        flaws += [heat[numbers == number + 1] for number in range(count)]
    curve = [(0, 0)]
    for threshold in np.unique(heats)[::-1]:
        curve.append((np.mean(heats[~masks] >= threshold), np.mean([np.mean(flaw >= threshold) for flaw in flaws])))
    area = 0
    for (x0, y0), (x1, y1) in itertools.pairwise(curve):
        if x0 < 0.3 and x1 > x0:
            end = min(x1, 0.3)
            area += (end - x0) * (y0 + (y1 - y0) * (end - x0) / (x1 - x0) / 2)
    return area / 0.3


def scene(random, count=4):
    """Heat on both sides of 0, and masks with flaws of many sizes. The first image is good."""
    masks = ndimage.gaussian_filter(random.normal(size=(count, *SHAPE)), (0, 1, 1)) > 0.45
    masks[0] = False
    return (random.normal(size=masks.shape) + masks * random.random(masks.shape) * 2).astype(np.float32), masks


def counted(heats, masks):
    counts = HeatCounts()
    for heat, mask in zip(heats, masks, strict=True):
        counts.add(reader(heat), heat.shape, mask if mask.any() else None)
    return counts


@pytest.mark.parametrize(("steps", "scale"), [(1, 1), (8, 2.0**-40), (8, 2.0**20)])
def test_pixel_figures_match_their_twins_at_any_scale_and_in_strips(random, monkeypatch, steps, scale):
    monkeypatch.setattr(heat_counts, "_STRIP_PIXELS", 7 * SHAPE[1])
    heats, masks = scene(random)
    heats = np.rint(heats * steps) * np.float32(scale)
    counts = counted(heats, masks)
    assert counts.auroc == pytest.approx(roc_auc_score(masks.ravel(), heats.ravel()))
    assert counts.aupro == pytest.approx(slow_aupro(heats, masks))


def test_the_bins_lose_next_to_nothing(random):
    heats, masks = scene(random)
    assert counted(heats + 3, masks).auroc == pytest.approx(roc_auc_score(masks.ravel(), heats.ravel()), abs=1e-4)


@pytest.mark.parametrize(("place", "is_near"), [((3, 21), 1), ((3, 22), 0), ((14, 16), 1), ((15, 17), 0), ((0, 0), 1)])
def test_a_flaw_is_located_within_16_pixels(monkeypatch, place, is_near):
    monkeypatch.setattr(heat_counts, "_STRIP_PIXELS", 7 * SHAPE[1])
    heat, mask = np.zeros(SHAPE, np.float32), np.zeros(SHAPE, bool)
    heat[place] = mask[3, 5] = 1
    assert counted([heat], [mask]).located == is_near


def write_category(folder, kinds, masks):
    for number, (kind, mask) in enumerate(zip(kinds, masks, strict=True)):
        save(folder / "test" / kind / f"{number}.jpg", np.zeros(SHAPE, np.uint8))
        if kind != "good" and mask is not None:
            save(folder / "ground_truth" / kind / f"{number}_mask.png", mask * np.uint8(255))


def scored(category, heats, scores):
    found = (
        SimpleNamespace(score=score, defective=score > 2, shape=SHAPE, read_heat=reader(heat))
        for heat, score in zip(heats, scores, strict=True)
    )
    return score_category(category, found)


def test_categories_are_scored_alone_and_missing_masks_are_mentioned(tmp_path, random):
    heats, masks = scene(random, 5)
    kinds, scores = ["good", "good", "cut", "hole", "hole"], [1, 3, 3, 2, 5]
    masks[1] = masks[4] = False
    write_category(tmp_path / "a", kinds, masks)
    write_category(tmp_path / "b", kinds, [None] * 5)
    write_category(tmp_path / "c", kinds[:1], [None])
    (tmp_path / "licence").mkdir()
    result = pooled(
        [scored(each, heats[: len(each.cases)], scores[: len(each.cases)]) for each in find_categories(tmp_path)]
    )
    a, b, c = result.categories
    assert a.image_auroc == b.image_auroc == result.image_auroc == pytest.approx(roc_auc_score([0, 0, 1, 1, 1], scores))
    assert a.pixel_auroc == result.pixel_auroc
    assert a.pixel_auroc == pytest.approx(roc_auc_score(masks[:4].ravel(), heats[:4].ravel()), abs=1e-4)
    assert (a.false_alarms, a.detected, result.false_alarms) == pytest.approx((1 / 2, 2 / 3, 1 / 3))
    assert a.per_kind["hole"] == {"images": 2, "defective": 0.5}
    assert (b.pixel_auroc, b.aupro, b.located, c.image_auroc, c.detected) == (None,) * 5
    for category, words in ((a, "4.jpg"), (b, "no masks"), (c, "only false alarms")):
        assert words in category.notes[0]


def test_a_wrong_layout_is_explained(tmp_path):
    with pytest.raises(SpirulaError, match="lay it out as MVTec AD"):
        find_categories(tmp_path)
    write_category(tmp_path, ["cut"], [np.ones((8, 8), bool)])
    (category,) = find_categories(tmp_path)
    with pytest.raises(SpirulaError, match="no images in train/good"):
        category.good_images()
    with pytest.raises(SpirulaError, match=r"0_mask\.png has the shape"):
        scored(category, [None], [1])
    save(tmp_path / "test" / "stray.png", np.zeros(SHAPE, np.uint8))
    with pytest.raises(SpirulaError, match=r"stray\.png has no kind"):
        find_categories(tmp_path)
