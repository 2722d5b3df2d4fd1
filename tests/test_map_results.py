"""Maps of a model whose answers are known: it reads each pixel's label from its value."""

import pickle

import numpy as np
import pytest

import spirula
from spirula.annotations.legend import Legend
from spirula.maps import Mapper, Piece

CLASSES = ["oak", "pine", "ash"]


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


def test_pieces_make_up_the_whole_map():
    image = blocks((1100, 1300))
    found, expected = Reader().map(image), image.astype(int) - 1
    assert np.array_equal(found.read((1000, 990, 1111, 1050)), expected[990:1050, 1000:1111])
    assert np.array_equal(pickle.loads(pickle.dumps(found)).labels, expected)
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


def test_only_a_page_of_a_stack_may_be_without_data():
    pages = np.stack([np.full((30, 40), np.nan), np.ones((30, 40))])
    assert [(each.page, each.nodata_share) for each in Reader().map(pages)] == [(0, 1), (1, 0)]
    with pytest.raises(spirula.SpirulaError, match="no pixel with data"):
        Reader().map(pages[0])
