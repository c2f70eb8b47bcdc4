"""Survey some audio: scan it, sort it into sites, and group its sounds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import subsample
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import ApldaError, Outcome, UsageError, counted
from acoustic_plda.models.engine import Engine
from acoustic_plda.public import public
from acoustic_plda.system.embed import stop_at_failure
from acoustic_plda.tasks.recordings import whole_files
from acoustic_plda.tasks.survey.grouping import MAX_GROUPS, Grouping, find_groups
from acoustic_plda.tasks.survey.scanning import MAX_WINDOWS, Scanner
from acoustic_plda.tasks.survey.sites import Site, sites_of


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
    """The ``files`` have their statuses, and the ``windows`` are about this ``share`` of them.

    Spectra go up to ``top_hz``.
    """

    files: Dataset
    sites: list[Site]
    windows: Manifest
    grouping: Grouping
    are_clips: bool
    share: float
    top_hz: float

    @property
    def sentence(self) -> str:
        hours = sum(site.hours for site in self.sites)
        length = f"{hours:.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
        n_recordings = sum(len(site.recordings) for site in self.sites)
        recordings = counted(n_recordings, "clips" if self.are_clips else "recordings")
        groups = counted(len(self.grouping.groups), "groups")
        return f"{length} in {recordings} from {counted(len(self.sites), 'sites')}, with {groups} of sounds"

    @property
    def about_sampling(self) -> list[str]:
        if self.share == 1:
            return []
        percent = f"{100 * self.share:.2g}" if self.share < 0.1 else int(100 * self.share)
        return [f"The groups come from a random {percent}% of the audio, and so a rare sound may be missed."]

    def faults(self) -> dict[str, list[str]]:
        """Describe what was wrong at each site."""
        return {site.name: site.faults(are_clips=self.are_clips) for site in self.sites}

    def table(self) -> list[SurveyRow]:
        """Give a row for each window, in the order of the files."""
        numbers = np.empty(len(self.windows), int)
        for number, group in enumerate(self.grouping.groups, 1):
            numbers[group.members] = number
        names = [self.grouping.groups[number - 1].name for number in numbers]
        columns = self.windows.id, self.windows.start.tolist(), self.windows.end.tolist(), numbers.tolist(), names
        return [SurveyRow(*cells) for cells in zip(*columns, strict=True)]


def survey(data: Dataset, engine: Engine, *, encoder: str | None, count: int | None, strict: bool) -> Outcome[Survey]:
    """Measure every recording, and sort a sample of the windows into groups. Their ``count`` may be given."""
    if count is not None and not 1 <= count <= MAX_GROUPS:
        raise UsageError(f"{count} groups were asked for; ask for 1 to {MAX_GROUPS}, which a page has room for")
    if not data.is_audio:
        raise UsageError(f"{data.source} holds {data.level}; give the recordings themselves")
    files, _ = whole_files(data)  # a list's times are passed over, since all that was recorded counts
    scanner = Scanner.of(files, encoder)
    scanned, warnings = scanner.scan(files, engine)
    files = Manifest.join([recording.row for recording in scanned])
    if strict:
        stop_at_failure(files)
    windows, vectors = scanner.windows_of(scanned)
    if not len(windows):
        reason = f"{files.id[0]} is {files.status[0]}" if files.failed[0] else "check the recorder"
        raise ApldaError(f"{data.source} has no sound that can be read; {reason}")
    kept = subsample(len(windows), 2 * MAX_WINDOWS)  # the share came from an estimate of the audio's length
    found = Survey(
        files=Dataset(files, data.source),
        sites=sites_of(scanned),
        windows=windows[kept],
        grouping=find_groups(vectors[kept], windows.id[kept], count, scanner.tagger),
        are_clips=scanner.are_clips,
        share=scanner.share * len(vectors[kept]) / len(vectors),
        top_hz=scanner.top_hz,
    )
    return Outcome(found, warnings)
