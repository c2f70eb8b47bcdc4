"""Windows along a recording, and the Audacity labels that their predictions give."""

import itertools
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
    spans = [list(window) for window in windows]
    for earlier, (place, later) in zip(windows, enumerate(windows[1:], 1), strict=False):
        if later[0] < earlier[1] + 1e-6:
            spans[place - 1][1] = spans[place][0] = (earlier[1] + later[0]) / 2
    runs = itertools.accumulate([0, *(a[1:] != [b[0], b[2]] for a, b in itertools.pairwise(spans))])
    lines = []
    for _, group in itertools.groupby(zip(runs, spans, strict=False), key=lambda item: item[0]):
        run = [span for _, span in group]
        if run[0][2]:
            lines.append(f"{run[0][0]:.6f}\t{run[-1][1]:.6f}\t{' '.join(str(run[0][2]).split())}\n")
    return "".join(lines).encode()
