"""A folder of audio: ``<label>/<file>`` or ``<label>/<session>/<file>``."""

import os
from collections.abc import Iterator
from pathlib import Path

from acoustic_plda.audio.headers import identify
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, AudioError

AUDIO_SUFFIXES = frozenset(
    ".3gp .aac .aif .aifc .aiff .amr .au .avi .caf .flac .m4a .m4b .mka .mkv .mov .mp3 .mp4 .oga .ogg .opus .pcm "
    ".raw .rf64 .snd .sph .w64 .wav .wave .webm .wma .wv".split()
)
_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
MAX_DEPTH = 50


def printable(name: str) -> str:
    """A file's name as text that can be written out, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _has_audio_header(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return bool(identify(file, allow_raw=False))
    except (OSError, AudioError):
        return False


def walk_audio(folder: Path) -> Iterator[tuple[str, str]]:
    """Each audio file's path below the folder, and its full path, in order of name."""

    def walk(path: str, relative: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        real = os.path.join(os.path.realpath(path), "")
        if any(parent.startswith(real) for parent in above):  # a link back up the tree
            return
        if len(above) > MAX_DEPTH:
            raise ApldaError(f"{folder} nests more than {MAX_DEPTH} folders deep; give a folder further down")
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError:
            if not above:
                raise
            yield relative.rstrip("/"), path  # it becomes a row that says why it cannot be read
            return
        for entry in entries:
            suffix = os.path.splitext(entry.name)[1].lower()
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                yield from walk(entry.path, f"{relative}{printable(entry.name)}/", (*above, real))
            elif suffix in AUDIO_SUFFIXES or (not suffix and os.path.isfile(entry) and _has_audio_header(entry.path)):
                yield relative + printable(entry.name), entry.path

    return walk(str(folder.absolute()), "", ())


def read_folder(folder: Path, *, allows_empty: bool = False) -> Manifest:
    found = dict(walk_audio(folder))
    if not found and not allows_empty:
        raise ApldaError(f"{folder} holds no audio files; check the path, and that its disk is mounted")
    levels = [[*name.split("/")[:-1], "", ""] for name in found]
    return Manifest.of(
        list(found),
        path=list(found.values()),
        label=[parts[0] for parts in levels],
        session=[parts[1] for parts in levels],
    )


def session_in_id(name: str, label: str) -> str:
    """Name the session of an id such as label/session/clip.wav, which is its own class's, or give an empty name."""
    folders = name.split("/")[:-1]
    below_label = folders[folders.index(label) + 1 :] if label in folders else []
    return f"{label}/{below_label[0]}" if below_label else ""


def sessions_of(rows: Manifest) -> list[str]:
    """Name each row's session. A folder's is its class's own, since every class may have one called session1."""
    sessions = []
    for name, label, session in zip(rows.id, rows.label, rows.session, strict=True):
        in_id = session_in_id(name, label)
        sessions.append(in_id if not session or in_id == f"{label}/{session}" else session)
    return sessions
