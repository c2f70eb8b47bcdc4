"""Annotations with their audio, as a manifest: a row for each event."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.annotation_files import SUFFIXES, Annotation, is_annotation_file, read_annotations
from acoustic_plda.corpora.channels import id_on_channel
from acoustic_plda.corpora.folders import AUDIO_SUFFIXES, printable, walk_audio
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.paths import resolve_path
from acoustic_plda.errors import ApldaError, some, warn_or_refuse
from acoustic_plda.store.timeline_files import rttm_word

UNNAMED_EVENT = "event"
_TOOL_ENDINGS = re.compile(r"(\.table\.\d+)?\.selections$|\.birdnet\..*$|[._ -](labels?|annotations?)$")


def recording_key(name: str) -> str:
    """What a recording is known by in every format: its stem, in lower case and without white space."""
    stem = re.split(r"[/\\]", name)[-1]
    stem, _, channel = stem.rpartition("#") if re.search(r"#[A-Z]$", stem) else (stem, "", "")
    root, suffix = os.path.splitext(stem)
    stem = root if suffix.lower() in AUDIO_SUFFIXES else stem
    return rttm_word(unicodedata.normalize("NFC", stem + ("#" + channel if channel else ""))).casefold()


def keys_of_file(path: Path) -> list[str]:
    """The recordings that an annotation file may be named after, the likelier first."""
    return list(dict.fromkeys(recording_key(stem) for stem in (path.stem, _TOOL_ENDINGS.sub("", path.stem.lower()))))


def annotation_files_in(folder: Path) -> Iterator[Path]:
    """Hidden files are passed over, and so is text that is not annotations."""
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in SUFFIXES:
                yield Path(root, name)


class AudioFinder:
    """Finds the audio file that an annotation means, among some ``paths``."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = {}
        for path in paths:
            self._by_key.setdefault(recording_key(path), []).append(path)

    @classmethod
    def beside(cls, file: Path) -> "AudioFinder":
        """In the file's folder, and in a folder called audio that lies in it or next to it."""
        here = file.absolute().parent
        folders = [folder for folder in (here, here / "audio", here.parent / "audio") if folder.is_dir()]
        paths = (path for folder in dict.fromkeys(folders) for path in sorted(folder.iterdir()))
        return cls(
            str(path) for path in paths if path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")
        )

    def is_named_after_audio(self, file: Path) -> bool:
        return any(key in self._by_key for key in keys_of_file(file))

    def find(self, file: Path, recording: str, *, is_only_one: bool) -> str | None:
        """``recording`` is the name that the annotation ``file`` gives, if any."""
        if recording and os.path.isfile(typed := resolve_path(file.parent, recording)):
            return os.path.normpath(typed)
        keys = [recording_key(recording)] * bool(recording) + keys_of_file(file) * is_only_one
        found = next((self._by_key[key] for key in keys if key in self._by_key), [])
        found = [path for path in found if Path(path).parent == file.absolute().parent] or found
        if len(found) > 1:
            raise ApldaError(f"{file} may belong to {some(found, 3)}; keep one of them, or put it beside the right one")
        return found[0] if found else None


def _by_audio(files: Sequence[Path], finder: AudioFinder) -> dict[str, list[Annotation]]:
    events: dict[str, list[Annotation]] = {}
    for file in files:
        annotations = read_annotations(file)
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
    return events


def _manifest(events: dict[str, list[Annotation]], folder: Path) -> Manifest:
    """A recording without events gets one row, with no label and no length. Its session is the recording."""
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
                    "label": event.label or (UNNAMED_EVENT if own and not has_labels else ""),
                    "start": event.start,
                    "end": event.end,
                    "channel": event.channel,
                }
            )
    return Manifest.from_records(records)


def read_annotated(file: Path) -> Manifest:
    return _manifest(_by_audio([file], AudioFinder.beside(file)), file.absolute().parent)


def annotations_beside(folder: Path, audio: Iterable[str]) -> list[Path]:
    """The folder's files that annotate some of this audio: those named after a recording, and any that name theirs."""
    finder, found = AudioFinder(audio), []
    for file in annotation_files_in(folder):
        if finder.is_named_after_audio(file):
            is_ours = is_annotation_file(file)
        else:
            is_ours = file.suffix.lower() == ".rttm" or file.name.lower().endswith(".selections.txt")
        found += [file] * is_ours
    return found


def first_annotation_beside(audio: Sequence[str] | Array) -> Path | None:
    """A quick look, which goes no further than the folder of the first recording."""
    with suppress(ApldaError, OSError):
        return next(iter(annotations_beside(Path(audio[0]).parent, audio[:1])), None)
    return None


def read_annotated_folder(folder: Path, *, strict: bool) -> Manifest:
    audio = {path: name for name, path in walk_audio(folder)}
    files = annotations_beside(folder, audio)
    if not files:
        raise ApldaError(f"{folder} has no annotations beside its audio; give each recording a file with the same stem")
    events = _by_audio(files, AudioFinder(audio))
    if bare := [name for path, name in audio.items() if path not in events]:
        message = f"{len(bare)} recordings in {folder} have no annotations, and are left out: {some(bare, 3)}"
        warn_or_refuse(message, remedy="give one without events an empty file", strict=strict)
    return _manifest(events, folder.absolute())
