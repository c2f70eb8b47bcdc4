"""LibriSpeech as a speaker corpus, under our own protocol.

Files are cut into 3 s pieces, and a last piece is kept from 2 s up. A chapter is a session. A speaker's
highest-numbered chapter tests and the others train; speakers with one chapter are strangers.
"""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import soundfile

from acoustic_plda.corpora.layouts.finding import find_folders, matching_audio
from acoustic_plda.corpora.manifest import Manifest

SUBSET = r"(dev|test|train)-(clean|other)(-\d+)?"
_PIECE, _SHORTEST = 3, 2  # seconds


def read(folder: Path) -> Manifest | None:
    return read_subset(folder) if find_folders(folder, SUBSET, 1) else None


def read_subset(folder: Path) -> Manifest:
    found = list(matching_audio(folder, r"(\d+)/(\d+)/(\1-\2-\d+)"))
    chapters: dict[str, set[int]] = defaultdict(set)
    for match, _ in found:
        chapters[match[1]].add(int(match[2]))
    records: list[dict[str, Any]] = []
    for match, row in found:
        speaker, chapter, name = match.groups()
        if len(chapters[speaker]) == 1:
            split = "strangers"
        else:
            split = "test" if int(chapter) == max(chapters[speaker]) else "train"
        try:
            seconds = math.floor(min(soundfile.info(row["path"]).duration, 3600) * 100) / 100
        except soundfile.LibsndfileError:
            seconds = _PIECE  # one row, which will say why the file cannot be read
        for piece, start in enumerate(range(0, math.floor(seconds - _SHORTEST) + 1, _PIECE)):
            times = {"id": f"{name}-{piece:02}", "start": start, "end": min(start + _PIECE, seconds)}
            records.append(row | times | {"label": speaker, "session": chapter, "split": split})
    return Manifest.from_records(records)
