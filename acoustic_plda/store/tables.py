"""Read tables with a header, as CSV, TSV or JSON Lines."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.text import parse_numbers, read_text

SEPARATORS = "\t;|,"  # the comma is last, since it may be a decimal mark
MAX_TITLE_LINES = 50
JSON_SUFFIXES = (".jsonl", ".ndjson")
# A spreadsheet runs text that starts so. Quotes already in front count, so that the escape can be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Table:
    """Text cells by column, and the line of each row."""

    path: Path
    columns: dict[str, list[str]]
    lines: Sequence[int]
    separator: str

    def where(self, row: int) -> str:
        return f"{self.path}:{self.lines[row]}"

    def numbers(self, column: str) -> Array:
        return parse_numbers(
            self.columns[column], lambda row: f"{self.where(row)}, {column}", decimal_comma=self.separator == ";"
        )


def column_name(cell: str) -> str:
    """``' Start Time (s) '`` becomes ``start_time``."""
    name = re.sub(r"[(\[](s|sec|secs|seconds)[)\]]$", "", cell.strip().casefold())
    return "_".join(re.findall(r"[^\W_]+", name))


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def escape(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) else cell


def split_rows(path: Path, text: str, separator: str, *, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row that is neither blank nor a comment, with its line number."""
    lines = itertools.islice((line[0] for line in re.finditer(r".*\n|.+", text)), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and not (cells[0].startswith("# ") and not any(cells[1:])):
                yield skip + reader.line_num, cells
    except csv.Error as error:
        raise ApldaError(f"{path}:{skip + reader.line_num}: {error}; check the quotation marks") from None


def find_separator(
    lines: Sequence[str], fits: Callable[[list[str]], bool] = lambda cells: len(cells) > 1
) -> str | None:
    """The first of SEPARATORS that splits every line into cells that fit.

    csv.Sniffer will not do: it prefers the comma, and so takes the decimal marks of ``1,5;2,5`` for separators.
    """
    for separator in SEPARATORS:
        with suppress(csv.Error):
            if lines and all(fits(_split_line(line, separator)) for line in lines):
                return separator
    return None


def _split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


class Header(NamedTuple):
    """``line_index`` counts from 0. The ``names`` have their aliases resolved."""

    line_index: int
    separator: str
    names: list[str]


def _column_names(cells: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    """An alias stands for a name only where no column has that name itself."""
    names = [column_name(cell) for cell in cells]
    for alias, name in aliases.items():
        if name not in names and alias in names:
            names[names.index(alias)] = name
    return names


def find_header(text: str, required: Collection[str], aliases: Mapping[str, str]) -> Header | None:
    """The first line that names the ``required`` columns."""

    def has_required(cells: list[str]) -> bool:
        return set(required) <= set(_column_names(cells, aliases))

    for index, line in enumerate(text[: 2**22].split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]):
        separator = find_separator([line], lambda cells: len(cells) > 1 and has_required(cells))
        if separator or has_required([line]):  # a table of one column has no separator
            separator = separator or ","
            return Header(index, separator, _column_names(_split_line(line, separator), aliases))
    return None


def read_table(
    path: Path, required: Collection[str], *, aliases: Mapping[str, str] | None = None, strip: bool = True
) -> Table:
    """Read a table whose header, which may follow a title, has the ``required`` columns under any ``aliases``."""
    text = read_text(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        return _read_json_lines(path, text, required)
    header = find_header(text, required, aliases or {})
    if header is None:
        raise ApldaError(
            f"{path} has no header with the columns {', '.join(required)} in its first {MAX_TITLE_LINES} lines; "
            "add one, with commas, semicolons or tabs between its names"
        )
    rows = split_rows(path, text, header.separator, skip=header.line_index)
    header_line, header_cells = next(rows)
    places = {name: place for place, name in enumerate(header.names) if name}
    if len(header_cells) != len(header.names) or len(places) < sum(map(bool, header.names)):
        raise ApldaError(f"{path}:{header_line}: the header repeats or misquotes a name; give each column its own")
    if plain := _split_plainly(text.split("\n", header_line)[header_line:], header.separator, header_cells):
        lines = range(header_line + 1, header_line + 1 + len(plain[0]))
        return Table(path, {name: plain[place] for name, place in places.items()}, lines, header.separator)
    width = max(places.values()) + 1
    body: dict[int, list[str]] = {}
    for line, cells in rows:
        if cells == header_cells:  # as when lists are joined with cat
            continue
        if len(cells) > len(header_cells) and any(cell.strip() for cell in cells[width:]):
            raise ApldaError(
                f"{path}:{line}: {len(cells)} cells under a header of {width}; "
                f"put quotation marks around a value that holds {header.separator!r}"
            )
        body[line] = cells + [""] * (width - len(cells))
    columns = {
        name: [unescape(cells[place].strip() if strip else cells[place]) for cells in body.values()]
        for name, place in places.items()
    }
    return Table(path, columns, list(body), header.separator)


def _split_plainly(body: list[str], separator: str, header: list[str]) -> list[list[str]] | None:
    """The columns, many times sooner, if the rows are even and nothing is quoted, padded, blank or a comment."""
    text = "".join(body).removesuffix("\n")
    if not text.isascii() or any(mark in text for mark in "\"'# \t\v\f\x1c\x1d\x1e\x1f" if mark != separator):
        return None
    if set(map(str.count, text.split("\n"), itertools.repeat(separator))) != {len(header) - 1}:
        return None
    cells = text.replace("\n", separator).split(separator)
    columns = [cells[place :: len(header)] for place in range(len(header))]
    return None if "" in columns[0] or header[0] in columns[0] else columns


def _read_json_lines(path: Path, text: str, required: Collection[str]) -> Table:
    lines, records = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = {column_name(key): value for key, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError):
            raise ApldaError(f"{path}:{number}: {line[:40]!r} is not a JSON object; put one on each line") from None
        if missing := [name for name in required if name not in record]:
            raise ApldaError(f"{path}:{number}: the key {missing[0]} is missing; add it")
        lines.append(number)
        records.append(record)
    names = dict.fromkeys([*(name for record in records for name in record), *required])
    columns = {name: ["" if record.get(name) is None else str(record[name]) for record in records] for name in names}
    return Table(path, columns, lines, ",")


def has_columns(path: Path, columns: Collection[str], *, others: bool = False) -> bool:
    """Whether the file starts with a header of these columns, and perhaps ``others``."""
    with path.open("rb") as file:
        first = file.readline(2**16).decode("utf-8-sig", errors="replace").rstrip("\r\n")
    if first.startswith("{"):
        return all(f'"{name}":' in first for name in columns)
    header = find_header(first, columns, {})
    return header is not None and (others or len(header.names) == len(columns))
