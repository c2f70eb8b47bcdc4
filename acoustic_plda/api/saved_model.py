"""A model in Python, with a method for each command that uses one."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self, cast

import numpy as np

from acoustic_plda.api.calls import call, report
from acoustic_plda.api.inputs import Inputs, Labels, PathLike, as_named_file, check_rate, open_inputs
from acoustic_plda.api.stream import EventStream
from acoustic_plda.api.trials import TrialRow, trial_rows
from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import UNKNOWN, Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_distinct_ids
from acoustic_plda.data.inputs import Reading, canonical, choose_split
from acoustic_plda.data.steps import waveform_steps
from acoustic_plda.errors import ApldaError, Outcome, UsageError, counted, warn
from acoustic_plda.features.windows import Windows
from acoustic_plda.ledger.notices import silence_warnings
from acoustic_plda.levels import Frames, Level
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.public import public
from acoustic_plda.spans import Span, union
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import is_artifact
from acoustic_plda.system.branches import flat
from acoustic_plda.system.embed import Embedded, Options
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import load_model, write_model
from acoustic_plda.tasks.adapt import Method, adapt
from acoustic_plda.tasks.calibrate import calibrate
from acoustic_plda.tasks.calibrate_tagger import calibrate_tagger
from acoustic_plda.tasks.cluster import GroupRow, cluster
from acoustic_plda.tasks.detect import Detector, detect
from acoustic_plda.tasks.diarisation.clustering import SpeakerCount
from acoustic_plda.tasks.diarisation.naming import Roster
from acoustic_plda.tasks.diarisation.pipeline import Diariser, diarize
from acoustic_plda.tasks.enroll import enroll
from acoustic_plda.tasks.listen import Listener
from acoustic_plda.tasks.recordings import whole_recordings
from acoustic_plda.tasks.score import ScoreRow, Tally, score, score_each
from acoustic_plda.tasks.scorer import EmbeddedData, Scorer, WarningCount, names_the_tagger
from acoustic_plda.tasks.timeline import Timeline, TimelineRow
from acoustic_plda.tasks.verify import Verifier


@public
class SavedModel:
    """What ``load`` and ``train`` return. It never changes, and so threads may share it.

    ``inputs`` is one input or a list of them. An input is a path, as the command line's DATA; the bytes of an audio
    file, or an open one; or, with ``sample_rate``, a signal of shape (samples,) or (samples, channels). A model of
    outside vectors takes a (vectors, dimensions) array. Results are in the order of the inputs.

    A method that returns an array raises ApldaError for an input that cannot be used. The others warn, and go on.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._set(*load_model(Path(path)), name=str(path))

    def _set(self, model: Model, fingerprint: str, *, name: str) -> None:
        self._model, self._name, self.fingerprint = model, name, fingerprint
        self.classes: tuple[str, ...] = model.classes
        self.criteria = tuple(criterion.name for criterion in model.get_classifier().criteria)
        self.estimate: dict[str, Any] | None = model.estimate and dict(model.estimate)

    @classmethod
    def _of(cls, model: Model, fingerprint: str | None = None) -> Self:
        saved = cls.__new__(cls)
        saved._set(model, fingerprint or write_model(io.BytesIO(), model), name="the model")
        return saved

    @property
    def thresholds(self) -> dict[str, float | None]:
        """``unknown`` is on the scale of ``scores``, and ``trial`` on that of ``verify``. ``calibrate`` sets them."""
        own = self._model.calibration
        if own is None:
            return {"unknown": None, "trial": None}
        return {
            "unknown": own.threshold,
            "trial": None if own.trial_threshold is None else own.slope * own.trial_threshold + own.offset,
        }

    def __repr__(self) -> str:
        return f"<SavedModel {self.fingerprint}, with {counted(len(self.classes), 'classes')}>"

    def __reduce__(self) -> tuple[Callable[[bytes], "SavedModel"], tuple[bytes]]:
        """A pickle holds the model's own file, and so opens in later releases."""
        file = io.BytesIO()
        self.save(file)
        return load, (file.getvalue(),)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """For a pickle of the first release."""
        from acoustic_plda.api.old_pickles import model_of_first_release

        self._set(model_of_first_release(state["_model"]), state["fingerprint"], name=state["_name"])

    def save(self, target: PathLike | IO[bytes]) -> None:
        """Write the file that the command line takes. A file that is not one of aplda's is never replaced."""
        if not isinstance(target, str | os.PathLike):
            write_model(target, self._model)
            return
        path = Path(target)
        if path.exists() and not (path.is_file() and (is_artifact(path) or not path.stat().st_size)):
            raise ApldaError(f"{path} holds something else; choose another name, or remove it first")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            write_model(file, self._model)

    def scores(self, inputs: Inputs, *, sample_rate: int | None = None, criterion: str | None = None) -> Array:
        """(inputs, classes); higher is likelier."""
        scorer = self._scorer(criterion)
        scorer.require_classes()
        return np.array(self._each(scorer, inputs, sample_rate, lambda part: scorer.decide(part).scores))

    def predict(self, inputs: Inputs, *, sample_rate: int | None = None, criterion: str | None = None) -> Array:
        """The likeliest class of each input, or ``"unknown"`` under the threshold that ``calibrate`` has set.

        A multi-label model gives all the classes that are present, as in ``"dog;siren"``.
        """
        scorer = self._scorer(criterion)
        scorer.require_classes()

        def answers(part: Embedded) -> Iterable[Any]:
            scores = scorer.decide(part).scores
            are_unknown = scorer.are_unknown(part, scores, slice(None), scorer.criteria[0])
            names = [";".join(self.classes[n] for n in sorted(one.present_ids)) for one in self._model.decide(scores)]
            return np.where(are_unknown, UNKNOWN, names)

        return np.array(self._each(scorer, inputs, sample_rate, answers))

    def predict_proba(self, inputs: Inputs, *, sample_rate: int | None = None) -> Array:
        """(inputs, classes): the calibrated probabilities, for inputs that belong to one of the classes."""
        scorer = self._scorer()
        scorer.require_classes()
        if not scorer.has_probabilities:
            raise ApldaError(f"{self._name} is not calibrated, and so has no probabilities; call calibrate() first")
        return np.exp(
            self._each(scorer, inputs, sample_rate, lambda part: cast(Array, scorer.decide(part).log_probabilities))
        )

    def transform(self, inputs: Inputs, *, sample_rate: int | None = None) -> Any:
        """What the classifier sees: an array with a vector for each input, or a list with each input's frames."""

        def items(part: Embedded) -> Iterable[Array]:
            return [np.array(own[:]) for own in part.batch] if isinstance(part.batch, Frames) else flat(part.batch)

        found = self._each(self._scorer(), inputs, sample_rate, items)
        return found if self._model.steps[-1].gives is Level.FRAMES else np.array(found)

    def score_table(
        self,
        inputs: Inputs,
        labels: Labels = None,
        *,
        sample_rate: int | None = None,
        criterion: str | None = None,
        top: int = 1,
    ) -> list[ScoreRow]:
        """The rows of ``aplda score``."""
        if top < 1:
            raise UsageError(f"top is {top}; give 1 or more")
        scorer = replace(self._scorer(criterion), top=top)
        scorer.require_classes()
        with call() as workers:
            data, tally = self._open(inputs, sample_rate, labels, "test"), Tally(frozenset(self.classes))
            results, warnings = score(scorer, data, workers, Options(), tally)
            parts = list(results)
            report(
                Manifest.join([rows for rows, _ in parts]), warnings + tally.warned.advice(self._model, above_share=0)
            )
        return [row for _, table in parts for row in table]

    def enroll(
        self,
        inputs: Inputs | None = None,
        labels: Labels = None,
        *,
        sample_rate: int | None = None,
        replace: bool = False,
        remove: str | Iterable[str] = (),
        rename: Mapping[str, str] | None = None,
        strict: bool = False,
    ) -> "SavedModel":
        """A new model, with classes added or extended. ``replace`` first drops them all, and ``remove`` some.

        ``rename`` gives new names by the old ones, all at once. Classes that end with one name are merged.
        """
        removed = [remove] if isinstance(remove, str) else list(remove)
        if inputs is None and not removed and not rename:
            raise UsageError("there is nothing to do; give inputs to enrol, or classes to remove or rename")
        with call() as workers:
            data = None if inputs is None else canonical(self._open(inputs, sample_rate, labels, "train"))
            changed, warnings = enroll(
                self._scorer(),
                data,
                workers,
                Options(strict=strict),
                remove=removed,
                rename=(rename or {}).items(),
                drop_all=replace,
            )
            report(changed.inputs, warnings)
        return SavedModel._of(changed.model)

    def calibrate(
        self,
        inputs: Inputs,
        labels: Labels = None,
        *,
        strangers: Inputs | None = None,
        far: float = 0.05,
        sample_rate: int | None = None,
        criterion: str | None = None,
    ) -> "SavedModel":
        """A new model, with probabilities, and with a threshold that the share ``far`` of strangers pass.

        A pretrained tagger takes the path of a list of verdicts, and gets just probabilities.
        """
        with call() as workers:
            if isinstance(self._model.classifier, PretrainedTagger):
                if strangers is not None or not isinstance(inputs, str | os.PathLike):
                    raise UsageError(f"{self._name} is calibrated by verdicts; give just the path of their list")
                judged, warnings = calibrate_tagger(self._scorer(), [Path(inputs)], workers, Options())
                report(judged.inputs, warnings)
                return SavedModel._of(judged.model)
            data = self._open(inputs, sample_rate, labels, "train")
            outsiders = None if strangers is None else self._open(strangers, sample_rate, None, "strangers")
            calibrated, warnings = calibrate(self._scorer(criterion), data, outsiders, workers, Options(), far)
            report(calibrated.inputs, warnings)
        return SavedModel._of(calibrated.model)

    def only(self, *classes: str) -> "SavedModel":
        """A new model that keeps to these of its independent classes, as ``--only`` does."""
        return SavedModel._of(self._scorer().with_only(classes).model)

    def adapt(self, inputs: Inputs, *, sample_rate: int | None = None, method: str = "auto") -> "SavedModel":
        """A new model, moved towards these unlabelled inputs. The ``method`` is as in ``aplda adapt``."""
        asked = Method.parse(method)
        with call() as workers:
            data = canonical(self._open(inputs, sample_rate, "none"))
            adapted, warnings = adapt(self._scorer(), data, workers, Options(), asked)
            report(adapted.inputs, warnings)
        return SavedModel._of(adapted.model)

    def verify(
        self,
        inputs: Inputs,
        labels: Labels = None,
        *,
        enroll: Inputs | None = None,
        enroll_labels: Labels = None,
        trials: Iterable[tuple[object, object]] | None = None,
        threshold: float | None = None,
        raw: bool = False,
        sample_rate: int | None = None,
    ) -> list[TrialRow]:
        """Each input against each class, or just the ``trials``, which are pairs of a class and an input's id.

        With ``enroll``, its classes take the place of the model's. An input there without a label is its own class.
        """
        with call() as workers:
            verifier = Verifier(scorer=self._scorer(), engine=workers, options=Options(), raw=raw, threshold=threshold)
            if enroll is not None:
                verifier, warnings = verifier.with_only_enrolled(
                    self._open(enroll, sample_rate, enroll_labels, "train")
                )
                report(cast(EmbeddedData, verifier.enrolled).inputs, warnings)
            data = with_distinct_ids(self._open(inputs, sample_rate, labels, "test"), self._model.steps)
            return trial_rows(verifier, data, trials)

    def detect(
        self,
        inputs: Inputs,
        *,
        sample_rate: int | None = None,
        background: str | None = None,
        min_probability: float | Mapping[str, float] = 0.0,
        window: float | None = None,
        hop: float | None = None,
    ) -> list[TimelineRow]:
        """The events in long recordings, as ``aplda detect`` finds them."""
        detector = Detector.of(
            self._scorer(), background=background, window=window, hop=hop, min_probability=min_probability
        )
        with call() as workers:
            data, segments = whole_recordings(self._open(inputs, sample_rate, "none", "test"), self._model, self._name)
            return self._timelines(detect(detector, data.rows, segments, workers))

    def stream(
        self,
        sample_rate: int,
        *,
        background: str | None = None,
        min_probability: float | Mapping[str, float] = 0.0,
        window: float | None = None,
        hop: float | None = None,
        id: str = "0",
        latency: float | None = None,
    ) -> EventStream:
        """``detect`` for audio that arrives a block at a time. Its rows have this ``id``.

        With a ``latency`` in seconds, it is ``aplda listen``: an event also has a row as it begins, whose end is NaN.
        """
        scorer = self._scorer()
        choices: dict[str, Any] = {
            "background": background,
            "window": window,
            "hop": hop,
            "min_probability": min_probability,
        }
        with call(jobs=1):
            warn(scorer.threshold_warnings())
        return EventStream(Listener.of(scorer, check_rate(sample_rate), latency, **choices), id)

    def diarize(
        self,
        inputs: Inputs,
        *,
        sample_rate: int | None = None,
        speakers: int | tuple[int, int] | str | None = None,
        speech: Iterable[tuple[float, float]] | None = None,
        link: bool = False,
    ) -> list[TimelineRow]:
        """Who spoke when. ``speakers`` is their number or its range. ``speech`` gives one recording's regions.

        With ``link``, a person has one label in all the recordings.
        """
        text = "-".join(map(str, speakers)) if isinstance(speakers, tuple | list) else str(speakers)
        diariser = Diariser(self._scorer(), SpeakerCount() if speakers is None else SpeakerCount.parse(text))
        with call() as workers:
            data, regions = whole_recordings(self._open(inputs, sample_rate, "none", "test"), self._model, self._name)
            if speech is not None:
                spans = [Span(float(start), float(end)) for start, end in speech]
                if len(data) > 1 or not all(0 <= span.start < span.end for span in spans):
                    raise UsageError("speech is for one recording; give its regions as (start, end), in seconds")
                regions = {data.rows.id[0]: union(spans)}
            return self._timelines(diarize(diariser, data.rows, regions, Roster(diariser.scorer, links=link), workers))

    def cluster(
        self,
        inputs: Inputs,
        labels: Labels = None,
        *,
        sample_rate: int | None = None,
        groups: int | None = None,
        window: float | None = None,
    ) -> list[GroupRow]:
        """Group the inputs, or each ``window`` of so many seconds. The number of ``groups`` is found if not given."""
        if groups is not None and groups < 1:
            raise UsageError(f"groups is {groups}; give 1 or more")
        options = Options(windows=None if window is None else Windows(window, window))
        with call() as workers:
            data = with_distinct_ids(self._open(inputs, sample_rate, labels), self._model.steps)
            (rows, table), warnings = cluster(self._scorer(), canonical(data), workers, options, groups)
            report(rows, warnings)
        place_of = {name: place for place, name in enumerate(data.rows.id)}
        return sorted(table, key=lambda row: (place_of[row.id], row.start or 0))

    def _scorer(self, criterion: str | None = None) -> Scorer:
        criteria = self._model.choose_criteria([criterion] if criterion else [])
        if len(criteria) > 1:
            raise UsageError(f"criterion is {criterion!r}; give one of {', '.join(self.criteria)}")
        return Scorer(model=self._model, fingerprint=self.fingerprint, name=self._name, criteria=criteria)

    def _open(self, inputs: Inputs, sample_rate: int | None, labels: Labels = None, split: str = "all") -> Dataset:
        """Of a corpus that has that ``split``, the other rows are left out, as in the shell."""
        takes_audio = bool(waveform_steps(self._model.steps))
        if sample_rate is not None and not takes_audio:
            raise UsageError(f"{self._name} takes vectors; leave out sample_rate")
        reading = Reading(
            class_names=self.classes if split == "test" else None,
            known_spellings=self.classes,
            dimension_names=self._model.dimension_names,
            needs_labels=split == "train",
            keeps_empty=labels == "none" if isinstance(labels, str) else False,
            is_multi_label=self._model.is_multi_label,
        )
        data = open_inputs(inputs, reading, sample_rate=sample_rate, labels=labels)
        if takes_audio and data.source == "the array":
            raise UsageError(f"{self._name} takes audio; give files, or signals with their sample_rate")
        return choose_split(data, None, split).originals()

    def _each(
        self, scorer: Scorer, inputs: Inputs, sample_rate: int | None, finish: Callable[[Embedded], Iterable[Array]]
    ) -> list[Array]:
        with call() as workers:
            results, warnings = score_each(scorer, self._open(inputs, sample_rate), finish, workers)
            warn(warnings)
        return results

    def _timelines(self, outcome: Outcome[Iterator[Timeline]]) -> list[TimelineRow]:
        timelines = list(outcome.value)
        table = [row for timeline in timelines for row in timeline.table(self.fingerprint)]
        count = WarningCount().add(event.warning for timeline in timelines for event in timeline.events)
        warnings = outcome.warnings + count.advice(self._model, above_share=0)
        warnings += silence_warnings({timeline.row.id[0]: timeline.measurements for timeline in timelines})
        report(Manifest.join([timeline.row for timeline in timelines]), warnings)
        return table


@public
def load(path: PathLike | bytes | IO[bytes]) -> SavedModel:
    """Open a model that ``aplda train`` or ``save`` wrote: by its path, from its bytes, or from an open file.

    The name ``"sounds"`` gives the pretrained tagger.
    """
    if isinstance(path, str) and names_the_tagger(Path(path)):
        scorer = Scorer.open(Path(path), criteria=())
        return SavedModel._of(scorer.model, scorer.fingerprint)
    if isinstance(path, str | os.PathLike):
        return SavedModel(path)
    import tempfile

    with tempfile.TemporaryDirectory(prefix="aplda-") as folder:
        return SavedModel._of(*load_model(as_named_file(path, folder)))
