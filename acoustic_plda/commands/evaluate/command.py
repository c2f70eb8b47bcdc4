"""aplda evaluate: measure a table of scores, trials, events or groups."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.evaluate.by_class import evaluate_label_sets
from acoustic_plda.commands.evaluate.normality import evaluate_normality
from acoustic_plda.commands.evaluate.scores import NO_RATIOS, detection_facts, evaluate_scores, may_be_ratios
from acoustic_plda.commands.evaluate.timelines import Comparison, evaluate_groups, evaluate_timelines
from acoustic_plda.commands.job import Summary
from acoustic_plda.corpora.annotations import OWN_SUFFIXES
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.errors import ApldaError, UsageError, counted, some
from acoustic_plda.experiments.figures import draw_det
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.normality import UNUSUALNESS
from acoustic_plda.models.tagger import PRESENCE
from acoustic_plda.pages.report import Report
from acoustic_plda.store.tables import Table, read_table, table_columns
from acoustic_plda.store.trials import KIND_COLUMN, TARGET_ALIASES, parse_targets

# In a table of scores, the label is a class.
_ALIASES = {alias: name for alias, name in TARGET_ALIASES.items() if alias != "label"}
USUAL_PRIORS = (0.01,)
_MAX_SHOWN = 20
_NO_COMPARISON = Comparison()


def evaluate(
    path: Path,
    priors: Sequence[float] = USUAL_PRIORS,
    *,
    class_names: Collection[str] | None = None,
    draw: bool = True,
    comparison: Comparison = _NO_COMPARISON,
) -> tuple[Summary, Report]:
    """Tell what kind of table a file holds, and measure it.

    ``priors`` are probabilities of a target, for the detection costs. ``class_names`` are the model's, if known.
    """
    summary = Summary()
    report = Report(f"Evaluation of {path.name}")
    names: Sequence[str] = []
    if path.suffix.lower() not in OWN_SUFFIXES:
        names = table_columns(path, ["score"], _ALIASES) or table_columns(path, ["group"], {}) or []
    if "group" in names:
        evaluate_groups(read_table(path, ["group"]), comparison.reference, summary, report)
        return summary, report
    is_timeline = {"start", "predicted"} <= set(names) and "label" not in names
    if is_timeline or path.suffix.lower() in OWN_SUFFIXES or (comparison.reference and "label" not in names):
        own_table = read_table(path, ["id", "start"]) if is_timeline and "id" in names else None
        evaluate_timelines(path, own_table, comparison, summary, report, draw=draw)
        return summary, report
    if comparison != _NO_COMPARISON:
        raise UsageError(
            f"{path} has its own labels, and no events; leave out the options for those, such as --reference"
        )
    table = read_table(path, ["score"], aliases=_ALIASES)
    if PRESENCE.name in table.columns.get("criterion", ()) and "label" in table.columns:
        evaluate_label_sets(table, summary, report)
        return summary, report
    if UNUSUALNESS.name in table.columns.get("criterion", ()) and "label" in table.columns:
        evaluate_normality(table, summary, report)
        return summary, report
    if "target" in table.columns:
        detection = _evaluate_trials(table, priors, summary, report)
    elif {"predicted", "label"} <= table.columns.keys():
        detection = evaluate_scores(table, priors, class_names, summary, report)
    else:
        raise ApldaError(f"{path} has the columns {some(table.columns, 11)}; give a table from aplda score or verify")
    if detection and draw:
        report.pictures.append(draw_det(detection))
    return summary, report


def _evaluate_trials(table: Table, priors: Sequence[float], summary: Summary, report: Report) -> Detection | None:
    """Fill the summary and the report from a table of trials."""
    targets = parse_targets(table.columns["target"], table.where)
    scores = table.numbers("score")
    summary.inputs = len(scores)
    for row in np.flatnonzero(np.isnan(scores)).tolist():
        summary.fail(table.where(row), "the trial has no score")
    targets[np.isnan(scores)] = -1
    detection = Detection(scores[targets == 1], scores[targets == 0])
    are_ratios = may_be_ratios(detection) and not any(table.columns.get(KIND_COLUMN, ()))
    facts = detection_facts(detection, priors, are_ratios=are_ratios)
    summary.lines = [f"{name:<11} {value:g}" for name, value in facts.items()]
    summary.facts = facts | {"log_likelihood_ratios": are_ratios}
    n_trials = facts["targets"] + facts["nontargets"]
    report.result = f"The equal error rate is {facts['eer']:.2f}%, over {counted(n_trials, 'trials')}."
    report.tables["Detection"] = [facts]
    if "enroll" in table.columns and "test" in table.columns:
        report.tables |= _worst_of_trials(table, targets, scores)
    if not are_ratios:
        summary.lines.append(NO_RATIOS)
        report.notes = [NO_RATIOS]
    return detection


def _worst_of_trials(table: Table, targets: Array, scores: Array) -> dict[str, list[dict[str, Any]]]:
    """Make the report's tables of the weakest classes and the worst errors."""
    names, class_ids = index_names(np.array(table.columns["enroll"], object))
    # At the threshold that as many impostors pass as targets fail.
    threshold = np.sort(scores[targets >= 0])[(targets == 0).sum()]
    is_miss = (targets == 1) & (scores < threshold)
    is_false = (targets == 0) & (scores >= threshold)
    misses, accepts, counts = (
        np.bincount(class_ids, mask, len(names)).astype(int) for mask in (is_miss, is_false, targets == 1)
    )
    weakest = np.argsort(-(misses + accepts), kind="stable")[:_MAX_SHOWN].tolist()
    wrong = np.flatnonzero(is_miss | is_false)
    worst = wrong[np.argsort(-np.abs(scores[wrong] - threshold))[:_MAX_SHOWN]].tolist()
    return {
        "The weakest classes, where misses and false accepts are equally many": [
            {"class": names[k], "targets": int(counts[k]), "misses": int(misses[k]), "false_accepts": int(accepts[k])}
            for k in weakest
        ],
        "The worst errors": [
            {
                "enroll": table.columns["enroll"][n],
                "test": table.columns["test"][n],
                "score": float(scores[n]),
                "error": "miss" if is_miss[n] else "false accept",
            }
            for n in worst
        ],
    }
