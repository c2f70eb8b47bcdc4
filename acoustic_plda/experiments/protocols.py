"""Divide a recipe's corpus into training and test rows."""

import logging
import os

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest, index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.duplicates import warn_of_overlap
from acoustic_plda.errors import ApldaError, DataError, counted, some
from acoustic_plda.experiments.recipe import Protocol
from acoustic_plda.training.folds import group_folds, sessions_or_files, testable_rows

log = logging.getLogger(__name__)


def divide(rows: Manifest, protocol: Protocol, seed: int) -> list[tuple[Array, Array]]:
    """Masks of the training and the test rows, for each run."""
    if protocol.kind == "random":
        everything = np.ones(len(rows), bool)
        runs = [(everything, everything)] * protocol.repeats  # the draw below parts them
    elif protocol.is_by_splits:
        runs = [(np.isin(rows.split, protocol.train), np.isin(rows.split, protocol.test))]
        if not all(side.any() for side in runs[0]):
            raise ApldaError(
                f"the protocol needs the splits {some(protocol.train)} and {some(protocol.test)}, and the data has "
                f"{some(sorted(set(rows.split) - {''})) or 'none'}; give a folder with train.csv and test.csv, "
                "or --set protocol.kind=sessions"
            )
    else:
        given = np.where(rows.fold == "", -1, index_names(rows.fold)[1])
        folds = given if protocol.kind == "folds" else group_folds(rows, sessions_or_files(rows), protocol.folds)
        # A class whose one session is shared with others is held out with them, and cannot be tested.
        tested = folds >= 0 if protocol.kind == "folds" else testable_rows(rows, folds)
        runs = [(folds != fold, tested & (folds == fold)) for fold in np.unique(folds[tested])]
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
            raise DataError(f"per_class is {count}, and the class {name} has {counted(len(members), 'rows')}")
        chosen |= {keys[row] for row in random.permutation(members)[:count]}
    return np.array([key in chosen for key in keys])


def warn_of_shared_sources(corpus: Dataset, runs: list[tuple[Array, Array]]) -> None:
    """Warn of the closest tie between training and test rows: the same input, the same file or the same session."""
    if warn_of_overlap(corpus, runs):
        return

    def on_both_sides(names: Array) -> list[str]:
        return sorted({name for train, test in runs for name in set(names[train]) & set(names[test])} - {""})

    rows = corpus.rows
    real_path = {path: path and os.path.realpath(path) for path in set(rows.path)}
    if files := on_both_sides(np.array([real_path[path] for path in rows.path], object)):
        names = some(map(os.path.basename, files), 3)
        log.warning("%d recordings are on both sides, so the results are optimistic: %s", len(files), names)
    elif not corpus.is_audio and not corpus.numbered and (ids := on_both_sides(_ids_within_splits(rows))):
        log.warning("%d recordings are on both sides, so the results are optimistic: %s", len(ids), some(ids, 3))
    elif sessions := on_both_sides(rows.session):
        names = some(sessions, 3)
        log.warning(
            "%d sessions have recordings on both sides, so the results are optimistic: %s", len(sessions), names
        )


def warn_of_shared_speakers(corpus: Dataset, protocol: Protocol) -> None:
    """Warn if trials test the speakers that were trained on, or the recordings that were enrolled."""
    rows = corpus.rows
    train, enrolled, test = (np.isin(rows.split, names) for names in (protocol.train, protocol.enroll, protocol.test))
    if known := sorted(set(rows.label[train]) & set(rows.label[test])):
        log.warning(
            f"{counted(len(known), 'test speakers are')} in the training too, so the results are optimistic for new "
            f"speakers: {some(known, 3)}"
        )
    if (enrolled & ~train).any():
        warn_of_shared_sources(corpus, [(enrolled & ~train, test)])


def _ids_within_splits(rows: Manifest) -> Array:
    return np.array([name.removeprefix(f"{split}/") for name, split in zip(rows.id, rows.split, strict=True)], object)
