"""Held-out tracks choose how each class of event is decoded, and the events' length chooses the features."""

from dataclasses import replace

import numpy as np
from helpers import aplda

from acoustic_plda.corpora.synthetic_recordings import soundscape
from acoustic_plda.system.heads.tracks import HeldOutTracks, fit_decoder
from acoustic_plda.system.storage import load_model


def test_fading_events_get_hysteresis_and_repeats_stay_apart(frog_model):
    tagger = replace(load_model(frog_model)[0].classifier, is_multi_label=True, is_background=np.zeros(2))
    tagger = replace(tagger, outputs=tagger.outputs.select(np.arange(2)))
    starts = np.arange(20, 4000, 100)
    fading = np.tile([0.01] * 20 + [0.95] * 10 + [0.2] * 30 + [0.01] * 10 + [0.4] * 20 + [0.01] * 10, 40)
    repeating = np.tile([0.45] * 20 + [0.95] * 80, 40)
    events = [np.column_stack([starts, starts + 40]), np.column_stack([starts, starts + 80])]
    tracks = np.column_stack([fading, repeating])
    steps = np.arange(4000)
    held_out = HeldOutTracks(
        log_odds=np.log(tracks / (1 - tracks)),
        targets=np.column_stack([(steps % 100 >= 20) & (steps % 100 < end) for end in (60, 100)]),
        is_annotated=np.ones(4000, bool),
        events=events,
        is_tested=np.ones(2, bool),
        vectors=np.random.default_rng(0).normal(size=(4000, 3)),
        folds=steps // 1000,
    )
    fitted, _ = fit_decoder(tagger, held_out, max_reach=50)
    runs = fitted.runs(held_out.log_odds)
    for class_id, true in enumerate(events):
        found = [[run.steps.start, run.steps.stop] for run in runs if run.class_id == class_id]
        np.testing.assert_allclose(found, true, atol=2)


def test_long_events_are_pooled_over_longer(frog_model, tmp_path):
    for seed in range(2):
        soundscape(tmp_path / f"long/{seed}.wav", seed, seconds=(4.5, 4.5), count=2)
    aplda("train", "system", tmp_path / "long", "-o", tmp_path / "model", "--set", "events.mixtures=0")
    long, short = (load_model(path)[0].steps[-1] for path in (tmp_path / "model", frog_model))
    assert [round(seconds, 1) for _, seconds in long._embeddings] == [1.5] and short.pooled_seconds < 1.5
