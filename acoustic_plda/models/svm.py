"""The paper's LIBSVM baseline: trained by scikit-learn, and kept and applied as plain arrays."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.errors import DataError
from acoustic_plda.models.engine import Block, Engine

MAX_VECTORS = 100_000  # LIBSVM's time grows at least with the square


@dataclass(frozen=True, eq=False)
class Svm:
    """One-against-one machines in LIBSVM's layout. ``sizes`` counts each class's support vectors.

    ``gamma`` is that of the RBF kernel, or None for the linear one. The score is the share of its duels that a
    class wins.
    """

    support: Array
    sizes: Array
    coefficients: Array
    intercepts: Array
    gamma: float | None

    name = "svm"
    criteria = ("Vote",)

    def score(self, vectors: Array, criterion: str = "Vote") -> Array:
        size = max(1, 2**22 // max(len(self.support), len(self.sizes) ** 2))
        return np.concatenate([self._votes(vectors[rows].astype(float)) for rows in slices(len(vectors), size)])

    def _votes(self, vectors: Array) -> Array:
        kernel = vectors @ self.support.T
        if self.gamma is not None:
            squares = np.vecdot(vectors, vectors)[:, None] + np.vecdot(self.support, self.support)
            kernel = np.exp(self.gamma * (2 * kernel - squares))
        edges = itertools.pairwise([0, *np.cumsum(self.sizes)])
        # halves[:, k, j]: what class k's support vectors add to its duel with its j-th rival.
        halves = np.stack([kernel[:, a:b] @ self.coefficients[:, a:b].T for a, b in edges], axis=1)
        first, second = np.triu_indices(len(self.sizes), 1)
        winners = np.where(halves[:, first, second - 1] + halves[:, second, first] + self.intercepts > 0, first, second)
        return np.array([np.bincount(row, minlength=len(self.sizes)) for row in winners]) / (len(self.sizes) - 1)

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine) -> Self:
        return self.select(np.empty(0))

    def select(self, classes: Array) -> Self:
        raise DataError("an SVM cannot enrol or remove classes; train it again, or use a PLDA model")


def train_svm(blocks: Sequence[Block], *, kernel: str, c: float, gamma: float | None) -> Svm:
    """A ``gamma`` of None is 1 / (dimensions x variance), as in scikit-learn."""
    from sklearn.svm import SVC

    loaded = []
    for block in blocks:
        loaded.append(block())
        if sum(len(labels) for _, labels in loaded) > MAX_VECTORS:
            raise DataError(f"an SVM trains on at most {MAX_VECTORS} vectors; give fewer, or use PLDA")
    vectors, labels = (np.concatenate(parts) for parts in zip(*loaded, strict=True))
    vectors = vectors.astype(float)
    gamma = gamma or 1 / (vectors.shape[1] * vectors.var() or 1)
    svc = SVC(kernel=kernel, C=c, gamma=gamma).fit(vectors, labels)
    sign = -1 if len(svc.classes_) == 2 else 1  # scikit-learn flips LIBSVM's signs for two classes
    parts = svc.support_vectors_, svc.n_support_, sign * svc.dual_coef_, sign * svc.intercept_
    return Svm(*parts, float(gamma) if kernel == "rbf" else None)
