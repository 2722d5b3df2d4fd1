"""The inputs whose vectors and answers are kept in `stored/`. Change none of them: add new ones instead."""

from functools import cache
from pathlib import Path

import numpy as np
from samples import photograph, tinted

STORED = Path(__file__).with_name("stored")

# The methods that learn have small vocabularies here, which keeps their stored states small.
SPECS = (
    *("texture", "texture:keep_scale=true", "photo", "lbp", "lbp:points=16,radius=2,mapping=u2,grid=2", "elbp"),
    *("s1lbp", "s2lbp", "s4lbp", "custom-lbp:offsets=0 1;-1.5 0.25;2 2", "dbc", "dbc:color=true", "hog"),
    *("hog:form=window", "dbc-haar-hog", "bsif:bits=8", "lep", "nrlbp", "msjlbp", "pricolbp", "elgs", "drlbp"),
    *("clbp", "ltp", "mrelbp", "color-histogram", "color-emd", "tiles-gvf", "sift-lbp-image:words=12"),
    *("sift-lbp-patch:words=12", "h-descriptor", "h-fusion:components=3", "phow-gray:words=12"),
    *("phow-color:words=12", "dinov2", "glcm", "gabor"),
)
REVISED, VECTORS = ("texture", "texture:keep_scale=true", "dinov2"), ("vectors.npz", "vectors-2.npz")
MODELS = ("format-1", "format-1-color", "format-1-12-bit", "format-1-learner")
MODELS += tuple(f"format-1-{classifier}" for classifier in ("nn", "mean", "svm", "lda"))
RED, BLUE = (1, 0.6, 0.5), (0.5, 0.7, 1)


@cache
def inputs():
    """Each image with its mask, by name."""
    cup, (y, x) = photograph("coffee")[40:240, 130:390], np.indices((200, 260))
    grass, brick = photograph("grass"), photograph("brick")
    return {
        "color": (cup, None),
        "grey": (grass[:75, :101], None),
        "large": (np.tile(np.block([[grass, brick], [brick.T, grass.T]]), (2, 2))[:1301, :1703], None),
        "masked": (cup, np.hypot(y - 100, x - 120) < 85),
        "16-bit": ((cup.astype(np.uint16) << 8) + cup[::-1, ::-1], None),
        "float": (grass[:120, :150] / 300 + brick[:120, :150] / 3000, None),
    }


def crops(name, top, count, side=40):
    return [photograph(name)[top : top + side, left : left + side] for left in range(0, 60 * count, 60)]


def queries(model):
    """Images of each class, strangers and mixtures, from parts of the photographs that no model has learnt."""
    greys = [crop for name in ("brick", "grass", "gravel", "photographer") for crop in crops(name, 300, 3, 64)]
    greys += [greys[0] // 2 + greys[3] // 2, greys[4] // 3, greys[7] // 3]
    if model.endswith("12-bit"):
        return [grey.astype(np.uint16) * 16 + grey.T % 16 for grey in greys]
    return [*greys, *(tinted(grey, color) for grey in greys[::3] for color in (RED, BLUE)), photograph("cat")]


def mosaic():
    """Wide enough for several tiles of the dense scan."""
    strip = np.hstack([photograph(name)[330:, :400] for name in ("brick", "grass", "photographer", "gravel")])
    return np.ascontiguousarray(strip[:150])


def answers(model, name):
    return [[each.label, each.confidence, each.unknown] for each in model.predict(queries(name))]


def surfaces():
    """For the inspector, which has learnt other crops of tinted gravel: good, scratched, stained, and grass."""
    good, scratched, stained = (tinted(each, RED) for each in crops("gravel", 300, 3, 64))
    scratched[range(10, 50), range(15, 55)] = 255
    stained[20:40, 20:40] = stained[20:40, 20:40, ::-1]
    return [good, scratched, stained, tinted(*crops("grass", 300, 1, 64), RED)]


def verdicts(inspector):
    return [[each.score, each.defective, each.heat.mean().item()] for each in inspector.inspect(surfaces())]
