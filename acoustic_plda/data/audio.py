"""Take segments of audio through a chain's front end: from files, or from one chunk of a long recording."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acoustic_plda.arrays import Array, column, pack, part_of, ranges
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.audio.decode import open_audio
from acoustic_plda.audio.meter import Measurements, Meter
from acoustic_plda.audio.segments import WHOLE_FILE, Segment, map_segments
from acoustic_plda.audio.waveform import AudioFormat, ChannelMix
from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import OK, SILENT_WINDOW, Manifest, group_rows
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import signature
from acoustic_plda.data.steps import Chain, apply_steps, audio_format_of, framing_front_end, waveform_steps
from acoustic_plda.errors import AudioError, SegmentError, counted, some
from acoustic_plda.features.augment import Augmentation, Corruption
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.mfcc import silence_level
from acoustic_plda.features.quality import ClipCounter
from acoustic_plda.features.spectral_augment import SpectralAugmentation, SpectralCorruption
from acoustic_plda.features.windows import Window, Windows
from acoustic_plda.levels import Extracted, Frames, Waveform, Waveforms, join_batches
from acoustic_plda.spans import Span

_PART_BYTES = 2**22
_PART_FILES = 256
_MIN_PARTS = 16  # so that a small corpus still keeps every core busy


class Decoded(NamedTuple):
    """What a file has turned out to be. The ``measurements``, if they were asked for, are of this ``channel``."""

    path: str
    rate: int
    has_other_tracks: bool
    channel: int
    measurements: Measurements | None


class Decoding:
    """An opened recording on its way into a chain, whose ``waveform`` has the chain's rate and channels."""

    def __init__(self, recording: Waveform, audio_format: AudioFormat, channel: int, *, measures: bool) -> None:
        self._recording, self._channel = recording, int(channel)
        self._meter = Meter(recording, ChannelMix(audio_format.channels, channel).only_channel) if measures else None
        self.waveform = audio_format.conform(self._meter.waveform if self._meter else recording, channel)

    def finish(self, path: str) -> Decoded:
        """Say what the file was, once its waveform has been read and while it is still open."""
        measurements = self._meter.finish() if self._meter else None
        return Decoded(str(path), self._recording.rate, self._recording.has_other_tracks, self._channel, measurements)


class Part(NamedTuple):
    """Some rows; the batch of those among them that are ok; and any files that were decoded for them."""

    rows: Manifest
    batch: Extracted
    files: Sequence[Decoded] = ()


class Audio(Protocol):
    """Where segments come from. It is opened for one chain."""

    def read(self, segments: Manifest) -> Part:
        """The segments after the chain's front end. Their rows gain times, a status and their clipped share."""


def audio_parts(dataset: Dataset, only: Array | None) -> list[Dataset]:
    """Divide audio into tasks. A file's segments stay together, so that it is decoded once.

    The mask ``only`` thins the parts after they are cut, so that a resumed run has the same batches and rounding.
    """
    rows_by_file = group_rows(dataset.rows.path)
    sizes = np.array([max(signature(path).size, 1) for path in rows_by_file], np.int64)
    rows_of_each_file = list(rows_by_file.values())
    parts = []
    for files in pack(sizes, min(_PART_BYTES, int(sizes.sum()) // _MIN_PARTS), _PART_FILES):
        rows = np.concatenate(rows_of_each_file[files])
        rows = rows if only is None else rows[only[rows]]
        if len(rows):
            parts.append(dataset[rows])
    return parts


def rows_by_signal(rows: Manifest) -> dict[tuple[str, int], list[int]]:
    """By the file and the channel that they ask for."""
    groups: dict[tuple[str, int], list[int]] = {}
    for row, signal in enumerate(zip(rows.path.tolist(), rows.channel.tolist(), strict=True)):
        groups.setdefault(signal, []).append(row)
    return groups


def _with_copies(rows: Manifest, augmentation: Augmentation) -> Manifest:
    """With each labelled row followed by any copies of it."""
    is_copied = np.array([augmentation.is_copied(_copy_name(rows, row)) for row in range(len(rows))], bool)
    counts = np.where(is_copied & (rows.label != ""), 1 + augmentation.copies, 1)
    repeated = rows[np.repeat(np.arange(len(rows)), counts)]
    return replace(repeated, copy=ranges(np.zeros_like(counts), counts).astype(np.int32))


def _copy_name(rows: Manifest, row: int) -> str:
    start = rows.start[row]
    return f"{rows.id[row]} {0.0 if math.isnan(start) else start} {rows.copy[row]}"


# A segment after the front end, as a batch of one, with the share of its samples that are clipped; or its fault.
_Outcome: TypeAlias = tuple[Extracted, float] | SegmentError


def _read_segments(
    front_end: Chain, recording: Waveform, segments: Sequence[Segment], first_steps: Sequence[Chain]
) -> tuple[list[_Outcome], float]:
    """Each segment passes its own ``first_steps`` and then the front end. Also gives the recording's seconds."""
    last = front_end[-1]
    if isinstance(last, FrontEnd) and last.centred_frames:
        return _read_centred(last, recording, segments)

    def extract(index: int, waveform: Waveform) -> tuple[Extracted, float]:
        counter = ClipCounter()
        if isinstance(last, FrontEnd) and last.measured:
            waveform = counter.watching(waveform)
        return apply_steps((*first_steps[index], *front_end), Waveforms([waveform])), counter.share

    return map_segments(recording, segments, extract)


def _read_centred(
    front_end: FrontEnd, recording: Waveform, segments: Sequence[Segment]
) -> tuple[list[_Outcome], float]:
    """A centred vector's frames may reach past its segment, so they are taken from those of the whole recording."""
    (frames,), seconds = map_segments(recording, [WHOLE_FILE], lambda _, waveform: front_end.frames_of(waveform)[0])
    if isinstance(frames, SegmentError):
        return [frames] * len(segments), seconds
    outcomes: list[_Outcome] = []
    for segment in segments:
        try:
            segment.check_within(seconds)
        except SegmentError as error:
            outcomes.append(error)
        else:
            end = seconds if math.isnan(segment.end) else segment.end
            outcomes.append((front_end.centred_vector(frames, segment.start, end)[None], math.nan))
    return outcomes, seconds


def _with_spectral_copies(part: Part, corruption: SpectralCorruption, rate: int) -> Part:
    rows, originals = _with_copies(part.rows, corruption.settings), cast(Frames, part.batch)
    batches: list[Frames] = []
    for index, row in enumerate(np.flatnonzero(rows.ok & rows.originals).tolist()):
        batches.append(original := originals[index : index + 1])
        if rows.copy[row + 1 : row + 2].any():
            names = [_copy_name(rows, row + number) for number in range(1, corruption.settings.copies + 1)]
            batches += corruption.copies_of(original, names, rate)
    return Part(rows, join_batches(batches), part.files)


def _cut(recordings: Frames, windows: Sequence[tuple[int, Window]], sample_rate: int) -> Frames:
    """A view with these windows, each of the recording at the index that comes with it."""
    first = np.array([recordings.first[index] + window.frames.start for index, window in windows], np.int64)
    count = np.array([window.frames.stop - window.frames.start for _, window in windows], np.int64)
    samples = recordings.samples and [
        part_of(recordings.samples[index], window.samples(sample_rate)) for index, window in windows
    ]
    return Frames(recordings.values, first, count, samples)


def _cut_into_windows(part: Part, front_end: FrontEnd, windows: Windows) -> Part:
    """With a row for each window of each row that is ok."""
    rows, recordings = part.rows, cast(Frames, part.batch)
    silent_below, remaining = silence_level(front_end.n_bands), enumerate(recordings)
    new_rows: list[tuple[int, float, float, str]] = []  # the row that it comes from, its times and its status
    sounding: list[tuple[int, Window]] = []
    for row, (start, end, status) in enumerate(zip(rows.start, rows.end, rows.status, strict=True)):
        if status != OK:
            new_rows.append((row, start, end, status))
            continue
        index, frames = next(remaining)
        c0 = column(frames, 0)
        for window in windows.over(front_end, len(frames), end - start):
            silent = c0[window.frames].max() < silent_below
            new_rows.append((row, start + window.start, start + window.end, SILENT_WINDOW if silent else OK))
            if not silent:
                sounding.append((index, window))
    sources, starts, ends, statuses = zip(*new_rows, strict=True)
    rows = replace(
        rows[np.array(sources)], start=np.array(starts), end=np.array(ends), status=np.array(statuses, object)
    )
    return Part(rows, _cut(recordings, sounding, front_end.sample_rate), part.files)


class AudioFiles:
    """The files that the segments' rows name. Each is decoded once.

    ``augmentation`` adds copies of the labelled rows, and ``windows`` turns each row into a series of rows. If it
    ``measures``, each decoded file comes with its measurements.
    """

    def __init__(
        self,
        steps: Chain,
        augmentation: Augmentation | None = None,
        windows: Windows | None = None,
        *,
        measures: bool = False,
    ) -> None:
        self._measures = measures
        self._steps, self._framing = waveform_steps(steps), framing_front_end(steps)
        self._augmentation, self._windows = augmentation, windows
        self._spectral: SpectralCorruption | None = None
        if self._framing and isinstance(augmentation, SpectralAugmentation):
            self._augmentation, self._spectral = None, SpectralCorruption(augmentation, self._framing.bands)

    def read(self, segments: Manifest) -> Part:
        part = self._decode(segments)
        if self._framing and self._spectral:
            part = _with_spectral_copies(part, self._spectral, self._framing.sample_rate)
        return _cut_into_windows(part, self._framing, self._windows) if self._framing and self._windows else part

    def _decode(self, rows: Manifest) -> Part:
        """With the copies that are made from the waveform."""
        front_end, augmentation, files = self._steps, self._augmentation, []
        rows = _with_copies(rows, augmentation) if augmentation else rows
        start, end, status = np.nan_to_num(rows.start), rows.end.copy(), rows.status.copy()
        quality, audio_format = rows.quality.copy(), audio_format_of(front_end)

        def corruption(row: int) -> Chain:
            return (Corruption(augmentation, _copy_name(rows, row)),) if augmentation and rows.copy[row] else ()

        batches: dict[int, Extracted] = {}
        for (path, channel), members in rows_by_signal(rows).items():
            segments = [Segment(float(start[row]), float(end[row])) for row in members]
            try:
                with open_audio(path, raw_rate=audio_format.raw_rate) as recording:
                    decoding = Decoding(recording, audio_format, channel, measures=self._measures)
                    first_steps = list(map(corruption, members))
                    outcomes, seconds = _read_segments(front_end, decoding.waveform, segments, first_steps)
                    files.append(decoding.finish(path))
            except AudioError as error:
                status[members] = str(error)
                continue
            for row, outcome in zip(members, outcomes, strict=True):
                if isinstance(outcome, SegmentError):
                    status[row] = str(outcome)
                else:
                    batches[row], quality["clipped"][row] = outcome
                    end[row] = seconds if np.isnan(end[row]) else end[row]
        rows = replace(rows, start=start, end=end, status=status, quality=quality)
        return Part(rows, join_batches(batches[row] for row in sorted(batches)), files)


class ChunkFrames:
    """The frames of one chunk of a recording, under a chain's front end. Its segments share them, and may overlap.

    All times count from the start of the recording.
    """

    def __init__(self, steps: Chain, chunk: Chunk) -> None:
        self.chunk, self.front_end = chunk, cast(FrontEnd, framing_front_end(steps))
        self._steps = waveform_steps(steps)

    @cached_property
    def _frames(self) -> Frames:
        samples = self.chunk.samples
        if samples.shape[1] < self.front_end.window:
            return Frames.of([np.empty((0, self.front_end.coefficients), np.float32)])
        return cast(Frames, apply_steps(self._steps, Waveforms([Waveform(self.chunk.rate, len(samples), [samples])])))

    @cached_property
    def cepstra(self) -> Array:
        """(frames, values)."""
        return self._frames.values[:]

    @cached_property
    def times(self) -> Array:
        """(frames,): the middle of each."""
        starts = np.arange(len(self.cepstra)) * self.front_end.shift
        return self.chunk.start + (starts + self.front_end.window / 2) / self.chunk.rate

    def levels_db(self) -> Array:
        """(frames,): the power of each, in dB under full scale."""
        frames = sliding_window_view(self.chunk.samples[0], self.front_end.window)[:: self.front_end.shift]
        return 10 * np.log10(frames.var(axis=1) + 1e-20)

    def frames_in(self, span: Span) -> slice:
        return slice(*np.searchsorted(self.times, span[:2]).tolist())

    def read(self, segments: Manifest) -> Part:
        first, stop = np.searchsorted(self.times, [segments.start, segments.end])
        n_sounding = np.append(0, np.cumsum(self.cepstra[:, 0] >= silence_level(self.front_end.n_bands)))
        rows = segments.failing(n_sounding[stop] == n_sounding[first], SILENT_WINDOW)
        starts, ends = np.maximum(rows.start - self.chunk.start, 0), rows.end - self.chunk.start
        windows = [Window(slice(first[n], stop[n]), starts[n], ends[n]) for n in np.flatnonzero(rows.ok).tolist()]
        if self.front_end.measured:
            quality = rows.quality.copy()
            signals = (self.chunk.samples[:, window.samples(self.chunk.rate)] for window in windows)
            quality["clipped"][rows.ok] = [ClipCounter.share_of(samples) for samples in signals]
            rows = replace(rows, quality=quality)
        return Part(rows, _cut(self._frames, [(0, window) for window in windows], self.chunk.rate))


def other_track_warnings(paths: Sequence[str]) -> list[str]:
    """Warn that these files have more tracks than the one that was heard."""
    if not paths:
        return []
    return [
        f"{counted(len(paths), 'files have several audio tracks')}, of which only the first is heard: "
        f"{some(map(printable, paths), 3)}; choose one with --audio-track"
    ]


def file_warnings(files: Sequence[Decoded], model_rate: int) -> list[str]:
    warnings = []
    if low_rates := [file.rate for file in files if file.rate < model_rate]:
        warnings.append(
            f"{counted(len(low_rates), 'files are sampled')} as low as {min(low_rates)} Hz, without the bandwidth of "
            f"the model's {model_rate} Hz; if all your audio is so, train with --set mfcc.sample_rate={min(low_rates)}"
        )
    return warnings + other_track_warnings([file.path for file in files if file.has_other_tracks])
