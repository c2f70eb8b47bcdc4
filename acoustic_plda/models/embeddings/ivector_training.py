"""EM for the i-vector loadings: T_c = (sum_u f_uc w_u') (sum_u n_uc E[w_u w_u'])^-1, over the recordings u.

In shapes, M counts mixtures, D the values of a frame, and R is the rank.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, Matrix, slices
from acoustic_plda.models.blocks import Block
from acoustic_plda.models.embeddings.ivector import IvectorExtractor, is_large
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.linalg import conjugate_gradients, eigh_descending, whitener

_TRAINING_TOLERANCE = 1e-2  # far below the error of the fast solver's diagonal covariance
_UPDATE_TOLERANCE = 0.1  # of the change in T, which leaves about 1% of an M-step's gain to the next
_GROUP_VALUES = 2**24  # in the second moments of the mixtures that one pass serves
# A mixture's moments cost R^2 for each recording, and a step of conjugate gradients 4 D R. Above this R / D, they win.
_RANK_PER_VALUE = 40
_RANK_PER_RECORDING = 2  # above this, a system with a row for each recording is the cheaper one
_ROWS_IN_GROUP = 320  # of T, which are solved for together
_RECORDINGS_AT_ONCE = 16  # whose moments are added in one product, for a large extractor
_COLUMNS_AT_ONCE = 2**12  # of that product, which then stays in the cache
_RIDGE = 1e-6  # keeps the loadings of a mixture that no frame reached at zero


class Sums(NamedTuple):
    """What the M-step needs.

    ``cross`` (M D, R) is sum_u f_u w_u'. ``moments`` (M + 1, R, R) is sum_u n_uc E[w_u w_u'] for each mixture, and
    lastly sum_u E[w_u w_u'], for the minimum-divergence step.
    """

    cross: Array
    moments: Array


class _Update(NamedTuple):
    """New ``loadings`` (M, D, R), and sum_u E[w_u w_u'] (R, R). Both are in the rotated axes of the old extractor."""

    loadings: Array
    second_moment: Array


def train_ivector(
    blocks: Sequence[Block],
    *,
    mixtures: int,
    rank: int,
    iterations: int,
    solver: str,
    minimum_divergence: bool = False,
    seed: int = 0,
    engine: Engine = SERIAL,
) -> IvectorExtractor:
    """Train on blocks of UBM statistics. The extractor has their floating-point type."""
    sample = blocks[0]().vectors
    supervector_size, dtype = sample.shape[1] - mixtures, sample.dtype
    full_rank = rank == supervector_size
    occupancy, n_recordings = engine.total(partial(_occupancy, mixtures), blocks)
    row_weights = np.repeat(occupancy / occupancy.sum(), supervector_size // mixtures)

    def extractor_of(T: Array) -> IvectorExtractor:
        weighted = T * np.sqrt(row_weights)[:, None]
        with engine.for_matrices(rank):
            spectrum, rotation = eigh_descending(weighted.T @ weighted)
            loadings = (T @ rotation).reshape(mixtures, -1, rank)
        return IvectorExtractor(loadings.astype(dtype), spectrum.astype(dtype), rotation.astype(dtype), solver)

    def step(state: tuple[Array], iteration: int) -> tuple[Array]:
        (T,) = state
        extractor = extractor_of(T.reshape(supervector_size, rank))
        if solver == "exact" and is_large(mixtures, rank):
            update = _large_exact_update(extractor, blocks, engine.local)
        elif solver == "exact":
            update = _exact_update(extractor, blocks, engine, from_identity=full_rank and iteration == 0)
        else:
            update = _fast_update(extractor, blocks, engine)
        to_own_axes = extractor.rotation.T
        with engine.for_matrices(rank):
            if minimum_divergence:
                to_own_axes = np.linalg.cholesky(update.second_moment / n_recordings) @ to_own_axes
            return (update.loadings.reshape(supervector_size, rank) @ to_own_axes,)

    if full_rank:
        start = np.eye(rank)
    else:  # the identity would leave most mixtures out
        start = np.random.default_rng(seed).normal(size=(supervector_size, rank)) / np.sqrt(supervector_size)
    (T,) = engine.iterate("i-vector EM", (start,), step, iterations)
    return extractor_of(T.reshape(supervector_size, rank))


def _occupancy(mixtures: int, block: Block) -> tuple[Array, int]:
    """The frames that each mixture holds, (M,), and the number of recordings."""
    counts = block().vectors[:, :mixtures]
    return counts.sum(axis=0, dtype=np.float64), len(counts)


def _maximise(sums: Sums, engine: Engine) -> _Update:
    """The M-step, for the mixtures that the sums cover."""
    moments, second_moment = sums.moments[:-1], sums.moments[-1]
    mixtures, rank, _ = moments.shape
    cross = sums.cross.reshape(mixtures, -1, rank)
    ridge = _RIDGE * np.eye(rank)

    def solve(group: slice) -> Array:
        return np.linalg.solve(moments[group] + ridge, cross[group].mT).mT

    groups = list(slices(mixtures, max(1, mixtures // 8)))
    return _Update(np.concatenate(list(engine.local.map(solve, groups))), second_moment)


def _with_ones(counts: Array) -> Array:
    """The weights of the ``moments``: the counts, and a last column of ones for the plain sum."""
    return np.hstack([counts, np.ones_like(counts[:, :1])])


def _outer_sums(weights: Array, ivectors: Array) -> Array:
    """sum_u weights[u, c] w_u w_u' for each column c: (columns, R, R)."""
    rank = ivectors.shape[1]
    sums = np.empty((weights.shape[1], rank, rank), ivectors.dtype)
    for total, roots in zip(sums, np.sqrt(weights.T), strict=True):
        scaled = ivectors * roots[:, None]
        np.matmul(scaled.T, scaled, out=total)  # NumPy sees that the product is symmetric, and does half the work
    return sums


def _exact_update(extractor: IvectorExtractor, blocks: Sequence[Block], engine: Engine, from_identity: bool) -> _Update:
    accumulate = _accumulate_from_identity if from_identity else accumulate_exact
    return _maximise(Sums(*engine.total(partial(accumulate, extractor), blocks)), engine)


def accumulate_exact(extractor: IvectorExtractor, block: Block) -> Sums:
    """The E-step, with every recording's L inverted."""
    statistics = block().vectors
    counts, first_order = extractor.separate(statistics)
    weights = _with_ones(counts)
    rank = extractor.loadings.shape[2]
    ivectors = np.empty((len(counts), rank), statistics.dtype)
    covariance_sums = np.zeros((weights.shape[1], rank * rank), statistics.dtype)
    for posteriors in extractor.posteriors(statistics):
        ivectors[posteriors.rows] = posteriors.means
        covariance_sums += weights[posteriors.rows].T @ posteriors.covariances.reshape(-1, rank * rank)
    moments = covariance_sums.reshape(-1, rank, rank) + _outer_sums(weights, ivectors)
    return Sums(first_order.T @ ivectors, moments)


def _accumulate_from_identity(extractor: IvectorExtractor, block: Block) -> Sums:
    """The exact E-step where T = I. Then L is diagonal but for the extractor's rotation, and needs no inverting."""
    counts, first_order = extractor.separate(block().vectors)
    weights, rotation = _with_ones(counts), extractor.rotation
    variances = 1 / (1 + np.repeat(counts, extractor.loadings.shape[1], axis=1))
    ivectors = (first_order * variances) @ rotation
    covariance_sums = rotation.T * (weights.T @ variances)[:, None] @ rotation
    return Sums(first_order.T @ ivectors, covariance_sums + _outer_sums(weights, ivectors))


def _large_exact_update(extractor: IvectorExtractor, blocks: Sequence[Block], engine: Engine) -> _Update:
    """An exact iteration that holds just one copy of the moments, each as its upper triangle."""
    mixtures, size, rank = extractor.loadings.shape
    is_upper = np.tri(rank, dtype=bool).T
    triangles = np.zeros((mixtures + 1, rank * (rank + 1) // 2), extractor.loadings.dtype)
    cross = np.zeros((mixtures * size, rank))

    def moments_of(recording: Array) -> tuple[Array, Array]:
        ivector, covariance = extractor.posterior_of_one(recording)
        covariance += np.outer(ivector, ivector)
        return ivector, covariance[is_upper].astype(triangles.dtype)

    for block in blocks:
        statistics = block().vectors
        for rows in slices(len(statistics), _RECORDINGS_AT_ONCE):
            counts, first_order = extractor.separate(statistics[rows])
            ivectors, moments = map(np.array, zip(*engine.map(moments_of, list(statistics[rows])), strict=True))
            cross += first_order.T @ ivectors
            weights = _with_ones(counts).T
            for columns in slices(moments.shape[1], _COLUMNS_AT_ONCE):
                triangles[:, columns] += weights @ moments[:, columns]

    def unpacked(triangle: Array) -> Array:
        matrix = np.empty((rank, rank))
        matrix[is_upper] = matrix.T[is_upper] = triangle
        return matrix

    def solve(mixture: int) -> Array:
        moments = unpacked(triangles[mixture]) + _RIDGE * np.eye(rank)
        return np.linalg.solve(moments, cross[mixture * size : (mixture + 1) * size].T).T

    return _Update(np.array(list(engine.map(solve, range(mixtures)))), unpacked(triangles[-1]))


def _fast_update(extractor: IvectorExtractor, blocks: Sequence[Block], engine: Engine) -> _Update:
    """An iteration that takes a diagonal for L^-1.

    The i-vectors are solved once and kept. The mixtures are then updated in groups, each in a pass of its own, so
    that the moments fit in memory at any rank.
    """
    mixtures, size, rank = extractor.loadings.shape
    block_starts = [0]

    def note_length(block_ivectors: Array) -> Array:
        block_starts.append(block_starts[-1] + len(block_ivectors))
        return block_ivectors

    solved = engine.map(lambda block: extractor.solve(block().vectors, _TRAINING_TOLERANCE), blocks)
    ivectors = engine.keep("ivectors", map(note_length, solved))
    placed_blocks = list(zip(blocks, block_starts[:-1], strict=True))
    if _RANK_PER_RECORDING * len(ivectors) < rank:
        statistics = np.concatenate([block().vectors for block in blocks])
        return _maximise_by_recordings(extractor, ivectors[:], statistics, engine)
    if _RANK_PER_VALUE * size < rank <= len(ivectors):  # with fewer recordings, the moments are near singular
        return _maximise_without_moments(extractor, ivectors, placed_blocks, engine)
    loadings = np.empty((mixtures, size, rank))
    for group in slices(mixtures, max(1, _GROUP_VALUES // rank**2)):
        sums = Sums(*engine.total(partial(_accumulate_fast, extractor, ivectors, group), placed_blocks))
        loadings[group], second_moment = _maximise(sums, engine)
    return _Update(loadings, second_moment)


def _accumulate_fast(
    extractor: IvectorExtractor, all_ivectors: Matrix, group: slice, placed_block: tuple[Block, int]
) -> Sums:
    """The sums of one ``group`` of mixtures, for a block and the row at which its i-vectors start."""
    block, start = placed_block
    _, size, rank = extractor.loadings.shape
    counts, first_order = extractor.separate(block().vectors)
    ivectors = all_ivectors[start : start + len(counts)]
    weights = _with_ones(counts[:, group])
    moments = _outer_sums(weights, ivectors)
    diagonal = np.arange(rank)
    moments[:, diagonal, diagonal] += weights.T @ extractor.approximate_variances(counts)
    return Sums(first_order[:, group.start * size : group.stop * size].T @ ivectors, moments)


def _maximise_by_recordings(extractor: IvectorExtractor, ivectors: Array, statistics: Array, engine: Engine) -> _Update:
    """The fast solver's M-step for few recordings, whose i-vectors are the rows of W.

    Mixture c has the moments W' N W + D, with the diagonals N of its counts and D of the variances. By Woodbury's
    identity, W (W' N W + D)^-1 = (I + W D^-1 W' N)^-1 W D^-1, which needs a row for each recording alone.
    """
    mixtures, size, _ = extractor.loadings.shape
    W, (counts, first_order) = ivectors.astype(float), extractor.separate(statistics)
    diagonals = (_with_ones(counts).T @ extractor.approximate_variances(counts)).astype(float)

    def solve(mixture: int) -> Array:
        roots = (diagonals[mixture] + _RIDGE) ** -0.5
        scaled = W * roots
        system = np.eye(len(W)) + counts[:, [mixture]] * (scaled @ scaled.T)  # transposed
        return np.linalg.solve(system, first_order[:, mixture * size : (mixture + 1) * size]).T @ scaled * roots

    return _Update(np.array(list(engine.local.map(solve, range(mixtures)))), W.T @ W + np.diag(diagonals[-1]))


def _maximise_without_moments(
    extractor: IvectorExtractor, all_ivectors: Matrix, placed_blocks: Sequence[tuple[Block, int]], engine: Engine
) -> _Update:
    """The fast solver's M-step at a high rank, by conjugate gradients from the present loadings.

    With the i-vectors as the rows of W, mixture c has the moments W' diag(n_c) W + a diagonal. A product with them
    needs only W. They are much like the moments of all mixtures together, whose inverse is the preconditioner.
    """
    mixtures, size, rank = extractor.loadings.shape

    def load(placed_block: tuple[Block, int]) -> tuple[Array, Array, Array]:
        block, start = placed_block
        counts, first_order = extractor.separate(block().vectors)
        return counts, first_order, all_ivectors[start : start + len(counts)]

    def accumulate(placed_block: tuple[Block, int]) -> tuple[Array, Array]:
        counts, _, W = load(placed_block)
        diagonals = _with_ones(counts).T @ extractor.approximate_variances(counts)
        return diagonals, _outer_sums(_with_ones(counts.sum(axis=1, keepdims=True)), W)

    diagonals, (pooled, second_moment) = engine.total(accumulate, placed_blocks)
    rounding = _RIDGE * (1 + np.trace(pooled))  # more than float32 has left in it
    with engine.for_matrices(rank):
        white = whitener(pooled + np.diag(diagonals[:-1].sum(axis=0) + rounding)).astype(extractor.loadings.dtype)
        pooled_inverse = white @ white.T

    def solve(group: slice) -> Array:
        start = extractor.loadings[group].reshape(-1, rank)
        diagonal = np.repeat(diagonals[group] + _RIDGE, size, axis=0).astype(start.dtype)

        def times_moments(T: Array) -> Array:
            product = T * diagonal
            for counts, _, W in map(load, placed_blocks):
                projections = (T @ W.T).reshape(-1, size, len(W))
                projections *= counts[:, group].T[:, None]
                product += projections.reshape(len(T), -1) @ W
            return product

        rows = slice(group.start * size, group.stop * size)
        cross = sum(first_order[:, rows].T @ W for _, first_order, W in map(load, placed_blocks))
        residual = cross - times_moments(start)
        return start + conjugate_gradients(times_moments, residual, lambda r: r @ pooled_inverse, _UPDATE_TOLERANCE)

    groups = list(slices(mixtures, max(1, _ROWS_IN_GROUP // size)))
    loadings = np.concatenate(list(engine.map(solve, groups))).reshape(mixtures, size, rank)
    return _Update(loadings, second_moment + np.diag(diagonals[-1]))
