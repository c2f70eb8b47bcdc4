import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, column, refused, sets, start, summary, table, write_audio, write_list

import acoustic_plda
from acoustic_plda.corpora.annotations import read_annotations
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.corpora.synthetic_recordings import sound, soundscape


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    for seed in range(2):
        soundscape(folder / f"annotated/day{seed}.wav", seed)
    soundscape(folder / "new/dawn chorus.wav", 2)
    trained = aplda(
        "train", "system", folder / "annotated", "--background", "room", "-c", "scene", "-o", folder / "model"
    )
    assert "it is of pieces" in trained.stdout
    return folder


def test_from_two_annotated_recordings_to_a_raven_table_for_a_third(field):
    aplda("detect", field / "model", field / "new", "-o", "events.csv", "--raven", "out", "--audacity", "out")
    assert list(table("events.csv")[0]) == "id start end predicted score probability status model warning".split()
    found = summary("evaluate", "events.csv", "--reference", field / "new", "--collar", 0.1)
    assert (
        found["event_f1"] == 1 and found["segment_f1"] > 0.95 and min(column("events.csv", "probability", float)) > 0.5
    )
    expected = [(float(row["start"]), float(row["end"]), row["predicted"]) for row in table("events.csv")]
    for name in ("dawn chorus.Table.1.selections.txt", "dawn chorus.txt"):
        assert [event[1:4] for event in read_annotations(Path("out", name)).items] == expected
    aplda("detect", field / "model", field / "new", "-o", "events.rttm")
    assert Path("events.rttm").read_text().startswith("SPEAKER dawn_chorus 1 ")
    assert summary("evaluate", "events.rttm", "--reference", field / "new")["event_f1"] == 1


def test_events_shorter_than_the_window(field):
    soundscape("short.wav", 3, seconds=(0.2, 0.3))
    aplda("detect", field / "model", "short.wav", "-o", "events.csv")
    assert summary("evaluate", "events.csv", "--reference", "short.txt", "--collar", 0.1)["event_f1"] > 0.9


def test_an_event_that_spans_several_chunks_is_one(field):
    soundscape("long.wav", 4, seconds=(40, 41), count=2)
    aplda("detect", field / "model", "long.wav", "-o", "events.csv")
    assert column("events.csv", "predicted") == ["hiss", "tree frog"]


def test_a_faint_event_is_not_broken_up_by_its_doubtful_windows(field):
    random = np.random.default_rng(0)
    faint = np.pad(0.25 * sound("hiss", 20, random), 4 * RATE)
    write_audio("faint.wav", faint + random.normal(0, 0.01, len(faint)), subtype="FLOAT")
    aplda("detect", field / "model", "faint.wav", "-o", "events.csv")
    (event,) = table("events.csv")
    assert event["predicted"] == "hiss" and float(event["end"]) - float(event["start"]) > 15


def test_a_model_of_clips_leaves_out_the_quiet_and_the_unknown():
    random = np.random.default_rng(0)
    for number in range(24):
        for name in ("hiss", "frog"):
            write_audio(f"clips/{name}/{number}.wav", sound(name, 1.5, random) + random.normal(0, 1e-4, 24000))
        write_audio(f"strangers/{number}.wav", speak(number, 0, 0, 1.5))
    aplda("train", "system", "clips", "-c", "scene", "-o", "model")
    parts = [np.zeros(3 * RATE), sound("frog", 3, random), np.zeros(3 * RATE), speak(0, 0, 0, 3), np.zeros(RATE)]
    write_audio("long.wav", np.concatenate(parts) + random.normal(0, 1e-4, 13 * RATE))
    aplda("detect", "model", "long.wav", "-o", "all.csv")
    aplda("calibrate", "model", "clips", "--strangers", "strangers", "--far", 0.01, "-o", "strict")
    aplda("detect", "strict", "long.wav", "-o", "known.csv")
    (event,) = [row for row in table("known.csv") if float(row["end"]) - float(row["start"]) > 0.5]
    assert event["predicted"] == "frog" and float(event["start"]) == pytest.approx(3, abs=0.3)
    assert float(event["end"]) == pytest.approx(6, abs=0.3) and max(column("all.csv", "end", float)) > 11.5


def test_a_persons_own_labels_are_not_replaced(field):
    soundscape("here/rec.wav", 2, count=2)
    before = Path("here/rec.txt").read_bytes()
    assert "holds something else" in refused("detect", field / "model", "here", "--audacity", "here")
    assert Path("here/rec.txt").read_bytes() == before
    for _ in range(2):
        aplda("detect", field / "model", "here", "--raven", "out", "-o", "events.rttm")
    Path("events.rttm").write_text("SPEAKER rec 1 0 1 <NA> <NA> mine <NA> <NA>\n")
    assert "holds something else" in refused("detect", field / "model", "here", "-o", "events.rttm")


@pytest.mark.parametrize("output", ["events.csv", "events.jsonl", "events.rttm"])
def test_incremental_runs_give_what_one_run_does(field, output):
    soundscape("inbox/b.wav", 2, count=2)
    write_audio("inbox/quiet.wav", np.random.default_rng(0).normal(0, 0.01, 5 * RATE))
    Path("inbox/broken.wav").write_bytes(b"RIFF")
    os.utime("inbox/broken.wav", (1e9, 1e9))  # so long ago that nothing is still writing it
    command = "detect", field / "model", "inbox", "--incremental", "-o", output
    assert summary(*command, code=3)["inputs"] == 3
    soundscape("inbox/a.wav", 3, count=2)
    assert [summary(*command)[name] for name in ("inputs", "unchanged")] == [1, 4]
    aplda("detect", field / "model", "inbox", "-o", f"whole.{output}", code=3)
    assert Path(output).read_text() == Path(f"whole.{output}").read_text()
    assert summary(*command, "--min-probability", 0.1, code=3)["remade"] == 4


def test_odd_recordings(field):
    write_audio("odd/tiny.wav", np.full(10, 0.1))
    write_audio("odd/zeros.wav", np.zeros(RATE))
    write_audio("odd/nan.wav", np.full(RATE, np.nan), subtype="FLOAT")
    found = summary("detect", field / "model", "odd", "-o", "events.csv", code=3)
    assert found["without_events"] == 2 and column("events.csv", "id") == ["nan.wav"]
    assert "did you mean room" in refused("detect", field / "model", "odd", "--background", "Room", code=2)


def test_a_list_with_a_background_is_annotations(field):
    events = read_annotations(field / "annotated/day0.txt").items
    write_list(
        "list.csv", "filename,onset,offset,event_label", [[field / "annotated/day0.wav", *e[1:4]] for e in events]
    )
    aplda("train", "system", "list.csv", "--background", "room", "-o", "model")
    assert acoustic_plda.load("model").classes == ("hiss", "room", "tree frog")
    write_list("list.csv", "path,start,end,label", [[field / "annotated/day0.wav", 0, 9000, "hiss"]])
    assert "are in seconds" in refused("train", "system", "list.csv", "--background", "room", "-o", "other")


@pytest.mark.parametrize("preset", ["speaker", "paper"])
def test_one_long_file_a_class(voices, preset):
    for voice in range(4):
        signal = np.concatenate([speak(voice, 0, 0, 21), np.zeros(9 * RATE)])
        write_audio(f"long/voice{voice + 1:02}/all.wav", signal + np.random.default_rng(0).normal(0, 1e-3, 30 * RATE))
    found = summary(
        "train", "system", "long", "-c", preset, *sets("ubm.mixtures=2 validation.estimate=true"), "-o", "model"
    )
    assert found["inputs"] == 4 * 7 and found["estimate"]["held_out"] == "segments"
    assert summary("score", "model", voices / "test", "-o", "scores.csv")["accuracy"]["OrdinCond"] > 50
    longer = summary("train", "system", "long", "-c", "quick", *sets("ubm.mixtures=2 pieces.seconds=10"), "-o", "model")
    assert longer["inputs"] == 4 * 3


def test_the_report_draws_the_timeline_over_the_spectrogram(field):
    write_audio("audio2/dawn chorus.wav", soundfile.read(field / "new/dawn chorus.wav", frames=RATE)[0])
    Path("truth.txt").write_text("0.1\t0.9\t<b>$x$\n")
    Path("events.csv").write_text("id,start,end,predicted,score\ndawn chorus.wav,0,1,hiss,1\n")
    command = "evaluate", "events.csv", "--reference", "truth.txt", "--report"
    aplda(*command, "bare.html")
    aplda(*command, "full.html", "--audio", "audio2")
    bare, full = (Path(f"{name}.html").read_text() for name in ("bare", "full"))
    assert (
        "no spectrogram" in bare and "no spectrogram" not in full and len(full) > len(bare) + 5000 and "<b>" not in full
    )


def test_a_spreadsheets_leavings_are_neither_events_nor_comments():
    Path("totals.csv").write_text("filename,onset,offset,event_label\na.wav,1,2,dog\na.wav,3,4,cat\nTotal,4,6,\n")
    assert [one.label for one in read_annotations(Path("totals.csv")).items] == ["dog", "cat"]
    Path("labels.txt").write_text("# by ear\n1\t2\tdog\n#DIV/0!\t4\tcat\n")
    with pytest.raises(acoustic_plda.ApldaError, match=r"labels.txt:3: '#DIV/0!"):
        read_annotations(Path("labels.txt"))


def test_recordings_with_one_stem_keep_their_folders(field):
    for seed, site in enumerate(["siteA", "siteB"]):
        soundscape(f"season/{site}/x.WAV", 2 + seed, count=2 + 2 * seed)
    for output in ("events.csv", "events.rttm"):
        aplda("detect", field / "model", "season", "-o", output, "--raven", "raven")
        found = summary("evaluate", output, "--reference", "season")
        assert found["event_f1"] == 1 and len(found["recordings"]) == 2
    assert summary("evaluate", "events.csv", "--reference", "raven")["event_f1"] == 1
    assert "Begin File" in Path("raven/siteB/x.Table.1.selections.txt").read_text()
    aplda("score", field / "model", "raven/siteB/x.Table.1.selections.txt", "-o", "scores.csv")
    assert column("scores.csv", "predicted") == column("scores.csv", "label") == ["hiss", "tree frog"] * 2


def test_no_recordings_labels_overwrite_anothers(field):
    for name in ("a/b_x", "a_b/x", "a/x"):
        soundscape(f"in/{name}.wav", 2, count=2)
    runs = [start("detect", field / "model", "in", "--audacity", "out", "-o", f"{n}.csv") for n in range(2)]
    codes = {run.communicate() and run.returncode for run in runs}
    assert 0 in codes and codes <= {0, 75}
    assert len(list(Path("out").rglob("[!.]*.txt"))) == 3


def test_a_timeline_has_the_format_of_its_suffix(field):
    srt, webvtt, textgrid = (pytest.importorskip(name) for name in ("srt", "webvtt", "praatio.textgrid"))
    soundscape("rec.wav", 2, count=4)
    for suffix in ("csv", "srt", "vtt", "json", "TextGrid"):
        for _ in range(2):
            aplda("detect", field / "model", "rec.wav", "-o", f"out.{suffix}")
    expected = [(float(row["start"]), row["predicted"]) for row in table("out.csv")]
    assert len(expected) == 4
    assert [(cue.start.total_seconds(), cue.content) for cue in srt.parse(Path("out.srt").read_text())] == expected
    assert [cue.text for cue in webvtt.read("out.vtt")] == [name for _, name in expected]
    assert [(row["start"], row["predicted"]) for row in json.loads(Path("out.json").read_text())] == expected
    tiers = textgrid.openTextgrid("out.TextGrid", includeEmptyIntervals=False).tiers
    assert sorted((one.start, one.label) for tier in tiers for one in tier.entries) == expected
    assert "one recording" in refused("detect", field / "model", field / "annotated", "-o", "two.srt", code=2)
    assert "is for detect" in refused("score", field / "model", "rec.wav", "-o", "scores.srt", code=2)


def test_a_stream_with_long_windows_is_as_prompt_as_any(field):
    random = np.random.default_rng(0)
    signal = np.pad(sound("hiss", 10, random), (2 * RATE, 60 * RATE)) + random.normal(0, 0.01, 72 * RATE)
    stream = acoustic_plda.load(field / "model").stream(RATE, window=10)
    arrivals = [second + 1 for second, block in enumerate(np.split(signal, 72)) for _ in stream.feed(block)]
    assert arrivals and arrivals[0] <= 12 + 33 + 5  # the event's end is known to half a window


def test_an_empty_annotation_file_gives_no_rows(field):
    soundscape("in/a.wav", 2, count=2)
    write_audio("in/b.wav")
    Path("in/b.txt").touch()
    aplda("score", field / "model", "in", "--labels", "annotations", "-o", "scores.csv")
    assert column("scores.csv", "id") == ["a.wav"] * 2
