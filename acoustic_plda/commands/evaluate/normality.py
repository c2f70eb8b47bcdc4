"""Measure the scores of a model of normal sound, as DCASE's task 2 does."""

from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.evaluate.scores import ScoreRows
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.experiments.result import Listing, Result, cut
from acoustic_plda.models.normality import UNUSUAL
from acoustic_plda.store.tables import Table

_MAX_FALSE_ALARMS = 0.1
_NORMAL_LABELS = {"normal", "ok", "good", "healthy", "0"}


def _kinds_of_fault(rows: ScoreRows, is_unusual: Array) -> list[dict[str, Any]]:
    """Measure each label of the unusual inputs against all the normal ones, the weakest first."""
    from sklearn.metrics import roc_auc_score

    kinds = []
    for label in sorted(set(rows.label[is_unusual])):
        is_kind = rows.label == label
        compared = is_kind | ~is_unusual
        recall = float((rows.predicted[is_kind] == UNUSUAL).mean())
        auc = float(roc_auc_score(is_kind[compared], rows.score[compared]))
        kinds.append({"label": label, "count": int(is_kind.sum()), "recall": round(recall, 4), "auc": round(auc, 4)})
    return sorted(kinds, key=lambda kind: (kind["recall"], kind["auc"]))


def _surest(title: str, wrong: ScoreRows, sign: int) -> Listing:
    return cut(title, wrong[np.argsort(sign * wrong.score, kind="stable")].listed("label", "score"))


def evaluate_normality(table: Table) -> Result:
    from sklearn.metrics import roc_auc_score

    every = ScoreRows.of(table)
    rows = every[every.is_scored & (every.label != "")]
    is_unusual = np.array([label.lower() not in _NORMAL_LABELS for label in rows.label], bool)
    if is_unusual.all() or not is_unusual.any():
        raise ApldaError(
            f"{table.path} has the labels {some(sorted(set(rows.label))) or 'of no input'}; "
            "label the normal inputs normal, and the others in any other way"
        )
    is_flagged = rows.predicted == UNUSUAL
    measures = {
        "auc": roc_auc_score(is_unusual, rows.score),
        "partial_auc": roc_auc_score(is_unusual, rows.score, max_fpr=_MAX_FALSE_ALARMS),
        "false_alarm_rate": 100 * is_flagged[~is_unusual].mean(),
        "recall": is_flagged[is_unusual].mean(),
    }
    facts = {name: round(float(value), 4) for name, value in measures.items()} | {"tested": len(is_unusual)}
    flagged = (
        f"{is_flagged[is_unusual].sum()} of {is_unusual.sum()} unusual inputs, "
        f"and {is_flagged[~is_unusual].sum()} of {(~is_unusual).sum()} normal ones"
    )
    kinds = _kinds_of_fault(rows, is_unusual)
    notes = []
    if len(kinds) > 1 and kinds[0]["recall"] < 1:
        notes.append(f"The weakest kind of fault is {kinds[0]['label']}, of which {kinds[0]['recall']:.0%} is flagged.")
    of_auc = "AUC {auc:.3f}, and {partial_auc:.3f} up to 10% false alarms".format(**measures)
    return Result(
        sentence=f"The model flagged {flagged}.",
        figures=facts | {"faults": kinds},
        lines=[of_auc, f"flagged: {flagged}", *notes],
        notes=notes,
        tables=[Listing("Measures", [facts]), Listing("Kinds of fault, the weakest first", kinds)],
        worst_errors=[
            _surest("The faults that were missed, the most normal first", rows[is_unusual & ~is_flagged], 1),
            _surest("The false alarms, the most unusual first", rows[~is_unusual & is_flagged], -1),
        ],
        inputs=int(every.is_best.sum()),
        failures=every.failures(),
    )
