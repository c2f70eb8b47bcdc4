"""Score by PLDA's criteria, in the space where the model is diagonal.

A vector x becomes u = (x - mean) @ basis. There the within-class covariance is I, and the between-class one diag(psi).
In densities, y is a test vector, x an enrolled one, and J the size of a class. The equations are Jiang and Leung's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np

from acoustic_plda.arrays import Array, order_by_id, slices, with_row_added
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block, Labelled
from acoustic_plda.models.classifier import Adapts, Classifier, Criterion, DiagonalSpace, PldaChange, ScoreKind
from acoustic_plda.models.cosine import unit_length
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.linalg import diagonalise
from acoustic_plda.models.plda.criteria import CRITERIA, DEFAULT_VOTERS, ORDIN_COND, PldaCriterion, Pooling
from acoustic_plda.models.plda.model import Plda
from acoustic_plda.models.statistics import ClassStatistics, ClassSums, sum_by_class

_TESTS_AT_ONCE = 256
_ENROLLED_AT_ONCE = 4096
_TRIALS_AT_ONCE = 1024  # with fewer, threads would mostly wait for the interpreter lock
_SPARSE_SHARE = 0.05  # of all pairs; from there on, the whole matrix of scores is quicker
_MIN_EXPONENT = -600  # further down lie denormals, which are slow
# Among classes with equal votes, the one with the best pair wins by less than this.
TIE_BREAK = 1e-10
_MAX_DIAGONAL_SIZE = 128  # dimensions, as in VBx


class _Quadratic(NamedTuple):
    """The log-likelihood ratio of class k as u^2 @ quadratic[size_ids[k]] + u @ linear[k] + constant[k].

    The quadratic term depends on a class only through its size, so it has one row for each distinct size.
    """

    quadratic: Array
    size_ids: Array
    linear: Array
    constant: Array


@dataclass(frozen=True, eq=False)
class PldaClassifier(Classifier[Vectors]):
    """The model is ``mean`` (D,), ``basis`` (D, D) and ``psi`` (D,). Scoring has no use for ``latent`` (D, H):
    it is kept for ``aplda extract latent``, and takes x - mean to the class variable's H dimensions (45).

    The classes have ``counts`` (classes,), ``sums`` of u and ``squares``, the sums of u^2, both (classes, D).
    ``vectors`` (N, D) are the enrolled u themselves, or None if they are not kept. They are in order of their class
    ids, ``labels`` (N,). Under the Cmax criteria, ``cmax`` pairs vote.

    With ``by_direction``, the ordinary criteria take a class for one vector in the direction of its mean. If both
    covariances are round and the vectors have one length, their scores are then a linear function of the cosine.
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
    by_direction: bool = field(default=False, metadata={"added_later": True})

    name = "plda"
    adapts = Adapts.COVARIANCES

    @classmethod
    def of(cls, model: Plda, *, smoothing: float = 0.0, keep_vectors: bool = False, cmax: int = DEFAULT_VOTERS) -> Self:
        """A classifier with no class enrolled.

        ``smoothing`` is the share of the between-class covariance that is spread evenly over all directions.
        """
        between = model.between
        between = (1 - smoothing) * between + smoothing * np.diag(between).mean() * np.eye(len(between))
        psi, basis = diagonalise(between, model.within)
        empty = cls.unenrolled(mean=model.mean, basis=basis, psi=psi, latent=model.latent_matrix())
        return replace(empty, vectors=np.empty((0, len(psi))) if keep_vectors else None, cmax=cmax)

    @classmethod
    def unenrolled(cls, *, mean: Array, basis: Array, psi: Array, latent: Array) -> Self:
        no_rows = np.empty((0, len(psi)))
        return cls(
            mean=mean,
            basis=basis,
            psi=psi,
            latent=latent,
            counts=np.empty(0),
            sums=no_rows,
            squares=no_rows,
            vectors=None,
            labels=np.empty(0, int),
            cmax=DEFAULT_VOTERS,
        )

    @property
    def criteria(self) -> tuple[Criterion, ...]:
        return tuple(criterion for criterion in CRITERIA if self.vectors is not None or not criterion.needs_vectors)

    @property
    def n_classes(self) -> int:
        return len(self.counts)

    def with_voters(self, count: int) -> Self:
        return replace(self, cmax=count)

    def as_plda(self) -> Self:
        return self

    def adapted(self, vectors: Vectors, rows: Array, change: PldaChange) -> Self:
        return cast(Self, change(self, vectors[rows], rows))

    def diagonal_spaces(self, vectors: Vectors | None = None) -> list[DiagonalSpace]:
        strongest = np.argsort(-self.psi, kind="stable")[:_MAX_DIAGONAL_SIZE]
        space = DiagonalSpace(lambda batch: (batch - self.mean) @ self.basis[:, strongest], self.psi[strongest])
        return [space] if self.psi.any() else []

    def project(self, vectors: Vectors) -> Array:
        """u, (N, D)."""
        return (vectors - self.mean) @ self.basis

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> Self:
        def accumulate(block: Block) -> tuple[ClassSums, Array, Labelled | None]:
            vectors, class_ids = block()
            u = self.project(vectors)
            to_keep = None if self.vectors is None else Labelled(u, class_ids)
            return sum_by_class(class_ids, u), sum_by_class(class_ids, u**2).sums, to_keep

        n_new = n_classes - self.n_classes
        counts = np.pad(self.counts, (0, n_new))
        sums = np.pad(self.sums, ((0, n_new), (0, 0)))
        squares = np.pad(self.squares, ((0, n_new), (0, 0)))
        kept = [] if self.vectors is None else [Labelled(self.vectors, self.labels)]
        for by_class, block_squares, to_keep in engine.map(accumulate, blocks):
            counts[by_class.class_ids] += by_class.counts
            sums[by_class.class_ids] += by_class.sums
            squares[by_class.class_ids] += block_squares
            if to_keep is not None:
                kept.append(to_keep)
        enrolled = replace(self, counts=counts, sums=sums, squares=squares)
        if self.vectors is None:
            return enrolled
        return enrolled._with_vectors(
            np.concatenate([part.vectors for part in kept]), np.concatenate([part.class_ids for part in kept])
        )

    def enroll_training(self, blocks: Sequence[Block], statistics: ClassStatistics, engine: Engine = SERIAL) -> Self:
        """As ``enroll``, for one that has no classes and keeps no vectors, given the ``statistics`` of these blocks.

        Those have the sums. The squares are taken about the class means, where the vectors' own precision is enough.
        """
        class_means, counts = statistics.class_means, statistics.counts[:, None]
        dtype = blocks[0]().vectors.dtype
        centres, basis = class_means.astype(dtype), self.basis.astype(dtype)

        def accumulate(block: Block) -> ClassSums:
            vectors, class_ids = block()
            deviations = np.empty_like(vectors, order="C")
            for run in slices(len(vectors), _TESTS_AT_ONCE):  # which stay in cache
                np.matmul(vectors[run] - centres.take(class_ids[run], axis=0), basis, out=deviations[run])
            return sum_by_class(class_ids, np.square(deviations, out=deviations), len(counts))

        means = self.project(class_means)
        squares = counts * means**2
        for by_class in engine.map(accumulate, blocks):
            by_class.add_sums_to(squares)
        return replace(self, counts=statistics.counts, sums=counts * means, squares=squares)

    def select(self, class_ids: Array) -> Self:
        selected = replace(
            self, counts=self.counts[class_ids], sums=self.sums[class_ids], squares=self.squares[class_ids]
        )
        if self.vectors is None:
            return selected
        new_ids = np.full(self.n_classes, -1)
        new_ids[class_ids] = np.arange(len(class_ids))
        stays = new_ids[self.labels] >= 0
        return selected._with_vectors(self.vectors[stays], new_ids[self.labels[stays]])

    def with_added(self, target: int, source: int) -> Self:
        counts, sums, squares = (with_row_added(own, target, source) for own in (self.counts, self.sums, self.squares))
        return replace(
            self, counts=counts, sums=sums, squares=squares, labels=np.where(self.labels == source, target, self.labels)
        )

    def _with_vectors(self, u: Array, class_ids: Array) -> Self:
        order = np.argsort(class_ids, kind="stable")
        return replace(self, vectors=u[order], labels=class_ids[order])

    def score(self, vectors: Vectors, criterion: Criterion = ORDIN_COND) -> Array:
        assert isinstance(criterion, PldaCriterion)
        u = self.project(vectors)
        # Each of these leaves log p(y) out, which is the same for every class.
        if criterion.pooling is Pooling.ORDINARY:
            scores = self._ordinary(u, criterion.joint)
        elif criterion.pooling is Pooling.GEOMETRIC:
            scores = self._geometric(u, criterion.joint)
        else:
            pool = self._arithmetic if criterion.pooling is Pooling.ARITHMETIC else self._votes
            scores = np.concatenate([pool(u[rows], criterion.joint) for rows in slices(len(u), _TESTS_AT_ONCE)])
        if criterion.kind is ScoreKind.DENSITY:
            scores += self._log_marginal(u**2)[:, None]
        return scores

    def score_trials(self, vectors: Vectors, rows: Array, class_ids: Array, criterion: Criterion) -> Array:
        if criterion != ORDIN_COND or len(rows) > _SPARSE_SHARE * len(vectors) * self.n_classes:
            return super().score_trials(vectors, rows, class_ids, criterion)
        u, form = self.project(vectors), self._ordinary_form  # (31), for these pairs alone
        scores = (u**2 @ form.quadratic.T)[rows, form.size_ids[class_ids]] + form.constant[class_ids]
        by_class = order_by_id(class_ids)  # so that a class's row is fetched from memory once
        for run in slices(len(rows), _TRIALS_AT_ONCE):
            own = by_class[run]
            scores[own] += np.vecdot(u.take(rows[own], axis=0), form.linear.take(class_ids[own], axis=0))
        return scores

    @cached_property
    def _log_normaliser(self) -> float:
        """The constant of a log density, with the Jacobian from u back to x."""
        return float(np.linalg.slogdet(self.basis).logabsdet - 0.5 * len(self.psi) * np.log(2 * np.pi))

    def _log_marginal(self, u_squared: Array) -> Array:
        """log p(x) of (2): (N,), from (N, D)."""
        return self._log_normaliser - 0.5 * (u_squared @ (1 / (1 + self.psi)) + np.log1p(self.psi).sum())

    @cached_property
    def _log_enrolment(self) -> Array:
        """log p(X_k) of (6), (classes,): the density of each class's own vectors."""
        J_psi = self.counts[:, None] * self.psi
        energy = self.squares - self.psi * self.sums**2 / (1 + J_psi) + np.log1p(J_psi)
        return self.counts * self._log_normaliser - 0.5 * energy.sum(axis=1)

    @property
    def scored_classes(self) -> tuple[Array, Array]:
        """The counts and the sums of u that the ordinary criteria score against."""
        if not self.by_direction:
            return self.counts, self.sums
        usual_lengths = np.sqrt(self.squares.sum(axis=1) / self.counts)
        return np.ones(self.n_classes), unit_length(self.sums) * usual_lengths[:, None]

    @cached_property
    def _ordinary_form(self) -> _Quadratic:
        counts, sums = self.scored_classes
        class_sizes, size_ids = np.unique(counts, return_inverse=True)
        gain = self.psi / (1 + class_sizes[:, None] * self.psi)
        variances = 1 + gain  # (30)
        means = gain[size_ids] * sums  # (29)
        linear = means / variances[size_ids]
        log_det_ratio = np.log((1 + self.psi) / variances).sum(axis=1)
        return _Quadratic(
            quadratic=0.5 * (1 / (1 + self.psi) - 1 / variances),
            size_ids=size_ids,
            linear=linear,
            constant=0.5 * (log_det_ratio[size_ids] - np.vecdot(means, linear)),
        )

    def _ordinary(self, u: Array, joint: bool) -> Array:
        """(31) and (33)."""
        form = self._ordinary_form
        scores = u @ form.linear.T
        by_size = u**2 @ form.quadratic.T
        scores += by_size if len(form.quadratic) == 1 else by_size[:, form.size_ids]  # one column broadcasts
        scores += form.constant
        if joint:
            scores += self._log_enrolment
        return scores

    # For a pair of vectors, log p(y | x) - log p(y) is a cross term plus a term for each vector alone.

    def _single_terms(self, u_squared: Array) -> Array:
        """(N,): the term of each vector alone."""
        psi = self.psi
        weights = -0.5 * psi**2 / ((1 + psi) * (1 + 2 * psi))
        return u_squared @ weights + 0.5 * (np.log1p(psi) - 0.5 * np.log1p(2 * psi)).sum()

    def _enrolled_terms(self, u_squared: Array, joint: bool) -> Array:
        """(N,): the term of each enrolled vector. In a joint criterion, it includes log p(x)."""
        terms = self._single_terms(u_squared)
        return terms + self._log_marginal(u_squared) if joint else terms

    def _pairs(self, u: Array, enrolled: Array, enrolled_terms: Array) -> Array:
        """(tests, enrolled): log p(y | x) of (35), or log p(y, x) of (36), less log p(y)."""
        scores = u * (self.psi / (1 + 2 * self.psi)) @ enrolled.T
        scores += self._single_terms(u**2)[:, None]
        scores += enrolled_terms
        return scores

    def _geometric(self, u: Array, joint: bool) -> Array:
        """(38) and (42). A pair's score is quadratic, so its mean over a class needs only the class's sums."""
        counts = self.counts[:, None]
        return self._pairs(u, self.sums / counts, self._enrolled_terms(self.squares / counts, joint))

    @cached_property
    def _terms_of_kept_vectors(self) -> dict[bool, Array]:
        """``_enrolled_terms`` of ``vectors``, by whether the criterion is joint."""
        assert self.vectors is not None
        parts = [self.vectors[rows] for rows in slices(len(self.vectors), _ENROLLED_AT_ONCE)]
        return {joint: np.hstack([self._enrolled_terms(u**2, joint) for u in parts]) for joint in (False, True)}

    def _pairs_with_kept(self, u: Array, rows: slice, joint: bool) -> Array:
        assert self.vectors is not None
        return self._pairs(u, self.vectors[rows], self._terms_of_kept_vectors[joint][rows])

    def _arithmetic(self, u: Array, joint: bool) -> Array:
        """(37) and (41): a log-sum-exp over each class's pairs, less the log of their number."""
        log_totals = np.full((len(u), self.n_classes), -np.inf)
        for rows in slices(len(self.labels), _ENROLLED_AT_ONCE):
            pairs = self._pairs_with_kept(u, rows, joint)
            class_ids, starts, counts = np.unique(self.labels[rows], return_index=True, return_counts=True)
            peaks = np.maximum.reduceat(pairs, starts, axis=1)
            pairs -= np.repeat(peaks, counts, axis=1)
            np.maximum(pairs, _MIN_EXPONENT, out=pairs)
            sums = np.add.reduceat(np.exp(pairs, out=pairs), starts, axis=1)
            log_totals[:, class_ids] = np.logaddexp(log_totals[:, class_ids], peaks + np.log(sums))
        return log_totals - np.log(self.counts)

    def _voters(self, u: Array, joint: bool) -> Array:
        """(tests, voters): the class ids of each test's best ``cmax`` pairs, or of all if fewer, best first."""
        best_scores, voters = np.empty((len(u), 0)), np.empty((len(u), 0), int)
        for rows in slices(len(self.labels), _ENROLLED_AT_ONCE):
            best_scores = np.hstack([best_scores, self._pairs_with_kept(u, rows, joint)])
            voters = np.hstack([voters, np.tile(self.labels[rows], (len(u), 1))])
            if best_scores.shape[1] > self.cmax:
                top = np.argpartition(best_scores, -self.cmax, axis=1)[:, -self.cmax :]
                best_scores = np.take_along_axis(best_scores, top, axis=1)
                voters = np.take_along_axis(voters, top, axis=1)
        return np.take_along_axis(voters, np.lexsort((voters, -best_scores), axis=1), axis=1)

    def _votes(self, u: Array, joint: bool) -> Array:
        """(39) and (43): each class's share of the votes."""
        voters = self._voters(u, joint)
        n_voters = voters.shape[1]
        cells = np.arange(len(u))[:, None], voters
        votes, best_place = np.zeros((2, len(u), self.n_classes))
        np.add.at(votes, cells, 1)
        np.maximum.at(best_place, cells, np.arange(n_voters, 0, -1) / n_voters)  # 1 for the best pair, then less
        return votes / n_voters + TIE_BREAK * best_place
