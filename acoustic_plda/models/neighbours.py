"""Find the nearest of some known vectors."""

import numpy as np

from acoustic_plda.arrays import Array, slices

_ROWS_AT_ONCE = 1024


def nearest_neighbours(queries: Array, known: Array, *, k: int = 1) -> tuple[Array, Array]:
    """Search the ``known`` vectors, (M, D), for each of the ``queries``, (N, D).

    Returns the squared distances to the nearest k, (N, k) in no order, and the index of the very nearest, (N,).
    """
    k = min(k, len(known))
    known_squares = np.vecdot(known, known)
    squared_distances, nearest = np.empty((len(queries), k)), np.empty(len(queries), int)
    for rows in slices(len(queries), _ROWS_AT_ONCE):
        block = queries[rows]
        to_all = np.vecdot(block, block)[:, None] + known_squares - 2 * block @ known.T  # (rows, M)
        squared_distances[rows] = np.partition(to_all, k - 1, axis=1)[:, :k]
        nearest[rows] = to_all.argmin(axis=1)
    return np.maximum(squared_distances, 0), nearest
