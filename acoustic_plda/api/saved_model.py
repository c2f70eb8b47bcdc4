"""Apply a saved model from Python."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import UNKNOWN, Manifest
from acoustic_plda.errors import ApldaError, SegmentError, UsageError
from acoustic_plda.frontend.decode import MAX_RATE, MIN_RATE
from acoustic_plda.frontend.segments import WHOLE_FILE
from acoustic_plda.levels import Extracted, Level, Waveform, join_batches
from acoustic_plda.models.classifier import Criterion
from acoustic_plda.pipeline.chain.step import audio_format_of, front_end_of
from acoustic_plda.pipeline.chain.storage import load_model
from acoustic_plda.pipeline.data.audio import read_segments
from acoustic_plda.pipeline.data.dataset import Dataset
from acoustic_plda.pipeline.data.extraction import Options, Part, apply_to_part, process
from acoustic_plda.pipeline.data.files import with_a_row_for_each_channel
from acoustic_plda.pipeline.data.inputs import Reading, open_data
from acoustic_plda.pipeline.data.outside import vector_dataset
from acoustic_plda.pipeline.engines.workers import Workers
from acoustic_plda.pipeline.inference.scoring import score_blocks
from acoustic_plda.store.vector_files import VectorFile

_MAX_CHANNELS = 64


class SavedModel:
    """What ``load`` returns: ``classes``, ``criteria``, ``fingerprint``, and three ways to apply the model.

    ``inputs`` is a path or a list of paths, as the command line's DATA; or a (vectors, dimensions) array, for a
    model of outside vectors; or, with ``sample_rate``, a signal or a list of signals, each (samples,) or
    (samples, channels). Results are in the order of the inputs. An input that cannot be used raises ApldaError.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name = str(path)
        self._model, self.fingerprint = load_model(Path(path))
        self.classes = self._model.classes
        self.criteria = tuple(criterion.name for criterion in self._model.get_classifier().criteria)

    def scores(self, inputs: Any, *, sample_rate: int | None = None, criterion: str | None = None) -> Array:
        """(inputs, classes); higher is likelier."""
        if not self.classes:
            raise ApldaError(f"{self._name} has no classes yet; add some with 'aplda enroll'")
        chosen = self._criterion(criterion)

        def score(batch: Extracted) -> Array:
            return np.concatenate(list(score_blocks(self._model, batch, chosen)))

        return np.array(self._apply(inputs, sample_rate, score))

    def predict(self, inputs: Any, *, sample_rate: int | None = None, criterion: str | None = None) -> Array:
        """The likeliest class of each input, or ``"unknown"`` under the threshold that ``aplda calibrate`` set."""
        scores = self.scores(inputs, sample_rate=sample_rate, criterion=criterion)
        is_unknown = scores.max(axis=1) < self._model.threshold(self._criterion(criterion))
        return np.where(is_unknown, UNKNOWN, np.array(self.classes)[scores.argmax(axis=1)])

    def transform(self, inputs: Any, *, sample_rate: int | None = None) -> Any:
        """What the classifier sees: an array with a vector for each input, or a list with each input's frames."""
        items = self._apply(inputs, sample_rate, lambda batch: [np.array(item[:]) for item in batch])
        return items if self._model.steps[-1].gives is Level.FRAMES else np.array(items)

    def _criterion(self, name: str | None) -> Criterion:
        criteria = self._model.choose_criteria([name] if name else [])
        if len(criteria) > 1:
            raise UsageError(f"criterion is {name!r}; give one of {', '.join(self.criteria)}")
        return criteria[0]

    def _apply(
        self, inputs: Any, sample_rate: int | None, finish: Callable[[Extracted], Iterable[Array]]
    ) -> list[Array]:
        """``finish`` takes a batch that has passed the chain, and gives a result for each of its items."""

        def checked(part: Part) -> Iterable[Array]:
            if len(failed := part.rows[~part.rows.ok]):
                raise ApldaError(f"input {failed.id[0]}: {failed.status[0]}")
            return finish(part.batch)

        if not isinstance(inputs, str | os.PathLike) and not len(inputs):
            raise UsageError("there are no inputs; give at least one")
        if sample_rate is not None:
            signals = [inputs] if isinstance(inputs, np.ndarray) else inputs
            return list(checked(self._from_signals(signals, sample_rate)))
        data = self._open(inputs).originals()
        steps = data.remaining(self._model.steps, self._name)
        data = with_a_row_for_each_channel(data, steps)
        with Workers() as workers:
            parts = list(process(data, steps, checked, workers, Options(), label=""))
        # A file's segments are decoded together, wherever they stand in a list, so the order must be restored.
        results = {key: item for rows, items in parts for key, item in zip(rows.keys(), items, strict=True)}
        keys_in_order = data.rows.keys()
        return [results[key] for key in keys_in_order]

    def _open(self, inputs: Any) -> Dataset:
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        if isinstance(paths[0], str | os.PathLike):
            return open_data([os.fspath(path) for path in paths], Reading(dimension_names=self._model.dimension_names))
        if front_end_of(self._model.steps):
            raise UsageError(f"{self._name} takes audio; give files, or signals with their sample_rate")
        return vector_dataset(VectorFile(np.atleast_2d(np.asarray(inputs, float))), "the array")

    def _from_signals(self, signals: Sequence[Any], rate: int) -> Part:
        """The signals after the whole chain."""
        front_end = front_end_of(self._model.steps)
        if not front_end:
            raise UsageError(f"{self._name} takes vectors; leave out sample_rate")
        if not MIN_RATE <= rate <= MAX_RATE:
            raise UsageError(f"sample_rate is {rate}; give it in Hz, from {MIN_RATE} to {MAX_RATE}")
        results = []
        for number, signal in enumerate(signals):
            waveform = _as_waveform(np.asarray(signal), rate, number)
            if waveform.n_channels > 1 and audio_format_of(front_end).channels == "each":
                raise UsageError(f"{self._name} scores each channel alone; give signal {number} as one for each")
            (result,), _ = read_segments(front_end, waveform, [WHOLE_FILE], first_steps=[()])
            if isinstance(result, SegmentError):
                raise ApldaError(f"input {number}: {result}")
            results.append(result.batch)
        rows = Manifest.of([str(number) for number in range(len(signals))])
        return apply_to_part(self._model.steps[len(front_end) :], Part(rows, join_batches(results)))


def _as_waveform(signal: Array, rate: int, number: int) -> Waveform:
    if signal.ndim not in (1, 2) or (signal.ndim == 2 and signal.shape[1] > _MAX_CHANNELS):
        raise UsageError(f"signal {number} has shape {signal.shape}; give (samples,) or (samples, channels)")
    if signal.dtype.kind != "f" and signal.dtype != np.int16:
        raise UsageError(f"signal {number} has type {signal.dtype}; give floats from -1 to 1, or int16")
    samples = (signal / 2**15 if signal.dtype == np.int16 else signal).astype(np.float32)
    block = np.atleast_2d(samples.T)
    return Waveform(rate, len(block), [block])


def load(path: str | os.PathLike[str]) -> SavedModel:
    """Open a model that ``aplda train`` wrote."""
    return SavedModel(path)
