"""aplda enroll: add, extend and remove a model's classes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.errors import UsageError, suggest
from acoustic_plda.pipeline.chain.storage import save_model
from acoustic_plda.pipeline.data.inputs import canonical, choose_split
from acoustic_plda.pipeline.inference import enrolment
from acoustic_plda.pipeline.inference.scoring import Scorer


def enroll(
    job: Job,
    path: Path,
    data: Sequence[str],
    output: Path,
    *,
    drop_all: bool,
    remove: Sequence[str],
    labels: str,
    split: str | None,
) -> Summary:
    if not data and not remove:
        raise UsageError("there is nothing to do; give DATA to enrol, or --remove CLASS")
    summary, remove = Summary(), [unicodedata.normalize("NFC", name) for name in remove]  # as labels are
    with job.claim(output, [path, *data]):
        scorer = Scorer.open(path, criteria=())
        classifier, before = scorer.model.get_classifier(), set(scorer.model.classes)
        if data and classifier.why_not_enrol:
            raise classifier.enrolment_error()
        if absent := [name for name in remove if name not in before]:
            raise UsageError(f"{path} has no class {absent[0]!r}; {suggest(absent[0], scorer.model.classes)}")
        model = scorer.model.with_only(() if drop_all else before - set(remove))
        if data:
            dataset = canonical(choose_split(job.open_data(data, labels=labels, model=scorer.model), split, "train"))
            dataset.rows.check_labelled(dataset.source)
            prepared = job.prepare(scorer, dataset, summary)
            summary.facts["extended"] = len(set(model.classes) & set(prepared.rows.label))
            model = enrolment.enroll(model, prepared)
        if not model.classes:
            raise UsageError("that would leave no class; keep one, or give DATA to enrol")
        model = replace(enrolment.after_change_of_classes(model), inputs=model.inputs | {"model": scorer.fingerprint})
        summary.facts |= {"output": str(output), "model": save_model(output, model), "classes": len(model.classes)}
    after = set(model.classes)
    summary.lines.append(
        f"{output}: {len(after)} classes, of which {len(after - before)} are new; {len(before - after)} removed"
    )
    return summary
