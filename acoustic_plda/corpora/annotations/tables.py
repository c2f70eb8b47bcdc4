"""Annotations in a table with a header: Raven's, BirdNET's, Kaleidoscope's, DCASE's, crowsetta's, and our own."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.audio.waveform import ANY_CHANNEL
from acoustic_plda.corpora.annotations.annotation import NO_COLUMN, NOTE_NAMES, Annotation, Annotations, checked_times
from acoustic_plda.corpora.annotations.lines import NUMBER
from acoustic_plda.corpora.annotations.raven_sequences import starts_of_files
from acoustic_plda.corpora.channels import parse_channels
from acoustic_plda.corpora.list_times import read_spans
from acoustic_plda.corpora.verdicts import VERDICT, rejections_in
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.store.tables import Table, read_table, table_columns
from acoustic_plda.store.vector_tables import PATH_NAMES, numeric_columns

_STARTS = "onset begin_time start_time starttime begin onset_time tmin".split()
_ALIASES = {start + unit: "start" for start in ("start", *_STARTS) for unit in ("", "_s", "_sec", "_secs", "_seconds")}
_ALIASES |= dict.fromkeys((*PATH_NAMES, "audiofilename", "notated_path"), "path")
_KALEIDOSCOPE_ALIASES = {"in_file": "path", "offset": "start"}
# Only the tables with one of these columns name their recordings and are still no lists.
_MARKS = {"selection", "predicted", "common_name", "audiofilename", "notated_path", "in_file"}
_MAX_COLUMNS = 4  # of any other table with a start; one with more is of vectors, if it has other numbers
_OF_EVENTS = re.compile(r"start|end|onset|offset|dur|stop|time|confidence|probability|score|freq|channel|_hz$|^id$")

_SURE_NAMES = ("predicted", "label", "event_label")
_LIKELY_NAMES = "annotation species common_name scientific_name species_code class speaker call_type event tags".split()
_KALEIDOSCOPE_GUESSES = ["auto_id", "top1match"]
_LIKELY_NAMES += ["manual_id", *_KALEIDOSCOPE_GUESSES]
_NEVER_LABELS = re.compile(
    r"^(selection|view|path|id|channel|status|model|warning|rank|occupancy|score|confidence|probability|sequence)$"
    r"|^(verdict|is_event|indir|folder|detected_in|detected_as|drawn_from)$"
    r"|^(beg|begin|end|file|delta|low|high|pfc|annot)_|(^|_)(time|date|rel|relative)$"
)
_UNIT = re.compile(r"\(.*\)\s*$")  # with which Raven ends a measurement's title
_NUMBERED_CLASS = re.compile(r"(^|_)(id|individual|class|type|code|label)$")
_FEW_SHOT_MARKS = {"POS", "NEG", "UNK"}
_NO_CALL = "nocall"  # BirdNET's row for a recording in which it found nothing


def _header_and_aliases(path: Path) -> tuple[list[str], Mapping[str, str]]:
    if names := table_columns(path, ["start"], _ALIASES):
        return names, _ALIASES
    names = table_columns(path, ["in_file", "offset"], {}) or []
    return [_KALEIDOSCOPE_ALIASES.get(name, name) for name in names], _KALEIDOSCOPE_ALIASES


def header_of(path: Path) -> list[str]:
    """Name a table's columns, if it has a start among them. A line that starts with a time is never a header."""
    names, _ = _header_and_aliases(path)
    has_two_numbers = sum(bool(re.fullmatch(r"\d[\d_e]*", name)) for name in names) >= 2
    has_a_time = any(re.fullmatch(r"\d+_\d+", name) for name in names[:2])
    return [] if has_two_numbers or has_a_time else names


def _read(path: Path) -> Table:
    names, aliases = _header_and_aliases(path)
    table = read_table(path, ["start"], aliases=aliases, quoted_tabs="selection" not in names)
    return _with_corrections(table) if "manual_id" in table.columns else table


def _with_corrections(table: Table) -> Table:
    """Kaleidoscope has a person's label only in the rows that somebody has checked. The others keep the program's."""
    guesses = next((table.columns[name] for name in _KALEIDOSCOPE_GUESSES if name in table.columns), None)
    if guesses is None or "label" in table.columns:
        return table
    labels = [manual or guess for manual, guess in zip(table.columns["manual_id"], guesses, strict=True)]
    return replace(table, columns=table.columns | {"label": labels})


def _paths_in(table: Table) -> list[str] | None:
    """Give each row's audio file, if the table names it. Kaleidoscope has its folders in columns of their own."""
    if "in_file" not in table.typed_names:
        return table.columns.get("path")
    parts = [table.columns[name] for name in ("indir", "folder", "path") if name in table.columns]
    return [os.path.join(*cells) for cells in zip(*parts, strict=True)]


def holds_annotations(path: Path) -> bool:
    """For a table that has a header."""
    names, table = set(header_of(path)) - {""}, _read(path)
    if {"is_event", "verdict"} & names:  # a list that review has saved
        return False
    if not _MARKS.isdisjoint(table.typed_names) or "path" in names:
        return not _MARKS.isdisjoint(table.typed_names)
    return len(names) <= _MAX_COLUMNS or all(map(_OF_EVENTS.search, numeric_columns(table)))


def _candidates(table: Table) -> list[str]:
    """The columns that may hold the classes. Measurements do not, but whole numbers may be those of individuals."""
    found = []
    for name, cells in table.columns.items():
        filled = [cell for cell in cells if cell]
        is_other = bool(_NEVER_LABELS.search(name) or name in NOTE_NAMES or _UNIT.search(table.titles.get(name, "")))
        is_other = is_other or bool(_OF_EVENTS.search(name) and all(cell[0].isdecimal() for cell in filled))
        are_fractions = all(map(NUMBER.fullmatch, filled)) and not all(map(str.isdecimal, filled))
        if filled and (name in _LIKELY_NAMES or not (is_other or are_fractions)):
            found.append(name)
    return found


def _label_column(table: Table, asked: str) -> str | None:
    if asked == NO_COLUMN and asked not in table.columns:
        return None
    if asked:
        return table.column_titled(asked)
    if sure := [name for name in _SURE_NAMES if name in table.columns and any(table.columns[name])]:
        return sure[0]
    n_filled = {name: sum(map(bool, table.columns[name])) for name in _candidates(table)}
    fullest = [name for name, count in n_filled.items() if count == max(n_filled.values())]
    likely = [name for name in _LIKELY_NAMES if name in n_filled]
    # A likely name that is fullest wins. A sparse one may be notes, or may be the classes with some left out.
    rivals = [name for name in likely if name in fullest] or likely + fullest
    groupings = [len(set(table.columns[name])) for name in rivals]
    agree = set(groupings) == {len(set(zip(*(table.columns[name] for name in rivals), strict=True)))}
    is_number = bool(rivals) and not likely and all(map(str.isdecimal, filter(None, table.columns[rivals[0]])))
    if rivals and (not agree or (is_number and not _NUMBERED_CLASS.search(rivals[0]))):
        titles = [table.titles.get(name, name) for name in rivals]
        raise ApldaError(
            f"{table.path} may have its classes in {some(titles)}; name the column, as in --labels column={rivals[0]}, "
            f"or take all as one class with --labels column={NO_COLUMN}"
        )
    return rivals[0] if rivals else None


def _few_shot_classes(table: Table) -> list[str]:
    """DCASE's few-shot lists have a column for each class, which says POS, NEG or UNK."""
    return [name for name, cells in table.columns.items() if cells and set(map(str.upper, cells)) <= _FEW_SHOT_MARKS]


def read_annotation_table(path: Path, label_column: str) -> Annotations:
    table = _read(path).without_totals(strict=False)
    columns, nothing = table.columns, [""] * len(table.lines)
    is_ours = "predicted" in columns or {"score", "status"} <= columns.keys()
    recordings = _paths_in(table) or (columns.get("id") if is_ours else None) or nothing
    starts, ends, _ = read_spans(table, lone_duration_counts=False, allows_points=True)
    if "selection" in columns and "file_offset" not in columns and any(recordings):
        offsets = starts_of_files(table, recordings, starts, ends)
        starts, ends = starts - offsets, ends - offsets
    channels = parse_channels(columns.get("channel", nothing), counts_from_one="selection" in columns)
    few_shot = [] if label_column else _few_shot_classes(table)
    chosen = None if few_shot else _label_column(table, label_column)
    rejections = rejections_in(table) if VERDICT in columns else None
    found, rejected, lines = [], [], {}
    confidences = {}
    confidence_cells = columns.get("confidence", nothing)
    for row, label in enumerate(columns[chosen] if chosen else nothing):
        is_no_call = label == _NO_CALL and "confidence" in columns
        if is_no_call or (not label and np.isnan([starts[row], ends[row]]).all()):
            found.append(Annotation.nothing_in(recordings[row]))
            continue
        if np.isnan(starts[row] + ends[row]):
            raise ApldaError(f"{table.where(row)}: the event lacks its start or its end; give both, in seconds")
        times = checked_times(table.where(row), float(starts[row]), float(ends[row]))
        event = Annotation(recordings[row], *times, label, ANY_CHANNEL if channels is None else int(channels[row]))
        lines[event[:3]] = table.lines[row]
        if NUMBER.fullmatch(confidence_cells[row]):  # a person may have written "high"
            confidences[event[:4]] = float(confidence_cells[row].replace(",", "."))
        if rejections and rejections[row]:
            rejected.append(event)
        elif "is_event" in columns and not label:  # as review saves an unsure stretch, or a recording without events
            found.append(event._replace(is_unsure=True) if event.end else Annotation.nothing_in(event.recording))
        elif few_shot:
            found += _marked(event, {table.titles[name]: columns[name][row] for name in few_shot})
        else:
            found.append(event)
    label_source = f"the column {table.titles.get(chosen, chosen)}" if chosen and chosen not in _SURE_NAMES else ""
    return Annotations(found, label_source, lines, None if rejections is None else rejected, confidences)


def _marked(event: Annotation, marks: Mapping[str, str]) -> list[Annotation]:
    """Take a row of a few-shot list, which has a mark for each class."""
    present = [event._replace(label=name) for name, mark in marks.items() if mark.upper() == "POS"]
    unsure = [event._replace(label=name, is_unsure=True) for name, mark in marks.items() if mark.upper() == "UNK"]
    if len(unsure) == len(marks):
        return [event._replace(is_unsure=True)]
    return present + unsure or [Annotation.nothing_in(event.recording)]
