# Jiang and Leung, section VI-A. This preset never changes.
mfcc: {sample_rate: 16000, window_ms: 40, shift_ms: 20, coefficients: 20}
ubm: {mixtures: 16}
ivector:
  rank: null  # mixtures x coefficients: 320
  solver: exact
  iterations: 5
plda: {init: paper, iterations: 3}  # scored by OrdinCond, its first criterion
