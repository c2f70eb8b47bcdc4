"""Make a model of a pretrained tagger and the names of its classes, with no training."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, counted
from acoustic_plda.features.networks.hub_files import SOUND_CLASSES, SOUNDS, fetched
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.models.tagger import PRESENCE
from acoustic_plda.store.text import read_text
from acoustic_plda.system.model import Model, Origin, Task
from acoustic_plda.training.choice import ENCODER_PRESET, Choice
from acoustic_plda.training.encoders import encoder_chain

_WINDOW_SECONDS = 2.0  # for a tagger that takes any length
_TAGGER_SETTINGS = {"encoder.max_pause": None, "encoder.piece_seconds": 10.0, "mfcc.measure_quality": False}


def names_of_sounds() -> list[str]:
    names = json.loads(read_text(fetched(SOUND_CLASSES)))["id2label"]
    return [names[str(index)] for index in range(len(names))]


def read_class_names(path: Path) -> list[str]:
    """Read a name from each line."""
    names = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ApldaError(f"{path} has the class {twice[0]!r} twice; give each output its own name")
    return names


def tagger_model(choice: Choice, names: Sequence[str], source_of_names: str) -> Model:
    """Give the ``names``, in order, to the outputs of the choice's encoder."""
    config = replace(choice, settings=_TAGGER_SETTINGS | choice.named_settings()).resolve(default=ENCODER_PRESET)
    chain = encoder_chain(config, Manifest.of([]), as_tagger=True)
    network = chain.encoder.network
    if chain.width != len(names):
        raise ApldaError(
            f"{network.source} gives {chain.width} values, and {source_of_names} has {counted(len(names), 'names')}; "
            "give a name for each output, one on a line"
        )
    return Model(
        steps=chain.steps,
        config=config.model_dump(mode="json"),
        classifier=PretrainedTagger.of(names),
        classes=tuple(names),
        task=Task.SOUNDS,
        origin=Origin.IMPORTED_TAGGER,
        criterion=PRESENCE.name,
        piece_seconds=network.max_samples / network.sample_rate if network.max_samples else _WINDOW_SECONDS,
    )


def sounds_model() -> Model:
    return tagger_model(Choice(encoder=SOUNDS), names_of_sounds(), str(SOUND_CLASSES))
