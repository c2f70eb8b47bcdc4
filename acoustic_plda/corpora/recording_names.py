"""Tell which recording a name means. Tools name one by its stem, by its file, or by a path on another machine."""

import filecmp
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from acoustic_plda.corpora.folders import AUDIO_SUFFIXES
from acoustic_plda.corpora.paths import resolve_path
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.store.timeline_files import rttm_word

_NO_PATHS: Mapping[str, str] = MappingProxyType({})
_TOOL_ENDINGS = re.compile(r"(\.table\.\d+)?\.selections$|\.birdnet\..*$|[._ -](labels?|annotations?)$")


def recording_key(name: str) -> str:
    """What a recording is known by in every format: its stem, in lower case and without white space."""
    stem = re.split(r"[/\\]", name)[-1]
    stem, _, channel = stem.rpartition("#") if re.search(r"#[A-Z]$", stem) else (stem, "", "")
    root, suffix = os.path.splitext(stem)
    return _spelt((root if suffix.lower() in AUDIO_SUFFIXES else stem) + ("#" + channel if channel else ""))


def _spelt(name: str) -> str:
    return rttm_word(unicodedata.normalize("NFC", name)).casefold()


def folders_of(name: str) -> list[str]:
    return [_spelt(folder) for folder in re.split(r"[/\\]", name)[:-1] if folder not in ("", ".")]


def keys_of_file(path: Path) -> list[str]:
    """The recordings that an annotation file may be named after, the likelier first."""
    return list(dict.fromkeys(recording_key(stem) for stem in (path.stem, _TOOL_ENDINGS.sub("", path.stem.lower()))))


def is_audio_name(text: str) -> bool:
    return os.path.splitext(text.strip().rstrip(",;"))[1].lower() in AUDIO_SUFFIXES


def nearest(name: str, namesakes: Sequence[str]) -> list[str]:
    """Of some names with the same stem, those whose folders are most like its own."""
    folders = set(folders_of(name))
    likeness = [(len(folders & own), own == folders) for own in map(set, map(folders_of, namesakes))]
    best = max(likeness, default=None)
    return [other for other, own in zip(namesakes, likeness, strict=True) if own == best]


def by_key(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(recording_key(name), []).append(name)
    return groups


def _with_telling_folders(names: Iterable[str], paths: Mapping[str, str], others: Iterable[str]) -> dict[str, str]:
    """Put before each name those folders of its path that the ``others`` speak of. Gives the names by these."""
    spoken_of = {folder for other in others for folder in folders_of(other)} if paths else set()
    longer_names = {}
    for name in names:
        above = [folder for folder in folders_of(paths.get(name, "")) if folder in spoken_of] if spoken_of else []
        longer_names["/".join([*(folder for folder in above if folder not in folders_of(name)), name])] = name
    return longer_names


def _means_another_file(name: str, path: str, *, is_id: bool) -> bool:
    """Whether the folders in a name lead elsewhere than to the file at ``path``, which has the name's stem.

    The folders in one of our ids are always those of its file. Another tool's may be from another machine, so they
    count only if they lead to a different file here.
    """
    folders = [folder for folder in folders_of(name) if folder != ".."]
    if not path or not folders or folders_of(path)[-len(folders) :] == folders:
        return False
    if is_id and not os.path.isabs(name):
        return True
    twins = (above / os.path.dirname(name) / os.path.basename(path) for above in Path(path).parents)
    return any(os.path.isfile(twin) and not (os.path.isfile(path) and filecmp.cmp(twin, path)) for twin in twins)


def match_recordings(
    names: Iterable[str],
    others: Iterable[str],
    source: Path | str,
    *,
    paths: Mapping[str, str] = _NO_PATHS,
    other_paths: Mapping[str, str] = _NO_PATHS,
    others_are_ids: bool = False,
) -> dict[str, str]:
    """Find the one among the ``others``, which are those of a ``source``, that each name means, if it has one.

    Names are matched by their stems. Where several share one, their folders must tell them apart. ``paths`` and
    ``other_paths`` say where the files lie that some of the names stand for, and so which folders they are in.
    """
    names, others = list(names), list(others)
    if not (names and others):
        return {}
    ours, theirs = _with_telling_folders(names, paths, others), _with_telling_folders(others, other_paths, names)

    def can_be_one(name: str, other: str) -> bool:
        return not (
            _means_another_file(other, paths.get(name, ""), is_id=others_are_ids)
            or _means_another_file(name, other_paths.get(other, ""), is_id=False)
        )

    matches: dict[str, str] = {}
    others_by_key = by_key(theirs)
    for key, namesakes in by_key(ours).items():
        for name in namesakes:
            candidates = nearest(name, others_by_key.get(key, []))
            candidates = [other for other in candidates if can_be_one(ours[name], theirs[other])]
            candidates = [other for other in candidates if name in nearest(other, namesakes)]
            rivals = nearest(candidates[0], namesakes) if candidates else []
            if len(candidates) > 1 or len(rivals) > 1:
                raise ApldaError(
                    f"{some(candidates, 3)} in {source} and {some(rivals, 3)} go by the same stem, and their folders "
                    "do not say which is which; keep one file for each recording, in folders named as the audio's are"
                )
            if candidates:
                matches[ours[name]] = theirs[candidates[0]]
    return matches


class AudioFinder:
    """Finds the audio file that an annotation means, among some ``paths``."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_key = by_key(paths)

    @classmethod
    def beside(cls, file: Path) -> "AudioFinder":
        """In the file's folder, and in a folder called audio that lies in it or next to it."""
        here = file.absolute().parent
        folders = [folder for folder in (here, here / "audio", here.parent / "audio") if folder.is_dir()]
        return cls(path for folder in dict.fromkeys(folders) for path in audio_in(folder))

    def is_named_after_audio(self, file: Path) -> bool:
        return any(key in self._by_key for key in keys_of_file(file))

    def find(self, file: Path, recording: str, *, is_only_one: bool) -> str | None:
        """``recording`` is the name that the annotation ``file`` gives, if any."""
        keys = [recording_key(recording)] * bool(recording) + keys_of_file(file) * is_only_one
        namesakes = next((self._by_key[key] for key in keys if key in self._by_key), [])
        place = resolve_path(file.parent, recording or file.name)
        beside = [path for path in namesakes if Path(path).parent == file.absolute().parent]
        was_copied = os.path.isabs(recording) and len(beside) == 1  # along with its audio, whose old place it names
        if recording and os.path.isfile(place) and not was_copied:
            return os.path.normpath(place)
        found = beside if was_copied else nearest(place, namesakes)
        if len(found) > 1:
            raise ApldaError(f"{file} may belong to {some(found, 3)}; keep one of them, or put it beside the right one")
        return found[0] if found else None


def audio_in(folder: Path) -> list[str]:
    """In order of name, without those of its subfolders."""
    return [str(path) for path in sorted(folder.iterdir()) if is_audio_name(path.name) and path.name[0] != "."]
