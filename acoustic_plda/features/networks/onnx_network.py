"""A network in an ONNX file, which takes a waveform or Kaldi's filter banks."""

import threading
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError, SegmentError
from acoustic_plda.features.networks.fbank import Fbank
from acoustic_plda.features.networks.network import filled, first_line

TENSOR_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}
_MIN_SECONDS = 0.25  # a shorter signal is repeated, since convolutions need some length
_FATAL_ONLY = 4  # onnxruntime's log level; its errors reach us as exceptions

# Sessions are kept here and not in the networks, which must be stored and sent to a cluster.
_sessions: dict[str, Any] = {}
_MAX_SESSIONS = 4
_lock = threading.Lock()


def session_of(model: Array, sha256: str, source: str) -> Any:
    """It runs on the thread that calls it, since the workers already use every core."""
    with _lock:
        if sha256 not in _sessions:
            import onnxruntime as runtime

            options = runtime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            options.log_severity_level = _FATAL_ONLY
            has_gpu = "CUDAExecutionProvider" in runtime.get_available_providers()
            providers = [*(["CUDAExecutionProvider"] if has_gpu else []), "CPUExecutionProvider"]
            try:
                session = runtime.InferenceSession(model.tobytes(), options, providers=providers)
            except Exception as error:  # the runtime's errors share no narrower base
                raise ApldaError(
                    f"{source} is not an ONNX model that can be run ({first_line(error)}); "
                    "give a whole .onnx file, with its weights inside"
                ) from None
            if len(_sessions) >= _MAX_SESSIONS:
                del _sessions[next(iter(_sessions))]
            _sessions[sha256] = session
        return _sessions[sha256]


@dataclass(frozen=True, eq=False)
class OnnxNetwork:
    """``model`` holds the file's bytes. Its ``input`` takes the samples times ``scale``, or their ``fbank``.

    Filter banks are (1, frames, bands), or (1, bands, frames) if ``bands_first``. ``max_samples`` is set for an input
    of fixed length, which a shorter signal fills by repeating, unless it ``pads_with_zeros``. It gives the frames
    of its ``output``.
    """

    source: str
    sha256: str
    model: Array
    sample_rate: int
    input: str
    output: str
    scale: float
    fbank: Fbank | None
    bands_first: bool
    max_samples: int | None
    pads_with_zeros: bool = field(default=False, metadata={"added_later": True})

    n_layers = 0

    @property
    def front_end(self) -> str:
        signal = f"the waveform at {self.sample_rate} Hz, with a full scale of {self.scale:g}"
        if not self.fbank:
            return signal
        bands, window, high_hz, snip_edges, mean_norm = astuple(self.fbank)
        settings = f"window={window}, high_hz={high_hz:g}, snip_edges={snip_edges}, mean_norm={mean_norm}".lower()
        return f"{bands} of Kaldi's filter banks ({settings}) of {signal}"

    def run(self, samples: Array) -> Array:
        session = session_of(self.model, self.sha256, self.source)
        n_samples = self.max_samples or max(len(samples), round(_MIN_SECONDS * self.sample_rate))
        signal = filled(samples, n_samples, with_zeros=self.pads_with_zeros) * np.float32(self.scale)
        values = self.fbank.of(signal, self.sample_rate) if self.fbank else signal
        feeds = {
            node.name: self._feed(node, values).astype(TENSOR_TYPES[node.type], copy=False)
            for node in session.get_inputs()
        }
        try:
            (result,) = session.run([self.output], feeds)
        except Exception as error:
            raise SegmentError(f"not encoded: {first_line(error)}") from None
        result = np.atleast_1d(np.squeeze(result))
        if result.ndim > 2:
            raise SegmentError(f"not encoded: the output {self.output} has the shape {result.shape}, and is no vector")
        return np.array(result, ndmin=3)

    def _feed(self, node: Any, values: Array) -> Array:
        if node.name == self.input:
            values = values.T if self.bands_first else values
            return np.array(values, ndmin=len(node.shape), order="C")
        if len(node.shape) == 2:  # a mask of the samples or frames that are no padding
            return np.ones((1, len(values)))
        is_share = "float" in node.type  # SpeechBrain gives a length as a share of the longest
        return np.full([1] * len(node.shape), 1 if is_share else len(values))
