"""The file of any kind of model: a NumPy ``.npz`` archive of plain arrays, one of which is a JSON header."""

import json
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.atomic import replacing
from spirula.errors import MissingFileError, StoreError, newer_format

FORMAT_VERSION = 2
_HEADER = "spirula-model"


def write_archive(path: FilePath, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays, **{_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)})


def read_archive(path: FilePath) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return a model file's header and its arrays, or raise an error that says what is wrong with the file."""
    if not os.path.exists(path):
        raise MissingFileError(f"{path}: no such model; make one with `spirula train FOLDER -o FILE`")
    foreign = StoreError(f"{path}: it is not a Spirula model, or is cut short; give a file made by `spirula train`")
    if not os.path.isfile(path):
        raise foreign
    with open(path, "rb") as file:
        try:
            if not zipfile.is_zipfile(file):
                raise foreign
            file.seek(0)
            archive = np.load(file, allow_pickle=False)
            # Spirula never compresses a model. Refusing compressed files stops a small one from filling the memory.
            if _HEADER not in archive or any(member.compress_type for member in archive.zip.infolist()):
                raise foreign
            header = json.loads(archive[_HEADER].tobytes())
            if header["format"] > FORMAT_VERSION:
                raise newer_format(path, header["format"], FORMAT_VERSION)
            return header, dict(archive)
        except StoreError:
            raise
        except Exception as problem:
            raise damaged(path) from problem


def damaged(path: FilePath) -> StoreError:
    return StoreError(f"{path}: the model is damaged; restore it, or train it again")
