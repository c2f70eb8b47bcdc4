"""Put recordings on one clock for each site, and cut their time into hours or days."""

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from acoustic_plda.corpora.clock import may_be_one_instant, time_in_name, zone_named
from acoustic_plda.errors import ApldaError, Outcome, counted, some
from acoustic_plda.spans import Span
from acoustic_plda.tasks.effort import Recording

_NUMBERED = re.compile(r"(.*?)(?<!\d)(\d+)")
_MIN_COUNTER_DIGITS = 3
WHOLE = "all"  # the one period of a site's total
HOUR_OF_DAY = "hour of the day"  # periods that add up the same hour of every day
_HOUR = timedelta(hours=1)


class Zones(NamedTuple):
    """The zone in which times are ``shown``, and that of the ``recorders`` that state none, where the user says."""

    shown: tzinfo | None = None
    recorders: tzinfo | None = None

    @classmethod
    def named(cls, shown: str | None, recorders: str | None) -> "Zones":
        """Read the zones as a user types them. Raises UsageError."""
        return cls(*(None if name is None else zone_named(name) for name in (shown, recorders)))


def _start_of(recording: Recording) -> datetime:
    if recording.began is None:
        raise ApldaError(
            f"nothing says when {recording.id} was recorded; give the pattern of the times in the names, "
            "as in --time-pattern %Y%m%d_%H%M%S, or count --by recording"
        )
    return recording.began


def _refuse_pieces_of_one_time(recordings: Sequence[Recording]) -> None:
    """Refuse numbered pieces that all carry one start, since they would be counted on top of each other."""
    numbered = {}
    for recording in recordings:
        found = _NUMBERED.fullmatch(os.path.splitext(recording.id)[0])
        # After a time, a shorter number is a channel's or a microphone's.
        if found and (len(found[2]) >= _MIN_COUNTER_DIGITS or not time_in_name(recording.id)):
            numbered[found[1], int(found[2])] = recording
    for (prefix, number), first in numbered.items():
        second = numbered.get((prefix, number + 1))
        if second is None or number > 1:  # a cutter counts from 0 or from 1, and a serial number does not
            continue
        # The counter may have been read as milliseconds.
        first_start, second_start = (_start_of(piece).replace(microsecond=0) for piece in (first, second))
        if may_be_one_instant(first_start, second_start):
            raise ApldaError(
                f"{first.id} and {second.id} both say that they began at {first_start:%Y-%m-%d %H:%M:%S}; if they "
                "are pieces of one recording, name each after its own time, or else give each recorder its own folder"
            )


def _with_zone(recording: Recording, zone: tzinfo | None, n_with_its_metadata: int) -> datetime:
    """Settle the zone of a recording's start, by the recorders' ``zone`` and by how many files share its metadata."""
    start = _start_of(recording)
    stated = recording.began_by_metadata
    if stated and n_with_its_metadata > 1:  # they are pieces of one recording
        return start.replace(tzinfo=stated.tzinfo)
    if stated and zone and start.replace(tzinfo=zone, microsecond=0) == stated.replace(microsecond=0):  # it was renamed
        return start.replace(tzinfo=zone)
    if start.tzinfo or zone is None:
        return start
    placed = start.replace(tzinfo=zone)
    if placed.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != start:
        raise ApldaError(
            f"{recording.id} began at {start:%Y-%m-%d %H:%M}, which the clocks of {zone} skipped, so its recorder "
            "keeps no summer time; give --recorder-timezone its fixed offset, such as +01:00"
        )
    return placed


def _on_one_clock(starts: dict[str, datetime], zone: tzinfo | None) -> dict[str, datetime]:
    """Show one site's starts in a zone. By default that is the one that all of them have, or else UTC."""
    zones = {start.tzinfo for start in starts.values() if start.tzinfo}
    without_zone = [name for name, start in starts.items() if not start.tzinfo]
    if without_zone and (zone or len(zones) > 1):
        raise ApldaError(
            f"nothing says in which time zone {some(without_zone, 3)} began; say how the recorder's clock was set, "
            "as in --recorder-timezone UTC"
        )
    if without_zone:
        return {name: start.replace(tzinfo=None) for name, start in starts.items()}
    zone = zone or (zones.pop() if len(zones) == 1 else UTC)
    return {name: start.astimezone(zone) for name, start in starts.items()}


def on_clocks(recordings: Sequence[Recording], zones: Zones) -> Outcome[list[Recording]]:
    """Give every recording its start in the zone in which its site is counted. Raises ApldaError if one has none."""
    _refuse_pieces_of_one_time(recordings)
    placed = []
    doubtful = []
    by_site = sorted(recordings, key=lambda recording: recording.site)
    for _, group in itertools.groupby(by_site, key=lambda recording: recording.site):
        of_site = list(group)
        n_files = Counter(recording.began_by_metadata for recording in of_site)
        starts = {
            recording.id: _with_zone(recording, zones.recorders, n_files[recording.began_by_metadata])
            for recording in of_site
        }
        doubtful += [name for name, start in starts.items() if start.utcoffset() != start.replace(fold=1).utcoffset()]
        shown = _on_one_clock(starts, zones.shown or zones.recorders)
        placed += [recording._replace(began=shown[recording.id]) for recording in of_site]
    warnings = []
    if doubtful:
        warnings.append(
            f"{counted(len(doubtful), 'recordings began')} in the hour that comes twice when summer time ends, and "
            f"the first is taken: {some(doubtful, 3)}; to settle it, end each name with its offset, as in +0100"
        )
    return Outcome(placed, warnings)


def zones_by_site(recordings: Sequence[Recording]) -> dict[str, str]:
    """Name the zone of each site, for recordings that are on their clocks."""
    return {recording.site: str(_start_of(recording).tzinfo or "the recorder's own time") for recording in recordings}


class Period(NamedTuple):
    """An hour or a day, which begins at a POSIX ``timestamp``. The times of its ``span`` are those of one recording."""

    timestamp: float
    span: Span


def timestamp_of(moment: datetime) -> float:
    """Count seconds evenly, which arithmetic on local times does not. A time without a zone counts as if in UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _hour_at(moment: datetime) -> tuple[float, float, str]:
    """Give the timestamps between which the hour of this moment lies, and its name."""
    first = moment.replace(minute=0, second=0, microsecond=0)
    return timestamp_of(first), timestamp_of(first) + _HOUR.total_seconds(), first.isoformat(" ", "minutes")


def _day_at(moment: datetime) -> tuple[float, float, str]:
    """Give the timestamps between which the day of this moment lies, and its name. It may have 23 or 25 hours."""
    first, following = (datetime.combine(moment.date() + timedelta(days), time(), moment.tzinfo) for days in (0, 1))
    return timestamp_of(first), timestamp_of(following), f"{first:%Y-%m-%d} {moment.tzinfo or ''}".rstrip()


def periods_of(recording: Recording, by: str) -> list[Period]:
    """List the hours or the days that a recording reaches into, or give it one period of its own."""
    if by in ("recording", "site"):
        return [Period(0, Span(0, math.inf, recording.id if by == "recording" else WHOLE))]
    if by == HOUR_OF_DAY:
        hours = [period.span for period in periods_of(recording, "hour")]
        return [Period(0, hour._replace(name=hour.name[len("2024-05-01 ") :][:5])) for hour in hours]
    began = _start_of(recording)
    origin = timestamp_of(began)
    seconds = recording.seconds or max((event.end for event in recording.events), default=0)
    periods: list[Period] = []
    position = origin
    while position - origin < seconds or not periods:
        moment = datetime.fromtimestamp(position, began.tzinfo or UTC).replace(tzinfo=began.tzinfo)
        first, following, name = _hour_at(moment) if by == "hour" else _day_at(moment)
        periods.append(Period(first, Span(position - origin, following - origin, name)))
        position = following
    return periods
