"""One class: an input is unusual if it lies far from the nearest normal ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.levels import AnyVectors, BranchVectors, Vectors
from acoustic_plda.models.classifier import REMARK, Answer, Classifier, Criterion, Decoding, ScoreKind
from acoustic_plda.models.linalg import whitener
from acoustic_plda.models.neighbours import nearest_neighbours
from acoustic_plda.models.statistics import sum_by_class

NORMAL = "normal"
UNUSUAL = "unusual"
UNUSUALNESS = Criterion("Unusualness", ScoreKind.DISTANCE)

# These three were chosen on the training folds of ESC-10 and of real scenes, with each class normal in turn.
_N_NEIGHBOURS = 3
_SHRINKAGE = 0.2
_STANDARDISING_POWER = 0.25  # of each value's deviation, where all values have one unit

# In deviations. A lower one finds a real valve's faults better, and tells scenes and ESC-10's sounds apart less well.
_ASPECT_HANDICAP = 1.4

_LOWEST_OCTAVE_HZ = 250  # all bands under it count as one octave


def by_branch(batch: AnyVectors) -> list[Vectors]:
    """List the vectors of each branch, of which there may be just one."""
    return list(batch.by_branch.values()) if isinstance(batch, BranchVectors) else [batch]


def combined_scores(of_branches: Sequence[Array], of_aspects: Sequence[Array]) -> Array:
    """Take the soft maximum of the branches' mean anomaly score and each aspect's.

    A fault may show in one aspect alone, and a mean would drown it. But an aspect is noisier than the whole, and so it
    must stand out further.
    """
    terms = [np.mean(of_branches, axis=0), *(scores - _ASPECT_HANDICAP for scores in of_aspects)]
    return np.logaddexp.reduce(terms, axis=0)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The normal ``vectors``, after x @ ``whitening``. Held-out log distances have this ``median`` and ``spread``.

    It judges the values of a vector from ``first_column`` on, as many as it was fitted on. If those are one aspect of
    a sound, its ``name`` says which.
    """

    whitening: Array
    vectors: Array
    median: float = 0.0
    spread: float = 1.0
    first_column: int = field(default=0, metadata={"added_later": True})
    name: str = field(default="", metadata={"added_later": True})

    @classmethod
    def fit(cls, vectors: Vectors, kinds: Array, *, has_one_unit: bool) -> Self:
        """Whiten the spread within each of the ``kinds``, (N,), of normal, and keep the vectors.

        Where all values have one unit, those that hardly vary are not blown up to the size of the others.
        """
        by_kind = sum_by_class(kinds, vectors)
        kind_means = by_kind.sums / by_kind.counts[:, None]
        residuals = vectors - kind_means[np.searchsorted(by_kind.class_ids, kinds)]
        deviations = residuals.std(axis=0)
        power = _STANDARDISING_POWER if has_one_unit else 1
        scale = (deviations + 0.01 * deviations.mean() + 1e-12) ** -power
        scaled = residuals * scale
        covariance = scaled.T @ scaled / len(vectors)
        isotropic = (np.diag(covariance).mean() + 1e-12) * np.eye(len(scale))
        whitening = scale[:, None] * whitener((1 - _SHRINKAGE) * covariance + _SHRINKAGE * isotropic)
        return cls(whitening.astype(np.float32), vectors @ whitening)

    def anomaly_scores(self, vectors: Vectors, share_known: float = 1.0) -> Array:
        """Score each vector by its distance from the nearest normal ones.

        If it has only the ``share_known`` of the normal vectors, fewer neighbours lie as near, and so fewer are taken.

        Returns (N,) z-scores, on which a typical held-out normal input has 0.
        """
        n_neighbours = max(round(share_known * _N_NEIGHBOURS), 1)
        squared_distances, _ = nearest_neighbours(self._whitened(vectors), self.vectors, k=n_neighbours)  # (N, k)
        log_distances = 0.5 * np.log(np.maximum(squared_distances.mean(axis=1), 1e-12))
        return (log_distances - self.median) / self.spread

    def nearest(self, vectors: Vectors) -> Array:
        """Give the index of the normal vector that is nearest to each of these."""
        return nearest_neighbours(self._whitened(vectors), self.vectors)[1]

    def _whitened(self, vectors: Vectors) -> Array:
        return vectors[:, self.first_column :][:, : len(self.whitening)].astype(float) @ self.whitening


@dataclass(frozen=True, eq=False, kw_only=True)
class Normality(Classifier[AnyVectors]):
    """An input is unusual if its ``branches`` and some ``aspects`` of the first give it a score over the ``threshold``.

    A recording has thousands of windows a day, and so those must pass the ``alert_threshold``, if there is one.

    If the first branch starts with mean cepstra, ``cepstra`` has those of the normal inputs, and ``hz`` the centres of
    their mel bands.
    """

    branches: tuple[Neighbours, ...]
    threshold: float
    cepstra: Array | None
    hz: Array | None
    aspects: tuple[Neighbours, ...] = field(default=(), metadata={"added_later": True})
    alert_threshold: float | None = field(default=None, metadata={"added_later": True})

    name = "normality"
    criteria = (UNUSUALNESS,)
    n_classes = 2
    why_not_enrol = "a model of normal sound has no classes to add to"
    decoding = Decoding.ANOMALIES
    has_own_thresholds = True
    predicts_labels = False

    def _anomaly_scores(self, batch: AnyVectors) -> tuple[list[Array], list[Array]]:
        """Give the inputs' scores in each branch, and in each aspect."""
        vectors = by_branch(batch)
        of_branches = [branch.anomaly_scores(values) for branch, values in zip(self.branches, vectors, strict=True)]
        return of_branches, [aspect.anomaly_scores(vectors[0]) for aspect in self.aspects]

    def unusualness(self, batch: AnyVectors) -> Array:
        """Give each input's anomaly score, (N,)."""
        return combined_scores(*self._anomaly_scores(batch))

    def are_alerts(self, unusualness: Array) -> Array:
        """Mark the windows of a recording that are unusual enough to be reported."""
        return unusualness > (self.threshold if self.alert_threshold is None else self.alert_threshold)

    def score(self, batch: AnyVectors, criterion: Criterion) -> Array:
        """Give normal the threshold itself as its score, so that the better of the two classes is the answer."""
        return np.column_stack([np.full(len(batch), self.threshold), self.unusualness(batch)])

    def decide(self, scores: Array, *, top: int = 1, background: int | None = None) -> list[Answer]:
        """Answer normal or unusual. Whichever it is, the score that is shown says how unusual the input is."""
        answers = scores.argmax(axis=1).tolist()
        return [Answer([answer], [score], n_present=1) for answer, score in zip(answers, scores[:, 1], strict=True)]

    def select(self, class_ids: Array) -> Self:
        if class_ids.tolist() != [0, 1]:
            raise self.enrolment_error()
        return self

    def remarks(self, batch: AnyVectors) -> list[str]:
        """Name the octaves in which each unusual input differs most, or the aspect if only that makes it unusual."""
        remarks = [""] * len(batch)
        if self.cepstra is None or self.hz is None:
            return remarks
        of_branches, of_aspects = self._anomaly_scores(batch)
        unusualness = combined_scores(of_branches, of_aspects)
        as_a_whole = np.mean(of_branches, axis=0)
        vectors = by_branch(batch)[0]
        unusual = np.flatnonzero((unusualness > self.threshold) | self.are_alerts(unusualness))
        for row, nearest in zip(unusual, self.branches[0].nearest(vectors[unusual]), strict=True):
            by_aspect = [scores[row] - _ASPECT_HANDICAP for scores in of_aspects]
            if by_aspect and as_a_whole[row] < min(max(by_aspect), self.threshold):
                remarks[row] = REMARK + self.aspects[int(np.argmax(by_aspect))].name
            else:
                difference = vectors[row, : self.cepstra.shape[1]] - self.cepstra[nearest]
                remarks[row] = _describe_difference(difference, self.hz)
        return remarks


def _describe_difference(cepstra: Array, hz: Array) -> str:
    """Name the one or two octaves that a difference of cepstra changes most, for mel bands at these ``hz``."""
    from scipy.fft import idct

    decibels = 10 / np.log(10) * idct(cepstra, n=len(hz), norm="ortho")
    octave_of_band = np.floor(np.log2(np.maximum(hz / _LOWEST_OCTAVE_HZ, 0.5))).astype(int)  # from -1
    change = {int(octave): float(decibels[octave_of_band == octave].mean()) for octave in np.unique(octave_of_band)}
    first, *others = sorted(change, key=lambda octave: -abs(change[octave]))
    named = [first, *(octave for octave in others[:1] if round(change[octave]))]
    descriptions = []
    for octave in named:
        low = _LOWEST_OCTAVE_HZ * 2**octave if octave >= 0 else 0
        high = min(_LOWEST_OCTAVE_HZ * 2 ** (octave + 1), hz[-1])
        descriptions.append(f"{low:.0f} to {high:.0f} Hz ({change[octave]:+.0f} dB)")
    return REMARK + " and ".join(descriptions)
