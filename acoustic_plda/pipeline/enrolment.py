"""Add, extend and remove a model's classes, without retraining."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest, numbers_of
from acoustic_plda.errors import ApldaError, UsageError, suggest
from acoustic_plda.models.engine import SERIAL, Block, blocks_of
from acoustic_plda.pipeline.artifacts import load_model, save_model
from acoustic_plda.pipeline.chain import Classifier, Model
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import process
from acoustic_plda.pipeline.inputs import canonical, choose_split, open_data
from acoustic_plda.pipeline.job import Job, Summary
from acoustic_plda.pipeline.limits import check_labelled
from acoustic_plda.pipeline.seen import SAMPLE, has_seen, remember

log = logging.getLogger(__name__)

NO_CLASSES = np.empty(0, int)


@dataclass(frozen=True)
class Prepared:
    """Data as a model's classifier takes it, in memory. ``rows`` are the usable ones, and ``failed`` the others."""

    rows: Manifest
    batch: Any
    failed: Manifest

    def blocks(self, chosen: Array, labels: Array) -> list[Block]:
        if isinstance(self.batch, list):
            frames = (self.batch[row][:] for row in chosen)
            return [b for part, k in zip(frames, labels, strict=True) for b in blocks_of(part, np.full(len(part), k))]
        return blocks_of(self.batch[chosen], labels)


def prepare(job: Job, model: Model, name: str, data: Dataset) -> Prepared:
    steps, data = data.remaining(model.steps, name), data[data.rows.copy == 0]
    # Frames may be views of a local file, which a cluster's worker cannot send.
    engine = job.workers.local if model.steps[-1].gives == "frames" else job.workers
    parts = list(process(data, steps, lambda _, batch: batch, engine, job.options, label="extract"))
    rows = Manifest.join([data.rows[:0], *(rows for rows, _ in parts)])
    batches = [batch for _, batch in parts if len(batch)]
    if model.steps[-1].gives == "frames" or not batches:
        return Prepared(rows[rows.ok], [frames for batch in batches for frames in batch], rows[~rows.ok])
    return Prepared(rows[rows.ok], np.concatenate(batches), rows[~rows.ok])


def require_usable(prepared: Prepared, source: str) -> Prepared:
    if not len(prepared.rows):
        raise ApldaError(f"no input of {source} can be used; {prepared.failed.id[0]} is {prepared.failed.status[0]}")
    return prepared


def each_a_class(classifier: Classifier, prepared: Prepared, chosen: Array, earlier: int = 0) -> Classifier:
    """With each chosen row as a class of its own, after the ``earlier`` classes."""
    blocks = prepared.blocks(chosen, earlier + np.arange(len(chosen)))
    return classifier.enroll(blocks, earlier + len(chosen), SERIAL)


def keeping(model: Model, classes: Collection[str]) -> Model:
    """With only these of its classes, in order of name."""
    assert model.classifier is not None
    names = tuple(sorted(classes))
    numbers = numbers_of(np.array(names, object), model.classes)
    return replace(model, classifier=model.classifier.select(numbers), classes=names)


def with_enrolled(model: Model, prepared: Prepared, labels: Array) -> Model:
    assert model.classifier is not None
    classes = (*model.classes, *sorted(set(labels) - set(model.classes)))
    blocks = prepared.blocks(np.arange(len(labels)), numbers_of(labels, classes))
    grown = replace(model, classifier=model.classifier.enroll(blocks, len(classes), SERIAL), classes=classes)
    return keeping(grown, classes)


def enroll(
    job: Job,
    path: Path,
    data: Sequence[str],
    output: Path,
    *,
    drop_all: bool,
    remove: Sequence[str],
    labels: str,
    split: str | None,
) -> Summary:
    if not data and not remove:
        raise UsageError("there is nothing to do; give DATA to enrol, or --remove CLASS")
    summary = Summary()
    with job.claim(output, [path, *data]):
        model, fingerprint = load_model(path)
        assert model.classifier is not None
        if data:
            model.classifier.enroll([], len(model.classes), SERIAL)  # a model that cannot says so before any work
        for name in set(remove) - set(model.classes):
            raise UsageError(f"{path} has no class {name!r}; {suggest(name, model.classes)}")
        before = model.classes
        model = keeping(model, () if drop_all else set(before) - set(remove))
        inputs = {"model": fingerprint}
        if data:
            dataset = canonical(choose_split(open_data(data, labels=labels), split, "train"))
            check_labelled(dataset.rows, dataset.source)
            prepared = require_usable(prepare(job, model, str(path), dataset), dataset.source)
            summary.count(prepared.rows, prepared.failed)
            extended = set(model.classes) & set(prepared.rows.label)
            if extended and has_seen(model.seen, prepared.batch):
                log.warning("the model has seen these recordings, and now counts them twice; --replace starts afresh")
            summary.facts["extended"], count = len(extended), len(prepared.rows)
            seen = remember(model.seen, prepared.batch[:: -(-count // SAMPLE)], count)
            model = replace(with_enrolled(model, prepared, prepared.rows.label), seen=seen)
        if not model.classes:
            raise UsageError("that would leave no class; keep one, or give DATA to enrol")
        calibration = model.calibration
        if calibration and calibration.threshold is not None:
            calibration = replace(calibration, stale=True)
            log.warning("the threshold for unknown inputs is now stale; run 'aplda calibrate' again")
        # What was held out in training says nothing about these classes.
        model = replace(model, inputs=model.inputs | inputs, calibration=calibration, estimate=None, strangers=None)
        summary.facts |= {"output": str(output), "model": save_model(output, model), "classes": len(model.classes)}
    added, removed = set(model.classes) - set(before), set(before) - set(model.classes)
    summary.lines.append(
        f"{output}: {len(model.classes)} classes, of which {len(added)} are new; {len(removed)} removed"
    )
    return summary
