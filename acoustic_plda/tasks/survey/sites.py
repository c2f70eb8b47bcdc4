"""What each site has recorded, and whether its recorder was well."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.clock import site_of, start_of_recording
from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import counted, some
from acoustic_plda.spans import Span
from acoustic_plda.tasks.survey.inspection import Inspection
from acoustic_plda.tasks.survey.windows import MAX_CLIP_SECONDS

_DEAD_SHARE = 0.5  # of a channel, that has no signal
_CLIPPED_SHARE = 0.001  # of a channel's samples
_DRIFT_DB = 10.0  # of the noise floor, from a site's first recording to its last
_MIN_FOR_DRIFT = 6  # recordings
_MAX_FOR_DRIFT = 500
_PAUSES_PER_GAP = 3  # times the median pause
_MIN_GAP_SECONDS = 3600
_DAY_SECONDS = 86_400
_DAYS_AROUND = 7  # a schedule that follows the sun hardly moves in so many


class Recording(NamedTuple):
    """One recording, which ``began`` at this time on its recorder's clock, if that is known."""

    id: str
    path: str
    began: datetime | None
    inspection: Inspection

    def dead_channels(self) -> list[bool]:
        """Tell for each channel whether it is dead. A clip may be padded, and so it must be silent throughout."""
        is_clip = self.inspection.seconds <= MAX_CLIP_SECONDS
        least_seconds = self.inspection.seconds * (1 if is_clip else _DEAD_SHARE)
        return [sum(span.end - span.start for span in spans) >= least_seconds for spans in self.inspection.silences]


def _recur_daily(pauses: list[Span]) -> Array:
    """Tell for each pause whether another, on one of the days around, begins and ends at about the same hours."""
    starts = np.array([pause.start for pause in pauses])
    ends = np.array([pause.end for pause in pauses])
    do_recur = np.zeros(len(pauses), bool)
    for days in (*range(-_DAYS_AROUND, 0), *range(1, _DAYS_AROUND + 1)):
        shift = days * _DAY_SECONDS
        others = np.searchsorted(starts, starts + shift - _MIN_GAP_SECONDS).clip(max=len(pauses) - 1)
        differences = np.maximum(np.abs(starts[others] - starts - shift), np.abs(ends[others] - ends - shift))
        do_recur |= differences <= _MIN_GAP_SECONDS
    return do_recur & (ends - starts < _DAY_SECONDS)


class Site(NamedTuple):
    """A site's ``recordings`` are in order of time, or of name if some have no time."""

    name: str
    recordings: list[Recording]

    @property
    def hours(self) -> float:
        return sum(recording.inspection.seconds for recording in self.recordings) / 3600

    @property
    def rates(self) -> Counter[int]:
        return Counter(recording.inspection.rate for recording in self.recordings)

    def spectra_db(self) -> Array:
        """Put the recordings end to end, as (chunks, frequencies) up to half the highest sample rate."""
        top_rate = max(self.rates)
        parts = []
        for recording in self.recordings:
            spectra = recording.inspection.spectra_db
            n_frequencies = spectra.shape[1]
            columns = (np.arange(n_frequencies) * top_rate / recording.inspection.rate).round().astype(int)
            nothing = np.full((len(spectra), 1), spectra.min())  # for the band that a lower rate lacks
            parts.append(np.hstack([spectra, nothing])[:, np.minimum(columns, n_frequencies)])
        return np.vstack(parts)

    def hours_by_day(self) -> dict[str, float]:
        """Count each recording towards the day on which it began."""
        hours: dict[str, float] = defaultdict(float)
        for recording in self.recordings:
            if recording.began:
                hours[f"{recording.began:%Y-%m-%d}"] += recording.inspection.seconds / 3600
        return dict(hours)

    def gaps(self) -> list[tuple[datetime, datetime]]:
        """Find the long pauses that are no part of the recorder's schedule."""
        lengths = {each.began: each.inspection.seconds for each in self.recordings if each.began}
        if len(lengths) < 2:
            return []
        first = min(lengths)
        pauses = [
            Span((earlier - first).total_seconds() + lengths[earlier], (later - first).total_seconds())
            for earlier, later in itertools.pairwise(sorted(lengths))
        ]
        usual_seconds = np.quantile([pause.end - pause.start for pause in pauses], 0.5, method="lower")
        least_seconds = max(_PAUSES_PER_GAP * usual_seconds, _MIN_GAP_SECONDS)
        long_pauses = [pause for pause in pauses if pause.end - pause.start > least_seconds]
        return [
            (first + timedelta(seconds=pause.start), first + timedelta(seconds=pause.end))
            for pause, is_scheduled in zip(long_pauses, _recur_daily(long_pauses), strict=True)
            if not is_scheduled
        ]

    def drift_db(self) -> float:
        """Give the change of the noise floor over all the recordings, if it is steady and large, or else 0."""
        from scipy.stats import theilslopes

        alive = [each for each in self.recordings if each.began and not all(each.dead_channels())]
        floors = np.array([each.inspection.floor_db for each in alive])
        floors = floors[subsample(len(floors), _MAX_FOR_DRIFT)]
        if len(floors) < _MIN_FOR_DRIFT:
            return 0.0
        slope, _, least, most = theilslopes(floors, np.linspace(0, 1, len(floors)))
        return float(slope) if least * most > 0 and abs(slope) >= _DRIFT_DB else 0.0

    def faults(self) -> list[str]:
        """Describe what was wrong."""
        faults = []
        dead_channels = {each.id: each.dead_channels() for each in self.recordings}
        if dead := [name for name, are_dead in dead_channels.items() if all(are_dead)]:
            faults.append(f"{counted(len(dead), 'recordings are')} dead: {some(dead, 3)}")
        if partly_dead := [name for name, are_dead in dead_channels.items() if any(are_dead) and not all(are_dead)]:
            faults.append(f"{counted(len(partly_dead), 'recordings have')} a dead channel: {some(partly_dead, 3)}")
        if clipped := [each.id for each in self.recordings if each.inspection.clipped_share > _CLIPPED_SHARE]:
            faults.append(f"{counted(len(clipped), 'recordings are')} clipped: {some(clipped, 3)}")
        if drift := self.drift_db():
            faults.append(f"the noise floor drifts by {drift:+.0f} dB")
        if periods := [f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}" for start, end in self.gaps()]:
            faults.append(f"nothing was recorded from {some(periods, 3)}")
        return faults


def sites_of(files: Manifest, inspections: Mapping[int, Inspection]) -> list[Site]:
    """Sort the files that could be decoded into their sites."""
    by_site = defaultdict(list)
    for row, inspection in inspections.items():
        name, path = files.id[row], files.path[row]
        start = start_of_recording(path).time
        recording = Recording(name, path, start and start.replace(tzinfo=None), inspection)
        by_site[printable(site_of(name, path, start))].append(recording)
    sites = []
    for name, recordings in sorted(by_site.items()):
        has_times = all(recording.began for recording in recordings)
        sites.append(Site(name, sorted(recordings, key=lambda each: (str(each.began) if has_times else "", each.id))))
    return sites
