"""Make long recordings, with their truth, out of clips. All are at 16 kHz."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from field_audio import RATE, Field, listed_clips, save

from acoustic_plda.arrays import Array
from acoustic_plda.spans import Span
from acoustic_plda.store.timeline_files import audacity_labels, rttm_lines

SPEAKER_COUNTS = (2, 2, 3, 3, 4, 4, 5, 6)
_LEVEL = 0.05


def _at_level(samples: Array) -> Array:
    return samples * (_LEVEL / (samples.std() + 1e-9))


def _laid_out(sounds: list[tuple[str, Array, float]], field: Field, below_db: float) -> tuple[Array, list[Span]]:
    """Each named sound follows a pause of so many seconds, and an ambience lies under them all."""
    parts, spans, position = [], [], 0
    for name, samples, pause in sounds:
        parts += [np.zeros(round(pause * RATE)), _at_level(samples)]
        position += len(parts[-2]) + len(samples)
        spans.append(Span((position - len(samples)) / RATE, position / RATE, name))
    signal = np.concatenate([*parts, np.zeros(RATE)])
    return signal + field.noise(len(signal), _LEVEL / 10 ** (below_db / 20)), spans


def write_conversations(listing: Path, field: Field, folder: Path) -> None:
    """Eight of up to four minutes. A turn is one to three consecutive pieces, with the reader's own pauses."""
    random, pieces = np.random.default_rng(1), defaultdict(list)
    for label, _, samples in listed_clips(listing):
        pieces[label].append(samples)
    talkative = sorted(name for name, own in pieces.items() if len(own) >= 30)
    for number, count in enumerate(SPEAKER_COUNTS):
        unread = {name: iter(pieces[name]) for name in random.choice(talkative, count, replace=False).tolist()}
        turns: list[tuple[str, Array, float]] = []
        while sum(len(samples) / RATE + pause for _, samples, pause in turns) < 240:
            name = random.choice([name for name in unread if not turns or name != turns[-1][0]])
            taken = [piece for _ in range(random.integers(1, 4)) if (piece := next(unread[name], None)) is not None]
            if not taken:
                break
            turns.append((str(name), np.concatenate(taken), min(random.exponential(0.8), 4)))
        signal, spans = _laid_out(turns, field, below_db=25)
        save(folder / f"talk{number}.wav", signal)
        (folder / f"talk{number}.rttm").write_text("".join(rttm_lines(f"talk{number}", spans, channel=1)))


def write_soundscapes(clips: list[tuple[str, Array]], field: Field, folder: Path, *, max_seconds: float = 5) -> None:
    """Twenty clips to a recording, 2 to 8 s apart, over an ambience 10 dB below. Each loses its quiet ends."""
    random = np.random.default_rng(2)
    order = random.permutation(len(clips))
    for number, chosen in enumerate(np.array_split(order, len(order) // 20)):
        sounds = []
        for name, samples in (clips[index] for index in chosen):
            loud = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 10)
            sounds.append(
                (name, samples[loud[0] : loud[-1] + RATE // 10][: round(max_seconds * RATE)], random.uniform(2, 8))
            )
        signal, spans = _laid_out(sounds, field, below_db=10)
        save(folder / f"scape{number}.wav", signal)
        (folder / f"scape{number}.txt").write_bytes(audacity_labels(spans))
