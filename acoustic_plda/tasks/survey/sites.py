"""What each site has recorded, and whether its recorder was well."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.audio.meter import Measurements
from acoustic_plda.corpora.clock import site_of, start_of_recording
from acoustic_plda.corpora.folders import printable
from acoustic_plda.errors import counted, some
from acoustic_plda.tasks.survey.scanning import Scanned, ScannedRecording

_DEAD_SHARE = 0.5  # of a recording, that is digital silence
_DEAD_DB = -95.0  # about one step of 16 bits
_CLIPPED_SHARE = 0.001  # of its samples
_DRIFT_DB = 10.0  # of the noise floor, from a site's first recording to its last
_MIN_FOR_DRIFT = 6  # recordings
_MAX_FOR_DRIFT = 500
_PAUSES_PER_GAP = 3  # times the longest of the usual pauses, which may be a whole day's
_USUAL_QUANTILE = 0.9
_MIN_GAP = timedelta(hours=1)


class Recorded(NamedTuple):
    """One recording, which ``began`` at this time on its recorder's clock, if that is known."""

    id: str
    began: datetime | None
    measurements: Measurements
    chunks: list[Scanned]

    @property
    def floor_db(self) -> float:
        return float(np.median([chunk.floor_db for chunk in self.chunks] or [-np.inf]))

    @property
    def is_dead(self) -> bool:
        silent_seconds = sum(end - start for start, end in self.measurements.silences)
        has_no_signal = all(
            chunk.floor_db < _DEAD_DB and chunk.spectrum_db.max() < _DEAD_DB + 30 for chunk in self.chunks
        )
        return silent_seconds >= _DEAD_SHARE * self.measurements.seconds or has_no_signal

    @property
    def is_clipped(self) -> bool:
        return bool(self.chunks) and float(np.mean([chunk.clipped for chunk in self.chunks])) > _CLIPPED_SHARE


class Site(NamedTuple):
    """A site's ``recordings`` are in order of time, or of name if some have no time."""

    name: str
    recordings: list[Recorded]

    @property
    def hours(self) -> float:
        return sum(recording.measurements.seconds for recording in self.recordings) / 3600

    @property
    def rates(self) -> Counter[int]:
        return Counter(recording.measurements.rate for recording in self.recordings)

    @property
    def spectra_db(self) -> Array:
        """(chunks, frequencies), with the recordings end to end."""
        return np.array([chunk.spectrum_db for recording in self.recordings for chunk in recording.chunks])

    def hours_by_day(self) -> dict[str, float]:
        """Count each recording towards the day on which it began."""
        hours: dict[str, float] = defaultdict(float)
        for recording in self.recordings:
            if recording.began:
                hours[f"{recording.began:%Y-%m-%d}"] += recording.measurements.seconds / 3600
        return dict(hours)

    def gaps(self) -> list[tuple[datetime, datetime]]:
        """Find the pauses that are far longer than those of the recorder's schedule."""
        spans = [
            (each.began, each.began + timedelta(seconds=each.measurements.seconds))
            for each in self.recordings
            if each.began
        ]
        pauses = [(earlier[1], later[0]) for earlier, later in itertools.pairwise(sorted(spans))]
        if not pauses:
            return []
        usual = np.quantile([(end - start).total_seconds() for start, end in pauses], _USUAL_QUANTILE, method="lower")
        longest = max(timedelta(seconds=_PAUSES_PER_GAP * float(usual)), _MIN_GAP)
        return [(start, end) for start, end in pauses if end - start > longest]

    def drift_db(self) -> float:
        """Give the change of the noise floor over all the recordings, if it is steady and large, or else 0."""
        from scipy.stats import theilslopes

        floors = np.array([each.floor_db for each in self.recordings if each.began and not each.is_dead])
        floors = floors[subsample(len(floors), _MAX_FOR_DRIFT)]
        if len(floors) < _MIN_FOR_DRIFT:
            return 0.0
        slope, _, least, most = theilslopes(floors, np.linspace(0, 1, len(floors)))
        return float(slope) if least * most > 0 and abs(slope) >= _DRIFT_DB else 0.0

    def faults(self, *, are_clips: bool) -> list[str]:
        """Describe what was wrong. A clip may be padded with silence, and that is no dead recorder."""
        faults = []
        dead = [each.id for each in self.recordings if (each.measurements.is_all_silent if are_clips else each.is_dead)]
        if dead:
            faults.append(f"{counted(len(dead), 'recordings are')} dead: {some(dead, 3)}")
        if clipped := [each.id for each in self.recordings if each.is_clipped]:
            faults.append(f"{counted(len(clipped), 'recordings are')} clipped: {some(clipped, 3)}")
        if drift := self.drift_db():
            faults.append(f"the noise floor drifts by {drift:+.0f} dB")
        if gaps := [f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}" for start, end in self.gaps()]:
            faults.append(f"nothing was recorded from {some(gaps, 3)}")
        return faults


def sites_of(scanned: Sequence[ScannedRecording]) -> list[Site]:
    """Sort the recordings that could be decoded into their sites."""
    by_site = defaultdict(list)
    for row, measurements, chunks in scanned:
        if measurements:
            start = start_of_recording(row.path[0]).time
            recording = Recorded(row.id[0], start and start.replace(tzinfo=None), measurements, chunks)
            by_site[printable(site_of(row.id[0], row.path[0], start))].append(recording)
    sites = []
    for name, recordings in sorted(by_site.items()):
        has_times = all(recording.began for recording in recordings)
        sites.append(Site(name, sorted(recordings, key=lambda each: (str(each.began) if has_times else "", each.id))))
    return sites
