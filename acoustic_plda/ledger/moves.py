"""Find where the recordings of a ledger have gone, so that their rows follow them and are never doubled."""

import os
from collections.abc import Callable, Collection, Hashable, Mapping
from datetime import datetime
from typing import NamedTuple

from acoustic_plda.corpora.clock import may_be_one_instant
from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.ledger.contents import CRC_DIGITS, Contents, hashes_agree
from acoustic_plda.ledger.listing import with_start
from acoustic_plda.ledger.record import Entry


class _Clue(NamedTuple):
    """What a known recording and a file with the same bytes must also share, for them to be one recording."""

    of: Callable[[Entry], Hashable]
    needs_sound: bool = False  # since dead recorders write equal files
    needs_original_gone: bool = False  # since a second file that is only equal may be meant as a second recording


def _file_name(entry: Entry) -> str:
    return os.path.basename(entry.path)


def _start(entry: Entry) -> str:
    return entry.start or with_start(entry).start


# The surest come first, so that among several equal files each gets its own rows.
_CLUES = (
    _Clue(lambda entry: entry.path),
    _Clue(lambda entry: (_file_name(entry), entry.signature.modified_ns)),
    _Clue(lambda entry: entry.signature.modified_ns),
    _Clue(_file_name, needs_sound=True),
    _Clue(_start, needs_sound=True, needs_original_gone=True),
    _Clue(lambda _: None, needs_sound=True, needs_original_gone=True),
)


def may_begin_together(first: Entry, second: Entry) -> bool:
    """Whether nothing says that two recordings began at different times."""
    starts = _start(first), _start(second)
    return not all(starts) or may_be_one_instant(*map(datetime.fromisoformat, starts))


def _bytes_key(entry: Entry) -> tuple[int, str]:
    return entry.signature.size, entry.content_hash[:CRC_DIGITS]


def find_moves(lost: Mapping[str, Entry], files: Mapping[str, Entry], contents: Contents) -> dict[str, str]:
    """Give the name among the ``files`` of each ``lost`` recording that one of them is, by the recording's own name.

    An entry matches only a file with its ``spans_checksum``, so that each channel or segment finds its own.
    """
    hashes = {(entry.path, entry.signature): entry.content_hash for entry in lost.values() if entry.content_hash}
    sizes = {signature.size for _, signature in hashes}
    unclaimed = {
        name: file._replace(content_hash=hashes.get((file.path, file.signature)) or contents.hash_of(file.path))
        for name, file in files.items()
        if file.signature.size in sizes
    }
    wanted = set(map(_bytes_key, unclaimed.values()))
    candidates = {name: entry for name, entry in lost.items() if _bytes_key(entry) in wanted}
    moves: dict[str, str] = {}
    for clue in _CLUES:
        names_by_key: dict[Hashable, list[str]] = {}
        for name, entry in reversed(candidates.items()):
            if name not in moves and (entry.has_sound or not clue.needs_sound):
                names_by_key.setdefault((_bytes_key(entry), entry.spans_checksum, clue.of(entry)), []).append(name)
        for new_name, file in list(unclaimed.items()) if names_by_key else ():
            names = names_by_key.get((_bytes_key(file), file.spans_checksum, clue.of(file)))
            if not names or not hashes_agree(lost[names[-1]].content_hash, file.content_hash):
                continue
            original = lost[names[-1]]
            if clue.needs_original_gone and (
                contents.is_at(original, original.path) or not may_begin_together(original, file)
            ):
                continue
            moves[names.pop()] = new_name
            del unclaimed[new_name]
    return moves


def find_new_ids(lost: Mapping[str, Entry], files: Mapping[str, Entry]) -> dict[str, str]:
    """Give the new id of each ``lost`` recording whose very path is among the ``files``, whatever that now holds."""
    names = {(file.path, file.spans_checksum): name for name, file in files.items()}
    new_ids = {}
    for name, entry in lost.items() if names else ():
        if (entry.path, entry.spans_checksum) in names:
            new_ids[name] = names.pop((entry.path, entry.spans_checksum))
    return new_ids


def find_deleted_copies(entries: Mapping[str, Entry], unlisted: Collection[str]) -> dict[str, str]:
    """Find the ``unlisted`` recordings that have been deleted, each with an equal one of ``entries`` that remains.

    So a file that is copied and then deleted is one recording, whether or not a run came between the two steps.
    Equal files that arrived in one run stay apart, since they were given as two.
    """
    hashes = {entries[name].content_hash[:CRC_DIGITS] for name in unlisted} - {""}
    names_by_content: dict[Hashable, list[str]] = {}
    for name, entry in entries.items():
        if entry.content_hash[:CRC_DIGITS] in hashes and entry.has_sound:
            names_by_content.setdefault((_bytes_key(entry), entry.spans_checksum), []).append(name)

    deleted = {}
    for names in names_by_content.values():
        remaining = list(names)
        for name in sorted(names, key=lambda name: entries[name].arrived_at):  # so that the latest is kept
            if name not in unlisted:
                continue
            copy = next((other for other in remaining if _stands_for(entries[other], entries[name])), None)
            if copy is not None and not os.path.exists(entries[name].path):
                deleted[name] = copy
                remaining.remove(name)
    return deleted


def _stands_for(copy: Entry, entry: Entry) -> bool:
    if copy.arrived_at == entry.arrived_at or copy.status != OK:
        return False
    return hashes_agree(copy.content_hash, entry.content_hash) and may_begin_together(copy, entry)


def find_displaced(lost: Mapping[str, Entry], files: Mapping[str, Entry], taken: Collection[str]) -> dict[str, str]:
    """Give a longer id to each deleted recording whose id one of the ``files`` now has, from another folder."""
    new_ids: dict[str, str] = {}
    for name, entry in lost.items():
        if name not in files or not entry.path.endswith("/" + name) or os.path.exists(entry.path):
            continue
        folder, other_folder = entry.path.removesuffix(name), files[name].path.removesuffix(name)
        if not os.path.isdir(folder) or os.path.realpath(folder) == os.path.realpath(other_folder):
            continue
        longer_id = printable(os.path.basename(os.path.normpath(folder))) + "/" + name
        new_ids[name] = printable(entry.path) if longer_id in taken else longer_id
    return new_ids
