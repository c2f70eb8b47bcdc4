"""Find the file that a typed path means."""

import os
import unicodedata
from functools import lru_cache
from pathlib import Path


@lru_cache(maxsize=64)
def _entries_by_composed_name(folder: str, modified_ns: int) -> dict[str, str]:
    """``modified_ns`` is there to keep the cache from outliving a change."""
    return {unicodedata.normalize("NFC", name): name for name in os.listdir(folder)}


def as_on_disk(path: str) -> str:
    """The path with its accented names spelt as the disk has them: macOS stores them decomposed, and editors do not."""
    if path.isascii() or os.path.lexists(path):
        return path
    try:
        os.fsencode(path)
    except UnicodeEncodeError:  # the locale cannot spell it, and the disk's names are UTF-8 all the same
        return os.fsdecode(path.encode(errors="surrogateescape"))
    folder, name = os.path.split(path.rstrip("/"))
    folder = as_on_disk(folder)
    try:
        entries = _entries_by_composed_name(folder or ".", os.stat(folder or ".").st_mtime_ns)
    except OSError:
        return path
    return os.path.join(folder, entries.get(unicodedata.normalize("NFC", name), name))


def resolve_path(folder: Path, typed: str) -> str:
    """A path from a list, which may have been written on Windows, relative to the list's folder."""
    path = as_on_disk(os.path.join(folder.absolute(), typed))
    return path if "\\" not in typed or os.path.exists(path) else resolve_path(folder, typed.replace("\\", "/"))
