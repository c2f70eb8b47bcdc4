"""Recognise, by their content, inputs that a model was trained on or has enrolled.

A model's ``seen`` has a row for each of some of those inputs. The row holds a sketch, which is a few fixed projections
of what the classifier saw, and lastly the number of inputs that this one stands for.
"""

import numpy as np

from acoustic_plda.arrays import Array, slices, thinning
from acoustic_plda.levels import Extracted, Frames

SAMPLE_SIZE = 256  # inputs to remember of each training or enrolment
_MAX_KEPT = 2048
_MAX_COMPARED = 50_000
_SKETCH_SIZE = 4
_TOLERANCE = 3e-3  # of the sketches' deviation; well above the rounding that another batch brings


def _sketch(batch: Extracted) -> Array:
    """(inputs, sketch size)."""
    vectors = np.array([frames[:64].mean(axis=0) for frames in batch]) if isinstance(batch, Frames) else batch
    # Directions as good as random, which need no seed and are the same in every release.
    directions = np.cos(np.outer(1 + np.arange(vectors.shape[1]), 1 + np.arange(_SKETCH_SIZE)) ** 1.5)
    return vectors @ directions


def remember(seen: Array | None, sample: Extracted, n_inputs: int) -> Array:
    """``seen`` with rows added for a ``sample`` of ``n_inputs`` inputs."""
    added = np.column_stack([_sketch(sample), np.full(len(sample), n_inputs / len(sample))])
    seen = added if seen is None else np.vstack([seen, added])
    if len(seen) > _MAX_KEPT:  # keep every other row, and let it stand for twice as many
        seen = seen[::2].copy()
        seen[:, -1] *= 2
    return seen


def has_seen(seen: Array | None, batch: Extracted) -> bool:
    """Whether most of a batch seems to be among the inputs remembered."""
    if seen is None:
        return False
    remembered, stands_for = seen[:, :-1], seen[:, -1]
    sketches = _sketch(batch[thinning(len(batch), _MAX_COMPARED)])
    tolerance = _TOLERANCE * remembered.std(axis=0)
    matched = np.zeros(len(remembered), bool)
    for rows in slices(len(sketches), SAMPLE_SIZE):
        matched |= (np.abs(sketches[rows, None] - remembered) <= tolerance).all(axis=2).any(axis=0)
    return bool(stands_for[matched].sum() > len(sketches) / 2)
