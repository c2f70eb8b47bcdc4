"""The embeddings: the steps that give each recording one vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from acoustic_plda.data.steps import AnyStep, Chain, apply_steps
from acoustic_plda.data.training_set import Recordings
from acoustic_plda.engines.memory import check_memory
from acoustic_plda.errors import DataError
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.networks.encoder import Encoder
from acoustic_plda.features.pooled import BandCepstra, Pooled
from acoustic_plda.features.spectra import Spectra
from acoustic_plda.levels import Frames
from acoustic_plda.models.embeddings.ivector import IvectorExtractor, is_large
from acoustic_plda.models.embeddings.ivector_training import train_ivector
from acoustic_plda.models.embeddings.principal_axes import train_principal_axes
from acoustic_plda.models.embeddings.supervector import Supervector
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.gmm import Gmm

if TYPE_CHECKING:
    from acoustic_plda.config.schema import Config

_MIN_AUTO_RANK = 10
_MAX_AUTO_RANK = 200
_MAX_AUTO_AXES = 300  # which cost far less
_RECORDINGS_PER_RANK = 4
_RECORDINGS_FOR_TWO_ITERATIONS = 1500  # on held-out training speech, more iterations then add nothing
_IVECTOR_BLOCK_ROWS = 512
_BLANK_FRAMES = 256  # as many as frames.concatenate may join


class Source(Enum):
    """What an embedding's step takes."""

    WAVEFORM = auto()  # the step is then an AudioStep
    CEPSTRA = auto()  # MFCCs, before the ``frames`` settings act on them
    SAMPLES = auto()  # those that come with the MFCCs; the step is built together with that of the MFCCs
    UBM_STATISTICS = auto()


@dataclass(frozen=True, kw_only=True)
class EmbeddingKind:
    """An embedding's name in the table is also that of its ``step_type`` in a file, and of its section of the config.

    An embedding other than an encoder has one of two functions, which both take the config and give its step.
    ``build`` needs only the steps that come before it. ``train`` learns from the recordings that have passed those.
    ``check_size`` refuses settings that do not suit a UBM of so many mixtures and values, before the work starts.
    """

    step_type: type
    source: Source
    build: Callable[[Chain, Config], AnyStep] | None = None
    train: Callable[[Recordings, Config, Engine], AnyStep] | None = None
    check_size: Callable[[Config, int, int], None] | None = None


def _ubm_ending(steps: Chain) -> Gmm:
    ubm = steps[-1]
    assert isinstance(ubm, Gmm)
    return ubm


def _check_rank(rank: int, solver: str, mixtures: int, frame_size: int) -> None:
    supervector_size = mixtures * frame_size
    if rank > supervector_size:
        raise DataError(
            f"ivector.rank is {rank}, above the {supervector_size} values of {mixtures} mixtures of {frame_size}; "
            "lower it"
        )
    bytes_per_moment = 3 if is_large(mixtures, rank) else 40
    moments_bytes = bytes_per_moment * (mixtures + 1) * rank**2 if solver == "exact" else 0
    check_memory(
        moments_bytes + 48 * rank * (rank + supervector_size),
        f"an i-vector extractor of {mixtures} mixtures and rank {rank}",
        "lower ivector.rank or ubm.mixtures" + (", or try --set ivector.solver=fast" if solver == "exact" else ""),
    )


def _check_ivector_size(config: Config, mixtures: int, frame_size: int) -> None:
    rank = config.ivector.rank or mixtures * frame_size
    if rank != "auto":
        _check_rank(rank, config.ivector.solver, mixtures, frame_size)


def _train_ivector(statistics: Recordings, config: Config, engine: Engine) -> IvectorExtractor:
    settings = config.ivector
    mixtures, frame_size = _ubm_ending(statistics.steps).means.shape
    rank = settings.rank or mixtures * frame_size
    if rank == "auto":
        supported = max(_MIN_AUTO_RANK, statistics.n_items // _RECORDINGS_PER_RANK)
        rank = min(_MAX_AUTO_AXES if settings.solver == "pca" else _MAX_AUTO_RANK, mixtures * frame_size, supported)
        _check_rank(int(rank), settings.solver, mixtures, frame_size)
    iterations = settings.iterations
    if iterations == "auto":
        iterations = 2 if statistics.n_items >= _RECORDINGS_FOR_TWO_ITERATIONS else 5
    blocks = statistics.blocks(max_rows=_IVECTOR_BLOCK_ROWS)
    if settings.solver == "pca":
        return train_principal_axes(
            blocks, mixtures=mixtures, rank=int(rank), iterations=iterations, seed=config.seed, engine=engine
        )
    return train_ivector(
        blocks,
        mixtures=mixtures,
        rank=int(rank),
        iterations=iterations,
        solver=settings.solver,
        minimum_divergence=settings.minimum_divergence,
        seed=config.seed,
        engine=engine,
    )


def build_supervector(before: Chain, config: Config) -> Supervector:
    return Supervector(_ubm_ending(before).weights, config.supervector.relevance)


def _frame_size(mfcc: FrontEnd, later: Chain) -> int:
    """The values in a frame after the ``later`` steps, found by passing a blank recording through them."""
    n_channels = 2 if mfcc.channels == "binaural" else 1
    blank = np.zeros((_BLANK_FRAMES, n_channels * mfcc.coefficients), np.float32)
    (frames,) = apply_steps(later, Frames.of([blank]))
    return frames.shape[1]


def build_pooled(before: Chain, config: Config) -> Pooled:
    mfcc, later = before[0], before[1:]
    assert isinstance(mfcc, FrontEnd)
    if not later:
        return Pooled(
            coefficients=mfcc.coefficients,
            bands=mfcc.n_bands,
            binaural=mfcc.channels == "binaural",
            percentile_spectra=config.pooled.percentile_spectra,
            peak_spectra=config.pooled.peak_spectra,
        )
    if isinstance(later[-1], BandCepstra):
        n_bands = later[-1].stop_band - later[-1].first_band
        return Pooled(n_bands, n_bands, binaural=False, percentile_spectra=config.pooled.percentile_spectra)
    # Frames that were made for another embedding are taken as they are. Their first values stand for the cepstra.
    return Pooled(min(mfcc.coefficients, _frame_size(mfcc, later)), mfcc.n_bands, binaural=False)


def _build_spectra(before: Chain, config: Config) -> Spectra:
    pooled = build_pooled(before, config)
    return Spectra(pooled.coefficients, pooled.bands)


EMBEDDINGS: dict[str, EmbeddingKind] = {
    "ivector": EmbeddingKind(
        step_type=IvectorExtractor, source=Source.UBM_STATISTICS, train=_train_ivector, check_size=_check_ivector_size
    ),
    "supervector": EmbeddingKind(step_type=Supervector, source=Source.UBM_STATISTICS, build=build_supervector),
    "pooled": EmbeddingKind(step_type=Pooled, source=Source.CEPSTRA, build=build_pooled),
    "spectra": EmbeddingKind(step_type=Spectra, source=Source.CEPSTRA, build=_build_spectra),
    "encoder": EmbeddingKind(step_type=Encoder, source=Source.SAMPLES),
}
