"""Synthetic long recordings, each with its truth beside it."""

from pathlib import Path

import numpy as np
from helpers import write_audio

from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.spans import Span
from acoustic_plda.store.timeline_files import audacity_labels, rttm_lines


def _laid_out(sounds, random, level):
    parts, spans = [], []
    for name, samples, pause in sounds:
        parts += [np.zeros(round(pause * RATE)), samples]
        end = sum(map(len, parts)) / RATE
        spans.append(Span(end - len(samples) / RATE, end, name))
    signal = np.concatenate([*parts, np.zeros(RATE)])
    return signal + random.normal(0, level, len(signal)), spans


def sound(name, seconds, random):
    times = np.arange(round(seconds * RATE)) / RATE
    if name == "hiss":
        return 0.05 * np.diff(random.normal(size=len(times) + 1))
    return 0.1 * np.sin(2 * np.pi * random.uniform(2900, 3100) * times + 30 * np.sin(2 * np.pi * 9 * times))


def soundscape(path, seed, seconds=(1.0, 3.0), count=12):
    random = np.random.default_rng(seed)
    names = ["hiss", "tree frog"] * (count // 2)
    sounds = [(name, sound(name, random.uniform(*seconds), random), random.uniform(2, 4)) for name in names]
    signal, spans = _laid_out(sounds, random, 0.01)
    write_audio(path, signal).with_suffix(".txt").write_bytes(audacity_labels(spans))
    return Path(path)


def conversation(path, voices, turns=12, session=2):
    random = np.random.default_rng(len(voices))
    order = np.resize(voices, turns).tolist()
    sounds = [(f"voice{v + 1:02}", speak(v, session, n, 4.0), random.uniform(0.4, 2.5)) for n, v in enumerate(order)]
    signal, spans = _laid_out(sounds, random, 0.002)
    write_audio(path, signal).with_suffix(".rttm").write_text("".join(rttm_lines(Path(path).stem, spans, channel=1)))
    return Path(path)
