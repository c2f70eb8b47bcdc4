"""Fit a fusion's weights to held-out scores. ``scores`` has those of each branch by its name, (tests, classes)."""

from collections.abc import Mapping, Sequence

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.features.quality import Condition
from acoustic_plda.models.calibration import calibrate, fit_weights
from acoustic_plda.system.branches import DEVICE, ENCODER, TELEPHONE
from acoustic_plda.system.fusion import Weights, above_floor
from acoustic_plda.training.branches import keeps_its_band
from acoustic_plda.training.held_out import HeldOut
from acoustic_plda.training.settings import describes_sounds

_PRIOR_TESTS = 50  # the prior of equal weights counts as this many held-out rows
_FLOOR_QUANTILES = (0.98, 0.9, 0.5)  # of the device's scores; the first that is not clearly worse is taken
_MIN_NARROW_TESTS = 5
_MAX_HARM = 3.0  # nats, summed over the tests; a smaller loss may be chance


def even_weights(branches: Sequence[str]) -> tuple[Weights, ...]:
    """Give equal weights for each condition, for data of which nothing can be held out."""
    wide = Weights(dict.fromkeys(branches, 1 / len(branches)), floors={DEVICE: 0} if DEVICE in branches else {})
    return (wide, Weights({TELEPHONE: 1})) if TELEPHONE in branches else (wide,)


def _stack(scores: Mapping[str, Array], floors: Mapping[str, float]) -> Array:
    """Stack the branches' scores as (tests, classes, branches), counting each only above its floor."""
    return np.stack([above_floor(branch_scores, floors.get(name)) for name, branch_scores in scores.items()], axis=2)


def _fit(scores: Mapping[str, Array], class_ids: Array, floors: Mapping[str, float]) -> dict[str, float]:
    """Fit a weight for each branch, so that they sum to 1.

    Those that logistic regression fits are mixed with a prior, in which each branch is calibrated on its own and all
    count equally. The prior matters while the tests are few.
    """
    stack = _stack(scores, floors)
    alone = np.concatenate([fit_weights(stack[:, :, [index]], class_ids).weights for index in range(len(scores))])
    weights = len(stack) * fit_weights(stack, class_ids).weights + _PRIOR_TESTS * alone / len(scores) + 1e-12
    return dict(zip(scores, (weights / weights.sum()).tolist(), strict=True))


def _wide_band_weights(held_out: HeldOut, scores: Mapping[str, Array]) -> Weights:
    """Fit the weights for audio that has its whole band.

    A device's score counts only above a floor: a match is evidence, but people do change their devices. It is weighed
    against all the others together, and without the corrupted copies, which have no device of their own.
    """
    is_wide = keeps_its_band(held_out.rows)[held_out.tests]
    if describes_sounds(held_out.config):  # a sound may lie wholly above the line's band, which then hears the place
        scores = {name: branch_scores for name, branch_scores in scores.items() if name != TELEPHONE}
    without_device = {name: branch_scores[is_wide] for name, branch_scores in scores.items() if name != DEVICE}
    other_weights = _fit(without_device, held_out.test_class_ids[is_wide], floors={})
    if DEVICE not in scores:
        return Weights(other_weights)

    is_original = held_out.test_is_original
    class_ids = held_out.test_class_ids[is_original]
    both = {"others": Weights(other_weights).combine(scores)[is_original], DEVICE: scores[DEVICE][is_original]}
    candidates = [{DEVICE: floor} for floor in np.quantile(both[DEVICE], _FLOOR_QUANTILES).tolist()]
    losses = len(class_ids) * np.array([fit_weights(_stack(both, floors), class_ids).loss for floors in candidates])
    floors = candidates[np.argmax(losses < losses.min() + _MAX_HARM)]
    shares = _fit(both, class_ids, floors)
    weights = {name: shares[name] if name == DEVICE else shares["others"] * other_weights[name] for name in scores}
    return Weights(weights, floors)


def _telephone_weights(held_out: HeldOut, scores: Mapping[str, Array], wide: Weights) -> Weights:
    """Weigh the branches that a line leaves enough for, and scale them to match the ``wide`` band's scores."""
    is_narrow = held_out.test_conditions == Condition.TELEPHONE
    class_ids = held_out.test_class_ids
    is_used = is_narrow if is_narrow.sum() >= _MIN_NARROW_TESTS else ~is_narrow
    usable_scores = {name: scores[name][is_used] for name in (TELEPHONE, ENCODER) if name in scores}
    weights = {TELEPHONE: 1.0}
    if ENCODER in usable_scores:
        fitted = _fit(usable_scores, class_ids[is_used], floors={})
        weights[ENCODER] = fitted[ENCODER] / fitted[TELEPHONE]
    of_wide = calibrate(held_out.criterion.name, wide.combine(scores)[~is_narrow], class_ids[~is_narrow])
    of_narrow = calibrate(held_out.criterion.name, Weights(weights).combine(usable_scores), class_ids[is_used])
    return Weights(
        weights, scale=of_narrow.slope / of_wide.slope, offset=(of_narrow.offset - of_wide.offset) / of_wide.slope
    )


def fit_fusion(held_out: HeldOut, scores: Mapping[str, Array]) -> tuple[Weights, ...]:
    """Fit the weights for each condition. The telephone's are left out unless they are of use."""
    if len(scores) == 1:
        return even_weights(list(scores))
    wide = _wide_band_weights(held_out, scores)
    if TELEPHONE not in scores or (held_out.test_conditions == Condition.TELEPHONE).all():
        return (wide,)
    both = (wide, _telephone_weights(held_out, scores, wide))
    is_original = held_out.test_is_original

    def loss(weights: Sequence[Weights]) -> float:
        fused = held_out.fused(weights, scores)[is_original]
        return len(fused) * fit_weights(fused[:, :, None], held_out.test_class_ids[is_original]).loss

    # Among sounds other than speech, a narrow band may be the mark of a class, and no accident of the line.
    return both if loss(both) < loss([wide]) + _MAX_HARM else (wide,)
