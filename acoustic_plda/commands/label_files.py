"""The Raven table and the Audacity labels of each recording, which are kept in step with the table of events."""

import logging
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from acoustic_plda.commands.incremental.table import LedgerTable
from acoustic_plda.commands.job import Job
from acoustic_plda.commands.outputs import check_replaceable, is_as_written, remove_own_file, write_own_file
from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.corpora.recording_places import places_of_paths
from acoustic_plda.errors import URGENT, counted, some
from acoustic_plda.ledger.record import ROWS_LOST, Entry, Ledger
from acoustic_plda.spans import Span
from acoustic_plda.store.timeline_files import RAVEN_SUFFIX, audacity_labels, raven_table
from acoustic_plda.tasks.timeline import Event, TimelineRow

log = logging.getLogger(__name__)

_UNWRITTEN = ""  # the stamp of a file that a run was about to write


@dataclass(frozen=True)
class LabelFolders:
    """Where the two kinds of file go, if anywhere. An event whose band is not known reaches up to ``top_hz``."""

    raven: Path | None
    audacity: Path | None
    top_hz: float

    def __bool__(self) -> bool:
        return bool(self.raven or self.audacity)

    @property
    def by_suffix(self) -> dict[str, str]:
        folders = {RAVEN_SUFFIX: self.raven, ".txt": self.audacity}
        return {suffix: os.path.abspath(folder) for suffix, folder in folders.items() if folder}

    def files_of(self, paths: Mapping[str, str]) -> dict[str, list[str]]:
        """Name each recording's files, given the ``paths`` of all the recordings by id."""
        folders = self.by_suffix
        places = places_of_paths(paths) if folders else dict.fromkeys(paths, "")
        return {
            name: [os.path.join(folder, place + suffix) for suffix, folder in folders.items()]
            for name, place in places.items()
        }

    def content_of(self, file: str, events: Sequence[Event], path: str, channel: int) -> bytes:
        """Format one recording's events for the tool that this ``file`` is for."""
        spans = [Span(event.start, event.end, event.predicted) for event in events]
        if not file.endswith(RAVEN_SUFFIX):
            return audacity_labels(spans)
        probabilities = [event.probability for event in events]
        bands = [event.band or (0, self.top_hz) for event in events]
        return raven_table(spans, probabilities, bands, path=printable(path), channel=max(channel, 0) + 1)


def packed_bands(events: Sequence[Event]) -> str:
    """Write the events' bands as an entry holds them, since the table has no column for them."""
    return ";".join(" ".join(f"{hz:.1f}" for hz in event.band) for event in events)


class LabelFiles:
    """Makes the files say what the table says. The ledger has a stamp of what each was written from."""

    def __init__(
        self, job: Job, folders: LabelFolders, table: LedgerTable[TimelineRow], ledger: Ledger, home: Path
    ) -> None:
        """Keep the files of a table in the folder ``home``, from which the ledger names them, so that all can move."""
        self._job = job
        self._folders = folders
        self._table = table
        self._ledger = ledger
        self._home = os.path.abspath(home)
        self._relative_folders = {folder: os.path.relpath(folder, self._home) for folder in folders.by_suffix.values()}

    def _key_of(self, file: str) -> str:
        folder = self._folders.by_suffix[RAVEN_SUFFIX if file.endswith(RAVEN_SUFFIX) else ".txt"]
        return self._relative_folders[folder] + file.removeprefix(folder)

    def _stamp_of(self, name: str) -> str:
        entry = self._ledger.entries[name]
        about = os.fsencode(f"{entry.path} {entry.channel} {entry.bands}")
        return f"{zlib.crc32(self._table.lines.get(name, b''), zlib.crc32(about)):08x}"

    def _files(self, listed: Mapping[str, Entry]) -> dict[str, list[str]]:
        """Name the files of all recordings, including those whose audio is gone, so that no two get the same."""
        paths = {name: entry.path or name for name, entry in self._ledger.entries.items()}
        return self._folders.files_of(paths | {name: file.path for name, file in listed.items()})

    def check_replaceable(self, listed: Mapping[str, Entry]) -> None:
        """Refuse, before any work, to write over a file that aplda has never written."""
        for name, files in self._files(listed).items():
            for file in files if name not in self._ledger.entries else ():
                if self._key_of(file) not in self._ledger.label_files:
                    check_replaceable(Path(file), [], is_as_written, self._job.force)

    def lacking_bands(self, listed: Mapping[str, Entry]) -> set[str]:
        """Find the recordings whose Raven table must be written, and that were analysed without their bands."""
        entries = self._ledger.entries
        bandless = [name for name, entry in entries.items() if entry.bands is None and entry.n_rows]
        if not (self._folders.raven and bandless):
            return set()
        files = self._files(listed)
        return {name for name in bandless if not self._is_current(files[name][0], name)}

    def _is_current(self, file: str, name: str) -> bool:
        """Tell whether a file says what the table does. One from a release that kept no stamps is trusted."""
        stamp = self._ledger.label_files.get(self._key_of(file))
        is_from_earlier_release = stamp is None and not self._ledger.entries[name].analysed_at
        return (is_from_earlier_release or stamp == self._stamp_of(name)) and os.path.exists(file)

    def _events_in_table(self, name: str) -> list[Event]:
        rows = [row for row in self._table.rows_of(name) if row.status == OK]
        packed = (self._ledger.entries[name].bands or "").split(";")
        bands = [tuple(map(float, band.split())) for band in packed] if len(packed) == len(rows) else [()] * len(rows)
        return [
            Event(row.start, row.end, row.predicted, row.score, row.probability, band=band)
            for row, band in zip(rows, bands, strict=True)
        ]

    def synchronise(self, fresh_events: Mapping[str, Sequence[Event]]) -> None:
        """Write the files that are missing or out of date, and remove those that no recording has any longer."""
        stamps = self._ledger.label_files
        entries = self._ledger.entries
        owners = {
            file: name
            for name, files in self._files({}).items()
            for file in files
            if entries[name].status in (OK, ROWS_LOST)
        }
        outdated = [file for file, name in owners.items() if name in fresh_events or not self._is_current(file, name)]
        if outdated and self._job.incremental:  # so that after a kill the next run knows of every file
            stamps |= dict.fromkeys(map(self._key_of, outdated), _UNWRITTEN)
            self._table.commit()
        edited = [file for file in outdated if not self._write(file, owners[file], fresh_events.get(owners[file]))]
        wanted = {self._key_of(file): self._stamp_of(name) for file, name in owners.items()}
        for key in stamps.keys() - wanted.keys():
            file = os.path.normpath(os.path.join(self._home, key))
            folder = self._folders.by_suffix.get(RAVEN_SUFFIX if file.endswith(RAVEN_SUFFIX) else ".txt")
            if folder and file.startswith(os.path.join(folder, "")):
                remove_own_file(Path(file))
                del stamps[key]
        stamps |= wanted
        if edited:
            log.warning(
                f"{counted(len(edited), 'files were edited')} by hand, and so no longer say what the table does: "
                f"{some(edited, 3)}; move them away to have them written again",
                extra=URGENT,
            )

    def _write(self, file: str, name: str, events: Sequence[Event] | None) -> bool:
        """Write one file, unless somebody has edited it, and say whether it was written."""
        path = Path(file)
        entry = self._ledger.entries[name]
        if path.is_file() and path.stat().st_size and not (self._job.force or is_as_written(path)):
            return False
        events = self._events_in_table(name) if events is None else events
        write_own_file(path, self._folders.content_of(file, events, entry.path, entry.channel), self._job.force)
        return True
