"""Annotations by recording, without their audio: a reference to measure against, or given regions of time."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.corpora.annotated import annotation_files_in
from acoustic_plda.corpora.annotations import SUFFIXES, is_annotation_file, read_annotations
from acoustic_plda.corpora.annotations.annotation import Annotation, Annotations
from acoustic_plda.corpora.annotations.lines import read_uem
from acoustic_plda.corpora.lists import is_list
from acoustic_plda.corpora.recording_names import folders_of, keys_of_file, recording_key
from acoustic_plda.errors import ApldaError
from acoustic_plda.spans import Span


@dataclass
class Annotated:
    """One recording's ``spans``, and those that are ``unsure``. They came from this ``file`` and ``label_source``.

    ``lines`` has the line of each start and end, where that is known. The recording ``is_named`` within the file, or
    else only by the file's own name. If the file holds reviewed hits, all that were ``judged`` are given, whether
    accepted or rejected, and nothing is known of the time between them.
    """

    file: Path
    label_source: str
    is_named: bool
    judged: list[Span] | None
    spans: list[Span] = field(default_factory=list)
    unsure: list[Span] = field(default_factory=list)
    lines: dict[tuple[float, float], int] = field(default_factory=dict)
    confidences: dict[Span, float] = field(default_factory=dict)  # of a detector, such as BirdNET


def read_timelines(
    source: Path, expected: Collection[str] = (), *, passed_over: Path | None = None, label_column: str = ""
) -> dict[str, Annotated]:
    """From a file, or a folder of them, by each recording's name. In a folder, names start with their subfolders.

    A file that names no recording is for the one that it is named after. If it is given alone, and just one recording
    is ``expected``, it is for that one.
    """
    files = [
        file
        for file in _files_of(source, SUFFIXES)
        if file == source
        or (not (passed_over and file.samefile(passed_over)) and (is_annotation_file(file) or is_list(file)))
    ]
    annotations = {file: read_annotations(file, label_column) for file in files}
    return _by_recording(source, _without_repeats(source, annotations) if len(files) > 1 else annotations, expected)


class _Statement(NamedTuple):
    """The ``events`` that a file gives the recording with this ``key``, whose name leads through these ``folders``."""

    key: str
    events: frozenset[tuple[float, float, str]]
    folders: set[str]


def _statements_in(source: Path, file: Path, annotations: Annotations) -> dict[str, _Statement]:
    """Sum up what a file says, by the name that it gives each recording. An empty file names none."""
    events: dict[str, set[tuple[float, float, str]]] = {} if annotations.items else {"": set()}
    for item in annotations.items:
        of_recording = events.setdefault(item.recording, set())
        if not math.isnan(item.start):
            of_recording.add((round(item.start, 3), round(item.end, 3), item.label))
    folder = file.parent.relative_to(source)
    return {
        name: _Statement(
            recording_key(name) or keys_of_file(file)[-1], frozenset(found), set(folders_of(os.path.join(folder, name)))
        )
        for name, found in events.items()
    }


def _without_repeats(source: Path, files: Mapping[Path, Annotations]) -> dict[Path, Annotations]:
    """Leave out what a file says of a recording if another says just the same, as BirdNET's combined table does."""
    statements = {file: _statements_in(source, file, annotations) for file, annotations in files.items()}
    earlier: dict[Hashable, list[set[str]]] = defaultdict(list)  # the folders of each key with its events
    kept = {}
    # The files for one recording come first, since their own folders may say where that recording is.
    for file in sorted(files, key=lambda file: len(statements[file])):
        new = {
            name: said
            for name, said in statements[file].items()
            if not any(_may_be_one_folder(said.folders, other) for other in earlier[said.key, said.events])
        }
        for said in new.values():
            earlier[said.key, said.events].append(said.folders)
        if new:
            kept[file] = files[file]._replace(items=[item for item in files[file].items if item.recording in new])
    return {file: kept[file] for file in files if file in kept}


def _may_be_one_folder(first: set[str], second: set[str]) -> bool:
    """One tool may name a recording by its whole path, and another by its place among the results."""
    return first <= second or second <= first


def read_scored_regions(source: Path) -> dict[str, Annotated]:
    """The same from UEM files."""
    return _by_recording(source, {file: Annotations(read_uem(file)) for file in _files_of(source, [".uem"])}, ())


def _files_of(source: Path, suffixes: Collection[str]) -> list[Path]:
    if not source.exists():
        raise ApldaError(f"{source} does not exist; check the path")
    return list(annotation_files_in(source, suffixes)) if source.is_dir() else [source]


def _by_recording(source: Path, files: Mapping[Path, Annotations], expected: Collection[str]) -> dict[str, Annotated]:
    expected_keys = set(map(recording_key, expected))
    timelines: dict[str, Annotated] = {}
    first_at: dict[tuple[str, ...], str] = {}
    for file, (accepted, label_source, lines, rejected, confidences) in files.items():
        annotations = accepted + (rejected or [])
        own_keys = keys_of_file(file)
        fallback = next(iter(expected)) if len(expected) == 1 and file == source else own_keys[-1]
        default = next((key for key in own_keys if key in expected_keys), fallback)
        if not annotations and (recording_key(default) in expected_keys or source.is_dir()):
            annotations = [Annotation.nothing_in("")]
        folder = file.parent.relative_to(source) if source.is_dir() else ""
        names = {
            one: os.path.join(folder, one or default).removeprefix("./") for one in {a.recording for a in annotations}
        }
        for typed, name in sorted(names.items(), key=lambda item: item[1]):
            first = first_at.setdefault((*folders_of(name), recording_key(name)), name)
            empty = Annotated(file, label_source, is_named=bool(typed), judged=None if rejected is None else [])
            if first != name or timelines.setdefault(name, empty).file != file:
                raise ApldaError(
                    f"{first} in {timelines[first].file} and {name} in {file} go by the same stem; "
                    "keep one set of annotations for each recording, and give each recording its own stem"
                )
        for position, annotation in enumerate(annotations):
            if math.isnan(annotation.start):
                continue
            timeline = timelines[names[annotation.recording]]
            span = Span(annotation.start, annotation.end, annotation.label)
            timeline.lines[span[:2]] = lines.get(annotation[:3], 0)
            if annotation[:4] in confidences:
                timeline.confidences[span] = confidences[annotation[:4]]
            if timeline.judged is not None:
                timeline.judged.append(span)
            if annotation.is_unsure:
                timeline.unsure.append(span)
            elif position < len(accepted):
                timeline.spans.append(span)
    return timelines
