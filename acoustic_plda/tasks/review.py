"""Embed the data, and find what is doubtful about each row."""

from collections import Counter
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
from acoustic_plda.training.folds import training_folds
from acoustic_plda.training.label_check import Opinions, held_out_opinions, opinions_of_neighbours
from acoustic_plda.training.resolve import resolve
from acoustic_plda.training.settings import build_config, on_frames
from acoustic_plda.training.stages import Stages
from acoustic_plda.training.system import count_classes
from acoustic_plda.training.validation import Validation, validate

LIKELY_WRONG, MAY_BE_WRONG = "likely wrong label", "label may be wrong"
_LIKELY, _POSSIBLE = 0.5, 0.05
_FAULT = 0.002  # any other fault ranks with a label that has this chance of being wrong
_CLIPPED_SHARE = 0.02
_NEARLY_ALL, _MIN_SESSION_CLIPS = 0.9, 3
_SURE = 0.8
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
    own = flatten(scorer.model.config, scorer.name) if has_config else read_settings("vectors")
    config = build_config(own | _UNCALIBRATED | {"augment.copies": 0})
    return Stages(config, workspace, options).advance(data, steps), config


def _in_order_of(embedded: Dataset, data: Dataset) -> Dataset:
    """Extraction brings each file's segments together, wherever they stand in the data."""
    if not data.is_audio:
        return data
    data = with_a_row_for_each_channel(data, embedded.steps)
    row_of, wanted = {key: row for row, key in enumerate(data.rows.keys())}, embedded.rows.keys()
    return data[np.array([row_of[key] for key in wanted])]


def _faults(rows: Manifest, contents: Array, ids: list[str]) -> list[list[str]]:
    """Of each usable row, but for its label."""
    narrow = is_narrow(rows.quality)
    masks = {
        "clipped": rows.quality["clipped"] > _CLIPPED_SHARE,
        "narrow band": narrow & (narrow.mean() < _NEARLY_ALL),
    }
    faults = [[name for name, mask in masks.items() if mask[row]] for row in range(len(rows))]
    for members in group_rows(contents).values():
        for row in members if len(members) > 1 else ():
            other = members[1] if row == members[0] else members[0]
            under = "" if rows.label[other] == rows.label[row] else f", which is labelled {rows.label[other]}"
            faults[row].append(f"duplicate of {ids[other]}{under}")
    return faults


def _misplaced_sessions(rows: Manifest, by_session: Opinions) -> Array:
    """A mask of the rows whose whole session, once held out, is taken with confidence for one other class."""
    mask = np.zeros(len(rows), bool)
    for members in group_rows(rows.session + "\0" + rows.label).values():
        is_sure = by_session.of_rival[members] > _SURE
        if rows.session[members[0]] and len(members) >= _MIN_SESSION_CLIPS and is_sure.any():
            mask[members] = np.bincount(by_session.rival[members][is_sure]).max() >= _NEARLY_ALL * len(members)
    return mask


def _model_predictions(scorer: Scorer | None, usable: Dataset, workspace: Workspace) -> Array | None:
    """None unless they would be a fair test of the model."""
    if scorer is None or set(scorer.model.classes).isdisjoint(usable.rows.label):
        return None
    model = scorer.model
    if has_seen(model.sketches, embed_stored(model, usable[:20_000]).batch):
        return None
    _, scores = score_matrix(model, scorer.name, usable, scorer.criteria[0], workspace.workers)
    return np.array(model.classes, object)[scores.argmax(axis=1)]


def examine(data: Dataset, choice: Choice, scorer: Scorer | None, workspace: Workspace, options: Options) -> Examined:
    """``data`` has no augmented copies."""
    count_classes(data.rows, data.source, needs_pairs=True)
    if options.strict:
        stop_at_failure(data.rows)
    embedded, config = _embedded(data, choice, scorer, workspace, options)
    count_classes(embedded.rows, data.source, needs_pairs=True)
    data = _in_order_of(embedded, data)
    rows = replace(data.rows, status=embedded.rows.status, quality=embedded.rows.quality)
    usable, engine, places = embedded.subset(rows.ok), workspace.workers.local, np.flatnonzero(rows.ok)
    names, ids = np.array(index_names(usable.rows.label)[0], object), rows.distinct_ids()
    validation, contents = validate(usable, config, engine), content_ids(data[rows.ok])
    by_clip, folds = (
        opinions_of_neighbours(usable, contents, config, validation, engine),
        training_folds(usable.rows, config.validation.folds),
    )
    by_session = held_out_opinions(usable, config, validation, folds.of_row, engine)

    chances, is_misplaced = by_clip.chance_of_wrong_label(len(names)), _misplaced_sessions(usable.rows, by_session)
    suspects = [
        Suspect(name, label, "", np.nan, status)
        for name, label, status in zip(ids, rows.label, rows.status, strict=True)
    ]
    urgency = np.full(len(rows), _POSSIBLE)  # for a file that cannot be used
    kinds = [[status.partition(":")[0]] for status in rows.status]
    for row, faults in enumerate(_faults(usable.rows, contents, [ids[place] for place in places])):
        chance, rival = float(chances[row]), names[by_clip.rival[row]]
        is_beaten = by_clip.of_rival[row] > by_clip.of_label[row]
        reasons = [LIKELY_WRONG if chance > _LIKELY else MAY_BE_WRONG] if chance > _POSSIBLE and is_beaten else []
        if is_misplaced[row] and not reasons:
            rival, is_beaten = names[by_session.rival[row]], True
            reasons = ["its whole session sounds like another class"]
        reasons += faults + ["the only input of its class"] * bool(np.isnan(chance))
        place = places[row]
        kinds[place] = ["duplicate" if reason.startswith("duplicate") else reason for reason in reasons]
        suspects[place] = suspects[place]._replace(
            suggested=rival if is_beaten else "", probability=chance, reason="; ".join(reasons)
        )
        urgency[place] = np.fmax(chance, _FAULT if reasons else 0)

    predicted, predicted_by = np.full(len(rows), "", object), "Each clip was scored by the given model."
    if (own := _model_predictions(scorer, usable, workspace)) is None:
        is_tested = ~np.isnan(by_session.of_label)
        own = np.where(
            by_session.of_rival > by_session.of_label,
            names[by_session.rival],
            np.where(is_tested, usable.rows.label, ""),
        )
        predicted_by = f"Each clip was scored by a model that was trained without it, holding out {folds.held_out}."
        predicted_by += f" This is optimistic: {folds.caveat}." if folds.caveat else ""
    predicted[places] = own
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
    """Empty if the data names no sessions."""
    counts = Counter(label for label, session in set(zip(rows.label, rows.session, strict=True)) if label)
    return sorted(label for label, count in counts.items() if count == 1) if (rows.session != "").any() else []
