"""Steps from vectors to vectors: linear projections and length normalisation."""

from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import DataError
from acoustic_plda.models.linalg import diagonalise, eigh_descending, whitener
from acoustic_plda.models.statistics import ClassStatistics


@dataclass(frozen=True, eq=False)
class Projection:
    """(x - mean) @ matrix. ``name`` says how it was trained."""

    name: str
    mean: Array
    matrix: Array

    gives = "vectors"

    def apply(self, vectors: Array) -> Array:
        return (vectors - self.mean) @ self.matrix


@dataclass(frozen=True, eq=False)
class LengthNorm:
    """Centre on ``mean``, then scale to length sqrt(D), which gives the values a variance near 1."""

    mean: Array

    name = "length_norm"
    gives = "vectors"

    def apply(self, vectors: Array) -> Array:
        centred = vectors - self.mean
        lengths = np.sqrt((centred**2).mean(axis=1, keepdims=True))
        return centred / np.where(lengths > 0, lengths, 1)


def _check_size(name: str, size: int, most: int) -> None:
    if size > most:
        raise DataError(f"{name} is {size}, and these vectors allow at most {most}; lower it")


def length_norm(statistics: ClassStatistics, sample: Array) -> LengthNorm:
    """Vectors that already share one length were made to be compared by angle, so they keep their origin."""
    lengths = np.linalg.norm(sample, axis=1)
    return LengthNorm(statistics.mean * (lengths.std() > 1e-3 * lengths.mean()))


def lda(statistics: ClassStatistics, dim: int, shrinkage: float) -> Projection:
    """The directions that best part the class means, with the within-class covariance whitened."""
    _check_size("lda.dim", dim, len(statistics.mean))
    # Past classes - 1 all directions tie; a trace of the total covariance orders them by variance.
    between = statistics.between + 1e-6 * statistics.scatter / statistics.total
    basis = diagonalise(between, statistics.shrunk(max(shrinkage, 1e-3)).within)[1]
    return Projection("lda", statistics.mean, basis[:, :dim])


def pca(statistics: ClassStatistics, dim: int) -> Projection:
    """The directions of greatest variance."""
    _check_size("pca.dim", dim, len(statistics.mean))
    return Projection("pca", statistics.mean, eigh_descending(statistics.scatter)[1][:, :dim])


def wccn(statistics: ClassStatistics, shrinkage: float) -> Projection:
    """Within-class covariance normalisation."""
    return Projection("wccn", statistics.mean, whitener(statistics.shrunk(shrinkage).within))


def diagonal_wccn(statistics: ClassStatistics) -> Projection:
    """Scale each dimension by its spread within classes. It puts values in different units on one footing."""
    # A little of the total keeps a dimension that is constant within classes from outweighing all the others.
    variance = 0.95 * np.diag(statistics.within) + 0.05 * np.diag(statistics.scatter) / statistics.total
    return Projection("diagonal_wccn", statistics.mean, np.diag(np.where(statistics.alive, variance, np.inf) ** -0.5))


def nap(statistics: ClassStatistics, dim: int) -> Projection:
    """Nuisance attribute projection: remove the ``dim`` directions that vary most within classes."""
    _check_size("nap.dim", dim, len(statistics.mean) - 1)
    nuisance = eigh_descending(statistics.within)[1][:, :dim]
    return Projection("nap", statistics.mean, np.eye(len(nuisance)) - nuisance @ nuisance.T)


def standardise(statistics: ClassStatistics) -> Projection:
    """Unit variance in each dimension. A constant dimension becomes zero."""
    variance = np.where(statistics.alive, np.diag(statistics.scatter) / statistics.total, np.inf)
    return Projection("standardise", statistics.mean, np.diag(variance**-0.5))
