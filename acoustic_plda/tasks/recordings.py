"""What the tasks on long recordings share: their rows, and the embedding of spans."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from acoustic_plda.corpora.channels import id_on_channel
from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import ChunkFrames, rows_by_signal
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.data.steps import framing_front_end
from acoustic_plda.errors import UsageError
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.spans import Span, union
from acoustic_plda.system.embed import Embedded, embed
from acoustic_plda.system.model import Model

Regions: TypeAlias = Mapping[str, Sequence[Span]]  # a union for some of the ids


def front_end_for_recordings(model: Model, model_name: str) -> FrontEnd:
    """Give the step that makes a model's frames. Raises UsageError if the model takes no audio."""
    if front_end := framing_front_end(model.steps):
        return front_end
    raise UsageError(f"{model_name} takes {model.steps[0].name}, and cannot follow a recording; use a model of audio")


def embed_spans(model: Model, frames: ChunkFrames, spans: Sequence[Span]) -> tuple[list[Span], Embedded]:
    """Embed spans of a chunk. Returns those that could be embedded, and the result, which has a row for all."""
    segments = Manifest.of([""] * len(spans), start=[span.start for span in spans], end=[span.end for span in spans])
    embedded = embed(model, frames, segments)
    return list(itertools.compress(spans, embedded.rows.ok)), embedded


def whole_recordings(
    data: Dataset, model: Model, model_name: str, known_count: Callable[[str], int | None] = lambda _: None
) -> tuple[Dataset, dict[str, list[Span]]]:
    """Give data with one row for each file and channel; and by id, the segments of those that are listed only in part.

    ``known_count`` is as ``with_a_row_for_each_channel`` takes it.
    """
    front_end_for_recordings(model, model_name)
    if not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}, which have no times; give the recordings themselves")
    data = with_a_row_for_each_channel(data, model.steps, known_count)
    whole, segments = whole_files(data)
    return replace(data, rows=whole), segments


def _names_of_files(paths: Collection[str]) -> dict[str, str]:
    """Call each file by its own name, or, if several share that, by its path from the folder that holds them all."""
    namesakes = defaultdict(list)
    for path in paths:
        namesakes[os.path.basename(path)].append(path)
    names: dict[str, str] = {}
    for same_name in namesakes.values():
        folder = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in same_name])
        names |= {path: printable(os.path.relpath(path, folder)) for path in same_name}
    return names


def whole_files(data: Dataset) -> tuple[Manifest, dict[str, list[Span]]]:
    """Give a row for each file and channel that the data names; and by id, the segments of those listed in part."""
    rows = data.rows
    listed_ids = rows.id.tolist()
    starts = np.nan_to_num(rows.start).tolist()
    ends = np.nan_to_num(rows.end, nan=math.inf).tolist()
    firsts = []
    ids = []
    segments = {}
    rows_of_signal = rows_by_signal(rows)
    unnamed = {signal for signal, members in rows_of_signal.items() if len({listed_ids[row] for row in members}) > 1}
    name_of_file = _names_of_files({path for path, _ in unnamed})
    for (path, channel), members in rows_of_signal.items():
        name = listed_ids[members[0]]
        if (path, channel) in unnamed:  # its ids name the segments, and not the recording
            name = name_of_file[path]
            name = id_on_channel(name, channel) if channel >= 0 else name
        firsts.append(members[0])
        ids.append(name)
        is_whole = any(starts[row] == 0 and ends[row] == math.inf for row in members)
        if not (is_whole or data.is_annotated):
            segments[name] = union(Span(starts[row], ends[row]) for row in members)
    whole = Manifest.of(ids, path=rows.path[firsts], channel=rows.channel[firsts])
    whole.check_unique(data.source)
    return whole, segments
