"""Nightly runs over a folder that changes."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import SMALL, aplda, column, refused, summary, table, write_audio, write_list

from acoustic_plda.corpora.synthetic import speak
from acoustic_plda.system.artifacts import load_dataset


@pytest.fixture
def night(model):
    for number in range(3):
        write_audio(f"in/={number}.wav", speak(number, 2, 0, 1.0))
    return lambda *more, code=0, output="s.csv", model=model: summary(
        "score", model, "in", "-o", output, "--incremental", *more, code=code
    )


@pytest.mark.parametrize("output", ["s.csv", "s.tsv", "s.jsonl"])
def test_only_new_and_changed_files_are_scored(night, model, output):
    assert night("--top", 2, output=output)["scored"] == 3
    os.utime("in/=0.wav", (1, 1))
    assert night("--top", 2, output=output)["scored"] == 0
    write_audio("in/=1.wav", speak(3, 2, 0, 1.0))
    write_audio("in/new.wav")
    assert night("--top", 2, output=output)["scored"] == 2
    aplda("score", model, "in", "--top", 2, "-o", f"fresh.{output}")
    lines = [re.sub(r"(\.\d)\d+", r"\1", Path(name).read_text()) for name in (output, f"fresh.{output}")]
    assert lines[0] == lines[1]


def test_history_outlives_files_mounts_and_plain_runs(night, model):
    night()
    before = Path("s.csv").read_bytes()
    os.remove("in/=0.wav")
    night()
    assert "history" in refused("score", model, "in", "-o", "s.csv")
    shutil.move("in", "away")
    assert "mounted" in night(code=1)["error"]
    os.mkdir("in")
    assert night()["warnings"] == [] and Path("s.csv").read_bytes() == before
    assert "no audio" in night(output="other.csv", code=1)["error"]
    aplda("score", model, "away", "-o", "s.csv", "--force")
    assert len(table("s.csv")) == 2 and sorted(os.listdir()) == ["away", "in", "s.csv"]


def test_a_changed_model_is_not_mixed_in_silently(night, model):
    old = night()["model"]
    os.remove("in/=0.wav")
    aplda("enroll", model, "--remove", "voice04", "-o", "new")
    report = night(model="new")
    assert (report["remade"], report["other_models"]) == (2, 1)
    assert report["warnings"] == [
        "the model or the options have changed, so 2 inputs were done again; "
        "1 removed input keeps the rows of an earlier model"
    ]
    assert column("s.csv", "model") == [old, report["model"], report["model"]]


def test_a_failure_counts_once_and_is_tried_again_when_it_may_pass(night):
    whole = write_audio("in/copying.wav").read_bytes()
    Path("in/copying.wav").write_bytes(whole[:9000])
    os.utime("in/copying.wav", (1e9, 1e9))  # the copy broke off long ago
    os.symlink("../later.wav", "in/link.wav")
    assert night(code=3)["failed"] == 2
    assert night()["failed_in_output"] == 2
    assert night("--retry-failed", code=3)["failed"] == 2
    Path("in/copying.wav").write_bytes(whole)
    write_audio("later.wav")
    assert night()["scored"] == 2 and column("s.csv", "status") == ["ok"] * 5


def test_a_lost_or_damaged_ledger_doubles_nothing(night, monkeypatch):
    night()
    ledger = Path(".s.csv.aplda-ledger")
    whole = ledger.read_bytes()
    for damage in (b"", whole[:-9], whole[:80] + b"x" + whole[81:]):
        ledger.write_bytes(damage)
        report = night()
        assert report["scored"] == 3 == len(table("s.csv")) and "damaged" in report["warnings"][0]
    ledger.unlink()
    assert night()["scored"] == 3 == len(table("s.csv"))
    for damage in ("{", '{"format": 1, "inputs": {"=0.wav": [1, 2, 3, 4, 5, 6]}}'):
        ledger.unlink()
        Path(".s.csv.aplda-history").write_text(damage)
        assert night()["scored"] == 3 == len(table("s.csv"))
    assert not Path("s.replaced.csv").exists()
    monkeypatch.setattr("acoustic_plda.ledger.storage.FORMAT", 0)
    assert "upgrade" in night(code=1)["error"]


def test_a_changed_list_replaces_a_files_segments(night, model):
    for rows in ([["in/=0.wav", 0, 0.5], ["in/=0.wav", 0.5, 1]], [["in/=0.wav", 0.25, 1]]):
        aplda("score", model, write_list("l.csv", "path,start,end", rows), "-o", "s.csv", "--incremental")
        assert column("s.csv", "start", float) == [row[1] for row in rows]


def test_a_file_under_a_new_id_has_one_set_of_rows(night, model):
    write_audio("more/a.wav")
    for command in (["score", model, "-o", "s.csv"], ["extract", "mfcc", "-o", "features"]):
        for folders in (["in"], ["in", "more"], ["./in/", "more"]):
            aplda(*command, *folders, "--incremental")
    expected = ["in/=0.wav", "in/=1.wav", "in/=2.wav", "more/a.wav"]
    assert column("s.csv", "id") == expected == load_dataset(Path("features")).rows.id.tolist()


def test_a_table_that_was_edited_is_mended(night):
    fingerprint = night("--top", 2)["model"]
    os.remove("in/=2.wav")
    lines = Path("s.csv").read_text().splitlines()
    lines[1] = lines[1].replace(fingerprint, "1.87E+11")
    Path("s.csv").write_text("".join(f"{line},note\n" for line in lines[:4] + lines[5:]))
    assert "the added column note" in night("--top", 2, code=1)["error"]
    assert night("--top", 2, "--force")["scored"] == 2 and column("s.csv", "model") == [fingerprint] * 6


def test_a_list_whose_disk_is_gone(night, model):
    aplda("score", model, write_list("l.csv", "path", [["in/=0.wav"]]), "-o", "s.csv", "--incremental")
    shutil.rmtree("in")
    assert "mounted" in refused("score", model, "l.csv", "-o", "s.csv", "--incremental")


def test_extraction_keeps_the_rate_that_it_began_with():
    for number, rate in enumerate([8000, 16000, 16000]):
        write_audio(f"in/{number}.wav", rate=rate)
        assert summary("extract", "pooled", "in", "-o", "vectors", "--incremental")["inputs"] == 1


def test_extraction(night):
    def extract(*more, code=0):
        return summary("extract", "mfcc", "in", "-o", "features", "--incremental", *more, code=code)

    extract()
    write_audio("in/=1.wav", speak(3, 2, 0, 0.5))
    write_audio("in/0.wav", speak(3, 2, 1, 0.5))
    assert (extract()["inputs"], extract()["inputs"]) == (2, 0)
    aplda("extract", "mfcc", "in", "-o", "fresh")
    assert Path("features").read_bytes() == Path("fresh").read_bytes()
    os.remove("in/0.wav")
    extract()
    assert len(load_dataset(Path("features")).rows) == 4
    assert "another chain" in extract("--set", "mfcc.coefficients=13", code=1)["error"]


def test_quiet_json_strict_and_the_log(night, model, voices):
    result = aplda(
        "train", "system", voices / "train", "-c", "quick", *SMALL, "-o", "m", "--quiet", "--log-file", "log"
    )
    assert result.output == "" and re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", Path("log").read_text())
    Path("in/bad.wav").write_text("text")
    assert "bad.wav: not audio" in aplda("score", model, "in", "-o", "s.csv", "--quiet", code=3).stderr
    before = Path("s.csv").read_bytes()
    stopped = json.loads(aplda("score", model, "in", "-o", "s.csv", "--strict", "--json", code=1).stdout)
    assert stopped["exit_code"] == 1 and "bad.wav" in stopped["error"] and Path("s.csv").read_bytes() == before
