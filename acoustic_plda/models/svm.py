"""The paper's LIBSVM baseline: trained by scikit-learn, and kept and applied as plain arrays."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.errors import DataError
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block, load_all
from acoustic_plda.models.classifier import VOTE, Classifier, Criterion

MAX_VECTORS = 100_000  # LIBSVM's time grows at least with the square
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Svm(Classifier[Vectors]):
    """A machine for each pair of classes, in LIBSVM's layout.

    ``support`` (S, D) holds the support vectors in order of class, and ``sizes`` (classes,) counts them.
    ``coefficients`` is (classes - 1, S), and ``intercepts`` has a value for each pair of classes.
    ``gamma`` is that of the RBF kernel, or None for the linear one.
    """

    support: Array
    sizes: Array
    coefficients: Array
    intercepts: Array
    gamma: float | None

    name = "svm"
    criteria = (VOTE,)
    why_not_enrol = "an SVM cannot enrol or remove classes"

    @property
    def n_classes(self) -> int:
        return len(self.sizes)

    def score(self, vectors: Vectors, criterion: Criterion = VOTE) -> Array:
        """(vectors, classes): the share of the other classes that each class beats."""
        at_once = max(1, _VALUES_AT_ONCE // max(len(self.support), self.n_classes**2))
        return np.concatenate([self._votes(vectors[rows].astype(float)) for rows in slices(len(vectors), at_once)])

    def _kernel(self, vectors: Array) -> Array:
        """(vectors, S)."""
        products = vectors @ self.support.T
        if self.gamma is None:
            return products
        squares = np.vecdot(vectors, vectors)[:, None] + np.vecdot(self.support, self.support)
        return np.exp(self.gamma * (2 * products - squares))

    def _votes(self, vectors: Array) -> Array:
        kernel = self._kernel(vectors)
        spans = [slice(*ends) for ends in itertools.pairwise([0, *np.cumsum(self.sizes)])]
        # halves[:, k, j] is what class k's support vectors add to the decision between k and the j-th other class.
        halves = np.stack([kernel[:, span] @ self.coefficients[:, span].T for span in spans], axis=1)
        first, second = np.triu_indices(self.n_classes, 1)
        decisions = halves[:, first, second - 1] + halves[:, second, first] + self.intercepts
        winners = np.where(decisions > 0, first, second)
        wins = np.array([np.bincount(row, minlength=self.n_classes) for row in winners])
        return wins / (self.n_classes - 1)

    def select(self, class_ids: Array) -> Self:
        raise self.enrolment_error()


def train_svm(blocks: Sequence[Block], *, kernel: str, c: float, gamma: float | None) -> Svm:
    """A ``gamma`` of None is 1 / (dimensions x variance), as in scikit-learn."""
    from sklearn.svm import SVC

    running_counts = itertools.accumulate(len(block().class_ids) for block in blocks)
    if any(count > MAX_VECTORS for count in running_counts):
        raise DataError(f"an SVM trains on at most {MAX_VECTORS} vectors; give fewer, or use PLDA")
    vectors, class_ids = load_all(blocks)
    vectors = vectors.astype(float)
    if gamma is None:
        gamma = 1 / (vectors.shape[1] * vectors.var() or 1)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that small classes may be a regression
        svc = SVC(kernel=kernel, C=c, gamma=gamma).fit(vectors, class_ids)
    sign = -1 if len(svc.classes_) == 2 else 1  # scikit-learn flips LIBSVM's signs for two classes
    return Svm(
        support=svc.support_vectors_,
        sizes=svc.n_support_,
        coefficients=sign * svc.dual_coef_,
        intercepts=sign * svc.intercept_,
        gamma=float(gamma) if kernel == "rbf" else None,
    )
