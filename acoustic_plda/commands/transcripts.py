"""diarize --transcript: write each recording's transcript again, with its speakers."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import check_replaceable, is_as_written, write_own_file, writing
from acoustic_plda.corpora.annotated import annotation_files_in
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.recording_names import match_recordings
from acoustic_plda.corpora.recording_places import places_of
from acoustic_plda.errors import ApldaError, UsageError, counted, some
from acoustic_plda.store.transcripts import TRANSCRIPT_SUFFIXES, read_transcript, transcript_bytes
from acoustic_plda.tasks.attribute import with_speakers
from acoustic_plda.tasks.timeline import Timeline

log = logging.getLogger(__name__)


def _transcripts_of(rows: Manifest, source: Path) -> dict[str, Path]:
    """Find each recording's transcript, by its id. Of the several formats that Whisper writes, the fullest is taken."""
    places = places_of(rows)
    if not source.is_dir():
        if len(places) > 1:
            raise UsageError(f"{source} is one transcript, for {len(places)} recordings; give a folder of them")
        return dict.fromkeys(places, source)
    files: dict[str, Path] = {}
    for suffix in TRANSCRIPT_SUFFIXES:
        for file in annotation_files_in(source, [suffix]):
            files.setdefault(str(file.relative_to(source).with_suffix("")), file)
    matches = match_recordings(places.values(), files, source)
    if missing := [name for name, place in places.items() if place not in matches]:
        raise ApldaError(f"{source} has no transcript for {some(missing, 3)}; name each after its recording's stem")
    return {name: files[matches[place]] for name, place in places.items()}


def _targets(sources: dict[str, Path], rows: Manifest, output: Path | None, of_folder: bool) -> dict[str, Path | None]:
    """Choose where each recording's transcript is written. In a folder, each keeps its format."""
    is_file = output is None or output.suffix.lower() in TRANSCRIPT_SUFFIXES
    if is_file and len(sources) == 1:
        return dict.fromkeys(sources, output)
    if output is None or is_file or not (of_folder or output.is_dir()) or output.suffix.lower() in (".csv", ".rttm"):
        raise UsageError("with --transcript, give -o a .srt, .vtt or .json file; or for a folder of them, a folder")
    return {name: output / (place + sources[name].suffix.lower()) for name, place in places_of(rows).items()}


def write_transcripts(
    job: Job,
    rows: Manifest,
    source: Path,
    output: Path | None,
    work: Callable[[Manifest], Iterator[Timeline]],
    summary: Summary,
) -> None:
    sources = _transcripts_of(rows, source)
    targets = _targets(sources, rows, output, source.is_dir())
    for name, target in targets.items():  # so that a fault shows before the audio is heard
        read_transcript(sources[name])
        if target:
            check_replaceable(target, [sources[name]], is_as_written, job.force)
    for timeline in work(rows):
        name = timeline.row.id[0]
        summary.count(timeline.row)
        job.stop_if_strict(summary)
        if not timeline.row.ok[0]:
            continue
        target = targets[name]
        transcript = with_speakers(read_transcript(sources[name], seconds=timeline.seconds), timeline.spans)
        spoken = [segment for segment in transcript.segments if segment["text"].strip()]
        if n_without := sum(segment["speaker"] is None for segment in spoken):
            far = counted(n_without, "segments lie far from any speech, and have no speaker")
            log.warning(f"{sources[name]}: {far}; check that it is the transcript of {name}")
        content = transcript_bytes(transcript, (target or sources[name]).suffix.lower())
        if target:
            write_own_file(target, content, job.force)
        else:
            with writing(None) as stdout:
                stdout.write(content)
    summary.facts["output"] = output and str(output)
