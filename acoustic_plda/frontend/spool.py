"""Collect a recording's frames: in memory, or once they are hours long, in a nameless temporary file."""

import os
import weakref
from typing import IO

import numpy as np

from acoustic_plda.arrays import Array, Matrix, derive

MAX_HELD_BYTES = 2**26


class Spool:
    def __init__(self, width: int) -> None:
        self.length, self._width = 0, width
        self._held: list[Array] = []
        self._file: IO[bytes] | None = None

    def append(self, frames: Array) -> None:
        self.length += len(frames)
        self._held.append(frames)
        if 4 * self._width * self.length <= MAX_HELD_BYTES:
            return
        if self._file is None:
            import tempfile

            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.writelines(part.tobytes() for part in self._held)
        self._file.flush()
        self._held = []

    def matrix(self) -> Matrix:
        if self._file:
            return derive(self.length, self._width, self._read)
        return self._held[0] if len(self._held) == 1 else np.concatenate(self._held)

    def _read(self, start: int, stop: int) -> Array:
        assert self._file is not None
        rows = np.empty((stop - start, self._width), np.float32)
        os.preadv(self._file.fileno(), [rows.data], 4 * self._width * int(start))
        return rows
