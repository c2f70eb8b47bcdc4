"""Bring an artifact of features or vectors up to date."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.audio.meter import Measurements
from acoustic_plda.commands.data_outputs import keeps_chain, save_extracted
from acoustic_plda.commands.incremental.update import Method, Update, open_ledger, with_rows_counted
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.config.loading import Settings, flatten, settings_of
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import Part
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.data.steps import Json, audio_format_of
from acoustic_plda.errors import ApldaError
from acoustic_plda.ledger.listing import channel_counts, listed_entries
from acoustic_plda.ledger.record import Entry, Ledger
from acoustic_plda.ledger.storage import save_ledger
from acoustic_plda.store.atomic import beside
from acoustic_plda.store.container import digest, read_container
from acoustic_plda.system.artifacts import load_dataset, save_dataset
from acoustic_plda.system.extraction import extracted_parts
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import fingerprint, model_in
from acoustic_plda.training.front_end import augmentation_of
from acoustic_plda.training.settings import build_config

log = logging.getLogger(__name__)

# These tell the presets apart, and are the same in each as they were in the first release. Since the next, which
# added the section speech, the presets have gained keys, and fisher has taken the place of diagonal_wccn.
_LASTING_KEYS = (
    "embedding",
    "projections",
    "seed",
    "mfcc.sample_rate",
    "mfcc.window_ms",
    "mfcc.shift_ms",
    "mfcc.mel_bands",
)


def _with_defaults(config: Json) -> Settings:
    """Give a stored config the keys that were added after its release, and drop its task, which extraction ignores."""
    return settings_of(build_config(flatten(config, "the output's config") | {"task": "auto"}))


def _preset_has_moved_on(old: Dataset, chain: Model, asked: Settings) -> bool:
    """Tell whether ``old`` is from before the presets last changed, and the same command seems to have made it."""
    if "pooled" in old.config or chain.inputs or old.level is not chain.steps[-1].gives:
        return False
    stored = _with_defaults(old.config)
    wanted = _with_defaults(chain.config)
    wanted["projections"] = [{"fisher": "diagonal_wccn"}.get(name, name) for name in wanted["projections"]]
    lasting = flatten(old.config, old.source) if "speech" in old.config else _LASTING_KEYS
    return all(stored[key] == wanted[key] for key in (*lasting, *asked))


def _chain_to_continue(old: Dataset, chain: Model, asked: Settings) -> Model:
    """Give the chain with which rows can be added to ``old``. Raises ApldaError if the one asked for is another."""
    stored = _with_defaults(old.config)
    wanted = _with_defaults(chain.config)
    same_stages = [step.name for step in old.steps] == [step.name for step in chain.steps]
    if same_stages and stored == wanted and not chain.inputs:
        # The steps were built after a look at the audio. The rate and the channels stay as the first files set them.
        return replace(chain, steps=old.steps)
    same_copies = all(value == wanted[key] for key, value in stored.items() if key.startswith("augment."))
    if fingerprint(old.steps) == fingerprint(chain.steps) and same_copies:
        return chain
    if _preset_has_moved_on(old, chain, asked):
        log.info("%s goes on with the settings of the release that began it; delete it to start afresh", old.source)
        return replace(chain, steps=old.steps, config=old.config)
    raise ApldaError(
        f"{old.source} was made by another chain, and the two cannot be mixed; pass --force to start afresh"
    )


def _interleaved(datasets: Sequence[Dataset]) -> Iterator[Part]:
    """Give the rows of all the datasets, in canonical order."""
    if not any(map(len, datasets)):
        return
    order = Manifest.join([dataset.rows for dataset in datasets]).canonical_order()
    dataset_of_row = np.concatenate([np.full(len(dataset), index) for index, dataset in enumerate(datasets)])[order]
    row_in_dataset = np.concatenate([np.arange(len(dataset)) for dataset in datasets])[order]
    for run in np.split(np.arange(len(order)), np.flatnonzero(np.diff(dataset_of_row)) + 1):
        for part in datasets[dataset_of_row[run[0]]][row_in_dataset[run]].parts():
            yield Part(part.rows, part.load())


class _Artifact:
    """The Output of extract. ``data`` is what its file holds, less the rows that have been given up since."""

    def __init__(self, path: Path, chain: Model, data: Dataset | None, ledger: Ledger) -> None:
        self._path = path
        self._chain = chain
        self._ledger = ledger
        self.data = data
        self._dropped: set[str] = set()
        self._fresh: list[Dataset] = []
        self._has_changed = False
        n_rows = Counter(() if data is None else data.rows.id.tolist())
        for name in dict.fromkeys([*ledger.entries, *n_rows]):
            ledger.entries[name] = with_rows_counted(ledger.entries.get(name, Entry()), n_rows[name])

    def rename(self, new_ids: Mapping[str, str]) -> None:
        if self.data is not None and new_ids:
            kept = _without(self._dropped, self.data)
            ids = np.array([new_ids.get(name, name) for name in kept.rows.id], object)
            self.data = replace(kept, rows=replace(kept.rows, id=ids))
            self._dropped = set()
            self._has_changed = True

    def drop(self, name: str, reason: str, copy: str = "") -> None:
        self._dropped.add(name)
        self._has_changed = True

    def add(self, fresh: Dataset) -> None:
        """Put these rows in the place of any with their ids."""
        for name, n_rows in Counter(fresh.rows.id.tolist()).items():
            self._ledger.entries[name] = self._ledger.entries[name]._replace(n_rows=n_rows)
            self._dropped.add(name)
        self._fresh.append(fresh)
        self._has_changed = True

    def commit(self) -> None:
        """Save the ledger after the artifact. If a kill leaves it behind, work is repeated and nothing is doubled."""
        if self.data is None:  # the ledger marks the output as incremental, and so must come before its first rows
            save_ledger(self._path, Ledger(is_incremental=True))
        if self._has_changed:
            kept = [] if self.data is None else [_without(self._dropped, self.data)]
            save = save_extracted if keeps_chain(self._path) else save_dataset
            save(self._path, self._chain, _interleaved([*self._fresh, *kept]), allow_empty=True)
            self.data = load_dataset(self._path)
            self._dropped = set()
            self._fresh = []
            self._has_changed = False
        save_ledger(self._path, self._ledger)


def _without(names: Collection[str], dataset: Dataset) -> Dataset:
    return dataset[np.array([name not in names for name in dataset.rows.id], bool)]


def _earlier_data(job: Job, output: Path, chain: Model | None, asked: Settings) -> tuple[Dataset | None, Model]:
    """Give what the output holds, if this run can add to it, and the chain with which it does so."""
    if chain is None:
        return load_dataset(output), model_in(read_container(output, check_data=False))
    if not output.exists() or not output.stat().st_size:
        return None, chain
    try:
        earlier = load_dataset(output)
        return earlier, _chain_to_continue(earlier, chain, asked) if len(earlier) else chain
    except ApldaError:
        if not job.force:
            raise
        return None, chain


def update_extracted(
    job: Job, data: Dataset, chain: Model | None, output: Path, asked: Settings, summary: Summary
) -> Dataset:
    """Extract what is new or changed, and give all that the output then holds.

    ``asked`` are the settings that the user has named. There is no ``chain`` if the data is an empty inbox.
    """
    earlier, chain = _earlier_data(job, output, chain, asked)
    ledger = Ledger(is_incremental=True) if earlier is None else open_ledger(job, output)
    data = with_a_row_for_each_channel(data, chain.steps, channel_counts(ledger))
    augmentation = augmentation_of(build_config(_with_defaults(chain.config)))
    chain_fingerprint = fingerprint(chain.steps)
    maker = digest(chain_fingerprint, repr(augmentation))
    method = Method(maker, chain_fingerprint, audio_format_of(chain.steps).raw_rate)
    artifact = _Artifact(output, chain, earlier, ledger)
    update = Update(job, ledger, artifact, method, listed_entries(data), summary)
    measured: dict[tuple[str, int], Measurements] = {}
    update.follow_files(data.source)
    options = replace(
        job.options, augmentation=augmentation, only=update.due_rows(data), strict=False, measured=measured
    )
    fresh_path = beside(output, "fresh")
    try:
        for parts in update.commits(extracted_parts(data, chain.steps, output, job.workers, options)):
            inputs: list[Manifest] = []
            save_dataset(fresh_path, chain, _noting_rows(parts, inputs), sync=False, allow_empty=True)
            refused = {name for rows in inputs for name, reason in update.accept_each(rows, measured) if reason is None}
            artifact.add(_without(refused, load_dataset(fresh_path)))
    finally:
        fresh_path.unlink(missing_ok=True)
    update.finish()
    assert artifact.data is not None
    return artifact.data


def _noting_rows(parts: Iterator[Part], inputs: list[Manifest]) -> Iterator[Part]:
    """Pass the parts on, and add their rows to ``inputs``, since an artifact keeps no paths."""
    for part in parts:
        inputs.append(part.rows)
        yield part
