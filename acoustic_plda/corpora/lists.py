"""A list: a table with ``path``, and any others of COLUMNS."""

import difflib
import logging
import os
from pathlib import Path

import numpy as np

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.store.tables import Table, find_header, read_table
from acoustic_plda.store.text import read_text

log = logging.getLogger(__name__)

COLUMNS = ("path", "id", "label", "session", "fold", "split", "start", "end")
ALIASES = {
    **dict.fromkeys(("paths", "file", "filename", "file_name", "filepath", "file_path", "audio", "wav"), "path"),
    **dict.fromkeys(("labels", "class", "speaker", "speaker_id", "scene_label", "category"), "label"),
    **dict.fromkeys(("start_time", "start_s", "onset"), "start"),
    **dict.fromkeys(("end_time", "end_s", "offset", "stop"), "end"),
    "session_id": "session",
    "ids": "id",
}


def resolve_path(folder: Path, typed: str) -> str:
    """A path from a list, which may have been written on Windows, relative to the list's folder."""
    path = os.path.join(folder.absolute(), typed)
    return path if "\\" not in typed or os.path.exists(path) else resolve_path(folder, typed.replace("\\", "/"))


def is_list(path: Path) -> bool:
    text = read_text(path)
    return '"path"' in text[:4096].lower() or find_header(text, ["path"], ALIASES) is not None


def read_list(path: Path) -> Manifest:
    table = read_table(path, ["path"], aliases=ALIASES)
    _check_other_columns(table)
    if not table.lines:
        raise ApldaError(f"{path} lists no recordings; add a row for each below the header")
    given = table.columns
    if "" in given["path"]:
        raise ApldaError(f"{table.where(given['path'].index(''))}: the path is empty; fill it in, or remove the row")
    start, end = (table.numbers(name) if name in given else np.full(len(table.lines), np.nan) for name in COLUMNS[-2:])
    for row in np.flatnonzero((start < 0) | (end <= np.nan_to_num(start)))[:1]:
        raise ApldaError(
            f"{table.where(row)}: a segment from {np.nan_to_num(start[row]):g} to {end[row]:g} s; "
            "give seconds, with 0 <= start < end"
        )
    if "split" in given:
        given["split"] = [name.lower() for name in given["split"]]
    typed_ids = given.get("id", [""] * len(start))
    manifest = Manifest.of(
        [name or typed.replace("\\", "/") for name, typed in zip(typed_ids, given["path"], strict=True)],
        path=[resolve_path(path.parent, typed) for typed in given["path"]],
        start=start,
        end=end,
        **{name: given[name] for name in ("label", "session", "fold", "split") if name in given},
    )
    manifest.check_unique(str(path))
    return manifest


def _check_other_columns(table: Table) -> None:
    """A misspelt ``start`` would otherwise turn every segment into its whole file."""
    absent = [name for name in COLUMNS if name not in table.columns]
    others = [name for name in table.columns if name not in COLUMNS]
    for name in others:
        timing = [known for known in ("start", "end") if known in absent and name.startswith(f"{known}_")]
        if name == "duration" and "start" in table.columns and "end" in absent:
            timing = ["end"]
        if near := timing or difflib.get_close_matches(name, absent, n=1, cutoff=0.79):
            unit = ", in seconds" if near[0] in ("start", "end") else ""
            raise ApldaError(f"{table.path} has a column {name} and none called {near[0]}; give {near[0]}{unit}")
    if others:
        log.info("%s: not using the columns %s", table.path, some(others))
