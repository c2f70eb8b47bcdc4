"""Tell whether some inputs are of an enrolled class, in order to name a speaker or to check an enrolment."""

import math
from contextlib import suppress

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.manifest import Manifest, group_rows
from acoustic_plda.data.audio import rows_by_signal
from acoustic_plda.data.files import excerpts
from acoustic_plda.data.steps import as_vectors, audio_format_of
from acoustic_plda.errors import AudioError, counted, some
from acoustic_plda.features.speech_detection import VoicingDetector
from acoustic_plda.levels import AnyVectors, Frames, Scorable
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.system.model import Task
from acoustic_plda.tasks.scorer import EmbeddedData, Scorer, score_blocks

_MAX_COSINE_SEPARATION = 0.9  # the squared distance from a class's mean, over the speaker's own variance
_WINDOWS_PER_CLIP = 2  # an enrolled clip says as much as so many windows
# The share of the sampling error of a speaker's mean that is allowed for. On held-out chapters of LibriSpeech, all of
# it names too many strangers from two windows, and none of it leaves two thirds of the known people unnamed.
_ALLOWED_ERROR = 0.5
_STRAY_DISTANCE = 2.2  # times the usual cosine distance within its class

_STRAY_LOG_RATIO = -math.log(100)
_MAX_CHECKED_CLASSES = 200
_MAX_CHECKED_INPUTS = 30  # of each class
_HEARD_SECONDS = 10


def margins_of_speaker(scorer: Scorer, vectors: AnyVectors, n_classes: int) -> Array:
    """Give a margin for each of the model's classes, which is above 0 where one speaker's windows match it.

    ``n_classes`` compete in all, of which the model may hold only some.
    """
    model = scorer.model
    (criterion,) = scorer.criteria
    scores = np.concatenate(list(score_blocks(model, vectors, criterion))).mean(axis=0)
    if model.threshold(criterion) > -math.inf:
        return scores - model.threshold(criterion)
    if (enrolled := model.get_classifier().class_means()) is not None:
        return _cosine_margins(as_vectors(vectors), *enrolled)
    calibration = model.calibration_of(criterion)
    if calibration or criterion.kind is ScoreKind.RATIO:  # the more classes there are, the likelier is a chance match
        log_ratios = calibration.log_likelihood_ratios(scores) if calibration else scores
        return log_ratios - math.log(max(n_classes, 2))
    return np.full(len(scores), -1.0)


def _cosine_margins(vectors: Array, class_means: Array, class_counts: Array) -> Array:
    """Judge a speaker's distance from each class against the speaker's own spread, since encoders differ in range."""
    squared_distances = ((class_means - vectors.mean(axis=0)) ** 2).sum(axis=1)
    variance = vectors.var(axis=0, ddof=1).sum() + 1e-12
    by_chance = 1 / (_WINDOWS_PER_CLIP * class_counts) + _ALLOWED_ERROR / len(vectors)  # both means have an error
    return _MAX_COSINE_SEPARATION - (squared_distances / variance - by_chance)


def _known_as(scorer: Scorer, inputs: Scorable) -> str | None:
    """Name the class that some inputs match. A false alarm stops --strict, so one input is too little to judge by."""
    model = scorer.model
    if not model.classes or len(inputs) < 2 or isinstance(inputs, Frames):
        return None
    margins = margins_of_speaker(scorer, inputs, len(model.classes))
    return model.classes[margins.argmax()] if margins.max() > 0 else None


def _find_strays(scorer: Scorer, class_name: str, inputs: Scorable) -> Array:
    """Mark the inputs that do not match their class, or for a new class its other inputs."""
    model = scorer.model
    (criterion,) = scorer.criteria
    classifier = model.get_classifier()
    is_known = class_name in model.classes
    can_compare = criterion.kind in (ScoreKind.RATIO, ScoreKind.SIMILARITY) and not isinstance(inputs, Frames)
    if not can_compare or not (is_known or len(inputs) > 2):
        return np.zeros(len(inputs), bool)

    if is_known:
        scores = classifier.select(np.array([model.classes.index(class_name)])).score(inputs, criterion)[:, 0]
    else:
        pair_scores = classifier.score_pairs(inputs, inputs, criterion)
        scores = np.nanmedian(np.where(np.eye(len(inputs)), np.nan, pair_scores), axis=1)

    # Judge the scores by the best that the model has: a threshold, likelihood ratios, or else cosines.
    calibration = model.calibration_of(criterion)
    if calibration and calibration.trial_threshold is not None and is_known:
        return scores < calibration.trial_threshold
    if calibration:
        return calibration.log_likelihood_ratios(scores) < _STRAY_LOG_RATIO
    if criterion.kind is ScoreKind.RATIO:
        return scores < _STRAY_LOG_RATIO
    best_scores = classifier.score(inputs, criterion).max(axis=1, initial=-1)
    is_beaten = is_known & (best_scores > scores + 0.1)
    is_far = 1 - scores > _STRAY_DISTANCE * np.median(1 - scores) + 0.05
    return is_beaten | is_far


def _without_speech(rows: Manifest, raw_rate: int | None) -> list[str]:
    """List the ids of the short clips in which no speech is found. In a longer one, it may come later."""
    ids = []
    for members in rows_by_signal(rows).values():
        with suppress(AudioError):
            signals, rate = excerpts(rows[np.array(members)], raw_rate, _HEARD_SECONDS)
            for row, signal in zip(members, signals, strict=True):
                is_whole = len(signal) < (_HEARD_SECONDS - 0.1) * rate
                if is_whole and not VoicingDetector().find_speech(signal, rate):
                    ids.append(rows.id[row])
    return ids


def _rows_to_check(labels: Array) -> dict[str, Array]:
    """Take an even sample of the classes, and of each one's rows."""
    classes = sorted(group_rows(labels).items())
    classes = classes[subsample(len(classes), _MAX_CHECKED_CLASSES)]
    return {name: np.array(rows)[subsample(len(rows), _MAX_CHECKED_INPUTS)] for name, rows in classes}


def doubts_of_enrolment(scorer: Scorer, given: EmbeddedData) -> list[str]:
    """List the reasons to doubt that the ``given`` inputs belong in their classes, each with a remedy."""
    model = scorer.model
    if model.get_classifier().has_own_thresholds:
        return []
    ids = np.array(given.rows.distinct_ids(), object)
    rows_by_class = _rows_to_check(given.rows.label)
    doubts = []
    strays: list[str] = []
    for name, rows in rows_by_class.items():
        if name not in model.classes and (known := _known_as(scorer, given.batch[rows])):
            doubts.append(f"the new class {name} sounds like {known}; if they are one, merge them with --rename")
        is_stray = _find_strays(scorer, name, given.batch[rows])
        strays += ids[rows[is_stray]].tolist()
    if strays:
        doubts.append(
            f"{counted(len(strays), 'inputs are')} unlike the rest of the class: {some(strays)}; check the labels"
        )
    checked = given.rows[np.concatenate(list(rows_by_class.values()))]
    if model.task is Task.SPEAKERS and checked.path.all():
        silent = _without_speech(checked, audio_format_of(model.steps).raw_rate)
        if silent:
            doubts.append(f"no speech was found in {some(silent)}; give clips in which the person talks")
    return doubts
