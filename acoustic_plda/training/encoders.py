"""Build the steps of a pretrained encoder, from the settings and from the network's own files.

Of an encoder's layers, held-out scores choose. Early ones tell voices apart, and later ones kinds of sound.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.config.schema import Config, EncoderSettings
from acoustic_plda.corpora.manifest import Manifest, index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import AnyStep, Chain
from acoustic_plda.errors import ApldaError, DataError, SegmentError, UsageError
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.networks.cache import CachingEncoder, cache_folder
from acoustic_plda.features.networks.encoder import Encoder
from acoustic_plda.features.networks.hub_files import (
    SOUND_TAGGER,
    SOUND_TAGGER_RATE,
    SOUNDS,
    VOICE_ENCODER,
    VOICE_SEGMENTER,
    VOICES,
    fetched,
    local_path,
)
from acoustic_plda.features.networks.hub_network import open_pretrained
from acoustic_plda.features.networks.log_odds import (
    LogOddsNetwork,
    gives_probabilities,
    picks_one_class,
    seems_a_tagger,
)
from acoustic_plda.features.networks.network import Network
from acoustic_plda.features.networks.onnx_files import Overrides, open_onnx
from acoustic_plda.features.networks.onnx_network import OnnxNetwork
from acoustic_plda.features.networks.segmenter import open_segmenter
from acoustic_plda.features.networks.tflite_network import open_tflite
from acoustic_plda.features.speech_detection import SpeechDetector, VoicingDetector
from acoustic_plda.levels import Vectors
from acoustic_plda.models.calibration import fit_weights
from acoustic_plda.models.cosine import COSINE, CosineClassifier, unit_length
from acoustic_plda.models.cross_validation import Split, cross_validate, splits_of
from acoustic_plda.models.embeddings.layer_axes import LayerAxes
from acoustic_plda.models.engine import SERIAL
from acoustic_plda.models.linalg import whitener
from acoustic_plda.models.projections import LengthNorm
from acoustic_plda.models.statistics import sum_by_class
from acoustic_plda.store.container import is_artifact
from acoustic_plda.system.branches import Branches
from acoustic_plda.system.model import Model, Origin, Task
from acoustic_plda.system.profile import profile_of_plain_speech
from acoustic_plda.system.storage import fingerprint, load_model
from acoustic_plda.training.choice import ENCODER_PRESET, Choice
from acoustic_plda.training.folds import training_folds
from acoustic_plda.training.front_end import build_front_end

log = logging.getLogger(__name__)


_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_OTHER_WEIGHTS = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".nemo", ".safetensors", ".json")


_MAX_ROWS = 2000
_MAX_SIZE = 512  # dimensions that are kept of the chosen layers
_TRIAL_SIZE = 192  # dimensions in which one layer is tried
_TRIAL_SHRINKAGE = 0.25
_MAX_LAYERS = 3
_NEAR_BEST = 1.3  # times the loss of the best layer


class EncoderChain(NamedTuple):
    """The two steps from audio to an encoder's vectors, which have ``width`` values."""

    mfcc: FrontEnd
    encoder: Encoder
    width: int

    @property
    def steps(self) -> Chain:
        return self.mfcc, self.encoder


def _refuse_overrides(settings: EncoderSettings) -> None:
    if given := [field.name for field in fields(Overrides) if getattr(settings, field.name) is not None]:
        raise UsageError(f"encoder.{given[0]} is for ONNX files, and {settings.source} has its own; leave it out")


def imported_tagger(path: Path) -> Model | None:
    """Open what is given as an encoder, if it is a model. Raises UsageError unless that is an imported tagger."""
    if not (path.is_file() and is_artifact(path)):
        return None
    model, _ = load_model(path)
    if model.origin is not Origin.IMPORTED_TAGGER:
        raise UsageError(f"{path} is a model, and no tagger; give an encoder, or a model from import --classes")
    return model


def open_network(settings: EncoderSettings, *, as_tagger: bool = False) -> Network:
    """Open the network that the settings name. One that gives probabilities gives their log odds instead.

    A network that is opened ``as_tagger`` gives its classes, even if it has an embedding too.
    """
    if settings.source and (tagger := imported_tagger(Path(settings.source))):
        _refuse_overrides(settings)
        return next(step.network for step in tagger.steps if isinstance(step, Encoder))
    network = _opened(settings, as_tagger=as_tagger)
    if as_tagger and picks_one_class(network):
        raise ApldaError(
            f"the outputs of {network.source} add up to 1, so it would name a class in any audio; "
            "give a tagger that judges each class by itself, or train on this one with 'aplda train system --encoder'"
        )
    if as_tagger:
        return LogOddsNetwork(network) if gives_probabilities(network) else network
    is_plain_file = isinstance(network, OnnxNetwork) and not network.fbank
    return LogOddsNetwork(network) if is_plain_file and seems_a_tagger(network) else network


def _opened(settings: EncoderSettings, *, as_tagger: bool) -> Network:
    """Open a file, a folder, or a name on the hub."""
    if not settings.source:
        raise UsageError("the embedding encoder needs a network; give --encoder, or --set encoder.source=FILE")
    overrides = Overrides(**settings.model_dump(include={field.name for field in fields(Overrides)}))
    if settings.source == SOUNDS and not Path(SOUNDS, "config.json").exists():
        return open_onnx(
            fetched(SOUND_TAGGER), replace(overrides, sample_rate=overrides.sample_rate or SOUND_TAGGER_RATE)
        )
    path = local_path(settings.source, VOICE_ENCODER)
    if path.is_file() and path.suffix.lower() in _OTHER_WEIGHTS:
        raise ApldaError(f"{path} is not an ONNX file; export the model to ONNX, or give a folder from save_pretrained")
    if path.is_file() and path.suffix.lower() == ".tflite":
        return open_tflite(path, sample_rate=settings.sample_rate, output=settings.output, gives_classes=as_tagger)
    if path.is_file():
        return open_onnx(path, overrides)
    names_a_file = path.suffix.lower() in (".onnx", ".tflite", *_OTHER_WEIGHTS)
    if not path.is_dir() and (names_a_file or not _HUB_NAME.fullmatch(settings.source)):
        raise ApldaError(
            f"the encoder {settings.source} does not exist; give an .onnx file, a folder, "
            "a name on the hub such as openai/whisper-tiny, voices or sounds"
        )
    _refuse_overrides(settings)
    return open_pretrained(str(path))


def _layers(settings: EncoderSettings, network: Network) -> tuple[int, ...]:
    """Give the layers that the settings name, or all of the network's. Raises UsageError if it lacks one."""
    if not settings.layers:
        return tuple(range(network.n_layers))
    if not network.n_layers:
        raise UsageError(f"{network.source} gives one embedding, and has no layers to choose; leave out encoder.layers")
    if max(settings.layers) >= network.n_layers:
        raise UsageError(
            f"encoder.layers has {max(settings.layers)}; choose from the layers 0 to {network.n_layers - 1} "
            f"of {network.source}"
        )
    return tuple(sorted(set(settings.layers)))


def _probed_width(encoder: Encoder, least_width: int) -> int:
    """Try the network on noise of two lengths, so that a wrong one is refused before any audio is read."""
    network = encoder.network
    widths = set()
    for seconds in (1.0, 1.7):
        n_samples = min(round(seconds * network.sample_rate), network.max_samples or network.sample_rate * 2)
        try:
            widths.add(len(encoder.summary(np.random.default_rng(0).normal(0, 0.05, n_samples).astype(np.float32))))
        except SegmentError as error:
            raise ApldaError(
                f"{network.source} fails on {seconds:g} s of noise ({error}); "
                "check that it is an audio encoder, and the encoder settings"
            ) from None
    if max(widths) < least_width:
        raise ApldaError(f"{network.source} gives one value, which is too few for an embedding; give an audio encoder")
    if len(widths) > 1:
        sizes = " and ".join(map(str, sorted(widths)))
        raise ApldaError(f"{network.source} gives {sizes} values, and no embedding of one size; give an audio encoder")
    return min(widths)


def encoder_chain(config: Config, rows: Manifest, *, as_tagger: bool = False) -> EncoderChain:
    """Build an encoder's steps. Its MFCCs find the pauses and measure the quality, and other embeddings share them."""
    settings = config.encoder
    network = open_network(config.encoder, as_tagger=as_tagger)
    mfcc = build_front_end(config.mfcc, rows, encoder_rate=network.sample_rate, is_shared=len(config.embedding) > 1)
    encoder = Encoder(
        network=network,
        bands=mfcc.bands,
        rate=mfcc.sample_rate,
        max_pause=None if isinstance(network, LogOddsNetwork) else settings.max_pause,  # pauses are part of a sound
        piece_seconds=settings.piece_seconds,
        layers=_layers(settings, network),
    )
    return EncoderChain(mfcc, encoder, _probed_width(encoder, least_width=1 if as_tagger else 2))


def _with_encoders(steps: Chain, change: Callable[[Encoder], Encoder]) -> Chain:
    """Copy a chain with each encoder changed, in whatever branch it lies."""

    def changed(step: AnyStep) -> AnyStep:
        if isinstance(step, Branches):
            return Branches(
                tuple(replace(branch, steps=_with_encoders(branch.steps, change)) for branch in step.branches)
            )
        return change(step) if isinstance(step, Encoder) else step

    return tuple(map(changed, steps))


def caching(steps: Chain) -> Chain:
    """Copy a chain with an encoder that keeps its results for later runs. Such a chain is run, but never stored."""

    def with_cache(encoder: Encoder) -> Encoder:
        return CachingEncoder.of(encoder, cache_folder(), fingerprint((encoder.network, encoder.layers)))

    return _with_encoders(steps, with_cache)


def untrained_model(choice: Choice) -> Model:
    """Make a model of the encoder alone, which scores by the cosine."""
    config = choice.resolve(default=ENCODER_PRESET)
    mfcc, encoder, width = encoder_chain(config, Manifest.of([]))
    # A network for speech recognition has no embedding of its own, and so statistics of its hidden layers stand in.
    if encoder.layers:
        log.warning(
            f"{encoder.network.source} was not made to be compared by the cosine, and will do far better if trained: "
            "use 'aplda train system --encoder'"
        )
    if encoder.layers and not config.encoder.layers:  # with no data to choose by, the middle one serves most tasks
        width //= len(encoder.layers)
        encoder = replace(encoder, layers=(len(encoder.layers) // 2,))
    embedding = (mfcc, encoder)
    return Model(
        steps=(*embedding, LengthNorm(np.zeros(width))),
        config=config.model_dump(mode="json"),
        classifier=CosineClassifier.unenrolled(width),
        task=Task.SOUNDS
        if config.task == Task.SOUNDS or isinstance(encoder.network, LogOddsNetwork)
        else Task.SPEAKERS,
        origin=Origin.IMPORTED_ENCODER,
        criterion=COSINE.name,
        profile=profile_of_plain_speech(width, n_steps=len(embedding)),
        speech_detector=speech_detector_for(choice.segmenter, choice.encoder) or VoicingDetector(),
    )


def speech_detector_for(segmenter: str | None, encoder: str | None = None) -> SpeechDetector | None:
    """Open the speech detector that --segmenter names, if any. The encoder ``voices`` comes with its own."""
    source = VOICES if segmenter is None and encoder == VOICES else segmenter
    if source is None:
        return None
    if source.lower() == "none":
        return VoicingDetector()
    if not (path := local_path(source, VOICE_SEGMENTER)).is_file():
        raise ApldaError(f"the segmenter {source} does not exist; give an .onnx file, voices or none")
    return open_segmenter(path)


def _trial_scores(vectors: Vectors, class_ids: Array, split: Split) -> Array:
    """Give a split's (tests, classes) scores by shrunk WCCN and the cosine, which are quick enough for every layer."""
    by_class = sum_by_class(class_ids[split.is_training], vectors[split.is_training])
    means = np.zeros((class_ids.max() + 1, vectors.shape[1]))
    means[by_class.class_ids] = by_class.sums / by_class.counts[:, None]
    residuals = vectors[split.is_training] - means[class_ids[split.is_training]]
    within = residuals.T @ residuals / len(residuals)
    even = (np.diag(within).mean() + 1e-9) * np.eye(len(within))
    whitening = whitener((1 - _TRIAL_SHRINKAGE) * within + _TRIAL_SHRINKAGE * even)
    return unit_length(vectors[split.tests] @ whitening) @ unit_length(means @ whitening).T


def _losses(data: Dataset, sample: Vectors, columns: Array, config: Config) -> Array:
    """Give each layer's held-out cross-entropy. ``columns`` (layers, values) says where it lies in the ``sample``."""
    class_ids = index_names(data.rows.label)[1]
    folds = training_folds(data.rows, config.validation.folds)
    splits = splits_of(folds.of_row, np.flatnonzero(folds.testable))
    if not splits or not all(split.is_training.any() for split in splits):
        raise DataError("no class has two inputs")
    losses = []
    for layer_columns in columns:
        vectors = LayerAxes.fit(sample, (), layer_columns, _TRIAL_SIZE).apply(sample).astype(float)
        (trial,) = cross_validate(
            lambda layer, split: _trial_scores(layer, class_ids, split),
            lambda scores, _: scores,
            [vectors],
            splits,
            SERIAL,
        )
        losses.append(fit_weights(trial.scores[:, :, None], class_ids[trial.tests]).loss)
    return np.array(losses)


def train_layer_axes(data: Dataset, layers: tuple[int, ...], config: Config) -> LayerAxes:
    """Choose the best of the ``layers``, or keep those that the config names, and fit their principal axes.

    The data has the statistics of each layer, side by side.
    """
    usable = np.flatnonzero(data.rows.ok & data.rows.originals)
    data = data[usable[subsample(len(usable), _MAX_ROWS)]]
    sample = data.vectors(np.arange(len(data)))
    columns = np.arange(data.width).reshape(len(layers), -1)
    chosen = np.arange(len(layers))
    if not config.encoder.layers:
        try:
            losses = _losses(data, sample, columns, config)
        except DataError:
            chosen = chosen[len(layers) // 2 :][:1]
        else:
            best = np.argsort(losses)[:_MAX_LAYERS]
            chosen = np.sort(best[losses[best] <= _NEAR_BEST * losses.min()])
    kept = tuple(layers[index] for index in chosen)
    log.info("layers of the encoder: %s, of 0 to %d", ", ".join(map(str, kept)), layers[-1])
    return LayerAxes.fit(sample, kept, columns[chosen].ravel(), _MAX_SIZE)
