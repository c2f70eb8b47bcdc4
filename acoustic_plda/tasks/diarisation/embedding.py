"""Embed windows of speech."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.levels import AnyVectors, join_batches
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import WARNINGS, Measure
from acoustic_plda.tasks.diarisation.segmentation import WindowedSpeech
from acoustic_plda.tasks.recordings import embed_spans
from acoustic_plda.tasks.scorer import WARNING_SEPARATOR
from acoustic_plda.tasks.turns import SpeechWindow

# What may be wrong with the audio itself. The other warnings would be about the windows, which are short and many.
_FAULTS = {WARNINGS[measure] for measure in (Measure.NARROW, Measure.CLIPPED, Measure.NOISY)}


class EmbeddedWindows(NamedTuple):
    """Some ``windows``, with the ``vectors`` that the classifier takes for them, and each one's cell of warnings."""

    windows: list[SpeechWindow]
    vectors: AnyVectors
    warnings: list[str]

    @classmethod
    def join(cls, parts: Sequence["EmbeddedWindows"]) -> "EmbeddedWindows":
        windows = [window for part in parts for window in part.windows]
        warnings = [cell for part in parts for cell in part.warnings]
        return cls(windows, join_batches(part.vectors for part in parts), warnings)


def embed_windows(model: Model, found: Sequence[WindowedSpeech]) -> EmbeddedWindows:
    """Embed the windows that were found in a chunk. One that cannot be embedded is left out."""
    parts = []
    for windows, spans, audio in found:
        if not windows:
            continue
        _, embedded = embed_spans(model, ChunkFrames(model.steps, audio), spans)
        usable = list(itertools.compress(windows, embedded.rows.ok))
        if not usable:
            continue
        by_window = model.profile.warnings(embedded.measures) if model.profile else [[] for _ in usable]
        cells = [WARNING_SEPARATOR.join(name for name in warnings if name in _FAULTS) for warnings in by_window]
        parts.append(EmbeddedWindows(usable, cast(AnyVectors, embedded.batch).astype(np.float32), cells))
    return EmbeddedWindows.join(parts)
