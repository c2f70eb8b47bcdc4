"""The manifest: what is known about each recording or vector, whatever list or layout it came from."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError

OK, UNKNOWN = "ok", "unknown"
SILENT_WINDOW = "silent: this window has no sound"  # no prediction, and no fault of the input
NAMED_COLUMNS = ("label", "session", "fold", "split", "status")  # text with few distinct values
_DEFAULTS = dict.fromkeys(("id", "path", *NAMED_COLUMNS), "") | {
    "status": OK,
    "start": math.nan,
    "end": math.nan,
    "copy": 0,
}


@dataclass(frozen=True, eq=False)
class Manifest:
    """Columns of equal length. Missing text is empty, and a missing time is NaN.

    ``split`` is the part of a corpus that a row belongs to, such as ``train`` or ``test``.
    ``status`` is ``ok`` or the reason that a row has no data. ``copy`` numbers a row's augmented copies from 1.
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

    @classmethod
    def of(cls, id: Sequence[str] | Array, **columns: Any) -> "Manifest":
        """Columns that are left out take their defaults, and no memory."""
        built = {}
        for name, default in _DEFAULTS.items():
            values = id if name == "id" else columns.get(name, default)
            if name in ("label", "session") and not isinstance(values, str):
                values = _composed(values)
            dtype: Any = object if isinstance(default, str) else np.int32 if name == "copy" else float
            if isinstance(getattr(values, "dtype", None), np.dtypes.StringDType):  # a quarter of the memory
                dtype = np.dtypes.StringDType()
            built[name] = np.broadcast_to(np.asarray(values, dtype), (len(id),))
        return cls(**built)

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> "Manifest":
        rows = list(records)
        return cls.of(**{name: [row[name] for row in rows] for name in (rows[0] if rows else ["id"])})

    @classmethod
    def join(cls, parts: Sequence["Manifest"]) -> "Manifest":
        return cls(**{f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)})

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: Array | slice) -> "Manifest":
        ids = self.id[rows]

        def pick(column: Array) -> Array:
            constant = len(column) and not column.strides[0]
            return np.broadcast_to(column[:1], ids.shape) if constant else column[rows]

        return Manifest(id=ids, **{f.name: pick(getattr(self, f.name)) for f in fields(self) if f.name != "id"})

    @property
    def ok(self) -> Array:
        if len(self) and not self.status.strides[0]:
            return np.full(len(self), self.status[0] == OK)
        return self.status == OK

    @property
    def failed(self) -> Array:
        return ~self.ok & (self.status != SILENT_WINDOW)

    def keys(self) -> list[tuple[str, float]]:
        """What tells the rows apart: the id and the start."""
        return list(zip(self.id.tolist(), np.nan_to_num(self.start).tolist(), strict=True))

    def failing(self, rows: Array, reason: str) -> "Manifest":
        status = self.status.copy()
        status[rows] = reason
        return replace(self, status=status)

    def canonical_order(self) -> Array:
        """By id, start and copy, so that results do not depend on the order of a list."""
        by_time = np.lexsort((self.copy, self.start))
        return by_time[np.argsort(self.id[by_time], kind="stable")]

    def check_unique(self, source: str) -> None:
        ordered = self[self.canonical_order()]
        starts = np.nan_to_num(ordered.start)
        same = np.flatnonzero((ordered.id[1:] == ordered.id[:-1]) & (starts[1:] == starts[:-1]))
        if len(same):
            raise ApldaError(f"{source}: {ordered.id[same[0]]!r} is listed twice; remove one, or give each its own id")


def _composed(texts: Iterable[str]) -> list[str]:
    """One spelling for accented names, which macOS stores decomposed, and one object for each name."""
    texts = list(texts)
    spellings = {text: unicodedata.normalize("NFC", text) for text in set(texts)}
    return [spellings[text] for text in texts]


def number_names(column: Array) -> tuple[tuple[str, ...], Array]:
    """The distinct names, sorted, and each row's place among them."""
    names = tuple(sorted(set(column.tolist())))
    return names, numbers_of(column, names)


def numbers_of(column: Array, names: Sequence[str]) -> Array:
    """Each row's place among ``names``, or -1."""
    places = {name: place for place, name in enumerate(names)}
    return np.fromiter(map(places.get, column.tolist(), itertools.repeat(-1)), np.int64, len(column))
