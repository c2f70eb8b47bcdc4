"""Find the speech segments in some seconds of audio."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acoustic_plda.arrays import Array
from acoustic_plda.spans import Span, spans_of, union

_RATE = 4000  # the first harmonics lie well below half of this
_WINDOW = 160
_SHIFT = 40
_FFT_SIZE = 256
_STEP = _SHIFT / _RATE
_LAGS = slice(10, 62)  # a pitch from 400 down to 65 Hz
_LEVEL_HZ = (150, 1800)
_PITCH_HZ = (100, 1500)
_ENVELOPE_BINS = 21

# A clearly voiced frame may lie far under the loud ones. Noise weakens the voicing, so near clear frames a less
# periodic one counts too, if it is loud.
_CLEAR_PERIODICITY = 0.8
_CLEAR_DROP_DB = 25
_WEAK_PERIODICITY = 0.55
_WEAK_DROP_DB = 8
_WEAK_REACH_SECONDS = 2.0
# Echoes and crosstalk are faint and fitful. A quiet person is clearly voiced for this share of so many seconds.
_SUSTAINED_SHARE = 0.25
_SUSTAINED_SECONDS = 4.0
# A voice's harmonics move, and a note's stay. Over 3 s, read speech is under 0.4, and tones and chords are over 0.55.
_STEADY_FRAMES = 12
_STEADY_SECONDS = 3.0
_MAX_STEADINESS = 0.5
_STEADINESS_OF_A_WORD = 0.06  # what one held vowel adds to the mean excess
_ABOVE_FLOOR_DB = 6
_FLOOR_SECONDS = 10.0
_MIN_VOICED_SECONDS = 0.12  # less voicing is a squeak, if it is alone
_LONE_SECONDS = 0.8  # from any other voicing
_CONSONANT_SECONDS = 0.1  # which may lie on either side of the voicing
_MAX_STOP_SECONDS = 0.15  # a longer gap ends a segment


def _measure(samples: Array, rate: int) -> tuple[Array, Array, Array]:
    """Each frame's level in dB; its periodicity, from 0 to about 1; and its steadiness. Frame t is centred on step t.

    The steadiness is the correlation of its harmonics with those of an earlier frame.
    """
    import soxr
    from scipy.ndimage import uniform_filter1d

    low = np.pad(soxr.resample(samples, rate, _RATE, "LQ"), ((_WINDOW - _SHIFT) // 2, _WINDOW - _SHIFT // 2), "edge")
    frames, taper = sliding_window_view(low, _WINDOW)[::_SHIFT], np.hanning(_WINDOW + 2)[1:-1].astype(np.float32)
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * taper, _FFT_SIZE, norm="ortho")
    power, hz = spectra.real**2 + spectra.imag**2, np.fft.rfftfreq(_FFT_SIZE, 1 / _RATE)
    levels = 10 * np.log10(power[:, (hz > _LEVEL_HZ[0]) & (hz < _LEVEL_HZ[1])].sum(axis=1) + 1e-11)
    # Half of the envelope is taken out, or one resonance of the room would pass for a pitch.
    envelope = np.abs(uniform_filter1d(power, _ENVELOPE_BINS, axis=1)) + 1e-13
    has_pitch = (hz > _PITCH_HZ[0]) & (hz < _PITCH_HZ[1])
    correlations = np.fft.irfft(power / np.sqrt(envelope) * has_pitch, _FFT_SIZE, norm="ortho")
    of_taper = np.fft.irfft(np.abs(np.fft.rfft(taper, _FFT_SIZE)) ** 2)
    periodicity = (correlations[:, _LAGS] * (of_taper[0] / of_taper[_LAGS])).max(axis=1) / (correlations[:, 0] + 1e-13)
    harmonics = np.sqrt(power / envelope)[:, has_pitch]
    harmonics -= harmonics.mean(axis=1, keepdims=True)
    harmonics /= np.linalg.norm(harmonics, axis=1, keepdims=True) + 1e-9
    steadiness = np.vecdot(harmonics, np.roll(harmonics, _STEADY_FRAMES, axis=0))
    return uniform_filter1d(levels, 3), uniform_filter1d(periodicity, 7), steadiness


class SpeechDetector(Protocol):
    """A frozen dataclass, which a model stores."""

    finds_overlap: ClassVar[bool]

    def find_speech(self, samples: Array, rate: int) -> list[Span]:
        """The runs of speech between pauses, in order, in float32 (samples,) at ``rate`` Hz."""


@dataclass(frozen=True)
class VoicingDetector:
    """Tells speech by its voicing. Doors, paper and traffic can be as loud, and have no pitch."""

    finds_overlap: ClassVar[bool] = False

    def find_speech(self, samples: Array, rate: int) -> list[Span]:
        from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

        seconds = len(samples) / rate
        if seconds < _MIN_VOICED_SECONDS:
            return []
        levels, periodicity, steadiness = _measure(samples, rate)
        floor = minimum_filter1d(uniform_filter1d(levels, 15), round(_FLOOR_SECONDS / _STEP))
        stands_out = levels > floor + _ABOVE_FLOOR_DB
        is_periodic = stands_out & (periodicity > _WEAK_PERIODICITY)
        excess = uniform_filter1d(is_periodic * (steadiness - _MAX_STEADINESS), round(_STEADY_SECONDS / _STEP))
        is_periodic &= excess < _STEADINESS_OF_A_WORD
        is_clear = is_periodic & (periodicity > _CLEAR_PERIODICITY)
        if not is_clear.any():
            return []
        loud = np.percentile(levels[is_clear], 90)
        is_faint = is_clear & (levels < loud - _CLEAR_DROP_DB + _WEAK_DROP_DB)
        is_sustained = uniform_filter1d(is_faint * 1.0, round(_SUSTAINED_SECONDS / _STEP)) > _SUSTAINED_SHARE
        if is_sustained.any():  # a quiet person, who is judged by their own level
            is_theirs = maximum_filter1d(is_sustained, round(_SUSTAINED_SECONDS / _STEP))
            loud = np.where(is_theirs, np.percentile(levels[is_faint & is_theirs], 90), loud)
        is_clear &= levels > loud - _CLEAR_DROP_DB
        is_near_clear = maximum_filter1d(is_clear, round(2 * _WEAK_REACH_SECONDS / _STEP))
        is_weak = is_periodic & (levels > loud - _WEAK_DROP_DB)
        is_voiced = is_clear | (is_weak & is_near_clear)
        for group in union(spans_of(is_voiced, _STEP), _LONE_SECONDS):
            frames = slice(round(group.start / _STEP), round(group.end / _STEP))
            if is_voiced[frames].sum() * _STEP < _MIN_VOICED_SECONDS:
                is_voiced[frames] = False
        with_consonants = (
            Span(max(span.start - _CONSONANT_SECONDS, 0), min(span.end + _CONSONANT_SECONDS, seconds))
            for span in spans_of(is_voiced, _STEP)
        )
        return union(with_consonants, _MAX_STOP_SECONDS)
