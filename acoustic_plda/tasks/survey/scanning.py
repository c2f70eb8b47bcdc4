"""Go once through every recording, to measure all of it and to embed a sample of its windows."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.audio.meter import Measurements
from acoustic_plda.corpora.manifest import Manifest, group_rows
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.data.files import seconds_of, signature
from acoustic_plda.data.recordings import follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import AudioError, Outcome, UsageError
from acoustic_plda.features.pooled import Pooled
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.spans import Span
from acoustic_plda.store.container import is_artifact
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.scorer import Scorer, names_the_tagger
from acoustic_plda.tasks.search.embedding import Embedder, Windows

WINDOW_SECONDS = 2.0
MAX_WINDOWS = 20_000  # about; of more, a sample is taken
_MAX_CLIP_SECONDS = 10.5  # if most of the audio is in files no longer than this, each is one sound
_CHUNK_SECONDS = 20.0
_FILES_PROBED = 3
_FRAMES_PER_CHUNK = 32  # that its spectrum and its level are measured on
_FRAME_SAMPLES = 512
_FULL_SCALE = 0.98  # which clipped audio still reaches once it is resampled
_FLOOR_QUANTILE = 0.2


class Scanned(NamedTuple):
    """One chunk: its mean ``spectrum`` and its noise floor in decibels, its clipped share, and any ``windows``."""

    spectrum_db: Array
    floor_db: float
    clipped: float
    windows: Windows | None


class ScannedRecording(NamedTuple):
    """A recording's ``row``, with its status. One that failed has no ``measurements`` and no ``chunks``."""

    row: Manifest
    measurements: Measurements | None
    chunks: list[Scanned]


def _tagger_of(encoder: str | None) -> Model | None:
    """Open the tagger that the user has named in place of an encoder, if any."""
    if encoder is None or not (
        names_the_tagger(Path(encoder)) or (Path(encoder).is_file() and is_artifact(Path(encoder)))
    ):
        return None
    model = Scorer.open(Path(encoder), criteria=()).model
    if not isinstance(model.classifier, PretrainedTagger):
        raise UsageError(f"{encoder} is a model, and no tagger; give an encoder, or a model from import --classes")
    return model


def _estimated_seconds(rows: Manifest) -> Array:
    """Estimate each file's length from its size, and from a few files of its kind that are decoded."""
    sizes = np.array([max(signature(path).size, 0) for path in rows.path])
    seconds = np.zeros(len(rows))
    for members in group_rows(np.array([Path(path).suffix.lower() for path in rows.path], object)).values():
        with_bytes = [row for row in members if sizes[row]]
        seconds_per_byte = []
        for row in with_bytes[subsample(len(with_bytes), _FILES_PROBED)]:
            with suppress(AudioError):  # it is reported when it is scanned
                seconds_per_byte.append(seconds_of(rows.path[row]) / sizes[row])
        seconds[members] = sizes[members] * np.median(seconds_per_byte or [0])
    return seconds


@dataclass(frozen=True, kw_only=True)
class Scanner:
    """Embeds this ``share`` of the chunks. If the inputs ``are_clips``, each chunk is one window.

    A ``tagger`` has names for the values of the embedding.
    """

    embedder: Embedder
    are_clips: bool
    share: float
    tagger: Model | None

    @classmethod
    def of(cls, rows: Manifest, encoder: str | None) -> Self:
        """Choose the features and the sampling for these files."""
        seconds = _estimated_seconds(rows)
        are_clips = bool(seconds[seconds <= _MAX_CLIP_SECONDS].sum() > seconds.sum() / 2)
        tagger = _tagger_of(encoder)
        if tagger:
            embedder = Embedder(model=Model(tagger.steps, {}), window=WINDOW_SECONDS, has_descriptor=False)
        else:
            embedder = Embedder.of(rows, rows[:1], np.array([WINDOW_SECONDS]), encoder=encoder, scorer=None)
            embedder = replace(embedder, has_descriptor=not (embedder.has_embedding or are_clips))
        if are_clips and not embedder.has_embedding:  # a clip has no background, against which a descriptor measures
            front_end = embedder.front_end
            pooled = Pooled(front_end.coefficients, front_end.n_bands, binaural=False)
            embedder = replace(embedder, model=Model((front_end, pooled), {}))
        n_windows = len(rows) if are_clips else seconds.sum() / WINDOW_SECONDS
        return cls(embedder=embedder, are_clips=are_clips, share=min(MAX_WINDOWS / max(n_windows, 1), 1), tagger=tagger)

    @property
    def top_hz(self) -> float:
        return self.embedder.front_end.sample_rate / 2

    def _windows_in(self, name: str, chunk: Chunk) -> Windows | None:
        """Embed a chunk if its lot falls so. The lot depends on nothing else, and so every run has the same."""
        lot = np.random.default_rng(zlib.crc32(f"{name} {chunk.core.start}".encode(errors="replace"))).random()
        if lot >= self.share:
            return None
        frames = ChunkFrames(self.embedder.model.steps, chunk)
        if self.are_clips:
            return self.embedder.embed(frames, [chunk.core])
        n_windows = max(round((chunk.core.end - chunk.core.start) / WINDOW_SECONDS), 1)
        starts = chunk.core.start + WINDOW_SECONDS * np.arange(n_windows)
        spans = [Span(start, min(start + WINDOW_SECONDS, chunk.whole.end)) for start in starts.tolist()]
        return self.embedder.embed(frames, spans)

    def _scan(self, name: str, chunk: Chunk) -> Scanned:
        samples = np.nan_to_num(chunk.samples_in(chunk.core)[0])
        padded = np.pad(samples, (0, max(_FRAME_SAMPLES - len(samples), 0)))
        firsts = np.linspace(0, len(padded) - _FRAME_SAMPLES, _FRAMES_PER_CHUNK).astype(int)
        frames = padded[firsts[:, None] + np.arange(_FRAME_SAMPLES)]
        frames = frames - frames.mean(axis=1, keepdims=True)
        power = np.square(np.abs(np.fft.rfft(frames * np.hanning(_FRAME_SAMPLES)))).mean(axis=0)
        return Scanned(
            spectrum_db=(10 * np.log10(power + 1e-12)).astype(np.float16),
            floor_db=float(10 * np.log10(np.quantile(frames.var(axis=1), _FLOOR_QUANTILE) + 1e-12)),
            clipped=np.count_nonzero(np.abs(samples) >= _FULL_SCALE) / len(padded),
            windows=self._windows_in(name, chunk),
        )

    def scan(self, rows: Manifest, engine: Engine) -> Outcome[list[ScannedRecording]]:
        audio_format = audio_format_of(self.embedder.model.steps)

        def chunker(rate: int) -> Chunker:
            return Chunker(rate, _CHUNK_SECONDS, WINDOW_SECONDS)

        warnings: list[str] = []
        followed = follow(rows, audio_format, chunker, self._scan, engine.local, warnings, measures=True)
        recordings = [
            ScannedRecording(each.row, each.measurements, each.results if each.row.ok[0] else []) for each in followed
        ]
        return Outcome(recordings, warnings)

    def windows_of(self, recordings: list[ScannedRecording]) -> tuple[Manifest, Array]:
        """Give a row for each window that was embedded, and their (windows, values) vectors."""
        parts = []
        vectors: list[Array] = []
        for recording in recordings:
            found = [chunk.windows for chunk in recording.chunks if chunk.windows and len(chunk.windows.starts)]
            if found:
                starts = np.concatenate([windows.starts for windows in found])
                seconds = cast(Measurements, recording.measurements).seconds
                ends = np.minimum(starts + (_CHUNK_SECONDS if self.are_clips else WINDOW_SECONDS), seconds)
                parts.append(replace(recording.row[np.zeros(len(starts), int)], start=starts, end=ends.round(3)))
                vectors += [windows.vectors[:] for windows in found]
        return Manifest.join([Manifest.of([]), *parts]), np.vstack(vectors or [np.empty((0, 0))])
