"""The classes of a pretrained tagger, of which some are kinds of others. One sound gets one name."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, sigmoid
from acoustic_plda.levels import Vectors
from acoustic_plda.models import audioset
from acoustic_plda.models.calibration import fit_precision
from acoustic_plda.models.classifier import Answer, Classifier, Criterion, Decoding
from acoustic_plda.models.tagger import PRESENCE

# These were chosen on ESC-10's training sounds over real scenes, with EfficientAT as the tagger.
_LEAST_OUTPUT = 0.1  # of the tagger, from 0 to 1, for a usual class to be present
_LEAST_OUTPUT_IF_NAMED = 0.03  # a few classes have far fewer chances of a false alarm than hundreds do
_LEAST_OUTPUT_TO_GO_ON = 0.005  # for a sound that is present to last through a window
_SHARE_OF_BIAS = 0.6  # of a class's log odds on mere noise, over the usual class's, by which its threshold moves
_MAX_BIAS = 3.0
_MAX_USUAL_OUTPUT = 0.001  # on noise; the median of a few classes may be far higher, if one of them is a noise
_SHARE_FOR_KIND = 0.3  # of a class's output, which one of its kinds must reach to give the name


def _log_odds(output: float) -> float:
    return math.log(output / (1 - output))


@dataclass(frozen=True, eq=False, kw_only=True)
class PretrainedTagger(Classifier[Vectors]):
    """Takes the log odds of a network's outputs for the scores of its classes.

    A class and all its kinds are one *source* of sound, as Dog is with Bark and Howl.
    """

    columns: Array  # (classes,): each one's place among the network's outputs
    parents: Array  # (classes,): the class that each is a kind of, or -1
    # The next two are 0 or 1, since a model's file holds no booleans.
    is_category: Array  # too general to be one source, as Animal is
    is_setting: Array  # says where a recording was made, as "Inside, small room" does, and is never an event
    threshold: float
    # Each class's threshold is higher by this. One that was common in the tagger's training has high odds on any
    # sound, and a rare one has low odds even on its own.
    handicaps: Array
    # (classes, 3): the slope and the offset from a score to the log odds that an event is right, and the lowest score
    # that was judged. A class without verdicts has NaN.
    curves: Array

    name = "pretrained tagger"
    criteria = (PRESENCE,)
    decoding = Decoding.SOURCES
    is_multi_label = True
    has_own_thresholds = True
    why_not_enrol = "a pretrained tagger has fixed classes; train a model with it as --encoder"

    @classmethod
    def of(cls, names: Sequence[str], log_odds_on_noise: Array) -> Self:
        """Name the outputs of a tagger, which gives these (classes,) log odds where nothing sounds."""
        usual = min(float(np.median(log_odds_on_noise)), _log_odds(_MAX_USUAL_OUTPUT))
        biases = log_odds_on_noise - usual
        return cls(
            columns=np.arange(len(names)),
            parents=audioset.parents_of(names),
            is_category=audioset.are_categories(names).astype(int),
            is_setting=audioset.are_settings(names).astype(int),
            threshold=_log_odds(_LEAST_OUTPUT),
            handicaps=_SHARE_OF_BIAS * biases.clip(-_MAX_BIAS, _MAX_BIAS),
            curves=np.full((len(names), 3), np.nan),
        )

    @property
    def n_classes(self) -> int:
        return len(self.columns)

    def score(self, batch: Vectors, criterion: Criterion = PRESENCE) -> Array:
        return batch[:, self.columns].astype(float)

    @property
    def has_own_probabilities(self) -> bool:
        return bool(self.is_calibrated.any())

    @property
    def is_calibrated(self) -> Array:
        """(classes,): whether each has probabilities."""
        return ~np.isnan(self.curves[:, 0])

    def log_probabilities(self, scores: Array) -> Array:
        """Under the lowest judged score, the odds fall as the tagger's own do, since no verdict vouches for more."""
        slopes, offsets, lowest = self.curves.T
        log_odds = slopes * np.maximum(scores, lowest) + offsets + np.minimum(scores - lowest, 0)
        return np.where(self.is_calibrated, -np.logaddexp(0, -np.nan_to_num(log_odds)), np.nan)

    def with_verdicts(self, class_id: int, scores: Array, is_right: Array) -> Self:
        """Learn a class's probabilities from some of its events."""
        curves = self.curves.copy()
        curves[class_id] = *fit_precision(scores, is_right), scores.min()
        return replace(self, curves=curves)

    def select(self, class_ids: Array) -> Self:
        """Keep some classes. Whoever has named them wants each under that very name."""
        nothing = np.zeros(len(class_ids), int)
        return replace(
            self,
            columns=self.columns[class_ids],
            parents=np.full(len(class_ids), -1),
            is_category=nothing,
            is_setting=nothing,
            threshold=_log_odds(_LEAST_OUTPUT_IF_NAMED),
            handicaps=self.handicaps[class_ids],
            curves=self.curves[class_ids],
        )

    def _ancestors(self, class_id: int) -> list[int]:
        parent = int(self.parents[class_id])
        return [] if parent < 0 else [parent, *self._ancestors(parent)]

    def _source(self, class_id: int) -> int:
        lineage = [class_id, *self._ancestors(class_id)]
        sounds = [member for member in lineage if not self.is_category[member]]
        return sounds[-1] if sounds else class_id

    @cached_property
    def source_of(self) -> Array:
        """(classes,): the most general class that each is a kind of, short of a category."""
        return np.array([self._source(class_id) for class_id in range(self.n_classes)])

    def _sources_over(self, scores: Array, threshold: float) -> Array:
        inputs, class_ids = np.nonzero((scores >= threshold + self.handicaps) & (self.is_setting == 0))
        is_over = np.zeros(scores.shape, bool)
        is_over[inputs, self.source_of[class_ids]] = True
        return is_over

    def sources_along(self, scores: Array) -> Array:
        """Mark the sources in consecutive windows. One that is present reaches into those where it is faint."""
        is_present = self._sources_over(scores, self.threshold)
        is_faint = self._sources_over(scores, _log_odds(_LEAST_OUTPUT_TO_GO_ON)) & (self.is_category == 0)
        for order in (range(len(scores)), range(len(scores))[::-1]):
            for earlier, later in itertools.pairwise(order):
                is_present[later] |= is_present[earlier] & is_faint[later]
        return self._without_explained(is_present)

    def _without_explained(self, is_present: Array) -> Array:
        """Leave a category, in (inputs, classes), only where none of its kinds sounds."""
        explained = np.zeros(is_present.shape, bool)
        for source in np.flatnonzero(is_present.any(axis=0)).tolist():
            explained[:, self._ancestors(source)] |= is_present[:, [source]]
        return is_present & ~explained

    def most_specific(self, source: int, scores: Array) -> int:
        """Go down from a source to the kind that names it best, by the (inputs, classes) scores of where it sounds."""
        outputs = sigmoid(scores).mean(axis=0)
        members = np.flatnonzero(self.source_of == source)
        name = int(members[outputs[members].argmax()])
        while len(kinds := members[self.parents[members] == name]):
            best = int(kinds[outputs[kinds].argmax()])
            if outputs[best] < _SHARE_FOR_KIND * outputs[members].max():
                break
            name = best
        return name

    def _absent_classes(self, scores: Array, named: Sequence[int]) -> list[int]:
        """List by their scores the classes that are no other name for any of the ``named`` sounds."""
        is_other_name = np.isin(self.source_of, self.source_of[list(named)])
        for class_id in named:
            is_other_name[self._ancestors(class_id)] = True
        return [class_id for class_id in np.argsort(-scores).tolist() if not is_other_name[class_id]]

    def decide(self, scores: Array, *, top: int = 1, background: int | None = None) -> list[Answer]:
        """Name each source that sounds. If ``top`` is over 1, other classes follow until there are so many."""
        answers = []
        sources = self._without_explained(self._sources_over(scores, self.threshold))
        for row, is_present in zip(scores, sources, strict=True):
            named = [self.most_specific(source, row[None]) for source in np.flatnonzero(is_present).tolist()]
            listed = sorted(named, key=lambda class_id: -row[class_id])
            if top > max(len(named), 1):
                listed += self._absent_classes(row, named)[: top - len(named)]
            answers.append(Answer(listed, row[listed].tolist(), len(named)))
        return answers
