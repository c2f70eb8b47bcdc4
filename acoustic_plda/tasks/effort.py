"""Put recordings and their reported events together, and say how much of each was analysed."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple

from acoustic_plda.audio.meter import Measurements, measure
from acoustic_plda.corpora.clock import Start, site_of, start_of_recording
from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.corpora.recording_names import match_recordings
from acoustic_plda.corpora.spellings import describe_respellings, respellings
from acoustic_plda.data.files import MISSING, is_being_written, signature
from acoustic_plda.errors import ApldaError, AudioError, Outcome, UsageError, counted, some
from acoustic_plda.ledger.contents import Contents, earlier_states
from acoustic_plda.ledger.lookup import Analysed
from acoustic_plda.ledger.moves import find_moves
from acoustic_plda.ledger.record import ROWS_LOST, Entry
from acoustic_plda.models.engine import Engine
from acoustic_plda.spans import Span, gaps, union, within
from acoustic_plda.tasks.reported_events import Report, ReportedEvent, Reports, check_within


class Recording(NamedTuple):
    """One file, which ``began`` at some time, perhaps in a zone, and lasts some ``seconds``, where those are known.

    Its ``analysed`` stretches were searched for every class but those that its model was ``blind_to``.
    """

    id: str
    site: str
    began: datetime | None
    seconds: float | None
    analysed: list[Span]
    events: list[ReportedEvent]
    blind_to: frozenset[str] = frozenset()
    began_by_metadata: datetime | None = None  # as ``Start.in_metadata``


class Audio(NamedTuple):
    """The files of DATA as ``paths`` by id, and for each of its ``folders``, what the ids within it start with."""

    paths: dict[str, str]
    folders: dict[str, str]

    @classmethod
    def of(cls, rows: Manifest, arguments: Sequence[str]) -> "Audio":
        first_ids: dict[str, str] = {}
        for name, path in zip(rows.id.tolist(), rows.path.tolist(), strict=True):
            first_ids.setdefault(path, name)
        folders = {
            os.path.abspath(argument): printable(os.path.normpath(argument)) + "/" if len(arguments) > 1 else ""
            for argument in arguments
            if os.path.isdir(argument)
        }
        return cls({name: path for path, name in first_ids.items()}, folders)


class Effort(NamedTuple):
    """The ``recordings`` that can be counted, and the status of each of the ``failures`` by its id."""

    recordings: list[Recording]
    failures: dict[str, str]

    @property
    def inputs(self) -> Manifest:
        ids = list(dict.fromkeys([*(recording.id for recording in self.recordings), *self.failures]))
        return Manifest.of(ids, status=[self.failures.get(name, OK) for name in ids])


@dataclass(slots=True)
class _Analysis:
    """All that is known of one file's analysis: an entry and a report for each of its channels or listed parts."""

    id: str
    entries: list[Entry] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)

    @property
    def file(self) -> Entry:
        """The entry that stands for the whole file."""
        return self.entries[0]._replace(spans_checksum=0)

    @property
    def has_events(self) -> bool:
        return any(report.events for report in self.reports)

    @property
    def failure(self) -> str:
        failures = [entry.status for entry in self.entries if entry.status not in (OK, ROWS_LOST)]
        return next(filter(None, [*failures, *(report.failure for report in self.reports)]), "")

    def analysed_spans(self, measured: Measurements | None) -> list[Span]:
        """Give what any of its parts has analysed, in a file that is as ``measured`` if an entry does not say."""
        spans = []
        for entry, report in zip(self.entries, self.reports, strict=True):
            usable = entry._replace(measurements=entry.measurements or measured).usable_spans()
            if report.heard is not None:
                spans += within(usable, union(report.heard))
            elif not report.failure:
                spans += usable
        return union(spans)


def _without_channel(name: str) -> str:
    return re.sub(r"#[A-Z]$", "", name)


def _analyses(reports: Reports, analysed: Analysed | None) -> dict[str, _Analysis]:
    """Group the reports and the ledger's entries by file, under the file's path or else its name."""
    ids = analysed.ids if analysed else {}
    analyses: dict[str, _Analysis] = {}
    for name in dict.fromkeys([*ids, *reports.by_name]):
        entry = (analysed and analysed.entry_named(name)) or Entry()
        report = reports.by_name.get(name) or Report(reports.source)
        if report.n_rows < entry.n_rows and entry.status == OK:
            entry = entry._replace(status=ROWS_LOST)
        file_id = _without_channel(ids.get(name, name))
        analysis = analyses.setdefault(entry.path or file_id, _Analysis(file_id))
        analysis.entries.append(entry)
        analysis.reports.append(report)
    return analyses


def _match(audio: Audio, analyses: Mapping[str, _Analysis], reports: Reports) -> dict[str, str]:
    """Give the key of the analysis that each id of the audio has, if its file is still as it was then.

    An analysis has its file's path as its key. If no ledger knows that, it has the name that the reports give it.
    """
    contents = Contents()
    files = {name: Entry(os.path.abspath(path), signature=signature(path)) for name, path in audio.paths.items()}

    def is_in_place(file: Entry) -> bool:
        known = analyses[file.path].entries[0]
        return MISSING in (known.signature, file.signature) or contents.are_same(known, file)

    # Most files lie where they were analysed.
    keys = {name: file.path for name, file in files.items() if file.path in analyses and is_in_place(file)}
    # Others have moved, and are known by their content.
    claimed = set(keys.values())
    unmatched = {name: file for name, file in files.items() if name not in keys}
    lost = {key: analysis.file for key, analysis in analyses.items() if key not in claimed}
    keys |= {name: key for key, name in find_moves(lost, unmatched, contents).items()}
    # Without a ledger there are only names: the very same, or else as another tool spells them.
    by_name_only = {key for key, known in lost.items() if known.signature == MISSING}
    keys |= {name: name for name in unmatched.keys() - keys.keys() if name in by_name_only}
    paths = {name: file.path for name, file in unmatched.items() if name not in keys}
    others = sorted(by_name_only - set(keys.values()))
    return keys | match_recordings(paths, others, reports.source, paths=paths, others_are_ids=reports.are_ours)


def _former_folders(audio: Audio, keys: Mapping[str, str]) -> dict[str, str]:
    """Give the real paths that the audio's folders have, and had when analysed, each with the start of its ids."""
    folders: dict[str, str] = {}
    for folder, prefix in audio.folders.items():
        inside = {name.removeprefix(prefix): key for name, key in keys.items() if name.startswith(prefix)}
        former = {key.removesuffix("/" + name) for name, key in inside.items() if key.endswith("/" + name)}
        has_moved = folder not in former
        folders |= dict.fromkeys(map(os.path.realpath, [folder, *former] if has_moved else [folder]), prefix)
    return folders


def _gone_from(audio: Audio, analyses: Mapping[str, _Analysis], keys: Mapping[str, str]) -> dict[str, str]:
    """Give an id to each analysed file that lay in one of the audio's folders and has been deleted, with its key."""
    folders = _former_folders(audio, keys)
    real_folder = cache(os.path.realpath)
    # A ledger that was made again has only the ids of deleted files. They count from the folder that the others do.
    has_same_ids = bool(keys) and all(analyses[key].id == name for name, key in keys.items())
    has_paths = any(analysis.entries[0].path for analysis in analyses.values())
    gone = {}
    for key in analyses.keys() - set(keys.values()):
        path = analyses[key].entries[0].path
        if not path and has_same_ids and has_paths:
            gone[key] = key
        elif path and not os.path.exists(path):
            real_path = os.path.join(real_folder(os.path.dirname(path)), os.path.basename(path))
            root = next((folder for folder in folders if real_path.startswith(os.path.join(folder, ""))), None)
            if root is not None:
                gone[folders[root] + printable(real_path.removeprefix(root).lstrip("/"))] = key
    return {name: key for name, key in gone.items() if name not in audio.paths}


class _Joiner:
    """Makes a Recording of each file. ``pattern`` says how the files' names give their times."""

    def __init__(self, reports: Reports, analysed: Analysed | None, pattern: str | None) -> None:
        self._reports = reports
        self._pattern = pattern
        self._ledger = analysed.ledger if analysed else None
        self._raw_rate = self._ledger.raw_rate if self._ledger else None
        classes = self._ledger.classes if self._ledger else {}
        all_classes = frozenset().union(*classes.values())
        self._blind_to = {model: all_classes.difference(names) for model, names in classes.items()}

    def _recording(self, name: str, path: str, seconds: float | None, known: Entry | None = None) -> Recording:
        """Describe a file of which nothing has been analysed. Its start is as the ledger has it, if it is ``known``."""
        if known and known.start and not self._pattern:
            start = Start(
                *(datetime.fromisoformat(text) if text else None for text in (known.start, known.start_in_metadata))
            )
        else:
            start = start_of_recording(path or name, self._pattern)
        site = printable(site_of(name, path, start.time))
        return Recording(name, site, start.time, seconds, [], [], began_by_metadata=start.in_metadata)

    def analysed(self, name: str, path: str, analysis: _Analysis, measured: Measurements | None = None) -> Recording:
        """Describe a file that has been analysed. Raises AudioError if it must be measured, and cannot be."""
        known = analysis.entries[0]
        measured = measured or known.measurements
        if measured is None and (os.path.exists(path) or not known.path or analysis.failure):
            measured = measure(path, raw_rate=self._raw_rate) if path else None
        for report in analysis.reports:
            check_within(report, name, measured.seconds if measured else math.inf, is_ours=self._reports.are_ours)
        is_in_place = known.path == os.path.abspath(path)
        return self._recording(name, path, measured and measured.seconds, known if is_in_place else None)._replace(
            analysed=analysis.analysed_spans(measured),
            events=[event for report in analysis.reports for event in report.events],
            blind_to=self._blind_to.get(known.model, frozenset()),
        )

    def unmatched(self, name: str, path: str, earlier: _Analysis | None) -> Recording:
        """Describe a file that no analysis is of as it now is. An ``earlier`` one was of the same path."""
        measured = measure(path, raw_rate=self._raw_rate)
        if earlier and earlier_states(path, measured, earlier.entries, self._raw_rate):  # it has only grown
            return self.analysed(name, path, earlier, measured)
        recording = self._recording(name, path, measured.seconds)
        was_searched = self._reports.cover_all and signature(path).modified_ns <= self._reports.written_ns
        if self._ledger is None and was_searched:
            return recording._replace(analysed=gaps(measured.silent_spans, 0, measured.seconds))
        return recording


def _locate(
    audio: Audio | None, analyses: Mapping[str, _Analysis], reports: Reports
) -> tuple[dict[str, str], dict[str, str]]:
    """Give the path of every id that is to be counted, and the key of the analysis of those that have one."""
    if audio is None:
        keys = {analysis.id: key for key, analysis in analyses.items()}
        return {name: analyses[key].entries[0].path for name, key in keys.items()}, keys
    keys = _match(audio, analyses, reports)
    gone = _gone_from(audio, analyses, keys)
    return audio.paths | {name: analyses[key].entries[0].path for name, key in gone.items()}, keys | gone


def _refuse_to_lose(strays: Sequence[_Analysis], source: str) -> None:
    """Refuse to leave out the events of audio whose folder has vanished, since it may be the one given."""
    vanished = [
        stray.id
        for stray in strays
        if (path := stray.entries[0].path)
        and path.endswith("/" + stray.id)
        and not os.path.isdir(path.removesuffix(stray.id))
    ]
    if vanished:
        raise ApldaError(
            f"{source} has events in {some(sorted(vanished), 3)}, whose folder is gone, so they may or may not be of "
            "DATA; leave DATA out, to count all that was analysed"
        )


def effort_of(
    reports: Reports,
    analysed: Analysed | None,
    audio: Audio | None,
    engine: Engine,
    *,
    pattern: str | None,
    class_names: Collection[str] = (),
    strict: bool = False,
) -> Outcome[Effort]:
    """Join the reports to the ``audio``, or without that, to all the recordings that were ``analysed``.

    A failure that an incremental run has already reported is only a warning, unless this is ``strict``. Events
    take the spelling that they have among the ``class_names``.
    """
    if audio is None and analysed is None:
        raise UsageError(f"{reports.source} has no ledger to say which audio it is about; give the recordings too")
    analyses = _analyses(reports, analysed)
    paths, keys = _locate(audio, analyses, reports)
    matched = {name: analyses[key] for name, key in keys.items()}
    used_keys = set(keys.values())
    unused = {key: analysis for key, analysis in analyses.items() if key not in used_keys}
    outdated = {name: unused.get(os.path.abspath(path)) for name, path in paths.items() if name not in matched}
    present_paths = {os.path.abspath(paths[name]) for name in outdated}
    stray_analyses = [found for key, found in unused.items() if key not in present_paths and found.has_events]
    strays = sorted(analysis.id for analysis in stray_analyses)
    if strays and not matched and not analysed:
        raise ApldaError(
            f"{reports.source} is about {some(strays, 3)}, which DATA lacks; give the recordings that were searched"
        )
    _refuse_to_lose(stray_analyses, reports.source)
    joiner = _Joiner(reports, analysed, pattern)

    def joined(name: str) -> Recording | AudioError:
        try:
            if name in matched:
                return joiner.analysed(name, paths[name], matched[name])
            return joiner.unmatched(name, paths[name], outdated[name])
        except AudioError as error:
            return error

    # Only a file that must be decoded is worth a worker.
    results = {name: joined(name) for name, analysis in matched.items() if analysis.entries[0].measurements}
    unmeasured = [name for name in paths if name not in results]
    results |= zip(unmeasured, engine.map(joined, unmeasured, "recordings"), strict=True)
    recordings = [result for name in paths if isinstance(result := results[name], Recording)]

    failures = {name: analysis.failure for name, analysis in matched.items() if analysis.failure}
    was_told = analysed is not None and analysed.ledger.is_incremental
    told_before = list(failures) if was_told and recordings and not strict else []
    for name, result in results.items():
        if isinstance(result, AudioError) and not (analysed and is_being_written(str(result), signature(paths[name]))):
            failures.setdefault(name, str(result))
    for name in told_before:
        del failures[name]
    warnings = _warnings(reports.source, strays, told_before, matched.values())
    model_classes = analysed.class_names if analysed else set()
    n_events = Counter(event.class_name for recording in recordings for event in recording.events)
    if new_names := respellings(n_events, {*model_classes, *class_names}):
        recordings = [_respelt(recording, new_names) for recording in recordings]
    return Outcome(Effort(recordings, failures), warnings + describe_respellings(new_names, reports.source))


def _respelt(recording: Recording, new_names: Mapping[str, str]) -> Recording:
    events = [
        event._replace(class_name=new_names.get(event.class_name, event.class_name)) for event in recording.events
    ]
    return recording._replace(events=events)


def _warnings(source: str, strays: list[str], failed: list[str], analyses: Iterable[_Analysis]) -> list[str]:
    warnings = []
    if strays:
        warnings.append(f"{source} has events in {some(strays, 3)}, which DATA lacks; they are left out")
    if failed:
        warnings.append(f"{counted(len(failed), 'recordings have failed')} in {source}: {some(failed, 3)}")
    if incomplete := sorted(
        found.id for found in analyses if any(entry.status == ROWS_LOST for entry in found.entries)
    ):
        warnings.append(
            f"{source} has lost rows of {some(incomplete, 3)}, whose minutes therefore count as not analysed; "
            "if you have removed those rows yourself, count a copy of the table"
        )
    return warnings
