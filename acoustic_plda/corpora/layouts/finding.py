"""Look for a corpus's landmarks, in any letter case, and below the folders that archives wrap around them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from acoustic_plda.corpora.folders import walk_audio

_MAX_WRAPPERS = 8  # a folder with more subfolders than this is content, not wrapping


def subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(Path(entry) for entry in os.scandir(folder) if entry.is_dir() and entry.name[0] not in "._")
    except OSError:  # the plain walk reports it
        return []


def find_folders(folder: Path, pattern: str, depth: int = 2) -> list[Path]:
    """The shallowest folders below this one whose names match."""
    children = subfolders(folder)
    found = [child for child in children if re.fullmatch(pattern, child.name, re.IGNORECASE)]
    if found or depth == 0 or len(children) > _MAX_WRAPPERS:
        return found
    return [match for child in children for match in find_folders(child, pattern, depth - 1)]


def matching_audio(folder: Path, pattern: str) -> Iterator[tuple[re.Match[str], dict[str, str]]]:
    """Each file whose path, without its suffix, ends in the pattern: the match, and its row's id and path."""
    for name, path in walk_audio(folder):
        if match := re.search(rf"(?:^|/){pattern}\.\w+$", f"{folder.resolve().name}/{name}", re.IGNORECASE):
            yield match, {"id": name, "path": path}
