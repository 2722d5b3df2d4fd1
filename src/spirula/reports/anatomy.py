"""A picture of what a descriptor sees in an image."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Descriptor
from spirula.descriptors.dbc import Dbc, directional_binary_codes
from spirula.descriptors.dbc_haar_hog import DbcHaarHog
from spirula.descriptors.haar import haar
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.hog import Hog
from spirula.descriptors.lbp import BinaryPattern
from spirula.descriptors.orientations import orientation_cells
from spirula.descriptors.preparation import prepare
from spirula.evaluate.tables import brief
from spirula.images.bands import three_bands
from spirula.images.display import for_display
from spirula.images.regions import float_grey, middle_of
from spirula.reports import plots

_SHOWN_SIDE = 640
_MAX_ARMS = 4
_ARM_COLORS = (plots.TEAL, "#e69f00", "#0072b2", "#cc79a7")
_BANDS = ("approximation", "horizontal detail", "vertical detail", "diagonal detail")
_GLYPH_CELLS = 14  # along the shorter side of a picture of HOG
_MAX_BARS = 2048


def draw(descriptor: Descriptor, source: ImageSource) -> bytes:
    """Return the bytes of a PNG file that shows the descriptor's steps and its vector.

    Maps of codes cannot be shrunk, so for a large image they show only its middle.
    """
    vector = descriptor(source)
    image = three_bands(prepare(descriptor, source).image)
    middle = middle_of(image, _SHOWN_SIDE)
    with plots.drawing(12, 2.6 * _row_count(descriptor) + 0.4) as figure:
        figure.suptitle(f"{brief(descriptor.spec)[:100]}: {len(vector):,} values", weight="bold")
        if isinstance(descriptor, BinaryPattern):
            _draw_patterns(figure, descriptor, image, middle, vector)
        else:
            _draw_chain(figure, descriptor, image, middle, vector)
        return plots.as_png(figure)


def _row_count(descriptor: Descriptor) -> int:
    if isinstance(descriptor, BinaryPattern):
        return 3
    if isinstance(descriptor, DbcHaarHog):
        return 4
    return 2 if isinstance(descriptor, Dbc) else 1


def _draw_patterns(figure: Figure, descriptor: BinaryPattern, image: Array, middle: Array, vector: Array) -> None:
    """Draw the image and an LBP's sample points, and below them the codes and the histogram of each arm."""
    arms = min(len(descriptor.topology), _MAX_ARMS)
    grid = figure.add_gridspec(_row_count(descriptor), 2 * arms)
    _picture(figure.add_subplot(grid[0, :arms]), for_display(image, _SHOWN_SIDE), "image")
    pattern = figure.add_subplot(grid[0, arms:], aspect=1, title="samples, on the grid of pixels")
    reach = np.ceil(np.abs(descriptor.topology).max()) + 0.5
    pattern.set(xlim=(-reach, reach), ylim=(reach, -reach), xticks=[], yticks=[], frame_on=False)
    edges = np.arange(-reach, reach + 1)
    pattern.hlines(edges, -reach, reach, "#dddddd")
    pattern.vlines(edges, -reach, reach, "#dddddd")
    pattern.plot(0, 0, "ks")
    for arm, offsets in enumerate(descriptor.topology):
        pattern.plot(offsets[:, 1], offsets[:, 0], "o-", color=_ARM_COLORS[arm % _MAX_ARMS], linewidth=1, markersize=4)
    histograms = vector.reshape(len(descriptor.topology), -1)
    for arm, codes in enumerate(descriptor.codes(middle)[:arms]):
        columns = slice(2 * arm, 2 * arm + 2)
        name = f" of arm {arm + 1}" if arms > 1 else ""
        _picture(figure.add_subplot(grid[1, columns]), codes, f"codes{name}", "cividis")
        _values(figure.add_subplot(grid[2, columns]), histograms[arm], f"histogram{name}", _ARM_COLORS[arm])


def _draw_chain(figure: Figure, descriptor: Descriptor, image: Array, middle: Array, vector: Array) -> None:
    """Draw the image and the vector, and below them those steps of DBC, Haar and HOG that the descriptor has."""
    grid = figure.add_gridspec(_row_count(descriptor), 4)
    shown = for_display(image, _SHOWN_SIDE)
    _picture(figure.add_subplot(grid[0, 0]), shown, "image")
    if isinstance(descriptor, Hog):
        _glyphs(figure.add_subplot(grid[0, 1]), float_grey(shown), "HOG")
        _values(figure.add_subplot(grid[0, 2:]), vector, "vector", plots.TEAL)
    else:
        _values(figure.add_subplot(grid[0, 1:]), vector, "vector", plots.TEAL)
    if isinstance(descriptor, Dbc | DbcHaarHog):
        for column, codes in enumerate(directional_binary_codes(middle, descriptor.distance)):
            _picture(figure.add_subplot(grid[1, column]), codes, f"DBC at {45 * column}°", "cividis")
    if isinstance(descriptor, DbcHaarHog):
        for column, (name, band) in enumerate(zip(_BANDS, haar(float_grey(middle)), strict=True)):
            limit = np.quantile(np.abs(band), 0.99) if column else band.max()
            _picture(figure.add_subplot(grid[2, column]), band.clip(-limit, limit), f"Haar: {name}")
            _glyphs(figure.add_subplot(grid[3, column]), band, f"HOG of the {name}")


def _picture(axes: Axes, pixels: Array, title: str, colors: str = "gray") -> None:
    axes.imshow(pixels, cmap=colors)
    axes.set(title=title, xticks=[], yticks=[], frame_on=False)


def _values(axes: Axes, values: Array, title: str, color: str) -> None:
    """Draw a bar chart. In a long vector, each bar shows the largest of several neighbouring values."""
    starts = np.arange(0, len(values), math.ceil(len(values) / _MAX_BARS))
    heights = np.maximum.reduceat(values, starts)
    axes.stairs(heights, [*starts, len(values)], fill=True, color=color, linewidth=0.6, ec=color)
    axes.set(title=title)


def _glyphs(axes: Axes, plane: Array, title: str) -> None:
    """Draw HOG in the usual way: each cell has a stroke for each direction, as bright as that direction's bin."""
    side = max(min(plane.shape) / _GLYPH_CELLS, 2)
    rows, columns = (cell_edges(length, max(int(length / side), 1)) for length in plane.shape)
    cells = orientation_cells(plane[np.newaxis, np.newaxis], None, rows, columns, 9, signed=False)[0]
    y, x, bins = np.indices(cells.shape).reshape(3, -1)
    centres = np.c_[x, y] + 0.5
    angles = np.pi * (bins + 0.5) / 9
    strokes = 0.45 * np.c_[-np.sin(angles), np.cos(angles)]
    opacity = (cells.ravel() / max(np.quantile(cells, 0.99), 1e-9)).clip(0, 1)
    segments = list(np.stack([centres - strokes, centres + strokes], axis=1))
    axes.add_collection(LineCollection(segments, colors=np.c_[np.ones((len(opacity), 3)), opacity], linewidths=0.9))
    axes.set(title=title, xlim=(0, cells.shape[1]), ylim=(len(cells), 0), xticks=[], yticks=[], aspect=1, facecolor="k")
