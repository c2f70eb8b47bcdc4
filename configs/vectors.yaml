# For embeddings from another tool: regularised PLDA on length-normalised vectors.
projections: [length_norm]
plda:
  init: data  # at full rank this start is the sample covariances, which EM does not improve on
  iterations: 0
  shrinkage: auto
  smoothing: 0.1
validation: {estimate: true, calibrate: true}
