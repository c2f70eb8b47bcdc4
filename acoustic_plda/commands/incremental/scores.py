"""Bring a table of scores up to date."""

from dataclasses import replace
from pathlib import Path

from acoustic_plda.audio.meter import Measurements
from acoustic_plda.commands.incremental.rows import TableRows
from acoustic_plda.commands.incremental.table import LedgerTable
from acoustic_plda.commands.incremental.update import Method, Update, open_ledger
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import warn
from acoustic_plda.ledger.listing import channel_counts, listed_entries
from acoustic_plda.store.container import digest
from acoustic_plda.tasks.score import ScoreRow, Tally, score
from acoustic_plda.tasks.scorer import Scorer

_ENOUGH_FOR_A_BASELINE = 100  # earlier recordings, against which the band of new ones is judged


def update_scores(job: Job, scorer: Scorer, data: Dataset, output: Path, summary: Summary, tally: Tally) -> None:
    """Score what is new or changed, and keep the table and its ledger in step."""
    model = scorer.model
    data.check_continued_by(model.steps, scorer.name)
    ledger = open_ledger(job, output)
    data = with_a_row_for_each_channel(data, model.steps, channel_counts(ledger))
    criteria = [criterion.name for criterion in scorer.criteria]
    method = Method(
        maker=digest(scorer.fingerprint, criteria, scorer.top, scorer.cmax, repr(job.options.windows)),
        model=scorer.fingerprint,
        raw_rate=audio_format_of(model.steps).raw_rate,
        classes=model.classes,
    )
    table = LedgerTable(job, output, TableRows(output, ScoreRow), ledger)
    update = Update(job, ledger, table, method, listed_entries(data), summary)
    measured: dict[tuple[str, int], Measurements] = {}
    update.follow_files(data.source)
    options = replace(job.options, only=update.due_rows(data), strict=False, measured=measured)
    results, warnings = score(scorer, data, job.workers, options, tally)
    for group in update.commits(results):
        for inputs, scores in group:
            scores_by_id: dict[str, list[ScoreRow]] = {}
            for row in scores:
                scores_by_id.setdefault(row.id, []).append(row)
            for name, reason in update.accept_each(inputs, measured):
                if reason is not None:
                    table.put(name, scores_by_id[name], reason)
    warn(warnings)
    update.measure_earlier_recordings(latest=_ENOUGH_FOR_A_BASELINE)
    update.finish()
    n_other_models = sum(entry.model != scorer.fingerprint for entry in ledger.entries.values())
    summary.facts |= {"other_models": n_other_models, "replaced": table.n_replaced}
    summary.lines += table.describe_replaced()
