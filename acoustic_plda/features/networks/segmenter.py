"""A network that tells who of a few people speak in some seconds of audio: pyannote's, in ONNX."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.features.networks.onnx_files import read_onnx
from acoustic_plda.features.networks.onnx_network import session_of
from acoustic_plda.spans import Span, spans_of, union, within

_KIND = "pyannote-segmentation"
_METADATA_KEYS = {
    "sample_rate": "sample_rate",
    "n_samples": "window_size",
    "size": "receptive_field_size",
    "shift": "receptive_field_shift",
    "n_speakers": "num_speakers",
    "at_once": "powerset_max_classes",
}
_SIZES_OF_VERSION_3 = {
    "sample_rate": 16_000,
    "n_samples": 160_000,
    "size": 991,
    "shift": 270,
    "n_speakers": 3,
    "at_once": 2,
}
_MAX_SECONDS = 60
_MAX_SPEAKERS = 8
_MAX_STOP_SECONDS = 0.15  # a longer gap ends a speech segment


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmenter:
    """``model`` holds the file's bytes. It takes ``n_samples`` at a time, and its frames last ``size`` and ``shift``.

    It tells ``n_speakers`` apart, of whom ``at_once`` may overlap (Plaquet and Bredin, 2023).
    """

    source: str
    sha256: str
    model: Array
    sample_rate: int
    n_samples: int
    size: int
    shift: int
    n_speakers: int
    at_once: int

    finds_overlap: ClassVar[bool] = True

    @property
    def seconds(self) -> float:
        return self.n_samples / self.sample_rate

    @property
    def frame_seconds(self) -> float:
        return self.shift / self.sample_rate

    @property
    def _powerset(self) -> Array:
        """(outputs, speakers): who speaks under each output. Nobody comes first, then each alone, then each pair."""
        speakers = range(self.n_speakers)
        groups = (group for size in range(self.at_once + 1) for group in itertools.combinations(speakers, size))
        return np.array([[speaker in group for speaker in speakers] for group in groups], np.float32)

    def activity(self, samples: Array, rate: int) -> Array:
        """(frames, speakers): the probability that each speaks, in up to ``seconds`` of float32 (samples,).

        Frame t starts at t times ``frame_seconds``.
        """
        import soxr

        signal = samples if rate == self.sample_rate else soxr.resample(samples, rate, self.sample_rate)
        signal, session = signal[: self.n_samples], session_of(self.model, self.sha256, self.source)
        padded = np.pad(signal - signal.mean(), (0, self.n_samples - len(signal)))
        log_probabilities = session.run(None, {session.get_inputs()[0].name: padded[None, None]})[0][0]
        centres = (np.arange(-(-len(signal) // self.shift)) + 0.5) * self.shift
        nearest_outputs = np.round((centres - self.size / 2) / self.shift).astype(int)
        return np.exp(log_probabilities.take(nearest_outputs, axis=0, mode="clip")) @ self._powerset

    def find_speech(self, samples: Array, rate: int) -> list[Span]:
        found, length = [], int(self.seconds * rate)
        for first in range(0, len(samples), length):
            first = max(min(first, len(samples) - length), 0)  # the last is whole too
            is_speech = self.activity(samples[first : first + length], rate).sum(axis=1) > 0.5
            found += [
                Span(first / rate + one.start, first / rate + one.end)
                for one in spans_of(is_speech, self.frame_seconds)
            ]
        return within(union(found, _MAX_STOP_SECONDS), [Span(0, len(samples) / rate)])


def _stated_sizes(metadata: Mapping[str, str]) -> dict[str, int] | None:
    """Read the sizes from sherpa-onnx's metadata, or give None unless it has them all."""
    sizes = {name: int(metadata[key]) for name, key in _METADATA_KEYS.items() if metadata.get(key, "").isdecimal()}
    is_whole = len(sizes) == len(_METADATA_KEYS) and all(sizes.values())
    return sizes if is_whole and metadata["model_type"].startswith(_KIND) else None


def _gives_powerset(segmenter: Segmenter, *, checks_frames: bool) -> bool:
    """Whether the network gives log probabilities of the segmenter's classes, and perhaps just its frames."""
    session = session_of(segmenter.model, segmenter.sha256, segmenter.source)
    try:
        silence = np.zeros((1, 1, segmenter.n_samples), np.float32)
        (log_probabilities,) = session.run(None, {session.get_inputs()[0].name: silence})[0]
        segmenter.activity(silence[0, 0], segmenter.sample_rate)
    except Exception:  # the runtime's errors share no narrower base
        return False
    n_frames = 1 + (segmenter.n_samples - segmenter.size) // segmenter.shift
    is_normalised = np.allclose(np.exp(log_probabilities).sum(axis=1), 1, atol=0.02)
    return not checks_frames or (len(log_probabilities) == n_frames and is_normalised)


def open_segmenter(path: Path) -> Segmenter:
    """Open a file that states its sizes, or one without metadata that behaves as segmentation-3.0 does."""
    model, sha256 = read_onnx(path)
    metadata = session_of(model, sha256, str(path)).get_modelmeta().custom_metadata_map
    states_its_kind = "model_type" in metadata
    sizes = _stated_sizes(metadata) if states_its_kind else _SIZES_OF_VERSION_3
    refusal = ApldaError(
        f"{path} is no segmenter; give pyannote's segmentation-3.0, as sherpa-onnx or onnx-community exports it to ONNX"
    )
    if sizes is None:
        raise refusal
    segmenter = Segmenter(source=path.name, sha256=sha256, model=model, **sizes)
    if segmenter.seconds > _MAX_SECONDS or not segmenter.at_once <= segmenter.n_speakers <= _MAX_SPEAKERS:
        raise refusal
    if not _gives_powerset(segmenter, checks_frames=not states_its_kind):
        raise refusal
    return segmenter
