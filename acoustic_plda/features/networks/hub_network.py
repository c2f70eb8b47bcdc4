"""An audio encoder of the transformers library: Whisper's, AST, CLAP, or one of the wav2vec 2.0 family."""

import hashlib
import json
import logging
import os
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.features.networks.hub_files import why_not_fetched
from acoustic_plda.features.networks.network import first_line, import_extra

log = logging.getLogger(__name__)


# No other file is fetched or read: neither code nor pickled weights.
_SETTINGS = ["config.json", "preprocessor_config.json"]
_OPTIONAL = ["processor_config.json", "model.safetensors.index.json"]
_WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors"]


MOVED_VARIABLE = "APLDA_ENCODER"
_WAV2VEC_FAMILY = ("wav2vec2", "wav2vec2-conformer", "hubert", "wavlm", "unispeech", "unispeech-sat", "data2vec-audio")
_MIN_TRANSFORMERS = (5, 4)  # before it, a layer of Whisper gave a tuple
_AST = "audio-spectrogram-transformer"
_CLAP = "clap"
_OF_FIXED_LENGTH = ("whisper", _AST, _CLAP)
_AST_FRAMES_PER_SECOND = 100
_MIN_SECONDS = 0.5  # a shorter signal is repeated, since an x-vector head spans about a third of a second
_UNUSED_WEIGHTS = ("masked_spec_embed", "decoder.", "classifier.", "objective.")  # which a checkpoint may lack


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _is_whole(folder: Path) -> bool:
    weights = _matching(folder, _WEIGHTS)
    n_expected = int(weights[0].stem.partition("-of-")[2] or 1) if weights else 1
    return len(weights) >= n_expected and all((folder / name).exists() for name in _SETTINGS)


def hub_folder(name: str, revision: str | None) -> Path:
    """The cached copy, which is fetched only if there is none. The folder's name is its revision."""
    import huggingface_hub as hub

    wanted: dict[str, Any] = {
        "repo_id": name,
        "revision": revision,
        "allow_patterns": [*_SETTINGS, *_OPTIONAL, *_WEIGHTS],
    }
    with suppress(OSError, ValueError):
        if _is_whole(cached := Path(hub.snapshot_download(**wanted, local_files_only=True))):
            return cached
    log.info("fetching %s from the Hugging Face hub; later runs need no network", name)
    if not sys.stderr.isatty():  # or cron would mail them
        hub.utils.disable_progress_bars()
    try:
        return Path(hub.snapshot_download(**wanted))
    except Exception as error:  # the hub's errors, and those of its HTTP client, share no narrower base
        raise ApldaError(
            f"the encoder {name} is no file or folder, and could not be fetched from the Hugging Face hub, "
            f"{why_not_fetched(error)}, or set HF_HOME to the cache that has it"
        ) from None


def hash_of(folder: Path, source: str) -> str:
    """SHA-256 over the settings and the weights."""
    if not (folder / "config.json").exists():
        raise ApldaError(f"{source} has no config.json; give a folder from save_pretrained, or an .onnx file itself")
    if not _matching(folder, _WEIGHTS):
        raise ApldaError(
            f"{source} has no model.safetensors, and other weights can run code as they load; "
            "if you trust them, load the model in Python and write it to a folder with save_pretrained"
        )
    total = hashlib.sha256()
    for path in _matching(folder, [*_SETTINGS, *_OPTIONAL, *_WEIGHTS]):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


class _Loaded(NamedTuple):
    """The torch ``module`` and the ``features`` extractor that feeds it."""

    module: Any
    features: Any
    kind: str
    has_xvector_head: bool


# Modules are kept here and not in the networks, which must be stored and sent to a cluster.
_loaded: dict[str, _Loaded] = {}
_lock = threading.Lock()


def _read_config(folder: Path, source: str) -> dict[str, Any]:
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise ApldaError(f"{source}: config.json is damaged ({error}); fetch or save the model again") from None
    if config.get("model_type") not in (*_OF_FIXED_LENGTH, *_WAV2VEC_FAMILY):
        raise ApldaError(
            f"{source} is a model of type {config.get('model_type')}; give one of whisper, {_AST}, clap, "
            f"{', '.join(_WAV2VEC_FAMILY)}, or export it to ONNX"
        )
    return config


def _load(folder: Path, source: str) -> _Loaded:
    config = _read_config(folder, source)
    torch, transformers = import_extra("torch", "transformers"), import_extra("transformers", "transformers")
    if tuple(map(int, transformers.__version__.split(".")[:2])) < _MIN_TRANSFORMERS:
        raise ApldaError(
            f"{source} needs transformers 5.4 or later, and this is {transformers.__version__}; "
            "run: pip install --upgrade transformers"
        )
    torch.set_num_threads(1)  # the workers already use every core
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    has_head = any(str(name).endswith("ForXVector") for name in config.get("architectures") or ())
    kind = transformers.AutoModelForAudioXVector if has_head else transformers.AutoModel
    safely = {"local_files_only": True, "trust_remote_code": False}
    try:
        features = transformers.AutoFeatureExtractor.from_pretrained(folder, **safely)
        module, report = kind.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
        )
    except Exception as error:  # those of transformers and of safetensors share no narrower base
        raise ApldaError(f"{source} cannot be loaded ({first_line(error)}); fetch or save the model again") from None
    if missing := [key for key in report["missing_keys"] if not any(part in key for part in _UNUSED_WEIGHTS)]:
        raise ApldaError(f"{source} lacks {len(missing)} weights, such as {min(missing)}; give a whole model")
    is_whisper = config["model_type"] == "whisper"
    module = (module.encoder if is_whisper else module).eval().to("cuda" if torch.cuda.is_available() else "cpu")
    return _Loaded(module, features, config["model_type"], has_head)


def _whisper_layers(loaded: _Loaded, samples: Array) -> list[Any]:
    """The encoder's own forward pass takes only 30 s, so its parts are called here on the signal's length."""
    from torch.nn.functional import gelu

    encoder, rate = loaded.module, loaded.features.sampling_rate
    spectra = loaded.features(samples, sampling_rate=rate, padding="longest", return_tensors="pt").input_features
    hidden = gelu(encoder.conv2(gelu(encoder.conv1(spectra.to(encoder.device))))).transpose(1, 2)
    layers = [hidden + encoder.embed_positions.weight[: hidden.shape[1]]]
    for layer in encoder.layers:
        layers.append(layer(layers[-1], None))
    return [*layers[:-1], encoder.layer_norm(layers[-1])]


def _heard_patches(loaded: _Loaded, layers: Array, seconds: float) -> Array:
    """AST pads its input. After two tokens of its own come the patches, by frequency and then by time."""
    config = loaded.module.config
    n_times = (config.max_length - config.patch_size) // config.time_stride + 1
    by_time = layers[:, 2:].reshape(len(layers), -1, n_times, layers.shape[2])
    return by_time[:, :, : max(int(_AST_FRAMES_PER_SECOND * seconds / config.time_stride), 1)].reshape(
        len(layers), -1, layers.shape[2]
    )


@dataclass(frozen=True, eq=False)
class HubNetwork:
    """``source`` is a name on the hub, at this ``revision``; or a folder's absolute path, with no revision.

    Its layers are the input to the first transformer block, and the output of each.
    """

    source: str
    revision: str | None
    sha256: str
    sample_rate: int
    max_samples: int | None
    n_layers: int

    @property
    def front_end(self) -> str:
        return f"its makers' own features, as transformers computes them, at {self.sample_rate} Hz"

    def _module(self) -> _Loaded:
        with _lock:
            if self.sha256 not in _loaded:
                moved = os.environ.get(MOVED_VARIABLE)
                folder = hub_folder(self.source, self.revision) if self.revision and not moved else None
                folder, place = folder or Path(moved or self.source), moved or self.source
                if not folder.is_dir() or hash_of(folder, place) != self.sha256:
                    raise ApldaError(
                        f"{place} {'holds another encoder than' if folder.is_dir() else 'is missing, and held'} the "
                        f"one that this was made with (SHA-256 {self.sha256[:16]}); restore it, "
                        f"or set {MOVED_VARIABLE} to the folder that now has it"
                    )
                _loaded[self.sha256] = _load(folder, place)
            return _loaded[self.sha256]

    def run(self, samples: Array) -> Array:
        loaded = self._module()
        import torch

        samples = np.resize(samples, max(len(samples), round(_MIN_SECONDS * self.sample_rate)))
        with torch.inference_mode():
            if loaded.kind == _CLAP:
                spectra = loaded.features(samples, sampling_rate=self.sample_rate, return_tensors="pt")
                pooled = loaded.module.audio_model(**spectra.to(loaded.module.device)).pooler_output
                return loaded.module.audio_projection(pooled)[None].cpu().numpy()
            if loaded.kind == "whisper":
                return torch.cat(_whisper_layers(loaded, samples)).cpu().numpy()
            values = loaded.features(samples, sampling_rate=self.sample_rate, return_tensors="pt").input_values
            result = loaded.module(values.to(loaded.module.device), output_hidden_states=True)
            if loaded.kind == _AST:
                return _heard_patches(
                    loaded, torch.cat(result.hidden_states).cpu().numpy(), len(samples) / self.sample_rate
                )
            return (
                (result.embeddings[None] if loaded.has_xvector_head else torch.cat(result.hidden_states)).cpu().numpy()
            )


def _max_samples(loaded: _Loaded) -> int | None:
    """Give the length past which the network's features would cut a signal short."""
    features = loaded.features
    if loaded.kind == _AST:
        return int(loaded.module.config.max_length * features.sampling_rate // _AST_FRAMES_PER_SECOND)
    if loaded.kind == _CLAP:
        return int(features.nb_max_samples)
    return int(features.n_samples) if loaded.kind == "whisper" else None


def open_pretrained(source: str) -> HubNetwork:
    """``source`` is a folder, or else a name on the hub."""
    is_local = Path(source).is_dir()
    folder = Path(source).absolute() if is_local else hub_folder(source, revision=None)
    sha256 = hash_of(folder, source)
    with _lock:
        if sha256 not in _loaded:
            _loaded[sha256] = _load(folder, source)
        loaded = _loaded[sha256]
    rate = loaded.features.sampling_rate
    return HubNetwork(
        source=str(folder) if is_local else source,
        revision=None if is_local else folder.name,
        sha256=sha256,
        sample_rate=rate,
        max_samples=_max_samples(loaded),
        n_layers=0 if loaded.has_xvector_head or loaded.kind == _CLAP else 1 + loaded.module.config.num_hidden_layers,
    )
