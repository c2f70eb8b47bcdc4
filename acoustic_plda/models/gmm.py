"""A diagonal Gaussian mixture, grown by splitting (section V)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from acoustic_plda.arrays import CHUNK, Array, Matrix, chunks, slices
from acoustic_plda.errors import DataError
from acoustic_plda.models.engine import SERIAL, Block, Engine

SPLIT_OFFSET = 0.2  # standard deviations
VARIANCE_FLOOR = 1e-3  # of the data's variance
_SPLIT_ITERATIONS = 4
_STARVED = 1.0  # frames
_MIN_EXPONENT = -40  # further down lie denormals, which are slow


@dataclass(frozen=True, eq=False)
class Gmm:
    """``weights`` (mixtures,), ``means`` and ``variances`` (mixtures, dimensions).

    As a step it is the UBM, and turns a recording into its Baum-Welch statistics.
    """

    weights: Array
    means: Array
    variances: Array

    name = "ubm"
    gives = "statistics"

    @cached_property
    def _standard(self) -> tuple[Array, Array]:
        """A centre and a scale near the data's own, which keep float32 accurate."""
        centre = self.weights @ self.means
        spread = np.sqrt(self.weights @ (self.variances + (self.means - centre) ** 2))
        return centre.astype(np.float32), (1 / spread).astype(np.float32)

    @cached_property
    def _coefficients(self) -> Array:
        centre, scale = self._standard
        means, precisions = (self.means - centre) * scale, 1 / (self.variances * scale.astype(float) ** 2)
        constant = np.log(self.weights) - 0.5 * (np.log(2 * np.pi * self.variances) + means**2 * precisions).sum(axis=1)
        return np.hstack([constant[:, None], means * precisions, -0.5 * precisions]).astype(np.float32)

    def _expect(self, frames: Array) -> tuple[Array, Array, Array]:
        """Columns [1, x, x^2] of standardised frames, their posteriors (mixtures, frames) and log-likelihoods."""
        centre, scale = self._standard
        size = len(centre)
        powers = np.empty((2 * size + 1, len(frames)), np.float32)
        powers[0] = 1
        linear = np.subtract(frames.T, centre[:, None], out=powers[1 : size + 1])
        linear *= scale[:, None]
        np.square(linear, out=powers[size + 1 :])
        posteriors = self._coefficients @ powers
        peak = posteriors.max(axis=0)
        posteriors -= peak
        np.exp(np.maximum(posteriors, _MIN_EXPONENT, out=posteriors), out=posteriors)
        total = posteriors.sum(axis=0)
        posteriors *= 1 / total
        return powers, posteriors, peak + np.log(total)

    def log_likelihood(self, frames: Array) -> Array:
        """Of each frame."""
        return self._expect(frames)[2]

    def accumulate(self, block: Block, stride: int = 1) -> tuple[Array]:
        """Posterior-weighted sums of [1, x, x^2] over every ``stride``-th frame."""
        frames = block()[0][::stride]
        sums = np.zeros(self._coefficients.shape)
        for rows in slices(len(frames), CHUNK):
            powers, posteriors, _ = self._expect(frames[rows])
            sums += posteriors @ powers.T
        return (sums,)

    def update(self, sums: Array, floor: Array) -> "Gmm":
        """The M-step. A starved component is replaced by half of the heaviest."""
        fed = sums[:, 0] >= min(_STARVED, sums[:, 0].max())
        counts, first, second = np.split(sums[fed], [1, self.means.shape[1] + 1], axis=1)
        centre, scale = (array.astype(float) for array in self._standard)
        means = first / counts
        variances = np.maximum((second / counts - means**2) / scale**2, floor)
        return Gmm(counts[:, 0] / counts.sum(), means / scale + centre, variances).split(len(sums))

    def split(self, mixtures: int) -> "Gmm":
        """Split the heaviest components until there are ``mixtures``."""
        if mixtures == len(self.weights):
            return self
        chosen = np.argsort(-self.weights, kind="stable")[: mixtures - len(self.weights)]
        offsets = SPLIT_OFFSET * np.sqrt(self.variances[chosen])
        weights, means = self.weights.copy(), self.means.copy()
        weights[chosen] /= 2
        means[chosen] -= offsets
        return Gmm(
            np.concatenate([weights, weights[chosen]]),
            np.concatenate([means, self.means[chosen] + offsets]),
            np.concatenate([self.variances, self.variances[chosen]]),
        ).split(mixtures)

    def apply(self, batch: Sequence[Matrix]) -> Array:
        """A row for each recording: the counts n_c, then the centred and whitened first-order statistics f_c."""
        mixtures, size = self.means.shape
        sums = np.zeros((len(batch), mixtures, size + 1))
        for frames, owners in chunks(batch):
            powers, posteriors, _ = self._expect(frames)
            for number, rows in owners:
                sums[number] += posteriors[:, rows] @ powers[: size + 1, rows].T
        centre, scale = self._standard
        counts = sums[:, :, :1]
        first = (sums[:, :, 1:] - counts * ((self.means - centre) * scale)) / (scale * np.sqrt(self.variances))
        return np.hstack([counts[:, :, 0], first.reshape(len(batch), mixtures * size)], dtype=np.float32)


def _moments(origin: Array, block: Block) -> tuple[int, Array, Array]:
    frames = block()[0] - origin
    return len(frames), frames.sum(axis=0), np.einsum("ij,ij->j", frames, frames)


def train_gmm(
    blocks: Sequence[Block], *, mixtures: int, iterations: int, frames_per_mixture: int, engine: Engine = SERIAL
) -> Gmm:
    """Grow from one Gaussian to ``mixtures``, then run ``iterations`` of EM.

    EM sees evenly spaced frames, about ``frames_per_mixture`` a component, and a quarter of that while growing.
    """
    origin = blocks[0]()[0].mean(axis=0, dtype=np.float64)
    count, first, second = engine.total(partial(_moments, origin), blocks)
    if count < mixtures:
        raise DataError(f"{mixtures} mixtures need as many frames, and there are {count:.0f}; use fewer mixtures")
    variance = second / count - (first / count) ** 2
    variance = np.maximum(variance, 1e-8 * variance.mean() + 1e-12)
    growth = [2**level for level in range(1, (mixtures - 1).bit_length()) for _ in range(_SPLIT_ITERATIONS)]
    schedule = growth + [mixtures] * iterations

    def step(state: tuple[Array, Array, Array], iteration: int) -> tuple[Array, Array, Array]:
        size = schedule[iteration]
        gmm = Gmm(*state).split(size)
        stride = max(1, int(count) // (size * max(1, frames_per_mixture // (1 if size == mixtures else 4))))
        gmm = gmm.update(engine.total(partial(gmm.accumulate, stride=stride), blocks)[0], VARIANCE_FLOOR * variance)
        return gmm.weights, gmm.means, gmm.variances

    start = np.ones(1), (origin + first / count)[None], variance[None]
    return Gmm(*engine.iterate("GMM", start, step, len(schedule)))
