import base64
import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
import soxr
from helpers import SMALL, aplda, clusters, column, summary, table, write_audio, write_list, write_vectors

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.pages import listening as page

HOSTILE = '=1+1,"</script><img src=x onerror=alert(1)>'


def test_changed_labels_come_first():
    vectors, labels = clusters(classes=10, each=40, size=12, spread=1.5)
    changed = np.arange(0, 400, 20)
    given = np.where(np.isin(np.arange(400), changed), (labels + 3) % 10, labels)
    found = summary("review", write_vectors("v.npz", vectors, given), "-o", "page.html", "--table", "suspects.csv")
    rows = table("suspects.csv")
    assert list(rows[0]) == ["id", "label", "suggested", "probability", "reason"] and len(rows) == 400
    assert set(changed) <= {int(row["id"]) for row in rows[:24]} and 18 <= found["likely_wrong"] <= 23
    assert all(row["suggested"] == f"c{labels[int(row['id'])]}" for row in rows[:15])


def test_a_session_that_is_wrong_as_a_whole():
    """Its clips are so alike that they vouch for each other's label, until they are held out together."""
    vectors, labels = clusters(classes=4, each=120, size=100)
    sessions = np.arange(480) // 30
    vectors += np.random.default_rng(0).normal(0, 3, (16, 100))[sessions]
    write_vectors("v.npz", vectors, np.where(sessions == 5, 3, labels), sessions=sessions.astype(str))
    aplda("review", "v.npz", "-o", "page.html", "--table", "suspects.csv")
    doubted = {int(row["id"]): (row["suggested"], row["reason"]) for row in table("suspects.csv") if row["reason"]}
    assert doubted == dict.fromkeys(range(150, 180), ("c1", "its whole session sounds like another class"))


def test_held_out_folds_do_not_each_tell_of_their_regularisation():
    data = write_vectors("v.npz", *clusters(classes=4, each=10, size=100))
    assert "cannot fix" in aplda("train", "system", data, "-o", "model").stderr
    assert "cannot fix" not in aplda("review", data, "-o", "page.html").stderr


def test_a_given_model_is_what_fails():
    (vectors, labels), (tests, _) = clusters(), clusters(seed=1)
    aplda("train", "system", write_vectors("swapped.npz", vectors, np.choose(labels, [1, 0, 2, 3, 4])), "-o", "model")
    write_vectors("test.npz", tests, labels)
    aplda("review", "test.npz", "--model", "model", "-o", "page.html")
    facts = facts_of("page.html")
    assert facts["predicted"][0] == "c1" and "given model" in facts["predictedBy"] and not any(facts["suggested"])


@pytest.mark.parametrize("options", [(), ("--set", "mfcc.channels=each")])
def test_segments_whose_ids_do_not_follow_their_files(options):
    noise, rows = np.random.default_rng(0).normal(0, 0.1, (6, 8 * RATE)), []
    for number, signal in enumerate(noise):
        signal = np.convolve(signal, [1, (1, 0, -1)[number % 3]], "same")
        file = write_audio(f"{number}.wav", np.column_stack([signal, signal[::-1]]))
        rows += [[f"{second}-{number}", file, f"c{number % 3}", second, second + 1] for second in range(8)]
    rows[20][2] = "c0"
    listing = write_list("list.csv", "id,path,label,start,end", rows)
    aplda("review", listing, "-c", "scene", *options, "-o", "page.html", "--table", "suspects.csv")
    wrong = {(row["id"][:3], row["label"], row["suggested"]) for row in table("suspects.csv") if row["reason"]}
    assert wrong == {("4-2", "c0", "c2")}


def facts_of(path):
    return json.loads(gzip.decompress(base64.b64decode(re.search('stream">(.*?)<', Path(path).read_text())[1])))


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    folder, names, rows = tmp_path_factory.mktemp("review"), ["ann", "bob", HOSTILE], []
    for voice, name in enumerate(names):
        for clip in range(14):
            session = 0 if name == "bob" else clip % 2
            rows.append(
                [
                    write_audio(folder / f"{voice}-{clip}.wav", speak(voice, session, clip, 3.0)).name,
                    name,
                    f"{voice}.{session}",
                ]
            )
    rows[0][1:] = HOSTILE, "2.0"
    odd = {
        "clipped": np.clip(40 * speak(0, 0, 20, 1.0), -1, 1),
        "narrow": soxr.resample(soxr.resample(speak(0, 0, 21, 1.0), RATE, 8000), 8000, RATE),
        "silent": np.zeros(RATE),
        "copy": speak(0, 1, 3, 3.0),
    }
    rows += [[write_audio(folder / f"{name}.wav", signal).name, "ann", "0.0"] for name, signal in odd.items()]
    command = "review", write_list(folder / "list.csv", "path,label,session", rows), *SMALL, "-o", folder / "page.html"
    return folder, summary(*command, "--table", folder / "suspects.csv", code=3)


def test_each_fault_is_named(reviewed):
    folder, found = reviewed
    reasons = dict(zip(column(folder / "suspects.csv", "id"), column(folder / "suspects.csv", "reason"), strict=True))
    for name, reason in [
        ("0-0", "wrong"),
        ("clipped", "clipped"),
        ("narrow", "narrow band"),
        ("silent", "silent"),
        ("copy", "duplicate of 0-3.wav"),
    ]:
        assert reason in reasons[f"{name}.wav"]
    assert found["one_session"] == ["bob"] and sum(map(bool, reasons.values())) < 10
    assert "onerror" not in (folder / "page.html").read_text()


def test_the_page_keeps_to_its_size(reviewed, monkeypatch):
    folder, _ = reviewed
    monkeypatch.setattr(page, "MAX_BYTES", (folder / "page.html").stat().st_size - 15_000)
    aplda("review", folder / "list.csv", *SMALL, "-o", "page.html", code=3)
    assert page.MAX_BYTES - 20_000 < Path("page.html").stat().st_size <= page.MAX_BYTES


def test_in_a_browser_by_keyboard_and_offline(reviewed, browser):
    folder = reviewed[0]
    with browser.new_context(offline=True) as context:
        tab, problems = context.new_page(), []
        for event in ("pageerror", "dialog", "requestfailed"):
            tab.on(event, lambda problem: problems.append(problem))
        tab.goto((folder / "page.html").as_uri())
        wrong = tab.locator("#clips li", has_text="0-0.wav")
        assert f"labelled {HOSTILE}" in wrong.inner_text()
        assert wrong.locator("audio").evaluate(
            "async (audio) => (await audio.play(), audio.duration)"
        ) == pytest.approx(3, abs=0.2)
        assert wrong.locator("img").evaluate("(image) => image.naturalHeight") == 64

        wrong.get_by_label("Label").focus()
        tab.keyboard.press("Tab")
        tab.keyboard.press("Enter")  # the suggestion
        tab.locator("#clips li", has_text="silent.wav").get_by_label("Drop").press("Space")
        tab.get_by_role("button", name="ann taken for ann").press("Enter")
        assert tab.evaluate("document.activeElement.textContent").startswith("Labelled ann, and taken for ann")
        tab.locator("#clips li").first.get_by_label("Label").fill("carl")
        assert tab.get_by_role("status").inner_text() == "2 relabelled, 1 dropped"
        assert tab.evaluate("map.getContext('2d').getImageData(0, 0, map.width, map.height).data.some(Boolean)")
        with tab.expect_download() as download:
            tab.get_by_role("button", name="Save").press("Enter")
        download.value.save_as("corrected.csv")
    assert problems == []
    assert [row["label"] for row in table("corrected.csv") if row["id"] == "0-0.wav"] == ["ann"]
    assert summary("train", "system", "corrected.csv", "-c", "quick", *SMALL, "-o", "model")["inputs"] == 45
    assert acoustic_plda.load("model").classes == (HOSTILE, "ann", "bob", "carl")
