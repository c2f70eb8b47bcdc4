title: "Yang and Sun, Fig. 1: local PLDA on TIMIT's phones"
notes:
  - 48 phone classes are trained, and scored as 39. For the development set, pass --set protocol.test=dev.
  - Where the folders do not say who is in TRAIN or TEST, every third speaker is held out to test.
  - "Chosen here: a phone's vector is 11 frames of 13 MFCCs (25 ms, every 10 ms) and its log duration, 144 values;
    regions by k-means on the vectors; Jiang and Leung's PLDA with 3 iterations; fusion by WeightedSum; the values
    of S besides 0, 50, 60 and 120. The EER is over all pairs of class and test phone."
config: paper
set:
  mfcc: {window_ms: 25, shift_ms: 10, coefficients: 13, mel_bands: 26, centred_frames: 11}
  classifier: local-plda
  local_plda.pooling: 0
merge: {ao: aa, ax: ah, cl: sil, el: l, en: n, epi: sil, ix: ih, vcl: sil, zh: sh}
systems:
  - name: Local PLDA
    sweep:
      local_plda.n_regions: [1, 2, 3]
      local_plda.subspace_dim: [0, 20, 40, 50, 60, 80, 100, 120]
symbols: {local_plda.n_regions: C, local_plda.subspace_dim: S}
figures:
  - name: local-timit
    title: Local PLDA by regions and subspace
    x: local_plda.subspace_dim
    x_label: Subspace dimensions, S (0 is no projection)
    y: [accuracy, eer]
    series: local_plda.n_regions
claims:
  - text: Several local models beat one
    higher: {local_plda.n_regions: [2, 3]}
    lower: {local_plda.n_regions: [1]}
  - text: One model has a higher EER than several
    higher: {local_plda.n_regions: [1]}
    lower: {local_plda.n_regions: [2, 3]}
    measure: eer
  - text: A small subspace does harm
    higher: {local_plda.subspace_dim: [50, 60]}
    lower: {local_plda.subspace_dim: [20]}
