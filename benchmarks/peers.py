"""The same work, done with other packages."""

from functools import partial

import cv2
import faiss
import numpy as np
import pywt
from scipy.spatial.distance import cdist
from skimage import feature, filters, future
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import additive_chi2_kernel

PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation")


def lbp_histogram(image, points=8, radius=1):
    method = "default" if points == 8 else "uniform"
    return np.bincount(feature.local_binary_pattern(image, points, radius, method).astype(np.intp).ravel())


def basic_features(image, sigma=16):
    channels = {"channel_axis": -1} if image.ndim == 3 else {}
    return feature.multiscale_basic_features(image, sigma_min=1, sigma_max=sigma, **channels)


def forest(images, marks, sigma=16, share=0.05):
    """scikit-image's trainable segmentation, as in its gallery. It returns the function that maps an image."""
    trees = RandomForestClassifier(n_estimators=50, max_depth=10, max_samples=share, random_state=0)
    features = [basic_features(image, sigma) for image in images]
    trees.fit(
        np.concatenate([each[labels > 0] for each, labels in zip(features, marks, strict=True)]),
        np.concatenate([labels[labels > 0] for labels in marks]),
    )

    def label(image):
        return future.predict_segmenter(features[0] if image is images[0] else basic_features(image, sigma), trees)

    return label


def opencv_hog(shape):
    return cv2.HOGDescriptor((shape[1] // 8 * 8, shape[0] // 8 * 8), (24, 24), (8, 8), (8, 8), 9).compute


def six_properties(module, image, levels=256, names=PROPERTIES):
    matrices = module.graycomatrix(image, [1], np.arange(4) * np.pi / 4, levels, symmetric=True)
    return [module.graycoprops(matrices, name) for name in names]


def opencv_gabor(image, frequency, **options):
    """In separable passes where the kernel allows, and otherwise by `filter2D`, which takes a Fourier transform."""
    kernel = filters.gabor_kernel(frequency, **options)[::-1, ::-1]
    if options:
        return lambda: [cv2.filter2D(image, -1, part.copy()) for part in (kernel.real, kernel.imag)]
    across = kernel[len(kernel) // 2]
    down = kernel[:, len(across) // 2].real / across[len(across) // 2].real
    return lambda: [
        cv2.sepFilter2D(image, -1, part.astype(image.dtype), down.astype(image.dtype))
        for part in (across.real, across.imag)
    ]


def searches(queries, database, k, metric):
    """Each peer's ways to find the `k` nearest rows, by its name. What depends on the database alone is not timed."""
    if metric == "chi2":
        return [("scikit-learn", partial(additive_chi2_kernel, queries, database))]
    code = {"l1": faiss.METRIC_L1, "l2": faiss.METRIC_L2, "canberra": faiss.METRIC_Canberra}[metric]
    (flat := faiss.IndexFlat(database.shape[1], code)).add(database)

    def with_faiss(blas_from):
        faiss.cvar.distance_compute_blas_threshold = blas_from
        return flat.search(queries, k)

    if metric != "l2":
        doubles, name = database.astype(float), metric.replace("l1", "cityblock")
        return [("FAISS", partial(with_faiss, 1)), ("SciPy", partial(cdist, queries, doubles, name))]
    halves = np.vecdot(database, database) / 2
    # FAISS turns to BLAS at a fixed amount of work, which is far too late on some machines. So both ways are tried.
    ways = [("FAISS", partial(with_faiss, each)) for each in ((1, 2**30) if len(queries) < 50 else (1,))]
    return [*ways, ("NumPy", lambda: np.argpartition(halves - queries @ database.T, k)[:, :k])]


def directional_codes(plane):
    for row, column in ((0, -1), (-1, 1), (-1, 0), (-1, -1)):
        signs = plane[1:-1, 1:-1] >= np.roll(plane, (-row, -column), (0, 1))[1:-1, 1:-1]
        code = np.zeros(np.array(signs.shape) - 2, np.uint16)
        for y, x in ((1, 1), (1, 0), (0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0)):
            code = 2 * code + signs[y:, x:][: code.shape[0], : code.shape[1]]
        yield code


def dbc_haar_hog(image):
    """scikit-image has no window HOG: its 4 × 4 cells in blocks of 2 × 2 cover the same windows."""
    vectors = []
    for channel in np.moveaxis(image, 2, 0):
        for plane in (channel, *directional_codes(channel)):
            approximation, details = pywt.dwt2(plane, "haar")
            for band in (approximation, *details):
                vectors.append(feature.hog(band, 9, (band.shape[0] // 4, band.shape[1] // 4), (2, 2), "L2"))
    return np.concatenate(vectors)
