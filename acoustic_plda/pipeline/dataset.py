"""A dataset: a manifest with its audio, frames or vectors, which is read in blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, Matrix, pack, ranges, slices
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.models.engine import Block, Engine
from acoustic_plda.pipeline.chain import OutsideVectors, Step
from acoustic_plda.pipeline.registry import fingerprint
from acoustic_plda.store.container import Mapped, digest

_BLOCK_VALUES = 2**21
_FRAME_BLOCK_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Dataset:
    """Row i of the manifest owns ``count[i]`` rows of ``data`` from ``first[i]``. Audio has no ``data`` yet.

    ``steps`` and ``config`` made the data, ``source`` names it in messages, and ``fingerprint`` in caches.
    The ids of ``numbered`` rows are just their places in a file.
    """

    rows: Manifest
    source: str
    fingerprint: str = ""
    steps: tuple[Step, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    data: Matrix = field(default_factory=lambda: np.empty((0, 0)))
    first: Array = field(default_factory=lambda: np.empty(0, int))
    count: Array = field(default_factory=lambda: np.empty(0, int))

    numbered: bool = False

    @property
    def level(self) -> str:
        return self.steps[-1].gives if self.steps else "audio"

    @property
    def width(self) -> int:
        return self.data.shape[-1]

    def engine(self, engine: Engine) -> Engine:
        """A cluster's workers read files. Data that they cannot map is worked on here."""
        return engine.local if self.level != "audio" and not isinstance(self.data, Mapped) else engine

    def __getitem__(self, chosen: Array | slice) -> "Dataset":
        """Some rows, without copying their data or changing the fingerprint."""
        if self.level == "audio":
            return replace(self, rows=self.rows[chosen])
        return replace(self, rows=self.rows[chosen], first=self.first[chosen], count=self.count[chosen])

    def subset(self, mask: Array) -> "Dataset":
        """The rows under a mask, with a fingerprint of their own."""
        if mask.all():
            return self
        return replace(self[mask], fingerprint=digest(self.fingerprint, np.packbits(mask).tobytes().hex()))

    def load(self) -> Any:
        """The batch of the rows that are ok."""
        first, count = self.first[self.rows.ok], self.count[self.rows.ok]
        if self.level == "frames" or not len(first):
            return [self.data[start : start + length] for start, length in zip(first, count, strict=True)]
        return _gather(self.data, first, count)

    def vectors(self, rows: Array) -> Array:
        """Those of the rows at these places."""
        return _gather(self.data, self.first[rows], self.count[rows])

    def parts(self, most_rows: int = 4096) -> list["Dataset"]:
        """Consecutive pieces of a size that suits one task."""
        rows = min(most_rows, self._block_rows) if self.level != "frames" else min(most_rows, 256)
        return [self[piece] for piece in pack(self.count, self._block_rows, rows)]

    def blocks(self, labels: Array | None = None, most_rows: int | None = None) -> list[Block]:
        """A trainer's view: every frame or vector, with its row's entry of ``labels``."""
        size = min(most_rows or self._block_rows, self._block_rows)
        first, count = self.first, self.count.astype(np.int64, copy=False)
        labels = np.zeros(len(first), int) if labels is None else labels
        if count.max() > size or not count.min():  # cut long recordings, and drop rows without data
            pieces = -(-count // size)
            offsets = ranges(np.zeros_like(pieces), pieces) * size
            first, labels = np.repeat(first, pieces) + offsets, np.repeat(labels, pieces)
            count = np.minimum(np.repeat(count, pieces) - offsets, size)
        return [partial(_load, self.data, first[p], count[p], labels[p]) for p in pack(count, size, size)]

    @property
    def _block_rows(self) -> int:
        return min(_FRAME_BLOCK_ROWS, max(256, _BLOCK_VALUES // max(self.width, 1)))

    def remaining(self, steps: Sequence[Step], model: str) -> tuple[Step, ...]:
        """Those of a model's steps that this data has yet to pass. It must have passed the others."""
        if self.level == "audio" and steps[0].name != "mfcc":
            raise ApldaError(f"{model} takes {steps[0].name}, and {self.source} is audio; give it vectors")
        for place, step in enumerate(self.steps):
            if isinstance(step, OutsideVectors) and isinstance(first := steps[0], OutsideVectors):
                if step.names and first.names and step.names != first.names:
                    raise ApldaError(
                        f"{self.source} has the columns {some(step.names)}; "
                        f"give those of {model}, in order: {some(first.names, 50)}"
                    )
                step = replace(step, names=first.names)
            if place >= len(steps) or fingerprint(step) != fingerprint(steps[place]):
                theirs = steps[place].name if place < len(steps) else "nothing more"
                difference = (
                    f"its {theirs} stage differs" if theirs == step.name else f"it has {step.name}, not {theirs}"
                )
                raise ApldaError(
                    f"{self.source} was not made by the chain of {model}: {difference}; "
                    "give the data that the model's first stage takes, or extract it again with this model"
                )
        return tuple(steps[len(self.steps) :])


def _gather(data: Matrix, first: Array, count: Array) -> Array:
    adjacent = len(first) and (first[1:] == first[:-1] + count[:-1]).all()
    rows = data[first[0] : first[-1] + count[-1]] if adjacent else data[ranges(first, count)]
    return rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float64)


def _load(data: Matrix, first: Array, count: Array, labels: Array) -> tuple[Array, Array]:
    return _gather(data, first, count), np.repeat(labels, count)


def data_rows(batch: Any) -> Iterator[Array]:
    """A batch's frames or vectors, a bounded number at a time."""
    for matrix in batch if isinstance(batch, list) else [batch]:
        yield from (matrix[rows] for rows in slices(len(matrix), _FRAME_BLOCK_ROWS // 4))
