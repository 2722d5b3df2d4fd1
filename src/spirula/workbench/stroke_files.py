"""The folder of strokes. It mirrors the folder of images, with a file a.png.geojson for a painted image a.png."""

import json
from pathlib import Path
from typing import NamedTuple

from shapely.errors import ShapelyError

from spirula.annotations.documents import load_document
from spirula.atomic import replacing
from spirula.errors import SpirulaError
from spirula.workbench.catalogue import Changes
from spirula.workbench.strokes import Strokes
from spirula.workbench.workspace import Workspace, stamp_of

_SUFFIX = ".geojson"


class _Loaded(NamedTuple):
    stamp: object
    strokes: Strokes
    was_edited: bool  # whether the file holds anything that rewriting it would drop


class StrokeFiles:
    """A file is read again whenever it has changed. The caller keeps threads apart."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._loaded: dict[Path, _Loaded] = {}

    def files(self) -> list[Path]:
        found = self._workspace.strokes_folder.rglob(f"*{_SUFFIX}")
        return sorted(file for file in found if not file.name.startswith("."))

    def read_all(self) -> dict[Path, Strokes]:
        """The strokes of each image that has some."""
        images = (self._image_of(file) for file in self.files())
        return {image: strokes for image in images if (strokes := self.read(image)).areas}

    def read(self, image: Path) -> Strokes:
        file = self._file_of(image)
        if (stamp := stamp_of(file)) is None:
            self._loaded.pop(image, None)
            return Strokes()
        if image not in self._loaded or self._loaded[image].stamp != stamp:
            document = load_document(file)
            try:
                strokes = Strokes.from_geojson(document)
            except AttributeError, KeyError, TypeError, ValueError, ShapelyError:
                raise SpirulaError(
                    f"{file}: the workbench edits only polygons with a class and a colour, as QuPath exports them; "
                    "move the file out of this folder"
                ) from None
            self._loaded[image] = _Loaded(stamp, strokes, document != json.loads(strokes.encode()))
        return self._loaded[image].strokes

    def write(self, image: Path, strokes: Strokes) -> None:
        file = self._file_of(image)
        self.read(image)
        if image in self._loaded and self._loaded[image].was_edited:
            self._workspace.back_up(file)
        if not strokes.areas:
            file.unlink(missing_ok=True)
            return
        self._replace(file, strokes.encode())
        self._loaded[image] = _Loaded(stamp_of(file), strokes, was_edited=False)

    def follow(self, changes: Changes) -> None:
        """Let each file stay with its picture. One whose picture has been overwritten goes to the backups."""
        files = {self._image_of(file): file for file in self.files()}
        contents = {changes.moved[image]: file.read_bytes() for image, file in files.items() if image in changes.moved}
        for image, file in files.items():
            if image not in changes.moved and (image in changes.overwritten or image in contents):
                self._workspace.back_up(file)
                file.unlink()
        for image, content in contents.items():
            self._replace(self._file_of(image), content)
        for image in (files.keys() & changes.moved.keys()) - contents.keys():
            files[image].unlink()

    def _replace(self, file: Path, content: bytes) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as opened:
            opened.write(content)

    def _file_of(self, image: Path) -> Path:
        return self._workspace.strokes_folder / f"{image.relative_to(self._workspace.images)}{_SUFFIX}"

    def _image_of(self, file: Path) -> Path:
        return self._workspace.images / file.relative_to(self._workspace.strokes_folder).with_suffix("")
