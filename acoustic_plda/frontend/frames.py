"""Steps from frames to frames. A long recording passes through them as a lazy view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import CHUNK, Array, Matrix, column, derive, slices

DELTA_REACH = 2


def delta(frames: Array) -> Array:
    """The slope of a line through each frame and two on either side, with the edge frames repeated."""
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    return (padded[3:-1] - padded[1:-3]) * np.float32(0.1) + (padded[4:] - padded[:-4]) * np.float32(0.2)


def with_deltas(frames: Matrix, width: int, order: int, start: int, stop: int) -> Array:
    """The first ``width`` columns of rows start..stop, with ``order`` orders of deltas beside them."""
    first = max(start - order * DELTA_REACH, 0)
    parts = [frames[first : stop + order * DELTA_REACH][:, :width]]
    for _ in range(order):
        parts.append(delta(parts[-1]))
    return np.concatenate(parts, axis=1)[start - first : stop - first]


@dataclass(frozen=True, eq=False)
class Conditioning:
    """Of the first ``coefficients`` columns, or all: deltas, then silence removal, then mean normalisation.

    A frame is silent when its c0 lies more than ``silence_drop`` below that of the recording's loud frames.
    The mean is taken from the first ``centred`` columns.
    """

    coefficients: int | None
    deltas: int
    silence_drop: float | None
    centred: int

    name = "frames"
    gives = "frames"

    def apply(self, batch: Sequence[Matrix]) -> list[Matrix]:
        return [self._condition(frames) for frames in batch]

    def _condition(self, frames: Matrix) -> Matrix:
        kept = np.arange(len(frames))
        if self.silence_drop is not None:
            level = column(frames, 0)
            loud = len(level) - 1 - len(level) // 50  # not the loudest, which may be a click
            kept = np.flatnonzero(level >= np.partition(level, loud)[loud] - self.silence_drop)
        width, mean = self.coefficients or frames.shape[1], np.zeros(self.centred)

        def gather(wanted: Array, deltas: int) -> Array:
            # Runs far apart are computed apart, or hours of silence between them would be held.
            apart = wanted[-1] - wanted[0] > 8 * CHUNK
            runs = np.split(wanted, np.flatnonzero(np.diff(wanted // (8 * CHUNK))) + 1) if apart else [wanted]
            return np.concatenate([with_deltas(frames, width, deltas, r[0], r[-1] + 1)[r - r[0]] for r in runs])

        for rows in slices(len(kept) if self.centred else 0, CHUNK):
            mean += gather(kept[rows], 0)[:, : self.centred].sum(axis=0, dtype=np.float64) / len(kept)

        def compute(start: int, stop: int) -> Array:
            rows = gather(kept[start:stop], self.deltas)
            rows[:, : self.centred] -= mean.astype(np.float32)
            return rows

        return derive(len(kept), width * (self.deltas + 1), compute)


@dataclass(frozen=True, eq=False)
class Concatenation:
    """Join ``length`` neighbouring frames, moving on by half as many (section VI-C)."""

    length: int

    name = "concatenate"
    gives = "frames"

    def apply(self, batch: Sequence[Matrix]) -> list[Matrix]:
        return [self._join(frames) for frames in batch]

    def _join(self, frames: Matrix) -> Matrix:
        shift, width = max(1, self.length // 2), frames.shape[1] * self.length

        def compute(start: int, stop: int) -> Array:
            rows = frames[start * shift : (stop - 1) * shift + self.length]
            return rows[shift * np.arange(stop - start)[:, None] + np.arange(self.length)].reshape(-1, width)

        return derive((len(frames) - self.length) // shift + 1, width, compute)
