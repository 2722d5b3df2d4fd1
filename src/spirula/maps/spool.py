"""Bytes that stay in memory while they are few, and then move to a temporary file."""

import os
import tempfile
import threading
import weakref

_BYTES_IN_MEMORY = 32 << 20


class Spool:
    """An append-only store of bytes. Threads may share it, it can be pickled, and its file is deleted with it."""

    def __init__(self, contents: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="spirula-")  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        self.append(contents)

    def __reduce__(self) -> tuple[object, ...]:
        return Spool, (self.read(0, -1),)

    def append(self, data: bytes | bytearray | memoryview) -> int:
        """Add `data` at the end, and return where it starts."""
        try:
            with self._lock:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._file.flush()
        except OSError as problem:
            cause = f"cannot keep the map in {tempfile.gettempdir()}: {problem.strerror}"
            raise OSError(problem.errno, f"{cause}; make room there, or set TMPDIR to another folder") from problem
        return start

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)
