"""The report of a map's evaluation, with its errors drawn."""

from itertools import compress

import cv2
import numpy as np

from spirula.aliases import Array, FilePath
from spirula.errors import SpirulaError
from spirula.evaluate import map_tables
from spirula.evaluate.map_scores import PREVIEW_SIDE, Comparison, MapResult
from spirula.images.display import for_display
from spirula.maps import drawing
from spirula.maps.colors import class_colors
from spirula.maps.store import SKIPPED
from spirula.reports import plots
from spirula.reports.page import Html, legend, panels, table, tag, write_page
from spirula.wording import percent

_ERROR_COLOR = (255, 0, 96)


def write_map_report(path: FilePath, name: str, result: MapResult) -> None:
    colors = class_colors(result.legend.colors)
    blocks = [tag("p", " ".join(map_tables.remarks(result))), table(*map_tables.totals(result))]
    blocks += [tag("h2", "By class"), table(*map_tables.by_class(result))]
    blocks += [plots.confusion(result.confusion, result.classes, "unknown")]
    is_all = len(result.worst) == len(result.images)
    blocks += [tag("h2", "The errors" if is_all else f"The errors in the {len(result.worst)} worst images")]
    blocks += [_legend(result, colors), *(block for each in result.worst for block in _pictures(each, colors))]
    blocks += [tag("h2", "By image"), table(*map_tables.by_image(result))]
    write_page(path, f"Mapping {name}", *blocks)


def _legend(result: MapResult, colors: Array) -> Html:
    """Return the legend of the pictures. It leaves out the classes that are neither annotated nor predicted."""
    is_used = (result.confusion.sum(axis=0) + np.append(result.confusion.sum(axis=1), 0)) > 0
    fills = [f"#{bytes(color).hex()}" for color in colors.tolist()]
    fills[-1] = f"repeating-linear-gradient(135deg, {fills[-1]} 0 3px, white 3px 4px)"  # Unknown pixels are hatched.
    entries = [*compress(zip([*result.classes, "unknown"], fills, strict=True), is_used)]
    entries.append(("wrong", f"rgb{_ERROR_COLOR}"))
    return legend((label, f"background: {fill}") for label, fill in entries)


def _pictures(comparison: Comparison, colors: Array) -> list[Html]:
    """Return a heading, and one image's annotation, map and errors side by side."""
    scores, truth, mapped = comparison
    heading = tag("h3", scores.name, tag("small", f"{percent(scores.accuracy)} right, mean IoU {scores.mean_iou:.3f}"))
    try:
        shown = cv2.resize(for_display(scores.image, PREVIEW_SIDE), truth.shape[::-1], interpolation=cv2.INTER_AREA)
    except SpirulaError:
        return [heading, tag("p", "The image cannot be read.")]
    errors = np.array(drawing.tint(shown, np.full_like(truth, SKIPPED), colors))
    errors[truth != mapped] = _ERROR_COLOR
    pictures = {
        "Truth": np.asarray(drawing.tint(shown, truth, colors)),
        "Map": np.asarray(drawing.tint(shown, mapped, colors)),
        "Errors": errors,
    }
    return [heading, panels(pictures, scores.name)]
