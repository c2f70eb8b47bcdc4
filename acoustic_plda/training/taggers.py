"""Make a model of a pretrained tagger and the names of its classes, with no training."""

import io
import itertools
import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, counted
from acoustic_plda.features.networks.encoder import Encoder
from acoustic_plda.features.networks.hub_files import SOUND_CLASSES, SOUNDS, fetched
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.models.tagger import PRESENCE
from acoustic_plda.store.text import read_text
from acoustic_plda.system.model import Model, Origin, Task
from acoustic_plda.system.storage import write_model
from acoustic_plda.training.choice import ENCODER_PRESET, Choice
from acoustic_plda.training.encoders import encoder_chain, imported_tagger

_WINDOW_SECONDS = 2.0  # for a tagger that takes any length
_NOISE_SLOPES = (0, 0.5, 1, 1.5)  # white, pink, brown and darker still
_NOISE_GUSTINESS = (0, 0.5, 1)  # the deviation of its log gain
_NOISE_CORNER_HZ = 50
_NOISE_RMS = 0.1
_N_GUSTS = 16
_TAGGER_SETTINGS = {"encoder.max_pause": None, "encoder.piece_seconds": 10.0, "mfcc.measure_quality": False}


def names_of_sounds() -> list[str]:
    names = json.loads(read_text(fetched(SOUND_CLASSES)))["id2label"]
    return [names[str(index)] for index in range(len(names))]


def read_class_names(path: Path) -> list[str]:
    """Read a name from each line."""
    lines = unicodedata.normalize("NFC", read_text(path)).split("\n")
    names = [" ".join(line.split()) for line in lines if line.strip()]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ApldaError(f"{path} has the class {twice[0]!r} twice; give each output its own name")
    return names


def _log_odds_on_noise(encoder: Encoder, seconds: float) -> Array:
    """Average a tagger's outputs over noises from a hiss to a rumble, both steady and gusty."""
    random = np.random.default_rng(0)
    rate = encoder.network.sample_rate
    n_samples = round(seconds * rate)
    frequencies = np.fft.rfftfreq(n_samples, 1 / rate)
    outputs = []
    for slope, gustiness in itertools.product(_NOISE_SLOPES, _NOISE_GUSTINESS):
        spectrum = np.fft.rfft(random.normal(size=n_samples)) / (frequencies + _NOISE_CORNER_HZ) ** slope
        log_gains = np.interp(np.linspace(0, _N_GUSTS, n_samples), range(_N_GUSTS), random.normal(size=_N_GUSTS))
        noise = np.fft.irfft(spectrum, n_samples) * np.exp(gustiness * log_gains)
        outputs.append(encoder.summary((_NOISE_RMS * noise / noise.std()).astype(np.float32)))
    return np.mean(outputs, axis=0).round(2).astype(float)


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
    window_seconds = network.max_samples / network.sample_rate if network.max_samples else _WINDOW_SECONDS
    return Model(
        steps=chain.steps,
        config=config.model_dump(mode="json"),
        classifier=PretrainedTagger.of(names, _log_odds_on_noise(chain.encoder, window_seconds)),
        classes=tuple(names),
        task=Task.SOUNDS,
        origin=Origin.IMPORTED_TAGGER,
        criterion=PRESENCE.name,
        piece_seconds=window_seconds,
    )


def sounds_model() -> tuple[Model, str]:
    """Fetch the pretrained tagger, and give its model with a fingerprint.

    That leaves out what is measured here, since rounding on another machine must not make a cron job start anew.
    """
    names = names_of_sounds()
    model = tagger_model(Choice(encoder=SOUNDS), names, str(SOUND_CLASSES))
    unmeasured = replace(model, classifier=PretrainedTagger.of(names, np.zeros(len(names))))
    return model, write_model(io.BytesIO(), unmeasured)


def tagger_named(encoder: str) -> Model | None:
    """Open the tagger that is given as an encoder, which has names for its values. Other encoders give None."""
    if encoder == SOUNDS and not Path(SOUNDS).is_file() and not Path(SOUNDS, "config.json").exists():
        return sounds_model()[0]
    return imported_tagger(Path(encoder))
