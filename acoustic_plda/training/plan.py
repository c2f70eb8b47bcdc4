"""The one trainer. A plan settles the config, the head and the pieces of audio, and then trains the model."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.label_sets import warn_of_label_sets, with_labels_as_meant
from acoustic_plda.corpora.lists import REJECTED
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.duplicates import warn_of_two_labels
from acoustic_plda.data.inputs import canonical
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import UsageError
from acoustic_plda.features.speech_detection import SpeechDetector, VoicingDetector
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.normality import NORMAL
from acoustic_plda.system.catalogue.heads import EVENTS, HEADS, INDEPENDENT, ONE_CLASS
from acoustic_plda.system.embed import Options
from acoustic_plda.system.heads.head import Head
from acoustic_plda.system.heads.one_class import FalseAlarms, OneClass
from acoustic_plda.system.model import Model, Task
from acoustic_plda.system.profile import for_sounds
from acoustic_plda.training.choice import Choice
from acoustic_plda.training.encoders import speech_detector_for
from acoustic_plda.training.heads import train_head
from acoustic_plda.training.pieces import Pieces, cut_evenly, cut_into_pieces, warn_of_unnamed
from acoustic_plda.training.resolve import SOUND_PRESET, VECTOR_PRESET, resolve
from acoustic_plda.training.settings import describes_sounds
from acoustic_plda.training.stages import Stages
from acoustic_plda.training.steps import classes_overlap
from acoustic_plda.training.system import train_system

_OF_PIECES = "it is of pieces, and not of the events that detect finds; the preset events measures those"


def _with_background(data: Dataset, background: str) -> tuple[Dataset, str]:
    """Settle the name of the background. The rejected hits of a reviewed list are examples of it."""
    background = unicodedata.normalize("NFC", background)
    if not data.is_partly_heard:
        return data, background
    background = background or REJECTED
    labels = np.where(data.rows.label == REJECTED, background, data.rows.label)
    return replace(data, rows=replace(data.rows, label=labels)), background


def _name_of_head(data: Dataset, config: Config, choice: Choice, background: str) -> str | None:
    """Name the head in the catalogue, or give None where the config's classifier picks one of several classes."""
    are_events = data.is_audio and bool(data.is_annotated or background)
    if config.events.tag:
        _refuse_other_head(config, EVENTS, "events.tag, as in the preset events,")
    if config.events.tag or config.head == EVENTS:
        if not are_events or np.isnan(data.rows.end).all():
            what = "--background is what lies between" if background else "a model of events learns from"
            raise UsageError(f"{what} annotations, and {data.source} has none; give some")
        return EVENTS
    if are_events and choice.is_multi_label:
        raise UsageError("for annotations, --multi-label needs the preset events; leave out -c and --set")
    if choice.is_multi_label and config.head == ONE_CLASS:
        _refuse_other_head(config, INDEPENDENT, "--multi-label")
    if config.head != "auto":
        return config.head
    return INDEPENDENT if choice.is_multi_label else None


def _without_companions(config: Config) -> Config:
    """Drop the telephone branch of sounds, which serves only a fusion of classifiers on clips."""
    return config.model_copy(update={"companions": ()}) if describes_sounds(config) else config


def _refuse_other_head(config: Config, head_name: str | None, asker: str) -> None:
    """Raise UsageError if the config names a head, and ``asker`` needs another or none."""
    if config.head not in ("auto", head_name):
        raise UsageError(f"{asker} does not go with head={config.head}; leave out one of the two")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The ``data`` is ready for the stages. Without a ``head``, the config's classifier picks one of several classes.

    The last four fields become the model's fields of those names.
    """

    data: Dataset
    config: Config
    options: Options
    head: Head[Any, Any] | None
    background: str
    piece_seconds: float | None
    task: Task
    speech_detector: SpeechDetector

    @classmethod
    def of(
        cls,
        data: Dataset,
        choice: Choice,
        engine: Engine,
        options: Options,
        *,
        background: str = "",
        classifier: str | None = None,
    ) -> Self:
        """Plan a model of the data's classes."""
        data, background = _with_background(data, background)
        config, task = resolve(data, choice, background=background, classifier=classifier)
        if classifier:
            _refuse_other_head(config, None, f"'train {classifier}'")
        head_name = _name_of_head(data, config, choice, background)
        if head_name == ONE_CLASS:
            return cls._for_one_class(data, config, engine, options, FalseAlarms())
        head = None
        pieces = Pieces(data)
        if head_name or data.is_annotated or background:
            config = _without_companions(config)
        if head_name is None:
            warn_of_label_sets(data.rows, data.source)
            pieces = cut_into_pieces(data, config, background, engine, task=task, strict=options.strict)
        elif head_name == EVENTS:
            warn_of_unnamed(data.rows, strict=options.strict)
            is_multi_label = choice.is_multi_label or classes_overlap(data, background)
            head = HEADS[EVENTS](config, data.source, background, is_multi_label)
        else:
            if not choice.is_multi_label:  # or its labels have been read as sets already
                pieces = Pieces(replace(data, rows=with_labels_as_meant(data.rows, data.source, are_sets=True)))
            head = HEADS[head_name](config, data.source, is_multi_label=True)
        return cls(
            data=canonical(pieces.data),
            config=config,
            options=options,
            head=head,
            background=background,
            piece_seconds=pieces.seconds,
            task=task,
            speech_detector=speech_detector_for(choice.segmenter, choice.encoder) or VoicingDetector(),
        )

    @classmethod
    def of_normal(
        cls, data: Dataset, choice: Choice, engine: Engine, options: Options, false_alarms: FalseAlarms
    ) -> Self:
        """Plan a model of what is normal."""
        if not data.is_audio and false_alarms.per_day != FalseAlarms.per_day:
            raise UsageError(f"alerts by the day need audio, and {data.source} holds {data.level}; set --far instead")
        if data.is_audio and not choice.name:
            # The percentile spectra lower the AUC, with each class of ESC-10 and of the real scenes as the normal one.
            settings = {"pooled.percentile_spectra": False, "pooled.peak_spectra": True} | choice.named_settings()
            choice = replace(choice, name=SOUND_PRESET, settings=settings)
        config = choice.resolve(default=VECTOR_PRESET, earlier=data.config, steps=data.steps)
        _refuse_other_head(config, ONE_CLASS, "'train normal'")
        return cls._for_one_class(data, config, engine, options, false_alarms)

    @classmethod
    def _for_one_class(
        cls, data: Dataset, config: Config, engine: Engine, options: Options, false_alarms: FalseAlarms
    ) -> Self:
        config = _without_companions(config)
        pieces = cut_evenly(data, config, engine, max_pieces=OneClass.max_clips)
        head = OneClass(config, data.source, false_alarms=false_alarms, piece_seconds=pieces.seconds)
        return cls(
            data=canonical(pieces.data),
            config=config,
            options=options,
            head=head,
            background=NORMAL,
            piece_seconds=pieces.seconds,
            task=Task.ANOMALIES,
            speech_detector=VoicingDetector(),
        )

    def train(self, workspace: Workspace) -> tuple[Model, Manifest]:
        """Give the model, and the training rows with their statuses."""
        stages = Stages(self.config, workspace, self.options)
        if self.head:
            model, rows = train_head(self.head, stages, self.data)
        else:
            model, rows = train_system(stages, self.data)
            warn_of_two_labels(self.data)
        if self.piece_seconds and self.background and model.estimate:
            model = replace(model, estimate=model.estimate | {"optimistic": _OF_PIECES})
        if model.profile and self.task is not Task.SPEAKERS:
            model = replace(model, profile=for_sounds(model.profile))
        model = replace(model, background=self.background, piece_seconds=self.piece_seconds, task=self.task)
        return model.with_speech_detector(self.speech_detector), rows
