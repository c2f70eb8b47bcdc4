"""aplda review for a table of search or detect: a page on which each hit is confirmed or rejected."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import subsample
from acoustic_plda.audio.meter import measure
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import writing
from acoustic_plda.corpora.annotated import UNNAMED_EVENT
from acoustic_plda.corpora.annotations.annotation import checked_times
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.recording_names import match_recordings
from acoustic_plda.data.files import MISSING, signature
from acoustic_plda.data.inputs import TABLE_SUFFIXES
from acoustic_plda.errors import ApldaError, AudioError, counted, some, warn, warn_or_refuse
from acoustic_plda.ledger.contents import Contents, earlier_states
from acoustic_plda.ledger.lookup import Analysed, analysed_for
from acoustic_plda.ledger.moves import find_moves
from acoustic_plda.ledger.record import Entry
from acoustic_plda.pages.review import hits_page
from acoustic_plda.store.tables import Table, read_table, table_columns
from acoustic_plda.tasks.reported_events import Report, ReportedEvent, check_within

MAX_HITS = 5000


def _titles_of_results(path: Path) -> Collection[str]:
    """Give the titles of a table whose rows name recordings by id, with times. Any other file has none."""
    is_table = path.is_file() and path.suffix.lower() in TABLE_SUFFIXES
    titles = table_columns(path, ["id", "start", "end"], {}) if is_table else None
    return () if titles is None or "path" in titles else titles


def is_table_of_groups(path: Path) -> bool:
    """Tell whether a table is from survey, which writes names, or from cluster, which writes statuses."""
    titles = _titles_of_results(path)
    return "group" in titles and ("name" in titles or "status" in titles)


def is_table_of_hits(path: Path) -> bool:
    """Tell a table of search, detect, survey or cluster from a list of labelled audio."""
    titles = _titles_of_results(path)
    return is_table_of_groups(path) or ("score" in titles and "label" not in titles)


def _files_in_ledger(analysed: Analysed, ids: Sequence[str]) -> dict[str, Entry]:
    """Find the files that are still where they were analysed, and still begin with the same audio."""
    contents = Contents()
    files = {}
    for name in ids:
        entry = analysed.entry_named(name)
        if entry is None or not os.path.isfile(entry.path):
            continue
        if entry.signature == MISSING or contents.is_at(entry, entry.path) or _has_grown(entry, analysed):
            files[name] = entry
    return files


def _has_grown(entry: Entry, analysed: Analysed) -> bool:
    try:
        now = measure(entry.path, raw_rate=analysed.ledger.raw_rate)
    except AudioError:
        return False
    return bool(earlier_states(entry.path, now, [entry], analysed.ledger.raw_rate))


def _files_in_data(
    job: Job, table: Path, data: Sequence[str], ids: Sequence[str], known: dict[str, Entry]
) -> dict[str, Entry]:
    """Find the files in DATA: by their content or their place if that is ``known``, and otherwise by their names."""
    rows = job.open_data(data, labels="none", keeps_empty=True).rows
    listed = {
        name: Entry(os.path.abspath(path), channel, signature(path))
        for name, path, channel in zip(rows.id, rows.path, rows.channel.tolist(), strict=True)
    }
    hashed = {name: entry for name, entry in known.items() if entry.content_hash}
    by_file = {entry.path: entry._replace(spans_checksum=0) for entry in hashed.values()}
    moves = find_moves(by_file, listed, Contents())
    files = {
        name: entry._replace(path=listed[moves[entry.path]].path)
        for name, entry in hashed.items()
        if entry.path in moves
    }
    paths = {name: file.path for name, file in listed.items()}
    # The id of a segment says nothing of its file's name, but the ledger does.
    given = set(paths.values())
    files |= {name: entry for name, entry in known.items() if name not in hashed and entry.path in given}
    unfound = [name for name in ids if name not in hashed and name not in files]
    matches = match_recordings(unfound, listed, table, other_paths=paths)
    return files | {name: listed[match] for name, match in matches.items()}


def audio_of(
    job: Job, table: Path, analysed: Analysed | None, ids: Sequence[str], data: Sequence[str]
) -> dict[str, Entry]:
    """Find each id's file and channel: in the DATA that follows the table, or where the table's ledger has it."""
    known = {name: entry for name in ids if analysed and (entry := analysed.entry_named(name)) and entry.path}
    if data:
        return _files_in_data(job, table, data, ids, known)
    guesses = {name: os.path.abspath(name if os.path.exists(name) else table.parent / name) for name in ids}
    files = {name: Entry(path) for name, path in guesses.items() if name not in known and os.path.isfile(path)}
    return files | (_files_in_ledger(analysed, ids) if analysed else {})


def examples_of(analysed: Analysed | None) -> Manifest:
    """Give the examples that a search was made with, as far as their files are still there."""
    found = [example for example in (analysed.ledger.examples if analysed else ()) if os.path.isfile(example[0])]
    paths, starts, ends, channels = map(list, zip(*found, strict=True)) if found else ([], [], [], [])
    return Manifest.of([Path(path).name for path in paths], path=paths, start=starts, end=ends, channel=channels)


def _hits_in(table: Table) -> Manifest:
    """Give every row of the table, having checked its times. A failure has none."""
    starts = table.numbers("start")
    ends = table.numbers("end")
    for row in np.flatnonzero((starts < 0) | (ends < starts)).tolist():
        checked_times(table.where(row), starts[row], ends[row])
    labels = table.columns.get("predicted", [UNNAMED_EVENT] * len(starts))
    if "group" in table.columns:
        names = table.columns.get("name", [""] * len(starts))
        labels = [name or f"group {number}" for name, number in zip(names, table.columns["group"], strict=True)]
    return Manifest.of(table.columns["id"], label=labels, start=starts, end=ends)


def review_hits(job: Job, path: Path, data: Sequence[str], output: Path) -> Summary:
    """Write a page with the hits whose audio can still be heard."""
    with job.claim_page(output, [path, *data]):
        table = read_table(path, ["id", "start", "end"])
        rows = _hits_in(table)
        is_hit = rows.end > rows.start
        if not is_hit.any():
            raise ApldaError(f"{path} has no hits; there is nothing to review")
        ids = list(dict.fromkeys(rows.id[is_hit]))
        analysed = analysed_for(path)
        files = audio_of(job, path, analysed, ids, data)
        if missing := [name for name in ids if name not in files]:
            problem = f"{path} names {some(missing, 3)}, which was not found as it was analysed"
            if not files:
                raise ApldaError(f"{problem}; give the recordings after the table")
            warn_or_refuse(f"{problem}, so its hits are left out", remedy="restore it", strict=job.options.strict)
        chosen = np.flatnonzero(is_hit & np.array([name in files for name in rows.id], bool))
        for row in chosen.tolist():
            if measured := files[rows.id[row]].measurements:
                event = ReportedEvent(rows.start[row], rows.end[row], "", False, table.lines[row])
                check_within(Report(str(path), [event]), rows.id[row], measured.seconds, is_ours=True)
        if len(chosen) > MAX_HITS:
            warn([f"of {len(chosen)} hits, an even sample of {MAX_HITS} is shown"])
            chosen = chosen[subsample(len(chosen), MAX_HITS)]
        if "group" in table.columns:
            chosen = chosen[np.argsort(table.numbers("group")[chosen], kind="stable")]
        hits = rows[chosen]
        paths = np.array([files[name].path for name in hits.id], object)
        hits = replace(hits, path=paths, channel=np.array([files[name].channel for name in hits.id]))
        scores = table.numbers("score")[chosen].tolist() if "score" in table.columns else None
        with writing(output) as file:
            file.write(hits_page(hits, scores, examples_of(analysed), str(path), job.workers.local))
    return Summary(
        inputs=len(hits), facts={"output": str(output)}, lines=[f"{output}: {counted(len(hits), 'hits')} to confirm"]
    )
