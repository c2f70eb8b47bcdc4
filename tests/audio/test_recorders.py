"""What recorders write to pipes and to files, and files of two formats that were joined."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from acoustic_plda.audio.decode import open_audio
from acoustic_plda.audio.pipe import open_pipe
from acoustic_plda.errors import ApldaError, AudioError

RATE = 8000
SAMPLES = np.random.default_rng(0).integers(-9000, 9000, 3 * RATE, dtype=np.int16)
PCM = SAMPLES.tobytes()


def header(size=2**31, block_bytes=2, bits=16, rate=RATE, metadata=b""):
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, rate * block_bytes, block_bytes, bits)
    return struct.pack("<4sI4s", b"RIFF", size + 36, b"WAVE") + form + metadata + struct.pack("<4sI", b"data", size)


class Trickle(io.RawIOBase):
    def __init__(self, content, most):
        self._file, self._most = io.BytesIO(content), most

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._file.readinto(memoryview(buffer)[: self._most])


def as_integers(waveform):
    return np.round(np.hstack(list(waveform.blocks))[0] * 2**15).tolist()


def heard(content, most=4096, raw_rate=None):
    return as_integers(open_pipe(io.BufferedReader(Trickle(content, most)), raw_rate))


def decoded(content, name="a.wav"):
    Path(name).write_bytes(content)
    with open_audio(name) as waveform:
        return as_integers(waveform)


@given(cut=st.integers(0, 200), most=st.integers(1, 70))
def test_a_recorder_that_starts_again_is_still_heard(cut, most):
    wide = (SAMPLES[:50].astype("<i4") << 16).tobytes()
    stream = header() + PCM[:cut] + header() + PCM[:100] + header(block_bytes=4, bits=32) + wide
    assert heard(stream, most) == [*SAMPLES[: cut // 2], *SAMPLES[:50], *SAMPLES[:50]]


def test_the_metadata_after_a_file_is_not_heard_and_audio_past_its_size_is():
    whole = header(100) + PCM[:100] + b"LIST\x0b\0\0\0INFOxxxxxxx"
    assert heard(whole + whole) == 2 * SAMPLES[:50].tolist()
    assert heard(header(100) + PCM) == heard(PCM, raw_rate=RATE) == SAMPLES.tolist()


def test_a_recorder_that_starts_again_at_another_rate():
    with pytest.raises(ApldaError, match=r"from 8000 Hz .* to 16000 Hz"):
        heard(header() + PCM + header(rate=16000) + PCM)


@pytest.mark.parametrize(("block_bytes", "bits"), [(4, 24), (3, 32)])
@pytest.mark.parametrize("read", [heard, decoded])
def test_alsas_24_bits_in_4_bytes_are_refused(read, block_bytes, bits):
    with pytest.raises((ApldaError, AudioError), match="S24_3LE"):
        read(header(block_bytes=block_bytes, bits=bits) + (SAMPLES.astype("<i4") << 8).tobytes())


def test_24_bits_as_the_standard_has_them():
    upper = (SAMPLES.astype("<i4") << 16).view(np.uint8).reshape(-1, 4)
    assert heard(header(block_bytes=3, bits=24) + upper[:, 1:].tobytes()) == SAMPLES.tolist()


@pytest.mark.parametrize("block_samples", [2**20, 4010])
def test_a_triggered_audiomoth_file_is_refused_and_its_expansion_read(block_samples, monkeypatch):
    monkeypatch.setattr("acoustic_plda.audio.decode.BLOCK_SAMPLES", block_samples)
    n_blocks = 640
    gap = np.zeros(256, np.int16)
    gap[:32] = [1 if n_blocks >> bit & 1 else -1 for bit in range(32)]
    metadata = b"LIST\x0e\0\0\0INFO AudioMoth"
    triggered, expanded = (PCM[:8000] + middle + PCM for middle in (gap.tobytes(), bytes(512 * n_blocks)))
    for name, marks in [("a.wav", metadata), ("20240501_050000T.WAV", b"")]:
        with pytest.raises(AudioError, match="AudioMoth Configuration App"):
            decoded(header(len(triggered), metadata=marks) + triggered, name)
    assert len(decoded(header(len(expanded), metadata=metadata) + expanded)) == len(expanded) // 2
    assert len(decoded(header(len(triggered)) + triggered)) == len(triggered) // 2  # no AudioMoth made it


def encoded(kind, samples=SAMPLES):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format=kind)
    return file.getvalue()


ID3 = b"ID3\3\0\0\0\0\0\x0a" + bytes(10)


@pytest.mark.parametrize("n_samples", [800, len(SAMPLES)])
@pytest.mark.parametrize("kind", ["WAV", "AIFF", "OGG", "MP3"])
def test_another_format_after_flac_is_not_left_out_unsaid(kind, n_samples):
    with pytest.raises(AudioError, match="different formats"):
        decoded(encoded("FLAC") + encoded(kind, SAMPLES[:n_samples]))


def test_flac_with_something_else_after_it():
    assert decoded(encoded("FLAC") + bytes(50_000) + ID3) == decoded(encoded("FLAC") + b"a note") == SAMPLES.tolist()
    with pytest.raises(AudioError, match="cannot be read as audio"):
        decoded(encoded("FLAC") + PCM)


@pytest.mark.parametrize("kind", ["FLAC", "AIFF", "OGG", "MP3", "AU", "CAF", "W64"])
def test_another_format_after_a_streamed_wav_is_not_read_as_samples(kind):
    with pytest.raises(AudioError, match="different formats"):
        decoded(header() + PCM + (ID3 if kind == "MP3" else b"") + encoded(kind))


def test_another_format_after_streamed_flac_or_in_a_pipe():
    streamed = bytearray(encoded("FLAC"))
    streamed[22:26] = bytes(4)  # its number of samples
    assert decoded(bytes(streamed)) == SAMPLES.tolist()
    with pytest.raises(AudioError, match="different formats"):
        decoded(bytes(streamed) + encoded("WAV"))
    with pytest.raises(ApldaError, match="another format"):
        heard(header() + PCM + encoded("FLAC"))
