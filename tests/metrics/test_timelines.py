import json
import warnings
from collections import Counter

import numpy as np
import pytest
from helpers import ROOT
from sklearn.metrics import adjusted_rand_score

from acoustic_plda.metrics.classification import adjusted_rand_index
from acoustic_plda.metrics.timelines import Alignment, diarisation_errors, event_matches, segment_matches
from acoustic_plda.spans import Span


def timelines(seed):
    """A reference in which the names overlap, and a rough copy of it."""
    random, reference, output = np.random.default_rng(seed), [], []
    for name in "abc":
        edges = np.cumsum(random.uniform(0.7, 4, 20)).reshape(-1, 2)
        reference += [Span(start, end, name) for start, end in edges.tolist()]
        kept = (edges + random.uniform(-0.3, 0.3, edges.shape))[random.random(10) < 0.8]
        output += [Span(start, end, name if random.random() < 0.7 else name + "x") for start, end in kept.tolist()]
    return reference, output


@pytest.mark.parametrize(("seed", "collar", "with_overlap"), [(0, 0.25, False), (1, 0, True), (2, 0.1, True)])
def test_diarisation_errors_are_pyannotes(seed, collar, with_overlap):
    from pyannote.core import Annotation, Segment
    from pyannote.metrics.diarization import DiarizationErrorRate, JaccardErrorRate
    from pyannote.metrics.identification import IdentificationErrorRate

    pair, annotations = timelines(seed), (Annotation(), Annotation())
    for spans, annotation in zip(pair, annotations, strict=True):
        for track, span in enumerate(spans):
            annotation[Segment(span.start, span.end), track] = span.name
    with warnings.catch_warnings(action="ignore"):
        mapped, named = (
            measure(collar=2 * collar, skip_overlap=not with_overlap)(*annotations, detailed=True)
            for measure in (DiarizationErrorRate, IdentificationErrorRate)
        )
        jer = JaccardErrorRate()(*annotations)
    assert Alignment(*pair, collar=0, with_overlap=True).jaccard_errors().mean() == pytest.approx(jer)
    expected = [mapped[name] for name in ("total", "missed detection", "false alarm", "confusion")]
    found = diarisation_errors(*pair, collar=collar, with_overlap=with_overlap)
    np.testing.assert_allclose(found, [*expected, named["confusion"]], atol=1e-4)


@pytest.mark.parametrize("case", json.loads((ROOT / "tests/fixtures/sed_eval.json").read_text())["cases"])
def test_f1_scores_are_sed_evals(case):
    pair = [[Span(*event) for event in case[side]] for side in ("reference", "output")]
    assert 0 < segment_matches(*pair).f1 == pytest.approx(case["segment_f1"])
    assert 0 < event_matches(*pair, collar=0.2).f1 == pytest.approx(case["event_f1"])


@pytest.mark.parametrize(("n_classes", "n_groups"), [(3, 5), (1, 1), (1, 4), (40, 2)])
def test_the_adjusted_rand_index_is_scikit_learns(n_classes, n_groups):
    labels = np.random.default_rng(0).integers(n_classes, size=60)
    groups = (labels + (np.arange(60) % 7 == 0)) % n_groups
    assert adjusted_rand_index(Counter(zip(labels, groups, strict=True))) == pytest.approx(
        adjusted_rand_score(labels, groups)
    )
