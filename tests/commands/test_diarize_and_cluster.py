import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from helpers import aplda, clusters, column, refused, sets, summary, table, write_audio, write_vectors
from networks import tones_in_noise
from sklearn.metrics import adjusted_rand_score

import acoustic_plda
from acoustic_plda.audio.chunks import Chunker
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.corpora.synthetic_recordings import conversation
from acoustic_plda.features.speech_detection import VoicingDetector
from acoustic_plda.spans import Span, within
from acoustic_plda.store.kaldi_objects import plda_bytes


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """The model knows the voices 1 to 12. In the meeting, 2 and 4 talk with a stranger."""
    folder = tmp_path_factory.mktemp("talk")
    for voice in range(12):
        for session in (0, 1, 3, 4, 5):
            write_audio(folder / f"train/voice{voice + 1:02}/{voice}-{session}/a.wav", speak(voice, session, 0, 2.0))
    aplda("train", "system", folder / "train", "-c", "speaker", *sets("ubm.mixtures=8"), "-o", folder / "model")
    conversation(folder / "meeting.wav", [1, 3, 20])
    return folder


def test_from_a_meeting_to_an_rttm(talk):
    found = summary("diarize", talk / "model", talk / "meeting.wav", "-o", "turns.rttm")
    assert list(found["speakers"].values()) == [3]
    assert summary("evaluate", "turns.rttm", "--reference", talk / "meeting.rttm")["der"] < 2
    names = [line.split()[7] for line in Path("turns.rttm").read_text().splitlines()]
    assert names[:3] == ["voice02", "voice04", "speaker1"]


@pytest.mark.parametrize(("asked", "count"), [("1", 1), ("2", 2), ("5", 5), ("2-6", 3), ("4-6", 4)])
def test_the_number_of_speakers_can_be_given(talk, asked, count):
    aplda("diarize", talk / "model", talk / "meeting.wav", "--speakers", asked, "-o", "turns.csv")
    assert len(set(column("turns.csv", "predicted"))) == count


def test_given_speech_is_kept_to(talk):
    aplda("diarize", talk / "model", talk / "meeting.wav", "--speech", talk / "meeting.rttm", "-o", "turns.csv")
    found = summary("evaluate", "turns.csv", "--reference", talk, "--collar", 0)
    assert found["der"] < 0.1
    Path("other.rttm").write_text("SPEAKER other 1 0 1 <NA> <NA> a <NA> <NA>\n")
    assert "no speech for" in refused("diarize", talk / "model", talk / "meeting.wav", "--speech", "other.rttm")
    assert "such as 2-5" in refused("diarize", talk / "model", talk / "meeting.wav", "--speakers", "5-2", code=2)


def test_one_speaker_and_none(talk):
    conversation("alone.wav", [20])
    write_audio("noise.wav", np.random.default_rng(0).normal(0, 0.1, 9 * RATE) * np.repeat([1, 0.01, 1], 3 * RATE))
    write_audio("word.wav", np.pad(speak(0, 0, 0, 0.6), RATE))
    found = summary("diarize", talk / "model", "alone.wav", "noise.wav", "word.wav", "-o", "turns.csv")
    assert found["speakers"] == {"alone.wav": 1, "noise.wav": 0, "word.wav": 1} and "no speech" in found["warnings"][0]


def test_detect_names_the_turns_of_enrolled_speakers(talk):
    conversation("known.wav", [1, 3, 6])
    aplda("detect", talk / "model", "known.wav", "-o", "turns.csv")
    assert summary("evaluate", "turns.csv", "--reference", "known.rttm")["identification_error"] < 5


def test_a_hum_and_a_burst_are_no_speech_but_unbroken_talk_is():
    times, random = np.arange(12 * RATE) / RATE, np.random.default_rng(0)
    signal = 0.004 * np.sign(np.sin(2 * np.pi * 100 * times)) + random.normal(0, 1e-3, len(times))
    signal[RATE : 2 * RATE] += random.normal(0, 0.1, RATE)
    signal[7 * RATE : 10 * RATE] += speak(0, 0, 0, 3)
    found = VoicingDetector().find_speech(signal.astype(np.float32), RATE)
    assert (found[0].start, found[-1].end) == pytest.approx((7, 10), abs=0.2)
    for voice in range(6):
        assert sum(span.end - span.start for span in VoicingDetector().find_speech(speak(voice, 0, 0, 8), RATE)) > 7


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_chunks_do_not_depend_on_the_blocks(size):
    signal, chunker = np.arange(95.0)[None], Chunker(1, core_seconds=30, margin_seconds=3)
    found = [one for start in range(0, 95, size) for one in chunker.feed(signal[:, start : start + size])]
    found += chunker.finish()
    assert [(one.core[:2], one.samples[0, 0], one.samples[0, -1]) for one in found] == [
        ((0, 30), 0, 32),
        ((30, 60), 27, 62),
        ((60, 90), 57, 92),
        ((90, 95), 87, 94),
    ]


def test_outside_vectors_under_vbxs_transform():
    random, speakers = np.random.default_rng(0), np.repeat([0, 1, 2, 0, 2, 1], 80)
    vectors = random.normal(size=(3, 40))[speakers] + random.normal(0, 0.7, (480, 40)) + 5
    lda, mean2, psi = np.linalg.qr(random.normal(size=(40, 30))).Q, random.normal(0, 0.01, 30), np.full(30, 2.0)
    with h5py.File("transform.h5", "w") as file:
        file.update({"mean1": np.full(40, 5.0), "lda": lda, "mean2": mean2})
    Path("plda").write_bytes(plda_bytes(np.zeros(30), 9 * np.eye(30), psi, text=False))
    aplda("import", "plda", "--transform", "transform.h5", "-o", "model")
    np.savez("x.npz", vectors=vectors[::-1], ids=[f"u{n}" for n in range(480)][::-1])
    Path("segments").write_text("".join(f"u{n} call {n / 4} {n / 4 + 1.5}\n" for n in range(480)))
    aplda("diarize", "model", "x.npz", "--segments", "segments", "-o", "turns.csv")
    assert column("turns.csv", "predicted") == [f"speaker{n}" for n in (1, 2, 3, 1, 3, 2)]
    np.testing.assert_allclose(column("turns.csv", "end", float)[:-1], 20.625 + 20 * np.arange(5))

    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    np.savez("y.npz", vectors=unit(unit(vectors[::-1] - 5) @ lda - mean2), ids=np.load("x.npz")["ids"])
    aplda("import", "plda", "--no-normalize-length", "-o", "plain")
    Path("trials").write_text("u0 u1\nu0 u99\n")
    for model, data in [("model", "x"), ("plain", "y")]:
        aplda("verify", model, f"{data}.npz", "--trials", "trials", "-o", f"{data}.csv")
    np.testing.assert_allclose(column("x.csv", "score", float), column("y.csv", "score", float), atol=1e-4)
    assert "give audio, or --segments" in refused("diarize", "model", "x.npz", code=2)


@pytest.mark.parametrize("seed", range(2))
def test_voices_that_single_windows_cannot_tell_apart_are_found_by_their_turns(seed):
    random, speakers = np.random.default_rng(seed), np.repeat([0, 1, 2, 0, 2, 1], 80)
    np.savez("x.npz", vectors=random.normal(0, 0.4, (3, 30))[speakers] + random.normal(size=(480, 30)))
    Path("segments").write_text("".join(f"u{n} call {n / 4} {n / 4 + 1.5}\n" for n in range(480)))
    Path("plda").write_bytes(plda_bytes(np.zeros(30), np.eye(30), np.full(30, 0.3), text=False))
    aplda("import", "plda", "--no-normalize-length", "-o", "model")
    aplda("diarize", "model", "x.npz", "--segments", "segments", "--speakers", 3, "-o", "turns.csv")
    assert column("turns.csv", "predicted") == [f"speaker{n}" for n in (1, 2, 3, 1, 3, 2)]


def test_each_side_of_a_call_is_a_recording(talk):
    samples = soundfile.read(talk / "meeting.wav", frames=12 * RATE)[0]
    write_audio("call.wav", np.column_stack([samples, 0 * samples]))
    Path("sides.csv").write_text("path,channel\ncall.wav,A\ncall.wav,B\n")
    found = summary("diarize", talk / "model", "sides.csv", "-o", "turns.rttm")
    assert found["speakers"]["call.wav#B"] == 0 and Path("turns.rttm").read_text().startswith("SPEAKER call#A 1")


def test_cluster_finds_the_groups():
    vectors, labels = clusters(classes=30, size=12)
    aplda("train", "system", write_vectors("old.npz", vectors[labels < 24], labels[labels < 24]), "-o", "model")
    vectors[-1] = np.nan
    write_vectors("new.npz", vectors[labels >= 24], labels[labels >= 24])
    assert summary("cluster", "model", "new.npz", "-o", "groups.csv", code=3)["groups"] == 6
    rows = table("groups.csv")
    assert list(rows[0]) == ["id", "group", "score", "label", "status", "start", "end"] and rows[-1]["group"] == ""
    assert summary("evaluate", "groups.csv", code=3)["ari"] == 1
    write_vectors("other.npz", vectors[labels >= 24], np.arange(120) % 6)
    assert summary("evaluate", "groups.csv", "--reference", "other.npz", code=3)["ari"] < 0.05
    assert summary("cluster", "model", "new.npz", "--groups", 4, "-o", "groups.csv", code=3)["groups"] == 4
    assert "ask for fewer" in refused("cluster", "model", "new.npz", "--groups", 200)
    aplda("train", "svm", "old.npz", "-o", "svm")
    assert summary("cluster", "svm", "new.npz", "-o", "groups.csv", code=3)["groups"] == 6
    assert summary("evaluate", "groups.csv", code=3)["ari"] == 1


def test_a_table_of_groups_without_times_is_still_ours():
    aplda("train", "system", write_vectors("v.npz", *clusters()), "-o", "model")
    Path("groups.csv").write_text("id,group,score,label,status\n0,1,2.5,c0,ok\n1,2,2.5,c1,ok\n")
    assert summary("evaluate", "groups.csv")["groups"] == 2
    assert summary("cluster", "model", "v.npz", "-o", "groups.csv")["groups"] == 5


@pytest.mark.parametrize("training", ["system -c scene", "system", "normal", "gmm --set gmm.mixtures=2"])
def test_any_model_groups_windows_and_review_takes_them(training):
    for number in range(8):
        events = [(number % 2, 1, 2), (number % 2, 4, 5)]
        write_audio(f"clips/{number}.wav", tones_in_noise(6, events, number), 16000)
        Path(f"clips/{number}.txt").write_text("".join(f"{start}\t{end}\tt{tone}\n" for tone, start, end in events))
    kind, *options = training.split()
    aplda("train", kind, "clips", *options, "-o", "model")
    truth = np.resize([0, 1, 0, 2], 24)
    write_audio("long.wav", tones_in_noise(48, [(tone, 2 * n, 2 * n + 2) for n, tone in enumerate(truth)]), 16000)
    aplda("cluster", "model", "long.wav", "--window", 2, "--groups", 3, "-o", "groups.csv")
    assert column("groups.csv", "start", float) == pytest.approx(np.arange(0, 48, 2), abs=0.05)
    assert adjusted_rand_score(truth, column("groups.csv", "group")) == 1
    in_python = acoustic_plda.load("model").cluster("long.wav", window=2, groups=3)
    assert [row.group for row in in_python] == column("groups.csv", "group", int)
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    assert summary("review", "../groups.csv", "-o", "page.html")["inputs"] == 24


@pytest.mark.parametrize("crosstalk", [0, 0.1])
def test_people_on_their_own_channels_may_overlap(talk, crosstalk):
    sides = np.random.default_rng(0).normal(0, 1e-3, (28 * RATE, 2))
    for turn in range(6):
        sides[(1 + 4 * turn) * RATE :][: 6 * RATE, turn % 2] += speak([1, 3][turn % 2], 2, turn, 6.0)
    write_audio("call.wav", sides + crosstalk * sides[:, ::-1])
    found = summary("diarize", talk / "model", "call.wav", "-o", "turns.csv")["talk"]["call.wav"]
    assert {name: own["seconds"] > 16 for name, own in found.items()} == {"voice02": True, "voice04": True}


def test_ringing_is_no_speech_but_a_quiet_person_is():
    times = np.arange(4 * RATE) / RATE
    ringing = 0.05 * (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times)) * (times < 2)
    signal = np.concatenate([speak(0, 0, 0, 6), np.zeros(2 * RATE), ringing, 0.03 * speak(1, 0, 0, 6)])
    signal += np.random.default_rng(0).normal(0, 1e-5, len(signal))
    found = VoicingDetector().find_speech(signal.astype(np.float32), RATE)
    assert not within(found, [Span(7, 11)]) and sum(one.end - one.start for one in within(found, [Span(12, 18)])) > 5


def test_enrolled_people_are_not_merged(talk, monkeypatch):
    conversation("known.wav", [1, 6])
    conversation("strangers.wav", [20, 21])
    monkeypatch.setattr("acoustic_plda.tasks.diarisation.clustering._min_separation", lambda *_: 100)
    found = summary("diarize", talk / "model", "known.wav", "strangers.wav", "-o", "turns.csv")
    assert found["speakers"] == {"known.wav": 2, "strangers.wav": 1}
