"""Tell whether a file holds what the ledger knows of, whatever it is now called."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from functools import cache

from acoustic_plda.audio.meter import Measurements, checksums_of_beginnings
from acoustic_plda.data.files import signature
from acoustic_plda.errors import AudioError
from acoustic_plda.ledger.record import Entry, Ledger

CRC_DIGITS = 8


def content_hash(path: str) -> str:
    """Give the CRC-32 of a file and then the start of its SHA-256, or nothing if it cannot be read.

    Earlier releases kept the CRC alone, which is too short to tell 100,000 files apart.
    """
    if not os.path.isfile(path):  # reading a pipe would wait for ever
        return ""
    crc, sha = 0, hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(2**20):
                crc = zlib.crc32(block, crc)
                sha.update(block)
    except OSError:
        return ""
    return f"{crc:0{CRC_DIGITS}x}{sha.hexdigest()[:24]}"


def hashes_agree(first: str, second: str) -> bool:
    """Compare two content hashes as far as both go."""
    return bool(first and second) and (first.startswith(second) or second.startswith(first))


class Contents:
    """Compares files with entries, and reads each file at most once for that."""

    def __init__(self) -> None:
        self.hash_of = cache(content_hash)

    def are_same(self, known: Entry, file: Entry) -> bool:
        """Whether the ``file``, of which only the path and the signature count, has the bytes that ``known`` had."""
        if known.signature == file.signature:
            return True
        if known.signature.size != file.signature.size or not known.content_hash:
            return False
        return hashes_agree(known.content_hash, self.hash_of(file.path))

    def is_at(self, known: Entry, path: str) -> bool:
        """Whether the file at this path has the bytes that ``known`` had."""
        file = Entry(path=path, signature=signature(path))
        return file.signature.exists and self.are_same(known, file)


def earlier_states(path: str, now: Measurements, candidates: Sequence[Entry], raw_rate: int | None) -> list[Entry]:
    """Pick the candidates whose audio is the beginning of this file's, or the whole of it."""
    measured = [(entry, entry.measurements) for entry in candidates if entry.measurements]
    fitting = [(entry, then) for entry, then in measured if then.rate == now.rate and then.n_samples <= now.n_samples]
    checksums = {now.n_samples: now.checksum}
    if lengths := {then.n_samples for _, then in fitting} - {now.n_samples}:
        try:
            checksums |= checksums_of_beginnings(path, lengths, raw_rate)
        except AudioError:
            return []
    return [entry for entry, then in fitting if checksums.get(then.n_samples) == then.checksum]


def _missing_levels(path: str) -> int:
    """Count the parts at the end of a path that do not exist."""
    return 0 if os.path.exists(path) else 1 + _missing_levels(os.path.dirname(path))


def follow_table(ledger: Ledger, folder_now: str) -> None:
    """Change the paths of the audio that was moved along with the table, whose folder is now ``folder_now``.

    A file that has been deleted goes with its folder.
    """
    if ledger.folder in ("", folder_now):
        return
    for name, entry in ledger.entries.items():
        if not entry.path or os.path.exists(entry.path):
            continue
        moved_along = os.path.normpath(os.path.join(folder_now, os.path.relpath(entry.path, ledger.folder)))
        if _missing_levels(moved_along) < _missing_levels(entry.path):
            ledger.entries[name] = entry._replace(path=moved_along)
