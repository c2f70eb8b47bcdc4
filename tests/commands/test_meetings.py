"""diarize with a segmenter, with transcripts, and across recordings. The people here are tones."""

import hashlib
import itertools
import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import soundfile
import srt
import webvtt
from helpers import aplda, column, refused, sets, summary, table, write_audio
from networks import TONES, tone_encoder, tone_segmenter, tones, voice_model

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.features.networks import hub_files
from acoustic_plda.features.networks.segmenter import Segmenter

TURNS = [(0, 1, 9), (1, 7, 16), (0, 17, 27), (1, 24, 34), (0, 35, 42)]


def meeting(path, turns=TURNS):
    return write_audio(path, tones(turns))


def turns_in(path):
    return [(row["predicted"], round(float(row["start"])), round(float(row["end"]))) for row in table(path)]


EXPECTED = [(f"speaker{who + 1}", start, end) for who, start, end in TURNS]


@pytest.fixture
def voices_model():
    aplda("import", "--encoder", voice_model(), "--segmenter", tone_segmenter(), "-o", "voices.model")
    meeting("meeting.wav")
    return "voices.model"


def test_two_people_can_speak_at_once(voices_model):
    found = summary("diarize", voices_model, "meeting.wav", "-o", "turns.csv")
    assert turns_in("turns.csv") == EXPECTED and set(column("turns.csv", "probability")) == {""}
    assert found["talk"]["meeting.wav"]["speaker1"] == {"seconds": pytest.approx(25, abs=0.2), "turns": 3}
    aplda("diarize", "voice.onnx", "meeting.wav", "--segmenter", "segmenter.onnx", "-o", "direct.csv")
    in_python = acoustic_plda.import_encoder("voice.onnx", segmenter="segmenter.onnx")
    assert [row.start for row in in_python.diarize("meeting.wav")] == column("direct.csv", "start", float)
    assert turns_in("direct.csv") == EXPECTED
    aplda("diarize", voices_model, "meeting.wav", "--segmenter", "none", "-o", "none.csv")
    assert column("none.csv", "end", float)[0] <= column("none.csv", "start", float)[1]


def test_a_segmenter_may_number_its_speakers_anew_in_each_window(voices_model, monkeypatch):
    """A real one does. Were its windows averaged as they come, each person would be two local speakers at once."""
    activity, n_calls = Segmenter.activity, itertools.count()
    monkeypatch.setattr(Segmenter, "activity", lambda *given: np.roll(activity(*given), next(n_calls), axis=1))
    aplda("diarize", voices_model, "meeting.wav", "--jobs", 1, "-o", "turns.csv")
    assert turns_in("turns.csv") == EXPECTED and next(n_calls) > 5


def test_a_short_utterance_is_one_speaker_and_two_people_in_7_s_are_two():
    aplda("import", "--encoder", tone_encoder(), "--segmenter", tone_segmenter(), "-o", "model")
    for seconds in (3.2, 3.7, 4.2, 5.1, 5.6):
        meeting(f"in/alone{seconds}.wav", [(0, 0, seconds)])
    meeting("in/two.wav", [(0, 0, 3.5), (1, 3.5, 7)])
    assert list(summary("diarize", "model", "in", "-o", "turns.csv")["speakers"].values()) == [1] * 5 + [2]


def test_given_speech_holds_with_a_segmenter(voices_model):
    Path("meeting.txt").write_text("2\t20\tspeech\n")
    aplda("diarize", voices_model, "meeting.wav", "--speech", "meeting.txt", "-o", "turns.csv")
    found = turns_in("turns.csv")
    assert (found[0], found[-1][::2]) == (("speaker1", 2, 9), ("speaker1", 20))


def test_the_segmenter_finds_the_speech_for_detect():
    for who, number in np.ndindex(2, 4):
        meeting(f"clips/tone{who}/{number}.wav", [(who, 0, 1 + number)])
    options = "--encoder", voice_model(), *sets("task=speakers")
    aplda("train", "system", "clips", *options, "--segmenter", tone_segmenter(), "-o", "with")
    aplda("train", "system", "clips", *options, "-o", "without")
    meeting("meeting.wav", [(0, 2, 6)])
    commands = [["with"], ["without", "--segmenter", "segmenter.onnx"], ["without"]]
    found = [aplda("detect", *own, "meeting.wav", "-o", "out.csv") and turns_in("out.csv") for own in commands]
    assert found[0] == found[1] == [("tone0", 2, 6)] != found[2]
    assert "is no segmenter" in refused("detect", "with", "meeting.wav", "--segmenter", "voice.onnx")


@pytest.fixture
def hub(monkeypatch):
    """Serves the two small networks as the pinned ones. Gives the list of what was fetched."""
    files, fetches = {}, []
    for name, path in [("VOICE_ENCODER", voice_model()), ("VOICE_SEGMENTER", tone_segmenter())]:
        pinned = getattr(hub_files, name)._replace(sha256=hashlib.sha256(Path(path).read_bytes()).hexdigest())
        monkeypatch.setattr(f"acoustic_plda.training.encoders.{name}", pinned)
        files[pinned.repository, pinned.name, pinned.revision] = path
    files["someone/networks", "onnx/voice.onnx", None] = "voice.onnx"

    def download(repository, name, *, revision, local_files_only=False):
        path = files.get((repository, name, revision))
        if path is None or not Path(path).exists() or (local_files_only and name not in fetches):
            raise FileNotFoundError("not there")
        fetches.extend([name] * (not local_files_only))
        return path

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    meeting("meeting.wav")
    return fetches


def test_with_no_model_voices_is_fetched_once_and_checked(hub):
    first, second = (aplda("diarize", "meeting.wav", "-o", "turns.csv").stderr for _ in range(2))
    assert "Apache" in first and "MIT" in first and "fetching" not in second and len(hub) == 2
    assert turns_in("turns.csv") == EXPECTED
    aplda("import", "--encoder", "someone/networks/onnx/voice.onnx", "-o", "model")
    voice_model(seed=1)
    assert "is not the csukuangfj/" in refused("import", "--encoder", "voices", "-o", "model")


def test_offline_the_error_names_the_files(hub):
    Path("voice.onnx").unlink()
    message = refused("diarize", "meeting.wav")
    assert hub_files.VOICE_ENCODER.name in message and "--segmenter model.onnx" in message
    assert "missing.model" in refused("diarize", "missing.model", "meeting.wav")
    assert "give the recordings" in refused("diarize", "segmenter.onnx", code=2)


def test_linked_people_keep_their_labels_from_night_to_night(voices_model):
    meeting("inbox/a.wav", [(0, 1, 9), (1, 10, 19)])
    command = "diarize", voices_model, "inbox", "--link"
    aplda(*command, "--incremental", "-o", "nightly.csv")
    meeting("inbox/b.wav", [(2, 1, 9), (0, 10, 19)])
    assert summary(*command, "--incremental", "-o", "nightly.csv")["inputs"] == 1
    aplda(*command, "-o", "once.csv")
    expected = ["person1", "person2", "person3", "person1"]
    assert column("nightly.csv", "predicted") == column("once.csv", "predicted") == expected


def test_samples_are_listened_to_renamed_and_enrolled(voices_model):
    aplda("import", "--encoder", tone_encoder(), "--segmenter", tone_segmenter(), "-o", voices_model)
    aplda("diarize", voices_model, "meeting.wav", "--samples", "samples", "-o", "turns.csv")
    assert sorted(path.name for path in Path("samples").iterdir()) == ["meeting-speaker1", "meeting-speaker2"]
    for path in Path("samples/meeting-speaker2").glob("*.wav"):
        spectrum = np.abs(np.fft.rfft(soundfile.read(path)[0], RATE))
        assert spectrum[TONES[0]] < spectrum[TONES[1]] / 100
    Path("people").mkdir()
    shutil.move("samples/meeting-speaker2", "people/chair")
    aplda("enroll", voices_model, "people", "-o", "named.model")
    aplda("diarize", "named.model", meeting("next.wav", [(2, 1, 9), (1, 10, 19)]), "-o", "next.csv")
    assert column("next.csv", "predicted") == ["speaker1", "chair"]


WORDS = [
    {"word": f" {word}", "start": start, "end": start + 1} for word, start in [("a<b", 14), ("no", 18), ("yes", 19)]
]
WHISPER = {
    "language": "en",
    "segments": [
        {"id": 0, "start": 2, "end": 5, "text": " Hello"},
        {"id": 1, "start": 14, "end": 20, "text": " a<b no yes", "words": WORDS},
    ],
}


def test_whispers_segments_are_split_between_speakers(voices_model):
    Path("said.json").write_text(json.dumps(WHISPER))
    for suffix in ("srt", "vtt", "json"):
        aplda("diarize", voices_model, "meeting.wav", "--transcript", "said.json", "-o", f"out.{suffix}")
    cues = [(cue.start.seconds, cue.content) for cue in srt.parse(Path("out.srt").read_text())]
    assert cues == [(2, "speaker1: Hello"), (14, "speaker2: a<b"), (18, "speaker1: no yes")]
    assert webvtt.read("out.vtt")[1].raw_text == "<v speaker2>a&lt;b"
    document = json.loads(Path("out.json").read_text())
    assert document["language"] == "en" and document["segments"][2]["words"][0]["speaker"] == "speaker1"
    command = "diarize", voices_model, "meeting.wav", "--transcript", "said.json", "-o"
    assert "is also an input" in refused(*command, "said.json") and ".srt" in refused(*command, "out.csv", code=2)


def test_a_folder_of_subtitles(voices_model):
    meeting("in/a.wav"), meeting("in/b.wav")
    Path("in/a.srt").write_text("1\r\n00:00:10,000 --> 00:00:12,500\r\nTwo\r\nlines\r\n", encoding="utf-8-sig")
    command = "diarize", voices_model, "in", "--transcript", "in", "-o", "out"
    assert "no transcript for b.wav" in refused(*command)
    Path("in/b.vtt").write_text("WEBVTT\n\n00:02.250 --> 00:03.000\nOne\n\n4.0 --> 5.0\nLost\n")
    assert "has 2 cues, and 1 can be read" in refused(*command)
    Path("in/b.vtt").write_text("WEBVTT\n\n00:02.250 --> 00:03.000\nOne\n")
    aplda(*command)
    assert "00:00:12,500\nspeaker2: Two\nlines" in Path("out/a.srt").read_text()
    assert "00:00:02.250 --> 00:00:03.000\n<v speaker1>One" in Path("out/b.vtt").read_text()
