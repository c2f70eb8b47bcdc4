"""aplda enroll: add, extend and remove a model's classes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.model_outputs import replace_model
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.inputs import canonical, choose_split
from acoustic_plda.errors import ApldaError, UsageError, counted, some, warn
from acoustic_plda.store.kaldi_archives import read_counts
from acoustic_plda.store.kaldi_objects import key_of
from acoustic_plda.system.model import Model
from acoustic_plda.tasks import enroll as task
from acoustic_plda.tasks.scorer import Scorer


@dataclass(frozen=True, kw_only=True)
class EnrollArguments:
    """The command's arguments, under the names of its options. ``drop_all`` is --replace."""

    data: Sequence[str]
    output: Path
    drop_all: bool = False
    remove: Sequence[str] = ()
    rename: Sequence[str] = ()
    labels: str = "auto"
    split: str | None = None
    average_first: bool = False
    num_utts: Path | None = None

    @property
    def enrols_means(self) -> bool:
        return self.average_first or self.num_utts is not None


def enroll(job: Job, path: Path, request: EnrollArguments) -> Summary:
    if not (request.data or request.remove or request.rename):
        raise UsageError("there is nothing to do; give DATA to enrol, --remove CLASS or --rename OLD=NEW")
    if request.enrols_means and not request.data:
        raise UsageError("--average-first and --num-utts say how to enrol DATA; give some, or leave them out")
    summary = Summary()
    output = request.output
    with job.claim(output, [path, *request.data, request.num_utts]):
        scorer = Scorer.open(path, criteria=())
        data = _open(job, scorer.model, request) if request.data else None
        counts = partial(_listed_counts, request.num_utts) if request.num_utts else None
        means = task.Means(request.average_first, counts) if request.enrols_means else None
        enrolled, warnings = task.enroll(
            scorer,
            data,
            job.workers,
            job.options,
            remove=request.remove,
            rename=[_old_and_new(text, scorer.model) for text in request.rename],
            drop_all=request.drop_all,
            means=means,
        )
        model = enrolled.model
        inputs = enrolled.inputs
        summary.count(inputs)
        warn(warnings)
        fingerprint = replace_model(job, output, model, given_up=set(scorer.model.classes) - set(model.classes))
    summary.facts |= {"output": str(output), "model": fingerprint, "classes": len(model.classes)}
    before = set(scorer.model.classes)
    if request.data:
        kept = set() if request.drop_all else before - {unicodedata.normalize("NFC", name) for name in request.remove}
        summary.facts["extended"] = len(kept.intersection(inputs.label[inputs.ok]))
    if request.rename:
        summary.facts |= {"renamed": enrolled.new_names, "merged": enrolled.merges}
    summary.lines.append(f"{output}: {'; '.join(_describe(before, enrolled))}")
    return summary


def _describe(classes_before: set[str], enrolled: task.Enrolled) -> list[str]:
    """Say how many classes there are, and which were added, removed, renamed and merged."""
    before = {enrolled.new_names.get(name, name) for name in classes_before}
    after = set(enrolled.model.classes)
    phrases = [
        counted(len(after), "classes"),
        f"added {some(sorted(after - before)) or 'none'}",
        f"removed {some(sorted(before - after)) or 'none'}",
    ]
    if renamings := [f"{old} to {new}" for old, new in enrolled.new_names.items() if new not in enrolled.merges]:
        phrases.append(f"renamed {some(renamings)}")
    return phrases + [f"merged {' and '.join(merged)} into {name}" for name, merged in enrolled.merges.items()]


def _old_and_new(text: str, model: Model) -> tuple[str, str]:
    """Split OLD=NEW at the end of a class's name, which may hold an equals sign itself."""
    text = unicodedata.normalize("NFC", text)
    old = max((name for name in model.classes if text.startswith(name + "=")), key=len, default=text.partition("=")[0])
    return old, text[len(old) + 1 :]


def _open(job: Job, model: Model, request: EnrollArguments) -> Dataset:
    data = job.open_data(request.data, labels=request.labels, model=model, needs_labels=True)
    data = canonical(choose_split(data, request.split, "train"))
    if request.num_utts and not data.numbered and (data.rows.label == "").all():  # in Kaldi's, the key is the speaker
        labels = np.array([unicodedata.normalize("NFC", name) for name in data.rows.id.tolist()], object)
        return replace(data, rows=replace(data.rows, label=labels))
    return data


def _listed_counts(path: Path, labels: Array, ids: Array | None) -> Array:
    """Read each mean's count from a table whose keys are the means' ``ids``, or else their ``labels``."""
    if not path.is_file():
        raise ApldaError(f"--num-utts {path} is not a file; give the path of num_utts.ark, without ark: before it")
    table = {unicodedata.normalize("NFC", key): count for key, count in read_counts(path).items()}

    def count_of(name: str) -> int | None:
        name = unicodedata.normalize("NFC", name)
        return table.get(name, table.get(key_of(name)))

    if ids is not None and all(map(count_of, ids)):
        return np.array([count_of(name) for name in ids])
    if len(set(labels)) < len(labels):
        raise UsageError(
            f"some classes have several vectors, and {path} does not give each vector a count; "
            "give one mean for each class, or pass --average-first"
        )
    if missing := [name for name in labels if count_of(name) is None]:
        raise ApldaError(f"{path} has no count for {some(missing)}; give the num_utts.ark that goes with these vectors")
    return np.array([count_of(name) for name in labels])
