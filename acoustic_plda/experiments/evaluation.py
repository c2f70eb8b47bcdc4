"""Measure a table of scores or of trials."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.commands.job import Summary
from acoustic_plda.corpora.manifest import OK, SILENT_WINDOW, UNKNOWN
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.experiments.figures import draw_det
from acoustic_plda.experiments.report import Report
from acoustic_plda.metrics.classification import Confusion, calibration_error
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.pipeline.chain.catalogue.classifiers import known_criteria
from acoustic_plda.store.tables import Table, read_table
from acoustic_plda.store.trials import parse_targets

_MAX_CLASS_LINES = 50


def evaluate(path: Path, prior: float = 0.01, *, draw: bool = True) -> tuple[Summary, Report]:
    """``prior`` is the probability of a target, for the detection costs."""
    table, summary, report = read_table(path, ["score"]), Summary(), Report(f"Evaluation of {path.name}")
    if "target" in table.columns:
        targets, scores = parse_targets(table.columns["target"], table.where), table.numbers("score")
        summary.inputs = len(scores)
        for row in np.flatnonzero(np.isnan(scores)).tolist():
            summary.fail(table.where(row), "the trial has no score")
        targets[np.isnan(scores)] = -1
        detection = Detection(scores[targets == 1], scores[targets == 0])
        summary.facts = _detection_facts(detection, prior)
        summary.lines = [f"{name:<12}{value:g}" for name, value in summary.facts.items()]
        report.tables["Detection"] = [summary.facts]
        report.pictures += [draw_det(detection)] if draw else []
    elif {"predicted", "label"} <= table.columns.keys():
        _evaluate_scores(table, prior, summary, report, draw)
    else:
        raise ApldaError(f"{path} has the columns {some(table.columns, 11)}; give a table from aplda score or verify")
    return summary, report


def _is_ratio(criterion_name: str) -> bool:
    """A table from elsewhere may name no criterion of ours, and is then taken at its word."""
    criterion = known_criteria().get(criterion_name)
    return criterion is None or criterion.kind is ScoreKind.RATIO


def _detection_facts(detection: Detection, prior: float) -> dict[str, Any]:
    costs = {"min_dcf": detection.min_dcf(prior), "actual_dcf": detection.actual_dcf(prior), "cllr": detection.cllr}
    counts = {"targets": len(detection.targets), "nontargets": len(detection.nontargets), "p_target": prior}
    return {name: round(value, 4) for name, value in ({"eer": 100 * detection.eer} | costs).items()} | counts


def _evaluate_scores(table: Table, prior: float, summary: Summary, report: Report, draw: bool) -> None:
    def text(name: str, default: str = "") -> Any:
        return np.array(table.columns.get(name, [default] * len(table.lines)), object)

    label, predicted, criteria = text("label"), text("predicted"), text("criterion")
    status = np.array([word.lower() for word in text("status", OK)], object)
    first = table.numbers("rank") == 1 if "rank" in table.columns else np.ones(len(label), bool)
    scored, scores = (status == OK) | (status == UNKNOWN), table.numbers("score")
    probability = table.numbers("probability") if "probability" in table.columns else np.full(len(label), np.nan)
    by_use = [name for name, _ in Counter(criteria[first]).most_common()]  # an incremental table may hold old ones
    once, ids = first & np.isin(criteria, by_use[:1]), text("id")
    summary.inputs = int(once.sum())
    for row in np.flatnonzero(once & ~scored & (status != SILENT_WINDOW)):
        summary.fail(ids[row], status[row])
    if not (first & scored & (label != "")).any():
        raise ApldaError(f"{table.path} has no row with both a label and a prediction; score data that has labels")
    results: dict[str, dict[str, Any]] = {}
    for criterion in by_use:
        usable = (criteria == criterion) & scored & (label != "")
        top = usable & first
        if not top.any():
            continue
        confusion = Confusion.of(label[top], np.where(status[top] == UNKNOWN, np.array(None), predicted[top]))
        low, high = confusion.interval()
        facts: dict[str, Any] = {"accuracy": confusion.accuracy, "accuracy_low": low, "accuracy_high": high}
        facts |= {"tested": confusion.total, "unknown": int((status[top] == UNKNOWN).sum())}
        if not np.isnan(probability[top]).any():
            facts["calibration_error"] = calibration_error(probability[top], predicted[top] == label[top])
        # Only a table that ranks every class for every input holds all the trials.
        ranked = Counter(predicted[usable])
        if _is_ratio(criterion) and len(ranked) > 1 and set(ranked.values()) == {confusion.total}:
            same = predicted[usable] == label[usable]
            if same.any():
                detection = Detection(scores[usable][same], scores[usable][~same])
                facts |= _detection_facts(detection, prior)
                report.pictures += [draw_det(detection)] if draw and not results else []
        results[criterion] = facts
        report.confusions[criterion] = confusion
    main = next(iter(report.confusions))
    by_class = report.confusions[main].by_class()
    report.tables["Accuracy in percent, with its 95% interval"] = [{"criterion": c} | f for c, f in results.items()]
    report.tables[f"Classes under {main}"] = [{"class": name} | facts for name, facts in by_class.items()]
    report.facts["model"] = some(sorted(set(text("model"))))
    confusion_rows = [[*pair, count] for pair, count in sorted(report.confusions[main].pairs.items(), key=str)]
    summary.facts = results[main] | {"criteria": results, "classes": by_class, "confusion": confusion_rows}
    for criterion, facts in results.items():
        line = "{:<16}{accuracy:5.1f}%  (95%: {accuracy_low:.1f} to {accuracy_high:.1f})  of {tested}"
        extras = [
            name for name in ("unknown", "eer", "min_dcf", "actual_dcf", "cllr", "calibration_error") if facts.get(name)
        ]
        summary.lines.append("  ".join([line.format(criterion, **facts), *(f"{n} {facts[n]:.4g}" for n in extras)]))
    weakest = sorted(by_class.items(), key=lambda item: item[1]["recall"] or 0)[:_MAX_CLASS_LINES]
    summary.lines += ["", f"Recall under {main}, weakest first:"]
    summary.lines += [f"{facts['recall']:6.1f}%  of {facts['count']:<6}{name}" for name, facts in weakest]
    if errors := report.confusions[main].most_confused(5):
        summary.lines += ["", "Most confused: " + ", ".join(f"{a} as {b} ({count})" for a, b, count in errors)]
