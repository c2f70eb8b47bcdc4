"""One PLDA beside local and mixture PLDA: python benchmarks/local_models.py [FOLDER with train.npz and test.npz]"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import print_table
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedShuffleSplit

from acoustic_plda import PLDA, LocalPLDA, MixturePLDA
from acoustic_plda.corpora.synthetic import draw_from_pldas
from acoustic_plda.metrics.detection import Detection

MODELS = {
    "PLDA": PLDA(),
    "local, by vector": LocalPLDA(n_regions=3),
    "local, by class": LocalPLDA(n_regions=3, cluster_by="class"),
    "local, S = half": LocalPLDA(n_regions=3),
    "mixture": MixturePLDA(n_components=3),
}


def measure(model: Any, splits: list[Any]) -> str:
    results = []
    for train, (vectors, names) in splits:
        if model is MODELS["local, S = half"]:
            model.set_params(subspace_dim=vectors.shape[1] // 2)
        scores, labels = model.fit(*train).score_classes(vectors), np.searchsorted(model.classes_, names)
        results.append([(scores.argmax(axis=1) == labels).mean(), Detection.of_classes(scores, labels).eer])
    return "{:.1f} / {:.1f}".format(*100 * np.mean(results, axis=0))


def main() -> None:
    vectors, labels = load_digits(return_X_y=True)
    splits = StratifiedShuffleSplit(10, train_size=300, test_size=1497, random_state=0).split(vectors, labels)
    data = {
        "generated, each vector from one of 3 models": [
            draw_from_pldas(classes_span_models=True, seed=s) for s in range(5)
        ],
        "generated, each class from one of 3 models": [
            draw_from_pldas(classes_span_models=False, seed=s) for s in range(5)
        ],
        "digits": [[(vectors[rows], labels[rows]) for rows in split] for split in splits],
    }
    for folder in map(Path, sys.argv[1:]):
        files = [np.load(folder / name) for name in ("train.npz", "test.npz")]
        data[folder.name] = [[(file["vectors"], file["labels"]) for file in files]]
    print_table(
        ["Accuracy / EER", *MODELS], ([name, *(measure(m, s) for m in MODELS.values())] for name, s in data.items())
    )


if __name__ == "__main__":
    main()
