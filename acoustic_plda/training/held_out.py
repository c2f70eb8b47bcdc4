"""Score training vectors with back ends that were trained without them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from acoustic_plda.arrays import CACHED_ROWS, Array, slices
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Chain
from acoustic_plda.data.training_set import TrainingSet
from acoustic_plda.errors import DataError
from acoustic_plda.features.quality import conditions_of
from acoustic_plda.models.blocks import Block, blocks_of, map_vectors
from acoustic_plda.models.cross_validation import Split, cross_validate, splits_of
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.novelty import Novelty
from acoustic_plda.system.catalogue.classifiers import CLASSIFIERS, known_criteria
from acoustic_plda.system.fusion import BackEnd, Weights, count_conditions, fuse
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import measures_of
from acoustic_plda.training.branches import Tuning, embedding_of, learns_from, train_back_end
from acoustic_plda.training.folds import training_folds
from acoustic_plda.training.reembedding import Reembed

# The sample that is cross-validated has at most so many classes and rows.
MAX_CLASSES = 1000
MAX_ROWS = 20_000
_MAX_SCORES = 2**20
_MAX_STRANGERS = 3000
_ROWS_FOR_PAIRS = 400  # of each group of held-out classes
_MAX_KEPT_WIDTH = 512
_ROWS_FOR_SPREAD = 500
_ROWS_FOR_NOVELTY = 4000


def _evenly(indices: Array, max_items: int) -> Array:
    """Keep all the indices, or just ``max_items`` that are evenly spaced among them."""
    return indices if len(indices) <= max_items else indices[np.arange(max_items) * len(indices) // max_items]


def _has_ubm(steps: Chain) -> bool:
    return Model(steps, {}).steps_through(Gmm) is not None


def _without_held_out_axes(tuning: Tuning, split: Split) -> Tuning:
    """Keep a branch of i-vectors to the axes along which a split's training rows vary most.

    The extractor has seen the held-out classes too, and has axes for them that no real stranger gets. Along those they
    would lie far from every other class, and so be much too easy to reject.
    """
    config = tuning.config
    if embedding_of(tuning.branch, config) != "ivector" or "pca" in config.projections:
        return tuning
    width = tuning.columns.stop - tuning.columns.start
    pca = config.pca.model_copy(update={"dim": max(round(split.is_training.mean() * width), 1)})
    return tuning._replace(config=config.model_copy(update={"pca": pca, "projections": ("pca", *config.projections)}))


def sample_for_holding_out(data: Dataset, class_ids: Array) -> Dataset:
    """Keep small data whole. Of large data, take evenly spaced classes and rows, with those rows' copies."""
    originals = data.rows.originals
    n_classes = int(class_ids.max()) + 1
    if n_classes <= MAX_CLASSES and originals.sum() <= MAX_ROWS:
        return data
    chosen_classes = _evenly(np.arange(n_classes), MAX_CLASSES)
    candidates = np.flatnonzero(originals & np.isin(class_ids, chosen_classes))
    candidates = candidates[np.argsort(class_ids[candidates], kind="stable")]
    kept = np.zeros(len(data), bool)
    for members in np.split(candidates, np.flatnonzero(np.diff(class_ids[candidates])) + 1):
        kept[_evenly(members, MAX_ROWS // len(chosen_classes))] = True
    original_of_row = data.rows.original_of_each
    # A copy may have outlived an original that failed, and must not be taken for one of the class before.
    return data[kept[original_of_row] & (class_ids[original_of_row] == class_ids)]


class HeldOut:
    """Cross-validation of the back end on a dataset of usable vectors.

    ``tests`` are the indices of the rows that get a held-out score, and ``test_class_ids`` their true classes. If
    the rows' quality is known, some corrupted copies are among them, to show how the scores behave on worse audio.

    With few vectors, the scale of a back end's scores depends much on how many it was trained on. So each fold's scores
    are divided by its back end's *spread*: the standard deviation of a training row's scores over the classes, on
    average. Multiplying by ``spreads_of_all`` brings them to the scale of the model that is trained on everything.
    """

    def __init__(self, data: Dataset, config: Config, engine: Engine, reembed: Reembed | None = None) -> None:
        """Divide the data into folds. If its chain has learned from the labels, ``reembed`` makes it anew for each."""
        self.config = config
        self._data = data
        self._engine = engine
        self._reembed = reembed
        self._originals = data.rows.originals
        self._training_sets: dict[tuple[Split, str], TrainingSet] = {}
        self._reembedded: dict[Split, Dataset] = {}
        self.class_names, self._class_ids = index_names(data.rows.label)
        self.folds = training_folds(data.rows, config.validation.folds)
        testable = np.flatnonzero(self._originals & self.folds.testable)
        self.tests = _evenly(testable, _MAX_SCORES // len(self.class_names))
        self.rows = rows = data.rows
        self.n_steps = len(data.steps)
        self.has_shaped_embedding = _has_ubm(data.steps)
        copies = np.flatnonzero(~self._originals & self.folds.testable & np.isfinite(rows.quality["seconds"]))
        self.tests = np.union1d(self.tests, np.random.default_rng(config.seed).permutation(copies)[: len(self.tests)])
        self.test_class_ids = self._class_ids[self.tests]
        self.test_is_original = self._originals[self.tests]
        self._conditions = conditions_of(rows.quality)
        self.test_conditions = self._conditions[self.tests]
        self._counts = count_conditions(
            self._class_ids[self._originals], self._conditions[self._originals], len(self.class_names)
        )
        default = CLASSIFIERS[config.classifier].criteria[0]
        self.criterion = known_criteria()[config.criterion] if config.criterion else default

    def _prepared(self, splits: list[Split]) -> list[Split]:
        """Check some splits, and make the vectors of each without its held-out labels if the chain has seen those."""
        for split in splits:
            if len(set(self._class_ids[split.is_training])) < 2:
                raise DataError("fewer than two classes would be left to train on")
            if self._reembed:
                self._reembedded[split] = self._reembed(self.rows, self.rows[~split.is_training])
        return splits

    def _vectors(self, split: Split, indices: Array, columns: slice) -> Array:
        return self._reembedded.get(split, self._data).vectors(indices)[:, columns]

    @cached_property
    def _splits(self) -> list[Split]:
        return self._prepared(splits_of(self.folds.of_row, self.tests))

    @cached_property
    def _splits_by_class(self) -> list[Split]:
        """The splits that each hold out some whole classes. There are none if the classes are too few."""
        n_classes = len(self.class_names)
        n_groups = min(self.config.validation.folds, n_classes)
        if n_classes - math.ceil(n_classes / n_groups) < 2:
            return []
        return self._prepared(splits_of(self._class_ids % n_groups, np.flatnonzero(self._originals)))

    @cached_property
    def _everything(self) -> Split:
        return Split(np.ones(len(self._data), bool), tests=np.empty(0, int))

    def _training_set(self, tuning: Tuning, split: Split) -> TrainingSet:
        """Gather what a branch is trained on in a split. It numbers only the classes that are among those rows."""
        indices = np.flatnonzero(split.is_training & learns_from(tuning.branch, self.rows))
        columns = tuning.columns
        present, class_ids = np.unique(self._class_ids[indices], return_inverse=True)

        def blocks(chosen: Array | slice) -> list[Block]:
            blocks_of_indices = blocks_of(indices[chosen], class_ids[chosen], CACHED_ROWS)
            return map_vectors(blocks_of_indices, lambda rows: self._vectors(split, rows, columns))

        return TrainingSet(
            blocks=blocks(slice(None)),
            originals=blocks(self._originals[indices]),
            class_names=[self.class_names[class_id] for class_id in present],
            width=columns.stop - columns.start,
            engine=SERIAL,
        )

    def _train(self, tuning: Tuning, split: Split) -> BackEnd:
        """Train a back end on a split. Tunings share the split's statistics, unless those are too large to keep."""
        key = split, tuning.branch
        training_set = self._training_sets.get(key) or self._training_set(tuning, split)
        if training_set.width <= _MAX_KEPT_WIDTH:
            self._training_sets[key] = training_set
        return train_back_end(training_set, tuning, is_trial=True)

    def _score(self, back_end: BackEnd, columns: slice, split: Split, indices: Array) -> Array:
        batches = (self._vectors(split, indices[run], columns) for run in slices(len(indices), CACHED_ROWS))
        return np.concatenate([back_end.classifier.score(back_end.project(batch), self.criterion) for batch in batches])

    def _spread(self, back_end: BackEnd, columns: slice, split: Split) -> float:
        indices = _evenly(np.flatnonzero(split.is_training & self._originals), _ROWS_FOR_SPREAD)
        return float(self._score(back_end, columns, split, indices).std(axis=1).mean()) + 1e-300

    def _train_and_score(self, tuning: Tuning, split: Split, tests: Array) -> Array:
        """Give the (tests, classes that are trained on) scores of a split's back end, in units of its spread."""
        back_end = self._train(tuning, split)
        return self._score(back_end, tuning.columns, split, tests) / self._spread(back_end, tuning.columns, split)

    def spreads_of_all(self, tunings: Sequence[Tuning]) -> list[float]:
        """Give the spread of each tuning's back end, once it is trained on all the rows."""
        everything = self._everything

        def spread(tuning: Tuning) -> float:
            return self._spread(self._train(tuning, everything), tuning.columns, everything)

        return list(self._engine.map(spread, tunings))

    def scores(self, tunings: Sequence[Tuning]) -> list[Array]:
        """Give each tuning's (tests, classes) scores in units of the spread, from back ends without the row's fold."""

        def fit(tuning: Tuning, split: Split) -> tuple[BackEnd, slice]:
            return self._train(tuning, split), tuning.columns

        def score(fitted: tuple[BackEnd, slice], split: Split) -> Array:
            of_known = self._score(*fitted, split, split.tests) / self._spread(*fitted, split)
            # A class whose only session is held out, along with other classes, is no rival in this fold.
            scores = np.repeat(of_known.min(axis=1, keepdims=True), len(self.class_names), axis=1)
            scores[:, np.unique(self._class_ids[split.is_training])] = of_known
            return scores

        return [trial.scores for trial in cross_validate(fit, score, tunings, self._splits, self._engine)]

    def fused(self, weights: Sequence[Weights], scores: Mapping[str, Array]) -> Array:
        """Fuse each branch's (tests, classes) scores as the model would."""
        return fuse(weights, scores, self.test_conditions, self._counts)

    def novelty(self, columns: slice, split: Split | None = None) -> Novelty:
        """Fit a measure of novelty to the originals that a split trains on, or to all."""
        split = split or self._everything
        indices = _evenly(np.flatnonzero(self._originals & split.is_training), _ROWS_FOR_NOVELTY)
        return Novelty.fit(self._vectors(split, indices, columns))

    def measures(self, columns: slice) -> Array:
        """Give the (tests, measures), with each row's novelty against the other folds."""

        def score(novelty: Novelty, split: Split) -> Array:
            return novelty.of(self._vectors(split, split.tests, columns))

        (trial,) = cross_validate(self.novelty, score, [columns], self._splits, self._engine)
        return measures_of(self.rows.quality[self.tests], trial.scores)

    def pair_scores(self, tuning: Tuning) -> tuple[Array, Array]:
        """Score pairs of rows whose classes were held out, and give the target scores and the non-target ones.

        Either may be empty. Where the rows have sessions, a target pair spans two.
        """

        def score_pairs(split: Split) -> tuple[Array, Array]:
            held = split.tests
            tests = held[np.argsort(self._class_ids[held], kind="stable")]
            # Of many classes only the first are taken, so that each keeps about four rows.
            n_taken = max(1, len(tests) // (4 * len(set(self._class_ids[held])))) * _ROWS_FOR_PAIRS
            tests = _evenly(tests[:n_taken], _ROWS_FOR_PAIRS)
            back_end = self._train(tuning, split)
            vectors = back_end.project(self._vectors(split, tests, tuning.columns))
            first, second = np.triu_indices(len(tests), 1)
            scores = back_end.classifier.score_pairs(vectors, vectors, self.criterion)[first, second]
            class_ids = self._class_ids[tests]
            sessions = index_names(self.rows.session[tests])[1]
            is_target = class_ids[first] == class_ids[second]
            spans_sessions = is_target & (sessions[first] != sessions[second])
            return scores[spans_sessions if spans_sessions.any() else is_target], scores[~is_target]

        found = [(np.empty(0), np.empty(0)), *self._engine.map(score_pairs, self._splits_by_class)]
        return np.concatenate([pair[0] for pair in found]), np.concatenate([pair[1] for pair in found])

    def stranger_scores(
        self, tunings: Sequence[Tuning], spreads: Sequence[float], weights: Sequence[Weights]
    ) -> Array | None:
        """Give the best fused score of some rows whose whole class was held out, or None with too few classes."""
        splits = self._splits_by_class
        if not splits:
            return None

        def strangers_of(split: Split) -> Array:
            return _evenly(split.tests, _MAX_STRANGERS // len(splits))

        def score_strangers(task: tuple[Split, Tuning]) -> Array:
            split, tuning = task
            return self._train_and_score(_without_held_out_axes(tuning, split), split, strangers_of(split))

        results = iter(
            list(self._engine.map(score_strangers, [*itertools.product(splits, tunings)], "held-out classes"))
        )
        best = []
        for split in splits:
            scores = {tuning.branch: next(results) * spread for tuning, spread in zip(tunings, spreads, strict=True)}
            counts = self._counts[np.unique(self._class_ids[split.is_training])]
            best.append(fuse(weights, scores, self._conditions[strangers_of(split)], counts).max(axis=1))
        return np.concatenate(best)
