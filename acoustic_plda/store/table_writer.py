"""Write tables as CSV, TSV or JSON Lines."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.store.tables import JSON_SUFFIXES, escape

Cell: TypeAlias = str | int | float | None  # None and NaN are empty cells

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^[ #]')


@dataclass(frozen=True)
class TableWriter:
    """Formats a table with these column ``names``, in the format that a file's ``suffix`` stands for."""

    suffix: str
    names: Sequence[str]

    @property
    def _is_json(self) -> bool:
        return self.suffix.lower() in JSON_SUFFIXES

    def header(self) -> bytes:
        return b"" if self._is_json else self.rows([self.names])

    def rows(self, rows: Iterable[Sequence[Cell]]) -> bytes:
        columns = [self.formatted(column) for column in zip(*rows, strict=True)]
        return self.lines(dict(zip(self.names, columns, strict=True))) if columns else b""

    def lines(self, cells: Mapping[str, Array]) -> bytes:
        """From the formatted cells of each column. A caller whose values repeat can then format each only once."""
        grid = np.column_stack([cells[name] for name in self.names])
        if self._is_json:
            line = "{" + ", ".join(json.dumps(name).replace("%", "%%") + ": %s" for name in self.names) + "}\n"
        else:
            line = ("\t" if self.suffix.lower() == ".tsv" else ",").join(["%s"] * len(self.names)) + "\n"
        return (line * len(grid) % tuple(grid.ravel().tolist())).encode()

    def formatted(self, values: Iterable[Cell]) -> Array:
        """(values,) strings."""
        return np.array([self._cell(value) for value in values], object)

    def decimals(self, numbers: Array, *, places: int) -> Array:
        """As ``formatted``, but with a fixed number of places, which takes a fraction of the time."""
        text = f"%.{places}f " * len(numbers) % tuple(numbers.tolist())
        cells = np.array(text.split(), object)
        cells[np.isnan(numbers)] = self._cell(None)
        return cells

    def _cell(self, value: Cell) -> str:
        if isinstance(value, float):
            value = None if value != value else round(value, 8)
        if self._is_json:
            return json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str):
            return "" if value is None else str(value)
        text = escape(value)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
