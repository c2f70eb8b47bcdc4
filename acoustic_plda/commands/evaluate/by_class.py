"""Each class's precision and recall: for events, and for clips with several labels."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.evaluate.scores import ScoreRows
from acoustic_plda.commands.job import Summary
from acoustic_plda.corpora.label_sets import names_in
from acoustic_plda.corpora.manifest import ABSENT
from acoustic_plda.errors import ApldaError, counted
from acoustic_plda.metrics.timelines import Matches
from acoustic_plda.pages.report import Report
from acoustic_plda.store.tables import Table


class Found(NamedTuple):
    """For one class: whether each thing that was found ``is_right``, its probability, and how many there really are."""

    is_right: Array
    probabilities: Array
    n_true: int

    @property
    def matches(self) -> Matches:
        return Matches(int(self.is_right.sum()), self.n_true, len(self.is_right))

    def facts(self) -> dict[str, Any]:
        """Give the class's counts, precision, recall and F1, and the threshold on the probability that is best."""
        matched, n_true, n_found = self.matches
        facts = {"count": n_true, "found": n_found, "f1": round(self.matches.f1, 4)}
        facts |= {"precision": round(matched / max(n_found, 1), 4), "recall": round(matched / max(n_true, 1), 4)}
        if n_found and not np.isnan(self.probabilities).any():
            order = np.argsort(-self.probabilities, kind="stable")
            f1 = 2 * np.cumsum(self.is_right[order]) / (n_true + 1 + np.arange(n_found))
            f1[:-1] *= np.diff(self.probabilities[order]) < 0  # no threshold parts equals
            best = float(self.probabilities[order[f1.argmax()]])
            facts |= {"best_threshold": math.floor(1000 * best) / 1000, "f1_at_best": round(float(f1.max()), 4)}
        return facts


def lines_by_class(facts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Lay out each class's facts as a table for the terminal, with only the columns that some class has."""
    titles = {"count": "true", "precision": "precision", "recall": "recall", "f1": "F1"}
    titles |= {"false_alarms_an_hour": "false/hour", "best_threshold": "best threshold"}
    titles = {key: title for key, title in titles.items() if any(key in of_class for of_class in facts.values())}
    width = max(map(len, ["class", *facts]))

    def line(name: str, cells: Sequence[str]) -> str:
        return name.ljust(width) + "".join(
            cell.rjust(max(len(title), 5) + 2) for cell, title in zip(cells, titles.values(), strict=True)
        )

    def cell(key: str, value: float | None) -> str:
        places = {"count": 0, "false_alarms_an_hour": 1, "best_threshold": 3}.get(key, 2)
        return "" if value is None else f"{value:.{places}f}"

    return [
        line("class", [*titles.values()]),
        *(line(name, [cell(key, of_class.get(key)) for key in titles]) for name, of_class in facts.items()),
    ]


def evaluate_label_sets(table: Table, summary: Summary, report: Report) -> None:
    """Measure the scores of a multi-label model. An input without a label has none of the classes."""
    rows = ScoreRows.of(table)
    is_scored = rows.is_scored | (rows.status == ABSENT)
    rows.count_into(summary)
    classes = set(rows.predicted)
    truths = [names_in(label, classes) for label in rows.label[rows.is_best & is_scored]]
    if not any(truths):
        raise ApldaError(f"{table.path} has no row with both a label and a prediction; score data that has labels")
    present = rows[rows.is_scored & ~np.isnan(rows.score)]
    is_right = np.array(
        [name in names_in(label, classes) for name, label in zip(present.predicted, present.label, strict=True)], bool
    )
    counts = Counter(itertools.chain(*truths))
    found = {
        name: Found(is_right[present.predicted == name], present.probability[present.predicted == name], counts[name])
        for name in sorted({*counts, *present.predicted})
    }
    f1 = Matches(int(is_right.sum()), counts.total(), len(is_right)).f1
    by_class = {name: of_class.facts() for name, of_class in found.items()}
    summary.facts = {"f1": round(f1, 6), "tested": len(truths), "classes": by_class}
    summary.lines = [*lines_by_class(by_class), f"F1 {f1:.3f}, over {counted(len(truths), 'inputs')}"]
    report.result = f"The F1 is {f1:.2f}, over {counted(len(truths), 'inputs')}."
    report.tables["Classes"] = [{"class": name} | facts for name, facts in by_class.items()]
