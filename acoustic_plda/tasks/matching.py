"""Whether some inputs are of an enrolled class: for naming a speaker, and for checking an enrolment."""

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

_MAX_COSINE_SEPARATION = 0.9
_WINDOWS_PER_CLIP = 2
_MAX_COMPARED, _MAX_CLASSES = 30, 200  # inputs of a class, and classes, that are checked
_STRAY_DISTANCE = 2.2  # times the usual cosine distance within its class
_HEARD_SECONDS = 10


def margins_of_speaker(scorer: Scorer, vectors: AnyVectors, n_classes: int) -> Array:
    """Give (classes,) margins, above 0 where one speaker's windows match. The model has some of ``n_classes``."""
    model, (criterion,) = scorer.model, scorer.criteria
    scores = np.concatenate(list(score_blocks(model, vectors, criterion))).mean(axis=0)
    calibration, enrolled = model.calibration_of(criterion), model.get_classifier().class_means()
    if enrolled is not None and model.threshold(criterion) == -math.inf:
        # Each encoder has its own range of cosines, so the distance is judged against the speaker's own spread.
        (means, counts), own = enrolled, as_vectors(vectors)
        distances = ((means - own.mean(axis=0)) ** 2).sum(axis=1)
        by_chance = 1 / (_WINDOWS_PER_CLIP * counts)
        return _MAX_COSINE_SEPARATION - (distances / (own.var(axis=0, ddof=1).sum() + 1e-12) - by_chance)
    if model.threshold(criterion) > -math.inf:
        return scores - model.threshold(criterion)
    if calibration or criterion.kind is ScoreKind.RATIO:  # the more classes there are, the likelier is a chance match
        ratios = calibration.log_likelihood_ratios(scores) if calibration else scores
        return ratios - math.log(max(n_classes, 2))
    return np.full(len(scores), -1.0)


def _known_as(scorer: Scorer, inputs: Scorable) -> str | None:
    """A false alarm stops --strict, so one input is too little to judge by."""
    model = scorer.model
    if not model.classes or len(inputs) < 2 or isinstance(inputs, Frames):
        return None
    margins = margins_of_speaker(scorer, inputs, len(model.classes))
    return model.classes[margins.argmax()] if margins.max() > 0 else None


def _strays(scorer: Scorer, name: str, inputs: Scorable) -> Array:
    """A mask of those that do not match the rest of their class, as it will be."""
    model, (criterion,), n_inputs = scorer.model, scorer.criteria, len(inputs)
    classifier, is_known = model.get_classifier(), name in model.classes
    if (
        criterion.kind not in (ScoreKind.RATIO, ScoreKind.SIMILARITY)
        or isinstance(inputs, Frames)
        or not (is_known or n_inputs > 2)
    ):
        return np.zeros(n_inputs, bool)
    if is_known:
        scores = classifier.select(np.array([model.classes.index(name)])).score(inputs, criterion)[:, 0]
    else:
        pairs = classifier.score_pairs(inputs, inputs, criterion)
        scores = np.nanmedian(np.where(np.eye(n_inputs), np.nan, pairs), axis=1)
    calibration = model.calibration_of(criterion)
    if calibration and calibration.trial_threshold is not None and is_known:
        return scores < calibration.trial_threshold
    if criterion.kind is ScoreKind.RATIO or calibration:
        return (calibration.log_likelihood_ratios(scores) if calibration else scores) < -math.log(100)
    is_beaten = is_known & (classifier.score(inputs, criterion).max(axis=1, initial=-1) > scores + 0.1)
    return is_beaten | (1 - scores > _STRAY_DISTANCE * np.median(1 - scores) + 0.05)


def _without_speech(rows: Manifest, raw_rate: int | None) -> list[str]:
    found = []
    for members in rows_by_signal(rows).values():
        with suppress(AudioError):
            signals, rate = excerpts(rows[np.array(members)], raw_rate, _HEARD_SECONDS)
            is_whole = [len(own) < (_HEARD_SECONDS - 0.1) * rate for own in signals]  # or the speech may come later
            found += [
                rows.id[row]
                for row, own, whole in zip(members, signals, is_whole, strict=True)
                if whole and not VoicingDetector().find_speech(own, rate)
            ]
    return found


def doubts_of_enrolment(scorer: Scorer, given: EmbeddedData) -> list[str]:
    """Of enrolling the ``given`` inputs into the scorer's model. Each names the input, and a remedy."""
    model, rows, doubts, strays = scorer.model, given.rows, [], list[str]()
    if model.get_classifier().has_own_thresholds:
        return []
    groups, ids = sorted(group_rows(rows.label).items()), np.array(rows.distinct_ids(), object)
    groups = groups[subsample(len(groups), _MAX_CLASSES)]
    members = {name: np.array(own)[subsample(len(own), _MAX_COMPARED)] for name, own in groups}
    for name, own in members.items():
        if name not in model.classes and (known := _known_as(scorer, given.batch[own])):
            doubts.append(f"the new class {name} sounds like {known}; if they are one, merge them with --rename")
        strays += ids[own[_strays(scorer, name, given.batch[own])]].tolist()
    if strays:
        doubts.append(
            f"{counted(len(strays), 'inputs are')} unlike the rest of the class: {some(strays)}; check the labels"
        )
    checked = rows[np.concatenate(list(members.values()))]
    if (
        model.task is Task.SPEAKERS
        and checked.path.all()
        and (silent := _without_speech(checked, audio_format_of(model.steps).raw_rate))
    ):
        doubts.append(f"no speech was found in {some(silent)}; give clips in which the person talks")
    return doubts
