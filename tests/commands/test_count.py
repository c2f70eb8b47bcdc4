from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, refused, table, write_audio, write_list

import acoustic_plda

EVENTS = [("north/20240501_055930.wav", 10, 12, "owl", "ok"), ("north/20240501_055930.wav", 29, 33, "owl", "ok")]
EVENTS += [("north/20240501_055930.wav", 40, 41, "fox", "ok"), ("south/20240501_070000.wav", "", "", "", "damaged")]


@pytest.fixture(autouse=True)
def season(in_scratch_folder):
    for name in ("north/20240501_055930", "south/20240501_055930", "south/20240501_070000"):
        write_audio(f"season/{name}.wav", np.random.default_rng(0).normal(0, 0.01, 60_000), 1000)
    write_list("events.csv", "id,start,end,predicted,status", EVENTS)


def counts(*options):
    aplda("count", "events.csv", "season", *options, "-o", "counts.csv", code=3)
    return [",".join(row.values()) for row in table("counts.csv")]


def test_by_hour_with_true_zeros_and_no_false_ones():
    assert counts("--by", "hour", "--report", "page.html") == [
        "north,2024-05-01 05:00,0.5,fox,0,0.0,0.0,0",
        "north,2024-05-01 05:00,0.5,owl,2,3.0,0.0,0",
        "north,2024-05-01 06:00,0.5,fox,1,1.0,0.0,0",
        "north,2024-05-01 06:00,0.5,owl,0,3.0,0.0,0",
        *(f"south,2024-05-01 0{hour}:00,0.5,{name},0,0.0,0.0,0" for hour in (5, 6) for name in ("fox", "owl")),
        *(f"south,2024-05-01 07:00,1.0,{name},,,1.0," for name in ("fox", "owl")),
    ]
    assert ",".join(table("counts.csv")[0]) == (
        "site,period,minutes_recorded,class,events,seconds,minutes_not_analysed,events_warned"
    )
    assert Path("page.html").read_text().count("<figure") == 8


def test_by_day_by_recording_and_in_python(model):
    assert counts("--by", "day")[1] == "north,2024-05-01,1.0,owl,2,6.0,0.0,0"
    assert counts()[1] == "north,north/20240501_055930.wav,1.0,owl,2,6.0,0.0,0"
    assert counts("--by", "day", "--time-pattern", "%Y%d%m")[0].startswith("north,2024-01-05,")
    assert len(counts("--model", model)) == 3 * 6
    with pytest.warns(acoustic_plda.ApldaWarning):
        assert acoustic_plda.count("events.csv", "season", by="day")[1][:8] == (
            "north",
            "2024-05-01",
            1,
            "owl",
            2,
            6,
            0,
            0,
        )
    write_audio("season/north/dawn.wav")
    assert "--time-pattern" in refused("count", "events.csv", "season", "--by", "hour")
