"""What happens when in a recording: events, on a track for each class."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from acoustic_plda.audio.meter import Measurements
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.models.classifier import REMARK
from acoustic_plda.public import public
from acoustic_plda.spans import Span, within
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.scorer import WARNING_SEPARATOR, WarningCount, warnings_in

_TOUCHING_SECONDS = 1e-6
_PLACES = 8  # of a probability in a table, from which a limit on it is taken
_MIN_SECONDS = 5e-4
_BRIEF_SECONDS = 0.05  # such an event's times have two more decimals


class Event(NamedTuple):
    """A sound or a speaker's turn, in seconds. ``probability`` is NaN if the model is not calibrated.

    Its ``band`` is in Hz, if that was asked for.
    """

    start: float
    end: float
    predicted: str
    score: float
    probability: float
    warning: str = ""
    band: tuple[float, ...] = ()

    def within(self, regions: Sequence[Span]) -> list["Event"]:
        """Give its parts that lie in the regions, which must be in order and must not overlap."""
        return [self._replace(start=part.start, end=part.end) for part in within([Span(*self[:2])], regions)]


@public
class TimelineRow(NamedTuple):
    """A row of the tables of detect and diarize. A recording that failed has one, with its ``status`` alone."""

    id: str
    start: float
    end: float
    predicted: str
    score: float
    probability: float
    status: str
    model: str
    warning: str = ""

    @classmethod
    def of(cls, name: str, event: Event, status: str, fingerprint: str) -> "TimelineRow":
        return cls(name, *event[:5], status, fingerprint, event.warning)


# A table that has these is ours. Later releases add columns after them.
FIRST_TIMELINE_COLUMNS = TimelineRow._fields[: TimelineRow._fields.index("model") + 1]


class Timeline(NamedTuple):
    """One recording: its ``row``, a manifest of one with its status; its ``events`` by their start; its length."""

    row: Manifest
    events: list[Event]
    seconds: float = 0.0
    measurements: Measurements | None = None  # of its file, if that could be decoded

    @property
    def spans(self) -> list[Span]:
        return [Span(*event[:3]) for event in self.events]

    def table(self, fingerprint: str) -> list[TimelineRow]:
        """Make the rows of its events, or the one row that says why it failed."""
        name = self.row.id[0]
        status = self.row.status[0]
        shown = self.events if status == OK else [Event(math.nan, math.nan, "", math.nan, math.nan)]
        return [TimelineRow.of(name, event, status, fingerprint) for event in shown]


def usual_warnings(cells: Sequence[str]) -> str:
    """Make an event's cell of warnings from those of its windows, with the warnings that most of them have."""
    counts = Counter(warning for cell in cells for warning in warnings_in(cell))
    return WARNING_SEPARATOR.join(warning for warning, count in counts.items() if 2 * count > len(cells))


def with_advice(timelines: Iterable[Timeline], model: Model, warnings: list[str]) -> Iterator[Timeline]:
    """Pass the timelines on, and at the end add advice to the ``warnings`` if many events have a warning."""
    count = WarningCount()
    for timeline in timelines:
        count.add(event.warning for event in timeline.events)
        yield timeline
    warnings.extend(count.advice(model))


def _weighted_mean(first: float, second: float, share_of_first: float) -> float:
    """Average two scores. Digital silence has none, and then the other stands."""
    if math.isnan(first) or math.isnan(second):
        return second if math.isnan(first) else first
    return share_of_first * first + (1 - share_of_first) * second


def _joined(first: Event, second: Event) -> Event:
    """Make one event from the start of the first to the end of the second. Each counts by its length."""
    share = (first.end - first.start) / (first.end - first.start + second.end - second.start)
    later = [
        warning for warning in warnings_in(second.warning) if not warning.startswith(REMARK)
    ]  # the first has its own
    edges_hz = first.band + second.band
    return first._replace(
        end=max(first.end, second.end),
        band=(min(edges_hz), max(edges_hz)) if edges_hz else (),
        score=_weighted_mean(first.score, second.score, share),
        probability=share * first.probability + (1 - share) * second.probability,
        warning=WARNING_SEPARATOR.join(dict.fromkeys(warnings_in(first.warning) + later)),
    )


def _rounded(event: Event) -> Event:
    """Round an event's times to milliseconds, or more finely if it is very brief."""
    places = 5 if event.end - event.start < _BRIEF_SECONDS else 3
    return event._replace(start=round(event.start, places), end=round(event.end, places))


class Tracks:
    """Takes a recording's events in order, and joins those on one class's track that touch or are within ``max_pause``.

    Tracks may overlap. If it ``tells_beginnings``, an event is first given with an end of NaN.
    Two chunks may place one edge differently, so an event that opens a chunk also joins one within ``seam`` before it.
    """

    def __init__(
        self,
        min_probabilities: Mapping[str, float] = MappingProxyType({}),
        *,
        max_pause: float = 0.0,
        seam: float = 0.0,
        tells_beginnings: bool = False,
    ) -> None:
        self._min_probabilities = min_probabilities
        self._tells_beginnings = tells_beginnings
        self._reach = max_pause + _TOUCHING_SECONDS
        self._reach_at_seam = max(self._reach, seam)
        self._chunk_start = 0.0
        self._open: dict[str, Event] = {}  # the last event of each class, while it may yet go on

    def _is_worth_telling(self, event: Event) -> bool:
        probability = round(event.probability, _PLACES)
        is_likely = math.isnan(probability) or probability >= self._min_probabilities.get(event.predicted, 0)
        return is_likely and event.end - event.start > _MIN_SECONDS

    def _continues(self, last: Event, event: Event) -> bool:
        opens_chunk = event.start < self._chunk_start + _TOUCHING_SECONDS
        return event.start - last.end < (self._reach_at_seam if opens_chunk else self._reach)

    def add(self, events: Iterable[Event], until: float = math.inf) -> list[Event]:
        """Take the next events, and give those that are now complete, since no more will start before ``until``."""
        if self._tells_beginnings:  # an event that is told to have begun must also be told to end
            events = filter(self._is_worth_telling, events)
        complete = []
        begun = []
        for event in events:
            last = self._open.get(event.predicted)
            if last and self._continues(last, event):
                self._open[event.predicted] = _joined(last, event)
                continue
            if last:
                complete.append(last)
            if self._tells_beginnings:  # both of its rows must have the same start
                event = event._replace(start=math.floor(1000 * event.start + 1e-6) / 1000)
                begun.append(event._replace(end=math.nan))
            self._open[event.predicted] = event

        self._chunk_start = until
        ended_classes = [name for name, event in self._open.items() if event.end <= until - self._reach_at_seam]
        complete += [self._open.pop(name) for name in ended_classes]
        ended = [_rounded(event) for event in sorted(complete) if self._is_worth_telling(event)]
        if not begun:
            return ended
        return sorted(begun + ended, key=lambda event: event.start if math.isnan(event.end) else event.end)
