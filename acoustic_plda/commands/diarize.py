"""aplda diarize: who spoke when."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.commands.incremental.people import PeopleKeeper
from acoustic_plda.commands.incremental.update import Method, open_ledger
from acoustic_plda.commands.job import MAX_NAMED, Job, Summary
from acoustic_plda.commands.timeline_outputs import TimelineOutput, is_timeline
from acoustic_plda.commands.transcripts import write_transcripts
from acoustic_plda.commands.voice_samples import write_samples
from acoustic_plda.corpora.annotations import SUFFIXES
from acoustic_plda.corpora.annotations.annotation import NO_COLUMN
from acoustic_plda.corpora.folders import AUDIO_SUFFIXES
from acoustic_plda.corpora.layouts.kaldi import read_segments_file
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.recording_names import match_recordings
from acoustic_plda.corpora.recording_places import places_of
from acoustic_plda.corpora.timelines import read_timelines
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.data.steps import as_vectors, audio_format_of
from acoustic_plda.errors import ApldaError, UsageError, counted, some, warn
from acoustic_plda.features.networks.hub_files import VOICES
from acoustic_plda.ledger.listing import channel_counts, listed_entries, with_regions
from acoustic_plda.ledger.record import Ledger
from acoustic_plda.spans import Span, union
from acoustic_plda.store.container import digest, is_artifact
from acoustic_plda.tasks.diarisation import pipeline as task
from acoustic_plda.tasks.diarisation.embedding import EmbeddedWindows
from acoustic_plda.tasks.diarisation.naming import Roster
from acoustic_plda.tasks.diarisation.pipeline import Diariser
from acoustic_plda.tasks.recordings import whole_recordings
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Timeline
from acoustic_plda.tasks.turns import in_sequence
from acoustic_plda.training.choice import Choice
from acoustic_plda.training.encoders import untrained_model


@dataclass(frozen=True, kw_only=True)
class DiarizeArguments:
    """The command's arguments, under the names of its options."""

    data: Sequence[str]
    output: Path | None
    speech: Path | None = None
    segments: Path | None = None
    transcript: Path | None = None
    link: bool = False
    samples: Path | None = None
    split: str | None = None


def model_and_data(arguments: Sequence[str], segmenter: str | None) -> tuple[Scorer, list[str]]:
    """Split the arguments into a model and DATA. If the first is plainly DATA, the model is ``voices``."""
    first, *rest = arguments
    path = Path(first)
    is_model = path.is_file() and is_artifact(path)
    is_encoder = not is_model and (path.suffix.lower() == ".onnx" or (first == VOICES and not path.exists()))
    if (is_model or is_encoder) and not rest:
        raise UsageError(f"{first} is a model; give the recordings after it")
    is_data = not rest or path.is_dir() or path.suffix.lower() in (*AUDIO_SUFFIXES, *SUFFIXES, ".jsonl", ".json")
    if is_model or not (is_encoder or is_data):
        return Scorer.open(path, criteria=()).with_segmenter(segmenter), rest
    if not is_encoder and not path.exists():  # before anything is fetched
        raise ApldaError(f"{first} does not exist; check the path")
    encoder, data = (first, rest) if is_encoder else (VOICES, [first, *rest])
    return Scorer.of(untrained_model(Choice(encoder=encoder, segmenter=segmenter)), encoder), data


def _given_speech(source: Path, rows: Manifest) -> dict[str, list[Span]]:
    """Read each recording's regions of speech, by its id."""
    places = places_of(rows)
    timelines = read_timelines(source, places.values(), label_column=NO_COLUMN)
    matches = match_recordings(places.values(), timelines, source)
    if missing := [name for name, place in places.items() if place not in matches]:
        raise ApldaError(
            f"{source} has no speech for {some(missing, 3)}, but for {some(timelines, 3) or 'nothing'}; "
            "name each recording there by its stem"
        )
    spans = {name: timelines[matches[place]].spans for name, place in places.items()}
    return {name: union(span for span in of_recording if span.end > span.start) for name, of_recording in spans.items()}


def _windows_by_recording(
    job: Job, diariser: Diariser, data: Dataset, source: Path, summary: Summary
) -> dict[str, EmbeddedWindows]:
    """Make each recording's windows from outside vectors, at the times that a segments file gives them."""
    if data.is_audio:
        raise UsageError(f"--segments gives the times of vectors, and {data.source} is audio; for that, use --speech")
    segments = read_segments_file(source)
    scorer = diariser.scorer
    if data.numbered and len(data) == len(segments):
        data = replace(data, rows=replace(data.rows, id=np.array(list(segments), object)))
    if missing := [name for name in data.rows.id if name not in segments]:
        raise ApldaError(
            f"{source} has no line for the vectors {some(missing, 3)}; give the segments that they came from"
        )
    given = scorer.embed_all(data, job.workers, job.options)
    summary.count(given.failed)
    members: dict[str, list[tuple[Span, int]]] = {}
    for index, name in enumerate(given.rows.id):
        members.setdefault(segments[name].name, []).append((segments[name], index))
    windows = {}
    for recording, timed_rows in members.items():
        spans, indices = zip(*sorted(timed_rows), strict=True)
        windows[recording] = EmbeddedWindows(
            in_sequence(spans, limits=None), as_vectors(given.batch)[list(indices)], [""] * len(timed_rows)
        )
    return windows


class _Recordings(NamedTuple):
    """The ``data``, with a row for each recording. The others are by id, and have only the recordings that need them.

    A list may name only some ``segments`` of one. Its ``speech`` may be given, and its ``windows`` as outside vectors.
    """

    data: Dataset
    segments: dict[str, list[Span]]
    speech: dict[str, list[Span]]
    windows: dict[str, EmbeddedWindows]


def _open(job: Job, diariser: Diariser, request: DiarizeArguments, ledger: Ledger, summary: Summary) -> _Recordings:
    """Open the data as whole recordings, with any speech or vectors that were given for them."""
    scorer = diariser.scorer
    opened = job.open_data(
        request.data,
        labels="none",
        model=scorer.model,
        keeps_empty=True,
        allows_empty_folders=job.continues(request.output),
    )
    data = choose_split(opened, request.split, "test")
    segments: dict[str, list[Span]] = {}
    windows: dict[str, EmbeddedWindows] = {}
    if request.segments:
        windows = _windows_by_recording(job, diariser, data, request.segments, summary)
        data = Dataset(Manifest.of(list(windows)), data.source)
        speech = {name: union(window.owned[0] for window in given.windows) for name, given in windows.items()}
    elif not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}, which have no times; give audio, or --segments")
    else:
        data, segments = whole_recordings(data, scorer.model, scorer.name, channel_counts(ledger))
        speech = segments
    if request.speech:
        return _Recordings(data, {}, _given_speech(request.speech, data.rows), windows)
    return _Recordings(data, segments, speech, windows)


def diarize(job: Job, diariser: Diariser, request: DiarizeArguments) -> Summary:
    """Find who spoke when in the recordings that are due, and write the turns or the transcripts."""
    scorer = diariser.scorer
    path = request.output
    summary = Summary()
    if job.incremental and (path is None or request.segments or request.transcript):
        raise UsageError("--incremental keeps one table or RTTM up to date; give -o, and no --segments or --transcript")
    if request.samples and request.segments:
        raise UsageError("--samples needs the audio; leave out --segments")
    inputs = [*request.data, scorer.name, request.speech, request.segments, request.transcript]
    with job.claim(None if request.transcript else path, inputs, is_timeline, writes_ledger=True):
        ledger = open_ledger(job, path)
        recordings = _open(job, diariser, request, ledger, summary)
        run = _Run(job, diariser, request, recordings, summary)
        if request.transcript:
            run.write_transcripts(request.transcript)
        else:
            run.write_turns(ledger)
    _describe(run.talk, path, summary)
    return summary


class _Run:
    """One run of the command. ``talk`` gathers the talk times in each recording that it has done."""

    def __init__(
        self, job: Job, diariser: Diariser, request: DiarizeArguments, recordings: _Recordings, summary: Summary
    ) -> None:
        self._job = job
        self._diariser = diariser
        self._request = request
        self._recordings = recordings
        self._summary = summary
        self._scorer = diariser.scorer
        self._roster = Roster(diariser.scorer, links=request.link)
        self._places = places_of(recordings.data.rows) if request.samples else {}
        self.talk: dict[str, dict[str, dict[str, float]]] = {}

    def _timelines(self, rows: Manifest) -> Iterator[Timeline]:
        """Diarize these recordings, from their audio or from the vectors that were given for them."""
        _, _, speech, windows = self._recordings
        timelines, warnings = task.diarize(self._diariser, rows, speech, self._roster, self._job.workers, given=windows)
        yield from timelines
        warn(warnings)

    def _note(self, timeline: Timeline) -> Timeline:
        """Take a finished recording's talk times, and write its samples."""
        name = timeline.row.id[0]
        people = self._roster.people
        if timeline.row.ok[0]:
            self.talk[name] = _talk_times(timeline)
        if self._request.samples:
            voice_ids = people.voice_ids if people else None
            write_samples(self._job, timeline, self._scorer.model, self._request.samples, self._places[name], voice_ids)
        return timeline

    def write_transcripts(self, source: Path) -> None:
        def work(rows: Manifest) -> Iterator[Timeline]:
            return map(self._note, self._timelines(rows))

        write_transcripts(self._job, self._recordings.data.rows, source, self._request.output, work, self._summary)

    def _former_maker(self, model_fingerprint: str) -> str:
        links = ["link"] if self._request.link else []
        return digest(model_fingerprint, self._diariser.count, repr(self._recordings.speech), *links)

    def write_turns(self, ledger: Ledger) -> None:
        data, segments, speech, windows = self._recordings
        model = self._scorer.model
        method = Method(
            maker=digest(self._scorer.fingerprint, self._diariser.count, self._request.link),
            model=self._scorer.fingerprint,
            raw_rate=None if windows else audio_format_of(model.steps).raw_rate,
            former_maker=self._former_maker(self._scorer.fingerprint),
            classes=() if self._request.link else model.classes,  # linking names a person in the past too
        )
        listed = with_regions(listed_entries(data), analysed=segments, speech=speech)
        output = TimelineOutput(self._job, self._request.output, ledger, method, listed, self._summary)
        output.update.follow_files(data.source)
        due = data.rows[output.update.due_rows(data)]
        keeper = None
        if self._request.output and self._roster.people and self._job.incremental:
            keeper = PeopleKeeper(self._roster, self._scorer, ledger, output.table)
            # Enrolling leaves the embedding as it was, so the people of the model before that can be used too.
            former_makers = map(self._former_maker, [self._scorer.fingerprint, model.inputs.get("model", "")])
            keeper.restore(self._request.output, former_makers, is_new_model=ledger.history.maker != method.maker)
            is_redone = np.array([output.update.has_same_bytes(name) for name in due.id], bool)
            keeper.recall_turns(due.id[is_redone])
            due = due[np.argsort(~is_redone, kind="stable")]  # so that a voice has its label back before it is met anew
        for timeline in output.take(self._timelines(due), keeper.store if keeper else lambda: None):
            self._note(timeline)
        output.finish()
        self._summary.lines += output.table.describe_replaced()


def _talk_times(timeline: Timeline) -> dict[str, dict[str, float]]:
    """Give each speaker's seconds and turns, the most talkative first."""
    lengths = defaultdict(list)
    for turn in timeline.events:
        lengths[turn.predicted].append(turn.end - turn.start)
    by_time = sorted(lengths.items(), key=lambda item: -sum(item[1]))
    return {name: {"seconds": round(sum(seconds), 3), "turns": len(seconds)} for name, seconds in by_time}


def _describe(talk: dict[str, dict[str, dict[str, float]]], output: Path | None, summary: Summary) -> None:
    n_turns = int(sum(times["turns"] for speakers in talk.values() for times in speakers.values()))
    summary.facts |= {"speakers": {name: len(speakers) for name, speakers in talk.items()}, "talk": talk}
    summary.lines.insert(0, f"{output or 'stdout'}: {counted(n_turns, 'turns')} in {counted(len(talk), 'recordings')}")
    for name, speakers in list(talk.items())[:MAX_NAMED]:
        summary.lines.append(f"{name}: {counted(len(speakers), 'speakers')}")
        summary.lines += [
            f"  {speaker}: {times['seconds']:.0f} s in {counted(int(times['turns']), 'turns')}"
            for speaker, times in list(speakers.items())[:MAX_NAMED]
        ]
