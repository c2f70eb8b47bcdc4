"""Train the back end: projections, then a classifier. A new one is a function and a line in a table."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from acoustic_plda.arrays import Array
from acoustic_plda.config.schema import Config
from acoustic_plda.errors import UsageError
from acoustic_plda.models import projections, reference
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.engine import Block, Engine, mapped
from acoustic_plda.models.local_plda import train_local_plda
from acoustic_plda.models.mixture_training import train_mixture_plda
from acoustic_plda.models.plda import Plda, train_plda
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics
from acoustic_plda.models.svm import train_svm
from acoustic_plda.pipeline.chain import Classifier, Step
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.limits import check_memory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    """The vectors or frames that a stage is trained on. Classes enrol the ``originals``: all but augmented copies."""

    blocks: Sequence[Block]
    originals: Sequence[Block]
    classes: int
    width: int
    engine: Engine

    @classmethod
    def of(cls, data: Dataset, labels: Array, classes: int, engine: Engine) -> "Labelled":
        blocks, original = data.blocks(labels), data.rows.copy == 0
        originals = blocks if original.all() else data[original].blocks(labels[original])
        return cls(blocks, originals, classes, data.width, data.engine(engine))

    @cached_property
    def statistics(self) -> ClassStatistics:
        check_memory(80 * self.width**2, f"a model of {self.width} dimensions", "use vectors with fewer")
        return gather_statistics(self.blocks, self.classes, self.engine)

    def after(self, change: Callable[[Array], Array]) -> "Labelled":
        blocks, originals = (
            mapped(own, lambda vectors, labels: (change(vectors), labels)) for own in (self.blocks, self.originals)
        )
        return replace(self, blocks=blocks, originals=originals, width=change(self.blocks[0]()[0][:1]).shape[1])


def _lda(data: Labelled, config: Config) -> Step:
    dim = config.lda.dim or min(max(data.classes - 1, config.lda.min_dim), data.width)
    return projections.lda(data.statistics, dim, float(config.lda.shrinkage))


def fit_plda(statistics: ClassStatistics, config: Config, engine: Engine, **changes: Any) -> Plda:
    """Under the config's ``plda`` keys, but for ``changes``."""
    settings = config.plda.model_dump(include={"rank", "within_rank", "iterations", "init", "shrinkage"}) | changes
    size = len(statistics.mean) + 2 * max(settings["rank"] or len(statistics.mean), settings["within_rank"] or 0)
    check_memory(
        40 * size**2, f"PLDA of rank {settings['rank']} and within rank {settings['within_rank']}", "lower them"
    )
    return train_plda(statistics, **settings, seed=config.seed, engine=engine)


def latent(data: Labelled, config: Config) -> Step:
    rank = max(1, round(config.latent.ratio * data.width))
    settings = config.latent.model_dump(include={"iterations", "init"})
    model = fit_plda(data.statistics, config, data.engine, rank=rank, within_rank=rank, shrinkage=0, **settings)
    return projections.Projection("latent", model.mean, model.latent_matrix())


PROJECTIONS: dict[str, Callable[[Labelled, Config], Step]] = {
    "standardise": lambda data, _: projections.standardise(data.statistics),
    "pca": lambda data, config: projections.pca(data.statistics, config.pca.dim),
    "lda": _lda,
    "wccn": lambda data, config: projections.wccn(data.statistics, float(config.wccn.shrinkage)),
    "diagonal_wccn": lambda data, _: projections.diagonal_wccn(data.statistics),
    "nap": lambda data, config: projections.nap(data.statistics, config.nap.dim),
    "length_norm": lambda data, _: projections.length_norm(data.statistics, data.blocks[0]()[0]),
    "latent": latent,
}


def _plda(data: Labelled, config: Config) -> Classifier:
    empty = PldaClassifier.of(
        fit_plda(data.statistics, config, data.engine),
        smoothing=config.plda.smoothing,
        keep_vectors=config.plda.keep_vectors and not config.on_frames,
        cmax=config.plda.cmax,
    )
    return empty.enroll(data.originals, data.classes, data.engine)


def _dense_plda(data: Labelled, config: Config) -> Classifier:
    if config.plda.shrinkage or config.plda.smoothing:
        raise UsageError("dense-plda has no regularisation; set plda.shrinkage and plda.smoothing to 0")
    model = fit_plda(data.statistics, config, data.engine, iterations=0)
    side = (data.statistics.counts.max() + 1) * max(data.width, *model.G.shape)
    check_memory(48 * side**2, f"dense PLDA, with matrices of side {side:.0f},", "use the classifier plda")
    dense = reference.DensePlda(model, (), config.plda.cmax).enroll(data.originals, data.classes, data.engine)
    for _ in range(config.plda.iterations):
        model = reference.em_step(model, dense.classes, data.statistics.floor)
    return replace(dense, parameters=tuple(model))


def _local_plda(data: Labelled, config: Config) -> Classifier:
    settings = config.local_plda
    _check_copies(settings.n_regions, data)
    empty = train_local_plda(
        data.blocks,
        data.statistics,
        lambda statistics: fit_plda(statistics, config, data.engine),
        n_regions=settings.n_regions,
        subspace_dim=settings.subspace_dim,
        by_class=settings.cluster_by == "class",
        smoothing=config.plda.smoothing,
        seed=config.seed,
        engine=data.engine,
    )
    return empty.enroll(data.originals, data.classes, data.engine)


def _mixture_plda(data: Labelled, config: Config) -> Classifier:
    _check_copies(config.mixture_plda.n_components, data)
    empty, _ = train_mixture_plda(
        data.blocks,
        data.statistics,
        lambda statistics: fit_plda(statistics, config, data.engine, iterations=0, shrinkage=0),
        n_components=config.mixture_plda.n_components,
        iterations=config.plda.iterations,
        shrinkage=float(config.plda.shrinkage),
        seed=config.seed,
        engine=data.engine,
    )
    return empty.enroll(data.originals, data.classes, data.engine)


def _check_copies(copies: int, data: Labelled) -> None:
    needed = 64 * copies * data.width * (data.width + data.classes)
    check_memory(needed, f"{copies} PLDA models of {data.width} dimensions", "use fewer")


CLASSIFIERS: dict[str, Callable[[Labelled, Config], Classifier]] = {
    "plda": _plda,
    "local-plda": _local_plda,
    "mixture-plda": _mixture_plda,
    "dense-plda": _dense_plda,
    "svm": lambda data, config: train_svm(data.blocks, **config.svm.model_dump()),
}


def note_degeneracy(data: Labelled, config: Config) -> None:
    """Say what had to be regularised."""
    statistics = data.statistics
    if dead := int((~statistics.alive).sum()):
        log.info("%d of %d dimensions are constant, and regularised by a floor on their variance", dead, data.width)
    if statistics.total - data.classes < data.width:
        log.info(
            "%d vectors in %d classes cannot fix %d dimensions; the within-class covariance is regularised by %s",
            statistics.total, data.classes, data.width,
            "shrinkage" if config.plda.shrinkage else "its floor alone (see plda.shrinkage)",
        )  # fmt: skip


def train_backend(data: Labelled, config: Config) -> tuple[tuple[Step, ...], Classifier]:
    steps: list[Any] = []
    with data.engine.for_matrices(data.width):
        for name in config.projections:
            steps.append(PROJECTIONS[name](data, config))
            data = data.after(steps[-1].apply)
        return tuple(steps), CLASSIFIERS[config.classifier](data, config)
