"""aplda review --sample: a page, and a table, of events that were drawn at random."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, require_two_files, writing
from acoustic_plda.commands.review_hits import MAX_HITS, audio_of, examples_of, is_table_of_groups
from acoustic_plda.corpora.annotated import UNNAMED_EVENT
from acoustic_plda.corpora.channels import channel_name
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, UsageError, counted, some, warn_or_refuse
from acoustic_plda.ledger.lookup import Analysed
from acoustic_plda.ledger.record import Entry
from acoustic_plda.pages.listening import Sheet
from acoustic_plda.pages.review import sample_page
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.store.tables import first_line_names
from acoustic_plda.tasks.count import read_with_ledger
from acoustic_plda.tasks.reported_events import Reports
from acoustic_plda.tasks.sampling import Drawn, draw_sample
from acoustic_plda.tasks.verdicts import Hit, locate, read_hits

_POINT_SECONDS = 0.05  # for which a mark without a length is played


@dataclass(frozen=True, kw_only=True)
class SampleArguments:
    """The command's arguments. The ``verdicts`` are lists of earlier samples, to which this one adds."""

    events: Path
    data: Sequence[str]
    output: Path
    count: int
    seed: int
    table: Path | None
    verdicts: Sequence[Path]


def _earlier_hits(request: SampleArguments) -> list[Hit]:
    """Read the earlier samples. A table that is about to be written is one, if anything in it has been judged."""
    hits = []
    if request.table and request.table.exists() and set(Hit._fields) <= set(first_line_names(request.table)):
        hits = read_hits(request.table)
        hits = hits if any(hit.verdict for hit in hits) else []
    hits += [hit for path in request.verdicts for hit in read_hits(path)]
    by_event: dict[tuple[object, ...], Hit] = {}
    for hit in hits:
        key = hit.path, hit.start, hit.end, hit.channel, hit.detected_as
        if hit.verdict or key not in by_event:
            by_event[key] = hit
    return list(by_event.values())


def _draw(
    job: Job, request: SampleArguments, reports: Reports, analysed: Analysed | None, taken: set[tuple[str, int]]
) -> tuple[list[Drawn], dict[str, Entry]]:
    """Draw among the events that can still be heard, and give their recordings' files."""
    drawn = draw_sample(reports.by_name, request.count, request.seed, taken=taken)
    if not drawn:
        raise ApldaError(f"{request.events} has no {'unjudged ' if taken else ''}events; there is nothing to draw")
    names = list(dict.fromkeys(each.name for each in drawn))
    files = audio_of(job, request.events, analysed, names, request.data)
    if len(files) == len(names):
        return drawn, files
    names = [name for name, report in reports.by_name.items() if report.events]
    files = audio_of(job, request.events, analysed, names, request.data)
    missing = [name for name in names if name not in files]
    problem = f"{request.events} names {some(missing, 3)}, which was not found as it was analysed"
    drawn = draw_sample({name: reports.by_name[name] for name in files}, request.count, request.seed, taken=taken)
    if not drawn:
        raise ApldaError(f"{problem}; give the recordings after the table")
    warn_or_refuse(f"{problem}, so the sample is of the others alone", remedy="restore it", strict=job.options.strict)
    return drawn, files


def _hit_of(drawn: Drawn, file: Entry) -> Hit:
    label = drawn.event.class_name or UNNAMED_EVENT
    channel = channel_name(file.channel)
    return Hit(
        path=os.path.abspath(file.path),
        start=drawn.event.start,
        end=drawn.event.end,
        channel=channel,
        label=label,
        verdict="",
        detected_in=drawn.name,
        detected_as=label,
        drawn_from=drawn.n_in_class,
    )


def review_sample(job: Job, request: SampleArguments) -> Summary:
    """Draw a sample, and write its page. The list that the page saves has the earlier samples too."""
    output, table = request.output, request.table
    if not 1 <= request.count <= MAX_HITS:
        raise UsageError(f"--sample is {request.count}; give from 1 to {MAX_HITS} events")
    require_two_files(output, table, "the page and the table")
    if is_table_of_groups(request.events):
        raise UsageError(f"{request.events} has groups, and no events to draw from; leave out --sample to hear them")
    inputs: list[str | Path] = [request.events, *request.data]
    with job.claim_page(output, [*inputs, *request.verdicts]), job.claim(table, inputs, is_table_of(Hit._fields)):
        expected = job.open_data(request.data, labels="none", keeps_empty=True).rows.id.tolist() if request.data else []
        reports, analysed = read_with_ledger(request.events, expected)
        earlier = _earlier_hits(request)
        taken = {place for place in locate(earlier, reports, analysed) if place}
        drawn, files = _draw(job, request, reports, analysed, taken)
        hits = [_hit_of(each, files[each.name]) for each in drawn]
        sheet = Sheet(Hit._fields, [hit.cells for hit in (*hits, *earlier)])
        rows = Manifest.of(
            [each.name for each in drawn],
            path=[hit.path for hit in hits],
            label=[hit.label for hit in hits],
            start=[hit.start for hit in hits],
            end=[max(hit.end, hit.start + _POINT_SECONDS) for hit in hits],
            channel=[files[each.name].channel for each in drawn],
        )
        page = sample_page(rows, sheet, examples_of(analysed), str(request.events), job.workers.local)
        if table:
            writer = TableWriter(table.suffix, sheet.titles)
            with writing(table) as file:
                file.writelines(writer.framed([writer.rows(sheet.lines)]))
        with writing(output) as file:
            file.write(page)
    n_events = sum(len(report.events) for report in reports.by_name.values())
    lines = [f"{output}: {len(hits)} of {counted(n_events, 'events')} drawn, to be judged"]
    if earlier:
        lines.append(f"the list also keeps the {counted(len(earlier), 'earlier rows')}")
    facts = {"output": str(output), "drawn": len(hits), "events": n_events, "earlier": len(earlier)}
    return Summary(inputs=len(hits), facts=facts, lines=lines)
