"""A survey tells what unknown audio holds."""

import os
import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, clusters, column, refused, summary, table, write_audio, write_list, write_vectors
from networks import tone_tagger, tones_in_noise
from sklearn.metrics import adjusted_rand_score

import acoustic_plda
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.models.engine import SERIAL
from acoustic_plda.tasks.survey.grouping import find_groups
from acoustic_plda.tasks.survey.inspection import Inspection, inspect_files
from acoustic_plda.tasks.survey.sites import Recording, Site, sites_of

KINDS = np.resize([0, -1, 1, -1, 2, -1, -1, -1], 40)  # of each 2 s, where -1 is the background


def write_yard(path, seed=0):
    events = [(tone, 2 * n + 0.4, 2 * n + 1.6) for n, tone in enumerate(KINDS) if tone >= 0]
    return write_audio(path, tones_in_noise(2 * len(KINDS), events, seed), 16000)


def noise(seed, deviation=0.01, seconds=12):
    return np.random.default_rng(seed).normal(0, deviation, seconds * 8000)


def test_the_groups_are_the_kinds_of_sound():
    write_yard("yard/a.wav")
    write_yard("yard/b.wav", seed=1)
    found = summary("survey", "yard", "-o", "survey.html", "--table", "groups.csv")
    rows = table("groups.csv")
    assert list(rows[0]) == ["id", "start", "end", "group", "name"]
    assert [(row["id"], float(row["start"]), float(row["end"])) for row in rows] == [
        (name, start, start + 2) for name in ("a.wav", "b.wav") for start in range(0, 80, 2)
    ]
    assert adjusted_rand_score(np.tile(KINDS, 2), column("groups.csv", "group")) == 1
    assert [group["share"] for group in found["groups"]] == [0.625, 0.125, 0.125, 0.125]
    assert found["sites"] == {"yard": {"hours": round(160 / 3600, 4), "faults": []}} and found["sampled_share"] == 1
    assert [row.group for row in acoustic_plda.survey("yard")] == column("groups.csv", "group", int)
    assert {row.group for row in acoustic_plda.survey("yard", groups=2)} == {1, 2}
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    assert summary("review", "../groups.csv", "-o", "page.html")["inputs"] == 80
    assert "leave out --sample" in refused("review", "../groups.csv", "--sample", 5, "-o", "page.html", code=2)


def test_a_clip_is_one_sound():
    for number in range(18):
        events = [(number % 3, 0.5, 2.5, 0.1 + number / 90)]
        write_audio(f"clips/{number % 3}/{number}.wav", tones_in_noise(3 + number / 10, events, number), 16000)
    aplda("survey", "clips", "-o", "survey.html", "--table", "groups.csv")
    assert sorted(column("groups.csv", "end", float)) == pytest.approx(3 + np.arange(18) / 10)
    assert summary("evaluate", "groups.csv", "--reference", "clips")["ari"] == 1


def test_many_clips_do_not_hide_a_long_recording():
    for number in range(5):
        write_audio(f"mixed/{number}.flac", tones_in_noise(1, [(0, 0, 1)], number), 16000)
    write_yard("mixed/long.wav")
    aplda("survey", "mixed", "-o", "survey.html", "--table", "groups.csv")
    assert column("groups.csv", "id").count("long.wav") == 40 and len(table("groups.csv")) == 45


def test_the_size_of_a_file_says_nothing_of_its_length(monkeypatch):
    monkeypatch.setattr("acoustic_plda.tasks.survey.windows.MAX_WINDOWS", 40)
    write_yard("sites/well/0.flac")
    for number in range(5):
        write_audio(f"sites/dead/{number}.flac", np.zeros(80 * 16000), 16000)
        write_audio(f"clips/{number}.flac", tones_in_noise(5, [(0, 0, 5)], number) * (1 if number % 2 else 0.01), 16000)
    found = summary("survey", "sites", "-o", "survey.html")
    assert (found["windows"], found["sampled_share"]) == (40, 1)
    assert summary("survey", "clips", "-o", "survey.html")["windows"] == 5


def test_the_groups_are_of_the_segments_that_a_list_names():
    write_yard("a.wav")
    tones = [("a.wav", 2 * n, 2 * n + 2, tone) for n, tone in enumerate(KINDS) if tone >= 0]
    write_list("tones.csv", "path,start,end,label", tones)
    result = aplda("survey", "tones.csv", "--groups", 3, "-o", "survey.html", "--table", "groups.csv")
    assert "1.3 minutes in 1 recording" in result.stdout and "from the listed segments" in result.stdout
    assert column("groups.csv", "start", float) == [start for _, start, _, _ in tones]
    assert summary("evaluate", "groups.csv", "--reference", "tones.csv")["ari"] == 1
    assert summary("review", "groups.csv", "-o", "page.html")["inputs"] == 15
    assert summary("review", "groups.csv", "a.wav", "-o", "page.html")["inputs"] == 15

    write_list("long.csv", "path,start,end", [("a.wav", 15, 45), ("a.wav", 70, 99), ("a.wav", 100, 130)])
    assert summary("survey", "long.csv", "-o", "survey.html", "--table", "groups.csv", code=3)["failed"] == 1
    assert column("groups.csv", "start", float) == [*range(15, 45, 2), *range(70, 80, 2)]
    aplda("survey", write_list("end.csv", "path,start,end", [("a.wav", 76, 99)]), "-o", "p.html", "--table", "g.csv")
    assert column("g.csv", "end", float) == [80]


def test_segments_with_ids_of_their_own_may_be_of_files_with_one_name():
    rows = [(f"{site}{n}", write_yard(f"{site}/rec.wav"), 4 * n, 4 * n + 2) for site in "AB" for n in range(2)]
    aplda("survey", write_list("own.csv", "id,path,start,end", rows), "-o", "survey.html", "--table", "groups.csv")
    assert column("groups.csv", "id") == ["A0", "A1", "B0", "B1"]


def test_what_is_faint_or_loud_or_partly_silent_is_no_fault():
    write_audio("site/pause.wav", np.concatenate([noise(0, seconds=40), np.zeros(25 * 8000)]), 8000)
    soundfile.write("site/float.wav", noise(1, 0.8), 8000, "FLOAT")
    faint = noise(2, 1e-6)
    faint[::16000] = 10 / 2**15
    soundfile.write("site/faint.wav", faint, 8000, "PCM_24")
    assert summary("survey", "site", "-o", "survey.html")["sites"]["site"]["faults"] == []
    soundfile.write("site/cut.mp3", noise(3, 0.4).clip(-1, 1), 8000)
    assert "1 recording is clipped: cut.mp3" in aplda("survey", "site", "-o", "survey.html").stdout


def test_a_recording_with_one_dead_channel_is_grouped_by_the_other():
    write_audio("a.wav", np.column_stack([np.zeros(12 * 8000), noise(0)]), 8000)
    assert summary("survey", "a.wav", "-o", "survey.html")["windows"] == 6


def test_among_clips_a_dead_recording_and_a_mere_click_are_named():
    for number in range(14):
        write_audio(f"clips/{number}.wav", np.append(noise(number, seconds=2), np.zeros(6 * 8000)), 8000)
    write_audio("clips/long.wav", np.append(noise(0, seconds=6), np.zeros(54 * 8000)), 8000)
    write_audio("clips/click.wav", noise(0)[:10], 8000)
    found = summary("survey", "clips", "-o", "survey.html")
    assert found["sites"]["clips"]["faults"] == ["1 recording is dead: long.wav"]
    assert found["warnings"] == ["1 input is too short or too faint to be grouped: click.wav"]


def test_each_channel_is_inspected_at_its_own_rate():
    healthy = np.random.default_rng(0).normal(0, 0.05, 12 * 96000)
    ultrasound = (1.5 * np.sin(2 * np.pi * 40_000 * np.arange(len(healthy)) / 96000)).clip(-1, 1)
    own_noise = np.random.default_rng(1).normal(0, 0.7 / 2**15, len(healthy))
    for name, second in {"clipped": ultrasound, "unplugged": own_noise, "well": healthy[::-1]}.items():
        write_audio(f"site/{name}.wav", np.column_stack([healthy, second]), 96000)
    found = summary("survey", "site", "--encoder", tone_tagger(sample_rate=16000), "-o", "survey.html")
    assert found["sites"]["site"]["faults"] == [
        "1 recording has a dead channel: unplugged.wav",
        "1 recording is clipped: clipped.wav",
    ]
    assert "from 0 to 48 kHz" in Path("survey.html").read_text()


def test_a_tone_is_drawn_at_one_height_whatever_the_sample_rate():
    for rate in (16000, 48000):
        write_audio(f"site/{rate}.wav", 0.5 * np.sin(2 * np.pi * 6000 * np.arange(12 * rate) / rate), rate)
    (site,) = sites_of(*inspect_files(Manifest.of(["a", "b"], path=["site/16000.wav", "site/48000.wav"]), SERIAL))
    np.testing.assert_allclose(site.spectra_db().argmax(axis=1) * 24000 / 256, 6000)
    assert "as low as 8000 Hz" in aplda("survey", "site", write_audio("low.wav", noise(0), 8000), "-o", "p.html").stderr


def gaps_among(hours):
    """Gives the gaps, in hours, among recordings of ten minutes that began at these hours."""
    first, inspection = datetime(2024, 5, 1), Inspection(16000, 600, False, np.empty(0), 0, 0, [[]])
    site = Site("", [Recording("", "", first + timedelta(hours=hour), inspection) for hour in hours])
    return [tuple((time - first) // timedelta(hours=1) for time in gap) for gap in site.gaps()]


def test_a_gap_is_a_pause_outside_the_schedule():
    assert gaps_among([24 * day for day in (1, 2, 3, 12, 13, 25, 26)]) == [(72, 288), (312, 600)]
    assert gaps_among([168 * week for week in range(5)]) == []
    by_night = [24 * day + quarter / 4 for day in range(6) for quarter in range(80, 120)]
    assert gaps_among(by_night) == []
    assert gaps_among([hour for hour in by_night if not 46 < hour < 50]) == [(46, 50)]
    assert gaps_among([hour for hour in by_night if not 60 < hour < 80]) == [(53, 92)]
    assert gaps_among([hour for hour in by_night if not 70 < hour < 80]) == [(70, 92)]  # a flat battery
    assert gaps_among([hour for hour in by_night if not 60 < hour < 74]) == [(53, 74)]  # a late start


def test_a_window_belongs_to_the_hour_in_which_it_began():
    write_audio("yard/20240501_055940.wav", tones_in_noise(40, [(0, 20, 40)]), 16000)
    aplda("survey", "yard", "--groups", 2, "--encoder", tone_tagger(sample_rate=16000), "-o", "survey.html")
    shares = re.findall(r"(0[56]):00: (\d+)%", Path("survey.html").read_text())
    assert sorted(shares) == [("05", "0"), ("05", "100"), ("06", "0"), ("06", "100")]


def test_each_fault_of_a_recorder_is_told_and_a_healthy_one_has_none():
    for day in range(1, 13):
        name = f"202405{day:02}_050000.wav"
        write_audio(f"sites/well/{name}", noise(day, 0.01 * 2 ** (day % 3)), 8000)
        write_audio(f"sites/dead/{name}", noise(day) * (day < 12), 8000)
        write_audio(f"sites/stuck/{name}", noise(day) * (day < 11) + 0.05, 8000)
        write_audio(f"sites/clipped/{name}", noise(day, 0.6 if day == 3 else 0.01).clip(-1, 1), 8000)
        write_audio(f"sites/fading/{name}", noise(day, 0.1 * 10 ** (-(day - 1) / 11)), 8000)
        if not 4 <= day <= 8:
            write_audio(f"sites/paused/{name}", noise(day), 8000)
    result = aplda("survey", "sites", "-o", "survey.html")
    faults = [
        "clipped: 1 recording is clipped: clipped/20240503_050000.wav",
        "dead: 1 recording is dead: dead/20240512_050000.wav",
        "fading: the noise floor drifts by -20 dB",
        "paused: nothing was recorded from 2024-05-03 05:00 to 2024-05-09 05:00",
        "stuck: 2 recordings are dead: stuck/20240511_050000.wav, stuck/20240512_050000.wav",
    ]
    assert result.stdout.splitlines()[1:6] == faults
    with pytest.warns(acoustic_plda.ApldaWarning) as warnings:
        acoustic_plda.survey("sites")
    assert set(faults) <= {str(warning.message) for warning in warnings}


def test_much_audio_is_sampled_all_through_and_says_so(monkeypatch):
    monkeypatch.setattr("acoustic_plda.tasks.survey.windows.MAX_WINDOWS", 120)
    for number in range(6):
        write_yard(f"yard/{number}.wav", number)
    found = summary("survey", "yard", "-o", "survey.html", "--table", "groups.csv")
    assert found["sampled_share"] == 0.5 and found["windows"] == 120
    assert found["sites"]["yard"]["hours"] == round(480 / 3600, 4)
    assert max(column("groups.csv", "start", float)) >= 60 and len(set(column("groups.csv", "id"))) > 3
    assert "from a random 50% of the audio" in Path("survey.html").read_text()
    first = Path("groups.csv").read_bytes()
    aplda("survey", "yard", "-o", "survey.html", "--table", "groups.csv", "--jobs", 1)
    assert Path("groups.csv").read_bytes() == first


def test_the_page_stays_within_its_size(monkeypatch):
    aplda("survey", write_yard("a.wav"), "-o", "whole.html")
    monkeypatch.setattr("acoustic_plda.pages.survey._MAX_CLIP_BYTES", Path("whole.html").stat().st_size // 3)
    aplda("survey", "a.wav", "-o", "cut.html")
    assert Path("cut.html").stat().st_size < Path("whole.html").stat().st_size / 2
    assert all("<audio" in section for section in Path("cut.html").read_text().split('<section class="group">')[1:])


def test_typical_examples_come_from_many_recordings_and_rare_sounds_are_listed():
    vectors, labels = clusters(classes=3, each=100, size=30, spread=4)
    vectors[[7, 150]] = np.random.default_rng(5).normal(0, 6, (2, 30))
    recordings = (np.arange(300) // 20).astype(str)
    grouping = find_groups(vectors, recordings, 3, None)
    assert set(grouping.unusual[:2]) == {7, 150}
    for group in grouping.groups:
        assert len(set(labels[group.examples])) == 1 and not {7, 150} & set(group.examples)
        assert len(set(recordings[group.examples])) >= min(len(set(recordings[group.members])) - 2, 8)


def test_bad_input_is_named_and_nothing_is_lost():
    write_yard("yard/a.wav")
    Path("yard/cut.wav").write_bytes(b"RIFF")
    assert summary("survey", "yard", "-o", "survey.html", "--table", "groups.csv", code=3)["failed"] == 1
    assert "1 file is in no group: cut.wav" in Path("survey.html").read_text()
    before = Path("survey.html").read_bytes(), Path("groups.csv").read_bytes()
    outputs = "-o", "survey.html", "--table", "groups.csv"
    assert "ask for fewer than 50" in refused("survey", "yard", "--groups", 50, *outputs)
    assert "1 to 60" in refused("survey", "yard", "--groups", 61, *outputs, code=2)
    assert "no sound" in refused("survey", write_audio("silent.wav", np.zeros(99999)), *outputs)
    assert "recordings themselves" in refused("survey", write_vectors("v.npz", *clusters()), *outputs, code=2)
    aplda("train", "system", "v.npz", "-o", "model")
    assert "no tagger" in refused("survey", "yard", "--encoder", "model", *outputs, code=2)
    assert before == (Path("survey.html").read_bytes(), Path("groups.csv").read_bytes())
    write_list("mine.csv", "path,label", [["yard/a.wav", "x"]])
    assert "--force" in refused("survey", "yard", "-o", "survey.html", "--table", "mine.csv")
