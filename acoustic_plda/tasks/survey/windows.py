"""Cut the audio of a survey into windows, draw a sample of them, and embed it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import ChunkFrames, rows_by_signal
from acoustic_plda.data.recordings import follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.features.pooled import Pooled
from acoustic_plda.models.engine import Engine
from acoustic_plda.spans import Span
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.search.embedding import Embedder

WINDOW_SECONDS = 2.0
MAX_WINDOWS = 20_000  # of more, a sample is taken
MAX_CLIP_SECONDS = 10.5
_CHUNK_SECONDS = 20.0  # the sample is of whole chunks, since their windows share the cepstra and the background


class Sample(NamedTuple):
    """Some ``windows``, which are this ``share`` of all that have sound."""

    windows: Manifest
    share: float


def are_clips(stretches: Manifest) -> bool:
    """Tell whether most of the audio is in stretches so short that each is one sound."""
    seconds = stretches.end - stretches.start
    return bool(seconds[seconds <= MAX_CLIP_SECONDS].sum() > seconds.sum() / 2)


def _cut(stretch: Span, silences: Sequence[Span], *, as_clips: bool) -> Array:
    """Give the starts and ends, (windows, 2), of those windows of a stretch that are not wholly silent."""
    seconds = stretch.end - stretch.start
    if as_clips:
        edges = np.linspace(stretch.start, stretch.end, math.ceil(seconds / MAX_CLIP_SECONDS) + 1)
    else:
        n_windows = max(round(seconds / WINDOW_SECONDS), 1)
        edges = np.minimum(stretch.start + WINDOW_SECONDS * np.arange(n_windows + 1), stretch.end)
    windows = np.column_stack([edges[:-1], edges[1:]])
    is_silent = np.zeros(len(windows), bool)
    for silence in silences:
        is_silent |= (windows[:, 0] >= silence.start) & (windows[:, 1] <= silence.end)
    return windows[~is_silent]


def sample_windows(stretches: Manifest, silences: Sequence[Sequence[Span]], *, as_clips: bool) -> Sample:
    """Cut the stretches, each of which has its ``silences``, and draw at most MAX_WINDOWS. Every run draws the same."""
    random = np.random.default_rng(0)
    cuts = []
    draws = []
    for start, end, silent_spans in zip(stretches.start, stretches.end, silences, strict=True):
        times = _cut(Span(start, end), silent_spans, as_clips=as_clips)
        chunks, chunk_of_window = np.unique(times[:, 0] // _CHUNK_SECONDS, return_inverse=True)
        cuts.append(times)
        draws.append(random.random(len(chunks))[chunk_of_window])
    stretch_of_window = np.repeat(np.arange(len(cuts)), [len(times) for times in cuts])
    if not len(stretch_of_window):
        return Sample(stretches[:0], 1.0)
    chosen = np.sort(np.argsort(np.concatenate(draws), kind="stable")[:MAX_WINDOWS])
    starts, ends = np.vstack(cuts)[chosen].round(3).T
    windows = replace(stretches[stretch_of_window[chosen]], start=starts, end=ends)
    return Sample(windows, len(chosen) / len(stretch_of_window))


def for_grouping(for_search: Embedder, *, as_clips: bool) -> Embedder:
    """Choose the features: an encoder's embedding if there is one, and otherwise what suits clips or recordings."""
    if for_search.has_embedding:
        return replace(for_search, has_descriptor=False)
    if not as_clips:
        return for_search
    # A clip has no background, against which search's descriptor measures a sound.
    front_end = for_search.front_end
    pooled = Pooled(front_end.coefficients, front_end.n_bands, binaural=False)
    return Embedder(model=Model((front_end, pooled), {}), window=WINDOW_SECONDS, has_descriptor=False)


def embed_windows(windows: Manifest, embedder: Embedder, engine: Engine) -> tuple[Manifest, Array]:
    """Give the windows that could be embedded, and their (windows, values) vectors."""
    rows_by_file = list(rows_by_signal(windows).values())
    margin_seconds = max((windows.end - windows.start).max(initial=0), WINDOW_SECONDS)

    def chunker(rate: int) -> Chunker:
        return Chunker(rate, _CHUNK_SECONDS, margin_seconds)

    def embed_chunk(file_index: str, chunk: Chunk) -> dict[int, Array]:
        rows = np.array(rows_by_file[int(file_index)])
        rows = rows[(windows.start[rows] >= chunk.core.start) & (windows.start[rows] < chunk.core.end)]
        if not len(rows):
            return {}
        span_of_row = {row: Span(windows.start[row], min(windows.end[row], chunk.whole.end)) for row in rows.tolist()}
        spans, vectors = embedder.vectors_of(ChunkFrames(embedder.model.steps, chunk), list(span_of_row.values()))
        vector_of_span = dict(zip(spans, vectors, strict=True))
        return {row: vector_of_span[span] for row, span in span_of_row.items() if span in vector_of_span}

    files = windows[np.array([rows[0] for rows in rows_by_file], int)]
    numbered = replace(files, id=np.arange(len(files)).astype(str).astype(object))
    vector_of_row: dict[int, Array] = {}
    for file in follow(numbered, audio_format_of(embedder.model.steps), chunker, embed_chunk, engine.local, []):
        for of_chunk in file.results:
            vector_of_row |= of_chunk
    embedded = sorted(vector_of_row)
    return windows[np.array(embedded, int)], np.array([vector_of_row[row] for row in embedded])
