import json
import math
import re
import signal
import subprocess

import numpy as np
import pytest
import soundfile
from helpers import start
from networks import TONES, tone_encoder, tone_segmenter, tones, voice_model
from typer.testing import CliRunner

import acoustic_plda
from acoustic_plda.cli.app import app
from acoustic_plda.commands.listen import _Backlog
from acoustic_plda.corpora.annotations import read_annotations
from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.corpora.synthetic_recordings import soundscape


@pytest.fixture(scope="module")
def pond(tmp_path_factory, frog_model):
    folder = tmp_path_factory.mktemp("pond")
    (folder / "model").symlink_to(frog_model)
    soundscape(folder / "new.wav", 2, count=4)
    return folder


def arrivals(stream, samples):
    """Each row, with the seconds that had been fed when it came."""
    starts = range(0, len(samples), RATE // 50)
    rows = [
        (row, (start + RATE // 50) / RATE) for start in starts for row in stream.feed(samples[start:][: RATE // 50])
    ]
    return rows + [(row, len(samples) / RATE) for row in stream.close()]


@pytest.mark.parametrize("latency", [0.5, 2])
def test_starts_and_ends_come_within_the_latency(pond, latency):
    rows = arrivals(
        acoustic_plda.load(pond / "model").stream(RATE, latency=latency), soundfile.read(pond / "new.wav")[0]
    )
    truth = read_annotations(pond / "new.txt").items
    assert [(row.predicted, math.isnan(row.end)) for row, _ in rows] == [
        (one.label, begins) for one in truth for begins in (True, False)
    ]
    times = [time for one in truth for time in (one.start, one.end)]
    assert all(0 < came - time <= latency + 0.1 for (_, came), time in zip(rows, times, strict=True))


def test_strangers_keep_their_numbers():
    times, samples = np.arange(6 * RATE) / RATE, []
    for who in (0, 1, 0, 1):
        samples += [0.05 * np.sin(2 * np.pi * TONES[who] * times), np.zeros(RATE)]
    samples = np.concatenate(samples) + np.random.default_rng(0).normal(0, 1e-3, 28 * RATE)
    stream = acoustic_plda.import_encoder(voice_model(), segmenter=tone_segmenter()).stream(RATE, latency=2)
    ended = [(row, came) for row, came in arrivals(stream, samples) if not math.isnan(row.end)]
    names = [row.predicted for row, _ in ended if abs(row.end % 7 - 6) < 0.1]  # as each turn ends
    assert len(names) == 4 and names[:2] == names[2:] and len(set(names)) == 2
    assert all(came - row.end < 2.05 for row, came in ended)


def test_somebody_who_has_long_been_silent_keeps_their_number(monkeypatch):
    monkeypatch.setattr("acoustic_plda.tasks.diarisation.live._RECENT_WINDOWS", 12)  # so that 30 s is long
    turns = [(0, 1, 8), (1, 9, 39), (0, 40, 46)]
    stream = acoustic_plda.import_encoder(tone_encoder(), segmenter=tone_segmenter()).stream(RATE, latency=2)
    ended = [row for row, _ in arrivals(stream, tones(turns)) if not math.isnan(row.end)]
    first, other, again = (next(row.predicted for row in ended if abs(row.end - end) < 0.2) for *_, end in turns)
    assert first == again != other


def listened(content, *arguments):
    return CliRunner().invoke(app, ["listen", *map(str, arguments)], input=content, catch_exceptions=False)


def test_wav_and_bare_pcm_give_the_same_lines(pond):
    content = (pond / "new.wav").read_bytes()
    lines = listened(content[:40] + bytes(4) + content[44:], pond / "model").stdout  # as from a pipe, with no size
    assert [json.loads(line)["end"] is None for line in lines.splitlines()] == [True, False] * 4
    assert listened(content[44:], pond / "model", "--rate", RATE).stdout == lines
    assert listened(content, pond / "model", "--latency", 0.5).stdout != lines
    assert (
        "give --rate" in listened(content[44:], pond / "model").stderr
        and "is empty" in listened(b"", pond / "model").stderr
    )


def test_sigterm_ends_the_open_event(pond):
    samples, (first, *_) = soundfile.read(pond / "new.wav", dtype="int16")[0], read_annotations(pond / "new.txt").items
    run = start("listen", pond / "model", "--rate", RATE, "--latency", 0.5, stdin=subprocess.PIPE)
    run.stdin.buffer.write(samples[: round((first.start + 0.9) * RATE)].tobytes())
    run.stdin.flush()
    assert json.loads(run.stdout.readline())["end"] is None
    run.send_signal(signal.SIGTERM)
    assert json.loads(run.stdout.readline())["end"] > first.start and run.wait() == 143
    run.communicate()


def test_what_cannot_keep_up_is_named(caplog):
    for spent, cause in [((0.1, 0.1), ""), ((2, 0), "the CPU"), ((0.1, 2), "reads the output")]:
        backlog = _Backlog(latency=2)
        for _ in range(5):
            backlog.add(1, *spent)
        assert cause in caplog.text and bool(cause) == bool(caplog.text)


def test_a_dead_microphone_is_told_once_for_each_stretch(pond):
    noise = np.random.default_rng(0).normal(0, 300, 3 * RATE)
    content = np.concatenate([noise, np.zeros(40 * RATE), noise, np.zeros(RATE), noise, np.zeros(6 * RATE)])
    told = listened(content.astype("<i2").tobytes(), pond / "model", "--rate", RATE, "--quiet").stderr
    assert re.findall(r"digital silence from (\d+) s", told) == ["3", "50"]


def test_a_consumer_that_has_gone_is_told_of_before_any_event(pond):
    run = start("listen", pond / "model", "--rate", RATE, "--quiet", stdin=subprocess.PIPE)
    run.stdout.close()
    run.stdin.buffer.write(np.random.default_rng(0).normal(0, 300, RATE).astype("<i2").tobytes())
    run.stdin.flush()
    assert run.wait(60) == 1
    assert re.fullmatch(r"error: the program that reads the output has closed it.*\n", run.stderr.read())
    run.stdin.close()
