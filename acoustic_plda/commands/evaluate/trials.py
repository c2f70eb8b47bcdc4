"""Measure a table of trials, as aplda verify writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.errors import counted
from acoustic_plda.experiments.figures import draw_det
from acoustic_plda.experiments.result import MAX_ERRORS, Listing, Result
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.store.tables import Table
from acoustic_plda.store.trials import KIND_COLUMN, parse_targets

NO_RATIOS = "The scores are not calibrated log-likelihood ratios, so they have no Cllr and no actual DCF."
_DECISIONS = {"1": 1, "1.0": 1, "true": 1, "0": 0, "0.0": 0, "false": 0}
_UNDECIDED = -1


def detection_facts(detection: Detection, priors: Sequence[float], *, are_ratios: bool) -> dict[str, Any]:
    """Measure the detection. The costs at the first prior have plain names, and those at any other end with it."""
    measures = {"eer": 100 * detection.eer}
    for prior in priors:
        ending = ending_for(prior, priors)
        measures[f"min_dcf{ending}"] = detection.min_dcf(prior)
        if are_ratios:
            measures[f"actual_dcf{ending}"] = detection.actual_dcf(prior)
    if are_ratios:
        measures["cllr"] = detection.cllr
    measures["min_cllr"] = detection.min_cllr
    counts = {"targets": len(detection.targets), "nontargets": len(detection.nontargets), "p_target": priors[0]}
    return {name: round(value, 4) for name, value in measures.items()} | counts


def ending_for(prior: float, priors: Sequence[float]) -> str:
    return "" if prior == priors[0] else f"_at_{prior:g}"


@dataclass(frozen=True, kw_only=True)
class TrialRows:
    """The trials of a ``table`` that have both a score and a truth. Each array is (trials,).

    ``rows`` are their places in the table. ``accept`` is 1, 0, or -1 where no decision was made.
    """

    table: Table
    rows: Array
    scores: Array
    is_target: Array
    accept: Array

    @classmethod
    def of(cls, table: Table, *, keeps_unscored: bool = False) -> Self:
        targets = parse_targets(table.columns["target"], table.where)
        scores = table.numbers("score")
        cells = table.columns.get("accept", [""] * len(scores))
        decision_of = {cell: _DECISIONS.get(cell.lower(), _UNDECIDED) for cell in set(cells)}
        accept = np.fromiter(map(decision_of.__getitem__, cells), np.int8, len(scores))
        every = cls(table=table, rows=np.arange(len(scores)), scores=scores, is_target=targets == 1, accept=accept)
        return every[(targets >= 0) & (keeps_unscored | ~np.isnan(scores))]

    def __getitem__(self, chosen: Array) -> Self:
        arrays = {name: getattr(self, name)[chosen] for name in ("rows", "scores", "is_target", "accept")}
        return replace(self, **arrays)

    @property
    def path(self) -> Path:
        return self.table.path

    @property
    def has_names(self) -> bool:
        return {"enroll", "test"} <= self.table.columns.keys()

    def column(self, name: str) -> Array:
        return np.array(self.table.columns[name], object)[self.rows]

    def detection(self) -> Detection:
        return Detection(self.scores[self.is_target], self.scores[~self.is_target])

    def failures(self) -> list[tuple[str, str]]:
        unscored = np.flatnonzero(np.isnan(self.table.numbers("score")))
        return [(self.table.where(row), "the trial has no score") for row in unscored.tolist()]


class _OperatingPoint(NamedTuple):
    """The ``trials`` that were decided, which of them are ``accepted``, and a ``description`` of the threshold."""

    trials: TrialRows
    accepted: Array
    threshold: float | None
    description: str

    @property
    def is_miss(self) -> Array:
        return self.trials.is_target & ~self.accepted

    @property
    def is_false_accept(self) -> Array:
        return ~self.trials.is_target & self.accepted


def _operating_point(trials: TrialRows, detection: Detection) -> _OperatingPoint:
    """Take the table's own decisions, or if it has none, those at the threshold of the EER."""
    decided = trials[trials.accept != _UNDECIDED]
    if not len(decided.rows):
        threshold = detection.eer_threshold
        description = f"at {threshold:.4g}, the threshold of the EER, since the table has no decisions"
        return _OperatingPoint(trials, trials.scores >= threshold, threshold, description)
    accepted = decided.accept == 1
    if not accepted.any():
        description = f"by the table's decisions, whose threshold is above {decided.scores.max():.4g}"
        return _OperatingPoint(decided, accepted, None, description)
    threshold = float(decided.scores[accepted].min())
    return _OperatingPoint(
        decided, accepted, threshold, f"by the table's decisions, which accept from {threshold:.4g} up"
    )


def _worst_errors(point: _OperatingPoint) -> list[Listing]:
    """List the surest errors of each kind, and the enrolled names that have the most."""
    trials = point.trials
    enrolled = trials.column("enroll")
    tested = trials.column("test")

    def surest(title: str, is_wrong: Array, sign: int, test_title: str) -> Listing:
        wrong = np.flatnonzero(is_wrong)
        worst = wrong[np.argsort(sign * trials.scores[wrong], kind="stable")[:MAX_ERRORS]].tolist()
        rows = [{"enroll": enrolled[n], test_title: tested[n], "score": float(trials.scores[n])} for n in worst]
        return Listing(title, rows, len(wrong))

    names, class_ids = index_names(enrolled)
    masks = {"targets": trials.is_target, "misses": point.is_miss, "false_accepts": point.is_false_accept}
    counts = {title: np.bincount(class_ids[mask], minlength=len(names)) for title, mask in masks.items()}
    n_errors = counts["misses"] + counts["false_accepts"]
    weakest = np.argsort(-n_errors, kind="stable")[: min(MAX_ERRORS, np.count_nonzero(n_errors))].tolist()
    by_class = [{"class": names[k]} | {title: int(values[k]) for title, values in counts.items()} for k in weakest]
    return [
        surest("The worst misses", point.is_miss, 1, "test"),
        surest("The worst false accepts", point.is_false_accept, -1, "impostor"),
        Listing("The classes with the most errors", by_class, int(np.count_nonzero(n_errors))),
    ]


def evaluate_trials(trials: TrialRows, priors: Sequence[float]) -> Result:
    detection = trials.detection()
    # Unlike votes, log-likelihood ratios are negative for some non-targets.
    are_ratios = bool(detection.nontargets.min() < 0) and not any(trials.table.columns.get(KIND_COLUMN, ()))
    facts = detection_facts(detection, priors, are_ratios=are_ratios)
    point = _operating_point(trials, detection)
    errors = {"misses": int(point.is_miss.sum()), "false_accepts": int(point.is_false_accept.sum())}
    of_errors = (
        f"There are {counted(errors['misses'], 'misses')} and {counted(errors['false_accepts'], 'false accepts')} "
        f"{point.description}."
    )
    caveats = [] if are_ratios else [NO_RATIOS]
    if n_undecided := len(trials.rows) - len(point.trials.rows):
        caveats.append(f"{counted(n_undecided, 'trials have')} no decision, and are in neither count of errors.")
    return Result(
        sentence=f"The equal error rate is {facts['eer']:.2f}%, over {counted(len(trials.rows), 'trials')}.",
        figures=facts | errors | {"threshold": point.threshold, "log_likelihood_ratios": are_ratios},
        lines=[*(f"{name:<11} {value:g}" for name, value in facts.items()), of_errors],
        notes=[of_errors],
        tables=[Listing("Detection", [facts | errors | {"threshold": point.threshold}])],
        worst_errors=_worst_errors(point) if trials.has_names else [],
        caveats=caveats,
        inputs=len(trials.table.lines),
        failures=trials.failures(),
        pictures=[partial(draw_det, {trials.path.name: detection})],
    )
