"""The commands for long recordings and for unlabelled clips."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command

app = o.group("")

Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="A .csv, .tsv, .jsonl, .json, .rttm, .srt, .vtt or .TextGrid file; else stdout."
    ),
]
Raven = Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a Raven table for each recording.")]
Audacity = Annotated[Path | None, typer.Option(metavar="DIR", help="Also write Audacity labels for each.")]
MinProbability = Annotated[
    list[str] | None,
    typer.Option(metavar="[CLASS=]P", help="Leave out events that are less likely than this. It may be repeated."),
]


@command(app, "detect", incremental=True, prints_rows=True)
def detect_command(
    job: o.Job,
    model: o.ModelFile,
    data: o.Data,
    output: Output = None,
    background: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The class that is no event; by default, as in training.")
    ] = None,
    min_probability: MinProbability = None,
    only: o.Only = None,
    raven: Raven = None,
    audacity: Audacity = None,
    window: Annotated[
        float | None, typer.Option(help="Seconds to score at a time; by default, as suits the model.")
    ] = None,
    hop: Annotated[float | None, typer.Option(help="Seconds between windows; by default, half of one.")] = None,
    segmenter: o.Segmenter = None,
    split: o.Split = None,
) -> o.Summary:
    """Find the events of a model's classes in long recordings."""
    from acoustic_plda.commands.detect import DetectArguments, detect
    from acoustic_plda.tasks.detect import Detector
    from acoustic_plda.tasks.probability_limits import ProbabilityLimits
    from acoustic_plda.tasks.scorer import Scorer

    scorer = Scorer.open(model, criteria=()).with_only(only or ()).with_segmenter(segmenter)
    limits = ProbabilityLimits.typed(min_probability or ())
    detector = Detector.of(scorer, background=background, window=window, hop=hop, min_probability=limits)
    return detect(job, detector, DetectArguments(data=data, output=output, raven=raven, audacity=audacity, split=split))


@command(app, "diarize", incremental=True, prints_rows=True)
def diarize_command(
    job: o.Job,
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] DATA...", help="Recordings; before them, any model or .onnx encoder but voices."
        ),
    ],
    output: Output = None,
    speakers: Annotated[
        str | None, typer.Option(metavar="N|MIN-MAX", help="How many people speak; by default, this is found.")
    ] = None,
    speech: Annotated[
        Path | None, typer.Option(help="Where the speech is: annotations of any kind, or a folder of them.")
    ] = None,
    segments: Annotated[Path | None, typer.Option(help="For vectors as DATA: Kaldi's file of their times.")] = None,
    segmenter: o.Segmenter = None,
    transcript: Annotated[
        Path | None,
        typer.Option(help="SRT, WebVTT or Whisper's JSON to add the speakers to; or a folder, as -o is then."),
    ] = None,
    link: Annotated[bool, typer.Option("--link", help="Give a person one label in all the recordings.")] = False,
    samples: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write some seconds of each unnamed speaker, to name and enrol.")
    ] = None,
    split: o.Split = None,
) -> o.Summary:
    """Tell who spoke when."""
    from acoustic_plda.commands.diarize import DiarizeArguments, diarize, model_and_data
    from acoustic_plda.tasks.diarisation.clustering import SpeakerCount
    from acoustic_plda.tasks.diarisation.pipeline import Diariser

    count = SpeakerCount() if speakers is None else SpeakerCount.parse(speakers)
    scorer, data = model_and_data(data, segmenter)
    request = DiarizeArguments(
        data=data,
        output=output,
        speech=speech,
        segments=segments,
        transcript=transcript,
        link=link,
        samples=samples,
        split=split,
    )
    return diarize(job, Diariser(scorer, count), request)


@command(app, "listen")
def listen_command(
    model: o.ModelFile,
    rate: Annotated[
        int | None, typer.Option(metavar="HZ", min=1, help="For mono 16-bit PCM without a WAV header.")
    ] = None,
    latency: Annotated[float, typer.Option(help="Seconds within which a start or an end is reported.")] = 2.0,
    only: o.Only = None,
) -> o.Summary:
    """Report events in standard input as they happen, in JSON Lines."""
    from acoustic_plda.commands.listen import listen
    from acoustic_plda.tasks.scorer import Scorer

    return listen(Scorer.open(model, criteria=()).with_only(only or ()), rate=rate, latency=latency)


@command(app, "search")
def search_command(
    job: o.Job,
    data: o.Data,
    like: Annotated[
        list[str], typer.Option(metavar="EXAMPLES", help="Clips, annotations or reviewed hits to look for.")
    ],
    output: o.TableOutput = None,
    unlike: Annotated[list[str] | None, typer.Option(metavar="EXAMPLES", help="Known false hits.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many hits to give.")] = 200,
    encoder: o.Encoder = None,
    model: Annotated[Path | None, typer.Option(help="Use this model's embedding.")] = None,
    index: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the vectors here, for later searches.")
    ] = None,
    raven: Raven = None,
    audacity: Audacity = None,
    split: o.Split = None,
) -> o.Summary:
    """Rank the stretches of recordings by how like some examples they are."""
    from acoustic_plda.commands.search import SearchArguments, search

    request = SearchArguments(
        data=data,
        like=like,
        unlike=unlike or (),
        output=output,
        top=top,
        encoder=encoder,
        model=model,
        index=index,
        raven=raven,
        audacity=audacity,
        split=split,
    )
    return search(job, request)


@command(app, "count")
def count_command(
    job: o.Job,
    events: Annotated[Path, typer.Argument(help="What detect or diarize wrote, or annotations.")],
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]...", help="The recordings; by default, all those in the table's ledger."),
    ] = None,
    output: o.TableOutput = None,
    by: Annotated[str, typer.Option(help="The period: recording, hour or day; or site, for totals.")] = "recording",
    time_pattern: Annotated[
        str | None, typer.Option(help="How the files' names say when they began, as in %Y%m%d_%H%M%S.")
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(help="Count in this zone, such as Europe/Berlin or +10:00; by default, the recorder's."),
    ] = None,
    recorder_timezone: Annotated[
        str | None, typer.Option(help="The zone of the recordings whose names and metadata state none.")
    ] = None,
    verdicts: o.Verdicts = None,
    min_probability: MinProbability = None,
    bout_gap: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Count bouts, within which calls are at most so far apart.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Also write a page with the activity by day and hour.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="Give zeros to this model's classes that were never found.")
    ] = None,
    split: o.Split = None,
) -> o.Summary:
    """Count events by site and period, beside the minutes recorded."""
    from acoustic_plda.commands.count import CountArguments, count
    from acoustic_plda.tasks.count import Selection
    from acoustic_plda.tasks.periods import Zones
    from acoustic_plda.tasks.probability_limits import ProbabilityLimits

    request = CountArguments(
        events=events,
        data=data or (),
        output=output,
        by=by.lower(),
        pattern=time_pattern,
        zones=Zones.named(timezone, recorder_timezone),
        selection=Selection(ProbabilityLimits.typed(min_probability or ()), bout_gap, verdicts or ()),
        report=report,
        model=model,
        split=split,
    )
    return count(job, request)


@command(app, "cluster")
def cluster_command(
    job: o.Job,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Any model or encoder, also voices or sounds.")],
    data: o.Data,
    output: o.TableOutput = None,
    groups: Annotated[
        int | None, typer.Option(min=1, help="How many groups to make; by default, this is found.")
    ] = None,
    window: Annotated[float | None, typer.Option(help="Group windows of this many seconds along each input.")] = None,
    labels: o.Labels = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Group unlabelled inputs by class."""
    from acoustic_plda.commands.cluster import cluster, scorer_for_groups
    from acoustic_plda.features.windows import Windows

    if window is not None:
        job = replace(job, options=replace(job.options, windows=Windows(window, window)))
    return cluster(job, scorer_for_groups(model), data, output, count=groups, labels=labels, split=split)


@command(app, "survey")
def survey_command(
    job: o.Job,
    data: o.Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML page to write.")],
    encoder: Annotated[
        str | None, typer.Option(help="An encoder; with sounds or an imported tagger, the groups get suggested names.")
    ] = None,
    groups: Annotated[int | None, typer.Option(min=1, help="How many groups; by default, the data says.")] = None,
    table: Annotated[Path | None, typer.Option(help="Also list each window's group.")] = None,
    split: o.Split = None,
) -> o.Summary:
    """Show what unknown audio holds: what was recorded, and groups of similar sounds."""
    from acoustic_plda.commands.survey import survey

    return survey(job, data, output, encoder=encoder, count=groups, table=table, split=split)
