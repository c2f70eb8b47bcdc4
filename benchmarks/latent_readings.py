"""PLDA as a transform of frames (section IV), under each reading that the paper allows, before a GMM for each class.

Each FOLDER holds train.csv, of whose sessions every third is held out. No test list is read. The table has accuracies,
and how correlated the values are within a class.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import print_table
from field_audio import RATE, listed_clips

from acoustic_plda.arrays import Array
from acoustic_plda.engines.workers import Workers
from acoustic_plda.features.frames import Concatenation
from acoustic_plda.features.mfcc import Mfcc, MfccStream, mel_bank
from acoustic_plda.levels import Frames
from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.gmm import train_gmm
from acoustic_plda.models.plda.training import em_step, paper_start, train_plda
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics

Clip = tuple[str, str, Array]  # a label, a session and the samples
Reading = Callable[[ClassStatistics, int], Array]  # to the (D, H) matrix, for a given H


def _scaled(statistics: ClassStatistics, rank: int, scale: Array | float) -> Array:
    """For frames in other units, which matter since the paper's start ignores them."""
    scale = np.broadcast_to(scale, statistics.mean.shape)
    return scale[:, None] * train_plda(statistics.scaled(scale), rank=rank, iterations=1, init="paper").latent_matrix()


def _signed(statistics: ClassStatistics, rank: int) -> Array:
    start, size = paper_start(statistics, rank, rank), len(statistics.mean)
    for seed, loadings in enumerate((start.F, start.G)):
        loadings[:, size:] *= np.random.default_rng(seed).choice([-1, 1], loadings[:, size:].shape)
    return em_step(start, statistics).latent_matrix()


def _from_the_data(statistics: ClassStatistics, rank: int) -> Array:
    """K classes fill at most K - 1 columns, and the others are left out."""
    matrix = train_plda(statistics, rank=rank, iterations=1, init="data").latent_matrix()
    lengths = np.linalg.norm(matrix, axis=0)
    return matrix[:, lengths > 1e-6 * lengths.max()]


READINGS: dict[str, Reading] = {
    "No transform": lambda statistics, _: np.eye(len(statistics.mean)),
    "As built": lambda statistics, rank: _scaled(statistics, rank, 1),
    "MFCCs in decibels": lambda statistics, rank: _scaled(statistics, rank, 10 / np.log(10)),
    "Standardised MFCCs": lambda statistics, rank: _scaled(statistics, rank, statistics.variances**-0.5),
    "Extra columns of either sign": _signed,
    "10 EM iterations": lambda own, rank: train_plda(own, rank=rank, iterations=10, init="paper").latent_matrix(),
    "Started from the data": _from_the_data,
}


def _parts(listing: Path) -> tuple[list[Clip], list[Clip]]:
    """Hold out the second session of each class, the fifth and so on."""
    clips = list(listed_clips(listing))
    held_out = set()
    for label in {label for label, _, _ in clips}:
        held_out |= {(label, session) for session in sorted({clip[1] for clip in clips if clip[0] == label})[1::3]}
    return [clip for clip in clips if clip[:2] not in held_out], [clip for clip in clips if clip[:2] in held_out]


def _frames(listed: list[Clip], length: int) -> tuple[Array, Array, Array]:
    """All frames, and each clip's label and number of frames."""
    bank = mel_bank(sample_rate=RATE, window=640, bands=40, low_hz=0, high_hz=RATE / 2)
    mfcc = Mfcc(sample_rate=RATE, window=640, shift=320, coefficients=20, preemphasis=0.97, bank=bank)
    labels, _, signals = zip(*listed, strict=True)
    clips = Concatenation(length).apply(Frames.of([MfccStream(mfcc).feed(samples) for samples in signals]))
    return np.concatenate([frames[:] for frames in clips]), np.array(labels), clips.count


def compare(folder: Path, *, length: int, ratios: list[float], mixtures: int, step: int) -> Iterator[list[object]]:
    trained_on, held_out = _parts(folder / "train.csv")
    train, labels, count = _frames(trained_on, length)
    test, truth, test_count = _frames(held_out[::step], length)
    names, class_ids = np.unique(labels.repeat(count), return_inverse=True)
    statistics = gather_statistics(blocks_of(train, class_ids), len(names))

    def accuracy(matrix: Array) -> float:
        training, testing = (((own - statistics.mean) @ matrix).astype(np.float32) for own in (train, test))

        def scores(class_id: int) -> Array:
            blocks = blocks_of(training[class_ids == class_id])
            gmm = train_gmm(blocks, mixtures=mixtures, iterations=10, frames_per_mixture=8000)
            return np.add.reduceat(gmm.log_likelihood(testing), test_count.cumsum() - test_count)

        with Workers() as workers:
            return 100 * float(np.mean(names[np.argmax(list(workers.map(scores, range(len(names)))), axis=0)] == truth))

    for name, reading in READINGS.items():
        matrices = [reading(statistics, round(ratio * train.shape[1])) for ratio in ratios]
        within = matrices[0].T @ statistics.within @ matrices[0]
        correlations = within / np.sqrt(np.outer(np.diag(within), np.diag(within)))
        yield [name, *map(accuracy, matrices), f"{np.abs(correlations[np.triu_indices(len(within), 1)]).mean():.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--length", type=int, default=1, help="L, the frames that are joined")
    parser.add_argument("--ratios", type=float, nargs="+", default=[1, 3], help="H / D")
    parser.add_argument("--mixtures", type=int, default=32)
    parser.add_argument("--step", type=int, default=1, help="test on every so many clips")
    given = vars(parser.parse_args())
    header = ["Reading", *(f"H / D = {ratio:g}" for ratio in given["ratios"]), "Mean correlation, at the first"]
    print_table(header, compare(**given))
