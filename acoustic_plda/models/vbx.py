"""VBx: cluster a sequence of vectors with a Bayesian HMM on PLDA.

Equation numbers are those of Landini, Profant, Diez and Burget (2022). The vectors are in PLDA's diagonal space, where
the within-class covariance is I and the between-class one diag(psi).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.hmm import smooth

_MAX_ITERATIONS = 40
_MIN_GAIN = 1e-4
_START_SHARPNESS = 5.0
_DEAD_PRIOR = 1e-9


class Clustering(NamedTuple):
    """``posteriors`` (vectors, clusters), the ``scores`` that they came from, and the ``bound`` on the evidence.

    A score is the log-likelihood ratio of a cluster against any class, times the vector's weight.
    """

    posteriors: Array
    scores: Array
    bound: float

    @property
    def labels(self) -> Array:
        """Each vector's likeliest cluster, numbered from 0 without gaps."""
        return np.unique(self.posteriors.argmax(axis=1), return_inverse=True)[1]


@dataclass(frozen=True, kw_only=True)
class Vbx:
    """The ``vectors`` (T, D) and their model. ``weights`` (T,) are F_A, and ``regularisation`` is F_B.

    ``stay`` (T,) is the loop probability before each vector; with zeros, their order does not matter.
    """

    vectors: Array
    psi: Array
    weights: Array
    stay: Array
    regularisation: float

    def run(self, labels: Array, *, max_iterations: int = _MAX_ITERATIONS) -> Clustering:
        """Cluster the vectors from a first guess at their ``labels``. Clusters that are not needed die out."""
        posteriors = np.exp(_START_SHARPNESS * (labels[:, None] == np.arange(labels.max() + 1)))
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        prior, bound = np.full(posteriors.shape[1], 1 / posteriors.shape[1]), -np.inf
        for _ in range(max_iterations):
            is_alive = prior > _DEAD_PRIOR
            scores, divergence = self._scores(posteriors[:, is_alive])
            posteriors, drawn, log_evidence = smooth(scores, prior[is_alive], self.stay)  # (19) to (22)
            prior = drawn / drawn.sum()  # (24)
            earlier = bound
            bound = log_evidence - self.regularisation * divergence  # (25)
            if bound - earlier < _MIN_GAIN:
                break
        return Clustering(posteriors, scores, bound)

    def _scores(self, posteriors: Array) -> tuple[Array, float]:
        """Give the (T, clusters) scores, and the divergence of the clusters' posteriors from their prior."""
        x, psi = self.vectors, self.psi
        shares = posteriors * (self.weights / self.regularisation)[:, None]
        variances = 1 / (1 + np.outer(shares.sum(axis=0), psi))  # (17)
        means = variances * (shares.T.astype(x.dtype) @ x) * np.sqrt(psi)  # (16), with (18)
        scores = x @ (means * np.sqrt(psi)).T.astype(x.dtype) - 0.5 * (variances + means**2) @ psi  # (23)
        # In place of the paper's term that all clusters share stands the one that makes this a ratio.
        scores += 0.5 * (np.log1p(psi).sum() - np.einsum("td,td,d->t", x, x, psi / (1 + psi)))[:, None]
        return scores * self.weights[:, None], 0.5 * float((variances + means**2 - np.log(variances) - 1).sum())
