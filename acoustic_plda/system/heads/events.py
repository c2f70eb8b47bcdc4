"""Events in recordings: a perceptron scores every short step, and the model is the mean of those of all the folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, cast

import numpy as np

from acoustic_plda.arrays import Array, slices, subsample
from acoustic_plda.models.cross_validation import Trial
from acoustic_plda.models.event_tagger import EventTagger
from acoustic_plda.models.perceptron import BATCH_SIZE, Layers, fit_perceptron
from acoustic_plda.models.tagger import Tagger, shrunk_whitening
from acoustic_plda.store.records import Types
from acoustic_plda.system.heads.head import Decided, Examples, Head
from acoustic_plda.system.heads.tracks import HeldOutTracks, fit_decoder

# These were chosen on held-out training recordings of birdsong, and of ESC-10's sounds over real scenes.
_BACKGROUND_STEPS_PER_EVENT_STEP = 3  # rarer events are repeated until they come this often
_MIN_UPDATES = 200
_MAX_UPDATES = 4000
_ENROLMENT_SHRINKAGE = 0.3

_STEPS_AT_ONCE = 8192


@dataclass(frozen=True, kw_only=True)
class StepExamples(Examples):
    """The steps of some excerpts, end to end. The first ``n_recorded`` are as recorded, and the others are of mixtures.

    ``is_annotated`` marks the steps whose targets are known. ``events`` is (events, 3), with the class, the first step
    and the step after the last of each recorded event. No smoothing or bridged pause may pass ``max_reach`` steps.
    """

    n_recorded: int
    is_annotated: Array
    events: Array
    max_reach: float

    @property
    def is_testable(self) -> Array:
        return np.arange(len(self.row_of_example)) < self.n_recorded


class _Member(NamedTuple):
    """One fold's perceptron, and a mask of the classes that it ``has_seen``."""

    layers: Layers
    has_seen: Array


class Events(Head[None, _Member]):
    """It has no setting to try. Held-out tracks choose how each class is decoded."""

    stored_types: ClassVar[Types] = {"event_tagger": EventTagger, "tagger": Tagger}
    measure = "event_f1"
    min_folds = 2
    keeps_fold_models = True
    judges_novelty = True

    def settings(self, examples: Examples) -> Sequence[None]:
        return [None]

    def fit(self, examples: Examples, training: Array, setting: None) -> _Member:
        # Each fold has a seed of its own, so that the members of the mean differ more.
        seed = (self.config.seed, len(training))
        training = training[cast(StepExamples, examples).is_annotated[training]]
        has_event = examples.targets[training][:, ~self._is_background(examples)].any(axis=1)
        event_steps = training[has_event]
        n_repeats = max(len(training) // (_BACKGROUND_STEPS_PER_EVENT_STEP * len(event_steps) + 1) - 1, 0)
        shown = np.concatenate([training, np.tile(event_steps, n_repeats)])
        n_updates = int(np.clip(self.config.events.epochs * len(shown) / BATCH_SIZE, _MIN_UPDATES, _MAX_UPDATES))
        layers = fit_perceptron(
            examples.vectors,
            examples.targets,
            shown,
            n_hidden=self.config.events.hidden,
            n_updates=n_updates,
            seed=seed,
        )
        return _Member(layers, has_seen=examples.targets[training].sum(axis=0) > 0)

    def score(self, fitted: _Member, examples: Examples, tests: Array) -> Array:
        blocks = (examples.vectors[tests[run]] for run in slices(len(tests), _STEPS_AT_ONCE))
        return np.vstack([fitted.layers.log_odds(block) for block in blocks])

    def decide(self, examples: Examples, trials: Sequence[Trial[None, _Member]], folds: Array) -> Decided:
        steps, (trial,) = cast(StepExamples, examples), trials
        recorded = slice(steps.n_recorded)
        # A step that is never held out has no score, and counts as one that nobody has annotated.
        log_odds = np.full((steps.n_recorded, len(steps.classes)), -np.inf, np.float32)
        log_odds[trial.tests] = trial.scores
        held_out = HeldOutTracks(
            log_odds=log_odds,
            targets=steps.targets[recorded],
            is_annotated=steps.is_annotated[recorded] & (folds[recorded] >= 0),
            events=[steps.events[steps.events[:, 0] == class_id, 1:] for class_id in range(len(steps.classes))],
            is_tested=steps.is_tested(folds),
            vectors=steps.vectors,
            folds=folds[recorded],
        )
        tagger, matches = fit_decoder(self._mean_of(trial.models, steps), held_out, steps.max_reach)
        return Decided(tagger, steps.classes, matches)

    def _is_background(self, examples: Examples) -> Array:
        return np.array(examples.classes) == self.background

    def _mean_of(self, members: Sequence[_Member], examples: StepExamples) -> EventTagger:
        """Join perceptrons into one that averages their log odds. Its decoder has yet to be fitted.

        A member has no say on a class that it has never seen.
        """
        perceptrons = [member.layers for member in members]
        has_seen = np.array([member.has_seen for member in members])  # (members, classes)
        has_say = has_seen | ~has_seen.any(axis=0)
        shares = (has_say / has_say.sum(axis=0)).astype(np.float32)
        weights = np.hstack([layers.first for layers in perceptrons])
        biases = np.concatenate([layers.first_biases for layers in perceptrons])
        sample = examples.vectors[np.arange(examples.n_recorded)[subsample(examples.n_recorded, _STEPS_AT_ONCE)]]
        mean, whitening = shrunk_whitening(np.maximum(sample @ weights + biases, 0), _ENROLMENT_SHRINKAGE)
        unfitted = np.ones(len(examples.classes))
        outputs = Tagger(
            weights=np.vstack([layers.second * share for layers, share in zip(perceptrons, shares, strict=True)]),
            biases=(shares * [layers.second_biases for layers in perceptrons]).sum(axis=0),
            thresholds=unfitted,
            counts=examples.targets[: examples.n_recorded].sum(axis=0, dtype=float) + 1,
            is_calibrated=np.ones(len(examples.classes)),
            mean=mean,
            whitening=whitening,
        )
        return EventTagger(
            weights=weights,
            biases=biases,
            outputs=outputs,
            is_multi_label=self.is_multi_label,
            is_background=self._is_background(examples).astype(float),
            smoothing=unfitted,
            min_duration_off=unfitted,
            min_duration_on=unfitted,
            median_duration=unfitted,
            intercepts=unfitted,
            slopes=unfitted,
            examples=unfitted,
            scale=unfitted,
            novelty_limit=1.0,
        )
