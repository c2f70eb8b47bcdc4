"""What a system did on a recipe's test inputs: its measures under the bootstrap, and its table of scores."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.folders import sessions_of
from acoustic_plda.corpora.manifest import OK, Manifest, index_names, indices_in
from acoustic_plda.experiments.recipe import Protocol
from acoustic_plda.metrics.bootstrap import Estimate, Groups, groups_of_inputs, mean_of
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.metrics.resampled_trials import ResampledTrials


@dataclass(frozen=True)
class TestSet:
    """A corpus's original ``rows``, their ``sessions``, and the unit of the ``groups`` that each is drawn with.

    All the points of a recipe share it, and so any two of them are paired.
    """

    rows: Manifest
    sessions: Array
    groups: Groups
    units: Array

    @classmethod
    def of(cls, rows: Manifest, protocols: Collection[Protocol]) -> Self:
        rows_per_file = Counter(rows.path.tolist())
        files = [path if rows_per_file[path] > 1 else "" for path in rows.path]
        sessions = np.array([session or file for session, file in zip(sessions_of(rows), files, strict=True)], object)
        is_tested = np.ones(len(rows), bool)
        if all(protocol.is_by_splits for protocol in protocols):
            is_tested = np.isin(rows.split, [name for protocol in protocols for name in protocol.test])
        tested = rows[is_tested]
        groups, names = groups_of_inputs(tested.id, tested.start, sessions[is_tested])
        units = np.zeros(len(rows), int)
        units[is_tested] = groups.units_of(names)
        return cls(rows, sessions, groups, units)

    def by_speakers(self, enrolled: Array, tested: Array) -> Self:
        """Draw the speakers of some trials instead. Both arrays are (trials,), and hold indices of rows."""
        is_usable = self.rows.ok[tested]
        labels = self.rows.label
        groups = Groups.of_speakers(labels[np.unique(enrolled[is_usable])], labels[tested[is_usable]])
        is_drawn = np.isin(labels, groups.names)
        units = np.zeros(len(labels), int)
        units[is_drawn] = groups.units_of(labels[is_drawn])
        return replace(self, groups=groups, units=units)


class Classified(NamedTuple):
    """One run's ``scores``, (inputs, classes), for the test set's rows at the indices ``tested``.

    Scores that are ``comparable`` between inputs have an EER.
    """

    classes: Sequence[str]
    labels: Array
    tested: Array
    scores: Array
    comparable: bool

    @property
    def predicted(self) -> Array:
        return np.array(self.classes, object)[self.scores.argmax(axis=1)]

    def eer(self, test_set: TestSet) -> Estimate:
        """Take every pair of class and input for a trial. The classes are given, so only the inputs are drawn."""
        is_target = indices_in(self.classes, self.labels)[:, None] == np.arange(len(self.classes))
        units = test_set.units[self.tested].repeat(len(self.classes))
        return ResampledTrials(test_set.groups, self.scores.ravel(), is_target.ravel(), (units, units)).eer()


class Verified(NamedTuple):
    """One run's trials, with their ``scores``. ``tested`` and ``enrolled`` are indices of the test set's rows.

    If whole classes were enrolled, ``enrolled`` has some row of each, and it is ``by_class``.
    """

    enrolled: Array
    tested: Array
    scores: Array
    is_target: Array
    by_class: bool

    def resampled(self, test_set: TestSet) -> ResampledTrials:
        units = test_set.units[self.enrolled], test_set.units[self.tested]
        return ResampledTrials(test_set.groups, self.scores, self.is_target, units)


def confusion_of(runs: Sequence[Classified]) -> Confusion:
    return Confusion.of(np.concatenate([run.labels for run in runs]), np.concatenate([run.predicted for run in runs]))


def measures_of_classes(
    runs: Sequence[Classified], test_set: TestSet
) -> tuple[dict[str, Estimate], list[dict[str, Any]]]:
    """Measure all the runs together and each alone, in shares. Runs have their own models, so EERs are averaged."""
    labels = np.concatenate([run.labels for run in runs])
    is_right = labels == np.concatenate([run.predicted for run in runs])
    units = test_set.units[np.concatenate([run.tested for run in runs])]
    estimates = {
        "accuracy": test_set.groups.ratio(units, is_right, np.ones(len(units))),
        "balanced_accuracy": test_set.groups.mean_of_ratios(units, index_names(labels)[1], is_right),
    }
    by_run: list[dict[str, Any]] = []
    for run in runs:
        confusion = confusion_of([run])
        by_run.append({"accuracy": confusion.accuracy / 100, "balanced_accuracy": confusion.balanced_accuracy / 100})
    if runs[0].comparable:
        eers = [run.eer(test_set) for run in runs]
        estimates["eer"] = mean_of(eers)
        by_run = [measures | {"eer": eer.value} for measures, eer in zip(by_run, eers, strict=True)]
    return estimates, by_run


def measures_of_trials(trials: ResampledTrials, prior: float) -> dict[str, Estimate]:
    return {"eer": trials.eer(), "min_dcf": trials.min_dcf(prior), "min_cllr": trials.min_cllr()}


def table_of_classes(runs: Sequence[Classified], criterion: str, test_set: TestSet) -> Iterator[Sequence[Any]]:
    """Give a header, and a row for each input with its best class, which evaluate reads as it does those of score."""
    yield "id", "start", "end", "criterion", "predicted", "score", "label", "status", "session", "run"
    for number, run in enumerate(runs, 1):
        rows = test_set.rows[run.tested]
        best = run.scores.max(axis=1).tolist()
        for place, predicted in enumerate(run.predicted):
            span = float(rows.start[place]), float(rows.end[place])
            session = test_set.sessions[run.tested[place]]
            yield rows.id[place], *span, criterion, predicted, best[place], run.labels[place], OK, session, number


def table_of_trials(run: Verified, test_set: TestSet) -> Iterator[Sequence[Any]]:
    """Give a header, and a row for each trial, which evaluate reads as it does those of verify."""
    yield "enroll", "test", "score", "target", "score_kind", "enroll_label", "test_label"
    ids = np.array(test_set.rows.distinct_ids(), object)
    labels = test_set.rows.label
    enrolled = (labels if run.by_class else ids)[run.enrolled]
    kinds = ["uncalibrated"] * len(enrolled)
    columns = enrolled, ids[run.tested], run.scores.tolist(), run.is_target.astype(int).tolist(), kinds
    yield from zip(*columns, labels[run.enrolled], labels[run.tested], strict=True)
