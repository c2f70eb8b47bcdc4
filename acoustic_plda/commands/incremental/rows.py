"""The rows of score, detect and diarize as the bytes of their files, and back."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from acoustic_plda.commands.outputs import refuse_added_columns, write_with_checksum, writing
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.errors import ApldaError
from acoustic_plda.ledger.record import Entry
from acoustic_plda.spans import Span
from acoustic_plda.store.table_writer import EMPTY_ARRAY, TableWriter
from acoustic_plda.store.tables import first_line_names, parse_table
from acoustic_plda.store.text import decoded
from acoustic_plda.store.timeline_files import rttm_lines
from acoustic_plda.tasks.score import ScoreRow
from acoustic_plda.tasks.timeline import TimelineRow

Row = TypeVar("Row", ScoreRow, TimelineRow)

_NUMBER_COLUMNS = ("start", "end", "score", "probability")


class RowFormat(Protocol[Row]):
    """How a file holds rows. Its ``body`` is the lines of all its recordings, end to end."""

    columns: Sequence[str]

    def lines_of(self, rows: Sequence[Row], entry: Entry) -> bytes:
        """Format the rows of one recording."""

    def rows_in(self, name: str, lines: bytes) -> list[Row]:
        """Read back what ``lines_of`` gave for the recording with this id."""

    def content_of(self, lines: Sequence[bytes]) -> bytes:
        """Make the whole file from the lines of each recording."""

    def body_of(self, content: bytes) -> bytes:
        """Undo ``content_of``."""

    def read_edited(self, content: bytes, *, force: bool) -> dict[str, list[Row]]:
        """Read a file that another program may have saved, or that may end within a row, and give its rows by id."""

    def write(self, content: bytes) -> None:
        """Put the file in place."""


class TableRows(Generic[Row]):
    """The RowFormat of CSV, TSV, JSON Lines and JSON. Without a ``path``, it is CSV on standard output."""

    def __init__(self, path: Path | None, row_type: type[Row]) -> None:
        self.columns: Sequence[str] = row_type._fields
        self._path = path
        self._row_type: type[Row] = row_type
        self._required = self.columns[: self.columns.index("model") + 1]
        self._writer = TableWriter(path.suffix if path else ".csv", self.columns)
        self._is_array = self._writer.suffix.lower() == ".json"

    def lines_of(self, rows: Sequence[Row], entry: Entry) -> bytes:
        return self._writer.rows(rows)

    def rows_in(self, name: str, lines: bytes) -> list[Row]:
        return self._parse(self._writer.header() + lines, force=True) if lines else []

    def content_of(self, lines: Sequence[bytes]) -> bytes:
        return b"".join(self._writer.framed([b"".join(lines)]))

    def body_of(self, content: bytes) -> bytes:
        if not self._is_array:
            return content.removeprefix(self._writer.header())
        return b"" if content == EMPTY_ARRAY else content[1:-2].replace(b",\n", b"\n") + b"\n"

    def read_edited(self, content: bytes, *, force: bool) -> dict[str, list[Row]]:
        rows_by_id: dict[str, list[Row]] = {}
        if self._path and set(self._required) <= set(first_line_names(self._path)):
            for row in self._parse_whole_rows(content, force=force):
                rows_by_id.setdefault(row.id, []).append(row)
        return rows_by_id

    def write(self, content: bytes) -> None:
        with writing(self._path) as file:
            file.write(content)

    def _parse_whole_rows(self, content: bytes, *, force: bool) -> list[Row]:
        """Parse a file, without its last row if the file ends within that."""
        is_whole = content.rstrip().endswith(b"]") if self._is_array else content.endswith((b"\n", b"\r"))
        if not is_whole and self._is_array:  # what is left of it has an object on each line
            content = content.removeprefix(b"[").replace(b",\n", b"\n").removesuffix(b",")
        if not is_whole:
            try:
                self._parse(content, force=True)
            except ApldaError:
                content = content[: self._start_of_last_row(content)]
        return self._parse(content, force=force)

    def _start_of_last_row(self, content: bytes) -> int:
        """Pass over the line breaks within a quoted cell, which a file's name may hold."""
        start = content.rfind(b"\n") + 1
        is_json = self._writer.suffix.lower().startswith(".json")
        while start and not is_json and content.count(b'"', 0, start) % 2:
            start = content.rfind(b"\n", 0, start - 1) + 1
        return start

    def _parse(self, content: bytes, *, force: bool) -> list[Row]:
        path = self._path or Path("stdout")
        table = parse_table(path, decoded(path, content), self._required, strip=False)
        if not force:  # in JSON Lines, any row may have gained a key
            refuse_added_columns(path, table.columns, self.columns)
        cells: dict[str, Sequence[Any]] = {"warning": [""] * len(table.lines), **table.columns}
        cells |= {name: table.numbers(name).tolist() for name in _NUMBER_COLUMNS}
        if "rank" in self.columns:
            cells["rank"] = np.nan_to_num(table.numbers("rank"), nan=1).astype(int).tolist()
        return [self._row_type(*values) for values in zip(*(cells[name] for name in self.columns), strict=True)]


class RttmRows:
    """The RowFormat of RTTM, which has no scores and no row for a failure. ``ids`` are by each recording's name."""

    columns: Sequence[str] = TimelineRow._fields

    def __init__(self, path: Path, ids: Mapping[str, str]) -> None:
        self._path = path
        self._ids = ids

    def lines_of(self, rows: Sequence[TimelineRow], entry: Entry) -> bytes:
        spans = [Span(row.start, row.end, row.predicted) for row in rows if row.status == OK]
        return "".join(rttm_lines(entry.rttm_name, spans, channel=max(entry.channel, 0) + 1)).encode()

    def rows_in(self, name: str, lines: bytes) -> list[TimelineRow]:
        return [self._row(name, line.split()) for line in lines.decode().split("\n") if line]

    def content_of(self, lines: Sequence[bytes]) -> bytes:
        return b"".join(lines)

    def body_of(self, content: bytes) -> bytes:
        return content

    def read_edited(self, content: bytes, *, force: bool) -> dict[str, list[TimelineRow]]:
        whole_lines = content if content.rstrip().endswith(b"<NA> <NA>") else content[: content.rfind(b"\n") + 1]
        rows_by_id: dict[str, list[TimelineRow]] = {}
        for number, line in enumerate(re.split(r"\r\n?|\n", decoded(self._path, whole_lines)), 1):
            if cells := line.split():
                try:
                    row = self._row(self._ids.get(cells[1], cells[1]), cells)
                except (ValueError, IndexError):
                    raise ApldaError(f"{self._path}:{number}: {line[:80]!r} is no turn; mend or remove it") from None
                rows_by_id.setdefault(row.id, []).append(row)
        return rows_by_id

    def write(self, content: bytes) -> None:
        write_with_checksum(self._path, [content])

    @staticmethod
    def _row(name: str, cells: Sequence[str]) -> TimelineRow:
        start = float(cells[3])
        length = float(cells[4])
        return TimelineRow(name, start, round(start + length, 6), cells[7], math.nan, math.nan, OK, model="")
