"""Decode an audio file, chosen by content, as a waveform at its own rate and with all its channels."""

import itertools
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import soundfile

from acoustic_plda.arrays import Array
from acoustic_plda.errors import AudioError
from acoustic_plda.frontend import headers
from acoustic_plda.levels import Waveform

BLOCK_SAMPLES = 2**20
MIN_RATE, MAX_RATE = 1000, 768_000
# How the status starts when the fault lies outside the file, as with a lost mount, and may go away by itself.
UNREADABLE = "unreadable"


@contextmanager
def open_audio(path: str, *, raw_rate: int | None = None) -> Iterator[Waveform]:
    """Open a file. Every failure, now or while reading, is an AudioError.

    With ``raw_rate``, a file with no known header is mono 16-bit little-endian PCM at that rate.
    """
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise AudioError(f"{UNREADABLE}: not a file, or a folder that cannot be listed")
        with open(path, "rb", buffering=0) as file:
            reader = headers.identify(file, allow_raw=raw_rate is not None)
            file.seek(0)
            if reader == headers.RAW:
                opened = _sndfile(file, format="RAW", samplerate=raw_rate, channels=1, subtype="PCM_16")
            else:
                opened = _sndfile(file) if reader == headers.SNDFILE else _ffmpeg(file, reader)
            with opened as audio:
                if not MIN_RATE <= audio.rate <= MAX_RATE:
                    raise AudioError(f"damaged: a sample rate of {audio.rate} Hz is outside {MIN_RATE} to {MAX_RATE}")
                yield audio
    except OSError as error:
        raise AudioError(f"{UNREADABLE}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise AudioError(f"damaged or cut short: {error.error_string}") from error


@contextmanager
def _sndfile(file: BinaryIO, **raw: Any) -> Iterator[Waveform]:
    # libsndfile closes a descriptor that it fails to open, so it gets one of its own.
    with soundfile.SoundFile(os.dup(file.fileno()), **raw) as sound:
        if sound.format != "WAV" and _CUT_SHORT.search(sound.extra_info):
            raise AudioError("cut short: the file ends before its audio does")
        yield Waveform(sound.samplerate, sound.channels, _sndfile_blocks(sound))


_CUT_SHORT = re.compile(r"lacks an end-of-stream bit|Junk after the last page|(SSND|Data Size|riff) *: \d+ \(should be")


def _sndfile_blocks(sound: soundfile.SoundFile) -> Iterator[Array]:
    done = 0
    while done < sound.frames:
        wanted = min(BLOCK_SAMPLES // sound.channels, sound.frames - done)
        if sound.subtype == "PCM_16":  # NumPy converts several times faster than libsndfile
            block = sound.read(wanted, dtype="int16", always_2d=True) * np.float32(2**-15)
        else:
            block = sound.read(wanted, dtype="float32", always_2d=True)
        if len(block) < wanted:
            raise AudioError(f"cut short: the header claims {sound.frames} samples, and {done + len(block)} are there")
        done += wanted
        yield block.T


@contextmanager
def _ffmpeg(file: BinaryIO, demuxer: str) -> Iterator[Waveform]:
    import av

    options = {"ignore_length": "1"} if demuxer == "wav" else {}
    # Before version 19, PyAV refuses tags that are not UTF-8 unless told otherwise. Since then it has no such argument.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(file, "r", format=demuxer, options=options, **lenient) as container:
            if not container.streams.audio:
                raise AudioError("not audio: the file has no audio stream")
            frames = container.decode(audio=0)
            first = next(frames, None)
            if first is None:
                raise AudioError("empty: the file has no samples")
            # Other containers only estimate their duration.
            claimed = (container.duration or 0) / av.time_base if demuxer == "matroska" else 0
            blocks = _ffmpeg_blocks(itertools.chain([first], frames), 0 if container.streams.video else claimed)
            yield Waveform(first.sample_rate, len(first.layout.channels), blocks)
    except av.FFmpegError as error:
        raise AudioError(f"damaged or cut short: {error.strerror}") from error


def _ffmpeg_blocks(frames: Iterator[Any], claimed_seconds: float) -> Iterator[Array]:
    import av

    to_float = av.AudioResampler(format="flt")
    pending: list[Array] = []
    held, seconds = 0, 0.0
    for frame in frames:
        try:
            converted = to_float.resample(frame)
        except ValueError as error:
            raise AudioError("unsupported: the sample rate or the channels change within the file") from error
        pending += [part.to_ndarray().reshape(part.samples, -1) for part in converted]
        held += frame.samples
        seconds += frame.samples / frame.sample_rate
        if held * len(frame.layout.channels) >= BLOCK_SAMPLES:
            yield np.concatenate(pending).T
            pending, held = [], 0
    if seconds < claimed_seconds - 0.5:
        raise AudioError(f"cut short: the header claims {claimed_seconds:.1f} s, and {seconds:.1f} s are there")
    if pending:
        yield np.concatenate(pending).T
