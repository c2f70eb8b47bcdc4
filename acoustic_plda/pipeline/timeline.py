"""Windows along a recording, and the Audacity labels that their predictions give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from acoustic_plda.errors import UsageError
from acoustic_plda.frontend.mfcc import Mfcc


@dataclass(frozen=True)
class Windows:
    """In seconds."""

    length: float
    hop: float

    def check(self, mfcc: Mfcc) -> None:
        frame, shift = mfcc.window / mfcc.sample_rate, mfcc.shift / mfcc.sample_rate
        if not (frame <= self.length < math.inf and shift <= self.hop < math.inf):
            raise UsageError(
                f"--window {self.length:g} and --hop {self.hop:g} must be at least this model's frame, "
                f"{frame:g} s, and its shift, {shift:g} s; lengthen them"
            )

    def over(self, mfcc: Mfcc, frames: int, seconds: float) -> list[tuple[slice, float, float]]:
        """Each window's frames, start and end. If half a hop or more is left over, a last one ends with the audio."""
        shift = mfcc.shift / mfcc.sample_rate
        size = mfcc.count_frames(round(min(self.length, seconds) * mfcc.sample_rate))
        room = max(frames - size, 0)
        firsts = [round(step * self.hop / shift) for step in range(int(room * shift / self.hop + 1e-9) + 1)]
        firsts += [room] if (room - firsts[-1]) * shift >= self.hop / 2 else []
        return [(slice(at, at + size), at * shift, min(at * shift + self.length, seconds)) for at in firsts]


def audacity_labels(windows: Sequence[tuple[float, float, str]]) -> bytes:
    """Runs of one name become one label. Overlapping windows meet in the middle, and nameless ones leave a gap."""
    labels: list[tuple[float, float, str]] = []
    for start, end, name in windows:
        if labels and start < labels[-1][1] + 1e-6:
            began, ended, earlier = labels.pop()
            if end <= ended:  # it lies within the last
                start, end, name = began, ended, earlier
            elif name == earlier:
                start = began
            else:
                start = max((start + ended) / 2, began)
                labels.append((began, start, earlier))
        labels.append((start, end, name))
    return "".join(f"{a:.6f}\t{b:.6f}\t{' '.join(name.split())}\n" for a, b, name in labels if name and a < b).encode()
