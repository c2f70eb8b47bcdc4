"""aplda train: a whole model, or one stage of it."""

import unicodedata
from dataclasses import replace

from acoustic_plda.commands.job import Summary
from acoustic_plda.commands.request import STAGE_PRESET, Request
from acoustic_plda.config.loading import Settings
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError
from acoustic_plda.levels import Level
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.pipeline.chain.model import Json, Model
from acoustic_plda.pipeline.chain.storage import save_model
from acoustic_plda.pipeline.data.duplicates import warn_of_two_labels
from acoustic_plda.pipeline.data.inputs import canonical
from acoustic_plda.pipeline.training.pieces import cut_into_pieces
from acoustic_plda.pipeline.training.speech_probe import is_for_speech, sounds_like_speech
from acoustic_plda.pipeline.training.stages import Stages
from acoustic_plda.pipeline.training.system import train_system

AUDIO_PRESET, VECTOR_PRESET = "general", "vectors"
EVENT_PRESET = "scene"  # for annotated sounds other than speech, on which it is as good as general, and faster


def train(request: Request, subcommand: str) -> Summary:
    """The subcommand is ``system``, ``ubm``, ``ivector`` or the name of a classifier."""
    if subcommand == "ubm":
        return _train_ubm(request)
    if subcommand == "ivector":
        return _train_extractor(request)
    return _train_model(request, classifier=None if subcommand == "system" else subcommand)


def _train_model(request: Request, classifier: str | None) -> Summary:
    """A command that names its ``classifier`` trains it on frames, if that is what it is given."""
    job = request.job
    with request.opened("train") as data:
        if request.choice.encoder is not None and not data.is_audio:
            raise ApldaError(
                f"{data.source} holds {data.level}, and --encoder takes audio; give audio, or leave it out"
            )
        forced: Settings = {}
        background = unicodedata.normalize("NFC", request.background)
        default = VECTOR_PRESET if data.level is Level.VECTORS else AUDIO_PRESET
        if classifier:
            forced = {"classifier": classifier} | ({"embedding": []} if data.level is Level.FRAMES else {})
            default = STAGE_PRESET
        elif data.is_audio and (data.is_annotated or background) and not request.choice.name:
            default = AUDIO_PRESET if sounds_like_speech(data.rows, background) else EVENT_PRESET
        config = request.choice.resolve(default=default, earlier=data.config, steps=data.steps, forced=forced)
        is_speech = is_for_speech(data.rows, config, background)
        pieces = cut_into_pieces(data, config, background, job.workers, is_speech=is_speech, strict=job.options.strict)
        data = canonical(pieces.data)
        with job.workspace(request.output, data) as workspace:
            model, rows = train_system(Stages(config, workspace, job.options), data)
            warn_of_two_labels(data)
            model = replace(model, background=background, piece_seconds=pieces.seconds, is_speech=is_speech)
            return _save(request, model, rows)


def _train_ubm(request: Request) -> Summary:
    job = request.job
    with request.opened("train") as data:
        config = request.choice.resolve(default=STAGE_PRESET, earlier=data.config, steps=data.steps)
        with job.workspace(request.output, data) as workspace:
            stages = Stages(config, workspace, job.options)
            features = stages.features(data)
            inputs = {"training": features.fingerprint}
            model = Model(stages.chain_with_ubm(features), config.model_dump(mode="json"), inputs)
            return _save(request, model, features.rows)


def _train_extractor(request: Request) -> Summary:
    job = request.job
    with request.opened("train") as data:
        ubm = request.earlier_model(data, through=Gmm)
        config = request.choice.resolve(
            default=STAGE_PRESET, earlier=ubm.config, steps=ubm.steps, from_audio=data.is_audio
        )
        with job.workspace(request.output, data) as workspace:
            statistics, steps = Stages(config, workspace, job.options).chain_with_embedding("ivector", data, ubm.steps)
            model = Model(steps, config.model_dump(mode="json"), ubm.inputs | {"training": statistics.fingerprint})
            return _save(request, model, statistics.rows)


def _save(request: Request, model: Model, training_rows: Manifest) -> Summary:
    summary = Summary(facts={"output": str(request.output), "model": save_model(request.output, model)})
    summary.count(training_rows)
    classes = f" in {len(model.classes)} classes" if model.classes else ""
    summary.lines.append(f"{request.output}: trained on {summary.inputs - summary.failed} inputs{classes}")
    if model.estimate:
        summary.facts["estimate"] = model.estimate
        summary.lines += _describe_estimate(model.estimate)
    return summary


def _describe_estimate(estimate: Json) -> list[str]:
    first_line = (
        "estimated accuracy: {accuracy:.1f}% (95%: {accuracy_low:.1f} to {accuracy_high:.1f}), "
        "on {tested} inputs of held-out {held_out}"
    )
    lines = [first_line.format(**estimate)]
    if estimate["optimistic"]:
        lines.append(f"the estimate is optimistic: {estimate['optimistic']}")
    confused = [f"{label} as {predicted} ({count})" for label, predicted, count in estimate["most_confused"]]
    return [*lines, f"most confused: {', '.join(confused) or 'none'}"]
