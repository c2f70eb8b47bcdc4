"""Find out what an ONNX file expects, from its inputs and its metadata."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.decode import MAX_RATE, MIN_RATE
from acoustic_plda.errors import ApldaError, UsageError, suggest
from acoustic_plda.features.networks.fbank import Fbank
from acoustic_plda.features.networks.network import BIRDNET_SAMPLES, first_line
from acoustic_plda.features.networks.onnx_network import TENSOR_TYPES, OnnxNetwork, session_of

log = logging.getLogger(__name__)

_MAX_BYTES = 2**31  # the limit of the format
_USUAL_RATE = 16000
_INT16_SCALE = 2.0**15
_BAND_COUNTS = range(20, 129)
_EMBEDDING_NAMES = ("embedding", "embeddings", "embs")
_EXTERNAL_DATA = b"\n\x08location"  # how a tensor starts to name the file that holds its values


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """The settings of the config's ``encoder`` section that replace what the file says. None leaves it as it is."""

    sample_rate: int | None = None
    scale: float | None = None
    output: str | None = None
    mel_bands: int | None = None
    window: str | None = None
    high_hz: float | None = None
    snip_edges: bool | None = None
    mean_norm: bool | None = None


def _describe(nodes: list[Any]) -> str:
    return ", ".join(f"{node.name} {tuple(node.shape)}" for node in nodes)


def _fixed(size: object) -> int | None:
    """An axis's size, unless the file gives it a name or leaves it open."""
    return size if isinstance(size, int) and size > 0 else None


def _unknown_input(path: Path, nodes: list[Any]) -> ApldaError:
    return ApldaError(
        f"{path} takes {_describe(nodes) or 'no input'}, which is neither a waveform (batch, samples) nor filter banks "
        "(batch, frames, bands); export it with one of those, or for filter banks try --set encoder.mel_bands=80"
    )


def _main_input(path: Path, nodes: list[Any]) -> Any:
    """Any others must be lengths or masks."""
    are_known = all(node.type in TENSOR_TYPES for node in nodes)
    main = [node for node in nodes if len(nodes) == 1 or not any(word in node.name.lower() for word in ("len", "mask"))]
    if not are_known or len(main) != 1 or "int" in main[0].type or len(main[0].shape) not in (1, 2, 3):
        raise _unknown_input(path, nodes)
    if len(main[0].shape) > 1 and _fixed(main[0].shape[0]) not in (None, 1):
        raise _unknown_input(path, nodes)
    return main[0]


def _output_name(path: Path, nodes: list[Any], asked: str | None) -> str:
    names = [node.name for node in nodes]
    if asked and asked not in names:
        raise UsageError(f"{path} has no output {asked}; {suggest(asked, names)}")
    exact = [name for name in names if name.lower() in _EMBEDDING_NAMES]
    likely = [asked] if asked else names if len(names) == 1 else exact or [one for one in names if "emb" in one.lower()]
    if len(likely) != 1:
        raise UsageError(f"{path} gives {_describe(nodes)}; name the embedding with --set encoder.output=NAME")
    return likely[0]


def _sample_rate(path: Path, metadata: dict[str, str], n_samples: int | None) -> int:
    """``n_samples`` is the length of a waveform input, if that is fixed."""
    stated = metadata.get("sample_rate")
    if stated is None and n_samples:
        raise UsageError(
            f"{path} takes {n_samples} samples, and states no sample rate; give it with --set encoder.sample_rate=HZ"
        )
    if stated is None:
        log.warning(f"{path} states no sample rate, so {_USUAL_RATE} Hz is taken; confirm it with encoder.sample_rate")
        return _USUAL_RATE
    digits = stated.strip().removesuffix(".0")
    if not digits.isdecimal() or not MIN_RATE <= int(digits) <= MAX_RATE:
        raise ApldaError(
            f"{path} states the sample rate {stated[:20]!r}; give it in Hz with --set encoder.sample_rate="
        )
    return int(digits)


def _makers_fbank(path: Path, session: Any, bands: int, *, bands_first: bool) -> tuple[Fbank, float] | None:
    """The filter banks and the scale of the samples, if the file is known to come from WeSpeaker or 3D-Speaker."""
    metadata = session.get_modelmeta().custom_metadata_map
    framework, normalisation = metadata.get("framework"), metadata.get("feature_normalize_type", "")
    if framework == "nemo":
        raise ApldaError(f"{path} takes NeMo's mel spectra, and not Kaldi's; use a WeSpeaker or 3D-Speaker model")
    if normalisation not in ("", "global-mean"):
        raise ApldaError(f"{path} asks for the normalisation {normalisation[:40]!r}; only global-mean is known")
    gives_embedding = any(node.name in _EMBEDDING_NAMES for node in session.get_outputs())
    own_export = [node.name for node in session.get_inputs()] if gives_embedding and not bands_first else []
    if framework == "wespeaker" or own_export == ["feats"]:  # sherpa-onnx keeps the mean, which WeSpeaker removes
        return Fbank(bands, "hamming", high_hz=0, snip_edges=True, mean_norm=True), _INT16_SCALE
    if framework == "3d-speaker":
        return Fbank(bands, "povey", high_hz=-400, snip_edges=False, mean_norm=bool(normalisation)), 1
    if own_export == ["feature"]:  # 3D-Speaker's
        return Fbank(bands, "povey", high_hz=0, snip_edges=True, mean_norm=True), 1
    return None


def _fbank(path: Path, session: Any, overrides: Overrides, bands: int, *, bands_first: bool) -> tuple[Fbank, float]:
    """And the scale of the samples. Many networks take spectra of this shape, and each its own kind."""
    found = _makers_fbank(path, session, bands, bands_first=bands_first)
    has_scale = overrides.scale or overrides.mean_norm  # which takes the scale out
    if found is None and not (overrides.window and overrides.mean_norm is not None and has_scale):
        raise UsageError(
            f"{path} takes {_describe(session.get_inputs())}, and does not say how those features are made. If they "
            "are Kaldi's filter banks, give the settings; WeSpeaker's are --set encoder.window=hamming --set "
            "encoder.mean_norm=true --set encoder.scale=32768. Whisper, AST, CED and NeMo take other features, "
            "so export such a network with its front end, or give its name on the hub"
        )
    fbank, scale = found or (Fbank(bands, "", high_hz=0, snip_edges=True, mean_norm=False), 1)
    changes = {name: getattr(overrides, name) for name in ("window", "high_hz", "snip_edges", "mean_norm")}
    return replace(fbank, **{name: value for name, value in changes.items() if value is not None}), scale


def read_onnx(path: Path) -> tuple[Array, str]:
    """The bytes of the whole network, with any weights that lie in files beside it; and their SHA-256."""
    if path.stat().st_size >= _MAX_BYTES:
        raise ApldaError(f"{path} is over 2 GB, which no ONNX file can be; give the encoder's .onnx file")
    content = path.read_bytes()
    if _EXTERNAL_DATA in content:
        import onnx

        try:
            content = onnx.load(path, format="protobuf").SerializeToString()
        except Exception as error:  # those of onnx and of protobuf share no narrower base
            raise ApldaError(
                f"{path} keeps its weights in another file, which cannot be read ({first_line(error)}); "
                "put that file beside it, and keep the two under 2 GB"
            ) from None
    return np.frombuffer(content, np.uint8), hashlib.sha256(content).hexdigest()


def open_onnx(path: Path, overrides: Overrides) -> OnnxNetwork:
    model, sha256 = read_onnx(path)
    session = session_of(model, sha256, str(path))
    metadata, inputs = session.get_modelmeta().custom_metadata_map, session.get_inputs()
    node = _main_input(path, inputs)
    sizes = [_fixed(size) for size in node.shape]
    fbank, scale, bands_first, length = None, 1.0, False, sizes[-1]
    if len(sizes) == 3 and sizes[1] != 1:  # or it is a waveform of one channel
        possible = [overrides.mel_bands] if overrides.mel_bands else _BAND_COUNTS
        bands_first = sizes[2] not in possible and sizes[1] in possible
        length, bands = (sizes[2], sizes[1]) if bands_first else (sizes[1], sizes[2] or overrides.mel_bands)
        if bands is None or bands not in possible:
            raise _unknown_input(path, inputs)
        fbank, scale = _fbank(path, session, overrides, bands, bands_first=bands_first)
    elif length and length < _USUAL_RATE // 10:  # some vector, and no waveform
        raise _unknown_input(path, inputs)
    rate = overrides.sample_rate or _sample_rate(path, metadata, None if fbank else length)
    if fbank and (not -rate / 4 < fbank.high_hz <= rate / 2 or 0 < fbank.high_hz < 100):
        raise UsageError(f"encoder.high_hz is {fbank.high_hz:g}, and {path} takes {rate} Hz; keep it under half")
    if "normalize_samples" in metadata:
        scale = _INT16_SCALE if metadata["normalize_samples"].strip().lower() in ("0", "false") else 1
    return OnnxNetwork(
        source=path.name,
        sha256=sha256,
        model=model,
        sample_rate=rate,
        input=node.name,
        output=_output_name(path, session.get_outputs(), overrides.output),
        scale=float(overrides.scale or scale),
        fbank=fbank,
        bands_first=bands_first,
        max_samples=fbank.n_samples(length, rate) if fbank and length else length,
        pads_with_zeros=not fbank and length == BIRDNET_SAMPLES,
    )
