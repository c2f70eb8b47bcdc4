"""Starting from five examples, or from normal sound alone."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, column, refused, sets, summary, table, write_audio, write_list
from networks import voice_model
from sklearn.metrics import roc_auc_score

import acoustic_plda
from acoustic_plda.corpora.annotations import read_annotations
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.corpora.synthetic_recordings import conversation, machine, sound, soundscape
from acoustic_plda.models.engine import SERIAL
from acoustic_plda.tasks.search.embedding import Windows
from acoustic_plda.tasks.search.ranking import Recording, best_hits


@pytest.fixture
def season():
    for seed in range(2):
        soundscape(f"season/{seed}.wav", seed, seconds=(0.8, 1.2), count=8)
    for number in range(5):
        for name in ("frog", "hiss"):
            write_audio(f"{name}/{number}.wav", sound(name, 1.0, np.random.default_rng(number)))


def labels_at(hits):
    """The event that the middle of each lies in."""
    found = []
    for hit in hits:
        events = read_annotations(Path("season", hit["id"]).with_suffix(".txt")).items
        middle = (float(hit["start"]) + float(hit["end"])) / 2
        found.append(next(((hit["id"], one.start, one.label) for one in events if one.start < middle < one.end), None))
    return found


def test_each_occurrence_is_found_once(season):
    aplda("search", "season", "--like", "frog", "--top", 12, "-o", "hits.csv", "--audacity", "out", "--raven", "out")
    hits = table("hits.csv")
    assert list(hits[0]) == ["id", "start", "end", "score", "status", "predicted"] and len(hits) == 12
    found = labels_at(hits[:8])
    assert len(set(found)) == 8 and {one[2] for one in found} == {"tree frog"}
    assert sum(len(read_annotations(path).items) for path in Path("out").glob("[01]*")) == 2 * 12
    in_python = acoustic_plda.search("season", "frog", top=12)
    assert [hit.start for hit in in_python] == column("hits.csv", "start", float)


def test_examples_in_a_recording_and_false_hits(season):
    soundscape("marked.wav", 5, seconds=(0.8, 1.2), count=6)
    assert "as one sound" in aplda("search", "season", "--like", "marked.txt", "-o", "both.csv").stderr
    aplda("search", "season", "--like", "marked.txt", "--unlike", "frog", "-o", "hits.csv")
    assert {one[2] for one in labels_at(table("hits.csv")[:6])} == {"hiss"}
    aplda("search", "season", "--like", "marked.txt", "--unlike", "hiss", "-o", "hits.csv")
    assert {one[2] for one in labels_at(table("hits.csv")[:6])} == {"tree frog"}


def test_an_index_embeds_only_what_is_new_changed_or_damaged(season):
    command = "search", "season", "--like", "frog", "--index", "index", "-o", "hits.csv"
    assert summary(*command)["embedded"] == 2
    first = Path("hits.csv").read_text()
    assert summary(*command)["embedded"] == 0 and Path("hits.csv").read_text() == first
    next(Path("index").rglob("*.windows")).write_bytes(b"cut")
    assert summary(*command)["embedded"] == 1
    soundscape("season/1.wav", 7, count=2)
    write_audio("season/silent.wav", np.zeros(RATE))
    Path("season/broken.wav").write_text("RIFF")
    assert summary(*command, code=3)["embedded"] == 3 and table("hits.csv")[-1]["id"] == "broken.wav"


def test_one_voice_by_a_model_or_an_encoder(model):
    conversation("season/talk.wav", [0, 1, 2], turns=6)
    for number in range(3):
        write_audio(f"wanted/{number}.wav", speak(1, 2, 20 + number, 3.0))
    for option in (["--model", model], ["--encoder", voice_model()]):
        aplda("search", "season", "--like", "wanted", *option, "--top", 2, "-o", "hits.csv")
        turns = [one for one in read_annotations(Path("season/talk.rttm")).items if one.label == "voice02"]
        starts = column("hits.csv", "start", float)
        assert len(starts) == 2 and all(any(turn.start - 1 < start < turn.end for turn in turns) for start in starts)
    assert "not both" in refused(
        "search", "season", "--like", "wanted", "--model", model, "--encoder", "voice.onnx", code=2
    )


def test_rejected_hits_are_background_and_unheard_audio_is_not(season):
    rows = [
        (f"season/{seed}.wav", one.start, one.end, "frog", "rejected" if one.label == "hiss" else "accepted")
        for seed in range(2)
        for one in read_annotations(Path(f"season/{seed}.txt")).items[:4]
    ]
    write_list("confirmed.csv", "path,start,end,label,verdict", rows)
    aplda("train", "system", "confirmed.csv", *sets("events.hidden=32"), "-o", "model")
    aplda("detect", "model", "season", "-o", "events.csv")
    assert [one and one[2] for one in labels_at(table("events.csv"))] == ["tree frog"] * 8


def test_a_detector_of_accepted_hits_alone_learns_the_other_sounds_from_the_rest_of_their_recordings(season):
    rows = [
        (f"season/{seed}.wav", event.start, event.end, "frog", "accepted")
        for seed in range(2)
        for event in read_annotations(Path(f"season/{seed}.txt")).items[:4]
        if event.label != "hiss"
    ]
    write_list("confirmed.csv", "path,start,end,label,verdict", rows)
    assert "estimate" not in summary("train", "system", "confirmed.csv", *sets("events.hidden=32"), "-o", "model")
    aplda("detect", "model", "season", "-o", "events.csv")
    assert [event and event[2] for event in labels_at(table("events.csv"))] == ["tree frog"] * 8


@pytest.fixture(scope="module")
def pump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pump")
    for number in range(60):
        speed, is_faulty = ("slow", "fast")[number % 2], number in (3, 4)
        write_audio(
            folder / f"train/{speed}/day{number % 5}/{number}.wav",
            machine(1.0, number, hz=80 + 60 * (number % 2), whine=is_faulty),
        )
    for number in range(50):
        name = "normal" if number < 40 else "whining"
        write_audio(
            folder / f"test/{name}/{number}.wav",
            machine(1.0, 100 + number, hz=80 + 60 * (number % 2), whine=number >= 40),
        )
    assert "3.wav" in aplda("train", "normal", folder / "train", "-o", folder / "model").stderr
    return folder


def test_faults_are_unusual_though_some_were_in_training(pump):
    aplda("score", pump / "model", pump / "test", "-o", "scores.csv")
    rows = table("scores.csv")
    faulty = [row for row in rows if row["label"] == "whining"]
    assert all(
        row["predicted"] == "unusual" and row["warning"].startswith("differs most at 2000 to 4000 Hz (+")
        for row in faulty
    )
    found = summary("evaluate", "scores.csv")
    truth, scores = [row["label"] != "normal" for row in rows], column("scores.csv", "score", float)
    assert found["auc"] == roc_auc_score(truth, scores) == found["partial_auc"] == 1 and found["false_alarm_rate"] <= 15
    aplda("train", "normal", pump / "train", "--far", 0.5, "-o", "eager")
    assert summary("score", "eager", pump / "test", "-o", "more.csv")["unusual"] > column(
        "scores.csv", "predicted"
    ).count("unusual")
    assert "no classes to add to" in refused("enroll", "eager", pump / "test", "-o", "more")


def test_normal_sound_has_percentile_spectra_only_on_request(pump):
    aplda("train", "normal", pump / "train", *sets("pooled.percentile_spectra=true"), "-o", "wider")
    configs = [summary("inspect", path)["config"] for path in (pump / "model", "wider")]
    assert [config["pooled"]["percentile_spectra"] for config in configs] == [False, True]


def test_detect_gives_the_unusual_stretch_of_a_long_recording():
    model = acoustic_plda.train_normal([machine(25, seed) for seed in range(4, 12)], sample_rate=RATE, far=0.03)
    signal = np.concatenate([machine(20, 1), machine(10, 2, whine=True), machine(20, 3)])
    event = max(model.detect(signal, sample_rate=RATE), key=lambda row: row.score)
    assert (
        event.predicted == "unusual"
        and event[1:3] == pytest.approx((20, 30), abs=4)
        and "2000 to 4000" in event.warning
    )


@pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")
@pytest.mark.parametrize("level", [0, 1e-4])
def test_a_dead_microphone_is_not_normal(pump, level):
    dead = np.random.default_rng(0).normal(0, level, 40 * RATE)
    path = write_audio("night.wav", np.concatenate([machine(10, 1, hz=80), dead, machine(10, 2, hz=80)]))
    aplda("detect", pump / "model", path, "-o", "unusual.csv")
    stream = acoustic_plda.load(pump / "model").stream(RATE, latency=2)
    live = [row for row in stream.feed(soundfile.read(path)[0]) + stream.close() if row.end > row.start]
    for found in (
        [(float(row["start"]), float(row["end"])) for row in table("unusual.csv")],
        [row[1:3] for row in live],
    ):
        assert max(found, key=lambda times: times[1] - times[0]) == pytest.approx((10, 50), abs=2)


def test_a_list_limits_the_search_to_its_spans(season):
    write_list("part.csv", "path,start,end", [["season/0.wav", 0, 9], ["season/0.wav", 20, 25.5]])
    aplda("search", "part.csv", "--like", "frog", "--top", 6, "-o", "hits.csv")
    spans = list(zip(column("hits.csv", "start", float), column("hits.csv", "end", float), strict=True))
    assert len(spans) == 6 and all(end <= 9 or 20 <= start < end <= 25.5 for start, end in spans)
    frogs = [event for event in read_annotations(Path("season/0.txt")).items if event.label == "tree frog"]
    assert any(event.start < sum(spans[0]) / 2 < event.end for event in frogs)


def test_an_index_is_never_trusted_over_the_audio(season):
    command = "search", "season", "--like", "frog", "-o"

    def embedded():
        count = summary(*command, "hits.csv", "--index", "index")["embedded"]
        aplda(*command, "fresh.csv")
        assert Path("hits.csv").read_text() == Path("fresh.csv").read_text()
        assert len(list(Path("index").rglob("*.windows"))) == len(list(Path("season").rglob("*.wav")))
        return count

    assert embedded() == 2
    with next(Path("index").rglob("*.windows")).open("r+b") as file:
        file.seek(4000)
        file.write(b"\x7b" * 8)
    assert embedded() == 1
    before = os.stat("season/0.wav")
    write_audio("season/0.wav", soundfile.read("season/0.wav")[0][::-1])
    os.utime("season/0.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert embedded() == 1
    os.renames("season/0.wav", "season/may/moved.wav")
    os.utime("season/1.wav")
    assert embedded() == 0
    shutil.rmtree("season/may")
    assert embedded() == 0


def test_a_long_sound_outranks_a_moment_that_is_like_it():
    vectors = np.random.default_rng(0).normal(size=(300, 16))
    wanted = np.eye(16)[0]
    vectors[50:55] += 4 * wanted
    vectors[200] = 9 * wanted
    archive = {"a": Recording(300, 301, lambda: Windows(np.arange(300.0), vectors))}

    def best_start(seconds):
        options = {"window": 2, "example_seconds": np.array([seconds]), "top": 1, "shrinkage": 1}
        return best_hits(archive, [9 * wanted[None]], [], SERIAL, **options)[0].start

    assert best_start(2) == 200 and 49 <= best_start(6) <= 52
