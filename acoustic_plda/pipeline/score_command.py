"""The score command, from files to a table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from acoustic_plda.corpora.manifest import OK
from acoustic_plda.errors import ApldaError
from acoustic_plda.pipeline.artifacts import load_model
from acoustic_plda.pipeline.chain import with_cmax
from acoustic_plda.pipeline.inputs import choose_split, open_data
from acoustic_plda.pipeline.job import Job, Summary, table_of, writing
from acoustic_plda.pipeline.scoring import COLUMNS, Row, Scorer
from acoustic_plda.store.tables import format_rows


@dataclass
class Tally:
    """Accuracy by criterion, over the labelled inputs that were scored."""

    scored: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)

    def add(self, table: Iterable[Row]) -> None:
        for _, _, _, criterion, rank, predicted, _, _, label, status, _ in table:
            if rank == 1 and label and status == OK:
                self.scored[criterion] += 1
                self.correct[criterion] += predicted == label

    def report(self, summary: Summary) -> None:
        if self.scored:
            accuracy = {name: round(100 * self.correct[name] / count, 2) for name, count in self.scored.items()}
            summary.facts["accuracy"] = accuracy
            summary.lines.append(f"{'criterion':<12}{'accuracy':>9}")
            summary.lines += [f"{name:<12}{accuracy[name]:8.1f}%  of {count}" for name, count in self.scored.items()]


def open_scorer(path: Path, criteria: Sequence[str], top: int = 1, cmax: int | None = None) -> Scorer:
    model, fingerprint = load_model(path)
    if cmax is not None:
        model = replace(model, classifier=with_cmax(model.classifier, cmax))
    return Scorer(model, fingerprint, str(path), model.choose_criteria(criteria), top)


def score(
    job: Job, scorer: Scorer, data: Sequence[str], output: Path | None, labels: str = "auto", split: str | None = None
) -> Summary:
    summary, tally = Summary(facts={"output": output and str(output), "model": scorer.fingerprint}), Tally()
    suffix = output.suffix if output else ".csv"
    with job.claim(output, [*data, scorer.name], table_of(COLUMNS)):
        dataset = choose_split(open_data(data, labels=labels, classes=scorer.model.classes), split, "test")
        results = scorer.run(dataset, job.workers, job.options)
        with writing(output) as file:
            file.write(format_rows(suffix, COLUMNS, [], header=True))
            for rows, table in results:
                file.write(format_rows(suffix, COLUMNS, table, header=False))
                summary.count(rows)
                tally.add(table)
            if summary.failed == summary.inputs and output and output.exists():
                raise ApldaError(f"none of the {summary.inputs} inputs can be scored; {output} is left as it was")
    summary.lines.append(f"{output or 'stdout'}: {summary.inputs - summary.failed} inputs scored")
    tally.report(summary)
    return summary
