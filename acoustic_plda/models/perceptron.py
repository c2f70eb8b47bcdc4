"""A perceptron with one hidden layer and an output for each class, trained by Adam (Kingma and Ba, 2015)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, Matrix, sigmoid, subsample

# Chosen on held-out training recordings of birdsong, and of ESC-10's sounds over real scenes.
BATCH_SIZE = 256
_LEARNING_RATE = 2e-3
_WARM_UP_UPDATES = 50
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.2
_BETA_1 = 0.9
_BETA_2 = 0.99

_ROWS_FOR_SCALE = 4096
_MASKS_IN_BATCHES = 4  # dropout takes a random run of so many masks, which is far quicker than drawing new ones


class Layers(NamedTuple):
    """The log odds are max(x @ ``first`` + ``first_biases``, 0) @ ``second`` + ``second_biases``."""

    first: Array
    first_biases: Array
    second: Array
    second_biases: Array

    def log_odds(self, vectors: Array) -> Array:
        return np.maximum(vectors @ self.first + self.first_biases, 0) @ self.second + self.second_biases


def gradients(layers: Layers, vectors: Array, targets: Array) -> Layers:
    """Differentiate the cross-entropy, which is summed over the classes and averaged over the rows."""
    hidden = np.maximum(vectors @ layers.first + layers.first_biases, 0)
    errors = (sigmoid(hidden @ layers.second + layers.second_biases) - targets) / np.float32(len(vectors))
    by_hidden = (errors @ layers.second.T) * (hidden > 0)
    return Layers(vectors.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ errors, errors.sum(axis=0))


class _Adam:
    """Updates some layers in place, at a rate that warms up and then falls to 0 over ``n_updates``."""

    def __init__(self, layers: Layers, n_updates: int) -> None:
        self._layers, self._n_updates, self._n_done = layers, n_updates, 0
        self._means = [np.zeros_like(values) for values in layers]
        self._mean_squares = [np.zeros_like(values) for values in layers]

    def step(self, found: Layers) -> None:
        """Take one step down these gradients, which it overwrites so as to need no new arrays."""
        self._n_done += 1
        rate = _LEARNING_RATE * min(self._n_done / _WARM_UP_UPDATES, 1) * (1 - self._n_done / (self._n_updates + 1))
        bias_correction = (1 - _BETA_2**self._n_done) ** 0.5 / (1 - _BETA_1**self._n_done)
        for values, scratch, mean, mean_square in zip(
            self._layers, found, self._means, self._mean_squares, strict=True
        ):
            # Both are kept as sums with a decay, and so are 1 / (1 - beta) times Adam's moments.
            mean *= _BETA_1
            mean += scratch
            np.square(scratch, out=scratch)
            mean_square *= _BETA_2
            mean_square += scratch
            np.sqrt(mean_square, out=scratch)
            scratch += 1e-7
            np.divide(mean, scratch, out=scratch)
            scratch *= rate * bias_correction * (1 - _BETA_1) / (1 - _BETA_2) ** 0.5
            values *= 1 - rate * _WEIGHT_DECAY
            values -= scratch


def _initial_layers(size: int, n_hidden: int, prior: Array, random: np.random.Generator) -> Layers:
    """Start with random hidden units, and outputs that give each class its ``prior`` probability."""
    layers = Layers(
        first=random.normal(0, size**-0.5, (size, n_hidden)),
        first_biases=np.zeros(n_hidden),
        second=np.zeros((n_hidden, len(prior))),
        second_biases=np.log(prior / (1 - prior)),
    )
    return Layers(*(values.astype(np.float32) for values in layers))


def fit_perceptron(
    vectors: Matrix, targets: Array, rows: Array, *, n_hidden: int, n_updates: int, seed: Sequence[int]
) -> Layers:
    """Train on these ``rows`` of the ``vectors``, (N, D), and of the ``targets``, (N, classes), which are 0 or 1."""
    random = np.random.default_rng(seed)
    sample = vectors[rows[subsample(len(rows), _ROWS_FOR_SCALE)]].astype(np.float32)
    mean, deviations = sample.mean(axis=0), sample.std(axis=0)
    scale = 1 / (deviations + 0.1 * deviations.mean() + 1e-6)
    prior = (targets[rows].sum(axis=0) + 1) / (len(rows) + 2)
    layers = _initial_layers(len(mean), n_hidden, prior, random)
    is_kept = random.random((_MASKS_IN_BATCHES * BATCH_SIZE, len(mean))) > _DROPOUT
    masks = is_kept * scale / np.float32(1 - _DROPOUT)

    adam = _Adam(layers, n_updates)
    for _ in range(n_updates):
        batch = rows[random.integers(len(rows), size=BATCH_SIZE)]
        first_mask = random.integers(len(masks) - BATCH_SIZE)
        inputs = vectors[batch].astype(np.float32)
        inputs -= mean
        inputs *= masks[first_mask : first_mask + BATCH_SIZE]
        adam.step(gradients(layers, inputs, targets[batch]))

    # The standardising goes into the first layer.
    first = layers.first * scale[:, None]
    return layers._replace(first=first, first_biases=layers.first_biases - mean @ first)
