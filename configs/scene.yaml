# For scenes and sound events: pooled statistics, of both channels if the audio is binaural.
extends: vectors
task: sounds
embedding: pooled
mfcc: {sample_rate: 32000, adapt_rate: true, adapt_band: true, window_ms: 32, shift_ms: 10, mel_bands: 64, coefficients: 64, channels: binaural,
  remove_offset: true, measure_quality: true}
pooled: {percentile_spectra: true}
companions: [telephone]
projections: [fisher, wccn, length_norm]
wccn: {shrinkage: auto}
plda: {shrinkage: 0.99, smoothing: 0.1}
