"""aplda survey: what a folder of unknown audio holds."""

from collections.abc import Sequence
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, require_two_files, writing
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.errors import collected_warnings, warn
from acoustic_plda.ledger.listing import ledger_of_one_run
from acoustic_plda.ledger.storage import save_ledger
from acoustic_plda.pages.survey import survey_page
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.tasks.survey import findings
from acoustic_plda.tasks.survey.findings import Survey, SurveyRow


def _summarise(found: Survey, summary: Summary, output: Path) -> None:
    groups = [
        {"group": number, "share": round(len(group.members) / len(found.windows), 4), "name": group.name}
        for number, group in enumerate(found.grouping.groups, 1)
    ]
    sites = {site.name: {"hours": round(site.hours, 4), "faults": found.faults[site.name]} for site in found.sites}
    summary.facts |= {"output": str(output), "sites": sites, "groups": groups}
    summary.facts |= {"windows": len(found.windows), "sampled_share": round(found.sampled_share, 4)}
    summary.lines = [f"{output}: {found.sentence}", *found.about_sampling, *found.fault_lines]


def survey(
    job: Job,
    data: Sequence[str],
    output: Path,
    *,
    encoder: str | None,
    count: int | None,
    table: Path | None,
    split: str | None,
) -> Summary:
    """Write a page on what was recorded and what it sounds like, and perhaps a table of each window's group."""
    require_two_files(output, table, "the page and the table")
    summary = Summary()
    inputs = [*data, encoder]
    claim_of_table = job.claim(table, inputs, is_table_of(SurveyRow._fields), writes_ledger=True)
    with job.claim_page(output, inputs), claim_of_table, collected_warnings() as caveats:
        writer = TableWriter(table.suffix if table else ".csv", SurveyRow._fields)
        dataset = choose_split(job.open_data(data, labels="none", keeps_empty=True), split, "all")
        found, warnings = findings.survey(dataset, job.workers, encoder=encoder, count=count, strict=job.options.strict)
        rows = found.inputs.rows
        summary.count(rows)
        warn(warnings)
        page = survey_page(found, caveats, job.workers.local)
        with writing(output) as file:
            file.write(page)
        if table:
            with writing(table) as file:
                file.writelines(writer.framed([writer.rows(found.table())]))
            save_ledger(table, ledger_of_one_run(found.inputs, Manifest.join([found.windows, rows[rows.failed]])))
    _summarise(found, summary, output)
    return summary
