"""Open a recipe's corpus, and divide it into training and test rows."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.layouts import librispeech
from acoustic_plda.corpora.manifest import Manifest, index_names
from acoustic_plda.errors import ApldaError, DataError, some
from acoustic_plda.experiments.recipe import Protocol
from acoustic_plda.pipeline.data.dataset import Dataset
from acoustic_plda.pipeline.data.inputs import canonical, open_data
from acoustic_plda.pipeline.training.folds import session_folds, session_ids

log = logging.getLogger(__name__)


def open_corpus(path: Path) -> Dataset:
    """A folder with ``train`` and ``test`` as lists, vectors or subfolders; or anything that DATA may be."""
    pairs = (
        [path / f"{split}{suffix}" for split in ("train", "test")] for suffix in (".csv", ".tsv", ".npz", ".mat", "")
    )
    pair = next((pair for pair in pairs if all(part.exists() for part in pair)), None)
    if pair and not any(
        re.fullmatch(r"dr\d", name.lower()) for name in (os.listdir(pair[0]) if pair[0].is_dir() else ())
    ):
        corpus = _joined(open_data([str(pair[0])]), open_data([str(pair[1])]), str(path))
    elif path.is_dir() and re.fullmatch(librispeech.SUBSET, path.resolve().name):
        corpus = Dataset(librispeech.read_subset(path), str(path))
    else:
        corpus = open_data([str(path)])
    corpus.rows.check_labelled(str(path))
    return canonical(corpus)


def _joined(train: Dataset, test: Dataset, source: str) -> Dataset:
    if [step.name for step in train.steps] != [step.name for step in test.steps]:
        raise ApldaError(f"{train.source} and {test.source} hold different kinds of data; make them alike")
    if train.steps:
        test.remaining(train.steps, train.source)
    if not train.is_audio and not train.numbered and (shared := set(train.rows.id) & set(test.rows.id)):
        log.warning(
            "%d recordings are on both sides, so the results are optimistic: %s", len(shared), some(sorted(shared))
        )
    sides = {"train": train.rows, "test": test.rows}
    rows = Manifest.join(
        [replace(r, id=f"{name}/" + r.id, split=np.full(len(r), name, object)) for name, r in sides.items()]
    )
    if train.is_audio:
        return Dataset(rows, source)
    data, count = np.concatenate([train.data[:], test.data[:]]), np.concatenate([train.count, test.count])
    return replace(train, rows=rows, source=source, data=data, first=np.arange(len(rows)), count=count)


def divide(rows: Manifest, protocol: Protocol, seed: int) -> list[tuple[Array, Array]]:
    """Masks of the training and the test rows, for each run."""
    if protocol.kind == "random":
        runs = [(np.ones(len(rows), bool),) * 2] * protocol.repeats
    elif protocol.kind == "split":
        runs = [(np.isin(rows.split, protocol.train), np.isin(rows.split, protocol.test))]
        if not all(side.any() for side in runs[0]):
            raise ApldaError(
                f"the protocol needs the splits {some(protocol.train)} and {some(protocol.test)}, and the data has "
                f"{some(sorted(set(rows.split) - {''})) or 'none'}; give a folder with train.csv and test.csv, "
                "or --set protocol.kind=sessions"
            )
    else:
        given = np.where(rows.fold == "", -1, index_names(rows.fold)[1])
        folds = given if protocol.kind == "folds" else session_folds(rows, rows.session, protocol.folds)
        runs = [(folds != fold, folds == fold) for fold in np.unique(folds[folds >= 0])]
        if len(runs) < 2:
            raise ApldaError(
                f"the data has fewer than two {protocol.kind}; add them to its list, or use another protocol"
            )
    if protocol.per_class:
        drawn = [_draw(rows, train, protocol.per_class, [seed, run]) for run, (train, _) in enumerate(runs)]
        runs = [(train, test & ~train) for train, (_, test) in zip(drawn, runs, strict=True)]
    return runs


def _draw(rows: Manifest, allowed: Array, count: int, seed: list[int]) -> Array:
    """``count`` rows of each class, with their augmented copies."""
    random, chosen = np.random.default_rng(seed), set()
    keys, candidates = rows.keys(), allowed & rows.ok & rows.originals
    for name in sorted(set(rows.label[candidates])):
        members = np.flatnonzero(candidates & (rows.label == name))
        if len(members) < count:
            raise DataError(f"per_class is {count}, and the class {name} has {len(members)} rows")
        chosen |= {keys[row] for row in random.permutation(members)[:count]}
    return np.array([key in chosen for key in keys])


def warn_of_overlap(rows: Manifest, runs: list[tuple[Array, Array]]) -> None:
    real = {path: path and os.path.realpath(path) for path in set(rows.path)}
    names, files = index_names(np.array([real[path] for path in rows.path], object))
    sessions = np.where(rows.session == "", -1, session_ids(rows, rows.session))
    shared_files, shared_sessions = set(), set()
    for train, test in runs:
        shared_files |= {names[file] for file in np.intersect1d(files[train], files[test])} - {""}
        shared_sessions |= set(np.intersect1d(sessions[train], sessions[test])) - {-1}
    if shared_files:
        log.warning(
            "%d recordings are on both sides, so the results are optimistic: %s",
            len(shared_files),
            some(sorted(map(os.path.basename, shared_files)), 3),
        )
    elif shared_sessions:
        log.warning("%d sessions have recordings on both sides, so the results are optimistic", len(shared_sessions))
