"""TFLite files, AST and CLAP."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, refused, sets, write_audio
from networks import tflite_model, waveform_model

from acoustic_plda.corpora.synthetic import speak
from acoustic_plda.features.networks.hub_network import open_pretrained
from acoustic_plda.features.networks.onnx_files import Overrides, open_onnx
from acoustic_plda.features.networks.tflite_network import TfliteNetwork, open_tflite

EXTRACT = "extract", "embeddings", "clip.wav", "-o", "v.npy", "--force", "--encoder"


def test_the_embedding_is_what_the_last_layer_of_a_tflite_file_takes():
    clip = soundfile.read(write_audio("clip.wav", np.sin(np.arange(8000) + 1) / 2))[0]
    aplda(*EXTRACT, tflite_model())
    np.testing.assert_allclose(np.load("v.npy")[0], clip[:3], atol=1e-6)
    aplda(*EXTRACT, tflite_model(), *sets("encoder.output=classes"))
    np.testing.assert_allclose(np.load("v.npy")[0], [clip[:3].sum()] * 2, atol=1e-6)
    assert "encoder.sample_rate" in refused(*EXTRACT, tflite_model(n_samples=2000), code=2)
    Path("bad.tflite").write_text("no network")
    assert "is no TFLite model" in refused(*EXTRACT, "bad.tflite")


def test_ast_and_clap_hear_their_makers_features():
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    clip, small = (
        speak(0, 0, 0, 2.0).astype(np.float32),
        {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8},
    )
    audio = {"hidden_size": 64, "patch_embeds_hidden_size": 8, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = transformers.ClapConfig(
        text_config=small | {"num_hidden_layers": 1, "vocab_size": 9}, audio_config=audio, projection_dim=4
    )
    pairs = {
        "ast": (
            transformers.ASTModel(transformers.ASTConfig(num_hidden_layers=1, **small)),
            transformers.ASTFeatureExtractor(),
        ),
        "clap": (transformers.ClapModel(config), transformers.ClapFeatureExtractor(truncation="rand_trunc")),
    }
    for name, (module, features) in pairs.items():
        module.eval().save_pretrained(name)
        features.save_pretrained(name)
        found, given = (
            open_pretrained(name).run(clip),
            features(clip, sampling_rate=features.sampling_rate, return_tensors="pt"),
        )
        with torch.no_grad():
            if name == "ast":
                assert found.shape == (2, 12 * 20, 8)
                np.testing.assert_allclose(found[0, :20], module.embeddings(given.input_values)[0, 2:22], atol=1e-5)
            else:
                expected = module.get_audio_features(**given).pooler_output[0]
                np.testing.assert_allclose(found[0, 0] / np.linalg.norm(found), expected, atol=1e-5)


def test_ast_hears_as_much_as_its_own_length():
    transformers, _ = pytest.importorskip("transformers"), pytest.importorskip("torch")
    small = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "num_hidden_layers": 1}
    transformers.ASTModel(transformers.ASTConfig(max_length=128, **small)).save_pretrained("ast")
    transformers.ASTFeatureExtractor(max_length=128).save_pretrained("ast")
    assert open_pretrained("ast").max_samples == 1.28 * 16000
    vectors = []
    for seed in range(2):
        write_audio("clip.wav", np.append(speak(0, 0, 0, 2.0), speak(seed, 0, 1, 1.0)))
        aplda(*EXTRACT, "ast")
        vectors.append(np.load("v.npy"))
    assert not np.allclose(*vectors)


def test_birdnet_gets_zeros_and_a_stored_model_its_repeats():
    clip = np.array([0.1, 0.2], np.float32)
    birdnet = open_tflite(Path(tflite_model(n_samples=144_000)), sample_rate=None, output=None)
    np.testing.assert_allclose(birdnet.run(clip).ravel(), [0.1, 0.2, 0])
    stored_fields = {name: value for name, value in vars(birdnet).items() if name != "pads_with_zeros"}
    np.testing.assert_allclose(TfliteNetwork(**stored_fields).run(clip).ravel(), [0.1, 0.2, 0.1])
    exported = open_onnx(Path(waveform_model(shape=(1, 144_000), sample_rate=48_000)), Overrides())
    assert exported.run(clip).ravel()[2] == 0  # the least sample
