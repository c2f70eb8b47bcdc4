"""Measure a recording while it is decoded: its length, its dead stretches, its band and a checksum of its samples."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.decode import open_audio
from acoustic_plda.audio.waveform import ANY_CHANNEL
from acoustic_plda.levels import Waveform
from acoustic_plda.spans import Span, runs_of

MIN_SILENCE_SECONDS = 5.0  # a noise gate or the padding of a clip gives shorter ones
_SILENCE_FRAME_SECONDS = 0.1
_SILENT_SWING = 2.5 / 2**15  # the dither of 16-bit silence swings by two steps
_OPENING_SAMPLES = 4096
_SPECTRUM_FRAME_SECONDS = 0.032
_FRAMES_PER_SPECTRUM = 8  # the mean spectrum needs only one frame in so many
_TELEPHONE_BAND_HZ = (2000, 3400)
_UPPER_BAND_HZ = (4400, 7000)
# From the first band to the second. In seven of eight real sets of speech, scenes, animals and machines, every
# recording that was tried drops by less; over a simulated telephone line, nearly all drop by more.
_NARROW_DROP_DB = 30.0


class Measurements(NamedTuple):
    """What a recording turned out to hold, at its own ``rate``.

    The checksums are of its first few samples and of all of them, so they do not depend on its header or its tags.
    ``silences`` are the start and the end of each stretch of digital silence, in seconds.
    """

    rate: int
    n_channels: int
    n_samples: int
    opening_checksum: int
    checksum: int
    is_narrow_band: bool
    silences: Sequence[Sequence[float]]

    @property
    def seconds(self) -> float:
        return self.n_samples / self.rate

    @property
    def silent_spans(self) -> list[Span]:
        return [Span(start, end) for start, end in self.silences]

    @property
    def is_all_silent(self) -> bool:
        return self.silent_spans == [Span(0, self.seconds)]


class _Framer:
    """Cuts blocks of any size into frames of ``length`` samples, and holds what is ``left_over`` for the next block."""

    def __init__(self, length: int) -> None:
        self.length = max(length, 1)
        self.left_over: Array | None = None

    def frames_of(self, block: Array) -> Array:
        """Give the (channels, frames, length) that a block of (channels, samples) completes."""
        samples = block if self.left_over is None else np.concatenate([self.left_over, block], axis=1)
        n_frames = samples.shape[1] // self.length
        self.left_over = samples[:, n_frames * self.length :].copy()
        return samples[:, : n_frames * self.length].reshape(len(samples), n_frames, self.length)


def _are_flat(frames: Array) -> Array:
    """Tell for each of (channels, frames, samples) whether no channel moves in it."""
    with np.errstate(invalid="ignore", over="ignore"):  # such samples get their status elsewhere
        return (np.ptp(np.ascontiguousarray(frames), axis=2) <= _SILENT_SWING).all(axis=0)


class SilenceFinder:
    """Finds the stretches in which a signal stands still, as it does when a microphone or its cable is dead."""

    def __init__(self, rate: int, min_seconds: float = MIN_SILENCE_SECONDS) -> None:
        self._rate, self._min_seconds = rate, min_seconds
        self._framer = _Framer(round(_SILENCE_FRAME_SECONDS * rate))
        self._position = 0  # in samples, as is the next
        self._silent_since: int | None = None

    @property
    def open_silence(self) -> Span | None:
        """The stretch that is still going on, once it is long enough to count."""
        if self._silent_since is None or self._position - self._silent_since < self._min_seconds * self._rate:
            return None
        return Span(self._silent_since / self._rate, self._position / self._rate)

    def feed(self, block: Array) -> list[Span]:
        """Take a block of (channels, samples), and give the stretches that have ended in it."""
        are_flat = _are_flat(self._framer.frames_of(block))
        ended = []
        for run in runs_of(are_flat):
            ended += self._advance((run.stop - run.start) * self._framer.length, is_flat=are_flat[run.start])
        return ended

    def finish(self) -> list[Span]:
        """Give the last stretch. A recording that is silent throughout counts, however short it is."""
        tail, ended = self._framer.left_over, []
        if tail is not None and tail.size:
            ended = self._advance(tail.shape[1], is_flat=_are_flat(tail[:, None])[0])
        if self._silent_since == 0:
            return [Span(0, self._position / self._rate)]
        return [self.open_silence] if self.open_silence else ended

    def _advance(self, n_samples: int, *, is_flat: bool) -> list[Span]:
        """Move over samples that are all flat or all not, and give the stretch that they end, if any."""
        ended = None if is_flat else self.open_silence
        if not is_flat:
            self._silent_since = None
        elif self._silent_since is None:
            self._silent_since = self._position
        self._position += n_samples
        return [ended] if ended else []


class _BandMeter:
    """Sums a recording's power spectrum, to tell whether it has passed through a telephone line or 8 kHz sampling."""

    def __init__(self, rate: int) -> None:
        self._length = round(_SPECTRUM_FRAME_SECONDS * rate)
        self._framer = _Framer(_FRAMES_PER_SPECTRUM * self._length)
        self._hz = np.fft.rfftfreq(self._length, 1 / rate)
        self._power = np.zeros(len(self._hz))

    def feed(self, block: Array) -> None:
        frames = self._framer.frames_of(block)[:, :, : self._length]
        with np.errstate(invalid="ignore", over="ignore"):
            spectra = np.fft.rfft(frames * np.hanning(self._length))
            self._power += np.square(np.abs(spectra)).sum(axis=(0, 1))

    def _median_power(self, low_hz: float, high_hz: float) -> float:
        """Take the median, so that one loud tone does not stand for its band."""
        return float(np.median(self._power[(self._hz >= low_hz) & (self._hz <= high_hz)]))

    def is_narrow(self) -> bool:
        if self._hz[-1] < _UPPER_BAND_HZ[0]:
            return True
        upper_power = self._median_power(*_UPPER_BAND_HZ)
        return upper_power * 10 ** (_NARROW_DROP_DB / 10) < self._median_power(*_TELEPHONE_BAND_HZ)


def _extended_checksum(checksum: int, block: Array) -> int:
    """Add a block's samples in order of time, so that the sum does not depend on the sizes of the blocks."""
    return zlib.crc32(np.ascontiguousarray(block.T).tobytes(), checksum)


class Meter:
    """Watches a decoded file go by, through its ``waveform``. A ``channel`` that is named is the only one judged."""

    def __init__(self, recording: Waveform, channel: int = ANY_CHANNEL) -> None:
        self.waveform = replace(recording, blocks=map(self._watch, recording.blocks))
        self._channels = slice(channel, channel + 1) if 0 <= channel < recording.n_channels else slice(None)
        self._silence_finder = SilenceFinder(recording.rate)
        self._band_meter = _BandMeter(recording.rate)
        self._silences: list[Span] = []
        self._n_samples = 0
        self._opening_checksum = 0
        self._checksum = 0

    def _watch(self, block: Array) -> Array:
        if self._n_samples < _OPENING_SAMPLES:
            opening = block[:, : _OPENING_SAMPLES - self._n_samples]
            self._opening_checksum = _extended_checksum(self._opening_checksum, opening)
        self._checksum = _extended_checksum(self._checksum, block)
        self._n_samples += block.shape[1]
        self._silences += self._silence_finder.feed(block[self._channels])
        self._band_meter.feed(block[self._channels])
        return block

    def finish(self) -> Measurements:
        """Decode whatever has not been read, and give the measurements."""
        for _ in self.waveform.blocks:
            pass
        silences = self._silences + self._silence_finder.finish()
        return Measurements(
            rate=self.waveform.rate,
            n_channels=self.waveform.n_channels,
            n_samples=self._n_samples,
            opening_checksum=self._opening_checksum,
            checksum=self._checksum,
            is_narrow_band=self._band_meter.is_narrow(),
            silences=[(span.start, span.end) for span in silences],
        )


def measure(path: str, channel: int = ANY_CHANNEL, raw_rate: int | None = None) -> Measurements:
    """Decode a file only to measure it. Raises AudioError."""
    with open_audio(path, raw_rate=raw_rate) as recording:
        return Meter(recording, channel).finish()


def checksums_of_beginnings(path: str, lengths: Collection[int], raw_rate: int | None = None) -> dict[int, int]:
    """Give the checksum of a file's first n samples, for each n of the ``lengths`` that it reaches.

    A file has only grown if the checksum at its former length is its former checksum. Raises AudioError.
    """
    wanted = sorted(set(lengths), reverse=True)
    checksums, checksum, position = {}, 0, 0
    with open_audio(path, raw_rate=raw_rate) as recording:
        for block in recording.blocks:
            while wanted and wanted[-1] <= position + block.shape[1]:
                length = wanted.pop()
                checksum = _extended_checksum(checksum, block[:, : length - position])
                checksums[length] = checksum
                block = block[:, length - position :]
                position = length
            if not wanted:
                break
            checksum = _extended_checksum(checksum, block)
            position += block.shape[1]
    return checksums
