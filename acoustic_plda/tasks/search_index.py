"""The vectors of an archive's windows, in a file for each recording, which is written whole or not at all."""

import math
import os
import tempfile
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
from acoustic_plda.corpora.lists import REJECTED
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import Signature, signature
from acoustic_plda.data.recordings import follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import ApldaError, Outcome, UsageError, some
from acoustic_plda.ledger.contents import content_hash
from acoustic_plda.models.engine import Engine
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import Writer, digest, read_container
from acoustic_plda.store.records import MALFORMED
from acoustic_plda.tasks.recordings import Regions, whole_recordings
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.search import (
    Embedder,
    HitRow,
    Indexed,
    Recording,
    best_hits,
    cut_to,
    embed_examples,
    lengths_of,
)

_ROWS_AT_ONCE = 4096


class Stored(NamedTuple):
    """A ``recording`` that the index has, and the hash of its file."""

    recording: Recording
    content_hash: str


def _file_of(folder: Path, path: str, channel: int) -> Path:
    return folder / f"{digest(os.path.abspath(path), int(channel), getattr(path, 'track', None))}.windows"


def _load(file: Path) -> Indexed:
    arrays = read_container(file, check_data=False).arrays
    return Indexed(arrays["starts"], arrays["data"])


class _Source(NamedTuple):
    """What a file of the index says of the audio that it was made from. Earlier releases kept only ``seconds`` and
    the first two numbers of the signature."""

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


def _open(file: Path, *, check_data: bool) -> tuple[_Source, Indexed] | None:
    """Read a file of the index, or give None if it is missing or damaged."""
    try:
        container = read_container(file, check_data=check_data)
        return _Source(**container.content), Indexed(container.arrays["starts"], container.arrays["data"])
    except (ApldaError, OSError, *MALFORMED):
        return None


def _save(file: Path, source: _Source, windows: Indexed) -> Stored:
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
    """Whether the ``file`` of the index was made from the audio as that now is."""
    if stored.content_hash:
        return stored.content_hash == audio.content_hash
    # Without a hash, the audio must not have been touched in any way since the file was written.
    size, modified_ns, changed_ns = audio.signature
    return list(stored.signature) == [size, modified_ns] and changed_ns <= file.stat().st_mtime_ns


def remove_dead_entries(root: Path, archive: str, in_use: Collection[Path]) -> None:
    """Remove the files of recordings that are gone. One whose whole folder is gone may be on a disk that is not
    mounted, and stays unless it lay within the ``archive`` that is being searched."""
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
    folder, warnings = root / embedder.fingerprint, list[str]()
    folder.mkdir(parents=True, exist_ok=True)
    files = [_file_of(folder, path, channel) for path, channel in zip(rows.path, rows.channel, strict=True)]
    index = _Index(folder, files)
    found = list(
        engine.local.map(lambda row: index.find(files[row], rows.path[row], rows.channel[row]), range(len(rows)))
    )
    missing, status = np.flatnonzero([stored is None for stored in found]), rows.status.copy()
    signatures = {row: signature(rows.path[row]) for row in missing.tolist()}
    spools: dict[str, Spool] = {}
    starts: dict[str, list[Array]] = defaultdict(list)

    def keep(name: str, windows: Indexed) -> None:
        if len(windows.starts):
            spools.setdefault(name, Spool(windows.vectors.shape[1])).append(windows.vectors[:].astype(np.float32))
            starts[name].append(windows.starts)

    followed = follow(
        rows[missing],
        audio_format_of(embedder.model.steps),
        embedder.chunker,
        lambda _, chunk: embedder.windows_in(chunk),
        engine.local,
        warnings,
        keep=keep,
    )
    for row, (own, seconds, *_) in zip(missing.tolist(), followed, strict=True):
        name, status[row] = own.id[0], own.status[0]
        vectors, times = (
            spools.pop(name).matrix() if name in spools else np.empty((0, 0)),
            np.concatenate([[], *starts.pop(name, [])]),
        )
        if own.ok[0]:
            source = _source_of(rows.path[row], rows.channel[row], seconds, signatures[row])
            found[row] = _save(files[row], source, Indexed(times, vectors))
        else:
            files[row].unlink(missing_ok=True)
    usable = {name: stored for name, stored in zip(rows.id, found, strict=True) if stored}
    return Outcome(IndexedArchive(replace(rows, status=status), usable, files, len(missing)), warnings)


class Searched(NamedTuple):
    """The ``hits``, and then a row for each recording that failed; the ``recordings``; how many were ``embedded``.

    By id, ``regions`` has what was searched of the recordings that were listed in part, and there are their hashes.
    """

    hits: list[HitRow]
    recordings: Manifest
    n_embedded: int
    top_hz: float
    regions: Regions
    content_hashes: dict[str, str]


def _examples(data: Dataset, *, are_like: bool) -> Manifest:
    """Of a list of reviewed hits, those that were accepted or those that were rejected."""
    if not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}; give the examples as clips or annotations")
    rows = data.rows[(data.rows.label == REJECTED) != are_like] if data.is_partly_heard else data.rows
    return rows[~(rows.end <= rows.start) & ((rows.label != "") | (not data.is_annotated))]


def search(
    data: Dataset,
    like: Sequence[Dataset],
    unlike: Sequence[Dataset],
    engine: Engine,
    *,
    top: int,
    encoder: str | None,
    scorer: Scorer | None,
    index: Path | None,
) -> Outcome[Searched]:
    """Without an ``index``, the vectors lie in a temporary folder."""
    if encoder and scorer:
        raise UsageError("a model brings its own embedding; give an encoder or a model, and not both")
    if not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}, which have no times; give the recordings themselves")
    liked = Manifest.join([_examples(own, are_like=True) for own in like])
    rejected = [_examples(own, are_like=False) for own in (unlike or [own for own in like if own.is_partly_heard])]
    if not len(liked):
        raise UsageError(f"{like[0].source} has no example to search for; give clips, annotations or accepted hits")
    lengths = lengths_of(liked)
    embedder = Embedder.of(data.rows, liked, lengths, encoder=encoder, scorer=scorer)
    whole, regions = whole_recordings(data, embedder.model, "the model")
    archive = whole.rows
    vectors = embed_examples(embedder, liked, archive, engine)
    others = [own for rows in rejected if len(rows) for own in embed_examples(embedder, rows, archive, engine)]
    with tempfile.TemporaryDirectory(prefix="aplda-") as scratch:
        (rows, stored, files, n_embedded), warnings = indexed(embedder, archive, index or Path(scratch), engine)
        if index:
            remove_dead_entries(index, data.source, files)
        windows = {name: recording for name, (recording, _) in stored.items()}
        windows |= {name: cut_to(windows[name], regions[name], embedder.window) for name in windows.keys() & regions}
        hits = best_hits(embedder, windows, vectors, others, engine, longest=float(lengths.max()), top=top)
    if len(names := set(liked.label) - {""}) > 1:
        warnings.append(f"the examples are of the classes {some(sorted(names))}, and are searched for as one sound")
    hits += [
        HitRow(name, math.nan, math.nan, math.nan, status)
        for name, status in zip(rows.id, rows.status, strict=True)
        if status != OK
    ]
    content_hashes = {name: found.content_hash for name, found in stored.items()}
    top_hz = embedder.front_end.sample_rate / 2
    return Outcome(Searched(hits, rows, n_embedded, top_hz, regions, content_hashes), warnings)
