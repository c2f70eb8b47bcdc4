"""Measure a table that aplda score wrote."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.evaluate.trials import NO_RATIOS, detection_facts
from acoustic_plda.corpora.folders import session_in_id
from acoustic_plda.corpora.manifest import ABSENT, OK, SILENT_WINDOW, UNKNOWN
from acoustic_plda.corpora.spellings import respellings
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.experiments.figures import draw_det
from acoustic_plda.experiments.result import Listing, Result, caveats_of_accuracy, cut
from acoustic_plda.metrics.bootstrap import Groups, groups_of_inputs
from acoustic_plda.metrics.classification import Confusion, OpenSet, calibration_error
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.store.tables import Table
from acoustic_plda.system.catalogue.classifiers import known_criteria

_MAX_CLASS_LINES = 50
_SHOWN_BESIDE_ACCURACY = ("unknown", "eer", "min_dcf", "actual_dcf", "cllr", "calibration_error")


@dataclass(frozen=True, kw_only=True)
class ScoreRows:
    """The table's columns, with a default for any that another tool has left out."""

    id: Array
    start: Array
    session: Array
    run: Array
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
        ids = texts("id") if "id" in table.columns else np.array([f"line {line}" for line in table.lines], object)
        sessions = [
            session or session_in_id(name, label)
            for session, name, label in zip(texts("session"), ids, typed_labels, strict=True)
        ]
        return cls(
            id=ids,
            start=numbers("start", np.nan),
            session=np.array(sessions, object),
            run=texts("run"),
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

    def input_keys(self) -> list[tuple[str, float, str]]:
        """Give what tells each row's input from the others. A recipe may test one input in several runs."""
        return list(zip(self.id, np.nan_to_num(self.start).round(3).tolist(), self.run, strict=True))

    def failures(self) -> list[tuple[str, str]]:
        failed = self[self.is_best & ~self.is_scored & ~np.isin(self.status, [SILENT_WINDOW, ABSENT])]
        return list(zip(failed.id, failed.status, strict=True))

    def listed(self, *columns: str) -> list[dict[str, Any]]:
        """Give the rows for a report, with their ids, their starts and these columns. NaN becomes None."""
        names = ("id", "start", *columns)
        rows = zip(*(getattr(self, name).tolist() for name in names), strict=True)
        return [
            {
                name: None if isinstance(cell, float) and math.isnan(cell) else cell
                for name, cell in zip(names, row, strict=True)
            }
            for row in rows
        ]


class Answers(NamedTuple):
    """Each input's ``truth`` and what was ``given``, which is None if it is no class."""

    truth: Array
    given: Array

    @classmethod
    def of(cls, best: ScoreRows, strangers: set[str]) -> Self:
        """With strangers, unknown is one more class, and the right answer for them. Otherwise it is no class."""
        is_stranger = np.array([label in strangers for label in best.label], bool)
        given = np.where(best.status == OK, best.predicted, np.array(None))
        if is_stranger.any():
            given[best.status == UNKNOWN] = UNKNOWN
        return cls(np.where(is_stranger, UNKNOWN, best.label), given)

    @property
    def is_right(self) -> Array:
        return self.truth == self.given

    def confusion(self) -> Confusion:
        return Confusion.of(self.truth, self.given)


class _Measured(NamedTuple):
    """The ``wrong`` rows are the surest first."""

    facts: dict[str, Any]
    confusion: Confusion
    groups: Groups
    wrong: ScoreRows
    detection: Detection | None = None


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
    answers = Answers.of(best, strangers)
    confusion = answers.confusion()
    groups, group_of_input = groups_of_inputs(best.id, best.start, best.session)
    low, high = groups.interval(
        groups.ratio(groups.units_of(group_of_input), answers.is_right, np.ones(confusion.total))
    )
    facts: dict[str, Any] = {"accuracy": confusion.accuracy, "accuracy_low": 100 * low, "accuracy_high": 100 * high}
    facts |= {
        "balanced_accuracy": confusion.balanced_accuracy,
        "tested": confusion.total,
        "unknown": int(is_rejected.sum()),
    }
    wrong = best[~answers.is_right]
    wrong = wrong[np.lexsort([-wrong.score, -np.nan_to_num(wrong.probability)])]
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
        return _Measured(facts, confusion, groups, wrong)
    detection = Detection(rows.score[is_target], rows.score[~is_target])
    facts |= detection_facts(detection, priors, are_ratios=False)  # score gives the raw ones
    return _Measured(facts, confusion, groups, wrong, detection)


def evaluate_scores(table: Table, priors: Sequence[float], class_names: Collection[str] | None) -> Result:
    """Measure every criterion. The commonest is the main one."""
    rows = ScoreRows.of(table)
    criteria = rows.criteria()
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
    figures = main.facts | {
        "criterion": main_name,
        "criteria": {name: result.facts for name, result in results.items()},
        "classes": by_class,
        "confusion": [[*pair, count] for pair, count in sorted(main.confusion.pairs.items(), key=str)],
    }
    caveats = caveats_of_accuracy("The model", main.confusion, main.facts["accuracy_low"])
    if main.detection:
        caveats.append(NO_RATIOS)
    if strangers:
        figures["strangers"] = sorted(strangers)
        reason = "no class of the model" if class_names else "never predicted; --model would say which are classes"
        caveats.append(f"Taken for strangers, being {reason}: {some(sorted(strangers), 10)}")

    weakest = sorted(by_class, key=lambda name: by_class[name]["recall"] or 0)
    under = f" under {main_name}" if main_name else ""
    accuracies = [
        {"criterion": name} | {key: value for key, value in result.facts.items() if key != "open_set"}
        for name, result in results.items()
    ]
    of_main = rows[np.isin(rows.criterion, criteria[:1])]
    accuracy = "{accuracy:.1f}% of {tested} inputs (95% interval: {accuracy_low:.1f} to {accuracy_high:.1f})"
    return Result(
        sentence=f"The model was right on {accuracy.format(**main.facts)}{under}.",
        figures=figures,
        lines=_describe(results),
        caveats=caveats,
        notes=_findings(main.confusion),
        tables=[
            Listing("Accuracy in percent, with its 95% interval", accuracies),
            Listing(f"Known inputs and strangers{under}", [main.facts["open_set"]] if "open_set" in main.facts else []),
            Listing(f"Classes{under}", [{"class": name} | by_class[name] for name in weakest]),
        ],
        worst_errors=[
            cut(
                "The wrong inputs, the surest first",
                main.wrong.listed("label", "predicted", "probability", "score", "status"),
            )
        ],
        settings={"model": some(sorted(set(table.columns.get("model", ())))), "resampled": str(main.groups)},
        inputs=int(of_main.is_best.sum()),
        failures=of_main.failures(),
        confusions={name: result.confusion for name, result in results.items()},
        pictures=[partial(draw_det, {main_name or table.path.name: main.detection})] if main.detection else [],
    )


def _most_confused(confusion: Confusion) -> str:
    return some(f"{label} as {predicted} ({count})" for label, predicted, count in confusion.most_confused(None))


def _findings(confusion: Confusion) -> list[str]:
    """Name the weakest classes and the commonest confusions, if anything is wrong."""
    recalls = {name: facts["recall"] or 0 for name, facts in confusion.by_class().items()}
    weakest = [
        f"{name} ({recalls[name]:.0f}%)" for name in sorted(recalls, key=recalls.__getitem__) if recalls[name] < 100
    ]
    findings = [f"The weakest classes are {some(weakest, 3)}."] if weakest else []
    if confused := _most_confused(confusion):
        findings.append(f"Most confused: {confused}.")
    return findings


def _describe(results: dict[str, _Measured]) -> list[str]:
    """Give the terminal's lines: each criterion's accuracy, and the main one's strangers, recalls and confusions."""
    lines = []
    for name, (facts, *_) in results.items():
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
    weakest = sorted(main.confusion.by_class().items(), key=lambda item: item[1]["recall"] or 0)
    lines += ["", f"Recall under {main_name}, weakest first:" if main_name else "Recall, weakest first:"]
    lines += [f"{facts['recall']:6.1f}%  of {facts['count']:<6}{name}" for name, facts in weakest[:_MAX_CLASS_LINES]]
    if len(weakest) > _MAX_CLASS_LINES:
        lines.append(f"and {len(weakest) - _MAX_CLASS_LINES} more, which --json and --report list")
    lines.append(f"The balanced accuracy, which is their mean, is {main.facts['balanced_accuracy']:.1f}%.")
    if confused := _most_confused(main.confusion):
        lines += ["", f"Most confused: {confused}"]
    return lines
