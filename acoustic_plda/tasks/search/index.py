"""The vectors of an archive's windows, in a file for each recording, which is written whole or not at all."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.audio.decode import InMemoryAudio
from acoustic_plda.audio.spool import Spool
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.files import Signature, signature
from acoustic_plda.data.recordings import follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import ApldaError, Outcome
from acoustic_plda.ledger.contents import content_hash
from acoustic_plda.models.engine import Engine
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import Writer, digest, read_container
from acoustic_plda.store.records import MALFORMED
from acoustic_plda.tasks.search.embedding import Embedder, Windows
from acoustic_plda.tasks.search.ranking import Recording

_ROWS_AT_ONCE = 4096


class Stored(NamedTuple):
    """A ``recording`` that the index has, and the hash of its file."""

    recording: Recording
    content_hash: str


def _file_of(folder: Path, path: str, channel: int) -> Path:
    return folder / f"{digest(os.path.abspath(path), int(channel), getattr(path, 'track', None))}.windows"


def _load(file: Path) -> Windows:
    arrays = read_container(file, check_data=False).arrays
    return Windows(arrays["starts"], arrays["data"])


class _Source(NamedTuple):
    """What a file of the index says of the audio that it was made from.

    A file of format 2 has only ``seconds`` and the first two numbers of the signature.
    """

    seconds: float
    signature: Sequence[int]
    path: str = ""
    signal: Sequence[int | None] = ()  # the channel and the track
    content_hash: str = ""


def _signal_of(path: str, channel: int) -> list[int | None]:
    return [int(channel), getattr(path, "track", None)]


def _source_of(path: str, channel: int, seconds: float, file_signature: Signature) -> _Source:
    """Describe an audio file that had this signature when it was read."""
    is_steady = not isinstance(path, InMemoryAudio) and signature(path) == file_signature
    file_hash = content_hash(path) if is_steady else ""
    return _Source(seconds, list(file_signature), os.path.abspath(path), _signal_of(path, channel), file_hash)


def _open(file: Path, *, check_data: bool) -> tuple[_Source, Windows] | None:
    """Read a file of the index, or give None if it is missing or damaged."""
    try:
        container = read_container(file, check_data=check_data)
        return _Source(**container.content), Windows(container.arrays["starts"], container.arrays["data"])
    except (ApldaError, OSError, *MALFORMED):
        return None


def _save(file: Path, source: _Source, windows: Windows) -> Stored:
    with replacing(file, sync=False) as opened:
        writer = Writer(opened)
        runs = slices(len(windows.starts), _ROWS_AT_ONCE)
        writer.add("data", (windows.vectors[run].astype(np.float16) for run in runs))
        writer.finish("windows", source._asdict(), {"starts": windows.starts})
    return Stored(Recording(len(windows.starts), source.seconds, partial(_load, file)), source.content_hash)


class _Index:
    """The files of one embedding, in their ``folder``. Those that no listed recording has are ``unlisted``."""

    def __init__(self, folder: Path, files: Collection[Path]) -> None:
        self._unlisted: dict[tuple[int, str], Path] = {}
        for file in set(folder.glob("*.windows")).difference(files):
            if (opened := _open(file, check_data=False)) and opened[0].content_hash:
                self._unlisted[_content_key(opened[0])] = file

    def find(self, file: Path, path: str, channel: int) -> Stored | None:
        """Give the windows of a recording as it is now, if the index has them whole, in its ``file`` or another."""
        if isinstance(path, InMemoryAudio):
            return None
        now = signature(path)
        opened = _open(file, check_data=True)
        if opened and list(now) == opened[0].signature and opened[0].content_hash:
            source, windows = opened
            return Stored(Recording(len(windows.starts), source.seconds, partial(_load, file)), source.content_hash)
        if not opened and not self._unlisted:
            return None
        current = _source_of(path, channel, 0, now)
        if not (opened and _is_made_from(opened[0], current, file)):
            moved = self._unlisted.get(_content_key(current))
            opened = _open(moved, check_data=True) if moved else None
        return _save(file, current._replace(seconds=opened[0].seconds), opened[1]) if opened else None


def _content_key(source: _Source) -> tuple[int, str]:
    return source.signature[0], f"{source.content_hash} {source.signal}"


def _is_made_from(stored: _Source, audio: _Source, file: Path) -> bool:
    """Tell whether the ``file`` of the index was made from the audio as that now is."""
    if stored.content_hash:
        return stored.content_hash == audio.content_hash
    # Without a hash, the audio must not have been touched in any way since the file was written.
    size, modified_ns, changed_ns = audio.signature
    return list(stored.signature) == [size, modified_ns] and changed_ns <= file.stat().st_mtime_ns


def remove_dead_entries(root: Path, archive: str, in_use: Collection[Path]) -> None:
    """Remove the files of recordings that are gone.

    One whose whole folder is gone may be on a disk that is not mounted, and stays unless it lay within the ``archive``.
    """
    for file in set(root.glob("*/*.windows")).difference(in_use):
        opened = _open(file, check_data=False)
        path = opened[0].path if opened else ""
        is_within_archive = path.startswith(os.path.join(os.path.abspath(archive), ""))
        is_gone = path and not os.path.exists(path) and (is_within_archive or os.path.isdir(os.path.dirname(path)))
        if is_gone or not opened:
            file.unlink(missing_ok=True)


class IndexedArchive(NamedTuple):
    """The ``rows`` with their statuses; the usable ones by id, as they are ``stored`` in ``files``; and a count."""

    rows: Manifest
    stored: dict[str, Stored]
    files: list[Path]
    n_embedded: int


def indexed(embedder: Embedder, rows: Manifest, root: Path, engine: Engine) -> Outcome[IndexedArchive]:
    """Embed the recordings that the index under ``root`` lacks."""
    folder = root / embedder.fingerprint
    warnings = list[str]()
    folder.mkdir(parents=True, exist_ok=True)
    files = [_file_of(folder, path, channel) for path, channel in zip(rows.path, rows.channel, strict=True)]
    index = _Index(folder, files)
    found = list(
        engine.local.map(lambda row: index.find(files[row], rows.path[row], rows.channel[row]), range(len(rows)))
    )
    missing = np.flatnonzero([stored is None for stored in found])
    status = rows.status.copy()
    signatures = {row: signature(rows.path[row]) for row in missing.tolist()}
    spools: dict[str, Spool] = {}
    starts: dict[str, list[Array]] = defaultdict(list)

    def keep(name: str, windows: Windows) -> None:
        if len(windows.starts):
            spools.setdefault(name, Spool(windows.vectors.shape[1])).append(windows.vectors[:].astype(np.float32))
            starts[name].append(windows.starts)

    followed = follow(
        rows[missing],
        audio_format_of(embedder.model.steps),
        embedder.chunker,
        lambda _, chunk: embedder.windows_in(chunk),
        engine,
        warnings,
        keep=None if engine.is_remote else keep,  # a cluster sends each recording's windows back together
    )
    for row, recording in zip(missing.tolist(), followed, strict=True):
        name = recording.row.id[0]
        for windows in recording.results if engine.is_remote else ():
            keep(name, windows)
        vectors = spools.pop(name).matrix() if name in spools else np.empty((0, 0))
        times = np.concatenate([[], *starts.pop(name, [])])
        status[row] = recording.row.status[0]
        if recording.row.ok[0]:
            source = _source_of(rows.path[row], rows.channel[row], recording.seconds, signatures[row])
            found[row] = _save(files[row], source, Windows(times, vectors))
        else:
            files[row].unlink(missing_ok=True)
    usable = {name: stored for name, stored in zip(rows.id, found, strict=True) if stored}
    return Outcome(IndexedArchive(replace(rows, status=status), usable, files, len(missing)), warnings)
