"""EM for the i-vector loadings T: T_c = (sum_u f_uc w_u') (sum_u n_uc E[w_u w_u'])^-1."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from acoustic_plda.arrays import Array, Matrix, slices
from acoustic_plda.models.engine import SERIAL, Block, Engine
from acoustic_plda.models.ivector import IvectorExtractor
from acoustic_plda.models.linalg import eigh_descending

_TRAINING_TOLERANCE = 1e-2  # far below the error of the fast solver's diagonal covariance
_GROUP_VALUES = 2**24  # in the second moments of the mixtures that one pass serves
_RIDGE = 1e-6  # keeps the loadings of a mixture that no frame reached at zero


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
    """Train on blocks of UBM statistics, in their precision."""
    sample = blocks[0]()[0]
    size, dtype = sample.shape[1] - mixtures, sample.dtype
    counts, recordings = engine.total(partial(_occupancy, mixtures), blocks)

    def extractor(loadings: Array) -> IvectorExtractor:
        flat = loadings.reshape(size, rank)
        weighted = flat * np.sqrt(np.repeat(counts / counts.sum(), size // mixtures))[:, None]
        with engine.for_matrices(rank):
            spectrum, rotation = eigh_descending(weighted.T @ weighted)
            rotated = (flat @ rotation).reshape(loadings.shape)
        return IvectorExtractor(rotated.astype(dtype), spectrum.astype(dtype), rotation.astype(dtype), solver)

    def step(state: tuple[Array], iteration: int) -> tuple[Array]:
        current = extractor(state[0])
        if solver == "exact":
            accumulate = accumulate_from_identity if rank == size and not iteration else accumulate_exact
            cross, moments = engine.total(partial(accumulate, current), blocks)[:2]
            loadings, second = _maximise(cross.reshape(current.loadings.shape), moments[:-1], engine), moments[-1]
        else:
            loadings, second = _fast_update(current, blocks, engine)
        back = current.rotation.T
        with engine.for_matrices(rank):
            if minimum_divergence:
                back = np.linalg.cholesky(second / recordings) @ back
            return ((loadings.reshape(size, rank) @ back).reshape(loadings.shape),)

    # Below full rank the identity would leave most mixtures out, so start from random directions.
    start = np.eye(size) if rank == size else np.random.default_rng(seed).normal(size=(size, rank)) / np.sqrt(size)
    return extractor(engine.iterate("i-vector EM", (start.reshape(mixtures, -1, rank),), step, iterations)[0])


def _occupancy(mixtures: int, block: Block) -> tuple[Array, int]:
    counts = block()[0][:, :mixtures]
    return counts.sum(axis=0, dtype=np.float64), len(counts)


def _maximise(cross: Array, moments: Array, engine: Engine) -> Array:
    """T_c from ``cross`` (mixtures, dimensions, rank) and ``moments`` (mixtures, rank, rank)."""
    ridge = _RIDGE * np.eye(moments.shape[1])
    parts = [(cross[rows], moments[rows]) for rows in slices(len(cross), max(1, len(cross) // 8))]
    return np.concatenate(list(engine.local.map(lambda part: np.linalg.solve(part[1] + ridge, part[0].mT).mT, parts)))


def accumulate_exact(extractor: IvectorExtractor, block: Block) -> tuple[Array, Array, float]:
    """sum f w'; sum n_c E[w w'] for each mixture, then sum E[w w']; and the log-likelihood."""
    statistics = block()[0]
    counts, first = extractor.separate(statistics)
    weights = np.hstack([counts, np.ones_like(counts[:, :1])])
    rank = extractor.loadings.shape[2]
    ivectors = np.empty((len(counts), rank), statistics.dtype)
    moments = np.zeros((weights.shape[1], rank * rank), statistics.dtype)
    likelihood = 0.0
    for rows, means, covariances, likelihoods in extractor.posteriors(statistics):
        ivectors[rows] = means
        moments += weights[rows].T @ covariances.reshape(len(means), -1)
        likelihood += likelihoods.sum()
    return first.T @ ivectors, moments.reshape(-1, rank, rank) + _outer_sums(weights, ivectors), likelihood


def accumulate_from_identity(extractor: IvectorExtractor, block: Block) -> tuple[Array, Array]:
    """The same sums where T = I, so that L is diagonal but for the extractor's rotation, and needs no inverting."""
    counts, first = extractor.separate(block()[0])
    weights, rotation = np.hstack([counts, np.ones_like(counts[:, :1])]), extractor.rotation
    variances = 1 / (1 + np.repeat(counts, extractor.loadings.shape[1], axis=1))
    ivectors = (first * variances) @ rotation
    return first.T @ ivectors, rotation.T * (weights.T @ variances)[:, None] @ rotation + _outer_sums(weights, ivectors)


def _outer_sums(weights: Array, ivectors: Array) -> Array:
    """sum_u weights[u, c] w_u w_u' for each c."""
    sums = np.empty((weights.shape[1], ivectors.shape[1], ivectors.shape[1]), ivectors.dtype)
    for total, roots in zip(sums, np.sqrt(weights.T), strict=True):
        scaled = ivectors * roots[:, None]
        np.matmul(scaled.T, scaled, out=total)
    return sums


def _fast_update(extractor: IvectorExtractor, blocks: Sequence[Block], engine: Engine) -> tuple[Array, Array]:
    """Takes a diagonal for L^-1. With w kept, mixtures are served in groups, which bounds the memory at any rank."""
    mixtures, size, rank = extractor.loadings.shape
    lengths: list[int] = []

    def counted(ivectors: Array) -> Array:
        lengths.append(len(ivectors))
        return ivectors

    solved = engine.map(lambda block: extractor.solve(block()[0], _TRAINING_TOLERANCE), blocks)
    ivectors = engine.keep("ivectors", map(counted, solved))
    items = list(zip(blocks, np.cumsum(lengths) - lengths, strict=True))
    loadings = np.empty((mixtures, size, rank))
    for group in slices(mixtures, max(1, _GROUP_VALUES // rank**2)):
        cross, moments = engine.total(partial(_accumulate_fast, extractor, ivectors, group), items)
        loadings[group] = _maximise(cross.reshape(-1, size, rank), moments[:-1], engine)
    return loadings, moments[-1]


def _accumulate_fast(
    extractor: IvectorExtractor, kept: Matrix, group: slice, item: tuple[Block, int]
) -> tuple[Array, Array]:
    block, start = item
    counts, first = extractor.separate(block()[0])
    ivectors = kept[start : start + len(counts)]
    weights = np.hstack([counts[:, group], np.ones_like(counts[:, :1])])
    moments = _outer_sums(weights, ivectors)
    _, size, rank = extractor.loadings.shape
    moments.reshape(len(moments), -1)[:, :: rank + 1] += weights.T @ extractor.variances(counts)
    return first[:, group.start * size : group.stop * size].T @ ivectors, moments
