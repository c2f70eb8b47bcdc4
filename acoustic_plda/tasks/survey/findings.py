"""Survey some audio: inspect it, sort it into sites, and group its sounds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import other_track_warnings
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import ApldaError, Outcome, UsageError, counted, some
from acoustic_plda.models.engine import Engine
from acoustic_plda.public import public
from acoustic_plda.spans import Span
from acoustic_plda.system.embed import stop_at_failure
from acoustic_plda.tasks.recordings import whole_files
from acoustic_plda.tasks.search.embedding import Embedder
from acoustic_plda.tasks.survey.grouping import MAX_GROUPS, Grouping, find_groups
from acoustic_plda.tasks.survey.inspection import Inspection, inspect_files
from acoustic_plda.tasks.survey.sites import Site, sites_of
from acoustic_plda.tasks.survey.windows import WINDOW_SECONDS, are_clips, embed_windows, for_grouping, sample_windows
from acoustic_plda.training.taggers import tagger_named


@public
class SurveyRow(NamedTuple):
    """A row of the table of survey. ``name`` is a tagger's guess at the group, or empty."""

    id: str
    start: float
    end: float
    group: int
    name: str


@dataclass(frozen=True, kw_only=True)
class Survey:
    """The result of a survey, which the page, the table and the terminal show."""

    inputs: Dataset  # the files or the segments that were given, each with its status
    sites: list[Site]
    windows: Manifest  # those that were grouped
    grouping: Grouping
    are_clips: bool  # whether each input is one sound, and not a long recording
    are_segments: bool  # whether a list names only parts of the files
    sampled_share: float

    @property
    def sentence(self) -> str:
        hours = sum(site.hours for site in self.sites)
        length = f"{hours:.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
        n_recordings = sum(len(site.recordings) for site in self.sites)
        recordings = counted(n_recordings, "clips" if self.are_clips and not self.are_segments else "recordings")
        groups = counted(len(self.grouping.groups), "groups")
        return f"{length} in {recordings} from {counted(len(self.sites), 'sites')}, with {groups} of sounds"

    @property
    def about_sampling(self) -> list[str]:
        """Say which part of the audio the groups come from, unless that is all of it."""
        sentences = []
        if self.are_segments:
            sentences.append("The groups come from the listed segments, and what was recorded is told of whole files.")
        if self.sampled_share < 1:
            percent = f"{100 * self.sampled_share:.2g}" if self.sampled_share < 0.1 else int(100 * self.sampled_share)
            sentences.append(
                f"The groups come from a random {percent}% of the audio, and so a rare sound may be missed."
            )
        return sentences

    @cached_property
    def faults(self) -> dict[str, list[str]]:
        """What was wrong at each site."""
        return {site.name: site.faults() for site in self.sites}

    @property
    def fault_lines(self) -> list[str]:
        return [f"{site}: {fault}" for site, of_site in self.faults.items() for fault in of_site]

    def table(self) -> list[SurveyRow]:
        """Give a row for each window, in the order of the files."""
        numbers = np.empty(len(self.windows), int)
        for number, group in enumerate(self.grouping.groups, 1):
            numbers[group.members] = number
        names = [self.grouping.groups[number - 1].name for number in numbers]
        columns = self.windows.id, self.windows.start.tolist(), self.windows.end.tolist(), numbers.tolist(), names
        return [SurveyRow(*cells) for cells in zip(*columns, strict=True)]


def _listed_stretches(data: Dataset) -> Manifest:
    """Give a row for each stretch that the data names, be it a whole file or a segment."""
    rows = data.rows
    starts = np.nan_to_num(rows.start).tolist()
    ends = np.nan_to_num(rows.end, nan=np.inf).tolist()
    first_rows: dict[object, int] = {}
    for row, stretch in enumerate(zip(rows.path, rows.channel.tolist(), starts, ends, strict=True)):
        first_rows.setdefault(stretch, row)
    rows = rows[np.array(list(first_rows.values()))]
    return replace(rows, id=np.array(rows.distinct_ids(), object))


def _placed_in_files(
    listed: Manifest, files: Manifest, inspections: Mapping[int, Inspection]
) -> tuple[Manifest, list[list[Span]]]:
    """Give each stretch its times and its status. Also returns the silences of the files of those that are ok."""
    row_of_file = {signal: row for row, signal in enumerate(zip(files.path, files.channel.tolist(), strict=True))}
    starts = np.nan_to_num(listed.start)
    ends = listed.end.copy()
    statuses = listed.status.copy()
    silences = []
    for row, signal in enumerate(zip(listed.path, listed.channel.tolist(), strict=True)):
        inspection = inspections.get(row_of_file[signal])
        if inspection is None:
            statuses[row] = files.status[row_of_file[signal]]
        elif starts[row] >= inspection.seconds:
            statuses[row] = f"outside the file: the segment starts after its end at {inspection.seconds:.2f} s"
        else:
            ends[row] = np.fmin(ends[row], inspection.seconds)
            silences.append(list(inspection.common_silences))
    return replace(listed, start=starts, end=ends, status=statuses), silences


def _file_warnings(files: Manifest, inspections: Mapping[int, Inspection], heard_rate: int) -> list[str]:
    warnings = other_track_warnings([files.path[row] for row, each in inspections.items() if each.has_other_tracks])
    rates = {min(inspection.rate, heard_rate) for inspection in inspections.values()}
    if len(rates) > 1:
        warnings.append(
            f"some files are sampled as low as {min(rates)} Hz, and their sounds may form groups of their own; "
            "survey them apart from the others"
        )
    return warnings


def survey(data: Dataset, engine: Engine, *, encoder: str | None, count: int | None, strict: bool) -> Outcome[Survey]:
    """Measure every recording, and sort a sample of the windows into groups. Their ``count`` may be given."""
    if count is not None and not 1 <= count <= MAX_GROUPS:
        raise UsageError(f"{count} groups were asked for; ask for 1 to {MAX_GROUPS}, which a page has room for")
    if not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}; give the recordings themselves")
    files, segments = whole_files(data)
    tagger = tagger_named(encoder) if encoder else None
    for_search = Embedder.of(files, files[:1], np.array([WINDOW_SECONDS]), encoder=encoder, scorer=None)

    # What was recorded is told of whole files, since a recorder's faults are theirs.
    listed = _listed_stretches(data) if segments else files
    files, inspections = inspect_files(files, engine)
    stretches, silences = _placed_in_files(listed, files, inspections)
    if strict:
        stop_at_failure(stretches)

    # The sounds are those of the listed stretches.
    usable = stretches[stretches.ok]
    as_clips = are_clips(usable)
    sample = sample_windows(usable, silences, as_clips=as_clips)
    embedder = for_grouping(for_search, as_clips=as_clips)
    windows, vectors = embed_windows(sample.windows, embedder, engine)
    if not len(windows):
        reason = f"{stretches.id[0]} is {stretches.status[0]}" if stretches.failed[0] else "check the recorder"
        raise ApldaError(f"{data.source} has no sound that can be read; {reason}")

    found = Survey(
        inputs=Dataset(replace(listed, status=stretches.status), data.source),
        sites=sites_of(files, inspections),
        windows=windows,
        grouping=find_groups(vectors, windows.path, count, tagger),
        are_clips=as_clips,
        are_segments=bool(segments),
        sampled_share=sample.share,
    )
    warnings = _file_warnings(files, inspections, embedder.front_end.sample_rate)
    if left_out := sorted(set(sample.windows.id) - set(windows.id)):
        warnings.append(
            f"{counted(len(left_out), 'inputs are')} too short or too faint to be grouped: {some(left_out, 3)}"
        )
    return Outcome(found, warnings)
