"""The model: a chain of steps, and the classifier that takes what they give."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import indices_in
from acoustic_plda.data.steps import Chain, Json, OutsideVectors
from acoustic_plda.errors import UsageError, suggest
from acoustic_plda.features.speech_detection import SpeechDetector, VoicingDetector
from acoustic_plda.levels import Scorable
from acoustic_plda.models.calibration import Calibration
from acoustic_plda.models.classifier import Answer, Classifier, Criterion, Decoding
from acoustic_plda.system.branches import DEVICE, TELEPHONE, Branches, branches_of, fused_branches
from acoustic_plda.system.fusion import Fusion
from acoustic_plda.system.profile import Profile

if TYPE_CHECKING:
    from acoustic_plda.features.networks.segmenter import Segmenter

log = logging.getLogger(__name__)


class Task(StrEnum):
    """What the classes are, and so how a long recording is followed."""

    SPEAKERS = "speakers"  # by the turns of its speech
    SOUNDS = "sounds"  # by windows along all of it
    ANOMALIES = "anomalies"  # by the same windows, of which each is normal or unusual


class Origin(StrEnum):
    TRAINED = "trained"
    IMPORTED_PLDA = "imported PLDA"  # from Kaldi or VBx
    IMPORTED_ENCODER = "imported encoder"
    IMPORTED_TAGGER = "imported tagger"


@dataclass(frozen=True, eq=False)
class Enrolment:
    """What some inputs of the class ``name`` have changed beside the classifier, so that removing it can undo that.

    ``measures`` (inputs, measures) have widened the profile. The ``samples`` are a few of their vectors, by branch and
    then with their conditions, and show whether they come from other conditions than the calibration's.
    """

    name: str
    measures: Array
    samples: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Model:
    """A chain, with the ``config`` that made it and the fingerprints of the ``inputs`` that it was made from.

    A UBM, an extractor and the chain of a dataset end there. A whole model also has a ``classifier``, the names of
    its ``classes`` in the classifier's order, and the name of the ``criterion`` that it scores by unless told.

    Data held out in training gives the ``calibration``, the ``estimate`` of accuracy, the best score of each of some
    ``strangers`` and some ``known`` inputs, and the ``profile``. The ``sketches`` are for the leakage check.

    For following a long recording, it has a ``speech_detector``, and knows which class is the ``background``, and the
    ``piece_seconds`` into which its training audio was cut.

    ``sketch_owners`` has each sketch's class. The ``enrolments`` are those since training or calibration, before which
    it had the ``trained_profile``. The ``edits`` are all the changes since training, which ``system.edits`` reads.
    """

    steps: Chain
    config: Json
    inputs: dict[str, str] = field(default_factory=dict)
    classifier: Classifier[Any] | None = None
    classes: tuple[str, ...] = ()
    criterion: str = ""
    task: Task = Task.SOUNDS
    origin: Origin = Origin.TRAINED
    calibration: Calibration | None = None
    estimate: Json | None = None
    strangers: Array | None = None
    known: Array | None = None
    profile: Profile | None = None
    sketches: Array | None = None
    speech_detector: SpeechDetector = field(default_factory=VoicingDetector)
    background: str = ""
    piece_seconds: float | None = None
    sketch_owners: tuple[str, ...] = field(default=(), metadata={"added_later": True})
    enrolments: tuple[Enrolment, ...] = field(default=(), metadata={"added_later": True})
    trained_profile: Profile | None = field(default=None, metadata={"added_later": True})
    edits: tuple[tuple[str, str], ...] | None = field(default=None, metadata={"added_later": True})

    def __post_init__(self) -> None:
        # A file holds these two as text.
        object.__setattr__(self, "task", Task(self.task))
        object.__setattr__(self, "origin", Origin(self.origin))

    @cached_property
    def branches(self) -> dict[str, Chain]:
        return branches_of(self.steps)

    @property
    def fused_branches(self) -> Branches | None:
        return fused_branches(self.steps)

    @property
    def front_end_of_encoder(self) -> str | None:
        """What its pretrained network is given, in words."""
        from acoustic_plda.features.networks.encoder import Encoder

        steps = self.steps_through(Encoder)
        encoder = steps[-1] if steps else getattr(self.steps[-1], "encoder", None)  # a MultiScaleFeatures has its own
        return cast(Encoder, encoder).network.front_end if encoder else None

    @property
    def segmenter(self) -> "Segmenter | None":
        """Its speech detector, if that also tells who speaks at once."""
        return cast("Segmenter", self.speech_detector) if self.speech_detector.finds_overlap else None

    @property
    def is_multi_label(self) -> bool:
        return bool(self.classifier and self.classifier.is_multi_label)

    @property
    def decoding(self) -> Decoding:
        """How its scores along a recording become events."""
        decoding = self.get_classifier().decoding
        return Decoding.VOICE_HMM if decoding is Decoding.SOUND_HMM and self.task is Task.SPEAKERS else decoding

    def decide(self, scores: Array, *, top: int = 1) -> list[Answer]:
        """Answer for each row of (inputs, classes) scores, listing ``top`` classes."""
        background = self.classes.index(self.background) if self.background in self.classes else None
        return self.get_classifier().decide(scores, top=top, background=background)

    @property
    def dimension_names(self) -> tuple[str, ...]:
        """Those of the columns of the table that it was trained on, if they had names."""
        return self.steps[0].names if isinstance(self.steps[0], OutsideVectors) else ()

    def get_classifier(self) -> Classifier[Scorable]:
        """For a model that is known to be whole."""
        assert self.classifier is not None
        return self.classifier

    def calibration_of(self, criterion: Criterion) -> Calibration | None:
        return self.calibration if self.calibration and self.calibration.criterion == criterion.name else None

    def threshold(self, criterion: Criterion) -> float:
        """An input whose best score is under this is unknown."""
        calibration = self.calibration_of(criterion)
        return calibration.threshold if calibration and calibration.threshold is not None else -math.inf

    def choose_criteria(self, asked: Sequence[str]) -> list[Criterion]:
        """The criteria that were asked for, in any letter case, perhaps as ``a,b`` or ``all``; or else the default."""
        classifier = self.get_classifier()
        known = {criterion.name.lower(): criterion for criterion in classifier.criteria}
        names = [name.strip().lower() for text in asked for name in text.split(",")]
        if "all" in names:
            return list(classifier.criteria)
        if unknown := [name for name in names if name not in known]:
            choices = [*(criterion.name for criterion in classifier.criteria), "all"]
            raise UsageError(f"this model has no criterion {unknown[0]}; {suggest(unknown[0], choices)}")
        return [known[name] for name in dict.fromkeys(names)] or [classifier.criterion(self.criterion)]

    def with_only(self, class_names: Collection[str]) -> Self:
        """With only these of its classes, in order of name."""
        names = tuple(sorted(class_names))
        calibration = self.calibration.for_new_classes() if self.calibration and not names else self.calibration
        classifier = self.get_classifier().select(indices_in(self.classes, names))
        background = self.background if self.background in names else ""
        return replace(self, classifier=classifier, classes=names, calibration=calibration, background=background)

    def with_speech_detector(self, detector: SpeechDetector | None) -> Self:
        return replace(self, speech_detector=detector) if detector else self

    def main_branch(self) -> Self:
        """For a model with companions, that of its first branch alone. Any other is unchanged."""
        if len(self.branches) < 2 or len(self.branches.keys() - {DEVICE, TELEPHONE}) > 1:
            return self
        log.warning("only the model's main branch is used, without its companions")
        main = cast(Fusion, self.classifier).parts[0]
        steps = (*self.branches[main.branch], *main.steps)
        return replace(self, steps=steps, classifier=main.classifier, profile=None)

    def steps_through(self, step_type: type) -> Chain | None:
        """The steps up to the first of this type, which may lie in any branch. None if there is no such step."""
        for steps in self.branches.values() or [self.steps]:
            for count, step in enumerate(steps, 1):
                if isinstance(step, step_type):
                    return steps[:count]
        return None
