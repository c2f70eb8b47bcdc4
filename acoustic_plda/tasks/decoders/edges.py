"""Where an event starts and ends, in time and in frequency, from how a chunk's spectrum stands out."""

from collections.abc import Sequence

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.features.multi_scale import floor_of
from acoustic_plda.spans import Span
from acoustic_plda.tasks.timeline import Event

_MIN_BACKGROUND_FRAMES = 20
_SMOOTHED_FRAMES = 3
_BACKGROUND_QUANTILE, _MARGIN = 0.8, 2.2  # a frame stands out if it is so many times past most of the background
_SHARE_OF_PEAK = 0.15
_BAND_SHARES = (0.025, 0.975)  # of an event's power, under the two edges of its band


class Edges:
    """Finds onsets and offsets more finely than windows can, from how a chunk's spectrum stands out.

    The frames under the mask ``is_background`` belong to no event.
    """

    def __init__(self, frames: ChunkFrames, is_background: Array) -> None:
        self._chunk, self._rise = frames, np.zeros(len(is_background))
        self._floor = np.inf
        if is_background.sum() >= _MIN_BACKGROUND_FRAMES:
            levels = np.log(frames.front_end.bands.power(frames.cepstra))
            above = np.maximum(levels - np.median(levels[is_background], axis=0), 0)
            rise = np.sqrt((above**2).mean(axis=1))
            self._rise = np.convolve(rise, np.ones(_SMOOTHED_FRAMES) / _SMOOTHED_FRAMES, "same")
            self._floor = _MARGIN * np.quantile(self._rise[is_background], _BACKGROUND_QUANTILE) + 1e-3

    def share_standing_out(self, windows: Sequence[Span]) -> Array:
        """(windows,): of each one's frames."""
        n_before = np.append(0, np.cumsum(self._rise > self._floor))
        first, stop = np.searchsorted(self._chunk.times, np.reshape([span[:2] for span in windows], (-1, 2))).T
        return (n_before[stop] - n_before[first]) / np.maximum(stop - first, 1)

    def refined(self, event: Span, room: Span, reach: float) -> Span:
        """Each end moves by at most ``reach`` seconds, within the ``room``. One that has no room stays as it is."""
        frames = self._chunk.frames_in(Span(max(event.start - reach, room.start), min(event.end + reach, room.end)))
        rise, peak = self._rise[frames], self._rise[self._chunk.frames_in(event)].max(initial=0)
        times = self._chunk.times[frames][rise > max(self._floor, _SHARE_OF_PEAK * peak)]
        if len(times) < 2:
            return event
        start = times[0] if room.start < event.start and times[0] < event.start + 2 * reach else event.start
        end = times[-1] if room.end > event.end and times[-1] > event.end - 2 * reach else event.end
        return Span(float(start), float(end), event.name) if start < end else event


def with_bands(frames: ChunkFrames, events: Sequence[Event]) -> list[Event]:
    """Each with the frequencies that hold nearly all of what it adds to the chunk's floor."""
    if not events:
        return []
    bands, power = frames.front_end.bands, frames.front_end.bands.power(frames.cepstra)
    floor, edges = np.exp(floor_of(np.log(power))), np.concatenate([[0], bands.hz, [frames.chunk.rate / 2]])
    found = []
    for event in events:
        own = power[frames.frames_in(Span(*event[:2]))]
        # Noise alone lies some times above its floor, and more so in a brief event.
        added = np.maximum(own.sum(axis=0) - (3 * len(own) + 10) * floor, 0) / bands.emphasis
        low, high = np.searchsorted(np.cumsum(added), np.multiply(_BAND_SHARES, added.sum()))
        found.append(event._replace(band=(float(edges[low]), float(edges[high + 2]))) if added.any() else event)
    return found
