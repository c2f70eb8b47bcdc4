"""PLDA's eight prediction criteria (section III-B), in the space where the model is diagonal.

Conditional criteria give log p(y | class) - log p(y), joint ones a log density, and Cmax a share of the votes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.models.engine import SERIAL, Block, Engine
from acoustic_plda.models.linalg import diagonalise
from acoustic_plda.models.plda import Plda
from acoustic_plda.models.statistics import sum_by_class

CRITERIA = ("OrdinCond", "OrdinJoint", "ArithCond", "GeoCond", "CmaxCond", "ArithJoint", "GeoJoint", "CmaxJoint")
NEED_VECTORS = ("ArithCond", "CmaxCond", "ArithJoint", "CmaxJoint")
_TEST_BLOCK, _ENROLLED_BLOCK = 256, 4096
# Among classes with equal votes, the one with the nearest vector wins by less than this.
TIE_BREAK = 1e-10


@dataclass(frozen=True, eq=False)
class PldaClassifier:
    """In u = (x - mean) @ basis, the within-class covariance is I and the between-class one diag(psi).

    Each class has a count, and sums of u and of u^2. ``vectors``, sorted by ``labels``, are the enrolled u
    themselves, or None if they are not kept. ``latent`` is the matrix of the transform (45).
    """

    mean: Array
    basis: Array
    psi: Array
    latent: Array
    counts: Array
    sums: Array
    squares: Array
    vectors: Array | None
    labels: Array
    cmax: int

    name = "plda"

    @classmethod
    def of(cls, model: Plda, *, smoothing: float = 0.0, keep_vectors: bool = False, cmax: int = 10) -> Self:
        """A classifier with no class enrolled. ``smoothing`` spreads that share of B evenly over all directions."""
        size, between = len(model.mean), model.between
        between = (1 - smoothing) * between + smoothing * np.diag(between).mean() * np.eye(size)
        psi, basis = diagonalise(between, model.within)
        empty = cls.unenrolled(model.mean, basis, psi, model.latent_matrix())
        return replace(empty, vectors=empty.sums if keep_vectors else None, cmax=cmax)

    @classmethod
    def unenrolled(cls, mean: Array, basis: Array, psi: Array, latent: Array) -> Self:
        none = np.empty((0, len(psi)))
        return cls(mean, basis, psi, latent, np.empty(0), none, none, None, np.empty(0, int), 10)

    @property
    def criteria(self) -> tuple[str, ...]:
        return tuple(name for name in CRITERIA if self.vectors is not None or name not in NEED_VECTORS)

    def project(self, vectors: Array) -> Array:
        return (vectors - self.mean) @ self.basis

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine = SERIAL) -> Self:
        """Add vectors to their classes, of which there are now ``classes``."""
        grow = classes - len(self.counts)
        counts = np.pad(self.counts, (0, grow))
        sums, squares = (np.pad(array, ((0, grow), (0, 0))) for array in (self.sums, self.squares))
        kept = [] if self.vectors is None else [(self.vectors, self.labels)]

        def accumulate(block: Block) -> tuple[tuple[Array, ...], tuple[Array, Array] | None]:
            vectors, labels = block()
            u = self.project(vectors)
            return sum_by_class(labels, u, u**2), None if self.vectors is None else (u, labels)

        for (present, *parts), block_vectors in engine.map(accumulate, blocks):
            for total, part in zip((counts, sums, squares), parts, strict=True):
                total[present] += part
            kept += [block_vectors] if block_vectors else []
        enrolled = replace(self, counts=counts, sums=sums, squares=squares)
        return enrolled._holding(*map(np.concatenate, zip(*kept, strict=True))) if kept else enrolled

    def select(self, classes: Array) -> Self:
        """Only these classes, numbered in the order given."""
        chosen = replace(self, counts=self.counts[classes], sums=self.sums[classes], squares=self.squares[classes])
        if self.vectors is None:
            return chosen
        numbers = np.full(len(self.counts), -1)
        numbers[classes] = np.arange(len(classes))
        stays = numbers[self.labels] >= 0
        return chosen._holding(self.vectors[stays], numbers[self.labels[stays]])

    def _holding(self, vectors: Array, labels: Array) -> Self:
        order = np.argsort(labels, kind="stable")
        return replace(self, vectors=vectors[order], labels=labels[order])

    def score(self, vectors: Array, criterion: str = "OrdinCond") -> Array:
        """(vectors, classes); higher is likelier."""
        u = self.project(vectors)
        joint = criterion.endswith("Joint")
        if criterion.startswith("Ordin"):
            scores = self._ordinary(u) + (self._log_enrolment if joint else 0)  # (31), (33)
        elif criterion.startswith("Geo"):  # (38), (42): the mean of a quadratic needs only the sums
            means, mean_squares = self.sums / self.counts[:, None], self.squares / self.counts[:, None]
            scores = self._pairs(u, means, self._enrolled_terms(mean_squares)[int(joint)])
        else:
            combine = self._arithmetic if criterion.startswith("Arith") else self._votes
            scores = np.concatenate([combine(u[rows], joint) for rows in slices(len(u), _TEST_BLOCK)])
        return scores + self._log_marginal(u**2)[:, None] if joint and criterion != "CmaxJoint" else scores

    @cached_property
    def _log_unit(self) -> float:
        """The constant of a log density, with the Jacobian from u back to x."""
        return float(np.linalg.slogdet(self.basis)[1] - 0.5 * len(self.psi) * np.log(2 * np.pi))

    def _log_marginal(self, squares: Array) -> Array:
        """log p(x) of (2), from u^2."""
        return self._log_unit - 0.5 * (squares @ (1 / (1 + self.psi)) + np.log1p(self.psi).sum())

    @cached_property
    def _log_enrolment(self) -> Array:
        """log p(X_k) of (6), which is (32) and (34) without y."""
        spread = self.counts[:, None] * self.psi
        energy = self.squares - self.psi * self.sums**2 / (1 + spread) + np.log1p(spread)
        return self.counts * self._log_unit - 0.5 * energy.sum(axis=1)

    @cached_property
    def _ordinary_terms(self) -> tuple[Array, Array, Array, Array]:
        # The variance depends on a class only through its count, and most counts recur.
        counts, kind = np.unique(self.counts, return_inverse=True)
        gain = self.psi / (1 + counts[:, None] * self.psi)
        variances = 1 + gain  # (30)
        means = gain[kind] * self.sums  # (29)
        linear = means / variances[kind]
        constant = 0.5 * (np.log((1 + self.psi) / variances).sum(axis=1)[kind] - np.vecdot(means, linear))
        return 0.5 * (1 / (1 + self.psi) - 1 / variances), kind, linear, constant

    def _ordinary(self, u: Array) -> Array:
        quadratic, kind, linear, constant = self._ordinary_terms
        scores = u @ linear.T
        scores += (u**2 @ quadratic.T)[:, kind if len(quadratic) > 1 else slice(None)]
        scores += constant
        return scores

    def _own_terms(self, squares: Array) -> Array:
        """What one vector of a pair adds to log p(y | x) - log p(y), from its u^2."""
        psi = self.psi
        return (
            squares @ (-0.5 * psi**2 / ((1 + psi) * (1 + 2 * psi)))
            + 0.5 * (np.log1p(psi) - 0.5 * np.log1p(2 * psi)).sum()
        )

    def _enrolled_terms(self, squares: Array) -> Array:
        """Those of enrolled vectors: a row for the conditional criteria, and one for the joint."""
        own = self._own_terms(squares)
        return np.array([own, own + self._log_marginal(squares)])

    @cached_property
    def _kept_terms(self) -> Array:
        assert self.vectors is not None
        return np.hstack(
            [self._enrolled_terms(self.vectors[rows] ** 2) for rows in slices(len(self.labels), _ENROLLED_BLOCK)]
        )

    def _pairs(self, u: Array, enrolled: Array, terms: Array) -> Array:
        """log p(y | x) of (35), or log p(y, x) of (36), less log p(y)."""
        scores = u * (self.psi / (1 + 2 * self.psi)) @ enrolled.T
        scores += self._own_terms(u**2)[:, None]
        scores += terms
        return scores

    def _enrolled_pairs(self, u: Array, rows: slice, joint: bool) -> Array:
        assert self.vectors is not None
        return self._pairs(u, self.vectors[rows], self._kept_terms[int(joint), rows])

    def _arithmetic(self, u: Array, joint: bool) -> Array:
        """(37) and (41), in the log domain."""
        totals = np.full((len(u), len(self.counts)), -np.inf)
        for rows in slices(len(self.labels), _ENROLLED_BLOCK):
            pairs = self._enrolled_pairs(u, rows, joint)
            present, starts, counts = np.unique(self.labels[rows], return_index=True, return_counts=True)
            peaks = np.maximum.reduceat(pairs, starts, axis=1)
            pairs -= np.repeat(peaks, counts, axis=1)
            sums = np.add.reduceat(np.exp(np.maximum(pairs, -600, out=pairs), out=pairs), starts, axis=1)
            totals[:, present] = np.logaddexp(totals[:, present], peaks + np.log(sums))
        return totals - np.log(self.counts)

    def _votes(self, u: Array, joint: bool) -> Array:
        """(39) and (43), over the best ``cmax`` pairs, or all if there are fewer."""
        best, voters = np.empty((len(u), 0)), np.empty((len(u), 0), int)
        for rows in slices(len(self.labels), _ENROLLED_BLOCK):
            best = np.hstack([best, self._enrolled_pairs(u, rows, joint)])
            voters = np.hstack([voters, np.tile(self.labels[rows], (len(u), 1))])
            if best.shape[1] > self.cmax:
                top = np.argpartition(best, -self.cmax, axis=1)[:, -self.cmax :]
                best, voters = np.take_along_axis(best, top, 1), np.take_along_axis(voters, top, 1)
        voters = np.take_along_axis(voters, np.lexsort((voters, best * -1), axis=1), 1)
        count, tests = voters.shape[1], np.arange(len(u))[:, None]
        shares, nearness = np.zeros((2, len(u), len(self.counts)))
        np.add.at(shares, (tests, voters), 1)
        np.maximum.at(nearness, (tests, voters), np.arange(count, 0, -1) / count)
        return shares / count + TIE_BREAK * nearness
