import json
import os
from pathlib import Path

from helpers import aplda, column, start, summary, table


def test_the_score_table(voices, model):
    aplda("score", model, voices / "test", "--criterion", "arithcond,GEOCOND", "--top", 2, "-o", "scores.tsv")
    rows = table("scores.tsv")
    assert ",".join(rows[0]) == "id,start,end,criterion,rank,predicted,score,probability,label,status,model,warning"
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


def test_scoring_one_clip_imports_nothing_slow(voices, model):
    clip = next(voices.glob("test/*/*/*.wav"))
    with start("score", model, clip, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as child:
        imported = {line.rpartition("|")[2].strip() for line in child.communicate()[1].splitlines()}
    assert child.returncode == 0 and "numpy" in imported
    assert imported.isdisjoint({"scipy", "librosa", "acoustic_plda.config.schema", "joblib", "sklearn", "av"})
