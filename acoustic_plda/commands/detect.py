"""aplda detect: the events of a model's classes in long recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from acoustic_plda.commands.incremental.update import Method, open_ledger
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.label_files import LabelFiles, LabelFolders
from acoustic_plda.commands.timeline_outputs import TimelineOutput, is_timeline
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import UsageError, counted, warn
from acoustic_plda.ledger.listing import channel_counts, listed_entries, with_regions
from acoustic_plda.store.container import digest
from acoustic_plda.tasks import detect as task
from acoustic_plda.tasks.detect import Detector
from acoustic_plda.tasks.recordings import Regions, whole_recordings


@dataclass(frozen=True, kw_only=True)
class DetectArguments:
    """The command's arguments, under the names of its options."""

    data: Sequence[str]
    output: Path | None
    raven: Path | None = None
    audacity: Path | None = None
    split: str | None = None


def _method_of(detector: Detector, request: DetectArguments, segments: Regions) -> Method:
    model = detector.scorer.model
    fingerprint = detector.scorer.fingerprint
    decoder = detector.decoder
    settings = decoder.background, decoder.window, decoder.hop, detector.limits.usual, *detector.limits.by_class
    return Method(
        maker=digest(fingerprint, settings),
        model=fingerprint,
        raw_rate=audio_format_of(model.steps).raw_rate,
        former_maker=digest(fingerprint, settings, repr(segments), str(request.raven), str(request.audacity)),
        classes=model.classes,
    )


def detect(job: Job, detector: Detector, request: DetectArguments) -> Summary:
    """Find the events in the recordings that are due, and write them to the output and to other tools' files."""
    scorer = detector.scorer
    path = request.output
    summary = Summary()
    if job.incremental and path is None:
        raise UsageError("--incremental keeps one file up to date; give -o")
    with job.claim(path, [*request.data, scorer.name], is_timeline, writes_ledger=True):
        opened = job.open_data(
            request.data, labels="none", model=scorer.model, keeps_empty=True, allows_empty_folders=job.continues(path)
        )
        ledger = open_ledger(job, path)
        chosen = choose_split(opened, request.split, "test")
        data, segments = whole_recordings(chosen, scorer.model, scorer.name, channel_counts(ledger))
        listed = with_regions(listed_entries(data), analysed=segments, speech={})
        output = TimelineOutput(job, path, ledger, _method_of(detector, request, segments), listed, summary)
        folders = LabelFolders(request.raven, request.audacity, audio_format_of(scorer.model.steps).sample_rate / 2)
        label_files = LabelFiles(job, folders, output.table, ledger, path.parent if path else Path())

        output.update.follow_files(data.source)
        if folders:
            label_files.check_replaceable(listed)
        due = data.rows[output.update.due_rows(data, label_files.lacking_bands(listed))]
        timelines, warnings = task.detect(
            replace(detector, finds_bands=bool(request.raven)), due, segments, job.workers
        )
        fresh_events = {timeline.row.id[0]: timeline.events for timeline in output.take(timelines)}
        warn(warnings)
        if folders:
            label_files.synchronise(fresh_events)
        output.finish()
    n_events = summary.facts["events"]
    n_done = summary.inputs - summary.failed
    summary.lines.append(f"{path or 'stdout'}: {counted(n_events, 'events')} in {counted(n_done, 'recordings')}")
    summary.lines += output.table.describe_replaced()
    return summary
