"""aplda count: events by site and period."""

from collections.abc import Sequence
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, writing
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.errors import ApldaError, UsageError, counted, warn
from acoustic_plda.ledger.storage import has_ledger
from acoustic_plda.pages.activity import activity_report
from acoustic_plda.pages.report import save_report
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.system.storage import load_model
from acoustic_plda.tasks import count as task
from acoustic_plda.tasks.count import CountRow
from acoustic_plda.tasks.effort import Audio, Recording, effort_of
from acoustic_plda.tasks.periods import Zones, on_clocks, zones_by_site


def _open_audio(job: Job, events: Path, data: Sequence[str], split: str | None) -> Audio:
    opened = job.open_data(data, labels="none", keeps_empty=True, allows_empty_folders=has_ledger(events))
    dataset = choose_split(opened, split, "test")
    if not dataset.is_audio:
        raise UsageError(f"{dataset.source} holds {dataset.level}; give the recordings, whose lengths are needed")
    return Audio.of(dataset.rows, data)


def count(
    job: Job,
    events: Path,
    data: Sequence[str],
    output: Path | None,
    *,
    by: str,
    pattern: str | None,
    zones: Zones,
    report: Path | None,
    model: Path | None,
    split: str | None,
) -> Summary:
    """Count the events in the recordings of ``data``, or without that, in all those of the table's ledger."""
    summary = Summary()
    inputs = [events, *data, model]
    needs_clocks = task.needs_clocks(by.lower()) or report is not None
    is_ours = is_table_of(task.FIRST_COLUMNS, task.COLUMNS)
    with job.claim(output, inputs, is_ours), job.claim_page(report, [*inputs, output]):
        writer = TableWriter(output.suffix if output else ".csv", task.COLUMNS)
        known = load_model(model)[0] if model else None
        class_names = set(known.classes) - {known.background} if known else set()
        audio = _open_audio(job, events, data, split) if data else None
        reports, analysed = task.read_with_ledger(events, audio.paths if audio else ())
        effort, warnings = effort_of(
            reports, analysed, audio, job.workers, pattern=pattern, class_names=class_names, strict=job.options.strict
        )
        summary.count(effort.inputs)
        job.stop_if_strict(summary)
        if summary.failed and not effort.recordings:
            name, status = next(iter(effort.failures.items()))
            raise ApldaError(f"no recording can be counted; {name} is {status}")
        recordings, clock_warnings = on_clocks(effort.recordings, zones) if needs_clocks else (effort.recordings, [])
        table = task.count(recordings, by.lower(), class_names)
        page = activity_report(table, task.count(recordings, "hour"), zones_by_site(recordings)) if report else None
        with writing(output) as file:
            file.writelines(writer.framed([writer.rows(table)]))
        if report and page:
            save_report(page, report)
    warn([*warnings, *clock_warnings])
    _summarise(summary, table, recordings, output)
    if needs_clocks:
        zone_names = sorted(set(zones_by_site(recordings).values()))
        summary.facts["timezones"] = zone_names
        summary.lines.append(f"times are in {' and '.join(zone_names)}")
    return summary


def _summarise(
    summary: Summary, table: Sequence[CountRow], recordings: Sequence[Recording], output: Path | None
) -> None:
    n_events = sum(row.events or 0 for row in table)
    n_warned = sum(row.events_warned or 0 for row in table)
    n_periods = len({(row.site, row.period) for row in table})
    measured = [recording for recording in recordings if recording.seconds is not None]
    minutes = sum(recording.seconds or 0 for recording in measured) / 60
    analysed_minutes = sum(span.end - span.start for recording in measured for span in recording.analysed) / 60
    not_analysed = round(max(minutes - analysed_minutes, 0), 3)
    summary.facts |= {"output": output and str(output), "events": n_events, "minutes_recorded": round(minutes, 3)}
    summary.facts |= {"minutes_not_analysed": not_analysed, "events_warned": n_warned}
    summary.lines.append(
        f"{output or 'stdout'}: {counted(n_events, 'events')} in {counted(n_periods, 'periods')}, "
        f"and {minutes:.1f} minutes of audio"
    )
    if not_analysed:
        summary.lines.append(f"{not_analysed:.1f} of those minutes were not analysed, or are digital silence")
    if n_warned:
        summary.lines.append(f"{counted(n_warned, 'events have a warning')} in the table")
    if n_unmeasured := len(recordings) - len(measured):
        summary.lines.append(f"{counted(n_unmeasured, 'deleted recordings have')} no length in the ledger")
