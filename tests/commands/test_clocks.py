"""When a recording began, and in which zone and at which site it is counted."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, refused, summary, table, write_audio, write_list

import acoustic_plda
from acoustic_plda.corpora.clock import site_of, start_of_recording
from acoustic_plda.corpora.synthetic_recordings import soundscape


def comment(time="05:30:00 01/05/2024", zone="UTC"):
    return f"Recorded at {time} ({zone}) by AudioMoth 0123456789ABCDEF"


BY_FFMPEG = comment() + "\0ISFT....Lavf61.7.100"


@pytest.mark.parametrize(
    ("name", "metadata", "expected"),
    [
        ("SMA01234_20240501_053000.wav", "", "05:30:00"),
        ("SM3_0+1_20240501$053000.wav", "", "05:30:00"),
        ("2024-05-01T05-30-00.flac", "", "05:30:00"),
        ("20240501053000.wav", "", "05:30:00"),
        ("20240501/053000.WAV", "", "05:30:00"),
        ("20240501_053000_250.WAV", "", "05:30:00.250000"),
        ("20240501_053000250.wav", "", "05:30:00.250000"),
        ("20240501T053000.25Z.wav", "", "05:30:00.250000+00:00"),
        ("20240501T053000-0330_pond.wav", "", "05:30:00-03:30"),
        ("20240501_053000_UTC+10.wav", "", "05:30:00+10:00"),
        ("20240501_053000-0001.wav", "", "05:30:00"),
        ("20240501_053000_1.wav", "", "05:30:00"),
        ("20240501_053000Zoo.wav", "", "05:30:00"),
        ("6631D358.WAV", "", "05:30:00+00:00"),
        ("19700101_000000.WAV", comment(zone="UTC+1"), "05:30:00+01:00"),
        ("a.wav", comment(zone="UTC-3:30"), "05:30:00-03:30"),
        ("a.wav", "\0" * 200_000 + "GUANO|Version: 1.0\nTimestamp: 2024-05-01 05:30:00-4:00\n", "05:30:00-04:00"),
        ("a.wav", "Timestamp:2024-05-01T05:30:00\n" + comment(zone="UTC+2"), "05:30:00+02:00"),
        ("20240501_053020.wav", comment(), "05:30:20+00:00"),  # a later piece
        ("20240501_063000.wav", BY_FFMPEG, "06:30:00+00:00"),
        ("20240501_153000.wav", comment(), "15:30:00+10:00"),  # renamed into a zone that it does not state
        ("20240501_013000.wav", BY_FFMPEG, "01:30:00-04:00"),
        ("20000101_000000.wav", comment(), "05:30:00+00:00"),
        ("2024-05-01T05-30-00+09-30.wav", "", "05:30:00+09:30"),
        ("20240501_153000+1000.wav", comment(), "15:30:00+10:00"),
    ],
    ids=lambda value: value[-30:].replace("\0", ""),
)
def test_the_clock_of_each_recorder(name, metadata, expected):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(metadata)
    assert start_of_recording(name).time.isoformat() == f"2024-05-01T{expected}"


def test_a_pattern_with_a_fraction_and_a_zone():
    start = start_of_recording("x/01.05.24-0530005+0200.wav", "%d.%m.%y-%H%M%S%f%z")
    assert start.time.isoformat() == "2024-05-01T05:30:00.500000+02:00"


@pytest.mark.parametrize(
    ("above", "name", "site"),
    [
        ("/data", "pond/20240501/a.wav", "pond"),
        ("/data", "2024-05-01/north/pond/a.wav", "north/pond"),
        ("/data", "pond/2024/05/01/a.wav", "pond"),
        ("/data", "pond/01.05.2024/a.wav", "pond"),
        ("/data/pond", "20240501/a.wav", "pond"),
        ("/data/pond/2024", "05/01/a.wav", "pond"),
        ("/data/pond/2024-05", "a.wav", "pond"),
        ("/data", "1987/12/a.wav", "1987/12"),
        ("/data", "20249999/a.wav", "20249999"),
    ],
)
def test_a_date_is_no_site(above, name, site):
    assert site_of(name, f"{above}/{name}", start_of_recording("20240501_053000.wav").time) == site


def record(name, minutes=1.0, metadata="", event_at=1):
    path = write_audio(f"season/{name}", np.random.default_rng(0).normal(0, 0.01, round(60_000 * minutes)), 1000)
    content = metadata.encode().ljust(200)
    with open(path, "ab") as file:
        file.write(b"LIST" + len(content).to_bytes(4, "little") + content)
    earlier = [list(row.values()) for row in table("events.csv")] if os.path.exists("events.csv") else []
    write_list("events.csv", "id,start,end,predicted,status", [*earlier, (name, event_at, event_at + 1, "owl", "ok")])


def counts(*options):
    aplda("count", "events.csv", "season", *options, "-o", "counts.csv")
    return [(row["period"], float(row["minutes_recorded"]), int(row["events"])) for row in table("counts.csv")]


def test_recorders_in_two_zones_meet_on_one_clock():
    record("pond/20240501_190000.WAV", metadata=comment("19:00:00 01/05/2024"))
    record("pond/20240502_051000.WAV", metadata=comment("05:10:00 02/05/2024", "UTC+10"))
    assert counts("--by", "hour") == [("2024-05-01 19:00+00:00", 2, 2)]
    assert counts("--by", "hour", "--timezone", "+05:45") == [("2024-05-02 00:00+05:45", 2, 2)]
    local = "--timezone", "australia/brisbane"
    assert counts("--by", "day", *local, "--report", "page.html") == [("2024-05-02 Australia/Brisbane", 2, 2)]
    assert "Times are in Australia/Brisbane" in Path("page.html").read_text()
    (row,) = acoustic_plda.count("events.csv", "season", by="hour", timezone="Australia/Brisbane")
    assert row.period == "2024-05-02 05:00+10:00"
    assert "Europe/Berlin" in refused("count", "events.csv", "season", "--timezone", "Mars/Olympus", code=2)


def test_the_hour_that_comes_twice_is_two_hours_of_one_day():
    record("20241027_003000Z.wav", minutes=100, event_at=3600)
    berlin = "--timezone", "Europe/Berlin"
    assert counts("--by", "hour", *berlin) == [
        ("2024-10-27 02:00+02:00", 30, 0),
        ("2024-10-27 02:00+01:00", 60, 1),
        ("2024-10-27 03:00+01:00", 10, 0),
    ]
    record("20241027_225900Z.wav", minutes=2)  # in the day's 25th hour
    days = [("2024-10-27 Europe/Berlin", 101, 2), ("2024-10-28 Europe/Berlin", 1, 0)]
    assert counts("--by", "day", *berlin) == days


def test_a_name_without_a_zone_is_not_given_one_by_guessing():
    record("20240101_050000.wav"), record("20240701_050000.wav")
    assert [row[0] for row in counts("--by", "hour")] == ["2024-01-01 05:00", "2024-07-01 05:00"]
    command = "count", "events.csv", "season", "--by", "hour"
    assert "--recorder-timezone" in refused(*command, "--timezone", "UTC")
    in_utc = counts("--by", "hour", "--timezone", "UTC", "--recorder-timezone", "Europe/London")
    assert [row[0] for row in in_utc] == ["2024-01-01 05:00+00:00", "2024-07-01 04:00+00:00"]
    assert acoustic_plda.count("events.csv", "season", by="day", recorder_timezone="-3")[0][1] == "2024-01-01 UTC-03:00"
    record("20241027_013000.wav")
    (warning,) = summary(*command, "--recorder-timezone", "Europe/London", "-o", "counts.csv")["warnings"]
    assert "comes twice" in warning
    record("20240331_013000.wav")
    assert "skipped" in refused(*command, "--recorder-timezone", "Europe/London")


@pytest.mark.parametrize("stem", ["out{}", "20240501_053000_{:03}"])
def test_pieces_that_all_carry_the_start_of_the_whole_are_refused(stem):
    for number in range(2):
        record(stem.format(number) + ".wav", metadata=BY_FFMPEG)
    assert "pieces of one recording" in refused("count", "events.csv", "season", "--by", "hour")
    assert len(counts()) == 2


def test_the_ledger_keeps_the_zone_when_the_audio_is_gone(frog_model):
    path = soundscape("pond/20240501/20240501_053000.wav", 1, count=2)
    with open(path, "ab") as file:
        file.write(b"LIST\x64\0\0\0" + comment(zone="UTC+10").encode().ljust(100))
    aplda("detect", frog_model, "pond", "-o", "events.csv")
    os.remove(path)
    rows = acoustic_plda.count("events.csv", by="hour", timezone="UTC")
    assert {row[:2] for row in rows} == {("pond", "2024-04-30 19:00+00:00")}


def test_two_microphones_are_no_pieces():
    record("20240501_053000_01.wav"), record("20240501_053000_02.wav")
    assert counts("--by", "hour") == [("2024-05-01 05:00", 2, 2)]


def test_files_that_share_their_metadata_are_pieces_whatever_cut_them():
    for time in ("0530", "0545", "0630"):
        record(f"20240501_{time}00.wav", metadata=comment(zone="UTC+10"))
    assert counts("--by", "hour") == [("2024-05-01 05:00+10:00", 2, 2), ("2024-05-01 06:00+10:00", 1, 1)]


def test_the_recorders_zone_shows_that_a_converted_file_was_renamed():
    record("20240501_153000.wav", metadata=BY_FFMPEG)
    assert counts("--by", "hour", "--recorder-timezone", "+10:00") == [("2024-05-01 15:00+10:00", 1, 1)]
