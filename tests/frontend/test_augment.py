import numpy as np
import pytest

from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.frontend.augment import Augmentation, Corruption
from acoustic_plda.levels import Waveform, Waveforms


def test_augmentation_is_seeded_and_adds_the_noise_asked_for():
    signal = np.sin(np.arange(32000, dtype=np.float32) * 0.3)[None]

    def corrupted(snr, seed=0, name="a"):
        step = Corruption(Augmentation(1, 4, snr, snr, seed), name)
        (waveform,) = step.apply(Waveforms([Waveform(RATE, 1, [signal])]))
        return np.hstack(list(waveform.blocks))

    assert (corrupted(20) == corrupted(20)).all()
    assert not np.allclose(corrupted(20), corrupted(20, seed=1)) and not np.allclose(
        corrupted(20), corrupted(20, name="b")
    )
    assert 20 * np.log10(corrupted(100).std() / (corrupted(20) - corrupted(100)).std()) == pytest.approx(20, abs=1)
