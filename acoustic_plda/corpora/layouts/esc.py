"""ESC-50 (audio/ and meta/esc50.csv), and the first release of ESC-10 ("001 - Dog bark/1-100032-A.ogg").

A clip's source recording is its session. Fold 1 trains and the rest test: as few clips a class as DCASE2013 has.
"""

from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders, matching_audio, subfolders
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.paths import resolve_path
from acoustic_plda.store.tables import read_table


def _described(label: str, fold: str, source: str) -> dict[str, str]:
    return {"label": label, "fold": fold, "session": source, "split": "train" if fold == "1" else "test"}


def read(folder: Path) -> Manifest | None:
    for meta in find_folders(folder, "meta", 1):
        if (meta / "esc50.csv").is_file():
            names = ("filename", "category", "fold", "src_file")
            columns = read_table(meta / "esc50.csv", names).columns
            return Manifest.from_records(
                {"id": f"audio/{name}", "path": resolve_path(meta.parent / "audio", name)} | _described(*facts)
                for name, *facts in zip(*(columns[name] for name in names), strict=True)
            )
    classes = find_folders(folder, r"\d{3} - .+", 0)
    if not classes or classes != subfolders(folder):
        return None
    found = list(matching_audio(folder, r"\d{3} - ([^/]+)/(?:([1-5])-(\d+)-[A-Z]|[^/]+)"))
    if not all(match[2] for match, _ in found):  # a folder of the user's own, numbered alike
        return None
    return Manifest.from_records(row | _described(*match.groups()) for match, row in found)
