"""The survey's page can be read and heard offline, and what is named on it leads to a detector."""

from pathlib import Path

import pytest
from helpers import aplda, column, summary, table, write_audio
from networks import TAGS, tone_tagger, tones_in_noise

HOSTILE = "<img src=x onerror=alert(1)> & a site with a very long name" + "_and_no_spaces" * 4


def write_morning(path, tone, seed):
    """One tone sounds in every 8 s."""
    return write_audio(
        path, tones_in_noise(48, [(tone, start + 0.4, start + 1.6) for start in range(2, 48, 8)], seed), 16000
    )


@pytest.fixture
def survey(tab):
    for day in (1, 2, 4):
        write_morning(f"field/pond/2024050{day}_050000.wav", 0, day)
    write_morning(f"field/{HOSTILE}/20240501_210000.wav", 2, 0)
    Path("names.txt").write_text("\n".join(TAGS))
    aplda("import", "--encoder", tone_tagger(sample_rate=16000), "--classes", "names.txt", "-o", "tagger")
    aplda("survey", "field", "--encoder", "tagger", "--groups", 3, "-o", "survey.html")
    tab.goto(Path("survey.html").absolute().as_uri())
    return tab


def saved(tab):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save").click()
    download.value.save_as("named.csv")
    return table("named.csv")


def titles(place):
    return [bar.get_attribute("title") for bar in place.locator(".bars > div").all()]


def test_the_page_shows_what_was_recorded_and_when_each_sound_is_heard(survey):
    assert survey.locator(".result").inner_text() == (
        "There are 3.2 minutes in 4 recordings from 2 sites, with 3 groups of sounds."
    )
    assert survey.locator(".site h3").all_inner_texts() == [HOSTILE, "pond"]
    pond = survey.locator(".site").nth(1)
    assert "in 3 recordings, at 16,000 Hz (3)" in pond.inner_text()
    assert [title.split()[1] for title in titles(pond)] == ["0.0133", "0.0133", "0", "0.0133"]
    assert survey.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    barks = survey.locator(".group", has_text="Bark")
    assert "18.8% of the time" in barks.inner_text()
    assert titles(barks)[4:6] == ["04:00: nothing was recorded", "05:00: 25% of that hour"]
    assert titles(barks)[21] == "21:00: 0% of that hour"
    first, second = barks.locator("audio").all()[:2]
    first.evaluate("audio => audio.play()")
    assert first.evaluate("audio => audio.duration") == pytest.approx(2, abs=0.1)
    second.evaluate("audio => audio.play()")
    assert first.evaluate("audio => audio.paused")


def test_named_examples_lead_to_a_search_and_a_detector(survey):
    assert survey.get_by_role("button", name="Save").is_disabled()
    barks = survey.locator(".group", has_text="Bark")
    barks.get_by_role("button").click()
    barks.get_by_label("Leave out").nth(1).check()
    survey.reload()
    assert survey.get_by_role("status").inner_text() == "7 named"
    assert [row["label"] for row in saved(survey)] == ["Bark"] * 7
    aplda("search", "field", "--like", "named.csv", "--top", 11, "-o", "hits.csv")
    assert all(row["id"].startswith("pond/") and 1 <= float(row["start"]) % 8 <= 3 for row in table("hits.csv"))

    survey.locator(".group", has_text="Chainsaw").get_by_label("This example's name").first.fill("=saw, big")
    assert saved(survey)[-1]["label"] == "'=saw, big"
    survey.locator(".group", has_text="Chainsaw").locator(".name").fill("=saw, big")
    saved(survey)
    aplda("train", "system", "named.csv", "-o", "model")
    write_audio("new.wav", tones_in_noise(30, [(0, 3.2, 4.4), (2, 11, 12.2), (0, 20.5, 21.7)], seed=9), 16000)
    assert summary("detect", "model", "new.wav", "-o", "events.csv")["events"] == 3
    assert column("events.csv", "predicted") == ["Bark", "'=saw, big", "Bark"]


def test_two_tabs_keep_each_others_names_and_another_survey_starts_clean(survey):
    other = survey.context.new_page()
    other.goto(survey.url)
    other.locator(".name").nth(1).fill("dog")
    survey.locator(".name").nth(2).fill("saw")
    survey.reload()
    assert {row["label"] for row in saved(survey)} == {"dog", "saw"}
    aplda("survey", "field/pond", "-o", "survey.html")
    survey.reload()
    assert survey.get_by_role("status").inner_text() == "0 named"


def test_the_page_fits_a_phone(survey):
    survey.set_viewport_size({"width": 375, "height": 700})
    assert survey.evaluate("document.documentElement.scrollWidth") <= 375
    survey.get_by_role("link", name="Groups").click()
    header = survey.locator("header").bounding_box()
    assert header["height"] < 120 and header["height"] <= survey.locator("#groups").bounding_box()["y"] < 200
    survey.locator(".name").first.fill("wind")
    assert len(saved(survey)) == 8
