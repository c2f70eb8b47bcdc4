"""The one bootstrap. It draws whole groups, such as sessions or speakers, since their inputs err together.

Every measure of the same ``Groups`` gets the same draws, and so the difference of two is paired.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.metrics.classification import Z_95, wilson_interval

N_DRAWS = 1000
MIN_GROUPS = 5  # with fewer, a coin would favour one side in all of them too often
_MAX_UNITS = 500  # more groups are merged at random, which leaves the expected spread as it is


class Estimate(NamedTuple):
    """A measure's ``value`` on the data, and on each of the ``draws``, (N_DRAWS,). A draw that has none is NaN.

    Unless it is a plain mean over the inputs, it rests on at most ``n_cases`` independent ones.
    """

    value: float
    draws: Array
    n_cases: float | None = None

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws)

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.value, factor * self.draws)


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """Average some estimates. In a draw that leaves one without any input, that one keeps its value."""
    values = [estimate.value for estimate in estimates]
    draws = [np.nan_to_num(estimate.draws, nan=estimate.value) for estimate in estimates]
    n_cases = sum(estimate.n_cases or 0 for estimate in estimates)
    return Estimate(float(np.mean(values)), np.mean(draws, axis=0), n_cases or None)


class Difference(NamedTuple):
    """A difference with its 95% interval, which is None if there are too few groups for one."""

    value: float
    low: float | None
    high: float | None

    @property
    def sign(self) -> int:
        """1 or -1 if it is clearly above or below 0, and otherwise 0."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > 0) - (self.high < 0)

    def describe(self, places: int) -> str:
        if self.low is None:
            return f"{self.value:+.{places}f}"
        return f"{self.value:+.{places}f} (95%: {self.low:+.{places}f} to {self.high:+.{places}f})"


@dataclass(frozen=True, eq=False)
class Groups:
    """The sorted ``names`` of the groups, with their ``sizes`` in inputs. ``kind`` is a plural, such as sessions."""

    names: Array
    sizes: Array
    kind: str

    @classmethod
    def of(cls, group_of_each: Sequence[str] | Array, kind: str) -> Self:
        names, sizes = np.unique(np.array(group_of_each, str), return_counts=True)
        return cls(names, sizes, kind)

    @classmethod
    def of_speakers(cls, enrolled: Array, tested: Array) -> Self:
        """Take the speakers on the two sides of some trials. Each is as large as the trials that it is tested in."""
        names = np.unique(np.array([*enrolled, *tested], str))
        sizes = np.bincount(np.searchsorted(names, np.array(tested, str)), minlength=len(names))
        return cls(names, sizes, "speakers")

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return f"{len(self)} {self.kind if len(self) > 1 else self.kind.removesuffix('s')}"

    @property
    def caveats(self) -> list[str]:
        if len(self) < MIN_GROUPS:
            return [f"With only {self}, no difference can be told from chance; test on {MIN_GROUPS} or more."]
        return []

    @property
    def n_units(self) -> int:
        return min(len(self), _MAX_UNITS)

    def units_of(self, group_of_each: Sequence[str] | Array) -> Array:
        """Give the column of ``weights`` for each of these names."""
        unit_of_group = np.random.default_rng(0).permutation(len(self)) % self.n_units
        return unit_of_group[np.searchsorted(self.names, np.array(group_of_each, str))]

    @cached_property
    def weights(self) -> Array:
        """(N_DRAWS, units): how often each unit is drawn."""
        chances = np.full(self.n_units, 1 / self.n_units)
        return np.random.default_rng(0).multinomial(self.n_units, chances, N_DRAWS).astype(float)

    def ratio(self, units: Array, numerators: Array, denominators: Array) -> Estimate:
        """Estimate a ratio of sums, such as an accuracy, a DER or an F1. All three arrays are (items,)."""
        above, below = (np.bincount(units, values, self.n_units) for values in (numerators, denominators))
        with np.errstate(invalid="ignore", divide="ignore"):
            draws = (self.weights @ above) / (self.weights @ below)
            return Estimate(float(above.sum() / below.sum()), np.where(np.isfinite(draws), draws, np.nan))

    def mean_of_ratios(self, units: Array, class_ids: Array, is_right: Array) -> Estimate:
        """Estimate the mean of the classes' recalls. A class that a draw leaves out is not in its mean."""
        n_classes = class_ids.max() + 1
        cells = units * n_classes + class_ids
        right, tested = (
            np.bincount(cells, counted, self.n_units * n_classes).reshape(-1, n_classes) for counted in (is_right, None)
        )
        weights = np.vstack([np.ones(self.n_units), self.weights])
        n_tested = weights @ tested
        with np.errstate(invalid="ignore"):
            means = (weights @ right / np.maximum(n_tested, 1)).sum(axis=1) / (n_tested > 0).sum(axis=1)
        sizes = n_tested[0, n_tested[0] > 0]
        return Estimate(float(means[0]), means[1:], n_cases=len(sizes) ** 2 / (1 / sizes).sum())

    @property
    def _n_effective(self) -> float:
        """Kish's number of equal groups that would tell as much as these."""
        return float(self.sizes.sum() ** 2 / np.square(self.sizes, dtype=float).sum())

    def _reach(self, estimate: Estimate) -> float:
        """Give half the width of a 95% interval.

        The draws' own quantiles hold the truth too rarely where the groups are few or unequal. So this takes Student's
        quantile for the effective number of groups, and corrects the deviation for that number too.
        """
        from scipy.special import stdtrit

        n_effective = max(self._n_effective, 2)
        deviation = np.nanstd(estimate.draws) * math.sqrt(n_effective / (n_effective - 1))
        return float(stdtrit(n_effective - 1, 0.975) * deviation)

    def difference(self, first: Estimate, second: Estimate) -> Difference:
        """Give the second minus the first, with its interval."""
        change = second.minus(first)
        if len(self) < MIN_GROUPS:
            return Difference(change.value, None, None)
        reach = self._reach(change)
        return Difference(change.value, change.value - reach, change.value + reach)

    def interval(self, share: Estimate) -> tuple[float, float]:
        """Give the 95% interval of a measure that lies between 0 and 1.

        It is Wilson's, for as many independent inputs as would give the spread of the draws. If they have none, as
        with a perfect result, each group counts as one input.
        """
        n_inputs = float(self.sizes.sum())
        value = min(share.value, 1)
        reach = self._reach(share)
        n_independent = min(n_inputs, share.n_cases or n_inputs)
        if reach < 1e-9 or not 0 < value < 1:
            n_independent = min(n_independent, self._n_effective)
        elif share.n_cases or len(self) < n_inputs:  # otherwise the number is known without any draws
            n_independent = min(n_independent, value * (1 - value) * (Z_95 / reach) ** 2)
        low, high = wilson_interval(value, n_independent)
        return min(low / 100, value), max(high / 100, value)


def groups_of_inputs(ids: Array, starts: Array, sessions: Array) -> tuple[Groups, Array]:
    """Group inputs by their sessions, or else by their recordings. Also returns the group of each.

    An input is an id and a start. One that has been tested in several runs comes several times.
    """
    inputs = [f"{name} at {start:.3f}" for name, start in zip(ids, np.nan_to_num(starts).tolist(), strict=True)]
    if len(set(sessions) - {""}) > 1:
        names = [f"session {session}" if session else f"id {name}" for name, session in zip(ids, sessions, strict=True)]
        kind = "sessions"
    elif 1 < len(set(ids)) < len(set(inputs)):
        names, kind = list(ids), "recordings"
    else:
        names, kind = inputs, "inputs"
    group_of_input = dict(zip(inputs, names, strict=True))
    return Groups.of(list(group_of_input.values()), kind), np.array([group_of_input[name] for name in inputs], str)
