"""Measure what aplda detect, diarize or cluster wrote."""

import logging
import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.commands.evaluate.by_class import Found, lines_by_class
from acoustic_plda.commands.evaluate.pairing import Pair, Side, pair_up, read_output
from acoustic_plda.commands.job import Summary
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.corpora.spellings import class_key
from acoustic_plda.corpora.timelines import Annotated, read_timelines
from acoustic_plda.data.files import seconds_of
from acoustic_plda.data.inputs import Reading
from acoustic_plda.errors import ApldaError, AudioError, UsageError, counted, some
from acoustic_plda.ledger.lookup import analysed_for
from acoustic_plda.metrics.classification import adjusted_rand_index
from acoustic_plda.metrics.timelines import (
    Errors,
    Matches,
    diarisation_errors,
    event_matches,
    found_events,
    segment_matches,
)
from acoustic_plda.pages.report import Report
from acoustic_plda.spans import gaps
from acoustic_plda.store.tables import Table
from acoustic_plda.store.timeline_files import rttm_word
from acoustic_plda.system.artifacts import open_data
from acoustic_plda.tasks.reported_events import check_within, report_of

log = logging.getLogger(__name__)

DER_COLLAR = 0.25  # seconds, on either side of each boundary
EVENT_COLLAR = 0.2
_MAX_PICTURES = 6
_NO_AUDIO = "Some recordings were not found, and have no spectrogram; give their folder with --audio."


class Comparison(NamedTuple):
    """The options of evaluate that concern timelines and groups."""

    reference: Path | None = None
    collar: float | None = None
    with_overlap: bool = False
    audio: Path | None = None
    uem: Path | None = None
    labels: str = "auto"


def _facts(pairs: list[Pair], comparison: Comparison, are_sounds: bool) -> dict[str, Any]:
    """Measure some recordings together. The errors are in percent of the scored speech."""
    collar = comparison.collar
    overlap = comparison.with_overlap
    by_recording = [
        diarisation_errors(
            pair.reference,
            pair.output,
            collar=DER_COLLAR if collar is None else collar,
            with_overlap=overlap,
            left_out=pair.left_out,
        )
        for pair in pairs
    ]
    errors = Errors(*np.sum(by_recording, axis=0).tolist())
    # A turn must start and end within a collar. A sound's edges are vague, so without one it is matched by overlap.
    event_collar = EVENT_COLLAR if collar is None and not are_sounds else collar
    events = Matches(*np.sum([event_matches(*pair.scored(), collar=event_collar) for pair in pairs], axis=0).tolist())
    segments = Matches(*np.sum([segment_matches(*pair.scored()) for pair in pairs], axis=0).tolist())
    undetected = errors.missed + errors.false_alarm
    seconds = {"der": undetected + errors.confusion, "missed": errors.missed, "false_alarm": errors.false_alarm}
    seconds |= {"confusion": errors.confusion, "identification_error": undetected + errors.misnamed}
    facts = {name: round(100 * part / errors.speech, 4) if errors.speech else None for name, part in seconds.items()}
    return facts | {
        "event_f1": round(events.f1, 6),
        "segment_f1": round(segments.f1, 6),
        "scored_seconds": round(errors.speech, 3),
    }


def _note_failures(table: Table | None, summary: Summary) -> set[str]:
    """Add the recordings that a table of ours gives as failed to the summary, and give their ids."""
    failed: set[str] = set()
    if table is None or "status" not in table.columns:
        return failed
    for name, status in zip(table.columns["id"], table.columns["status"], strict=True):
        if status.lower() != OK:
            summary.fail(name, status)
            failed.add(name)
    return failed


def _report_recordings(
    report: Report, total: dict[str, Any], by_recording: dict[str, dict[str, Any]], *, are_sounds: bool
) -> None:
    """Add the result, the worst recordings, and the tables of all recordings and of each."""
    if are_sounds:
        result = f"event F1 is {total['event_f1']:.2f}"
        worst_first = sorted(by_recording, key=lambda name: by_recording[name]["event_f1"])
        shown = ["event_f1", "segment_f1"]
    else:
        result = f"diarisation error rate is {total['der'] or 0:.1f}%"
        worst_first = sorted(by_recording, key=lambda name: -(by_recording[name]["der"] or 0))
        shown = ["der", "missed", "false_alarm", "confusion"]
        if total["segment_f1"]:  # or the names are a diariser's own
            shown.append("identification_error")
        shown += ["scored_seconds", "classes", "classes_found"]
    report.result = f"The {result}, over {counted(len(by_recording), 'recordings')}."
    if len(worst_first) > 1:
        report.notes = [*report.notes, f"The worst recordings are {some(worst_first, 3)}."]
    report.tables["All recordings; errors in percent"] = [{key: total[key] for key in total if key in shown}]
    report.tables["Each recording"] = [
        {"recording": name} | {key: facts[key] for key in shown} for name, facts in by_recording.items()
    ]


def _draw_timelines(
    report: Report, pairs: dict[str, Pair], reference: dict[str, Annotated], path: Path, audio_folder: Path | None
) -> None:
    """Add a picture of each of the first few recordings, with its spectrogram if its audio is found."""
    from acoustic_plda.pages.timeline_figures import draw_timeline, find_audio

    for name, pair in list(pairs.items())[:_MAX_PICTURES]:
        audio = find_audio(name, [reference[name].file, path], audio_folder)
        report.pictures.append(draw_timeline(name, pair.reference, pair.output, audio))
        if audio is None and _NO_AUDIO not in report.notes:
            report.notes = [*report.notes, _NO_AUDIO]


def evaluate_timelines(
    path: Path, table: Table | None, comparison: Comparison, summary: Summary, report: Report, *, draw: bool
) -> None:
    """Measure a file of events or turns against its reference. ``table`` is the file's, unless that is RTTM."""
    if comparison.reference is None:
        raise UsageError(f"{path} has no truth in it; give --reference, a file of annotations or a folder of them")
    if comparison.collar is not None and not 0 <= comparison.collar < 1e6:
        raise UsageError(f"--collar is {comparison.collar:g}; give seconds, from 0 up")
    reading = Reading(labels=comparison.labels)
    if comparison.labels != "auto" and not reading.label_column:
        raise UsageError(f"--labels is {comparison.labels!r}; give column=NAME, tier=NAME or tiers")

    # Pair each recording's output with its reference.
    failed = _note_failures(table, summary)
    analysed = analysed_for(path)
    found = read_output(path, analysed)
    reference = read_timelines(comparison.reference, found, passed_over=path, label_column=reading.label_column)
    pairs = pair_up(Side(path, found), Side(comparison.reference, reference), analysed, failed, comparison.uem)
    if not pairs:
        raise ApldaError(f"every recording of {path} has failed; there is nothing to measure")

    # Measure each recording, and all together.
    are_sounds = _are_sounds(pairs, reference)
    by_recording = {name: _facts([pair], comparison, are_sounds) for name, pair in pairs.items()}
    for name, pair in pairs.items():
        by_recording[name]["classes"] = len({span.name for span in pair.reference})
        by_recording[name]["classes_found"] = len({span.name for span in pair.output})
    total = _facts(list(pairs.values()), comparison, are_sounds)

    summary.inputs = len(pairs) + len(failed)
    summary.facts = total | {"recordings": by_recording}
    summary.lines = _describe(total, len(pairs))
    if are_sounds:
        _by_class(pairs, _hours(pairs, found, reference, comparison.audio), table, comparison, summary, report)
    summary.name_label_sources({annotated.label_source for annotated in reference.values()} - {""})
    _report_recordings(report, total, by_recording, are_sounds=are_sounds)
    if draw:
        _draw_timelines(report, pairs, reference, path, comparison.audio)


def _are_sounds(pairs: dict[str, Pair], reference: dict[str, Annotated]) -> bool:
    """Tell sounds from speakers, who come as RTTM or have names that only a diariser gives."""
    names = {span.name for pair in pairs.values() for span in pair.output}
    is_rttm = any(annotated.file.suffix.lower() == ".rttm" for annotated in reference.values())
    return not is_rttm and not any(re.fullmatch(r"(speaker|person)_?\d+", name, re.IGNORECASE) for name in names)


def _hours(
    pairs: dict[str, Pair], found: dict[str, Annotated], reference: dict[str, Annotated], audio: Path | None
) -> tuple[float, bool]:
    """Count the scored hours, and say whether that is exact. A recording that is not found ends with its last event."""
    from acoustic_plda.pages.timeline_figures import find_audio

    total = 0.0
    are_exact = True
    for name, pair in pairs.items():
        try:
            seconds = pair.seconds or seconds_of(find_audio(name, [reference[name].file], audio) or "")
            check_within(report_of(reference[name]), name, seconds, is_ours=False)
            if pair.name in found:
                check_within(report_of(found[pair.name]), name, seconds, is_ours=False)
        except AudioError:
            seconds = max((span.end for span in pair.reference + pair.output), default=0)
            are_exact = False
        total += sum(span.end - span.start for span in gaps(pair.left_out, 0, seconds))
    return total / 3600, are_exact


def _event_key(recording: str, start: float, class_name: str) -> tuple[str, float, str]:
    return recording, round(start, 6), class_key(rttm_word(class_name))


def _found_by_class(pairs: dict[str, Pair], table: Table | None, collar: float | None) -> dict[str, Found]:
    """Judge every event that was found. Events match by their overlap, whatever their length, or within a collar."""
    probability_of = {}
    if table and "probability" in table.columns:
        keys = map(_event_key, table.columns["id"], table.numbers("start").tolist(), table.columns["predicted"])
        probability_of = dict(zip(keys, table.numbers("probability").tolist(), strict=True))
    is_right: dict[str, list[bool]] = defaultdict(list)
    probabilities: dict[str, list[float]] = defaultdict(list)
    n_true: Counter[str] = Counter()
    for pair in pairs.values():
        truth, output = pair.scored()
        n_true.update(span.name for span in truth)
        for name in {span.name for span in output}:
            true_events = sorted(span for span in truth if span.name == name)
            events = sorted(span for span in output if span.name == name)
            is_right[name] += found_events(true_events, events, collar=collar).tolist()
            keys_of_events = [_event_key(pair.name, event.start, name) for event in events]
            probabilities[name] += [probability_of.get(key, math.nan) for key in keys_of_events]
    names = sorted({*n_true, *is_right})
    return {name: Found(np.array(is_right[name], bool), np.array(probabilities[name]), n_true[name]) for name in names}


def _by_class(
    pairs: dict[str, Pair],
    scored_hours: tuple[float, bool],
    table: Table | None,
    comparison: Comparison,
    summary: Summary,
    report: Report,
) -> None:
    """Add each class of sound to the summary and the report, with its precision, recall and false alarms."""
    hours, are_exact = scored_hours
    by_class = {}
    for name, found in _found_by_class(pairs, table, comparison.collar).items():
        false_alarms_an_hour = float((~found.is_right).sum() / max(hours, 1e-9))
        by_class[name] = found.facts() | {"false_alarms_an_hour": round(false_alarms_an_hour, 2)}
    summary.facts |= {"classes": by_class, "hours": round(hours, 6)}
    summary.lines = [
        *lines_by_class(by_class),
        "event F1 {event_f1:.3f}, segment F1 {segment_f1:.3f}".format(**summary.facts),
    ]
    if not are_exact:
        summary.lines.append("some recordings were not found, and count up to their last event; give --audio")
    weakest = sorted(by_class, key=lambda name: by_class[name]["f1"])
    report.notes = [f"The weakest classes are {some(weakest, 3)}.", *summary.lines[len(by_class) + 2 :]]
    report.tables["Classes"] = [{"class": name} | facts for name, facts in by_class.items()]


def _describe(facts: dict[str, Any], n_recordings: int) -> list[str]:
    """Give the terminal's lines for a timeline of speakers."""
    lines = [f"{counted(n_recordings, 'recordings')}, with {facts['scored_seconds']:.0f} s of scored sound"]
    if facts["der"] is not None:
        lines.append("DER {der:.2f}%: {missed:.2f} missed, {false_alarm:.2f} false alarm, {confusion:.2f} confusion")
    if facts["der"] is not None and facts["segment_f1"]:
        lines.append("error if the names must match too: {identification_error:.2f}%")
    by_name = "event F1 {event_f1:.3f}, segment F1 {segment_f1:.3f}"
    lines.append(by_name if facts["segment_f1"] else "no name agrees with the reference, so both F1 scores are 0")
    return [line.format(**facts) for line in lines]


def evaluate_groups(table: Table, reference: Path | None, summary: Summary, report: Report) -> None:
    """Measure groups against the table's own labels, or against those that the DATA ``reference`` gives its ids."""
    ids = table.columns.get("id") or list(map(str, table.lines))
    groups = table.columns["group"]
    labels = table.columns.get("label", [""] * len(ids))
    if reference:
        rows = open_data([str(reference)]).rows
        label_of = dict(zip(rows.distinct_ids(), rows.label, strict=True))
        labels = [label_of.get(name, "") for name in ids]
    summary.inputs = len(ids)
    for name, group, status in zip(ids, groups, table.columns.get("status", ["no group"] * len(ids)), strict=True):
        if not group:
            summary.fail(name, status)
    pairs = Counter((label, group) for label, group in zip(labels, groups, strict=True) if label and group)
    if not pairs:
        raise ApldaError(f"{table.path} has no row with both a group and a label; give labelled data as --reference")
    summary.facts = {
        "ari": round(adjusted_rand_index(pairs), 6),
        "groups": len({group for _, group in pairs}),
        "classes": len({label for label, _ in pairs}),
        "tested": pairs.total(),
    }
    n_groups, n_classes, n_tested = (summary.facts[name] for name in ("groups", "classes", "tested"))
    counts = f"{counted(n_groups, 'groups')} for {counted(n_classes, 'classes')}, of {counted(n_tested, 'inputs')}"
    summary.lines = [f"adjusted Rand index {summary.facts['ari']:.3f}: {counts}"]
    report.result = f"The adjusted Rand index is {summary.facts['ari']:.3f}, with {counts}."
    report.tables["Groups"] = [summary.facts]
    report.tables["Labels in each group"] = [
        {"group": group, "label": label, "inputs": count} for (label, group), count in pairs.most_common(200)
    ]
