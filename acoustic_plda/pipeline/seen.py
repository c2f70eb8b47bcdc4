"""Recognise inputs that a model was trained on, or has enrolled, by their content.

A model keeps a sketch of some of them: a few projections of what its classifier saw, and how many inputs it stands for.
"""

from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, slices

SAMPLE = 256
_MAX_KEPT, _MAX_COMPARED, _PROJECTIONS = 2048, 50_000, 4
_TOLERANCE = 3e-3  # of the sketches' spread; well above the rounding that another batch brings


def _sketch(batch: Any) -> Array:
    vectors = np.array([frames[:64].mean(axis=0) for frames in batch]) if isinstance(batch, list) else batch
    return vectors @ np.cos(np.outer(1 + np.arange(vectors.shape[1]), 1 + np.arange(_PROJECTIONS)) ** 1.5)


def remember(seen: Array | None, sample: Any, total: int) -> Array:
    """With the sketches of a batch that is a sample of ``total`` inputs."""
    fresh = np.column_stack([_sketch(sample), np.full(len(sample), total / len(sample))])
    seen = fresh if seen is None else np.vstack([seen, fresh])
    return seen if len(seen) <= _MAX_KEPT else seen[::2] * np.r_[np.ones(_PROJECTIONS), 2]


def has_seen(seen: Array | None, batch: Any) -> bool:
    """Whether most of a batch seems to be among the inputs remembered."""
    if seen is None:
        return False
    sketches, known = _sketch(batch[:: -(-len(batch) // _MAX_COMPARED)]), seen[:, :-1]
    found, reach = np.zeros(len(known), bool), _TOLERANCE * known.std(axis=0)
    for rows in slices(len(sketches), SAMPLE):
        found |= (np.abs(sketches[rows, None] - known) <= reach).all(axis=2).any(axis=0)
    return bool(seen[found, -1].sum() > len(sketches) / 2)
