"""aplda score: a table with the likeliest classes of each input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from acoustic_plda.audio.decode import UNREADABLE
from acoustic_plda.commands.job import Job, Summary, unreadable_error
from acoustic_plda.commands.outputs import is_table_of, never_ours, require_two_files, writing
from acoustic_plda.corpora.manifest import OK, UNKNOWN
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.errors import UsageError, counted, warn
from acoustic_plda.models.normality import UNUSUAL
from acoustic_plda.spans import Span, joined_windows
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.store.timeline_files import audacity_labels
from acoustic_plda.tasks import score as task
from acoustic_plda.tasks.score import FIRST_COLUMNS, ScoreRow, Tally
from acoustic_plda.tasks.scorer import Scorer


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
    require_two_files(output, audacity, "the table and the labels")
    scorer.require_classes()
    summary = Summary(facts={"output": output and str(output), "model": scorer.fingerprint})
    classifier = scorer.model.get_classifier()
    has_one_right_answer = classifier.predicts_labels and not classifier.is_multi_label
    tally = Tally(frozenset(scorer.model.classes), counts_accuracy=has_one_right_answer)
    inputs = [*data, scorer.name, labels]
    with (
        job.claim(output, inputs, is_table_of(FIRST_COLUMNS, ScoreRow._fields)),
        job.claim(audacity, inputs, never_ours),
    ):
        dataset = job.open_data(
            data,
            labels=labels,
            model=scorer.model,
            class_names=scorer.model.classes if classifier.predicts_labels else None,
            allows_empty_folders=job.continues(output),
        )
        dataset = choose_split(dataset, split, "test")
        if audacity and not _is_one_signal(with_a_row_for_each_channel(dataset, scorer.model.steps)):
            raise UsageError(
                f"--audacity labels one recording, and {dataset.source} is not one; give a single file and channel"
            )
        if job.incremental and output:
            from acoustic_plda.commands.incremental.scores import update_scores
            from acoustic_plda.commands.incremental.update import require_audio

            require_audio(dataset)
            update_scores(job, scorer, dataset, output, summary, tally)
        else:
            _write_all(job, scorer, dataset, output, audacity, summary, tally)
    _summarise(summary, tally, output)
    return summary


def _is_one_signal(data: Dataset) -> bool:
    return data.is_audio and len(set(zip(data.rows.path, data.rows.channel, strict=True))) == 1


def _as_span(row: ScoreRow) -> Span:
    """Turn a window's row into a span. One that failed, or was silent, has no name and so leaves a gap."""
    return Span(row.start, row.end, {OK: row.predicted, UNKNOWN: UNKNOWN}.get(row.status, ""))


def _write_all(
    job: Job, scorer: Scorer, data: Dataset, output: Path | None, audacity: Path | None, summary: Summary, tally: Tally
) -> None:
    writer = TableWriter(output.suffix if output else ".csv", ScoreRow._fields)
    results, warnings = task.score(scorer, data, job.workers, job.options, tally)
    spans: list[Span] = []

    def lines() -> Iterator[bytes]:
        any_readable = False
        for rows, table in results:
            yield writer.rows(table)
            summary.count(rows)
            any_readable = any_readable or any(not status.startswith(UNREADABLE) for status in rows.status)
            if audacity:
                spans.extend(
                    _as_span(row) for row in table if row.rank == 1 and row.criterion == scorer.criteria[0].name
                )
        if summary.inputs and not any_readable:  # raised within the writing, so that an earlier table stays
            raise unreadable_error(summary.inputs)

    with writing(output) as file:
        file.writelines(writer.framed(lines()))
    warn(warnings)
    if audacity:
        with writing(audacity) as file:
            file.write(audacity_labels(span for span in joined_windows(spans) if span.name and span.start < span.end))


def _summarise(summary: Summary, tally: Tally, output: Path | None) -> None:
    facts = summary.facts
    facts |= {"scored": summary.inputs - summary.failed, "unknown": tally.n_unknown}
    facts |= {"warned": tally.warned.n_warned, "warned_of": dict(tally.warned.warnings.most_common())}
    if not tally.counts_accuracy and tally.predicted[UNUSUAL]:
        facts[UNUSUAL] = tally.predicted[UNUSUAL]
    others = [f"{facts[name]} {name}" for name in ("unusual", "unknown", "warned", "unchanged") if facts.get(name)]
    summary.lines.insert(0, ", ".join([f"{output or 'stdout'}: {counted(facts['scored'], 'inputs')} scored", *others]))
    if tally.n_strangers:
        summary.lines.append(
            f"{counted(tally.n_strangers, 'inputs are')} of no class of the model, and left out of the accuracy"
        )
    if tally.scored:
        accuracy = {name: 100 * tally.correct[name] / count for name, count in tally.scored.items()}
        facts["accuracy"] = {name: round(percent, 2) for name, percent in accuracy.items()}
        summary.lines.append(f"{'criterion':<16}accuracy")
        summary.lines += [f"{name:<16}{accuracy[name]:7.1f}%  of {count}" for name, count in tally.scored.items()]
