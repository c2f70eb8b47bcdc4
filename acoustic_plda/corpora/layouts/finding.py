"""Look for a corpus's landmarks, in any letter case, and below the folders that archives wrap around them."""

import logging
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.corpora.folders import AUDIO_SUFFIXES, walk_audio

log = logging.getLogger(__name__)

_MAX_WRAPPERS = 8  # a folder with more subfolders than this is content, not wrapping
_LOSSLESS_SUFFIXES = (".wav", ".flac", ".sph")


class Recording(NamedTuple):
    """An audio file whose path fits a layout. ``id`` is its path below the folder, and ``path`` its full one."""

    id: str
    path: str
    match: re.Match[str]

    def row(self, **columns: str | float) -> dict[str, str | float]:
        """A record for a manifest. The ``columns`` may replace the id."""
        return {"id": self.id, "path": self.path, **columns}


def subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(Path(entry) for entry in os.scandir(folder) if entry.is_dir() and entry.name[0] not in "._")
    except OSError:  # the plain walk reports it
        return []


def is_named(folder: Path, pattern: str) -> bool:
    return re.fullmatch(pattern, folder.resolve().name, re.IGNORECASE) is not None


def find_folders(folder: Path, pattern: str, *, depth: int = 2) -> list[Path]:
    """The shallowest folders below this one whose names match, with at most ``depth`` folders in between."""
    children = subfolders(folder)
    found = [child for child in children if re.fullmatch(pattern, child.name, re.IGNORECASE)]
    if found or depth == 0 or len(children) > _MAX_WRAPPERS:
        return found
    return [match for child in children for match in find_folders(child, pattern, depth=depth - 1)]


def find_recordings(folder: Path, pattern: str) -> list[Recording]:
    """The recordings whose paths, from the folder's own name on and without their suffixes, end in the pattern.

    People convert a corpus in place, and leave ``X.wav`` or ``X.WAV.wav`` beside ``X.WAV``. Those count as one.
    """
    ending = re.compile(rf"(?:^|/){pattern}$", re.IGNORECASE)
    folder_name = folder.resolve().name
    copies: dict[str, list[Recording]] = defaultdict(list)
    for name, path in walk_audio(folder):
        stem = _without_audio_suffixes(name)
        if stem != name and (match := ending.search(f"{folder_name}/{stem}")):
            copies[stem.lower()].append(Recording(name, path, match))
    if n_doubled := sum(len(files) > 1 for files in copies.values()):
        log.info("%s has %d recordings in more than one format; reading one file of each", folder, n_doubled)
    return [min(files, key=_distance_from_original) for files in copies.values()]


def _without_audio_suffixes(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return _without_audio_suffixes(stem) if suffix.lower() in AUDIO_SUFFIXES else name


def _distance_from_original(recording: Recording) -> tuple[int, bool]:
    """A conversion may have added a suffix, or chosen a lossy format."""
    return recording.id.count("."), not recording.id.lower().endswith(_LOSSLESS_SUFFIXES)
