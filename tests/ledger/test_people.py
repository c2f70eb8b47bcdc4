"""Linked people and their samples, from night to night. The people here are tones."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, column, table, write_audio
from networks import TONES, tone_encoder, tone_segmenter, tones

from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.spans import Span
from acoustic_plda.tasks.diarisation import naming
from acoustic_plda.tasks.diarisation.embedding import EmbeddedWindows
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.turns import SpeechWindow


def meeting(name, first, second):
    return write_audio(f"inbox/{name}.wav", tones([(first, 1, 9), (second, 10, 19)], seed=ord(name)))


def make_model(seed=0):
    aplda("import", "--encoder", tone_encoder(seed=seed), "--segmenter", tone_segmenter(), "-o", "model", "--force")


def enrol(who, name):
    for clip in range(3):
        write_audio(f"people/{name}/{clip}.wav", tones([(who, 0, 3)], clip)[: 3 * RATE])
    aplda("enroll", "model", "people", "-o", "model", "--force")


def night(output="turns.csv"):
    aplda("diarize", "model", "inbox", "--link", "--incremental", "--samples", "samples", "-o", output)
    return column(output, "predicted")


def voices_by_folder(root):
    def voice_in(path):
        return int(np.abs(np.fft.rfft(soundfile.read(path)[0], RATE))[list(TONES)].argmax())

    return {folder.name: {voice_in(path) for path in folder.glob("*.wav")} for folder in Path(root).iterdir()}


@pytest.fixture(autouse=True)
def first_night(in_scratch_folder):
    make_model()
    meeting("a", 0, 1)
    assert night() == ["person1", "person2"]


def test_an_enrolled_name_replaces_the_label_where_the_audio_is_gone():
    os.remove("inbox/a.wav")
    os.renames("samples/person1", "people/anna")
    aplda("enroll", "model", "people", "-o", "model", "--force")
    meeting("b", 2, 0), meeting("c", 1, 2)
    assert night() == ["anna", "person2", "person3", "anna", "person2", "person3"]
    assert [(row["predicted"], row["reason"]) for row in table("turns.replaced.csv")] == [
        ("person1", "person1 is now called anna")
    ]
    assert voices_by_folder("samples") == {"person2": {1}, "person3": {2}}


@pytest.mark.parametrize(("who", "expected"), [(0, "person1"), (2, "person3")])
def test_a_class_that_is_called_like_a_label_is_one_voice(who, expected):
    os.remove("inbox/a.wav")
    enrol(who, "person1")
    meeting("b", who, 1)
    assert night() == [expected, "person2", "person1", "person2"]


def test_labels_keep_their_voices_under_another_embedding():
    meeting("b", 2, 1)
    night()
    os.remove("inbox/a.wav")
    make_model(seed=1)
    enrol(1, "ben")
    meeting("0", 0, 2)
    assert night() == ["person4", "person3", "person1", "ben", "person3", "ben"]


def test_a_table_takes_its_people_along_and_never_reuses_a_label_without_them():
    os.mkdir("elsewhere")
    for name in ("turns.csv", ".turns.csv.aplda-ledger"):
        shutil.move(name, "elsewhere")
    os.remove("inbox/a.wav")
    meeting("b", 2, 1)
    assert night("elsewhere/turns.csv") == ["person1", "person2", "person3", "person2"]
    os.remove("elsewhere/.turns.csv.aplda-ledger")
    assert night("elsewhere/turns.csv") == ["person1", "person2", "person4", "person5"]


@pytest.mark.parametrize(("option", "stem"), [([], "a-speaker"), (["--link"], "person")])
def test_one_folder_of_samples_is_one_voice(option, stem):
    command = "diarize", "model", "inbox", *option, "--samples", "clips", "-o", "once.csv"
    aplda(*command), aplda(*command)
    assert not Path("clips.replaced").exists()
    write_audio("inbox/a.wav", tones([(2, 2, 11), (0, 12, 20)]))
    aplda(*command)
    assert voices_by_folder("clips") == {f"{stem}1": {2}, f"{stem}2": {0}}
    assert voices_by_folder("clips.replaced") == {f"{stem}1": {0}, f"{stem}2": {1}}


def test_linking_scores_a_few_of_many_people_and_finds_each_again(monkeypatch):
    sizes, margins = [], naming.margins_of_speaker
    monkeypatch.setattr(
        naming, "margins_of_speaker", lambda s, *a: sizes.append(len(s.model.classes)) or margins(s, *a)
    )
    roster, random = naming.Roster(Scorer.open(Path("model"), ()), links=True), np.random.default_rng(0)
    windows = [SpeechWindow([Span(n, n + 1)], 1.5, 1.0, 0.5) for n in range(8)]

    def name_of(voice):
        vectors = (voice + random.normal(0, 0.1, (8, 96))).astype(np.float32)
        return roster.names(EmbeddedWindows(windows, vectors, [""] * 8), np.zeros(8, int))[0]

    voices = random.normal(size=(100, 96))
    assert [name_of(voice) for voice in [*voices, *voices]] == [f"person{n + 1}" for n in range(100)] * 2
    assert max(sizes) == 12


def test_renaming_an_enrolled_person_reaches_rows_whose_audio_is_gone():
    enrol(0, "anna")
    shutil.rmtree("people")
    enrol(1, "bo, jr")
    assert night() == ["anna", "bo, jr"]
    os.remove("inbox/a.wav")
    aplda("enroll", "model", "--rename", "anna=bo, jr", "--rename", "bo, jr=cy", "-o", "model", "--force")
    meeting("b", 0, 1)
    assert night() == ["bo, jr", "cy", "bo, jr", "cy"]


def test_the_label_of_the_newest_person_stays_used_once_that_person_is_enrolled():
    os.remove("inbox/a.wav")
    enrol(1, "ben")
    night()
    meeting("b", 2, 0)
    assert night() == ["person1", "ben", "person3", "person1"]
