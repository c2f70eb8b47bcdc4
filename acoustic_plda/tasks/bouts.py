"""Join the calls of one class into bouts."""

import math
import os
import re
from collections.abc import Sequence

from acoustic_plda.errors import UsageError
from acoustic_plda.tasks.effort import Recording
from acoustic_plda.tasks.periods import timestamp_of
from acoustic_plda.tasks.reported_events import ReportedEvent

_CLOCK_SECONDS = 1.0  # by which a file may seem to begin before the last one has ended


def check_gap(gap: float) -> None:
    if not 0 <= gap < math.inf:
        raise UsageError(f"the gap between bouts is {gap:g}; give seconds, from 0 up")


def _joined(events: Sequence[ReportedEvent], gap: float, earlier_ends: dict[str, float]) -> list[ReportedEvent]:
    """Join one recording's events. ``earlier_ends`` has each class's last end before it, on its own clock."""
    bouts: list[ReportedEvent] = []
    last_of_class: dict[str, int] = {}
    for event in sorted(events, key=lambda event: event.start):
        place = last_of_class.get(event.class_name)
        if place is not None and event.start - bouts[place].end <= gap:
            bout = bouts[place]
            bouts[place] = bout._replace(end=max(bout.end, event.end), is_warned=bout.is_warned or event.is_warned)
            continue
        goes_on = place is None and event.start - earlier_ends.get(event.class_name, -math.inf) <= gap
        last_of_class[event.class_name] = len(bouts)
        bouts.append(event._replace(is_continued=goes_on))
    return bouts


def _recorder_of(recording: Recording) -> tuple[str, str]:
    """Tell a site's recorders apart by what their files' names have before the date."""
    before_date = re.match(r"(.*?)(?<!\d)\d{4}-?\d\d-?\d\d", os.path.basename(recording.id))
    return recording.site, before_date[1] if before_date else ""


def in_bouts(recordings: Sequence[Recording], gap: float) -> list[Recording]:
    """Join events that are at most ``gap`` seconds apart, also from one file of a recorder into the next."""
    joined = [each._replace(events=_joined(each.events, gap, {})) for each in recordings if each.began is None]
    timed = [
        (_recorder_of(each), timestamp_of(each.began), place) for place, each in enumerate(recordings) if each.began
    ]
    last_recorder, last_end = None, -math.inf
    ends: dict[str, float] = {}  # of each class's last call on the recorder, as a timestamp
    for recorder, began, place in sorted(timed):
        recording = recordings[place]
        if recorder != last_recorder or began < last_end - _CLOCK_SECONDS:  # it is another recorder's
            ends = {}
        bouts = _joined(recording.events, gap, {name: end - began for name, end in ends.items()})
        joined.append(recording._replace(events=bouts))
        ends |= {bout.class_name: began + bout.end for bout in bouts}
        last_recorder, last_end = recorder, began + (recording.seconds or 0)
    return joined
