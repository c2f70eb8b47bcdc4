"""Adapt a model to unlabelled data from where it will be used."""

from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, subsample
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import DataError, Outcome, UsageError, counted, match_word
from acoustic_plda.levels import Scorable, Vectors
from acoustic_plda.models.classifier import Adapts, Classifier, PldaChange
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.plda import adaptation
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.system.edits import Edit, EditKind, edits_of, with_edits
from acoustic_plda.system.embed import Options
from acoustic_plda.system.model import Model, Origin
from acoustic_plda.system.profile import widened
from acoustic_plda.tasks.enroll import succeeding
from acoustic_plda.tasks.scorer import Scorer

MIN_INPUTS = 20
_ROUNDS = 3
_MAX_POSTERIORS = 2**24
_OF_KNOWN_CLASSES = 0.65  # the mean probability of the likeliest class, above which inputs are taken to be of them


class Method(StrEnum):
    AUTO = "auto"
    CLASSES = "classes"
    DOMAIN = "domain"
    KALDI = "kaldi"

    @classmethod
    def parse(cls, word: str) -> "Method":
        try:
            return cls(match_word(word, list(cls)))
        except ValueError as error:
            raise UsageError(f"--method is {word!r}; {error}") from None


class Adapted(NamedTuple):
    """The new ``model``, the ``inputs`` with their statuses, and the ``method`` that was used."""

    model: Model
    inputs: Manifest
    method: Method


def adapt(scorer: Scorer, data: Dataset, engine: Engine, options: Options, method: Method) -> Outcome[Adapted]:
    """Move the model's PLDA towards the data, by the ``method`` or by the one that suits the data."""
    model = scorer.model
    classifier = scorer.model.get_classifier()
    if classifier.adapts is Adapts.NOTHING:
        raise DataError(
            f"only plda on vectors can be adapted, and this model is {classifier.name}; train it on the new data"
        )
    if method is Method.CLASSES and len(model.classes) < 2:
        raise DataError("the model has fewer than two classes to adapt by; enrol some, or use --method domain")
    given = scorer.embed_all(data, engine, options)
    if len(given.rows) < MIN_INPUTS:
        raise DataError(f"{given.source} has {counted(len(given.rows), 'usable inputs')}; give at least {MIN_INPUTS}")
    if classifier.adapts is Adapts.MEAN:
        method = Method.DOMAIN
    else:
        model = replace(
            model,
            profile=model.profile and widened(model.profile, given.measures),
            trained_profile=model.trained_profile and widened(model.trained_profile, given.measures),
        )
    if method is Method.AUTO and model.origin is Origin.IMPORTED_PLDA:
        method = Method.KALDI
    adapted, method = _adapted(model, given.batch, method)
    model = with_edits(model, edits_of(model) | {Edit(EditKind.ADAPTED)})
    model = succeeding(scorer, replace(model, classifier=adapted))
    warnings = []
    if model.calibration and model.calibration.threshold is not None:
        model = replace(model, calibration=replace(model.calibration, stale=True, anchor=None))
        warnings.append("the threshold for unknown inputs is now stale; run 'aplda calibrate' again")
    return Outcome(Adapted(model, given.inputs, method), given.warnings + warnings)


def _changed(model: Model, batch: Scorable, change: PldaChange) -> Classifier[Scorable]:
    """Give the model's classifier, with each PLDA changed that enough of the batch reaches."""

    def if_enough(plda: PldaClassifier, vectors: Vectors, rows: Array) -> PldaClassifier:
        return change(plda, vectors, rows) if len(rows) >= MIN_INPUTS else plda

    return model.get_classifier().adapted(batch, np.arange(len(batch)), if_enough)


def _posteriors(model: Model, classifier: Classifier[Scorable], batch: Scorable) -> Array:
    """Give the (inputs, classes) probabilities of a classifier, under the model's calibration if it has one."""
    criterion = classifier.criteria[0]
    scores = classifier.score(batch, criterion)
    calibration = model.calibration_of(criterion)
    return np.exp(calibration.log_probabilities(scores) if calibration else log_softmax(scores))


def _adapted(model: Model, batch: Scorable, method: Method) -> tuple[Classifier[Scorable], Method]:
    """Give the adapted classifier, and the method that was used, which is never ``auto``."""
    if method is Method.KALDI:
        return _changed(model, batch, lambda plda, vectors, _: adaptation.adapt_as_kaldi(plda, vectors)), method
    if method is not Method.DOMAIN and len(model.classes) > 1:
        sample = batch[subsample(len(batch), max(MIN_INPUTS, _MAX_POSTERIORS // len(model.classes)))]
        # The first guess is by whichever is surer: the model as it was, or the one moved to the new mean.
        recentred = _changed(model, sample, lambda plda, vectors, _: adaptation.recentred(plda, vectors))
        guesses = [_posteriors(model, model.get_classifier(), sample), _posteriors(model, recentred, sample)]
        posteriors = max(guesses, key=lambda guess: guess.max(axis=1).mean())
        if method is Method.CLASSES or posteriors.max(axis=1).mean() > _OF_KNOWN_CLASSES:
            for _ in range(_ROUNDS):
                classifier = _changed(model, sample, partial(_towards_classes, posteriors))
                posteriors = _posteriors(model, classifier, sample)
            return classifier, Method.CLASSES
    return _changed(model, batch, lambda plda, vectors, _: adaptation.adapt_to_domain(plda, vectors)), Method.DOMAIN


def _towards_classes(posteriors: Array, plda: PldaClassifier, vectors: Vectors, rows: Array) -> PldaClassifier:
    return adaptation.adapt_to_known_classes(plda, vectors, posteriors[rows])
