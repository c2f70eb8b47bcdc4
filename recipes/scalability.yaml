title: "Jiang and Leung, section III-C: the dense and the scalable formulation"
notes:
  - The paper argues this without a figure. Both formulations give the same model and the same scores.
  - "Chosen here: 40-dimensional i-vectors from 2 mixtures, and 2 to 32 training vectors in each class. Memory is
    the peak of NumPy's arrays while the classifier trains and scores."
config: paper
set: {ubm.mixtures: 2}
memory: true
sweep:
  protocol.per_class: [2, 3, 4, 6, 8, 12, 16, 32]
systems:
  - name: Scalable
  - name: Dense
    set: {classifier: dense-plda}
symbols: {protocol.per_class: J}
figures:
  - name: scalability
    title: The cost of PLDA as classes grow
    x: protocol.per_class
    x_label: Vectors in each class, J
    log_x: true
    y: [classifier_seconds, score_seconds, memory_mb]
    log_y: true
claims:
  - text: With large classes, the dense formulation takes longer to score
    higher: {system: Dense, protocol.per_class: [8, 12, 16, 32]}
    lower: {system: Scalable, protocol.per_class: [8, 12, 16, 32]}
    measure: score_seconds
