"""Annotations with no header, one to a line: Audacity's labels, .lab files, DCASE's lists, RTTM and UEM."""

import csv
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.corpora.annotations.annotation import Annotation, Annotations, checked_times
from acoustic_plda.corpora.recording_names import is_audio_name
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.tables import SEPARATORS, split_tabs, unescape
from acoustic_plda.store.text import parse_numbers, read_text

NUMBER = re.compile(r"[-+]?\d*[.,]?\d+\.?([eE][-+]?\d+)?")
# Audacity starts a line of frequencies with a backslash, and RTTM a comment with ;;. #REF! is a spreadsheet's error.
_COMMENT = re.compile(r"\\|;;|#(?!N/A|[A-Z/0]+[!?])")
_RTTM_FORM = "SPEAKER FILE 1 START LENGTH <NA> <NA> NAME <NA> <NA>"


class _Line(NamedTuple):
    """A line of labels: the cells ``before`` its two ``times``, and those ``after``. It may have no times."""

    before: list[str]
    times: list[str]
    after: list[str]


def _lines(path: Path) -> dict[int, str]:
    """By their numbers, and without comments."""
    numbered = enumerate(read_text(path).split("\n"), 1)
    return {number: line for number, line in numbered if line.strip(" \t,;") and not _COMMENT.match(line)}


def _are_numbers(cells: Iterable[str]) -> bool:
    return all(map(NUMBER.fullmatch, cells))


def _parse(line: str, separator: str) -> _Line:
    if separator in "\t ":  # Audacity quotes nothing, so a quotation mark is part of its label
        cells = split_tabs(line) if separator == "\t" else line.split()
    else:
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
        except csv.Error:
            cells = []
    places = [place for place in range(min(3, len(cells) - 1)) if _are_numbers(cells[place : place + 2])]
    is_kaldis = len(cells) == 4 and 2 in places and cells[1].isdecimal() and not is_audio_name(cells[0])
    place = 2 if is_kaldis else places[0] if places else len(cells)  # Kaldi's names may be whole numbers too
    return _Line(cells[:place], cells[place : place + 2], cells[place + 2 :])


def _parsed_lines(path: Path) -> tuple[dict[int, _Line], str]:
    """And the separator, which is that of the first line that has times."""
    lines = _lines(path)
    separators = (one for line in lines.values() for one in SEPARATORS + " " if _parse(line, one).times)
    separator = next(separators, "\t")
    return {number: _parse(line, separator) for number, line in lines.items()}, separator


def _seconds(path: Path, times: Mapping[int, list[str]]) -> list[list[float]]:
    """From the two cells of each line."""
    numbers, cells = list(times), [cell for pair in times.values() for cell in pair]
    return parse_numbers(cells, lambda n: f"{path}:{numbers[n // 2]}", decimal_comma=True).reshape(-1, 2).tolist()


def _starts_with_a_faulty_label(path: Path) -> bool:
    """Whether Audacity's labels follow a first line that is no header of theirs, and so must be refused by its line."""
    first, *following = itertools.islice(_lines(path).values(), 2)
    first_cells = split_tabs(first)
    is_header = len(first_cells) > 2 and all(cell[:1].isalpha() for cell in first_cells[:2])
    if not following:
        return (
            len(first_cells) == 3 and any(map(NUMBER.fullmatch, first_cells[:2])) and not _are_numbers(first_cells[2:])
        )
    return not is_header and "\t" in following[0] and _are_numbers(split_tabs(following[0])[:2])


def holds_labels(path: Path) -> bool:
    """Numbers alone are vectors, unless a text file's rows are each a start, a later end and a class's number."""
    first = next(iter(_lines(path).values()), "")
    if not first:
        return path.suffix.lower() in (".txt", ".ann")
    first_cell = re.split(r"[\t;|, ]", first.strip().strip('"'))[0]
    names_audio = any(map(is_audio_name, re.split(r'[\t;|, "]', first)))
    if not (NUMBER.fullmatch(first_cell) or names_audio or _starts_with_a_faulty_label(path)):
        return False
    if len(first) > 2000:  # a file of long vectors need not be parsed twice
        return False
    lines, separator = _parsed_lines(path)
    event = next((line for line in lines.values() if line.times), None)
    if event is None:
        return _starts_with_a_faulty_label(path)
    if not event.after:
        return False
    if event.before:
        return is_audio_name(event.before[0]) and not _are_numbers(event.after)
    rest = list(filter(None, event.after))
    if (separator == " " or len(rest) <= 2) and not (rest and _are_numbers(rest)):
        return True
    return path.suffix.lower() == ".txt" and separator == "\t" and all(map(_has_numbered_class, lines.values()))


def _has_numbered_class(line: _Line) -> bool:
    if line.before or len(rest := list(filter(None, line.after))) != 1 or not rest[0].isdecimal():
        return False
    start, end = (float(cell.replace(",", ".")) for cell in line.times)
    return 0 <= start <= end


def read_labels(path: Path) -> Annotations:
    """``START END [LABEL]``; DCASE's ``FILE [SCENE] START END LABEL``; or Kaldi's ``SEGMENT RECORDING START END``."""
    lines, separator = _parsed_lines(path)
    times = {number: line.times for number, line in lines.items() if line.times}
    seconds = dict(zip(times, _seconds(path, times), strict=True))
    found, line_numbers = [], {}
    for number, (before, _, after) in lines.items():
        where, names_audio = f"{path}:{number}", bool(before) and is_audio_name(before[0])
        if number not in times and names_audio and not any(before[2:]):
            found.append(Annotation.nothing_in(before[0]))
            continue
        if number not in times:
            raise ApldaError(f"{where}: {' '.join(before)[:40]!r} is no annotation; write START END LABEL, in seconds")
        if not before and any(after[1:]) and _are_numbers(after[:1]):
            raise ApldaError(
                f"{where} starts with three numbers, and any two may be its times; "
                "write START END LABEL, or add a header that names the columns start, end and label"
            )
        recording = before[0 if names_audio else -1] if before else ""
        label = " ".join(after if separator == " " else after[:1])
        found.append(Annotation(recording, *checked_times(where, *seconds[number]), unescape(label)))
        line_numbers[found[-1][:3]] = number
    return Annotations(found, lines=line_numbers)


def is_rttm(path: Path) -> bool:
    return bool(re.match(r"(SPEAKER|SPKR-INFO)\s+\S+\s+\d+\s", next(iter(_lines(path).values()), "").lstrip()))


def read_rttm(path: Path) -> Annotations:
    """Its channel is 1 by habit, whatever the audio has, and so is passed over."""
    lines = _lines(path)
    records = {number: split_tabs(line) if line.count("\t") >= 7 else line.split() for number, line in lines.items()}
    records = {number: list(filter(None, cells)) for number, cells in records.items()}
    turns = {number: cells for number, cells in records.items() if cells[0].upper() == "SPEAKER"}
    # After the name comes a confidence. One that counts 1, 2, 3 is the rest of a name such as "Speaker 1".
    has_counts = len({cells[8] for cells in turns.values() if cells[8:] and cells[8].isdecimal()}) > 1
    for number, cells in records.items():
        fits = 8 <= len(cells) <= 10 and bool(re.fullmatch(r"[A-Za-z/_-]+", cells[0]))
        if fits and number in turns:
            fits = not has_counts and not NUMBER.fullmatch(cells[5])
            fits = fits and _are_numbers(cell for cell in cells[8:] if cell.upper() not in ("<NA>", "NA"))
        if not fits:
            raise ApldaError(
                f"{path}:{number}: {lines[number][:80]!r} is not RTTM; "
                f"write one {_RTTM_FORM} to a line, with _ in place of any space in a name"
            )
    _refuse_cut_line(path, turns)
    seconds = _seconds(path, {number: cells[3:5] for number, cells in turns.items()})
    found = {
        number: Annotation(cells[1], *checked_times(f"{path}:{number}", start, start + length), cells[7])
        for (number, cells), (start, length) in zip(turns.items(), seconds, strict=True)
    }
    return Annotations(list(found.values()), lines={turn[:3]: number for number, turn in found.items()})


def _refuse_cut_line(path: Path, turns: Mapping[int, list[str]]) -> None:
    """A line may do without its last two fields, but one that alone lacks them, and ends the file, was cut short."""
    if len(turns) > 1 and not read_text(path).endswith("\n"):
        *earlier, last = turns.values()
        if len(last) < min(map(len, earlier)):
            raise ApldaError(
                f"{path}:{max(turns)}: the file ends within this line; "
                "run the command that wrote it again, or remove the line"
            )


def read_uem(path: Path) -> list[Annotation]:
    """The regions that are to be scored."""
    records = {number: line.split() for number, line in _lines(path).items()}
    for number, cells in records.items():
        if len(cells) != 4:
            raise ApldaError(f"{path}:{number}: {' '.join(cells)[:40]!r} is not UEM; write FILE 1 START END")
    seconds = _seconds(path, {number: cells[2:] for number, cells in records.items()})
    return [
        Annotation(cells[0], *checked_times(f"{path}:{number}", *times), "")
        for (number, cells), times in zip(records.items(), seconds, strict=True)
    ]
