"""Every setting changes what a model says. A new setting fails here until it has a case."""

import numpy as np
import pytest
from helpers import clusters, invoke, sets, table, write_audio, write_vectors

from acoustic_plda.config.loading import known_keys
from acoustic_plda.corpora.synthetic import speak

SMALL = "ubm.mixtures=2 ubm.iterations=1 ivector.rank=4 ivector.iterations=1 gmm.mixtures=2 gmm.iterations=1"
AUGMENTED = "augment.copies=1"
SPECTRAL = "augment.copies=2 augment.spectra=true"
SPEECH = "speech.detect=true"
LOCAL, MIXTURE = "classifier=local-plda local_plda.pooling=0", "classifier=mixture-plda mixture_plda.pooling=0"

# For each key: the other settings under which it acts, and a value that differs from the default and from those.
ON_AUDIO = {
    "seed": ("", 1),
    "embedding": ("", "supervector"),
    "mfcc.sample_rate": ("", 8000),
    "mfcc.adapt_rate": ("mfcc.sample_rate=22050", True),
    "mfcc.adapt_band": ("mfcc.high_hz=90 mfcc.window_ms=100 mfcc.mel_bands=4 mfcc.coefficients=4", True),
    "mfcc.window_ms": ("", 30),
    "mfcc.shift_ms": ("", 10),
    "mfcc.coefficients": ("", 12),
    "mfcc.mel_bands": ("", 30),
    "mfcc.low_hz": ("", 300),
    "mfcc.high_hz": ("", 4000),
    "mfcc.preemphasis": ("", 0),
    "mfcc.channels": ("", "first"),
    "mfcc.raw_rate": ("", 16000),
    "mfcc.centred_frames": ("mfcc.centred_frames=1 plda.shrinkage=0.5", 2),
    "augment.copies": (AUGMENTED, 2),
    "augment.max_inputs": (AUGMENTED, 6),
    "augment.equaliser_db": (AUGMENTED, 12),
    "augment.min_snr_db": (AUGMENTED, 0),
    "augment.max_snr_db": (AUGMENTED, 16),
    "augment.spectra": (AUGMENTED, True),
    "augment.telephone_copies": (SPECTRAL, 1),
    "augment.min_seconds": (SPECTRAL, 0.2),
    "pieces.seconds": ("", 0.25),
    "mfcc.remove_offset": ("", True),
    "mfcc.measure_quality": (f"{AUGMENTED} validation.calibrate=true", True),
    "speech.detect": ("", True),
    "speech.noise_subtraction": (SPEECH, 0),
    "speech.compression": (SPEECH, 0),
    "speech.equalisation": (SPEECH, 1),
    "speech.telephone_band": (SPEECH, True),
    "companions": (SPEECH, "telephone"),
    "frames.coefficients": ("", 8),
    "frames.deltas": ("", 1),
    "frames.silence_db": ("", 10),
    "frames.mean_norm": ("", "c0"),
    "frames.concatenate": ("", 2),
    "latent.frames": ("", True),
    "ubm.mixtures": ("", 3),
    "ubm.iterations": ("", 4),
    "ubm.frames_per_mixture": ("", 20),
    "ivector.rank": ("", 3),
    "ivector.solver": ("", "fast"),
    "ivector.iterations": ("", 3),
    "ivector.minimum_divergence": ("", True),
    "supervector.relevance": ("embedding=supervector", 2),
    "pooled.percentile_spectra": ("embedding=pooled", True),
    "pooled.peak_spectra": ("embedding=pooled", True),
    "gmm.mixtures": ("classifier=gmm", 3),
    "gmm.iterations": ("classifier=gmm", 4),
    "gmm.frames_per_mixture": ("classifier=gmm", 20),
}
ON_VECTORS = {
    "projections": ("", "length_norm"),
    "classifier": ("", "svm"),
    "head": ("", "independent"),
    "criterion": ("", "GeoCond"),
    "latent.ratio": ("projections=latent", 0.5),
    "latent.iterations": ("projections=latent", 3),
    "latent.standardise": ("projections=latent", True),
    "latent.init": ("projections=latent", "data"),
    "pca.dim": ("projections=pca pca.dim=4", 3),
    "wccn.shrinkage": ("projections=wccn", 0.9),
    "plda.centring": ("", 0.5),
    "nap.dim": ("projections=nap nap.dim=1", 2),
    "lda.dim": ("projections=lda", 2),
    "lda.min_dim": ("projections=lda", 5),
    "lda.shrinkage": ("projections=lda", 0.9),
    "plda.rank": ("plda.within_rank=6", 2),
    "plda.within_rank": ("", 1),
    "plda.iterations": ("", 1),
    "plda.init": ("", "data"),
    "plda.shrinkage": ("", 0.5),
    "plda.smoothing": ("", 0.5),
    "plda.cmax": ("criterion=CmaxCond", 3),
    "plda.keep_vectors": ("", False),
    "local_plda.n_regions": (LOCAL, 3),
    "local_plda.subspace_dim": (LOCAL, 3),
    "local_plda.cluster_by": (LOCAL, "class"),
    "mixture_plda.n_components": (MIXTURE, 3),
    "local_plda.pooling": (LOCAL, 0.5),
    "mixture_plda.pooling": (MIXTURE, 0.5),
    "svm.kernel": ("classifier=svm", "rbf"),
    "svm.c": ("classifier=svm", 0.001),
    "svm.gamma": ("classifier=svm svm.kernel=rbf", 5),
    "validation.estimate": ("", True),
    "validation.calibrate": ("", True),
    "validation.rescale": ("plda.shrinkage=0.9", True),
    "validation.folds": ("validation.calibrate=true", 2),
}
# Its own test shows how it changes what detect does.
OF_TIMELINES = ["task", "events.tag", "events.mixtures", "events.hidden", "events.epochs"]
# They need a network, and the tests of the encoders check the value that each gives.
OF_ENCODERS = "source layers max_pause piece_seconds cache sample_rate scale output mel_bands window high_hz snip_edges"
OF_ENCODERS = [f"encoder.{name}" for name in [*OF_ENCODERS.split(), "mean_norm"]]
# Keys that more than one classifier reads.
SHARED_BY_CLASSIFIERS = [("plda.centring", "projections=length_norm classifier=svm", 0.5)] + [
    (key, f"{classifier} {ON_VECTORS[key][0]}", ON_VECTORS[key][1])
    for classifier, keys in {
        LOCAL: "rank within_rank iterations init shrinkage smoothing",
        MIXTURE: "rank within_rank iterations init shrinkage smoothing",
        "classifier=dense-plda": "rank within_rank iterations init cmax",
    }.items()
    for key in (f"plda.{name}" for name in keys.split())
]

# Keys that the steps for speech and for spectra read too, and other values of some.
SHARED_BY_STEPS = [
    *((f"frames.{name}", SPEECH, value) for name, value in {"coefficients": 8, "deltas": 1, "silence_db": 5}.items()),
    *(
        (f"augment.{name}", SPECTRAL, ON_AUDIO[f"augment.{name}"][1])
        for name in ("equaliser_db", "min_snr_db", "max_snr_db")
    ),
    ("frames.mean_norm", SPEECH, "all"),
    ("companions", SPEECH, "device"),
    ("ivector.solver", "", "pca"),
    ("ivector.iterations", "ivector.solver=pca", 3),
]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """Trains under some settings, and gives all that the model says of its data: as words, and as numbers."""
    folder = tmp_path_factory.mktemp("settings")
    for voice in range(3):
        for clip in range(4):
            fading = speak(voice, 0, clip, 0.6) * np.geomspace(1, 0.01, 9600)
            write_audio(folder / f"audio/{voice}/{clip}.wav", np.column_stack([fading, np.roll(fading, 7) / 3]))
    (folder / "audio/0/headerless.raw").write_bytes((speak(0, 0, 9, 0.6) * 2**14).astype("<i2").tobytes())
    vectors, labels = clusters(each=12, spread=1.0)
    write_vectors(folder / "vectors.npz", vectors * [1, 2, 3, 1, 1, 0.5], labels)
    known = {}

    def outcome(data, settings):
        if (data, settings) not in known:
            arguments = sets(f"{SMALL} {settings}")
            trained = invoke(
                "train", "system", folder / data, "-c", "paper", *arguments, "-o", folder / "model", "--force"
            )
            assert trained.exit_code in (0, 3), trained.output
            invoke("score", folder / "model", folder / data, "--top", 5, "-o", folder / "scores.csv")
            rows = table(folder / "scores.csv")
            numbers = [float(row[name] or 0) for row in rows for name in ("score", "probability")]
            all_criteria = invoke("score", folder / "model", folder / data, "--criterion", "all").stdout
            known[data, settings] = (trained.stdout, rows[0]["criterion"], all_criteria.count("\n")), np.array(numbers)
        return known[data, settings]

    return outcome


def test_every_setting_has_a_case():
    assert sorted([*ON_AUDIO, *ON_VECTORS, *OF_TIMELINES, *OF_ENCODERS]) == sorted(key for key, _ in known_keys())


@pytest.mark.parametrize(
    ("key", "context", "value"),
    [(key, *case) for key, case in (ON_AUDIO | ON_VECTORS).items()] + SHARED_BY_CLASSIFIERS + SHARED_BY_STEPS,
)
def test_the_setting_is_not_ignored(outcome, key, context, value):
    data = "audio" if key in ON_AUDIO else "vectors.npz"
    words, numbers = outcome(data, context)
    changed_words, changed_numbers = outcome(data, f"{context} {key}={value}")
    assert words != changed_words or not np.allclose(numbers, changed_numbers, rtol=1e-4, atol=1e-4)


def test_a_setting_that_is_not_in_use_changes_nothing(outcome):
    """Or the test above could not fail."""
    for data, unused in [("audio", "svm.c=7"), ("vectors.npz", "mfcc.low_hz=300")]:
        (words, numbers), (same_words, same_numbers) = outcome(data, ""), outcome(data, unused)
        assert words == same_words
        np.testing.assert_allclose(numbers, same_numbers, rtol=1e-5, atol=1e-5)
