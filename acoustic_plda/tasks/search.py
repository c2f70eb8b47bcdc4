"""Rank the stretches of an archive by how like some examples they are. The archive itself is the background."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from acoustic_plda.arrays import Array, Matrix, gather, slices, subsample
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.data.audio import ChunkFrames, rows_by_signal
from acoustic_plda.data.files import first_samples, seconds_of
from acoustic_plda.data.recordings import CORE_SECONDS, follow
from acoustic_plda.data.steps import as_vectors, audio_format_of
from acoustic_plda.errors import ApldaError, AudioError, UsageError
from acoustic_plda.features.context import floor_of
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.networks.hub_files import VOICES
from acoustic_plda.features.outline import Outline
from acoustic_plda.levels import AnyVectors, Level
from acoustic_plda.models.cosine import unit_length
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.tagger import shrunk_whitening
from acoustic_plda.spans import Span, windows_in, within
from acoustic_plda.store.container import digest
from acoustic_plda.system.branches import flat
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import fingerprint
from acoustic_plda.tasks.recordings import embed_spans, front_end_for_recordings
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.training.choice import Choice
from acoustic_plda.training.encoders import encoder_chain
from acoustic_plda.training.front_end import front_end_for_events
from acoustic_plda.training.plan import sounds_like_speech

# Chosen on training recordings of birdsong, and of ESC-10's sounds over real scenes.
_MAX_WINDOW_SECONDS, _HOPS_PER_WINDOW, _SHRINKAGE = 2.0, 4, 0.8
_SHARE_OF_PEAK, _LONGER_THAN_EXAMPLES = 0.6, 1.5  # how far a hit reaches on either side of its best window
_WEIGHT_OF_UNLIKE = 0.5
_BACKGROUND_WINDOWS, _WINDOWS_AT_ONCE = 8192, 8192
_WINDOWS_PER_CHUNK, _FILES_FOR_FLOOR = 2048, 8


class HitRow(NamedTuple):
    """A row of the table of hits. A recording that failed has one, with its ``status`` alone."""

    id: str
    start: float
    end: float
    score: float
    status: str


class Indexed(NamedTuple):
    """Some windows of a recording: their ``starts`` in seconds, and their ``vectors`` in float16."""

    starts: Array
    vectors: Matrix


class Recording(NamedTuple):
    """One of the archive. ``load`` gives its windows; an open file for each of thousands would be too many.

    If only some ``regions`` of it are searched, no hit reaches outside them.
    """

    n_windows: int
    seconds: float
    load: Callable[[], Indexed]
    regions: Sequence[Span] = (Span(0, math.inf),)


def cut_to(recording: Recording, regions: Sequence[Span], window: float) -> Recording:
    """Keep only the windows of this length whose middles lie in the ``regions``, which are a union."""
    bounds = [time for region in regions for time in (region.start, region.end)]
    is_inside = np.searchsorted(bounds, recording.load().starts + window / 2, side="right") % 2 == 1
    kept = np.flatnonzero(is_inside)

    def load() -> Indexed:
        starts, vectors = recording.load()
        return Indexed(starts[kept], gather(vectors, kept, np.ones_like(kept)))

    return Recording(len(kept), recording.seconds, load, regions)


@dataclass(frozen=True, kw_only=True)
class Embedder:
    """What makes a vector of each ``window`` of so many seconds: the outline, if it ``has_outline``, and the ``model``.

    The model's chain may end with its front end.
    """

    model: Model
    window: float
    has_outline: bool

    @classmethod
    def of(
        cls, archive: Manifest, examples: Manifest, lengths: Array, *, encoder: str | None, scorer: Scorer | None
    ) -> Self:
        """The window is a power of the root of two, so that examples of about one length share an index."""
        window = min(2 ** (round(2 * math.log2(max(np.median(lengths), 1e-3))) / 2), _MAX_WINDOW_SECONDS)
        if scorer:
            shortest = (
                4
                * front_end_for_recordings(scorer.model, scorer.name).window
                / audio_format_of(scorer.model.steps).sample_rate
            )
            if scorer.model.steps[-1].gives is not Level.VECTORS:
                raise UsageError(f"{scorer.name} has no embedding of a stretch; leave out --model, or use detect")
            return cls(model=scorer.model, window=max(window, shortest), has_outline=False)
        config = Choice("events", encoder=encoder).resolve(default="events")
        network = encoder_chain(config, Manifest.of([])).encoder if encoder else None
        front_end = front_end_for_events(config, archive, window, network.network.sample_rate if network else 0)
        if not network:
            return cls(model=Model((front_end,), {}), window=window, has_outline=True)
        layers = network.layers[len(network.layers) // 2 :][:1]
        network = replace(network, bands=front_end.bands, rate=front_end.sample_rate, max_pause=None, layers=layers)
        # The outline of speech says more about the words and the room than about the voice.
        named = replace(examples, label=np.full(len(examples), "example", object))
        is_speech = encoder == VOICES or (str(encoder).endswith(".onnx") and sounds_like_speech(named, ""))
        return cls(model=Model((front_end, network), {}), window=window, has_outline=not is_speech)

    @property
    def front_end(self) -> FrontEnd:
        return front_end_for_recordings(self.model, "the model")

    @property
    def hop(self) -> float:
        """An embedding costs far more than an outline, and changes more slowly."""
        return self.window / (_HOPS_PER_WINDOW if len(self.model.steps) == 1 else 2)

    @property
    def fingerprint(self) -> str:
        return digest(fingerprint(self.model.steps), self.window, self.has_outline)

    def chunker(self, rate: int) -> Chunker:
        return Chunker(rate, self.hop * min(_WINDOWS_PER_CHUNK, CORE_SECONDS // self.hop), self.window)

    def vectors(
        self, frames: ChunkFrames, spans: Sequence[Span], quiet: Array | None = None
    ) -> tuple[list[Span], Array]:
        """Those of the spans that have sound, and their vectors. ``quiet`` replaces the chunk's own background."""
        parts = []
        if len(self.model.steps) > 1:
            spans, embedded = embed_spans(self.model, frames, spans)
            parts += [flat(cast(AnyVectors, embedded.batch))] if spans else []
        if self.has_outline and len(frames.cepstra):
            bands = self.front_end.bands
            floor = floor_of(np.log(bands.power(frames.cepstra) if quiet is None else quiet))
            outline = Outline(bands, floor, quiet)
            spans, embedded = embed_spans(Model((self.front_end, outline), {}), frames, spans)
            parts += [as_vectors(embedded.batch)] if spans else []
        return (
            (list(spans), np.hstack(parts).clip(-6e4, 6e4).astype(np.float16))
            if parts
            else ([], np.empty((0, 0), np.float16))
        )

    def windows_in(self, chunk: Chunk) -> Indexed:
        """Those that start in its core. A recording that is shorter than a window is one."""
        last = max(chunk.whole.end - self.window, 0)
        starts = np.arange(chunk.core.start, chunk.core.end - 1e-6, self.hop)
        spans = [Span(start, start + self.window) for start in starts[starts <= last + self.hop / 2].tolist()]
        spans, vectors = self.vectors(ChunkFrames(self.model.steps, chunk), spans)
        return Indexed(np.array([span.start for span in spans]), vectors)


def lengths_of(examples: Manifest) -> Array:
    """In seconds. Raises ApldaError for one that cannot be read."""
    ends = examples.end.copy()
    for row in np.flatnonzero(np.isnan(ends)):
        try:
            ends[row] = seconds_of(examples.path[row])
        except AudioError as error:
            raise ApldaError(f"the example {examples.id[row]} is {error}; mend or remove it") from None
    return ends - np.nan_to_num(examples.start)


def usual_background(embedder: Embedder, archive: Manifest) -> Array | None:
    """(frames, bands): the power of the quieter half of the first seconds of a usual recording."""
    import soxr

    backgrounds, front_end = [], embedder.front_end
    for row in range(len(archive))[subsample(len(archive), _FILES_FOR_FLOOR)]:
        with suppress(AudioError):
            samples, rate = first_samples(archive, row, front_end.raw_rate, 10)
            chunk = Chunk(
                soxr.resample(samples, rate, front_end.sample_rate)[None], front_end.sample_rate, 0, Span(0, 10)
            )
            if np.isfinite(samples).all() and len(cepstra := ChunkFrames((front_end,), chunk).cepstra):
                backgrounds.append(front_end.bands.power(cepstra[cepstra[:, 0] <= np.median(cepstra[:, 0])]))
    return sorted(backgrounds, key=np.mean)[len(backgrounds) // 2] if backgrounds else None


def embed_examples(embedder: Embedder, examples: Manifest, archive: Manifest, engine: Engine) -> list[Array]:
    """Each example's windows, (windows, values). One in a longer recording is heard as the archive is."""
    lengths, signals = lengths_of(examples), list(rows_by_signal(examples).values())
    starts, quiet = np.nan_to_num(examples.start), usual_background(embedder, archive) if embedder.has_outline else None

    def in_chunk(name: str, chunk: Chunk) -> list[tuple[int, Array]]:
        frames, found = ChunkFrames(embedder.model.steps, chunk), []
        for row in signals[int(name)]:
            spare = max(embedder.window - lengths[row], 0) / 2
            spans = windows_in(
                Span(starts[row] - spare, starts[row] + lengths[row] + spare), embedder.window, embedder.window / 2
            )
            spans = [span for span in spans if chunk.core.start <= (span.start + span.end) / 2 < chunk.core.end]
            is_filled = chunk.whole.end < 2 * lengths[row]
            if spans and len(
                vectors := embedder.vectors(frames, within(spans, [chunk.whole]), quiet if is_filled else None)[1]
            ):
                found.append((row, vectors))
        return found

    files = examples[np.array([rows[0] for rows in signals])]
    numbered, by_row = replace(files, id=np.arange(len(files)).astype(str).astype(object)), defaultdict(list)
    for followed in follow(
        numbered, audio_format_of(embedder.model.steps), embedder.chunker, in_chunk, engine.local, []
    ):
        for row, vectors in itertools.chain(*followed.results):
            by_row[row].append(vectors)
    if unusable := [row for row in range(len(examples)) if row not in by_row]:
        where = f"{examples.id[unusable[0]]}, from {starts[unusable[0]]:g} s,"
        raise ApldaError(f"the example {where} is silent, unreadable or outside its file; mend or remove it")
    return [np.vstack(by_row[row]) for row in range(len(examples))]


def _direction(examples: Sequence[Array], mean: Array, whitening: Array) -> Array:
    """Each example counts alike, however many windows it has."""
    return unit_length(np.mean([unit_length((own - mean) @ whitening).mean(axis=0) for own in examples], axis=0)[None])[
        0
    ]


def _background(archive: Sequence[Recording]) -> Array:
    """An even sample of its windows."""
    stride = max(sum(own.n_windows for own in archive) // _BACKGROUND_WINDOWS, 1)
    before = np.cumsum([0, *(own.n_windows for own in archive)]).tolist()
    chosen = [
        (own, np.arange(-first % stride, own.n_windows, stride)) for own, first in zip(archive, before, strict=False)
    ]
    return np.vstack(
        [gather(own.load().vectors, rows, np.ones_like(rows)) for own, rows in chosen if len(rows)]
    ).astype(np.float32)


def _peaks(
    scores: Array, starts: Array, embedder: Embedder, longest: float, least: float
) -> Iterator[tuple[float, float, float]]:
    """The score, the start and the end of each occurrence that scores over ``least``, the best first."""
    around = np.pad(scores, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((scores >= around[:-2]) & (scores >= around[2:]) & (scores > least))
    is_free, most = np.ones(len(scores), bool), _LONGER_THAN_EXAMPLES * longest - embedder.window
    for peak in peaks[np.argsort(-scores[peaks], kind="stable")].tolist():
        if not is_free[peak]:
            continue
        first = last = peak
        while sides := [
            side
            for side in (first - 1, last + 1)
            if 0 <= side < len(scores) and is_free[side] and scores[side] > _SHARE_OF_PEAK * scores[peak] > 0
            if max(starts[side] - starts[first], starts[last] - starts[side]) <= most
        ]:
            best = max(sides, key=scores.__getitem__)
            first, last = min(first, best), max(last, best)
        is_free[
            slice(
                *np.searchsorted(
                    starts, [starts[first] - 0.99 * embedder.window, starts[last] + 0.99 * embedder.window]
                )
            )
        ] = False
        yield float(scores[peak]), float(starts[first]), float(starts[last] + embedder.window)


def best_hits(
    embedder: Embedder,
    archive: Mapping[str, Recording],
    like: Sequence[Array],
    unlike: Sequence[Array],
    engine: Engine,
    *,
    longest: float,
    top: int,
) -> list[HitRow]:
    """The archive is by id. The score is a cosine, once the archive is whitened."""
    filled = {name: own for name, own in archive.items() if own.n_windows}
    if not filled:
        return []
    mean, whitening = shrunk_whitening(_background(list(filled.values())), _SHRINKAGE)
    mean, direction = mean.astype(np.float32), _direction(like, mean, whitening)
    if unlike:
        direction = unit_length((direction - _WEIGHT_OF_UNLIKE * _direction(unlike, mean, whitening))[None])[0]
    weights, best = (whitening @ direction).astype(np.float32), list[tuple[float, str, float, float]]()

    def of_recording(name: str) -> list[tuple[float, str, float, float]]:
        (starts, vectors), seconds = filled[name].load(), filled[name].seconds
        scores, least = np.empty(len(starts), np.float32), best[0][0] if len(best) >= top else -math.inf
        for run in slices(len(starts), _WINDOWS_AT_ONCE):
            centred = vectors[run].astype(np.float32) - mean
            products = centred @ weights
            # Whitening is most of the work, and a window that points away from the examples is seldom needed.
            needed = products > 0 if least > 0 else slice(None)
            products[needed] /= np.linalg.norm(centred[needed] @ whitening, axis=1) + 1e-9
            scores[run] = products
        peaks = itertools.islice(_peaks(scores, starts, embedder, longest, least - 1e-6), top)
        hits = []
        for score, start, end in peaks:
            parts = within([Span(start, min(end, seconds))], filled[name].regions)
            if parts:
                longest_part = max(parts, key=lambda part: part.end - part.start)
                hits.append((score, name, longest_part.start, longest_part.end))
        return hits

    for hit in itertools.chain.from_iterable(engine.local.map(of_recording, list(filled), "search")):
        (heapq.heappush if len(best) < top else heapq.heappushpop)(best, hit)
    return [
        HitRow(name, round(start, 4), round(end, 4), round(score, 4), OK)
        for score, name, start, end in sorted(best, reverse=True)
    ]
