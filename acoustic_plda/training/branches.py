"""The branches that a config asks for, the rows that each learns from, and the choices for its back end."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Chain
from acoustic_plda.data.training_set import TrainingSet
from acoustic_plda.features.quality import is_narrow
from acoustic_plda.features.speech import TELEPHONE_HZ
from acoustic_plda.models.embeddings.layer_axes import LayerAxes
from acoustic_plda.models.projections import Projection
from acoustic_plda.system.branches import DEVICE, ENCODER, TELEPHONE, branches_of, fused_branches
from acoustic_plda.system.catalogue.classifiers import CLASSIFIERS
from acoustic_plda.system.catalogue.projections import PROJECTIONS
from acoustic_plda.system.fusion import BackEnd
from acoustic_plda.training.settings import describes_sounds, has_companions, with_shrinkage, with_smoothing

log = logging.getLogger(__name__)

DEFAULT_SHRINKAGE = 0.5
DEFAULT_SMOOTHING = 0.1
_NEARLY_ALL = 0.9
_PLDA_AFTER_WCCN = {"shrinkage": 0.99, "smoothing": 0.1}


def embedding_of(branch: str, config: Config) -> str:
    """Give the catalogue's name for the embedding that a branch uses."""
    return {DEVICE: "spectra", TELEPHONE: "pooled" if describes_sounds(config) else "ivector"}.get(branch, branch)


def learns_from(branch: str, rows: Manifest) -> Array:
    """Mark the rows that a branch is trained on.

    A device is told by the very colour and noise that the corrupted copies change, so it takes only the originals.
    """
    if branch == DEVICE:
        return rows.originals
    return np.ones(len(rows), bool) if branch in (TELEPHONE, ENCODER) else keeps_its_band(rows)


def keeps_its_band(rows: Manifest) -> Array:
    """Mark all rows but the copies that a telephone line has narrowed."""
    narrow = is_narrow(rows.quality)
    return ~narrow | narrow[rows.original_of_each]


def _changed(config: Config, **sections: Mapping[str, object]) -> Config:
    """Copy a config, with some values changed in each of the named sections."""
    return config.model_copy(
        update={name: getattr(config, name).model_copy(update=changes) for name, changes in sections.items()}
    )


def branch_configs(config: Config, rows: Manifest) -> dict[str, Config]:
    """Give the config of each embedding, and then of each companion, by the name of its branch.

    If nearly all the ``rows`` were measured to be narrow-band, the main branch keeps to the telephone's band too.
    """
    if not has_companions(config):
        return dict.fromkeys(config.embedding, config)
    on_telephone_band = _changed(config, speech={"telephone_band": True})
    is_all_narrow = is_narrow(rows.quality[rows.ok & rows.originals]).mean() > _NEARLY_ALL
    if is_all_narrow and not config.speech.telephone_band:
        if not describes_sounds(config):
            log.info("the training audio is narrow-band, so speech is compared from %d to %d Hz", *TELEPHONE_HZ)
        config = on_telephone_band
    configs = dict.fromkeys(config.embedding, config)
    if DEVICE in config.companions:
        configs[DEVICE] = config
    if TELEPHONE in config.companions and not config.speech.telephone_band:
        configs[TELEPHONE] = on_telephone_band
    return configs


def _back_end_config(config: Config, branch: str, steps: Chain) -> Config:
    """Adjust the config's back end to what a branch's vectors need.

    Beside other embeddings, an encoder keeps the back end of the preset vectors, which loses least of it.
    Layers were never trained to be compared by angle, so there WCCN takes over the shrinkage from PLDA.
    """
    if branch == ENCODER and len(config.embedding) > 1:
        plda = {"init": "data", "iterations": 0, "shrinkage": "auto", "smoothing": "auto"}
        config = _changed(config, plda=plda, wccn={"shrinkage": "auto"})
        config = config.model_copy(update={"projections": ("length_norm",)})
    if branch == DEVICE and not any(PROJECTIONS[name].scales_columns for name in config.projections[:1]):
        config = config.model_copy(update={"projections": ("fisher", *config.projections)})  # its units differ
    if steps[-1].name == LayerAxes.name and config.projections == ("length_norm",):
        fixed = {name: value for name, value in _PLDA_AFTER_WCCN.items() if getattr(config.plda, name) == "auto"}
        config = _changed(config, plda=fixed).model_copy(update={"projections": ("wccn", "length_norm")})
    return config


class Tuning(NamedTuple):
    """The back end of the ``branch`` whose vectors lie in these ``columns``, under this ``config``.

    ``shrinkage`` and ``smoothing`` are the values of those that are ``auto``. With ``rescale``, each column is first
    scaled by its deviation within classes. ``centring`` is a factor on the config's.
    """

    branch: str
    columns: slice
    config: Config
    shrinkage: float = DEFAULT_SHRINKAGE
    smoothing: float = DEFAULT_SMOOTHING
    rescale: bool = False
    centring: float = 1.0

    @property
    def choices(self) -> tuple[float, float, bool, float]:
        """What tells the candidates for one branch apart."""
        return self.shrinkage, self.smoothing, self.rescale, self.centring

    @property
    def tuned_config(self) -> Config:
        config = _changed(self.config, plda={"centring": self.centring * self.config.plda.centring})
        if self.rescale:
            config = config.model_copy(update={"projections": ("diagonal_wccn", *config.projections)})
        return with_smoothing(with_shrinkage(config, self.shrinkage), self.smoothing)


def untuned(data: Dataset, config: Config) -> list[Tuning]:
    """Give the default tuning of each branch of the chain that made the data. Frames count as one branch."""
    chains = branches_of(data.steps) or {str(data.level): data.steps}
    fused = fused_branches(data.steps)
    columns = fused.columns if fused else dict.fromkeys(chains, slice(0, data.width))
    return [Tuning(name, columns[name], _back_end_config(config, name, steps)) for name, steps in chains.items()]


def train_back_end(data: TrainingSet, tuning: Tuning, *, is_trial: bool = False) -> BackEnd:
    """Train the projections in order, and then the classifier.

    One that ``is_trial`` is never stored. It projects float32 vectors in float32, which takes half the time.
    """
    config = tuning.tuned_config
    in_float32 = is_trial and data.sample().dtype == np.float32
    steps = []
    with data.engine.for_matrices(data.width):
        for name in config.projections:
            step = PROJECTIONS[name].train(data, config)
            if in_float32 and isinstance(step, Projection):
                step = step.in_float32()
            steps.append(step)
            data = data.after(step.apply, step.apply(data.statistics.mean) if isinstance(step, Projection) else None)
        return BackEnd(tuning.branch, tuple(steps), CLASSIFIERS[config.classifier].train(data, config))
