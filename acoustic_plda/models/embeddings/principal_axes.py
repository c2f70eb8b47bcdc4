"""A fast stand-in for training i-vectors: the principal axes of the recordings' supervectors.

In shapes, M counts mixtures, D the values of a frame, and R is the rank.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.blocks import Block
from acoustic_plda.models.embeddings.ivector import IvectorExtractor, adapted_offsets
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.linalg import eigh_descending

_RIDGE = 1e-6  # of the largest variance; it keeps the axes independent where the recordings are fewer


def train_principal_axes(
    blocks: Sequence[Block], *, mixtures: int, rank: int, iterations: int, seed: int = 0, engine: Engine = SERIAL
) -> IvectorExtractor:
    """Subspace iteration on blocks of UBM statistics. Each mixture's offsets are weighed by the root of its share."""

    def first_moments(block: Block) -> tuple[int, Array, Array]:
        statistics = block().vectors
        offsets = adapted_offsets(statistics, mixtures)
        return len(statistics), statistics[:, :mixtures].sum(axis=0, dtype=float), offsets.sum(axis=0, dtype=float)

    n_recordings, occupancy, total = engine.total(first_moments, blocks)
    mean = (total / n_recordings).astype(np.float32)
    scales = np.repeat(np.sqrt(occupancy / occupancy.sum()), len(mean) // mixtures)[:, None]

    def scatter_times(loadings: Array, block: Block) -> tuple[Array]:
        centred = adapted_offsets(block().vectors, mixtures)
        centred -= mean
        return (centred.T @ (centred @ loadings),)

    def step(state: tuple[Array], _: int) -> tuple[Array]:
        axes = state[0].reshape(len(mean), rank)
        (product,) = engine.total(partial(scatter_times, (scales * axes).astype(np.float32)), blocks)
        product *= scales
        product += (_RIDGE * np.sqrt(np.einsum("ij,ij->j", product, product).max()) + 1e-30) * axes
        return (_orthonormal(product),)

    start = _orthonormal(np.random.default_rng(seed).normal(size=(len(mean), rank)))
    (axes,) = engine.iterate("principal axes", (start,), step, iterations)
    loadings = (scales * axes.reshape(len(mean), rank)).reshape(mixtures, -1, rank).astype(np.float32)
    return IvectorExtractor(loadings, spectrum=np.empty(0), rotation=np.empty((0, 0)), solver="pca")


def _orthonormal(columns: Array) -> Array:
    """A basis of the same space, strongest direction first. It is several times faster than QR."""
    strengths, directions = eigh_descending(columns.T @ columns)
    return columns @ (directions / np.sqrt(np.maximum(strengths, 1e-16 * strengths[0])))
