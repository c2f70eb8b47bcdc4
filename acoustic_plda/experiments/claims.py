"""Set a paper's claims beside what a recipe has found."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from acoustic_plda.experiments.figures import rows_where
from acoustic_plda.experiments.recipe import MEASURES, Claim

_CLEAR_RATIO = 1.25  # for times, which have no interval


def judge(claim: Claim, results: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """A row for the report. Each side is the mean of its points."""
    sides = [
        [row for row in rows_where(results, where) if row[claim.measure] is not None]
        for where in (claim.higher, claim.lower)
    ]
    if not all(sides):
        return {"claim": claim.text, "found": "its points were not measured", "verdict": "not tested"}
    higher, lower = (fmean(row[claim.measure] for row in side) for side in sides)
    margin = (_CLEAR_RATIO - 1) * min(higher, lower)
    if claim.measure == "accuracy":
        margin = fmean((row["accuracy_high"] - row["accuracy_low"]) / 2 for side in sides for row in side)
    verdict = "too close to tell" if abs(higher - lower) <= margin else "holds" if higher > lower else "does not hold"
    return {
        "claim": claim.text,
        "found": f"{MEASURES[claim.measure]}: {higher:.3g} against {lower:.3g}",
        "verdict": verdict,
    }
