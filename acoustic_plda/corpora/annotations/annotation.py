"""What every reader of annotations gives."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from acoustic_plda.audio.waveform import ANY_CHANNEL
from acoustic_plda.errors import ApldaError

MAX_SECONDS = 1e9
# In place of the name of the column or the tier that holds the classes.
NO_COLUMN = "none"
TIER_NAMES = "the tiers' names"
NOTE_NAMES = "note notes comment comments remark remarks observer annotator".split()  # never the classes


class Annotation(NamedTuple):
    """``recording`` is empty if the file does not name one. With times of NaN, it names one that has no events.

    One that ``is_unsure`` may or may not hold an event of its label, or without a label, of any class.
    """

    recording: str
    start: float
    end: float
    label: str
    channel: int = ANY_CHANNEL
    is_unsure: bool = False

    @classmethod
    def nothing_in(cls, recording: str) -> "Annotation":
        return cls(recording, math.nan, math.nan, "")


class Annotations(NamedTuple):
    """Those of one file. ``label_source`` says which column or tier gave the classes, where there was a choice.

    ``lines`` has the line of each recording, start and end, if the file has lines. A list of reviewed hits has the
    accepted ones as its ``items``, and the others as ``rejected``; any other file has None there. A detector's table
    has ``confidences``, by recording, start, end and label.
    """

    items: list[Annotation]
    label_source: str = ""
    lines: Mapping[tuple[str, float, float], int] = MappingProxyType({})
    rejected: list[Annotation] | None = None
    confidences: Mapping[tuple[str, float, float, str], float] = MappingProxyType({})


def checked_times(where: str, start: float, end: float) -> tuple[float, float]:
    if not 0 <= start <= end <= MAX_SECONDS:
        raise ApldaError(
            f"{where}: an event from {start:g} to {end:g} s; give seconds, with 0 <= start <= end <= {MAX_SECONDS:g}"
        )
    return round(start, 9), round(end, 9)  # an end may be a sum, with its rounding error
