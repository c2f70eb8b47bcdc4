"""Set a paper's claims beside what a recipe has found."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from acoustic_plda.experiments.figures import rows_where
from acoustic_plda.experiments.recipe import MEASURES, RESAMPLED, Claim, Recipe
from acoustic_plda.metrics.bootstrap import Groups, mean_of

Row = Mapping[str, Any]
_CLEAR_RATIO = 1.25  # for times and memory, which have no interval
_VERDICTS = {1: "holds", 0: "too close to tell", -1: "does not hold"}


def _paired(higher: list[Row], lower: list[Row], keys: Sequence[str]) -> list[list[Row]]:
    """Keep the points whose values of the ``keys`` that both sides sweep were measured on both sides."""
    shared = [key for key in keys if all(key in row for row in higher + lower)]

    def place(row: Row) -> tuple[Any, ...]:
        return tuple(row[key] for key in shared)

    places = set(map(place, higher)) & set(map(place, lower))
    return [[row for row in side if place(row) in places] for side in (higher, lower)]


def judge(claim: Claim, recipe: Recipe, results: Sequence[Row], groups: Groups) -> dict[str, Any]:
    """Compare the means of a claim's two sides. Each row of ``results`` has its measures' ``estimates``."""
    measure = claim.measure or recipe.main_measure
    higher, lower = (
        [row for row in rows_where(results, where) if row[measure] is not None] for where in (claim.higher, claim.lower)
    )
    sides = _paired(higher, lower, [key for key in recipe.swept if key not in claim.higher | claim.lower])
    if not all(sides):
        return {"claim": claim.text, "found": "its points were not measured", "verdict": "not tested"}
    of_higher, of_lower = (fmean(row[measure] for row in side) for side in sides)
    if measure not in RESAMPLED:
        sign = (of_higher > _CLEAR_RATIO * of_lower) - (of_lower > _CLEAR_RATIO * of_higher)
        found = f"{MEASURES[measure]}: {of_higher:.3f} against {of_lower:.3f}"
        return {"claim": claim.text, "found": found, "verdict": _VERDICTS[sign]}

    scale, places = RESAMPLED[measure]
    first, second = (mean_of([row["estimates"][measure] for row in side]).times(scale) for side in reversed(sides))
    difference = groups.difference(first, second)
    found = f"{MEASURES[measure]}: {of_higher:.{places}f} against {of_lower:.{places}f}, {difference.describe(places)}"
    ends = {"difference": difference.value, "difference_low": difference.low, "difference_high": difference.high}
    return {"claim": claim.text, "found": found, "verdict": _VERDICTS[difference.sign], **ends}
