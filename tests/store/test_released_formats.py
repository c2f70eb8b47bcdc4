"""What a release has stored opens in every later one. Run this file to store the fixtures of a new format."""

import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, aplda, clusters, column, refused, sets, summary, table, write_audio, write_list, write_vectors
from networks import TAGS, tflite_model, tone_segmenter, tone_tagger, tones_in_noise, waveform_model

import acoustic_plda
from acoustic_plda.corpora.synthetic import speak, write_voices
from acoustic_plda.corpora.synthetic_recordings import soundscape
from acoustic_plda.data.steps import apply_steps
from acoustic_plda.features.mfcc import mel_bank
from acoustic_plda.ledger import storage
from acoustic_plda.ledger.storage import read_ledger
from acoustic_plda.store.container import FORMAT, read_container
from acoustic_plda.system.artifacts import load_dataset
from acoustic_plda.system.storage import load_model, stored_types
from acoustic_plda.tasks.search.index import _file_of

FIXTURES = ROOT / "tests" / "fixtures"
FOLDERS = sorted(FIXTURES.glob("format*"))
TINY = "mfcc.sample_rate=4000 mfcc.window_ms=20 mfcc.shift_ms=20 mfcc.high_hz=1900 mfcc.mel_bands=6 mfcc.coefficients=3"
TINY += " frames.coefficients=3 ubm.mixtures=2 ivector.rank=3 gmm.mixtures=2 pca.dim=3 augment.copies=0"
AUDIO_MODELS = {
    "fused": "embedding=ivector,pooled,spectra projections=pca,length_norm",
    "gmm": "classifier=gmm latent.frames=true frames.concatenate=2 embedding=none",
    "svm": "classifier=svm embedding=supervector projections=none",
}
BARK = tones_in_noise(2, [(0, 0, 2)])
VECTOR_MODELS = ("dense-plda", "local-plda", "mixture-plda")


def inputs_of(folder, model):
    return (
        folder / "clip.wav"
        if model.stem in (*AUDIO_MODELS, "segmenter", "tagger", "events", "normal")
        else np.ones((1, 2))
    )


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_stored_artifacts_give_what_they_gave(folder):
    expected = json.loads((folder / "expected.json").read_text())
    for name, scores in expected["scores"].items():
        found = acoustic_plda.load(folder / name).scores(inputs_of(folder, Path(name)))
        np.testing.assert_allclose(found, scores, rtol=1e-3, atol=1e-3)
    for model, stage, stored in [("ubm", "supervectors", "supervectors"), ("extractor", "ivectors", "vectors")]:
        aplda("extract", stage, folder / "features", "--model", folder / model, "-o", "again")
        np.testing.assert_allclose(*(load_dataset(path).load() for path in (Path("again"), folder / stored)), atol=1e-3)
    aplda("train", "plda", folder / "training.vectors", "-o", "continued")
    assert summary("inspect", "continued")["config"]["mfcc"]["sample_rate"] == 4000


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_history_goes_on(folder):
    shutil.copytree(folder, "here")
    report = summary("score", "here/fused.model", "here", "-o", "here/scores.csv", "--incremental")
    assert (report["scored"], report["unchanged"], column("here/scores.csv", "id")) == (0, 1, ["clip.wav"])


def test_estimators_that_a_release_pickled():
    expected = json.loads((FIXTURES / "release-0.1.0/expected.json").read_text())["estimators"]
    estimators = pickle.loads((FIXTURES / "release-0.1.0/estimators.pickle").read_bytes())  # our own file
    for estimator, scores in zip(estimators, expected, strict=True):
        np.testing.assert_allclose(estimator.score_classes([[1, 1]]), scores)


def test_histories_with_copies_and_with_windows_go_on():
    shutil.copytree(FIXTURES / "release-0.1.0", ".", dirs_exist_ok=True)
    write_audio("audio/a/new.wav", speak(1, 0, 0, 0.4)[::4], 4000)
    tiny = sets("mfcc.sample_rate=4000 mfcc.mel_bands=6 mfcc.coefficients=3 augment.copies=1")
    extracted = summary("extract", "mfcc", "audio", *tiny, "-o", "augmented.features", "--incremental")
    options = "--window", 0.2, "--top", 2, "--cmax", 3, "--incremental"
    scored = summary("score", FIXTURES / "format1/fused.model", "audio", *options, "-o", "windows.jsonl")
    assert [(report["unchanged"], report["remade"]) for report in (extracted, scored)] == [(1, 0), (1, 0)]
    assert load_dataset(Path("augmented.features")).rows.copy.tolist() == [0, 1, 0, 1]
    before, after = (
        [json.loads(line) for line in (folder / "windows.jsonl").read_text().splitlines()]
        for folder in (FIXTURES / "release-0.1.0", Path())
    )
    assert after[: len(before)] == [row | {"warning": ""} for row in before]


def test_models_of_release_0_2_give_what_they_gave():
    folder = FIXTURES / "release-0.2.0"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        aplda("score", folder / name, _input_of_0_2(name), "--top", 3, "-o", "scores.csv")
        found = [column("scores.csv", name, float) for name in ("score", "probability")]
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_encoder_models_of_release_0_2_give_what_they_gave():
    folder = FIXTURES / "release-0.2.0"
    expected = json.loads((folder / "encoders.json").read_text())
    hub, _ = load_model(folder / "hub.model")  # its network is not stored, so the test starts behind it
    scores = hub.classifier.score(apply_steps(hub.steps[2:], np.ones((1, 16), np.float32)), hub.classifier.criteria[0])
    np.testing.assert_allclose(scores, expected["hub.model"], rtol=1e-3, atol=1e-3)
    assert len(acoustic_plda.load(folder / "onnx.model").classes) == 3
    pytest.importorskip("onnxruntime")
    aplda("score", folder / "onnx.model", FIXTURES / "format1/clip.wav", "--top", 3, "-o", "scores.csv")
    np.testing.assert_allclose(column("scores.csv", "score", float), expected["onnx.model"], atol=1e-3)


def test_an_extraction_goes_on_after_its_preset_has_changed():
    shutil.copytree(FIXTURES / "release-0.1.0", ".", dirs_exist_ok=True)
    command = "extract", "mfcc", "audio", "-o", "speaker.features", "--incremental"
    for night in range(2):
        write_audio(f"audio/a/new{night}.wav", speak(1, 0, night, 0.4)[::4], 4000)
        report = summary(*command, "-c", "speaker")
        assert (report["inputs"], report["unchanged"]) == (1, 1 + night)
    stored = load_dataset(Path("speaker.features"))
    assert stored.width == 40 and stored.rows.copy.tolist() == [0, 1, 2] * 3
    for other in (["-c", "scene"], ["-c", "speaker", "--set", "frames.deltas=2"]):
        assert "another chain" in refused(*command, *other)
    aplda("train", "ubm", "speaker.features", "-c", "speaker", "-o", "ubm")


def test_models_that_the_first_release_pickled():
    expected = json.loads((FIXTURES / "format1/expected.json").read_text())["scores"]
    models = pickle.loads((FIXTURES / "pickles/saved-models-cd7fd1d.pickle").read_bytes())  # our own file
    assert models.keys() == expected.keys()
    for name, model in models.items():
        assert model.fingerprint == acoustic_plda.load(FIXTURES / "format1" / name).fingerprint
        for own in (model, pickle.loads(pickle.dumps(model))):
            found = own.scores(inputs_of(FIXTURES / "format1", Path(name)))
            np.testing.assert_allclose(found, expected[name], rtol=1e-3, atol=1e-3)


def test_what_a6e833d_pickled_loads_in_a_new_process():
    script = (
        f"import pickle; print(pickle.load(open({str(FIXTURES / 'pickles/objects-a6e833d.pickle')!r}, 'rb'))['rows'])"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert re.findall(r"(\w+Row)\(\w+='", printed) == ["ScoreRow", "TimelineRow", "GroupRow", "TrialRow"]
    stored = pickle.loads((FIXTURES / "pickles/objects-a6e833d.pickle").read_bytes())
    found = stored["audio_classifier"].decision_function([FIXTURES / "release-a6e833d/audio/wide.wav"])
    np.testing.assert_allclose(found, stored["decisions"], atol=1e-3)
    np.testing.assert_allclose([one.score_classes([[1, 1]]) for one in stored["estimators"]], stored["scores"])


def pickled_by_b80b3b1():
    return pickle.loads((FIXTURES / "pickles/objects-b80b3b1.pickle").read_bytes())  # our own file


def test_what_b80b3b1_pickled_loads():
    stored = pickled_by_b80b3b1()
    np.testing.assert_allclose([fitted.score_classes([[1, 1]]) for fitted in stored["estimators"]], stored["scores"])
    np.testing.assert_allclose(stored["model"].scores(np.ones((1, 2))), stored["model_scores"])
    row_types = [
        getattr(acoustic_plda, f"{name}Row") for name in ("Count", "Group", "Hit", "Score", "Timeline", "Trial")
    ]
    assert list(map(type, stored["rows"])) == row_types


def test_a_new_pickle_names_only_public_paths():
    classifier = pickle.loads((FIXTURES / "pickles/objects-a6e833d.pickle").read_bytes())["audio_classifier"]
    objects = pickled_by_b80b3b1() | {"classifier": classifier, "unfitted": acoustic_plda.PLDA()}
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("acoustic_plda"):
                named.add(f"{module}.{name}")
            return super().find_class(module, name)

    again = Watching(io.BytesIO(pickle.dumps(objects))).load()
    assert {"acoustic_plda.LocalPLDA", "acoustic_plda.HitRow", "acoustic_plda.load"} <= named
    assert named <= {f"acoustic_plda.{name}" for name in acoustic_plda.__all__}
    np.testing.assert_allclose([fitted.score_classes([[1, 1]]) for fitted in again["estimators"]], objects["scores"])


@pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")
def test_a_fusion_of_a6e833d_with_classes_and_inputs_of_both_bands():
    pytest.importorskip("onnxruntime")
    folder = FIXTURES / "release-a6e833d"
    expected, model = (
        json.loads((folder / "expected.json").read_text()),
        acoustic_plda.load(folder / "speaker-encoder.model"),
    )
    found = {name: model.scores(folder / "audio", criterion=name) for name in ("OrdinCond", "CmaxCond")}
    found |= {"probabilities": model.predict_proba(folder / "audio"), "transform": model.transform(folder / "audio")}
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-3, atol=1e-3)
    facts = summary("inspect", folder / "speaker-encoder.model")
    assert (facts["task"], facts["origin"]) == ("speakers", "trained")
    assert facts["branches"] == ["ivector", "encoder", "device", "telephone"]


def test_incremental_outputs_of_a6e833d_go_on():
    pytest.importorskip("onnxruntime")
    shutil.copytree(FIXTURES / "release-a6e833d", ".", dirs_exist_ok=True)
    write_audio("audio/zero.wav", speak(2, 2, 0, 0.5))
    before, tiny = table("events.csv"), "mfcc.window_ms=20 mfcc.shift_ms=20 mfcc.mel_bands=12 frames.coefficients=3"
    tiny += " frames.deltas=0 ubm.mixtures=2 ivector.rank=3"
    for command in [
        ("detect", "speaker-encoder.model", "audio", "-o", "events.csv"),
        ("extract", "mfcc", "audio", "-c", "speaker", *sets(tiny), "-o", "speaker.features"),
    ]:
        report = summary(*command, "--incremental")
        assert (report["inputs"], report["unchanged"], report["remade"]) == (1, 2, 0)
    assert table("events.csv")[:2] == [row | {"warning": ""} for row in before]


@pytest.fixture
def b80b3b1():
    """A copy of that release's outputs, whose hidden files name the audio where it now is."""
    shutil.copytree(FIXTURES / "release-b80b3b1", ".", dirs_exist_ok=True)
    for path in [*Path().glob(".*-paths"), *Path().glob(".*-history")]:
        path.write_text(path.read_text().replace("/recordings", os.getcwd()))
    return "detect", FIXTURES / "format2/events.model", "pond", "-o", "nightly.csv", "--incremental", "--raven", "raven"


def counted_events(*arguments):
    aplda("count", *arguments, "-o", "counts.csv")
    return [(row["minutes_recorded"], row["events"], row["minutes_not_analysed"]) for row in table("counts.csv")]


def test_a_table_of_b80b3b1_goes_on_and_outlives_its_audio(b80b3b1):
    before = Path("nightly.csv").read_bytes()
    Path("raven").mkdir()
    Path("raven/20240501_050000.Table.1.selections.txt").write_text("as that release wrote it")
    report = summary(*b80b3b1)
    assert (report["inputs"], report["unchanged"], Path("nightly.csv").read_bytes()) == (0, 2, before)
    assert report["warnings"] == [] and [path.name for path in Path().glob(".nightly*")] == [
        ".nightly.csv.aplda-ledger"
    ]
    shutil.rmtree("pond")
    assert counted_events("nightly.csv") == [("0.025", "1", "0.0"), ("0.025", "0", "0.0")]


def test_audio_that_was_deleted_before_the_upgrade_keeps_its_events(b80b3b1):
    os.remove("pond/20240501_050000.wav")
    for _ in range(2):
        assert counted_events("nightly.csv", "pond", "--by", "hour") == [("", "1", ""), ("0.025", "0", "0.0")]
        aplda(*b80b3b1)


def test_the_paths_of_b80b3b1_say_what_was_analysed(b80b3b1):
    write_audio("pond/20240501_070000.wav", speak(0, 0, 0, 1.5))
    assert counted_events("once.csv", "pond") == [("0.025", "1", "0.0"), ("0.025", "0", "0.0"), ("0.025", "", "0.025")]
    for hits in ("once.csv", "hits.csv"):
        assert summary("review", hits, "-o", "page.html")["inputs"] == len(table(hits))
    first_count = pickle.loads(Path("counts.pickle").read_bytes())[0]
    assert first_count == ("pond", "20240501_050000.wav", 0.025, "hiss", 1, 0.78, 0, 0, None, None, None)


@pytest.mark.parametrize(("kept_bytes", "label"), [(None, "person1"), (500, "person2"), (0, "person2")])
def test_the_people_of_b80b3b1_keep_their_labels_or_leave_them_unused(b80b3b1, kept_bytes, label):
    (people,) = Path().glob(".turns.csv.aplda-people-*")
    people.write_bytes(people.read_bytes()[:kept_bytes])
    samples, rate = soundfile.read("talks/a.wav")
    write_audio("talks/b.wav", samples[100:], rate)
    report = summary("diarize", "voices.model", "talks", "--link", "--incremental", "-o", "turns.csv")
    assert (report["inputs"], column("turns.csv", "predicted")) == (1, ["person1", label])
    assert any("damaged" in warning for warning in report["warnings"]) == (kept_bytes is not None)


def test_an_index_of_b80b3b1_is_used_unless_its_audio_was_touched(b80b3b1, monkeypatch):
    # The folder is named after the mel bank, whose last digits differ between processors. With the bank rounded,
    # b80b3b1 gives it this name on all of them.
    monkeypatch.setattr("acoustic_plda.config.schema.mel_bank", lambda **sizes: mel_bank(**sizes).round(3))
    monkeypatch.setattr("acoustic_plda.tasks.search.archive.SHRINKAGE_OF_DESCRIPTORS", 0.8)  # as it ranked its hits
    (folder,) = Path("index").glob("[!.]*")
    folder = folder.rename("index/4d7d465e6db6fe63")
    for audio in Path("pond").iterdir():
        stored = _file_of(folder, f"/tmp/recordings/{audio}", -1).rename(_file_of(folder, str(audio), -1))
        os.utime(audio, ns=(0, read_container(stored).content["signature"][1]))
        os.utime(stored, ns=(0, audio.stat().st_ctime_ns + (-1 if "0600" in audio.name else 1)))
    before = column("hits.csv", "start")
    command = "search", "pond", "--like", "example.wav", "--index", "index", "--top", 2, "-o", "hits.csv"
    assert [summary(*command)["embedded"] for _ in range(2)] == [1, 0] and column("hits.csv", "start") == before


@pytest.fixture
def ledger1():
    """A copy of outputs with the first format of the ledger, beside the audio and the model that they came from."""
    shutil.copytree(FIXTURES / "ledger1", ".", dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "release-b80b3b1/talks", "talks")
    shutil.copy(FIXTURES / "release-b80b3b1/voices.model", ".")


def test_a_ledger_of_format_1_counts_without_its_audio(ledger1):
    assert counted_events("nightly.csv", "--by", "hour") == [("0.025", "1", "0.0"), ("0.025", "0", "0.0")]
    assert column("counts.csv", "period") == ["2024-05-01 05:00", "2024-05-01 06:00"]


def test_a_ledger_of_format_1_keeps_its_people(ledger1):
    facts = summary("inspect", ".turns.csv.aplda-ledger")
    assert (facts["recordings"], facts["failed"], facts["people"]) == (1, 0, ["person1"])
    samples, rate = soundfile.read("talks/a.wav")
    write_audio("talks/b.wav", samples[100:], rate)
    report = summary("diarize", "voices.model", "talks", "--link", "--incremental", "-o", "turns.csv")
    assert (report["inputs"], column("turns.csv", "predicted")) == (1, ["person1", "person1"])


def test_the_stored_edits_of_a_model_still_guard_it(ledger1):
    vectors = write_vectors("v.npz", *clusters(3, 6, 2))
    assert "its adaptation" in refused("train", "system", vectors, "-c", "paper", "-o", "adapted.model")


def test_models_with_the_later_types_give_what_they_gave():
    folder = FIXTURES / "later-types"
    for name, scores in json.loads((folder / "expected.json").read_text())["scores"].items():
        found = acoustic_plda.load(folder / name).scores(inputs_of(folder, Path(name)))
        np.testing.assert_allclose(found, scores, rtol=1e-3, atol=1e-3)


def test_a_stored_pretrained_tagger_gives_what_it_gave():
    folder = FIXTURES / "pretrained-tagger"
    rows = acoustic_plda.load(folder / "calibrated.model").score_table(BARK, sample_rate=16000)
    ((name, score, probability),) = json.loads((folder / "expected.json").read_text())
    assert [row.predicted for row in rows] == [name] == ["Bark"]
    assert (rows[0].score, rows[0].probability) == pytest.approx((score, probability), abs=1e-3)


def test_every_type_has_a_fixture():
    stored = "".join(json.dumps(read_container(path).content) for path in FIXTURES.glob("*/*.model"))
    assert [name for name in stored_types() if f'"type": "{name}"' not in stored] == []


def _input_of_0_2(name):
    np.save("one.npy", np.ones((1, 2)))
    return "one.npy" if name == "pooled.model" else FIXTURES / "format1/clip.wav"


def store_ledger_elsewhere(output, folder):
    """So that a fixture holds no path of the machine that made it."""
    ledger = read_ledger(output)
    for name, entry in ledger.entries.items():
        ledger.entries[name] = entry._replace(path=entry.path.replace(folder, "/recordings"))
    storage._write(storage.ledger_path(output), replace(ledger, folder="/recordings", mount_points={}))


def store_ledgers(folder, scratch):
    folder.mkdir(parents=True)
    shutil.copytree(FIXTURES / "release-b80b3b1", scratch / "audio")
    os.chdir(folder)
    audio = scratch / "audio"
    aplda("detect", FIXTURES / "format2/events.model", audio / "pond", "-o", "nightly.csv", "--incremental")
    aplda("diarize", audio / "voices.model", audio / "talks", "--link", "-o", "turns.csv", "--incremental")
    for output in ("nightly.csv", "turns.csv"):
        store_ledger_elsewhere(Path(output), str(audio))
    vectors = write_vectors(scratch / "v.npz", *clusters(3, 8, 2))
    aplda("train", "system", vectors, "-c", "paper", "-o", scratch / "trained")
    aplda("adapt", scratch / "trained", vectors, "-o", "adapted.model")


def store_later_types(folder, scratch):
    """What format 2 has gained: the telephone's band of sounds, strangers, the cosine, aspects and alerts."""
    folder.mkdir(parents=True)
    os.chdir(folder)
    write_voices(scratch, voices=4, clips=4, seconds=0.4)
    write_audio("clip.wav", speak(0, 2, 0, 0.4)[::4], 4000)
    few = sets("mfcc.mel_bands=3 mfcc.coefficients=2 pooled.percentile_spectra=false")
    aplda(
        "train",
        "system",
        scratch / "train",
        "-c",
        "scene",
        *few,
        *sets("projections=pca pca.dim=2"),
        "-o",
        "fused.model",
    )
    aplda("train", "normal", scratch / "test", *few, "-o", "normal.model")
    cosine = sets("plda.shrinkage=1 plda.smoothing=1 plda.centring=0")
    aplda("train", "system", write_vectors(scratch / "v.npz", *clusters(4, 6, 2)), *cosine, "-o", "cosine.model")
    scores = {m.name: acoustic_plda.load(m).scores(inputs_of(folder, m)).tolist() for m in folder.glob("*.model")}
    Path("expected.json").write_text(json.dumps({"scores": scores}, sort_keys=True) + "\n")


def store_pretrained_tagger(folder, scratch):
    folder.mkdir(parents=True)
    os.chdir(folder)
    (scratch / "names.txt").write_text("\n".join(TAGS))
    tagger = "--encoder", tone_tagger("a.onnx", sample_rate=16000), "--classes", scratch / "names.txt"
    aplda("import", *tagger, *sets("mfcc.mel_bands=4 mfcc.coefficients=2"), "-o", scratch / "tagger")
    write_audio(scratch / "a.wav", tones_in_noise(24, [(0, n, n + 2, 0.1 + n / 100) for n in range(0, 24, 2)]), 16000)
    hits = [("a.wav", n + 0.5, n + 1.5, "accepted" if n > 6 else "rejected", "Bark", 99) for n in range(0, 24, 2)]
    verdicts = write_list(scratch / "confirmed.csv", "path,start,end,verdict,detected_as,drawn_from", hits)
    Path("a.onnx").unlink()
    aplda("calibrate", scratch / "tagger", verdicts, "-o", "calibrated.model")
    rows = acoustic_plda.load("calibrated.model").score_table(BARK, sample_rate=16000)
    Path("expected.json").write_text(json.dumps([(row.predicted, row.score, row.probability) for row in rows]) + "\n")


def store(folder, scratch):
    folder.mkdir(parents=True)
    os.chdir(folder)
    write_voices(scratch, voices=3, clips=2, seconds=0.4)
    write_audio("clip.wav", speak(0, 2, 0, 0.4)[::4], 4000)
    for name, settings in AUDIO_MODELS.items():
        aplda("train", "system", scratch / "train", *sets(f"{TINY} {settings}"), "-o", f"{name}.model")
    aplda("calibrate", "fused.model", scratch / "test", "--far", 0.9, "-o", "fused.model", "--force")
    vectors = write_vectors(scratch / "v.npz", *clusters(3, 6, 2))
    for name in VECTOR_MODELS:
        aplda("train", "system", vectors, "-c", "paper", *sets(f"classifier={name}"), "-o", f"{name}.model")
    (scratch / "plda").write_text("<Plda> [ 1 0 ]\n [\n 2 0\n 1 1 ]\n [ 3 0.5 ]\n</Plda> ")
    aplda("import", scratch / "plda", "-o", scratch / "empty")
    aplda("enroll", scratch / "empty", vectors, "-o", "kaldi.model")
    networks = "--encoder", waveform_model(scratch / "a.onnx"), "--segmenter", tone_segmenter(scratch / "b.onnx")
    aplda("import", *networks, *sets("mfcc.mel_bands=4 mfcc.coefficients=2"), "-o", scratch / "voices")
    aplda("enroll", scratch / "voices", scratch / "train", "-o", "segmenter.model")
    soundscape(scratch / "field/a.wav", 0, seconds=(0.3, 0.5), count=6)
    few = sets("mfcc.sample_rate=8000 mfcc.mel_bands=4 mfcc.coefficients=4 events.hidden=2 events.mixtures=0")
    aplda("train", "system", scratch / "field", *few, "-o", "events.model")
    few = sets("encoder.sample_rate=4000 mfcc.mel_bands=4 mfcc.coefficients=2")
    aplda(
        "train",
        "system",
        scratch / "train",
        "--encoder",
        tflite_model(scratch / "a.tflite", 1000),
        *few,
        "--multi-label",
        "-o",
        "tagger.model",
    )
    aplda("train", "normal", scratch / "test", *sets("mfcc.mel_bands=2 mfcc.coefficients=2"), "-o", "normal.model")
    aplda("train", "ubm", scratch / "train", *sets(TINY), "-o", "ubm")
    aplda("train", "ivector", scratch / "train", "--model", "ubm", "-o", "extractor")
    aplda("extract", "mfcc", "clip.wav", *sets(TINY), "-o", "features")
    aplda("extract", "supervectors", "features", "--model", "ubm", "-o", "supervectors")
    aplda("extract", "ivectors", "features", "--model", "extractor", "-o", "vectors")
    aplda("extract", "ivectors", scratch / "train", "--model", "extractor", "-o", "training.vectors")
    aplda("score", "fused.model", ".", "-o", "scores.csv", "--incremental")
    store_ledger_elsewhere(Path("scores.csv"), str(folder))
    scores = {
        m.name: acoustic_plda.load(m).scores(inputs_of(folder, m)).tolist() for m in sorted(folder.glob("*.model"))
    }
    Path("expected.json").write_text(json.dumps({"scores": scores}) + "\n")


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    makers = {f"format{FORMAT}": store, f"ledger{storage.FORMAT}": store_ledgers, "later-types": store_later_types}
    makers["pretrained-tagger"] = store_pretrained_tagger
    for name, make in makers.items():
        if not (FIXTURES / name).exists():
            with TemporaryDirectory() as scratch:
                make(FIXTURES / name, Path(scratch))
