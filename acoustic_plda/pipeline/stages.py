"""The stages from audio to vectors. Each starts from whatever its input has already passed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from acoustic_plda.arrays import CHUNK
from acoustic_plda.config.schema import Config, MixtureSettings
from acoustic_plda.corpora.manifest import number_names
from acoustic_plda.errors import ApldaError, DataError
from acoustic_plda.frontend.augment import Augmentation
from acoustic_plda.frontend.mfcc import Mfcc
from acoustic_plda.frontend.pooled import Pooled
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.frame_level import PerFrame
from acoustic_plda.models.gmm import Gmm, train_gmm
from acoustic_plda.models.ivector_training import train_ivector
from acoustic_plda.models.supervector import Supervector
from acoustic_plda.pipeline.backend import Labelled, latent
from acoustic_plda.pipeline.chain import Model, Step, through_steps
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import Options, extract
from acoustic_plda.pipeline.front_end import build_mfcc, frame_steps
from acoustic_plda.pipeline.fusion import Branches
from acoustic_plda.pipeline.limits import check_labelled, check_memory
from acoustic_plda.pipeline.registry import fingerprint
from acoustic_plda.pipeline.workspace import Workspace

_AUTO_MIXTURES, _AUTO_FRAMES_PER_MIXTURE = 64, 500
_AUTO_RANK = 200
_IVECTOR_BLOCK = 512


def fit_gmm(frames: Dataset, settings: MixtureSettings, engine: Engine) -> Gmm:
    mixtures = settings.mixtures
    if not isinstance(mixtures, int):
        mixtures = min(_AUTO_MIXTURES, 2 ** int(math.log2(max(1, frames.count.sum() // _AUTO_FRAMES_PER_MIXTURE))))
    check_memory(mixtures * (16 * CHUNK + 100 * frames.width), f"a GMM of {mixtures} mixtures", "use fewer")
    return train_gmm(frames.blocks(), mixtures=mixtures, **settings.model_dump(exclude={"mixtures"}), engine=engine)


def check_ivector(config: Config, mixtures: int, width: int, rank: int) -> None:
    if rank > mixtures * width:
        raise DataError(
            f"ivector.rank is {rank}, above the {mixtures * width} values of {mixtures} mixtures of {width}; lower it"
        )
    moments = (mixtures + 1) * rank**2 * (40 if config.ivector.solver == "exact" else 0)
    check_memory(
        moments + 48 * rank * (rank + mixtures * width),
        f"an i-vector extractor of {mixtures} mixtures and rank {rank}",
        "lower ivector.rank or ubm.mixtures, or set ivector.solver=fast",
    )


def _check_sizes(data: Dataset, config: Config) -> None:
    """Before any audio is read, as far as the settings fix the extractor's size."""
    mixtures, rank, frames = config.ubm.mixtures, config.ivector.rank, config.frames
    if data.level == "audio" and mixtures != "auto" and rank != "auto" and not config.latent.frames:
        width = frames.coefficients or config.mfcc.coefficients
        width *= (frames.deltas + 1) * frames.concatenate
        if config.mfcc.channels != "binaural":
            check_ivector(config, mixtures, width, rank or mixtures * width)


def mfcc_steps(data: Dataset, config: Config) -> tuple[Step, ...]:
    """The chain that has made these frames, or the one that takes this audio to MFCCs."""
    if data.level not in ("audio", "frames"):
        raise ApldaError(f"{data.source} holds {data.level}, and this stage needs frames; give audio or features")
    return data.steps or (build_mfcc(config.mfcc, data.rows),)


def feature_steps(data: Dataset, config: Config) -> tuple[Step, ...]:
    """The chain from audio to frames, as far as it needs no training."""
    steps = mfcc_steps(data, config)
    if len(steps) == 1 and isinstance(steps[0], Mfcc):
        return (*steps, *frame_steps(config.frames, steps[0]))
    return steps


def shared_steps(data: Dataset, config: Config) -> tuple[Step, ...]:
    """As much of that chain as every embedding takes."""
    return (mfcc_steps if "pooled" in config.embedding else feature_steps)(data, config)


def augmenting(options: Options, config: Config) -> Options:
    settings = config.augment
    return replace(
        options, augmentation=Augmentation(**settings.model_dump(), seed=config.seed) if settings.copies else None
    )


@dataclass(frozen=True)
class Stages:
    """The stages under one config. Each result is cached by the fingerprints of its input and settings."""

    config: Config
    workspace: Workspace
    options: Options

    def advance(self, data: Dataset, steps: Sequence[Step]) -> Dataset:
        """The data after the whole chain ``steps``."""
        if len(steps) == len(data.steps):
            return data
        chain = Model(tuple(steps), {})
        options = augmenting(self.options, self.config) if data.level == "audio" else self.options
        advanced = self.workspace.extracted(
            steps[-1].name + "-data",
            (data.fingerprint, fingerprint(chain), repr(options.augmentation)),
            lambda path: extract(data, chain, path, self.workspace.workers, options, sync=False),
        )
        return replace(advanced, source=data.source)

    def features(self, data: Dataset) -> Dataset:
        """MFCCs, or the latents that stand in for them."""
        features = self.advance(data, feature_steps(data, self.config))
        if not self.config.latent.frames or features.steps[-1].name == "latent":
            return features
        check_labelled(features.rows, data.source)
        classes, labels = number_names(features.rows.label)
        step = self.workspace.trained(
            "latent",
            (features.fingerprint, self.config.latent.model_dump(), self.config.seed),
            lambda engine: latent(Labelled.of(features, labels, len(classes), engine), self.config),
        )
        return self.advance(features, (*features.steps, PerFrame(step)))

    def ubm(self, features: Dataset) -> tuple[Step, ...]:
        key = (features.fingerprint, self.config.ubm.model_dump())
        return (*features.steps, self.workspace.trained("ubm", key, partial(fit_gmm, features, self.config.ubm)))

    def ivector(self, features: Dataset, through_ubm: Sequence[Any]) -> tuple[Dataset, tuple[Step, ...]]:
        """The UBM's statistics, from which i-vectors are quickest to extract, and the chain to them."""
        settings = self.config.ivector
        ubm: Gmm = through_ubm[-1]
        mixtures, width = ubm.means.shape
        rank = settings.rank or mixtures * width
        if rank == "auto":
            rank = min(_AUTO_RANK, mixtures * width, max(10, int(features.rows.ok.sum()) // 4))
        assert isinstance(rank, int)
        check_ivector(self.config, mixtures, width, rank)
        statistics = self.advance(features, through_ubm)
        extractor = self.workspace.trained(
            "ivector",
            (statistics.fingerprint, settings.model_dump(), self.config.seed),
            lambda engine: train_ivector(
                statistics.blocks(most_rows=_IVECTOR_BLOCK),
                mixtures=mixtures,
                rank=rank,
                iterations=settings.iterations,
                solver=settings.solver,
                minimum_divergence=settings.minimum_divergence,
                seed=self.config.seed,
                engine=engine,
            ),
        )
        return statistics, (*through_ubm, extractor)

    def vectors(self, data: Dataset) -> Dataset:
        """A vector for each recording."""
        if data.level == "vectors":
            return data
        if self.config.mfcc.centred_frames:
            return self.features(data)
        if "ivector" in self.config.embedding:
            _check_sizes(data, self.config)
        if len(self.config.embedding) == 1:
            return self.advance(*EMBEDDINGS[self.config.embedding[0]](self, data))
        shared = self.advance(data, mfcc_steps(data, self.config))
        branches = tuple(EMBEDDINGS[name](self, shared)[1][len(shared.steps) :] for name in self.config.embedding)
        sample = shared[np.flatnonzero(shared.rows.ok)[:1]].load()
        widths = tuple(through_steps(branch, sample).shape[1] for branch in branches)
        return self.advance(shared, (*shared.steps, Branches(branches, widths)))


def supervector_steps(through_ubm: Sequence[Any], config: Config) -> tuple[Step, ...]:
    return (*through_ubm, Supervector(through_ubm[-1].weights, config.supervector.relevance))


def pooled_steps(data: Dataset, config: Config) -> tuple[Step, ...]:
    """Pooled statistics take frames as they are, or else MFCCs with none of the ``frames`` settings."""
    steps = mfcc_steps(data, config)
    mfcc: Any = steps[0]
    if len(steps) > 1:
        size = min(mfcc.coefficients, data.width)
        return (*steps, Pooled(size, len(mfcc.bank), binaural=False))
    return (*steps, Pooled(mfcc.coefficients, len(mfcc.bank), binaural=mfcc.channels == "binaural"))


def _ivector(stages: Stages, data: Dataset) -> tuple[Dataset, tuple[Step, ...]]:
    features = stages.features(data)
    return stages.ivector(features, stages.ubm(features))


def _supervector(stages: Stages, data: Dataset) -> tuple[Dataset, tuple[Step, ...]]:
    features = stages.features(data)
    return features, supervector_steps(stages.ubm(features), stages.config)


def _pooled(stages: Stages, data: Dataset) -> tuple[Dataset, tuple[Step, ...]]:
    data = stages.features(data) if stages.config.latent.frames else data
    return data, pooled_steps(data, stages.config)


# From audio or frames, each gives a chain to vectors, and the data that has come furthest along it.
EMBEDDINGS = {"ivector": _ivector, "supervector": _supervector, "pooled": _pooled}
