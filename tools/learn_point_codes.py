"""How the projections that turn a point's histograms into its code were learnt, from the demo's photographs.

    python tools/learn_point_codes.py OUTPUT.npy

Stored indexes depend on `search/details/projections.npy`, so new projections need a new format.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import ortho_group

import spirula.demo
from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes
from spirula.kernels.postings import KEY_BITS
from spirula.search.details.detection import detect

AXES, KEY_AXES, WHITENING = 48, 20, 0.35


def learn() -> Array:
    paths = sorted(Path(spirula.demo.__file__).parent.glob("photos/*.jpg"))
    greys = [grey_bytes(spirula.read_image(path))[:, ::way] for path in paths for way in (1, -1)]
    pictures = [
        cv2.resize(grey, None, fx=z, fy=z, interpolation=cv2.INTER_AREA) for grey in greys for z in (1, 0.7, 0.5)
    ]
    histograms = np.vstack([detect(picture, 900)[1] for picture in pictures])
    variances, axes = (each[..., ::-1][..., :AXES] for each in np.linalg.eigh(np.cov(histograms.T)))
    # The first bits file a point in a list. They come from the steadiest axes, and are uncorrelated, to fill the lists
    # evenly.
    keys = (axes * variances**-0.5)[:, :KEY_AXES] @ ortho_group.rvs(KEY_AXES, random_state=0)[:, :KEY_BITS]
    rest = axes * variances**-WHITENING @ ortho_group.rvs(128 - KEY_BITS, random_state=0)[:AXES]
    matrix = np.hstack([keys, rest])
    matrix /= (histograms @ matrix).std(axis=0)
    return np.vstack([matrix, -histograms.mean(axis=0) @ matrix]).astype(np.float16)


if __name__ == "__main__":
    np.save(sys.argv[1], learn())
