"""A tagger's probabilities as log odds, which are linear in its last hidden layer and so serve as an embedding."""

from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import SegmentError
from acoustic_plda.features.networks.network import Network

_MIN_SECONDS = 1.0  # a shorter signal is repeated, since taggers have learned from longer ones
# Taggers have learned from loud audio. These were chosen on ESC-10's training sounds over real scenes.
_USUAL_RMS = 0.1
_MAX_GAIN = 10.0
_LEAST_PROBABILITY = 1e-7  # nearer to 0 or 1 than this, the runtime's sigmoid gives just those
_MAX_USUAL_PROBABILITY = 0.05  # most of a tagger's classes are absent from any one sound
_PROBE_DEVIATIONS = (0.05, 0.001, 0.3)


def _outputs_on_noise(network: Network, deviation: float) -> Array:
    """Run a network on a second of white noise. One that fails gives NaN here, and is refused elsewhere."""
    n_samples = min(network.sample_rate, network.max_samples or network.sample_rate)
    try:
        return network.run(np.random.default_rng(0).normal(0, deviation, n_samples).astype(np.float32))
    except SegmentError:
        return np.full(1, np.nan)


def _are_probabilities(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def gives_probabilities(tagger: Network) -> bool:
    """Tell whether a tagger gives probabilities. Log odds would be negative for a class that is absent."""
    return all(_are_probabilities(_outputs_on_noise(tagger, deviation)) for deviation in _PROBE_DEVIATIONS)


def picks_one_class(classifier: Network) -> bool:
    """Tell whether a network's outputs, or their exponentials, add up to 1, as they do after a softmax."""
    for deviation in _PROBE_DEVIATIONS:
        outputs = _outputs_on_noise(classifier, deviation)
        probabilities = np.exp(outputs) if (outputs <= 0).all() else outputs
        if outputs.shape[-1] < 2 or not np.allclose(probabilities.sum(axis=-1), 1, atol=1e-4):
            return False
    return True


def seems_a_tagger(network: Network) -> bool:
    """Tell whether a network of which nothing is known gives the probabilities of many classes, and no embedding."""
    values = _outputs_on_noise(network, _PROBE_DEVIATIONS[0])
    has_unit_length = np.allclose(np.linalg.norm(values, axis=-1), 1, atol=1e-3)  # as an embedding after a ReLU may
    return _are_probabilities(values) and bool(np.median(values) < _MAX_USUAL_PROBABILITY) and not has_unit_length


@dataclass(frozen=True, eq=False)
class LogOddsNetwork:
    """The Network that gives the log odds of a ``tagger``'s probabilities."""

    tagger: Network

    n_layers = 0

    @property
    def source(self) -> str:
        return self.tagger.source

    @property
    def sha256(self) -> str:
        return self.tagger.sha256

    @property
    def sample_rate(self) -> int:
        return self.tagger.sample_rate

    @property
    def max_samples(self) -> int | None:
        return self.tagger.max_samples

    @property
    def front_end(self) -> str:
        return self.tagger.front_end

    def run(self, samples: Array) -> Array:
        if not self.max_samples:
            samples = np.resize(samples, max(len(samples), round(_MIN_SECONDS * self.sample_rate)))
        gain = np.clip(_USUAL_RMS / (samples.std() + 1e-9), 1, _MAX_GAIN)
        outputs = self.tagger.run(samples * np.float32(gain)).astype(float)
        probabilities = outputs.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return np.log(probabilities / (1 - probabilities)).astype(np.float32)
