"""An incremental table loses no decision and doubles none, whatever happens to its files or to itself."""

import itertools
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, column, kill, refused, summary, table, write_audio, write_list

from acoustic_plda.corpora.annotations import read_annotations
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.corpora.synthetic_recordings import soundscape
from acoustic_plda.system.artifacts import load_dataset


def record(name, seed):
    """A hiss and then a frog."""
    soundscape(f"inbox/{name}", seed, seconds=(1, 1.5), count=2).with_suffix(".txt").unlink()
    return Path("inbox", name)


@pytest.fixture
def night(frog_model):
    record("a.wav", 1), record("b.wav", 2)

    def night(*more, output="events.csv", model=frog_model, code=0):
        return summary("detect", model, "inbox", "-o", output, "--incremental", *more, code=code)

    return night


def replaced():
    return [(row["id"], row["predicted"], row["reason"]) for row in table("events.replaced.csv")]


@pytest.mark.parametrize("output", ["events.csv", "events.json", "events.rttm"])
def test_only_changed_or_dropped_decisions_are_replaced(night, frog_model, output):
    night(output=output)
    aplda("enroll", frog_model, "--rename", "hiss=snake", "-o", "renamed")
    assert night(output=output, model="renamed")["replaced"] == 2
    record("a.wav", 3)
    night(output=output, model="renamed")
    assert [(name, label.replace("_", " "), reason) for name, label, reason in replaced()] == [
        ("a.wav", "hiss", "the model or the options changed"),
        ("b.wav", "hiss", "the model or the options changed"),
        ("a.wav", "snake", "the file now holds other audio"),
        ("a.wav", "tree frog", "the file now holds other audio"),
    ]
    assert ",".join(table("events.replaced.csv")[0]).endswith("model,warning,replaced_at,reason")


def test_a_reused_name_with_the_same_answer_is_still_another_recording(model):
    for clip in range(2):
        write_audio("inbox/REC001.wav", speak(0, 2, clip, 1.0))
        printed = aplda("score", model, "inbox", "-o", "events.csv", "--incremental", "--print-new").stdout
        assert printed == Path("events.csv").read_text().partition("\n")[2]
    assert replaced() == [("REC001.wav", column("events.csv", "predicted")[0], "the file now holds other audio")]


def test_a_table_of_the_users_own_is_not_added_to(night):
    night()
    before = Path("events.csv").read_bytes()
    for name in ("events.replaced.csv", "events.csv.replaced.csv"):
        Path(name).write_text("my,notes\n")
    record("a.wav", 3)
    assert "move it away" in night(code=1)["error"] and Path("events.csv").read_bytes() == before


def test_a_kill_at_any_step_loses_and_doubles_nothing(night, frog_model):
    command = "detect", frog_model, "inbox", "-o", "out/events.csv", "--incremental", "--audacity", "out/labels"
    aplda(*command)
    shutil.copytree("out", "before")
    os.rename("inbox/a.wav", "inbox/moved.wav")
    record("b.wav", 3)
    outcomes = set()
    for step in itertools.count(0, 2):
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        was_killed = kill(command, step)
        assert summary("count", "out/events.csv", "-o", "counts.csv")["warnings"] == []
        aplda(*command)
        gone = [(row["id"], row["start"]) for row in table("out/events.replaced.csv")]
        labels = sorted(path.name for path in Path("out/labels").glob("[!.]*"))
        outcomes.add((Path("out/events.csv").read_text(), *gone, *labels))
        if not was_killed:
            break
    assert step > 10 and len(outcomes) == 1 and len(gone) == 2 and labels == ["b.txt", "moved.txt"]


def test_rows_follow_a_file_that_is_copied_and_then_deleted_or_converted(night):
    night()
    os.mkdir("inbox/kept")
    shutil.copy("inbox/a.wav", "inbox/kept")
    night()
    os.remove("inbox/a.wav")
    write_audio("inbox/b.flac", soundfile.read("inbox/b.wav", dtype="int16")[0])
    os.remove("inbox/b.wav")
    assert night()["replaced"] == 0 and column("events.csv", "id") == ["b.flac"] * 2 + ["kept/a.wav"] * 2


@pytest.mark.parametrize(
    ("copy", "then", "kept"),
    [
        ("k/a.wav", "rm a.wav; mv k j", "j/a.wav"),
        ("pond_a.wav", "rm a.wav", "pond_a.wav"),
        ("pond_a.wav", "rm pond_a.wav", "a.wav"),
        ("pond_a.wav", "rm a.wav pond_a.wav", "pond_a.wav"),
    ],
)
def test_a_copy_leaves_one_set_of_rows_whichever_file_is_deleted(night, frog_model, copy, then, kept):
    night()
    Path("inbox", copy).parent.mkdir(exist_ok=True)
    shutil.copy2("inbox/a.wav", f"inbox/{copy}")
    night()
    aplda("enroll", frog_model, "--rename", "hiss=snake", "-o", "renamed")
    night(model="renamed")  # both are now analysed in one run
    subprocess.run(then, shell=True, cwd="inbox", check=True)
    night(model="renamed")
    assert events_by_id() == {kept: 2, "b.wav": 2}


def test_a_correction_that_the_remaining_copy_lacks_is_kept_as_replaced(night):
    night()
    Path("events.csv").write_text(Path("events.csv").read_text().replace("hiss", "snake", 1))
    shutil.copy2("inbox/a.wav", "inbox/c.wav")
    night()
    os.remove("inbox/a.wav")
    night()
    assert replaced() == [("a.wav", "snake", "the file was deleted, and its copy has another answer")]


def test_equal_files_that_arrive_together_stay_two(night):
    shutil.copy2("inbox/a.wav", "inbox/c.wav")
    night()
    os.remove("inbox/a.wav")
    night()
    assert events_by_id() == {"a.wav": 2, "b.wav": 2, "c.wav": 2}


@pytest.mark.parametrize(("output", "old", "new"), [("e.csv", "hiss", "hiss,x"), ("e.jsonl", "{", '{"note": "x", ')])
def test_a_fault_in_an_earlier_row_is_not_taken_for_a_cut(night, output, old, new):
    night(output=output)
    shutil.rmtree("inbox")
    os.mkdir("inbox")
    first, *others = Path(output).read_text().splitlines()
    edited = first + "\n" + "\n".join(others).replace(old, new, 1)
    Path(output).write_text(edited)
    night(output=output, code=1)
    assert Path(output).read_text() == edited


def test_more_ranks_are_another_answer(model):
    write_audio("inbox/a.wav", speak(0, 2, 0, 1.0))
    for top in (1, 2):
        aplda("score", model, "inbox", "-o", "scores.csv", "--incremental", "--top", top)
        assert len(table("scores.csv")) == top


def test_the_rows_of_a_deleted_file_stay_if_its_copy_is_overwritten(night):
    night()
    shutil.copy2("inbox/a.wav", "inbox/c.wav")
    night()
    os.remove("inbox/a.wav")
    record("c.wav", 3)
    night()
    assert events_by_id() == {"a.wav": 2, "b.wav": 2, "c.wav": 2}


def test_equal_files_of_a_dead_recorder_are_separate_recordings(night):
    for day in (1, 2):
        path = write_audio(f"inbox/{day}/dead.wav", np.zeros(6 * RATE))
        os.utime(path, (day, day))
        assert night()["moved"] == 0
        path.unlink()
    assert summary("count", "events.csv", "-o", "counts.csv")["minutes_not_analysed"] == 0.2


def test_extracted_rows_follow_a_file_and_outlast_an_empty_inbox(night):
    command = "extract", "mfcc", "inbox", "-o", "features", "--incremental"
    aplda(*command)
    os.rename("inbox/a.wav", "inbox/z.wav")
    assert summary(*command)["inputs"] == 0
    aplda(*command[:3], "-o", "fresh")
    for path in Path("inbox").iterdir():
        path.unlink()
    assert aplda(*command, "--quiet").output == "" and Path("features").read_bytes() == Path("fresh").read_bytes()
    assert load_dataset(Path("features")).rows.id.tolist() == ["b.wav", "z.wav"]


@pytest.mark.parametrize("output", ["events.csv", "events.jsonl", "events.json", "events.rttm"])
@pytest.mark.parametrize("n_bytes", [3, 14, 50])
def test_a_cut_table_is_refused_by_count_and_mended(night, output, n_bytes):
    night(output=output)
    whole = Path(output).read_bytes()
    Path(output).write_bytes(whole[:-n_bytes])
    assert f"{output}:" in refused("count", output)
    assert night(output=output)["inputs"] == 1 and Path(output).read_bytes() == whole


def test_lost_rows_of_deleted_audio_are_no_zero(night):
    night()
    os.remove("inbox/b.wav")
    Path("events.csv").write_text("".join(Path("events.csv").read_text().splitlines(keepends=True)[:3]))
    for n_warnings in (1, 0):
        aplda("count", "events.csv", "-o", "counts.csv")
        assert column("counts.csv", "events") == ["1", "1", "", ""]
        assert sum("lost rows" in warning for warning in night()["warnings"]) == n_warnings


def test_a_list_that_grows_changes_no_model(night, frog_model):
    rows = [["inbox/a.wav", 0, 5], ["inbox/b.wav", 0, 5]]
    for count in (1, 2):
        listed = write_list("list.csv", "path,start,end", rows[:count])
        report = summary("detect", frog_model, listed, "-o", "events.csv", "--incremental")
        assert (report["inputs"], report["warnings"]) == (1, [])
    report = summary("count", "events.csv", "-o", "counts.csv")
    assert report["minutes_recorded"] - report["minutes_not_analysed"] == pytest.approx(10 / 60, abs=0.002)


def test_raven_tables_say_what_one_run_would(night, frog_model):
    def tables_in(folder):
        return {path.relative_to(folder): path.read_text() for path in Path(folder).rglob("[!.]*.txt")}

    def assert_in_step(n_inputs, code=0):
        assert night("--raven", "raven", code=code)["inputs"] == n_inputs
        shutil.rmtree("fresh", ignore_errors=True)
        aplda("detect", frog_model, "inbox", "--raven", "fresh", code=code)
        assert tables_in("raven") == tables_in("fresh")

    night()
    assert_in_step(2)  # since the bands were not measured
    os.rename("inbox/a.wav", "inbox/c.wav")
    os.remove("raven/b.Table.1.selections.txt")
    assert_in_step(0)
    record("wood/b.wav", 4)
    assert_in_step(1)
    Path("inbox/c.wav").write_text("no audio")
    assert_in_step(1, code=3)


def test_labels_that_were_corrected_by_hand_are_kept_and_told_of_once(night):
    night("--audacity", "labels")
    Path("labels/a.txt").write_text("1\t2\tmine\n")
    record("a.wav", 3)
    assert [len(night("--audacity", "labels")["warnings"]) for _ in range(2)] == [1, 0]
    assert [event.label for event in read_annotations(Path("labels/a.txt")).items] == ["mine"]


def events_by_id(output="events.csv"):
    return dict(Counter(column(output, "id")))


def test_a_file_that_is_named_after_its_time_once_it_is_whole(night):
    samples, _ = soundfile.read("inbox/a.wav", dtype="int16")
    soundfile.write("inbox/a.wav", samples[: len(samples) // 2], RATE)
    night()
    os.remove("inbox/a.wav")
    soundfile.write("inbox/20240501_050000.wav", samples, RATE)
    shutil.copyfile("inbox/b.wav", "inbox/20240501_060000.wav")
    os.remove("inbox/b.wav")
    night()
    assert events_by_id() == {"20240501_050000.wav": 2, "20240501_060000.wav": 2}
    shutil.copyfile("inbox/20240501_060000.wav", "inbox/20240501_070000.wav")
    os.remove("inbox/20240501_060000.wav")
    night()
    assert len(events_by_id()) == 3  # equal bytes, but another hour


def test_a_temporary_copy_that_is_deleted_a_night_later(night):
    os.rename("inbox/a.wav", "inbox/a.tmp.wav")
    night()
    shutil.copyfile("inbox/a.tmp.wav", "inbox/a.wav")
    night()
    os.remove("inbox/a.tmp.wav")
    night()
    assert events_by_id() == {"a.wav": 2, "b.wav": 2}


def test_tables_of_one_stem_each_keep_their_replaced_rows(night, frog_model):
    for seed in (3, 4, 5):
        record("a.wav", seed)
        aplda("score", frog_model, "inbox", "-o", "events.csv", "--incremental")
        night(output="events.jsonl")
    assert "criterion" in table("events.replaced.csv")[0]
    assert column("events.jsonl.replaced.csv", "id") == ["a.wav"] * 4


def test_another_folder_does_not_replace_a_deleted_namesake(night, frog_model):
    night()
    os.remove("inbox/a.wav")
    os.renames(record("c.wav", 3), "other/a.wav")
    for folders in (["inbox", "other"], ["other"]):
        aplda("detect", frog_model, *folders, "-o", "events.csv", "--incremental")
    assert events_by_id() == {"a.wav": 2, "inbox/a.wav": 2, "inbox/b.wav": 2}
    assert not Path("events.replaced.csv").exists()


@pytest.mark.parametrize("change", ["moved", "emptied and moved", "linked", "damaged ledger"])
def test_deleted_audio_counts_wherever_its_folder_now_is(night, change, monkeypatch):
    night()
    os.remove("inbox/a.wav")
    if change == "emptied and moved":
        os.remove("inbox/b.wav")
    if change == "damaged ledger":
        Path(".events.csv.aplda-ledger").write_bytes(b"")
        night()
    elif change == "linked":
        os.rename("inbox", "disk")
        os.symlink("disk", "inbox")
    else:
        for name in ("inbox", "events.csv", ".events.csv.aplda-ledger"):
            os.renames(name, f"project/{name}")
        monkeypatch.chdir("project")
    folder = "disk" if change == "linked" else "inbox"
    for _ in range(2):
        assert summary("count", "events.csv", folder, "-o", "counts.csv")["events"] == 4
        night()


def test_events_of_a_folder_that_has_vanished_are_not_left_out(night):
    night()
    shutil.rmtree("inbox")
    os.mkdir("elsewhere")
    assert "leave DATA out" in refused("count", "events.csv", "elsewhere")
