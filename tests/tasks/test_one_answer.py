"""Every way of asking gives one clip the same answer, and the same warnings."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
import soundfile
import soxr
from helpers import SMALL, aplda, column, summary, table, write_audio

import acoustic_plda
from acoustic_plda.corpora.manifest import LABEL_SEPARATOR, Manifest
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.corpora.synthetic_recordings import sound
from acoustic_plda.models.engine import SERIAL
from acoustic_plda.spans import Span
from acoustic_plda.tasks.detect import Detector, detect
from acoustic_plda.tasks.diarisation.clustering import SpeakerCount
from acoustic_plda.tasks.diarisation.naming import Roster
from acoustic_plda.tasks.diarisation.pipeline import Diariser, diarize
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Event, Tracks

pytestmark = pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")


def telephone(samples):
    return soxr.resample(soxr.resample(samples, RATE, 7000), 7000, RATE)


def raised_by(call, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = call(*arguments, **options)
    return result, [str(warning.message) for warning in caught]


def write_people(folder, voices, session, change=lambda samples: samples):
    for voice in voices:
        for clip in range(4):
            write_audio(f"{folder}/v{voice}/{clip}.wav", change(speak(voice, session, clip, 1.0)))
    return folder


@pytest.fixture(scope="module")
def speaker(voices, tmp_path_factory):
    path = tmp_path_factory.mktemp("one") / "model"
    aplda("train", "system", voices / "train", "-c", "speaker", *SMALL, "-o", path)
    return path


def assert_one_answer(path, clip, warning, **window):
    model, (samples, rate) = acoustic_plda.load(path), soundfile.read(clip)
    scored = summary("score", path, clip, "-o", "scores.csv")
    detected = summary(
        "detect", path, clip, *(f"--{name}={value}" for name, value in window.items()), "-o", "events.csv"
    )
    (row,), (event,) = table("scores.csv"), table("events.csv")
    (python_row,), of_table = raised_by(model.score_table, clip)
    (python_event,), of_detect = raised_by(model.detect, clip, **window)
    probabilities, of_array = raised_by(model.predict_proba, clip)
    stream = model.stream(rate, **window)
    (streamed,) = stream.feed(samples) + stream.close()
    answers = [row, event, python_row._asdict(), python_event._asdict(), streamed._asdict()]
    assert {(answer["predicted"], answer["warning"]) for answer in answers} == {(row["predicted"], warning)}
    np.testing.assert_allclose([float(answer["probability"]) for answer in answers], probabilities.max(), atol=1e-5)
    assert scored["warnings"] == detected["warnings"] == of_table == of_detect == of_array
    assert bool(of_array) == bool(warning) and probabilities.max() < 0.9999  # or any two would agree


@pytest.mark.parametrize(
    ("change", "warning"),
    [(np.asarray, ""), (lambda samples: np.clip(20 * samples, -0.9, 0.9), "clipped"), (telephone, "narrow band")],
    ids=["clean", "clipped", "telephone"],
)
def test_score_detect_and_python_agree_on_a_voice(speaker, change, warning):
    assert_one_answer(speaker, write_audio("clip.wav", change(speak(0, 2, 0, 1.0))), warning)


@pytest.mark.parametrize("command", ["score", "detect", "diarize"])
def test_every_command_warns_of_a_low_sample_rate(speaker, command):
    clip = write_audio("low.wav", speak(0, 2, 0, 1.0)[::2], 8000)
    assert "sampled as low as 8000 Hz" in summary(command, speaker, clip, "-o", "out.csv")["warnings"][0]


def test_score_detect_and_python_agree_on_a_sound(voices):
    aplda("train", "system", voices / "train", "-c", "scene", "-o", "model")
    assert_one_answer(
        "model", write_audio("clip.wav", np.clip(20 * speak(0, 2, 0, 1.0), -0.9, 0.9)), "clipped", window=1
    )


def test_the_shell_and_python_warn_alike_of_thresholds(speaker, voices):
    strangers = write_people("strangers", range(20, 26), 0)
    aplda("calibrate", speaker, voices / "test", "--strangers", strangers, "--far", 0.25, "-o", "strict")
    strict, callers = acoustic_plda.load("strict"), write_people("callers", range(10, 14), 0, telephone)
    rows, said = raised_by(strict.verify, callers)
    assert said == summary("verify", "strict", callers, "-o", "trials.csv")["warnings"]
    assert {row.accept for row in rows} == {None} and "accept is empty in 64 trials" in said[0]
    twin = write_people("twin", [0], 1)
    _, said = raised_by(strict.enroll, twin)
    assert said[-1] == summary("enroll", "strict", twin, "-o", "more")["warnings"][-1]
    assert "sounds like" in said[-1]


def test_diarize_names_a_fault_of_the_audio(speaker):
    signal = np.concatenate([speak(0, 2, 0, 4.0), np.zeros(2 * RATE), np.clip(20 * speak(0, 2, 1, 4.0), -0.9, 0.9)])
    aplda("diarize", speaker, write_audio("talk.wav", signal), "-o", "turns.csv")
    assert {(float(row["start"]) > 5) == (row["warning"] == "clipped") for row in table("turns.csv")} == {True}
    assert column("turns.csv", "warning")[-1] == "clipped"


def test_the_task_says_whether_detect_looks_for_speech(voices):
    write_audio("hiss.wav", np.pad(sound("hiss", 2, np.random.default_rng(0)), RATE))
    found = {}
    for task in ("speakers", "sounds"):
        aplda("train", "system", voices / "train", "-c", "quick", *SMALL, "--set", f"task={task}", "-o", "model")
        found[summary("inspect", "model")["task"]] = summary("detect", "model", "hiss.wav", "-o", "events.csv")[
            "events"
        ]
    assert found["speakers"] == 0 < found["sounds"]


def test_the_speech_detector_is_the_models_own(speaker):
    @dataclass(frozen=True)
    class SecondSecond:
        finds_overlap = False

        def find_speech(self, samples, rate):
            return [Span(1, 2)]

    scorer = Scorer.open(speaker, criteria=())
    scorer = replace(scorer, model=replace(scorer.model, speech_detector=SecondSecond()))
    rows = Manifest.of(["talk"], path=str(write_audio("talk.wav", speak(0, 2, 0, 4.0))))
    for timelines, _ in (
        detect(Detector.of(scorer), rows, {}, SERIAL),
        diarize(Diariser(scorer, SpeakerCount()), rows, {}, Roster(scorer, links=False), SERIAL),
    ):
        assert [span[:2] for span in next(timelines).spans] == [(0.8, 2.2)]


def test_each_class_has_a_track_of_its_own():
    tracks = Tracks()
    assert tracks.add([Event(0, 30, "rain", 1, 0.5), Event(2, 3, "dog", 1, 1)], until=30) == [Event(2, 3, "dog", 1, 1)]
    later = [Event(29, 31, "dog", 1, 1), Event(30, 40, "rain", 5, 0.9, "clipped")]
    assert tracks.add(later) == [Event(0, 40, "rain", 2, pytest.approx(0.6), "clipped"), later[0]]


def test_a_row_has_a_set_of_labels():
    rows = Manifest.of(list("abcd"), label=["dog", LABEL_SEPARATOR.join(["dog", "siren"]), "", "cat"])
    assert rows.has_label(["siren", "dog"]).tolist() == [[False, True], [True, True], [False, False], [False, False]]
