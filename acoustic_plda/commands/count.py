"""aplda count: events by site and period."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, writing
from acoustic_plda.commands.results import save_page
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.errors import ApldaError, UsageError, collected_warnings, counted, some, warn
from acoustic_plda.experiments.result import Result
from acoustic_plda.ledger.storage import has_ledger
from acoustic_plda.pages.activity import add_activity
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.system.storage import load_model
from acoustic_plda.tasks import count as task
from acoustic_plda.tasks.count import CountRow
from acoustic_plda.tasks.effort import Audio, Recording, effort_of
from acoustic_plda.tasks.periods import HOUR_OF_DAY, Zones, on_clocks, zones_by_site
from acoustic_plda.tasks.verdicts import add_verdicts


def _open_audio(job: Job, events: Path, data: Sequence[str], split: str | None) -> Audio:
    opened = job.open_data(data, labels="none", keeps_empty=True, allows_empty_folders=has_ledger(events))
    dataset = choose_split(opened, split, "test")
    if not dataset.is_audio:
        raise UsageError(f"{dataset.source} holds {dataset.level}; give the recordings, whose lengths are needed")
    return Audio.of(dataset.rows, data)


@dataclass(frozen=True, kw_only=True)
class CountArguments:
    """The command's arguments, under the names of its options."""

    events: Path
    data: Sequence[str]
    output: Path | None
    by: str
    pattern: str | None
    zones: Zones
    selection: task.Selection
    report: Path | None
    model: Path | None
    split: str | None


def _recordings(job: Job, request: CountArguments, summary: Summary) -> tuple[list[Recording], set[str]]:
    """Give the recordings with the events that are to be counted, and the classes that get rows."""
    known = load_model(request.model)[0] if request.model else None
    class_names = set(known.classes) - {known.background} if known else set()
    audio = _open_audio(job, request.events, request.data, request.split) if request.data else None
    reports, analysed = task.read_with_ledger(request.events, audio.paths if audio else ())
    if request.selection.verdicts:
        warn(add_verdicts(reports, analysed, request.selection.verdicts, audio.paths.values() if audio else ()))
    effort, warnings = effort_of(
        reports,
        analysed,
        audio,
        job.workers,
        pattern=request.pattern,
        class_names=class_names,
        strict=job.options.strict,
    )
    summary.count(effort.inputs)
    job.stop_if_strict(summary)
    if summary.failed and not effort.recordings:
        name, status = next(iter(effort.failures.items()))
        raise ApldaError(f"no recording can be counted; {name} is {status}")
    recordings = effort.recordings
    if task.needs_clocks(request.by) or request.report:
        recordings, clock_warnings = on_clocks(recordings, request.zones)
        warnings += clock_warnings
    warn(warnings)
    of_models = class_names | (analysed.class_names if analysed else set())
    recordings, found_names = request.selection.applied_to(recordings, of_models, reports.source)
    return recordings, class_names | found_names


def count(job: Job, request: CountArguments) -> Summary:
    """Count the events in the recordings of ``data``, or without that, in all those of the table's ledger."""
    summary = Summary()
    output, report = request.output, request.report
    needs_clocks = task.needs_clocks(request.by) or report is not None
    estimates = bool(request.selection.verdicts)
    columns = task.WITH_ESTIMATES if estimates else task.COLUMNS
    inputs = [request.events, *request.data, request.model, *request.selection.verdicts]
    is_ours = is_table_of(task.FIRST_COLUMNS, task.WITH_ESTIMATES)
    with (
        job.claim(output, inputs, is_ours),
        job.claim_page(report, [*inputs, output]),
        collected_warnings() as warnings,
    ):
        writer = TableWriter(output.suffix if output else ".csv", columns)
        recordings, class_names = _recordings(job, request, summary)
        table = task.count(recordings, request.by, class_names, estimates=estimates)
        result = _result_of(table, recordings, request)
        if needs_clocks:
            zone_names = sorted(set(zones_by_site(recordings).values()))
            result.figures["timezones"] = zone_names
            result.lines.append(f"times are in {' and '.join(zone_names)}")
        with writing(output) as file:
            file.writelines(writer.framed([writer.rows(row[: len(columns)] for row in table)]))
        if report:
            result.notes = [f"{line[0].upper()}{line[1:]}." for line in result.lines[1:]]
            by_period = (task.count(recordings, by, class_names, estimates=estimates) for by in ("day", HOUR_OF_DAY))
            add_activity(result, table, next(by_period), next(by_period), columns)
            save_page(result, summary, report, warnings)
    summary.facts |= result.figures | {"output": output and str(output), "caveats": result.caveats}
    summary.lines = [*result.lines, *result.caveats]
    return summary


def _result_of(table: Sequence[CountRow], recordings: Sequence[Recording], request: CountArguments) -> Result:
    n_events = sum(row.events or 0 for row in table)
    n_warned = sum(row.events_warned or 0 for row in table)
    n_periods = len({(row.site, row.period) for row in table})
    measured = [recording for recording in recordings if recording.seconds is not None]
    minutes = sum(recording.seconds or 0 for recording in measured) / 60
    analysed_minutes = sum(span.end - span.start for recording in measured for span in recording.analysed) / 60
    not_analysed = round(max(minutes - analysed_minutes, 0), 3)
    found = counted(n_events, "events" if request.selection.bout_gap is None else "bouts")
    periods = counted(n_periods, "periods")
    sites = counted(len({row.site for row in table}), "sites")
    result = Result(
        title=f"Activity in {request.events.name}",
        sentence=f"The detector found {found} at {sites}, in {analysed_minutes:.1f} minutes of analysed audio.",
        figures={"events": n_events, "minutes_recorded": round(minutes, 3)},
        lines=[f"{request.output or 'stdout'}: {found} in {periods}, and {minutes:.1f} minutes of audio"],
    )
    result.figures |= {"minutes_not_analysed": not_analysed, "events_warned": n_warned}
    if not_analysed:
        result.lines.append(f"{not_analysed:.1f} of those minutes were not analysed, or are digital silence")
    if n_warned:
        result.lines.append(f"{counted(n_warned, 'events have a warning')} in the table")
    if n_unmeasured := len(recordings) - len(measured):
        result.lines.append(f"{counted(n_unmeasured, 'deleted recordings have')} no length in the ledger")
    if request.selection.verdicts:
        _add_estimates(result, recordings)
    return result


def _add_estimates(result: Result, recordings: Sequence[Recording]) -> None:
    counts, result.caveats = task.overall(recordings)
    totals = {
        name: {"estimated": round(float(found.estimated[0]), 1), "low": int(found.low[0]), "high": int(found.high[0])}
        for name, found in counts.items()
    }
    described = {name: "about {estimated:.0f} (95%: {low} to {high})".format(**total) for name, total in totals.items()}
    result.figures["true_events"] = totals
    result.lines += [f"true events of {name}: {text}" for name, text in described.items()]
    if described:
        result.sentence += (
            f" Of those, the true ones are {some(f'{text} of {name}' for name, text in described.items())}."
        )
        result.caveats.append("The estimates leave out what the detector has missed.")
