import numpy as np
import pytest
import scipy.fft
import scipy.stats

from acoustic_plda.features.mfcc import silence_level
from acoustic_plda.features.pooled import Pooled
from acoustic_plda.features.spectra import Spectra
from acoustic_plda.levels import Frames


@pytest.mark.parametrize("length", [300, 2500])
def test_pooled_statistics_are_the_moments_and_ignore_digital_silence(length):
    frames = np.random.default_rng(0).gamma(2, size=(length, 24)).astype(np.float32)
    padding = np.full((50, 24), silence_level(40) - 1, np.float32)
    plain, padded = Pooled(24, 40, False).apply(Frames.of([frames, np.vstack([frames, padding])]))
    np.testing.assert_allclose(plain[:20], frames.mean(axis=0)[:20], rtol=1e-4)
    np.testing.assert_allclose(plain[20:40], np.log(frames.std(axis=0)[:20] + 0.01), atol=1e-4)
    gaps = np.diff(np.percentile(frames[:, 0], [5, 25, 50, 75, 95, 100]))
    np.testing.assert_allclose(
        plain[80:86], [*np.log(gaps + 0.01), np.arcsinh(scipy.stats.skew(frames[:, 0]))], atol=0.01
    )
    np.testing.assert_allclose(padded[:40], plain[:40], atol=1e-4)


@pytest.mark.parametrize("length", [301, 2001])
def test_the_percentile_spectra_are_those_of_the_bands(length):
    levels = np.random.default_rng(0).gamma(2, size=(length, 24)).astype(np.float32)
    frames = Frames.of([scipy.fft.dct(levels, norm="ortho")])
    (plain,), (extended,) = (Pooled(24, 24, False, percentile_spectra=on).apply(frames) for on in (False, True))
    expected = scipy.fft.dct(np.percentile(levels, [10, 90], axis=0), norm="ortho")
    np.testing.assert_allclose(extended, [*plain, *expected.ravel()], atol=1e-4)


def test_the_peak_spectra_are_those_of_the_highest_and_the_most_sudden_frames():
    levels = np.random.default_rng(0).normal(size=(300, 24)).astype(np.float32)
    levels[[40, 41, 200]] += 5
    frames = Frames.of([scipy.fft.dct(levels, norm="ortho")])
    (plain,), (extended,) = (Pooled(24, 24, False, peak_spectra=on).apply(frames) for on in (False, True))
    expected = [*plain, *np.sort(levels, axis=0)[-3:].mean(axis=0), *levels[[40, 41, 200]].mean(axis=0)]
    np.testing.assert_allclose(extended, expected, atol=1e-4)


@pytest.mark.parametrize("binaural", [False, True])
def test_the_columns_of_the_modulation_spectra_are_known(binaural):
    pooled = Pooled(24, 24, binaural)
    frames = np.random.default_rng(0).normal(size=(300, 48)).astype(np.float32)
    expected = np.log(pooled._modulation(frames[None, :, :24]) / 300 + 1e-3).ravel()
    np.testing.assert_allclose(pooled.apply(Frames.of([frames]))[0, pooled.modulation_columns], expected, atol=1e-4)


def test_modulation_is_found_in_its_octave():
    for octave, hz in [(4, 4.5), (6, 18)]:
        frames = np.zeros((500, 8), np.float32)
        frames[:, 0] = np.sin(2 * np.pi * hz * np.arange(500) / 100)
        assert Pooled(8, 8, False).apply(Frames.of([frames]))[0][41:49].argmax() == octave


def test_a_short_fft_gives_the_modulation_of_the_full_one():
    from acoustic_plda.features.pooled import _octaves

    track = np.random.default_rng(0).normal(size=77)
    short, full = (np.abs(np.fft.rfft(track, size, norm="ortho")) ** 2 @ _octaves(size) for size in (160, 1024))
    np.testing.assert_allclose(short, full, rtol=1e-4)


@pytest.mark.parametrize("length", [301, 5001])
def test_the_long_term_spectra_are_those_of_the_bands_at_any_level(length):
    levels = np.random.default_rng(0).gamma(2, size=(length, 24)).astype(np.float32)
    cepstra = scipy.fft.dct(levels, norm="ortho")
    plain, louder = Spectra(24, 24).apply(Frames.of([cepstra, scipy.fft.dct(levels + 3, norm="ortho")]))
    percentiles = scipy.fft.dct(np.percentile(levels - levels.mean(), [10, 90], axis=0), norm="ortho")
    expected = [*cepstra.mean(axis=0)[1:], *percentiles.ravel(), *np.log(cepstra.std(axis=0)[:20] + 0.01)]
    np.testing.assert_allclose(plain, expected, atol=1e-4 if length < 2048 else 0.25)  # a long one is sampled
    np.testing.assert_allclose(louder, plain, atol=1e-4)
