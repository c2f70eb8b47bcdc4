"""Steps from frames to frames. A long recording passes through them as a lazy view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import CHUNK, Array, Matrix, derive, slices

DELTA_REACH = 2


def delta(frames: Array) -> Array:
    """The slope of a line through each frame and two on either side, with the edge frames repeated."""
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    return (padded[3:-1] - padded[1:-3]) * np.float32(0.1) + (padded[4:] - padded[:-4]) * np.float32(0.2)


def with_deltas(frames: Matrix, order: int, start: int, stop: int) -> Array:
    """Rows start..stop of the frames, with ``order`` orders of deltas beside them."""
    first = max(start - order * DELTA_REACH, 0)
    parts = [frames[first : stop + order * DELTA_REACH]]
    for _ in range(order):
        parts.append(delta(parts[-1]))
    return np.concatenate(parts, axis=1)[start - first : stop - first]


@dataclass(frozen=True, eq=False)
class Conditioning:
    """Deltas, then silence removal, then mean normalisation of the first ``centred`` columns.

    A frame is silent when its c0 lies more than ``silence_drop`` below that of the recording's loud frames.
    """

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
            level = frames[:][:, 0]
            loud = len(level) - 1 - len(level) // 50  # not the loudest, which may be a click
            kept = np.flatnonzero(level >= np.partition(level, loud)[loud] - self.silence_drop)
        mean = np.zeros(self.centred)
        if self.centred:
            for rows in slices(len(kept), CHUNK):
                mean += frames[kept[rows]][:, : self.centred].sum(axis=0, dtype=np.float64) / len(kept)

        def compute(start: int, stop: int) -> Array:
            wanted = kept[start:stop]
            # Runs far apart are computed apart, or hours of silence between them would be held.
            runs = np.split(wanted, np.flatnonzero(np.diff(wanted // (8 * CHUNK))) + 1)
            rows = np.concatenate([with_deltas(frames, self.deltas, run[0], run[-1] + 1)[run - run[0]] for run in runs])
            rows[:, : self.centred] -= mean.astype(np.float32)
            return rows

        return derive(len(kept), frames.shape[1] * (self.deltas + 1), compute)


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
