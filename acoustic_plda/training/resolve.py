"""Settle a training's config and task, from what the user asked for and from one probe of the audio."""

import logging
import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import subsample
from acoustic_plda.config.loading import Settings
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest, group_rows
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import first_samples
from acoustic_plda.errors import ApldaError, AudioError
from acoustic_plda.features.networks.hub_files import VOICES
from acoustic_plda.features.speech_detection import VoicingDetector
from acoustic_plda.levels import Level
from acoustic_plda.system.catalogue.heads import EVENTS
from acoustic_plda.system.model import Task
from acoustic_plda.training.choice import STAGE_PRESET, Choice

log = logging.getLogger(__name__)

_PROBED_CLASSES = 8
_PROBED_CLIPS_PER_CLASS = 3
_PROBED_SECONDS = 10.0  # of each clip
# These two were chosen on LibriSpeech, spoken digits, ESC-10 and real scenes.
_MIN_SPOKEN_SHARE = 0.3  # of a class's usual clip
_MIN_SECONDS_FOR_IVECTORS = 1.0  # of speech; single words are told better with pooled statistics beside them

AUDIO_PRESET = "general"
VECTOR_PRESET = "vectors"
SPEECH_PRESET = "speaker"
SOUND_PRESET = "scene"
EVENT_PRESET = "events"

# A preset is not chosen for a user who has set something that it would ignore or overrule.
_USED_BY_EVENTS = {"events", "mfcc", "encoder", "validation", "seed"}
_IGNORED_BY_SPEECH = {"embedding", "pooled", "supervector", "encoder"}
_IGNORED_BY_SOUNDS = {
    "embedding",
    "ubm",
    "ivector",
    "supervector",
    "speech",
    "frames",
    "latent",
    "encoder",
}


class _Speech(NamedTuple):
    """How much of a class's usual clip is speech."""

    share: float
    seconds: float


class SpeechProbe:
    """Listens to a few clips of each of some classes, once, and only if it is asked something."""

    def __init__(self, rows: Manifest, *, background: str = "", raw_rate: int | None = None) -> None:
        self._rows = rows[(rows.path != "") & (rows.label != "") & (rows.label != background)]
        self._raw_rate = raw_rate
        self._heard: dict[int, _Speech | None] = {}

    def _speech_in(self, rows: list[int]) -> _Speech | None:
        """Measure some clips, or give None if none of them can be read."""
        measured = []
        for row in rows:
            with suppress(AudioError):  # it is reported when it is extracted
                samples, rate = first_samples(self._rows, row, self._raw_rate, _PROBED_SECONDS)
                if len(samples) and np.isfinite(samples).all():
                    seconds = sum(span.end - span.start for span in VoicingDetector().find_speech(samples, rate))
                    measured.append((seconds * rate / len(samples), seconds))
        return _Speech(*np.median(measured, axis=0).tolist()) if measured else None

    def _by_class(self) -> Iterator[_Speech]:
        """Give the speech of each probed class that can be read. A class is heard only once it is asked for."""
        for index, rows in enumerate(self._probed_rows):
            if index not in self._heard:
                self._heard[index] = self._speech_in(rows)
            if (speech := self._heard[index]) is not None:
                yield speech

    @cached_property
    def _probed_rows(self) -> list[list[int]]:
        classes = [rows[:_PROBED_CLIPS_PER_CLASS] for _, rows in sorted(group_rows(self._rows.label).items())]
        return classes[subsample(len(classes), _PROBED_CLASSES)] if classes else []

    @property
    def is_all_speech(self) -> bool:
        """Whether every class sounds like speech."""
        return any(self._by_class()) and all(speech.share >= _MIN_SPOKEN_SHARE for speech in self._by_class())

    @property
    def has_sentences(self) -> bool:
        """Whether every class is speech, and the usual clip has enough of it for i-vectors."""
        if not self.is_all_speech:
            return False
        return statistics.median(speech.seconds for speech in self._by_class()) >= _MIN_SECONDS_FOR_IVECTORS

    @property
    def has_little_speech(self) -> bool:
        """Whether most classes hold no speech at all."""
        return any(self._by_class()) and statistics.median(speech.share for speech in self._by_class()) == 0


class Resolved(NamedTuple):
    config: Config
    task: Task


def _preset_for_audio(data: Dataset, choice: Choice, probe: SpeechProbe, *, are_events: bool) -> tuple[str, str]:
    """Go down the table of decisions. Returns a preset, and the reason for it unless that is plain."""
    named = {key.split(".")[0].lower() for key in choice.named_settings()}
    if are_events:
        must_tag = choice.is_multi_label or data.is_partly_heard
        if not must_tag and (choice.encoder == VOICES or probe.is_all_speech):
            return AUDIO_PRESET, ""
        if str(choice.named_settings().get("head")).lower() == EVENTS:
            named.remove("head")
        return (EVENT_PRESET, "the audio is annotated") if named <= _USED_BY_EVENTS else (SOUND_PRESET, "")
    if choice.is_multi_label:
        return SOUND_PRESET, ""
    if named.isdisjoint(_IGNORED_BY_SPEECH) and probe.has_sentences:
        return SPEECH_PRESET, "every class sounds like speech"
    if named.isdisjoint(_IGNORED_BY_SOUNDS) and probe.has_little_speech:
        return SOUND_PRESET, "most classes hold no speech"
    return AUDIO_PRESET, ""


def _task_for(config: Config, probe: SpeechProbe) -> Task:
    if config.task != "auto":
        return Task(config.task)
    listens = config.mfcc.measure_quality  # quick and paper are spared the time of that
    is_speech = probe.is_all_speech if listens else config.speech.detect
    return Task.SPEAKERS if is_speech else Task.SOUNDS


def _raw_rate_in(choice: Choice) -> int | None:
    """Give the rate of headerless audio, which the probe needs before there is a config."""
    rates = [str(value) for key, value in choice.named_settings().items() if key.lower() == "mfcc.raw_rate"]
    return int(rates[0]) if rates and rates[0].isdecimal() else None


def resolve(
    data: Dataset,
    choice: Choice,
    *,
    background: str = "",
    classifier: str | None = None,
    forced: Settings | None = None,
) -> Resolved:
    """Choose the config and the task. ``forced`` settings hold whatever the preset, and have no say in its choice.

    A command that names its ``classifier`` trains it on frames, if that is what it is given.
    """
    if choice.encoder is not None and not data.is_audio:
        raise ApldaError(f"{data.source} holds {data.level}, and --encoder takes audio; give audio, or leave it out")
    probe = SpeechProbe(data.rows, background=background, raw_rate=_raw_rate_in(choice))
    implied: Settings = {}
    default = VECTOR_PRESET if data.level is Level.VECTORS else AUDIO_PRESET
    if classifier:
        implied = {"classifier": classifier} | ({"embedding": []} if data.level is Level.FRAMES else {})
        default = STAGE_PRESET
    elif data.is_audio and not choice.name:
        default, reason = _preset_for_audio(data, choice, probe, are_events=data.is_annotated or bool(background))
        if reason:  # the preset then holds beside an encoder too, as if the user had named it
            log.info("no -c given: using the preset %s, since %s", default, reason)
            choice = replace(choice, name=default)
    choice = replace(choice, settings=choice.settings | (forced or {}))
    config = choice.resolve(default=default, earlier=data.config, steps=data.steps, forced=implied)
    return Resolved(config, _task_for(config, probe))
