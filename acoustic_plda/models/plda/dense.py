"""The paper's original, dense formulation (section II), written as it is printed.

Its matrices grow with the size of a class. It is the tests' oracle and the benchmark's baseline.
``class_vectors`` has a (J_k, D) array for each class, and ``tests`` is (N, D).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, logsumexp
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block, load_all
from acoustic_plda.models.classifier import Classifier, Criterion
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.plda.criteria import CRITERIA, DEFAULT_VOTERS, PldaCriterion, Pooling
from acoustic_plda.models.plda.model import Plda


def _stacked(model: Plda, count: int) -> tuple[Array, Array]:
    """For ``count`` vectors of one class, end to end: R of (5), and the diagonal of Phi of (7)."""
    R = np.hstack([np.tile(model.F, (count, 1)), np.kron(np.eye(count), model.G)])
    return R, np.tile(model.sigma, count)


def _covariance(model: Plda, count: int) -> Array:
    """(count D, count D): that of ``count`` vectors of one class."""
    R, phi = _stacked(model, count)
    return R @ R.T + np.diag(phi)


def _log_normal(centred: Array, covariance: Array) -> Array:
    """The Gaussian log density of each row."""
    energy = np.vecdot(centred, np.linalg.solve(covariance, centred.T).T)
    return -0.5 * (energy + np.linalg.slogdet(2 * np.pi * covariance).logabsdet)


def posterior(model: Plda, vectors: Array) -> tuple[Array, Array]:
    """The mean (8) and covariance (9) of [h, w_1, ..., w_J], for one class's (J, D) vectors."""
    R, phi = _stacked(model, len(vectors))
    covariance = np.linalg.inv(np.eye(R.shape[1]) + R.T / phi @ R)
    return covariance @ (R.T / phi @ (vectors - model.mean).ravel()), covariance


def em_step(model: Plda, class_vectors: Sequence[Array], floor: Array) -> Plda:
    rank, within_rank = model.F.shape[1], model.G.shape[1]
    R_xz = np.zeros((len(model.mean), rank + within_rank))
    R_zz = np.zeros((rank + within_rank, rank + within_rank))
    for vectors in class_vectors:
        mean, covariance = posterior(model, vectors)
        for j, x in enumerate(vectors):
            w_start = rank + j * within_rank
            z = np.r_[:rank, w_start : w_start + within_rank]  # the places of h and w_j, (10)
            R_xz += np.outer(x - model.mean, mean[z])
            R_zz += covariance[np.ix_(z, z)] + np.outer(mean[z], mean[z])
    V = R_xz @ np.linalg.inv(R_zz)  # (12)
    centred = np.concatenate(class_vectors) - model.mean
    sigma = np.diag(centred.T @ centred - V @ R_xz.T) / len(centred)  # (13)
    return Plda(model.mean, F=V[:, :rank], G=V[:, rank:], sigma=np.maximum(sigma, floor))


def log_likelihood(model: Plda, class_vectors: Sequence[Array]) -> float:
    """(6), summed over the classes."""
    total = 0.0
    for vectors in class_vectors:
        total += _log_normal((vectors - model.mean).reshape(1, -1), _covariance(model, len(vectors))).item()
    return total


def _log_joint(model: Plda, vectors: Array, tests: Array) -> Array:
    """(26), for one class's vectors and each test."""
    stacked = np.hstack([np.tile((vectors - model.mean).ravel(), (len(tests), 1)), tests - model.mean])
    return _log_normal(stacked, _covariance(model, len(vectors) + 1))


def _log_ratio(model: Plda, vectors: Array, tests: Array) -> Array:
    """(21) over (2), for one class's vectors x and each test y."""
    size = len(model.mean)
    whole = _covariance(model, len(vectors) + 1)
    yy, yx, xx = whole[:size, :size], whole[:size, size:], whole[size:, size:]
    gain = np.linalg.solve(xx, yx.T).T
    centred = tests - model.mean
    conditional = _log_normal(centred - gain @ (vectors - model.mean).ravel(), yy - gain @ yx.T)
    return conditional - _log_normal(centred, yy)


def score(
    model: Plda, class_vectors: Sequence[Array], tests: Array, criterion: PldaCriterion, cmax: int = DEFAULT_VOTERS
) -> Array:
    """(tests, classes)."""
    density = _log_joint if criterion.joint else _log_ratio
    if criterion.pooling is Pooling.ORDINARY:
        return np.column_stack([density(model, vectors, tests) for vectors in class_vectors])
    pairs_by_class = [np.column_stack([density(model, x[None], tests) for x in vectors]) for vectors in class_vectors]
    if criterion.pooling is Pooling.ARITHMETIC:  # (37), (41)
        return np.column_stack([logsumexp(pairs, axis=1) - np.log(pairs.shape[1]) for pairs in pairs_by_class])
    if criterion.pooling is Pooling.GEOMETRIC:  # (38), (42)
        return np.column_stack([pairs.mean(axis=1) for pairs in pairs_by_class])
    class_ids = np.repeat(np.arange(len(class_vectors)), [len(vectors) for vectors in class_vectors])
    voters = class_ids[np.argsort(-np.hstack(pairs_by_class), axis=1)[:, :cmax]]  # (40), (44)
    return np.column_stack([(voters == class_id).mean(axis=1) for class_id in range(len(class_vectors))])


@dataclass(frozen=True, eq=False)
class DensePlda(Classifier[Vectors]):
    """This formulation as a classifier. ``parameters`` are a Plda's fields, and ``classes`` the class vectors."""

    parameters: tuple[Array, ...]
    classes: tuple[Array, ...]
    cmax: int

    name = "dense-plda"
    criteria = CRITERIA

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def with_voters(self, count: int) -> Self:
        return replace(self, cmax=count)

    def score(self, vectors: Vectors, criterion: Criterion) -> Array:
        assert isinstance(criterion, PldaCriterion)
        return score(Plda(*self.parameters), self.classes, vectors, criterion, self.cmax)

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> Self:
        vectors, class_ids = load_all(blocks)
        grown = []
        for class_id in range(n_classes):
            earlier = [self.classes[class_id]] if class_id < self.n_classes else []
            grown.append(np.vstack([*earlier, vectors[class_ids == class_id]], dtype=float))
        return replace(self, classes=tuple(grown))

    def select(self, class_ids: Array) -> Self:
        return replace(self, classes=tuple(self.classes[class_id] for class_id in class_ids))
