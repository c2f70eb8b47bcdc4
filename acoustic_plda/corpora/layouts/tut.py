"""The TUT and TAU scene sets: meta.txt or meta.csv, and evaluation_setup/fold<N>_{train,evaluate}.

The first fold gives the split. Where there are several folds, a row's fold is the one that tests it.
"""

import re
from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.paths import resolve_path
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.tables import column_name, find_separator, split_rows
from acoustic_plda.store.text import read_text


def _rows(path: Path) -> dict[int, list[str]]:
    text = read_text(path)
    separator = find_separator(text.strip().split("\n")[:1]) or "\t"
    rows = {line: [cell.strip() for cell in cells] for line, cells in split_rows(path, text, separator)}
    return {line: cells for line, cells in rows.items() if column_name(cells[0]) != "filename"}


def read(folder: Path) -> Manifest | None:
    setups = find_folders(folder, "evaluation_setup", 1)
    metas = [meta for setup in setups for name in ("meta.txt", "meta.csv") if (meta := setup.parent / name).is_file()]
    if not metas:
        return None
    root = metas[0].parent
    splits: dict[str, str] = {}
    folds: dict[str, str] = {}
    for listing in sorted((root / "evaluation_setup").iterdir()):
        if match := re.fullmatch(r"fold(\d+)_(train|test|evaluate)\.(txt|csv)", listing.name):
            names = [cells[0] for cells in _rows(listing).values()]
            if match[1] == "1":
                splits |= dict.fromkeys(names, "train" if match[2] == "train" else "test")
            if match[2] != "train":
                folds |= dict.fromkeys(names, match[1])
    records = []
    for line, (name, *rest) in _rows(metas[0]).items():
        if not rest:
            raise ApldaError(f"{metas[0]}:{line}: {name[:40]!r} has no label; put a tab between the path and the label")
        records.append(
            {
                "id": name,
                "path": resolve_path(root, name),
                "label": rest[0],
                "session": rest[1] if len(rest) > 1 else Path(name).stem.split("_")[0],
                "fold": folds.get(name, ""),
                "split": splits.get(name, "other"),
            }
        )
    return Manifest.from_records(records)
