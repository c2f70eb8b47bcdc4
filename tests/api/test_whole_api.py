"""What the shell does, Python does."""

import io
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas
import pytest
import soundfile
import soxr
from helpers import SMALL, aplda, clusters, column, table, write_audio, write_vectors
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_info

import acoustic_plda
from acoustic_plda import ApldaError, ApldaWarning, AudioClassifier
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.corpora.synthetic_recordings import conversation, soundscape

TINY = {"ubm.mixtures": 2}


@pytest.fixture(scope="module")
def speaker(voices):
    return acoustic_plda.train(voices / "train", config="speaker", settings=TINY)


def files_in(folder):
    files = sorted(folder.rglob("*.wav"))
    return files, [file.parts[-3] for file in files]


def same_rows(records, path):
    found, expected = pandas.DataFrame(records), pandas.read_csv(path, dtype={"model": str}).fillna({"warning": ""})
    pandas.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)


def test_training_gives_the_shells_model(voices, speaker):
    aplda("train", "system", voices / "train", "-c", "speaker", *SMALL, "-o", "shell")
    speaker.save("python")
    assert Path("python").read_bytes() == Path("shell").read_bytes()
    assert speaker.fingerprint == acoustic_plda.load("shell").fingerprint and speaker.estimate["tested"] == 48
    aplda("score", "shell", voices / "test", "--top", 4, "-o", "scores.csv")
    same_rows(speaker.score_table(voices / "test", top=4), "scores.csv")
    by_rank = -np.sort(-speaker.predict_proba(voices / "test"), axis=1)
    np.testing.assert_allclose(by_rank.ravel(), column("scores.csv", "probability", float), atol=1e-6)


def test_every_kind_of_input_is_the_same_audio(voices, speaker):
    file = files_in(voices / "test")[0][0]
    coded = io.BytesIO()
    soundfile.write(coded, soundfile.read(file, dtype="int16")[0], RATE, format="FLAC")
    with file.open("rb") as opened:
        kinds = [file, str(file), file.read_bytes(), opened, coded.getvalue(), soundfile.read(file)[0]]
        found = speaker.scores(kinds, sample_rate=RATE)
    np.testing.assert_allclose(found, np.repeat(speaker.scores(file.read_bytes()), 6, axis=0), atol=1e-3)
    with pytest.raises(ApldaError, match="open it with 'rb'"), file.open() as text:
        speaker.predict(text)
    with pytest.raises(ApldaError, match="input 1: "):
        speaker.predict([file, b"not audio"])


def test_training_on_what_is_in_memory(voices):
    files, labels = files_in(voices / "train")
    signals, config = (
        np.array([soundfile.read(file)[0] for file in files]),
        {"extends": "quick", "ubm": {"mixtures": 2}},
    )
    sessions, tests = [file.parent for file in files], files_in(voices / "test")
    for data in (files, signals, [file.read_bytes() for file in files]):
        model = acoustic_plda.train(data, labels, config, sample_rate=RATE, sessions=sessions)
        assert model.estimate["held_out"] == "sessions" and np.mean(model.predict(tests[0]) == tests[1]) > 0.6
    assert list(Path().iterdir()) == []
    assert (
        acoustic_plda.train(files, labels, config, seed=1, jobs=1).fingerprint
        != acoustic_plda.train(files, labels, config).fingerprint
    )
    with pytest.raises(ApldaError, match="47 labels for 48 inputs"):
        acoustic_plda.train(files, labels[1:])
    with pytest.warns(ApldaWarning, match="1 inputs were left out: 48"):
        acoustic_plda.train([*files, b"junk"], [*labels, labels[0]], config)
    with pytest.raises(ApldaError, match="48: "):
        acoustic_plda.train([*files, b"junk"], [*labels, labels[0]], config, strict=True)


def test_enrolling_calibrating_adapting_and_verifying_are_the_shells():
    (vectors, ids), (tests, _) = clusters(classes=8), clusters(classes=8, seed=1)
    labels, old, new, strange = np.array([f"c{k}" for k in ids]), ids < 5, (ids == 5) | (ids == 6), ids == 7
    for name, own, mask in [
        ("old", vectors, old),
        ("new", vectors, new),
        ("test", tests, ~strange),
    ]:
        write_vectors(f"{name}.npz", own[mask], ids[mask])
    np.savez("others.npz", vectors=tests[strange])  # without labels, as Python's strangers are
    aplda("train", "system", "old.npz", "-o", "first")
    aplda("enroll", "first", "new.npz", "--remove", "c0", "-o", "second")
    aplda("adapt", "second", "test.npz", "--method", "domain", "-o", "third")
    aplda("calibrate", "third", "test.npz", "--strangers", "others.npz", "--far", 0.2, "-o", "shell")
    first = acoustic_plda.train(vectors[old], labels[old])
    model = first.enroll(vectors[new], labels[new], remove="c0").adapt(tests[~strange], method="domain")
    model = model.calibrate(tests[~strange], labels[~strange], strangers=tests[strange], far=0.2)
    assert len(first.classes) == 5 and first.enroll(vectors[new], labels[new], replace=True).classes == ("c5", "c6")
    with warnings.catch_warnings(action="ignore"):
        assert model.predict(tests).tolist() == acoustic_plda.load("shell").predict(tests).tolist()
    for options, keywords in [
        ([], {}),
        (["--raw", "--threshold", 1], {"raw": True, "threshold": 1}),
        (["--enroll", "old.npz"], {"enroll": vectors[old], "enroll_labels": labels[old]}),
    ]:
        aplda("verify", "shell", "test.npz", *options, "-o", "trials.csv")
        found = model.verify(tests[~strange], labels[~strange], **keywords)
        np.testing.assert_allclose([row.score for row in found], column("trials.csv", "score", float), atol=1e-5)
        expected = [(row["enroll"], row["test"], int(row["target"]), int(row["accept"])) for row in table("trials.csv")]
        assert [(*row[:2], *row[3:5]) for row in found] == expected
    pairs = model.verify(tests, labels, trials=[(0, 1), (0, 50), ("c1", 20)])
    assert [row.target for row in pairs] == [True, False, True] and pairs[0].score > pairs[1].score
    aplda("cluster", "shell", "test.npz", "--groups", 3, "-o", "groups.csv")
    assert [row.group for row in model.cluster(tests[~strange], groups=3)] == column("groups.csv", "group", int)


def test_the_shells_warnings_are_python_warnings(speaker):
    with pytest.warns(ApldaWarning, match="clipped") as caught:
        speaker.predict(np.clip(40 * speak(0, 2, 0, 1.0), -1, 1), sample_rate=RATE)
    assert caught[0].filename == __file__
    with pytest.warns(ApldaWarning, match="as low as 8000 Hz"):
        speaker.predict(write_audio("low.wav", speak(0, 2, 0, 1.0)[::2], 8000))
    with warnings.catch_warnings(action="error"):
        speaker.predict(speak(0, 0, 9, 1.0), sample_rate=RATE)


def test_threads_share_a_model(voices, speaker):
    files, before = files_in(voices / "test")[0], threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(speaker.scores, [files[start : start + 3] for start in range(0, 24, 3)] * 3))
    np.testing.assert_allclose(np.vstack(found), np.tile(speaker.scores(files), (3, 1)), atol=1e-3)
    assert threadpool_info() == before


def test_a_model_goes_through_files_bytes_and_pickles(speaker):
    file = io.BytesIO()
    speaker.save(file)
    copies = acoustic_plda.load(file.getvalue()), pickle.loads(pickle.dumps(speaker))
    assert {copy.fingerprint for copy in copies} == {speaker.fingerprint}
    Path("notes.txt").write_text("mine")
    with pytest.raises(ApldaError, match="holds something else"):
        speaker.save("notes.txt")


@pytest.mark.parametrize("rate", [RATE, 22050])
def test_a_stream_gives_the_events_of_detect(rate):
    soundscape("annotated/a.wav", 0)
    model = acoustic_plda.train("annotated", background="room")
    signal = soxr.resample(soundfile.read(soundscape("new.wav", 1, count=16))[0], RATE, rate)
    options = {"window": 1.0, "hop": 0.4, "min_probability": 0.3, "background": "room"}
    expected, stream = model.detect(signal, sample_rate=rate, **options), model.stream(rate, **options)
    cuts = np.sort(np.random.default_rng(0).integers(len(signal), size=300))
    early = [row for block in np.split(signal, [0, *cuts]) for row in stream.feed(block)]
    assert 0 < len(early) < len(expected) == 16
    pandas.testing.assert_frame_equal(pandas.DataFrame(early + stream.close()), pandas.DataFrame(expected), atol=1e-3)
    with pytest.raises(ApldaError, match="closed"):
        stream.feed(signal[:9])
    model.save("model")
    aplda("detect", "model", "new.wav", "--window", 1, "--hop", 0.4, "--background", "hiss", "-o", "events.csv")
    same_rows(model.detect("new.wav", **options | {"background": "hiss", "min_probability": 0}), "events.csv")


def test_diarize_is_the_shells(speaker):
    speaker.save("model")
    aplda("diarize", "model", conversation("talk.wav", [0, 1], turns=4), "--speakers", "3-4", "-o", "turns.csv")
    same_rows(speaker.diarize("talk.wav", speakers=(3, 4)), "turns.csv")
    (turn,) = speaker.diarize(Path("talk.wav").read_bytes(), speakers=1, speech=[(2.5, 4)])
    assert (turn.start, turn.end) == (2.5, 4)


def test_the_audio_classifier_is_scikit_learns(voices):
    files, names = files_in(voices / "train")
    labels = np.array([{"voice01": 10, "voice02": 2, "voice03": 33, "voice04": 4}[name] for name in names])
    classifier = AudioClassifier("quick", settings=TINY, sample_rate=RATE, random_state=1, n_jobs=1)
    signals = np.array([soundfile.read(file)[0] for file in files])
    assert (
        cross_val_score(classifier, signals, labels, cv=StratifiedKFold(3, shuffle=True, random_state=0)).mean() > 0.6
    )
    fitted = clone(classifier).fit(pandas.DataFrame({"path": files}), labels)
    probabilities = fitted.predict_proba(files)
    assert fitted.classes_[probabilities.argmax(axis=1)].tolist() == fitted.predict(signals).tolist()
    assert fitted.score(files, labels) > 0.95 and fitted.decision_function(files).shape == (48, 4)


def test_an_imported_encoder_enrols_at_once():
    from networks import voice_model

    people = [speak(voice, 0, 0, 8.0) for voice in range(3)]
    model = acoustic_plda.import_encoder(voice_model(), settings={"encoder.max_pause": None})
    model = model.enroll(people, ["a", "b", "c"], sample_rate=RATE)
    assert model.predict(speak(1, 0, 1, 8.0), sample_rate=RATE).tolist() == ["b"]
    assert acoustic_plda.train(people * 2, list("abcabc"), sample_rate=RATE, encoder="voice.onnx").transform(
        people, sample_rate=RATE
    ).shape == (3, 24)


def test_one_persons_folder_is_not_silently_taken_for_several_people(speaker, voices):
    with pytest.warns(acoustic_plda.ApldaWarning, match="session1.* may be sessions of one class"):
        speaker.enroll(voices / "train/voice01")
    with pytest.raises(acoustic_plda.ApldaError, match="a list with a label for each input"):
        speaker.enroll(files_in(voices / "train")[0][:2], "ann")
