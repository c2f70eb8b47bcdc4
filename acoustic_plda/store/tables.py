"""Read tables with a header, as CSV, TSV or JSON Lines."""

import csv
import itertools
import json
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError, UsageError, suggest, warn_or_refuse
from acoustic_plda.store.text import decoded, parse_numbers

SEPARATORS = "\t;|,"  # the comma is last, since it may be a decimal mark
MAX_TITLE_LINES = 50
JSON_SUFFIXES = (".jsonl", ".ndjson")
_SUMMARY_WORDS = "total totals grand_total subtotal sum mean average avg median std count min max".split()
_IS_WORD = re.compile(r"(?!=).*[^\d\s.,eE+\N{MINUS SIGN}-]", re.DOTALL)  # neither a number nor a formula
_REMARKS = ("# ", "```")  # a comment, or the fence around a pasted table
_PART_BYTES = 2**20
_HEAD_CHARACTERS = 2**22  # in which the header must lie
# A spreadsheet runs text that starts so. Quotes already in front count, so that the escape can be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Table:
    """Text cells by column, and the line of each row. ``titles`` has each column's name as it was typed."""

    path: Path
    columns: dict[str, list[str]]
    lines: Sequence[int]
    separator: str
    titles: Mapping[str, str]

    @property
    def typed_names(self) -> set[str]:
        """The columns' names before any alias."""
        return set(map(column_name, self.titles.values()))

    def column_titled(self, title: str) -> str:
        """The name of a column that a user has asked for."""
        for name, typed in self.titles.items():
            if column_name(title) in (name, column_name(typed)):
                return name
        raise UsageError(f"{self.path} has no column {title}; {suggest(title, self.titles.values())}")

    def where(self, row: int) -> str:
        return f"{self.path}:{self.lines[row]}"

    def numbers(self, column: str) -> Array:
        return parse_numbers(
            self.columns[column], lambda row: f"{self.where(row)}, {column}", decimal_comma=self.separator == ";"
        )

    def without_totals(self, *, strict: bool) -> Self:
        """Without the last rows, if they are a spreadsheet's totals or means."""
        n_rows, words = len(self.lines), []
        while n_rows > 1 and (word := self._summary_word(n_rows - 1)):
            n_rows -= 1
            words.append(word)
        if list(map(column_name, words)) in ([], ["max"], ["min"]):  # alone, these are likelier to be people
            return self
        for row, word in enumerate(reversed(words), n_rows):
            message = f"{self.where(row)}: the row {word!r} sums up the others, and is left out"
            warn_or_refuse(message, remedy="remove it", strict=strict)
        columns = {name: cells[:n_rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[:n_rows])

    def _summary_word(self, row: int) -> str | None:
        """A word such as Total, if it is the row's only text, and is no class that other rows have too."""
        texts = [(cells, cells[row]) for cells in self.columns.values() if _IS_WORD.match(cells[row])]
        is_summary = all(
            column_name(re.sub(r"\(.*\)$", "", word)) in _SUMMARY_WORDS and cells.count(word) == 1
            for cells, word in texts
        )
        return texts[0][1] if texts and is_summary else None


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
            if any(cell.strip() for cell in cells) and not (cells[0].startswith(_REMARKS) and not any(cells[1:])):
                yield skip + reader.line_num, cells
    except csv.Error as error:
        raise ApldaError(f"{path}:{skip + reader.line_num}: {error}; check the quotation marks") from None


def split_tabs(line: str) -> list[str]:
    """For tools that quote nothing. A spreadsheet that has saved their file may have quoted whole cells."""
    cells = [cell.strip() for cell in line.split("\t")]
    return [cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell for cell in cells]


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

    for index, line in enumerate(text[:_HEAD_CHARACTERS].split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]):
        separator = find_separator([line], lambda cells: len(cells) > 1 and has_required(cells))
        if separator or has_required([line]):  # a table of one column has no separator
            separator = separator or ","
            return Header(index, separator, _column_names(_split_line(line, separator), aliases))
    return None


def _with_line_feeds(text: str) -> str:
    """Make every line ending a line feed, but for those within quotation marks, which belong to a value."""
    if "\r" not in text:
        return text
    if '"' not in text or text.count("\r\n") == text.count("\r") == text.count("\n"):  # only the file's own endings
        return text.replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(r'("[^"]*")|\r\n?', lambda match: match[1] or "\n", text)


def _is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES or bool(re.match(r'\s*(\[\s*)?\{\s*"', text[:4096]))


def table_columns(path: Path, required: Collection[str], aliases: Mapping[str, str]) -> list[str] | None:
    """The names of a table's columns, or None if it has not got the ``required`` ones."""
    text = _with_line_feeds(decoded(path, path.read_bytes()))
    if _is_json(path, text):
        names = next((_column_names(record, aliases) for _, record in _json_records(path, text)), [])
        return names if set(required) <= set(names) else None
    header = find_header(text, required, aliases)
    return header.names if header else None


def read_table(
    path: Path,
    required: Collection[str],
    *,
    aliases: Mapping[str, str] | None = None,
    strip: bool = True,
    quoted_tabs: bool = True,
) -> Table:
    """Read a table whose header, which may follow a title, has the ``required`` columns under any ``aliases``.

    Without ``quoted_tabs``, a quotation mark in a table with tabs is part of its cell.
    """
    text = decoded(path, path.read_bytes())
    return parse_table(path, text, required, aliases=aliases, strip=strip, quoted_tabs=quoted_tabs)


def read_table_in_parts(path: Path, required: Collection[str], *, strip: bool = True) -> Iterator[Table]:
    """Read a table some rows at a time, since all its cells at once take ten times the file's size."""
    with path.open("rb") as file:
        first_line = file.readline(_PART_BYTES)
        is_long = first_line.endswith(b"\n") and path.stat().st_size > _PART_BYTES
        if (
            not is_long
            or _is_json(path, first_line.decode("utf-8-sig", "replace"))
            or not set(required) <= set(first_line_names(path))
        ):
            yield read_table(path, required, strip=strip)
            return
        n_lines_before = 0
        while lines := file.read(_PART_BYTES) + file.readline():
            while lines.count(b'"') % 2 and (more := file.read(len(lines)) + file.readline()):  # a cell goes on
                lines += more
            try:
                part = parse_table(path, decoded(path, first_line + lines), required, strip=strip)
            except ApldaError:
                read_table(path, required, strip=strip)  # whose message has the place in the whole file
                raise
            yield replace(part, lines=[line + n_lines_before for line in part.lines])
            n_lines_before += lines.count(b"\n")


def parse_table(
    path: Path,
    text: str,
    required: Collection[str],
    *,
    aliases: Mapping[str, str] | None = None,
    strip: bool = True,
    quoted_tabs: bool = True,
) -> Table:
    """Do what ``read_table`` does, for the ``text`` of the file at ``path``."""
    text = _with_line_feeds(text)
    if _is_json(path, text):
        return _read_json(path, text, required, aliases or {})
    header = find_header(text, required, aliases or {})
    if header is None:
        raise ApldaError(
            f"{path} has no header with the columns {', '.join(required)} in its first {MAX_TITLE_LINES} lines; "
            "add one, with commas, semicolons or tabs between its names"
        )
    rows = split_rows(path, text, header.separator, skip=header.line_index)
    if header.separator == "\t" and not quoted_tabs:
        numbered = itertools.islice(enumerate(text.split("\n"), 1), header.line_index, None)
        rows = ((number, split_tabs(line)) for number, line in numbered if line.strip())
    header_line, header_cells = next(rows)
    places = {name: place for place, name in enumerate(header.names) if name}
    if len(header_cells) != len(header.names) or len(places) < sum(map(bool, header.names)):
        raise ApldaError(f"{path}:{header_line}: the header repeats or misquotes a name; give each column its own")
    titles = {name: header_cells[place].strip() for name, place in places.items()}
    after_header = "".join(text.split("\n", header_line)[header_line:])
    if plain := _split_plainly(after_header, header.separator, header_cells):
        lines = range(header_line + 1, header_line + 1 + len(plain[0]))
        return Table(path, {name: plain[place] for name, place in places.items()}, lines, header.separator, titles)
    width = max(places.values()) + 1
    last_unended_line = text.count("\n") + 1
    body: dict[int, list[str]] = {}
    for line, cells in rows:
        if cells == header_cells:  # as when lists are joined with cat
            continue
        if len(cells) > len(header_cells) and any(cell.strip() for cell in cells[width:]):
            raise ApldaError(
                f"{path}:{line}: {len(cells)} cells under a header of {width}; "
                f"put quotation marks around a value that holds {header.separator!r}"
            )
        if len(cells) < width and line == last_unended_line and "score" in places:  # people type no scores
            raise ApldaError(
                f"{path}:{line}: the file ends within this row, after {len(cells)} of {width} cells; "
                "run the command that wrote it again, or remove the row"
            )
        body[line] = cells if len(cells) >= width else cells + [""] * (width - len(cells))
    columns = {name: list(map(operator.itemgetter(place), body.values())) for name, place in places.items()}
    if strip:
        columns = {name: list(map(str.strip, cells)) for name, cells in columns.items()}
    if "'" in text:
        columns = {name: list(map(unescape, cells)) for name, cells in columns.items()}
    return Table(path, columns, list(body), header.separator, titles)


def _split_plainly(body: str, separator: str, header: list[str]) -> list[list[str]] | None:
    """The columns, many times sooner, if the rows are even and nothing is quoted, padded, blank or a comment."""
    text = body.removesuffix("\n")
    if not text.isascii() or any(mark in text for mark in "\"'#` \t\v\f\x1c\x1d\x1e\x1f" if mark != separator):
        return None
    if set(map(str.count, text.split("\n"), itertools.repeat(separator))) != {len(header) - 1}:
        return None
    cells = text.replace("\n", separator).split(separator)
    columns = [cells[place :: len(header)] for place in range(len(header))]
    may_have_blank_rows, may_repeat_header = "" in columns[0], header[0] in columns[0]
    return None if may_have_blank_rows or may_repeat_header else columns


def _json_records(path: Path, text: str) -> Iterator[tuple[int, dict[str, object]]]:
    """The objects of JSON Lines, each with its line; or those of one JSON array, each with its number."""
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        records = value if is_array and isinstance(value, list) else [value]
        if not all(isinstance(record, dict) for record in records):
            raise ApldaError(f"{path}:{number}: {line[:40]!r} is not a JSON object; put one on each line")
        yield from enumerate(records, number)


def _read_json(path: Path, text: str, required: Collection[str], aliases: Mapping[str, str]) -> Table:
    names_of = cache(lambda keys: _column_names(keys, aliases))  # each record may spell its keys in its own way
    lines, records, titles = [], [], dict[str, str]()
    for number, typed in _json_records(path, text):
        record = dict(zip(names_of(tuple(typed)), typed.values(), strict=True))
        if missing := [name for name in required if name not in record]:
            raise ApldaError(f"{path}:{number}: the key {missing[0]} is missing; add it")
        lines.append(number)
        records.append(record)
        titles.update(zip(record, typed, strict=True))
    names = dict.fromkeys([*(name for record in records for name in record), *required])
    columns = {name: ["" if record.get(name) is None else str(record[name]) for record in records] for name in names}
    return Table(path, columns, lines, ",", titles)


def first_line_names(path: Path) -> list[str]:
    """The names in the first line of what may be a table that we wrote. Nothing else is read, and any bytes will do."""
    with path.open("rb") as file:
        first = file.readline(2**20).decode("utf-8-sig", errors="replace").rstrip("\r\n")
    with suppress(ValueError, RecursionError):
        if first.startswith(("{", "[{")):
            return list(json.loads(first.strip("[],")))
    separator = find_separator([first])
    return [name for name in _column_names(_split_line(first, separator), {}) if name] if separator else []
