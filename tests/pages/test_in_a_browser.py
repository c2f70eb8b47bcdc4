"""The pages lose no work, and can be used by single keys and in any window."""

from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, clusters, sets, summary, table, write_audio, write_list, write_vectors

from acoustic_plda.corpora.synthetic import speak
from acoustic_plda.corpora.synthetic_recordings import sound, soundscape
from acoustic_plda.pages import listening

LONG, ARABIC = "x" * 100, "\u0645\u0637\u0631"


def opened(tab, every=True):
    tab.goto(Path("page.html").absolute().as_uri())
    if every:
        tab.get_by_role("button", name="Every clip").click()


def press(tab, keys):
    for key in keys.split():
        tab.keyboard.press(key)


def saved(tab, path="saved.csv"):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save").click()
    download.value.save_as(path)
    return table(path)


def review_a_list(names=("Rain", LONG, ARABIC)):
    rows = [
        (write_audio(f"{9 - n}-{v}.wav", speak(v, 0, n, 7 if n + v == 0 else 0.6)), f"note {n}", names[v])
        for n in range(5)
        for v in range(3)
    ]
    aplda("review", write_list("list.csv", "path,Note,label", rows), "-c", "scene", "-o", "page.html")
    return table("list.csv")


def test_work_survives_a_reload_and_only_corrections_differ(tab):
    before = review_a_list()
    for name, label in [("9-0.wav", "first"), ("8-1.wav", "second")]:
        opened(tab)
        tab.locator("#clips li", has_text=name).get_by_label("Label").fill(label)
    after = saved(tab)
    before[0]["label"], before[4]["label"] = "first", "second"
    assert [(row["id"], row["Note"], row["label"]) for row in after] == [tuple(row.values()) for row in before]
    tab.evaluate("localStorage.clear()")
    opened(tab)
    assert tab.get_by_role("status").inner_text() == "No corrections yet"
    tab.locator("#file").set_input_files("saved.csv")
    tab.get_by_text("2 relabelled, 0 dropped").wait_for()


def test_single_keys_hints_and_back(tab):
    review_a_list()
    opened(tab)
    press(tab, "d d u j r")
    tab.keyboard.type("Rian")
    assert "Did you mean Rain?" in tab.locator("#clips li.current").inner_text()
    assert tab.get_by_role("status").inner_text() == "1 relabelled, 1 dropped"
    tab.locator("#clips li.current").get_by_label("Label").fill("")
    assert "cannot be empty" in tab.locator("#clips li.current").inner_text()
    assert "Only its first 6 s" in tab.locator("#clips li", has_text="9-0.wav").inner_text()
    press(tab, "Enter p j p")
    tab.wait_for_function("() => [...document.querySelectorAll('audio')].filter((one) => !one.paused).length <= 1")
    tab.get_by_role("button", name="Rain taken for Rain").click()
    tab.get_by_role("button", name="Back").click()
    tab.wait_for_function("() => document.activeElement.closest('#confusion')")


def test_a_segment_from_its_file_stops_every_time_and_a_lost_file_says_so(tab, monkeypatch):
    monkeypatch.setattr(listening, "embedded_clips", lambda *_: {})
    rows = [(write_audio(f"{v}.wav", speak(v, 0, 0, 4.0)), v, n / 2, n / 2 + 0.4) for v in range(2) for n in range(5)]
    aplda("review", write_list("list.csv", "path,label,start,end", rows), "-c", "scene", "-o", "page.html")
    Path("1.wav").unlink()
    opened(tab)
    play = "async (one) => (await one.play(), await new Promise((done) => (one.onpause = done)), one.currentTime)"
    audio = tab.locator("#clips li", has_text="0.wav, 1 to").locator("audio")
    assert [audio.evaluate(play) for _ in range(2)] == pytest.approx([1.4, 1.4], abs=0.3)
    tab.locator("#clips li", has_text="1.wav").first.focus()
    press(tab, "p")
    tab.get_by_text("This cannot be played").wait_for()


def test_annotations_come_back_as_they_were(tab):
    for seed in range(2):
        soundscape(f"field/{seed}.wav", seed, count=6)
    write_audio("field/nothing.wav", np.random.default_rng(0).normal(0, 0.01, 48000))
    Path("field/nothing.txt").touch()
    marks = Path("field/0.txt").read_text()
    Path("field/0.txt").write_text(marks + f"{marks.split()[0]}\t{float(marks.split()[0]) + 0.5}\ttree frog\n")
    assert "duplicate" not in summary("review", "field", "-o", "page.html")["reasons"]
    opened(tab)
    assert len(saved(tab)) == 14
    few = sets("events.mixtures=0 events.hidden=8")
    models = {summary("train", "system", data, *few, "-o", "model")["model"] for data in ("field", "saved.csv")}
    assert len(models) == 1


def test_labels_of_vectors_under_a_split_fit_the_whole_file(tab):
    write_vectors("v.npz", *clusters(), splits=["train", "test"] * 50)
    aplda("review", "v.npz", "--split", "test", "-o", "page.html")
    opened(tab)
    tab.locator("#clips li").first.get_by_label("Label").fill("new")
    assert [int(row["id"]) % 2 for row in saved(tab) if row["label"] == "new"] == [1]
    aplda("train", "system", "v.npz", "--labels", "saved.csv", "-o", "model")


def test_hits_are_confirmed_with_one_key_each(tab):
    soundscape("season/a.wav", 0, count=6)
    write_audio("frog.wav", sound("frog", 1.5, np.random.default_rng(0)))
    aplda("search", "season", "--like", "frog.wav", "--top", 6, "-o", "hits.csv")
    aplda("review", "hits.csv", "-o", "page.html")
    opened(tab, every=False)
    tab.locator("#clips .hit").first.wait_for()
    press(tab, "a a r")
    tab.keyboard.type("toad")
    press(tab, "Enter j d")
    assert [(row["label"], row["verdict"][0]) for row in saved(tab)] == [
        ("event", "a"),
        ("event", "a"),
        ("toad", "a"),
        ("event", "r"),
    ]
    aplda("search", "season", "--like", "saved.csv", "-o", "hits.csv")


def test_pages_fit_a_phone_and_a_report_says_what_happened(tab):
    review_a_list()
    aplda("train", "system", "list.csv", "-c", "scene", "-o", "model")
    Path("8-0.wav").write_text("lost")
    aplda("score", "model", "list.csv", "--top", 3, "-o", "scores.csv", code=3)
    aplda("evaluate", "scores.csv", "--report", "report.html", code=3)
    tab.set_viewport_size({"width": 375, "height": 700})
    opened(tab)
    tab.get_by_role("link", name="Confusion").click()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    assert tab.locator("#confusion-title").bounding_box()["y"] >= tab.locator("header").bounding_box()["height"]
    assert f"labelled \u2068{ARABIC}\u2069" in tab.locator("#clips").inner_text()
    tab.goto(Path("report.html").absolute().as_uri())
    text = tab.locator("body").inner_text()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    pixels_per_inch = tab.locator("img").evaluate("image => image.width / (image.naturalWidth / 96)")
    assert pixels_per_inch > 69  # so that its text can still be read
    assert tab.locator("p").first.inner_text().startswith("The model was right on 100.0% of 14 inputs")
    assert "1 of 15 inputs could not be used" in text and "equal error rate" in text
    assert "min cllr" in text and "cllr" not in text.replace("min cllr", "")  # the scores are not calibrated
