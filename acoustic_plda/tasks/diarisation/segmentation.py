"""Find a chunk's speech, and cut it into windows of one voice each.

A segmenter hears about 10 s at a time, and tells a few *local speakers* apart in them. Who those are is left to the
clustering. Without a segmenter, overlapping windows are laid along the speech, and know of no change of speaker.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.audio.crosstalk import separated
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.features.networks.segmenter import Segmenter
from acoustic_plda.spans import Span, spans_of, windows_in, within
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.turns import (
    HOP_SECONDS,
    STAY_WITHIN_SEGMENT,
    WINDOW_SECONDS,
    SpeechWindow,
    in_sequence,
    speech_segments,
)

# These were chosen on meetings and calls that were spliced from LibriSpeech's training chapters.
_MIN_ACTIVITY = 0.4  # for a frame to have a speaker; the segmenter leaves out the quiet ends of words
_MIN_ALONE_SECONDS = 0.3  # with less, a local speaker is embedded together with whoever overlaps
_MIN_SECONDS = 0.1  # a local speaker who says less is dropped
_MIN_LEVEL = 0.03  # to which quiet speech is raised, since some models take a quiet voice for another


class WindowedSpeech(NamedTuple):
    """Some ``windows``, each of which is to be embedded from its entry of ``spans`` in the ``audio``."""

    windows: list[SpeechWindow]
    spans: list[Span]
    audio: Chunk


class SegmenterWindow(NamedTuple):
    """The ``activity`` (frames, local speakers) from ``start`` seconds on. It decides only its ``middle``."""

    start: float
    middle: Span
    activity: Array


def find_windows(model: Model, chunk: Chunk, speech: Sequence[Span] | None) -> list[WindowedSpeech]:
    """Cut the speech of a chunk's core into windows, for each channel that has a talker of its own or for their mix.

    ``speech`` has the regions that hold speech, in order. If it is None, they are found.
    """
    is_binaural = audio_format_of(model.steps).channels == "binaural"
    sources = [chunk] if is_binaural else separated(chunk)
    if len(sources) > 1:
        speech = None  # the given regions do not say on which channel; the turns are cut to them later
    if model.segmenter:
        return [_windows_of_local_speakers(model.segmenter, source, speech) for source in sources]
    return [_windows_along_speech(model, source, speech) for source in sources]


def align_permutation(reference: Array, activity: Array) -> Array:
    """Reorder the local speakers of an ``activity`` so that they best match a ``reference`` for the same frames."""
    from scipy.optimize import linear_sum_assignment

    _, order = linear_sum_assignment(reference.T @ activity, maximize=True)
    return activity[:, order]


def _averaged(activity: Array, neighbours: Sequence[tuple[int, Array]]) -> Array:
    """Average a window's activity with its neighbours', each of which starts so many frames later than it does."""
    taper = np.hamming(len(activity))[:, None]  # the segmenter knows least about the ends of what it hears
    total = taper * activity
    weights = taper.copy()
    for shift, neighbour in neighbours:
        frames = np.arange(max(shift, 0), min(shift + len(neighbour), len(activity)))
        weight = taper.take(frames - shift, axis=0, mode="clip")
        total[frames] += weight * align_permutation(activity[frames], neighbour[frames - shift])
        weights[frames] += weight
    return total / weights


def segment_windows(segmenter: Segmenter, chunk: Chunk) -> Iterator[SegmenterWindow]:
    """Run the segmenter on windows that overlap by about half, and whose middles fill the chunk's core."""
    core = chunk.core
    n_windows = max(round((core.end - core.start) / (segmenter.seconds / 2)), 1)
    edges = np.linspace(core.start, core.end, n_windows + 1).tolist()
    middles = list(itertools.starmap(Span, itertools.pairwise(edges)))
    centred_starts = [(middle.start + middle.end - segmenter.seconds) / 2 for middle in middles]
    starts = [max(min(start, chunk.whole.end - segmenter.seconds), chunk.whole.start) for start in centred_starts]
    activities = {
        start: segmenter.activity(chunk.samples_in(Span(start, start + segmenter.seconds))[0], chunk.rate)
        for start in set(starts)
    }
    for index, (start, middle) in enumerate(zip(starts, middles, strict=True)):
        nearby_starts = sorted(set(starts[max(index - 1, 0) : index + 2]) - {start})
        neighbours = [(round((other - start) / segmenter.frame_seconds), activities[other]) for other in nearby_starts]
        yield SegmenterWindow(start, middle, _averaged(activities[start], neighbours))


def _who_speaks(activity: Array, is_speech: Array | None) -> Array:
    """Mark the likeliest local speakers of each frame, as many as the activity leads one to expect there.

    If a mask of the frames says which of them hold speech, just those have a speaker. Returns (frames, speakers).
    """
    n_expected = activity.sum(axis=1)
    n_speaking = np.maximum(n_expected.round(), n_expected > _MIN_ACTIVITY)
    if is_speech is not None:
        n_speaking = np.maximum(n_speaking, 1) * is_speech
    ranks = (-activity).argsort(axis=1).argsort(axis=1)
    return ranks < n_speaking[:, None]


class _Frames:
    """The frames of one of the segmenter's windows, in the time of the recording."""

    def __init__(self, window: SegmenterWindow, frame_seconds: float, limits: Span) -> None:
        self.middle = window.middle
        self.frame_seconds = frame_seconds
        self.centres = window.start + frame_seconds * (np.arange(len(window.activity)) + 0.5)
        self._start = window.start
        self._limits = limits

    def spans(self, mask: Array) -> list[Span]:
        """Give the stretches of time that a mask of the frames covers."""
        runs = spans_of(mask, self.frame_seconds)
        return within([Span(self._start + run.start, self._start + run.end) for run in runs], [self._limits])

    def are_in(self, regions: Sequence[Span]) -> Array:
        """Mark the frames whose centres lie in some regions, which are in order."""
        edges = [time for region in within([self._limits], regions) for time in (region.start, region.end)]
        return np.searchsorted(edges, self.centres) % 2 == 1

    def nearest_to_middle(self, frames: Array) -> Array:
        """Keep those of some frames that lie in the middle, and as many beside it as one whole window needs."""
        times = self.centres[frames]
        distances = np.maximum(np.maximum(self.middle.start - times, times - self.middle.end), 0)
        n_kept = max(np.count_nonzero(distances == 0), round(WINDOW_SECONDS / self.frame_seconds))
        return np.sort(frames[np.argsort(distances, kind="stable")[:n_kept]])


def _windows_of_speaker(frames: _Frames, speaks: Array, is_alone: Array) -> Iterator[tuple[SpeechWindow, list[Span]]]:
    """Cut what one local speaker says in the middle into windows, each with the spans that it is embedded from.

    ``speaks`` and ``is_alone`` mask the frames. Overlapped speech goes to the nearest window, but is not embedded.
    """
    is_clean = is_alone.sum() * frames.frame_seconds >= _MIN_ALONE_SECONDS
    heard = np.flatnonzero(is_alone if is_clean else speaks)
    if len(heard) * frames.frame_seconds < _MIN_SECONDS:
        return
    heard = frames.nearest_to_middle(heard)
    parts = np.array_split(heard, max(round(len(heard) * frames.frame_seconds / WINDOW_SECONDS), 1))
    borders = [(earlier[-1] + later[0]) / 2 for earlier, later in itertools.pairwise(parts)]
    every_frame = np.arange(len(speaks))
    part_of_frame = np.searchsorted(borders, every_frame)

    stay = 0.0  # the window before the first is another local speaker's
    for index, part in enumerate(parts):
        owned = within(frames.spans(speaks & (part_of_frame == index)), [frames.middle])
        if not owned:
            continue
        source = frames.spans(np.isin(every_frame, part))
        unshared = sum(span.end - span.start for span in within(source, [frames.middle])) if is_clean else 0.0
        yield SpeechWindow(owned, len(part) * frames.frame_seconds, unshared, stay), source
        stay = STAY_WITHIN_SEGMENT


def _raise_level(samples: Array) -> None:
    samples *= max(_MIN_LEVEL / (samples.std() + 1e-6), 1)


def _windows_of_local_speakers(segmenter: Segmenter, chunk: Chunk, speech: Sequence[Span] | None) -> WindowedSpeech:
    """Find each local speaker's windows, and splice their audio end to end, without what others say in between."""
    windows = []
    signals = [chunk.samples[:, :0]]
    for segmented in segment_windows(segmenter, chunk):
        frames = _Frames(segmented, segmenter.frame_seconds, chunk.whole)
        speaking = _who_speaks(segmented.activity, None if speech is None else frames.are_in(speech))
        has_one_speaker = speaking.sum(axis=1) == 1
        for speaks in speaking.T:
            for window, source in _windows_of_speaker(frames, speaks, speaks & has_one_speaker):
                windows.append(window)
                signals.append(np.hstack([chunk.samples_in(span) for span in source]))
                _raise_level(signals[-1])
    edges = (np.cumsum([signal.shape[1] for signal in signals]) / chunk.rate).tolist()
    spliced = Chunk(np.hstack(signals), chunk.rate, start=0.0, core=Span(0, edges[-1]))
    return WindowedSpeech(windows, list(itertools.starmap(Span, itertools.pairwise(edges))), spliced)


def _windows_along_speech(model: Model, chunk: Chunk, speech: Sequence[Span] | None) -> WindowedSpeech:
    """Lay overlapping windows along each region of speech, and keep those that own some of the chunk's core."""
    regions = speech_segments(model, chunk) if speech is None else within([chunk.whole], speech)
    spans = [span for region in regions for span in windows_in(region, WINDOW_SECONDS, HOP_SECONDS)]
    if not spans:
        return WindowedSpeech([], [], chunk)
    levelled = chunk._replace(samples=chunk.samples.copy())
    for region in regions:
        _raise_level(levelled.samples_in(region))
    windows = in_sequence(spans, limits=chunk.whole if speech is None else None)
    windows = [window._replace(owned=within(window.owned, [chunk.core])) for window in windows]
    kept = [index for index, window in enumerate(windows) if window.owned]
    return WindowedSpeech([windows[index] for index in kept], [spans[index] for index in kept], levelled)
