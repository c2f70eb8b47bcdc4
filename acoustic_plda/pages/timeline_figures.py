"""Draw a stretch of a recording: its spectrogram, its errors, what was found and the reference."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from acoustic_plda.corpora.folders import walk_audio
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.recording_names import AudioFinder, by_key, nearest, recording_key
from acoustic_plda.data.files import first_samples
from acoustic_plda.errors import ApldaError, AudioError
from acoustic_plda.experiments.figures import Picture, colours, render, shortened
from acoustic_plda.metrics.timelines import Mistake
from acoustic_plda.pages.spectrograms import draw_spectrogram
from acoustic_plda.spans import Span

_LANES_OF_SPECTROGRAM = 10  # its height
_ERROR_COLOUR = "#B00020"


def find_audio(name: str, files: Sequence[Path], given: Path | None) -> str | None:
    """In the file or folder that was ``given``; or else beside these files."""
    if given and not given.exists():
        raise ApldaError(f"{given} does not exist; give --audio the recordings' folder")
    if given:
        paths = [path for _, path in walk_audio(given)] if given.is_dir() else [str(given)]
        return next(iter(nearest(name, by_key(paths).get(recording_key(name), []))), None)
    for file in files:
        with suppress(ApldaError):
            if found := AudioFinder.beside(file).find(file, name, is_only_one=False):
                return found
    return None


class Stretch(NamedTuple):
    """The time ``span`` of a recording, with the events of both sides and the ``mistakes`` that reach into it.

    ``true_name_of`` gives the reference's name for each found speaker who has one.
    """

    recording: str
    span: Span
    reference: list[Span]
    output: list[Span]
    mistakes: list[Mistake]
    true_name_of: Mapping[str, str]

    @property
    def title(self) -> str:
        return f"{self.recording}, from {self.span.start:g} to {self.span.end:g} s"


class Lane(NamedTuple):
    label: str
    colour: str
    spans: list[tuple[float, float]]


def lanes_of(stretch: Stretch) -> dict[str, list[Lane]]:
    """Give each name a lane, so that nothing depends on colour alone. Paired speakers share a colour and a place."""
    true_names = sorted({span.name for span in stretch.reference})
    keys = {span.name: stretch.true_name_of.get(span.name, f"{span.name}\0") for span in stretch.output}
    distinct = sorted({*true_names, *keys.values()})
    colour_of = dict(zip(distinct, colours(len(distinct)), strict=True))

    def times(spans: list[Span], name: str) -> list[tuple[float, float]]:
        return [span[:2] for span in spans if span.name == name]

    found = []
    for name in sorted(keys, key=keys.__getitem__):
        true_name = stretch.true_name_of.get(name, name)
        label = name if true_name == name else f"{name} = {true_name}"
        found.append(Lane(label, colour_of[keys[name]], times(stretch.output, name)))
    errors = [
        Lane(kind, _ERROR_COLOUR, [mistake[:2] for mistake in stretch.mistakes if mistake.kind == kind])
        for kind in sorted({mistake.kind for mistake in stretch.mistakes})
    ]
    reference = [Lane(name, colour_of[name], times(stretch.reference, name)) for name in true_names]
    return {"Errors": errors, "Found": found, "Reference": reference}


def _draw_lanes(axis: Any, title: str, lanes: list[Lane]) -> None:
    for place, lane in enumerate(lanes):
        axis.broken_barh([(start, end - start) for start, end in lane.spans], (place - 0.4, 0.8), color=lane.colour)
    axis.set_yticks(range(len(lanes)), shortened([lane.label for lane in lanes]))
    axis.set_title(title, loc="left", size=10)
    axis.set_ylim(max(len(lanes), 1) - 0.4, -0.6)


def draw_stretch(stretch: Stretch, audio: str | None) -> Picture:
    start, end, _ = stretch.span
    panels = lanes_of(stretch)
    heights = [len(lanes) + 1.5 for lanes in panels.values()]
    sound = None
    if audio:
        with suppress(AudioError):
            sound = first_samples(Manifest.of([stretch.recording], path=audio, start=start), 0, None, end - start)
            heights.insert(0, _LANES_OF_SPECTROGRAM)

    def draw(canvas: Any) -> None:
        axes = list(canvas.subplots(len(heights), sharex=True, height_ratios=heights))
        if sound:
            draw_spectrogram(axes[0], *sound, start)
            axes.pop(0).grid(False)
        for axis, (title, lanes) in zip(axes, panels.items(), strict=True):
            _draw_lanes(axis, title, lanes)
        axes[-1].set(xlim=(start, end), xlabel="Seconds")

    return render(stretch.title, (11, 2 + 0.22 * sum(heights)), draw)
