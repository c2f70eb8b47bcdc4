"""Turn annotated recordings into the examples of the head for events: a vector and targets for each short step."""

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.label_sets import label_of
from acoustic_plda.corpora.manifest import Manifest, labels_in
from acoustic_plda.data.audio import ChunkFrames, rows_by_signal
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.recordings import MARGIN_SECONDS
from acoustic_plda.errors import DataError, some
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.multi_scale import MIN_POOLED_SECONDS, MultiScaleFeatures, floor_of
from acoustic_plda.features.pooled import Pooled
from acoustic_plda.features.quality import NARROW_HZ, QUALITY, UNMEASURED, ClipCounter
from acoustic_plda.models.engine import Engine
from acoustic_plda.spans import Span, gaps
from acoustic_plda.store import records
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import Writer, read_container
from acoustic_plda.system.embed import embed_steps
from acoustic_plda.system.heads.events import StepExamples
from acoustic_plda.system.heads.head import Head
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import stored_types
from acoustic_plda.training.encoders import encoder_chain
from acoustic_plda.training.excerpts import UNANNOTATED, Excerpt, mixture, read_excerpts
from acoustic_plda.training.folds import Folds, folds_for_thresholds
from acoustic_plda.training.front_end import front_end_for_events
from acoustic_plda.training.stages import Stages
from acoustic_plda.training.weak_negatives import EmbeddedExcerpt, with_weak_negatives

log = logging.getLogger(__name__)

# These were chosen on held-out training recordings of birdsong, and of ESC-10's sounds over real scenes.
_BRIEF_QUANTILE = 0.25  # of the briefest class's durations
_STEPS_PER_BRIEF_EVENT = 12
_MAX_STEP_SECONDS = 0.1
_SCALE_RATIO = 3  # of one time scale to the next
_MAX_SCALES = 7
_TEXTURE_SECONDS = 0.5  # a longer event has a texture, which pooled statistics describe
_POOLED_SHARE = 1 / 3  # of the longest class's usual event, over which they are taken
_MAX_POOLED_SECONDS = 2.0
_QUIET_SHARE = 0.3  # of the steps, which are background even where nobody has listened
_MIXTURE_STRIDE = 3  # neighbouring steps are nearly alike, so a mixture gives only some
_MIN_MIXED_STEPS = 2**14  # a little audio gets more mixtures
_MAX_MIXTURES = 24

_POINT_SECONDS = 0.1  # of a mark without a length
_MAX_EVENT_SECONDS = 1e4  # of a mark without an end
_OVERLAP_BY_A_SLIP = 0.25  # the share of an event that a slip of the mouse may lay over another
# Of the recordings that are learned from. Mixtures come on top.
_MAX_SAMPLES = 2**26
_MAX_STEPS = 2**16
_MAX_UNJUDGED_EXCERPTS = 20
_EXCERPTS_FOR_CEILING = 40


def _events_by_recording(data: Dataset, background: str) -> tuple[Manifest, list[list[Span]]]:
    """Give a row for each recording, and its events. Marks of the background are none.

    Where only the listed stretches were heard, all between them is UNANNOTATED.
    """
    first_rows = []
    events = []
    for members in rows_by_signal(data.rows).values():
        marks = data.rows[np.array(members)]
        starts = np.nan_to_num(marks.start).tolist()
        ends = np.nan_to_num(marks.end, nan=math.inf).tolist()
        spans = [
            Span(start, end, name)
            for start, end, label in zip(starts, ends, marks.label, strict=True)
            for name in labels_in(label) or [UNANNOTATED]
        ]
        unheard = gaps(spans, 0, math.inf) if data.is_partly_heard else []
        first_rows.append(members[0])
        events.append([span for span in spans if not background or span.name != background] + unheard)
    return data.rows[np.array(first_rows)], events


def classes_overlap(data: Dataset, background: str) -> bool:
    """Tell whether two classes ever sound together, by more than a slip of the mouse."""
    _, events_by_recording = _events_by_recording(data, background)
    for events in events_by_recording:
        sounding: list[Span] = []
        for event in sorted(span for span in events if span.name != UNANNOTATED):
            sounding = [earlier for earlier in sounding if earlier.end > event.start]
            for earlier in sounding:
                shared = min(earlier.end, event.end) - event.start
                shorter = min(earlier.end - earlier.start, event.end - event.start)
                if earlier.name != event.name and shared > _OVERLAP_BY_A_SLIP * shorter:
                    return True
            sounding.append(event)
    return False


def _durations_by_class(events: Sequence[list[Span]]) -> dict[str, Array]:
    """Give the seconds of each class's events. Marks without a length count only if a class has no others."""
    durations: dict[str, list[float]] = defaultdict(list)
    for start, end, name in itertools.chain(*events):
        if name != UNANNOTATED:
            durations[name].append(min(end - start, _MAX_EVENT_SECONDS))
    return {
        name: np.array([seconds for seconds in listed if seconds > 0] or [_POINT_SECONDS])
        for name, listed in durations.items()
    }


def _with_length(event: Span) -> Span:
    is_point = event.name != UNANNOTATED and event.end <= event.start
    return event._replace(end=event.start + _POINT_SECONDS) if is_point else event


def _chain_for(data: Dataset, config: Config, durations: Mapping[str, Array]) -> tuple[FrontEnd, MultiScaleFeatures]:
    """Choose the frames, the steps and the time scales that suit events of these durations."""
    brief = min(np.quantile(seconds, _BRIEF_QUANTILE) for seconds in durations.values())
    long = max(np.median(seconds) for seconds in durations.values())
    no_rows = Manifest.of([])  # only the network is wanted, and not a front end that suits the audio
    encoder = encoder_chain(config, no_rows).encoder if config.encoder.source else None
    encoder_rate = encoder.network.sample_rate if encoder else 0
    front_end = front_end_for_events(config, data.rows[data.rows.label != ""], brief, encoder_rate)
    if encoder:  # it shares the front end, and keeps the pauses, which here are what lies between events
        middle_layer = encoder.layers[len(encoder.layers) // 2 :][:1]
        layers = encoder.layers if config.encoder.layers else middle_layer
        encoder = replace(encoder, bands=front_end.bands, rate=front_end.sample_rate, max_pause=None, layers=layers)

    frames_per_second = front_end.bands.frames_per_second
    step_seconds = min(brief / _STEPS_PER_BRIEF_EVENT, _MAX_STEP_SECONDS)
    stride = max(round(step_seconds * frames_per_second), 1)
    widest = max(min(3 * long, MARGIN_SECONDS) * frames_per_second / stride, _SCALE_RATIO**2)  # in steps
    n_scales = min(1 + round(math.log(widest, _SCALE_RATIO)), _MAX_SCALES)
    odd_widths = tuple(int(width) // 2 * 2 + 1 for width in np.geomspace(1, widest, n_scales))
    has_texture = long > _TEXTURE_SECONDS  # such as a rattle or a drone, which pooled statistics describe
    return front_end, MultiScaleFeatures(
        bands=front_end.bands,
        stride=stride,
        widths=odd_widths,
        # Each band's background level is measured in the audio itself. A clip of under four events' length may be all
        # event, and there that level gets a ceiling, which ``_with_ceiling`` has yet to learn.
        ceiling=np.full(front_end.n_bands, np.inf, np.float32),
        fillable_seconds=float(4 * long),
        pooled=Pooled(front_end.coefficients, front_end.n_bands, binaural=False) if has_texture else None,
        encoder=encoder,
        pooled_seconds=float(np.clip(_POOLED_SHARE * long, MIN_POOLED_SECONDS, _MAX_POOLED_SECONDS)),
    )


def _frames_of(model: Model, excerpt: Excerpt) -> ChunkFrames:
    rate = cast(FrontEnd, model.steps[0]).sample_rate
    whole = Span(0, len(excerpt.samples) / rate)
    return ChunkFrames(model.steps, Chunk(excerpt.samples[None], rate, 0.0, whole))


def _embedded(model: Model, excerpt: Excerpt) -> EmbeddedExcerpt:
    vectors, bounds, _ = embed_steps(model, _frames_of(model, excerpt))
    return EmbeddedExcerpt(excerpt, vectors.astype(np.float16), bounds)


def _with_ceiling(model: Model, excerpts: Sequence[Excerpt]) -> Model:
    """Learn how loud the background usually gets between events, for clips that one event fills."""
    front_end, features = cast(tuple[FrontEnd, MultiScaleFeatures], model.steps)
    floors = []
    for excerpt in excerpts[subsample(len(excerpts), _EXCERPTS_FOR_CEILING)]:
        frames = _frames_of(model, excerpt)
        events = [event for event in excerpt.events if event.name != UNANNOTATED]
        between = [frames.cepstra[frames.frames_in(gap)] for gap in gaps(events, 0, frames.chunk.whole.end)]
        if sum(map(len, between)):
            floors.append(floor_of(np.log(front_end.bands.power(np.vstack(between)))))
    if not floors:
        return model
    ceiling = np.quantile(floors, 0.75, axis=0).astype(np.float32)
    return replace(model, steps=(front_end, replace(features, ceiling=ceiling)))


class _Steps(NamedTuple):
    """The steps of one excerpt. ``events`` has the class, the first step and the step after the last of each."""

    vectors: Array
    targets: Array
    is_annotated: Array
    events: list[tuple[int, int, int]]
    quality: Array


def _steps_of(model: Model, excerpt: Excerpt) -> _Steps:
    """Embed an excerpt, and mark the classes that sound in each of its steps."""
    vectors, bounds, embedded = embed_steps(model, _frames_of(model, excerpt))
    middles = (bounds[1:] + bounds[:-1]) / 2
    targets = np.zeros((len(vectors), len(model.classes)), bool)
    is_annotated = np.ones(len(vectors), bool)
    events = []
    for event in excerpt.events if len(vectors) else ():
        first, stop = np.searchsorted(middles, event[:2]).tolist()
        if event.name == UNANNOTATED:
            is_annotated[first:stop] = False
            continue
        class_id = model.classes.index(event.name)
        first = min(first, len(vectors) - 1)
        stop = max(stop, first + 1)  # even the briefest event has a step
        targets[first:stop, class_id] = True
        events.append((class_id, first, stop))
    if not is_annotated.all():  # where nothing rises from the floor, nobody needs to have listened
        levels = vectors[:, : cast(FrontEnd, model.steps[0]).n_bands].mean(axis=1)
        is_annotated |= levels < np.quantile(levels, _QUIET_SHARE)
    is_annotated |= targets.any(axis=1)
    if model.background:
        targets[:, model.classes.index(model.background)] = ~targets.any(axis=1)
    return _Steps(vectors.astype(np.float16), targets, is_annotated, events, embedded.rows.quality)


def _folds_of(rows: Manifest, n_folds: int) -> Folds:
    """Divide excerpts into folds. Even if no class comes twice, there must be several, for each gives a perceptron."""
    folds = folds_for_thresholds(rows, n_folds)
    if folds.testable.sum() < 2:
        folds = folds_for_thresholds(replace(rows, label=np.full(len(rows), "", object)), n_folds)
    are_recordings = folds.held_out == "files" or (folds.held_out == "sessions" and (rows.session == rows.id).all())
    if are_recordings:
        return folds._replace(held_out="recordings", caveat=folds.caveat if folds.held_out == "sessions" else "")
    return folds._replace(held_out="excerpts") if folds.held_out == "segments" else folds


def _rows_of(recordings: Manifest, recording_of_excerpt: Array, starts: Array, labels: Sequence[str]) -> Manifest:
    """Make a row for each excerpt, with the session and the fold of its recording."""
    rows = recordings[recording_of_excerpt]
    return replace(rows, start=starts, end=np.full(len(rows), np.nan), label=np.array(labels, object))


def _read(head: Head[Any, Any], data: Dataset, engine: Engine) -> tuple[Model, list[Excerpt], Manifest]:
    """Give the chain with its classes, the excerpts to learn from, and the recordings with their statuses."""
    recordings, events = _events_by_recording(data, head.background)
    durations = _durations_by_class(events)
    if not durations:
        raise DataError(f"{data.source} has no labelled event; mark some, or accept some hits")
    events = [list(map(_with_length, of_recording)) for of_recording in events]
    front_end, features = _chain_for(data, head.config, durations)

    # Excerpts are short enough for each fold to have two, and long enough for the second time scale.
    last_ends = (max((end for _, end, name in marks if name and end < math.inf), default=0) for marks in events)
    share_of_audio = sum(last_ends) / (2 * head.config.validation.folds)
    seconds = min(features.chunk_seconds, max(share_of_audio, 4 * features.widths[1] * features.step_seconds))
    max_seconds = min(_MAX_SAMPLES / front_end.sample_rate, _MAX_STEPS * features.step_seconds)
    excerpts, recordings = read_excerpts(
        recordings,
        events,
        front_end.audio_format,
        engine,
        seconds=seconds,
        max_seconds=max_seconds,
        max_unannotated=_MAX_UNJUDGED_EXCERPTS if data.is_partly_heard else 0,
    )
    excerpts = [excerpt for excerpt in excerpts if len(excerpt.samples) >= front_end.window]
    if sum(bool(excerpt.class_names) for excerpt in excerpts) < 2:
        raise DataError(
            f"{data.source} has too few events in audio that can be read; annotate more, or try 'aplda search'"
        )

    names = set().union(*(excerpt.class_names for excerpt in excerpts))
    if lost := sorted(durations.keys() - names):
        log.warning(f"no event of {some(lost)} can be used, so the model will not know them")
    reach = features.widths[-1] * features.step_seconds
    log.info(f"time scales: steps of {1000 * features.step_seconds:.3g} ms, with up to {reach:.2g} s around each")
    classes = tuple(sorted(names | {head.background} - {""}))
    model = Model((front_end, features), {}, classes=classes, background=head.background)
    if data.is_partly_heard:
        usual_steps = {name: np.median(seconds) / features.step_seconds for name, seconds in durations.items()}
        embedded = engine.local.map(lambda excerpt: _embedded(model, excerpt), excerpts, "unjudged audio")
        excerpts = with_weak_negatives([item for item in embedded if len(item.vectors)], usual_steps)
    return _with_ceiling(model, excerpts), excerpts, recordings


def _embed_with_mixtures(
    head: Head[Any, Any], model: Model, excerpts: Sequence[Excerpt], folds: Array, engine: Engine
) -> Iterator[tuple[int, _Steps]]:
    """Give the steps of every excerpt and then those of its mixtures, each with the excerpt's index.

    A mixture takes its events from its own fold, so that nothing held out is trained on.
    """
    front_end, features = cast(tuple[FrontEnd, MultiScaleFeatures], model.steps)
    n_steps = sum(len(excerpt.samples) for excerpt in excerpts) / front_end.sample_rate / features.step_seconds
    n_mixtures = head.config.events.mixtures
    if n_mixtures:
        n_mixtures = max(n_mixtures, min(round(_MIN_MIXED_STEPS / n_steps), _MAX_MIXTURES))
    excerpts_by_fold = {fold: list(itertools.compress(excerpts, folds == fold)) for fold in set(folds.tolist())}
    unmeasured = replace(model, steps=(replace(front_end, measured=False), features))

    def embed_copy(task: tuple[int, int]) -> tuple[int, _Steps]:
        copy, index = task
        if copy == 0:
            steps = _steps_of(model, excerpts[index])
            return index, steps._replace(quality=_quality_of(excerpts[index], steps.quality, front_end.sample_rate))
        sources = excerpts_by_fold[folds[index]]
        seed = (head.config.seed, copy, index)
        mixed = mixture(excerpts[index], sources, front_end.sample_rate, seed, may_overlap=head.is_multi_label)
        steps = _steps_of(unmeasured, mixed)
        kept = slice(None, None, _MIXTURE_STRIDE)
        return index, _Steps(steps.vectors[kept].copy(), steps.targets[kept], steps.is_annotated[kept], [], UNMEASURED)

    return engine.map(embed_copy, list(itertools.product(range(1 + n_mixtures), range(len(excerpts)))), "mixtures")


def _quality_of(excerpt: Excerpt, measured: Array, rate: int) -> Array:
    """Keep the measures that say the same of a whole excerpt and of one event: its clipping, and a telephone's band.

    A pure tone spends much time near its peak, so an excerpt counts as clipped as its usual event does alone.
    """
    quality = np.full(1, UNMEASURED, QUALITY)
    quality["bandwidth_hz"] = np.minimum(measured["bandwidth_hz"], 1.1 * NARROW_HZ)
    events = [event for event in excerpt.events if event.name != UNANNOTATED]
    signals = [excerpt.samples[None, round(event.start * rate) : round(event.end * rate)] for event in events]
    shares = [ClipCounter.share_of(signal) for signal in signals if signal.size]
    quality["clipped"] = np.maximum(measured["clipped"], np.median(shares) if shares else 0)
    return quality


def _write_steps(path: Path, head: Head[Any, Any], data: Dataset, engine: Engine) -> None:
    """Save all the steps as they are made, since those of hours of audio would fill the memory."""
    model, excerpts, recordings = _read(head, data, engine)
    labels = [label_of(excerpt.class_names) for excerpt in excerpts]
    arrays = {
        "recording_of_excerpt": np.array([excerpt.recording for excerpt in excerpts]),
        "starts": np.array([excerpt.start for excerpt in excerpts]),
    }
    rows = _rows_of(recordings, arrays["recording_of_excerpt"], arrays["starts"], labels)
    folds = _folds_of(rows, head.config.validation.folds)
    parts: list[tuple[int, _Steps]] = []

    def vectors() -> Iterator[Array]:
        for index, steps in _embed_with_mixtures(head, model, excerpts, folds.of_row, engine):
            parts.append((index, steps._replace(vectors=np.empty(0))))
            if len(steps.targets):
                yield steps.vectors

    with replacing(path, sync=False) as file:
        writer = Writer(file)
        writer.add("data", vectors())
        n_steps = np.array([len(steps.targets) for _, steps in parts])
        recorded = [steps for _, steps in parts[: len(excerpts)]]
        events = [
            (class_id, offset + first, offset + stop)
            for offset, steps in zip(np.cumsum(n_steps) - n_steps, recorded, strict=False)
            for class_id, first, stop in steps.events
        ]
        quality = np.concatenate([steps.quality for steps in recorded])
        arrays |= {name: np.ascontiguousarray(quality[name]) for name in QUALITY.names or ()}
        arrays["targets"] = np.vstack([steps.targets for _, steps in parts]).view(np.uint8)
        arrays["is_annotated"] = np.concatenate([steps.is_annotated for _, steps in parts]).view(np.uint8)
        arrays["excerpt_of_step"] = np.repeat([index for index, _ in parts], n_steps)
        arrays["events"] = np.array(sorted(events))
        content = {"labels": labels, "statuses": recordings.status.tolist()}
        content |= {"n_recorded": int(n_steps[: len(excerpts)].sum())}
        content |= {"model": records.encode(model, stored_types(), arrays)}
        writer.finish("checkpoint", content, arrays)


def _load_steps(path: Path, head: Head[Any, Any], data: Dataset) -> tuple[StepExamples, Manifest]:
    """Read what ``_write_steps`` has saved. The vectors stay on the disk."""
    container = read_container(path)
    content = container.content
    arrays = container.arrays
    model = records.decode(content["model"], stored_types(), arrays)
    recordings = _events_by_recording(data, head.background)[0]
    recordings = replace(recordings, status=np.array(content["statuses"], object))
    rows = _rows_of(recordings, arrays["recording_of_excerpt"], arrays["starts"], content["labels"])
    quality = np.rec.fromarrays([arrays[name] for name in QUALITY.names or ()], QUALITY)
    examples = StepExamples(
        steps=model.steps,
        rows=replace(rows, quality=quality),
        classes=model.classes,
        vectors=arrays["data"],
        targets=arrays["targets"].view(bool),
        row_of_example=arrays["excerpt_of_step"],
        n_recorded=content["n_recorded"],
        is_annotated=arrays["is_annotated"].view(bool),
        events=arrays["events"],
        max_reach=MARGIN_SECONDS / 2 / model.steps[-1].step_seconds,
    )
    return examples, recordings


def step_examples(head: Head[Any, Any], stages: Stages, data: Dataset) -> tuple[StepExamples, Folds, Manifest]:
    """Give the examples, the folds of their excerpts, and the recordings with their statuses."""

    def make(path: Path) -> tuple[StepExamples, Manifest]:
        _write_steps(path, head, data, stages.workspace.workers)
        return _load_steps(path, head, data)

    examples, recordings = stages.workspace.extracted(
        "steps",
        key=(data.fingerprint, head.config.model_dump(mode="json"), repr(head)),
        make=make,
        load=lambda path: _load_steps(path, head, data),
        count=lambda loaded: len(loaded[0].vectors),
    )
    return examples, _folds_of(examples.rows, head.config.validation.folds), recordings
