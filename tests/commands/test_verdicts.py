"""From detections, through a sample and its verdicts, to counts with intervals."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, column, refused, summary, table, write_audio, write_list

import acoustic_plda
from acoustic_plda.corpora.synthetic_recordings import soundscape
from acoustic_plda.ledger.lookup import Analysed
from acoustic_plda.ledger.record import Entry, Ledger
from acoustic_plda.metrics.precision import Verdict, true_counts
from acoustic_plda.store import tables
from acoustic_plda.tasks.count import no_estimate_of
from acoustic_plda.tasks.verdicts import _identified_unsampled

FILES = [f"{site}/20240501_0{hour}0000.wav" for site in ("north", "south") for hour in (5, 6)]


@pytest.fixture
def truth():
    """Write 600 owls and 40 foxes. An owl is as likely as its probability says, and a fox is true only in the north."""
    random = np.random.default_rng(0)
    rows, is_true = [], {}
    for name in FILES:
        write_audio(f"season/{name}", random.normal(0, 0.01, 160_000), 1000)
        for start in range(160):
            label, probability = "fox" if start % 16 == 0 else "owl", round(random.random(), 6)
            rows.append([name, start, start + 0.1, label, 1, probability, "ok"])
            is_true[name, start] = random.random() < probability if label == "owl" else "north" in name
    write_list("events.csv", "id,start,end,predicted,score,probability,status", rows)
    return {key: (value, rows[place][3], rows[place][5]) for place, (key, value) in enumerate(is_true.items())}


def draw(count, *more, path="sample.csv"):
    return summary("review", "events.csv", "season", "--sample", count, "-o", "page.html", "--table", path, *more)


def judge(truth, path="sample.csv", is_judged=lambda row: True):
    rows = table(path)
    for row in filter(is_judged, rows):
        row["verdict"] = "Yes" if truth[row["detected_in"], float(row["start"])][0] else "rejected"
    write_list(path, ",".join(rows[0]), [row.values() for row in rows])


def n_true(truth, label, site="", least=0):
    return sum(true for (name, _), (true, own, p) in truth.items() if own == label and site in name and p >= least)


def test_a_sample_gives_precisions_thresholds_and_counts(truth):
    assert draw(160)["drawn"] == 160 and Counter(column("sample.csv", "label")) == {"owl": 120, "fox": 40}
    assert "no verdict yet" in refused("evaluate", "events.csv", "--verdicts", "sample.csv")
    judge(truth)
    found = summary("evaluate", "events.csv", "--verdicts", "sample.csv", "--precision", 0.7, "--report", "p.html")
    owl, fox = found["classes"]["owl"], found["classes"]["fox"]
    assert owl["low"] < n_true(truth, "owl") / 600 < owl["high"] < owl["low"] + 0.16
    assert (fox["low"], fox["high"]) == (0.5, 0.5) and owl["by_score"][0]["high"] < owl["by_score"][-1]["low"]
    assert (
        "recall is unknown" in found["caveats"][0] and "At north, the precision of fox is 1.00" in found["caveats"][1]
    )
    assert owl["differing_sites"] == []

    limit = f"owl={owl['threshold']}"
    counted = summary("count", "events.csv", "season", "--by", "site", "--min-probability", limit, "-o", "c.csv")
    kept = counted["events"] - 40
    assert kept == owl["at_threshold"]["events"] and 0.7 <= n_true(truth, "owl", least=owl["threshold"]) / kept < 0.9

    aplda("count", "events.csv", "season", "--by", "site", "--verdicts", "sample.csv", "-o", "c.csv")
    rows = table("c.csv")
    assert [(row["period"], row["estimated"]) for row in rows[::2]] == [("all", "20.0"), ("all", "0.0")]
    assert all(int(row["low"]) <= n_true(truth, row["class"], row["site"]) <= int(row["high"]) for row in rows)
    in_python = acoustic_plda.count("events.csv", "season", by="site", verdicts="sample.csv")
    assert [row.high for row in in_python] == list(map(int, column("c.csv", "high")))


def test_a_second_sample_adds_to_the_first(truth):
    draw(20)
    first = table("sample.csv")
    assert draw(20)["earlier"] == 0 and table("sample.csv") == first
    assert draw(20, "--seed", 1, path="other.csv") and table("other.csv") != first
    judge(truth)
    assert draw(20)["earlier"] == 20 and sum(map(bool, column("sample.csv", "verdict"))) == 20
    judge(truth)
    draw(20, "--verdicts", "sample.csv", path="third.csv")
    judge(truth, "third.csv")
    found = summary("evaluate", "events.csv", "--verdicts", "sample.csv", "--verdicts", "third.csv")
    assert found["judged"] == 60 and found["warnings"] == []


def test_picked_hits_are_never_a_sample(truth):
    best = sorted((key for key in truth if truth[key][1] == "owl"), key=lambda key: -truth[key][2])[:30]
    rows = [(Path("season", name).absolute(), start, start + 0.1, "owl", "accepted") for name, start in best]
    write_list("confirmed.csv", "path,start,end,label,verdict", rows)
    found = summary("count", "events.csv", "season", "--by", "site", "--verdicts", "confirmed.csv", "-o", "c.csv")
    owls = table("c.csv")[1::2]
    assert [row["estimated"] for row in owls] == ["", ""] and "picked" in found["caveats"][1]
    assert (sum(int(row["low"]) for row in owls), [row["high"] for row in owls]) == (30, ["300", "300"])
    assert summary("evaluate", "events.csv", "--verdicts", "confirmed.csv")["classes"]["owl"]["precision"] is None
    draw(200)
    judge(truth, is_judged=lambda row: truth[row["detected_in"], float(row["start"])][2] > 0.7)
    assert "no random sample" in " ".join(summary("evaluate", "events.csv", "--verdicts", "sample.csv")["caveats"])


def test_verdicts_of_another_table_a_grown_one_and_another_class(truth):
    draw(640)
    rows = table("sample.csv")
    write_list(
        "sample.csv", ",".join(rows[0]), [(row | {"verdict": "accepted", "label": "OWL"}).values() for row in rows]
    )
    found = summary("evaluate", "events.csv", "--verdicts", "sample.csv")["classes"]
    assert (found["owl"]["precision"], found["fox"]["precision"]) == (1, 0)
    with Path("events.csv").open("a") as file:
        file.write(f"{FILES[0]},0.5,0.6,owl,1,0.5,ok\n")
    assert "owl (600 of 601)" in summary("evaluate", "events.csv", "--verdicts", "sample.csv")["warnings"][0]
    write_list("events.csv", "id,start,end,predicted,status", [[FILES[0], 0.3, 0.4, "owl", "ok"]])
    assert "no verdict of" in refused("count", "events.csv", "season", "--verdicts", "sample.csv")


def test_birdnets_results_are_sampled_and_counted():
    Path("results").mkdir()
    for name in ("a", "b"):
        write_audio(f"audio/{name}.wav", np.random.default_rng(0).normal(0, 0.01, 60_000), 1000)
        rows = [(3 * n, 3 * n + 3, "Strix aluco", "Tawny Owl", n / 20) for n in range(20)]
        write_list(
            f"results/{name}.BirdNET.results.csv", "Start (s),End (s),Scientific name,Common name,Confidence", rows
        )
    aplda("review", "results", "audio", "--sample", 20, "-o", "page.html", "--table", "s.csv")
    rows = table("s.csv")
    assert sorted(float(row["start"]) for row in rows) == list(range(0, 60, 3))
    judged = [(row | {"verdict": int(float(row["start"]) >= 30)}).values() for row in rows]
    write_list("s.csv", ",".join(rows[0]), judged)
    assert summary("evaluate", "results", "--verdicts", "s.csv")["classes"]["Tawny Owl"]["precision"] == 0.5
    found = summary("count", "results", "audio", "--verdicts", "s.csv", "--min-probability", 0.5, "-o", "c.csv")
    assert (found["events"], found["true_events"]["Tawny Owl"]["estimated"]) == (20, 20)


def test_bouts_go_on_into_the_next_file_of_their_site():
    names = "pond/20240501_055900.wav", "pond/20240501_060000.wav", "wood/20240501_060000.wav"
    for name in names:
        write_audio(f"season/{name}", np.random.default_rng(0).normal(0, 0.01, 60_000), 1000)
    calls = [(0, 1, "owl"), (0, 4, "owl"), (0, 5, "fox"), (0, 58, "owl"), (1, 1, "owl"), (1, 30, "owl"), (2, 1, "owl")]
    write_list(
        "events.csv", "id,start,end,predicted,status", [(names[n], t, t + 1, label, "ok") for n, t, label in calls]
    )
    arguments = "count", "events.csv", "season", "--by", "hour", "-o", "c.csv", "--bout-gap"
    aplda(*arguments, 2)
    assert [(row["events"], row["seconds"]) for row in table("c.csv")[1::2]] == [
        ("2", "5.0"),
        ("1", "2.0"),
        ("1", "1.0"),
    ]
    assert summary(*arguments, 1.9)["events"] == 7
    assert "bouts" in refused(*arguments, 2, "--verdicts", "events.csv", code=2)
    assert "no probabilities" in refused(*arguments, 2, "--min-probability", 0.5, code=2)


def test_detect_takes_a_limit_for_each_class(frog_model):
    soundscape("a.wav", 1, count=4)
    aplda("detect", frog_model, "a.wav", "-o", "e.csv", "--incremental")
    aplda("detect", frog_model, "a.wav", "-o", "e.csv", "--incremental", "--min-probability", "Tree Frog=1")
    assert set(column("e.csv", "predicted")) == {"hiss"}
    assert {row.predicted for row in acoustic_plda.load(frog_model).detect("a.wav", min_probability={"hiss": 1})} == {
        "tree frog"
    }
    assert "did you mean hiss" in refused("detect", frog_model, "a.wav", "--min-probability", "his=0.5", code=2)


def test_a_second_search_passes_over_the_judged_hits_and_keeps_the_label():
    path = soundscape("archive/a.wav", 1, count=12)
    calls = [line.split("\t") for line in path.with_suffix(".txt").read_text().splitlines() if "frog" in line]
    write_list("like.csv", "path,start,end,label", [(path, *calls[0])])
    aplda("search", "archive", "--like", "like.csv", "--top", 3, "-o", "hits.csv")
    first = table("hits.csv")
    assert {row["predicted"] for row in first} == {"tree frog"}
    judged = [(path, row["start"], row["end"], row["predicted"], "accepted") for row in first]
    aplda(
        "search",
        "archive",
        "--like",
        write_list("c.csv", "path,start,end,label,verdict", judged),
        "--top",
        3,
        "-o",
        "hits.csv",
    )
    starts = np.array(column("hits.csv", "start"), float)
    assert len(starts) == 3 and np.abs(starts[:, None] - [float(row["start"]) for row in first]).min() > 0.5


def test_a_table_that_is_read_in_parts_names_the_right_line(truth, monkeypatch):
    whole = aplda("count", "events.csv", "season").stdout
    monkeypatch.setattr(tables, "_PART_BYTES", 500)
    assert aplda("count", "events.csv", "season").stdout == whole
    text = Path("events.csv").read_text()
    for last in ("5,4,owl,1,1,ok", "4,5,owl,1,1,ok,more"):
        Path("events.csv").write_text(f"{text}{FILES[0]},{last}\n")
        assert "events.csv:642" in refused("count", "events.csv", "season")


def test_any_beginning_of_a_sample_has_all_classes_and_scores(truth):
    draw(80)
    first = [truth[row["detected_in"], float(row["start"])] for row in table("sample.csv")[:20]]
    assert {label for _, label, _ in first} == {"fox", "owl"} and np.ptp([p for _, _, p in first]) > 0.7


def test_a_sample_of_the_earlier_table_does_not_outweigh_that_of_the_grown_one(truth):
    whole = Path("events.csv").read_text()
    Path("events.csv").write_text("".join(whole.splitlines(keepends=True)[:81]))
    truth = {key: (place < 80, label, p) for place, (key, (_, label, p)) in enumerate(truth.items())}
    for _ in range(2):
        draw(60)
        judge(truth)
        Path("events.csv").write_text(whole)
    found = summary("count", "events.csv", "season", "--verdicts", "sample.csv", "-o", "c.csv")
    owl = found["true_events"]["owl"]
    assert owl["low"] <= 75 <= owl["high"] < 200 and found["warnings"] == []


def accept_a_sample_of_the_frogs():
    aplda("review", "events.csv", "--sample", 10, "-o", "page.html", "--table", "sample.csv")
    rows = table("sample.csv")
    write_list("sample.csv", ",".join(rows[0]), [(row | {"verdict": "accepted"}).values() for row in rows])


def intervals_by_recording():
    aplda("count", "events.csv", "--verdicts", "sample.csv", "--by", "recording", "-o", "c.csv")
    rows = [row for row in table("c.csv") if row["class"] == "tree frog"]
    return {row["period"]: [float(row[name]) for name in ("low", "estimated", "high", "events")] for row in rows}


def test_events_that_came_after_the_sample_may_have_any_precision(frog_model):
    soundscape("inbox/b.wav", 1, count=24)
    aplda("detect", frog_model, "inbox", "--incremental", "-o", "events.csv")
    accept_a_sample_of_the_frogs()
    before = intervals_by_recording()
    soundscape("inbox/a.wav", 2, count=24)
    aplda("detect", frog_model, "inbox", "--incremental", "-o", "events.csv")
    Path("inbox/b.wav").unlink()
    after = intervals_by_recording()
    low, estimated, high, n_events = after.pop("a.wav")
    assert after == before and (low, estimated, high) == (0, n_events, n_events) and n_events > 5
    frogs = summary("evaluate", "events.csv", "--verdicts", "sample.csv")["classes"]["tree frog"]
    assert frogs["judged"] == 5 and frogs["low"] == pytest.approx(before["b.wav"][0] / frogs["events"], abs=1e-3)


def test_events_whose_audio_was_gone_may_have_any_precision(frog_model):
    for seed, name in enumerate("abc", 1):
        soundscape(f"inbox/{name}.wav", seed, count=24)
    aplda("detect", frog_model, "inbox", "--incremental", "-o", "events.csv")
    Path("inbox/b.wav").unlink()
    accept_a_sample_of_the_frogs()
    lows = {name: low for name, (low, *_) in intervals_by_recording().items()}
    assert lows["b.wav"] == 0 and min(lows["a.wav"], lows["c.wav"]) > 5


@pytest.mark.parametrize("loses_a_recording", [False, True])
def test_a_late_card_may_have_any_precision_wherever_its_rows_stand(truth, loses_a_recording):
    draw(60)
    judge(truth)
    header, *lines = Path("events.csv").read_text().splitlines(keepends=True)
    late = [line.replace(FILES[0], "late/a.wav") for line in lines[:160]]
    shutil.copytree("season/north", "season/late")
    Path("season/late/20240501_050000.wav").rename("season/late/a.wav")
    Path("events.csv").write_text("".join([header, *late, *lines[160 * loses_a_recording :]]))
    aplda("count", "events.csv", "season", "--verdicts", "sample.csv", "--by", "site", "-o", "c.csv")
    owls = {row["site"]: row for row in table("c.csv") if row["class"] == "owl"}
    assert (owls["late"]["low"], owls["late"]["high"]) == ("0", "150") and 40 < float(owls["late"]["estimated"]) < 110
    assert int(owls["south"]["high"]) - int(owls["south"]["low"]) < 150


def test_unsampled_events_without_a_sample_beside_them_have_no_estimate():
    verdicts = np.full(5, Verdict.UNSAMPLED)
    estimated, low, high = true_counts(np.zeros(5), verdicts, np.zeros(5, int), np.zeros(1, int), has_sample=False)
    assert np.isnan(estimated[0]) and (low[0], high[0]) == (0, 5)
    assert "none of its events was judged" in no_estimate_of("owl", verdicts)


@pytest.mark.parametrize(("n_unsampled", "expected"), [(3, {"gone"}), (5, {"new"}), (8, {"gone", "new"}), (4, None)])
def test_the_ledger_names_the_unsampled_recordings_only_if_their_events_add_up(n_unsampled, expected):
    Path("there").touch()
    paths = {"gone": "lost", "old": "there", "new": "there"}
    entries = {name: Entry(path, analysed_at=time) for time, (name, path) in enumerate(paths.items())}
    analysed = Analysed(Ledger(entries), {name: name for name in entries})
    assert _identified_unsampled({"gone": 3, "old": 7, "new": 5}, n_unsampled, analysed) == expected


def test_another_sites_verdicts_are_refused_though_the_names_agree(truth):
    draw(20)
    judge(truth)
    shutil.copytree("season", "other")
    assert "no verdict of" in refused("count", "events.csv", "other", "--verdicts", "sample.csv")


def test_the_page_says_for_each_class_whether_its_bars_are_estimates(truth):
    draw(80)
    judge(truth, is_judged=lambda row: row["label"] == "fox")
    aplda("count", "events.csv", "season", "--verdicts", "sample.csv", "-o", "c.csv", "--report", "page.html")
    *_, fox, owl = Path("page.html").read_text().partition("<h2>Counts")[0].split("<h2>")
    assert "Estimated true events by day" in fox and "20 detected in 5.3 minutes; 0 an hour" in fox
    assert "Detections by day" in owl and "Estimated" not in owl


def test_of_two_lists_that_disagree_the_later_holds_and_that_is_said(truth):
    draw(40)
    judge(truth)
    Path("second.csv").write_text(Path("sample.csv").read_text().replace("rejected", "accepted", 3))
    both = summary("evaluate", "events.csv", "--verdicts", "sample.csv", "--verdicts", "second.csv")
    assert both["classes"] == summary("evaluate", "events.csv", "--verdicts", "second.csv")["classes"]
    assert "3 events have verdicts that disagree" in " ".join([*both["caveats"], *both["warnings"]])
