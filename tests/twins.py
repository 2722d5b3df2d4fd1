"""Slow, obvious versions of the kernels, written from the definitions."""

import math

import numpy as np


def differences(image, arm, margin):
    """Each sample minus its centre, in float64: (points, rows, columns)."""
    top, bottom, left, right = margin
    pixels = np.pad(image.astype(np.float64), 1)
    height, width = image.shape[0] - top - bottom, image.shape[1] - left - right

    def shifted(row, column):
        return pixels[1 + top + row :, 1 + left + column :][:height, :width]

    found = []
    for row, column in np.round(arm, 12):
        r, c = math.floor(row), math.floor(column)
        corners = [(i, j, abs(1 - i - (row - r)) * abs(1 - j - (column - c))) for i in (0, 1) for j in (0, 1)]
        found.append(sum(weight * (shifted(r + i, c + j) - shifted(0, 0)) for i, j, weight in corners if weight))
    return np.array(found)


def margin_of(topology):
    """How far the samples reach from the centre: (top, bottom, left, right)."""
    rows, columns = np.round(topology, 9).reshape(-1, 2).T
    return tuple(max(0, math.ceil(reach)) for reach in (-rows.min(), rows.max(), -columns.min(), columns.max()))


def pack(bits):
    """Codes from a stack of bits, the lowest first."""
    return sum(bit.astype(np.uint64) << np.uint64(position) for position, bit in enumerate(bits))


def lbp_codes(image, topology, margin):
    return np.array([pack(differences(image, arm, margin) >= -1e-9) for arm in topology])


def rotations(code, points):
    return [(code >> shift | code << points - shift) & (1 << points) - 1 for shift in range(points)]


def is_uniform(code, points):
    return (code ^ rotations(code, points)[1 % points]).bit_count() <= 2


def mapping_table(mapping, points):
    """The bin of every LBP code."""
    codes = range(1 << points)
    if mapping == "riu2":
        return np.array([code.bit_count() if is_uniform(code, points) else points + 1 for code in codes])
    keys = {
        "none": codes,
        "ri": [min(rotations(code, points)) for code in codes],
        "u2": [code if is_uniform(code, points) else 1 << points for code in codes],
    }[mapping]
    return np.unique(keys, return_inverse=True)[1]


def ring_measures(differences, usual):
    """The five strengths, five directions (as complex numbers) and shape of rings of eight differences."""
    waves = np.fft.fft(differences, axis=0).conj()
    bulge = waves[0].real / 8**0.5
    slope, saddle, third = waves[1:4] / 2
    strengths = [bulge.clip(0), -bulge.clip(None, 0), *np.abs([slope, saddle, third])]
    angles = slope**2 / abs(slope), saddle, saddle * np.sign(bulge), slope**4 / abs(slope) ** 3, saddle**2 / abs(saddle)
    lines = [(abs(saddle) + 0.8 * sign * bulge) * 0.707 for sign in (1, -1)]
    shapes = np.argmax([0.6 * abs(slope), 0.8 * bulge, -0.8 * bulge, *lines, abs(saddle)], 0)
    return strengths, angles / usual, shapes


def histogram(bins, size, weights=None):
    counts = np.bincount(np.ravel(bins).astype(int), None if weights is None else np.ravel(weights), size)
    return counts / counts.sum()


def dbc_codes(image, d):
    ring = [(0, 0), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1)]
    codes = np.zeros((4, image.shape[0] - 4 * d, image.shape[1] - 4 * d), int)
    for direction, y, x in np.ndindex(codes.shape):
        step = d * np.array([(0, -1), (-1, 1), (-1, 0), (-1, -1)][direction])
        for at in d * np.array(ring) + (y + 2 * d, x + 2 * d):
            codes[direction, y, x] = 2 * codes[direction, y, x] + (image[tuple(at)] >= image[tuple(at + step)])
    return codes


def window_hog(image):
    """The retrieval paper's HOG: nine signed bins in each of 3 × 3 windows that overlap by half."""
    padded = np.pad(image.astype(np.float64), 1)
    across, up = padded[1:-1, 2:] - padded[1:-1, :-2], padded[:-2, 1:-1] - padded[2:, 1:-1]
    bins = np.minimum((np.degrees(np.arctan2(up + 0.0, across)) + 180) // 40, 8).astype(int)
    rows, columns, vector = image.shape[0] // 4, image.shape[1] // 4, []
    for i, j in np.ndindex(3, 3):
        box = np.s_[i * rows : (i + 2) * rows, j * columns : (j + 2) * columns]
        counts = np.bincount(bins[box].ravel(), np.hypot(across, up)[box].ravel(), 9)
        vector.append(counts / (np.linalg.norm(counts) + 0.01))
    return np.concatenate(vector)


def distances(queries, database, metric):
    a, b = np.asarray(queries, float)[:, np.newaxis], np.asarray(database, float)[np.newaxis]
    if metric in ("l1", "l2"):
        return np.linalg.norm(a - b, int(metric[1]), axis=2)
    top, bottom = (abs(a - b), abs(a) + abs(b)) if metric == "canberra" else ((a - b) ** 2, a + b)
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0).sum(axis=2)


def lrc_residuals(rows, classes, queries):
    """The paper's rule: the distance from each query to each class's span."""
    spans = [rows[classes == number].T.astype(float) for number in np.unique(classes)]
    rebuilt = [span @ np.linalg.lstsq(span, queries.T, rcond=1e-7)[0] for span in spans]
    return np.linalg.norm(np.array(rebuilt) - queries.T, axis=1).T


def neighbour_ties(squares, neighbours):
    """The weights of a nearest-neighbour graph as a dense matrix, from squared distances."""
    squares = np.where(np.eye(len(squares)), np.inf, squares)
    crowding = np.sort(squares)[:, :neighbours].mean(axis=1) ** 0.25
    squares = squares / np.outer(crowding, crowding)
    nearest = np.sort(squares)[:, :neighbours]
    reach = np.sqrt(nearest.mean(axis=1))
    return np.exp(-2 * squares / np.outer(reach, reach)) * (squares <= nearest[:, -1:])


def spread_weight(ties, one_sided, alpha, seeds):
    ties = np.minimum(ties, ties.T) + one_sided * np.maximum(ties, ties.T)
    scale = ties.sum(axis=1) ** -0.5
    inverse = np.linalg.inv(np.eye(len(ties)) - alpha * ties * np.outer(scale, scale))
    return inverse @ inverse @ seeds * np.sqrt(scale)


def hessian(levels, scales):
    across, down = np.diff(levels, 2, axis=2)[:, 1:-1], np.diff(levels, 2, axis=1)[:, :, 1:-1]
    mixed = np.gradient(np.gradient(levels, axis=1), axis=2)[:, 1:-1, 1:-1]
    return (across * down - mixed**2) * scales[:, np.newaxis, np.newaxis] ** 4


def peaks(responses, least):
    """The level, row and column of each local maximum above `least`."""
    tops = np.lib.stride_tricks.sliding_window_view(responses[:, 1:-1, 1:-1], (3, 3, 3)).max(axis=(3, 4, 5))
    inner = responses[1:-1, 2:-2, 2:-2]
    return (np.argwhere((inner == tops) & (inner > least)) + np.array([1, 2, 2])).tolist()
