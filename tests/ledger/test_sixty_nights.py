"""Sixty nights under cron. After each, the tables and the counts are what the test's own record says they must be."""

import os
import random
import shutil
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, kill, table, write_audio
from networks import tone_encoder, tone_segmenter, tones

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE

SITES = ("pond", "wood")
NAMES = ("anna", "ben", "carl")
TURN, PAUSE = 5, 2  # seconds


@cache
def seconds_of(turns):
    return len(tones(turns)) // RATE


@dataclass(eq=False)
class Recording:
    """The truth about one recording, and what the last run that could hear it made of it."""

    seed: int
    id: str
    voices: list
    is_dead: bool = False
    is_present: bool = True
    is_half_written: bool = False
    has_changed: bool = True
    analysed: list | None = None  # (label, start, end)
    analysed_seconds: int = 0
    model: str = ""
    decisions: list = field(default_factory=list)  # as yesterday's table had them

    @property
    def turns(self):
        return [(who, 1 + (TURN + PAUSE) * n, 1 + (TURN + PAUSE) * n + TURN) for n, who in enumerate(self.voices)]

    @property
    def samples(self):
        return np.zeros(6 * RATE) if self.is_dead else tones(self.turns, self.seed)

    @property
    def seconds(self):
        return 6 if self.is_dead else seconds_of(tuple(self.turns))

    @property
    def path(self):
        return Path("inbox", self.id)

    def write(self):
        content = write_audio(self.path, self.samples).read_bytes()
        if self.is_half_written:
            self.path.write_bytes(content[: len(content) // 2])
        self.has_changed = True


class Season:
    def __init__(self, command, seed):
        self.command, self.random = command, random.Random(seed)
        self.recordings, self.displaced = [], []
        self.serial, self.encoder_seed = 0, 0
        self.names = {} if command == "diarize" else dict(enumerate(NAMES))  # of the enrolled voices
        self.labels, self.used_labels = {}, set()  # of the linked voices
        self.n_replaced, self.happened = 0, Counter()
        for site in SITES:
            os.makedirs(f"inbox/{site}")
        self.make_model()

    def make_model(self):
        encoder = tone_encoder(seed=self.encoder_seed)
        aplda("import", "--encoder", encoder, "--segmenter", tone_segmenter(), "-o", "model", "--force")
        shutil.rmtree("people", ignore_errors=True)
        for who, name in self.names.items():
            for clip in range(3):
                write_audio(f"people/{name}/{clip}.wav", tones([(who, 0, 3)], clip)[: 3 * RATE])
        if self.names:
            aplda("enroll", "model", "people", "-o", "model", "--force")
        self.model = acoustic_plda.load("model").fingerprint

    def new_id(self, suffix=".wav"):
        self.serial += 1
        began = datetime(2024, 5, 1, 0, 59, 50) + timedelta(hours=self.serial)
        return f"{self.random.choice(SITES)}/{began:%Y%m%d_%H%M%S}{suffix}"

    def new_recording(self, name, **state):
        self.serial += 1
        count = self.random.choice({"score": [1], "detect": [0, 1, 2, 2], "diarize": [0, 2, 2]}[self.command])
        recording = Recording(self.serial, name, self.random.sample(range(3), count), **state)
        self.recordings.append(recording)
        recording.write()
        return recording

    def settled(self):
        """One that nothing else has happened to tonight."""
        found = [r for r in self.recordings if r.is_present and not (r.has_changed or r.is_half_written or r.is_dead)]
        return self.random.choice(found) if found else None

    def rename(self, recording, name):
        recording.path.rename(Path("inbox", name))
        recording.id = name

    def arrive(self):
        return self.new_recording(self.new_id())

    def arrive_half_written(self):
        return self.new_recording(self.new_id(self.random.choice([".wav", ".tmp.wav"])), is_half_written=True)

    def arrive_dead(self):
        return self.command != "score" and self.new_recording(self.new_id(), is_dead=True)

    def move(self):
        if recording := self.settled():
            self.rename(recording, self.new_id())
        return recording

    def swap(self):
        first, second = self.settled(), self.settled()
        if first is not second:
            names = first.id, second.id
            self.rename(first, "spare.wav")
            self.rename(second, names[0])
            self.rename(first, names[1])
        return first is not second

    def grow(self):
        """At times under a new name, as a recorder's temporary file does."""
        recording = self.settled()
        if recording and recording.voices and len(recording.voices) < 4:
            recording.voices.append(recording.voices[-2:][0])
            recording.write()
            if self.random.random() < 0.5 and recording.id in self.yesterday:
                self.rename(recording, recording.id.replace(".wav", "_whole.wav"))
            return recording
        return None

    def reuse(self):
        recording = self.settled()
        if recording and self.yesterday.get(recording.id) is recording:
            self.recordings.remove(recording)
            self.displaced.append(recording)
            return self.new_recording(recording.id)
        return None

    def delete(self):
        recording = self.settled()
        if recording and self.yesterday.get(recording.id) is recording:
            recording.path.unlink()
            recording.is_present = False
            return recording
        return None

    def enrol(self):
        if self.command != "diarize":
            first, second = self.random.sample(range(3), 2)
            self.names[first], self.names[second] = self.names[second], self.names[first]
        elif self.labels:
            who = self.random.choice(sorted(self.labels))
            self.names[who], label = NAMES[who], self.labels.pop(who)
            for recording in self.recordings:
                for turn, (old, start, end) in enumerate(recording.analysed or []):
                    recording.analysed[turn] = (NAMES[who] if old == label else old, start, end)
        self.make_model()

    def retrain(self):
        self.encoder_seed += 1
        self.make_model()
        heard_again = {
            who for r in self.recordings if r.is_present and not r.has_changed for who in r.voices if not r.is_dead
        }
        self.labels = {who: label for who, label in self.labels.items() if who in heard_again}

    def change_things(self, night):
        self.yesterday = {recording.id: recording for recording in self.recordings}
        self.displaced = []
        for recording in self.recordings:
            if recording.is_half_written:
                recording.is_half_written = False
                recording.write()
                self.rename(recording, recording.id.replace(".tmp", ""))
        changes = [self.arrive] * 3 + [self.delete] * 4 + [self.move, self.swap, self.grow, self.reuse]
        changes += [self.arrive_half_written, self.arrive_dead]
        for change in self.random.choices(changes, k=self.random.randrange(4)) if night else [self.arrive] * 3:
            self.happened[change.__name__] += bool(change())
        if night % 16 == 15:
            self.enrol()
        elif night % 16 == 7:
            self.retrain()

    @property
    def arguments(self):
        more = {"score": [], "detect": ["--audacity", "labels"], "diarize": ["--link", "--speakers", 2]}[self.command]
        return [self.command, "model", "inbox", "-o", "out.csv", "--incremental", "--quiet", *more]

    def label_of(self, who, printed):
        """Which number a new voice gets is the program's choice, but it must be one that was never used."""
        if who not in self.names and who not in self.labels:
            assert printed.startswith("person") and printed not in self.used_labels
            self.labels[who] = printed
            self.used_labels.add(printed)
        return self.names.get(who) or self.labels[who]

    def check_table(self):
        """Give the decisions that must have been replaced tonight, and those that are new."""
        rows = table("out.csv")
        replaced = [decision for recording in self.displaced for decision in recording.decisions]
        expected, new = [], []
        for recording in sorted(self.recordings, key=lambda recording: recording.id):
            found = [row for row in rows if row["id"] == recording.id]
            has_only_grown = recording.has_changed and recording.model == self.model
            is_due = recording.is_present and not recording.is_half_written
            if is_due and (recording.has_changed or recording.model != self.model):
                turns = [] if recording.is_dead else recording.turns
                if self.command == "score":
                    turns = [(recording.voices[0], 0, recording.seconds)]
                assert len(found) == len(turns), recording
                recording.analysed = [
                    (self.label_of(who, row["predicted"]), start, end)
                    for (who, start, end), row in zip(turns, found, strict=True)
                ]
                recording.analysed_seconds, recording.model = recording.seconds, self.model
                recording.has_changed = False
            expected += [(recording.id, *turn, recording.model) for turn in recording.analysed or []]
            decisions = [(row["predicted"], row["start"], row["end"]) for row in found]
            if not has_only_grown:
                replaced += [decision for decision in recording.decisions if decision not in decisions]
            new += [(recording.id, *decision) for decision in decisions if decision not in recording.decisions]
            recording.decisions = decisions
        assert [
            (row["id"], row["predicted"], round(float(row["start"])), round(float(row["end"])), row["model"])
            for row in rows
        ] == expected
        return replaced, new

    def check_replaced(self, expected):
        rows = table("out.replaced.csv") if Path("out.replaced.csv").exists() else []
        added = Counter((row["predicted"], row["start"], row["end"]) for row in rows[self.n_replaced :])
        self.n_replaced = len(rows)
        if self.command == "diarize":  # a renamed turn may be changed again by the new model
            added = Counter({decision: count for decision, count in added.items() if decision in expected})
        assert added == Counter(expected)

    def check_counts(self, *data):
        events, minutes, not_analysed = Counter(), Counter(), Counter()
        for recording in self.recordings:
            if recording.analysed is None and (recording.is_half_written or not data):
                continue
            site, name = recording.id.split("/")
            began = datetime.strptime(name[:15], "%Y%m%d_%H%M%S")

            def hour_of(second, site=site, began=began):
                return site, f"{began + timedelta(seconds=second):%Y-%m-%d %H}:00"

            for second in range(recording.seconds):
                minutes[hour_of(second)] += 1 / 60
                not_analysed[hour_of(second)] += (recording.is_dead or second >= recording.analysed_seconds) / 60
            events.update((*hour_of(start), label) for label, start, _ in recording.analysed or [])
        aplda("count", "out.csv", *data, "--by", "hour", "-o", "counts.csv", "--quiet")
        rows = table("counts.csv")
        assert {(row["site"], row["period"]) for row in rows} == set(minutes)
        assert sum(int(row["events"] or 0) for row in rows) == events.total()
        for row in rows:
            period = row["site"], row["period"]
            assert float(row["minutes_recorded"]) == pytest.approx(minutes[period], abs=1e-3)
            assert float(row["minutes_not_analysed"]) == pytest.approx(not_analysed[period], abs=1e-3)
            is_unknown = not_analysed[period] == pytest.approx(minutes[period])
            assert row["events"] == ("" if is_unknown else str(events[*period, row["class"]]))

    def check_label_files(self):
        written = {path.stem: path.read_text().splitlines() for path in Path("labels").rglob("[!.]*.txt")}
        assert {stem: [line.split("\t")[2] for line in lines] for stem, lines in written.items()} == {
            Path(recording.id).stem: [label for label, *_ in recording.analysed]
            for recording in self.recordings
            if recording.analysed is not None
        }


@pytest.mark.parametrize("command", ["score", "detect", "diarize"])
def test_sixty_nights(command):
    season = Season(command, int(os.environ.get("APLDA_SEED", "0")))
    for night in range(60):
        model_before = season.model
        season.change_things(night)
        grown_and_moved = [
            r for r in season.recordings if r.analysed and r.has_changed and r.id not in season.yesterday
        ]
        if night and model_before == season.model and not (season.displaced or grown_and_moved):
            season.check_counts("inbox")  # before the night's run has seen the changes
        has_run_before = night % 4 == 3
        if has_run_before:
            season.happened["kill"] += kill(season.arguments, step=season.random.randrange(12))
        for recording in season.recordings:
            if recording.is_half_written:  # its copy goes on meanwhile
                recording.path.write_bytes(recording.path.read_bytes() + bytes(100))
        result = aplda(*season.arguments, "--print-new")
        replaced, new = season.check_table()
        season.check_replaced(replaced)
        season.check_counts("inbox")
        season.check_counts()
        if command == "detect":
            season.check_label_files()
        if not has_run_before and model_before == season.model:
            cells = [line.split(",") for line in result.stdout.splitlines()]
            label = 5 if command == "score" else 3
            assert sorted((row[0], row[label], row[1], row[2]) for row in cells) == sorted(new)
            assert all("digital silence" in line for line in result.stderr.splitlines())
    kinds = {"arrive", "delete", "move", "swap", "grow", "reuse", "arrive_half_written", "kill"}
    assert kinds <= set(+season.happened) and season.n_replaced
