"""The verify command: a log-likelihood ratio for each pair of an enrolled class, or recording, and a test input."""

import json
import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.corpora.manifest import Manifest, numbers_of
from acoustic_plda.errors import DataError, UsageError
from acoustic_plda.models.calibration import cohort_moments
from acoustic_plda.pipeline.chain import Classifier, Model, is_ratio
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.enrolment import (
    NO_CLASSES,
    Prepared,
    each_a_class,
    keeping,
    prepare,
    require_usable,
    with_enrolled,
)
from acoustic_plda.pipeline.inputs import choose_split, open_data
from acoustic_plda.pipeline.job import MAX_NAMED, Job, Summary, table_of, writing
from acoustic_plda.pipeline.scoring import Scorer
from acoustic_plda.store.tables import JSON_SUFFIXES, format_cell, format_rows
from acoustic_plda.store.trials import Trials, read_trials

log = logging.getLogger(__name__)

COLUMNS = ("enroll", "test", "score", "target")
MAX_COHORT = 5000
_SCORES_AT_ONCE = 2**21
_TESTS_AT_ONCE = 512
_LINES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Request:
    """``cohort`` asks for adaptive normalisation by its ``cohort_top`` nearest; ``raw`` for no calibration."""

    data: Sequence[str]
    output: Path | None
    enroll: Sequence[str] = ()
    trials: Path | None = None
    cohort: Sequence[str] = ()
    cohort_top: int = 200
    raw: bool = False
    labels: str = "auto"
    enroll_labels: str = "auto"
    split: str | None = None


def _named(data: Dataset) -> Dataset:
    """Segments that share an id are told apart by their start."""
    data = data[data.rows.copy == 0]
    counts = Counter(data.rows.id.tolist())
    names = [name if counts[name] == 1 else f"{name}@{start:g}" for name, start in data.rows.keys()]  # noqa: SIM118
    names = [unicodedata.normalize("NFC", name) for name in names]  # as trial lists are
    return replace(data, rows=replace(data.rows, id=np.array(names, object)))


class _Pairs:
    """Scores between a classifier's classes and prepared tests, normalised or calibrated."""

    def __init__(
        self, job: Job, scorer: Scorer, request: Request, classifier: Classifier, classes: int, tests: Prepared
    ) -> None:
        self.job, self.classifier, self.classes, self.tests = job, classifier, classes, tests
        self.criterion = scorer.criteria[0]
        self.calibration = None if request.raw else scorer.model.calibration_of(self.criterion)
        self.moments = self._moments(scorer, request) if request.cohort else None

    def _moments(self, scorer: Scorer, request: Request) -> tuple[Array, Array]:
        """Means and deviations against the cohort, (2, classes) and (2, tests)."""
        data = open_data(request.cohort, labels="none")
        data = data[data.rows.copy == 0]
        cohort = prepare(self.job, scorer.model, scorer.name, data[:: -(-len(data.rows) // MAX_COHORT)])
        for name, status in list(zip(cohort.failed.id, cohort.failed.status, strict=True))[:MAX_NAMED]:
            log.warning("%s is left out of the cohort: %s", name, status)
        if len(cohort.rows) < 10:
            raise DataError(f"the cohort {data.source} has {len(cohort.rows)} usable inputs; give at least 10")
        others = each_a_class(self.classifier.select(NO_CLASSES), cohort, np.arange(len(cohort.rows)))

        def of_classes(rows: slice) -> tuple[Array, Array]:
            chosen = self.classifier.select(np.arange(rows.start, rows.stop))
            return cohort_moments(chosen.score(cohort.batch, self.criterion).T, request.cohort_top)

        def of_tests(rows: slice) -> tuple[Array, Array]:
            return cohort_moments(others.score(self.tests.batch[rows], self.criterion), request.cohort_top)

        sides = (of_classes, self.classes), (of_tests, len(self.tests.rows))
        first, second = (
            np.hstack([np.empty((2, 0)), *self.job.workers.local.map(work, list(slices(count, _TESTS_AT_ONCE)))])
            for work, count in sides
        )
        return first, second

    def score(self, classes: Array, tests: Array) -> Array:
        """A score for each pair of a class's number and a test's. Each block of tests meets only its own classes."""
        size = int(np.clip(_SCORES_AT_ONCE // max(self.classes, 1), 64, _TESTS_AT_ONCE))
        blocks = (tests // size).astype(np.min_scalar_type(len(self.tests.rows) // size))  # small types sort by radix
        order = np.argsort(blocks, kind="stable")
        groups = [group for group in np.split(order, np.cumsum(np.bincount(blocks))) if len(group)]

        def work(group: Array) -> Array:
            rows, columns, classifier = tests[group], classes[group], self.classifier
            batch = self.tests.batch[rows.min() : rows.max() + 1]
            if len(group) < self.classes:
                wanted, columns = np.unique(columns, return_inverse=True)
                classifier = classifier.select(wanted)
            return classifier.score(batch, self.criterion)[rows - rows.min(), columns]

        scores = np.empty(len(order))
        for group, values in zip(groups, self.job.workers.local.map(work, groups, "verify"), strict=True):
            scores[group] = values
        if self.moments:
            (class_mean, class_spread), (test_mean, test_spread) = (
                self.moments[0][:, classes],
                self.moments[1][:, tests],
            )
            return 0.5 * ((scores - class_mean) / class_spread + (scores - test_mean) / test_spread)
        return self.calibration.slope * scores + self.calibration.offset if self.calibration else scores


def _lines(suffix: str, trials: Trials, scores: Array) -> Iterator[bytes]:
    """As ``format_rows`` would write them, but escaping each name only once."""
    line, nothing = ("\t" if suffix.lower() == ".tsv" else ",").join(["%s", "%s", "%.6f", "%s\n"]), ""
    quote: Callable[[str], str] = format_cell
    if suffix.lower() in JSON_SUFFIXES:
        line, nothing, quote = '{"enroll": %s, "test": %s, "score": %.6f, "target": %s}\n', "null", json.dumps
    enroll, test = (
        np.array([quote(name) for name in names], object) for names in (trials.enroll_names, trials.test_names)
    )
    words = np.array(["0", "1", nothing], object)
    for rows in slices(len(scores), _LINES_AT_ONCE):
        cells = np.empty((rows.stop - rows.start, 4), object)
        cells[:, 0], cells[:, 1] = enroll[trials.enroll[rows]], test[trials.test[rows]]
        cells[:, 2], cells[:, 3] = scores[rows], words[trials.target[rows]]
        # %.0s takes a missing score and prints nothing.
        layout = np.array([line, line.replace("%.6f", "%.0s" + nothing)], object)[np.isnan(scores[rows]).view(np.int8)]
        yield ("".join(layout) % tuple(cells.ravel().tolist())).encode()


def _every_pair(pairs: _Pairs, model: Model) -> Iterator[tuple[Trials, Array]]:
    rows, count = pairs.tests.rows, len(model.classes)
    labels = numbers_of(rows.label, model.classes)
    for part in slices(len(rows), max(1, _SCORES_AT_ONCE // 4 // count)):
        tests, classes = np.divmod(np.arange(part.start * count, part.stop * count), count)
        target = np.where(rows.label[tests] == "", -1, labels[tests] == classes)
        yield (
            Trials(model.classes, rows.id[part].tolist(), classes, tests - part.start, target),
            pairs.score(classes, tests),
        )


def _listed(
    job: Job, scorer: Scorer, request: Request, data: Dataset, enrolment: Prepared | None, summary: Summary
) -> tuple[Trials, Array]:
    """An enrolment name is a class if there is one, and else the id of a recording in --enroll or in DATA."""
    assert request.trials is not None and scorer.model.classifier is not None
    trials, classifier, names = read_trials(request.trials), scorer.model.classifier, list(scorer.model.classes)
    single = set(trials.enroll_names) - set(names)
    wanted = single | set(trials.test_names)
    tests = prepare(job, scorer.model, scorer.name, data[np.array([name in wanted for name in data.rows.id])])
    sources = [tests] if enrolment is None else [enrolment, tests]
    for source in sources:
        chosen = np.flatnonzero([name in single for name in source.rows.id])
        if len(chosen):
            classifier = each_a_class(classifier, source, chosen, len(names))
            names += source.rows.id[chosen].tolist()
            single -= set(names)
    classes = numbers_of(np.array(trials.enroll_names, object), names)
    rows = numbers_of(np.array(trials.test_names, object), tests.rows.id.tolist())
    usable = (classes[trials.enroll] >= 0) & (rows[trials.test] >= 0)
    failed = Manifest.join([source.failed for source in sources])
    reasons = dict(zip(failed.id, failed.status, strict=True))
    missing = [trials.enroll_names[k] for k in np.flatnonzero(classes < 0).tolist()] + [
        trials.test_names[k] for k in np.flatnonzero(rows < 0).tolist()
    ]
    if not usable.any():
        raise DataError(
            f"no trial of {request.trials} can be scored: {missing[0]!r} is {reasons.get(missing[0], 'not found')}; "
            f"name classes, or ids such as {data.rows.id[0]!r}"
        )
    for name in dict.fromkeys(missing):
        summary.fail(name, reasons.get(name, "not found: no class or input has this name"))
    summary.inputs += len(usable)
    summary.failed += int((~usable).sum()) - len(set(missing))  # trials are counted, not their names
    scores = np.full(len(usable), np.nan)
    pairs = _Pairs(job, scorer, request, classifier, len(names), tests)
    scores[usable] = pairs.score(classes[trials.enroll[usable]], rows[trials.test[usable]])
    return trials, scores


def verify(job: Job, scorer: Scorer, request: Request) -> Summary:
    if len(scorer.criteria) > 1 or not is_ratio(scorer.criteria[0]):
        raise UsageError(
            f"{', '.join(scorer.criteria)} is not one likelihood ratio; use PLDA, with --criterion OrdinCond"
        )
    summary, output = Summary(facts={"model": scorer.fingerprint, "trials": 0}), request.output
    inputs = [scorer.name, *request.data, *request.enroll, *request.cohort, str(request.trials or "")]
    with job.claim(output, inputs, table_of(COLUMNS)):
        enrolment = None
        if request.enroll:
            data = _named(choose_split(open_data(request.enroll, labels=request.enroll_labels), None, "train"))
            enrolment = require_usable(prepare(job, scorer.model, scorer.name, data), data.source)
            summary.count(enrolment.rows, enrolment.failed)
            labels = np.where(enrolment.rows.label == "", enrolment.rows.id, enrolment.rows.label)
            scorer = replace(scorer, model=with_enrolled(keeping(scorer.model, ()), enrolment, labels))
        model = scorer.model
        assert model.classifier is not None
        data = open_data(request.data, labels=request.labels, classes=model.classes)
        data = _named(choose_split(data, request.split, "all" if request.trials else "test"))
        results: Iterator[tuple[Trials, Array]]
        if request.trials:
            results = iter([_listed(job, scorer, request, data, enrolment, summary)])
        else:
            scorer.require_classes()
            tests = require_usable(prepare(job, model, scorer.name, data), data.source)
            summary.count(tests.rows, tests.failed)
            results = _every_pair(_Pairs(job, scorer, request, model.classifier, len(model.classes), tests), model)
        suffix = output.suffix if output else ".csv"
        with writing(output) as file:
            file.write(format_rows(suffix, COLUMNS, [], header=True))
            for trials, scores in results:
                file.writelines(_lines(suffix, trials, scores))
                summary.facts["trials"] += int(np.isfinite(scores).sum())
    summary.lines.append(f"{output or 'stdout'}: {summary.facts['trials']} trials scored")
    return summary
