"""The paper's original, dense formulation (section II), written as it is printed.

Its matrices grow with the size of a class. It is the tests' oracle and the benchmark's baseline.
``classes`` is a list with a (J_k, D) array for each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, logsumexp
from acoustic_plda.models.criteria import CRITERIA
from acoustic_plda.models.engine import Block, Engine
from acoustic_plda.models.plda import Plda


def _stacked(model: Plda, count: int) -> tuple[Array, Array]:
    """R of (5) and the diagonal of Phi of (7)."""
    return np.hstack([np.tile(model.F, (count, 1)), np.kron(np.eye(count), model.G)]), np.tile(model.sigma, count)


def _covariance(model: Plda, count: int) -> Array:
    R, phi = _stacked(model, count)
    return R @ R.T + np.diag(phi)


def _log_normal(centred: Array, covariance: Array) -> Array:
    energy = np.vecdot(centred, np.linalg.solve(covariance, centred.T).T)
    return -0.5 * (energy + np.linalg.slogdet(2 * np.pi * covariance)[1])


def posterior(model: Plda, vectors: Array) -> tuple[Array, Array]:
    """The mean (8) and covariance (9) of [h, w_1, ..., w_J] for one class."""
    R, phi = _stacked(model, len(vectors))
    covariance = np.linalg.inv(np.eye(R.shape[1]) + R.T / phi @ R)
    return covariance @ (R.T / phi @ (vectors - model.mean).ravel()), covariance


def em_step(model: Plda, classes: Sequence[Array], floor: Array) -> Plda:
    rank, within_rank = model.F.shape[1], model.G.shape[1]
    cross, second = np.zeros((len(model.mean), rank + within_rank)), np.zeros((rank + within_rank,) * 2)
    for vectors in classes:
        mean, covariance = posterior(model, vectors)
        for j, x in enumerate(vectors):
            z = np.r_[:rank, rank + j * within_rank : rank + (j + 1) * within_rank]  # (10)
            cross += np.outer(x - model.mean, mean[z])
            second += covariance[np.ix_(z, z)] + np.outer(mean[z], mean[z])
    V = cross @ np.linalg.inv(second)  # (12)
    centred = np.concatenate(classes) - model.mean
    sigma = np.diag(centred.T @ centred - V @ cross.T) / len(centred)  # (13)
    return Plda(model.mean, V[:, :rank], V[:, rank:], np.maximum(sigma, floor))


def log_likelihood(model: Plda, classes: Sequence[Array]) -> float:
    """(6), summed over the classes."""
    return sum(float(_log_normal((x - model.mean).reshape(1, -1), _covariance(model, len(x)))[0]) for x in classes)


def _log_joint(model: Plda, vectors: Array, tests: Array) -> Array:
    """(26)."""
    stacked = np.hstack([np.tile((vectors - model.mean).ravel(), (len(tests), 1)), tests - model.mean])
    return _log_normal(stacked, _covariance(model, len(vectors) + 1))


def _log_ratio(model: Plda, vectors: Array, tests: Array) -> Array:
    """(21) over (2)."""
    size = len(model.mean)
    whole = _covariance(model, len(vectors) + 1)
    yy, yx, xx = whole[:size, :size], whole[:size, size:], whole[size:, size:]
    gain = np.linalg.solve(xx, yx.T).T
    centred = tests - model.mean
    return _log_normal(centred - gain @ (vectors - model.mean).ravel(), yy - gain @ yx.T) - _log_normal(centred, yy)


def score(model: Plda, classes: Sequence[Array], tests: Array, criterion: str, cmax: int = 10) -> Array:
    """(tests, classes), on the scales of ``criteria``."""
    density = _log_joint if criterion.endswith("Joint") else _log_ratio
    if criterion.startswith("Ordin"):
        return np.column_stack([density(model, vectors, tests) for vectors in classes])
    pairs = [np.column_stack([density(model, x[None], tests) for x in vectors]) for vectors in classes]
    if criterion.startswith("Arith"):  # (37), (41)
        return np.column_stack([logsumexp(part, 1) - np.log(part.shape[1]) for part in pairs])
    if criterion.startswith("Geo"):  # (38), (42)
        return np.column_stack([part.mean(axis=1) for part in pairs])
    owners = np.repeat(np.arange(len(classes)), [len(vectors) for vectors in classes])
    voters = owners[np.argsort(-np.hstack(pairs), axis=1)[:, :cmax]]  # (40), (44)
    return np.column_stack([(voters == k).mean(axis=1) for k in range(len(classes))])


@dataclass(frozen=True, eq=False)
class DensePlda:
    """This formulation as a classifier, for comparing costs."""

    parameters: tuple[Array, ...]
    classes: tuple[Array, ...]
    cmax: int

    name = "dense-plda"
    criteria = CRITERIA

    def score(self, vectors: Array, criterion: str) -> Array:
        return score(Plda(*self.parameters), self.classes, vectors, criterion, self.cmax)

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine) -> Self:
        vectors, labels = (np.concatenate(parts) for parts in zip(*(block() for block in blocks), strict=True))
        earlier = [*self.classes, *[vectors[:0]] * (classes - len(self.classes))]
        return replace(
            self, classes=tuple(np.vstack([old, vectors[labels == k]], dtype=float) for k, old in enumerate(earlier))
        )

    def select(self, classes: Array) -> Self:
        return replace(self, classes=tuple(self.classes[k] for k in classes))
