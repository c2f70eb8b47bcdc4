"""The protocol of trials: which pairs are tried, and their scores."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest, index_names, indices_in
from acoustic_plda.errors import ApldaError, DataError, counted, some
from acoustic_plda.experiments.outcomes import TestSet, Verified
from acoustic_plda.experiments.recipe import Protocol
from acoustic_plda.models.classifier import Criterion, ScoreKind
from acoustic_plda.models.engine import Engine
from acoustic_plda.store.trials import read_trials
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.enroll import with_enrolled
from acoustic_plda.tasks.membership import without_traces
from acoustic_plda.tasks.scorer import EmbeddedData
from acoustic_plda.tasks.verify import PairScorer

log = logging.getLogger(__name__)

_MAX_PAIRED_INPUTS = 5000
_MAX_OF_A_KIND = 250_000  # of the pairs that are targets, and of the others


class TrialList(NamedTuple):
    """All are (trials,). ``enrolled`` and ``tested`` are indices of the test set's rows, as in Verified."""

    enrolled: Array
    tested: Array
    is_target: Array


class Side(NamedTuple):
    """Some embedded ``data``, whose usable inputs are the test set's rows at these ``indices``."""

    data: EmbeddedData
    indices: Array


def _first_of_each_class(rows: Manifest, splits: tuple[str, ...]) -> Array:
    members = np.flatnonzero(np.isin(rows.split, splits))
    return members[np.unique(rows.label[members], return_index=True)[1]]


def _every_pair(test_set: TestSet, tested: Array) -> TrialList:
    """Pair the test inputs with each other, but not within one session, where a match is too easy."""
    if len(tested) > _MAX_PAIRED_INPUTS:
        raise ApldaError(
            f"the test has {len(tested)} inputs, and at most {_MAX_PAIRED_INPUTS} can be paired with each other; "
            "name a list of trials as protocol.trials"
        )
    first, second = (tested[side] for side in np.triu_indices(len(tested), 1))
    class_ids = index_names(test_set.rows.label)[1]
    session_ids = index_names(test_set.sessions)[1]
    is_target = class_ids[first] == class_ids[second]
    is_kept = ~is_target | (session_ids[first] != session_ids[second]) | (test_set.sessions == "")[first]
    if is_target.any() and not (is_target & is_kept).any():
        log.warning("every target trial lies within one session, so the results are optimistic")
        is_kept[:] = True
    random = np.random.default_rng(0)
    samples = [random.permutation(np.flatnonzero(is_kept & kind))[:_MAX_OF_A_KIND] for kind in (is_target, ~is_target)]
    chosen = np.sort(np.concatenate(samples))
    return TrialList(first[chosen], second[chosen], is_target[chosen])


def _listed(path: Path, rows: Manifest, tested: Array, class_rows: Array | None) -> TrialList:
    """Read a list that names test inputs, and on its other side either those too or the enrolled classes."""
    row_of_id = {rows.id[row].removeprefix(f"{rows.split[row]}/"): row for row in tested.tolist()}
    row_of_id |= {rows.id[row]: row for row in tested.tolist()}
    enrollable = row_of_id if class_rows is None else {rows.label[row]: row for row in class_rows.tolist()}
    trials = read_trials(path, known={*row_of_id, *enrollable})
    unknown = [name for name in trials.enroll_names if name not in enrollable]
    unknown += [name for name in trials.test_names if name not in row_of_id]
    if unknown:
        raise ApldaError(
            f"{path} has {counted(len(unknown), 'names')} that the data lacks, such as {some(unknown, 3)}; "
            f"name trials as in '{next(iter(enrollable))} {next(iter(row_of_id))}'"
        )
    first = np.array([enrollable[name] for name in trials.enroll_names])[trials.enroll]
    second = np.array([row_of_id[name] for name in trials.test_names])[trials.test]
    return TrialList(
        first, second, np.where(trials.target < 0, rows.label[first] == rows.label[second], trials.target == 1)
    )


def list_trials(test_set: TestSet, protocol: Protocol, data: Path) -> TrialList:
    """Give the protocol's own list; or else every enrolled class, or every test input, against every test input."""
    rows = test_set.rows
    tested = np.flatnonzero(np.isin(rows.split, protocol.test))
    class_rows = _first_of_each_class(rows, protocol.enroll) if protocol.enroll else None
    if class_rows is not None and not len(class_rows):
        raise ApldaError(f"the data has no split {some(protocol.enroll)} to enrol; add it, or change protocol.enroll")
    if protocol.trials:
        return _listed((data if data.is_dir() else data.parent) / protocol.trials, rows, tested, class_rows)
    if class_rows is None:
        return _every_pair(test_set, tested)
    first = np.tile(class_rows, len(tested))
    second = tested.repeat(len(class_rows))
    return TrialList(first, second, rows.label[first] == rows.label[second])


def score_trials(
    model: Model,
    criterion: Criterion,
    trials: TrialList,
    labels: Array,
    test: Side,
    enrolment: Side | None,
    engine: Engine,
) -> Verified:
    """Score the trials whose inputs are usable. ``labels`` are the test set's. The training classes play no part."""
    classifier = model.get_classifier()
    if classifier.why_not_enrol or criterion.kind not in (ScoreKind.RATIO, ScoreKind.SIMILARITY):
        raise DataError(f"{criterion.name} of {classifier.name} cannot score trials; use a PLDA or the cosine")
    place_of_row = np.full(len(labels), -1)
    place_of_row[test.indices] = np.arange(len(test.indices))
    if enrolment:
        model = with_enrolled(without_traces(model.with_only(())), enrolment.data.batch, labels[enrolment.indices])
        classifier = model.get_classifier()
        class_ids = indices_in(model.classes, labels)[trials.enrolled]
    else:
        classifier = classifier.without_classes().enroll_each(test.data.batch)
        class_ids = place_of_row[trials.enrolled]
    places = place_of_row[trials.tested]
    usable = (class_ids >= 0) & (places >= 0)
    scorer = PairScorer(
        classifier=classifier,
        criterion=criterion,
        tests=test.data.batch,
        test_is_narrow=np.zeros(len(test.indices), bool),
        engine=engine.local,
    )
    is_target = trials.is_target[usable]
    if is_target.all() or not is_target.any():
        raise DataError(f"{is_target.sum()} of the {len(is_target)} trials are targets, and both kinds are needed")
    scores = scorer.score(class_ids[usable], places[usable]).scores
    return Verified(trials.enrolled[usable], trials.tested[usable], scores, is_target, by_class=enrolment is not None)
