"""Put each recording's output beside its reference, and leave out what cannot be judged."""

import logging
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.corpora.annotations.annotation import MAX_SECONDS
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.corpora.recording_names import match_recordings
from acoustic_plda.corpora.spellings import class_key
from acoustic_plda.corpora.timelines import Annotated, read_scored_regions, read_timelines
from acoustic_plda.errors import ApldaError, counted, some
from acoustic_plda.ledger.lookup import Analysed
from acoustic_plda.ledger.record import Entry
from acoustic_plda.spans import Span, gaps, union, within
from acoustic_plda.store.timeline_files import rttm_word
from acoustic_plda.tasks.reported_events import check_within, report_of

log = logging.getLogger(__name__)

_SAME_TIME_SECONDS = 0.01


class Side(NamedTuple):
    """The output or the reference: its ``timelines`` by each recording's name, and the ``source`` that has them."""

    source: Path
    timelines: dict[str, Annotated]


class Pair(NamedTuple):
    """One recording's ``reference`` and ``output``, and the times that are ``left_out`` of the scoring.

    The output calls it by this ``name``. It lasts so many ``seconds``, if a ledger says.
    """

    reference: list[Span]
    output: list[Span]
    left_out: list[Span]
    name: str
    seconds: float | None = None

    def scored(self) -> tuple[list[Span], list[Span]]:
        """Give the parts of both sides that are not left out."""
        regions = gaps(self.left_out, -1, math.inf)
        return within(self.reference, regions), within(self.output, regions)


def read_output(path: Path, analysed: Analysed | None) -> dict[str, Annotated]:
    """Read an output's timelines, with an empty one for each recording in which its ledger says nothing was found."""
    timelines = read_timelines(path)
    for name in analysed.ids if analysed else ():
        timelines.setdefault(name, Annotated(path, label_source="", is_named=True, judged=None))
    return timelines


def _names_in_output(output: Side, reference: Side, analysed: Analysed | None) -> dict[str, str]:
    """Give the output's name for each recording of the reference that it has."""
    audio_paths = {name: analysed.ledger.entries[id_].path for name, id_ in analysed.ids.items()} if analysed else {}
    files = {name: os.path.abspath(annotated.file) for name, annotated in reference.timelines.items()}
    matches = match_recordings(
        output.timelines, reference.timelines, reference.source, paths=audio_paths, other_paths=files
    )
    if not reference.timelines or (output.timelines and not matches):
        raise ApldaError(
            f"{reference.source} has annotations for {some(reference.timelines, 3) or 'nothing'}, and {output.source} "
            f"is about {some(output.timelines, 3)}; give the reference of these recordings, named by their stems"
        )
    return {theirs: ours for ours, theirs in matches.items()}


def _class_key(name: str) -> str:
    """Give what the spellings of a class share, among them RTTM's, which has an underscore for a space."""
    return class_key(rttm_word(name))


def _without_unsure(events: list[Span], truth: Annotated) -> list[Span]:
    """Leave out the events that lie mostly where the reference is unsure of their class, and match nothing sure."""

    def seconds_within(event: Span, spans: list[Span]) -> float:
        of_its_class = [span for span in spans if _class_key(span.name) in ("", _class_key(event.name))]
        return sum(part.end - part.start for part in within([event], union(of_its_class)))

    def is_unsure(event: Span) -> bool:
        is_mostly_within = 2 * seconds_within(event, truth.unsure) > event.end - event.start
        return is_mostly_within and not seconds_within(event, truth.spans)

    return [event for event in events if not is_unsure(event)] if truth.unsure else events


def _was_judged(event: Span, judged: list[Span]) -> bool:
    """Tell whether a reviewed hit is of this event: it overlaps with the same class, or has the very same times."""
    for hit in judged:
        has_its_times = max(abs(hit.start - event.start), abs(hit.end - event.end)) < _SAME_TIME_SECONDS
        overlaps = hit.start < event.end and event.start < hit.end
        if has_its_times or (overlaps and _class_key(hit.name) == _class_key(event.name)):
            return True
    return False


def _pair(name: str, found: Annotated | None, truth: Annotated, entry: Entry | None) -> Pair:
    spans = found.spans if found else []
    if truth.judged is not None:
        spans = [span for span in spans if _was_judged(span, truth.judged)]
    seconds = entry.measurements.seconds if entry and entry.measurements else None
    if found and seconds:
        check_within(report_of(found), name, seconds, is_ours=True)
        check_within(report_of(truth), name, seconds, is_ours=False)
    spans = _without_unsure(spans, truth)
    left_out = [span for span in truth.unsure if not span.name]
    if entry and entry.regions is not None:
        left_out += gaps([Span(start, end) for start, end in entry.regions], 0, MAX_SECONDS)
    return Pair(truth.spans, spans, left_out, name, seconds)


def pair_up(
    output: Side, reference: Side, analysed: Analysed | None, failed: Collection[str], uem: Path | None
) -> dict[str, Pair]:
    """Pair the recordings that are to be measured, by their names in the reference. Those that ``failed`` are not."""
    names_in_output = _names_in_output(output, reference, analysed)
    if extra := sorted(output.timelines.keys() - names_in_output.values() - set(failed)):
        log.warning(f"{counted(len(extra), 'recordings have no reference, and are left out')}: {some(extra, 3)}")
    pairs = {}
    unanalysed = []
    for name, truth in sorted(reference.timelines.items()):
        our_name = names_in_output.get(name, name)
        entry = analysed.entry_named(our_name) if analysed and name in names_in_output else None
        if name in names_in_output and our_name in failed:
            continue
        if (analysed and name not in names_in_output) or (entry and entry.status != OK):
            unanalysed.append(name)
        else:
            found = output.timelines[our_name] if name in names_in_output else None
            pairs[name] = _pair(our_name, found, truth, entry)
    if unanalysed:
        log.warning(
            f"{counted(len(unanalysed), 'recordings were not analysed, and are left out')}: {some(unanalysed, 3)}"
        )
    if uem:
        pairs = _within_uem(pairs, uem)
    if absent := [name for name, pair in pairs.items() if name not in names_in_output and pair.reference]:
        log.warning(
            f"{output.source} has nothing in {some(absent, 3)}, so all that the reference has there counts as missed"
        )
    if any(truth.judged is not None for truth in reference.timelines.values()):
        log.warning(f"{reference.source} holds reviewed hits, so only those are scored, and the true recall is unknown")
    return _spelt_alike(pairs)


def _within_uem(pairs: dict[str, Pair], uem: Path) -> dict[str, Pair]:
    """Keep the recordings that a UEM names, and leave out all that lies outside its regions."""
    regions = read_scored_regions(uem)
    matches = match_recordings(pairs, regions, uem)
    if not matches:
        raise ApldaError(f"{uem} has no region for {some(pairs, 3)}; name each recording there by its stem")
    if unnamed := [name for name in pairs if name not in matches]:
        log.warning(f"{counted(len(unnamed), 'recordings are not in the UEM, and are left out')}: {some(unnamed, 3)}")
    return {
        name: pairs[name]._replace(left_out=pairs[name].left_out + gaps(regions[in_uem].spans, 0, MAX_SECONDS))
        for name, in_uem in sorted(matches.items())
    }


def _spelt_alike(pairs: dict[str, Pair]) -> dict[str, Pair]:
    """Give each class one spelling, the reference's if it has one."""
    spellings = {_class_key(span.name): span.name for pair in pairs.values() for span in pair.output}
    spellings |= {_class_key(span.name): span.name for pair in pairs.values() for span in pair.reference}

    def respelt(spans: list[Span]) -> list[Span]:
        return [span._replace(name=spellings[_class_key(span.name)]) for span in spans]

    return {
        name: pair._replace(reference=respelt(pair.reference), output=respelt(pair.output))
        for name, pair in pairs.items()
    }
