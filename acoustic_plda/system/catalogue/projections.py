"""The projections: the trained steps from vectors to vectors that come before a classifier."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from acoustic_plda.data.steps import Step
from acoustic_plda.data.training_set import TrainingSet
from acoustic_plda.levels import Vectors
from acoustic_plda.models import projections
from acoustic_plda.models.projections import LengthNorm, Projection
from acoustic_plda.store.records import Types
from acoustic_plda.system.catalogue.fitting import fit_plda

if TYPE_CHECKING:
    from acoustic_plda.config.schema import Config


@dataclass(frozen=True)
class ProjectionKind:
    """``has_shrinkage`` says that the config's section of the same name has a ``shrinkage``, which may be ``auto``.

    One that ``scales_columns`` gives the same result whatever their units.
    """

    train: Callable[[TrainingSet, Config], Step[Vectors, Vectors]]
    has_shrinkage: bool = False
    scales_columns: bool = False
    stored_types: Types = field(default_factory=lambda: {"projection": Projection})


def _lda(data: TrainingSet, config: Config) -> Projection:
    dim = config.lda.dim or min(max(data.n_classes - 1, config.lda.min_dim), data.width)
    return projections.lda(data.statistics, dim, float(config.lda.shrinkage))


def _wccn(data: TrainingSet, config: Config) -> Projection:
    return projections.wccn(data.statistics, float(config.wccn.shrinkage))


def _length_norm(data: TrainingSet, config: Config) -> LengthNorm:
    return projections.length_norm(config.plda.centring * data.mean, data.sample())


def train_latent(data: TrainingSet, config: Config) -> Projection:
    """PLDA as a transform to the posterior mean of its class variable (section IV)."""
    settings = config.latent
    rank = max(1, round(settings.ratio * data.width))
    scale = np.ones(data.width)
    if settings.standardise:
        scale /= np.sqrt(np.where(data.statistics.varying, data.statistics.variances, 1))
    plda = fit_plda(
        data.statistics.scaled(scale),
        config,
        data.engine,
        rank=rank,
        within_rank=rank,
        iterations=settings.iterations,
        init=settings.init,
        shrinkage=0,
    )
    return Projection("latent", plda.mean / scale, scale[:, None] * plda.latent_matrix())


PROJECTIONS: dict[str, ProjectionKind] = {
    "standardise": ProjectionKind(lambda data, _: projections.standardise(data.statistics), scales_columns=True),
    "pca": ProjectionKind(lambda data, config: projections.pca(data.statistics, config.pca.dim)),
    "lda": ProjectionKind(_lda, has_shrinkage=True),
    "wccn": ProjectionKind(_wccn, has_shrinkage=True),
    "diagonal_wccn": ProjectionKind(lambda data, _: projections.diagonal_wccn(data.statistics), scales_columns=True),
    "fisher": ProjectionKind(lambda data, _: projections.fisher(data.statistics), scales_columns=True),
    "nap": ProjectionKind(lambda data, config: projections.nap(data.statistics, config.nap.dim)),
    "length_norm": ProjectionKind(_length_norm, stored_types={"length_norm": LengthNorm}),
    "latent": ProjectionKind(train_latent),
}
