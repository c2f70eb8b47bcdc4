"""Measure a table that aplda score wrote."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.job import Summary
from acoustic_plda.corpora.manifest import ABSENT, OK, SILENT_WINDOW, UNKNOWN
from acoustic_plda.corpora.spellings import respellings
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.metrics.classification import Confusion, OpenSet, calibration_error
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.pages.report import Report
from acoustic_plda.store.tables import Table
from acoustic_plda.system.catalogue.classifiers import known_criteria

NO_RATIOS = "The scores are not calibrated log-likelihood ratios, so they have no Cllr and no actual DCF."
_MAX_CLASS_LINES = 50
_SHOWN_BESIDE_ACCURACY = ("unknown", "eer", "min_dcf", "actual_dcf", "cllr", "calibration_error")


def may_be_ratios(detection: Detection) -> bool:
    """Tell whether scores may be log-likelihood ratios, which unlike votes are negative for some non-targets."""
    return bool(detection.nontargets.min() < 0)


def detection_facts(detection: Detection, priors: Sequence[float], *, are_ratios: bool) -> dict[str, Any]:
    """Measure the detection. The costs at the first prior have plain names, and those at any other end with it."""
    measures = {"eer": 100 * detection.eer}
    for prior in priors:
        ending = "" if prior == priors[0] else f"_at_{prior:g}"
        measures[f"min_dcf{ending}"] = detection.min_dcf(prior)
        if are_ratios:
            measures[f"actual_dcf{ending}"] = detection.actual_dcf(prior)
    if are_ratios:
        measures["cllr"] = detection.cllr
    counts = {"targets": len(detection.targets), "nontargets": len(detection.nontargets), "p_target": priors[0]}
    return {name: round(value, 4) for name, value in measures.items()} | counts


@dataclass(frozen=True, kw_only=True)
class ScoreRows:
    """The table's columns, with a default for any that another tool has left out."""

    id: Array
    criterion: Array
    is_best: Array
    predicted: Array
    score: Array
    probability: Array
    label: Array
    status: Array

    @classmethod
    def of(cls, table: Table) -> Self:
        n_rows = len(table.lines)

        def texts(name: str, default: str = "") -> Array:
            cells = table.columns.get(name, [default] * n_rows)
            return np.array([unicodedata.normalize("NFC", cell) for cell in cells], object)

        def numbers(name: str, default: float) -> Array:
            return table.numbers(name) if name in table.columns else np.full(n_rows, default)

        typed_labels = texts("label")
        new_names = respellings(Counter(typed_labels.tolist()), known=set(texts("predicted")))
        labels = np.array([new_names.get(label, label) for label in typed_labels], object)
        return cls(
            id=texts("id"),
            criterion=texts("criterion"),
            is_best=numbers("rank", 1) == 1,
            predicted=texts("predicted"),
            score=table.numbers("score"),
            probability=numbers("probability", np.nan),
            label=labels,
            status=np.array([word.lower() for word in texts("status", OK)], object),
        )

    def __getitem__(self, mask: Array) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[mask] for field in fields(self)})

    def criteria(self) -> list[str]:
        """List the table's criteria, the commonest first. An incremental table may hold earlier ones too."""
        return [name for name, _ in Counter(self.criterion[self.is_best]).most_common()]

    @property
    def is_scored(self) -> Array:
        return (self.status == OK) | (self.status == UNKNOWN)

    def count_into(self, summary: Summary) -> None:
        """Add the inputs to the summary, with the status of each that failed."""
        inputs = self[self.is_best]
        summary.inputs = len(inputs.id)
        failed = inputs[~inputs.is_scored & ~np.isin(inputs.status, [SILENT_WINDOW, ABSENT])]
        for name, status in zip(failed.id, failed.status, strict=True):
            summary.fail(name, status)


class _Measured(NamedTuple):
    facts: dict[str, Any]
    confusion: Confusion
    detection: Detection | None


def stranger_labels(rows: ScoreRows, class_names: Collection[str] | None) -> set[str]:
    """Find the labels that are no class of the model.

    The table does not list its classes. If some input is unknown, the model has a threshold, and a label that is never
    any input's nearest class is taken for a stranger's.
    """
    labels = set(rows.label) - {""}
    if class_names is not None:
        return labels - set(class_names)
    return labels - set(rows.predicted) if (rows.status == UNKNOWN).any() else set()


def _measure(rows: ScoreRows, criterion_name: str, strangers: set[str], priors: Sequence[float]) -> _Measured:
    """Measure the rows of one criterion that have both a label and a prediction."""
    best = rows[rows.is_best]
    is_stranger = np.array([label in strangers for label in best.label], bool)
    is_rejected = best.status == UNKNOWN
    is_nearest = best.predicted == best.label
    # With strangers, unknown is one more class, and the right answer for them. Otherwise it is no class.
    rejection = np.array(UNKNOWN if is_stranger.any() else None, object)
    confusion = Confusion.of(
        np.where(is_stranger, UNKNOWN, best.label), np.where(is_rejected, rejection, best.predicted)
    )
    low, high = confusion.interval()
    facts: dict[str, Any] = {"accuracy": confusion.accuracy, "accuracy_low": low, "accuracy_high": high}
    facts |= {"tested": confusion.total, "unknown": int(is_rejected.sum())}
    if is_stranger.any() or is_rejected.any():
        facts["open_set"] = OpenSet.of(is_stranger=is_stranger, is_rejected=is_rejected, is_nearest=is_nearest).facts()
    probabilities = best.probability[~is_stranger]  # which are among the model's classes
    if len(probabilities) and not np.isnan(probabilities).any():
        facts["calibration_error"] = calibration_error(probabilities, is_nearest[~is_stranger])

    # Only a table that ranks every class for every input holds all the trials.
    times_ranked = Counter(rows.predicted)
    is_target = rows.predicted == rows.label
    has_all_trials = len(times_ranked) > 1 and set(times_ranked.values()) == {confusion.total} and is_target.any()
    criterion = known_criteria().get(criterion_name)  # a table from elsewhere may name none of ours
    if not has_all_trials or (criterion and criterion.kind not in (ScoreKind.RATIO, ScoreKind.SIMILARITY)):
        return _Measured(facts, confusion, None)
    detection = Detection(rows.score[is_target], rows.score[~is_target])
    facts |= detection_facts(detection, priors, are_ratios=False)  # score gives the raw ones
    return _Measured(facts, confusion, detection)


def evaluate_scores(
    table: Table, priors: Sequence[float], class_names: Collection[str] | None, summary: Summary, report: Report
) -> Detection | None:
    """Fill the summary and the report. Returns the main criterion's trials, if the table holds them all."""
    rows = ScoreRows.of(table)
    criteria = rows.criteria()
    rows[np.isin(rows.criterion, criteria[:1])].count_into(summary)

    strangers = stranger_labels(rows, class_names)
    usable = rows[rows.is_scored & (rows.label != "")]
    by_criterion = {name: usable[usable.criterion == name] for name in criteria}
    results = {
        name: _measure(of_criterion, name, strangers, priors)
        for name, of_criterion in by_criterion.items()
        if of_criterion.is_best.any()
    }
    if not results:
        raise ApldaError(f"{table.path} has no row with both a label and a prediction; score data that has labels")
    main_name, main = next(iter(results.items()))
    by_class = main.confusion.by_class()
    summary.facts = main.facts | {
        "criteria": {name: result.facts for name, result in results.items()},
        "classes": by_class,
        "confusion": [[*pair, count] for pair, count in sorted(main.confusion.pairs.items(), key=str)],
    }
    notes = [NO_RATIOS] if main.detection else []
    if strangers:
        summary.facts["strangers"] = sorted(strangers)
        reason = "no class of the model" if class_names else "never predicted; --model would say which are classes"
        notes.append(f"Taken for strangers, being {reason}: {some(sorted(strangers), 10)}")
    summary.lines = _describe(results, notes)

    weakest = sorted(by_class, key=lambda name: by_class[name]["recall"] or 0)
    errors = [f"{label} as {predicted} ({count})" for label, predicted, count in main.confusion.most_confused(5)]
    report.result = (
        "The model was right on {accuracy:.1f}% of {tested} inputs "
        "(95% interval: {accuracy_low:.1f} to {accuracy_high:.1f})."
    ).format(**main.facts)
    recalls = [f"{name} ({by_class[name]['recall']:.0f}%)" for name in weakest[:3]]
    findings = [f"The weakest classes are {', '.join(recalls)}."]
    if errors:
        findings.append(f"Most confused: {', '.join(errors)}.")
    report.notes = [*findings, *notes]
    report.facts["model"] = some(sorted(set(table.columns.get("model", ()))))
    report.confusions = {name: result.confusion for name, result in results.items()}
    report.tables["Accuracy in percent, with its 95% interval"] = [
        {"criterion": name} | {key: value for key, value in result.facts.items() if key != "open_set"}
        for name, result in results.items()
    ]
    if "open_set" in main.facts:
        report.tables[f"Known inputs and strangers under {main_name}"] = [main.facts["open_set"]]
    report.tables[f"Classes under {main_name}"] = [{"class": name} | by_class[name] for name in weakest]
    return main.detection


def _describe(results: dict[str, _Measured], notes: list[str]) -> list[str]:
    """Give the terminal's lines: each criterion's accuracy, and the main one's strangers, recalls and confusions."""
    lines = []
    for name, (facts, _, _) in results.items():
        line = "{:<16}{accuracy:5.1f}%  (95%: {accuracy_low:.1f} to {accuracy_high:.1f})  of {tested}"
        shown = [*_SHOWN_BESIDE_ACCURACY, *(key for key in facts if key.startswith("min_dcf_at_"))]
        others = [f"{key} {facts[key]:.4g}" for key in shown if facts.get(key)]
        lines.append("  ".join([line.format(name, **facts), *others]))
    main_name, main = next(iter(results.items()))
    if open_set := main.facts.get("open_set"):
        lines.append("")
        if open_set["known"]:
            line = "Of {known} known inputs: {right} right, {confused} confused, {falsely_rejected} falsely rejected"
            lines.append((line + " ({false_rejection_rate:.1f}%)").format(**open_set))
        if open_set["strangers"]:
            line = "Of {strangers} strangers: {rightly_rejected} rightly rejected, {falsely_accepted} falsely accepted"
            lines.append((line + " ({false_acceptance_rate:.1f}%)").format(**open_set))
    weakest = sorted(main.confusion.by_class().items(), key=lambda item: item[1]["recall"] or 0)[:_MAX_CLASS_LINES]
    lines += [*notes, "", f"Recall under {main_name}, weakest first:"]
    lines += [f"{facts['recall']:6.1f}%  of {facts['count']:<6}{name}" for name, facts in weakest]
    if errors := main.confusion.most_confused(5):
        confused = [f"{label} as {predicted} ({count})" for label, predicted, count in errors]
        lines += ["", "Most confused: " + ", ".join(confused)]
    return lines
