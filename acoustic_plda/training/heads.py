"""Train a head that sets its own thresholds. Every one gets the same folds, estimate, warnings and leakage check."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import DataError
from acoustic_plda.models.cross_validation import Split, cross_validate, splits_of
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.novelty import Novelty
from acoustic_plda.system.branches import columns_by_branch
from acoustic_plda.system.embed import stop_at_failure
from acoustic_plda.system.heads.events import Events
from acoustic_plda.system.heads.head import Examples, Head
from acoustic_plda.system.leakage_check import SAMPLE_SIZE, sketches_of
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import Profile, beyond_limits_only, measures_of, profile_of
from acoustic_plda.training.folds import Folds, folds_for_thresholds
from acoustic_plda.training.stages import Stages
from acoustic_plda.training.steps import step_examples
from acoustic_plda.training.validation import estimate_of_f1

log = logging.getLogger(__name__)

_ROWS_FOR_NOVELTY = 4000


def _clip_examples(head: Head[Any, Any], stages: Stages, data: Dataset) -> tuple[Examples, Folds, Manifest]:
    """Embed each clip, and give the head's examples, their rows' folds, and all the rows with their statuses."""
    embedded = stages.vectors(data)
    usable = embedded.subset(embedded.rows.ok & embedded.rows.originals)
    examples = head.examples(usable[subsample(len(usable), head.max_clips)] if len(usable) else usable)
    folds = folds_for_thresholds(examples.rows, max(stages.config.validation.folds, head.min_folds))
    return examples, folds, embedded.rows


def _profile(head: Head[Any, Any], examples: Examples, splits: list[Split], engine: Engine) -> Profile:
    """Describe the training data, so that an input that is worse than nearly all of it gets a warning."""
    quality = examples.rows.quality
    n_steps = len(examples.steps)
    branch, columns = next(iter(columns_by_branch(examples.steps, examples.vectors.shape[1]).items()))
    if head.judges_novelty:
        measures = measures_of(quality, novelties=np.full(len(quality), np.nan))
        return beyond_limits_only(profile_of(measures, None, n_steps=n_steps, branch=branch))

    def fit_novelty(is_training: Array) -> Novelty:
        rows = np.flatnonzero(is_training)
        return Novelty.fit(examples.vectors[rows[subsample(len(rows), _ROWS_FOR_NOVELTY)]][:, columns])

    (trial,) = cross_validate(
        lambda _, split: fit_novelty(split.is_training),
        lambda novelty, split: novelty.of(examples.vectors[split.tests][:, columns]),
        [None],
        splits,
        engine.local,
    )
    measures = measures_of(quality[trial.tests], trial.scores)
    novelty = fit_novelty(np.ones(len(quality), bool))
    return beyond_limits_only(profile_of(measures, novelty, n_steps=n_steps, branch=branch))


def _fit_head(head: Head[Any, Any], examples: Examples, folds: Folds, engine: Engine) -> Model:
    """Try the head's settings on held-out folds, let it decide, and estimate how well it will do."""
    fold_of_example = folds.of_row[examples.row_of_example]
    splits = splits_of(fold_of_example, np.flatnonzero(examples.is_testable & (fold_of_example >= 0)))
    if not splits:
        raise DataError(f"{head.source} has no class with two inputs, so nothing can be held out; add more of each")
    trials = cross_validate(
        lambda setting, split: head.fit(examples, np.flatnonzero(split.is_training), setting),
        lambda fitted, split: head.score(fitted, examples, split.tests),
        head.settings(examples),
        splits,
        engine,
        keeps_models=head.keeps_fold_models,
    )
    # For each class, the matches count the held-out examples that were right, true and found. A head that is shown
    # only normal sound has nothing to find, and gives none.
    classifier, classes, matches = head.decide(examples, trials, fold_of_example)
    is_measured = any(counts.in_reference for counts in matches)
    if matches and not is_measured:
        log.info("no class is in two folds, so there is no estimate, and each class has a plain threshold")
    if folds.caveat and not matches:  # otherwise the estimate carries the caveat
        log.info(f"{folds.caveat}; on another day, the model may be wrong more often than was asked")
    return Model(
        steps=(),  # the workspace has them already
        config={},
        classifier=classifier,
        classes=classes,
        criterion=classifier.criteria[0].name,
        estimate=estimate_of_f1(head.measure, classes, matches, folds) if is_measured else None,
        profile=_profile(head, examples, splits, engine),
    )


def _with_sketches(model: Model, examples: Examples) -> Model:
    """Remember some of the clips, so that scoring can tell when it is given its own training data."""
    if len(examples.vectors) != len(examples.rows):  # the steps of a recording are no inputs that could come again
        return model
    remembered = subsample(len(examples.rows), SAMPLE_SIZE)
    sketches = sketches_of(examples.vectors[remembered], len(examples.rows))
    return replace(model, sketches=sketches, sketch_owners=tuple(examples.rows.label[remembered].tolist()))


def train_head(head: Head[Any, Any], stages: Stages, data: Dataset) -> tuple[Model, Manifest]:
    """Give the model, and the training rows with their statuses. Each stage resumes from the workspace."""
    make_examples = step_examples if isinstance(head, Events) else _clip_examples
    examples, folds, rows = make_examples(head, stages, data)
    if stages.options.strict:
        stop_at_failure(rows)
    config = stages.config.model_dump(mode="json")
    fitted = stages.workspace.trained(
        "head",
        key=(data.fingerprint, config, repr(head)),
        train=lambda engine: _fit_head(head, examples, folds, engine),
    )
    if data.is_partly_heard:
        log.info(
            "judged hits are the clearest of their kind, and no sample to estimate from; "
            "to measure the model, give its events and some fully annotated recordings to 'aplda evaluate'"
        )
        fitted = replace(fitted, estimate=None)
    model = replace(fitted, steps=examples.steps, config=config, inputs={"training": data.fingerprint})
    return _with_sketches(model, examples), rows
