"""Measure what aplda detect or diarize wrote."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from acoustic_plda.commands.evaluate.by_class import Found, lines_by_class, weakest_classes
from acoustic_plda.commands.evaluate.pairing import Pair
from acoustic_plda.commands.evaluate.scored_timelines import ScoredTimelines
from acoustic_plda.commands.evaluate.stretches import worst_stretches
from acoustic_plda.corpora.spellings import class_key
from acoustic_plda.data.files import seconds_of
from acoustic_plda.errors import AudioError, counted, some
from acoustic_plda.experiments.result import Listing, Result
from acoustic_plda.metrics.timelines import (
    found_events,
)
from acoustic_plda.pages.timeline_figures import find_audio
from acoustic_plda.spans import gaps
from acoustic_plda.store.tables import Table
from acoustic_plda.store.timeline_files import rttm_word
from acoustic_plda.tasks.reported_events import check_within, report_of

ByRecording = dict[str, dict[str, Any]]


def _hours(scored: ScoredTimelines) -> tuple[float, bool]:
    """Count the scored hours, and say whether that is exact. A recording that is not found ends with its last event."""
    found, reference, audio = scored.found, scored.reference, scored.comparison.audio
    total = 0.0
    are_exact = True
    for name, pair in scored.pairs.items():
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


def _of_sounds(scored: ScoredTimelines, total: dict[str, Any], by_recording: ByRecording) -> Result:
    """Give each class of sound its precision, its recall and its false alarms."""
    hours, are_exact = _hours(scored)
    by_class = {}
    for name, found in _found_by_class(scored.pairs, scored.table, scored.comparison.collar).items():
        false_alarms_an_hour = round(float((~found.is_right).sum() / max(hours, 1e-9)), 2)
        by_class[name] = found.facts() | found.best_threshold() | {"false_alarms_an_hour": false_alarms_an_hour}
    recordings = counted(len(by_recording), "recordings")
    result = Result(
        sentence=f"The event F1 is {total['event_f1']:.3f}, over {recordings}.",
        figures={"classes": by_class, "hours": round(hours, 6)},
        lines=[*lines_by_class(by_class), "event F1 {event_f1:.3f}, segment F1 {segment_f1:.3f}".format(**total)],
        notes=weakest_classes(by_class),
        tables=[
            Listing("Classes", [{"class": name} | facts for name, facts in by_class.items()]),
            *_tables(total, by_recording, ["event_f1", "segment_f1"]),
        ],
    )
    if not by_class:
        result.sentence = f"Nothing was scored, since neither side has an event in the {recordings}."
        result.lines = [result.sentence]
        result.tables = []
    if not are_exact:
        result.caveats.append("Some recordings were not found, and count up to their last event; give --audio.")
    if any("best_threshold" in facts for facts in by_class.values()):
        result.notes.append(
            "A best threshold is the best among the events that were found, and so it can only drop some."
        )
    return result


def _of_speakers(scored: ScoredTimelines, total: dict[str, Any], by_recording: ByRecording) -> Result:
    recordings = counted(len(by_recording), "recordings")
    lines = [f"{recordings}, with {total['scored_seconds']:.0f} s of scored sound"]
    shown = ["der", "missed", "false_alarm", "confusion", "jer"]
    if total["der"] is None:
        sentence = f"There is no DER, since no speech is scored in the {recordings} {scored.terms_of_der}."
        lines.append(sentence)
    else:
        sentence = f"The diarisation error rate is {total['der']:.2f}% over {recordings}, {scored.terms_of_der}."
        parts = "{missed:.2f} missed, {false_alarm:.2f} false alarm, {confusion:.2f} confusion".format(**total)
        lines += [f"DER {total['der']:.2f}%: {parts}, {scored.terms_of_der}", f"JER {total['jer']:.2f}%"]
        if total["segment_f1"]:  # or the names are a diariser's own
            lines.append(f"error if the names must match too: {total['identification_error']:.2f}%")
            shown.append("identification_error")
    by_name = "event F1 {event_f1:.3f}, segment F1 {segment_f1:.3f}".format(**total)
    lines.append(by_name if total["segment_f1"] else "no name agrees with the reference, so both F1 scores are 0")
    tables = _tables(total, by_recording, [*shown, "scored_seconds", "classes", "classes_found"])
    return Result(sentence=sentence, lines=lines, tables=tables)


def _tables(total: dict[str, Any], by_recording: ByRecording, shown: list[str]) -> list[Listing]:
    each = [{"recording": name} | {key: facts[key] for key in shown} for name, facts in by_recording.items()]
    return [
        Listing("All recordings; errors in percent", [{key: total[key] for key in shown if key in total}]),
        Listing("Each recording", each),
    ]


def _worst_recordings(scored: ScoredTimelines, by_recording: ByRecording) -> list[str]:
    if scored.are_sounds:
        errors = {
            name: 1 - facts["event_f1"]
            for name, facts in by_recording.items()
            if facts["classes"] or facts["classes_found"]
        }
    else:
        errors = {name: facts["der"] or 0 for name, facts in by_recording.items()}
    worst = sorted((name for name in errors if errors[name]), key=lambda name: -errors[name])
    return [f"The worst recordings are {some(worst, 3)}."] if worst and len(by_recording) > 1 else []


def evaluate_timelines(scored: ScoredTimelines) -> Result:
    """Measure each recording and all together, and find the worst stretches."""
    by_recording = {name: scored.facts([name]) for name in scored.pairs}
    for name, pair in scored.pairs.items():
        by_recording[name]["classes"] = len({span.name for span in pair.reference})
        by_recording[name]["classes_found"] = len({span.name for span in pair.output})
    total = scored.facts(scored.pairs)
    result = (_of_sounds if scored.are_sounds else _of_speakers)(scored, total, by_recording)
    result.settings = scored.settings
    result.figures = total | scored.settings | {"recordings": by_recording} | result.figures
    result.failures = scored.failures
    result.inputs = len(scored.pairs) + len(dict(scored.failures))
    if sources := sorted({annotated.label_source for annotated in scored.reference.values()} - {""}):
        result.figures["classes_from"] = sources
        result.lines.append(f"the classes are those of {some(sources)}")
        result.notes.append(f"The classes are those of {some(sources)}.")
    result.worst_errors, result.pictures, notes = worst_stretches(scored)
    result.notes += [*_worst_recordings(scored, by_recording), *notes]
    return result
