"""Classes that may sound together: each has its own linear detector, probability and threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.levels import AnyVectors, BranchVectors, Vectors
from acoustic_plda.models.blocks import Block
from acoustic_plda.models.classifier import Answer, Classifier, Criterion, Decoding, ScoreKind
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.linalg import whitener

PRESENCE = Criterion("Presence", ScoreKind.LOG_ODDS)
_LOG_ODDS_OF_MEANS = 4.0  # of an enrolled class's mean; the mean of all training inputs gets the negative


def joined(batch: AnyVectors) -> Vectors:
    """Lay the vectors of all branches side by side."""
    return np.hstack(list(batch.by_branch.values())) if isinstance(batch, BranchVectors) else batch


def shrunk_whitening(vectors: Vectors, shrinkage: float) -> tuple[Array, Array]:
    """Give the vectors' mean, (D,), and a (D, D) matrix that whitens them, with their correlations shrunk."""
    mean, deviations = vectors.mean(axis=0, dtype=float), vectors.std(axis=0, dtype=float)
    scale = 1 / np.maximum(deviations, 1e-3 * deviations.mean() + 1e-12)
    standardised = (vectors - mean) * scale
    correlations = (1 - shrinkage) * standardised.T @ standardised / len(vectors) + shrinkage * np.eye(len(mean))
    return mean, (scale[:, None] * whitener(correlations)).astype(np.float32)


def discriminants(
    class_means: Array, mean: Array, whitening: Array, by_chance: Array | float = 0.0
) -> tuple[Array, Array]:
    """Give Fisher's weights (D, classes) and biases, which tell each class's mean from the ``mean`` of all.

    ``by_chance`` is the part of a mean's squared distance that comes of having few inputs.
    """
    directions = (class_means - mean) @ whitening
    squares = np.vecdot(directions, directions)
    shared = np.maximum(squares - by_chance, squares / 4) + 1e-12
    weights = whitening @ (directions * (2 * _LOG_ODDS_OF_MEANS / shared)[:, None]).T
    return weights, -mean @ weights - _LOG_ODDS_OF_MEANS


@dataclass(frozen=True, eq=False, kw_only=True)
class Tagger(Classifier[AnyVectors]):
    """A class is present if x @ ``weights`` + ``biases``, its log odds, reaches its entry of ``thresholds``.

    ``counts`` are each class's inputs, and it ``is_calibrated`` if it was trained and not just enrolled. The training
    inputs' ``mean`` and ``whitening`` are for enrolling.
    """

    weights: Array
    biases: Array
    thresholds: Array
    counts: Array
    is_calibrated: Array
    mean: Array
    whitening: Array

    name = "tagger"
    criteria = (PRESENCE,)
    decoding = Decoding.THRESHOLDS
    is_multi_label = True
    has_own_thresholds = True
    has_own_probabilities = True

    @property
    def n_classes(self) -> int:
        return len(self.biases)

    def score(self, batch: AnyVectors, criterion: Criterion = PRESENCE) -> Array:
        return joined(batch) @ self.weights + self.biases

    def log_probabilities(self, scores: Array) -> Array:
        return np.where(self.is_calibrated, -np.logaddexp(0, -scores), np.nan)

    def decide(self, scores: Array, *, top: int = 1, background: int | None = None) -> list[Answer]:
        """List every class that is present. If ``top`` is over 1, absent ones follow until there are so many."""
        answers = []
        for row in scores:
            is_present = row >= self.thresholds
            ranked = [class_id for class_id in np.lexsort((-row, ~is_present)).tolist() if class_id != background]
            n_present = int(is_present[ranked].sum())
            listed = ranked[: max(n_present, top if top > 1 else 0)]
            answers.append(Answer(listed, row[listed].tolist(), n_present))
        return answers

    def select(self, class_ids: Array) -> Self:
        by_class = {
            name: getattr(self, name)[class_ids] for name in ("biases", "thresholds", "counts", "is_calibrated")
        }
        return replace(self, weights=self.weights[:, class_ids], **by_class)

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> Self:
        """Add a detector for each new class. A known one moves towards the new inputs, by their share of its inputs."""
        n_new = n_classes - self.n_classes
        counts, squares = np.zeros(n_classes), np.zeros(n_classes)
        sums = np.zeros((n_classes, len(self.mean)))
        for batch, class_ids in (block() for block in blocks):
            vectors = joined(batch)
            np.add.at(counts, class_ids, 1)
            np.add.at(sums, class_ids, vectors)
            np.add.at(squares, class_ids, np.square((vectors - self.mean) @ self.whitening).sum(axis=1))
        means = sums / np.maximum(counts, 1)[:, None]
        scatters = squares - counts * np.square((means - self.mean) @ self.whitening).sum(axis=1)
        by_chance = scatters / np.maximum(counts * (counts - 1), 1)  # the squared error of each mean
        weights, biases = discriminants(means, self.mean, self.whitening, by_chance)
        totals = counts + np.pad(self.counts, (0, n_new))
        share = counts / totals
        return replace(
            self,
            weights=(share * weights + (1 - share) * np.pad(self.weights, ((0, 0), (0, n_new)))).astype(np.float32),
            biases=share * biases + (1 - share) * np.pad(self.biases, (0, n_new)),
            thresholds=np.pad(self.thresholds, (0, n_new)),
            counts=totals,
            is_calibrated=np.pad(self.is_calibrated, (0, n_new)),
        )
