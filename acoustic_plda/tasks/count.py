"""Count events by site and period, beside the time that was recorded and the part of it that was not analysed."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.data.files import signature
from acoustic_plda.errors import UsageError, suggest
from acoustic_plda.ledger.lookup import Analysed, analysed_for
from acoustic_plda.public import public
from acoustic_plda.spans import Span, within
from acoustic_plda.tasks.effort import Recording
from acoustic_plda.tasks.periods import periods_of
from acoustic_plda.tasks.reported_events import Reports, read_reports

COLUMNS = ("site", "period", "minutes_recorded", "class", "events", "seconds", "minutes_not_analysed", "events_warned")
# A table that has these is ours. Later releases add columns after them.
FIRST_COLUMNS = COLUMNS[: COLUMNS.index("seconds") + 1]
PERIODS = ("recording", "hour", "day")


@public
class CountRow(NamedTuple):
    """A row of the table of counts, whose column ``class`` is ``class_name`` here.

    Where nothing was analysed, the counts are None and not 0. So are the minutes, if a recording's length is unknown.
    """

    site: str
    period: str
    minutes_recorded: float | None
    class_name: str
    events: int | None
    seconds: float | None
    minutes_not_analysed: float | None = 0.0
    events_warned: int | None = 0


def read_with_ledger(source: Path, expected: Collection[str]) -> tuple[Reports, Analysed | None]:
    """Read reports and any ledger beside them as they were at one moment, though a run may be adding to them."""
    while True:
        before = signature(str(source))
        analysed = analysed_for(source)
        reports = read_reports(source, [*expected, *(analysed.ids if analysed else ())])
        if source.is_dir() or signature(str(source)) == before:
            return reports, analysed


@dataclass
class _Totals:
    """The sums of one site and period, in seconds. Those that were ``analysed`` are by the classes left unsought."""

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
    return by != "recording"


def count(recordings: Sequence[Recording], by: str, class_names: Collection[str] = ()) -> list[CountRow]:
    """Give every class a row in every period. An event counts where it starts, and its seconds where they lie."""
    totals: dict[tuple[str, float, str], _Totals] = defaultdict(_Totals)
    found_names = set()
    for recording in recordings:
        timed_periods = periods_of(recording, by)
        periods = [period.span for period in timed_periods]
        period_totals = [totals[recording.site, timestamp, span.name] for timestamp, span in timed_periods]
        for period, total in zip(periods, period_totals, strict=True):
            total.add_effort(recording, period)
        starts = [period.start for period in periods]
        for event in recording.events:
            found_names.add(event.class_name)
            first = bisect.bisect_right(starts, event.start) - 1
            period_totals[first].n_events[event.class_name] += 1
            period_totals[first].n_warned[event.class_name] += event.is_warned
            end = min(event.end, recording.seconds or math.inf)
            for index in range(first, bisect.bisect_left(starts, end)):
                overlap = min(end, periods[index].end) - max(event.start, starts[index])
                period_totals[index].event_seconds[event.class_name] += max(overlap, 0)
    names = sorted({*class_names, *found_names}) or [""]
    return [total.row(site, period, name) for (site, _, period), total in sorted(totals.items()) for name in names]
