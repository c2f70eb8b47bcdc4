"""The manifest: what is known about each recording or vector, whatever list or layout it came from."""

import itertools
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.waveform import ANY_CHANNEL
from acoustic_plda.errors import ApldaError, DataError, counted, some
from acoustic_plda.features.quality import QUALITY, UNMEASURED

OK = "ok"
UNKNOWN = "unknown"
ABSENT = "absent"
SILENT_WINDOW = "silent: this window has no sound"  # no prediction, and no fault of the input
LABEL_SEPARATOR = "\x1f"  # between the names of a set; ASCII's unit separator, which nobody types
NAMED_COLUMNS = ("label", "session", "fold", "split", "status")  # text with few distinct values
_DEFAULTS = dict.fromkeys(("id", "path", *NAMED_COLUMNS), "") | {
    "status": OK,
    "start": math.nan,
    "end": math.nan,
    "copy": 0,
    "channel": ANY_CHANNEL,
    "quality": UNMEASURED,
}
_NUMBER_TYPES: dict[str, Any] = {
    "start": float,
    "end": float,
    "copy": np.int32,
    "channel": np.int32,
    "quality": QUALITY,
}


@dataclass(frozen=True, eq=False)
class Manifest:
    """Columns of equal length. Missing text is empty, and a missing time is NaN.

    A row's ``label`` is a set of class names, which ``labels_in`` reads. Usually it has one, and is just that name.
    ``split`` is the part of a corpus that a row belongs to, such as ``train`` or ``test``.
    ``status`` is ``ok`` or the reason that a row has no data. ``copy`` numbers a row's augmented copies from 1.
    ``channel`` counts from 0, and is negative where a row names none. ``quality`` has the measures of its audio.
    """

    id: Array
    path: Array
    label: Array
    session: Array
    fold: Array
    split: Array
    status: Array
    start: Array
    end: Array
    copy: Array
    channel: Array
    quality: Array

    @classmethod
    def of(cls, id: Sequence[str] | Array, **given: Any) -> "Manifest":
        """A column may be one value for all rows. Such columns, and those that are left out, take no memory."""
        given["id"] = id
        columns = {}
        for name, default in _DEFAULTS.items():
            values = given.get(name, default)
            if name in ("label", "session") and not isinstance(values, str):
                values = _composed(values)
            # NumPy's own strings take a quarter of the memory, so a column that has them keeps them.
            has_numpy_strings = isinstance(values, np.ndarray) and values.dtype.kind == "T"
            array = values if has_numpy_strings else np.asarray(values, _NUMBER_TYPES.get(name, object))
            columns[name] = np.broadcast_to(array, (len(id),))
        return cls(**columns)

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> "Manifest":
        rows = list(records)
        return cls.of(**{name: [row[name] for row in rows] for name in (rows[0] if rows else ["id"])})

    @classmethod
    def join(cls, parts: Sequence["Manifest"]) -> "Manifest":
        return cls(**{f.name: _joined([getattr(part, f.name) for part in parts]) for f in fields(cls)})

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: Array | slice) -> "Manifest":
        ids = self.id[rows]

        def pick(column: Array) -> Array:
            return np.broadcast_to(column[:1], ids.shape) if _is_one_value(column) else column[rows]

        return Manifest(id=ids, **{f.name: pick(getattr(self, f.name)) for f in fields(self) if f.name != "id"})

    @property
    def originals(self) -> Array:
        """A mask of the rows that are not augmented copies."""
        return self.copy == 0

    @property
    def original_of_each(self) -> Array:
        """(rows,): the index of the original that each row is, or follows as a copy."""
        return np.maximum.accumulate(np.where(self.originals, np.arange(len(self)), 0))

    @property
    def ok(self) -> Array:
        """A mask of the rows that have data."""
        if _is_one_value(self.status):
            return np.full(len(self), self.status[0] == OK)
        return self.status == OK

    @property
    def failed(self) -> Array:
        """A mask of the rows that lack data through a fault of their input."""
        return ~self.ok & (self.status != SILENT_WINDOW)

    def has_label(self, class_names: Sequence[str]) -> Array:
        """(rows, classes): whether each class is among the row's labels."""
        cells, cell_of_row = index_names(self.label)
        by_cell = np.zeros((len(cells), len(class_names) + 1), bool)  # the last column takes names that are no class
        sets = [labels_in(cell) for cell in cells]
        owners = np.repeat(np.arange(len(cells)), [len(names) for names in sets])
        by_cell[owners, indices_in(class_names, itertools.chain(*sets))] = True
        return by_cell[cell_of_row, :-1]

    def keys(self) -> list[tuple[str, float]]:
        """What tells the rows apart: the id and the start."""
        return list(zip(self.id.tolist(), np.nan_to_num(self.start).tolist(), strict=True))

    def distinct_ids(self) -> list[str]:
        """The ids, with ``ID@START`` for segments that share one."""
        counts, keys = Counter(self.id.tolist()), self.keys()
        short = [name if counts[name] == 1 else f"{name}@{start:g}" for name, start in keys]
        short_counts = Counter(short)  # six digits do not tell close segments apart after some hours
        return [
            own if short_counts[own] == 1 else f"{name}@{start}" for own, (name, start) in zip(short, keys, strict=True)
        ]

    def failing(self, rows: Array, reason: str | Sequence[str]) -> "Manifest":
        """With ``reason`` as the status of these rows, or with one for each."""
        status = self.status.copy()
        status[rows] = reason
        return replace(self, status=status)

    def canonical_order(self) -> Array:
        """The indices that sort the rows by id, start and copy, so that no result depends on the order of a list."""
        by_time = np.lexsort((self.copy, self.start))
        return by_time[np.argsort(self.id[by_time], kind="stable")]

    def check_labelled(self, source: str) -> None:
        if len(unlabelled := self.id[self.ok & (self.label == "")]):
            raise DataError(
                f"{source}: {counted(len(unlabelled), 'inputs have no label')} ({some(unlabelled, 3)}); "
                "give a folder that holds a folder for each class, or a list with a label column"
            )

    def check_unique(self, source: str) -> None:
        ordered = self[self.canonical_order()]
        starts = np.nan_to_num(ordered.start)
        same = np.flatnonzero((ordered.id[1:] == ordered.id[:-1]) & (starts[1:] == starts[:-1]))
        if len(same):
            raise ApldaError(f"{source}: {ordered.id[same[0]]!r} is listed twice; remove one, or give each its own id")


def labels_in(label: str) -> list[str]:
    """The class names in a row's ``label``."""
    return label.split(LABEL_SEPARATOR) if label else []


def _is_one_value(column: Array) -> bool:
    """Whether a column is a single value that is broadcast to every row."""
    return len(column) > 0 and column.strides[0] == 0


def _joined(columns: Sequence[Array]) -> Array:
    """End to end. Numbers that are one value throughout stay so, and take no memory."""
    filled = [column for column in columns if len(column)]
    are_constants = all(_is_one_value(column) and not column.dtype.hasobject for column in filled)
    if are_constants and len({column[:1].tobytes() for column in filled}) == 1:
        return np.broadcast_to(filled[0][:1], (sum(map(len, filled)),))
    return np.concatenate(columns)


def _composed(texts: Iterable[str]) -> list[str]:
    """One spelling for accented names, which macOS stores decomposed, and one object for each name."""
    texts = list(texts)
    spellings = {text: unicodedata.normalize("NFC", text) for text in set(texts)}
    return [spellings[text] for text in texts]


def index_names(column: Array) -> tuple[tuple[str, ...], Array]:
    """The distinct names, sorted, and each row's index among them."""
    names = tuple(sorted(set(column.tolist())))
    return names, indices_in(names, column.tolist())


def indices_in(names: Sequence[str], wanted: Iterable[str]) -> Array:
    """The index in ``names`` of each wanted name, or -1 if it is not there."""
    indices = {name: index for index, name in enumerate(names)}
    return np.fromiter(map(indices.get, wanted, itertools.repeat(-1)), np.int64)


def group_rows(column: Array) -> dict[str, list[int]]:
    """The rows that hold each value, with the values in the order of their first row."""
    groups: dict[str, list[int]] = {}
    for row, value in enumerate(column.tolist()):
        groups.setdefault(value, []).append(row)
    return groups
