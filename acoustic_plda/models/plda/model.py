"""The PLDA model x = mu + F h + G w + e (1). The class variable h is shared by a class, and w belongs to one vector."""

from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array


class Plda(NamedTuple):
    """``mean`` (D,), ``F`` (D, H), ``G`` (D, within rank), and ``sigma`` (D,), the variances of e."""

    mean: Array
    F: Array
    G: Array
    sigma: Array

    @property
    def between(self) -> Array:
        """The between-class covariance B, (D, D)."""
        return self.F @ self.F.T

    @property
    def within(self) -> Array:
        """The within-class covariance W, (D, D)."""
        return self.G @ self.G.T + np.diag(self.sigma)

    def latent_matrix(self) -> Array:
        """The (D, H) matrix that takes x - mu to the posterior mean of h, (45) and (46)."""
        return np.linalg.solve(self.between + self.within, self.F)
