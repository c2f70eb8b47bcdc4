"""Write data for the recipe points that the usual lists are too small for.

    python benchmarks/larger_points.py SPEECH SCENES OUT

OUT/speakers has the speakers with at least 32 training pieces. OUT/scenes has ESC-10's clips, joined in pairs of one
class and fold. Folds 1 to 3 train, and the others test.
"""

import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soundfile
import soxr

MIN_PIECES, RATE = 32, 44100


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return [row | {"path": str(path.parent.absolute() / row["path"])} for row in csv.DictReader(file)]


def write_speakers(source: Path, folder: Path) -> None:
    counts = Counter(row["label"] for row in read_rows(source / "train.csv"))
    folder.mkdir(parents=True)
    for name in ("train.csv", "test.csv"):
        rows = [row for row in read_rows(source / name) if counts[row["label"]] >= MIN_PIECES]
        with (folder / name).open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


def write_scenes(source: Path, folder: Path) -> None:
    clips = defaultdict(list)
    for row in read_rows(source / "all.csv"):
        samples, rate = soundfile.read(row["path"], always_2d=True)
        clips[row["label"], int(row["fold"])].append(soxr.resample(samples.mean(axis=1), rate, RATE))
    for (label, fold), own in clips.items():
        place = folder / ("train" if fold <= 3 else "test") / label
        place.mkdir(parents=True, exist_ok=True)
        for first in range(0, len(own), 2):
            soundfile.write(place / f"{fold}-{first}.wav", np.concatenate(own[first : first + 2]), RATE, "FLOAT")


if __name__ == "__main__":
    speech, scenes, output = map(Path, sys.argv[1:])
    write_speakers(speech, output / "speakers")
    write_scenes(scenes, output / "scenes")
