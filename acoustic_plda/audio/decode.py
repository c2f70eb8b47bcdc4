"""Decode an audio file, chosen by content, as a waveform at its own rate and with all its channels."""

import os
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import BinaryIO, Self

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.audio import headers
from acoustic_plda.audio.containers.source import SNDFILE, Payload, Source
from acoustic_plda.audio.triggered import may_be_triggered, refusing_gaps
from acoustic_plda.audio.waveform import Resampling
from acoustic_plda.errors import AudioError
from acoustic_plda.levels import Waveform, Waveforms

BLOCK_SAMPLES = 2**20
MIN_RATE = 1000
MAX_RATE = 768_000
# How the status starts when the fault lies outside the file, as with a lost mount, and may go away by itself.
UNREADABLE = "unreadable"
_OF_HALF_WRITTEN_FILES = ("empty", "cut short", "damaged")


def may_be_half_written(status: str) -> bool:
    """Whether a file could have this status just because whatever writes it has not finished."""
    return status.startswith(_OF_HALF_WRITTEN_FILES)


class InMemoryAudio(str):
    """A name that stands where a path would, and carries its ``content``: a file's bytes, or samples at a ``rate``.

    Samples are (samples, channels), as int16 or as floats with a full scale of 1.
    """

    content: bytes | Array
    rate: int

    def __new__(cls, name: str, content: bytes | Array, rate: int = 0) -> Self:
        held = super().__new__(cls, name)
        held.content, held.rate = content, rate
        return held

    @contextmanager
    def as_file(self) -> Iterator[BinaryIO]:
        """A file without a name, since the decoders read by descriptor."""
        import tempfile

        assert isinstance(self.content, bytes)
        with tempfile.TemporaryFile() as file:
            file.write(self.content)
            file.flush()
            yield file


class TrackOf(str):
    """The path of a file, of which one ``track`` is to be heard. They count from 1."""

    track: int


def on_track(paths: Array, track: int) -> Array:
    chosen = np.empty(len(paths), object)  # filled by hand, since NumPy would make plain text of them
    for row, path in enumerate(paths):
        chosen[row] = TrackOf(path)
        chosen[row].track = track
    return chosen


def as_block(samples: Array) -> Array:
    """(channels, samples) in float32, from the samples of an InMemoryAudio."""
    with np.errstate(over="ignore"):  # such samples are reported as not finite
        return (samples * np.float32(2**-15) if samples.dtype == np.int16 else samples.astype(np.float32)).T


def waveform_of(samples: Array, rate: int) -> Waveform:
    return Waveform(rate, samples.shape[1], (as_block(samples[run]) for run in slices(len(samples), BLOCK_SAMPLES)))


@contextmanager
def open_audio(path: str, *, raw_rate: int | None = None) -> Iterator[Waveform]:
    """Open a file. Every failure, now or while reading, is an AudioError.

    With ``raw_rate``, a file with no known header is mono 16-bit little-endian PCM at that rate.
    """
    if isinstance(path, InMemoryAudio) and not isinstance(path.content, bytes):
        yield waveform_of(path.content, path.rate)
        return
    try:
        if not isinstance(path, InMemoryAudio) and not stat.S_ISREG(
            os.stat(path).st_mode
        ):  # a pipe would wait for ever
            raise AudioError(f"{UNREADABLE}: not a file, or a folder that cannot be listed")
        with path.as_file() if isinstance(path, InMemoryAudio) else open(path, "rb", buffering=0) as file:
            source = Source(file)
            track = path.track if isinstance(path, TrackOf) else None
            parts = [part._replace(track=track) for part in headers.find_parts(source, raw_rate)]
            with _open_part(source, parts[0]) if len(parts) == 1 else _open_joined(source, parts) as audio:
                is_suspect = may_be_triggered(source, path)
                yield replace(audio, blocks=refusing_gaps(audio.blocks)) if is_suspect else audio
    except OSError as error:
        raise AudioError(f"{UNREADABLE}: {error.strerror}") from error


@contextmanager
def _open_part(source: Source, part: Payload) -> Iterator[Waveform]:
    with ExitStack() as stack:
        if part.reader == SNDFILE:
            from acoustic_plda.audio import sndfile_reader

            try:
                audio = stack.enter_context(sndfile_reader.open_part(source, part, BLOCK_SAMPLES))
            except AudioError:
                if not part.fallback:
                    raise
                part = part._replace(reader=part.fallback)
        if part.reader != SNDFILE:
            from acoustic_plda.audio import ffmpeg_reader

            audio = stack.enter_context(ffmpeg_reader.open_part(source, part, BLOCK_SAMPLES))
        elif (part.track or 1) > 1:
            raise AudioError(f"wrong track: the file has 1 audio track, and track {part.track} is asked for")
        if not MIN_RATE <= audio.rate <= MAX_RATE:
            raise AudioError(f"damaged: a sample rate of {audio.rate} Hz is outside {MIN_RATE} to {MAX_RATE}")
        yield audio


@contextmanager
def _open_joined(source: Source, parts: list[Payload]) -> Iterator[Waveform]:
    """Parts one after another, at the highest of their rates and with the most channels, so that nothing is lost."""
    rates, channel_counts = set(), set()
    for part in parts:
        with _open_part(source, part) as audio:
            rates.add(audio.rate)
            channel_counts.add(audio.n_channels)
    if len(channel_counts - {1}) > 1:
        raise AudioError(f"unsupported: the file joins recordings with {sorted(channel_counts)} channels")
    rate, n_channels = max(rates), max(channel_counts)
    with closing(_joined_blocks(source, parts, rate, n_channels)) as blocks:
        yield Waveform(rate, n_channels, blocks)


def _joined_blocks(source: Source, parts: list[Payload], rate: int, n_channels: int) -> Generator[Array, None, None]:
    for part in parts:
        with _open_part(source, part) as audio:
            for block in audio.blocks if audio.rate == rate else _resampled(audio, rate):
                yield block if audio.n_channels == n_channels else np.repeat(block, n_channels, axis=0)


def _resampled(audio: Waveform, rate: int) -> Iterable[Array]:
    step = max(BLOCK_SAMPLES * audio.rate // (rate * audio.n_channels), 1)  # so that the blocks do not grow
    shorter = (block[:, start : start + step] for block in audio.blocks for start in range(0, block.shape[1], step))
    (resampled,) = Resampling(rate).apply(Waveforms([Waveform(audio.rate, audio.n_channels, shorter)]))
    return (block for block in resampled.blocks if block.size)
