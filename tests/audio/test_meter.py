import zlib

import numpy as np
import pytest
import soxr
from helpers import write_audio
from hypothesis import given
from hypothesis import strategies as st

from acoustic_plda.audio.meter import Meter, checksums_of_beginnings, measure
from acoustic_plda.levels import Waveform

RATE = 1000
NOISE = np.random.default_rng(0).normal(0, 0.1, (2, 30 * RATE)).astype(np.float32)


@given(cuts=st.lists(st.integers(0, 30 * RATE), max_size=8))
def test_the_sizes_of_the_blocks_do_not_matter(cuts):
    samples = NOISE.copy()
    samples[:, 2000:8000] = 0.25
    samples[:, 10_000:14_000] = 0  # too short
    samples[0, 15_000:] = 0
    samples[1, 24_000:] = 2**-15 * np.resize([1, 0, -1], 6000)  # dither
    both, first = (
        Meter(Waveform(RATE, 2, np.split(samples, sorted(cuts), axis=1)), channel).finish() for channel in (-1, 0)
    )
    assert (both.silences, first.silences) == ([(2, 8), (24, 30)], [(2, 8), (15, 30)])
    assert (both.seconds, both.checksum) == (30, zlib.crc32(samples.T.tobytes()))


def test_a_short_file_of_zeros_is_all_silent():
    assert measure(str(write_audio("zeros.wav", np.zeros(250), RATE))).is_all_silent
    assert not measure(str(write_audio("late.wav", np.append(np.zeros(240), NOISE[0, :10]), RATE))).silences


def test_the_beginning_of_a_file_has_the_checksum_that_it_had_alone(monkeypatch):
    monkeypatch.setattr("acoustic_plda.audio.decode.BLOCK_SAMPLES", 4000)
    earlier = {n: measure(str(write_audio("part.wav", NOISE.T[:n], RATE))).checksum for n in (10, 2000, 2001, 9000)}
    assert checksums_of_beginnings(str(write_audio("whole.wav", NOISE.T, RATE)), [*earlier, 10**6]) == earlier


@pytest.mark.parametrize(
    ("line_rate", "stored_rate", "is_narrow"), [(8000, 8000, 1), (8000, 44100, 1), (16000, 44100, 0)]
)
def test_a_narrow_band_is_found_at_any_rate(line_rate, stored_rate, is_narrow):
    path = write_audio("call.wav", soxr.resample(NOISE[0], line_rate, stored_rate), stored_rate)
    assert measure(str(path)).is_narrow_band == is_narrow
