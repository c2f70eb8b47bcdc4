"""The events of a chunk, under a model that scores each of its steps."""

import math
from typing import TYPE_CHECKING, cast

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.audio.meter import SilenceFinder
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.system.embed import embed_steps
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import WARNINGS, Measure
from acoustic_plda.tasks.timeline import Event

if TYPE_CHECKING:
    from acoustic_plda.features.context import Context
    from acoustic_plda.models.event_tagger import EventTagger

_DOUBT_OF_NOVELTY = 4  # an event's probability is divided by this power of its novelty, where that is over 1
_MIN_DEAD_SECONDS = 0.5  # a shorter silence may be a pause within an event
_DEAD_LOG_ODDS = -10.0  # under any threshold


def core_and_margin(model: Model, window: float) -> tuple[float, float]:
    """The seconds of a chunk. Both are whole steps, so that every chunk has the same steps."""
    context = cast("Context", model.steps[-1])
    step, margin = context.step_seconds, max(context.widths[-1] * context.step_seconds, window)
    return step * (context.chunk_seconds // step), step * math.ceil(margin / step - 1e-6)


def _dead_steps(chunk: Chunk, bounds: Array) -> Array:
    """Mark the steps between these ``bounds`` that lie in digital silence, where a tagger could only guess."""
    finder = SilenceFinder(chunk.rate, _MIN_DEAD_SECONDS)
    centres = (bounds[:-1] + bounds[1:]) / 2 - chunk.start
    is_dead = np.zeros(len(centres), bool)
    for silence in finder.feed(chunk.samples) + finder.finish():
        is_dead |= (centres >= silence.start) & (centres < silence.end)
    return is_dead


def tagged_events(
    model: Model, tagger: "EventTagger", frames: ChunkFrames, *, window: float, hop: float
) -> list[Event]:
    """Unless they are 0, ``window`` replaces each class's smoothing, and ``hop`` the length of a step."""
    vectors, bounds = embed_steps(model, frames)
    if not len(vectors):
        return []
    step = cast("Context", model.steps[-1]).step_seconds
    stride, events = max(round(hop / step), 1), []
    log_odds = tagger.log_odds(vectors[::stride])
    is_dead = _dead_steps(frames.chunk, bounds)[::stride]
    log_odds[is_dead] = np.minimum(log_odds[is_dead], _DEAD_LOG_ODDS)
    for run in tagger.runs(log_odds, stride=stride, smoothing=window / step or None):
        if (name := model.classes[run.class_id]) != model.background:
            novelty = max(tagger.novelty(vectors[run.steps]), 1)
            start, end = bounds.take([run.steps.start, run.steps.stop], mode="clip").tolist()
            probability = tagger.probability(run) / novelty**_DOUBT_OF_NOVELTY
            events.append(Event(start, end, name, run.score, probability, WARNINGS[Measure.NOVEL] * (novelty > 1)))
    return events
