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
_BACKGROUND_QUANTILE = 0.8
_MARGIN = 2.2  # a frame stands out if it rises so many times further than that quantile of the background does
_SHARE_OF_PEAK = 0.15  # of an event's highest rise, which its edges must reach

_BAND_SHARES = (0.025, 0.975)  # of an event's power, under the two edges of its band


class Edges:
    """Finds onsets and offsets more finely than windows can, from how far each frame rises over the background.

    The frames under the mask ``is_background`` belong to no event. With too few of those, nothing stands out.
    """

    def __init__(self, frames: ChunkFrames, is_background: Array) -> None:
        self._frames = frames
        self._rises = np.zeros(len(is_background))
        self._min_rise = np.inf
        if is_background.sum() >= _MIN_BACKGROUND_FRAMES:
            levels = np.log(frames.front_end.bands.power(frames.cepstra))  # (frames, bands)
            above = np.maximum(levels - np.median(levels[is_background], axis=0), 0)
            rises = np.sqrt((above**2).mean(axis=1))
            self._rises = np.convolve(rises, np.ones(_SMOOTHED_FRAMES) / _SMOOTHED_FRAMES, "same")
            self._min_rise = _MARGIN * np.quantile(self._rises[is_background], _BACKGROUND_QUANTILE) + 1e-3

    def share_standing_out(self, windows: Sequence[Span]) -> Array:
        """Give the share of each window's frames that stand out from the background."""
        n_before = np.append(0, np.cumsum(self._rises > self._min_rise))
        firsts = np.searchsorted(self._frames.times, [window.start for window in windows])
        stops = np.searchsorted(self._frames.times, [window.end for window in windows])
        return (n_before[stops] - n_before[firsts]) / np.maximum(stops - firsts, 1)

    def refined(self, event: Span, room: Span, reach: float) -> Span:
        """Move an event's ends to the first and the last frame that stand out, within ``reach`` seconds of it.

        The event stays within its ``room``, and an end that touches a wall of that does not move.
        """
        nearby = self._frames.frames_in(Span(max(event.start - reach, room.start), min(event.end + reach, room.end)))
        peak = self._rises[self._frames.frames_in(event)].max(initial=0)
        stands_out = self._rises[nearby] > max(self._min_rise, _SHARE_OF_PEAK * peak)
        times = self._frames.times[nearby][stands_out]
        if len(times) < 2:
            return event
        moves_start = room.start < event.start and times[0] < event.start + 2 * reach
        moves_end = room.end > event.end and times[-1] > event.end - 2 * reach
        start = float(times[0]) if moves_start else event.start
        end = float(times[-1]) if moves_end else event.end
        return Span(start, end, event.name) if start < end else event


def with_bands(frames: ChunkFrames, events: Sequence[Event]) -> list[Event]:
    """Give each event the band of frequencies that holds nearly all of what it adds to the chunk's floor."""
    if not events:
        return []
    bands = frames.front_end.bands
    power = bands.power(frames.cepstra)  # (frames, bands)
    floor = np.exp(floor_of(np.log(power)))
    edges_hz = np.concatenate([[0], bands.hz, [frames.chunk.rate / 2]])  # band b reaches from edge b to edge b + 2

    def with_band(event: Event) -> Event:
        event_power = power[frames.frames_in(Span(event.start, event.end))]
        # Noise alone lies some times above its floor, and more so in a brief event.
        noise = (3 * len(event_power) + 10) * floor
        added = np.maximum(event_power.sum(axis=0) - noise, 0) / bands.emphasis
        if not added.any():
            return event
        lowest, highest = np.searchsorted(np.cumsum(added), np.multiply(_BAND_SHARES, added.sum()))
        return event._replace(band=(float(edges_hz[lowest]), float(edges_hz[highest + 2])))

    return list(map(with_band, events))
