"""The demo: synthetic voices through the real chain."""

import logging
from dataclasses import replace
from pathlib import Path

from acoustic_plda.corpora.synthetic import write_voices
from acoustic_plda.experiments.evaluation import evaluate
from acoustic_plda.pipeline.job import Job, Summary
from acoustic_plda.pipeline.score_command import score
from acoustic_plda.pipeline.scoring import Scorer
from acoustic_plda.pipeline.settings import Choice
from acoustic_plda.pipeline.training_commands import Request, train_model
from acoustic_plda.store.outputs import results_folder

log = logging.getLogger(__name__)

VOICES, CLIPS = 10, 20
NOTICE = (
    f"The {VOICES} voices are synthetic: these figures show that the chain works, and say nothing about real speech."
)


def run_demo(job: Job, folder: Path, seed: int) -> Summary:
    train, test, model, scores = (folder / name for name in ("train", "test", "model", "scores.csv"))
    with results_folder(folder, job.force):
        log.info("synthesising %d voices in %s", VOICES, folder)
        write_voices(folder, voices=VOICES, clips=CLIPS, seed=seed)
        log.info("$ aplda train system %s -c quick -o %s", train, model)
        train_model(Request(job, [str(train)], model, Choice("quick")))
        log.info("$ aplda score %s %s --criterion all -o %s", model, test, scores)
        summary = score(job, Scorer.open(model, ["all"]), [str(test)], scores)
        report = evaluate(scores)[1]
        replace(report, title="aplda demo", notes=[NOTICE], facts=report.facts | {"seed": seed}).save(
            folder / "report.html"
        )
    summary.facts["synthetic"] = True
    summary.lines += [
        f"Report: {folder / 'report.html'}",
        NOTICE,
        "OrdinJoint is expected to do badly; docs/mathematics.md says why.",
    ]
    return summary
