"""Agglomerative clustering, as a start for VBx and for grouping clips. Labels are numbered from 0 without gaps."""

from functools import cache

import numpy as np

from acoustic_plda.arrays import Array, slices, subsample
from acoustic_plda.models.cosine import unit_length
from acoustic_plda.models.statistics import sum_by_class

MAX_LINKED = 4000  # time and memory go with its square; other vectors join the nearest cluster
MAX_KINDS_OF_SOUND = 30  # that are told apart unasked, since somebody must listen to each
_ROWS_AT_ONCE = 4096
_N_AXES = 20  # chosen on ESC-10's first three folds, on scenes, and on training sounds over scenes
_CLEAR_SILHOUETTE = 0.25  # over which Kaufman and Rousseeuw find structure
# A lower one must pass that of chance by what one Gaussian seldom does: the first, and the second over the root of N.
_MIN_EXCESS = 0.02
_EXCESS_BY_CHANCE = 0.4
_EXCESS_SCALE = 0.015  # that tells two counts apart; chosen on the same data as _N_AXES, and on grazing cattle
_COUNTS_TRIED = 80
_FINER_COUNTS_TRIED = 12
# These three were chosen on meetings, calls and single utterances from LibriSpeech's training chapters.
_MIN_COUNT = 0.3  # vectors, that a cluster counts as however brief it is
_CHANCE_MARGIN = 1.2  # clusters are picked for being apart, so chance parts them further than it does on average
_PRIOR_DEGREES = 10  # of freedom, that an expected variance counts as
_ROWS_FOR_SPREAD = 2000
_HALVES_APART = 4  # the squared distance between the halves of a flat-topped cluster, in its own variances


def renumbered(labels: Array) -> Array:
    """Number the labels from 0 without gaps, in the order of their values."""
    return np.unique(labels, return_inverse=True)[1]


class Tree:
    """The merges of ``vectors`` (N, D) by their angles, under SciPy's linkage ``method``, ``ward`` or ``average``."""

    def __init__(self, vectors: Array, method: str) -> None:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import squareform

        self._vectors = vectors
        self._method = method
        self._chosen = subsample(len(vectors), MAX_LINKED)
        self.sample = unit_length(vectors[self._chosen].astype(float))
        self.distances = squareform(np.maximum(1 - self.sample @ self.sample.T, 0), checks=False)  # 1 - cosine
        self._merges = linkage(np.sqrt(self.distances) if method == "ward" else self.distances, method)

    def sample_labels(self, count: int) -> Array:
        """Label the sample once just ``count`` clusters are left, even where merges tie."""
        from scipy.cluster.hierarchy import fcluster

        in_order = self._merges.copy()
        in_order[:, 2] = np.arange(len(in_order))
        return renumbered(fcluster(in_order, count, "maxclust"))

    def labels(self, count: int) -> Array:
        """Label all the vectors with ``count`` clusters. One outside the sample joins the nearest."""
        sample_labels = self.sample_labels(count)
        if len(sample_labels) == len(self._vectors):
            return sample_labels
        centres = unit_length(sum_by_class(sample_labels, self.sample).sums)
        runs = slices(len(self._vectors), _ROWS_AT_ONCE)
        labels = np.concatenate([(self._vectors[run] @ centres.T).argmax(axis=1) for run in runs])
        labels[self._chosen] = sample_labels
        return labels

    def count_at(self, distance: float) -> int:
        """Count the clusters that are further apart than this distance."""
        return 1 + int((self._merges[:, 2] > distance).sum())

    def silhouette(self, count: int) -> float:
        """Give the sample's mean silhouette, by the cosine distance. A vector alone in its cluster counts as 0."""
        labels, rows = self.sample_labels(count), np.arange(len(self.sample))
        clusters = sum_by_class(labels, self.sample)
        mean_distances = 1 - self.sample @ clusters.sums.T / clusters.counts
        sizes = clusters.counts[labels]
        within = mean_distances[rows, labels] * sizes / np.maximum(sizes - 1, 1)
        mean_distances[rows, labels] = np.inf
        nearest = mean_distances.min(axis=1)
        return float(np.mean((sizes > 1) * (nearest - within) / np.maximum(np.maximum(within, nearest), 1e-12)))

    def _without_groups(self) -> "Tree":
        """Link as many vectors from one Gaussian, which has the sample's covariance."""
        deviations = np.linalg.svd(self._vectors[self._chosen].astype(float), compute_uv=False)
        noise = np.random.default_rng(0).normal(size=(len(self.sample), len(deviations)))
        white, _ = np.linalg.qr(noise - noise.mean(axis=0))
        return Tree(white * deviations, self._method)

    def best_count(self) -> int:
        """Find the number of clusters with the best silhouette, or give 1 if even that shows no structure."""
        silhouette = cache(self.silhouette)
        low = 2
        high = len(self.sample) * 2 // 3
        n_tried = _COUNTS_TRIED
        best = 1
        while low <= high:  # a coarse grid, and then finer ones between the neighbours of its best
            counts = np.unique(np.geomspace(low, high, n_tried).round().astype(int)).tolist()
            best = max(counts if best == 1 else [best, *counts], key=silhouette)
            if len(counts) == high - low + 1:
                break
            low = max((count + 1 for count in counts if count < best), default=best)
            high = min((count - 1 for count in counts if count > best), default=best)
            n_tried = _FINER_COUNTS_TRIED
        return best if best > 1 and silhouette(best) > _CLEAR_SILHOUETTE else 1

    def count_beyond_chance(self) -> int:
        """Find a number of clusters whose silhouette is far over chance, or give 1 if none is clearly over it.

        This suits sounds. They vary along a few long axes, such as from steady to brief, and any cut across one of
        those has a high silhouette. Where sounds overlap, many counts are nearly as good, and the very best is an
        accident. So each count gets a weight by its merit, and the weighted median is taken.
        """
        counts = range(2, min(MAX_KINDS_OF_SOUND, len(self.sample) * 2 // 3) + 1)
        if not counts:
            return 1
        without_groups = self._without_groups()
        silhouettes = np.array([self.silhouette(count) for count in counts])
        by_chance = np.array([without_groups.silhouette(count) for count in counts])
        excesses = (silhouettes - by_chance) / np.maximum(1 - by_chance, 1e-12)
        best = excesses.argmax()
        least_excess = _MIN_EXCESS + _EXCESS_BY_CHANCE / len(self.sample) ** 0.5
        if silhouettes[best] <= _CLEAR_SILHOUETTE and excesses[best] <= least_excess:
            return 1
        cumulative_weights = np.cumsum(np.exp((excesses - excesses[best]) / _EXCESS_SCALE))
        return counts[int(np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2))]


def main_directions(vectors: Array) -> Array:
    """Prepare vectors for grouping when no model has learned a space of classes.

    They are standardised, lose their overall level, and keep their main axes at unit length.
    """
    vectors = vectors.astype(float)
    deviations = vectors.std(axis=0)
    standardised = (vectors - vectors.mean(axis=0)) / (deviations + 0.01 * deviations.mean() + 1e-12)
    if vectors.shape[1] <= _N_AXES:  # of so few values, the level may be all that differs
        return unit_length(standardised)
    centred = unit_length(standardised - standardised.mean(axis=1, keepdims=True))
    _, _, axes = np.linalg.svd(centred[subsample(len(centred), MAX_LINKED)], full_matrices=False)
    return unit_length(centred @ axes[:_N_AXES].T)


def boundary_of_two_modes(values: Array) -> float:
    """Fit two Gaussians of one variance to the values by EM, and give the point where they are equally likely."""
    values = values[subsample(len(values), 2**18)]
    mean, variance = values.mean(), values.var() + 1e-12
    share, low, high, spread = 0.5, mean - variance**0.5, mean + variance**0.5, variance
    for _ in range(20):
        boundary = (low + high) / 2 + spread * np.log((1 - share) / share) / (high - low + 1e-12)
        is_high = 0.5 + 0.5 * np.tanh((values - boundary) * (high - low) / (2 * spread))
        share = np.clip(is_high.mean(), 1e-9, 1 - 1e-9)
        high, low = np.mean(is_high * values) / share, np.mean((1 - is_high) * values) / (1 - share)
        spread = max(variance - share * (1 - share) * (high - low) ** 2, 1e-12)
    return float(boundary)


def separations(vectors: Array, labels: Array, amounts: Array, counts: Array, expected_variance: float) -> Array:
    """Give the squared distance between each two clusters' means, over the variance within, less what chance gives.

    ``amounts`` (N,) weigh the vectors; one that shares nothing with any other has 1. By chance, a cluster's mean
    strays as that of its entry of ``counts`` such vectors would. Few vectors say little of the variance, and less once
    they have been picked for being close, so it is pooled with the ``expected_variance``.
    """
    totals = np.bincount(labels, amounts)
    means = sum_by_class(labels, vectors * amounts[:, None].astype(vectors.dtype)).sums / totals[:, None]
    squared_lengths = np.vecdot(means, means)
    scatter = amounts @ np.vecdot(vectors, vectors) - totals @ squared_lengths
    n_independent = np.bincount(labels, np.minimum(amounts, 1))
    degrees = np.maximum(n_independent - 1, 0).sum()  # of freedom, of which each mean takes one
    variance = (scatter + _PRIOR_DEGREES * expected_variance) / (degrees + _PRIOR_DEGREES)

    squared_distances = squared_lengths[:, None] + squared_lengths - 2 * means @ means.T
    by_chance = _CHANCE_MARGIN / np.maximum(counts, _MIN_COUNT)
    result = squared_distances / max(variance, 1e-12) - by_chance[:, None] - by_chance
    np.fill_diagonal(result, np.inf)
    return result


def separation_of_halves(vectors: Array, labels: Array) -> float:
    """Estimate the most that ``separations`` gives one cluster that is cut in two along its widest direction."""
    clusters, chosen = sum_by_class(labels, vectors), subsample(len(vectors), _ROWS_FOR_SPREAD)
    residuals = vectors[chosen] - (clusters.sums / clusters.counts[:, None])[labels[chosen]]
    variances = np.linalg.eigvalsh(residuals.T @ residuals)
    return float(_HALVES_APART * variances[-1] / (variances.sum() + 1e-20))
