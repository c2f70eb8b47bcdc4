"""Train the back end: projections, then a classifier. A new one is a function and a line in a table."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from acoustic_plda.config.schema import Config
from acoustic_plda.models import projections
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.engine import Block, Engine, mapped
from acoustic_plda.models.plda import Plda, train_plda
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics
from acoustic_plda.pipeline.chain import Classifier, Step
from acoustic_plda.pipeline.limits import check_memory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    """The vectors or frames that a stage is trained on."""

    blocks: Sequence[Block]
    classes: int
    width: int
    engine: Engine

    @cached_property
    def statistics(self) -> ClassStatistics:
        check_memory(80 * self.width**2, f"a model of {self.width} dimensions", "use vectors with fewer")
        return gather_statistics(self.blocks, self.classes, self.engine)

    def after(self, step: Any) -> "Labelled":
        blocks = mapped(self.blocks, lambda vectors, labels: (step.apply(vectors), labels))
        return replace(self, blocks=blocks, width=step.apply(self.blocks[0]()[0][:1]).shape[1])


def _lda(data: Labelled, config: Config) -> Step:
    dim = config.lda.dim or min(max(data.classes - 1, config.lda.min_dim), data.width)
    return projections.lda(data.statistics, dim, config.lda.shrinkage)


PROJECTIONS: dict[str, Callable[[Labelled, Config], Step]] = {
    "lda": _lda,
    "length_norm": lambda data, _: projections.LengthNorm(data.statistics.mean),
}


def fit_plda(data: Labelled, config: Config) -> Plda:
    settings = config.plda
    rank = data.width if settings.rank is None else settings.rank
    columns = rank + (rank if settings.within_rank is None else settings.within_rank)
    check_memory(40 * (columns + data.width) ** 2, f"PLDA of rank {rank}", "lower plda.rank")
    return train_plda(
        data.statistics,
        rank=rank,
        within_rank=settings.within_rank,
        iterations=settings.iterations,
        init=settings.init,
        shrinkage=settings.shrinkage,
        seed=config.seed,
        engine=data.engine,
    )


def _plda(data: Labelled, config: Config) -> Classifier:
    settings = config.plda
    empty = PldaClassifier.of(
        fit_plda(data, config), smoothing=settings.smoothing, keep_vectors=settings.keep_vectors, cmax=settings.cmax
    )
    return empty.enroll(data.blocks, data.classes, data.engine)


CLASSIFIERS: dict[str, Callable[[Labelled, Config], Classifier]] = {"plda": _plda}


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
    steps = []
    with data.engine.for_matrices(data.width):
        for name in config.projections:
            steps.append(PROJECTIONS[name](data, config))
            data = data.after(steps[-1])
        return tuple(steps), CLASSIFIERS[config.classifier](data, config)
