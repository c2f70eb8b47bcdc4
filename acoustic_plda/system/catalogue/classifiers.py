"""The classifiers. Each takes vectors, and FrameClassifier lends it to frames."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from acoustic_plda.arrays import Array, slices
from acoustic_plda.data.training_set import TrainingSet
from acoustic_plda.engines.memory import check_memory
from acoustic_plda.errors import DataError, UsageError
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block
from acoustic_plda.models.class_gmms import ClassGmms
from acoustic_plda.models.classifier import Classifier, Criterion
from acoustic_plda.models.cosine import COSINE, CosineClassifier
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.plda import dense
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.plda.criteria import CRITERIA
from acoustic_plda.models.plda.local import LocalPlda, Region, train_local_plda
from acoustic_plda.models.plda.mixture import MixturePlda
from acoustic_plda.models.plda.mixture_training import train_mixture_plda
from acoustic_plda.models.plda.pooling import ShrunkToPooled, Trainer, shrunk_to_pooled
from acoustic_plda.models.statistics import ClassStatistics
from acoustic_plda.models.svm import Svm, train_svm
from acoustic_plda.store.records import Types
from acoustic_plda.system.catalogue.fitting import fit_gmm, fit_plda
from acoustic_plda.system.frame_level import FRAME_CRITERIA

if TYPE_CHECKING:
    from acoustic_plda.config.schema import Config


@dataclass(frozen=True, kw_only=True)
class ClassifierKind:
    """``train`` gives a classifier with the training classes enrolled.

    One that ``is_plda`` is trained under the config's ``plda`` keys, and needs a class with two or more inputs.
    One that is ``frames_only`` is trained on frames whatever the config's embedding.
    One that ``takes_companions`` gives likelihood ratios, and enrols vectors that it was not trained on.
    ``slow_imports`` are modules that it loads on first use, which a run that times it loads beforehand.
    """

    train: Callable[[TrainingSet, Config], Classifier[Vectors]]
    criteria: tuple[Criterion, ...]
    stored_types: Types
    is_plda: bool = False
    frames_only: bool = False
    takes_companions: bool = False
    slow_imports: tuple[str, ...] = ()


def _plda(data: TrainingSet, config: Config) -> PldaClassifier:
    on_vectors = data.frames_of_class is None
    model = fit_plda(data.statistics, config, data.engine)
    empty = PldaClassifier.of(
        model._replace(mean=config.plda.centring * model.mean),
        smoothing=float(config.plda.smoothing),
        keep_vectors=config.plda.keep_vectors and on_vectors,
        cmax=config.plda.cmax,
    )
    learns_nothing = (config.plda.shrinkage, config.plda.smoothing, config.plda.centring) == (1, 1, 0)
    empty = replace(empty, by_direction=learns_nothing and on_vectors)
    if empty.vectors is None and data.originals is data.blocks:
        return empty.enroll_training(data.blocks, data.statistics, data.engine)
    return empty.enroll(data.originals, data.n_classes, data.engine)


def _cosine(data: TrainingSet, config: Config) -> CosineClassifier:
    empty = replace(CosineClassifier.unenrolled(data.width), origin=config.plda.centring * data.mean)
    return empty.enroll(data.originals, data.n_classes, data.engine)


def _dense_plda(data: TrainingSet, config: Config) -> dense.DensePlda:
    if config.plda.shrinkage or config.plda.smoothing:
        raise UsageError("dense-plda has no regularisation; set plda.shrinkage and plda.smoothing to 0")
    model = fit_plda(data.statistics, config, data.engine, iterations=0)
    side = (data.statistics.counts.max() + 1) * max(data.width, *model.G.shape)
    check_memory(48 * side**2, f"dense PLDA, with matrices of side {side:.0f},", "use the classifier plda")
    empty = dense.DensePlda(parameters=model, classes=(), cmax=config.plda.cmax)
    enrolled = empty.enroll(data.originals, data.n_classes, data.engine)
    for _ in range(config.plda.iterations):
        model = dense.em_step(model, enrolled.classes, data.statistics.floor)
    return replace(enrolled, parameters=tuple(model))


def _check_memory_for_models(count: int, data: TrainingSet) -> None:
    needed = 64 * count * data.width * (data.width + data.n_classes)
    check_memory(needed, f"{count} PLDA models of {data.width} dimensions", "use fewer")


def _towards_pooled(data: TrainingSet, config: Config, train_parts: Trainer, share: float | str) -> Classifier[Vectors]:
    def train_pooled(_: Sequence[Block], statistics: ClassStatistics) -> PldaClassifier:
        return PldaClassifier.of(fit_plda(statistics, config, SERIAL), smoothing=float(config.plda.smoothing))

    empty = shrunk_to_pooled(data.blocks, data.statistics, train_parts, train_pooled, share)
    return empty.enroll(data.originals, data.n_classes, data.engine)


def _engine_for(blocks: Sequence[Block], data: TrainingSet) -> Engine:
    """A model that is only tried, on a sample in memory, is not worth sending away or resuming."""
    return data.engine if blocks is data.blocks else SERIAL


def _local_plda(data: TrainingSet, config: Config) -> Classifier[Vectors]:
    settings = config.local_plda
    _check_memory_for_models(settings.n_regions, data)

    def train(blocks: Sequence[Block], statistics: ClassStatistics) -> LocalPlda:
        engine = _engine_for(blocks, data)
        return train_local_plda(
            blocks,
            statistics,
            partial(fit_plda, config=config, engine=engine),
            n_regions=settings.n_regions,
            subspace_dim=settings.subspace_dim,
            by_class=settings.cluster_by == "class",
            smoothing=float(config.plda.smoothing),
            seed=config.seed,
            engine=engine,
        )

    return _towards_pooled(data, config, train, settings.pooling if settings.n_regions > 1 else 0)


def _mixture_plda(data: TrainingSet, config: Config) -> Classifier[Vectors]:
    settings = config.mixture_plda
    _check_memory_for_models(settings.n_components, data)

    def train(blocks: Sequence[Block], statistics: ClassStatistics) -> MixturePlda:
        engine = _engine_for(blocks, data)
        empty, _ = train_mixture_plda(
            blocks,
            statistics,
            partial(fit_plda, config=config, engine=engine, iterations=0, shrinkage=0),
            n_components=settings.n_components,
            iterations=config.plda.iterations,
            shrinkage=float(config.plda.shrinkage),
            seed=config.seed,
            engine=engine,
        )
        return empty.smoothed(float(config.plda.smoothing))

    return _towards_pooled(data, config, train, settings.pooling if settings.n_components > 1 else 0)


def _svm(data: TrainingSet, config: Config) -> Svm:
    return train_svm(data.blocks, kernel=config.svm.kernel, c=config.svm.c, gamma=config.svm.gamma)


def _class_gmms(data: TrainingSet, config: Config) -> ClassGmms:
    """The classes are trained in groups, as the iterations of the engine, so that a stopped run resumes after one."""
    frames_of_class, class_names = data.frames_of_class, data.class_names
    assert frames_of_class is not None
    groups = list(slices(data.n_classes, max(8, data.n_classes // 16)))

    def fit(class_id: int) -> Gmm:
        try:
            return fit_gmm(frames_of_class(class_id), config.gmm, SERIAL)
        except DataError as error:
            raise DataError(f"class {class_names[class_id]}: {error}") from None

    # An engine's state is a flat tuple of arrays: here the weights, means and variances of each class in turn.
    def add_group(arrays: tuple[Array, ...], group: int) -> tuple[Array, ...]:
        for gmm in data.engine.map(fit, range(data.n_classes)[groups[group]]):
            arrays += (gmm.weights, gmm.means, gmm.variances)
        return arrays

    no_arrays: tuple[Array, ...] = ()
    arrays = data.engine.iterate("class GMMs", no_arrays, add_group, len(groups))
    return ClassGmms(tuple(Gmm(*arrays[own]) for own in slices(len(arrays), 3)))


CLASSIFIERS: dict[str, ClassifierKind] = {
    "plda": ClassifierKind(
        train=_plda, criteria=CRITERIA, stored_types={"plda": PldaClassifier}, is_plda=True, takes_companions=True
    ),
    "local-plda": ClassifierKind(
        train=_local_plda,
        criteria=LocalPlda.criteria,
        stored_types={"local_plda": LocalPlda, "region": Region, "shrunk_to_pooled": ShrunkToPooled},
        is_plda=True,
        slow_imports=("sklearn.cluster", "scipy.optimize"),
    ),
    "mixture-plda": ClassifierKind(
        train=_mixture_plda,
        criteria=MixturePlda.criteria,
        stored_types={"mixture_plda": MixturePlda},
        is_plda=True,
        slow_imports=("sklearn.cluster", "scipy.optimize"),
    ),
    "dense-plda": ClassifierKind(
        train=_dense_plda, criteria=CRITERIA, stored_types={"dense_plda": dense.DensePlda}, is_plda=True
    ),
    "cosine": ClassifierKind(train=_cosine, criteria=(COSINE,), stored_types={"cosine": CosineClassifier}),
    "svm": ClassifierKind(train=_svm, criteria=Svm.criteria, stored_types={"svm": Svm}, slow_imports=("sklearn.svm",)),
    "gmm": ClassifierKind(
        train=_class_gmms, criteria=FRAME_CRITERIA, stored_types={"class_gmms": ClassGmms}, frames_only=True
    ),
}


def known_criteria() -> dict[str, Criterion]:
    """Those of every classifier, by name."""
    return {criterion.name: criterion for kind in CLASSIFIERS.values() for criterion in kind.criteria}
