"""One vector for a window of a long recording, which keeps the order of what happens in it."""

from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.features.mfcc import MelBands
from acoustic_plda.features.multi_scale import added_spectrum, coarser
from acoustic_plda.levels import Frames, Level, Vectors

_N_PARTS = 4


@dataclass(frozen=True, eq=False)
class WindowDescriptor:
    """All is measured above the ``floor`` (bands,), the log power of the recording's background in these ``bands``.

    A clip that shows no background of its own is given the power of the ``quiet`` (frames, bands) under it.
    """

    bands: MelBands
    floor: Array
    quiet: Array | None

    name = "outline"
    takes = Level.FRAMES
    gives = Level.VECTORS

    def apply(self, batch: Frames) -> Vectors:
        """Windows of one recording share its frames, so each mean is the difference of two running sums."""
        first, stop = int(batch.first.min()), int((batch.first + batch.count).max())
        power = self.bands.power(batch.values[first:stop])
        if self.quiet is not None:
            power = np.maximum(power, np.resize(self.quiet, power.shape))
        ratios = power * np.exp(-self.floor)
        above, starts, count = np.log1p(ratios), batch.first - first, batch.count

        def means(values: Array, n_parts: int = 1) -> Array:
            sums = np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0, dtype=float)])
            lows = [starts + count * part // n_parts for part in range(n_parts)]
            highs = [np.maximum(starts + count * (part + 1) // n_parts, lows[part] + 1) for part in range(n_parts)]
            return np.hstack(
                [(sums[high] - sums[low]) / (high - low)[:, None] for low, high in zip(lows, highs, strict=True)]
            )

        level, noise = means(above), np.exp(self.floor) / self.bands.emphasis
        flux, ripple = (np.abs(np.diff(above, axis=axis, prepend=above.take([0], axis))) for axis in (0, 1))
        parts = [
            means(coarser(above, 2), _N_PARTS),
            coarser(np.sqrt(np.maximum(means(above * above) - level * level, 0)), 2),
            means(np.hstack([coarser(flux, 4), coarser(ripple, 4)])),
            added_spectrum(means(np.minimum(ratios, 1e8)), noise / noise.sum()),
        ]
        return np.hstack(parts).astype(np.float32)
