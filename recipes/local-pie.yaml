title: "Yang and Sun, Fig. 2: local PLDA on the PIE faces"
notes:
  - The data is a file of labelled vectors. 30 of each class train and the rest test, over 10 random splits.
  - "Chosen here: regions by k-means on the vectors; Jiang and Leung's PLDA with 3 iterations; fusion by
    WeightedSum; the values of S besides 0, 60, 100 and 120. The EER is over all pairs of class and test vector."
config: paper
set: {classifier: local-plda, local_plda.pooling: 0}
protocol: {kind: random, per_class: 30, repeats: 10}
systems:
  - name: Local PLDA
    sweep:
      local_plda.n_regions: [1, 2, 3]
      local_plda.subspace_dim: [0, 10, 20, 30, 40, 50, 60, 80, 100, 120]
symbols: {local_plda.n_regions: C, local_plda.subspace_dim: S}
figures:
  - name: local-pie
    title: Local PLDA by regions and subspace
    x: local_plda.subspace_dim
    x_label: Subspace dimensions, S (0 is no projection)
    y: [accuracy, eer]
    series: local_plda.n_regions
claims:
  - text: Several local models beat one
    higher: {local_plda.n_regions: [2, 3]}
    lower: {local_plda.n_regions: [1]}
  - text: A small subspace does harm
    higher: {local_plda.subspace_dim: [50, 60]}
    lower: {local_plda.subspace_dim: [10]}
  - text: The largest subspace is best
    higher: {local_plda.subspace_dim: [60, 80, 100, 120]}
    lower: {local_plda.subspace_dim: [30, 40]}
