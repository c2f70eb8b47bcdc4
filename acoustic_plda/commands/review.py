"""aplda review."""

import itertools
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, writing
from acoustic_plda.commands.review_hits import is_table_of_hits, review_hits
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.data.inputs import canonical, choose_split, is_table_of_audio
from acoustic_plda.data.steps import OutsideVectors
from acoustic_plda.errors import UsageError, counted
from acoustic_plda.pages.review import review_page, sheet_of, sheet_of_list
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.tasks.review import LIKELY_WRONG, Suspect, classes_with_one_session, examine
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.training.choice import Choice


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command's arguments, under the names of its options."""

    data: Sequence[str]
    output: Path
    choice: Choice
    model: Path | None = None
    table: Path | None = None
    labels: str = "auto"
    split: str | None = None


def _with_distinct_keys(data: Dataset) -> Dataset:
    """Two annotations may start together."""
    seen, ids = Counter[tuple[str, float]](), []
    for key in data.rows.keys():  # noqa: SIM118
        seen[key] += 1
        ids.append(key[0] if seen[key] == 1 else f"{key[0]} ({seen[key]})")
    return replace(data, rows=replace(data.rows, id=np.array(ids, object)))


def _usage(data: Dataset, request: Request) -> str:
    if data.is_audio:
        return (
            "To train on your corrections, with any options that you gave before: "
            "aplda train system corrected.csv -o model"
        )
    if len(data.steps) == 1 and isinstance(data.steps[0], OutsideVectors):
        return (
            "To train on your corrections: "
            f"aplda train system {shlex.quote(request.data[0])} --labels corrected.csv -o model"
        )
    return "Stored features hold no paths, so the saved list has only ids. To train on corrections, review the audio."


def review(job: Job, request: Request) -> Summary:
    if is_table_of_hits(Path(request.data[0])):
        if request.model or request.table or request.choice != Choice():
            raise UsageError(f"{request.data[0]} holds hits, which are only heard; leave out the other options")
        return review_hits(job, Path(request.data[0]), request.data[1:], request.output)
    output, table, summary = request.output, request.table, Summary()
    if request.model and request.choice != Choice():
        raise UsageError("--model brings its own embedding and settings; leave out -c, --set and --encoder")
    if table and table.resolve() == output.resolve():
        raise UsageError(f"{output} is named for both the page and the table; give each its own file")
    inputs = [*request.data, request.model, request.labels]
    with job.claim_page(output, inputs), job.claim(table, inputs, is_table_of(Suspect._fields)):
        scorer = Scorer.open(request.model, criteria=()) if request.model else None
        model = scorer.model if scorer else None
        whole = job.open_data(request.data, labels=request.labels, model=model, needs_labels=True, keeps_empty=True)
        listing = Path(request.data[0])
        is_own_list = whole.is_audio and len(request.data) == 1 and listing.is_file() and is_table_of_audio(listing)
        sheet = (sheet_of_list(listing, whole.rows) if is_own_list and request.labels == "auto" else None) or sheet_of(
            whole.originals()
        )
        whole = _with_distinct_keys(whole.originals()) if whole.is_annotated else whole
        line_of = {key: line for line, key in enumerate(whole.originals().rows.keys())}
        data = choose_split(whole, request.split, "all")
        if data.is_annotated:  # marks without a label or a length are no clips
            data = data[(data.rows.label != "") & (data.rows.end > data.rows.start)]
        data = canonical(with_a_row_for_each_channel(data, scorer.model.steps) if scorer else data)
        data = data.subset(data.rows.originals)
        with job.workspace(output, data) as workspace:
            examined = examine(data, request.choice, scorer, workspace, job.options)
            keys = examined.rows.keys()  # a row that has become one for each channel has a letter more
            lines = [line_of.get((name, start), line_of.get((name[:-2], start), 0)) for name, start in keys]
            if table:
                writer = TableWriter(table.suffix, Suspect._fields)
                with writing(table) as file:
                    file.writelines(writer.framed([writer.rows(examined.suspects[row] for row in examined.order)]))
            with writing(output) as file:
                file.write(review_page(examined, sheet, lines, data.source, _usage(data, request), job.workers.local))
    summary.count(examined.rows)
    counts = Counter(itertools.chain(*examined.kinds))
    lone = classes_with_one_session(examined.rows)
    summary.facts |= {
        "output": str(output),
        "likely_wrong": counts[LIKELY_WRONG],
        "reasons": dict(counts),
        "one_session": lone,
    }
    summary.lines = [
        f"{output}: {counted(summary.inputs, 'inputs')} reviewed",
        *(f"{count:6}  {reason}" for reason, count in counts.most_common()),
    ]
    summary.lines += [counted(len(lone), "classes have one session")] * bool(lone)
    return summary
