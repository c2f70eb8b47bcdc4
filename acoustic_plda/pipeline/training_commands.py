"""The train and extract commands, from files to a file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from acoustic_plda.config.loading import build_config, flatten
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.frame_level import PerFrame
from acoustic_plda.models.projections import Projection
from acoustic_plda.pipeline.artifacts import load_dataset, load_model, save_model
from acoustic_plda.pipeline.chain import Model, Step
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import extract
from acoustic_plda.pipeline.incremental import require_audio, update_extracted
from acoustic_plda.pipeline.inputs import canonical, choose_split, open_data
from acoustic_plda.pipeline.job import Job, Summary
from acoustic_plda.pipeline.settings import Choice
from acoustic_plda.pipeline.stages import Stages, augmenting, pooled_steps, shared_steps, supervector_steps
from acoustic_plda.pipeline.training import train_system
from acoustic_plda.pipeline.validation import describe_estimate
from acoustic_plda.pipeline.workspace import workspace_for

STAGE_PRESET, AUDIO_PRESET = "paper", "general"


@dataclass(frozen=True)
class Request:
    """The arguments that every train and extract command has."""

    job: Job
    data: Sequence[str]
    output: Path
    choice: Choice
    labels: str = "auto"
    model: Path | None = None
    split: str | None = None

    @contextmanager
    def opened(self, split: str = "train") -> Iterator[Dataset]:
        with self.job.claim(self.output, [*self.data, *filter(None, [self.model, self.choice.name, self.labels])]):
            yield canonical(choose_split(open_data(self.data, labels=self.labels), self.split, split))

    @contextmanager
    def stages(self, data: Dataset, config: Config) -> Iterator[Stages]:
        with workspace_for(self.output, data.fingerprint, self.job.workers) as workspace:
            yield Stages(config, workspace, self.job.options)

    def chain_through(self, name: str | None, data: Dataset) -> tuple[Model, tuple[Step, ...]]:
        """``--model``, and its steps up to the one named if any, which must continue the data's."""
        assert self.model is not None
        model, fingerprint = load_model(self.model, classifier=False)
        steps = model.through(name, str(self.model)) if name else model.steps
        data.remaining(steps, str(self.model))
        return replace(model, inputs={"model": fingerprint}), steps

    def saved(self, model: Model, rows: Manifest) -> Summary:
        summary = Summary(facts={"output": str(self.output), "model": save_model(self.output, model)})
        summary.count(rows)
        classes = f" in {len(model.classes)} classes" if model.classes else ""
        summary.lines.append(f"{self.output}: trained on {summary.inputs - summary.failed} inputs{classes}")
        if model.estimate:
            summary.facts["estimate"] = model.estimate
            summary.lines += describe_estimate(model.estimate)
        return summary


def train_model(request: Request, classifier: str | None = None) -> Summary:
    """A command that names its ``classifier`` trains it on frames, if that is what it is given."""
    with request.opened() as data:
        forced: dict[str, Any] = {"classifier": classifier} if classifier else {}
        if classifier and data.level == "frames":
            forced["embedding"] = []
        default = STAGE_PRESET if classifier else "vectors" if data.level == "vectors" else AUDIO_PRESET
        config = request.choice.resolve(data.config, data.steps, default, **forced)
        with request.stages(data, config) as stages:
            return request.saved(*train_system(stages, data))


def train_ubm(request: Request) -> Summary:
    with request.opened() as data:
        config = request.choice.resolve(data.config, data.steps, STAGE_PRESET)
        with request.stages(data, config) as stages:
            features = stages.features(data)
            model = Model(stages.ubm(features), config.model_dump(mode="json"), {"training": features.fingerprint})
            return request.saved(model, features.rows)


def train_extractor(request: Request) -> Summary:
    with request.opened() as data:
        ubm, steps = request.chain_through("ubm", data)
        config = request.choice.resolve(ubm.config, steps, STAGE_PRESET, from_audio=not data.steps)
        with request.stages(data, config) as stages:
            statistics, steps = stages.ivector(data, steps)
            model = Model(steps, config.model_dump(mode="json"), ubm.inputs | {"training": statistics.fingerprint})
            return request.saved(model, statistics.rows)


def _mfcc(request: Request, data: Dataset) -> Model:
    config = request.choice.resolve(data.config, data.steps, STAGE_PRESET)
    return Model(shared_steps(data, config), config.model_dump(mode="json"))


def _pooled(request: Request, data: Dataset) -> Model:
    config = request.choice.resolve(data.config, data.steps, "scene", embedding=["pooled"])
    return Model(pooled_steps(data, config), config.model_dump(mode="json"))


def _ivectors(request: Request, data: Dataset) -> Model:
    model, steps = request.chain_through("ivector", data)
    config = request.choice.resolve(model.config, steps, STAGE_PRESET, from_audio=not data.steps, embedding=["ivector"])
    return Model(steps, config.model_dump(mode="json"), model.inputs)


def _supervectors(request: Request, data: Dataset) -> Model:
    ubm, steps = request.chain_through("ubm", data)
    config = request.choice.resolve(
        ubm.config, steps, STAGE_PRESET, from_audio=not data.steps, embedding=["supervector"]
    )
    return Model(supervector_steps(steps, config), config.model_dump(mode="json"), ubm.inputs)


def _latent(request: Request, data: Dataset) -> Model:
    model, steps = request.chain_through(None, data)
    plda = getattr(model.classifier, "classifier", model.classifier)
    if not isinstance(plda, PldaClassifier) or not plda.latent.size:
        raise ApldaError(f"{request.model} is not one PLDA of rank 1 or more; make one with 'aplda train plda'")
    step = Projection("latent", plda.mean, plda.latent)
    if steps[-1].gives == "frames":
        return Model((*steps, PerFrame(step)), model.config, model.inputs)
    # The projections are in the chain by now, and a later stage must not repeat them.
    return Model((*steps, step), model.config | {"projections": []}, model.inputs)


# For each extract command, the chain that its output has passed.
CHAINS: dict[str, Callable[[Request, Dataset], Model]] = {
    "mfcc": _mfcc,
    "ivectors": _ivectors,
    "supervectors": _supervectors,
    "pooled": _pooled,
    "latent": _latent,
}


def extract_data(request: Request, what: str) -> Summary:
    job, summary = request.job, Summary(facts={"output": str(request.output)})
    with request.opened("all") as data:
        chain = CHAINS[what](request, data)
        options = augmenting(job.options, build_config(flatten(chain.config, "the chain's config")))
        if data.level != "audio":
            chain = replace(chain, inputs=chain.inputs | {"data": data.fingerprint})
        if job.incremental:
            require_audio(data)
            update_extracted(job, data, chain, request.output, options, summary)
        else:
            extract(data, chain, request.output, job.workers, options, sync=True)
        result = load_dataset(request.output)
    if not job.incremental:
        summary.count(result.rows)
    inputs, copies = (int((result.rows.ok & mask).sum()) for mask in (result.rows.copy == 0, result.rows.copy > 0))
    line = f"{request.output}: {len(result.data)} {result.level} of {result.width} values, from {inputs} inputs"
    summary.lines.append(line + (f" and {copies} augmented copies" if copies else ""))
    return summary
