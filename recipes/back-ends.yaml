title: PLDA and the cosine on speakers that neither has seen
protocol: {kind: trials, train: background, enroll: train, test: test}
systems:
  - name: Cosine
    set: {classifier: cosine}
  - name: PLDA
    config: vectors
claims:
  - text: The cosine has a higher EER than PLDA
    higher: {system: Cosine}
    lower: {system: PLDA}
  - text: The cosine has a higher minDCF than PLDA
    higher: {system: Cosine}
    lower: {system: PLDA}
    measure: min_dcf
