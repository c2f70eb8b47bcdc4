"""aplda adapt: move a model to a new domain, from data without labels."""

from collections.abc import Sequence
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.model_outputs import replace_model
from acoustic_plda.data.inputs import canonical, choose_split
from acoustic_plda.errors import counted, warn
from acoustic_plda.tasks import adapt as task
from acoustic_plda.tasks.adapt import Method
from acoustic_plda.tasks.scorer import Scorer

_DESCRIPTIONS = {
    Method.CLASSES: "taking them to be mostly of the model's classes",
    Method.DOMAIN: "taking them to be of other classes",
    Method.KALDI: "as Kaldi's ivector-adapt-plda does",
}


def adapt(job: Job, path: Path, data: Sequence[str], output: Path, *, method: str, split: str | None) -> Summary:
    asked = Method.parse(method)
    summary = Summary()
    with job.claim(output, [path, *data]):
        scorer = Scorer.open(path, criteria=())
        dataset = canonical(choose_split(job.open_data(data, labels="none", model=scorer.model), split, "all"))
        (model, inputs, used), warnings = task.adapt(scorer, dataset, job.workers, job.options, asked)
        summary.count(inputs)
        warn(warnings)
        summary.facts |= {"output": str(output), "model": replace_model(job, output, model), "method": str(used)}
    summary.lines.append(f"{output}: adapted to {counted(inputs.ok.sum(), 'inputs')}, {_DESCRIPTIONS[used]}")
    return summary
