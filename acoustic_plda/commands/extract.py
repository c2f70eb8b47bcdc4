"""aplda extract: features from audio, and vectors from either."""

from collections.abc import Callable
from dataclasses import replace

from acoustic_plda.commands.data_outputs import check_can_hold, is_extracted, keeps_chain, save_extracted
from acoustic_plda.commands.incremental.extracted import update_extracted
from acoustic_plda.commands.incremental.update import require_audio
from acoustic_plda.commands.job import Summary
from acoustic_plda.commands.request import Request
from acoustic_plda.config.loading import flatten
from acoustic_plda.config.schema import Config
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import ApldaError, UsageError, counted
from acoustic_plda.levels import Level
from acoustic_plda.models.embeddings.ivector import IvectorExtractor
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.projections import Projection
from acoustic_plda.store.container import is_artifact
from acoustic_plda.system.catalogue.embeddings import build_pooled, build_supervector
from acoustic_plda.system.extraction import extracted_parts
from acoustic_plda.system.frame_level import PerFrame
from acoustic_plda.system.model import Model
from acoustic_plda.training.choice import ENCODER_PRESET, STAGE_PRESET
from acoustic_plda.training.encoders import encoder_chain
from acoustic_plda.training.front_end import augmentation_of, mfcc_steps, shared_steps
from acoustic_plda.training.reembedding import learns_from_labels
from acoustic_plda.training.settings import build_config


def _mfcc(request: Request, data: Dataset) -> Model:
    config = request.choice.resolve(default=STAGE_PRESET, earlier=data.config, steps=data.steps)
    return Model(shared_steps(data, config), config.model_dump(mode="json"))


def _pooled(request: Request, data: Dataset) -> Model:
    forced = {"embedding": ["pooled"]}
    config = request.choice.resolve(default="scene", earlier=data.config, steps=data.steps, forced=forced)
    steps = mfcc_steps(data, config)
    return Model((*steps, build_pooled(steps, config)), config.model_dump(mode="json"))


def _embeddings(request: Request, data: Dataset) -> Model:
    if not data.is_audio:
        raise ApldaError(f"{data.source} holds {data.level}, and an encoder needs audio; give it that")
    forced = {"embedding": ["encoder"]}
    config = request.choice.resolve(default=ENCODER_PRESET, forced=forced)
    return Model(encoder_chain(config, data.rows).steps, config.model_dump(mode="json"))


def _config_after(earlier: Model, request: Request, data: Dataset, embedding: str) -> Config:
    return request.choice.resolve(
        default=STAGE_PRESET,
        earlier=earlier.config,
        steps=earlier.steps,
        from_audio=data.is_audio,
        forced={"embedding": [embedding]},
    )


def _learned(model: Model) -> tuple[str, ...]:
    """List the classes whose labels the model's steps have learned from."""
    return model.classes if learns_from_labels(model.steps) else ()


def _ivectors(request: Request, data: Dataset) -> Model:
    extractor = request.earlier_model(data, through=IvectorExtractor)
    config = _config_after(extractor, request, data, "ivector")
    return Model(extractor.steps, config.model_dump(mode="json"), extractor.inputs, classes=_learned(extractor))


def _supervectors(request: Request, data: Dataset) -> Model:
    ubm = request.earlier_model(data, through=Gmm)
    config = _config_after(ubm, request, data, "supervector")
    return Model(
        (*ubm.steps, build_supervector(ubm.steps, config)),
        config.model_dump(mode="json"),
        ubm.inputs,
        classes=_learned(ubm),
    )


def _latent(request: Request, data: Dataset) -> Model:
    model = request.earlier_model(data).main_branch()
    plda = model.get_classifier().as_plda()
    if plda is None or not plda.latent.size:
        raise ApldaError(f"{request.model} is not one PLDA of rank 1 or more; make one with 'aplda train plda'")
    step = Projection("latent", plda.mean, plda.latent)
    if model.steps[-1].gives is Level.FRAMES:
        return Model((*model.steps, PerFrame(step)), model.config, model.inputs, classes=model.classes)
    # The projections are in the chain by now, and a later stage must not repeat them.
    return Model((*model.steps, step), model.config | {"projections": []}, model.inputs, classes=model.classes)


# For each subcommand, what gives the chain that its output will have passed.
_CHAINS: dict[str, Callable[[Request, Dataset], Model]] = {
    "mfcc": _mfcc,
    "ivectors": _ivectors,
    "supervectors": _supervectors,
    "pooled": _pooled,
    "embeddings": _embeddings,
    "latent": _latent,
}


def _extract_all(request: Request, data: Dataset, chain: Model) -> Dataset:
    job = request.job
    output = request.output
    check_can_hold(output, chain.steps[-1].gives)
    config = build_config(flatten(chain.config, "the chain's config"))
    options = replace(job.options, augmentation=augmentation_of(config) if keeps_chain(output) else None)
    if not data.is_audio:
        chain = replace(chain, inputs=chain.inputs | {"data": data.fingerprint})
    return save_extracted(output, chain, extracted_parts(data, chain.steps, output, job.workers, options))


def extract(request: Request, subcommand: str) -> Summary:
    job = request.job
    output = request.output
    summary = Summary(facts={"output": str(output)})
    # Release 0.1.0 wrote an artifact whatever the suffix, and an incremental output goes on as it began.
    holds_chain = keeps_chain(output) or (job.incremental and is_artifact(output))
    if job.incremental and not holds_chain:
        raise UsageError(
            f"--incremental cannot add to a {output.suffix} file; name the output NAME.npz, or NAME.vectors"
        )
    with request.opened("all", is_extracted) as data:
        if job.incremental:
            require_audio(data)
            chain = _CHAINS[subcommand](request, data) if len(data) else None
            result = update_extracted(job, data, chain, output, request.choice.named_settings(), summary)
        else:
            result = _extract_all(request, data, _CHAINS[subcommand](request, data))
    rows = result.rows
    if not job.incremental:
        summary.count(rows)
    n_inputs = int((rows.ok & rows.originals).sum())
    n_copies = int((rows.ok & ~rows.originals).sum())
    line = f"{output}: {len(result.data)} {result.level} of {result.width} values, from {counted(n_inputs, 'inputs')}"
    summary.lines.append(line + (f" and {n_copies} augmented copies" if n_copies else ""))
    return summary
