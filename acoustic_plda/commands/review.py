"""aplda review: a page on which to check labels, or to judge hits."""

import itertools
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, require_two_files, writing
from acoustic_plda.commands.review_hits import is_table_of_hits, review_hits
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.data.inputs import Reading, canonical, choose_split, is_table_of_audio
from acoustic_plda.data.steps import OutsideVectors
from acoustic_plda.errors import UsageError, counted
from acoustic_plda.pages.review import Sheet, review_page, sheet_of, sheet_of_list
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.tasks.review import LIKELY_WRONG, Examined, Suspect, classes_with_one_session, examine
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.training.choice import Choice


@dataclass(frozen=True, kw_only=True)
class ReviewArguments:
    """The command's arguments, under the names of its options."""

    data: Sequence[str]
    output: Path
    choice: Choice
    model: Path | None = None
    table: Path | None = None
    labels: str = "auto"
    split: str | None = None


def _with_distinct_keys(data: Dataset) -> Dataset:
    """Add a number to the id of each annotation that starts together with an earlier one."""
    seen = Counter[tuple[str, float]]()
    ids = []
    for key in data.rows.keys():  # noqa: SIM118
        seen[key] += 1
        ids.append(key[0] if seen[key] == 1 else f"{key[0]} ({seen[key]})")
    return replace(data, rows=replace(data.rows, id=np.array(ids, object)))


def _usage(data: Dataset, request: ReviewArguments) -> str:
    """Tell the reader of the page how to train on the corrections."""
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


def _sheet_of(whole: Dataset, request: ReviewArguments) -> Sheet:
    """Give the list that the page saves with its corrections: the user's own, or else one that is made for it."""
    listing = Path(request.data[0])
    is_list = whole.is_audio and len(request.data) == 1 and listing.is_file() and is_table_of_audio(listing)
    column = Reading(labels=request.labels).label_column
    users_sheet = (
        sheet_of_list(listing, whole.rows, column) if is_list and (column or request.labels == "auto") else None
    )
    return users_sheet or sheet_of(whole.originals())


def _clips_of(whole: Dataset, split: str | None, scorer: Scorer | None) -> Dataset:
    """Choose the rows that are reviewed, in canonical order."""
    data = choose_split(whole, split, "all")
    if data.is_annotated:  # marks without a label or a length are no clips
        data = data[(data.rows.label != "") & (data.rows.end > data.rows.start)]
    data = canonical(with_a_row_for_each_channel(data, scorer.model.steps) if scorer else data)
    return data.subset(data.rows.originals)


def _lines_in_sheet(rows: Manifest, whole: Dataset) -> list[int]:
    """Find each row's line of the sheet. A row that has become one for each channel has two characters more."""
    line_of = {key: line for line, key in enumerate(whole.originals().rows.keys())}
    keys = rows.keys()
    return [line_of.get((name, start), line_of.get((name[:-2], start), 0)) for name, start in keys]


def _summary_of(examined: Examined, output: Path) -> Summary:
    summary = Summary()
    summary.count(examined.rows)
    counts = Counter(itertools.chain(*examined.kinds))
    lone_classes = classes_with_one_session(examined.rows)
    summary.facts |= {
        "output": str(output),
        "likely_wrong": counts[LIKELY_WRONG],
        "reasons": dict(counts),
        "one_session": lone_classes,
    }
    summary.lines = [f"{output}: {counted(summary.inputs, 'inputs')} reviewed"]
    summary.lines += [f"{count:6}  {reason}" for reason, count in counts.most_common()]
    if lone_classes:
        summary.lines.append(counted(len(lone_classes), "classes have one session"))
    return summary


def review(job: Job, request: ReviewArguments) -> Summary:
    """Write a page on which to check the labels of some data, or to judge a table of hits."""
    if is_table_of_hits(Path(request.data[0])):
        if request.model or request.table or request.choice != Choice():
            raise UsageError(f"{request.data[0]} holds hits, which are only heard; leave out the other options")
        return review_hits(job, Path(request.data[0]), request.data[1:], request.output)
    output = request.output
    table = request.table
    if request.model and request.choice != Choice():
        raise UsageError("--model brings its own embedding and settings; leave out -c, --set and --encoder")
    require_two_files(output, table, "the page and the table")

    inputs = [*request.data, request.model, request.labels]
    with job.claim_page(output, inputs), job.claim(table, inputs, is_table_of(Suspect._fields)):
        scorer = Scorer.open(request.model, criteria=()) if request.model else None
        model = scorer.model if scorer else None
        whole = job.open_data(request.data, labels=request.labels, model=model, needs_labels=True, keeps_empty=True)
        sheet = _sheet_of(whole, request)
        if whole.is_annotated:
            whole = _with_distinct_keys(whole.originals())
        data = _clips_of(whole, request.split, scorer)
        with job.workspace(output, data) as workspace:
            examined = examine(data, request.choice, scorer, workspace, job.options)
            if table:
                writer = TableWriter(table.suffix, Suspect._fields)
                with writing(table) as file:
                    file.writelines(writer.framed([writer.rows(examined.suspects[row] for row in examined.order)]))
            lines = _lines_in_sheet(examined.rows, whole)
            with writing(output) as file:
                file.write(review_page(examined, sheet, lines, data, _usage(data, request), job.workers.local))
    return _summary_of(examined, output)
