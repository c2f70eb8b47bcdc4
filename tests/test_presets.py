"""Pooled statistics, augmentation, fusion, and what is learned from held-out data."""

import shutil

import numpy as np
import pytest
import scipy.stats
from helpers import aplda, clusters, column, summary, write_audio, write_list, write_vectors

import acoustic_plda
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.frontend import spool
from acoustic_plda.frontend.augment import Augmentation
from acoustic_plda.frontend.mfcc import silence_level
from acoustic_plda.frontend.pooled import Pooled
from acoustic_plda.pipeline import validation
from acoustic_plda.pipeline.folds import training_folds


@pytest.mark.parametrize("length", [300, 2500])
def test_pooled_statistics_are_the_moments_and_ignore_digital_silence(length):
    frames = np.random.default_rng(0).gamma(2, size=(length, 24)).astype(np.float32)
    padding = np.full((50, 24), silence_level(40) - 1, np.float32)
    plain, padded = Pooled(24, 40, False).apply([frames, np.vstack([frames, padding])])
    np.testing.assert_allclose(plain[:20], frames.mean(axis=0)[:20], rtol=1e-4)
    np.testing.assert_allclose(plain[20:40], np.log(frames.std(axis=0)[:20] + 0.01), atol=1e-4)
    gaps = np.diff(np.percentile(frames[:, 0], [5, 25, 50, 75, 95, 100]))
    np.testing.assert_allclose(
        plain[80:86], [*np.log(gaps + 0.01), np.arcsinh(scipy.stats.skew(frames[:, 0]))], atol=0.01
    )
    np.testing.assert_allclose(padded[:40], plain[:40], atol=1e-4)


def test_modulation_is_found_in_its_octave():
    for octave, hz in [(4, 4.5), (6, 18)]:
        frames = np.zeros((500, 8), np.float32)
        frames[:, 0] = np.sin(2 * np.pi * hz * np.arange(500) / 100)
        assert Pooled(8, 8, False).apply([frames])[0][41:49].argmax() == octave


def test_augmentation_is_seeded_and_adds_the_noise_asked_for():
    signal = np.sin(np.arange(32000, dtype=np.float32) * 0.3)[None]

    def corrupted(snr, seed=0, name="a"):
        return Augmentation(1, 4, snr, snr, seed).corrupter(name, RATE)(signal)

    assert (corrupted(20) == corrupted(20)).all()
    assert not np.allclose(corrupted(20), corrupted(20, seed=1)) and not np.allclose(
        corrupted(20), corrupted(20, name="b")
    )
    assert 20 * np.log10(corrupted(100).std() / (corrupted(20) - corrupted(100)).std()) == pytest.approx(20, abs=1)


@pytest.mark.parametrize("preset", ["speaker", "scene", None])
def test_three_classes_of_five_clips(voices, preset):
    for voice in ("voice01", "voice02", "voice03"):
        shutil.copytree(voices / "train" / voice / "session1", f"train/{voice}", ignore=lambda *_: ["06.wav"])
        shutil.copytree(voices / "test" / voice, f"test/{voice}")
    trained = aplda("train", "system", "train", *(["-c", preset] if preset else []), "-o", "model")
    assert "the estimate is optimistic: no sessions are given" in trained.stdout
    assert ("using the preset general" in trained.stderr) == (preset is None)
    assert summary("score", "model", "test", "--top", 3, "-o", "scores.csv")["accuracy"]["OrdinCond"] > 60
    chances = np.reshape(column("scores.csv", "probability", float), (-1, 3))
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    assert chances[:, 0].mean() < 0.99
    # Training enrols no augmented copy, so enrolling the same clips afresh changes nothing.
    aplda("enroll", "model", "train", "--replace", "-o", "again")
    np.testing.assert_allclose(
        *(acoustic_plda.load(name).scores("test") for name in ("model", "again")), atol=0.01, rtol=1e-3
    )


@pytest.mark.parametrize(("preset", "stage"), [("scene", "pooled"), ("speaker", "ivectors")])
def test_stages_one_at_a_time_equal_the_preset(voices, preset, stage):
    aplda("train", "system", voices / "train", "-c", preset, "-o", "system")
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


@pytest.mark.parametrize("iterations", [3, 50])
def test_shrinkage_holds_up_with_few_vectors_in_many_dimensions(iterations):
    write_vectors("train.npz", *clusters(classes=10, each=8, size=70, spread=0.7))
    write_vectors("test.npz", *clusters(classes=10, each=30, size=70, spread=0.7, seed=1))

    def accuracy(shrinkage, iterations):
        settings = "--set", f"plda.shrinkage={shrinkage}", "--set", f"plda.iterations={iterations}"
        aplda("train", "plda", "train.npz", *settings, "-o", "model")
        return summary("score", "model", "test.npz", "-o", "scores.csv")["accuracy"]["OrdinCond"]

    assert accuracy("auto", iterations) > 95 > 80 > accuracy(0, 50)


def test_the_estimate_and_the_probabilities_hold_on_new_sessions():
    def draw(seed):
        vectors, labels = clusters(classes=20, each=120, size=10, spread=1.2, seed=seed)
        sessions = np.arange(len(labels)) // 10
        return vectors + np.random.default_rng(seed + 9).normal(size=(240, 10))[sessions], labels, sessions

    vectors, labels, sessions = draw(0)
    write_vectors("test.npz", *draw(1)[:2])
    trained = aplda("train", "system", write_vectors("train.npz", vectors, labels, sessions=sessions), "-o", "model")
    assert "preset vectors" in trained.stderr and "most confused: c" in trained.stdout
    estimate = summary("inspect", "model")["estimate"]
    aplda("score", "model", "test.npz", "-o", "scores.csv")
    measured = summary("evaluate", "scores.csv")
    assert (estimate["held_out"], estimate["optimistic"]) == ("sessions", None)
    assert estimate["accuracy"] == pytest.approx(measured["accuracy"], abs=6) and measured["accuracy"] < 85
    assert measured["calibration_error"] < 6


@pytest.mark.parametrize("on_a_sphere", [True, False])
def test_length_normalisation_centres_unless_the_lengths_are_equal(on_a_sphere):
    vectors, labels = clusters()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) if on_a_sphere else 1
    aplda("train", "system", write_vectors("train.npz", vectors, labels), "-o", "model")
    centred = vectors - (0 if on_a_sphere else vectors.mean(axis=0))
    expected = np.sqrt(6) * centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(acoustic_plda.load("model").transform(vectors), expected)


def test_probabilities_hold_with_fewer_vectors_than_dimensions():
    write_vectors("train.npz", *clusters(classes=10, each=16, size=200, spread=0.3))
    write_vectors("test.npz", *clusters(classes=10, each=100, size=200, spread=0.3, seed=1))
    aplda(
        "train",
        "system",
        "train.npz",
        "--set",
        "projections=wccn,length_norm",
        "--set",
        "wccn.shrinkage=0.3",
        "-o",
        "model",
    )
    aplda("score", "model", "test.npz", "-o", "scores.csv")
    assert summary("evaluate", "scores.csv")["calibration_error"] < 12


def test_large_data_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(validation, "MAX_CLASSES", 4)
    monkeypatch.setattr(validation, "MAX_ROWS", 24)
    estimate = summary("train", "system", write_vectors("train.npz", *clusters(classes=9)), "-o", "model")["estimate"]
    assert estimate["tested"] == 24 and "only 4 of the 9 classes" in estimate["optimistic"]


@pytest.mark.parametrize(
    ("columns", "kind", "caveat", "untested"),
    [
        ({"session": list("112211221122")}, "sessions", "", 0),
        ({"session": list("112211221111")}, "sessions", "1 of 3 classes have one session", 4),
        ({"session": list("112211111111")}, "files", "2 of 3 classes have one session", 0),
        ({"fold": list("112211221122")}, "folds", "no sessions are given", 0),
    ],
)
def test_what_is_held_out(columns, kind, caveat, untested):
    folds, *said = training_folds(Manifest.of(list("abcdefghijkl"), label=list("xxxxyyyyzzzz"), **columns), 3)
    assert said[0] == kind and said[1].startswith(caveat) and bool(said[1]) == bool(caveat)
    assert (folds < 0).sum() == untested and folds[0] == folds[1] != folds[2] == folds[3]


def test_a_recording_that_spills_to_disk_scores_the_same(voices, monkeypatch):
    aplda("train", "system", voices / "train", "-o", "model")
    noise = np.random.default_rng(0).normal(0, 0.1, 170 * RATE)
    write_list("list.csv", "path", [[write_audio("long.wav", noise)]])
    held = acoustic_plda.load("model").scores("list.csv")
    monkeypatch.setattr(spool, "MAX_HELD_BYTES", 2**21)
    np.testing.assert_allclose(acoustic_plda.load("model").scores("list.csv"), held, rtol=1e-5)
