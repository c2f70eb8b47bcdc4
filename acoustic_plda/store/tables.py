"""Tables with a header, as CSV, TSV or JSON Lines."""

import csv
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.text import parse_numbers, read_text

SEPARATORS = ",\t;|"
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


def find_header(text: str, required: Collection[str], aliases: Mapping[str, str]) -> tuple[int, str, list[str]] | None:
    for number, line in enumerate(text[: 2**22].split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]):
        found = []
        for separator in SEPARATORS:
            names = [column_name(cell) for cell in line.split(separator)]
            for alias, name in aliases.items():
                if name not in names and alias in names:
                    names[names.index(alias)] = name
            if all(name in names for name in required):
                found.append((number, separator, names))
        if found:
            return max(found, key=lambda header: len(header[2]))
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
    number, separator, _ = header
    rows = split_rows(path, text, separator, skip=number)
    typed = next(rows)[1]
    # Split again by the rules of CSV, since a quoted name may hold the separator.
    header = find_header("\t".join(cell.replace("\t", " ") for cell in typed), required, aliases or {})
    names = header[2] if header and len(header[2]) == len(typed) else []
    if not names or len(set(filter(None, names))) < len(list(filter(None, names))):
        raise ApldaError(f"{path}:{number + 1}: the header repeats or misquotes a name; give each column its own")
    if plain := _split_plainly(text.split("\n", number + 1)[number + 1 :], separator, typed):
        columns = {name: cells for name, cells in zip(names, plain, strict=True) if name}
        return Table(path, columns, range(number + 2, number + 2 + len(plain[0])), separator)
    width = max(place for place, name in enumerate(names) if name) + 1
    lines, body = [], []
    for line, cells in rows:
        if cells == typed:  # as when lists are joined with cat
            continue
        if len(cells) > len(names) and any(cell.strip() for cell in cells[width:]):
            raise ApldaError(
                f"{path}:{line}: {len(cells)} cells under a header of {width}; "
                f"put quotation marks around a value that holds {separator!r}"
            )
        lines.append(line)
        body.append(cells + [""] * (width - len(cells)))
    columns = {
        name: [unescape(cells[place].strip() if strip else cells[place]) for cells in body]
        for place, name in enumerate(names)
        if name
    }
    return Table(path, columns, lines, separator)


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
        first = file.readline(2**16).decode("utf-8-sig", errors="replace")
    if first.startswith("{"):
        return all(f'"{name}":' in first for name in columns)
    header = find_header(first, columns, {})
    return header is not None and (others or len(header[2]) == len(columns))


def _cell(value: Any) -> Any:
    return None if value != value else round(value, 8) if isinstance(value, float) else value


def format_rows(suffix: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], *, header: bool) -> bytes:
    """Rows in the format that a file's suffix names. None and NaN are empty cells."""
    if suffix.lower() in JSON_SUFFIXES:
        records = (dict(zip(columns, map(_cell, row), strict=True)) for row in rows)
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()
    separator = "\t" if suffix.lower() == ".tsv" else ","
    lines = itertools.chain([columns] if header else [], rows)
    return "".join(separator.join([format_cell(value) for value in row]) + "\n" for row in lines).encode()


_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^[ #]')


def format_cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if (number := _cell(value)) is None else str(number)
    text = escape(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
