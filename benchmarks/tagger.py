"""A pretrained tagger with no training, and as an encoder: python benchmarks/tagger.py TAGGER NAMES DATA SOUNDSCAPES

TAGGER is an ONNX file, and NAMES has its classes. DATA and SOUNDSCAPES are as for defaults.py.
"""

import argparse
import csv
import itertools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import APLDA, aplda, print_table, run, scratch_folder
from default_events import annotations_in, are_right, draw_examples, search_for

import acoustic_plda
from acoustic_plda.metrics.timelines import Matches, segment_matches
from acoustic_plda.spans import Span

# The class that is asked for, and the names that a source gets when none is.
_CLASSES = {
    "Dog bark": ("Dog", "Bark", "Yip", "Howl", "Bow-wow", "Growling", "Whimper (dog)", "Canidae, dogs, wolves"),
    "Rooster": ("Chicken, rooster", "Cluck", "Crowing, cock-a-doodle-doo"),
    "Baby cry": ("Baby cry, infant cry", "Crying, sobbing", "Whimper"),
    "Chainsaw": ("Chainsaw",),
}
Rows = Iterator[list[object]]


def _segment_f1(table: Path, folder: Path) -> float:
    truth = annotations_in(folder)
    label_of = {name: label for label, names in _CLASSES.items() for name in names}
    with table.open() as file:
        found = [row for row in csv.DictReader(file) if row["predicted"] in label_of]
    matches = []
    for name in set(truth.id):
        rows = truth[(truth.id == name) & np.isin(truth.label, list(_CLASSES))]
        spans = [
            Span(float(row["start"]), float(row["end"]), label_of[row["predicted"]])
            for row in found
            if row["id"] == name
        ]
        matches.append(segment_matches(list(map(Span, rows.start, rows.end, rows.label)), spans))
    return 100 * Matches(*np.sum(matches, axis=0)).f1


def untrained(given: argparse.Namespace, work: Path) -> Rows:
    aplda("import", "--encoder", given.tagger, "--classes", given.names, "-o", work / "tagger")
    test = given.soundscapes / "test"
    only = itertools.chain.from_iterable(("--only", names[0]) for names in _CLASSES.values())
    detect = APLDA, "detect", work / "tagger", test, "-o", work / "events.csv"
    run(*detect, *only)
    yield ["Dog, rooster, baby and chainsaw with `--only`: segment F1", _segment_f1(work / "events.csv", test)]
    run(*detect)
    yield ["The same among all the classes", _segment_f1(work / "events.csv", test)]


def clips(given: argparse.Namespace, work: Path) -> Rows:
    esc = given.data / "esc10"
    trained = aplda("train", "system", esc / "all.csv", "--encoder", given.tagger, "-o", work / "model")
    yield ["ESC-10 by folds: accuracy", trained["estimate"]["accuracy"]]
    aplda("train", "system", esc / "train.csv", "--encoder", given.tagger, "-o", work / "model")
    aplda("score", work / "model", esc / "test.csv", "-o", work / "scores.csv")
    yield ["Its small split", aplda("evaluate", work / "scores.csv")["accuracy"]]


def search(given: argparse.Namespace, work: Path) -> Rows:
    train, test = (annotations_in(given.soundscapes / part) for part in ("train", "test"))
    shares = []
    for label, draw in itertools.product(sorted(set(test.label)), range(3)):
        hits = search_for(given.soundscapes / "test", draw_examples(train, label, draw), work, 10, given.tagger)
        shares.append(are_right(hits, test[test.label == label]).mean())
    yield ["Search in the soundscapes: precision of ten", 100 * np.mean(shares)]


def groups(given: argparse.Namespace, work: Path) -> Rows:
    aplda("import", "--encoder", given.tagger, "--classes", given.names, "-o", work / "tagger")
    esc = given.data / "esc10/all.csv"
    for name, encoder in {"with the tagger": ["--encoder", work / "tagger"], "with no encoder": []}.items():
        aplda("survey", esc, *encoder, "-o", work / "survey.html", "--table", work / "groups.csv")
        found = aplda("evaluate", work / "groups.csv", "--reference", esc)
        yield [f"A survey of ESC-10 {name}: adjusted Rand index", f"{found['ari']:.2f}, in {found['groups']} groups"]


def events(given: argparse.Namespace, work: Path) -> Rows:
    aplda("train", "system", given.soundscapes / "train", "--encoder", given.tagger, "-o", work / "events")
    aplda("detect", work / "events", given.soundscapes / "test", "-o", work / "events.csv")
    found = aplda("evaluate", work / "events.csv", "--reference", given.soundscapes / "test")
    yield ["Trained on the soundscapes: segment F1", 100 * found["segment_f1"]]


_GROUPS: dict[str, Callable[[argparse.Namespace, Path], Rows]] = {
    group.__name__: group for group in (untrained, clips, search, groups, events)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("tagger", "names", "data", "soundscapes"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--only", nargs="+", choices=list(_GROUPS), help="run just these groups")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", acoustic_plda.ApldaWarning)
    with scratch_folder() as scratch:
        table = (row for name in arguments.only or _GROUPS for row in _GROUPS[name](arguments, Path(scratch)))
        print_table(["Measure", "Result"], table)
