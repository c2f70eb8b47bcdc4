"""The results of verify, as records."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from acoustic_plda.api.calls import report
from acoustic_plda.corpora.manifest import labels_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import UsageError
from acoustic_plda.public import public
from acoustic_plda.store.trials import Trials
from acoustic_plda.tasks.verify import Verifier


@public
class TrialRow(NamedTuple):
    """``target`` is None where the truth is not known, and ``accept`` where no threshold applies."""

    enroll: str
    test: str
    score: float
    target: bool | None
    accept: bool | None
    warning: str = ""


def _as_flag(value: int) -> bool | None:
    return None if value < 0 else bool(value)


def trial_rows(verifier: Verifier, data: Dataset, pairs: Iterable[tuple[object, object]] | None) -> list[TrialRow]:
    """Those of every pair, or of the ``pairs``. There, the id of an input may stand for a class of that one."""
    if pairs is None:
        (blocks, tests, missing, cells), warnings = verifier.every_pair(data)
    elif listed := [(str(enrolled), str(test)) for enrolled, test in pairs]:
        trials = Trials.of([pair[0] for pair in listed], [pair[1] for pair in listed], np.full(len(listed), -1))
        (blocks, tests, missing, cells), warnings = verifier.listed(data, trials)
    else:
        return []
    if missing:
        name = next(iter(missing))
        raise UsageError(f"a trial names {name!r}, which is no class or usable input; ids are like {data.rows.id[0]!r}")
    label_of = dict(zip(data.rows.id.tolist(), data.rows.label, strict=True))
    truth_of, found = label_of | {name: name for name in verifier.scorer.model.classes}, []
    for trials, (scores, accept) in blocks:
        for first, second, score, flag in zip(
            trials.enroll, trials.test, scores.tolist(), accept.tolist(), strict=True
        ):
            enrolled, test = trials.enroll_names[first], trials.test_names[second]
            truth, label = truth_of.get(enrolled), label_of[test]
            found.append(
                TrialRow(
                    enrolled,
                    test,
                    score,
                    truth in labels_in(label) if truth and label else None,
                    _as_flag(flag),
                    cells.get(test, ""),
                )
            )
    report(tests, warnings)
    return found
