"""aplda verify: a log-likelihood ratio for each pair of an enrolled class, or recording, and a test input."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from acoustic_plda.arrays import slices
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, writing
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_distinct_ids
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.errors import DataError, Outcome, counted, warn
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.models.engine import Engine
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.store.trials import KIND_COLUMN, Trials, read_trials
from acoustic_plda.tasks.scorer import EmbeddedData, Scorer
from acoustic_plda.tasks.verify import TrialScores, Verified, Verifier

COLUMNS = ("enroll", "test", "score", "target")
_LINES_AT_ONCE = 2**15


@dataclass(frozen=True, kw_only=True)
class VerifyArguments:
    """The command's arguments, under the names of its options."""

    data: Sequence[str]
    output: Path | None
    enroll: Sequence[str] = ()
    trials: Path | None = None
    cohort: Sequence[str] = ()
    cohort_top: int = 200
    raw: bool = False
    threshold: float | None = None
    labels: str = "auto"
    enroll_labels: str = "auto"
    split: str | None = None


def verify(job: Job, scorer: Scorer, request: VerifyArguments) -> Summary:
    """Score the listed trials, or else every input against every class, and write the table."""
    verifier = Verifier(
        scorer=scorer, engine=job.workers, options=job.options, raw=request.raw, threshold=request.threshold
    )
    are_cosines = scorer.criteria[0].kind is ScoreKind.SIMILARITY and (request.raw or not verifier.calibration)
    score_kind = "cosine" if are_cosines else None
    if request.cohort:
        score_kind = "normalised"
    summary = Summary(facts={"model": scorer.fingerprint})
    output = request.output
    inputs = [scorer.name, *request.data, *request.enroll, *request.cohort, request.trials]
    with job.claim(output, inputs, is_table_of(COLUMNS, optional=["accept", KIND_COLUMN, "warning"])):
        verifier = _prepared(job, verifier, request, summary)
        model = verifier.scorer.model
        data = job.open_data(request.data, labels=request.labels, model=model, class_names=model.classes)
        data = with_distinct_ids(choose_split(data, request.split, "all" if request.trials else "test"), model.steps)
        if request.trials:
            (blocks, _, _, cells), warnings = _score_listed(job, verifier, request.trials, data, summary)
        else:
            (blocks, tests, _, cells), warnings = verifier.every_pair(data)
            summary.count(tests)
        summary.facts |= _write(output, blocks, cells, score_kind, job.workers)
    warn(warnings)
    summary.lines.append(f"{output or 'stdout'}: {counted(summary.facts['trials'], 'trials')} scored")
    summary.facts["calibrated"] = verifier.uses_models_threshold or request.threshold is not None
    if summary.facts["calibrated"]:
        summary.lines[-1] += f", {summary.facts['accepted']} accepted"
    else:
        remedy = "give --threshold" if request.cohort else "run 'aplda calibrate', or give --threshold"
        summary.lines.append(
            f"The decisions are uncalibrated: with no threshold, the accept column is empty; {remedy}."
        )
    summary.facts["log_likelihood_ratios"] = not score_kind
    if score_kind:
        what = "normalised against the cohort" if request.cohort else "cosines"
        summary.lines.append(f"The scores are {what}, and are not log-likelihood ratios.")
    return summary


def _prepared(job: Job, verifier: Verifier, request: VerifyArguments, summary: Summary) -> Verifier:
    """Give the verifier what --enroll and --cohort name."""
    model = verifier.scorer.model
    if request.enroll:
        data = choose_split(job.open_data(request.enroll, labels=request.enroll_labels, model=model), None, "train")
        verifier, warnings = verifier.with_only_enrolled(data)
        summary.count(cast(EmbeddedData, verifier.enrolled).inputs)
        warn(warnings)
    if request.cohort:
        data = job.open_data(request.cohort, labels="none", model=model)
        verifier, warnings = verifier.with_cohort(data, request.cohort_top)
        warn(warnings)
    return verifier


def _score_listed(job: Job, verifier: Verifier, path: Path, data: Dataset, summary: Summary) -> Outcome[Verified]:
    """Score a file's trials. The summary lists the names that are missing or unusable, and counts their trials."""
    known = {*verifier.scorer.model.classes, *data.rows.id, *(verifier.enrolled.rows.id if verifier.enrolled else ())}
    verified, warnings = verifier.listed(data, read_trials(path, known=known, strict=job.options.strict))
    ((trials, scored),) = verified.blocks
    missing = verified.missing
    n_unscored = int(np.isnan(scored.scores).sum())
    if n_unscored == len(scored.scores):
        name, reason = next(iter(missing.items()))
        raise DataError(
            f"no trial of {path} can be scored: {name!r} is {reason}; name classes, or ids such as {data.rows.id[0]!r}"
        )
    n_failed = summary.failed + n_unscored
    for name, reason in missing.items():
        summary.fail(name, reason)
    summary.inputs = summary.inputs + len(scored.scores)
    summary.failed = n_failed
    job.stop_if_strict(summary)
    return Outcome(verified._replace(blocks=iter([(trials, scored)])), warnings)


def _lines(
    writer: TableWriter,
    trials: Trials,
    scored: TrialScores,
    warnings: dict[str, str],
    score_kind: str | None,
    engine: Engine,
) -> Iterator[bytes]:
    """Format the trials as lines of the table, many at a time."""
    enroll_names = writer.bulk(trials.enroll_names)
    test_names = writer.bulk(trials.test_names)
    of_tests = writer.bulk([warnings.get(name, "") for name in trials.test_names])
    targets = writer.bulk([0, 1, None])  # a value of -1 takes the last

    def lines_of(run: slice) -> bytes:
        cells = {
            "enroll": enroll_names.take(trials.enroll[run], axis=0),
            "test": test_names.take(trials.test[run], axis=0),
            "score": writer.bulk_decimals(scored.scores[run], places=6),
            "target": targets[trials.target[run]],
            "accept": targets[scored.accept[run]],
            "warning": of_tests.take(trials.test[run], axis=0),
        }
        if score_kind:
            cells[KIND_COLUMN] = np.repeat(writer.bulk([score_kind]), run.stop - run.start, axis=0)
        return writer.bulk_lines(cells)

    return engine.map(lines_of, list(slices(len(scored.scores), _LINES_AT_ONCE)))


def _write(
    output: Path | None,
    results: Iterable[tuple[Trials, TrialScores]],
    warnings: dict[str, str],
    score_kind: str | None,
    engine: Engine,
) -> Counter[str]:
    """Write the table, and give the summary's counts. Scores that are not ratios get a column that says so."""
    added_columns = ["accept", KIND_COLUMN, "warning"] if score_kind else ["accept", "warning"]
    writer = TableWriter(output.suffix if output else ".csv", (*COLUMNS, *added_columns))
    counts: Counter[str] = Counter()

    def counted_lines() -> Iterator[bytes]:
        for trials, scored in results:
            yield from _lines(writer, trials, scored, warnings, score_kind, engine.local)
            scores, accept = scored
            is_scored = np.isfinite(scores)
            masks = {"trials": is_scored, "accepted": accept == 1, "undecided": is_scored & (accept < 0)}
            counts.update({name: int(mask.sum()) for name, mask in masks.items()})

    with writing(output) as file:
        file.writelines(writer.framed(counted_lines()))
    return counts
