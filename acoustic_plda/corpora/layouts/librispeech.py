"""LibriSpeech as a speaker corpus, under our own protocol.

Files are cut into 3 s pieces, and a last piece is kept from 2 s up. A chapter is a session. A speaker's
highest-numbered chapter tests and the others train; speakers with one chapter are strangers.
"""

import math
from collections import defaultdict
from pathlib import Path

import soundfile

from acoustic_plda.corpora.layouts.finding import find_folders, find_recordings
from acoustic_plda.corpora.manifest import Manifest

SUBSET = r"(dev|test|train)-(clean|other)(-\d+)?"
_FILE = r"(?P<speaker>\d+)/(?P<chapter>\d+)/(?P<utterance>(?P=speaker)-(?P=chapter)-\d+)"
_PIECE_SECONDS = 3
_SHORTEST_SECONDS = 2
_LONGEST_SECONDS = 3600  # a FLAC file of unknown length claims to be endless


def read(folder: Path) -> Manifest | None:
    return read_subset(folder) if find_folders(folder, SUBSET, depth=1) else None


def read_subset(folder: Path) -> Manifest:
    recordings = find_recordings(folder, _FILE)
    chapters_of: dict[str, set[int]] = defaultdict(set)
    for recording in recordings:
        chapters_of[recording.match["speaker"]].add(int(recording.match["chapter"]))
    records = []
    for recording in recordings:
        speaker, chapter, utterance = recording.match.group("speaker", "chapter", "utterance")
        split = _split_of(int(chapter), chapters_of[speaker])
        for number, (start, end) in enumerate(_pieces(recording.path)):
            name = f"{utterance}-{number:02}"
            records.append(recording.row(id=name, start=start, end=end, label=speaker, session=chapter, split=split))
    return Manifest.from_records(records)


def _split_of(chapter: int, speakers_chapters: set[int]) -> str:
    if len(speakers_chapters) == 1:
        return "strangers"
    return "test" if chapter == max(speakers_chapters) else "train"


def _pieces(path: str) -> list[tuple[float, float]]:
    """The start and the end of each piece of a file, in seconds."""
    try:
        seconds = math.floor(min(soundfile.info(path).duration, _LONGEST_SECONDS) * 100) / 100
    except soundfile.LibsndfileError:
        seconds = _PIECE_SECONDS  # one row, which will say why the file cannot be read
    starts = range(0, math.floor(seconds - _SHORTEST_SECONDS) + 1, _PIECE_SECONDS)
    return [(start, min(start + _PIECE_SECONDS, seconds)) for start in starts]
