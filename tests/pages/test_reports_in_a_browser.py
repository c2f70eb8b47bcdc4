"""A report shows the errors, and says all that the terminal does."""

import base64
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, summary, write_list, write_vectors

LONG = "Eurasian three-toed woodpecker, of the northern subspecies, in an old forest: "


@pytest.fixture
def report(tab):
    """Evaluate, open the page, and give what --json said."""

    def report(*arguments):
        found = summary("evaluate", *arguments, "--report", "page.html")
        tab.goto(Path("page.html").absolute().as_uri())
        assert tab.locator(".result").inner_text() == found["result"]
        assert all(caveat in tab.inner_text("body") for caveat in found["caveats"] + found["warnings"])
        return found

    return report


def rows_under(tab, heading):
    rows = tab.locator(f"h2:has-text('{heading}') + div tbody tr").all_inner_texts()
    return [row.split("\t") for row in rows]


def picture(tab, place=0):
    """Matplotlib writes each text as a comment beside its outlines."""
    return base64.b64decode(tab.locator("img").nth(place).get_attribute("src").partition(",")[2]).decode()


def write_trials(path, threshold=None, gain=3):
    random = np.random.default_rng(0)
    pairs = [(person, clip) for person in range(12) for clip in range(240)]
    is_target = np.array([clip % 12 == person for person, clip in pairs])
    scores = (random.normal(size=len(pairs)) + gain * is_target).round(4)
    accept = [""] * len(pairs) if threshold is None else (scores >= threshold).astype(int)
    rows = zip([f"p{p}" for p, _ in pairs], [f"clip{c}" for _, c in pairs], scores, is_target * 1, accept, strict=True)
    write_list(path, "enroll,test,score,target,accept", rows)
    return scores, is_target


@pytest.mark.parametrize("threshold", [None, 2.5])
def test_trials_show_both_errors_at_a_stated_threshold(report, tab, threshold):
    scores, is_target = write_trials("t.csv", threshold)
    found = report("t.csv")
    is_accepted = scores >= found["threshold"]
    n_missed, n_false = (is_target & ~is_accepted).sum(), (~is_target & is_accepted).sum()
    if threshold is None:
        assert [n_missed / 2.4, n_false / 26.4] == pytest.approx([found["eer"]] * 2, abs=0.5)
    else:
        assert (is_accepted == (scores >= threshold)).all()
    text = tab.inner_text("body")
    assert f"{n_missed} misses and {n_false} false accepts" in text and f"{found['threshold']:.4g}" in text
    misses, impostors = rows_under(tab, "worst misses"), rows_under(tab, "worst false accepts")
    assert max(float(row[2]) for row in misses) < found["threshold"]
    assert impostors[0][1] == f"clip{np.where(is_target, -9, scores).argmax() % 240}"
    assert f"the first 20 of {max(n_missed, n_false)}" in text


def test_two_tables_of_trials_share_a_plot(report, tab):
    write_trials("a.csv", gain=2)
    write_trials("b.csv", gain=4)
    found = report("a.csv", "b.csv")
    assert (found["better"], found["resampled"], found["groups"]) == ("b.csv", "speakers", 12)
    assert tab.locator("img").count() == 1 and all(f"{name}.csv: EER" in picture(tab) for name in "ab")


def write_rttm(path, turns):
    lines = (f"SPEAKER {name} 1 {start} {seconds} <NA> <NA> {who} <NA> <NA>\n" for name, start, seconds, who in turns)
    Path(path).write_text("".join(lines))


def test_timelines_draw_and_list_the_worst_stretch(report, tab):
    """Fourteen people speak in turn. The last recording alone has an error, late in it."""
    turns = [(f"r{n}", 4 * k, 4, k % 14) for n in range(8) for k in range(120)]
    write_rttm("truth.rttm", [(*turn[:3], f"true{turn[3]:02}") for turn in turns])
    found = [(*turn[:3], f"speaker{13 - turn[3]}") for turn in turns]
    found[-5] = (*found[-5][:3], found[-6][3])
    write_rttm("found.rttm", found)
    result = report("found.rttm", "--reference", "truth.rttm")
    assert "collar of 0.25 s and the overlap left out" in result["result"]
    assert result["jer"] == pytest.approx(100 * (1 / 9 + 1 / 10) / 112, abs=1e-3)
    assert rows_under(tab, "worst stretches") == [["r7", "420", "480", "3.50", "1"]]
    assert rows_under(tab, "longest errors") == [["r7", "460.25", "463.75", "confusion", "true03", "speaker11"]]
    assert tab.locator("img").evaluate_all("images => images.map(image => image.alt)") == ["r7, from 420 to 480 s"]
    svg = picture(tab)
    assert "<!-- confusion -->" in svg and len(re.findall(r"<!-- true\d\d -->", svg)) == 14
    assert "<!-- speaker13 = true00 -->" in svg
    # Each collection is a lane: the errors, what was found, and the reference.
    lanes = [
        set(re.findall(r"fill: (#\w+)", lane.partition("</g>")[0])) for lane in svg.split('id="PolyCollection')[1:]
    ]
    lanes = [min(fills, default="black") for fills in lanes]
    assert len(set(lanes[-14:])) == 14 and lanes[1:-14] == [lane for lane in lanes[-14:] if lane in lanes[1:-14]]
    assert "overlap scored" in report("found.rttm", "--reference", "truth.rttm", "--with-overlap")["result"]


def test_nothing_scored_is_no_perfect_result(report, tab):
    write_rttm("truth.rttm", [("r", 1, 0.3, "ann")])
    write_rttm("found.rttm", [("r", 1, 0.3, "speaker1")])
    assert report("found.rttm", "--reference", "truth.rttm")["result"].startswith("There is no DER")
    assert "0.0%" not in tab.inner_text("body")


def test_events_list_what_was_missed_and_two_timelines_compare(report, tab):
    events = [(f"r{n}.wav", 10 * k, 10 * k + 1, "dog") for n in range(8) for k in range(5)]
    write_list("truth.csv", "filename,onset,offset,event_label", events)
    write_list("good.csv", "id,start,end,predicted,score", [(*event, 1) for event in events])
    write_list(
        "bad.csv",
        "id,start,end,predicted,score",
        [(*event, 1) for event in events if event[1]] + [("r3.wav", 5, 8, "dog", 1)],
    )
    report("bad.csv", "--reference", "truth.csv")
    errors = rows_under(tab, "longest errors")
    assert (
        errors[0][:4] == ["r3.wav", "5.00", "8.00", "false alarm"] and [row[3] for row in errors[1:]] == ["missed"] * 8
    )
    report("good.csv", "--reference", "truth.csv")
    assert "weakest" not in tab.inner_text("body") and "worst" not in tab.inner_text("body")
    found = report("good.csv", "bad.csv", "--reference", "truth.csv")
    assert (found["better"], found["event_f1_second"]) == ("good.csv", pytest.approx(64 / 73))


def test_scores_name_the_wrong_clips_and_keep_long_labels_whole(report, tab):
    song, call = LONG + "song", LONG + "call"
    rows = [[f"{n}.wav", song if n % 2 else call, 1, 0.9, song if n % 2 else call] for n in range(30)]
    write_list("s.csv", "id,predicted,score,probability,label", rows)
    report("s.csv")
    assert "weakest" not in tab.inner_text("body")
    tab.set_viewport_size({"width": 375, "height": 700})
    is_cut = "cell => cell.scrollWidth > cell.clientWidth + 1 || cell.scrollHeight > cell.clientHeight + 1"
    assert tab.locator("th, td, th span").evaluate_all(f"cells => cells.filter({is_cut}).length") == 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    wrong = [[f"wrong{n}.wav", song, 1, 0.5 + n / 100, call] for n in range(25)]
    write_list("w.csv", "id,predicted,score,probability,label", rows + wrong)
    found = report("w.csv")
    assert rows_under(tab, "the first 20 of 25")[0][0] == "wrong24.wav"
    assert "does not beat the commonest class" in found["caveats"][0] and found["balanced_accuracy"] == 68.75


def test_several_labels_have_the_true_best_threshold(report, tab):
    cases = [(0.9, "dog"), (0.8, "dog"), (0.4, "dog"), (0.33, "dog"), (0.2, "")]
    rows = [
        [f"{n}.wav", "Presence", "dog", 1, p, label, "ok" if p > 0.5 else "absent"]
        for n, (p, label) in enumerate(cases)
    ]
    header = "id,criterion,predicted,score,probability,label,status"
    found = report(write_list("s.csv", header, rows))
    assert found["classes"]["dog"]["best_threshold"] == 0.33 and found["classes"]["dog"]["recall"] == 0.5
    assert [row[0] for row in rows_under(tab, "wrong inputs")] == ["2.wav", "3.wav"]
    unlisted = [row if row[-1] == "ok" else [row[0], "Presence", "", "", "", row[5], "ok"] for row in rows]
    found = report(write_list("s.csv", header, unlisted))
    assert "best_threshold" not in found["classes"]["dog"] and "--top" in found["caveats"][0]


def test_normal_sound_names_the_weakest_fault(report, tab):
    cases = [("normal", 0), ("normal", 3), ("leak", 5), ("leak", 6), ("rattle", 4), ("rattle", 1)]
    rows = [
        [f"{n}.wav", "Unusualness", "unusual" if s > 2 else "normal", s, label] for n, (label, s) in enumerate(cases)
    ]
    report(write_list("s.csv", "id,criterion,predicted,score,label", rows))
    assert "weakest kind of fault is rattle" in tab.inner_text("body")
    assert [rows_under(tab, heading)[0][0] for heading in ("were missed", "false alarms")] == ["5.wav", "1.wav"]


def test_a_recipe_opens_with_its_result_and_has_every_caveat(tab):
    Path("data").mkdir()
    for name in ("train", "test"):
        write_vectors(f"data/{name}.npz", *clusters(8, 10))
    Path("r.yaml").write_text(
        "title: T\nsweep: {plda.rank: [1, 6]}\nclaims: [{text: More, higher: {plda.rank: 6}, lower: {plda.rank: 1}}]"
    )
    found = summary("run", "r.yaml", "--data", "data", "-o", "out")
    tab.goto(Path("out/report.html").absolute().as_uri())
    assert tab.locator("h1 + p").inner_text() == found["result"] and "the best accuracy is" in found["result"]
    caveats = " ".join(tab.locator(".caveat").all_inner_texts())
    assert found["warnings"] and all(text in caveats for text in found["warnings"] + found["caveats"])
    assert re.search(r": \d+\.\d against \d+\.\d, \+", rows_under(tab, "claims")[0][1])
