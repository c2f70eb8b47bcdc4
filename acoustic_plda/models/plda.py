"""The PLDA model x = mu + F h + G w + e (1), and its scalable training (section III-A)."""

from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.linalg import diagonalise, eigh_descending
from acoustic_plda.models.statistics import ClassStatistics


class Plda(NamedTuple):
    """``mean`` (D,), ``F`` (D, rank), ``G`` (D, within rank) and the diagonal ``sigma`` (D,)."""

    mean: Array
    F: Array
    G: Array
    sigma: Array

    @property
    def between(self) -> Array:
        return self.F @ self.F.T

    @property
    def within(self) -> Array:
        return self.G @ self.G.T + np.diag(self.sigma)

    def latent_matrix(self) -> Array:
        """The (D, rank) matrix that takes x - mu to the posterior mean of h, (45) and (46)."""
        return np.linalg.solve(self.between + self.within, self.F)


def paper_start(statistics: ClassStatistics, rank: int, within_rank: int, seed: int = 0) -> Plda:
    """Ones on the diagonals, and unit-length random mixes for columns past D (section VI)."""
    size, random = len(statistics.mean), np.random.default_rng(seed)

    def loadings(columns: int) -> Array:
        extra = random.uniform(size=(size, max(columns - size, 0)))
        return np.hstack([np.eye(size, min(columns, size)), extra / np.linalg.norm(extra, axis=0)])

    return Plda(statistics.mean, loadings(rank), loadings(within_rank), np.ones(size))


def _resized(loadings: Array, columns: int, random: np.random.Generator) -> Array:
    size = len(loadings)
    if columns <= size:
        return loadings[:, :columns]
    return loadings @ np.linalg.qr(random.normal(size=(columns, size)))[0].T  # orthonormal rows keep F F'


def factor_within(within: Array, rank: int, floor: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """G and Sigma with G G' + Sigma near ``within``, and equal to it at full rank."""
    deviations = np.sqrt(np.diag(within))
    values, vectors = eigh_descending(within / np.outer(deviations, deviations))
    noise = values[rank:].mean() if rank < len(within) else values[-1] / 2
    G = _resized(deviations[:, None] * vectors * np.sqrt(np.maximum(values - noise, 0)), rank, random)
    return G, np.maximum(np.diag(within) - np.vecdot(G, G), floor)


def data_start(statistics: ClassStatistics, rank: int, within_rank: int, seed: int = 0) -> Plda:
    """The best fit of the given ranks to the sample covariances. It follows the data's scale."""
    random, within = np.random.default_rng(seed), statistics.within
    psi, basis = diagonalise(statistics.between, within)
    F = _resized(within @ basis * np.sqrt(psi), rank, random)
    return Plda(statistics.mean, F, *factor_within(within, within_rank, statistics.floor, random))


def eliminate_within(model: Plda) -> tuple[Array, Array, Array, Array]:
    """L^-1 and A of (24), K = L^-1 G' Sigma^-1, and W^-1 F."""
    _, F, G, sigma = model
    scaled = G.T / sigma
    L_inverse = np.linalg.inv(np.eye(G.shape[1]) + scaled @ G)
    K = L_inverse @ scaled
    A = K @ F
    return L_inverse, A, K, (F - G @ A) / sigma[:, None]


def maximise(
    model: Plda, statistics: ClassStatistics, R_xh: Array, R_hh: Array, eliminated: tuple[Array, ...], floor: Array
) -> tuple[Array, Array, Array]:
    """F, G and Sigma from the moments of h. Those of w follow from them, (22) and (23)."""
    L_inverse, A, K, _ = eliminated
    R_xw = statistics.scatter @ K.T - R_xh @ A.T
    R_hw = R_xh.T @ K.T - R_hh @ A.T
    R_ww = statistics.total * L_inverse + K @ R_xw - A @ R_hw
    R_xz = np.hstack([R_xh, R_xw])
    V = np.linalg.solve(np.block([[R_hh, R_hw], [R_hw.T, R_ww]]).T, R_xz.T).T  # (12)
    sigma = (np.diag(statistics.scatter) - np.vecdot(V, R_xz)) / statistics.total  # (13)
    rank = model.F.shape[1]
    return V[:, :rank], V[:, rank:], np.maximum(sigma, floor)


def em_step(model: Plda, statistics: ClassStatistics) -> Plda:
    """One EM iteration, at a cost that does not depend on the number of vectors."""
    eliminated = eliminate_within(model)
    counts, sums = statistics.condensed
    sizes, classes = np.unique(statistics.counts, return_counts=True)
    # One eigenbasis diagonalises M of (24) for every class size.
    lam, U = eigh_descending(model.F.T @ eliminated[3])
    h = sums @ (eliminated[3] @ U) / (1 + np.outer(counts, lam))  # (22), in that basis
    weighted, variances = h * np.sqrt(counts)[:, None], (classes * sizes) @ (1 / (1 + np.outer(sizes, lam)))
    R_hh = U @ (np.diag(variances) + weighted.T @ weighted) @ U.T  # (23)
    R_xh = sums.T @ h @ U.T
    return Plda(model.mean, *maximise(model, statistics, R_xh, R_hh, eliminated, statistics.floor))


def train_plda(
    statistics: ClassStatistics,
    *,
    rank: int | None = None,
    within_rank: int | None = None,
    iterations: int,
    init: str,
    shrinkage: float = 0.0,
    seed: int = 0,
    engine: Engine = SERIAL,
) -> Plda:
    """EM from the ``paper`` or the ``data`` start. ``rank`` defaults to D, and ``within_rank`` to ``rank``."""
    statistics = statistics.shrunk(shrinkage)
    rank = len(statistics.mean) if rank is None else rank
    start = {"paper": paper_start, "data": data_start}[init]
    model = start(statistics, rank, rank if within_rank is None else within_rank, seed)
    return Plda(*engine.iterate("PLDA EM", model, lambda state, _: em_step(Plda(*state), statistics), iterations))
