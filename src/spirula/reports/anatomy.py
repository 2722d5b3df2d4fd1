"""A picture of what a descriptor sees in an image."""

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
_ARMS = 4
_ARM_COLORS = (plots.TEAL, "#e69f00", "#0072b2", "#cc79a7")
_BANDS = ("approximation", "horizontal detail", "vertical detail", "diagonal detail")
_GLYPHS = 14  # along the shorter side
_BARS = 2048


def draw(descriptor: Descriptor, source: ImageSource) -> bytes:
    """A PNG file. Maps of codes cover the middle of a large image, pixel for pixel."""
    vector, image = descriptor(source), three_bands(prepare(descriptor, source).image)
    middle = middle_of(image, _SHOWN_SIDE)
    rows = 3 if isinstance(descriptor, BinaryPattern) else 4 if isinstance(descriptor, DbcHaarHog) else 1
    with plots.drawing(12, 2.6 * (rows + isinstance(descriptor, Dbc)) + 0.4) as figure:
        figure.suptitle(f"{brief(descriptor.spec)[:100]}: {len(vector):,} values", weight="bold")
        if isinstance(descriptor, BinaryPattern):
            _draw_patterns(figure, descriptor, image, middle, vector)
        else:
            _draw_chain(figure, descriptor, image, middle, vector)
        return plots.as_png(figure)


def _draw_patterns(figure: Figure, descriptor: BinaryPattern, image: Array, middle: Array, vector: Array) -> None:
    arms = min(len(descriptor.topology), _ARMS)
    grid = figure.add_gridspec(3, 2 * arms)
    _picture(figure.add_subplot(grid[0, :arms]), for_display(image, _SHOWN_SIDE), "image")
    pattern = figure.add_subplot(grid[0, arms:], aspect=1, title="samples, on the grid of pixels")
    reach = np.ceil(np.abs(descriptor.topology).max()) + 0.5
    pattern.set(xlim=(-reach, reach), ylim=(reach, -reach), xticks=[], yticks=[], frame_on=False)
    edges = np.arange(-reach, reach + 1)
    pattern.hlines(edges, -reach, reach, "#dddddd")
    pattern.vlines(edges, -reach, reach, "#dddddd")
    pattern.plot(0, 0, "ks")
    for arm, offsets in enumerate(descriptor.topology):
        pattern.plot(offsets[:, 1], offsets[:, 0], "o-", color=_ARM_COLORS[arm % _ARMS], linewidth=1, markersize=4)
    histograms = vector.reshape(len(descriptor.topology), -1)
    for arm, codes in enumerate(descriptor.codes(middle)[:arms]):
        columns, name = slice(2 * arm, 2 * arm + 2), f" of arm {arm + 1}" * (arms > 1)
        _picture(figure.add_subplot(grid[1, columns]), codes, f"codes{name}", "cividis")
        _values(figure.add_subplot(grid[2, columns]), histograms[arm], f"histogram{name}", _ARM_COLORS[arm])


def _draw_chain(figure: Figure, descriptor: Descriptor, image: Array, middle: Array, vector: Array) -> None:
    """The image and the vector; below them, as many steps of the retrieval chain as the descriptor has."""
    rows = 4 if isinstance(descriptor, DbcHaarHog) else 1 + isinstance(descriptor, Dbc)
    grid, has_glyphs = figure.add_gridspec(rows, 4), isinstance(descriptor, Hog)
    _picture(figure.add_subplot(grid[0, 0]), for_display(image, _SHOWN_SIDE), "image")
    _values(figure.add_subplot(grid[0, 1 + has_glyphs :]), vector, "vector", plots.TEAL)
    if has_glyphs:
        _glyphs(figure.add_subplot(grid[0, 1]), float_grey(for_display(image, _SHOWN_SIDE)), "HOG")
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
    starts = np.arange(0, len(values), -(-len(values) // _BARS))  # a bar stands for the tallest of several
    axes.stairs(
        np.maximum.reduceat(values, starts), [*starts, len(values)], fill=True, color=color, linewidth=0.6, ec=color
    )
    axes.set(title=title)


def _glyphs(axes: Axes, plane: Array, title: str) -> None:
    """In each cell, a stroke along each edge direction, as bright as its bin."""
    side = max(min(plane.shape) / _GLYPHS, 2)
    rows, columns = (cell_edges(length, max(int(length / side), 1)) for length in plane.shape)
    cells = orientation_cells(plane[np.newaxis, np.newaxis], None, rows, columns, 9, signed=False)[0]
    y, x, bins = np.indices(cells.shape).reshape(3, -1)
    centres, angles = np.c_[x, y] + 0.5, np.pi * (bins + 0.5) / 9
    strokes = 0.45 * np.c_[-np.sin(angles), np.cos(angles)]
    opacity = (cells.ravel() / max(np.quantile(cells, 0.99), 1e-9)).clip(0, 1)
    segments = list(np.stack([centres - strokes, centres + strokes], axis=1))
    axes.add_collection(LineCollection(segments, colors=np.c_[np.ones((len(opacity), 3)), opacity], linewidths=0.9))
    axes.set(title=title, xlim=(0, cells.shape[1]), ylim=(len(cells), 0), xticks=[], yticks=[], aspect=1, facecolor="k")
