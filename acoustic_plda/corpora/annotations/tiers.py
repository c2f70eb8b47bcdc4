"""Annotations in tiers, and Praat's TextGrid."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from acoustic_plda.corpora.annotations.annotation import (
    NO_COLUMN,
    NOTE_NAMES,
    TIER_NAMES,
    Annotation,
    Annotations,
    checked_times,
)
from acoustic_plda.errors import ApldaError, UsageError, some, suggest
from acoustic_plda.store.tables import column_name

_LABEL_TIERS = ("label", "labels", "class", "classes", "speaker", "speakers", "event", "events")
# Praat reads only the quoted texts and the words that are numbers. All else, such as "xmin =", is there for people.
_PRAAT_TOKEN = re.compile(
    r'"((?:[^"]|"")*)"|!.*|(?<![^\s=])([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf)|--undefined--)(?!\S)',
    re.IGNORECASE,
)


class Tier(NamedTuple):
    """The label of each of its ``marks`` is the text, which may be empty.

    In ELAN, a tier that ``is_dependent`` comments on another's marks, or else it ``subdivides`` their time.
    """

    name: str
    marks: list[Annotation]
    is_dependent: bool = False
    subdivides: bool = False


def _praat_values(text: str) -> Iterator[str | float]:
    for token in _PRAAT_TOKEN.finditer(text):
        if token[1] is not None:
            yield token[1].replace('""', '"').strip()
        elif token[2]:
            yield math.nan if token[2].startswith("--") else float(token[2])


def read_textgrid(path: Path) -> list[Tier]:
    """Read a TextGrid in the long or the short form. An interval without text is the space between two others.

    praatio 6.2 is not used here, since it reads a file that is cut short without a word, and drops minus signs.
    """
    content = path.read_bytes()
    try:
        values = _praat_values(content.decode(json.detect_encoding(content)))  # Praat saves accents as UTF-16
    except UnicodeDecodeError as error:
        raise ApldaError(f"{path} is not a TextGrid in UTF-8 or UTF-16 (byte {error.start}); save it so") from None

    def take(*kinds: type) -> list[Any]:
        taken = list(itertools.islice(values, len(kinds)))
        if list(map(type, taken)) != list(kinds):
            fault = "is cut short" if tiers and len(taken) < len(kinds) else "is not a TextGrid"
            raise ApldaError(f"{path} {fault}; save it from Praat as a text file")
        return taken

    tiers: list[Tier] = []
    _, _, start, _, n_tiers = take(str, str, float, float, float)
    if not start >= 0:
        raise ApldaError(f"{path} starts at {start:g} s, and its audio at 0; in Praat, shift its times to start at 0")
    while len(tiers) < n_tiers:
        kind, name, _, _, n_marks = take(str, str, float, float, float)
        tiers.append(Tier(name, []))
        for _ in itertools.takewhile(n_marks.__gt__, itertools.count()):
            *times, text = take(float, float, str) if kind == "IntervalTier" else take(float, str)
            if text:
                tiers[-1].marks.append(Annotation("", times[0], times[-1], text))
    if next(values, None) is not None:
        raise ApldaError(f"{path} has more intervals or tiers than it counts; save it from Praat as a text file")
    return tiers


def _tiers_to_read(path: Path, tiers: list[Tier], asked: str) -> list[Tier]:
    if asked not in ("", NO_COLUMN, TIER_NAMES):
        chosen = [tier for tier in tiers if column_name(tier.name) == column_name(asked)]
        if not chosen:
            raise UsageError(f"{path} has no tier {asked}; {suggest(asked, [tier.name for tier in tiers])}")
        return chosen
    named = [tier for tier in tiers if column_name(tier.name) in _LABEL_TIERS]
    if named and asked != TIER_NAMES:
        return named
    tiers = [tier for tier in tiers if column_name(tier.name) not in NOTE_NAMES] or tiers
    independent = [tier for tier in tiers if not tier.is_dependent]
    if asked:  # each event is then taken once, from the tier that has its times
        return independent
    if any(mark.label for tier in independent for mark in tier.marks):
        return [tier for tier in tiers if not tier.subdivides]
    return [tier for tier in tiers if tier.is_dependent and tier.marks] or independent


def annotations_in(path: Path, tiers: list[Tier], asked: str) -> Annotations:
    """A mark's text is its class. Where several tiers each use one and the same mark, a tier's name is."""
    filled = [tier for tier in _tiers_to_read(path, tiers, asked) if tier.marks]
    texts = [{mark.label for mark in tier.marks} for tier in filled]
    has_dependent = any(tier.is_dependent for tier in filled)
    if not asked and len(filled) > 1 and (has_dependent or max(map(len, texts)) > 1):
        raise ApldaError(
            f"{path} has the tiers {some(tier.name for tier in filled)}, and any may hold the classes; name one, "
            f"as in --labels 'tier={filled[0].name}', or give --labels tiers if each tier is a class or a speaker"
        )
    by_tier_name = asked == TIER_NAMES or len(set().union(*texts)) < len(filled)
    found = []
    for tier in filled:
        for mark in tier.marks:
            checked_times(f"{path}, tier {tier.name}", mark.start, mark.end)
            found.append(mark._replace(label="" if asked == NO_COLUMN else tier.name if by_tier_name else mark.label))
    is_choice = len(tiers) > 1 and len(filled) == 1
    return Annotations(found, TIER_NAMES if by_tier_name else f"the tier {filled[0].name}" if is_choice else "")
