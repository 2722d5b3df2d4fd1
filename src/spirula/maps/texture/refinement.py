"""Move the borders of roughly known regions to where the texture really changes.

The inside of each region is taken as training data for a discriminant, which then scores every cell. A separate
discriminant is fitted at each corner of a grid of blocks, from the 4 × 4 blocks around it, and the scores are blended
between the corners. So each needs to tell apart only the textures that meet there, in the light and at the angle that
they have there. A Potts model then makes neighbouring cells agree, and the next round starts from its regions.
"""

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import blur
from spirula.kernels.labelling import blend_scores
from spirula.maps.probabilities import softmax, winners_of
from spirula.maps.texture.cells import NODE
from spirula.maps.texture.discriminant import Discriminant, Moments, products

BLOCK = 16  # cells a side

# These were chosen on a third of the Outex mosaics, and on mosaics and discs made from KTH-TIPS and UIUC.
_SCORE_BLURS = (1.3, 0.6)  # cells, in each round
_SHRINKAGE, _LEAST_VARIANCE = 0.1, 0.5  # of the covariances
_SCORE_WEIGHT, _WORST_SCORE = 0.25, 20  # The scores are clipped, so that one odd cell cannot outvote its neighbours.
_PRIOR_WEIGHT = 0.1
_AGREEMENT = 8  # the score that a cell gains by agreeing with all its neighbours
_NEIGHBOURS = 2.5  # cells: the reach of the Potts model
_POTTS_STEPS = 2
_REACH = 5  # nodes: the farthest that a region may grow from its inside in one round


def refine(cells: Array, nodes: Array, labels: Array, prior: Array) -> Array:
    """Return a plane for each class, with its probability in each cell.

    `cells` and `nodes` are planes of whitened features. `labels` gives the first regions at the nodes, and `prior` has
    the log probabilities that the model gives the cells. The sides must be multiples of `BLOCK`.
    """
    node_blocks = _in_blocks(nodes, BLOCK // NODE).mT
    blended = np.empty(prior.shape, np.float32)
    for sigma in _SCORE_BLURS:
        inside = insides(labels)
        summed = products(node_blocks, _in_blocks(inside[np.newaxis], BLOCK // NODE)[:, :, 0], len(prior), np.float32)
        weights, biases = _fit_at_corners(summed, len(prior))
        blend_scores(weights, biases, cells, blended)
        scores = blur(blended, sigma)
        for number, plane in enumerate(scores):
            near = cv2.dilate((inside == number).view(np.uint8), np.ones((2 * _REACH + 1,) * 2, np.uint8))
            plane[near.repeat(NODE, axis=0).repeat(NODE, axis=1) == 0] = -1e30
        probabilities = potts(clip_scores(scores, _WORST_SCORE) * _SCORE_WEIGHT + prior * _PRIOR_WEIGHT, _NEIGHBOURS)
        labels = winners_of(probabilities[:, ::NODE, ::NODE] + probabilities[:, 1::NODE, 1::NODE])
    return probabilities


def potts(scores: Array, sigma: float, agreement: float = _AGREEMENT, steps: int = _POTTS_STEPS) -> Array:
    """Smooth scores into probabilities by mean-field steps of a Potts model, with Gaussian weights for neighbours."""
    probabilities = softmax(scores.copy())
    for _ in range(steps):
        support = blur(probabilities, sigma)
        support *= agreement
        support += scores
        probabilities = softmax(support)
    return probabilities


def clip_scores(scores: Array, worst: float) -> Array:
    """Shift the scores so that the best class has 0, and clip them at −`worst`."""
    return np.asarray(np.maximum(scores - scores.max(axis=0), -worst))


def insides(labels: Array) -> Array:
    """Return the labels, with −1 on both sides of each border."""
    square = np.ones((3, 3), np.uint8)
    return np.where(cv2.erode(labels, square) == cv2.dilate(labels, square), labels, -1)


def _fit_at_corners(summed: Array, classes: int) -> Discriminant:
    """Fit a discriminant at each corner of the blocks, from the `products` of each block."""
    # Where only one class is present there is nothing to fit, which saves most of the work in a large region.
    counts = _around_corners(np.diagonal(summed, 0, -2, -1)[..., -classes:])
    contested = np.count_nonzero(counts, axis=-1) > 1
    moments = Moments.from_products(_around_corners(summed)[contested].astype(np.float64), classes)
    weights = np.zeros((*counts.shape, summed.shape[-1] - classes), np.float32)
    biases = np.zeros(counts.shape, np.float32)
    weights[contested], biases[contested] = Discriminant.fit(moments.shrunk(_SHRINKAGE, _LEAST_VARIANCE))
    return Discriminant(weights, biases)


def _around_corners(blocks: Array) -> Array:
    """Return, for each corner, the sum of the 4 × 4 blocks around it."""

    def pooling(count: int) -> Array:
        return np.asarray(sum(np.eye(count + 1, count, shift, blocks.dtype) for shift in range(-2, 2)))

    rows, columns = blocks.shape[:2]
    down = (pooling(rows) @ blocks.reshape(rows, -1)).reshape(rows + 1, columns, -1)
    return np.asarray(pooling(columns) @ down).reshape(rows + 1, columns + 1, *blocks.shape[2:])


def _in_blocks(planes: Array, side: int) -> Array:
    """Rearrange planes into the shape (block rows, block columns, planes, positions in a block)."""
    count, height, width = planes.shape
    split = planes.reshape(count, height // side, side, width // side, side)
    return split.transpose(1, 3, 0, 2, 4).reshape(height // side, width // side, count, side * side)
