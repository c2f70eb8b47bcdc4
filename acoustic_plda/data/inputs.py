"""Turn audio files, folders and lists, or one file of vectors from another tool, into one dataset.

Readers are imported where they are needed, so that scoring one clip starts quickly.
"""

import logging
import os
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from acoustic_plda.arrays import Array, Matrix, slices
from acoustic_plda.audio.decode import TrackOf, on_track
from acoustic_plda.corpora.annotations import is_annotation_file
from acoustic_plda.corpora.annotations.annotation import NO_COLUMN, TIER_NAMES
from acoustic_plda.corpora.folders import printable, read_folder
from acoustic_plda.corpora.label_sets import names_in, with_labels_as_meant
from acoustic_plda.corpora.lists import is_list, marks_in, read_list
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.spellings import class_key, is_in_words
from acoustic_plda.corpora.verdicts import VERDICT
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import signature
from acoustic_plda.data.steps import OutsideVectors, as_vectors
from acoustic_plda.errors import UsageError, some, suggest, warn_or_refuse
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.store import kaldi_archives, kaldi_scripts, vector_files
from acoustic_plda.store.container import digest
from acoustic_plda.store.vector_files import VectorFile
from acoustic_plda.store.vector_tables import read_vector_table

log = logging.getLogger(__name__)


READERS: dict[str, Callable[[Path], VectorFile]] = {
    ".npz": vector_files.read_npz,
    ".npy": vector_files.read_npy,
    ".mat": vector_files.read_mat,
    ".ark": kaldi_archives.read_ark,
    ".ark.gz": kaldi_archives.read_ark,
    ".scp": kaldi_scripts.read_scp,
    ".scp.gz": kaldi_scripts.read_scp,
}
_MAX_VALUE = 1e100  # squares and their sums must stay finite
_VALUES_AT_ONCE = 2**20


TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".lst", ".list")
_FOLDER_POLICIES = ("auto", "folders", "annotations", "none")


def reader_for(path: Path) -> Callable[[Path], VectorFile] | None:
    return next((read for ending, read in READERS.items() if path.name.lower().endswith(ending)), None)


def _usable(vectors: Matrix) -> Array:
    """A mask of the vectors whose values are all finite and within range."""
    n_vectors, width = vectors.shape
    usable = np.empty(n_vectors, bool)
    for rows in slices(n_vectors, max(1, _VALUES_AT_ONCE // width)):
        values = vectors[rows]
        can_be_huge = values.itemsize >= 8
        usable[rows] = (np.abs(values) < _MAX_VALUE if can_be_huge else np.isfinite(values)).all(axis=1)
    return usable


def vector_dataset(file: VectorFile, source: str) -> Dataset:
    """Vectors without ids are numbered from 0."""
    n_vectors, width = file.data.shape
    columns = dict(file.columns)
    ids = columns.pop("id", None)
    if "split" in columns:
        columns["split"] = [name.lower() for name in columns["split"]]
    rows = Manifest.of(ids or np.arange(n_vectors).astype(StringDType()), **columns)
    if ids:
        rows.check_unique(source)
    usable = _usable(file.data)
    if not usable.all():
        rows = rows.failing(~usable, "not finite: a value is NaN, infinite or out of all range")
    return Dataset(
        rows,
        source,
        steps=(OutsideVectors(width, file.names),),
        data=file.data,
        first=np.arange(n_vectors),
        count=usable.view(np.int8),
        numbered=not ids,
    )


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read DATA.

    ``labels`` says whether the names of folders are labels: ``folders``, ``none`` or ``auto``, which takes them unless
    none is among a model's ``class_names``. A label that differs from one of the ``known_spellings`` only in its letter
    case is spelt so.

    For vectors, ``labels`` may name a file. ``dimension_names`` are the
    columns of a table that a model was trained on. With ``strict``, no column or row of a table may be left out.

    Annotations beside a folder's audio are read if ``labels`` is ``annotations``. For a command that ``needs_labels``,
    ``auto`` reads them too, unless subfolders name two classes or more. ``column=NAME``, ``tier=NAME`` and ``tiers``
    say where a file has its classes. With ``keeps_empty``, an annotated recording without events has a row.
    ``track`` chooses among the audio tracks of a video, from 1. A folder without audio is an error, unless the
    reading ``allows_empty_folders``.
    """

    labels: str = "auto"
    class_names: Collection[str] | None = None
    known_spellings: Collection[str] = ()
    dimension_names: Sequence[str] = ()
    strict: bool = False
    needs_labels: bool = False
    keeps_empty: bool = False
    track: int | None = None
    is_multi_label: bool = False
    allows_empty_folders: bool = False

    @property
    def label_column(self) -> str:
        kind, equals, name = self.labels.partition("=")
        if equals and kind.strip().lower() in ("column", "tier"):
            return name.strip()
        return TIER_NAMES if self.labels.lower() == "tiers" else ""

    @property
    def label_file(self) -> str | None:
        return None if self.labels.lower() in _FOLDER_POLICIES or self.label_column else self.labels


def with_meant_labels(data: Dataset, reading: Reading) -> Dataset:
    """Read the data's labels as their writer meant them. The label of an annotation is always one name."""
    are_sets = reading.is_multi_label and not data.is_annotated
    rows = with_labels_as_meant(data.rows, data.source, are_sets=are_sets, known=reading.known_spellings)
    return data if rows is data.rows else replace(data, rows=rows)


def holds_vectors(path: Path) -> bool:
    if not path.is_file() or is_annotation_file(path):
        return False
    suffix = path.suffix.lower()
    return not (is_list(path) or _bare_list(path)) if suffix in TABLE_SUFFIXES else reader_for(path) is not None


def open_vectors(path: Path, label_file: str | None, reading: Reading) -> Dataset:
    from acoustic_plda.store.label_files import read_labels

    if reading.label_column:
        raise UsageError(f"--labels {reading.labels} is for annotations and lists; in {path}, call that column label")

    if read := reader_for(path):
        file = read(path)
    else:
        file = read_vector_table(path, wanted=reading.dimension_names, strict=reading.strict)
    if label_file:
        file = replace(file, columns=file.columns | read_labels(Path(label_file), file))
    return vector_dataset(file, str(path))


def open_recordings(arguments: Sequence[str], reading: Reading) -> Dataset:
    parts = []
    for argument in arguments:
        part, path = _open_argument(argument, reading), Path(argument)
        folder = path if path.is_dir() else path.parent if part.is_annotated and not is_table_of_audio(path) else None
        if len(arguments) > 1 and folder and (path.is_dir() or folder != Path()):
            # The same name in two folders must give two ids.
            part = replace(part, rows=replace(part.rows, id=printable(os.path.normpath(folder)) + "/" + part.rows.id))
        parts.append(part)
    source = arguments[0] if len(arguments) == 1 else f"{arguments[0]} and {len(arguments) - 1} more"
    rows, is_annotated = Manifest.join([part.rows for part in parts]), any(part.is_annotated for part in parts)
    if is_annotated:
        from acoustic_plda.corpora.annotated import is_event, with_speakers_apart

        annotated = set(rows.path[~np.isnan(rows.end)])  # one that is named beside its annotations needs no row
        rows = rows[~np.isnan(rows.end) | np.array([path not in annotated for path in rows.path], bool)]
        rows = rows if reading.keeps_empty else rows[is_event(rows)]
        if reading.labels.lower() != "none":
            rows = with_speakers_apart(rows)
    elif len(parts) > 1:
        rows.check_unique(source)
    if reading.track:
        rows = replace(rows, path=on_track(rows.path, reading.track))
    label_sources = tuple(sorted({own for part in parts for own in part.label_sources}))
    is_partly_heard = any(part.is_partly_heard for part in parts)
    return Dataset(
        rows, source, is_annotated=is_annotated, is_partly_heard=is_partly_heard, label_sources=label_sources
    )


def _open_argument(argument: str, reading: Reading) -> Dataset:
    path = Path(argument)
    if path.is_dir():
        return _open_folder(path, reading)
    if is_annotation_file(path):
        from acoustic_plda.corpora.annotated import read_annotated

        ignores_labels = reading.labels.lower() == "none"
        rows, sources = read_annotated(path, NO_COLUMN if ignores_labels else reading.label_column)
        rows = replace(rows, label=np.full(len(rows), "", object)) if ignores_labels else rows
        return Dataset(rows, argument, is_annotated=True, label_sources=sources)
    if path.suffix.lower() in TABLE_SUFFIXES:
        listed = _bare_list(path) or read_list(
            path, label_column=reading.label_column, strict=reading.strict, is_multi_label=reading.is_multi_label
        )
        marks = marks_in(path)
        return Dataset(listed, argument, is_annotated=bool(marks), is_partly_heard=VERDICT in marks)
    return Dataset(Manifest.of([printable(argument)], path=str(path.absolute())), argument)


def _bare_list(path: Path) -> Manifest | None:
    from acoustic_plda.corpora.layouts.tut import read_bare_list

    return read_bare_list(path) if path.suffix.lower() == ".txt" else None


def _open_folder(path: Path, reading: Reading) -> Dataset:
    from acoustic_plda.corpora.annotated import annotations_beside, first_annotation_beside, read_annotated_folder
    from acoustic_plda.corpora.layouts import read_layout

    policy, class_names = "annotations" if reading.label_column else reading.labels.lower(), reading.class_names
    if policy == "auto" and (corpus := read_layout(path)) is not None:
        return Dataset(corpus, str(path))
    rows = read_folder(path, allows_empty=reading.allows_empty_folders)
    has_classes = len(set(rows.label) - {""}) > 1
    may_be_annotated = policy == "auto" and reading.needs_labels
    if policy == "annotations" or (may_be_annotated and not has_classes and annotations_beside(path, rows.path)):
        rows, sources = read_annotated_folder(path, reading.label_column, strict=reading.strict)
        return Dataset(rows, str(path), is_annotated=True, label_sources=sources)
    if may_be_annotated and (found := first_annotation_beside(rows.path)):
        log.warning(f"the subfolders name the classes, and {found} is not read; for that, give --labels annotations")
    folder_names = set(rows.label)
    if reading.is_multi_label:
        folder_names = {name for folder in folder_names for name in names_in(folder, class_names or ())}
    names_no_class = class_names is not None and set(map(class_key, class_names)).isdisjoint(
        map(class_key, folder_names)
    )
    if policy == "none" or (policy == "auto" and names_no_class):
        return Dataset(Manifest.of(rows.id, path=rows.path), str(path))
    return Dataset(_without_negative_labels(rows, path, reading), str(path))


def _without_negative_labels(rows: Manifest, path: Path, reading: Reading) -> Manifest:
    """As in BirdNET, a folder -owl has what is no owl. So that names no class, and its clips may have none."""

    def is_negative(name: str) -> bool:
        return name[:1] == "-" and name[1:2].isalpha() and is_in_words(name)

    positives = {
        folder: ",".join(name for name in names if not is_negative(name))
        for folder in set(rows.label)
        if any(map(is_negative, names := names_in(folder)))
    }
    if not positives:
        return rows
    labelled = replace(rows, label=np.array([positives.get(folder, folder) for folder in rows.label], object))
    negatives = [folder for folder, label in positives.items() if not label]
    if reading.is_multi_label or not reading.needs_labels or not negatives:
        return labelled
    warn_or_refuse(
        f"{path}: the clips in {some(sorted(negatives), 3)} are of no class, and are left out",
        remedy="to learn from them, train with --multi-label",
        strict=reading.strict,
    )
    return labelled[np.array([folder not in negatives for folder in rows.label], bool)]


def choose_split(data: Dataset, asked: str | None, default: str) -> Dataset:
    """The rows of one split. Unless one is asked for, data that has no ``default`` split is taken whole."""
    split, present = (asked or default).lower(), set(data.rows.split.tolist())
    if split == "all" or (not asked and split not in present) or present <= {split}:
        return data
    if split not in present:
        raise UsageError(f"{data.source} has no split {asked}; {suggest(split, [*sorted(present - {''}), 'all'])}")
    chosen = data.rows.split == split
    log.info("using the %d rows of the split %s; --split all takes all %d", chosen.sum(), split, len(chosen))
    return data.subset(chosen) if data.fingerprint else data[chosen]


def canonical(dataset: Dataset, engine: Engine = SERIAL) -> Dataset:
    """Ready to train on or extract: in an order that no list can change, and with a fingerprint.

    An artifact has both already.
    """
    if dataset.fingerprint:
        return dataset
    if not dataset.numbered:
        dataset = dataset[dataset.rows.canonical_order()]
    fingerprint = _audio_fingerprint(dataset.rows) if dataset.is_audio else _vectors_fingerprint(dataset, engine)
    return replace(dataset, fingerprint=fingerprint)


def _audio_fingerprint(rows: Manifest) -> str:
    columns = [column.tolist() for column in (rows.id, rows.path, rows.label, rows.session, rows.fold, rows.split)]
    files = [signature(path) for path in dict.fromkeys(rows.path)]
    columns += [[path.track] for path in rows.path[:1] if isinstance(path, TrackOf)]
    return digest(columns, rows.start.tolist(), rows.end.tolist(), rows.channel.tolist(), files)


def _vectors_fingerprint(dataset: Dataset, engine: Engine) -> str:
    def checksum(part: Dataset) -> int:
        rows, crc = part.rows, 0
        if rows.ok.any():
            crc = zlib.crc32(np.ascontiguousarray(as_vectors(part.load())).data.cast("B"))
        # Ids that are only places are told by their numbers, which is quicker.
        crc = zlib.crc32(part.first.tobytes() if dataset.numbered else "\0".join(rows.id.tolist()).encode(), crc)
        for column in (rows.label, rows.session, rows.fold, rows.split):
            crc = zlib.crc32("\0".join(column.tolist()).encode(), crc)
        return crc

    return digest(len(dataset), dataset.width, list(engine.local.map(checksum, dataset.parts())))


def is_table_of_audio(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and is_list(path)
