"""A Kaldi data directory: wav.scp, and optionally utt2spk and segments."""

import math
import os
from pathlib import Path
from typing import Any

from acoustic_plda.corpora.lists import resolve_path
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.kaldi_tables import read_script, read_text_table
from acoustic_plda.store.text import parse_numbers


def read(folder: Path) -> Manifest | None:
    if not (folder / "wav.scp").is_file():
        return None
    # Kaldi's paths start from the working directory; a data directory that was moved may mean its own.
    paths = {
        name: os.path.abspath(path) if os.path.exists(path) else resolve_path(folder, path)
        for name, path in read_script(folder / "wav.scp").items()
    }
    records: list[dict[str, Any]] = [{"id": name, "path": path} for name, path in paths.items()]
    if (folder / "segments").is_file():
        records = [
            _segment(folder / "segments", *entry, paths) for entry in read_text_table(folder / "segments").items()
        ]
    speakers = read_text_table(folder / "utt2spk") if (folder / "utt2spk").is_file() else {}
    return Manifest.from_records(record | {"label": speakers.get(record["id"], "")} for record in records)


def _segment(source: Path, name: str, rest: str, paths: dict[str, str]) -> dict[str, Any]:
    recording, *times = rest.split()
    if recording not in paths or len(times) != 2:
        raise ApldaError(f"{source}: {name} {rest}: give a recording of wav.scp, a start and an end, and no channel")
    start, end = parse_numbers(times, lambda _: f"{source}, {name}", decimal_comma=True)
    if start < 0 or (end != -1 and end <= start):
        raise ApldaError(f"{source}: {name} runs from {start:g} to {end:g} s; give 0 <= start < end, or an end of -1")
    return {
        "id": name,
        "path": paths[recording],
        "session": recording,
        "start": start,
        "end": math.nan if end == -1 else end,
    }
