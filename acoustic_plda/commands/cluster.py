"""aplda cluster: group unlabelled inputs."""

from collections.abc import Sequence
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import is_table_of, writing
from acoustic_plda.data.files import with_distinct_ids
from acoustic_plda.data.inputs import canonical, choose_split
from acoustic_plda.errors import counted, warn
from acoustic_plda.features.networks.hub_files import VOICES
from acoustic_plda.ledger.listing import ledger_of_one_run
from acoustic_plda.ledger.storage import remove_ledger, save_ledger
from acoustic_plda.store.container import is_artifact
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.tasks import cluster as task
from acoustic_plda.tasks.cluster import GroupRow
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.training.choice import Choice
from acoustic_plda.training.encoders import untrained_model

_FIRST_COLUMNS = ("id", "group", "score", "label", "status")  # which every release has written


def scorer_for_groups(model: Path) -> Scorer:
    """Open a model, or make one of an encoder."""
    is_network = model.suffix.lower() in (".onnx", ".tflite") or (model / "config.json").is_file()
    is_encoder = is_network or (str(model) == VOICES and not model.exists())
    if is_encoder and not (model.is_file() and is_artifact(model)):
        return Scorer.of(untrained_model(Choice(encoder=str(model), segmenter="none")), str(model))
    return Scorer.open(model, criteria=())


def cluster(
    job: Job,
    scorer: Scorer,
    data: Sequence[str],
    output: Path | None,
    *,
    count: int | None,
    labels: str,
    split: str | None,
) -> Summary:
    """Write each input's group, and a ledger by which review finds its audio."""
    summary = Summary(facts={"output": output and str(output), "model": scorer.fingerprint})
    is_ours = is_table_of(_FIRST_COLUMNS, GroupRow._fields)
    with job.claim(output, [*data, scorer.name, labels], is_ours, writes_ledger=True):
        dataset = canonical(choose_split(job.open_data(data, labels=labels, model=scorer.model), split, "all"))
        dataset = with_distinct_ids(dataset, scorer.model.steps)
        (inputs, rows), warnings = task.cluster(scorer, dataset, job.workers, job.options, count)
        summary.count(inputs)
        warn(warnings)
        writer = TableWriter(output.suffix if output else ".csv", GroupRow._fields)
        with writing(output) as file:
            file.writelines(writer.framed([writer.rows(rows)]))
        if output and dataset.is_audio:
            save_ledger(output, ledger_of_one_run(dataset, inputs))
        elif output:
            remove_ledger(output)
    summary.facts["groups"] = n_groups = max(row.group or 0 for row in rows)
    summary.lines.append(f"{output or 'stdout'}: {counted(inputs.ok.sum(), 'inputs')} in {counted(n_groups, 'groups')}")
    if n_groups == 1 and not count:
        summary.lines.append("No clear groups were found; if you know their number, give --groups.")
    return summary
