"""What a model says of embedded inputs: scores, probabilities and warnings. Every task asks here."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.corpora.manifest import Manifest, indices_in
from acoustic_plda.corpora.spellings import class_key
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import ApldaError, UsageError, counted, some, suggest
from acoustic_plda.features.quality import NARROW_HZ, is_narrow
from acoustic_plda.levels import Frames, Level, Scorable
from acoustic_plda.models.classifier import REMARK, Adapts, Criterion
from acoustic_plda.models.engine import Engine
from acoustic_plda.system.embed import Embedded, Options, embed_dataset
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import WARNINGS, Measure
from acoustic_plda.system.storage import load_model, write_model

STALE_THRESHOLD = "stale threshold"
OTHER_BAND = "threshold set for another bandwidth"
DIGITAL_SILENCE = "digital silence"
WARNING_SEPARATOR = "; "
_SCORES_AT_ONCE = 2**21
_MANY_WARNINGS = 0.1  # of the rows
_REMEDIES = {
    WARNINGS[Measure.SHORT]: "give longer clips, or a longer --window",
    WARNINGS[Measure.NARROW]: "train or enrol on audio from the same kind of line",
    WARNINGS[Measure.CLIPPED]: "record at a lower level",
    WARNINGS[Measure.NOISY]: "check that the clips hold the sound that is sought, or record closer to it",
    WARNINGS[Measure.NOVEL]: "train on data from where these come from",
    WARNINGS[Measure.REVERBERANT]: "record closer to the speaker, or train or enrol in that room",
    DIGITAL_SILENCE: "check the microphone",
    STALE_THRESHOLD: "run 'aplda calibrate' again",
    OTHER_BAND: "run 'aplda calibrate' with --strangers from the same kind of line",
}


@dataclass(frozen=True)
class EmbeddedData:
    """``batch`` and ``measures`` have an item for each of the usable ``rows``. The other inputs have ``failed``."""

    rows: Manifest
    batch: Scorable
    measures: Array
    failed: Manifest
    source: str
    warnings: list[str]

    def require_usable(self) -> Self:
        if not len(self.rows):
            raise ApldaError(f"no input of {self.source} can be used; {self.failed.id[0]} is {self.failed.status[0]}")
        return self

    @property
    def inputs(self) -> Manifest:
        return Manifest.join([self.rows, self.failed])


def embed_all(model: Model, model_name: str, data: Dataset, engine: Engine, options: Options) -> EmbeddedData:
    """Embed a whole dataset, without its augmented copies, and keep the vectors in memory."""
    data.check_continued_by(model.steps, model_name)
    if model.steps[-1].gives is Level.FRAMES:  # they may be views of a local file, which another process cannot send
        options = replace(options, in_this_process=True)
    parts, warnings = embed_dataset(model, data.originals(), lambda part: part, engine, options, label="extract")
    nothing = Embedded(data.rows[:0], Frames.of([]), np.empty((0, len(Measure))))
    rows, batch, measures, _ = Embedded.join([nothing, *(part for _, part in parts)])
    return EmbeddedData(rows[rows.ok], batch, measures, failed=rows[~rows.ok], source=data.source, warnings=warnings)


class Decisions(NamedTuple):
    """``scores`` and ``log_probabilities``, (inputs, classes), and each input's cell of the column ``warning``.

    Without a calibration there are no probabilities.
    """

    scores: Array
    log_probabilities: Array | None
    warnings: list[str]


def score_blocks(model: Model, batch: Scorable, criterion: Criterion) -> Iterator[Array]:
    """Give the batch's (inputs, classes) scores, for a bounded number of inputs at a time."""
    for rows in slices(len(batch), max(1, _SCORES_AT_ONCE // len(model.classes))):
        yield model.get_classifier().score(batch[rows], criterion)


def names_the_tagger(path: Path) -> bool:
    """Tell whether the user means the pretrained tagger. A file of that name comes first."""
    if path.is_file():
        return False
    from acoustic_plda.features.networks.hub_files import SOUNDS  # here, since scoring a clip must start quickly

    return str(path) == SOUNDS


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """A stored model with the choices of how to apply it. ``name`` is its file, for messages.

    It gives ``top`` rows for each input and criterion. ``cmax``, if given, has replaced the model's number of voters.
    """

    model: Model
    fingerprint: str
    name: str
    criteria: Sequence[Criterion]
    top: int = 1
    cmax: int | None = None

    @classmethod
    def open(cls, path: Path, criteria: Sequence[str], *, top: int = 1, cmax: int | None = None) -> Self:
        """Open a model's file, or the pretrained tagger if that is named and no file has its name."""
        if names_the_tagger(path):
            from acoustic_plda.training.taggers import sounds_model

            model, fingerprint = sounds_model()
        else:
            model, fingerprint = load_model(path)
        if cmax is not None:
            model = replace(model, classifier=model.get_classifier().with_voters(cmax))
        chosen = model.choose_criteria(criteria)
        return cls(model=model, fingerprint=fingerprint, name=str(path), criteria=chosen, top=top, cmax=cmax)

    @classmethod
    def of(cls, model: Model, name: str) -> Self:
        """Wrap a model that is in no file, to score by its own criterion."""
        return cls(
            model=model, fingerprint=write_model(io.BytesIO(), model), name=name, criteria=model.choose_criteria([])
        )

    def with_only(self, typed_names: Sequence[str]) -> "Scorer":
        """Keep to the classes that a user has named, if any. A part between a name's commas may stand for it."""
        if not typed_names:
            return self
        if not self.model.is_multi_label:
            raise UsageError(
                f"{self.name} picks one of its classes, and needs them all; remove some with 'aplda enroll'"
            )
        names = {self._class_named(typed) for typed in typed_names}
        return replace(Scorer.of(self.model.with_only(names), self.name), top=self.top)

    def _class_named(self, typed: str) -> str:
        key = class_key(typed)
        classes = self.model.classes
        whole = [name for name in classes if class_key(name) == key]
        found = whole or [name for name in classes if key in map(class_key, map(str.strip, re.split("[,_]", name)))]
        if len(found) > 1:
            raise UsageError(f"{typed!r} may be any of {some(map(repr, found))}; give the whole name")
        if not found:
            raise UsageError(f"{self.name} has no class {typed!r}; {suggest(typed, classes)}")
        return found[0]

    def with_segmenter(self, source: str | None) -> "Scorer":
        if source is None:
            return self
        from acoustic_plda.training.encoders import speech_detector_for

        return Scorer.of(self.model.with_speech_detector(speech_detector_for(source)), self.name)

    @property
    def has_probabilities(self) -> bool:
        return bool(self.model.calibration_of(self.criteria[0])) or self.model.get_classifier().has_own_probabilities

    @property
    def can_reject(self) -> bool:
        """Whether it can say that an input is of none of its classes."""
        return self.model.get_classifier().has_own_thresholds or self.model.threshold(self.criteria[0]) > -math.inf

    def require_classes(self) -> None:
        if not self.model.classes:
            raise ApldaError(f"{self.name} has no classes yet; add some with 'aplda enroll'")

    def embed_all(self, data: Dataset, engine: Engine, options: Options) -> EmbeddedData:
        """Embed a whole dataset. Raises ApldaError if none of it can be used."""
        return embed_all(self.model, self.name, data, engine, options).require_usable()

    def decide_in_blocks(self, embedded: Embedded, criterion: Criterion) -> Iterator[Decisions]:
        """Score the batch's items, a bounded number at a time."""
        profile = self.model.profile
        classifier = self.model.get_classifier()
        calibration = self.model.calibration_of(criterion)
        warnings = self.warnings(embedded, criterion)
        items = slice(0, 0)
        for scores in score_blocks(self.model, embedded.batch, criterion):
            items = slice(items.stop, items.stop + len(scores))
            trust = profile.trust(embedded.measures[items]) if profile else None
            log_probabilities = None
            if calibration:
                log_probabilities = calibration.log_probabilities(scores, trust)
            elif classifier.has_own_probabilities:
                log_probabilities = classifier.log_probabilities(scores if trust is None else scores * trust[:, None])
            yield Decisions(scores, log_probabilities, warnings[items])

    def decide(self, embedded: Embedded) -> Decisions:
        """Score a whole batch, which must not be empty, under the first criterion."""
        blocks = list(self.decide_in_blocks(embedded, self.criteria[0]))
        log_probabilities = [block.log_probabilities for block in blocks if block.log_probabilities is not None]
        return Decisions(
            scores=np.vstack([block.scores for block in blocks]),
            log_probabilities=np.vstack(log_probabilities) if log_probabilities else None,
            warnings=[cell for block in blocks for cell in block.warnings],
        )

    def are_unknown(self, embedded: Embedded, scores: Array, items: slice, criterion: Criterion) -> Array:
        """Mark those of these ``items`` of the batch whose ``scores`` match no class well enough.

        Two telephone calls are alike for their line alone. So between those, a threshold that wide-band strangers
        have set vouches for nobody.
        """
        model = self.model
        calibration = self.model.calibration_of(criterion)
        are_unknown = scores.max(axis=1) < model.threshold(criterion)
        if calibration and calibration.threshold is not None and not calibration.suits_band(np.ones(1, bool))[0]:
            callers = [
                enrolment.name
                for enrolment in model.enrolments
                if np.median(enrolment.measures[:, Measure.NARROW]) > -math.log(NARROW_HZ)
            ]
            is_caller = np.isin(scores.argmax(axis=1), indices_in(model.classes, callers))
            are_unknown |= is_caller & is_narrow(embedded.rows.quality[embedded.rows.ok][items])
        return are_unknown

    def warnings(self, embedded: Embedded, criterion: Criterion) -> list[str]:
        """Give the cell of the column ``warning`` for each item of the batch."""
        profile = self.model.profile
        calibration = self.model.calibration_of(criterion)
        by_item = profile.warnings(embedded.measures) if profile else [[] for _ in embedded.measures]
        if calibration and calibration.threshold is not None:
            suits_band = calibration.suits_band(is_narrow(embedded.rows.quality[embedded.rows.ok]))
            for warnings, suits in zip(by_item, suits_band.tolist(), strict=True):
                if calibration.stale:
                    warnings.append(STALE_THRESHOLD)
                elif not suits:
                    warnings.append(OTHER_BAND)
        for warnings, remark in zip(by_item, self.model.get_classifier().remarks(embedded.batch), strict=True):
            if remark:
                warnings.append(remark)
        return [WARNING_SEPARATOR.join(warnings) for warnings in by_item]

    def threshold_warnings(self) -> list[str]:
        """Say what is wrong with the model's threshold for unknown inputs, if anything is."""
        calibration = self.model.calibration
        if not calibration or calibration.threshold is None:
            return []
        if calibration.stale:
            return [
                "the threshold for unknown inputs is stale, since the conditions have changed; run 'aplda calibrate'"
            ]
        if any(criterion.name != calibration.criterion for criterion in self.criteria):
            return [f"only {calibration.criterion} is calibrated, so no other criterion can answer unknown"]
        return []


def warnings_in(cell: str) -> list[str]:
    return cell.split(WARNING_SEPARATOR) if cell else []


def has_doubt(cell: str) -> bool:
    """Tell whether a cell of the column ``warning`` casts doubt on its row, and does not just explain it."""
    return any(not warning.startswith(REMARK) for warning in warnings_in(cell.strip()))


@dataclass
class WarningCount:
    """Of ``n_rows`` rows, ``n_warned`` have some of the ``warnings``."""

    n_rows: int = 0
    n_warned: int = 0
    warnings: Counter[str] = field(default_factory=Counter)

    def add(self, cells: Iterable[str]) -> Self:
        for cell in cells:
            self.n_rows += 1
            if warnings := [warning for warning in warnings_in(cell) if not warning.startswith(REMARK)]:
                self.n_warned += 1
                self.warnings.update(warnings)
        return self

    def advice(self, model: Model, above_share: float = _MANY_WARNINGS) -> list[str]:
        """Give a message with a remedy, if more than this share of the rows have a warning."""
        if self.n_warned <= above_share * self.n_rows:
            return []
        commonest, count = self.warnings.most_common(1)[0]
        remedy = _REMEDIES[commonest]
        if commonest == WARNINGS[Measure.NOVEL] and model.get_classifier().adapts is not Adapts.NOTHING:
            remedy += ", or give some of it to 'aplda adapt'"
        have = "has a warning, and deserves" if self.n_warned == 1 else "have a warning, and deserve"
        return [
            f"{self.n_warned} of {counted(self.n_rows, 'rows')} {have} less trust; "
            f"the commonest is '{commonest}' ({count}): {remedy}"
        ]
