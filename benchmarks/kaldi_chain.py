"""Kaldi's i-vector chain on two cores, in the stages that aplda has.

The back end is the one that suits few classes: LDA, length normalisation, and PLDA with no normalisation of its own.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from common import Run, run

_MFCC = "--frame-length=40 --frame-shift=20 --window-type=hamming --num-ceps=20 --num-mel-bins=40 --dither=0"


def kaldi(script: str, folder: Path) -> Run:
    """In the script, ``both COMMAND`` runs it for $half = 0 and 1 at once."""
    both = 'both() { half=0 eval "$1" & first=$!; half=1 eval "$1"; wait $first; }\n'
    return run("bash", "-euo", "pipefail", "-c", both + script, folder=folder, OPENBLAS_NUM_THREADS="1", LC_ALL="C")


def write_speakers(folder: Path, labels: dict[str, str]) -> None:
    members = defaultdict(list)
    for key, label in labels.items():
        members[label].append(key)
    (folder / "utt2spk").write_text("".join(f"{key} {label}\n" for key, label in labels.items()))
    (folder / "spk2utt").write_text("".join(f"{label} {' '.join(keys)}\n" for label, keys in members.items()))


def _list_files(wavs: Path, part: str, folder: Path) -> dict[str, str]:
    files = {f"{part}{number:07}": path for number, path in enumerate(sorted((wavs / part).rglob("*.wav")))}
    for half, keys in enumerate(np.array_split(list(files), 2)):
        (folder / f"{part}{half}.scp").write_text("".join(f"{key} {files[key]}\n" for key in keys))
    return {key: path.relative_to(wavs / part).parts[0] for key, path in files.items()}


def run_chain(wavs: Path, folder: Path, mixtures: int, rank: int, deltas: int) -> tuple[dict[str, Run], float]:
    """Each stage's run, and the accuracy."""
    train, test = (_list_files(wavs, part, folder) for part in ("train", "test"))
    write_speakers(folder, train)
    classes = sorted(set(train.values()))
    (folder / "trials").write_text("".join(f"{name} {key}\n" for key in test for name in classes))
    slopes = f"ark:- | add-deltas --delta-order={deltas} ark:- " if deltas else ""
    features = f"both 'compute-mfcc-feats {_MFCC} --use-energy=false scp:PART$half.scp {slopes}ark:PART$half.feats'\n"
    posteriors = "both 'gmm-global-get-post --n=20 --min-post=0.025 ubm ark:PART$half.feats ark:PART$half.post'\n"
    inputs = "ark:PART$half.feats ark,s,cs:PART$half.post"
    ivectors = f"both 'ivector-extract extractor {inputs} ark:PART$half.w'; cat PART0.w PART1.w >PART.w\n"
    centre = "ivector-subtract-global-mean mean ark:PART.w ark:- |"
    project = f"{centre} ivector-transform lda ark:- ark:- | ivector-normalize-length ark:- ark:PART.y\n"
    stages = {
        "features": features,
        "UBM": f"gmm-global-init-from-feats --num-gauss={mixtures} --num-iters=20 --num-frames=1000000 "
        "--num-threads=2 'ark:cat PART0.feats PART1.feats|' ubm",
        "statistics": posteriors,
        "i-vector EM": f"""
            gmm-global-to-fgmm ubm - | ivector-extractor-init --use-weights=false --ivector-dim={rank} - extractor
            for iteration in $(seq 5); do
                both 'ivector-extractor-acc-stats --num-threads=1 extractor {inputs} sums$half'
                ivector-extractor-sum-accs sums0 sums1 sums
                ivector-extractor-est --num-threads=2 extractor sums extractor
            done""",
        "i-vectors": ivectors,
        "back end": f"""
            ivector-mean ark:PART.w mean
            {centre} ivector-compute-lda --dim={min(len(classes) - 1, 100)} ark:- ark:utt2spk lda
            {project}ivector-compute-plda ark:spk2utt ark:PART.y plda
            ivector-mean ark:spk2utt ark:PART.y ark:classes ark,t:counts""",
        "scoring from WAV": f"{features}{posteriors}{ivectors}{project}ivector-plda-scoring --normalize-length=false "
        "--num-utts=ark:counts plda ark:classes ark:PART.y trials scores",
    }
    runs = {
        stage: kaldi(script.replace("PART", "test" if stage.startswith("scoring") else "train"), folder)
        for stage, script in stages.items()
    }
    best = np.loadtxt(folder / "scores", usecols=2).reshape(len(test), -1).argmax(axis=1)
    return runs, 100 * float(np.mean(np.array(classes)[best] == list(test.values())))
