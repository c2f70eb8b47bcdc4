"""Keep a ledger in its file, and in step with its table whenever a run is killed.

A commit first writes the next ledger and the rows to be replaced, under names of their own. Renaming the table into
place is the moment at which it counts. The next ledger holds the table's checksum, so whoever finds it left behind
can tell whether that moment came.
"""

import json
import os
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.audio.meter import Measurements
from acoustic_plda.data.files import Signature
from acoustic_plda.errors import ApldaError, DamagedError
from acoustic_plda.ledger.migration import earlier_files, ledger_from_earlier_files
from acoustic_plda.ledger.record import Entry, Ledger, LinkedPeople, RunHistory
from acoustic_plda.store.atomic import beside, replacing
from acoustic_plda.store.container import Container, Writer, damaged, is_artifact, read_container
from acoustic_plda.store.records import MALFORMED

KIND = "ledger"
FORMAT = 1
_PEOPLE_PREFIX = "people/"
_SIGNATURE = Entry._fields.index("signature")
_MEASUREMENTS = Entry._fields.index("measurements")


class ReplacedRows(NamedTuple):
    """The ``lines`` that an incremental table has given up, and the ``path`` of the table that takes them."""

    path: Path
    lines: bytes


def ledger_path(output: Path) -> Path:
    return beside(output, "ledger")


def checksum_of(content: bytes) -> str:
    return f"{len(content)}-{zlib.crc32(content):08x}"


def _write(path: Path, ledger: Ledger) -> None:
    """Write the entries as an array of JSON text, since a header could not hold a million of them."""
    content = {field.name: getattr(ledger, field.name) for field in fields(ledger) if field.name != "entries"}
    content |= {"format": FORMAT, "history": asdict(ledger.history)}
    bulk = {"entries": ledger.entries, "label_files": content.pop("label_files")}
    arrays = {}
    if people := ledger.people:
        content["people"] = {"embedding": people.embedding, "next_number": people.next_number}
        bulk |= {"voice_ids": people.voice_ids, "labels": people.labels, "class_marks": people.class_marks}
        arrays = {_PEOPLE_PREFIX + name: array for name, array in people.arrays.items()}
    arrays["json"] = np.frombuffer(json.dumps(bulk, separators=(",", ":")).encode(), np.uint8)
    with replacing(path) as file:
        Writer(file).finish(KIND, content, arrays)


def _container(path: Path) -> Container:
    if not is_artifact(path):
        raise damaged(path, "it is no ledger")
    container = read_container(path)
    if container.kind != KIND:
        raise damaged(path, "it is no ledger")
    if container.content["format"] > FORMAT:
        raise ApldaError(f"{path} has format {container.content['format']}, newer than {FORMAT}; upgrade aplda")
    return container


def _entry(values: list[Any]) -> Entry:
    values[_SIGNATURE] = Signature(*values[_SIGNATURE])
    if values[_MEASUREMENTS]:
        values[_MEASUREMENTS] = Measurements(*values[_MEASUREMENTS])
    return Entry(*values)


def ledger_in(path: Path) -> Ledger:
    """Read a ledger's own file. Raises DamagedError."""
    container = _container(path)
    try:
        content = {name: value for name, value in container.content.items() if name != "format"}
        bulk = json.loads(container.arrays.pop("json").tobytes())
        content["history"] = RunHistory(**content["history"])
        if content["people"]:
            arrays = {name.removeprefix(_PEOPLE_PREFIX): array for name, array in container.arrays.items()}
            lists = {name: bulk[name] for name in ("voice_ids", "labels", "class_marks")}
            content["people"] = LinkedPeople(arrays=arrays, **lists, **content["people"])
        entries = {name: _entry(values) for name, values in bulk["entries"].items()}
        return Ledger(entries=entries, label_files=bulk["label_files"], **content)
    except MALFORMED as error:
        raise damaged(path, error) from error


def _next_is_committed(output: Path) -> bool:
    """Whether a run has put its table in place, and has been killed before its ledger followed."""
    staged = beside(output, "next-ledger")
    if not (staged.exists() and output.exists()):
        return False
    return _container(staged).content["table_checksum"] == checksum_of(output.read_bytes())


def read_ledger(output: Path) -> Ledger | None:
    """Read the ledger of an output, if it has one, and change nothing. Raises DamagedError."""
    if not output.is_file():
        return None
    if _next_is_committed(output):
        return ledger_in(beside(output, "next-ledger"))
    if ledger_path(output).exists():
        return ledger_in(ledger_path(output))
    return ledger_from_earlier_files(output)


def has_ledger(output: Path) -> bool:
    """Whether an output exists, and a ledger in any form lies beside it."""
    own_files = [ledger_path(output), beside(output, "next-ledger")]
    return output.exists() and (any(path.exists() for path in own_files) or bool(earlier_files(output)))


def is_incremental(output: Path) -> bool:
    """Whether incremental runs have made the output. If its ledger is damaged, they may have."""
    if not output.exists():
        return False
    try:
        path = beside(output, "next-ledger") if _next_is_committed(output) else ledger_path(output)
        return _container(path).content["is_incremental"] if path.exists() else beside(output, "history").exists()
    except DamagedError:
        return True


def save_ledger(output: Path, ledger: Ledger) -> None:
    """Write the ledger of an output that is already as the ledger says."""
    ledger.folder = str(ledger_path(output).parent)
    _write(ledger_path(output), ledger)
    for path in earlier_files(output):
        path.unlink()


def remove_ledger(output: Path) -> None:
    """Remove the ledger in all its forms, once the output holds something that it does not describe."""
    staged = [beside(output, "next-ledger"), beside(output, "next-replaced")]
    for path in [ledger_path(output), *staged, *earlier_files(output)]:
        path.unlink(missing_ok=True)


def begin_commit(table: Path, ledger: Ledger, content: bytes, replaced: ReplacedRows | None) -> None:
    """Prepare for the table to get this ``content``. The caller writes it, and then calls ``finish_commit``."""
    ledger.folder = str(ledger_path(table).parent)
    ledger.table_checksum = checksum_of(content)
    if replaced:
        ledger.replaced_file = replaced.path.name
        ledger.replaced_offset = replaced.path.stat().st_size if replaced.path.exists() else 0
        with replacing(beside(table, "next-replaced")) as file:
            file.write(replaced.lines)
    _write(beside(table, "next-ledger"), ledger)


def finish_commit(table: Path, replaced_file: str, replaced_offset: int) -> None:
    """Add the replaced rows to their table, and put the next ledger in place."""
    staged_rows = beside(table, "next-replaced")
    if staged_rows.exists():
        _append_once(table.with_name(replaced_file), staged_rows.read_bytes(), replaced_offset)
        staged_rows.unlink()
    beside(table, "next-ledger").replace(ledger_path(table))
    for path in earlier_files(table):
        path.unlink()


def _append_once(path: Path, rows: bytes, offset: int) -> None:
    """Append rows to a file that once ended at ``offset``, and may have been given some or all of them since."""
    with path.open("a+b") as file:
        file.seek(offset)
        added = file.read()
        if rows not in added:
            file.write(rows.removeprefix(added))
        file.flush()
        os.fsync(file.fileno())


def recover(output: Path) -> None:
    """Finish the commit of a run that was killed, or undo it. The caller holds the output's lock."""
    staged = beside(output, "next-ledger")
    if _next_is_committed(output):
        content = _container(staged).content
        finish_commit(output, content["replaced_file"], content["replaced_offset"])
    staged.unlink(missing_ok=True)
    beside(output, "next-replaced").unlink(missing_ok=True)
