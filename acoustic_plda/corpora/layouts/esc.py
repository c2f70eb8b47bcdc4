"""ESC-50 (audio/ and meta/esc50.csv), and the first release of ESC-10 ("001 - Dog bark/1-100032-A.ogg").

A clip's source recording is its session. Fold 1 trains and the rest test: as few clips a class as DCASE2013 has.
"""

from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders, find_recordings, subfolders
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.paths import resolve_path
from acoustic_plda.store.tables import read_table

_ESC10_FILE = r"\d{3} - (?P<label>[^/]+)/(?:(?P<fold>[1-5])-(?P<source>\d+)-[A-Z]|[^/]+)"


def read(folder: Path) -> Manifest | None:
    for meta in find_folders(folder, "meta", depth=1):
        if (meta / "esc50.csv").is_file():
            return _read_esc50(meta.parent)
    return _read_esc10(folder)


def _split_of(fold: str) -> str:
    return "train" if fold == "1" else "test"


def _read_esc50(root: Path) -> Manifest:
    columns = read_table(root / "meta" / "esc50.csv", ("filename", "category", "fold", "src_file")).columns
    return Manifest.of(
        [f"audio/{name}" for name in columns["filename"]],
        path=[resolve_path(root / "audio", name) for name in columns["filename"]],
        label=columns["category"],
        session=columns["src_file"],
        fold=columns["fold"],
        split=[_split_of(fold) for fold in columns["fold"]],
    )


def _read_esc10(folder: Path) -> Manifest | None:
    class_folders = find_folders(folder, r"\d{3} - .+", depth=0)
    if not class_folders or class_folders != subfolders(folder):
        return None
    records = []
    for recording in find_recordings(folder, _ESC10_FILE):
        label, fold, source = recording.match.group("label", "fold", "source")
        if not fold:  # a folder of the user's own, numbered alike
            return None
        records.append(recording.row(label=label, session=source, fold=fold, split=_split_of(fold)))
    return Manifest.from_records(records)
