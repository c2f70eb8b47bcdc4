# For embeddings from another tool: regularised PLDA on length-normalised vectors.
projections: [length_norm]
plda:
  init: data  # at full rank this start is an unbiased estimate of both covariances, and needs no EM
  iterations: 0
  shrinkage: auto
  smoothing: auto
pieces: {seconds: auto}  # for the presets of audio that extend this one
validation: {estimate: true, calibrate: true, rescale: true}
