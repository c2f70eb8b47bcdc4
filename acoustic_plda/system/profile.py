"""What a model's training data was like, and so how far an input deserves the model's usual confidence."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.steps import as_vectors
from acoustic_plda.features.quality import NARROW_HZ, QUALITY
from acoustic_plda.levels import BranchVectors, Scorable
from acoustic_plda.models.calibration import fit_penalties
from acoustic_plda.models.novelty import Novelty
from acoustic_plda.system.branches import ENCODER

_CLIPPED_FLOOR = 0.003  # of the samples of any recording lie near its peak


_USUAL_QUANTILE = 0.5
_LIMIT_QUANTILE = 0.99
_ENOUGH_SECONDS = 2.0  # never too little, whatever the model was trained on
_MIN_CLIPPED = 0.02  # a smaller share near the peak is never clipping
_DRY_FALL_DB = 6.0  # a steeper fall is never reverberant; 99% of the training speech has one
# The usual quality of plain speech, and its limits.
_PLAIN_SPEECH = [(2.5, 7000, 0.001, 30, 16), (0.7, NARROW_HZ, _MIN_CLIPPED, 8, _DRY_FALL_DB)]


class Measure(IntEnum):
    """The columns of ``measures``. All are logs, and a higher value is worse. Their order is part of the format."""

    SHORT = 0
    NARROW = 1
    CLIPPED = 2
    NOISY = 3
    NOVEL = 4
    REVERBERANT = 5


WARNINGS = {
    Measure.SHORT: "too little sound",
    Measure.NARROW: "narrow band",
    Measure.CLIPPED: "clipped",
    Measure.NOISY: "mostly noise",
    Measure.NOVEL: "unlike the training data",
    Measure.REVERBERANT: "reverberant",
}
_OF_THE_PLACE = [Measure.NOVEL, Measure.REVERBERANT]  # which are faults only as long as the model does not know it


class _Prior(NamedTuple):
    """A measure's limit lies this ``margin`` beyond nearly all training inputs. Held-out data moves ``penalty``."""

    margin: float
    penalty: float
    far_penalty: float


_PRIORS = {
    Measure.SHORT: _Prior(margin=0.3, penalty=0.25, far_penalty=0),
    Measure.NARROW: _Prior(margin=0.1, penalty=0.5, far_penalty=0),
    Measure.CLIPPED: _Prior(margin=0.7, penalty=0.1, far_penalty=0),
    Measure.NOISY: _Prior(margin=0.4, penalty=0.3, far_penalty=2),
    Measure.NOVEL: _Prior(margin=0.1, penalty=0.6, far_penalty=1),
    Measure.REVERBERANT: _Prior(margin=0.1, penalty=0, far_penalty=0.4),
}
_MARGINS, _PENALTIES, _FAR_PENALTIES = np.array([_PRIORS[measure] for measure in Measure]).T


def measures_of(quality: Array, novelties: Array) -> Array:
    """(inputs, measures), with NaN for what is not known."""
    return np.column_stack(
        [
            -np.log(quality["seconds"]),
            -np.log(quality["bandwidth_hz"]),
            np.log(quality["clipped"] + _CLIPPED_FLOOR),
            -np.log(quality["range_db"] + 1),
            novelties,
            -np.log(quality["fall_db"]),
        ]
    )


def excess(measures: Array, reference: Array) -> Array:
    """How far each measure is above its ``reference``; 0 if it is not, or if either is not known."""
    return np.fmax(measures - reference, 0)


@dataclass(frozen=True, eq=False)
class Profile:
    """The training inputs' median measures are the ``usual`` ones. One above its ``limits`` gets a warning.

    An input's scores lose sharpness at the rate ``penalties`` above the usual, and ``far_penalties`` more above the
    limit. All four are (measures,). ``novelty`` takes what the chain's first ``n_steps`` give, and in a fusion,
    just the vectors of the ``branch`` of that name. It is None for a classifier that judges novelty by itself.
    """

    usual: Array
    limits: Array
    penalties: Array
    far_penalties: Array
    novelty: Novelty | None
    n_steps: int
    branch: str

    def measures(self, quality: Array, embedded: Scorable | None) -> Array:
        """Measure some inputs. ``embedded`` is None if the data has already passed later steps."""
        if embedded is None or self.novelty is None:
            return measures_of(quality, np.full(len(quality), np.nan))
        vectors = embedded.by_branch[self.branch] if isinstance(embedded, BranchVectors) else as_vectors(embedded)
        return measures_of(quality, self.novelty.of(vectors))

    def trust(self, measures: Array) -> Array:
        """(inputs,): the factor, from 0 to 1, on the sharpness of each one's probabilities."""
        loss = excess(measures, self.usual) @ self.penalties + excess(measures, self.limits) @ self.far_penalties
        return np.exp(-loss)

    def warnings(self, measures: Array) -> list[list[str]]:
        """Those of each input. An input is merely unlike the training data if nothing else is found wrong with it."""
        beyond = measures > self.limits
        # A room is told by how sounds end, and that takes enough of them, clear of the noise.
        beyond[:, Measure.REVERBERANT] &= ~beyond[:, [Measure.SHORT, Measure.NOISY]].any(axis=1)
        beyond[:, Measure.NOVEL] &= beyond.sum(axis=1) == 1
        found: list[list[str]] = [[] for _ in measures]
        for row, measure in zip(*np.nonzero(beyond), strict=True):
            found[row].append(WARNINGS[Measure(measure)])
        return found


def limits_of(measures: Array) -> Array:
    """(measures,), beyond which an input is not like these. NaN for what they have not had measured."""
    limits = np.quantile(measures, _LIMIT_QUANTILE, axis=0, method="higher") + _MARGINS
    limits[Measure.SHORT] = np.maximum(limits[Measure.SHORT], -math.log(_ENOUGH_SECONDS))
    limits[Measure.CLIPPED] = np.maximum(limits[Measure.CLIPPED], math.log(_MIN_CLIPPED))
    limits[Measure.REVERBERANT] = np.maximum(limits[Measure.REVERBERANT], -math.log(_DRY_FALL_DB))
    if np.mean(measures[:, Measure.NARROW] > -math.log(NARROW_HZ)) < 1 - _LIMIT_QUANTILE:
        limits[Measure.NARROW] = np.minimum(limits[Measure.NARROW], -math.log(NARROW_HZ))
    return limits


def profile_of(measures: Array, novelty: Novelty | None, *, n_steps: int, branch: str) -> Profile:
    """With the prior penalties, for the ``measures`` of uncorrupted inputs."""
    usual = np.quantile(measures, _USUAL_QUANTILE, axis=0)
    return Profile(usual, limits_of(measures), _PENALTIES, _FAR_PENALTIES, novelty, n_steps=n_steps, branch=branch)


def profile_of_plain_speech(width: int, *, n_steps: int) -> Profile:
    """For a model that has had no training data. Nothing is unlike that data, but poor audio is still named."""
    usual, limits = measures_of(np.array(_PLAIN_SPEECH, QUALITY), novelties=np.full(2, np.inf))
    novelty = Novelty(mean=np.zeros(width), scale=np.ones(width), whitening=None)
    return Profile(usual, limits, _PENALTIES, _FAR_PENALTIES, novelty, n_steps=n_steps, branch=ENCODER)


def with_penalties(profile: Profile, measures: Array, scores: Array, class_ids: Array) -> tuple[Profile, float]:
    """The profile under which these held-out scores give honest probabilities, and their sharpness for usual inputs."""
    far_trust = np.exp(-excess(measures, profile.limits) @ profile.far_penalties)
    sharpness, penalties = fit_penalties(
        scores * far_trust[:, None], class_ids, excess(measures, profile.usual), prior=profile.penalties
    )
    return replace(profile, penalties=penalties), sharpness


def beyond_limits_only(profile: Profile) -> Profile:
    """Lower probabilities only where there is a warning, for a head whose own are calibrated on the usual inputs."""
    return replace(profile, penalties=np.zeros(len(Measure)), far_penalties=profile.penalties + profile.far_penalties)


def widened(profile: Profile, measures: Array) -> Profile:
    """So that inputs from where these come from are no longer unlike its data. Poor audio is still warned of."""
    usual, limits = profile.usual.copy(), profile.limits.copy()
    usual[_OF_THE_PLACE] = np.fmax(usual, np.quantile(measures, _USUAL_QUANTILE, axis=0))[_OF_THE_PLACE]
    limits[_OF_THE_PLACE] = np.fmax(limits, limits_of(measures))[_OF_THE_PLACE]
    return replace(profile, usual=usual, limits=limits)


def for_sounds(profile: Profile) -> Profile:
    """Only speech is known to stop abruptly. Other sounds may die away slowly in any room."""
    return replace(profile, limits=np.where(np.arange(len(Measure)) == Measure.REVERBERANT, np.inf, profile.limits))
