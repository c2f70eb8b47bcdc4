"""A list: a table with a row for each recording, or segment, and its ``path``."""

import difflib
import itertools
import logging
import os
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.waveform import ANY_CHANNEL
from acoustic_plda.corpora.channels import id_on_channel, names_a_channel, parse_channels
from acoustic_plda.corpora.label_sets import indicator_columns, label_of, with_repeats_joined
from acoustic_plda.corpora.list_times import read_spans
from acoustic_plda.corpora.manifest import LABEL_SEPARATOR, Manifest
from acoustic_plda.corpora.paths import resolve_path
from acoustic_plda.corpora.verdicts import OF_SAMPLES, VERDICT, rejections_in
from acoustic_plda.errors import ApldaError, some, warn_or_refuse
from acoustic_plda.store.tables import Table, read_table, table_columns
from acoustic_plda.store.vector_tables import LABEL_ALIASES, PATH_NAMES, looks_like_vectors

log = logging.getLogger(__name__)

IS_EVENT = "is_event"  # a list with this column holds all the annotations of its recordings
REJECTED = "background"  # the label of a rejected hit, in a list with the column VERDICT
_TEXT_COLUMNS = ("label", "session", "fold", "split")
_COLUMNS = ("path", "id", *_TEXT_COLUMNS, "channel", "start", "end")
_ALIASES = dict.fromkeys(PATH_NAMES, "path") | LABEL_ALIASES | dict.fromkeys(("chan", "side"), "channel")


def is_list(path: Path) -> bool:
    """Whether a table names audio. A table of vectors may have a column of file names too."""
    names = table_columns(path, ["path"], _ALIASES)
    if names is None:
        return False
    if len(set(names) - set(_COLUMNS)) < 2:
        return True
    table = list_table(path)
    files_exist = any(os.path.exists(resolve_path(path.parent, typed)) for typed in table.columns["path"][:20] if typed)
    return not looks_like_vectors(table, files_exist=files_exist)


def read_list(path: Path, *, label_column: str = "", strict: bool = False, is_multi_label: bool = False) -> Manifest:
    """With ``strict``, a column or a row that would be left out with a warning is an error."""
    table = list_table(path).without_totals(strict=strict)
    if not table.lines:
        raise ApldaError(f"{path} lists no recordings; add a row for each below the header")
    given = dict(table.columns)
    if label_column:
        given["label"] = given.pop(table.column_titled(label_column))
    if "" in given["path"]:
        raise ApldaError(f"{table.where(given['path'].index(''))}: the path is empty; fill it in, or remove the row")
    is_nemo = "audio_filepath" in table.typed_names
    spans = read_spans(table, lone_duration_counts=is_nemo, allows_points=IS_EVENT in given)
    channels = _channels(table, strict)
    used = {IS_EVENT, VERDICT, *OF_SAMPLES, "path", "id", "channel", *_TEXT_COLUMNS, *spans.columns}
    unused = {name: cells for name, cells in given.items() if name not in used and any(cells)}
    indicators = {} if "label" in given else indicator_columns(unused)
    if is_multi_label and indicators:
        titles = [table.titles.get(name, name) for name in indicators]
        given["label"] = [
            label_of(itertools.compress(titles, marks)) for marks in zip(*indicators.values(), strict=True)
        ]
        unused = {name: cells for name, cells in unused.items() if name not in indicators}
    elif len(indicators) > 1:
        log.warning(f"{path}: if the columns {some(indicators, 3)} mark classes, train with --multi-label")
    _check_unused_columns(table, list(unused), strict)
    texts = {name: given[name] for name in _TEXT_COLUMNS if name in given}
    if VERDICT in given:
        texts["label"] = _labels_of_hits(table, texts.get("label", [""] * len(table.lines)))
    if "split" in texts:
        texts["split"] = [name.lower() for name in texts["split"]]
    manifest = Manifest.of(
        _ids(table, channels),
        path=[resolve_path(path.parent, typed) for typed in given["path"]],
        start=spans.start,
        end=spans.end,
        channel=channels,
        **texts,
    )
    if IS_EVENT in given or VERDICT in given:  # two events may start together
        return manifest
    joined = with_repeats_joined(manifest) if len(set(manifest.id)) < len(manifest) else manifest
    if is_multi_label:
        manifest = joined
    elif several := [name for name, label in zip(joined.id, joined.label, strict=True) if LABEL_SEPARATOR in label]:
        raise ApldaError(
            f"{path}: {several[0]!r} is listed twice; remove one, or if it has several labels, train with --multi-label"
        )
    manifest.check_unique(str(path))
    return manifest


def list_table(path: Path) -> Table:
    return read_table(path, ["path"], aliases=_ALIASES)


def marks_in(path: Path) -> set[str]:
    """Which of the columns IS_EVENT and VERDICT a list has."""
    return {IS_EVENT, VERDICT}.intersection(table_columns(path, ["path"], _ALIASES) or ())


def _labels_of_hits(table: Table, labels: list[str]) -> list[str]:
    rejections = rejections_in(table)
    return [
        REJECTED if is_rejected else label or "event" for label, is_rejected in zip(labels, rejections, strict=True)
    ]


def _channels(table: Table, strict: bool) -> Array:
    """A column of that name may hold something else, such as kinds of microphone, but not a mixture of the two."""
    cells = table.columns.get("channel", [""] * len(table.lines))
    is_raven = "selection" in table.columns
    if (channels := parse_channels(cells, counts_from_one=is_raven)) is not None:
        return channels
    row = next(row for row, cell in enumerate(cells) if cell.strip() and not names_a_channel(cell))
    message = f"{table.where(row)}: {cells[row][:40]!r} is no channel"
    remedy = "write A, B, left, right or a number, or rename the column"
    if 2 * sum(map(names_a_channel, cells)) >= sum(map(bool, cells)):
        raise ApldaError(f"{message}; {remedy}")
    warn_or_refuse(f"{message}, so the column channel is not used", remedy=remedy, strict=strict)
    return np.full(len(cells), ANY_CHANNEL)


def _ids(table: Table, channels: Array) -> list[str]:
    """The id given, or else the path. One that is listed on several channels gets the channel's letter."""
    paths = [typed.replace("\\", "/") for typed in table.columns["path"]]
    names = [given or path for given, path in zip(table.columns.get("id", paths), paths, strict=True)]
    channels_of: dict[str, set[int]] = {}
    for name, channel in zip(names, channels.tolist(), strict=True):
        channels_of.setdefault(name, set()).add(channel)
    return [
        id_on_channel(name, channel) if channel >= 0 and len(channels_of[name]) > 1 else name
        for name, channel in zip(names, channels.tolist(), strict=True)
    ]


def _check_unused_columns(table: Table, unused: list[str], strict: bool) -> None:
    absent = [name for name in _COLUMNS if name not in table.columns and name != "channel"]
    for name in unused:
        if near := difflib.get_close_matches(name, absent, n=1, cutoff=0.79):
            unit = ", in seconds" if near[0] in ("start", "end") else ""
            raise ApldaError(f"{table.path} has a column {name} and none called {near[0]}; give {near[0]}{unit}")
    if unused:
        message = f"{table.path}: the columns {some(unused, 10)} are not used; a list has {', '.join(_COLUMNS)}"
        warn_or_refuse(message, remedy="remove or rename them", strict=strict)
