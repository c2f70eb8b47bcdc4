"""Describe the data of a run in the ledger's terms, before any of it is analysed."""

import os
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from acoustic_plda.audio.decode import TrackOf
from acoustic_plda.audio.waveform import ANY_CHANNEL
from acoustic_plda.corpora.clock import Start, start_of_recording
from acoustic_plda.corpora.manifest import OK, Manifest, group_rows
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import signature
from acoustic_plda.errors import ApldaError
from acoustic_plda.ledger.record import Entry, Ledger
from acoustic_plda.spans import Span


def _checksum(items: Iterable[object]) -> int:
    """Sum up some items, in any order."""
    return zlib.crc32(repr(sorted(map(str, items))).encode())


def listed_entries(data: Dataset) -> dict[str, Entry]:
    """Make an entry for each id of the data, with its file's signature and with what its list says of it."""
    rows = data.rows
    paths, channels = rows.path.tolist(), rows.channel.tolist()
    columns = [column.tolist() for column in (rows.start, rows.end, rows.label, rows.session, rows.fold, rows.split)]
    spans = list(zip(*columns[:2], strict=True))
    listings = list(zip(*columns, strict=True))
    for row in np.flatnonzero(rows.channel != ANY_CHANNEL).tolist():  # other rows keep the checksums of format 1
        spans[row] += (channels[row],)
        listings[row] += (channels[row],)
    if paths and isinstance(paths[0], TrackOf):
        listings = [(*listing, paths[0].track) for listing in listings]
    entries = {}
    for name, members in group_rows(rows.id).items():
        path = paths[members[0]]
        if len(members) > 1 and any(paths[row] != path for row in members):
            raise ApldaError(f"{data.source}: the id {name!r} names several files; give each its own")
        entries[name] = Entry(
            path=os.path.abspath(path) if path else "",
            channel=channels[members[0]],
            signature=signature(path),
            spans_checksum=_checksum([spans[row] for row in members]),
            listing_checksum=_checksum([listings[row] for row in members]),
        )
    return entries


def with_regions(
    entries: Mapping[str, Entry], analysed: Mapping[str, Sequence[Span]], speech: Mapping[str, Sequence[Span]]
) -> dict[str, Entry]:
    """Add the regions to which some recordings are cut, and those in which some are said to have speech."""
    updated = dict(entries)
    for name in entries.keys() & (analysed.keys() | speech.keys()):
        regions = [(span.start, span.end) for span in analysed[name]] if name in analysed else None
        checksum = _checksum([(regions, speech.get(name))])
        updated[name] = entries[name]._replace(regions=regions, regions_checksum=checksum)
    return updated


def with_start(entry: Entry) -> Entry:
    """Look up when an entry's file began, as far as its name and its metadata say."""
    start = start_of_recording(entry.path) if entry.path else Start()
    began, in_metadata = (moment.isoformat() if moment else "" for moment in start)
    return entry._replace(start=began, start_in_metadata=in_metadata)


def channel_counts(ledger: Ledger) -> Callable[[str], int | None]:
    """Make a function that gives a file's number of channels without opening it, if the ledger knows the file as is."""

    @cache
    def by_path() -> dict[str, Entry]:
        return {entry.path: entry for entry in ledger.entries.values()}

    def count_of(path: str) -> int | None:
        entry = by_path().get(os.path.abspath(path))
        is_current = entry is not None and entry.signature == signature(path) and not isinstance(path, TrackOf)
        return entry.measurements.n_channels if entry and entry.measurements and is_current else None

    return count_of


def ledger_of_one_run(data: Dataset, results: Manifest) -> Ledger:
    """Say which audio of the data a table is about. The ``results`` have a row for each of the table's."""
    entries = listed_entries(data)
    now = time.time()
    for name, members in group_rows(results.id).items():
        status = OK if results.ok[members].any() else results.status[members[0]]
        entries[name] = entries[name]._replace(status=status, analysed_at=now, n_rows=len(members))
    return Ledger(entries)
