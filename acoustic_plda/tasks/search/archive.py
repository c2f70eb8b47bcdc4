"""Search an archive: embed the examples and whatever the index lacks, and rank the windows."""

import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.corpora.annotated import UNNAMED_EVENT
from acoustic_plda.corpora.lists import REJECTED
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import Outcome, UsageError, some
from acoustic_plda.models.engine import Engine
from acoustic_plda.tasks.recordings import Regions, whole_recordings
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.search.embedding import Embedder, embed_examples, lengths_of
from acoustic_plda.tasks.search.index import indexed, remove_dead_entries
from acoustic_plda.tasks.search.ranking import (
    SHRINKAGE_OF_DESCRIPTORS,
    SHRINKAGE_OF_EMBEDDINGS,
    HitRow,
    best_hits,
    cut_to,
)

_HITS_PER_JUDGED = 2  # that one judged stretch may take out of the results


class Searched(NamedTuple):
    """The ``hits``, and then a row for each recording that failed; the ``recordings``; how many were ``embedded``.

    By id, ``regions`` has what was searched of the recordings that were listed in part, and there are their hashes.
    """

    hits: list[HitRow]
    recordings: Manifest
    n_embedded: int
    top_hz: float
    regions: Regions
    content_hashes: dict[str, str]
    examples: Manifest


def _examples(data: Dataset, *, are_like: bool) -> Manifest:
    """Take the rows that are examples. Of reviewed hits, those are either the accepted or the rejected ones."""
    if not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}; give the examples as clips or annotations")
    rows = data.rows[(data.rows.label == REJECTED) != are_like] if data.is_partly_heard else data.rows
    return rows[~(rows.end <= rows.start) & ((rows.label != "") | (not data.is_annotated))]


def _unjudged(hits: Sequence[HitRow], archive: Manifest, judged: Manifest) -> list[HitRow]:
    """Leave out the hits that somebody has already accepted or rejected, by the middle of either."""
    spans_by_file = defaultdict(list)
    for path, start, end in zip(judged.path, judged.start.tolist(), judged.end.tolist(), strict=True):
        spans_by_file[os.path.realpath(path)].append((start, end))
    path_of = dict(zip(archive.id, archive.path, strict=True))

    def is_judged(hit: HitRow) -> bool:
        return any(
            start <= (hit.start + hit.end) / 2 <= end or hit.start <= (start + end) / 2 <= hit.end
            for start, end in spans_by_file.get(os.path.realpath(path_of[hit.id]), ())
        )

    return [hit for hit in hits if not is_judged(hit)]


def search(
    data: Dataset,
    like: Sequence[Dataset],
    unlike: Sequence[Dataset],
    engine: Engine,
    *,
    top: int,
    encoder: str | None,
    scorer: Scorer | None,
    index: Path | None,
) -> Outcome[Searched]:
    """Find the stretches of the data that are most like the examples. Without an ``index``, a temporary one is made."""
    if encoder and scorer:
        raise UsageError("a model brings its own embedding; give an encoder or a model, and not both")
    if not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}, which have no times; give the recordings themselves")
    liked = Manifest.join([_examples(source, are_like=True) for source in like])
    reviewed = [source for source in like if source.is_partly_heard]
    rejected = [_examples(source, are_like=False) for source in unlike or reviewed]
    if not len(liked):
        raise UsageError(f"{like[0].source} has no example to search for; give clips, annotations or accepted hits")
    judged = Manifest.join([liked[:0], *(source.rows for source in (*like, *unlike) if source.is_partly_heard)])
    lengths = lengths_of(liked)
    embedder = Embedder.of(data.rows, liked, lengths, encoder=encoder, scorer=scorer)
    whole, regions = whole_recordings(data, embedder.model, "the model")
    archive = whole.rows
    vectors = embed_examples(embedder, liked, archive, engine)
    others = [example for rows in rejected if len(rows) for example in embed_examples(embedder, rows, archive, engine)]
    with tempfile.TemporaryDirectory(prefix="aplda-") as scratch:
        (rows, stored, files, n_embedded), warnings = indexed(embedder, archive, index or Path(scratch), engine)
        if index:
            remove_dead_entries(index, data.source, files)
        windows = {name: recording for name, (recording, _) in stored.items()}
        windows |= {name: cut_to(windows[name], regions[name], embedder.window) for name in windows.keys() & regions}
        hits = best_hits(
            windows,
            vectors,
            others,
            engine,
            window=embedder.window,
            example_seconds=lengths,
            top=top + _HITS_PER_JUDGED * len(judged),
            shrinkage=SHRINKAGE_OF_EMBEDDINGS if embedder.has_hidden_embedding else SHRINKAGE_OF_DESCRIPTORS,
        )
    if len(names := set(liked.label) - {""}) > 1:
        warnings.append(f"the examples are of the classes {some(sorted(names))}, and are searched for as one sound")
    label = min(names) if len(names) == 1 else UNNAMED_EVENT
    hits = [hit._replace(predicted=label) for hit in _unjudged(hits, rows, judged)[:top]]
    hits += [
        HitRow(name, math.nan, math.nan, math.nan, status)
        for name, status in zip(rows.id, rows.status, strict=True)
        if status != OK
    ]
    content_hashes = {name: found.content_hash for name, found in stored.items()}
    top_hz = embedder.front_end.sample_rate / 2
    return Outcome(Searched(hits, rows, n_embedded, top_hz, regions, content_hashes, liked), warnings)
