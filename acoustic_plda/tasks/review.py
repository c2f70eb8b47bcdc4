"""Embed the data, and find what is doubtful about each row."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.config.loading import Settings, flatten, read_settings
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest, group_rows, index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.duplicates import content_ids
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.data.steps import embedding_steps
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import UsageError
from acoustic_plda.features.quality import is_narrow
from acoustic_plda.system.embed import Options, embed_stored, stop_at_failure
from acoustic_plda.system.leakage_check import has_seen
from acoustic_plda.system.model import Origin
from acoustic_plda.tasks.score import score_matrix
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.training.choice import Choice
from acoustic_plda.training.folds import Folds, training_folds
from acoustic_plda.training.label_check import Opinions, held_out_opinions, opinions_of_neighbours
from acoustic_plda.training.resolve import resolve
from acoustic_plda.training.settings import build_config, on_frames
from acoustic_plda.training.stages import Stages
from acoustic_plda.training.system import count_classes
from acoustic_plda.training.validation import Validation, validate

LIKELY_WRONG = "likely wrong label"
MAY_BE_WRONG = "label may be wrong"

# These three are chances that a label is wrong.
_LIKELY = 0.5
_POSSIBLE = 0.05
_RANK_OF_FAULT = 0.002  # any other fault ranks with a label that has this chance

_CLIPPED_SHARE = 0.02  # of a clip's samples
_NEARLY_ALL = 0.9
_MIN_SESSION_CLIPS = 3  # for a session to be judged as a whole
_SURE = 0.8  # the probability of another class, at which a clip speaks against its session
_ROWS_FOR_LEAKAGE = 20_000
# Review compares clips as they are, and so needs nothing that makes a model robust or calibrated.
_PLAIN_AUDIO: Settings = {"augment.copies": 0, "companions": [], "mfcc.measure_quality": True}
_UNCALIBRATED: Settings = {"validation.estimate": False, "validation.calibrate": False, "criterion": None}


class Suspect(NamedTuple):
    """A row of --table. ``probability`` is the chance that the label is wrong."""

    id: str
    label: str
    suggested: str
    probability: float
    reason: str


@dataclass(frozen=True, kw_only=True)
class Examined:
    """``suspects``, the ``kinds`` of their reasons and ``predicted`` have an item for each of the ``rows``.

    The ``usable`` ones have vectors. ``predicted_by`` says how the predictions were made. ``order`` has the rows'
    indices, the most doubtful first.
    """

    rows: Manifest
    usable: Dataset
    validation: Validation
    config: Config
    suspects: list[Suspect]
    kinds: list[list[str]]
    order: Array
    predicted: Array
    predicted_by: str


def _embedded(
    data: Dataset, choice: Choice, scorer: Scorer | None, workspace: Workspace, options: Options
) -> tuple[Dataset, Config]:
    """Embed the data as the given model does, or else as training would, and give the back end's config too."""
    if scorer is None:
        plain = _UNCALIBRATED | (_PLAIN_AUDIO if data.is_audio else {})
        config = resolve(replace(data, is_annotated=False), choice, forced=plain).config
        if on_frames(config):
            raise UsageError("review compares one vector for each input; choose a preset that has an embedding")
        return Stages(config, workspace, options).vectors(data).originals(), config
    steps = embedding_steps(scorer.model.steps)
    if not steps:
        raise UsageError(f"{scorer.name} scores frames, and review compares vectors; leave out --model")
    data.check_continued_by(steps, scorer.name)
    has_config = scorer.model.origin is not Origin.IMPORTED_PLDA
    settings = flatten(scorer.model.config, scorer.name) if has_config else read_settings("vectors")
    config = build_config(settings | _UNCALIBRATED | {"augment.copies": 0})
    return Stages(config, workspace, options).advance(data, steps), config


def _in_order_of(embedded: Dataset, data: Dataset) -> Dataset:
    """Reorder the data as it was embedded, since extraction brings each file's segments together."""
    if not data.is_audio:
        return data
    data = with_a_row_for_each_channel(data, embedded.steps)
    row_of = {key: row for row, key in enumerate(data.rows.keys())}
    wanted = embedded.rows.keys()
    return data[np.array([row_of[key] for key in wanted])]


def _faults(rows: Manifest, contents: Array, ids: list[str]) -> list[list[str]]:
    """List what is wrong with each usable row besides its label. Rows with equal ``contents`` are duplicates."""
    narrow = is_narrow(rows.quality)
    masks = {
        "clipped": rows.quality["clipped"] > _CLIPPED_SHARE,
        "narrow band": narrow & (narrow.mean() < _NEARLY_ALL),
    }
    faults = [[name for name, mask in masks.items() if mask[row]] for row in range(len(rows))]
    for members in group_rows(contents).values():
        if len(members) == 1:
            continue
        for row in members:
            other = members[1] if row == members[0] else members[0]
            under = "" if rows.label[other] == rows.label[row] else f", which is labelled {rows.label[other]}"
            faults[row].append(f"duplicate of {ids[other]}{under}")
    return faults


def _misplaced_sessions(rows: Manifest, by_session: Opinions) -> Array:
    """Mark the rows whose whole session, once held out, is taken with confidence for one other class."""
    mask = np.zeros(len(rows), bool)
    for members in group_rows(rows.session + "\0" + rows.label).values():
        is_sure = by_session.of_rival[members] > _SURE
        if rows.session[members[0]] and len(members) >= _MIN_SESSION_CLIPS and is_sure.any():
            mask[members] = np.bincount(by_session.rival[members][is_sure]).max() >= _NEARLY_ALL * len(members)
    return mask


def _model_predictions(scorer: Scorer | None, usable: Dataset, workspace: Workspace) -> Array | None:
    """Give the user's model's class for each row, or None unless that is a fair test of the model."""
    if scorer is None or set(scorer.model.classes).isdisjoint(usable.rows.label):
        return None
    model = scorer.model
    if has_seen(model.sketches, embed_stored(model, usable[:_ROWS_FOR_LEAKAGE]).batch):
        return None
    _, scores = score_matrix(model, scorer.name, usable, scorer.criteria[0], workspace.workers)
    return np.array(model.classes, object)[scores.argmax(axis=1)]


def _judge(
    usable: Manifest, ids: list[str], contents: Array, by_clip: Opinions, by_session: Opinions
) -> Iterator[tuple[Suspect, list[str]]]:
    """Give each usable row's line of the table, and its reasons, from the opinions of models that had not seen it."""
    class_names = index_names(usable.label)[0]
    chances = by_clip.chance_of_wrong_label(len(class_names)).tolist()
    is_misplaced = _misplaced_sessions(usable, by_session)
    for row, faults in enumerate(_faults(usable, contents, ids)):
        is_beaten = by_clip.of_rival[row] > by_clip.of_label[row]
        suggested = class_names[by_clip.rival[row]] if is_beaten else ""
        reasons = []
        if is_misplaced[row]:  # which tells the user more than a doubt of each of its clips does
            suggested = class_names[by_session.rival[row]]
            reasons.append("its whole session sounds like another class")
        elif is_beaten and chances[row] > _POSSIBLE:
            reasons.append(LIKELY_WRONG if chances[row] > _LIKELY else MAY_BE_WRONG)
        reasons += faults
        if math.isnan(chances[row]):
            reasons.append("the only input of its class")
        yield Suspect(ids[row], usable.label[row], suggested, chances[row], "; ".join(reasons)), reasons


def _held_out_predictions(usable: Manifest, by_session: Opinions, folds: Folds) -> tuple[Array, str]:
    """Give each row's class by a model that had not seen its fold, or nothing if it was untested; and say how."""
    class_names = np.array(index_names(usable.label)[0], object)
    predicted = np.where(by_session.of_rival > by_session.of_label, class_names[by_session.rival], usable.label)
    predicted[np.isnan(by_session.of_label)] = ""
    how = f"Each clip was scored by a model that was trained without it, holding out {folds.held_out}."
    if folds.caveat:
        how += f" This is optimistic: {folds.caveat}."
    return predicted, how


def examine(data: Dataset, choice: Choice, scorer: Scorer | None, workspace: Workspace, options: Options) -> Examined:
    """Rank the rows of labelled data, which has no augmented copies, by how much they deserve a person's attention."""
    # Embed the data.
    count_classes(data.rows, data.source, needs_pairs=True)
    if options.strict:
        stop_at_failure(data.rows)
    embedded, config = _embedded(data, choice, scorer, workspace, options)
    count_classes(embedded.rows, data.source, needs_pairs=True)
    data = _in_order_of(embedded, data)
    rows = replace(data.rows, status=embedded.rows.status, quality=embedded.rows.quality)
    usable = embedded.subset(rows.ok)

    # Score each clip twice: once without the clip itself, and once without its whole session.
    engine = workspace.workers.local
    validation = validate(usable, config, engine)
    contents = content_ids(data[rows.ok])
    by_clip = opinions_of_neighbours(usable, contents, config, validation, engine)
    folds = training_folds(usable.rows, config.validation.folds)
    by_session = held_out_opinions(usable, config, validation, folds.of_row, engine)

    # A file that cannot be used has its status for a reason. The others are judged.
    ids = rows.distinct_ids()
    suspects = [Suspect(ids[row], rows.label[row], "", np.nan, rows.status[row]) for row in range(len(rows))]
    kinds = [[status.partition(":")[0]] for status in rows.status]
    urgency = np.full(len(rows), _POSSIBLE)
    usable_rows = np.flatnonzero(rows.ok)
    judged = _judge(usable.rows, [ids[row] for row in usable_rows], contents, by_clip, by_session)
    for row, (suspect, reasons) in zip(usable_rows, judged, strict=True):
        suspects[row] = suspect
        kinds[row] = ["duplicate" if reason.startswith("duplicate") else reason for reason in reasons]
        urgency[row] = np.fmax(suspect.probability, _RANK_OF_FAULT if reasons else 0)

    predicted = np.full(len(rows), "", object)
    if (by_model := _model_predictions(scorer, usable, workspace)) is not None:
        predicted[usable_rows] = by_model
        predicted_by = "Each clip was scored by the given model."
    else:
        predicted[usable_rows], predicted_by = _held_out_predictions(usable.rows, by_session, folds)
    return Examined(
        rows=rows,
        usable=usable,
        validation=validation,
        config=config,
        suspects=suspects,
        kinds=kinds,
        order=np.argsort(-urgency, kind="stable"),
        predicted=predicted,
        predicted_by=predicted_by,
    )


def classes_with_one_session(rows: Manifest) -> list[str]:
    """List the classes that have just one session, unless the data names no sessions at all."""
    counts = Counter(label for label, session in set(zip(rows.label, rows.session, strict=True)) if label)
    return sorted(label for label, count in counts.items() if count == 1) if (rows.session != "").any() else []
