"""What a table of ours, or another tool's annotations, report of each recording."""

import math
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.audio.segments import OVERSHOOT
from acoustic_plda.corpora.annotated import UNNAMED_EVENT
from acoustic_plda.corpora.annotations import OWN_SUFFIXES
from acoustic_plda.corpora.annotations.annotation import checked_times
from acoustic_plda.corpora.manifest import ABSENT, OK, SILENT_WINDOW, UNKNOWN
from acoustic_plda.corpora.timelines import Annotated, read_timelines
from acoustic_plda.corpora.verdicts import VERDICT, rejections_in
from acoustic_plda.errors import ApldaError
from acoustic_plda.metrics.precision import Verdict
from acoustic_plda.models.tagger import PRESENCE
from acoustic_plda.spans import Span
from acoustic_plda.store.table_writer import EMPTY_ARRAY
from acoustic_plda.store.tables import Table, read_table_in_parts, table_columns
from acoustic_plda.tasks.scorer import has_doubt
from acoustic_plda.tasks.timeline import TimelineRow

_OUR_COLUMNS = ("id", "start", "end", "status")
_NUMBER_COLUMNS = {"start", "end", "rank", "score", "probability"}
_ROUNDING_SECONDS = 0.05
_PADDING_SECONDS = 5.0  # other tools fill up their last window, which is 3 s in BirdNET and 5 s in Perch


class ReportedEvent(NamedTuple):
    """An event, with the ``line`` of the file that reports it.

    Its ``score`` is its probability, if it has one. A bout that ``is_continued`` has begun in an earlier recording.
    """

    start: float
    end: float
    class_name: str
    is_warned: bool
    line: int
    score: float = math.nan
    is_probability: bool = False
    verdict: Verdict = Verdict.NONE
    is_continued: bool = False

    @property
    def rank_score(self) -> float:
        """Its score, or 0 without one, so that it can be sorted."""
        return self.score if math.isfinite(self.score) else 0.0


@dataclass(slots=True)
class Report:
    """What the ``file`` says of one recording, in ``n_rows`` rows; and what was ``heard``, unless all was."""

    file: str
    events: list[ReportedEvent] = field(default_factory=list)
    heard: list[Span] | None = None
    failure: str = ""
    n_rows: int = 0


class Reports(NamedTuple):
    """The reports ``by_name`` of the recording.

    If they ``cover_all``, a recording that they do not name was searched in vain, unless it arrived after they were
    ``written_ns``. Where they ``are_ours``, the names are ids.
    """

    by_name: dict[str, Report]
    source: str
    are_ours: bool
    cover_all: bool
    written_ns: float = math.inf


def _add_row(report: Report, event: ReportedEvent, status: str) -> None:
    """Take a row of detect, diarize or search."""
    report.n_rows += 1
    if status.lower() != OK:
        report.failure = report.failure or status or "the row has no status"
        return
    if not 0 <= event.start <= event.end:
        where = f"{report.file}:{event.line}"
        if math.isnan(event.start + event.end):
            raise ApldaError(f"{where}: the event lacks its start or its end; give both, in seconds")
        checked_times(where, event.start, event.end)
    report.events.append(event)


def _add_score(report: Report, event: ReportedEvent, status: str, *, is_answer: bool) -> None:
    """Take a row of score, which has heard just its own span. Only one that ``is_answer`` can be an event."""
    was_heard = status.lower() in (OK, UNKNOWN, ABSENT)
    report.heard = report.heard or []
    if was_heard:
        report.heard.append(Span(event.start, event.end))
    if (status.lower() == OK and is_answer and event.class_name) or not (was_heard or status == SILENT_WINDOW):
        _add_row(report, event, status)
    else:
        report.n_rows += 1


def _answers_in(table: Table, criterion: str) -> list[bool]:
    """Tell for each row of a table of scores whether it is the answer, and not a runner-up or another criterion's."""
    ranks = table.numbers("rank").tolist()
    return [
        name == criterion and (rank == 1 or name == PRESENCE.name)
        for name, rank in zip(table.columns["criterion"], ranks, strict=True)
    ]


def _events_in(table: Table) -> Iterator[ReportedEvent]:
    columns = table.columns
    n_rows = len(table.lines)
    class_names = map(sys.intern, map(str.strip, columns.get("predicted", [UNNAMED_EVENT] * n_rows)))
    are_warned = map(cache(has_doubt), columns.get("warning", [""] * n_rows))
    scores = table.numbers("probability") if "probability" in columns else np.full(n_rows, np.nan)
    is_probability = ~np.isnan(scores)
    if "score" in columns and not is_probability.all():
        scores = np.where(is_probability, scores, table.numbers("score"))
    ranked = scores.tolist(), is_probability.tolist()
    times = table.numbers("start").tolist(), table.numbers("end").tolist()
    return map(ReportedEvent, *times, class_names, are_warned, table.lines, *ranked)


def _reports_in_table(path: Path) -> Reports:
    by_name: dict[str, Report] = {}
    criterion = None  # the first of a table of scores
    source = str(path)
    for part in read_table_in_parts(path, _OUR_COLUMNS, strip=False):
        columns = part.columns
        cells = {name: list(map(str.strip, columns[name])) for name in columns.keys() & _NUMBER_COLUMNS}
        table = replace(part, columns=columns | cells)
        are_scores = {"criterion", "rank"} <= columns.keys()
        if are_scores and criterion is None:
            criterion = next(iter(columns["criterion"]), None)
        answers = _answers_in(table, criterion or "") if are_scores else None
        rejections = rejections_in(table) if VERDICT in columns else [False] * len(table.lines)
        for row, (name, event, status) in enumerate(
            zip(columns["id"], _events_in(table), columns["status"], strict=True)
        ):
            report = by_name.get(name) or by_name.setdefault(name, Report(source))
            if rejections[row]:
                report.n_rows += 1
            elif answers is None:
                _add_row(report, event, status.strip())
            else:
                _add_score(report, event, status.strip(), is_answer=answers[row])
    written_ns = path.stat().st_mtime_ns if "model" in columns else math.inf
    return Reports(by_name, source, are_ours=True, cover_all=not are_scores, written_ns=written_ns)


def report_of(annotated: Annotated) -> Report:
    """Take what annotations say of one recording."""
    lines = annotated.lines
    events = []
    for span in annotated.spans:
        confidence = annotated.confidences.get(span, math.nan)
        events.append(ReportedEvent(*span, False, lines.get(span[:2], 0), confidence, 0 <= confidence <= 1))
    return Report(str(annotated.file), events, annotated.judged, n_rows=len(events))


def _reports_in_annotations(source: Path, expected: Collection[str]) -> Reports:
    timelines = read_timelines(source, expected)
    by_name = {name: report_of(annotated) for name, annotated in timelines.items()}
    # A file for each recording, or a list of judged hits, says nothing of any other recording.
    cover_all = source.is_file() and all(found.is_named and found.judged is None for found in timelines.values())
    return Reports(by_name, str(source), are_ours=False, cover_all=cover_all)


def read_reports(source: Path, expected: Collection[str]) -> Reports:
    """Read a table, or annotations in a file or a folder. ``expected`` are the recordings that they may be about."""
    is_table = source.is_file() and source.suffix.lower() not in OWN_SUFFIXES
    if source.suffix.lower() in (".csv", ".tsv") and is_table and not source.stat().st_size:
        raise ApldaError(f"{source} is empty, and even a table without events has a header; write it again")
    if is_table and source.stat().st_size == len(EMPTY_ARRAY) and source.read_bytes() == EMPTY_ARRAY:
        return Reports({}, str(source), are_ours=True, cover_all=True)
    if is_table and table_columns(source, _OUR_COLUMNS, {}):
        return _reports_in_table(source)
    return _reports_in_annotations(source, expected)


def reports_of_rows(rows: Iterable[TimelineRow]) -> Reports:
    """Take the rows that detect or diarize gave in Python."""
    by_name: dict[str, Report] = {}
    for number, row in enumerate(rows, 1):
        event = ReportedEvent(row.start, row.end, row.predicted, has_doubt(row.warning), number, row.score)
        if not math.isnan(row.probability):
            event = event._replace(score=row.probability, is_probability=True)
        _add_row(by_name.setdefault(row.id, Report("events")), event, row.status)
    return Reports(by_name, "events", are_ours=True, cover_all=True)


def check_within(report: Report, name: str, seconds: float, *, is_ours: bool) -> None:
    """Refuse an event that lies past the end of its recording, and so cannot be of it."""
    overshoot = OVERSHOOT if is_ours else _PADDING_SECONDS
    for event in report.events:
        if event.start > seconds + _ROUNDING_SECONDS or event.end > seconds + overshoot:
            where = f"{report.file}:{event.line}" if event.line else report.file
            raise ApldaError(
                f"{where}: an event from {event.start:g} to {event.end:g} s, and {name} ends at {seconds:.1f} s; "
                "check that these are the events of this audio, and that their times are seconds"
            )
