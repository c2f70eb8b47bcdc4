"""Score trials: pairs of an enrolled class, or recording, and a test input."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array, order_by_id, slices, subsample
from acoustic_plda.corpora.manifest import Manifest, indices_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_distinct_ids
from acoustic_plda.errors import DataError, Outcome, UsageError, counted
from acoustic_plda.features.quality import is_narrow
from acoustic_plda.levels import Scorable
from acoustic_plda.models.calibration import Calibration, cohort_moments
from acoustic_plda.models.classifier import Classifier, Criterion, ScoreKind
from acoustic_plda.models.engine import Engine
from acoustic_plda.store.trials import Trials
from acoustic_plda.system.embed import Embedded, Options
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.enroll import with_enrolled
from acoustic_plda.tasks.membership import settled, with_records_of, without_traces
from acoustic_plda.tasks.scorer import EmbeddedData, Scorer, WarningCount, embed_all

_SCORES_AT_ONCE = 2**21
_TRIALS_AT_ONCE = 2**19
_MIN_COHORT = 10  # inputs
_MAX_COHORT = 5000
_MAX_NAMED = 20  # of the inputs that are left out of a cohort
_MIN_TESTS_AT_ONCE = 64
_TESTS_AT_ONCE = 512


class Cohort(NamedTuple):
    """Inputs of other classes. A score is normalised by the ``top`` that its class, and its test, get against them."""

    batch: Scorable
    top: int


class TrialScores(NamedTuple):
    """Both are (trials,). ``accept`` is 1, 0, or -1 where no threshold applies."""

    scores: Array
    accept: Array


class _Moments(NamedTuple):
    """The mean and the deviation of the best cohort scores, for each class or for each test."""

    means: Array
    deviations: Array

    def standardise(self, scores: Array, indices: Array) -> Array:
        return (scores - self.means[indices]) / self.deviations[indices]


@dataclass(frozen=True, kw_only=True)
class PairScorer:
    """Scores pairs of one of the classifier's classes and one of the ``tests``.

    With a ``cohort`` the scores are normalised adaptively (AS-norm). Otherwise any ``calibration`` is applied, unless
    they are to be ``raw``. A ``threshold`` on the resulting scores takes the place of the calibration's own.
    """

    classifier: Classifier[Scorable]
    criterion: Criterion
    tests: Scorable
    test_is_narrow: Array
    engine: Engine
    calibration: Calibration | None = None
    raw: bool = False
    threshold: float | None = None
    cohort: Cohort | None = None

    def score(self, class_ids: Array, test_indices: Array) -> TrialScores:
        """Score the trials that pair these (trials,) classes with these (trials,) tests."""
        scores = raw_scores = self._raw_scores(class_ids, test_indices)
        if self.cohort:
            of_classes, of_tests = self._cohort_moments
            scores = 0.5 * (of_classes.standardise(scores, class_ids) + of_tests.standardise(scores, test_indices))
        elif self.calibration and not self.raw:
            scores = self.calibration.log_likelihood_ratios(scores)
        if self.threshold is not None:
            return TrialScores(scores, (scores >= self.threshold).astype(np.int8))
        if self.cohort or not self.calibration or self.calibration.trial_threshold is None:
            return TrialScores(scores, np.full(len(scores), -1, np.int8))
        suits = self.calibration.suits_band(self.test_is_narrow)[test_indices]
        return TrialScores(scores, np.where(suits, raw_scores >= self.calibration.trial_threshold, -1).astype(np.int8))

    def _raw_scores(self, class_ids: Array, test_indices: Array) -> Array:
        """Score trials in blocks of neighbouring tests, whose scores against all the classes would fit in memory."""
        n_classes = self.classifier.n_classes
        block_size = int(np.clip(_SCORES_AT_ONCE // max(n_classes, 1), _MIN_TESTS_AT_ONCE, _TESTS_AT_ONCE))
        block_of_trial = test_indices // block_size
        by_block = np.split(order_by_id(block_of_trial), np.cumsum(np.bincount(block_of_trial)))
        groups = [trials for trials in by_block if len(trials)]

        def score_group(trials: Array) -> Array:
            rows = test_indices[trials]
            tests = self.tests[rows.min() : rows.max() + 1]
            return self.classifier.score_trials(tests, rows - rows.min(), class_ids[trials], self.criterion)

        scores = np.empty(len(class_ids))
        for trials, group_scores in zip(groups, self.engine.map(score_group, groups, "verify"), strict=True):
            scores[trials] = group_scores
        return scores

    @cached_property
    def _cohort_moments(self) -> tuple[_Moments, _Moments]:
        """The moments of the best cohort scores of each class, and those of each test."""
        assert self.cohort is not None
        cohort, top = self.cohort
        cohort_as_classes = self.classifier.without_classes().enroll_each(cohort)

        def class_scores(class_ids: slice) -> Array:
            chosen = self.classifier.select(np.arange(class_ids.start, class_ids.stop))
            return chosen.score(cohort, self.criterion).T

        def test_scores(rows: slice) -> Array:
            return cohort_as_classes.score(self.tests[rows], self.criterion)

        def moments(scores_of: Callable[[slice], Array], count: int) -> _Moments:
            runs = list(slices(count, _TESTS_AT_ONCE))
            means, deviations = zip(
                *self.engine.map(lambda run: cohort_moments(scores_of(run), top), runs), strict=True
            )
            return _Moments(np.concatenate(means), np.concatenate(deviations))

        return moments(class_scores, self.classifier.n_classes), moments(test_scores, len(self.tests))


class Verified(NamedTuple):
    """``blocks`` of trials with their scores, made as they are taken; and the test ``inputs``, with their statuses.

    ``missing`` gives the reason for each listed name that no class or usable input has. Its trials score NaN.
    ``warnings`` has the cell of each test that has one, by its id.
    """

    blocks: Iterator[tuple[Trials, TrialScores]]
    inputs: Manifest
    missing: dict[str, str]
    warnings: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Verifier:
    """The choices for some trials. ``raw`` and ``threshold`` are those of PairScorer.

    ``enrolled`` is the data whose classes have taken the place of the model's, if any.
    """

    scorer: Scorer
    engine: Engine
    options: Options
    raw: bool = False
    threshold: float | None = None
    cohort: Cohort | None = None
    enrolled: EmbeddedData | None = None

    def __post_init__(self) -> None:
        criteria = self.scorer.criteria
        if len(criteria) > 1 or criteria[0].kind not in (ScoreKind.RATIO, ScoreKind.SIMILARITY):
            raise UsageError(
                f"{', '.join(criterion.name for criterion in criteria)} of {self.scorer.model.get_classifier().name} "
                "is not one likelihood ratio, which verification needs; use a PLDA model, with --criterion OrdinCond"
            )
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise UsageError(f"--threshold is {self.threshold}; give a score, such as 0")

    @property
    def calibration(self) -> Calibration | None:
        return self.scorer.model.calibration_of(self.scorer.criteria[0])

    @property
    def uses_models_threshold(self) -> bool:
        has_threshold = self.calibration is not None and self.calibration.trial_threshold is not None
        return has_threshold and self.threshold is None and self.cohort is None

    def with_only_enrolled(self, data: Dataset) -> Outcome[Self]:
        """Put the data's classes in the place of the model's. An input without a label is a class of its own."""
        given = self.scorer.embed_all(with_distinct_ids(data, self.scorer.model.steps), self.engine, self.options)
        labels = np.where(given.rows.label == "", given.rows.id, given.rows.label)
        without_classes = without_traces(self.scorer.model.with_only(()))  # nor any record of the earlier ones' inputs
        model = with_enrolled(without_classes, given.batch, labels)
        threshold_warnings: list[str] = []
        if (given.rows.label != "").all():  # or two of them may be of one class
            # Record what the new classes' audio is like, and move the warnings' limits and the thresholds to suit.
            model = with_records_of(model, given.batch, labels, given.measures)
            model, threshold_warnings = settled(model)
        verifier = replace(self, scorer=replace(self.scorer, model=model), enrolled=given)
        return Outcome(verifier, given.warnings + threshold_warnings)

    def with_cohort(self, data: Dataset, top: int) -> Outcome[Self]:
        """Embed a cohort, against whose ``top`` best scores every trial is then normalised."""
        data = data.originals()
        given = self._embed(data[subsample(len(data), _MAX_COHORT)])
        if len(given.rows) < _MIN_COHORT:
            raise DataError(
                f"the cohort {data.source} has {counted(len(given.rows), 'usable inputs')}; give at least {_MIN_COHORT}"
            )
        failed = given.failed[:_MAX_NAMED]
        left_out = [
            f"{name} is left out of the cohort: {why}" for name, why in zip(failed.id, failed.status, strict=True)
        ]
        return Outcome(replace(self, cohort=Cohort(given.batch, top)), given.warnings + left_out)

    def every_pair(self, data: Dataset) -> Outcome[Verified]:
        """Score each input against each class. The inputs' ids must differ."""
        self.scorer.require_classes()
        tests = self._embed(data).require_usable()
        class_names = self.scorer.model.classes
        pairs = self._pair_scorer(self.scorer.model.get_classifier(), tests)
        n_classes = len(class_names)

        def blocks() -> Iterator[tuple[Trials, TrialScores]]:
            for run in slices(len(tests.rows), max(1, _TRIALS_AT_ONCE // n_classes)):
                rows = tests.rows[run]
                test_indices, class_ids = np.divmod(np.arange(len(rows) * n_classes), n_classes)
                target = np.where((rows.label == "")[:, None], -1, rows.has_label(class_names)).ravel()
                trials = Trials(
                    enroll_names=class_names,
                    test_names=rows.id.tolist(),
                    enroll=class_ids,
                    test=test_indices,
                    target=target,
                )
                yield trials, pairs.score(class_ids, run.start + test_indices)

        return self._outcome(blocks(), tests, missing={})

    def listed(self, data: Dataset, trials: Trials) -> Outcome[Verified]:
        """Score some trials. An enrolment name is a class if there is one, and otherwise the id of an input."""
        model = self.scorer.model
        needed_ids = (set(trials.enroll_names) - set(model.classes)) | set(trials.test_names)
        if set(model.classes).isdisjoint(trials.enroll_names) and model.classes:  # all trials are pairs of recordings
            return replace(self, scorer=replace(self.scorer, model=model.with_only(()))).listed(data, trials)
        tests = self._embed(data[np.array([name in needed_ids for name in data.rows.id])])
        sources = [tests] if self.enrolled is None else [self.enrolled, tests]
        classifier, class_names = _with_recordings_enrolled(model, trials.enroll_names, sources)
        class_of_name = indices_in(class_names, trials.enroll_names)
        test_of_name = indices_in(tests.rows.id.tolist(), trials.test_names)
        failed = Manifest.join([source.failed for source in sources])
        reasons = dict(zip(failed.id, failed.status, strict=True))
        absent = [trials.enroll_names[index] for index in np.flatnonzero(class_of_name < 0).tolist()]
        absent += [trials.test_names[index] for index in np.flatnonzero(test_of_name < 0).tolist()]
        class_ids = class_of_name[trials.enroll]
        test_indices = test_of_name[trials.test]
        usable = (class_ids >= 0) & (test_indices >= 0)
        scored = TrialScores(np.full(len(usable), np.nan), np.full(len(usable), -1, np.int8))
        if usable.any():
            pairs = self._pair_scorer(classifier, tests)
            scored.scores[usable], scored.accept[usable] = pairs.score(class_ids[usable], test_indices[usable])
        missing = {name: reasons.get(name, "not found: no class or input has this name") for name in absent}
        return self._outcome(iter([(trials, scored)]), tests, missing)

    def _embed(self, data: Dataset) -> EmbeddedData:
        return embed_all(self.scorer.model, self.scorer.name, data, self.engine, self.options)

    def _pair_scorer(self, classifier: Classifier[Scorable], tests: EmbeddedData) -> PairScorer:
        return PairScorer(
            classifier=classifier,
            criterion=self.scorer.criteria[0],
            tests=tests.batch,
            test_is_narrow=is_narrow(tests.rows.quality),
            engine=self.engine.local,
            calibration=self.calibration,
            raw=self.raw,
            threshold=self.threshold,
            cohort=self.cohort,
        )

    def _outcome(
        self, blocks: Iterator[tuple[Trials, TrialScores]], tests: EmbeddedData, missing: dict[str, str]
    ) -> Outcome[Verified]:
        """Gather the results, with warnings that are complete once all the blocks have been taken."""
        warnings = list(tests.warnings)
        if self.uses_models_threshold and self.calibration and self.calibration.stale:
            warnings.append(
                "the threshold for trials is stale, since the model has changed; run 'aplda calibrate' again"
            )

        def checked() -> Iterator[tuple[Trials, TrialScores]]:
            n_undecided = 0
            for trials, scored in blocks:
                n_undecided += int(np.count_nonzero(np.isfinite(scored.scores) & (scored.accept < 0)))
                yield trials, scored
            if n_undecided and self.uses_models_threshold:
                warnings.append(
                    f"accept is empty in {counted(n_undecided, 'trials')}, whose audio has another bandwidth than "
                    "that which set the threshold; run 'aplda calibrate' with --strangers from the same kind of line"
                )
            warnings.extend(advice)

        cells = []
        if len(tests.rows):
            cells = self.scorer.warnings(Embedded(tests.rows, tests.batch, tests.measures), self.scorer.criteria[0])
        advice = WarningCount().add(cells).advice(self.scorer.model)
        cells_by_id = {name: cell for name, cell in zip(tests.rows.id.tolist(), cells, strict=True) if cell}
        return Outcome(Verified(checked(), tests.inputs, missing, cells_by_id), warnings)


def _with_recordings_enrolled(
    model: Model, names: Sequence[str], sources: Sequence[EmbeddedData]
) -> tuple[Classifier[Scorable], list[str]]:
    """Enrol a class of one recording for each of the ``names`` that is no class of the model.

    The recording is the one with that id in the first of the ``sources`` that has it. Returns the names of all the
    classes too. A name that was found nowhere is not among them.
    """
    classifier = model.get_classifier()
    class_names = list(model.classes)
    for source in sources:
        wanted = set(names) - set(class_names)
        found = np.flatnonzero([name in wanted for name in source.rows.id])
        if len(found):
            classifier = classifier.enroll_each(source.batch[found])
            class_names += source.rows.id[found].tolist()
    return classifier, class_names
