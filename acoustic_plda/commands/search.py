"""aplda search: the stretches of an archive that are most like some examples."""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from acoustic_plda.audio.decode import UNREADABLE
from acoustic_plda.commands.job import Job, Summary, unreadable_error
from acoustic_plda.commands.label_files import LabelFolders
from acoustic_plda.commands.outputs import is_table_of, results_folder, write_own_file, writing
from acoustic_plda.corpora.annotated import UNNAMED_EVENT
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.errors import counted, warn
from acoustic_plda.ledger.listing import listed_entries, with_regions
from acoustic_plda.ledger.record import Ledger
from acoustic_plda.ledger.storage import save_ledger
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.search import archive as task
from acoustic_plda.tasks.search.ranking import HitRow
from acoustic_plda.tasks.timeline import Event

HIT = "hit"  # the label in other tools' files, if the examples have none
_MAX_EXAMPLES = 5  # that review offers for comparison


@dataclass(frozen=True, kw_only=True)
class SearchArguments:
    """The command's arguments, under the names of its options."""

    data: Sequence[str]
    like: Sequence[str]
    unlike: Sequence[str]
    output: Path | None
    top: int
    encoder: str | None
    model: Path | None
    index: Path | None
    raven: Path | None
    audacity: Path | None
    split: str | None


def _write_for_other_tools(job: Job, request: SearchArguments, searched: task.Searched) -> None:
    """Write each recording's hits for Raven and Audacity, if their folders were given."""
    rows = searched.recordings
    folders = LabelFolders(request.raven, request.audacity, searched.top_hz)
    files = folders.files_of(dict(zip(rows.id, rows.path, strict=True)))
    by_recording = defaultdict(list)
    for hit in sorted(searched.hits):
        label = HIT if hit.predicted == UNNAMED_EVENT else hit.predicted
        by_recording[hit.id].append(Event(hit.start, hit.end, label, hit.score, math.nan))
    for name, path, channel in zip(rows.id[rows.ok], rows.path[rows.ok], rows.channel[rows.ok].tolist(), strict=True):
        for file in files[name]:
            write_own_file(Path(file), folders.content_of(file, by_recording[name], path, channel), job.force)


def _ledger_of(searched: task.Searched, source: str) -> Ledger:
    """Say which recordings were searched, so that review can find the audio of each hit."""
    rows = searched.recordings
    now = time.time()
    listed = with_regions(listed_entries(Dataset(rows, source)), analysed=searched.regions, speech={})
    n_rows = Counter(hit.id for hit in searched.hits)
    entries = {
        name: listed[name]._replace(
            content_hash=searched.content_hashes.get(name, ""), status=status, analysed_at=now, n_rows=n_rows[name]
        )
        for name, status in zip(rows.id, rows.status, strict=True)
    }
    examples = searched.examples[:_MAX_EXAMPLES]
    times = examples.start.tolist(), examples.end.tolist()
    places = zip(map(os.path.abspath, examples.path), *times, examples.channel.tolist(), strict=True)
    return Ledger(entries, examples=list(places))


def search(job: Job, request: SearchArguments) -> Summary:
    """Search the archive, and write the hits with a ledger of what was searched."""
    output = request.output
    summary = Summary()
    inputs = [*request.data, *request.like, *request.unlike, request.model]
    with (
        job.claim(output, inputs, is_table_of(HitRow._fields[:-1], HitRow._fields), writes_ledger=True),
        results_folder(request.index, job.force) if request.index else nullcontext(),
    ):
        writer = TableWriter(output.suffix if output else ".csv", HitRow._fields)
        data = choose_split(job.open_data(request.data, labels="none", keeps_empty=True), request.split, "all")
        like = [job.open_data(request.like, needs_labels=True)] if request.like else []
        unlike = [job.open_data(request.unlike, needs_labels=True)] if request.unlike else []
        scorer = Scorer.open(request.model, criteria=()) if request.model else None
        searched, warnings = task.search(
            data,
            like,
            unlike,
            job.workers,
            top=request.top,
            encoder=request.encoder,
            scorer=scorer,
            index=request.index,
        )
        summary.count(searched.recordings)
        job.stop_if_strict(summary)
        if all(status.startswith(UNREADABLE) for status in searched.recordings.status):
            raise unreadable_error(summary.inputs)
        _write_for_other_tools(job, request, searched)
        with writing(output) as file:
            file.writelines(writer.framed([writer.rows(searched.hits)]))
        if output:
            save_ledger(output, _ledger_of(searched, data.source))
    warn(warnings)
    n_hits = len(searched.hits) - summary.failed
    summary.facts |= {"output": output and str(output), "hits": n_hits, "embedded": searched.n_embedded}
    summary.lines.append(
        f"{output or 'stdout'}: the best {counted(n_hits, 'hits')} "
        f"in {counted(summary.inputs - summary.failed, 'recordings')}"
    )
    return summary
