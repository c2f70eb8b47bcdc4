"""The demo: synthetic voices through the real chain."""

import logging
from pathlib import Path

from acoustic_plda.commands import train as train_command
from acoustic_plda.commands.evaluate.command import evaluate
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import results_folder
from acoustic_plda.commands.request import Request
from acoustic_plda.commands.score import score
from acoustic_plda.corpora.synthetic import write_voices
from acoustic_plda.corpora.synthetic_recordings import write_practice_data
from acoustic_plda.pages.report import save_report
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.training.choice import Choice

log = logging.getLogger(__name__)

VOICES = 10
CLIPS = 20
NOTICE = (
    f"The {VOICES} voices are synthetic: these figures show that the chain works, and say nothing about real speech."
)


def run_demo(job: Job, folder: Path, seed: int) -> Summary:
    train, test, model, scores = (folder / name for name in ("train", "test", "model", "scores.csv"))
    with results_folder(folder, job.force):
        log.info("synthesising %d voices in %s", VOICES, folder)
        write_voices(folder, voices=VOICES, clips=CLIPS, seed=seed)
        write_practice_data(folder, known_voices=VOICES, seed=seed)
        log.info("$ aplda train system %s -c quick -o %s", train, model)
        train_command.train(Request(job=job, data=[str(train)], output=model, choice=Choice("quick")), "system")
        log.info("$ aplda score %s %s --criterion all -o %s", model, test, scores)
        summary = score(job, Scorer.open(model, ["all"]), [str(test)], scores)
        result = evaluate(scores)
        result.title = "aplda demo"
        result.caveats.append(NOTICE)
        result.settings["seed"] = seed
        save_report(result, folder / "report.html")
    summary.facts["synthetic"] = True
    summary.lines += [
        f"Report: {folder / 'report.html'}",
        NOTICE,
        "OrdinJoint is expected to do badly; docs/mathematics.md says why.",
    ]
    return summary
