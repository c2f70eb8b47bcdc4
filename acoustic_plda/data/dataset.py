"""A dataset: a manifest with its audio, frames or vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from acoustic_plda.arrays import Array, Matrix, cut_runs, gather, pack
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.steps import AnyStep, Chain, Json, OutsideVectors
from acoustic_plda.data.training_set import TrainingSet
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.levels import Extracted, Frames, Level, Vectors
from acoustic_plda.models.blocks import Block, Labelled
from acoustic_plda.models.engine import Engine
from acoustic_plda.store.container import Mapped, digest
from acoustic_plda.store.records import equal

_BLOCK_VALUES = 2**21
_MIN_BLOCK_ROWS = 256
_MAX_BLOCK_ROWS = 2**16
_MAX_PART_RECORDINGS = 256  # of frames


@dataclass(frozen=True, eq=False)
class Dataset:
    """``data`` (items, width) holds frames or vectors. Row i of the manifest owns ``count[i]`` from ``first[i]``.

    A row that has failed owns none. A dataset of audio has no data and no steps: its rows name the files.
    ``steps`` and ``config`` made the data. ``source`` names it in messages, and ``fingerprint`` in caches.
    If it is ``numbered``, its file gave no ids, and the rows' ids are just their places in that file.
    ``learned_classes`` are those on whose labels the steps were trained, if there are any and they are known.
    If it ``is_annotated``, the rows are events within longer recordings, and ``label_sources`` say which columns or
    tiers gave their classes. If it ``is_partly_heard``, nothing is known of what lies between its rows.
    """

    rows: Manifest
    source: str
    fingerprint: str = ""
    steps: Chain = ()
    config: Json = field(default_factory=dict)
    data: Matrix = field(default_factory=lambda: np.empty((0, 0)))
    first: Array = field(default_factory=lambda: np.empty(0, int))
    count: Array = field(default_factory=lambda: np.empty(0, int))
    numbered: bool = False
    learned_classes: tuple[str, ...] = ()
    is_annotated: bool = False
    is_partly_heard: bool = False
    label_sources: tuple[str, ...] = ()

    @property
    def level(self) -> Level:
        return self.steps[-1].gives if self.steps else Level.WAVEFORM

    @property
    def is_audio(self) -> bool:
        return self.level is Level.WAVEFORM

    @property
    def width(self) -> int:
        return self.data.shape[-1]

    @property
    def n_items(self) -> int:
        """The frames or vectors that the rows own."""
        return int(self.count.sum())

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Dataset":
        """Some rows, without copying their data or changing the fingerprint."""
        if self.is_audio:
            return replace(self, rows=self.rows[chosen])
        return replace(self, rows=self.rows[chosen], first=self.first[chosen], count=self.count[chosen])

    def originals(self) -> "Dataset":
        """Without the augmented copies."""
        return self[self.rows.originals]

    def subset(self, mask: Array) -> "Dataset":
        """The rows under a mask, with a fingerprint of their own."""
        if mask.all():
            return self
        return replace(self[mask], fingerprint=digest(self.fingerprint, np.packbits(mask).tobytes().hex()))

    def of_branch(self, columns: slice, steps: Chain) -> "Dataset":
        """The ``columns`` of stored, joined vectors that one branch has made. ``steps`` is its whole chain."""
        assert isinstance(self.data, Mapped)
        fingerprint = digest(self.fingerprint, columns.start)
        return replace(self, data=self.data.with_columns(columns), steps=steps, fingerprint=fingerprint)

    def suitable_engine(self, engine: Engine) -> Engine:
        """A cluster's workers read files. Data that lies in no file that they can map is worked on here."""
        return engine if self.is_audio or isinstance(self.data, Mapped) else engine.local

    def load(self) -> Extracted:
        """The batch of the rows that are ok."""
        ok = self.rows.ok
        first, count = self.first[ok], self.count[ok]
        if self.level is Level.FRAMES or not ok.any():
            return Frames(self.data, first.astype(np.int64), count.astype(np.int64))
        return _gather(self.data, first, count)

    def vectors(self, indices: Array) -> Vectors:
        """Those of the rows with these indices."""
        return _gather(self.data, self.first[indices], self.count[indices])

    @property
    def _block_rows(self) -> int:
        return int(np.clip(_BLOCK_VALUES // max(self.width, 1), _MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS))

    def parts(self, max_rows: int = 4096) -> list["Dataset"]:
        """Consecutive pieces, each of a size that suits one task."""
        max_rows = min(max_rows, _MAX_PART_RECORDINGS if self.level is Level.FRAMES else self._block_rows)
        return [self[rows] for rows in pack(self.count, self._block_rows, max_rows)]

    def blocks(self, class_ids: Array | None = None, *, max_rows: int | None = None) -> list[Block]:
        """A trainer's view: every frame or vector, with its row's entry of ``class_ids``."""
        size = min(max_rows or self._block_rows, self._block_rows)
        first, count = self.first, self.count.astype(np.int64, copy=False)
        class_ids = np.zeros(len(first), int) if class_ids is None else class_ids
        if count.max() > size or count.min() == 0:  # cut long recordings into pieces, and drop rows without data
            rows, first, count = cut_runs(first, count, size)
            class_ids = class_ids[rows]
        return [partial(_load, self.data, first[run], count[run], class_ids[run]) for run in pack(count, size, size)]

    def training_set(self, class_names: Sequence[str], class_ids: Array, engine: Engine) -> TrainingSet:
        """``class_ids`` (rows,) are indices into ``class_names``."""
        blocks, originals = self.blocks(class_ids), self.rows.originals

        def frames_of_class(class_id: int) -> Dataset:
            return self[class_ids == class_id]

        return TrainingSet(
            blocks=blocks,
            originals=blocks if originals.all() else self[originals].blocks(class_ids[originals]),
            class_names=class_names,
            width=self.width,
            engine=self.suitable_engine(engine),
            frames_of_class=frames_of_class if self.level is Level.FRAMES else None,
        )

    def check_continued_by(self, steps: Chain, model_name: str) -> None:
        """Refuse the data unless all that it has passed is the start of a model's ``steps``."""
        if self.is_audio and steps[0].takes is not Level.WAVEFORM:
            raise ApldaError(f"{model_name} takes {steps[0].name}, and {self.source} is audio; give it vectors")
        for index, passed in enumerate(self.steps):
            expected = steps[index] if index < len(steps) else None
            if isinstance(passed, OutsideVectors) and isinstance(expected, OutsideVectors):
                if passed.names and expected.names and passed.names != expected.names:
                    raise ApldaError(
                        f"{self.source} has the columns {some(passed.names)}; "
                        f"give those of {model_name}, in order: {some(expected.names, 50)}"
                    )
                passed = replace(passed, names=expected.names)
            if difference := _difference(passed, expected):
                raise ApldaError(
                    f"{self.source} was not made by the chain of {model_name}: {difference}; "
                    "give the data that the model's first stage takes, or extract it again with this model, "
                    "or train the model on what was extracted"
                )


def _difference(passed: AnyStep, expected: AnyStep | None) -> str:
    """How the step that some data has passed differs from a model's, in words. Empty if it does not."""
    if expected is None:
        return f"it has {passed.name}, where the model has nothing more"
    if equal(passed, expected):
        return ""
    if passed.name == expected.name:
        return f"its {passed.name} stage differs"
    return f"it has {passed.name}, not {expected.name}"


def _gather(data: Matrix, first: Array, count: Array) -> Array:
    """As floats."""
    rows = gather(data, first, count)
    return rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float64)


def _load(data: Matrix, first: Array, count: Array, class_ids: Array) -> Labelled:
    return Labelled(_gather(data, first, count), np.repeat(class_ids, count))
