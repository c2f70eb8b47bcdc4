"""Find where a timeline is most wrong."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from acoustic_plda.commands.evaluate.scored_timelines import ScoredTimelines
from acoustic_plda.experiments.figures import Picture
from acoustic_plda.experiments.result import MAX_ERRORS, Listing
from acoustic_plda.metrics.timelines import Mistake
from acoustic_plda.pages.timeline_figures import Stretch, draw_stretch, find_audio
from acoustic_plda.spans import Span, within

_MAX_PICTURES = 6
_EVENTS_PER_STRETCH = 30  # of the usual length, so that each can be seen
_SECONDS_RANGE = (5, 60)
_LEAST_SECONDS = 0.01  # that a mistake weighs, since a mark may have no length


class WorstStretches(NamedTuple):
    listings: list[Listing]
    pictures: list[Callable[[], Picture]]
    notes: list[str]


def _stretch_seconds(scored: ScoredTimelines) -> int:
    durations = [span.end - span.start for pair in scored.pairs.values() for span in pair.reference or pair.output]
    least, most = _SECONDS_RANGE
    if not scored.are_sounds or not durations:
        return most
    return min(max(math.ceil(_EVENTS_PER_STRETCH * median(durations)), least), most)


def _wrong_seconds(mistakes: dict[str, list[Mistake]], length: int) -> dict[tuple[str, int], float]:
    """Add up the mistakes in each stretch, by its recording and its number."""
    wrong: dict[tuple[str, int], float] = defaultdict(float)
    for name, of_recording in mistakes.items():
        for start, end, *_ in of_recording:
            first = int(start // length)
            for number in range(first, max(math.ceil(end / length), first + 1)):
                seconds = min(end, (number + 1) * length) - max(start, number * length)
                wrong[name, number] += max(seconds, _LEAST_SECONDS)
    return wrong


def _stretch(scored: ScoredTimelines, name: str, start: int, length: int, mistakes: list[Mistake]) -> Stretch:
    pair = scored.pairs[name]
    last_end = pair.seconds or max((span.end for span in pair.reference + pair.output), default=0)
    span = Span(start, min(start + length, max(math.ceil(last_end), start + 1)))
    true_name_of = {event.name: event.name for event in pair.output}
    if not scored.are_sounds:
        true_name_of = scored.alignment(name).true_name_of()
    inside = [
        mistake for mistake in mistakes if mistake.start < span.end and (mistake.end > start or mistake.start >= start)
    ]
    return Stretch(name, span, within(pair.reference, [span]), within(pair.output, [span]), inside, true_name_of)


def _row_of(name: str, mistake: Mistake) -> dict[str, Any]:
    times = {"start": round(mistake.start, 3), "end": round(mistake.end, 3)}
    return {"recording": name, **times, "error": mistake.kind, "true": mistake.true, "found": mistake.found}


def worst_stretches(scored: ScoredTimelines) -> WorstStretches:
    """List and draw the stretches with the most wrong seconds, or the first of all if nothing is wrong."""
    mistakes = {name: scored.mistakes(name) for name in scored.pairs}
    length = _stretch_seconds(scored)
    wrong = _wrong_seconds(mistakes, length)
    places = sorted(wrong, key=lambda place: -wrong[place])[:_MAX_PICTURES] or [(next(iter(scored.pairs)), 0)]
    stretches = [_stretch(scored, name, number * length, length, mistakes[name]) for name, number in places]
    rows = [
        {"recording": stretch.recording, "start": stretch.span.start, "end": stretch.span.end}
        | {"wrong_seconds": round(wrong[place], 2), "errors": len(stretch.mistakes)}
        for place, stretch in zip(places, stretches, strict=True)
        if place in wrong
    ]
    every = [(name, mistake) for name, of_recording in mistakes.items() for mistake in of_recording]
    every.sort(key=lambda item: item[1].start - item[1].end)
    listings = [
        Listing("The worst stretches", rows, len(wrong)),
        Listing("The longest errors", [_row_of(*item) for item in every[:MAX_ERRORS]], len(every)),
    ]

    audio = {
        name: find_audio(name, [scored.reference[name].file, scored.path], scored.comparison.audio)
        for name in dict(places)
    }
    notes = []
    if None in audio.values():
        notes.append("Some recordings were not found, and have no spectrogram; give their folder with --audio.")
    pictures: list[Callable[[], Picture]] = [partial(draw_stretch, each, audio[each.recording]) for each in stretches]
    return WorstStretches(listings, pictures, notes)
