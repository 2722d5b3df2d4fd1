"""The figures that the papers print. They are only ever shown beside measured ones."""

# Kazak and Koc, Tables 1 and 2, by points and training images. The columns are LBP, ELBP, S1LBP, S2LBP and S4LBP,
# each plain and then uniform. CUReT's 71.36 repeats a cell of Table 1, deviation and all, and is surely a misprint.
TOPOLOGIES: dict[str | None, dict[tuple[int, int], list[float]]] = {
    "UIUC": {
        (8, 30): [85.60, 83.28, 84.12, 78.72, 85.92, 84.32, 87.28, 87.20, 88.04, 88.08],
        (16, 30): [85.08, 85.08, 84.88, 84.44, 87.24, 87.48, 87.80, 87.76, 89.52, 88.84],
        (8, 20): [78.14, 77.22, 77.66, 74.06, 80.08, 78.76, 81.48, 81.44, 81.92, 81.74],
        (16, 20): [77.44, 76.60, 78.52, 77.86, 80.20, 79.58, 80.86, 80.72, 81.16, 81.12],
        (8, 15): [72.59, 71.92, 69.26, 65.93, 74.48, 73.50, 75.47, 74.75, 75.72, 75.26],
        (16, 15): [71.18, 70.89, 71.36, 70.16, 74.84, 74.27, 75.16, 74.91, 75.29, 75.12],
        (8, 10): [61.94, 61.96, 56.16, 53.16, 64.01, 63.25, 64.44, 63.73, 64.61, 64.22],
        (16, 10): [60.98, 60.18, 58.34, 56.01, 63.92, 63.29, 64.36, 64.02, 64.61, 64.08],
    },
    "CUReT": {
        (8, 46): [97.14, 87.59, 97.64, 79.41, 97.80, 88.45, 98.61, 98.17, 98.82, 98.68],
        (16, 46): [98.45, 98.40, 97.71, 88.11, 98.74, 97.81, 98.84, 97.97, 99.61, 98.86],
        (8, 23): [95.26, 94.38, 95.53, 92.73, 95.98, 95.20, 96.68, 96.53, 96.83, 96.82],
        (16, 23): [96.12, 95.98, 94.75, 94.71, 96.44, 95.28, 96.95, 95.50, 97.11, 95.89],
        (8, 12): [89.52, 89.00, 89.39, 87.23, 90.54, 90.19, 91.14, 90.98, 91.32, 91.31],
        (16, 12): [90.33, 89.82, 71.36, 87.82, 90.12, 88.57, 90.46, 88.80, 92.45, 89.92],
    },
}

# Kazak and Koc, Tables 3 and 4: each descriptor's accuracies, milliseconds for an image, and number of values.
RIVALS: dict[str, dict[str | None, float]] = {
    "lbp": {"UIUC": 78.14, "CUReT": 97.14, "ms": 3.4, "length": 256},
    "elbp": {"UIUC": 77.66, "CUReT": 97.64, "ms": 3.5, "length": 256},
    "bsif": {"UIUC": 73.39, "CUReT": 96.83, "ms": 55.6, "length": 1024},
    "lep": {"UIUC": 81.80, "CUReT": 88.31, "ms": 1088.9, "length": 520},
    "nrlbp": {"UIUC": 81.10, "CUReT": 94.00, "ms": 356.9, "length": 50},
    "msjlbp": {"UIUC": 83.00, "CUReT": 97.20, "ms": 854.6, "length": 3540},
    "pricolbp": {"UIUC": 80.38, "CUReT": 96.25, "ms": 380.4, "length": 3540},
    "elgs": {"UIUC": 78.18, "length": 256},
    "drlbp": {"UIUC": 71.40, "CUReT": 91.23, "ms": 17.2, "length": 44},
    "s1lbp": {"UIUC": 80.08, "CUReT": 97.80, "ms": 4.7, "length": 256},
    "s2lbp": {"UIUC": 81.48, "CUReT": 98.61, "ms": 9, "length": 512},
    "s4lbp": {"UIUC": 81.92, "CUReT": 98.82, "ms": 18.5, "length": 1024},
}

# Nagaraja and Prabhakar. The classes of Wang in their order, each by the start of its folder's name.
WANG_CLASSES = ("africa", "beach", "building", "bus", "dinosaur", "elephant", "flower", "horse", "mountain", "food")

# Table 1: each class, then the average. The last row's ten figures average 0.71, not 0.78.
WANG_PRECISIONS = {
    "sift-lbp-image": [0.57, 0.58, 0.43, 0.93, 0.98, 0.58, 0.83, 0.68, 0.46, 0.53, 0.66],
    "sift-lbp-patch": [0.54, 0.39, 0.45, 0.80, 0.93, 0.30, 0.79, 0.54, 0.35, 0.52, 0.56],
    "color-emd": [0.30, 0.30, 0.25, 0.26, 0.90, 0.36, 0.40, 0.38, 0.25, 0.20, 0.36],
    "tiles-gvf": [0.48, 0.34, 0.36, 0.61, 0.95, 0.48, 0.61, 0.74, 0.42, 0.48, 0.55],
    "dbc-haar-hog": [0.56, 0.60, 0.58, 0.94, 0.98, 0.66, 0.88, 0.78, 0.58, 0.54, 0.78],
}

# Table 2: the confusion matrix, in per cent.
WANG_CONFUSION = [
    [84, 4, 8, 0, 0, 0, 0, 0, 0, 4],
    [8, 66, 12, 4, 0, 0, 0, 0, 8, 2],
    [8, 6, 76, 0, 0, 4, 0, 0, 4, 2],
    [6, 0, 6, 88, 0, 0, 0, 0, 0, 0],
    [0, 0, 2, 0, 98, 0, 0, 0, 0, 0],
    [0, 2, 8, 0, 0, 86, 0, 4, 0, 0],
    [0, 0, 0, 0, 0, 0, 100, 0, 0, 0],
    [2, 0, 4, 0, 0, 0, 0, 90, 0, 4],
    [0, 14, 12, 4, 0, 4, 0, 0, 64, 2],
    [6, 2, 2, 0, 0, 2, 0, 0, 0, 88],
]

# Tables 3 and 5: the precision, the retrieval rate, and the seconds for 100 queries.
DISTANCES: dict[str | None, dict[str, tuple[float | None, float, float]]] = {
    "Wang": {"l1": (0.73, 82, 10.4), "l2": (0.78, 84, 10.1), "canberra": (0.68, 78, 10.8), "chi2": (0.70, 80, 10.5)},
    "Caltech-256": {
        "l1": (None, 40.8, 14.5),
        "l2": (None, 42.6, 13.6),
        "canberra": (None, 38.5, 15.2),
        "chi2": (None, 40.2, 15.6),
    },
}

# Table 4: the retrieval rates on Caltech-256.
CALTECH_RATES = {"h-fusion": 33.6, "phow-color": 29.9, "phow-gray": 25.9, "dbc-haar-hog": 42.6}
