"""From speech to windows, and from windows that each have a speaker to turns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.spans import Span
from acoustic_plda.system.model import Model

# These were chosen on meetings and calls that were spliced from LibriSpeech's training chapters.
WINDOW_SECONDS = 1.5
HOP_SECONDS = 0.5
STAY_WITHIN_SEGMENT = 0.98  # the chance that a window has the speaker of the one before, with no pause between them
_STAY_OVER_PAUSE = 0.85  # the same over the briefest pause
_PAUSE_SCALE_SECONDS = 2.0  # over which that chance falls by a factor of e
_PADDING_SECONDS = 0.2  # for breaths and quiet sounds on either side of the voicing
MAX_PAUSE_SECONDS = 0.7  # within a turn

_TOUCHING_SECONDS = 1e-6


class SpeechWindow(NamedTuple):
    """So many seconds, its ``length``, of one person's speech. The time that is ``owned`` goes to that person.

    No other window and no other voice has its ``unshared_seconds``. It has the speaker of the window before it with
    the chance ``stay``.
    """

    owned: list[Span]
    length: float
    unshared_seconds: float
    stay: float


class Turn(NamedTuple):
    """A stretch of one ``speaker``'s talk, with the indices of the ``windows`` that it is made of."""

    start: float
    end: float
    speaker: int
    windows: list[int]


def in_sequence(spans: Sequence[Span], *, limits: Span | None) -> list[SpeechWindow]:
    """Make windows of spans that are in order of time. Where two overlap, each owns half of what they share.

    With ``limits``, a window also owns a little of a pause beside it, but nothing outside those.
    """
    starts = np.array([span.start for span in spans], float)
    ends = np.array([span.end for span in spans], float)
    lengths = ends - starts

    overlaps_next = starts[1:] < ends[:-1]
    borders = np.maximum.accumulate(((starts[1:] + ends[:-1]) / 2)[overlaps_next])
    starts[1:][overlaps_next] = borders
    ends[:-1][overlaps_next] = borders
    ends = np.maximum(ends, starts)
    unshared_seconds = ends - starts

    pauses = np.append(math.inf, starts[1:] - ends[:-1])  # before each window
    stay_over_pause = _STAY_OVER_PAUSE * np.exp(-pauses / _PAUSE_SCALE_SECONDS)
    stay = np.where(pauses > _TOUCHING_SECONDS, stay_over_pause, STAY_WITHIN_SEGMENT)

    if limits:
        midpoints = (starts[1:] + ends[:-1]) / 2
        starts = np.maximum(starts - _PADDING_SECONDS, np.append(limits.start, midpoints))
        ends = np.minimum(ends + _PADDING_SECONDS, np.append(midpoints, limits.end))
    owned = [[Span(start, end)] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return list(map(SpeechWindow, owned, lengths.tolist(), unshared_seconds.tolist(), stay.tolist()))


def turns_of(windows: Sequence[SpeechWindow], speakers: Array, *, bridges_pauses: bool = True) -> list[Turn]:
    """Join each speaker's windows into turns, in order of their start. Those of two speakers may overlap."""
    max_pause = MAX_PAUSE_SECONDS if bridges_pauses else 0
    turns: list[Turn] = []
    last_turn_of: dict[int, int] = {}  # an index into the turns, by speaker
    for span, index in sorted((span, index) for index, window in enumerate(windows) for span in window.owned):
        speaker = int(speakers[index])
        last = last_turn_of.get(speaker)
        if last is not None and span.start - turns[last].end <= max_pause + _TOUCHING_SECONDS:
            turns[last].windows.append(index)
            turns[last] = turns[last]._replace(end=max(span.end, turns[last].end))
        else:
            last_turn_of[speaker] = len(turns)
            turns.append(Turn(span.start, span.end, speaker, [index]))
    return turns


def speech_segments(model: Model, chunk: Chunk) -> list[Span]:
    """Find a chunk's speech with the model's speech detector, in the recording's time."""
    found = model.speech_detector.find_speech(np.ascontiguousarray(chunk.samples[0]), chunk.rate)
    return [Span(chunk.start + span.start, chunk.start + span.end) for span in found]
