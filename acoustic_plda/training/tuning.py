"""Choose a branch's shrinkage, and whether to rescale its columns, by the loss of its held-out scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.config.schema import Config
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import OutsideVectors
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.calibration import fit_ratio, fit_weights
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.system.catalogue.projections import PROJECTIONS
from acoustic_plda.training.branches import DEFAULT_SHRINKAGE, Tuning, learns_from
from acoustic_plda.training.held_out import HeldOut
from acoustic_plda.training.settings import has_auto_shrinkage, has_auto_smoothing

SHRINKAGES = (0.003, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)  # the candidates for ``auto``
_ALWAYS_TRIED = (0.25, 0.5, 0.75)  # the default and its neighbours
_MIN_GAIN = 3.0  # nats, summed over the tests; a smaller gain may be chance, and is no reason to move
_NEAR_CHANCE = 0.8  # of the loss of guessing
# These two are ratios of the widest column's deviation to the narrowest one's.
_UNEVEN = 3  # above it, rescaling is tried
OTHER_UNITS = 100  # above it, the columns are rescaled unless that proves worse
_ROWS_FOR_SCALES = 2000
_SMOOTHINGS = (0.9, 0.5, 0.1)  # the candidates for ``auto``, from the cosine's end
_CLASSES_FOR_HALF_CENTRING = 60  # chosen on CAM++ and Resemblyzer, with speakers held out of the training speech
_CLASSES_PER_DIMENSION = 2  # with more, the classes seen tell what others are like
_MIN_PAIRS = 20
_MIN_PAIR_GAIN = 0.05  # the share of its loss on new classes that a candidate must save to leave the cosine
_MAX_SESSION_COST = 0.15  # the share by which one near the cosine may raise the loss on known classes
_MIN_PAIR_BITS = 0.01  # of Cllr; where few pairs are wrong, a smaller gain is chance


def scale_ratio(data: Dataset, config: Config) -> float:
    """Give the widest column's deviation over the narrowest one's, or 1 if rescaling is not in question."""
    already_scaled = bool(config.projections) and PROJECTIONS[config.projections[0]].scales_columns
    if not config.validation.rescale or already_scaled or not isinstance(data.steps[-1], OutsideVectors):
        return 1
    sample = data.vectors(np.arange(len(data))[subsample(len(data), _ROWS_FOR_SCALES)]).astype(float)
    deviations = sample.std(axis=0)
    deviations = deviations[deviations > 1e-7 * np.abs(sample[0])]
    # Vectors of one length come from a model that meant them to be compared by angle, as they are.
    have_one_length = np.linalg.norm(sample, axis=1).std() < 1e-3 * np.linalg.norm(deviations)
    return 1 if have_one_length or not len(deviations) else float(deviations.max() / deviations.min())


class _Trials:
    """The held-out scores of one branch under each candidate tuning, which are worked out once."""

    def __init__(self, held_out: HeldOut, branch: str) -> None:
        self._held_out = held_out
        self._is_judged = learns_from(branch, held_out.rows)[held_out.tests]
        self._scores: dict[tuple[object, ...], Array] = {}
        self._losses: dict[tuple[object, ...], float] = {}
        self.bits_by_chance = _MIN_GAIN / np.log(2) / max(self._is_judged.sum(), 1)  # for each test
        self.loss_of_guessing = float(self._is_judged.sum() * np.log(len(held_out.class_names)))

    def run(self, tunings: Sequence[Tuning]) -> None:
        """Cross-validate some candidates together, which keeps the cores busier than one at a time does."""
        untried = [tuning for tuning in tunings if tuning.choices not in self._scores]
        if untried:
            keys = [tuning.choices for tuning in untried]
            self._scores.update(zip(keys, self._held_out.scores(untried), strict=True))

    def scores(self, tuning: Tuning) -> Array:
        """Give a candidate's (tests, classes) scores."""
        self.run([tuning])
        return self._scores[tuning.choices]

    def loss(self, tuning: Tuning) -> float:
        """Give the cross-entropy of a candidate's calibrated scores, summed over the tests."""
        if tuning.choices not in self._losses:
            class_ids = self._held_out.test_class_ids[self._is_judged]
            fitted = fit_weights(self.scores(tuning)[self._is_judged, :, None], class_ids)
            self._losses[tuning.choices] = len(class_ids) * fitted.loss
        return self._losses[tuning.choices]

    def cllr(self, tuning: Tuning) -> float:
        """Give the cost of a candidate's scores as verification trials, which must all share one threshold."""
        scores = self.scores(tuning)[self._is_judged]
        is_target = self._held_out.test_class_ids[self._is_judged, None] == np.arange(scores.shape[1])
        return _calibrated(scores[is_target], scores[~is_target]).cllr


def tune(held_out: HeldOut, start: Tuning, ratio_of_scales: float, n_classes: int) -> tuple[Tuning, Array]:
    """Choose one branch's tuning, and give it with its held-out scores. The model will have ``n_classes``."""
    trials = _Trials(held_out, start.branch)
    tuning = _with_best_shrinkage(trials, start._replace(rescale=ratio_of_scales > OTHER_UNITS))
    if ratio_of_scales > _UNEVEN:
        rival = _with_best_shrinkage(trials, start._replace(rescale=not tuning.rescale))
        if trials.loss(rival) < trials.loss(tuning) - _MIN_GAIN:
            tuning = rival
    if has_auto_shrinkage(start.config) and held_out.folds.held_out in ("files", "segments"):
        # New sessions differ more than these do, and need more.
        next_index = min(SHRINKAGES.index(tuning.shrinkage) + 1, len(SHRINKAGES) - 1)
        tuning = tuning._replace(shrinkage=SHRINKAGES[next_index])

    has_few_classes = n_classes < _CLASSES_PER_DIMENSION * (start.columns.stop - start.columns.start)
    if has_auto_smoothing(start.config) and has_few_classes and held_out.criterion.kind is ScoreKind.RATIO:
        candidates = _near_cosine(trials, tuning, n_classes)
        candidates += [tuning._replace(smoothing=smoothing) for smoothing in _SMOOTHINGS]
        tuning = _best_for_new_classes(held_out, candidates, n_classes) or tuning._replace(smoothing=_SMOOTHINGS[1])
    return tuning, trials.scores(tuning)


def _with_best_shrinkage(trials: _Trials, start: Tuning) -> Tuning:
    """Choose the shrinkage, if the config leaves it open."""
    if not has_auto_shrinkage(start.config):
        return start
    trials.run([start._replace(shrinkage=shrinkage) for shrinkage in _ALWAYS_TRIED])
    best = _search(lambda shrinkage: trials.loss(start._replace(shrinkage=shrinkage)), trials.loss_of_guessing)
    return start._replace(shrinkage=best)


def _near_cosine(trials: _Trials, tuning: Tuning, n_classes: int) -> list[Tuning]:
    """List the candidates that score as the cosine does, or nearly so, and lose little on the known classes."""
    # The mean of few classes is largely their own, and no origin for others.
    centring = n_classes / (n_classes + _CLASSES_FOR_HALF_CENTRING)
    shrinkages = [SHRINKAGES[-1], tuning.shrinkage] if has_auto_shrinkage(tuning.config) else [tuning.shrinkage]
    candidates = [
        tuning._replace(shrinkage=shrinkage, smoothing=_SMOOTHINGS[0], centring=centring)
        for shrinkage in dict.fromkeys(shrinkages)
    ]
    if has_auto_shrinkage(tuning.config) and tuning.config.projections == ("length_norm",):
        cosine = tuning._replace(shrinkage=1, smoothing=1, centring=0)
        trials.run([cosine, *candidates])
        # It must not clearly spoil the verification of the known classes.
        if trials.cllr(cosine) < (1 + _MAX_SESSION_COST) * trials.cllr(candidates[0]) + trials.bits_by_chance:
            candidates[0] = cosine
    trials.run(candidates)
    max_loss = (1 + _MAX_SESSION_COST) * trials.loss(tuning) + _MIN_GAIN
    return [candidate for candidate in candidates if trials.loss(candidate) < max_loss]


class PairCalibration(NamedTuple):
    """The ``slope`` and ``offset`` that make some pairs' scores log-likelihood ratios, and their ``cllr`` then."""

    slope: float
    offset: float
    cllr: float


def pair_calibration(held_out: HeldOut, tuning: Tuning) -> PairCalibration | None:
    """Calibrate the scores of pairs whose classes were held out, or give None if there are too few pairs."""
    targets, nontargets = held_out.pair_scores(tuning)
    return _calibrated(targets, nontargets) if min(len(targets), len(nontargets)) >= _MIN_PAIRS else None


def _calibrated(targets: Array, nontargets: Array) -> PairCalibration:
    nontargets = nontargets[subsample(len(nontargets), 5 * len(targets))]
    slope, offset = fit_ratio(targets, nontargets)
    return PairCalibration(slope, offset, Detection(slope * targets + offset, slope * nontargets + offset).cllr)


def _best_for_new_classes(held_out: HeldOut, candidates: list[Tuning], n_classes: int) -> Tuning | None:
    """Take the first candidate, which is nearest the cosine, unless another is clearly better on unseen classes.

    The cosine learns nothing from the training classes, and so holds in other domains too. With too few pairs to
    judge by, there is no best one.
    """
    best: Tuning | None = None
    best_cllr = np.inf
    for candidate in candidates:
        pairs = pair_calibration(held_out, candidate)
        if pairs is None:
            break
        to_beat = best_cllr
        if best and best.smoothing == 1:  # pairs of one class are alike, so the classes' number sets what is chance
            to_beat = (1 - max(_MIN_PAIR_GAIN, n_classes**-0.5)) * best_cllr - _MIN_PAIR_BITS
        elif candidate.smoothing < _SMOOTHINGS[0]:
            to_beat = (1 - _MIN_PAIR_GAIN) * best_cllr - _MIN_PAIR_BITS
        if pairs.cllr < to_beat:
            best = candidate
            best_cllr = pairs.cllr
    return best


def _search(loss: Callable[[float], float], loss_of_guessing: float) -> float:
    """Search SHRINKAGES from the default, moving to a neighbour for as long as its loss is clearly lower."""
    index = SHRINKAGES.index(DEFAULT_SHRINKAGE)
    # Strong noise in a few directions, once spread over all, drowns the classes, and no neighbour does any better.
    is_drowned = loss(DEFAULT_SHRINKAGE) > _NEAR_CHANCE * loss_of_guessing
    if is_drowned and loss(SHRINKAGES[0]) < loss(DEFAULT_SHRINKAGE) - _MIN_GAIN:
        index = 0
    for direction in (-1, 1):
        while 0 <= index + direction < len(SHRINKAGES):
            if loss(SHRINKAGES[index + direction]) >= loss(SHRINKAGES[index]) - _MIN_GAIN:
                break
            index += direction
    return SHRINKAGES[index]
