"""Every default on every set, beside a simple baseline and training's own estimate. Judge a change by its worst row.

DATA holds the sets that the accuracy page lists. SOUNDSCAPES holds train/ and test/, with Audacity's labels.
"""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import default_clips
import default_events
import default_normal
import default_voices
from baseline import Row
from common import print_table

import acoustic_plda

_SYLLABLES = ("s3", "s0", "s5")
_SOUNDS = ("Dog bark", "Rooster", "Baby cry")


def _groups(data: Path, soundscapes: Path) -> dict[str, Callable[[], Iterable[Row]]]:
    recordings = {"Birdsong": data / "finch", "Cattle": data / "cattle", "Soundscapes": soundscapes}

    def events() -> Iterator[Row]:
        for title, folder in recordings.items():
            yield from default_events.detection(title, folder)

    def search() -> Iterator[Row]:
        for title, folder in recordings.items():
            yield from default_events.search(title, folder)

    def hits() -> Iterator[Row]:
        yield from default_events.detector_from_hits("Birdsong", recordings["Birdsong"], _SYLLABLES)
        yield from default_events.detector_from_hits("Soundscapes", soundscapes, _SOUNDS)

    def on_data(*functions: Callable[[Path], Iterable[Row]]) -> dict[str, Callable[[], Iterable[Row]]]:
        return {function.__name__: lambda function=function: function(data) for function in functions}

    return {
        **on_data(default_clips.speech, default_clips.words, default_clips.actors, default_clips.timit),
        **on_data(default_clips.sounds),
        **on_data(default_voices.strangers, default_voices.embeddings, default_voices.short_talks),
        **{function.__name__: function for function in (events, search, hits)},
        **on_data(default_normal.valves, default_normal.one_class, default_normal.later_day),
    }


def _cells(rows: Iterable[Row]) -> Iterator[list[object]]:
    """Name a set only in its first row. An EER is small, and gets a further digit."""
    last_title = ""
    for title, measure, *figures in rows:
        digits = 2 if measure == "EER" else 1
        cells = ["" if figure is None else f"{figure:.{digits}f}" for figure in figures]
        yield ["" if title == last_title else title, measure, *cells]
        last_title = title


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("soundscapes", type=Path, metavar="SOUNDSCAPES")
    parser.add_argument("--only", nargs="+", choices=list(_groups(Path(), Path())), help="run just these groups")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", acoustic_plda.ApldaWarning)
    groups = _groups(arguments.data, arguments.soundscapes)
    found = (row for name in arguments.only or groups for row in groups[name]())
    print_table(["Data", "Measure", "Baseline", "aplda", "Estimated or asked"], _cells(found))
