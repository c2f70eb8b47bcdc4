"""Give a pretrained tagger probabilities, from verdicts on a random sample of its events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.channels import parse_channels
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import DataError, Outcome, some
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.system.edits import Edit, EditKind, edits_of, with_edits
from acoustic_plda.system.embed import Options
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.decoders.sources import SourceDecoder
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.verdicts import Hit, read_hits

MIN_VERDICTS = 10  # of a class
_REMEDY = "judge a sample from 'aplda review EVENTS --sample N', and give the list that it saves"


class CalibratedTagger(NamedTuple):
    """The ``model``, the windows that were its ``inputs``, and the ``n_verdicts`` of each class that was calibrated."""

    model: Model
    inputs: Manifest
    n_verdicts: dict[str, int]


def _drawn_hits(lists: Sequence[Path], scorer: Scorer) -> list[Hit]:
    """Read the verdicts that were drawn at random. Of two on one event, the later holds."""
    if others := [path for path in lists if not path.is_file()]:
        raise DataError(f"{scorer.name} is calibrated by verdicts, and {others[0]} is no list of them; {_REMEDY}")
    hits = [hit for path in lists for hit in read_hits(path) if hit.verdict and hit.drawn_from]
    if not hits:
        raise DataError(f"{some(lists)} has no verdict on an event that was drawn at random; {_REMEDY}")
    if unknown := sorted({hit.detected_as for hit in hits}.difference(scorer.model.classes)):
        raise DataError(f"{some(lists)} is about {some(unknown, 3)}, and {scorer.name} has no such class; {_REMEDY}")
    return list({(hit.path, hit.channel, hit.start, hit.detected_as): hit for hit in hits}.values())


def _windows_of(hits: Sequence[Hit], decoder: SourceDecoder) -> Manifest:
    """Give the windows that made each event. Their ``session`` is the event's place among the hits."""
    parts = []
    for place, hit in enumerate(hits):
        centres = decoder.hop * np.arange(np.ceil(hit.start / decoder.hop), hit.end / decoder.hop)
        starts = np.maximum((centres if len(centres) else np.array([hit.start])) - decoder.window / 2, 0)
        channels = parse_channels([hit.channel] * len(starts), counts_from_one=False)
        windows = Manifest.of(
            [Path(hit.path).name] * len(starts),
            path=[hit.path] * len(starts),
            session=[str(place)] * len(starts),
            start=starts,
            end=starts + decoder.window,
        )
        parts.append(windows if channels is None else replace(windows, channel=channels))
    return Manifest.join(parts)


def _mean_scores(scores: Array, places: Array, class_ids: Array) -> Array:
    """Give each event's mean score for its own class, or NaN if none of its windows could be heard."""
    totals = np.bincount(places, scores[np.arange(len(places)), class_ids[places]], len(class_ids))
    counts = np.bincount(places, minlength=len(class_ids))
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def calibrate_tagger(
    scorer: Scorer, lists: Sequence[Path], engine: Engine, options: Options
) -> Outcome[CalibratedTagger]:
    """Score the judged events again, and fit each class that has enough verdicts. Others stay as they were."""
    model = scorer.model
    tagger = cast(PretrainedTagger, model.classifier)
    hits = _drawn_hits(lists, scorer)
    class_ids = np.array([model.classes.index(hit.detected_as) for hit in hits])
    is_right = np.array([hit.confirms(hit.detected_as) for hit in hits])
    windows = _windows_of(hits, SourceDecoder.of(scorer, "", None, None))
    given = scorer.embed_all(Dataset(windows, some(lists)), engine, options)
    scores = _mean_scores(tagger.score(cast(Array, given.batch)), given.rows.session.astype(int), class_ids)

    is_heard = ~np.isnan(scores)
    counts = Counter(class_ids[is_heard].tolist())
    n_verdicts = {}
    too_few = []
    for class_id, count in counts.most_common():
        if count < MIN_VERDICTS:
            too_few.append(f"{model.classes[class_id]} ({count})")
            continue
        chosen = is_heard & (class_ids == class_id)
        tagger = tagger.with_verdicts(class_id, scores[chosen], is_right[chosen])
        n_verdicts[model.classes[class_id]] = count
    shortage = f"there are too few verdicts on {some(too_few, 3)}, since probabilities need {MIN_VERDICTS} in a class"
    if not n_verdicts:
        raise DataError(f"{shortage}; judge a larger sample, or one of fewer classes from 'aplda detect --only'")
    model = with_edits(model, edits_of(model) | {Edit(EditKind.JUDGED, name) for name in n_verdicts})
    model = replace(model, classifier=tagger, inputs=model.inputs | {"model": scorer.fingerprint})
    warnings = [*given.warnings, shortage] if too_few else given.warnings
    return Outcome(CalibratedTagger(model, given.inputs, n_verdicts), warnings)
