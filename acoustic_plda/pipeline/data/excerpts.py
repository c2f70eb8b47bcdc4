"""Read the start of a recording, for a quick look at it."""

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.frontend.decode import open_audio
from acoustic_plda.frontend.waveform import ChannelMix
from acoustic_plda.levels import Waveforms


def first_samples(rows: Manifest, row: int, raw_rate: int | None, seconds: float) -> tuple[Array, int]:
    """The first ``seconds`` of a row's segment, mixed to one channel, and its sample rate."""
    with open_audio(rows.path[row], raw_rate=raw_rate) as waveform:
        (mono,) = ChannelMix("mix", rows.channel[row]).apply(Waveforms([waveform]))
        start = np.nan_to_num(rows.start[row])
        first, last = round(start * mono.rate), round(np.fmin(rows.end[row], start + seconds) * mono.rate)
        parts, position = [np.empty(0, np.float32)], 0
        for (block,) in mono.blocks:
            parts.append(block[max(first - position, 0) : last - position])
            position += len(block)
            if position >= last:
                break
        return np.concatenate(parts), mono.rate
