"""The commands, from audio to scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import ROOT, SMALL, aplda, column, refused, summary, table, write_list

from acoustic_plda.cli.reference import reference
from acoustic_plda.models.criteria import CRITERIA
from acoustic_plda.store.shipped import shipped


def test_the_demo_says_that_it_is_synthetic_and_beats_chance():
    output = aplda("demo").stdout
    assert "synthetic" in output and all(criterion in output for criterion in CRITERIA)
    rows = [row for row in table("aplda-demo/scores.csv") if row["criterion"] == "OrdinCond"]
    assert np.mean([row["predicted"] == row["label"] for row in rows]) > 0.8


@pytest.mark.parametrize("preset", ["paper", "quick"])
def test_stages_one_at_a_time_equal_the_system(voices, preset):
    aplda("train", "system", voices / "train", "-c", preset, *SMALL, "-o", "system")
    aplda("score", "system", voices / "test", "--criterion", "all", "-o", "system.csv")
    for part in ("train", "test"):
        aplda("extract", "mfcc", voices / part, "-c", preset, *SMALL, "-o", f"{part}.features")
    aplda("train", "ubm", "train.features", "-o", "ubm")
    aplda("train", "ivector", "train.features", "--model", "ubm", "-o", "extractor")
    for part in ("train", "test"):
        aplda("extract", "ivectors", f"{part}.features", "--model", "extractor", "-o", f"{part}.vectors")
    aplda("train", "plda", "train.vectors", "-o", "staged")
    for data in (voices / "test", "test.features", "test.vectors"):
        aplda("score", "staged", data, "--criterion", "all", "-o", "staged.csv")
        for name in ("id", "start", "end", "criterion", "predicted", "label"):
            assert column("staged.csv", name) == column("system.csv", name)
        np.testing.assert_allclose(
            column("staged.csv", "score", float), column("system.csv", "score", float), rtol=0.02
        )


@pytest.mark.parametrize("preset", sorted(set(shipped("configs")) - {"vectors"}))
def test_two_classes_work_under_every_preset(voices, preset):
    for part in ("train", "test"):
        for voice in ("voice01", "voice02"):
            shutil.copytree(voices / part / voice, f"{part}/{voice}")
    aplda("train", "system", "train", "-c", preset, "-o", "model")
    (accuracy,) = summary("score", "model", "test", "-o", "scores.csv")["accuracy"].values()
    assert accuracy > 75
    assert len(set(column("scores.csv", "score"))) == 12


def test_row_order_and_workers_do_not_change_the_model(voices, model):
    rows = [(path.relative_to(voices / "train"), path, *path.parts[-3:-1]) for path in voices.glob("train/*/*/*.wav")]
    np.random.default_rng(0).shuffle(rows)
    aplda(
        "train", "system", write_list("list.csv", "id,path,label,session", rows), "-c", "quick", *SMALL, "-o", "again"
    )
    assert Path("again").read_bytes() == model.read_bytes()
    aplda("train", "system", "list.csv", "-c", "quick", *SMALL, "-o", "alone", "--jobs", 1)
    for name, path in (("alone.csv", "alone"), ("both.csv", model)):
        aplda("score", path, voices / "test", "-o", name)
    np.testing.assert_allclose(column("alone.csv", "score", float), column("both.csv", "score", float), atol=0.05)


def test_the_score_table(voices, model):
    aplda("score", model, voices / "test", "--criterion", "arithcond,GEOCOND", "--top", 2, "-o", "scores.tsv")
    rows = table("scores.tsv")
    assert ",".join(rows[0]) == "id,start,end,criterion,rank,predicted,score,probability,label,status,model"
    assert [(row["criterion"], row["rank"]) for row in rows[:4]] == [
        (c, r) for c in ("ArithCond", "GeoCond") for r in "12"
    ]
    assert len(rows) == 24 * 4 and float(rows[0]["score"]) > float(rows[1]["score"])
    first = [rows[0][name] for name in ("id", "start", "end", "probability", "label", "status", "model")]
    fingerprint = summary("inspect", model)["fingerprint"]
    assert first == ["voice01/session3/01.wav", "0.0", "1.0", "", "voice01", "ok", fingerprint]
    aplda("score", model, voices / "test", "-o", "scores.jsonl")
    assert json.loads(Path("scores.jsonl").read_text().splitlines()[0])["probability"] is None
    assert aplda("score", model, voices / "test").stdout.count("\n") == 25


def test_folder_names_are_labels_only_if_some_are_classes(voices, model):
    for arguments, expected in [
        ([voices / "test" / "voice01"], ""),
        ([voices / "test" / "voice01", "--labels", "folders"], "session3"),
        ([voices / "test", "--labels", "none"], ""),
    ]:
        aplda("score", model, *arguments, "-o", "scores.csv")
        assert set(column("scores.csv", "label")) == {expected}


def test_data_from_another_chain_is_refused_by_stage(voices, model):
    aplda("extract", "mfcc", voices / "test", "--set", "mfcc.preemphasis=0.5", "-o", "features")
    assert "mfcc stage differs" in refused("score", model, "features")
    aplda("train", "system", voices / "test", "-c", "quick", *SMALL, "-o", "other")
    aplda("extract", "ivectors", voices / "test", "--model", "other", "-o", "vectors")
    assert "ubm stage differs" in refused("score", model, "vectors")
    assert "too late" in refused("train", "plda", "vectors", "--set", "ubm.mixtures=8", "-o", "late", code=2)
    assert "kind vectors" in refused("score", "vectors", model)
    assert "needs frames" in refused("train", "ubm", "vectors", "-o", "ubm")


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("ubm.mixture=4", 2, "did you mean ubm.mixtures?"),
        ("ubm.mixtures=many", 2, "ubm.mixtures is 'many'"),
        ("ubm.mixtures=yes", 2, "ubm.mixtures is 'yes'"),
        ("ivector.solver=quick", 2, "choose from exact, fast"),
        ("mfcc.high_hz=9000", 2, "Nyquist frequency, 8000 Hz"),
        ("mfcc.mel_bands=400", 2, "of the 400 mel_bands are empty"),
        ("mfcc.coefficients=41", 2, "exceed the 40 mel_bands"),
        ("ivector.rank=999", 1, "999, above the 320"),
        ("lda.dim=999", 1, "999, and these vectors allow at most 320"),
        ("ubm.mixtures=5000", 1, "5000 mixtures"),
    ],
)
def test_a_bad_setting_gets_one_message_and_leaves_the_output(voices, model, setting, code, message):
    shutil.copy(model, "model")
    assert message in refused(
        "train", "system", voices / "train", "-c", "quick", "--set", setting, "-o", "model", code=code
    )
    assert Path("model").read_bytes() == model.read_bytes()
    assert [path.name for path in Path().iterdir()] == ["model"]


def test_config_show_gives_what_dash_c_takes():
    Path("mine.yaml").write_text(aplda("config", "show", "-c", "quick", "--set", "ubm.mixtures=64").stdout)
    shown = yaml.safe_load(aplda("config", "show", "-c", "mine.yaml").stdout)
    assert (shown["ubm"]["mixtures"], shown["ivector"]["solver"]) == (64, "fast")
    assert "did you mean quick?" in refused("config", "show", "-c", "quik", code=2)


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "reference.md").read_text() == reference(), "run make docs"
