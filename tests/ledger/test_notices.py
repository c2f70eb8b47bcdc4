"""Under --quiet, what needs somebody prints one line, once, and routine prints nothing."""

import itertools
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import soxr
from helpers import aplda, column, write_audio
from scipy.stats import binom

from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.ledger.notices import _chance_of_at_least

DAY = 86400


@pytest.fixture(scope="module")
def calibrated(model, voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    for voice, clip in np.ndindex(20, 2):
        write_audio(folder / f"strangers/{voice}-{clip}.wav", speak(10 + voice, 2, clip, 1.0))
    aplda("calibrate", model, voices / "test", "--strangers", folder / "strangers", "-o", folder / "model")
    return folder / "model"


@pytest.fixture
def night(calibrated, monkeypatch):
    """Moves the clock on, delivers some clips, and gives the lines that cron would mail."""
    clock, serials = [time.time()], itertools.count()
    monkeypatch.setattr(time, "time", lambda: clock[0])
    os.mkdir("inbox")

    def night(*clips, command="score", model=calibrated, days=1.0, code=0, folder="inbox"):
        clock[0] += days * DAY
        for clip in clips:
            write_audio(f"{folder}/{next(serials)}.wav", clip)
        return aplda(
            command, model, "inbox", "-o", "out.csv", "--incremental", "--quiet", code=code
        ).output.splitlines()

    return night


_SERIALS = itertools.count()


def known(count=3):
    """Clips that the model was calibrated on, each with its own faint noise."""
    noises = (np.random.default_rng(next(_SERIALS)).normal(0, 1e-4, RATE) for _ in range(count))
    return [speak(voice % 4, 0, 0, 1.0) + noise for voice, noise in enumerate(noises)]


def narrow(clips):
    return [soxr.resample(soxr.resample(clip, RATE, 8000), 8000, RATE) for clip in clips]


def strangers(count):
    return [speak(10 + next(_SERIALS) % 20, 2, 0, 1.0) for _ in range(count)]


def test_a_narrow_band_is_told_as_it_sets_in(night):
    assert night(*known(20), command="detect") == night(*known(2), *narrow(known(1)), command="detect") == []
    for _ in range(2):
        (line,) = night(*narrow(known(4)), command="detect")
        assert "4 of 4 new recordings are narrow-band" in line
        assert night(*narrow(known()), command="detect") == night(*known(20), command="detect") == []


def test_a_line_that_was_always_narrow_is_routine(night):
    assert [night(*narrow(known())) for _ in range(3)] == [[]] * 3


def test_mostly_unknown_answers_are_told_once(night):
    assert night(*known(8)) == night(*known(), *strangers(1)) == night(*strangers(1)) == []
    (line,) = night(*strangers(4))
    n_earlier = column("out.csv", "status").count("unknown") - 5
    assert f"5 of 5 new recordings are unknown, against {n_earlier} of 12 before" in line
    assert night(*strangers(4)) == []


def test_a_new_model_is_told_once_even_with_nothing_to_redo(night, model):
    night(*known())
    for path in Path("inbox").iterdir():
        path.unlink()
    (line,) = night(model=model)
    assert "the model or the options have changed" in line and night(*known(), model=model) == []


def test_deliveries_that_stop_are_told_once(night):
    assert [night(*known(1)) for _ in range(3)] + [night() for _ in range(3)] == [[]] * 6
    for _ in range(2):  # and one outage does not excuse the next
        (line,) = night()
        assert "nothing has arrived for 4 days" in line
        assert [night(), night(), night(*known(1)), night(*known(1)), night(), night(), night()] == [[]] * 7


def test_weekends_and_runs_by_hand_are_routine(night):
    assert [night(*known(1), days=1e-5) for _ in range(3)] + [night(days=1e-4) for _ in range(5)] == [[]] * 8
    assert [night(*known(day % 7 < 5)) for day in range(7, 21)][7:] == [[]] * 7


def test_each_dead_recorder_is_told_once(night):
    def dying():
        return np.append(known(1)[0], np.zeros(40 * RATE))

    (line,) = night(dying(), command="detect", folder="inbox/pond")
    assert "digital silence: pond/0.wav from 1 to 41 s" in line
    assert night(dying(), command="detect", folder="inbox/pond") == []
    assert len(night(dying(), command="detect", folder="inbox/wood")) == 1
    assert night(*known(), command="detect", folder="inbox/pond") == []
    assert len(night(dying(), command="detect", folder="inbox/pond")) == 1


@pytest.mark.parametrize("command", ["score", "detect", "extract"])
def test_a_file_on_its_way_waits_and_one_that_has_stopped_is_reported(model, command):
    whole = write_audio("inbox/a.wav").read_bytes()
    words = [command, "mfcc" if command == "extract" else model, "inbox", "-o", "out", "--incremental", "--quiet"]
    for n_bytes in (0, 30, 9000):
        Path("inbox/a.wav").write_bytes(whole[:n_bytes])
        assert aplda(*words, "--strict").output == ""
    assert "cut short" in aplda(*words, code=3).stderr and aplda(*words).output == ""
    Path("inbox/a.wav").unlink()
    Path("inbox/b.wav").write_bytes(whole)
    assert aplda(*words).output == "" and (command == "extract" or set(column("out", "id")) == {"b.wav"})


def test_a_disk_that_has_gone_is_no_empty_inbox(night, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "is_mount", lambda path: path.name in ("inbox", ""))
        night(*known())
        shutil.rmtree("inbox"), os.mkdir("inbox")
        assert night() == []
    assert "no longer mounted" in night(code=1)[0]


@pytest.mark.parametrize(("count", "total", "share"), [(3, 4, 0.1), (700, 1000, 0.68), (2, 2, 0), (1, 1, 1)])
def test_the_binomial_tail(count, total, share):
    assert _chance_of_at_least(count, total, share) == pytest.approx(binom.sf(count - 1, total, share))
