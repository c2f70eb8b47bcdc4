"""Small networks with random weights, in the shapes that encoders are published in."""

from pathlib import Path

import numpy as np
import onnx
import pytest


def onnx_model(path, nodes, inputs, outputs, weights=(), **metadata):
    """``nodes`` are (operator, inputs, output, attributes). An input whose name has "len" is of integers."""
    helper = onnx.helper

    def declared(shapes):
        kinds = {name: onnx.TensorProto.INT64 if "len" in name else onnx.TensorProto.FLOAT for name in shapes}
        return [helper.make_tensor_value_info(name, kinds[name], shape) for name, shape in shapes.items()]

    graph = helper.make_graph(
        [helper.make_node(operator, sources, [target], **more) for operator, sources, target, more in nodes],
        "encoder",
        declared(inputs),
        declared(outputs),
        [onnx.numpy_helper.from_array(value, name) for name, value in dict(weights).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def fbank_weights(bands=80, size=16, seed=0):
    return np.random.default_rng(seed).normal(0, 0.03, (bands, size)).astype(np.float32)


def fbank_model(path="fbank.onnx", name="x", shape=("N", "T", 80), bands=80, size=16, seed=0, **metadata):
    """The mean over time of |features @ weights|, and of the features @ weights themselves as a second output."""
    order = [0, 2, 1] if shape[1] == bands else [0, 1, 2]
    nodes = [
        ("Transpose", [name], "features", {"perm": order}),
        ("MatMul", ["features", "w"], "frames", {}),
        ("Abs", ["frames"], "sizes", {}),
        ("ReduceMean", ["sizes"], "embedding", {"axes": [1], "keepdims": 0}),
    ]
    outputs = {"embedding": ["N", size], "frames": ["N", "T", size]}
    return onnx_model(path, nodes, {name: shape}, outputs, {"w": fbank_weights(bands, size, seed)}, **metadata)


def voice_model(path="voice.onnx", seed=0):
    """One that tells synthetic voices apart, by their average spectrum."""
    centring = (np.eye(80) - 1 / 80) @ fbank_weights(80, 24, seed)
    nodes = [("ReduceMean", ["x"], "mean", {"axes": [1], "keepdims": 0}), ("MatMul", ["mean", "w"], "embedding", {})]
    weights, metadata = {"w": centring.astype(np.float32)}, {"framework": "3d-speaker", "sample_rate": 16000}
    return onnx_model(path, nodes, {"x": ["N", "T", 80]}, {"embedding": ["N", 24]}, weights, **metadata)


TONES = (500, 1500, 3000)


def tone_segmenter(path="segmenter.onnx", **metadata):
    """One in pyannote's shape, whose three speakers are the TONES, in Hz."""
    phases = 2 * np.pi * np.outer(TONES, np.arange(99)) / 16000
    filters = np.vstack([np.cos(phases), np.sin(phases)])[:, None] * np.hanning(99)
    powerset = np.array([[0, 1, 0, 0, 1, 1, 0], [0, 0, 1, 0, 1, 0, 1], [0, 0, 0, 1, 0, 1, 1]])
    weights = {"filters": filters, "pairs": np.vstack([np.eye(3)] * 2), "floor": 0.1, "powerset": 100 * powerset}
    nodes = [
        ("Conv", ["x", "filters"], "parts", {"strides": [270]}),
        ("Transpose", ["parts"], "frames", {"perm": [0, 2, 1]}),
        ("Mul", ["frames", "frames"], "squares", {}),
        ("MatMul", ["squares", "pairs"], "powers", {}),
        ("Sub", ["powers", "floor"], "excess", {}),
        ("MatMul", ["excess", "powerset"], "logits", {}),
        ("LogSoftmax", ["logits"], "y", {"axis": 2}),
    ]
    sizes = {"sample_rate": 16000, "window_size": 160_000, "receptive_field_size": 99, "receptive_field_shift": 270}
    sizes |= {"num_speakers": 3, "powerset_max_classes": 2, "model_type": "pyannote-segmentation-3.0"}
    weights = {name: np.array(value, np.float32) for name, value in weights.items()}
    return onnx_model(path, nodes, {"x": ["N", 1, "T"]}, {"y": ["N", "F", 7]}, weights, **sizes | metadata)


# In AudioSet's order. Each has the TONES that it hears, and its log odds for one of them at a power of 1.
TAGS = {
    "Speech": ((), -8),
    "Animal": ((0, 1), 4),
    "Domestic animals, pets": ((0, 1), 3.5),
    "Dog": ((0,), 3),
    "Bark": ((0,), 2),
    "Whimper (dog)": ((0,), -9),
    "Cat": ((1,), 3),
    "Caterwaul": ((), -7),
    "Whale vocalization": ((), -9),
    "Chainsaw": ((2,), 3),
    "Silence": ((), 2),
}


def tone_tagger(path="tagger.onnx", tags=TAGS, last="Sigmoid", **metadata):
    """One in the shape of CED-tiny, which gives the probabilities of the TAGS under the name logits."""
    phases = 2 * np.pi * np.outer(TONES, np.arange(160)) / 16000
    filters = np.vstack([np.cos(phases), np.sin(phases)])[:, None] * np.hanning(160) / 4
    hears = np.array([[tone in tones for tones, _ in tags.values()] for tone in range(3)])
    weights = {
        "filters": filters,
        "by_class": np.vstack([hears, hears]),
        "floor": np.where(hears.any(axis=0), 1e-6, 1),
        "slope": 2.5,
        "biases": [bias for _, bias in tags.values()],
    }
    nodes = [
        ("Unsqueeze", ["waveform", "axis"], "channel", {}),
        ("Conv", ["channel", "filters"], "parts", {"strides": [80]}),
        ("Mul", ["parts", "parts"], "squares", {}),
        ("ReduceMean", ["squares"], "means", {"axes": [2], "keepdims": 0}),
        ("MatMul", ["means", "by_class"], "powers", {}),
        ("Add", ["powers", "floor"], "positive", {}),
        ("Log", ["positive"], "levels", {}),
        ("Mul", ["levels", "slope"], "scaled", {}),
        ("Add", ["scaled", "biases"], "log_odds", {}),
        (last, ["log_odds"], "logits", {}),
    ]
    weights = {name: np.array(value, np.float32) for name, value in weights.items()} | {"axis": np.array([1])}
    return onnx_model(path, nodes, {"waveform": ["N", "T"]}, {"logits": ["N", len(tags)]}, weights, **metadata)


def tones_in_noise(seconds, events, seed=0):
    """Noise at 16 kHz, with a tone for each (index in TONES, start, end) and perhaps an amplitude."""
    times = np.arange(round(seconds * 16000)) / 16000
    samples = np.random.default_rng(seed).normal(0, 0.003, len(times))
    for tone, start, end, *amplitude in events:
        samples += (
            np.prod(amplitude or 0.2) * np.sin(2 * np.pi * TONES[tone] * times) * (start <= times) * (times < end)
        )
    return samples


def waveform_model(path="waveform.onnx", shape=(1, "samples"), last="Identity", more_inputs=(), **metadata):
    """Four values: the mean square, the greatest and the least sample, and the mean."""
    reductions = [("ReduceMean", "squares"), ("ReduceMax", "flat"), ("ReduceMin", "flat"), ("ReduceMean", "flat")]
    nodes = [
        ("Reshape", ["waveform", "row"], "flat", {}),
        ("Mul", ["flat", "flat"], "squares", {}),
        *((operator, [source], f"v{n}", {"axes": [1]}) for n, (operator, source) in enumerate(reductions)),
        ("Concat", ["v0", "v1", "v2", "v3"], "joined", {"axis": 1}),
        (last, ["joined"], "embedding", {}),
    ]
    inputs, metadata = {"waveform": shape, **dict(more_inputs)}, {"sample_rate": 16000} | metadata
    return onnx_model(path, nodes, inputs, {"embedding": [1, 4]}, {"row": np.array([1, -1])}, **metadata)


def pretrained_folder(folder, kind, seed=0):
    """``kind`` is whisper, wav2vec2 or xvector. Returns the torch module too."""
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    torch.manual_seed(seed)
    if kind == "whisper":
        sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in _WHISPER.items()}
        module = transformers.WhisperModel(transformers.WhisperConfig(d_model=8, init_std=0.3, **sizes))
        transformers.WhisperFeatureExtractor().save_pretrained(folder)
    else:
        make = transformers.Wav2Vec2ForXVector if kind == "xvector" else transformers.Wav2Vec2Model
        module = make(transformers.Wav2Vec2Config(**_WAV2VEC))
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    module.eval().save_pretrained(folder)
    return module


_WHISPER = {"layers": 2, "attention_heads": 2, "ffn_dim": 8}
_WAV2VEC = {
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
    "tdnn_dim": [8] * 5,
    "xvector_output_dim": 6,
    "initializer_range": 0.3,
}


def tflite_model(path="sounds.tflite", n_samples=15_600):
    """Two dense layers. The first gives the first three samples, which are then the embedding."""
    schema, flatbuffers = pytest.importorskip("ai_edge_litert.schema_py_generated"), pytest.importorskip("flatbuffers")

    def made(kind, **values):
        vars(record := getattr(schema, kind + "T")()).update(values)
        return record

    weights = [np.eye(3, n_samples, dtype=np.float32), np.ones((2, 3), np.float32)]
    shapes = {"waveform": (1, n_samples), "w1": (3, n_samples), "w2": (2, 3), "embedding": (1, 3), "classes": (1, 2)}
    tensors = [
        made("Tensor", name=name, shape=shape, buffer=n % 3 * (n < 3)) for n, (name, shape) in enumerate(shapes.items())
    ]
    layers = [made("Operator", inputs=[0, 1, -1], outputs=[3]), made("Operator", inputs=[3, 2, -1], outputs=[4])]
    dense = schema.BuiltinOperator.FULLY_CONNECTED
    model = made(
        "Model",
        version=3,
        operatorCodes=[made("OperatorCode", builtinCode=dense, deprecatedBuiltinCode=dense)],
        subgraphs=[made("SubGraph", tensors=tensors, operators=layers, inputs=[0], outputs=[4])],
        buffers=[made("Buffer"), *(made("Buffer", data=own.view(np.uint8).ravel()) for own in weights)],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    Path(path).write_bytes(builder.Output())
    return path


def tones(turns, seed=0):
    """A meeting of the TONES, from (who, start, end) in seconds. With more turns, it begins with the same samples."""
    times = np.arange((max((end for *_, end in turns), default=3) + 1) * 16000) / 16000
    samples = np.random.default_rng(seed).normal(0, 1e-3, len(times))
    for who, start, end in turns:
        samples += 0.05 * np.sin(2 * np.pi * TONES[who] * times) * ((times > start) & (times < end))
    return samples


def tone_encoder(path="tones.onnx", seed=0):
    """Like ``voice_model``, but a steady tone's vectors scatter from window to window, as those of a real voice do."""
    centring = (np.eye(80) - 1 / 80) @ fbank_weights(80, 96, seed)
    nodes = [
        ("ReduceMean", ["x"], "mean", {"axes": [1], "keepdims": 0}),
        ("MatMul", ["mean", "w"], "voice", {}),
        ("Mul", ["voice", "many"], "phases", {}),
        ("Sin", ["phases"], "noise", {}),
        ("Mul", ["noise", "spread"], "scatter", {}),
        ("Add", ["voice", "scatter"], "embedding", {}),
    ]
    weights = {name: np.array(value, np.float32) for name, value in {"w": centring, "many": 1e4, "spread": 0.4}.items()}
    metadata = {"framework": "3d-speaker", "sample_rate": 16000}
    return onnx_model(path, nodes, {"x": ["N", "T", 80]}, {"embedding": ["N", 96]}, weights, **metadata)
