# For voices: i-vectors of the loud frames, trained on corrupted copies too.
extends: vectors
mfcc: {adapt_rate: true, window_ms: 32, shift_ms: 10, mel_bands: 64, high_hz: 7600}
augment: {copies: 2, equaliser_db: 6}
frames: {deltas: 1, silence_db: 25, mean_norm: c0}
ubm: {mixtures: auto}
ivector: {rank: auto, solver: fast, minimum_divergence: true}
projections: [wccn, length_norm]
wccn: {shrinkage: auto}
