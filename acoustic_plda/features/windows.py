"""Windows along a recording's frames."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from acoustic_plda.errors import UsageError
from acoustic_plda.features.mfcc import Mfcc


class Window(NamedTuple):
    """Its rows among the recording's frames, and its times in seconds."""

    frames: slice
    start: float
    end: float

    def samples(self, sample_rate: int) -> slice:
        return slice(round(self.start * sample_rate), round(self.end * sample_rate))


@dataclass(frozen=True)
class Windows:
    """In seconds. The history of an incremental output holds a digest of this class's repr, so keep its names."""

    length: float
    hop: float

    def check(self, mfcc: Mfcc) -> None:
        frame_seconds, shift_seconds = mfcc.window / mfcc.sample_rate, mfcc.shift / mfcc.sample_rate
        if not frame_seconds <= self.length < math.inf:
            raise UsageError(f"--window is {self.length:g}; lengthen it to this model's frame, {frame_seconds:g} s")
        if not shift_seconds <= self.hop < math.inf:
            raise UsageError(f"--hop is {self.hop:g}; lengthen it to this model's shift, {shift_seconds:g} s")

    def over(self, mfcc: Mfcc, n_frames: int, seconds: float) -> list[Window]:
        """Those of a recording. If any frame is left over, a last one ends with the audio."""
        shift_seconds = mfcc.shift / mfcc.sample_rate
        size = mfcc.count_frames(round(min(self.length, seconds) * mfcc.sample_rate))
        last_possible = max(n_frames - size, 0)
        n_hops = int(last_possible * shift_seconds / self.hop + 1e-9)
        firsts = [round(hops * self.hop / shift_seconds) for hops in range(n_hops + 1)]
        leftover_seconds = (last_possible - firsts[-1]) * shift_seconds
        has_gaps = self.hop > self.length  # then the user wants a sample, and not the whole
        if leftover_seconds >= self.hop / 2 or (leftover_seconds > 0 and not has_gaps):
            firsts.append(last_possible)
        windows = []
        for first in firsts:
            start = first * shift_seconds
            end = seconds if first >= last_possible else min(start + self.length, seconds)
            windows.append(Window(slice(first, min(first + size, n_frames)), start, end))
        return windows
