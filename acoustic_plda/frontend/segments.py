"""Decode a file once, and give the frames of each of its segments."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from acoustic_plda.arrays import Array, Matrix
from acoustic_plda.errors import AudioError
from acoustic_plda.frontend.decode import Audio, open_audio
from acoustic_plda.frontend.mfcc import Mfcc, MfccStream
from acoustic_plda.frontend.spool import Spool

# A segment may end this many seconds after its file, as rounded times often do.
OVERSHOOT = 0.5
# Float files may be scaled like 32-bit integers; beyond this, power overflows float32.
_MAX_SAMPLE = 1e12
_MAX_SECONDS = 1e9


@dataclass(frozen=True)
class Segment:
    """Times in seconds; a NaN ``end`` is the end of the file. ``corrupt`` alters the samples first."""

    start: float
    end: float
    corrupt: Callable[[Array], Array] | None = None


@dataclass(frozen=True)
class Decoded:
    """For each segment, its frames or the reason that it has none; and the file's own rate and length."""

    frames: list[Matrix | str]
    rate: int
    seconds: float


class _Collector:
    def __init__(self, mfcc: Mfcc, segment: Segment) -> None:
        self.mfcc, self.segment = mfcc, segment
        self.first = round(min(segment.start, _MAX_SECONDS) * mfcc.sample_rate)
        self.last = round((segment.end if segment.end < _MAX_SECONDS else _MAX_SECONDS) * mfcc.sample_rate)
        self.streams = [MfccStream(mfcc) for _ in range(2 if mfcc.channels == "binaural" else 1)]
        self.frames = Spool(mfcc.coefficients * len(self.streams))
        self.samples, self.varies, self.finite = 0, False, True

    def feed(self, block: Array, position: int) -> None:
        part = block[:, max(self.first - position, 0) : self.last - position]
        if not part.size:
            return
        self.samples += part.shape[1]
        low, high = part[0].min(), part[0].max()
        self.varies |= bool(low != high)
        self.finite &= bool(low > -_MAX_SAMPLE and high < _MAX_SAMPLE)
        if self.finite:
            part = self.segment.corrupt(part) if self.segment.corrupt else part
            frames = [stream.feed(signal) for stream, signal in zip(self.streams, part, strict=True)]
            self.frames.append(frames[0] if len(frames) == 1 else np.hstack(frames))

    def result(self, seconds: float) -> Matrix | str:
        if not seconds:
            return "empty: the file has no samples"
        if reason := _outside(self.segment, seconds):
            return reason
        if not self.finite:
            return "not finite: a sample is NaN, infinite or out of all range"
        if not self.frames.length:
            have, need = (1000 * samples / self.mfcc.sample_rate for samples in (self.samples, self.mfcc.window))
            return f"too short: {have:.0f} ms, and one frame needs {need:.0f} ms"
        if not self.varies:
            return "silent: every sample is the same"
        return self.frames.matrix()


def extract_segments(mfcc: Mfcc, path: str, segments: Sequence[Segment]) -> Decoded:
    """Frames for each segment. A file that cannot be read gives its reason for all of them."""
    try:
        with open_audio(path, raw_rate=mfcc.raw_rate) as audio:
            return cut_segments(mfcc, audio, segments)
    except AudioError as error:
        return Decoded([str(error)] * len(segments), mfcc.sample_rate, math.nan)


def cut_segments(mfcc: Mfcc, audio: Audio, segments: Sequence[Segment]) -> Decoded:
    if not mfcc.centred_frames:
        return _collect(mfcc, audio, segments)
    whole = _collect(mfcc, audio, [Segment(0, math.nan)])
    return replace(whole, frames=[_centred(mfcc, whole, segment) for segment in segments])


def _outside(segment: Segment, seconds: float) -> str | None:
    if segment.start >= seconds or segment.end > seconds + OVERSHOOT:
        return f"outside the file: the segment passes its end at {seconds:.2f} s"
    return None


def _centred(mfcc: Mfcc, whole: Decoded, segment: Segment) -> Array | str:
    """The frames may reach past the segment, and repeat at the file's edges."""
    (frames,) = whole.frames
    if isinstance(frames, str):
        return frames
    end = whole.seconds if math.isnan(segment.end) else segment.end
    middle = ((segment.start + end) * mfcc.sample_rate - mfcc.window) / (2 * mfcc.shift)
    rows = round(min(middle, len(frames)) - (mfcc.centred_frames - 1) / 2) + np.arange(mfcc.centred_frames)
    rows = np.clip(rows, 0, len(frames) - 1)
    chosen = frames[rows[0] : rows[-1] + 1][rows - rows[0]]
    return _outside(segment, whole.seconds) or np.append(chosen, np.float32(math.log(end - segment.start)))[None]


def _collect(mfcc: Mfcc, audio: Audio, segments: Sequence[Segment]) -> Decoded:
    collectors = [_Collector(mfcc, segment) for segment in segments]
    waiting = deque(sorted(collectors, key=lambda collector: collector.first))
    active: list[_Collector] = []
    position = 0
    for block in _resample(_signals(audio, mfcc.channels), audio.rate, mfcc.sample_rate):
        stop = position + block.shape[1]
        while waiting and waiting[0].first < stop:
            active.append(waiting.popleft())
        for collector in active:
            collector.feed(block, position)
        active = [collector for collector in active if collector.last > stop]
        position = stop
    seconds = position / mfcc.sample_rate
    return Decoded([collector.result(seconds) for collector in collectors], audio.rate, seconds)


def _signals(audio: Audio, policy: str) -> Iterator[Array]:
    """Blocks of shape (signals, samples) under the channel policy."""
    if policy == "binaural" and audio.channels != 2:
        raise AudioError(f"wrong channels: the model is binaural, and the file has {audio.channels}")
    if policy == "binaural":
        weights = np.array([[0.5, 0.5], [0.5, -0.5]], np.float32)  # mid and side
    else:
        weights = np.full((1, audio.channels), 1 / audio.channels, np.float32)
    for block in audio.blocks:
        if policy == "first" or audio.channels == 1:
            yield block.T[:1]
        else:
            with np.errstate(invalid="ignore", over="ignore"):  # such samples are reported by segment
                mixed = weights @ block.T
            yield mixed


def _resample(blocks: Iterator[Array], rate: int, target: int) -> Iterator[Array]:
    if rate == target:
        yield from blocks
        return
    import soxr

    stream = None
    for block in blocks:
        stream = stream or soxr.ResampleStream(rate, target, len(block))
        yield stream.resample_chunk(np.ascontiguousarray(block.T)).T
    if stream:
        yield stream.resample_chunk(np.empty((0, len(block)), np.float32), last=True).T
