"""Show the one result in the terminal, in --json and on a page."""

from collections.abc import Sequence
from pathlib import Path

from acoustic_plda.commands.job import Summary
from acoustic_plda.experiments.result import Result
from acoustic_plda.pages.report import save_report


def summary_of(result: Result) -> Summary:
    worst = {listing.heading: listing.rows for listing in result.worst_errors if listing.rows}
    about = {"result": result.sentence, "settings": result.settings, "caveats": result.caveats, "worst_errors": worst}
    summary = Summary(inputs=result.inputs, facts=result.figures | about, lines=[*result.lines, *result.caveats])
    for name, status in result.failures:
        summary.fail(name, status)
    return summary


def save_page(result: Result, summary: Summary, path: Path, warnings: Sequence[str]) -> None:
    """Write the page, with whatever else the terminal has been told: the failures, and the ``warnings``."""
    failed = f"{summary.failed} of {summary.inputs} inputs could not be used, and are in no figure here"
    save_report(result, path, [failed, *warnings] if summary.failed else warnings)
