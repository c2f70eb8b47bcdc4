"""Open a recipe's corpus."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.corpora.layouts import librispeech, timit
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.inputs import Reading, canonical
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.container import digest
from acoustic_plda.system.artifacts import open_data

# Where a folder has several sets of splits, the first is taken.
_SUFFIXES = (".csv", ".tsv", ".npz", ".mat", "", ".jsonl", ".json", ".vectors", ".features")


def open_corpus(
    path: Path, splits: Sequence[str] = ("train", "test"), *, of_phones: bool = False, strict: bool = False
) -> Dataset:
    """Open a folder that has the ``splits`` as lists, vectors, artifacts or subfolders, or whatever DATA may be.

    For a recipe ``of_phones``, the .phn files in a folder give its rows, however it is laid out.
    """
    reading = Reading(strict=strict)
    if of_phones and path.is_dir() and (phones := timit.read(path) or timit.read_anywhere(path)):
        corpus = Dataset(phones, str(path))
        if len(set(phones.session)) < 2:
            raise ApldaError(
                f"the phones of {path} are of one speaker; give each speaker's files a folder of their own"
            )
    elif files := _files_of(splits, path):
        corpus = _joined({name: open_data([str(file)], reading) for name, file in files.items()}, str(path))
    elif path.is_dir() and re.fullmatch(librispeech.SUBSET, path.resolve().name):
        corpus = Dataset(librispeech.read_subset(path), str(path))
    else:
        corpus = open_data([str(path)], reading)
    corpus.rows.check_labelled(str(path))
    return canonical(corpus)


def _files_of(splits: Sequence[str], folder: Path) -> dict[str, Path]:
    """Find a file or a subfolder for each split, or else none."""
    for suffix in _SUFFIXES:
        files = {name: folder / f"{name}{suffix}" for name in splits}
        if all(file.exists() for file in files.values()):
            # TIMIT has such folders too, but they hold dialect regions, and its own layout reads them.
            first = files[splits[0]]
            is_timit = first.is_dir() and any(re.fullmatch(r"dr\d", name.lower()) for name in os.listdir(first))
            return {} if is_timit else files
    return {}


def _joined(splits: Mapping[str, Dataset], source: str) -> Dataset:
    """Make one dataset, whose ids start with the names of their splits."""
    first, *others = parts = list(splits.values())
    for other in others:
        if [step.name for step in first.steps] != [step.name for step in other.steps]:
            raise ApldaError(f"{first.source} and {other.source} hold different kinds of data; make them alike")
    rows = Manifest.join(
        [
            replace(part.rows, id=f"{name}/" + part.rows.id, split=np.full(len(part.rows), name, object))
            for name, part in splits.items()
        ]
    )
    if first.is_audio:
        return Dataset(rows, source)
    for other in others:
        other.check_continued_by(first.steps, first.source)  # which refuses data of another chain
    offsets = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
    return replace(
        first,
        rows=rows,
        source=source,
        fingerprint=first.fingerprint and digest(*(part.fingerprint for part in parts)),
        data=np.concatenate([part.data[:] for part in parts]),
        first=np.concatenate([offset + part.first for offset, part in zip(offsets, parts, strict=True)]),
        count=np.concatenate([part.count for part in parts]),
    )
