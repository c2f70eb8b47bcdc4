"""Make a ledger from the hidden files that aplda kept up to 0.2.0: a history, the paths, and the linked people."""

import json
import logging
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from acoustic_plda.data.files import Signature
from acoustic_plda.errors import URGENT, ApldaError
from acoustic_plda.ledger.record import Entry, Ledger, LinkedPeople
from acoustic_plda.store.atomic import beside
from acoustic_plda.store.container import damaged
from acoustic_plda.store.records import MALFORMED

log = logging.getLogger(__name__)

_HISTORY_FORMAT = 1


def earlier_files(output: Path) -> list[Path]:
    """List those that lie beside an output. People were only ever kept together with a history."""
    history, paths = beside(output, "history"), beside(output, "paths")
    found = [paths] if paths.exists() else []
    if history.exists():
        prefix = beside(output, "people-").name
        found += [history.parent / name for name in os.listdir(history.parent) if name.startswith(prefix)]
        found.append(history)  # last, so that a kill cannot leave the others behind unnoticed
    return found


def _entries_of_history(path: Path) -> dict[str, Entry]:
    record = json.loads(path.read_bytes())
    if record["format"] > _HISTORY_FORMAT:
        raise ApldaError(f"{path} has format {record['format']}, newer than {_HISTORY_FORMAT}; upgrade aplda")
    entries = {}
    for name, values in record["inputs"].items():
        audio_path, signature, crc, spans_checksum, listing_checksum, maker, status, n_rows = values
        entries[name] = Entry(
            path=os.path.abspath(audio_path),
            signature=Signature(*map(int, signature)),
            content_hash="" if crc is None else f"{crc:08x}",
            spans_checksum=int(spans_checksum),
            listing_checksum=int(listing_checksum),
            maker=str(maker),
            status=str(status),
            n_rows=int(n_rows),
        )
    return entries


def ledger_from_earlier_files(output: Path) -> Ledger | None:
    """Give None if there are none. Raises DamagedError."""
    history, paths = beside(output, "history"), beside(output, "paths")
    if not (history.exists() or paths.exists()):
        return None
    ledger = Ledger(is_incremental=history.exists())
    try:
        if history.exists():
            ledger.entries = _entries_of_history(history)
    except (*MALFORMED, OverflowError) as error:
        raise damaged(history, "it cannot be read") from error
    try:
        for name, (audio_path, channel) in json.loads(paths.read_bytes()).items() if paths.exists() else ():
            if name in ledger.entries or not ledger.is_incremental:
                entry = ledger.entries.get(name, Entry(path=os.path.abspath(audio_path)))
                ledger.entries[name] = entry._replace(channel=int(channel))
    except MALFORMED as error:
        if not ledger.is_incremental:  # a history has all that matters
            raise damaged(paths, "it cannot be read") from error
    return ledger


def earlier_people(output: Path, makers: Iterable[str], embedding: str) -> LinkedPeople | None:
    """Read the people that were kept under any of these ``makers``, whose models all have this ``embedding``."""
    path = next((path for maker in makers if (path := beside(output, f"people-{maker}")).exists()), None)
    if path is None:
        return None
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
        labels = arrays.pop("names").tolist()
    except (*MALFORMED, EOFError, zipfile.BadZipFile):
        log.warning(f"{path} is damaged, so the people in it get new labels when they speak again", extra=URGENT)
        return None
    return LinkedPeople(embedding, next_number=1, voice_ids={}, labels=labels, arrays=arrays if labels else {})
