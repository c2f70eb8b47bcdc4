"""Count events by site and period, beside the time that was recorded and the part of it that was not analysed."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.files import signature
from acoustic_plda.errors import UsageError, some, suggest
from acoustic_plda.ledger.lookup import Analysed, analysed_for
from acoustic_plda.metrics.precision import TrueCounts, are_drawn, are_judged, is_sample, true_counts
from acoustic_plda.public import public
from acoustic_plda.spans import Span, within
from acoustic_plda.tasks.bouts import check_gap, in_bouts
from acoustic_plda.tasks.effort import Recording
from acoustic_plda.tasks.periods import periods_of
from acoustic_plda.tasks.probability_limits import ProbabilityLimits
from acoustic_plda.tasks.reported_events import ReportedEvent, Reports, read_reports

COLUMNS = ("site", "period", "minutes_recorded", "class", "events", "seconds", "minutes_not_analysed", "events_warned")
WITH_ESTIMATES = (*COLUMNS, "estimated", "low", "high")
# A table that has these is ours. Later releases add columns after them.
FIRST_COLUMNS = COLUMNS[: COLUMNS.index("seconds") + 1]
PERIODS = ("recording", "hour", "day", "site")


@public
class CountRow(NamedTuple):
    """A row of the table of counts, whose column ``class`` is ``class_name`` here.

    Where nothing was analysed, the counts are None and not 0. So are the minutes, if a recording's length is unknown.
    With verdicts, the ``estimated`` number of true events lies from ``low`` to ``high``, at 95%.
    """

    site: str
    period: str
    minutes_recorded: float | None
    class_name: str
    events: int | None
    seconds: float | None
    minutes_not_analysed: float | None = 0.0
    events_warned: int | None = 0
    estimated: float | None = None
    low: int | None = None
    high: int | None = None


def read_with_ledger(source: Path, expected: Collection[str]) -> tuple[Reports, Analysed | None]:
    """Read reports and any ledger beside them as they were at one moment, though a run may be adding to them."""
    while True:
        before = signature(str(source))
        analysed = analysed_for(source)
        reports = read_reports(source, [*expected, *(analysed.ids if analysed else ())])
        if source.is_dir() or signature(str(source)) == before:
            return reports, analysed


@dataclass(slots=True)
class _Totals:
    """The sums of one site and period, in seconds. Those that were ``analysed`` are by the classes left unsought."""

    index: int
    recorded: float = 0.0
    has_unknown_length: bool = False
    analysed: dict[frozenset[str], float] = field(default_factory=lambda: defaultdict(float))
    n_events: Counter[str] = field(default_factory=Counter)
    n_warned: Counter[str] = field(default_factory=Counter)
    event_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add_effort(self, recording: Recording, period: Span) -> None:
        if recording.seconds is None:
            self.has_unknown_length = True
        else:
            self.recorded += min(period.end, recording.seconds) - max(period.start, 0)
        self.analysed[recording.blind_to] += sum(span.end - span.start for span in within(recording.analysed, [period]))

    def row(self, site: str, period: str, class_name: str) -> CountRow:
        analysed = sum(seconds for unsought, seconds in self.analysed.items() if class_name not in unsought)
        minutes = None if self.has_unknown_length else round(self.recorded / 60, 3)
        not_analysed = None if self.has_unknown_length else round(max(self.recorded - analysed, 0) / 60, 3)
        n_events = self.n_events[class_name]
        if not (analysed or n_events):
            return CountRow(site, period, minutes, class_name, None, None, not_analysed, None)
        seconds = round(self.event_seconds.get(class_name, 0.0), 3)
        return CountRow(site, period, minutes, class_name, n_events, seconds, not_analysed, self.n_warned[class_name])


def needs_clocks(by: str) -> bool:
    """Tell whether counting by this period needs each recording's start. Raises UsageError for another word."""
    if by not in PERIODS:
        raise UsageError(f"there is no counting by {by!r}; {suggest(by, PERIODS)}")
    return by in ("hour", "day")


class _Judged(NamedTuple):
    """The ``events`` of one class, and the index of the row's period in which each starts."""

    events: list[ReportedEvent]
    periods: list[int]

    def arrays(self) -> tuple[Array, Array]:
        """Give their scores and their verdicts."""
        return np.array([event.rank_score for event in self.events]), np.array(
            [event.verdict for event in self.events], int
        )


def no_estimate_of(class_name: str, verdicts: Array) -> str:
    """Say why a class has no estimate, and what to do."""
    if are_drawn(verdicts).any():
        reason = "the judged events are no random sample of its scores; judge the whole sample, or draw a new one"
    elif are_judged(verdicts).any():
        reason = "its verdicts were picked, and hold for those events alone; draw some with review --sample"
    else:
        reason = "none of its events was judged; draw some with review --sample"
    return f"There is no estimate for {class_name}: {reason}."


def _with_estimates(rows: list[CountRow], judged: _Judged) -> list[CountRow]:
    """Add the true events to one class's rows, which are in the order of its periods."""
    scores, verdicts = judged.arrays()
    sites = np.unique([row.site for row in rows], return_inverse=True)[1]
    counts = true_counts(scores, verdicts, np.array(judged.periods, int), sites, has_sample=is_sample(scores, verdicts))
    return [
        row
        if row.events is None
        else row._replace(
            estimated=None if math.isnan(estimated) else round(estimated, 1), low=int(low), high=int(high)
        )
        for row, estimated, low, high in zip(rows, *(values.tolist() for values in counts), strict=True)
    ]


def count(
    recordings: Sequence[Recording], by: str, class_names: Collection[str] = (), *, estimates: bool = False
) -> list[CountRow]:
    """Give every class a row in every period. An event counts where it starts, and its seconds where they lie."""
    totals: dict[tuple[str, float, str], _Totals] = defaultdict(lambda: _Totals(len(totals)))
    found: dict[str, _Judged] = defaultdict(lambda: _Judged([], []))
    for recording in recordings:
        timed_periods = periods_of(recording, by)
        periods = [period.span for period in timed_periods]
        period_totals = [totals[recording.site, timestamp, span.name] for timestamp, span in timed_periods]
        for period, total in zip(periods, period_totals, strict=True):
            total.add_effort(recording, period)
        starts = [period.start for period in periods]
        for event in recording.events:
            of_class = found[event.class_name]
            first = bisect.bisect_right(starts, event.start) - 1
            if not event.is_continued:
                period_totals[first].n_events[event.class_name] += 1
                period_totals[first].n_warned[event.class_name] += event.is_warned
            if estimates:
                of_class.events.append(event)
                of_class.periods.append(period_totals[first].index)
            end = min(event.end, recording.seconds or math.inf)
            for index in range(first, bisect.bisect_left(starts, end)):
                overlap = min(end, periods[index].end) - max(event.start, starts[index])
                period_totals[index].event_seconds[event.class_name] += max(overlap, 0)
    by_class = []
    for name in sorted({*class_names, *found}) or [""]:
        rows = [total.row(site, period, name) for (site, _, period), total in totals.items()]
        by_class.append(_with_estimates(rows, found[name]) if estimates else rows)
    return [rows[totals[key].index] for key in sorted(totals) for rows in by_class]


def overall(recordings: Sequence[Recording]) -> tuple[dict[str, TrueCounts], list[str]]:
    """Estimate each class's true events in all the recordings together, and say why any class has no estimate."""
    by_class: dict[str, _Judged] = defaultdict(lambda: _Judged([], []))
    for recording in recordings:
        for event in recording.events:
            by_class[event.class_name].events.append(event)
    counts, caveats = {}, []
    for name, judged in sorted(by_class.items()):
        scores, verdicts = judged.arrays()
        one_group = np.zeros(len(scores), int), np.zeros(1, int)
        found = true_counts(scores, verdicts, *one_group, has_sample=is_sample(scores, verdicts))
        if np.isnan(found.estimated[0]):
            caveats.append(no_estimate_of(name, verdicts))
        else:
            counts[name] = found
    return counts, caveats


def _require_probabilities(recordings: list[Recording], limits: Mapping[str, float], source: str) -> None:
    """Refuse a limit on events that have only a score. One with neither, as a dead microphone's, is always kept."""
    events = [event for recording in recordings for event in recording.events]
    having = {event.class_name for event in events if event.is_probability}
    if events and not having:
        raise UsageError(f"{source} has no probabilities to set a limit on; leave that out")
    only_scored = {event.class_name for event in events if not (event.is_probability or math.isnan(event.score))}
    if limited := sorted(name for name in only_scored if limits[name]):
        raise UsageError(
            f"{source} has no probabilities of {some(limited, 3)} to set a limit on; "
            "name the classes that have them, as in --min-probability Dog=0.8"
        )


@dataclass(frozen=True)
class Selection:
    """What is counted: the events within the ``limits``, or with a ``bout_gap`` their bouts; and their ``verdicts``."""

    limits: ProbabilityLimits = field(default_factory=ProbabilityLimits)
    bout_gap: float | None = None
    verdicts: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.bout_gap is not None:
            check_gap(self.bout_gap)
        if self.bout_gap is not None and self.verdicts:
            raise UsageError("verdicts on single calls do not say how many bouts are true; give the verdicts or a gap")

    def applied_to(
        self, recordings: list[Recording], known: Collection[str], source: str
    ) -> tuple[list[Recording], set[str]]:
        """Give the recordings with just what is counted, and the classes that they had. ``known`` are the models'."""
        names = {event.class_name for recording in recordings for event in recording.events}
        if self.limits.are_set:
            limits = self.limits.for_classes({*names, *known}, source)
            _require_probabilities(recordings, limits, source)

            def is_kept(event: ReportedEvent) -> bool:
                return not event.is_probability or event.score >= limits[event.class_name]

            recordings = [
                recording._replace(events=list(filter(is_kept, recording.events))) for recording in recordings
            ]
        return recordings if self.bout_gap is None else in_bouts(recordings, self.bout_gap), names
