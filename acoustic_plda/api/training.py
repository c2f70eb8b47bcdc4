"""Make a model from Python."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from acoustic_plda.api.calls import call, report
from acoustic_plda.api.inputs import Inputs, Labels, PathLike, open_inputs
from acoustic_plda.api.saved_model import SavedModel
from acoustic_plda.config.loading import flatten
from acoustic_plda.data.inputs import Reading, canonical, choose_split
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import UsageError
from acoustic_plda.system.embed import Options
from acoustic_plda.system.heads.one_class import FalseAlarms
from acoustic_plda.system.storage import stored_types
from acoustic_plda.training.choice import Choice
from acoustic_plda.training.encoders import untrained_model
from acoustic_plda.training.plan import Plan
from acoustic_plda.training.taggers import read_class_names, tagger_model

Tree = Mapping[str, Any]  # settings, by nested or dotted keys


def _choice(
    config: PathLike | Tree | None,
    settings: Tree | None,
    seed: int | None,
    encoder: PathLike | None,
    segmenter: PathLike | None,
) -> Choice:
    name, changes = config, {}
    if isinstance(config, Mapping):
        name = config.get("extends")
        changes = flatten({key: value for key, value in config.items() if key != "extends"}, "config")
    return Choice(
        name=os.fspath(name) if isinstance(name, str | os.PathLike) else None,
        seed=seed,
        encoder=None if encoder is None else os.fspath(encoder),
        segmenter=None if segmenter is None else os.fspath(segmenter),
        settings=changes | flatten(settings or {}, "settings"),
    )


def train(
    data: Inputs,
    labels: Labels = None,
    config: PathLike | Tree | None = None,
    *,
    sessions: Iterable[object] | None = None,
    sample_rate: int | None = None,
    settings: Tree | None = None,
    encoder: PathLike | None = None,
    segmenter: PathLike | None = None,
    background: str | None = None,
    multi_label: bool = False,
    seed: int | None = None,
    jobs: int | None = None,
    strict: bool = False,
) -> SavedModel:
    """What ``aplda train system`` does.

    ``data`` is as a model's inputs are; an array without ``sample_rate`` holds vectors. ``labels`` and ``sessions``
    have an item for each input, unless its folders or its list give them. ``config`` is a preset's name, a YAML file,
    or a mapping that may have ``extends``. ``settings`` are as ``--set`` gives them: ``{"ubm.mixtures": 64}``. With
    ``multi_label``, a label may name several classes, as ``"dog;siren"`` or as a list.
    """
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs is {jobs}; give 1 or more, or None for all cores")
    choice = replace(_choice(config, settings, seed, encoder, segmenter), is_multi_label=multi_label)
    reading = Reading(
        labels="annotations" if background else "auto",
        strict=strict,
        needs_labels=True,
        keeps_empty=True,
        is_multi_label=multi_label,
    )
    with call(jobs) as workers, tempfile.TemporaryDirectory(prefix="aplda-") as folder:
        given = open_inputs(data, reading, sample_rate=sample_rate, labels=labels, sessions=sessions)
        dataset = canonical(choose_split(given, None, "train"))
        plan = Plan.of(dataset, choice, workers, Options(strict=strict), background=background or "")
        model, rows = plan.train(Workspace(Path(folder), workers, stored_types()))
        report(rows)
        return SavedModel._of(model)


def train_normal(
    data: Inputs,
    labels: Labels = None,
    *,
    far: float = 0.05,
    alerts_per_day: float = 1.0,
    sessions: Iterable[object] | None = None,
    sample_rate: int | None = None,
    settings: Tree | None = None,
    encoder: PathLike | None = None,
) -> SavedModel:
    """What ``aplda train normal`` does. The arguments are as in ``train``."""
    with call() as workers, tempfile.TemporaryDirectory(prefix="aplda-") as folder:
        given = open_inputs(data, Reading(), sample_rate=sample_rate, labels=labels, sessions=sessions)
        dataset, choice = canonical(choose_split(given, None, "train")), _choice(None, settings, None, encoder, None)
        plan = Plan.of_normal(dataset, choice, workers, Options(), FalseAlarms(far, alerts_per_day))
        model, rows = plan.train(Workspace(Path(folder), workers, stored_types()))
        report(rows)
        return SavedModel._of(model)


def import_encoder(
    encoder: PathLike,
    *,
    settings: Tree | None = None,
    segmenter: PathLike | None = None,
    classes: PathLike | None = None,
) -> SavedModel:
    """What ``aplda import --encoder`` does: a model with no classes yet, which scores by the cosine.

    With ``classes``, a file with a name on each line, the encoder is a tagger, and those are its outputs.
    """
    choice = _choice(None, settings, None, encoder, segmenter)
    with call():
        if classes is None:
            return SavedModel._of(untrained_model(choice))
        return SavedModel._of(tagger_model(choice, read_class_names(Path(classes)), os.fspath(classes)))
