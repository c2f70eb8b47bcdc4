"""Compare two systems on the same inputs."""

import numpy as np

from acoustic_plda.arrays import Array

_RESAMPLES = 10_000


def paired_interval(differences: Array, group_ids: Array) -> tuple[float, float]:
    """The 95% interval of the mean of (inputs,) ``differences``, by a bootstrap that draws whole groups."""
    groups = np.column_stack([np.bincount(group_ids, differences), np.bincount(group_ids)])
    # Groups with the same sum and size are alike, so a resample need only say how many of each kind it draws.
    kinds, counts = np.unique(groups, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    totals = np.vstack(
        [random.multinomial(len(groups), counts / len(groups), 100) @ kinds for _ in range(_RESAMPLES // 100)]
    )
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    return float(low), float(high)
