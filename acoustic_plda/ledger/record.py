"""What a ledger holds. The names of these fields, and the order of an entry's, are part of its file's format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from acoustic_plda.arrays import Array
from acoustic_plda.audio.meter import Measurements
from acoustic_plda.audio.waveform import ANY_CHANNEL
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.data.files import MISSING, Signature
from acoustic_plda.spans import Span, gaps, within

ROWS_LOST = "incomplete: the table has lost some of its rows"


class Entry(NamedTuple):
    """One recording, or one channel of it. An id that only the table knows of has the defaults."""

    path: str = ""
    channel: int = ANY_CHANNEL
    signature: Signature = MISSING
    content_hash: str = ""  # empty if the file could not be read, or changed while it was
    spans_checksum: int = 0  # of the starts, ends and channels of its rows in the data
    listing_checksum: int = 0  # of those, and of all else that its list says of it
    regions_checksum: int = 0  # of the regions that detect or diarize kept to
    regions: Sequence[Sequence[float]] | None = None  # the starts and ends of what was analysed, unless all was
    maker: str = ""  # a fingerprint of the model with the options; empty if the recording must be done again
    model: str = ""
    status: str = OK  # or its first failure
    analysed_at: float = 0.0  # in seconds since 1970
    start: str = ""  # when the recording began, in ISO 8601 and with its zone, as far as those are known
    measurements: Measurements | None = None
    is_unknown: bool = False  # whether most of its answers were "unknown"
    n_rows: int = 0
    n_bytes: int = 0  # of its rows in the table
    rttm_name: str = ""
    bands: str | None = None  # the lowest and the highest frequency of each event, for Raven
    start_in_metadata: str = ""  # the instant that the file itself states, if its name gave the start and no zone
    arrived_at: float = 0.0  # when these bytes were first analysed, in seconds since 1970

    @property
    def has_sound(self) -> bool:
        """Whether its content is its own. Two empty or silent files can be equal, and yet be two recordings."""
        return self.status in (OK, ROWS_LOST) and not (self.measurements and self.measurements.is_all_silent)

    def usable_spans(self) -> list[Span]:
        """Give the stretches that were analysed and have sound. If its length is not known, the last has no end."""
        if self.status != OK:
            return []
        seconds = self.measurements.seconds if self.measurements else math.inf
        sounding = gaps(self.measurements.silent_spans if self.measurements else [], 0, seconds)
        if self.regions is None:
            return sounding
        return within(sounding, [Span(start, end) for start, end in self.regions])


@dataclass
class LinkedPeople:
    """The people whom ``diarize --link`` has numbered, with vectors that the ``embedding`` of this fingerprint made.

    ``labels`` has the person of each row of the ``arrays``. ``voice_ids`` tell a label from its namesake elsewhere.
    ``class_marks`` are those of the last model's classes, by which a class is known when it has been renamed.
    """

    embedding: str
    next_number: int
    voice_ids: dict[str, str]
    labels: list[str]
    arrays: dict[str, Array]
    class_marks: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class RunHistory:
    """What earlier runs have seen and told, against which the next one is judged."""

    arrivals: list[float] = field(default_factory=list)  # when the latest runs that found new audio began
    runs_per_arrival: list[int] = field(default_factory=list)  # how many runs it took for each of those
    idle_runs: int = 0  # since the last arrival
    unjudged: list[str] = field(default_factory=list)  # ids that arrived in a run that has not come to its end
    streaks: dict[str, list[int]] = field(default_factory=dict)  # by symptom: recordings with it, and all, lately
    told: list[str] = field(default_factory=list)  # the conditions that have been reported, and still hold
    lost_rows: list[str] = field(default_factory=list)  # the ids whose rows have been reported lost
    maker: str = ""  # that of the last run


@dataclass
class Ledger:
    """The ``entries`` are by id, in the order of the table's rows."""

    entries: dict[str, Entry] = field(default_factory=dict)
    is_incremental: bool = False
    folder: str = ""  # where the table lay when this was written
    table_checksum: str = ""
    replaced_file: str = ""  # the name of the table of replaced rows
    replaced_offset: int = 0  # the size of that table before the latest were added
    raw_rate: int | None = None  # at which files without a header were read
    classes: dict[str, list[str]] = field(default_factory=dict)  # that each model could find, by its fingerprint
    waiting: dict[str, list[int]] = field(default_factory=dict)  # by id, the signature of a half-written file
    mount_points: dict[str, str] = field(default_factory=dict)  # by folder of audio
    label_files: dict[str, str] = field(default_factory=dict)  # a stamp of each Raven or Audacity file's content
    examples: list[tuple[str, float, float, int]] = field(default_factory=list)  # of a search: path, times, channel
    history: RunHistory = field(default_factory=RunHistory)
    people: LinkedPeople | None = None
