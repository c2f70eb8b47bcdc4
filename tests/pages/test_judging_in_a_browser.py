"""Judging is quick and safe, and the activity page can be read."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, clusters, summary, table, write_audio, write_list

from acoustic_plda.corpora.synthetic import speak
from acoustic_plda.corpora.synthetic_recordings import soundscape

LONG = "Eurasian three-toed woodpecker, of the northern subspecies: "


def opened(tab):
    tab.goto(Path("page.html").absolute().as_uri())
    tab.locator("#title", has_text="Review of").wait_for()
    return tab


def press(tab, keys):
    for key in keys.split():
        tab.keyboard.press(key)


def status(tab):
    return tab.get_by_role("status").inner_text()


def saved(tab, path="saved.csv"):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save").dispatch_event("click")  # a real click may scroll the page
    download.value.save_as(path)
    return table(path)


@pytest.fixture
def hits(tab):
    write_audio("a.wav", np.random.default_rng(0).normal(0, 0.1, 50 * 8000), 8000)
    write_list("hits.csv", "id,start,end,score,status", [("a.wav", n + 0.5, n + 0.6, -n, "ok") for n in range(45)])
    aplda("review", "hits.csv", "-o", "page.html")
    return opened(tab)


def test_two_tabs_keep_all_their_work(hits):
    press(hits, "a a")
    second = opened(hits.context.new_page())
    press(second, "d " * 10)
    hits.bring_to_front()
    hits.get_by_text("2 accepted, 10 rejected").wait_for()
    press(hits, "j " * 10 + "a")
    assert status(hits).startswith("3 accepted, 10 rejected") and len(saved(hits)) == 13


def test_a_reload_keeps_the_place_and_undo_and_an_older_list_asks(hits):
    press(hits, "a " * 5)
    saved(hits, "older.csv")
    press(hits, "d " * 25)
    assert "30.5 to" in opened(hits).locator("li.current").inner_text()
    press(hits, "u")
    assert status(hits).startswith("5 accepted, 24 rejected") and "29.5 to" in hits.locator("li.current").inner_text()
    for answer, left in [("dismiss", "24 rejected"), ("accept", " 0 rejected")]:
        hits.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        with hits.expect_event("dialog") as asked:
            hits.locator("#file").set_input_files("older.csv")
        assert "lacks 24" in asked.value.message
        hits.get_by_text(left).wait_for()


def test_keys_act_on_what_is_in_view(hits):
    press(hits, "r")
    hits.keyboard.type("Se")
    press(hits, "Escape")
    assert status(hits).startswith("0 accepted")
    hits.locator("#clips li").nth(20).scroll_into_view_if_needed()
    press(hits, "d")
    assert status(hits).startswith("0 accepted, 0 rejected")
    press(hits, "d k r")
    hits.keyboard.type("owl")
    press(hits, "Enter")
    ((row),) = saved(hits)
    assert (row["label"], row["verdict"]) == ("owl", "accepted") and float(row["start"]) > 10


def test_a_brief_hit_plays_alone_with_a_playhead(hits):
    hits.evaluate(
        """() => { const start = AudioBufferSourceNode.prototype.start;
        AudioBufferSourceNode.prototype.start = function (...times) {
            window.played = times; start.apply(this, times); }; }"""
    )
    press(hits, "j h")
    assert hits.wait_for_function("() => window.played").json_value() == pytest.approx([0, 0.4, 0.1])
    press(hits, "p")
    hits.wait_for_function(
        "() => parseFloat(document.querySelector('.current .playhead:not([hidden])')?.style.left) > 60"
    )


def test_a_search_has_its_examples_and_a_sample_saves_how_it_was_drawn(tab):
    path = soundscape("archive/a.wav", 1, count=8)
    calls = [line.split("\t") for line in path.with_suffix(".txt").read_text().splitlines() if "frog" in line]
    write_list("like.csv", "path,start,end,label", [(path, *call) for call in calls[:2]])
    aplda("search", "archive", "--like", "like.csv", "--top", 8, "-o", "hits.csv")
    for more, n_rows in [([], 3), (["--verdicts", "saved.csv"], 6)]:
        aplda("review", "hits.csv", "--sample", 3, "-o", "page.html", *more)
        assert opened(tab).locator("#examples audio").count() == 2 and "score" not in tab.inner_text("#clips")
        press(tab, "e")
        tab.wait_for_function("() => !document.querySelector('#examples audio').paused")
        press(tab, "a a d")
        rows = saved(tab)
        assert [(row["label"], row["drawn_from"]) for row in rows] == [("tree frog", "8")] * n_rows
    assert summary("evaluate", "hits.csv", "--verdicts", "saved.csv")["classes"]["tree frog"]["right"] == 4
    assert summary("search", "archive", "--like", "saved.csv", "-o", "hits.csv")["warnings"] == []


def review_vectors(seed):
    vectors, labels = clusters(3, 12, seed=seed)
    names = np.array([LONG + word for word in ("song", "call", "drum")])[np.r_[1, labels[1:]]]
    np.savez("v.npz", vectors=vectors, labels=names)
    aplda("review", "v.npz", "-o", "page.html")


def test_vectors_typed_labels_back_and_a_narrow_window(tab):
    review_vectors(seed=0)
    tab.set_viewport_size({"width": 375, "height": 700})
    opened(tab).locator("#clips li").first.get_by_label("Label").fill("mine")
    press(tab, "Enter a")
    assert saved(tab)[0]["label"] == "mine"
    is_cut = "cell => cell.scrollWidth > cell.clientWidth + 1 || cell.scrollHeight > cell.clientHeight + 1"
    assert tab.locator("th, th span").evaluate_all(f"cells => cells.filter({is_cut}).length") == 0
    assert len(set(tab.locator("#picked option").all_inner_texts())) == 4

    tab.get_by_role("link", name="Confusion").click()
    cell = tab.get_by_role("button", name=f"{LONG}call taken for {LONG}song")
    cell.click()
    assert f"taken for {LONG}song" in tab.inner_text("#clips")
    tab.get_by_role("link", name="Clips").click()
    tab.get_by_role("button", name="Back").click()
    tab.wait_for_function("() => document.activeElement.closest('#confusion')")
    assert 0 < cell.bounding_box()["y"] < 700

    review_vectors(seed=1)
    assert status(opened(tab)) == "No corrections yet"
    review_vectors(seed=0)
    assert status(opened(tab)).startswith("1 relabelled")
    tab.get_by_role("button", name="Undo").click()
    tab.get_by_role("button", name="Undo").click()
    assert status(tab) == "No corrections yet"


@pytest.mark.parametrize("title", ["species", "label"])
def test_only_the_corrections_differ(tab, title):
    """The list has a column of its own for the classes, or else it is one of judged hits."""
    last = "verdict" if title == "label" else "label"
    rows = [
        [
            f"{n}",
            os.path.abspath(write_audio(f"{n}.wav", speak(n % 2, 0, n, 0.6))),
            "frog" if title == "label" else "ab"[n % 2],
            0,
            0.5,
            "-33.92",
            ("accepted", "rejected")[n % 2],
        ]
        for n in range(10)
    ]
    write_list("list.csv", f"id,path,{title},start,end,latitude,{last}", rows)
    aplda(
        "review", "list.csv", "-c", "scene", "-o", "page.html", *(["--labels", "column=species"] * (title != "label"))
    )
    opened(tab).get_by_role("button", name="Every clip").click()
    tab.locator("#clips li", has=tab.locator("audio[aria-label='Play 1']")).get_by_label("Label").fill("frog")
    expected = table("list.csv")
    expected[1] |= {"verdict": "accepted"} if title == "label" else {"species": "frog"}
    assert saved(tab) == expected


def test_the_activity_page_has_everything_and_no_bar_of_chance(tab):
    random = np.random.default_rng(0)
    events = []
    for site in range(14):
        for name, seconds in [("20240501_050000", 600), ("20240503_060000", 36)]:
            write_audio(
                f"season/s{site:02}/{name}.wav", random.normal(0, 0.01, 1000 * seconds if site == 0 else 36_000), 1000
            )
            events += [(f"s{site:02}/{name}.wav", n, n + 1, f"class{k}", "ok") for n in range(6) for k in range(9)]
    Path("season/s01/20240502_050000.wav").write_text("no audio")
    write_list("events.csv", "id,start,end,predicted,status", events)
    aplda("count", "events.csv", "season", "-o", "c.csv", "--report", "page.html", code=3)
    tab.set_viewport_size({"width": 375, "height": 700})
    tab.goto(Path("page.html").absolute().as_uri())
    assert tab.inner_text("h1 + p").startswith("The detector found 1512 events at 14 sites")
    assert "s01/20240502_050000.wav" in " ".join(tab.locator(".caveat").all_inner_texts())
    assert tab.locator("figure").count() == 14 * 9 * 2 and tab.evaluate("document.documentElement.scrollWidth") <= 375
    days, hours = (tab.locator("figure").nth(place) for place in (0, 1))
    assert days.locator(".bars div").evaluate_all("bars => bars.map(bar => bar.title)") == [
        "2024-05-01: 6 detected in 10.0 minutes; 36 an hour (13.2 to 78.4)",
        "2024-05-02: not analysed",
        "2024-05-03: 6 detected in 0.6 minutes, which is too little audio for a rate",
    ]
    assert hours.locator("b").count() == 1 and hours.bounding_box()["width"] <= 375


def test_a_held_key_judges_once_and_a_skipped_event_is_asked_about(hits):
    aplda("review", "hits.csv", "--sample", 5, "-o", "page.html")
    opened(hits)
    for _ in range(3):
        hits.keyboard.down("a")
    hits.keyboard.up("a")
    press(hits, "j d")
    assert status(hits).startswith("1 accepted, 1 rejected")
    asked = []
    hits.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    assert len(saved(hits)) == 2 and "skipped 1" in asked[0]
