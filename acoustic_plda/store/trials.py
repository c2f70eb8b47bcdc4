"""Trial lists: Kaldi's, VoxCeleb's, and tables with ``enroll`` and ``test`` columns."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.tables import (
    MAX_TITLE_LINES,
    SEPARATORS,
    find_header,
    find_separator,
    read_table,
    split_rows,
    unescape,
)
from acoustic_plda.store.text import read_text

_TARGETS = {
    **dict.fromkeys(("1", "1.0", "1e+00", "target", "tgt", "true", "yes"), 1),
    **dict.fromkeys(("0", "0.0", "0e+00", "nontarget", "non-target", "imp", "impostor", "false", "no"), 0),
    "": -1,
}
_ALIASES = {"enrol": "enroll", "enrolment": "enroll", "enrollment": "enroll", "modelid": "enroll", "segmentid": "test"}
_ALIASES |= dict.fromkeys(("label", "targettype"), "target")


@dataclass(frozen=True)
class Trials:
    """Each trial's places among the names. ``target`` is 1, 0, or -1 where the list does not say."""

    enroll_names: Sequence[str]
    test_names: Sequence[str]
    enroll: Array
    test: Array
    target: Array

    @classmethod
    def of(cls, enroll: Sequence[str], test: Sequence[str], target: Array) -> "Trials":
        (enroll_names, enroll_places), (test_names, test_places) = _numbered(enroll), _numbered(test)
        return cls(enroll_names, test_names, enroll_places, test_places, target)


def _numbered(names: Sequence[str]) -> tuple[list[str], Array]:
    places: dict[str, int] = defaultdict(itertools.count().__next__)
    numbers = np.fromiter(map(places.__getitem__, names), np.int64, len(names))
    return [unicodedata.normalize("NFC", name).replace("\\", "/") for name in places], numbers


def parse_targets(cells: Sequence[str], where: Callable[[int], str]) -> Array:
    meanings = {cell: _TARGETS.get(cell.lower()) for cell in set(cells)}
    if unknown := [cells.index(cell) for cell, meaning in meanings.items() if meaning is None]:
        raise ApldaError(
            f"{where(min(unknown))}: {cells[min(unknown)][:40]!r} is not target, nontarget, 1 or 0; fix it"
        )
    return np.fromiter(map(meanings.__getitem__, cells), np.int8, len(cells))


def _bare_columns(path: Path, text: str) -> list[list[str]]:
    """The columns of a list with no header."""
    text = re.sub(r"^[ \t]*#.*", "", text, flags=re.MULTILINE) if "#" in text else text
    for width in (2, 3):  # the usual list needs no count of each line's fields
        if re.fullmatch(rf"(?:[!-~]++(?: [!-~]++){{{width - 1}}}\n)++", text) and not any(
            m in text for m in SEPARATORS
        ):
            cells = text.split()
            return [cells[place::width] for place in range(width)]
    sample = [line for line in text[:8192].split("\n")[:MAX_TITLE_LINES] if line.strip()]
    sample = sample[: -1 if len(text) > 8192 and len(sample) > 1 else None]
    separator = find_separator(sample)
    if separator:
        rows = [(n, [unescape(c.strip()) for c in cells]) for n, cells in split_rows(path, text, separator)]
        while rows and not any(cells[-1] for _, cells in rows):
            rows = [(n, cells[:-1]) for n, cells in rows]
        widths, cells = [len(row) for _, row in rows], [cell for _, row in rows for cell in row]
        numbers: Sequence[int] = [n for n, _ in rows]
    else:
        widths, cells = list(map(len, map(str.split, text.split("\n")))), text.split()
        numbers = range(1, len(widths) + 1)
    width = next(filter(None, widths), 0)
    if not width:
        raise ApldaError(f"{path} lists no trials; add a line for each")
    if width not in (2, 3) or not set(widths) <= {0, width}:
        line, found = next(
            (n, w) for n, w in zip(numbers, widths, strict=True) if w and (w != width or w not in (2, 3))
        )
        raise ApldaError(
            f"{path}:{line}: {found} fields, where the first line has {width}; write each trial as "
            "'ENROLL TEST [target|nontarget]' or '1|0 ENROLL TEST', with no title above them"
        )
    return [cells[place::width] for place in range(width)]


def read_trials(path: Path) -> Trials:
    text = read_text(path)
    if path.suffix.lower() == ".jsonl" or find_header(text[:8192], ["enroll", "test"], _ALIASES):
        table = read_table(path, ["enroll", "test"], aliases=_ALIASES)
        if not table.lines:
            raise ApldaError(f"{path} lists no trials; add a row for each")
        targets = parse_targets(table.columns.get("target", [""] * len(table.lines)), table.where)
        return Trials.of(table.columns["enroll"], table.columns["test"], targets)
    columns = _bare_columns(path, text)
    if [column[0].lower() for column in columns[:2]] in (["enroll", "test"], ["enrol", "test"]):
        columns = [column[1:] for column in columns]
    if len(columns) == 2:
        return Trials.of(columns[0], columns[1], np.full(len(columns[0]), -1, np.int8))
    if all(cell in ("0", "1") for place in (0, 2) for cell in columns[place]):
        raise ApldaError(f"{path}: the first or the last field may be the target; add the header enroll,test,target")
    label_first = columns[0][0] in ("0", "1") and any(cell.lower() not in _TARGETS for cell in columns[2][:100])
    enroll, test, words = itertools.islice(itertools.cycle(columns), label_first, label_first + 3)
    return Trials.of(enroll, test, parse_targets(words, lambda row: f"{path}, trial {row + 1}"))
