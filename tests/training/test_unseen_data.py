"""Defaults on what training has not seen: strangers, new classes and a telephone line."""

import re

import numpy as np
import pytest
from helpers import aplda, clusters, write_vectors
from scipy import signal
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE, speak

pytestmark = pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")


def test_few_classes_of_a_good_embedding_give_the_cosine_whatever_the_enrolled_counts():
    vectors, labels = clusters(classes=20, each=12, size=64, spread=1)
    model = acoustic_plda.train(vectors[labels < 8], labels[labels < 8])
    is_enrolled = (labels >= 8) & (np.arange(len(labels)) % 12 <= labels - 8)  # from one vector to twelve
    model = model.enroll(vectors[is_enrolled], labels[is_enrolled], replace=True)
    means = [normalize(vectors[is_enrolled & (labels == int(name))]).mean(axis=0) for name in model.classes]
    tests, _ = clusters(classes=20, each=3, size=64, spread=1, seed=1)
    assert np.corrcoef(model.scores(tests).ravel(), cosine_similarity(tests, means).ravel())[0, 1] > 1 - 1e-6


def test_a_stranger_is_seldom_sure_until_a_threshold_answers_for_strangers():
    (vectors, labels), (tests, _) = (clusters(classes=40, size=10, spread=3, seed=seed) for seed in range(2))
    model = acoustic_plda.train(vectors[labels < 12], labels[labels < 12])
    chances = np.array([row.probability for row in model.score_table(tests)])
    factors = chances / model.predict_proba(tests).max(axis=1)
    assert 0.5 <= np.median(factors[labels >= 12]) < 0.6 and np.median(factors[labels < 12]) > 0.97
    assert (chances[labels >= 12] > 0.9).mean() < 0.03
    strict = model.calibrate(vectors[labels < 12], labels[labels < 12])
    chances = [row.probability for row in strict.score_table(tests)]
    np.testing.assert_allclose(chances, strict.predict_proba(tests).max(axis=1), atol=1e-6)


def test_voices_that_training_held_out_stand_for_real_strangers():
    known = [(voice, session, clip) for voice in range(9) for session in range(3) for clip in range(6)]
    clips = [speak(*which, 1.5) for which in known]
    labels, sessions = [voice for voice, *_ in known], [f"{voice} {session}" for voice, session, _ in known]
    model = acoustic_plda.train(clips, labels, "speaker", sessions=sessions, sample_rate=RATE)
    model = model.calibrate(clips, labels, sample_rate=RATE, far=0.2)
    strangers = [speak(voice, 0, clip, 1.5) for voice in range(20, 100) for clip in range(2)]
    rate = np.mean(model.predict(strangers, sample_rate=RATE) != "unknown")
    assert 0.02 < rate <= 0.2


def test_scene_tells_sounds_over_a_telephone_line():
    """Each class has a hum within the line's band. Above it, a hiss tells them apart far more clearly."""

    def clip(class_id, seed):
        random, times = np.random.default_rng([class_id, seed]), np.arange(RATE) / RATE
        hum = 0.01 * np.sin(2 * np.pi * (700 + 300 * class_id) * random.uniform(0.9, 1.1) * times)
        band = signal.butter(6, np.array([4500, 5200]) + 1000 * class_id, "bandpass", fs=RATE, output="sos")
        return hum + signal.sosfilt(band, random.normal(0, 0.2, RATE)) + random.normal(0, 0.01, RATE)

    labels = np.repeat([0, 1, 2], 15)
    model = acoustic_plda.train([clip(*pair) for pair in zip(labels, range(45), strict=True)], labels, sample_rate=RATE)
    calls = [signal.resample_poly(clip(label, 100 + seed), 1, 2) for seed, label in enumerate(labels)]
    assert np.mean(model.predict(calls, sample_rate=RATE // 2) == labels.astype(str)) > 0.9


def test_the_telephone_branch_has_no_say_on_wide_band_sounds():
    random = np.random.default_rng(0)
    clips = [np.diff(random.normal(0, 0.05, RATE), order) for order in range(3) for _ in range(8)]
    labels = np.repeat([0, 1, 2], 8)
    alone, with_branch = (
        acoustic_plda.train(clips, labels, sample_rate=RATE, settings=settings).scores(clips, sample_rate=RATE)
        for settings in ({"companions": "none"}, {"mfcc.low_hz": 0})
    )
    np.testing.assert_allclose(with_branch, alone, rtol=1e-3, atol=1e-3)
    assert acoustic_plda.train(clips, labels, sample_rate=RATE, settings={"mfcc.low_hz": 4000}).classes


def test_held_out_strangers_met_two_thirds_of_the_classes_and_so_fewer_of_them_may_pass():
    vectors, labels = clusters(classes=150, each=10, size=16, spread=1.5)
    aplda("train", "system", write_vectors("train.npz", vectors, labels), "-o", "model")
    said = aplda("calibrate", "model", "train.npz", "--far", 0.1, "-o", "strict").stdout
    n_passed, n_strangers = map(int, re.search(r"passed by (\d+) of (\d+)", said).groups())
    assert n_passed / n_strangers == pytest.approx(1 - 0.9 ** (2 / 3), abs=0.002)


def test_a_rate_that_so_few_strangers_cannot_fix_is_warned_of():
    vectors, labels = clusters(classes=8, each=200)
    aplda("train", "system", write_vectors("train.npz", vectors[labels < 5], labels[labels < 5]), "-o", "model")
    strangers = write_vectors("three.npz", vectors[labels >= 5], labels[labels >= 5])
    said = aplda("calibrate", "model", "train.npz", "--strangers", strangers, "--far", 0.02, "-o", "strict").stderr
    assert "3 sources are too few to fix a rate of 2%" in said


@pytest.mark.parametrize("rate", [1000, 2000])
def test_audio_at_the_rate_of_a_stethoscope_is_learned(rate):
    random, times = np.random.default_rng(0), np.arange(2 * rate) / rate
    labels = np.repeat([0, 1], 12)
    clips = [
        0.1 * np.sin(2 * np.pi * (80 + 200 * label) * times) + random.normal(0, 0.02, len(times)) for label in labels
    ]
    model = acoustic_plda.train(clips[::2], labels[::2], "scene", sample_rate=rate)
    assert model.predict(clips[1::2], sample_rate=rate).tolist() == labels[1::2].astype(str).tolist()
    normal = acoustic_plda.train_normal(clips[:12], sample_rate=rate)
    assert set(normal.predict(clips[12:], sample_rate=rate)) == {"unusual"}
