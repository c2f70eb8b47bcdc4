"""Measure each recording as it was made: at its own sample rate, and channel by channel."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.audio.decode import open_audio
from acoustic_plda.audio.meter import SilenceFinder
from acoustic_plda.audio.waveform import ChannelMix
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import AudioError
from acoustic_plda.levels import Waveform, Waveforms
from acoustic_plda.models.engine import Engine
from acoustic_plda.spans import Span, within

_CHUNK_SECONDS = 20.0  # that make one column of a long-term spectrogram
_SHORTEST_CHUNK_SECONDS = 2.0  # a shorter rest joins the last chunk
_FRAMES_PER_CHUNK = 32  # that its spectrum and its noise floor are measured on
_FRAME_SAMPLES = 512
_FLOOR_QUANTILE = 0.2
# After lossy coding, the peaks of clipped audio lie between these two.
_FULL_SCALE = 0.98
_MAX_OVERSHOOT = 2.0
_DEAD_SWING = 8 / 2**15  # a converter with no microphone still has a few steps of its own noise


class Inspection(NamedTuple):
    """What one recording turned out to hold.

    ``spectra_db`` is (chunks, frequencies), from 0 Hz to half the ``rate``. ``clipped_share`` is that of the worst
    channel. ``silences`` has, for each channel, the stretches in which it has no signal.
    """

    rate: int
    seconds: float
    has_other_tracks: bool
    spectra_db: Array
    floor_db: float
    clipped_share: float
    silences: Sequence[Sequence[Span]]

    @property
    def common_silences(self) -> Sequence[Span]:
        """The stretches in which no channel has a signal."""
        return reduce(within, self.silences)


class _ChunkLevels(NamedTuple):
    """``n_clipped`` and ``swings``, from the least sample to the greatest, have a value for each channel."""

    spectrum_db: Array
    floor_db: float
    n_clipped: Array
    swings: Array


def _count_clipped(samples: Array) -> int:
    """Count the samples at full scale. A signal that goes far beyond it, as a float file's may, was not cut there."""
    magnitudes = np.abs(samples)
    return 0 if magnitudes.max() > _MAX_OVERSHOOT else int(np.count_nonzero(magnitudes >= _FULL_SCALE))


def _levels_of(chunk: Chunk) -> _ChunkLevels:
    samples = chunk.samples_in(chunk.core)
    n_missing = max(_FRAME_SAMPLES - samples.shape[1], 0)
    padded = np.pad(samples, ((0, 0), (0, n_missing))) if n_missing else samples
    firsts = np.linspace(0, padded.shape[1] - _FRAME_SAMPLES, _FRAMES_PER_CHUNK).astype(int)
    frames = padded[:, firsts[:, None] + np.arange(_FRAME_SAMPLES)].astype(float)  # (channels, frames, samples)
    frames -= frames.mean(axis=2, keepdims=True)
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(_FRAME_SAMPLES)))).mean(axis=(0, 1))
    floor = np.quantile(frames.var(axis=2).mean(axis=0), _FLOOR_QUANTILE)
    return _ChunkLevels(
        spectrum_db=(10 * np.log10(power + 1e-12)).astype(np.float16),
        floor_db=float(10 * np.log10(floor + 1e-12)),
        n_clipped=np.array([_count_clipped(channel) for channel in samples]),
        swings=np.array([np.ptp(channel) for channel in samples]),
    )


def _inspect(waveform: Waveform, *, has_other_tracks: bool) -> Inspection:
    chunker = Chunker(waveform.rate, _CHUNK_SECONDS, _SHORTEST_CHUNK_SECONDS, history_seconds=0)
    finders = [SilenceFinder(waveform.rate) for _ in range(waveform.n_channels)]
    silences: list[list[Span]] = [[] for _ in finders]
    levels: list[_ChunkLevels] = []
    for block in waveform.blocks:
        levels += map(_levels_of, chunker.feed(block))
        for channel, finder in enumerate(finders):
            silences[channel] += finder.feed(block[channel : channel + 1])
    levels += map(_levels_of, chunker.finish())
    if not levels:
        raise AudioError("empty: the file has no samples")

    greatest_swings = np.max([chunk.swings for chunk in levels], axis=0)
    for channel, finder in enumerate(finders):
        silences[channel] += finder.finish()
        if greatest_swings[channel] <= _DEAD_SWING:
            silences[channel] = [Span(0, chunker.seconds)]
    n_clipped = np.sum([chunk.n_clipped for chunk in levels], axis=0)
    return Inspection(
        rate=waveform.rate,
        seconds=chunker.seconds,
        has_other_tracks=has_other_tracks,
        spectra_db=np.array([chunk.spectrum_db for chunk in levels]),
        floor_db=float(np.median([chunk.floor_db for chunk in levels])),
        clipped_share=float(n_clipped.max()) / (chunker.seconds * waveform.rate),
        silences=silences,
    )


def inspect_files(files: Manifest, engine: Engine) -> tuple[Manifest, dict[int, Inspection]]:
    """Decode every file to its end. Returns them with their statuses, and by row the inspections of the good ones."""

    def inspection_or_status(row: int) -> Inspection | str:
        try:
            with open_audio(files.path[row]) as recording:
                (waveform,) = ChannelMix("all", files.channel[row]).apply(Waveforms([recording]))
                return _inspect(waveform, has_other_tracks=recording.has_other_tracks)
        except AudioError as error:
            return str(error)

    results = dict(enumerate(engine.map(inspection_or_status, range(len(files)), "recordings")))
    failures = {row: result for row, result in results.items() if isinstance(result, str)}
    inspections = {row: result for row, result in results.items() if isinstance(result, Inspection)}
    return files.failing(np.array(list(failures), int), list(failures.values())), inspections
