"""Adapt a PLDA to a new domain, from vectors without labels. It all happens in the model's diagonal space, of u."""

from dataclasses import replace

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.linalg import diagonalise, eigh_descending
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.statistics import sum_by_class

# Kaldi's shares of the excess variance.
WITHIN_SCALE = 0.3
BETWEEN_SCALE = 0.7
_CLEAR_MARGIN = 1.2  # times the largest variance that chance gives, above which the domain clearly adds some
_SHARE_OF_CHANCE = 0.3  # then, taking some chance variance for nuisance does less harm than missing a true one


def _with_covariances(plda: PldaClassifier, shift: Array, between: Array, within: Array) -> PldaClassifier:
    """With its mean moved by ``shift`` (D,), and these covariances (D, D).

    The classes keep their places about the mean, and so move into the new domain with it.
    """
    psi, change = diagonalise(between, within)
    sums = plda.sums @ change
    vectors = None if plda.vectors is None else plda.vectors @ change
    if vectors is not None and len(vectors):
        squares = sum_by_class(plda.labels, vectors**2).sums
    else:  # what the model expects of them, since the vectors are gone
        counts = plda.counts[:, None]
        squares = sums**2 / counts + (counts - 1) * (change**2).sum(axis=0)
    mean = plda.mean + np.linalg.solve(plda.basis.T, shift)
    return replace(plda, mean=mean, basis=plda.basis @ change, psi=psi, sums=sums, squares=squares, vectors=vectors)


def _excess(scatter: Array, expected_variances: Array, threshold: float = 1) -> Array:
    """(D, D): the part of a covariance that exceeds ``threshold`` times a diagonal one, direction by direction."""
    deviations = np.sqrt(expected_variances)
    ratios, directions = eigh_descending(scatter / np.outer(deviations, deviations))
    loadings = deviations[:, None] * directions * np.sqrt(np.maximum(ratios - threshold, 0))
    return loadings @ loadings.T


def _chance_edge(sample: Array) -> float:
    """Marchenko and Pastur's edge: the largest variance that chance gives a white sample of this shape."""
    n_vectors, size = sample.shape
    return float((1 + np.sqrt(size / n_vectors)) ** 2)


def _shrunk(mean: Array, chance: float) -> Array:
    """James and Stein's estimate: zero, unless the mean's squared length exceeds what ``chance`` would give."""
    return mean * (1 - chance / (mean @ mean)) if mean @ mean > chance else np.zeros_like(mean)


def _with_excess_shared(plda: PldaClassifier, u: Array, threshold: float) -> PldaClassifier:
    excess = _excess(u.T @ u / len(u), 1 + plda.psi, threshold)  # about the old mean, so that the shift counts too
    between, within = np.diag(plda.psi) + BETWEEN_SCALE * excess, np.eye(len(excess)) + WITHIN_SCALE * excess
    return _with_covariances(plda, u.mean(axis=0), between, within)


def recentred(plda: PldaClassifier, vectors: Array) -> PldaClassifier:
    return replace(plda, mean=vectors.mean(axis=0, dtype=float))


def adapt_as_kaldi(plda: PldaClassifier, vectors: Array) -> PldaClassifier:
    """As ivector-adapt-plda does: variance that the model does not expect is shared out between its two covariances."""
    return _with_excess_shared(plda, plda.project(vectors), threshold=1)


def adapt_to_domain(plda: PldaClassifier, vectors: Array) -> PldaClassifier:
    """The same, without the variance that a sample of this size shows by chance."""
    return _with_excess_shared(plda, plda.project(vectors), _chance_edge(vectors))


def adapt_to_known_classes(plda: PldaClassifier, vectors: Array, posteriors: Array) -> PldaClassifier:
    """For vectors that are mostly of the model's own classes, with these ``posteriors`` (N, classes).

    What is left of a vector once its class is taken away is the domain's doing. So a few talkative speakers do not
    pull the mean towards themselves.
    """
    counts = plda.counts[:, None]
    class_means = plda.psi * plda.sums / (1 + counts * plda.psi)  # (29)
    residuals = plda.project(vectors) - posteriors @ class_means
    scatter = residuals.T @ residuals / len(residuals)
    within, edge, mean_variance = np.eye(len(scatter)), _chance_edge(residuals), np.diag(scatter).mean()
    if np.linalg.eigvalsh(scatter)[-1] > _CLEAR_MARGIN * edge * mean_variance:
        within += _excess(scatter, np.ones(len(scatter)), (1 + _SHARE_OF_CHANCE * (edge - 1)) * mean_variance)
    # The mean residual also carries the error of each class's mean (30), which a few classes do not average out.
    class_errors = (plda.psi / (1 + counts * plda.psi)).sum(axis=1)
    chance = residuals.var(axis=0).sum() / len(residuals) + posteriors.mean(axis=0) ** 2 @ class_errors
    return _with_covariances(plda, _shrunk(residuals.mean(axis=0), chance), np.diag(plda.psi), within)
