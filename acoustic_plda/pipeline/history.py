"""What an incremental output already covers, so that only new and changed inputs are worked on.

The record lies beside the output and is written after it. If it is behind or lost, work is repeated, and the
fresh rows replace the old: nothing is ever doubled.
"""

import json
import logging
import os
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.errors import ApldaError
from acoustic_plda.frontend.decode import PASSING
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.inputs import signature
from acoustic_plda.pipeline.job import Summary
from acoustic_plda.store.outputs import beside, replacing

log = logging.getLogger(__name__)
Part = TypeVar("Part")

FORMAT = 1
# Finished work is saved this often, or less if saving would take over a tenth of the time.
COMMIT_SECONDS = 2.0


class Entry(NamedTuple):
    """One id: its file's path, signature and CRC; checksums of its spans and of all that its list says of it; what
    made it; how it went; and how many rows it has in the output."""

    path: str
    signature: list[int]
    crc: int | None
    spans: int
    listed: int
    maker: str
    status: str
    rows: int


def _checksum(rows: Iterable[object]) -> int:
    return zlib.crc32(repr(sorted(map(str, rows))).encode())


def _crc(path: str) -> int | None:
    crc = 0
    try:
        with open(path if os.path.isfile(path) else "", "rb") as file:
            while block := file.read(2**20):
                crc = zlib.crc32(block, crc)
    except OSError:
        return None
    return crc


def _by_id(rows: Manifest) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for row, name in enumerate(rows.id.tolist()):
        members.setdefault(name, []).append(row)
    return members


class History:
    """``maker`` is a fingerprint of the model and options, and ``present`` counts each id's rows in the output.

    ``renamed`` gathers the ids whose files have been done again under another, and whose rows are to go.
    """

    def __init__(self, output: Path, maker: str, present: Mapping[str, int], retry_failed: bool) -> None:
        self._path, self._maker, self._retry = beside(output, "history"), maker, retry_failed
        self._present = set(present)
        self._entries = {name: entry for name, entry in self._read().items() if entry.rows == present.get(name)}
        self._unlisted: dict[tuple[str, int], str] = {}
        self.renamed: set[str] = set()
        self._wanted: dict[str, Entry] = {}
        self._crcs: dict[str, int | None] = {}
        self._changed = False
        self._wait = COMMIT_SECONDS
        self.remade = self.unchanged = 0

    def _read(self) -> dict[str, Entry]:
        if not self._path.exists():
            return {}
        with suppress(ValueError, TypeError, LookupError, OverflowError, AttributeError, RecursionError):
            record = json.loads(self._path.read_bytes())
            if record["format"] > FORMAT:
                raise ApldaError(f"{self._path} has format {record['format']}, newer than {FORMAT}; upgrade aplda")
            entries = {name: Entry(*entry) for name, entry in record["inputs"].items()}
            if all(isinstance(e.path + e.status, str) and int(e.signature[0]) >= -1 for e in entries.values()):
                return entries
        log.warning("%s is damaged, so every input is done again", self._path)
        return {}

    def pending(self, data: Dataset) -> Array:
        """A mask of the rows to do. A file that was only touched, moved or copied is not among them."""
        rows, mask = data.rows, np.zeros(len(data.rows), bool)
        columns = rows.start, rows.end, rows.label, rows.session, rows.fold, rows.split
        listed = list(zip(*(column.tolist() for column in columns), strict=True))
        paths, ids = rows.path.tolist(), _by_id(rows)
        signatures = {path: signature(path) for path in dict.fromkeys(paths)}
        if all(size < 0 for size, *_ in signatures.values()):
            raise ApldaError(f"no file of {data.source} exists; check the paths, and that their disk is mounted")
        self._unlisted = {
            (os.path.normpath(e.path), e.spans): name for name, e in self._entries.items() if name not in ids
        }
        for name, members in ids.items():
            path, old = paths[members[0]], self._entries.get(name)
            if any(paths[row] != path for row in members):
                raise ApldaError(f"{data.source}: the id {name!r} names several files; give each its own")
            spans, whole = _checksum(listed[row][:2] for row in members), _checksum(listed[row] for row in members)
            new = Entry(path, signatures[path], None, spans, whole, self._maker, OK, 0)
            if name in self._present and new.signature[0] < 0 and not (old and old.signature[0] < 0):
                continue  # still listed, but since removed: its rows stay
            same = old is not None and self._same_file(old, new)
            if old and not same and old.path != path and os.path.exists(old.path):
                raise ApldaError(
                    f"the id {name!r} is {old.path} in the output, and now {path}; give each folder its own output"
                )
            if old and same and (old.listed, old.maker) == (new.listed, new.maker):
                if old.status == OK or not (self._retry or old.status.startswith(PASSING)):
                    self._changed |= old[:2] != new[:2]
                    self._entries[name] = old._replace(path=path, signature=new.signature)
                    self.unchanged += 1
                    continue
                new = new._replace(status=OK if self._retry else old.status)
            self.remade += old is not None and old.maker != new.maker
            self._wanted[name] = new
            mask[members] = True
        return mask

    def _crc(self, path: str) -> int | None:
        if path not in self._crcs:
            self._crcs[path] = _crc(path)
        return self._crcs[path]

    def _same_file(self, old: Entry, new: Entry) -> bool:
        if old.signature == new.signature:
            return True
        return old.crc is not None and old.signature[0] == new.signature[0] and old.crc == self._crc(new.path)

    def record(self, rows: Manifest, summary: Summary, written: Mapping[str, int]) -> set[str]:
        """Note finished inputs, each with its number of ``written`` rows. Returns the ids whose rows are to be kept."""
        accepted, failed = set(), rows.failed
        for name, members in _by_id(rows).items():
            new = self._wanted[name]
            status = next((rows.status[row] for row in members if failed[row]), OK)
            if status == OK or status != new.status:  # the same failure as last time is no news
                summary.count(rows[np.array(members)])
            alias = self._unlisted.get((os.path.normpath(new.path), new.spans), name)
            old = self._entries.get(alias)
            if status.startswith(PASSING) and old and old.status == OK:
                continue  # a result is worth more than a passing error; the next run tries again
            crc = self._crc(new.path)
            # A file that changed while it was read keeps its earlier signature and no CRC, and so is done again.
            crc = crc if signature(new.path) == new.signature else None
            if alias != name:
                self._entries.pop(alias, None)
                self.renamed.add(alias)
            self._entries[name] = new._replace(crc=crc, status=status, rows=written[name])
            self._changed = True
            accepted.add(name)
        return accepted

    def spells(self, parts: Iterator[Part]) -> Iterator[Iterator[Part]]:
        """The parts in runs, after each of which the caller saves the output and then the history."""
        ended = 0.0

        def spell(first: Part) -> Iterator[Part]:
            nonlocal ended
            deadline = time.monotonic() + self._wait
            yield first
            while time.monotonic() < deadline and (part := next(parts, None)) is not None:
                yield part
            ended = time.monotonic()

        if not self._path.exists():  # marks the output as a history before it has any rows
            self._changed = True
            self.save()
        for first in parts:
            yield spell(first)
            self.save()
            self._wait = max(COMMIT_SECONDS, 10 * (time.monotonic() - ended))
        self.save()

    def save(self) -> None:
        if self._changed:
            record: dict[str, Any] = {"format": FORMAT, "inputs": self._entries}
            with replacing(self._path) as file:
                file.write(json.dumps(record).encode())
            self._changed = False

    def report(self, summary: Summary) -> None:
        old = sum(entry.status != OK for entry in self._entries.values())
        summary.facts |= {"unchanged": self.unchanged, "remade": self.remade, "failed_in_output": old}
