"""Score every labelled vector with a back end that was trained without it, to see whether its label holds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, slices
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import index_names, indices_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.models.calibration import fit_weights
from acoustic_plda.models.cross_validation import Split, cross_validate, splits_of
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.system.embed import embed_stored
from acoustic_plda.system.model import Model
from acoustic_plda.training.system import fit_classifier
from acoustic_plda.training.validation import Validation

_RIVALS = 8  # the other classes hardly change a probability, and all of them might not fit in memory
_FOLDS = 4
_FOLDS_IF_FEW = 10
_FEW = 2000  # rows
_WRONG_BEFOREHAND = 0.05  # the share of labels that is taken to be wrong
_DOUBTED_ODDS = 4  # of a rival against the label
_SCORES_AT_ONCE = 2**21


class Opinions(NamedTuple):
    """For each row: the class id of its best ``rival``, and the probabilities ``of_label`` and ``of_rival``.

    A row that could not be tested has NaN for both.
    """

    rival: Array
    of_label: Array
    of_rival: Array

    def chance_of_wrong_label(self, n_classes: int) -> Array:
        """Give each label's chance of being wrong, by Bayes' rule, if a wrong one is equally often any other class."""
        wrong = _WRONG_BEFOREHAND * (1 - self.of_label) / (n_classes - 1)
        return wrong / (wrong + (1 - _WRONG_BEFOREHAND) * self.of_label)


def _label_against_rivals(model: Model, data: Dataset, class_names: Sequence[str]) -> Array:
    """Score some rows, and give each one's best rival's class id, its label's score, and its best rivals' scores."""
    classifier = model.get_classifier()
    found = classifier.score(embed_stored(model, data).batch, classifier.criteria[0])
    # A class that the model was not trained on is no rival.
    scores = np.repeat(found.min(axis=1, keepdims=True), len(class_names), axis=1)
    scores[:, indices_in(class_names, model.classes)] = found
    at_labels = np.arange(len(data)), indices_in(class_names, data.rows.label)
    label_scores = scores[at_labels]
    scores[at_labels] = -np.inf
    n_rivals = min(_RIVALS, len(class_names) - 1)
    rival_scores = -np.sort(np.partition(-scores, n_rivals - 1, axis=1)[:, :n_rivals], axis=1)
    return np.column_stack([scores.argmax(axis=1), label_scores, rival_scores])


def held_out_opinions(
    data: Dataset, config: Config, validation: Validation, folds: Array, engine: Engine, *, trusted: Array | None = None
) -> Opinions:
    """Judge each usable vector by a back end that is trained on the other folds, or on their ``trusted`` rows."""
    class_names, class_ids = index_names(data.rows.label)
    is_trusted = np.ones(len(data), bool) if trusted is None else trusted
    splits = []
    for split in splits_of(folds):
        is_training = split.is_training & is_trusted
        known_classes = np.unique(class_ids[is_training])
        tests = split.tests[np.isin(class_ids[split.tests], known_classes)]
        if len(known_classes) > 1 and len(tests):
            splits.append(Split(is_training, tests))
    opinions = Opinions(np.zeros(len(data), int), np.full(len(data), np.nan), np.full(len(data), np.nan))
    if not any(is_trusted[split.tests].any() for split in splits):
        return opinions

    def fit(_: None, split: Split) -> Model:
        return fit_classifier(data[split.is_training], config, validation, SERIAL, is_quiet=True)

    def score(model: Model, split: Split) -> Array:
        runs = slices(len(split.tests), max(1, _SCORES_AT_ONCE // len(class_names)))
        return np.vstack([_label_against_rivals(model, data[split.tests[run]], class_names) for run in runs])

    (trial,) = cross_validate(fit, score, [None], splits, engine)
    scores = trial.scores[:, 1:]  # the label's comes first
    of_trusted = scores[is_trusted[trial.tests]]
    (sharpness,) = fit_weights(of_trusted[:, :, None], np.zeros(len(of_trusted), int)).weights
    probabilities = np.exp(log_softmax(sharpness * scores))
    opinions.rival[trial.tests] = trial.scores[:, 0]
    opinions.of_label[trial.tests] = probabilities[:, 0]
    opinions.of_rival[trial.tests] = probabilities[:, 1]
    return opinions


def opinions_of_neighbours(
    data: Dataset, contents: Array, config: Config, validation: Validation, engine: Engine
) -> Opinions:
    """Score clips that are held out singly, since the rest of a session best shows up one wrong label.

    Rows with the same ``contents`` stay together. A second round leaves out of training what the first has doubted.
    """
    class_ids = index_names(data.rows.label)[1]
    n_folds = _FOLDS_IF_FEW if len(data) < _FEW else _FOLDS
    folds = np.argsort(np.argsort(class_ids, kind="stable")) % n_folds
    _, first_alike, content_ids = np.unique(contents, return_index=True, return_inverse=True)
    folds = folds[first_alike[content_ids]]
    first = held_out_opinions(data, config, validation, folds, engine)
    is_doubted = first.of_rival > _DOUBTED_ODDS * first.of_label
    n_left = np.bincount(class_ids, ~is_doubted)[class_ids]
    return held_out_opinions(data, config, validation, folds, engine, trusted=~is_doubted | (n_left < 2))
