"""The measures of detection under the bootstrap's draws, from histograms of the scores."""

from functools import cached_property

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.metrics.bootstrap import N_DRAWS, Estimate, Groups
from acoustic_plda.metrics.detection import Detection, cost_of, min_cllr_of_counts

_MAX_THRESHOLDS = 400
_DRAWS_AT_ONCE = 50


class ResampledTrials:
    """Trials whose two sides each belong to a unit of the ``groups``. Every measure is a share, from 0 to 1.

    A trial between two units counts as often as the product of their draws, since either speaker may cause its error.
    The values are exact, and only the draws come from histograms.
    """

    def __init__(self, groups: Groups, scores: Array, is_target: Array, units: tuple[Array, Array]) -> None:
        """All arrays are (trials,). The ``units`` are those of the enrolled side and of the tested one."""
        self.detection = Detection(scores[is_target], scores[~is_target])
        self._n_targets = len(self.detection.targets)
        self._groups = groups
        self._scores = scores
        self._is_target = is_target
        self._units = units

    @cached_property
    def _counts(self) -> tuple[Array, Array]:
        """(N_DRAWS, bins) for the targets and for the non-targets. The bins begin at scores of targets."""
        from scipy.sparse import csr_array

        thresholds = np.unique(np.quantile(self.detection.targets, np.linspace(0, 1, _MAX_THRESHOLDS), method="lower"))
        thresholds = np.unique([thresholds, np.nextafter(thresholds, np.inf)])
        n_bins = len(thresholds) + 1
        cells = np.searchsorted(thresholds, self._scores, side="right") + n_bins * ~self._is_target
        n_units = self._groups.n_units
        pairs, pair_of_trial = np.unique(self._units[0] * n_units + self._units[1], return_inverse=True)
        histograms = csr_array((np.ones(len(cells)), (cells, pair_of_trial)), (2 * n_bins, len(pairs)))
        enrolled, tested = np.divmod(pairs, n_units)

        counts = np.empty((N_DRAWS, 2 * n_bins))
        for draws in slices(N_DRAWS, _DRAWS_AT_ONCE):
            weights = self._groups.weights[draws].T  # (units, draws)
            counts[draws] = (
                histograms @ (weights[tested] * np.where((enrolled == tested)[:, None], 1, weights[enrolled]))
            ).T
        return counts[:, :n_bins], counts[:, n_bins:]

    @cached_property
    def _rates(self) -> tuple[Array, Array]:
        """(N_DRAWS, bins + 1): the shares that are missed and that are accepted, at each edge of a bin."""
        below = [np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) for counts in self._counts]
        with np.errstate(invalid="ignore"):
            missed, rejected = (counts / counts[:, -1:] for counts in below)
        return missed, 1 - rejected

    def eer(self) -> Estimate:
        draws = [np.interp(0, missed - accepted, missed) for missed, accepted in zip(*self._rates, strict=True)]
        return Estimate(self.detection.eer, self._where_defined(draws), self._n_targets)

    def min_dcf(self, prior: float) -> Estimate:
        return Estimate(self.detection.min_dcf(prior), cost_of(self._rates, prior).min(axis=1), self._n_targets)

    def min_cllr(self) -> Estimate:
        draws = [
            min_cllr_of_counts(targets, nontargets) if targets.any() and nontargets.any() else np.nan
            for targets, nontargets in zip(*self._counts, strict=True)
        ]
        return Estimate(self.detection.min_cllr, np.array(draws), self._n_targets)

    def _where_defined(self, draws: list[float]) -> Array:
        missed, accepted = self._rates
        return np.where(np.isnan(missed[:, 0] + accepted[:, 0]), np.nan, draws)


def speakers_of_trials(enrolled: Array, tested: Array, is_target: Array) -> tuple[Array, Array]:
    """Number the speakers of both sides of some trials, whose names are numbered alike. Target trials join names."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n_names = max(enrolled.max(), tested.max()) + 1
    links = coo_array((np.ones(is_target.sum()), (enrolled[is_target], tested[is_target])), (n_names, n_names))
    _, speaker_of_name = connected_components(links, directed=False)
    return speaker_of_name[enrolled], speaker_of_name[tested]
