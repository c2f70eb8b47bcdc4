"""The arguments that every train and extract command has."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from acoustic_plda.commands.job import Job
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.duplicates import warn_of_overlap
from acoustic_plda.data.inputs import canonical, choose_split
from acoustic_plda.errors import ApldaError
from acoustic_plda.models.embeddings.ivector import IvectorExtractor
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.store.container import is_artifact
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import load_model
from acoustic_plda.training.choice import Choice


@dataclass(frozen=True, kw_only=True)
class Request:
    job: Job
    data: Sequence[str]
    output: Path
    choice: Choice
    labels: str = "auto"
    model: Path | None = None
    split: str | None = None
    background: str = ""

    @cached_property
    def _stored_model(self) -> tuple[Model, str]:
        assert self.model is not None
        return load_model(self.model, whole=False)

    @contextmanager
    def opened(
        self, default_split: str, is_ours: Callable[[Path], bool] = is_artifact, *, keeps_empty: bool = False
    ) -> Iterator[Dataset]:
        """Claim the output, and open the data."""
        with self.job.claim(
            self.output, [*self.data, self.model, self.choice.name, self.choice.encoder, self.labels], is_ours
        ):
            model = self._stored_model[0] if self.model else None
            labels = "annotations" if self.background and self.labels.lower() == "auto" else self.labels
            whole = self.job.open_data(
                self.data,
                labels=labels,
                model=model,
                needs_labels=default_split == "train",
                keeps_empty=keeps_empty,
                is_multi_label=self.choice.is_multi_label,
                allows_empty_folders=self.job.continues(self.output),
            )
            chosen = choose_split(whole, self.split, default_split)
            if len(chosen) < len(whole) and default_split == "train":
                in_training = whole.rows.split == chosen.rows.split[0]
                warn_of_overlap(whole, [(in_training, ~in_training)])
            yield canonical(chosen, self.job.workers)

    def earlier_model(self, data: Dataset, *, through: type[Gmm | IvectorExtractor] | None = None) -> Model:
        """Give what --model names, cut after its step of the type ``through``. Its steps must continue the data's."""
        model, fingerprint = self._stored_model
        steps = model.steps
        if through:
            found = model.steps_through(through)
            if found is None:
                held = ", ".join(step.name for step in model.steps)
                raise ApldaError(
                    f"{self.model} has no {through.name} stage, only {held}; run 'aplda train {through.name}' first"
                )
            steps = found
        data.check_continued_by(steps, str(self.model))
        return replace(model, steps=steps, inputs={"model": fingerprint})
