"""Paint classes on images. A pixel model learns from all the strokes, and maps whichever tiles the page asks for."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, MutableSequence, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.annotations.legend import Color
from spirula.annotations.tags import tag_of
from spirula.errors import OptionError
from spirula.maps import TILE, PixelModel, learn_marks
from spirula.maps.colors import class_colors
from spirula.maps.marks.cache import SampleCache
from spirula.recent import Recent
from spirula.workbench.background import Job
from spirula.workbench.catalogue import Catalogue, Changes
from spirula.workbench.class_names import class_name
from spirula.workbench.pictures import Picture, Pictures
from spirula.workbench.stroke_files import StrokeFiles
from spirula.workbench.strokes import Strokes, brush_outline
from spirula.workbench.workspace import Workspace

_WHOLE_SIDE = 2 * TILE  # an image up to this size is mapped in one piece, exactly as `spirula map` would map it
_UNDO_STEPS = 200
_MOST_CLASSES = 250
_PAUSE = 1.5  # seconds between a stroke and the saving of the model, which is slower than a map
_CACHED_BYTES = 1 << 28
_UNMAPPED = -2  # beside the -1 of unknown pixels


class _History(NamedTuple):
    undone: list[Strokes]
    earlier: deque[Strokes]


class _Learnt(NamedTuple):
    strokes: Mapping[Path, Strokes]
    model: PixelModel | None  # None until two classes have been painted
    tiles: Recent[Array]


class Painting:
    def __init__(self, workspace: Workspace) -> None:
        self.files, self.pictures = StrokeFiles(workspace), Pictures()
        self.revision = 0  # rises whenever the strokes change
        self.saving = Job(self._save, _PAUSE)
        self.saved: PixelModel | None = None  # the model that was saved last, whose report is ready
        self._workspace = workspace
        self.lock, self._learning = threading.RLock(), threading.Lock()
        self._catalogue = Catalogue({})
        self._strokes: dict[Path, Strokes] | None = None
        self._learnt: _Learnt | None = None
        self._samples = SampleCache()
        self._histories: dict[Path, _History] = defaultdict(lambda: _History([], deque(maxlen=_UNDO_STEPS)))

    def use(self, catalogue: Catalogue, changes: Changes) -> None:
        """Work on these images from now on."""
        with self.lock:
            self.files.follow(changes)
            for path in (*changes.moved, *changes.moved.values(), *changes.overwritten):
                self._histories.pop(path, None)
            self._catalogue, self._strokes, self._learnt = catalogue, None, None
            self._samples = SampleCache()
        self.saving.repeat()

    def is_saved(self) -> bool:
        """Whether the saved model has learnt the present strokes."""
        return self._workspace.has_learnt(self._workspace.strokes_model, _inputs(self.strokes()))

    def strokes(self) -> Mapping[Path, Strokes]:
        """The strokes on the images that are there. The result is the same object until they change."""
        with self.lock:
            found = {path: each for path, each in self.files.read_all().items() if path in self._catalogue}
            if self._strokes is None or found != self._strokes:
                if self._strokes is not None:
                    self.saving.request()
                self._strokes = found
                self.revision += 1
            return self._strokes

    def classes(self) -> dict[str, Color]:
        return _colors(self.strokes())

    def paint(
        self, path: Path, points: Sequence[tuple[float, float]], radius: float, label: str | None, color: Color | None
    ) -> None:
        """Save a stroke of the class `label`, or of the eraser for None. `color` is used only for a new class."""
        raster = self.pictures.open(path).raster
        outline = brush_outline(points, radius, raster.width, raster.height)
        with self.lock:
            if label is None:
                self._edit(path, lambda strokes: strokes.erased(outline))
            else:
                self._check_bands(path)
                name, color = self._class(label, color)
                self._edit(path, lambda strokes: strokes.painted(outline, name, color))

    def undo(self, path: Path) -> None:
        with self.lock:
            history = self._histories[path]
            self._restore(path, source=history.earlier, target=history.undone)

    def redo(self, path: Path) -> None:
        with self.lock:
            history = self._histories[path]
            self._restore(path, source=history.undone, target=history.earlier)

    def steps(self, path: Path) -> tuple[int, int]:
        """How many changes to this image can be undone, and how many redone."""
        history = self._histories[path]
        return len(history.earlier), len(history.undone)

    def rename_class(self, old: str, new: str) -> None:
        with self.lock:
            if old not in (classes := self.classes()):
                raise OptionError(f"no stroke has the class {old!r}")
            name, color = self._class(new, classes[old], replaced=old)
            for path in self.files.read_all():
                self._edit(path, lambda strokes: strokes.renamed(old, name, color))

    def model(self) -> PixelModel | None:
        """The model of the present strokes, which is trained now if need be. It is None before two classes."""
        return self._learn().model

    def tile_side(self, picture: Picture) -> int:
        return _WHOLE_SIDE if max(picture.raster.width, picture.raster.height) <= _WHOLE_SIDE else TILE

    def map_tile(self, path: Path, column: int, row: int, step: int) -> tuple[Array, Array]:
        """Every `step`th pixel of a tile of the map, as rows of a palette; and that palette, in RGBA."""
        learnt, picture = self._learn(), self.pictures.open(path)
        if (model := learnt.model) is None:
            raise OptionError("there is no map yet: paint at least two classes")
        self._check_bands(path)
        box = picture.box_of(column, row, self.tile_side(picture))
        if (labels := learnt.tiles.get((picture, box))) is None:
            labels = np.full((box[3] - box[1], box[2] - box[0]), _UNMAPPED, np.int16)
            valid = picture.raster.pixels(box).valid
            if valid is None or valid.any():
                found = model.map(picture.raster, box=box)
                np.copyto(labels, found.read(box), where=found.read_valid(box))
            learnt.tiles.put((picture, box), labels)
        own = _colors(learnt.strokes)
        colors = class_colors([own[str(label)] for label in model.classes])  # with a last one for unknown
        palette = np.insert(np.pad(colors, ((0, 0), (0, 1)), constant_values=255), _UNMAPPED + 1, 0, axis=0)
        return (labels[::step, ::step] % len(palette)).astype(np.uint8), palette

    def _check_bands(self, path: Path) -> None:
        """One model serves all the images, so a stroke on an image with other bands would stop it from learning."""

        def bands_of(image: Path) -> str:
            raster = self.pictures.open(image).raster
            return "grey or colour" if raster.is_picture else f"{raster.bands} bands"

        other = next((each for each in self.strokes() if each != path and each.exists()), path)
        if bands_of(path) != bands_of(other):
            raise OptionError(
                f"this image has {bands_of(path)}, and the painted {other.name} has {bands_of(other)}; "
                "paint each kind in a workspace of its own"
            )

    def _class(self, typed: str, color: Color | None, replaced: str | None = None) -> tuple[str, Color]:
        """A class's name and colour: those that it has already, or new ones."""
        classes = {name: own for name, own in self.classes().items() if name != replaced}
        name = class_name(typed, classes)
        if name in classes:
            return name, classes[name]
        tag = tag_of(name)
        if tag.is_ignored or name.endswith("*") or tag.value == 0 or name != str(tag.name or tag.value):
            raise OptionError(f"the name {name!r} has a special meaning in annotations; choose another")
        if len(classes) >= _MOST_CLASSES:
            raise OptionError(f"there can be at most {_MOST_CLASSES} classes")
        if color is None or color in classes.values():
            red, green, blue = class_colors([*classes.values(), None])[len(classes)].tolist()
            color = red, green, blue
        return name, color

    def _edit(self, path: Path, change: Callable[[Strokes], Strokes]) -> None:
        self.strokes()
        before = self.files.read(path)
        if (after := change(before)) != before:
            self._write(path, after)
            self._histories[path].earlier.append(before)
            self._histories[path].undone.clear()

    def _restore(self, path: Path, source: MutableSequence[Strokes], target: MutableSequence[Strokes]) -> None:
        """Return to the last state in `source`, and add the present one to `target`. A failed write changes neither."""
        if source:
            present = self.files.read(path)
            self._write(path, source[-1])
            source.pop()
            target.append(present)

    def _write(self, path: Path, strokes: Strokes) -> None:
        self.files.write(path, strokes)
        self.strokes()

    def _learn(self) -> _Learnt:
        with self._learning:
            strokes = self.strokes()
            if (learnt := self._learnt) is None or learnt.strokes is not strokes:
                model = None
                # With one class, `train` would take all that is not painted for a second one.
                if len(_colors(strokes)) > 1:
                    rasters = [self.pictures.open(path).raster for path in strokes]
                    annotations = [each.to_geojson() for each in strokes.values()]
                    model = learn_marks(rasters, annotations, None, None, cache=self._samples)
                self._learnt = learnt = _Learnt(strokes, model, Recent(_CACHED_BYTES, lambda tile: tile.nbytes))
            return learnt

    def _save(self) -> None:
        strokes, model, _ = self._learn()
        if model is not None:
            model.save(self._workspace.strokes_model)
        else:
            with self.lock:
                if len(_colors(self.files.read_all())) < 2:  # and not merely because some images are away
                    self._workspace.strokes_model.unlink(missing_ok=True)
        self._workspace.record_training(self._workspace.strokes_model, _inputs(strokes))
        self.saved = model


def _inputs(strokes: Mapping[Path, Strokes]) -> list[object]:
    return [(path, each.encode()) for path, each in strokes.items()]


def _colors(strokes: Mapping[Path, Strokes]) -> dict[str, Color]:
    return dict(sorted({name: area.color for each in strokes.values() for name, area in each.areas.items()}.items()))
