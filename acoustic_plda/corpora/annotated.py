"""Annotations with their audio, as a manifest: a row for each event."""

import logging
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.annotations import SUFFIXES, is_annotation_file, read_annotations
from acoustic_plda.corpora.annotations.annotation import Annotation
from acoustic_plda.corpora.channels import id_on_channel
from acoustic_plda.corpora.folders import printable, walk_audio
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.recording_names import AudioFinder, keys_of_file, recording_key
from acoustic_plda.errors import ApldaError, counted, some, warn_or_refuse

log = logging.getLogger(__name__)

UNNAMED_EVENT = "event"
# What a diariser calls the people of one recording, whoever they are.
_NUMBERED_SPEAKER = re.compile(r"(speaker|spkr?|talker)[ _-]?(\d{1,3}|(?<=[ _-])[a-z])", re.IGNORECASE)


class AnnotatedRows(NamedTuple):
    """``label_sources`` say which columns or tiers gave the classes, where there was a choice."""

    rows: Manifest
    label_sources: tuple[str, ...]


def annotation_files_in(folder: Path, suffixes: Collection[str] = SUFFIXES) -> Iterator[Path]:
    """Hidden files are passed over."""
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in suffixes:
                yield Path(root, name)


def _read(files: Sequence[Path], finder: AudioFinder, folder: Path, label_column: str) -> AnnotatedRows:
    """Ids are paths below the ``folder``."""
    events: dict[str, list[Annotation]] = {}
    sources = set()
    for file in files:
        annotations, label_source, *_ = read_annotations(file, label_column)
        sources.add(label_source)
        recordings = dict.fromkeys(annotation.recording for annotation in annotations) or {"": None}
        paths = {name: finder.find(file, name, is_only_one=len(recordings) == 1) for name in recordings}
        for name, path in paths.items():
            if path is None:
                stem = recording_key(name) if name else keys_of_file(file)[-1]
                raise ApldaError(f"{file} has no audio; put the recording beside it, with a name such as {stem}.wav")
            events.setdefault(path, [])
        for annotation in annotations:
            if not math.isnan(annotation.start):
                events[str(paths[annotation.recording])].append(annotation._replace(recording=""))
    return AnnotatedRows(_manifest(events, folder), tuple(sorted(sources - {""})))


def _with_unsure_unlabelled(annotations: list[Annotation]) -> list[Annotation]:
    """A row without a label is not learned from. One beside a sure event would only repeat that event's times."""
    sure_times = {(event.start, event.end) for event in annotations if not event.is_unsure}
    return [
        event._replace(label="") if event.is_unsure else event
        for event in annotations
        if not (event.is_unsure and (event.start, event.end) in sure_times)
    ]


def _manifest(events: dict[str, list[Annotation]], folder: Path) -> Manifest:
    """A recording without events gets one row, with no label and no length. Its session is the recording."""
    events = {path: _with_unsure_unlabelled(marks) for path, marks in events.items()}
    has_labels = any(event.label for own in events.values() for event in own)
    records = []
    for path, own in events.items():
        name = printable(os.path.relpath(path, folder))
        is_split = len({event.channel for event in own}) > 1
        for event in sorted(set(own)) or [Annotation("", 0, 0, "")]:
            records.append(
                {
                    "id": id_on_channel(name, event.channel) if is_split and event.channel >= 0 else name,
                    "path": path,
                    "session": name,
                    "label": event.label or (UNNAMED_EVENT if own and not has_labels and not event.is_unsure else ""),
                    "start": event.start,
                    "end": event.end,
                    "channel": event.channel,
                }
            )
    return Manifest.from_records(records)


def with_speakers_apart(rows: Manifest) -> Manifest:
    """A name such as speaker1 is another person in each recording, and so gets the recording's name before it."""
    is_numbered = np.array([bool(_NUMBERED_SPEAKER.fullmatch(label)) for label in rows.label], bool)
    if len(set(rows.path[is_numbered])) < 2:
        return rows
    stems = np.array([os.path.splitext(name)[0] for name in rows.id], object)
    labels = np.where(is_numbered, stems + "/" + rows.label, rows.label)
    log.warning(
        f"names such as {rows.label[is_numbered][0]} hold within one recording, so each is a class of its own, such as "
        f"{labels[is_numbered][0]}; where they are the same person, give that person a name"
    )
    return replace(rows, label=labels)


def is_event(rows: Manifest) -> Array:
    """A mask of all annotated rows but those that stand for a recording without events."""
    return (rows.label != "") | (rows.end != 0)


def read_annotated(file: Path, label_column: str) -> AnnotatedRows:
    return _read([file], AudioFinder.beside(file), file.absolute().parent, label_column)


def annotations_beside(folder: Path, audio: Iterable[str]) -> list[Path]:
    """The folder's files that annotate some of this audio: those named after a recording, and any that name theirs."""
    finder, found = AudioFinder(audio), []
    for file in annotation_files_in(folder):
        if finder.is_named_after_audio(file):
            is_ours = is_annotation_file(file)
        else:
            is_ours = file.name.lower().endswith((".rttm", ".eaf", ".selections.txt"))
        if is_ours:
            found.append(file)
    # Phones are a finer view of the same time, and must not be mixed with other annotations.
    return [file for file in found if file.suffix.lower() != ".phn"] or found


def first_annotation_beside(audio: Sequence[str] | Array) -> Path | None:
    """A quick look, which goes no further than the folder of the first recording."""
    with suppress(ApldaError, OSError):
        return next(iter(annotations_beside(Path(audio[0]).parent, audio[:1])), None)
    return None


def read_annotated_folder(folder: Path, label_column: str, *, strict: bool) -> AnnotatedRows:
    audio = {path: name for name, path in walk_audio(folder)}
    files = annotations_beside(folder, audio)
    if not files:
        raise ApldaError(f"{folder} has no annotations beside its audio; give each recording a file with the same stem")
    found = _read(files, AudioFinder(audio), folder.absolute(), label_column)
    annotated = set(map(os.path.normpath, found.rows.path))
    if bare := [name for path, name in audio.items() if os.path.normpath(path) not in annotated]:
        left_out = counted(len(bare), "recordings have no annotations, and are left out")
        warn_or_refuse(
            f"{folder}: {left_out}: {some(bare, 3)}", remedy="give one without events an empty file", strict=strict
        )
    return found
