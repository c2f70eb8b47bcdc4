"""What ``aplda count``, ``search`` and ``survey`` do, in Python."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from acoustic_plda.api.calls import call, report
from acoustic_plda.api.inputs import Inputs, PathLike, open_inputs
from acoustic_plda.api.saved_model import SavedModel
from acoustic_plda.data.inputs import Reading
from acoustic_plda.errors import UsageError
from acoustic_plda.ledger.storage import has_ledger
from acoustic_plda.tasks import count as counting
from acoustic_plda.tasks.count import CountRow
from acoustic_plda.tasks.effort import Audio, effort_of
from acoustic_plda.tasks.periods import Zones, on_clocks
from acoustic_plda.tasks.probability_limits import ProbabilityLimits
from acoustic_plda.tasks.reported_events import reports_of_rows
from acoustic_plda.tasks.search import archive as searching
from acoustic_plda.tasks.search.ranking import HitRow
from acoustic_plda.tasks.survey import findings
from acoustic_plda.tasks.survey.findings import SurveyRow
from acoustic_plda.tasks.timeline import TimelineRow
from acoustic_plda.tasks.verdicts import add_verdicts


def count(
    events: PathLike | Iterable[TimelineRow],
    data: Inputs | None = None,
    *,
    by: str = "recording",
    time_pattern: str | None = None,
    timezone: str | None = None,
    recorder_timezone: str | None = None,
    verdicts: PathLike | Sequence[PathLike] = (),
    min_probability: float | Mapping[str, float] = 0.0,
    bout_gap: float | None = None,
) -> list[CountRow]:
    """Count the ``events`` of a file, or the rows that ``detect`` or ``diarize`` gave for the recordings of ``data``.

    A table that has a ledger needs no ``data``. With the ``verdicts`` of ``review``, the rows have estimates.
    """
    zones, needs_clocks = Zones.named(timezone, recorder_timezone), counting.needs_clocks(by)
    lists = [Path(verdicts)] if isinstance(verdicts, str | os.PathLike) else list(map(Path, verdicts))
    selection = counting.Selection(ProbabilityLimits.of(min_probability), bout_gap, lists)
    with call() as workers:
        audio = None
        if data is not None:
            is_known = isinstance(events, str | os.PathLike) and has_ledger(Path(events))
            reading = Reading(labels="none", keeps_empty=True, allows_empty_folders=is_known)
            rows = open_inputs(data, reading, sample_rate=None, labels=None).rows
            given = data if isinstance(data, list | tuple) else [data]
            audio = Audio.of(rows, [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)])
        if isinstance(events, str | os.PathLike):
            reports, analysed = counting.read_with_ledger(Path(events), audio.paths if audio else ())
        else:
            reports, analysed = reports_of_rows(events), None
        of_verdicts = add_verdicts(reports, analysed, lists, audio.paths.values() if audio else ()) if lists else []
        effort, warnings = effort_of(reports, analysed, audio, workers, pattern=time_pattern)
        recordings, clock_warnings = on_clocks(effort.recordings, zones) if needs_clocks else (effort.recordings, [])
        recordings, names = selection.applied_to(recordings, analysed.class_names if analysed else (), reports.source)
        caveats = counting.overall(recordings)[1] if lists else []
        report(effort.inputs, [*of_verdicts, *warnings, *clock_warnings, *caveats])
        return counting.count(recordings, by, names, estimates=bool(lists))


def search(
    data: Inputs,
    like: Inputs,
    unlike: Inputs | None = None,
    *,
    top: int = 200,
    encoder: PathLike | None = None,
    model: SavedModel | None = None,
    index: PathLike | None = None,
    sample_rate: int | None = None,
) -> list[HitRow]:
    """The stretches of ``data`` that are most like the examples, the best first."""
    if top < 1:
        raise UsageError(f"top is {top}; give 1 or more")
    with call() as workers:
        archive = open_inputs(data, Reading(labels="none", keeps_empty=True), sample_rate=sample_rate, labels=None)
        liked, others = (
            [] if own is None else [open_inputs(own, Reading(needs_labels=True), sample_rate=sample_rate, labels=None)]
            for own in (like, unlike)
        )
        searched, warnings = searching.search(
            archive,
            liked,
            others,
            workers,
            top=top,
            encoder=None if encoder is None else os.fspath(encoder),
            scorer=model._scorer() if model else None,
            index=None if index is None else Path(index),
        )
        report(searched.recordings, warnings)
    return searched.hits


def survey(
    data: Inputs, *, encoder: PathLike | None = None, groups: int | None = None, sample_rate: int | None = None
) -> list[SurveyRow]:
    """Sort the windows of unknown audio into groups of similar sounds. A recorder's faults are given as warnings."""
    with call() as workers:
        dataset = open_inputs(data, Reading(labels="none", keeps_empty=True), sample_rate=sample_rate, labels=None)
        name = None if encoder is None else os.fspath(encoder)
        found, warnings = findings.survey(dataset, workers, encoder=name, count=groups, strict=False)
        report(found.inputs.rows, [*warnings, *found.about_sampling, *found.fault_lines])
    return found.table()
