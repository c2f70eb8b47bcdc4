"""Bring a table of scores, or an artifact of features or vectors, up to date."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.pipeline.artifacts import load_dataset, save_dataset
from acoustic_plda.pipeline.chain import Model
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import Options, extracted_parts
from acoustic_plda.pipeline.history import History
from acoustic_plda.pipeline.job import Job, Summary
from acoustic_plda.pipeline.registry import fingerprint
from acoustic_plda.pipeline.scoring import COLUMNS, Row, Scorer, Tally
from acoustic_plda.store.container import digest
from acoustic_plda.store.outputs import beside, replacing
from acoustic_plda.store.tables import format_rows, has_columns, read_table

log = logging.getLogger(__name__)


def require_audio(data: Dataset) -> None:
    if data.level != "audio":
        raise UsageError(f"--incremental follows audio files, and {data.source} holds {data.level}; leave it out")


def _read_scores(path: Path) -> dict[str, list[Row]]:
    scores: dict[str, list[Row]] = {}
    if path.exists() and has_columns(path, COLUMNS, others=True):
        table = read_table(path, COLUMNS, strip=False)
        columns: dict[str, Any] = dict(table.columns)
        columns |= {name: table.numbers(name).tolist() for name in ("start", "end", "score", "probability")}
        columns["rank"] = np.nan_to_num(table.numbers("rank"), nan=1).astype(int).tolist()
        for row in zip(*(columns[name] for name in COLUMNS), strict=True):
            scores.setdefault(row[0], []).append(row)
    return scores


def _count_whole(scores: dict[str, list[Row]]) -> dict[str, int]:
    """Each id's rows, but for those whose fingerprint a spreadsheet has taken for a number."""
    return {name: sum(len(row[-1]) == 16 for row in rows) for name, rows in scores.items()}


def update_scores(job: Job, scorer: Scorer, data: Dataset, output: Path, summary: Summary, tally: Tally) -> None:
    scores = _read_scores(output)
    maker = digest(scorer.fingerprint, scorer.criteria, scorer.top, scorer.cmax, repr(job.options.windows))
    history = History(output, maker, _count_whole(scores), job.retry_failed)
    pending = history.pending(data)
    if history.remade:
        log.warning("the model or the options have changed, so %d inputs are scored again", history.remade)
    for spell in history.spells(scorer.run(data, job.workers, replace(job.options, only=pending))):
        for rows, table in spell:
            fresh: dict[str, list[Row]] = {
                name: [] for name in history.record(rows, summary, Counter(row[0] for row in table))
            }
            for row in table:
                fresh.get(row[0], []).append(row)
            scores |= fresh
            tally.add(table)
        scores = {name: rows for name, rows in scores.items() if name not in history.renamed}
        with replacing(output) as file:
            file.write(
                format_rows(
                    output.suffix, COLUMNS, (row for name in sorted(scores) for row in scores[name]), header=True
                )
            )
    history.report(summary)
    summary.facts["other_models"] = older = sum(rows[0][-1] != scorer.fingerprint for rows in scores.values())
    if older:
        log.log(
            logging.WARNING if history.remade else logging.INFO,
            "%d removed inputs keep the rows of an earlier model",
            older,
        )


def _merged(old: Dataset | None, new: Dataset, accepted: set[str], dropped: set[str]) -> Iterator[tuple[Manifest, Any]]:
    """The accepted new rows and the other old ones, in canonical order."""
    sources = [new[np.array([name in accepted for name in new.rows.id], bool)]]
    if old:
        sources.append(old[np.array([name not in accepted and name not in dropped for name in old.rows.id], bool)])
    order = Manifest.join([source.rows for source in sources]).canonical_order()
    is_old = order >= len(sources[0].rows)
    for run in np.split(np.arange(len(order)), np.flatnonzero(np.diff(is_old)) + 1):
        source = sources[int(is_old[run[0]])]
        for part in source[order[run] - is_old[run] * len(sources[0].rows)].parts():
            yield part.rows, part.load()


def update_extracted(job: Job, data: Dataset, chain: Model, output: Path, options: Options, summary: Summary) -> None:
    old = None
    if output.exists() and output.stat().st_size:
        try:
            old = load_dataset(output)
            if (
                not chain.inputs
                and old.config == chain.config
                and [s.name for s in old.steps] == [s.name for s in chain.steps]
            ):
                chain = replace(chain, steps=old.steps)  # the rate and channels stay as the first files set them
            if (fingerprint(old.steps), old.config.get("augment")) != (
                fingerprint(chain.steps),
                chain.config["augment"],
            ):
                raise ApldaError(
                    f"{output} was made by another chain, and the two cannot be mixed; pass --force to start afresh"
                )
        except ApldaError:
            if not job.force:
                raise
            old = None
    maker = digest(fingerprint(chain.steps), repr(options.augmentation))
    history = History(output, maker, Counter(old.rows.id.tolist() if old else ()), job.retry_failed)
    options = replace(options, only=history.pending(data))
    fresh, accepted = beside(output, "fresh"), set[str]()

    def recorded(spell: Iterator[tuple[Manifest, Any]]) -> Iterator[tuple[Manifest, Any]]:
        for rows, batch in spell:
            accepted.update(history.record(rows, summary, Counter(rows.id.tolist())))
            yield rows, batch

    try:
        for spell in history.spells(extracted_parts(data, chain, output, job.workers, options)):
            accepted.clear()
            save_dataset(fresh, chain, recorded(spell), sync=False, allow_empty=True)
            save_dataset(output, chain, _merged(old, load_dataset(fresh), accepted, history.renamed), allow_empty=True)
            old = load_dataset(output)
    finally:
        fresh.unlink(missing_ok=True)
    history.report(summary)
