"""Apply a saved model from Python."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import UNKNOWN, Manifest
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.frontend.decode import MAX_RATE, MIN_RATE, Audio
from acoustic_plda.frontend.mfcc import Mfcc
from acoustic_plda.frontend.segments import Segment, cut_segments
from acoustic_plda.pipeline.artifacts import load_model
from acoustic_plda.pipeline.chain import apply_steps
from acoustic_plda.pipeline.extraction import Options, process
from acoustic_plda.pipeline.inputs import open_data
from acoustic_plda.pipeline.outside import vector_dataset
from acoustic_plda.pipeline.scoring import score_blocks
from acoustic_plda.pipeline.workers import Workers
from acoustic_plda.store.vector_files import Vectors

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
        self.criteria = tuple(self._model.choose_criteria(["all"]))

    def scores(self, inputs: Any, *, sample_rate: int | None = None, criterion: str | None = None) -> Array:
        """(inputs, classes); higher is likelier."""
        if not self.classes:
            raise ApldaError(f"{self._name} has no classes yet; add some with 'aplda enroll'")
        chosen, *others = self._model.choose_criteria([criterion] if criterion else [])
        if others:
            raise UsageError(f"criterion is {criterion!r}; give one of {', '.join(self.criteria)}")
        return np.array(self._apply(inputs, sample_rate, lambda b: np.vstack([*score_blocks(self._model, b, chosen)])))

    def predict(self, inputs: Any, *, sample_rate: int | None = None, criterion: str | None = None) -> Array:
        """The likeliest class of each input, or ``"unknown"`` under the threshold that ``aplda calibrate`` set."""
        scores = self.scores(inputs, sample_rate=sample_rate, criterion=criterion)
        threshold = self._model.threshold(self._model.choose_criteria([criterion] if criterion else [])[0])
        return np.where(scores.max(axis=1) < threshold, UNKNOWN, np.array(self.classes)[scores.argmax(axis=1)])

    def transform(self, inputs: Any, *, sample_rate: int | None = None) -> Any:
        """What the classifier sees: an array with a vector for each input, or a list with each input's frames."""
        items = self._apply(inputs, sample_rate, lambda batch: [np.array(item[:]) for item in batch])
        return items if self._model.steps[-1].gives == "frames" else np.array(items)

    def _apply(self, inputs: Any, sample_rate: int | None, finish: Callable[[Any], Any]) -> list[Array]:
        def checked(rows: Manifest, batch: Any) -> Any:
            for row in np.flatnonzero(~rows.ok)[:1]:
                raise ApldaError(f"input {rows.id[row]}: {rows.status[row]}")
            return finish(batch)

        if not isinstance(inputs, str | os.PathLike) and not len(inputs):
            raise UsageError("there are no inputs; give at least one")
        if sample_rate is not None:
            signals = [inputs] if isinstance(inputs, np.ndarray) else inputs
            rows = Manifest.of([str(number) for number in range(len(signals))])
            return list(checked(*apply_steps(self._model.steps[1:], rows, self._frames(signals, sample_rate))))
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        if isinstance(paths[0], str | os.PathLike):
            data = open_data([os.fspath(path) for path in paths])
        elif isinstance(self._model.steps[0], Mfcc):
            raise UsageError(f"{self._name} takes audio; give files, or signals with their sample_rate")
        else:
            data = vector_dataset(Vectors(np.atleast_2d(np.asarray(inputs, float))), "the array")
        data = data[data.rows.copy == 0]
        with Workers() as workers:
            steps = data.remaining(self._model.steps, self._name)
            parts = list(process(data, steps, checked, workers, Options(), label=""))
        # A file's segments are decoded together, wherever they stand in a list.
        results = {key: item for rows, items in parts for key, item in zip(rows.keys(), items, strict=True)}
        return [results[key] for key in data.rows.keys()]  # noqa: SIM118

    def _frames(self, signals: Sequence[Any], rate: int) -> Any:
        mfcc = self._model.steps[0]
        if not isinstance(mfcc, Mfcc):
            raise UsageError(f"{self._name} takes vectors; leave out sample_rate")
        if not MIN_RATE <= rate <= MAX_RATE:
            raise UsageError(f"sample_rate is {rate}; give it in Hz, from {MIN_RATE} to {MAX_RATE}")
        batch = []
        for number, signal in enumerate(map(np.asarray, signals)):
            if signal.ndim not in (1, 2) or (signal.ndim == 2 and signal.shape[1] > _MAX_CHANNELS):
                raise UsageError(f"signal {number} has shape {signal.shape}; give (samples,) or (samples, channels)")
            if signal.dtype.kind != "f" and signal.dtype != np.int16:
                raise UsageError(f"signal {number} has type {signal.dtype}; give floats from -1 to 1, or int16")
            block = (signal / 2**15 if signal.dtype == np.int16 else signal).astype(np.float32)
            block = block[:, None] if block.ndim == 1 else block
            (frames,) = cut_segments(mfcc, Audio(rate, block.shape[1], iter([block])), [Segment(0, np.nan)]).frames
            if isinstance(frames, str):
                raise ApldaError(f"input {number}: {frames}")
            batch.append(frames)
        return mfcc.batch(batch)


def load(path: str | os.PathLike[str]) -> SavedModel:
    """Open a model that ``aplda train`` wrote."""
    return SavedModel(path)
