"""The page of aplda survey. It needs no network, and stays under 20 MB."""

import base64
import io
import os
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.channels import channel_name
from acoustic_plda.errors import counted, some
from acoustic_plda.models.engine import Engine
from acoustic_plda.pages.activity import days_between
from acoustic_plda.pages.listening import embedded_clips
from acoustic_plda.store.container import digest
from acoustic_plda.tasks.survey.findings import Survey
from acoustic_plda.tasks.survey.grouping import Group
from acoustic_plda.tasks.survey.sites import Site

_MAX_CLIP_BYTES = 14_000_000
_MAX_DRAWN_SITES = 60
_MAX_COLUMNS = 800  # of a long-term spectrogram
_RANGE_DB = 60


def _long_term_spectrogram(spectra_db: Array) -> str:
    """Draw (chunks, frequencies) as a JPEG in base64, with neighbouring chunks averaged if they are many."""
    from matplotlib.image import imsave

    runs = np.array_split(spectra_db, min(len(spectra_db), _MAX_COLUMNS))
    columns = np.array([run.mean(axis=0, dtype=float) for run in runs])
    top = np.quantile(columns, 0.999)
    image = io.BytesIO()
    imsave(image, columns.T, vmin=top - _RANGE_DB, vmax=top, cmap="magma", origin="lower", format="jpeg")
    return base64.b64encode(image.getvalue()).decode()


def _site_facts(site: Site, faults: list[str], *, is_drawn: bool) -> dict[str, Any]:
    hours = site.hours_by_day()
    spectra = site.spectra_db() if is_drawn else np.empty(0)
    ends = [str(each.began or each.id) for each in (site.recordings[0], site.recordings[-1])]
    return {
        "name": site.name,
        "hours": site.hours,
        "recordings": counted(len(site.recordings), "recordings"),
        "rates": ", ".join(f"{rate:,} Hz ({count})" for rate, count in site.rates.most_common()),
        "faults": faults,
        "days": [(day, hours.get(day, 0)) for day in days_between(list(hours))] if hours and is_drawn else [],
        "spectrogram": _long_term_spectrogram(spectra) if len(spectra) else "",
        "top_khz": max(site.rates) / 2000,
        "ends": ends,
    }


def _hours_of_day(survey: Survey) -> Array:
    """Give each window's hour on its recorder's clock, or -1 if that is not known."""
    began = {recording.path: recording.began for site in survey.sites for recording in site.recordings}
    starts = zip(map(began.get, survey.windows.path), survey.windows.start.tolist(), strict=True)
    return np.array([(time + timedelta(seconds=start)).hour if time else -1 for time, start in starts])


def _shares_by_hour(group: Group, hours: Array) -> list[tuple[str, float | None]]:
    """Give the group's share of each hour's windows, or None for an hour that has none."""
    of_all = Counter(hours.tolist())
    of_group = Counter(hours[group.members].tolist())
    if set(of_all) == {-1}:
        return []
    return [(f"{hour:02}:00", 100 * of_group[hour] / of_all[hour] if of_all[hour] else None) for hour in range(24)]


def _examples(survey: Survey, engine: Engine) -> dict[int, dict[str, Any]]:
    """Describe the windows that can be heard. If not all fit, each group keeps its most typical."""
    lists = [survey.grouping.unusual, *(group.examples for group in survey.grouping.groups)]
    by_rank = sorted((rank, window) for windows in lists for rank, window in enumerate(windows))
    wanted = list(dict.fromkeys(window for _, window in by_rank))
    clips = embedded_clips(survey.windows, np.array(wanted), None, engine)
    examples = {}
    n_bytes = 0
    for window in filter(clips.__contains__, wanted):
        sound, picture, *_ = clips[window]
        n_bytes += len(sound) + len(picture)
        if n_bytes > _MAX_CLIP_BYTES:
            break
        row = survey.windows[window : window + 1]
        channel = channel_name(row.channel[0])
        cells = [os.path.abspath(row.path[0]), float(row.start[0]), float(row.end[0]), channel]
        examples[window] = {"id": row.id[0], "cells": cells, "sound": sound, "picture": picture}
    return examples


def survey_page(survey: Survey, caveats: Sequence[str], engine: Engine) -> bytes:
    import jinja2

    examples = _examples(survey, engine)
    hours = _hours_of_day(survey)
    groups = [
        {
            "share": 100 * len(group.members) / len(survey.windows),
            "name": group.name,
            "hours": _shares_by_hour(group, hours),
            "examples": [examples[window] for window in group.examples if window in examples],
        }
        for group in survey.grouping.groups
    ]
    largest = {site.name for site in sorted(survey.sites, key=lambda site: -site.hours)[:_MAX_DRAWN_SITES]}
    notes = [*survey.about_sampling, *(f"{caveat}." for caveat in caveats)]
    failed = survey.inputs.rows[survey.inputs.rows.failed]
    if len(failed):
        reasons = (f"{name} ({status})" for name, status in zip(failed.id, failed.status, strict=True))
        inputs_are = counted(len(failed), "segments are" if survey.are_segments else "files are")
        notes.append(f"{inputs_are} in no group: {some(reasons, 5)}.")
    if len(largest) < len(survey.sites):
        notes.append(f"Of {len(survey.sites)} sites, the {len(largest)} with the most audio are drawn.")
    folder = Path(__file__).parent
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string((folder / "survey.html").read_text(encoding="utf-8")).render(
        survey=survey,
        notes=notes,
        sites=[_site_facts(site, survey.faults[site.name], is_drawn=site.name in largest) for site in survey.sites],
        groups=groups,
        unusual=[examples[window] for window in survey.grouping.unusual if window in examples],
        key=digest(
            [example["cells"] for example in examples.values()], [group.examples for group in survey.grouping.groups]
        ),
        script="".join((folder / "browser" / name).read_text(encoding="utf-8") for name in ("lists.js", "survey.js")),
    )
    return page.encode(errors="replace")
