"""A classifier of sounds in a TFLite file, such as YAMNet or BirdNET. What its last layer takes is the embedding."""

import hashlib
import threading
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.features.networks.network import BIRDNET_SAMPLES, filled, first_line, import_extra

_RATE_BY_LENGTH = {15_600: 16_000, BIRDNET_SAMPLES: 48_000}  # YAMNet's and BirdNET's; the format has no place for it
_per_thread = threading.local()  # an interpreter keeps its tensors, and so cannot be shared


def _interpreter(model: Array, sha256: str, source: str) -> Any:
    if getattr(_per_thread, "sha256", "") != sha256:
        runtime = import_extra("ai_edge_litert.interpreter", "tflite")
        try:
            with warnings.catch_warnings(action="ignore"):  # of the memory that inner tensors take
                interpreter = runtime.Interpreter(
                    model_content=model.tobytes(),
                    num_threads=1,
                    experimental_preserve_all_tensors=True,
                    experimental_op_resolver_type=runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                )
            interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ApldaError(
                f"{source} is no TFLite model that can be run ({first_line(error)}); give a whole one"
            ) from None
        _per_thread.interpreter, _per_thread.sha256 = interpreter, sha256
    return _per_thread.interpreter


@dataclass(frozen=True, eq=False, kw_only=True)
class TfliteNetwork:
    """``model`` holds the file's bytes. The embedding is (tensor number ``output`` - ``zero``) x ``step``.

    A signal that is too short is repeated, unless it ``pads_with_zeros``.
    """

    source: str
    sha256: str
    model: Array
    sample_rate: int
    max_samples: int
    output: int
    zero: int
    step: float
    pads_with_zeros: bool = field(default=False, metadata={"added_later": True})

    n_layers = 0

    @property
    def front_end(self) -> str:
        return f"the waveform at {self.sample_rate} Hz, {self.max_samples} samples at a time"

    def run(self, samples: Array) -> Array:
        interpreter = _interpreter(self.model, self.sha256, self.source)
        (node,) = interpreter.get_input_details()
        signal = filled(samples.astype(np.float32), self.max_samples, with_zeros=self.pads_with_zeros)
        interpreter.set_tensor(node["index"], signal.reshape(node["shape"]))
        interpreter.invoke()
        values = interpreter.get_tensor(self.output).astype(np.float32)
        return ((values - self.zero) * self.step).reshape(1, -1, values.shape[-1])


def open_tflite(
    path: Path, *, sample_rate: int | None, output: str | None, gives_classes: bool = False
) -> TfliteNetwork:
    """Unless the ``output`` is named, take the input of the last dense layer, or the network's own output."""
    model = np.fromfile(path, np.uint8)
    sha256 = hashlib.sha256(model.data).hexdigest()
    interpreter = _interpreter(model, sha256, str(path))
    inputs, tensors = interpreter.get_input_details(), {one["index"]: one for one in interpreter.get_tensor_details()}
    shape = inputs[0]["shape"].tolist()
    if len(inputs) > 1 or inputs[0]["dtype"] != np.float32 or max(shape) != np.prod(shape) or max(shape) < 1000:
        raise ApldaError(f"{path} takes {shape}, and not a waveform of one length; export it with its front end")
    if not (rate := sample_rate or _RATE_BY_LENGTH.get(max(shape))):
        raise UsageError(f"{path} takes {max(shape)} samples, and states no rate; give --set encoder.sample_rate=HZ")
    dense = [step["inputs"][0] for step in interpreter._get_ops_details() if step["op_name"] == "FULLY_CONNECTED"]
    named = [index for index, tensor in tensors.items() if tensor["name"] == output]
    usual = [interpreter.get_output_details()[0]["index"]] if gives_classes else dense
    if not (chosen := named if output else usual):
        lacking = f"tensor {output}" if output else "dense layer"
        raise UsageError(f"{path} has no {lacking}; name its embedding's tensor with --set encoder.output=NAME")
    step, zero = tensors[chosen[-1]]["quantization"]
    return TfliteNetwork(
        source=path.name,
        sha256=sha256,
        model=model,
        sample_rate=rate,
        max_samples=max(shape),
        output=int(chosen[-1]),
        zero=int(zero),
        step=float(step or 1),
        pads_with_zeros=max(shape) == BIRDNET_SAMPLES,
    )
