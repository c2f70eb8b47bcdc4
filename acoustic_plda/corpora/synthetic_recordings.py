"""Long synthetic recordings for the demo and the tests. Each is written with its truth beside it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.annotations.lines import read_labels, read_rttm
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.spans import Span
from acoustic_plda.store.timeline_files import audacity_labels, rttm_lines


def _write(
    path: Path, sounds: Sequence[tuple[str, Array, float]], noise: float, random: np.random.Generator
) -> list[Span]:
    """Each named sound follows a pause of so many seconds. ``noise`` is the deviation of a hiss under them all."""
    signal, spans, end = np.zeros(0), [], 0
    for name, samples, pause in sounds:
        first = end + round(pause * RATE)
        end = first + len(samples)
        signal = np.pad(signal, (0, end - len(signal)))
        signal[first:] += samples
        spans.append(Span(end / RATE - len(samples) / RATE, end / RATE, name))
    signal = np.pad(signal, (0, RATE))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, signal + random.normal(0, noise, len(signal)), RATE)
    return spans


def sound(name: str, seconds: float, random: np.random.Generator) -> Array:
    """A ``hiss``, or under any other name a trill."""
    times = np.arange(round(seconds * RATE)) / RATE
    if name == "hiss":
        return 0.05 * np.diff(random.normal(size=len(times) + 1))
    return 0.1 * np.sin(2 * np.pi * random.uniform(2900, 3100) * times + 30 * np.sin(2 * np.pi * 9 * times))


def machine(seconds: float, seed: int, *, hz: float = 100, whine: bool = False) -> Array:
    """A hum over noise, with a bearing's ``whine`` if it is faulty."""
    random, times = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    hum = sum(0.05 / n * np.sin(2 * np.pi * hz * n * times + random.uniform(0, 6)) for n in range(1, 6))
    whining = whine * 0.03 * np.sin(2 * np.pi * 2800 * times + 20 * np.sin(2 * np.pi * 25 * times))
    return hum + whining + random.normal(0, 0.01, len(times))


def soundscape(
    path: Path | str, seed: int, seconds: tuple[float, float] = (1.0, 3.0), count: int = 12, *, overlaps: bool = False
) -> Path:
    """``count`` events whose lengths lie in the range ``seconds``, with Audacity's labels. Some may overlap."""
    random, path = np.random.default_rng(seed), Path(path)
    names = ["hiss", "tree frog"] * (count // 2)
    sounds = [(name, sound(name, random.uniform(*seconds), random), random.uniform(2, 4)) for name in names]
    sounds = [
        (name, samples, -0.7 if overlaps and n % 4 == 1 else pause) for n, (name, samples, pause) in enumerate(sounds)
    ]
    spans = _write(path, sounds, 0.01, random)
    path.with_suffix(".txt").write_bytes(audacity_labels(spans))
    return path


def conversation(path: Path | str, voices: Sequence[int], turns: int = 12, seed: int = 0) -> Path:
    """The ``voices`` of ``speak`` take turns of 4 s in their third session, with an RTTM."""
    random, path, order = np.random.default_rng(len(voices)), Path(path), np.resize(voices, turns).tolist()
    sounds = [(f"voice{v + 1:02}", speak(v, 2, n, 4.0, seed), random.uniform(0.4, 2.5)) for n, v in enumerate(order)]
    spans = _write(path, sounds, 0.002, random)
    path.with_suffix(".rttm").write_text("".join(rttm_lines(path.stem, spans, channel=1)))
    return path


def write_practice_data(folder: Path, *, known_voices: int, seed: int) -> None:
    """What the guides use besides the clips of the known voices."""
    for voice in range(known_voices, known_voices + 21):
        place = folder / ("newcomer" if voice == known_voices else "strangers") / f"voice{voice + 1:02}"
        place.mkdir(parents=True, exist_ok=True)
        for clip in range(6):
            soundfile.write(place / f"{clip + 1:02}.wav", speak(voice, 0, clip, 2.0, seed), RATE)
    conversation(folder / "meeting.wav", [1, 3, 99], seed=seed)
    segments = [
        {"start": round(turn.start, 2), "end": round(turn.end, 2), "text": f" This is turn {number}."}
        for number, turn in enumerate(read_rttm(folder / "meeting.rttm").items, 1)
    ]
    (folder / "meeting.json").write_text(json.dumps({"segments": segments}))
    days = ["annotated/monday", "annotated/tuesday", "pond/20240501_055930", "pond/20240501_070000"]
    for number, name in enumerate(days):
        soundscape(folder / "field" / f"{name}.wav", seed + number, overlaps=True)
    clips = {f"field/examples/{n}": sound("frog", 1.5, np.random.default_rng(seed + n)) for n in range(1, 6)}
    clips |= {f"pump/healthy/{n}": machine(60, seed + n) for n in range(1, 5)}
    clips["pump/inbox/night"] = np.concatenate([machine(20, seed), machine(10, seed, whine=True), machine(20, seed)])
    for name, samples in clips.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{name}.wav", samples, RATE)
    # The truth about the night, as somebody would mark it in Audacity.
    (folder / "pump/inbox/night.txt").write_bytes(audacity_labels([Span(20, 30, "unusual")]))
    # What somebody would save who had reviewed the first events of each recording.
    marked = [(name, event) for name in days[2:] for event in read_labels(folder / "field" / f"{name}.txt").items[:8]]
    lines = [
        f"{name}.wav,{event.start},{event.end},frog,{'rejected' if event.label == 'hiss' else 'accepted'}\n"
        for name, event in marked
    ]
    (folder / "field/confirmed.csv").write_text("path,start,end,label,verdict\n" + "".join(lines))
    _write_named_windows(folder / "field/named.csv", days[2:])
    _write_frogs(folder / "field/frogs.csv", days[:2])
    _write_label_sets(folder / "field/clips.csv", days[:2])
    _write_label_sets(folder / "field/new-clips.csv", days[2:])


def _write_named_windows(listing: Path, names: Sequence[str]) -> None:
    """List what somebody would save from a survey: a few windows of 2 s in each recording that are mostly frog."""
    lines = ["path,start,end,label,verdict\n"]
    for name in names:
        frogs = [event for event in read_labels(listing.parent / f"{name}.txt").items if event.label != "hiss"]
        starts = [
            start
            for start in range(0, int(frogs[-1].end), 2)
            if any(min(frog.end, start + 2) - max(frog.start, start) > 1.2 for frog in frogs)
        ]
        lines += [f"{name}.wav,{start},{start + 2},frog,accepted\n" for start in starts[:4]]
    listing.write_text("".join(lines))


def _write_frogs(listing: Path, names: Sequence[str]) -> None:
    """List every frog in some annotated recordings, as the truth for a detector of that one class."""
    lines = ["path,start,end,label\n"]
    for name in names:
        events = read_labels(listing.parent / f"{name}.txt").items
        lines += [f"{name}.wav,{event.start},{event.end},frog\n" for event in events if event.label != "hiss"]
    listing.write_text("".join(lines))


def _write_label_sets(listing: Path, names: Sequence[str]) -> None:
    """List every 2 s of some annotated recordings, with the classes that fill a tenth of it or more."""
    lines = ["path,start,end,label\n"]
    for name in names:
        events = read_labels(listing.parent / f"{name}.txt").items
        for start in range(0, int(events[-1].end) - 1, 2):
            heard = {event.label for event in events if min(event.end, start + 2) - max(event.start, start) >= 0.2}
            lines.append(f"{name}.wav,{start},{start + 2},{';'.join(sorted(heard))}\n")
    listing.write_text("".join(lines))
