"""Turn the DATA arguments of a command into one dataset."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from acoustic_plda.corpora.folders import printable, read_folder
from acoustic_plda.corpora.lists import read_list
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.pipeline.artifacts import load_dataset
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.store.container import digest, is_artifact

LIST_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".lst", ".list")


def open_data(arguments: Sequence[str], *, labels: str = "auto", classes: Collection[str] | None = None) -> Dataset:
    """``labels`` says whether folder names are labels. ``auto`` takes them unless none is among ``classes``."""
    paths = [Path(argument) for argument in arguments]
    for argument, path in zip(arguments, paths, strict=True):
        if not argument or not path.exists():
            raise ApldaError(f"{argument!r} does not exist; check the path, and that its disk is mounted")
        if is_artifact(path):
            if len(paths) > 1:
                raise UsageError(f"{path} holds features or vectors, and must be the only DATA; give it alone")
            return load_dataset(path)
    manifests = []
    for argument, path in zip(arguments, paths, strict=True):
        if path.is_dir():
            rows = read_folder(path)
            if labels == "none" or (labels == "auto" and classes is not None and set(classes).isdisjoint(rows.label)):
                rows = Manifest.of(rows.id, path=rows.path)
            if len(paths) > 1:  # the same name in two folders must give two ids
                rows = replace(rows, id=printable(argument.rstrip("/")) + "/" + rows.id)
        elif path.suffix.lower() in LIST_SUFFIXES:
            rows = read_list(path)
        else:
            rows = Manifest.of([printable(argument)], path=str(path.absolute()))
        manifests.append(rows)
    source = arguments[0] if len(arguments) == 1 else f"{arguments[0]} and {len(arguments) - 1} more"
    rows = Manifest.join(manifests)
    if len(manifests) > 1:
        rows.check_unique(source)
    return Dataset(rows, source)


def signature(path: str) -> list[int]:
    """What tells that a file has changed, without reading it."""
    try:
        status = os.stat(path)
    except OSError:
        return [-1, 0, 0]
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def canonical(dataset: Dataset) -> Dataset:
    """Ready to train on or extract: in an order that no list can change, and with a fingerprint."""
    if dataset.fingerprint:
        return dataset
    dataset = dataset[dataset.rows.canonical_order()]
    rows = dataset.rows
    columns = [column.tolist() for column in (rows.id, rows.path, rows.label, rows.session, rows.fold)]
    files = [signature(path) for path in dict.fromkeys(rows.path)]
    return replace(dataset, fingerprint=digest(columns, rows.start.tolist(), rows.end.tolist(), files))
