"""The rows of defaults.py for events and for search. A folder holds train/ and test/, with Audacity's labels."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from baseline import Row, shrunk_lda, window_statistics
from common import aplda, scratch_folder
from field_audio import RATE, load
from scipy.ndimage import median_filter

import acoustic_plda
from acoustic_plda.arrays import Array
from acoustic_plda.corpora.annotated import read_annotated_folder
from acoustic_plda.corpora.manifest import Manifest

_N_EXAMPLES = 5
_DRAWS = 3  # of examples, for each class
_N_JUDGED = 10
_N_REVIEWED = 30
_MAX_WINDOW_SECONDS = 1.0
Hit = tuple[str, float, float]  # a recording's id, a start and an end


def annotations_in(folder: Path) -> Manifest:
    rows = read_annotated_folder(folder, "", strict=False).rows
    return rows[rows.label != ""]


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


class _Windows:
    """The baseline's windows along some annotated recordings, with each one's ``ids``, ``middles`` and ``vectors``."""

    def __init__(self, events: Manifest, seconds: float) -> None:
        paths = dict(zip(events.id, events.path, strict=True))
        middles, vectors = zip(*(window_statistics(load(path), RATE, seconds) for path in paths.values()), strict=True)
        self.seconds = seconds
        self.ids = np.repeat(list(paths), list(map(len, middles)))
        self.middles = np.concatenate(middles)
        self.vectors = np.vstack(vectors)

    def are_in(self, events: Manifest) -> Array:
        inside = np.zeros(len(self.ids), bool)
        for name, start, end in zip(events.id, events.start, events.end, strict=True):
            inside |= (self.ids == name) & (self.middles >= start) & (self.middles <= end)
        return inside


def _windows_of(train: Manifest, test: Manifest) -> tuple[_Windows, _Windows]:
    seconds = min(float(np.median(train.end - train.start)) / 2, _MAX_WINDOW_SECONDS)
    return _Windows(train, seconds), _Windows(test, seconds)


def _baseline_events(events: Manifest, train: _Windows, test: _Windows) -> Iterator[tuple[object, ...]]:
    """Detect each class by itself, and smooth its track by the median of five."""
    for label in sorted(set(events.label)):
        is_present = shrunk_lda(train.vectors, train.are_in(events[events.label == label])).predict(test.vectors)
        for name in dict.fromkeys(test.ids):
            middles = test.middles[test.ids == name]
            edges = np.flatnonzero(np.diff(median_filter(is_present[test.ids == name], 5), prepend=False, append=False))
            for first, stop in edges.reshape(-1, 2):
                yield name, middles[first] - test.seconds / 8, middles[stop - 1] + test.seconds / 8, label


def detection(title: str, folder: Path) -> Iterator[Row]:
    train, test = (annotations_in(folder / part) for part in ("train", "test"))
    with scratch_folder() as scratch:
        work = Path(scratch)
        estimate = aplda("train", "system", folder / "train", "-o", work / "model")["estimate"]["accuracy"]
        aplda("detect", work / "model", folder / "test", "-o", work / "default.csv")
        _write(work / "baseline.csv", "id,start,end,predicted", _baseline_events(train, *_windows_of(train, test)))
        baseline, default = (
            aplda("evaluate", work / name, "--reference", folder / "test") for name in ("baseline.csv", "default.csv")
        )
    yield Row(title, "Event F1", 100 * baseline["event_f1"], 100 * default["event_f1"], estimate)
    yield Row(title, "Segment F1", 100 * baseline["segment_f1"], 100 * default["segment_f1"])


def are_right(hits: Sequence[Hit], truth: Manifest) -> Array:
    """A hit is right if it shares three tenths of the shorter of itself and an event that no better hit has."""
    is_free = np.ones(len(truth), bool)
    marks = []
    for name, start, end in hits:
        shared = np.minimum(truth.end, end) - np.maximum(truth.start, start)
        fits = is_free & (truth.id == name) & (shared > 0.3 * np.minimum(truth.end - truth.start, end - start))
        marks.append(fits.any())
        is_free[fits.argmax()] &= not fits.any()
    return np.array(marks)


def _baseline_hits(examples: Manifest, train: _Windows, test: _Windows) -> list[Hit]:
    """Rank the windows by their cosine with the examples' mean, and pass over those beside a better one."""
    mean, scale = test.vectors.mean(axis=0), test.vectors.std(axis=0)
    archive = (test.vectors - mean) / scale
    direction = (train.vectors[train.are_in(examples)].mean(axis=0) - mean) / scale
    length = float(np.median(examples.end - examples.start))
    hits: list[Hit] = []
    for row in np.argsort(-archive @ direction / np.linalg.norm(archive, axis=1)):
        start = test.middles[row] - length / 2
        if not any(name == test.ids[row] and abs(start - other) < length for name, other, _ in hits):
            hits.append((test.ids[row], start, start + length))
        if len(hits) == _N_JUDGED:
            break
    return hits


def draw_examples(events: Manifest, label: str, draw: int) -> Manifest:
    of_class = events[events.label == label]
    return of_class[np.random.default_rng(draw).choice(len(of_class), _N_EXAMPLES, replace=False)]


def search_for(archive: Path, examples: Manifest, work: Path, top: int, encoder: Path | None = None) -> list[Hit]:
    like = _write(work / "like.csv", "path,start,end", zip(examples.path, examples.start, examples.end, strict=True))
    return [hit[:3] for hit in acoustic_plda.search(archive, like, top=top, encoder=encoder, index=work / "index")]


def search(title: str, folder: Path) -> Iterator[Row]:
    train, test = (annotations_in(folder / part) for part in ("train", "test"))
    windows = _windows_of(train, test)
    shares = []
    with scratch_folder() as scratch:
        for label, draw in itertools.product(sorted(set(test.label)), range(_DRAWS)):
            examples = draw_examples(train, label, draw)
            both = _baseline_hits(examples, *windows), search_for(folder / "test", examples, Path(scratch), _N_JUDGED)
            shares.append([are_right(hits, test[test.label == label]).mean() for hits in both])
    yield Row(f"{title}, from five examples", "Precision of ten hits", *(100 * np.mean(shares, axis=0)))


def detector_from_hits(title: str, folder: Path, labels: Sequence[str]) -> Iterator[Row]:
    """Search the training recordings, judge the best hits by the truth, train on those, and detect in the others."""
    train, test = (annotations_in(folder / part) for part in ("train", "test"))
    f1_scores, estimates = [], []
    with scratch_folder() as scratch:
        work = Path(scratch)
        for label in labels:
            hits = search_for(folder / "train", draw_examples(train, label, draw=0), work, _N_REVIEWED)
            judged = [
                (folder.absolute() / "train" / name, start, end, label, "accepted" if is_right else "rejected")
                for (name, start, end), is_right in zip(hits, are_right(hits, train[train.label == label]), strict=True)
            ]
            model = acoustic_plda.train(_write(work / "confirmed.csv", "path,start,end,label,verdict", judged))
            found = [row[:3] for row in model.detect(folder / "test") if row.predicted]
            truth = test[test.label == label]
            f1_scores.append(2 * are_right(found, truth).sum() / (len(found) + len(truth)))
            estimates += [model.estimate["accuracy"]] if model.estimate else []
    estimate = float(np.mean(estimates)) if estimates else None
    yield Row(f"{title}, from 30 judged hits", "F1", None, 100 * float(np.mean(f1_scores)), estimate)
