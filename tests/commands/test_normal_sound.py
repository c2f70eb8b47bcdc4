"""A model of normal sound on data that differs from its training: brief faults, other days, harmless sounds."""

import numpy as np
import pytest
from helpers import aplda, refused, summary, write_audio

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.corpora.synthetic_recordings import machine

pytestmark = pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")


def flagged(model, clips):
    return np.mean(model.predict(clips, sample_rate=RATE) == "unusual")


def valve(seed, hz):
    """Three clicks of 8 ms in a noise whose level and colour change from clip to clip."""
    random = np.random.default_rng(seed)
    noise = np.convolve(
        random.normal(0, 0.01 * random.uniform(0.5, 2), 4 * RATE), [1, *random.normal(0, 0.5, 4)], "same"
    )
    click = 0.5 * np.hanning(128) * np.sin(2 * np.pi * hz * np.arange(128) / RATE)
    for start in random.integers(0, 3 * RATE, 3):
        noise[start : start + 128] += click
    return noise


def test_a_fault_in_brief_clicks_is_found_and_named():
    model = acoustic_plda.train_normal([valve(seed, 3000) for seed in range(40)], sample_rate=RATE)
    rows = model.score_table([valve(seed, 3400) for seed in range(100, 120)], sample_rate=RATE)
    assert np.mean([row.predicted == "unusual" for row in rows]) > 0.8
    assert any("its loudest moments" in row.warning or "its sudden sounds" in row.warning for row in rows)
    assert flagged(model, [valve(seed, 3000) for seed in range(200, 240)]) <= 0.15


def test_talk_that_recurs_is_normal():
    def with_talk(seed):
        return machine(2, seed) + speak(seed % 7, 0, seed, 2.0)[: 2 * RATE]

    clips = [with_talk(seed) if seed % 5 == 0 else machine(2, seed) for seed in range(100)]
    model = acoustic_plda.train_normal(clips, sample_rate=RATE)
    assert flagged(model, [with_talk(seed) for seed in range(200, 240)]) < 0.4


def test_runs_of_files_that_differ_raise_the_threshold_unless_they_are_known_sessions():
    random = np.random.default_rng(0)
    vectors = np.vstack([random.normal(0, spread, (40, 8)) for spread in (1, 1.1, 1.4, 1, 1.6)])
    np.savez("days.npz", vectors=vectors, sessions=np.repeat(list("abcde"), 40))
    np.savez("files.npz", vectors=vectors, ids=[f"{row:03d}" for row in range(200)])
    by_days, by_files = (summary("train", "normal", f"{name}.npz", "-o", name) for name in ("days", "files"))
    assert "need audio" in refused("train", "normal", "days.npz", "--alerts-per-day", 9, "-o", "none", code=2)
    assert by_files["threshold"] > by_days["threshold"] + 0.3


def test_alerts_are_set_by_the_day():
    for number in range(4):
        write_audio(f"healthy/{number}.wav", machine(60, number))
    write_audio("day/healthy.wav", machine(360, 9))
    write_audio("fault/whine.wav", np.concatenate([machine(20, 10), machine(10, 11, whine=True)]))
    said = aplda("train", "normal", "healthy", "-o", "model").stdout
    assert "about 1 false alert a day" in said and "from 4.0 minutes of audio; it takes 24 hours" in said
    assert [summary("detect", "model", name, "-o", f"{name}.csv")["events"] for name in ("day", "fault")] == [0, 1]

    said = aplda("train", "normal", "healthy", "--alerts-per-day", 30_000, "-o", "eager").stdout
    assert "extrapolated" not in said and summary("detect", "eager", "day", "-o", "many.csv")["events"] >= 3
    assert "above 0" in refused("train", "normal", "healthy", "--alerts-per-day", 0, "-o", "none", code=2)
