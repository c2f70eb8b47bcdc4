"""count, evaluate and review know what was analysed, and of which audio."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, column, refused, summary, table, write_audio, write_list

import acoustic_plda
from acoustic_plda.corpora.annotations import read_annotations
from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.corpora.synthetic_recordings import soundscape

FIRST, SECOND = "20240501_050000", "20240502_050000"


@pytest.fixture(autouse=True)
def two(frog_model, in_scratch_folder):
    """The pond has 4 and 2 events, and the wood has none in files of the same names."""
    soundscape(f"two/pond/{FIRST}.wav", 1, count=4)
    soundscape(f"two/pond/{SECOND}.wav", 2, count=2)
    for seed, stem in enumerate([FIRST, SECOND]):
        write_audio(f"two/wood/{stem}.wav", np.random.default_rng(seed).normal(0, 0.01, 30 * RATE))
        Path(f"two/wood/{stem}.txt").touch()
    aplda("detect", frog_model, "two", "-o", "two.csv")


def counts(*arguments):
    """The events of each row's site and day, over all classes, or None where they are not known."""
    aplda("count", *arguments, "--by", "day", "-o", "counts.csv")
    found = {}
    for row in table("counts.csv"):
        key = f"{row['site']} {row['period'][-1]}"
        found[key] = None if row["events"] == "" else found.get(key, 0) + int(row["events"])
    return found


ALL = {"pond 1": 4, "pond 2": 2, "wood 1": 0, "wood 2": 0}


def test_audio_that_detect_has_not_seen_is_no_zero():
    soundscape("two/pond/20240503_050000.wav", 3, count=2)
    soundscape(f"two/wood/{SECOND}.wav", 4, count=2)
    assert counts("two.csv", "two") == ALL | {"pond 3": None, "wood 2": None}
    for row in table("counts.csv"):
        assert row["minutes_not_analysed"] == (row["minutes_recorded"] if row["events"] == "" else "0.0")
    os.remove(".two.csv.aplda-ledger")
    assert counts("two.csv", "two") == ALL | {"pond 3": None, "wood 2": None}


def test_digital_silence_is_no_zero(frog_model):
    write_audio(f"two/wood/{FIRST}.wav", np.zeros(30 * RATE))
    write_audio(f"two/wood/{SECOND}.wav", np.pad(soundfile.read(f"two/wood/{SECOND}.wav")[0], (0, 45 * RATE)))
    assert "digital silence" in aplda("detect", frog_model, "two", "-o", "two.csv", "--quiet").stderr
    for _ in range(2):
        assert counts("two.csv", "two") == ALL | {"wood 1": None}
        assert column("counts.csv", "minutes_not_analysed", float)[4::2] == [0.5, 0.75]
        Path(".two.csv.aplda-ledger").unlink(missing_ok=True)


def test_deleted_and_moved_audio_keeps_its_events():
    os.remove(f"two/pond/{FIRST}.wav")
    assert counts("two.csv", "two") == counts("two.csv") == ALL
    shutil.copytree("two", "copy", copy_function=shutil.copy)
    assert counts("two.csv", "copy") == ALL
    for path in Path("two").rglob("*.wav"):
        path.unlink()
    assert counts("two.csv", "two") == ALL
    assert [sum(row.events for row in acoustic_plda.count("two.csv", *data)) for data in ([], ["two/pond"])] == [6, 6]
    os.remove(".two.csv.aplda-ledger")
    assert "give the recordings" in refused("count", "two.csv", code=2)


def test_a_site_never_gets_the_events_of_its_namesake(frog_model):
    assert counts("two.csv", "two/wood") == {"wood 1": 0, "wood 2": 0}
    assert counts("two.csv", "two/pond") == {"pond 1": 4, "pond 2": 2}
    assert summary("evaluate", "two.csv", "--reference", "two/wood")["classes"] == {}
    assert summary("evaluate", "two.csv", "--reference", "two/pond")["event_f1"] == 1
    aplda("detect", frog_model, "two/pond", "-o", "pond.csv")
    assert counts("pond.csv", "two/wood") == {"wood 1": None, "wood 2": None}
    assert list(summary("evaluate", "pond.csv", "--reference", "two")["recordings"]) == [
        f"pond/{FIRST}",
        f"pond/{SECOND}",
    ]
    os.remove(".two.csv.aplda-ledger")
    assert "which DATA lacks" in refused("count", "two.csv", "two/wood")
    assert "is about pond/" in refused("evaluate", "two.csv", "--reference", "two/wood")
    assert "which was not found" in refused("review", "two.csv", "two/wood", "-o", "page.html")


def test_a_recording_without_an_annotation_file_is_no_zero():
    os.remove(f"two/pond/{SECOND}.txt")
    assert counts("two", "two") == ALL | {"pond 2": None}
    assert counts(f"two/pond/{FIRST}.txt", "two/pond") == {"pond 1": 4, "pond 2": None}


def test_a_class_that_an_earlier_model_lacked_is_no_zero(frog_model):
    aplda("enroll", frog_model, "--remove", "hiss", "-o", "earlier")
    aplda("detect", "earlier", "two/pond", "-o", "pond.csv", "--incremental")
    os.remove(f"two/pond/{FIRST}.wav")
    aplda("detect", frog_model, "two/pond", "-o", "pond.csv", "--incremental")
    aplda("count", "pond.csv", "-o", "counts.csv")
    assert column("counts.csv", "events") == ["", "2", "1", "1"]


def test_rejected_hits_are_not_events():
    rows = [row for row in table("two.csv") if row["predicted"] == "tree frog"]
    verdicts = ["accepted", "Rejected", "rejected"]
    judged = [
        [f"two/{row['id']}", row["start"], row["end"], "tree frog", v] for row, v in zip(rows, verdicts, strict=True)
    ]
    write_list("confirmed.csv", "path,start,end,label,verdict", judged)
    assert counts("confirmed.csv", "two") == {"pond 1": 1, "pond 2": 0, "wood 1": None, "wood 2": None}
    found = summary("evaluate", "two.csv", "--reference", "confirmed.csv")["classes"]
    assert list(found) == ["tree frog"] and found["tree frog"]["precision"] == pytest.approx(1 / 3, abs=1e-3)
    assert len(read_annotations(Path("confirmed.csv")).items) == 1
    write_list(
        "marked.csv",
        ",".join([*rows[0], "verdict"]),
        [[*row.values(), v] for row, v in zip(rows, verdicts, strict=True)],
    )
    assert summary("count", "marked.csv", "two", "-o", "counts.csv")["events"] == 1


@pytest.mark.parametrize(("start", "end"), [(100, 101), (3, 100), (5, 4), (-2, 1)])
def test_an_impossible_event_is_refused_by_its_row(start, end):
    lines = Path("two.csv").read_text().splitlines()
    cells = lines[2].split(",")
    Path("two.csv").write_text(
        "\n".join([*lines[:2], ",".join([cells[0], str(start), str(end), *cells[3:]]), *lines[3:], ""])
    )
    assert "two.csv:3: " in refused("count", "two.csv")
    assert "two.csv:3: " in refused("evaluate", "two.csv", "--reference", "two")
    assert "two.csv:3: " in refused("review", "two.csv", "-o", "page.html")
    Path("labels.txt").write_text(f"1\t2\tfrog\n{start}\t{end}\tfrog\n")
    assert "labels.txt:2: " in refused("count", "labels.txt", f"two/pond/{FIRST}.wav")
    row = acoustic_plda.TimelineRow(f"pond/{FIRST}.wav", start, end, "frog", 1, 1, "ok", "")
    with pytest.raises(acoustic_plda.ApldaError, match="events:1: "):
        acoustic_plda.count([row], "two")


def test_warned_events_and_runners_up(model, voices):
    rows = [
        [f"{FIRST}.wav", n, n + 1, "frog", "ok", warning]
        for n, warning in enumerate(["", "clipped", "differs most at 1 Hz"])
    ]
    aplda(
        "count",
        write_list("warned.csv", "id,start,end,predicted,status,warning", rows),
        f"two/pond/{FIRST}.wav",
        "-o",
        "counts.csv",
    )
    assert [(row["events"], row["events_warned"]) for row in table("counts.csv")] == [("3", "1")]
    aplda("score", model, voices / "test", "--top", 3, "--criterion", "all", "-o", "scores.csv")
    assert summary("count", "scores.csv", voices / "test", "-o", "counts.csv")["events"] == 24


@pytest.mark.parametrize("stem", ["99991231_235959", "00010101_000000"])
def test_an_impossible_date_is_no_date(frog_model, stem):
    soundscape(f"odd/{stem}.wav", 1, count=2)
    aplda("detect", frog_model, "odd", "-o", "odd.csv")
    assert "nothing says when" in refused("count", "odd.csv", "--by", "hour")


def test_review_plays_only_the_audio_that_was_analysed():
    soundscape(f"two/pond/{FIRST}.wav", 5, count=4)
    report = summary("review", "two.csv", "-o", "page.html")
    assert report["inputs"] == 2 and FIRST in report["warnings"][0]
    os.renames(f"two/pond/{SECOND}.wav", "kept/renamed.wav")
    assert summary("review", "two.csv", "kept", "-o", "page.html")["inputs"] == 2


def test_a_table_without_a_byte_is_no_zero():
    Path("failed.csv").touch()
    assert "is empty" in refused("count", "failed.csv", "two")
