"""What can be told of an audio file from a quick look: its signature, its channels, and a few seconds of it."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.decode import InMemoryAudio, may_be_half_written, open_audio
from acoustic_plda.audio.waveform import ANY_CHANNEL, ChannelMix
from acoustic_plda.corpora.channels import id_on_channel
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Chain, audio_format_of, waveform_steps
from acoustic_plda.errors import AudioError
from acoustic_plda.levels import Waveforms


class Signature(NamedTuple):
    """What tells that a file has changed, without reading it. The size of a missing file is -1."""

    size: int
    modified_ns: int
    changed_ns: int

    @property
    def exists(self) -> bool:
        return self.size >= 0


MISSING = Signature(-1, 0, 0)
_WRITING_PAUSE_SECONDS = 3600  # a copy that has stalled for longer has failed


def is_being_written(status: str, file: Signature) -> bool:
    """Whether a file that has failed with this status is likely to be still on its way."""
    return may_be_half_written(status) and time.time() - file.modified_ns / 1e9 < _WRITING_PAUSE_SECONDS


def signature(path: str) -> Signature:
    if isinstance(path, InMemoryAudio):
        return Signature(len(path.content), 0, 0)
    try:
        status = os.stat(path)
    except OSError:
        return MISSING
    return Signature(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def with_a_row_for_each_channel(
    data: Dataset, steps: Chain, known_count: Callable[[str], int | None] = lambda _: None
) -> Dataset:
    """Under the channel policy ``each``, a row of a file with several channels becomes a row for each of them.

    Other data is unchanged, and so is a row that already names its channel. A file is opened only if
    ``known_count`` does not give its number of channels.
    """
    if not data.is_audio or not len(data) or not waveform_steps(steps) or audio_format_of(steps).channels != "each":
        return data

    @cache
    def n_channels(path: str) -> int:
        if count := known_count(path):
            return count
        with suppress(AudioError), open_audio(path, raw_rate=audio_format_of(steps).raw_rate) as waveform:
            return waveform.n_channels
        return 1  # its fault is reported when it is decoded

    listed = zip(data.rows.path, data.rows.channel, strict=True)
    counts = np.array([n_channels(path) if channel == ANY_CHANNEL else 1 for path, channel in listed])
    rows = data.rows[np.repeat(np.arange(len(data)), counts)]
    is_new = np.repeat(counts > 1, counts)
    channels = np.where(is_new, np.concatenate([np.arange(count) for count in counts]), rows.channel)
    ids = [id_on_channel(*pair) if new else pair[0] for *pair, new in zip(rows.id, channels, is_new, strict=True)]
    return replace(data, rows=replace(rows, id=np.array(ids, object), channel=channels))


def with_distinct_ids(data: Dataset, steps: Chain) -> Dataset:
    """Without augmented copies, and with a name for each row that a table without times can use."""
    data = with_a_row_for_each_channel(data.originals(), steps)
    return replace(data, rows=replace(data.rows, id=np.array(data.rows.distinct_ids(), object)))


def excerpts(rows: Manifest, raw_rate: int | None, seconds: float) -> tuple[list[Array], int]:
    """For rows of one file and channel: the first ``seconds`` of each one's segment, in mono; and the sample rate."""
    with open_audio(rows.path[0], raw_rate=raw_rate) as waveform:
        (mono,) = ChannelMix("mix", rows.channel[0]).apply(Waveforms([waveform]))
        starts = np.nan_to_num(rows.start)
        firsts, stops = (
            np.round(times * mono.rate).astype(int) for times in (starts, np.fmin(rows.end, starts + seconds))
        )
        parts, position = [[np.empty(0, np.float32)] for _ in firsts], 0
        for (block,) in mono.blocks:
            for index in np.flatnonzero((firsts < position + len(block)) & (stops > position)):
                parts[index].append(block[max(firsts[index] - position, 0) : stops[index] - position].copy())
            position += len(block)
            if position >= stops.max():
                break
        return [np.concatenate(own) for own in parts], mono.rate


def first_samples(rows: Manifest, row: int, raw_rate: int | None, seconds: float) -> tuple[Array, int]:
    """The same for one row."""
    (samples,), rate = excerpts(rows[row : row + 1], raw_rate, seconds)
    return samples, rate


def seconds_of(path: str, raw_rate: int | None = None) -> float:
    """By decoding it, since a header may be wrong. Raises AudioError."""
    with open_audio(path, raw_rate=raw_rate) as waveform:
        return sum(block.shape[1] for block in waveform.blocks) / waveform.rate
