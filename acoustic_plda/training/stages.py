"""The stages from audio to vectors. Each starts from whatever its input has already passed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from acoustic_plda.arrays import slices
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.data.audio import Part
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Chain, as_vectors, audio_format_of
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.networks.cache import cache_folder, prune
from acoustic_plda.features.networks.encoder import Encoder
from acoustic_plda.levels import Level
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.system.artifacts import load_dataset, save_dataset
from acoustic_plda.system.branches import ENCODER, TELEPHONE, Branch, Branches, branches_of
from acoustic_plda.system.catalogue.embeddings import EMBEDDINGS, Source
from acoustic_plda.system.catalogue.fitting import AUTO_FRAMES_PER_MIXTURE, MAX_AUTO_MIXTURES, fit_gmm
from acoustic_plda.system.catalogue.projections import train_latent
from acoustic_plda.system.embed import Options
from acoustic_plda.system.extraction import extracted_parts
from acoustic_plda.system.frame_level import PerFrame
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import fingerprint
from acoustic_plda.training.branches import branch_configs, embedding_of, learns_from
from acoustic_plda.training.encoders import caching, encoder_chain, train_layer_axes
from acoustic_plda.training.front_end import augmentation_of, feature_steps, mfcc_steps, telephone_band_of
from acoustic_plda.training.settings import embeds_from, has_companions

_ROWS_AT_ONCE = 1024
_SAMPLE_SURPLUS = 1.5  # since pauses are yet to be dropped


@dataclass(frozen=True)
class Stages:
    """The stages under one config. The workspace keeps each result by the fingerprints of its input and settings.

    No stage learns from the labels of the rows whose keys are ``held_out``. The name of the ``branch`` says which rows
    a UBM and an extractor learn from.
    """

    config: Config
    workspace: Workspace
    options: Options
    held_out: frozenset[tuple[str, float]] = frozenset()
    branch: str = ""

    def _cached_dataset(self, data: Dataset, steps: Chain, make_parts: Callable[[Path], Iterator[Part]]) -> Dataset:
        """Load the dataset that the chain ``steps`` makes of the data, or make it from ``make_parts`` and save it."""
        augmentation = augmentation_of(self.config, len(data)) if data.is_audio else None

        def make(path: Path) -> Dataset:
            save_dataset(path, Model(steps, {}), make_parts(path), sync=False)
            return load_dataset(path, check_data=False)

        dataset = self.workspace.extracted(
            f"{steps[-1].name}-data",
            key=(data.fingerprint, fingerprint(steps), augmentation and asdict(augmentation)),
            make=make,
            load=load_dataset,
        )
        return replace(dataset, source=data.source)

    def advance(self, data: Dataset, steps: Chain) -> Dataset:
        """Take the data through the rest of the chain ``steps``, whose start it has already passed."""
        if len(steps) == len(data.steps):
            return data
        options = replace(self.options, augmentation=augmentation_of(self.config, len(data)))
        to_run = caching(steps) if self.config.encoder.cache and data.is_audio else steps
        return self._cached_dataset(
            data, steps, lambda path: extracted_parts(data, to_run, path, self.workspace.workers, options)
        )

    def features(self, data: Dataset) -> Dataset:
        """Make the frames that a UBM or a classifier takes: MFCCs after the ``frames`` settings, or their latents."""
        features = self.advance(data, feature_steps(data, self.config))
        has_latents = isinstance(features.steps[-1], PerFrame)
        if has_latents or not self.config.latent.frames:
            return features
        features.rows.check_labelled(data.source)
        keys = features.rows.keys()
        labelled = features.subset(np.array([key not in self.held_out for key in keys]))
        class_names, class_ids = index_names(labelled.rows.label)
        latent = self.workspace.trained(
            "latent",
            key=(labelled.fingerprint, self.config.latent.model_dump(), self.config.seed),
            train=lambda engine: train_latent(labelled.training_set(class_names, class_ids, engine), self.config),
        )
        return self.advance(features, (*features.steps, PerFrame(latent)))

    def chain_with_ubm(self, features: Dataset) -> Chain:
        """Train a UBM on the features, and add it to the chain that made them."""
        key = features.fingerprint, self.config.ubm.model_dump()
        return (*features.steps, self.workspace.trained("ubm", key, partial(fit_gmm, features, self.config.ubm)))

    def chain_with_embedding(self, name: str, data: Dataset, before: Chain) -> tuple[Dataset, Chain]:
        """Add the embedding of this name to the steps that come ``before`` it.

        Returns the data as far along that chain as it had to be taken, and the chain.
        """
        kind = EMBEDDINGS[name]
        config = self.config
        if kind.check_size and before and isinstance(ubm := before[-1], Gmm):
            kind.check_size(config, *ubm.means.shape)
        # Training needs the data at hand. UBM statistics are kept in any case, since embeddings may share them.
        if kind.train or kind.source is Source.UBM_STATISTICS:
            data = self.advance(data, before)
        if kind.train:
            training = data.subset(learns_from(self.branch, data.rows))
            key = training.fingerprint, config.model_dump(include={name, "seed"})
            return data, (*before, self.workspace.trained(name, key, partial(kind.train, training, config)))
        assert kind.build is not None
        return data, (*before, kind.build(before, config))

    def _sample_for_ubm(self, cepstra: Dataset) -> Dataset:
        """Draw rows with about as many frames as EM will see, so that the others' features need not be stored."""
        settings = self.config.ubm
        mixtures = MAX_AUTO_MIXTURES if settings.mixtures == "auto" else settings.mixtures
        candidates = np.flatnonzero(learns_from(self.branch, cepstra.rows) & cepstra.rows.ok)
        shuffled = np.random.default_rng(self.config.seed).permutation(candidates)
        frames_before = np.cumsum(cepstra.count[shuffled]) - cepstra.count[shuffled]
        n_wanted = _SAMPLE_SURPLUS * mixtures * max(settings.frames_per_mixture, AUTO_FRAMES_PER_MIXTURE)
        return cepstra.subset(np.isin(np.arange(len(cepstra)), shuffled[frames_before < n_wanted]))

    def _embedded(self, name: str, data: Dataset) -> Dataset:
        """Take audio, frames or a UBM's statistics through one embedding, training whatever that needs."""
        takes = EMBEDDINGS[name].source
        before: Chain = ()
        if takes is Source.UBM_STATISTICS and data.steps and isinstance(data.steps[-1], Gmm):
            before = data.steps
        elif takes is Source.UBM_STATISTICS:
            data = self.features(data)
            before = self.chain_with_ubm(data)
        elif takes is Source.CEPSTRA:
            data = self.features(data) if self.config.latent.frames else data
            before = mfcc_steps(data, self.config)
            if self.branch == TELEPHONE:
                before = (*before, telephone_band_of(cast(FrontEnd, before[0])))
        elif not data.is_audio:
            raise ApldaError(f"{data.source} holds {data.level}, and the embedding {name} needs audio; give it that")
        return self.advance(*self.chain_with_embedding(name, data, before))

    def _statistics(self, cepstra: Dataset, branches: Mapping[str, "Stages"]) -> dict[str, Dataset]:
        """Train a UBM for each branch that takes one, and give each such branch's statistics.

        ``branches`` has the stages under each branch's own config.

        The statistics are made in one pass, so that the steps which branches share are applied once, and no features
        are stored but those that a UBM is trained on.
        """
        to_ubms = []
        for name, stages in branches.items():
            if EMBEDDINGS[embedding_of(name, self.config)].source is Source.UBM_STATISTICS:
                sample = stages._sample_for_ubm(cepstra)
                chain = stages.chain_with_ubm(stages.features(sample))  # which trains the UBM, and ends with it
                to_ubms.append(Branch(name, chain[len(cepstra.steps) :], cast(Gmm, chain[-1]).n_statistics))
        if not to_ubms:
            return {}
        step = Branches(tuple(to_ubms))
        joined = self.advance(cepstra, (*cepstra.steps, step))
        return {name: joined.of_branch(step.columns[name], chain) for name, chain in branches_of(joined.steps).items()}

    def _encoded(self, data: Dataset) -> Dataset:
        """Take audio through the config's encoder."""
        if not data.is_audio:
            raise ApldaError(f"{data.source} holds {data.level}, and an encoder needs audio; give it that")
        steps = encoder_chain(self.config, data.rows).steps
        if self.config.encoder.cache:
            prune(cache_folder())
        return self._with_layers_reduced(self.advance(data, steps))

    def _with_layers_reduced(self, data: Dataset) -> Dataset:
        """Reduce the statistics of an encoder's layers, which are too many for a back end. Other vectors stay."""
        last = data.steps[-1]
        config = self.config
        if not isinstance(last, Encoder) or not last.layers:
            return data
        key = data.fingerprint, config.encoder.layers, config.validation.folds
        axes = self.workspace.trained("layers", key, lambda _: train_layer_axes(data, last.layers, config))
        return self.advance(data, (*data.steps, axes))

    def vectors(self, data: Dataset) -> Dataset:
        """Make a vector for each input. Those of several embeddings are joined."""
        config = self.config
        if data.level is Level.VECTORS:
            return self._with_layers_reduced(data)
        if config.mfcc.centred_frames:  # the MFCC step itself then gives one vector, and there is no embedding
            return self.features(data)
        if data.is_audio:
            _check_sizes(config)
        if len(config.embedding) > 1 or has_companions(config):
            return self._vectors_of_branches(data)
        if embeds_from(Source.SAMPLES, config):
            return self._encoded(data)
        return self._embedded(config.embedding[0], data)

    def _vectors_of_branches(self, data: Dataset) -> Dataset:
        """Take the data as far as all branches go together, embed it in each, and join their vectors."""
        config = self.config
        encoded = self._encoded(data) if embeds_from(Source.SAMPLES, config) else None
        if encoded is not None:
            shared = self.advance(data, encoded.steps[:1])
        elif embeds_from(Source.WAVEFORM, config):
            shared = data
        else:
            shared = self.advance(data, mfcc_steps(data, config))

        with_companions = has_companions(config) and _holds_cepstra(shared)
        configs = branch_configs(config, shared.rows) if with_companions else dict.fromkeys(config.embedding, config)
        branches = {name: replace(self, config=branch_config, branch=name) for name, branch_config in configs.items()}
        statistics = self._statistics(shared, branches) if with_companions else {}
        embedded = {}
        for name, stages in branches.items():
            if name == ENCODER and encoded is not None:
                embedded[name] = encoded
            else:
                embedded[name] = stages._embedded(embedding_of(name, self.config), statistics.get(name, shared))
        return self._fused(shared, embedded) if len(embedded) > 1 else embedded[config.embedding[0]]

    def _fused(self, shared: Dataset, embedded: Mapping[str, Dataset]) -> Dataset:
        """Join the vectors that each branch has made of the ``shared`` data, side by side."""
        branches = tuple(
            Branch(name, vectors.steps[len(shared.steps) :], vectors.width) for name, vectors in embedded.items()
        )
        if shared.is_audio and len({audio_format_of(branch.steps) for branch in branches}) > 1:
            names = " and ".join(embedded)
            raise UsageError(f"{names} take audio at different rates or with different channels; make mfcc agree")
        steps = (*shared.steps, Branches(branches))
        return self._cached_dataset(shared, steps, lambda _: _side_by_side(list(embedded.values())))


def _holds_cepstra(data: Dataset) -> bool:
    return len(data.steps) == 1 and isinstance(data.steps[0], FrontEnd)


def _side_by_side(datasets: Sequence[Dataset]) -> Iterator[Part]:
    """Join the vectors of datasets that have the same rows. A row that has failed in one fails in all."""
    for run in slices(len(datasets[0]), _ROWS_AT_ONCE):
        parts = [dataset[run] for dataset in datasets]
        rows = parts[-1].rows  # a telephone branch comes last, and its rows always have their bandwidth
        for part in reversed(parts[:-1]):
            rows = replace(rows, status=np.where(part.rows.ok, rows.status, part.rows.status))
        usable = [part[rows.ok].load() for part in parts]
        yield Part(rows, np.hstack([as_vectors(batch) for batch in usable]) if rows.ok.any() else usable[0])


def _check_sizes(config: Config) -> None:
    """Refuse an embedding that would be too large before any audio is read, if the settings fix its size."""
    if config.ubm.mixtures == "auto" or config.latent.frames or config.mfcc.channels == "binaural":
        return
    frames = config.frames
    frame_size = (frames.coefficients or config.mfcc.coefficients) * (1 + frames.deltas) * frames.concatenate
    for name in config.embedding:
        if check_size := EMBEDDINGS[name].check_size:
            check_size(config, config.ubm.mixtures, frame_size)
