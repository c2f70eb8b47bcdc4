"""How a track becomes events."""

import numpy as np
import pytest

from acoustic_plda.models.event_tagger import runs_over


@pytest.mark.parametrize("hysteresis", [0, 0.6, 0.85])
def test_a_run_is_all_that_is_joined_to_a_peak(hysteresis):
    from scipy.ndimage import label

    track = np.random.default_rng(0).random(500) ** 3
    regions, _ = label(track > 0.7 * (1 - hysteresis))
    steps = [np.flatnonzero(regions == region) for region in np.unique(regions[track > 0.7])]
    assert runs_over(track, 0.7, hysteresis=hysteresis).tolist() == [[run[0], run[-1] + 1] for run in steps]
