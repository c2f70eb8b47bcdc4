"""The score command, from files to a table."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from acoustic_plda.corpora.manifest import OK, UNKNOWN
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.frontend.decode import PASSING
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.incremental import require_audio, update_scores
from acoustic_plda.pipeline.inputs import choose_split, open_data
from acoustic_plda.pipeline.job import Job, Summary, table_of, writing
from acoustic_plda.pipeline.scoring import COLUMNS, Row, Scorer, Tally
from acoustic_plda.pipeline.timeline import audacity_labels
from acoustic_plda.store.tables import format_rows

log = logging.getLogger(__name__)


def _note_threshold(scorer: Scorer) -> None:
    fitted = scorer.model.calibration
    if not fitted or fitted.threshold is None:
        log.info("this model cannot tell a stranger from its classes; 'aplda calibrate' lets it answer unknown")
    elif fitted.stale:
        log.warning("the threshold for unknown inputs is stale, since the classes have changed; run 'aplda calibrate'")
    elif list(scorer.criteria) != [fitted.criterion]:
        log.warning("only %s is calibrated, so no other criterion can answer unknown", fitted.criterion)


def _write_all(
    job: Job, scorer: Scorer, data: Dataset, output: Path | None, audacity: Path | None, summary: Summary, tally: Tally
) -> None:
    suffix, readable = output.suffix if output else ".csv", False
    best: list[Row] = []
    results = scorer.run(data, job.workers, job.options)
    with writing(output) as file:
        file.write(format_rows(suffix, COLUMNS, [], header=True))
        for rows, table in results:
            file.write(format_rows(suffix, COLUMNS, table, header=False))
            summary.count(rows)
            tally.add(table)
            readable = readable or not all(status.startswith(PASSING) for status in rows.status)
            best += [row for row in table if row[3:5] == (scorer.criteria[0], 1)] if audacity else []
        if not readable:
            raise ApldaError(
                f"none of the {summary.inputs} inputs can be read; check the paths, and that their disk is mounted"
            )
    if audacity:
        with writing(audacity) as file:
            names = [{OK: row[5], UNKNOWN: UNKNOWN}.get(row[9], "") for row in best]
            file.write(audacity_labels(sorted((row[1], row[2], name) for row, name in zip(best, names, strict=True))))


def score(
    job: Job,
    scorer: Scorer,
    data: Sequence[str],
    output: Path | None,
    *,
    labels: str = "auto",
    split: str | None = None,
    audacity: Path | None = None,
) -> Summary:
    if job.incremental and (output is None or audacity):
        raise UsageError("--incremental keeps one table up to date; give -o, and no --audacity")
    if audacity and output and audacity.resolve() == output.resolve():
        raise UsageError(f"{output} is named for both the table and the labels; give each its own file")
    scorer.require_classes()
    summary, tally = (
        Summary(facts={"output": output and str(output), "model": scorer.fingerprint}),
        Tally(frozenset(scorer.model.classes)),
    )
    with ExitStack() as claims:
        claims.enter_context(job.claim(output, [*data, scorer.name, labels], table_of(COLUMNS)))
        claims.enter_context(job.claim(audacity, [*data, scorer.name], lambda _: False))
        dataset = choose_split(open_data(data, labels=labels, classes=scorer.model.classes), split, "test")
        if audacity and (dataset.level != "audio" or len(set(dataset.rows.path)) > 1):
            raise UsageError(f"--audacity labels one recording, and {dataset.source} is not one; give a single file")
        _note_threshold(scorer)
        if job.incremental and output:
            require_audio(dataset)
            update_scores(job, scorer, dataset, output, summary, tally)
        else:
            _write_all(job, scorer, dataset, output, audacity, summary, tally)
    summary.facts["scored"], summary.facts["unknown"] = summary.inputs - summary.failed, tally.unknown
    counts = [f"{summary.facts[name]} {name}" for name in ("unknown", "unchanged") if summary.facts.get(name)]
    summary.lines.append(", ".join([f"{output or 'stdout'}: {summary.facts['scored']} inputs scored", *counts]))
    if tally.strangers:
        summary.lines.append(
            f"{tally.strangers} inputs have labels that are no class of the model, and are left out of the accuracy"
        )
    if tally.scored:
        accuracy = {name: round(100 * tally.correct[name] / count, 2) for name, count in tally.scored.items()}
        summary.facts["accuracy"] = accuracy
        summary.lines.append(f"{'criterion':<16}accuracy")
        summary.lines += [f"{name:<16}{accuracy[name]:7.1f}%  of {count}" for name, count in tally.scored.items()]
    return summary
