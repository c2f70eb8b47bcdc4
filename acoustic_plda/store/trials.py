"""Trial lists: Kaldi's, VoxCeleb's, NIST's, and tables with ``enroll`` and ``test`` columns."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError, some, warn_or_refuse
from acoustic_plda.store.tables import (
    MAX_TITLE_LINES,
    SEPARATORS,
    column_name,
    find_separator,
    read_table,
    split_rows,
    table_columns,
    unescape,
)
from acoustic_plda.store.text import read_text
from acoustic_plda.store.word_columns import Words, split_words

Columns: TypeAlias = Mapping[str, Sequence[str]]

_TARGETS = {
    **dict.fromkeys(("1", "1.0", "1,0", "1e+00", "target", "tgt", "true", "yes", "y", "same", "genuine"), 1),
    **dict.fromkeys(("0", "0.0", "0,0", "0e+00", "-1", "nontarget", "non-target", "non_target", "non target"), 0),
    **dict.fromkeys(("imp", "impostor", "imposter", "false", "no", "n", "different"), 0),
    "": -1,
}
_ENROLL_NAMES = "enrol enrolment enrollment modelid model_id enroll_id enrol_id enrollment_id enrolment_id model"
_TEST_NAMES = "segmentid segment segment_id test_id testid test_segment"
_TARGET_NAMES = "targettype target_type is_target istarget label key same is_same same_speaker truth match"
TARGET_ALIASES = dict.fromkeys(_TARGET_NAMES.split(), "target")
_ALIASES = dict.fromkeys(_ENROLL_NAMES.split(), "enroll") | dict.fromkeys(_TEST_NAMES.split(), "test") | TARGET_ALIASES
# Only scored trials whose scores are not log-likelihood ratios have this column.
KIND_COLUMN = "score_kind"
_OUR_COLUMNS = ("enroll", "test", "target", "score", "accept", KIND_COLUMN)
_SAMPLE_CHARACTERS = 8192


@dataclass(frozen=True, kw_only=True)
class Trials:
    """``enroll`` and ``test`` (trials,) are indices into the names. ``target`` is 1, 0, or -1 where it is not known."""

    enroll_names: Sequence[str]
    test_names: Sequence[str]
    enroll: Array
    test: Array
    target: Array

    @classmethod
    def of(cls, enroll: Sequence[str], test: Sequence[str], target: Array) -> Self:
        enroll_names, enroll_indices = _numbered(enroll)
        test_names, test_indices = _numbered(test)
        return cls(
            enroll_names=enroll_names, test_names=test_names, enroll=enroll_indices, test=test_indices, target=target
        )

    def spelt_as(self, known: Collection[str]) -> Self:
        """With each name that is not ``known`` as it stands replaced by a known one that it differs little from."""
        if set(self.enroll_names).union(self.test_names).issubset(known):
            return self
        by_loose_form = {_loose_form(name): name for name in known}

        def respelt(names: Sequence[str]) -> list[str]:
            return [name if name in known else by_loose_form.get(_loose_form(name), name.strip()) for name in names]

        return replace(self, enroll_names=respelt(self.enroll_names), test_names=respelt(self.test_names))


def _loose_form(name: str) -> str:
    """Without the padding of a typed list, the backslashes of Windows, or the decomposed accents of macOS."""
    return unicodedata.normalize("NFC", name.strip()).replace("\\", "/")


def _numbered(names: Sequence[str]) -> tuple[list[str], Array]:
    """The distinct names in the order in which they first occur, and each name's index among them."""
    if isinstance(names, Words):
        return names.distinct, names.indices
    index_of: dict[str, int] = defaultdict(itertools.count().__next__)
    indices = np.fromiter(map(index_of.__getitem__, names), np.int64, len(names))
    return list(index_of), indices


def parse_targets(cells: Sequence[str], where: Callable[[int], str]) -> Array:
    distinct, indices = _numbered(cells)
    meanings = [_TARGETS.get(cell.strip().lower()) for cell in distinct]
    if None in meanings:
        row = int(np.argmax(indices == meanings.index(None)))
        raise ApldaError(f"{where(row)}: {cells[row][:40]!r} is not target, nontarget, 1 or 0; fix it")
    return np.array(meanings, np.int8)[indices]


def _rows_by_line(path: Path, text: str) -> dict[int, list[str]]:
    sample = [line for line in text[:_SAMPLE_CHARACTERS].split("\n")[:MAX_TITLE_LINES] if line.strip()]
    if len(text) > _SAMPLE_CHARACTERS and len(sample) > 1:
        sample.pop()  # it may be cut
    separator = find_separator(sample)
    if not separator:
        return {number: words for number, line in enumerate(text.split("\n"), 1) if (words := line.split())}
    rows = {number: [unescape(cell.strip()) for cell in cells] for number, cells in split_rows(path, text, separator)}
    while rows and not any(cells[-1] for cells in rows.values() if cells):  # a spreadsheet's empty last column
        rows = {number: cells[:-1] for number, cells in rows.items() if cells}
    return rows


def _split_columns(path: Path) -> Sequence[Sequence[str]]:
    """The columns of a list that has no header, or one whose names are parted by spaces."""
    text = read_text(path)
    if "#" in text:
        text = re.sub(r"^[ \t]*#.*", "", text, flags=re.MULTILINE)
    is_plain = not any(separator in text for separator in SEPARATORS)
    if is_plain and (columns := split_words(text, max_columns=3)) and len(columns) > 1:
        return columns
    rows = _rows_by_line(path, text)
    if not rows:
        raise ApldaError(f"{path} lists no trials; add a line for each")
    width = len(next(iter(rows.values())))
    for number, cells in rows.items():
        if len(cells) != width or not 2 <= width <= 4:
            raise ApldaError(
                f"{path}:{number}: {len(cells)} fields, where the first line has {width}; write each trial as "
                "'ENROLL TEST [target|nontarget]' or '1|0 ENROLL TEST', with no title above them"
            )
    return [list(column) for column in zip(*rows.values(), strict=True)]


def _named_columns(path: Path, columns: Sequence[Sequence[str]]) -> Columns:
    """By the first line if that is a header, and otherwise by the order of Kaldi or of VoxCeleb."""
    names = [_ALIASES.get(name := column_name(column[0]), name) for column in columns]
    if {"enroll", "test"} <= set(names):
        return {name: column[1:] for name, column in zip(names, columns, strict=True)}
    if len(columns) == 2:
        return dict(zip(("enroll", "test"), columns, strict=True))
    if len(columns) > 3:
        raise ApldaError(f"{path} has {len(columns)} fields on each line; add a header that names enroll and test")
    first, last = columns[0], columns[2]
    if {*_numbered(first)[0], *_numbered(last)[0]} <= {"0", "1"}:
        raise ApldaError(f"{path}: the first or the last field may be the target; add the header enroll,test,target")
    is_voxceleb = first[0].lower() in _TARGETS and any(cell.lower() not in _TARGETS for cell in last[:100])
    return dict(
        zip(("target", "enroll", "test") if is_voxceleb else ("enroll", "test", "target"), columns, strict=True)
    )


def _with_sides(path: Path, columns: Columns, known: Collection[str]) -> Columns:
    """NIST's lists give the side of a call. It becomes part of the test's name, where an input has such a name."""
    others = {name: cells for name, cells in columns.items() if name != "side"}
    pairs = list(zip(columns["test"], (side.strip().upper() for side in columns["side"]), strict=True))
    names = {(test, side): f"{test.strip()}#{side}" for test, side in dict.fromkeys(pairs)}
    plain = [pair for pair, name in names.items() if name not in known]
    if both := [test for test, n_sides in Counter(test for test, _ in plain).items() if n_sides > 1 and test in known]:
        raise ApldaError(
            f"{path} tests both sides of {both[0]!r}, which is one input; "
            "give the audio as a list with a row for each channel, A and B"
        )
    names |= {pair: pair[0] for pair in plain}
    # The side is always a where the audio has been split by channel. Any other is reported as not used.
    is_used = all(side in ("A", "") for _, side in plain)
    return {**(others if is_used else columns), "test": [names[pair] for pair in pairs]}


def read_trials(path: Path, *, known: Collection[str] = (), strict: bool = False) -> Trials:
    """Names are spelt as the ``known`` ones are. With ``strict``, a column that is not used is an error."""
    columns: Columns
    if table_columns(path, ["enroll", "test"], _ALIASES):
        table = read_table(path, ["enroll", "test"], aliases=_ALIASES, strip=False)
        if table.lines and not table.columns["test"][-1].strip():  # a row that has a test is a trial, by any name
            table = table.without_totals(strict=strict)
        columns, where = table.columns, table.where
    else:
        columns = _named_columns(path, _split_columns(path))

        def where(row: int) -> str:
            return f"{path}, trial {row + 1}"

    if not columns["enroll"]:
        raise ApldaError(f"{path} lists no trials; add a row for each")
    if "side" in columns:
        columns = _with_sides(path, columns, known)
    if unused := [name for name, cells in columns.items() if name not in _OUR_COLUMNS and any(cells)]:
        message = f"{path}: the columns {some(unused, 10)} are not used; a trial list has enroll, test and target"
        warn_or_refuse(message, remedy="remove or rename them", strict=strict)
    target = np.full(len(columns["test"]), -1, np.int8)
    if "target" in columns:
        target = parse_targets(columns["target"], where)
    return Trials.of(columns["enroll"], columns["test"], target).spelt_as(known)
