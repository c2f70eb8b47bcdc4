import shutil

import numpy as np
import pytest
from helpers import aplda, clusters, column, summary, write_audio, write_vectors

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE, speak


@pytest.mark.parametrize("preset", ["speaker", "scene", None])
def test_three_classes_of_five_clips(voices, preset):
    for voice in ("voice01", "voice02", "voice03"):
        shutil.copytree(voices / "train" / voice / "session1", f"train/{voice}", ignore=lambda *_: ["06.wav"])
        shutil.copytree(voices / "test" / voice, f"test/{voice}")
    trained = aplda("train", "system", "train", *(["-c", preset] if preset else []), "-o", "model")
    assert "the estimate is optimistic: no sessions are given" in trained.stdout
    assert ("using the preset " in trained.stderr) == (preset is None)
    assert summary("score", "model", "test", "--top", 3, "-o", "scores.csv")["accuracy"]["OrdinCond"] > 60
    chances = np.reshape(column("scores.csv", "probability", float), (-1, 3))
    among_classes = acoustic_plda.load("model").predict_proba("test")
    np.testing.assert_allclose(among_classes.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(chances / chances.sum(axis=1, keepdims=True), -np.sort(-among_classes), atol=1e-6)
    assert chances[:, 0].mean() < 0.99
    # Training enrols no augmented copy, so enrolling the same clips afresh changes nothing.
    aplda("enroll", "model", "train", "--replace", "-o", "again")
    np.testing.assert_allclose(
        *(acoustic_plda.load(name).scores("test") for name in ("model", "again")), atol=0.01, rtol=1e-3
    )


@pytest.mark.parametrize(("preset", "stage"), [("scene", "pooled"), ("speaker", "ivectors")])
def test_stages_one_at_a_time_equal_the_preset(voices, preset, stage):
    aplda("train", "system", voices / "train", "-c", preset, "--set", "companions=none", "-o", "system")
    aplda("extract", "mfcc", voices / "train", "-c", preset, "-o", "features")
    if stage == "ivectors":
        aplda("train", "ubm", "features", "-o", "ubm")
        aplda("train", "ivector", "features", "--model", "ubm", "-o", "extractor")
    aplda("extract", stage, "features", *(["--model", "extractor"] * (stage == "ivectors")), "-o", "vectors")
    aplda("train", "plda", "vectors", "-o", "staged")
    scores = [acoustic_plda.load(name).scores(voices / "test") for name in ("system", "staged")]
    np.testing.assert_allclose(*scores, rtol=0.02, atol=0.05)


def test_scenes_that_differ_only_between_the_channels():
    random = np.random.default_rng(0)
    for part in ("train", "test"):
        for name, spread in [("narrow", 0.1), ("wide", 1.0)]:
            for clip in range(8):
                mid, side = random.normal(0, 0.05, (2, RATE // 2))
                write_audio(f"{part}/{name}/{clip}.wav", np.column_stack([mid + spread * side, mid - spread * side]))
    aplda("train", "system", "train", "-c", "scene", "-o", "model")
    assert summary("score", "model", "test", "-o", "scores.csv")["accuracy"]["OrdinCond"] == 100
    assert (
        "binaural" in summary("score", "model", write_audio("mono.wav"), "-o", "s.csv", code=3)["failures"][0]["status"]
    )


@pytest.mark.parametrize("on_a_sphere", [True, False])
def test_length_normalisation_centres_unless_the_lengths_are_equal(on_a_sphere):
    vectors, labels = clusters()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) if on_a_sphere else 1
    aplda("train", "system", write_vectors("train.npz", vectors, labels), "-o", "model")
    centred = vectors - (0 if on_a_sphere else vectors.mean(axis=0))
    expected = np.sqrt(6) * centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(acoustic_plda.load("model").transform(vectors), expected)


@pytest.mark.parametrize(
    ("sound", "options", "branches"),
    [
        ("speech", [], ["ivector", "device", "telephone"]),
        ("speech", ["--set", "plda.iterations=5"], ["ivector", "device", "telephone"]),
        ("speech", ["--set", "pooled.percentile_spectra=true"], ["ivector", "pooled", "device", "telephone"]),
        ("noise", ["--set", "plda.iterations=5"], ["pooled", "telephone"]),
        ("words", [], ["ivector", "pooled", "device", "telephone"]),
        ("noise", [], ["pooled", "telephone"]),
    ],
)
def test_without_a_preset_the_audio_decides_which_branches_are_of_use(sound, options, branches):
    for voice, clip in np.ndindex(3, 4):
        hiss = np.diff(np.random.default_rng([voice, clip]).normal(0, 0.05, 24000), voice)
        speech = np.pad(speak(voice, 0, clip, 1.6 if sound == "speech" else 0.6), 1600)
        write_audio(f"train/{voice}/{clip}.wav", hiss if sound == "noise" else speech)
    aplda("train", "system", "train", *options, "-o", "model")
    assert summary("inspect", "model").get("branches", ["pooled"]) == branches


def test_headerless_speech_is_heard_as_speech():
    for voice, clip in np.ndindex(3, 4):
        speech = np.pad(speak(voice, 0, clip, 1.6), 1600)
        write_audio(f"train/{voice}/{clip}.raw", speech, format="RAW", subtype="PCM_16")
    told = aplda("train", "system", "train", "--set", "mfcc.raw_rate=16000", "-o", "model").stderr
    assert "using the preset speaker" in told and summary("inspect", "model")["task"] == "speakers"


@pytest.mark.parametrize(("enough", "iterations"), [(1, 2), (10_000, 5)])
def test_quick_iterates_less_on_many_recordings(voices, monkeypatch, enough, iterations):
    monkeypatch.setattr("acoustic_plda.system.catalogue.embeddings._RECORDINGS_FOR_TWO_ITERATIONS", enough)
    auto, fixed = (
        acoustic_plda.train(voices / "train", config="quick", settings={"ubm.mixtures": 2} | own).scores(
            voices / "test"
        )
        for own in ({}, {"ivector.iterations": iterations})
    )
    np.testing.assert_allclose(auto, fixed, atol=1e-4)
