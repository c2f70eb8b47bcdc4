"""What we rely on in onnxruntime and on the hub."""

import hashlib
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from helpers import refused
from networks import onnx_model, waveform_model

from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.errors import ApldaError
from acoustic_plda.features.networks.hub_files import HubFile, fetched
from acoustic_plda.features.networks.onnx_network import session_of
from acoustic_plda.features.networks.segmenter import open_segmenter

COMMUNITY_SEGMENTER = HubFile(
    "onnx-community/pyannote-segmentation-3.0",
    "onnx/model.onnx",
    "733a93b6473d019a773298e08cefa686894b1854",
    "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
)


@pytest.mark.parametrize("n_frames", [25, 130])
def test_a_last_window_that_overhangs_is_the_mean_of_its_own_frames(n_frames):
    """CAM++ pools like this, in segments of 100 frames. onnxruntime up to 1.28 divided the last sum by 100 too."""
    pooling = {"kernel_shape": [100], "strides": [100], "pads": [0, 0], "ceil_mode": 1, "count_include_pad": 1}
    nodes = [("AveragePool", ["x"], "y", pooling)]
    content = Path(onnx_model("pool.onnx", nodes, {"x": [1, 1, "T"]}, {"y": [1, 1, "S"]}, {})).read_bytes()
    session = session_of(np.frombuffer(content, np.uint8), hashlib.sha256(content).hexdigest(), "pool.onnx")
    frames = np.arange(n_frames, dtype=np.float32)
    (pooled,) = session.run(None, {"x": frames[None, None]})
    np.testing.assert_allclose(pooled[0, 0], [frames[first : first + 100].mean() for first in range(0, n_frames, 100)])


def test_the_segmenter_that_onnx_community_has_on_the_hub():
    try:
        path = fetched(COMMUNITY_SEGMENTER)
    except ApldaError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("the hub cannot be reached")
    samples = np.random.default_rng(0).normal(0, 1e-3, 12 * RATE).astype(np.float32)
    samples[7 * RATE : 11 * RATE] += speak(0, 0, 0, 4.0)
    speech = open_segmenter(path).find_speech(samples, RATE)
    assert (speech[0].start, speech[-1].end) == pytest.approx((7, 11), abs=0.4)


def test_another_network_without_metadata_is_no_segmenter():
    with pytest.raises(ApldaError, match="is no segmenter"):
        open_segmenter(Path(waveform_model(shape=(1, 1, "samples"))))


@pytest.mark.parametrize("encoder", ["voices", "nobody/nothing/model.onnx", "nobody/nothing"])
def test_offline_mode_is_named_as_the_cause(encoder, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))

    def without_network(*_, **__):
        raise FileNotFoundError("An error happened")

    for name in ("hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(huggingface_hub, name, without_network)
    assert "offline mode is on; unset HF_HUB_OFFLINE" in refused("import", "--encoder", encoder, "-o", "model")


def test_the_hubs_own_reason_is_given_whole(monkeypatch):
    reason = "The connection to the hub was reset by the proxy that lies between this machine and the rest of the world"

    def failing(*_, **__):
        raise FileNotFoundError("An error happened") from ConnectionError(f"{reason}. Traceback follows.")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", failing)
    assert f"({reason})" in refused("import", "--encoder", "voices", "-o", "model")
