"""Excerpts of annotated recordings, held in memory, and mixtures of their events."""

import heapq
import math
import threading
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.audio.segments import OVERSHOOT
from acoustic_plda.audio.waveform import AudioFormat
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import file_warnings
from acoustic_plda.data.recordings import Followed, follow
from acoustic_plda.errors import ApldaError, warn
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.spans import Span, gaps, within

UNANNOTATED = ""  # as the name of a span: nobody has said what sounds there
_EVENTS_PREFERRED = 8  # times, over background, where not all excerpts can be kept

# These change a sound that is laid over an excerpt. They were chosen on held-out recordings of ESC-10's sounds over
# real scenes.
_GAIN_DB = (-8, 4)
_MAX_LOG_SPEED = 0.3
_COLOUR = 0.35  # the deviation of a random filter's taps
_COLOUR_TAPS = 6
_FADE_SHARE = 0.05
_MAX_FADE_SECONDS = 0.02
_SHARE_OF_PARTS = 0.25  # of the long events, of which only a part is taken
_MIN_PART_SECONDS = 0.3
_SHARE_OF_BACKGROUND = 1 / 3  # of the added stretches
_COVERED_SHARE = 0.6  # of a mixture, by what is added
_MAX_ADDED = 40


class Excerpt(NamedTuple):
    """``samples`` (samples,) from ``start`` seconds into the recording with the index ``recording``.

    The times of its ``events`` count from its own start. What no event covers is background.
    """

    samples: Array
    events: list[Span]
    recording: int = 0
    start: float = 0.0

    @property
    def class_names(self) -> set[str]:
        return {event.name for event in self.events} - {UNANNOTATED}


def _shifted(events: Sequence[Span], seconds: float) -> list[Span]:
    return [Span(start + seconds, end + seconds, name) for start, end, name in events]


class _Reservoir:
    """Keeps a random sample of the excerpts that threads offer it, which does not depend on their order."""

    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._heap: list[tuple[float, int, float, Excerpt]] = []
        self._lock = threading.Lock()

    def offer(self, excerpt: Excerpt) -> None:
        lot = zlib.crc32(f"{excerpt.recording} {excerpt.start}".encode())
        priority = -lot / (_EVENTS_PREFERRED if excerpt.class_names else 1)
        entry = priority, excerpt.recording, excerpt.start, excerpt
        with self._lock:
            if len(self._heap) < self._capacity:
                heapq.heappush(self._heap, entry)
            else:
                heapq.heappushpop(self._heap, entry)

    @property
    def excerpts(self) -> list[Excerpt]:
        return [entry[-1] for entry in self._heap]


def _check_annotations_fit(path: str, events: Sequence[Span], seconds: float) -> None:
    last = max((end for _, end, name in events if math.isfinite(end) and name != UNANNOTATED), default=0)
    if last > seconds + OVERSHOOT:
        raise ApldaError(
            f"{path} lasts {seconds:.2f} s, and has an annotation that ends at {last:g} s; "
            "check that the annotations are in seconds, and are those of this recording"
        )


def read_excerpts(
    recordings: Manifest,
    events: Sequence[list[Span]],
    audio_format: AudioFormat,
    engine: Engine,
    *,
    seconds: float,
    max_seconds: float,
    max_unannotated: int = 0,
) -> tuple[list[Excerpt], Manifest]:
    """Cut recordings into excerpts of about so many ``seconds``, and keep a random ``max_seconds`` of them.

    Excerpts of which nothing is annotated come on top, up to the number ``max_unannotated``.

    Returns the excerpts, and the recordings with their statuses.
    """
    with_annotations = _Reservoir(capacity=max_seconds / seconds)
    without_annotations = _Reservoir(capacity=max_unannotated)

    def offer(index: str, chunk: Chunk) -> None:
        samples = chunk.samples_in(chunk.core)[0]
        chunk_events = _shifted(within(events[int(index)], [chunk.core]), -chunk.core.start)
        unannotated = sum(end - start for start, end, name in chunk_events if name == UNANNOTATED)
        reservoir = with_annotations if unannotated < len(samples) / chunk.rate - 1e-3 else without_annotations
        if samples.any():
            reservoir.offer(Excerpt(samples.copy(), chunk_events, int(index), chunk.core.start))

    def chunker(rate: int) -> Chunker:
        return Chunker(rate, seconds, seconds / 4)

    numbered = replace(recordings, id=np.arange(len(recordings)).astype(str).astype(object))

    def read(row: int) -> Followed[None]:  # decoding is nearly all of the work, so each worker takes whole files
        return next(follow(numbered[row : row + 1], audio_format, chunker, offer, SERIAL, []))

    followed = list(engine.local.map(read, range(len(numbered)), "recordings"))
    warn(file_warnings([recording.file for recording in followed if recording.file], audio_format.sample_rate))
    for path, its_events, recording in zip(recordings.path, events, followed, strict=True):
        if recording.row.ok[0]:
            _check_annotations_fit(path, its_events, recording.seconds)
    statuses = np.array([recording.row.status[0] for recording in followed], object)
    excerpts = [*with_annotations.excerpts, *without_annotations.excerpts]
    excerpts.sort(key=lambda excerpt: (excerpt.recording, excerpt.start))
    return excerpts, replace(recordings, status=statuses)


def _perturbed(source: Excerpt, span: Span, rate: int, random: np.random.Generator) -> Excerpt:
    """Copy a stretch of an excerpt at another speed, colour and level, and with soft ends."""
    import soxr

    speed = math.exp(random.triangular(-_MAX_LOG_SPEED, 0, _MAX_LOG_SPEED))
    stretch = source.samples[round(span.start * rate) : round(span.end * rate)]
    samples = soxr.resample(stretch, rate * speed, rate, "LQ")
    if len(samples):  # a short random filter tilts and ripples the spectrum, as another source would
        taps = np.append(1, random.normal(0, _COLOUR, _COLOUR_TAPS)).astype(np.float32)
        samples = np.convolve(samples, taps)[: len(samples)]
    samples *= np.float32(10 ** (random.uniform(*_GAIN_DB) / 20))

    fade_length = min(_FADE_SHARE * len(samples), _MAX_FADE_SECONDS * rate) + 1
    ramp = np.arange(1, min(math.ceil(fade_length), len(samples) // 2 + 1), dtype=np.float32) / np.float32(fade_length)
    samples[: len(ramp)] *= ramp
    samples[len(samples) - len(ramp) :] *= ramp[::-1]

    events = _shifted(within(source.events, [span]), -span.start)
    return Excerpt(samples, [Span(start / speed, end / speed, name) for start, end, name in events])


def _draw_stretch(source: Excerpt, event: Span, max_seconds: float, rate: int, random: np.random.Generator) -> Span:
    """Choose what to take of a source for one of its events: the event, a part of it, or as much of the background."""
    start = event.start
    length = min(event.end - event.start, max_seconds)
    if length > 2 * _MIN_PART_SECONDS and random.random() < _SHARE_OF_PARTS:  # a long sound may come briefly too
        length = math.exp(random.uniform(math.log(_MIN_PART_SECONDS), math.log(length)))
        start = random.choice([event.start, random.uniform(event.start, event.end - length)])
    if random.random() < _SHARE_OF_BACKGROUND and (between := gaps(source.events, 0, len(source.samples) / rate)):
        gap = between[random.integers(len(between))]
        return Span(gap.start, min(gap.end, gap.start + length))
    return Span(start, start + length)


def _has_room(events: Sequence[Span], added: Sequence[Span], place: Span, *, may_overlap: bool) -> bool:
    """Tell whether a sound may be added at a place. It keeps away from its own class, or the two would merge."""
    margin = (place.end - place.start) / 4
    nearby = {event.name for event in within(events, [Span(place.start - margin, place.end + margin)])} - {UNANNOTATED}
    return nearby.isdisjoint(event.name for event in added) if may_overlap else not nearby


def mixture(base: Excerpt, sources: Sequence[Excerpt], rate: int, seed: Sequence[int], *, may_overlap: bool) -> Excerpt:
    """Make a new excerpt by perturbing one, and laying events of the ``sources`` over it, each class equally often.

    Stretches of their background are laid over it too, or the background that an event brings would give it away.
    """
    random = np.random.default_rng(seed)
    events_by_class: dict[str, list[tuple[Excerpt, Span]]] = defaultdict(list)
    for source in sources:
        for event in source.events:
            if event.name != UNANNOTATED:
                events_by_class[event.name].append((source, event))
    classes = list(events_by_class.values())

    samples, events, *_ = _perturbed(base, Span(0, len(base.samples) / rate), rate, random)
    seconds = len(samples) / rate
    covered_seconds = 0.0
    for _ in range(_MAX_ADDED if classes else 0):
        candidates = classes[random.integers(len(classes))]
        source, event = candidates[random.integers(len(candidates))]
        added = _perturbed(source, _draw_stretch(source, event, seconds / 2, rate, random), rate, random)
        first = int(random.integers(max(len(samples) - len(added.samples), 1)))
        place = Span(first / rate, (first + len(added.samples)) / rate)
        if not _has_room(events, added.events, place, may_overlap=may_overlap):
            continue
        samples[first : first + len(added.samples)] += added.samples[: len(samples) - first]
        events = events + _shifted(added.events, place.start)
        covered_seconds += place.end - place.start
        if covered_seconds > _COVERED_SHARE * seconds:
            break
    return Excerpt(samples, events)
