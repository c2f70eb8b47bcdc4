"""Give a vector to each window of an archive, and to each window of the examples."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from acoustic_plda.arrays import Array, Matrix, subsample
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import ChunkFrames, rows_by_signal
from acoustic_plda.data.files import first_samples, seconds_of
from acoustic_plda.data.recordings import CORE_SECONDS, follow
from acoustic_plda.data.steps import as_vectors, audio_format_of
from acoustic_plda.errors import ApldaError, AudioError, UsageError
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.multi_scale import floor_of
from acoustic_plda.features.networks.hub_files import VOICES
from acoustic_plda.features.networks.log_odds import LogOddsNetwork
from acoustic_plda.features.window_descriptor import WindowDescriptor
from acoustic_plda.levels import AnyVectors, Level
from acoustic_plda.models.engine import Engine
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
from acoustic_plda.training.resolve import EVENT_PRESET, SpeechProbe

# These were chosen on training recordings of birdsong, and of ESC-10's sounds over real scenes.
_MAX_WINDOW_SECONDS = 2.0
_HOPS_PER_WINDOW = 4
_HOPS_PER_EMBEDDED_WINDOW = 2  # an embedding costs far more than a descriptor, and changes more slowly

_MIN_FRAMES_PER_WINDOW = 4
_WINDOWS_PER_CHUNK = 2048
_FILES_FOR_BACKGROUND = 8
_BACKGROUND_SECONDS = 10
_FLOAT16_LIMIT = 6e4


class Windows(NamedTuple):
    """Some windows of a recording: their ``starts`` in seconds, and their ``vectors`` in float16."""

    starts: Array
    vectors: Matrix


def _window_for(example_seconds: Array) -> float:
    """Round the examples' usual length to a power of the root of two, so that similar examples share an index."""
    half_octaves = round(2 * math.log2(max(np.median(example_seconds), 1e-3)))
    return min(2 ** (half_octaves / 2), _MAX_WINDOW_SECONDS)


def _are_speech(examples: Manifest) -> bool:
    return SpeechProbe(replace(examples, label=np.full(len(examples), "example", object))).is_all_speech


@dataclass(frozen=True, kw_only=True)
class Embedder:
    """Makes a vector of each ``window`` of so many seconds, from the ``model``'s embedding and perhaps a descriptor.

    The model's chain may end with its front end, and the descriptor is then all that there is.
    """

    model: Model
    window: float
    has_descriptor: bool

    @classmethod
    def of(
        cls, archive: Manifest, examples: Manifest, lengths: Array, *, encoder: str | None, scorer: Scorer | None
    ) -> Self:
        """Choose the window and the features for examples of these ``lengths``, or take those of a user's model."""
        window = _window_for(lengths)
        if scorer:
            front_end = front_end_for_recordings(scorer.model, scorer.name)
            if scorer.model.steps[-1].gives is not Level.VECTORS:
                raise UsageError(f"{scorer.name} has no embedding of a stretch; leave out --model, or use detect")
            shortest = _MIN_FRAMES_PER_WINDOW * front_end.window / audio_format_of(scorer.model.steps).sample_rate
            return cls(model=scorer.model, window=max(window, shortest), has_descriptor=False)

        config = Choice(EVENT_PRESET, encoder=encoder, settings={"mfcc.measure_quality": False}).resolve(default="")
        step = encoder_chain(config, Manifest.of([])).encoder if encoder else None
        front_end = front_end_for_events(config, archive, window, step.network.sample_rate if step else 0)
        if step is None:
            return cls(model=Model((front_end,), {}), window=window, has_descriptor=True)
        middle_layer = step.layers[len(step.layers) // 2 :][:1]
        step = replace(step, bands=front_end.bands, rate=front_end.sample_rate, max_pause=None, layers=middle_layer)
        # The descriptor of speech says more about the words and the room than about the voice.
        may_be_for_voices = str(encoder).endswith(".onnx") and not isinstance(step.network, LogOddsNetwork)
        is_speech = encoder == VOICES or (may_be_for_voices and _are_speech(examples))
        return cls(model=Model((front_end, step), {}), window=window, has_descriptor=not is_speech)

    @property
    def front_end(self) -> FrontEnd:
        return front_end_for_recordings(self.model, "the model")

    @property
    def has_embedding(self) -> bool:
        return len(self.model.steps) > 1

    @property
    def has_hidden_embedding(self) -> bool:
        """Whether it has an embedding other than a tagger's log odds."""
        return self.has_embedding and not isinstance(getattr(self.model.steps[-1], "network", None), LogOddsNetwork)

    @property
    def hop(self) -> float:
        return self.window / (_HOPS_PER_EMBEDDED_WINDOW if self.has_embedding else _HOPS_PER_WINDOW)

    @property
    def fingerprint(self) -> str:
        return digest(fingerprint(self.model.steps), self.window, self.has_descriptor)

    def chunker(self, rate: int) -> Chunker:
        return Chunker(rate, self.hop * min(_WINDOWS_PER_CHUNK, CORE_SECONDS // self.hop), self.window)

    def vectors_of(
        self, frames: ChunkFrames, spans: Sequence[Span], background: Array | None = None
    ) -> tuple[Sequence[Span], Array]:
        """Give the spans that have sound, and their vectors.

        A ``background``, (frames, bands), replaces the chunk's own.
        """
        parts = []
        if self.has_embedding:
            spans, embedded = embed_spans(self.model, frames, spans)
            if spans:
                parts.append(flat(cast(AnyVectors, embedded.batch)))
        if self.has_descriptor and len(frames.cepstra):
            bands = self.front_end.bands
            floor = floor_of(np.log(bands.power(frames.cepstra) if background is None else background))
            chain = self.front_end, WindowDescriptor(bands, floor, background)
            spans, embedded = embed_spans(Model(chain, {}), frames, spans)
            if spans:
                parts.append(as_vectors(embedded.batch))
        if not parts:
            return [], np.empty((0, 0), np.float16)
        return spans, np.hstack(parts).clip(-_FLOAT16_LIMIT, _FLOAT16_LIMIT).astype(np.float16)

    def embed(self, frames: ChunkFrames, spans: Sequence[Span], background: Array | None = None) -> Windows:
        """Embed those of the spans that have sound, in the form that an index keeps."""
        spans, vectors = self.vectors_of(frames, spans, background)
        return Windows(np.array([span.start for span in spans]), vectors)

    def windows_in(self, chunk: Chunk) -> Windows:
        """Embed the windows that start in a chunk's core. A recording that is shorter than a window is one."""
        last_start = max(chunk.whole.end - self.window, 0) + self.hop / 2
        starts = np.arange(chunk.core.start, chunk.core.end - 1e-6, self.hop)
        spans = [Span(start, start + self.window) for start in starts[starts <= last_start].tolist()]
        return self.embed(ChunkFrames(self.model.steps, chunk), spans)


def lengths_of(examples: Manifest) -> Array:
    """Give each example's seconds. Raises ApldaError for one that cannot be read."""
    ends = examples.end.copy()
    for row in np.flatnonzero(np.isnan(ends)):
        try:
            ends[row] = seconds_of(examples.path[row])
        except AudioError as error:
            raise ApldaError(f"the example {examples.id[row]} is {error}; mend or remove it") from None
    return ends - np.nan_to_num(examples.start)


def _quiet_frames(front_end: FrontEnd, samples: Array, rate: int) -> Array:
    """Give the power in each mel band, (frames, bands), of the quieter half of a waveform's frames."""
    import soxr

    resampled = soxr.resample(samples, rate, front_end.sample_rate)
    chunk = Chunk(resampled[None], front_end.sample_rate, 0, Span(0, _BACKGROUND_SECONDS))
    cepstra = ChunkFrames((front_end,), chunk).cepstra
    levels = cepstra[:, 0]  # the first coefficient is a frame's mean log power
    is_quiet = levels <= (np.median(levels) if len(levels) else 0)
    return front_end.bands.power(cepstra[is_quiet])


def _usual_background(front_end: FrontEnd, archive: Manifest) -> Array | None:
    """Give a sample of the archive's background noise, as (frames, bands) power, or None if no file can be read.

    Several recordings each offer the quiet frames of their first seconds, and the one of median loudness is taken.
    """
    backgrounds = []
    for row in range(len(archive))[subsample(len(archive), _FILES_FOR_BACKGROUND)]:
        with suppress(AudioError):  # it is reported when the archive is indexed
            samples, rate = first_samples(archive, row, front_end.raw_rate, _BACKGROUND_SECONDS)
            if np.isfinite(samples).all():
                backgrounds.append(_quiet_frames(front_end, samples, rate))
    quietest_first = sorted(filter(len, backgrounds), key=np.mean)
    return quietest_first[len(quietest_first) // 2] if quietest_first else None


def embed_examples(embedder: Embedder, examples: Manifest, archive: Manifest, engine: Engine) -> list[Array]:
    """Give each example's (windows, values). One in a longer recording is heard as the archive is.

    A clip that its sound fills shows no background, and is given the archive's.
    """
    starts = np.nan_to_num(examples.start)
    lengths = lengths_of(examples)
    rows_by_file = list(rows_by_signal(examples).values())
    background = _usual_background(embedder.front_end, archive) if embedder.has_descriptor else None

    def embed_chunk(file_index: str, chunk: Chunk) -> list[tuple[int, Array]]:
        frames = ChunkFrames(embedder.model.steps, chunk)
        found = []
        for row in rows_by_file[int(file_index)]:
            spare = max(embedder.window - lengths[row], 0) / 2
            widened = Span(starts[row] - spare, starts[row] + lengths[row] + spare)
            spans = windows_in(widened, embedder.window, embedder.window / 2)
            spans = [span for span in spans if chunk.core.start <= (span.start + span.end) / 2 < chunk.core.end]
            if not spans:
                continue
            fills_its_clip = chunk.whole.end < 2 * lengths[row]
            windows = embedder.embed(frames, within(spans, [chunk.whole]), background if fills_its_clip else None)
            if len(windows.starts):
                found.append((row, windows.vectors[:]))
        return found

    files = examples[np.array([rows[0] for rows in rows_by_file])]
    numbered = replace(files, id=np.arange(len(files)).astype(str).astype(object))
    vectors_by_row = defaultdict(list)
    for file in follow(
        numbered, audio_format_of(embedder.model.steps), embedder.chunker, embed_chunk, engine.local, []
    ):
        for row, vectors in itertools.chain(*file.results):
            vectors_by_row[row].append(vectors)
    if unusable := [row for row in range(len(examples)) if row not in vectors_by_row]:
        where = f"{examples.id[unusable[0]]}, from {starts[unusable[0]]:g} s,"
        raise ApldaError(f"the example {where} is silent, unreadable or outside its file; mend or remove it")
    return [np.vstack(vectors_by_row[row]) for row in range(len(examples))]
