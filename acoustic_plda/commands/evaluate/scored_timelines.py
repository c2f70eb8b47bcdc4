"""A file of events or turns beside its reference, with the counts from which every measure comes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from acoustic_plda.commands.evaluate.pairing import Pair, Side, pair_up, read_output
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.corpora.timelines import Annotated, read_timelines
from acoustic_plda.data.inputs import Reading
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.ledger.lookup import analysed_for
from acoustic_plda.metrics.timelines import Alignment, Mistake, event_matches, event_mistakes, segment_matches
from acoustic_plda.store.tables import Table

DER_COLLAR = 0.25  # seconds, on either side of each boundary
EVENT_COLLAR = 0.2


class Comparison(NamedTuple):
    """The options of evaluate that concern timelines and groups."""

    reference: Path | None = None
    collar: float | None = None
    with_overlap: bool = False
    audio: Path | None = None
    uem: Path | None = None
    labels: str = "auto"


class Ratio(NamedTuple):
    """One recording's part of a measure. Both numbers add up over recordings."""

    numerator: float
    denominator: float


def _failures_in(table: Table | None) -> list[tuple[str, str]]:
    if table is None or "status" not in table.columns:
        return []
    rows = zip(table.columns["id"], table.columns["status"], strict=True)
    return [(name, status) for name, status in rows if status.lower() != OK]


@dataclass(frozen=True)
class ScoredTimelines:
    """``pairs`` and ``reference`` are by each recording's name in the reference, and ``found`` by the output's.

    ``table`` is that of the file at ``path``, if it is one of ours.
    """

    path: Path
    table: Table | None
    comparison: Comparison
    pairs: dict[str, Pair]
    found: dict[str, Annotated]
    reference: dict[str, Annotated]
    failures: list[tuple[str, str]]

    @classmethod
    def read(cls, path: Path, table: Table | None, comparison: Comparison) -> Self:
        if comparison.reference is None:
            raise UsageError(f"{path} has no truth in it; give --reference, a file of annotations or a folder of them")
        if comparison.collar is not None and not 0 <= comparison.collar < 1e6:
            raise UsageError(f"--collar is {comparison.collar:g}; give seconds, from 0 up")
        reading = Reading(labels=comparison.labels)
        if comparison.labels != "auto" and not reading.label_column:
            raise UsageError(f"--labels is {comparison.labels!r}; give column=NAME, tier=NAME or tiers")
        failures = _failures_in(table)
        analysed = analysed_for(path)
        found = read_output(path, analysed)
        reference = read_timelines(comparison.reference, found, passed_over=path, label_column=reading.label_column)
        failed = {name for name, _ in failures}
        pairs = pair_up(Side(path, found), Side(comparison.reference, reference), analysed, failed, comparison.uem)
        if not pairs:
            raise ApldaError(f"every recording of {path} has failed; there is nothing to measure")
        return cls(path, table, comparison, pairs, found, reference, failures)

    def with_failures_as_misses(self, other: "ScoredTimelines") -> Self:
        """Take it that nothing was found in a recording that has failed here, and that the other has scored."""
        failed = dict(self.failures)
        missed = {name: pair._replace(output=[]) for name, pair in other.pairs.items() if pair.name in failed}
        return replace(self, pairs=missed | self.pairs)

    @cached_property
    def are_sounds(self) -> bool:
        """Tell sounds from speakers, who come as RTTM or have names that only a diariser gives."""
        names = {span.name for pair in self.pairs.values() for span in pair.output}
        is_rttm = any(annotated.file.suffix.lower() == ".rttm" for annotated in self.reference.values())
        return not is_rttm and not any(re.fullmatch(r"(speaker|person)_?\d+", name, re.IGNORECASE) for name in names)

    @property
    def der_collar(self) -> float:
        return DER_COLLAR if self.comparison.collar is None else self.comparison.collar

    @property
    def event_collar(self) -> float | None:
        """A turn must start and end within a collar. A sound's edges are vague, so it matches by overlap."""
        return EVENT_COLLAR if self.comparison.collar is None and not self.are_sounds else self.comparison.collar

    @property
    def terms_of_der(self) -> str:
        overlap = "scored" if self.comparison.with_overlap else "left out"
        return f"with a collar of {self.der_collar:g} s and the overlap {overlap}"

    @property
    def settings(self) -> dict[str, Any]:
        matching = "by overlap" if self.event_collar is None else f"within {self.event_collar:g} s"
        return {"collar": self.der_collar, "with_overlap": self.comparison.with_overlap, "events_match": matching}

    def alignment(self, name: str) -> Alignment:
        pair = self.pairs[name]
        overlap = self.comparison.with_overlap
        return Alignment(
            pair.reference, pair.output, collar=self.der_collar, with_overlap=overlap, left_out=pair.left_out
        )

    def mistakes(self, name: str) -> list[Mistake]:
        """List what counts against a recording's main measure, which is the event F1 or the DER."""
        if self.are_sounds:
            return event_mistakes(*self.pairs[name].scored(), collar=self.event_collar)
        return self.alignment(name).mistakes()

    def _ratios_of(self, name: str) -> dict[str, Ratio]:
        pair = self.pairs[name]
        errors = self.alignment(name).errors()
        undetected = errors.missed + errors.false_alarm
        seconds = {
            "der": undetected + errors.confusion,
            "missed": errors.missed,
            "false_alarm": errors.false_alarm,
            "confusion": errors.confusion,
            "identification_error": undetected + errors.misnamed,
        }
        ratios = {key: Ratio(100 * part, errors.speech) for key, part in seconds.items()}
        whole = Alignment(pair.reference, pair.output, collar=0, with_overlap=True, left_out=pair.left_out)
        by_speaker = whole.jaccard_errors()
        ratios["jer"] = Ratio(100 * float(by_speaker.sum()), len(by_speaker))
        matches = {
            "event_f1": event_matches(*pair.scored(), collar=self.event_collar),
            "segment_f1": segment_matches(*pair.scored()),
        }
        return ratios | {key: Ratio(2 * both, true + found) for key, (both, true, found) in matches.items()}

    @cached_property
    def ratios(self) -> dict[str, dict[str, Ratio]]:
        """Each recording's part of each measure."""
        return {name: self._ratios_of(name) for name in self.pairs}

    def facts(self, names: Iterable[str]) -> dict[str, Any]:
        """Measure some recordings together. An error rate is None if no speech was scored."""
        parts = [self.ratios[name] for name in names]
        facts: dict[str, Any] = {}
        for key in parts[0]:
            numerator, denominator = map(sum, zip(*(part[key] for part in parts), strict=True))
            if key.endswith("f1"):
                facts[key] = round(numerator / max(denominator, 1), 6)
            else:
                facts[key] = round(numerator / denominator, 4) if denominator else None
        return facts | {"scored_seconds": round(sum(part["der"].denominator for part in parts), 3)}
