"""The arguments that every train and extract command has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from acoustic_plda.commands.job import Job
from acoustic_plda.errors import ApldaError
from acoustic_plda.models.embeddings.ivector import IvectorExtractor
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.pipeline.chain.model import Model
from acoustic_plda.pipeline.chain.storage import load_model
from acoustic_plda.pipeline.data.dataset import Dataset
from acoustic_plda.pipeline.data.inputs import canonical, choose_split, open_data
from acoustic_plda.pipeline.training.choice import Choice

STAGE_PRESET = "paper"  # for a command that runs one stage, where nothing else gives a config


@dataclass(frozen=True, kw_only=True)
class Request:
    job: Job
    data: Sequence[str]
    output: Path
    choice: Choice
    labels: str = "auto"
    model: Path | None = None
    split: str | None = None

    @contextmanager
    def opened(self, default_split: str) -> Iterator[Dataset]:
        """Claim the output, and open the data."""
        with self.job.claim(self.output, [*self.data, self.model, self.choice.name, self.labels]):
            yield canonical(choose_split(open_data(self.data, labels=self.labels), self.split, default_split))

    def earlier_model(self, data: Dataset, *, through: type[Gmm | IvectorExtractor] | None = None) -> Model:
        """What --model names, with its steps cut after the one of this type. They must continue the data's."""
        assert self.model is not None
        model, fingerprint = load_model(self.model, whole=False)
        steps = model.steps
        if through:
            found = model.steps_through(through)
            if found is None:
                held = ", ".join(step.name for step in model.steps)
                raise ApldaError(
                    f"{self.model} has no {through.name} stage, only {held}; run 'aplda train {through.name}' first"
                )
            steps = found
        data.remaining(steps, str(self.model))
        return replace(model, steps=steps, inputs={"model": fingerprint})
