"""The output of detect and diarize: a table or RTTM with its ledger, which --incremental extends; or subtitles."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from acoustic_plda.audio.decode import UNREADABLE
from acoustic_plda.commands.incremental.rows import RttmRows, TableRows
from acoustic_plda.commands.incremental.table import LedgerTable
from acoustic_plda.commands.incremental.update import Method, Update
from acoustic_plda.commands.job import Job, Summary, unreadable_error
from acoustic_plda.commands.label_files import packed_bands
from acoustic_plda.commands.outputs import is_as_written, is_table_of, write_with_checksum, writing
from acoustic_plda.corpora.recording_places import places_of_paths, rttm_name_of
from acoustic_plda.errors import URGENT, UsageError
from acoustic_plda.ledger.notices import silence_warnings
from acoustic_plda.ledger.record import Entry, Ledger
from acoustic_plda.ledger.storage import is_incremental
from acoustic_plda.spans import Span
from acoustic_plda.store.timeline_files import rttm_word, textgrid
from acoustic_plda.store.transcripts.subtitles import as_cue_text, srt_subtitles, vtt_subtitles
from acoustic_plda.tasks.timeline import FIRST_TIMELINE_COLUMNS, Timeline, TimelineRow

log = logging.getLogger(__name__)


def _cues(timeline: Timeline, suffix: str) -> list[Span]:
    return [span._replace(name=as_cue_text(span.name, suffix)) for span in timeline.spans]


# The formats that hold one recording.
_OF_ONE: dict[str, Callable[[Timeline], bytes]] = {
    ".srt": lambda timeline: srt_subtitles(_cues(timeline, ".srt")),
    ".vtt": lambda timeline: vtt_subtitles(_cues(timeline, ".vtt")),
    ".textgrid": lambda timeline: textgrid(timeline.spans, timeline.seconds),
}


def is_rttm(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".rttm"


def is_timeline(path: Path) -> bool:
    """Tell whether a file is an earlier output of detect or diarize."""
    if is_rttm(path):
        return is_as_written(path) or is_incremental(path)
    if path.suffix.lower() in _OF_ONE and is_as_written(path):
        return True
    return is_table_of(FIRST_TIMELINE_COLUMNS, TimelineRow._fields)(path)


def _rttm_name(name: str, entry: Entry) -> str:
    return rttm_name_of(name, entry.path)


def _open_table(job: Job, path: Path | None, ledger: Ledger, listed: Mapping[str, Entry]) -> LedgerTable[TimelineRow]:
    if path is None or not is_rttm(path):
        return LedgerTable(job, path, TableRows(path, TimelineRow), ledger)
    if not job.incremental:
        places = places_of_paths({name: file.path for name, file in listed.items()})
        return LedgerTable(job, path, RttmRows(path, {}), ledger, lambda name, _: rttm_word(places[name]))
    ids = {_rttm_name(name, file): name for name, file in listed.items()}
    ids |= {entry.rttm_name or _rttm_name(name, entry): name for name, entry in ledger.entries.items()}
    return LedgerTable(job, path, RttmRows(path, ids), ledger, _rttm_name)


class TimelineOutput:
    """Takes the timelines of one run, of which ``update`` says which are due, into its ``table``."""

    def __init__(
        self, job: Job, path: Path | None, ledger: Ledger, method: Method, listed: Mapping[str, Entry], summary: Summary
    ) -> None:
        self._job = job
        self._path = path
        self._ledger = ledger
        self._method = method
        self._listed = listed
        self._summary = summary
        self._format_one = _OF_ONE.get(path.suffix.lower()) if path else None
        if self._format_one and (len(listed) > 1 or job.incremental):
            raise UsageError(f"{path} can hold one recording, and is written whole; give just one, or write a .csv")
        self.table = _open_table(job, None if self._format_one else path, ledger, listed)
        self.update = Update(job, ledger, self.table, method, listed, summary)
        self._last: Timeline | None = None
        summary.facts |= {"output": path and str(path), "model": method.model, "events": 0, "without_events": 0}

    def _refuse_namesakes(self) -> None:
        """Refuse two recordings of one stem, which is all that RTTM knows them by.

        A longer name would not do, since it would change as other recordings come and go.
        """
        recordings = {**self._ledger.entries, **self._listed}
        counts = Counter(_rttm_name(name, entry) for name, entry in recordings.items())
        if shared := [stem for stem, count in counts.items() if count > 1]:
            raise UsageError(f"several recordings would be {shared[0]} in RTTM; rename them, or write a .csv")

    def take(
        self, timelines: Iterator[Timeline], before_commit: Callable[[], None] = lambda: None
    ) -> Iterator[Timeline]:
        """Put each timeline in the table, and pass on those that are not thrown away."""
        if self._job.incremental and is_rttm(self._path):
            self._refuse_namesakes()
        for group in self.update.commits(timelines) if self._job.incremental else [timelines]:
            yield from filter(self._put, group)
            before_commit()

    def _put(self, timeline: Timeline) -> bool:
        reason = self.update.accept(timeline.row, timeline.measurements)
        if reason is None:
            return False
        name = timeline.row.id[0]
        entries = self._ledger.entries
        if any(event.band for event in timeline.events):
            entries[name] = entries[name]._replace(bands=packed_bands(timeline.events))
        self.table.put(name, timeline.table(self._method.model), reason)
        self._summary.facts["events"] += len(timeline.events)
        self._summary.facts["without_events"] += int(timeline.row.ok[0] and not timeline.events)
        self._last = timeline
        return True

    def finish(self) -> None:
        """Save the output, and tell what must be told."""
        if self._job.incremental:
            self.update.measure_earlier_recordings()
            self.update.finish()
            self._summary.facts["replaced"] = self.table.n_replaced
            return
        entries = self._ledger.entries
        if all(entry.status.startswith(UNREADABLE) for entry in entries.values()):
            raise unreadable_error(len(entries))
        for warning in silence_warnings({name: entry.measurements for name, entry in entries.items()}):
            log.warning("%s", warning, extra=URGENT)
        self._ledger.history.unjudged = []
        self._ledger.history.maker = self._method.maker
        if self._path is None:
            with writing(None) as stdout:
                stdout.write(self.table.content())
        elif self._format_one and self._last:
            write_with_checksum(self._path, [self._format_one(self._last)])
        else:
            self.table.commit()
