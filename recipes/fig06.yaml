title: "Jiang and Leung, Fig. 6: i-vector dimensions, on speakers"
notes:
  - The paper's corpus is Kingline081. An i-vector has 20 dimensions for each mixture, from 40 to 2,560.
  - "Chosen here: 1 and 3 PLDA iterations; a linear SVM with C = 1."
config: paper
max_exact_hours: 1
sweep:
  ubm.mixtures: [2, 4, 8, 16, 32, 64, 128]
systems:
  - name: PLDA
    sweep: {plda.iterations: [1, 3]}
  - name: SVM
    set: {classifier: svm}
symbols: {ubm.mixtures: mixtures, plda.iterations: EM iterations}
figures:
  - name: fig06
    title: PLDA (OrdinCond) and SVM
    x: ubm.mixtures
    x_label: UBM mixtures (20 i-vector dimensions each)
    log_x: true
    series: [system, plda.iterations]
claims:
  - text: On speakers, PLDA beats the SVM
    higher: {system: PLDA, plda.iterations: [3]}
    lower: {system: SVM}
  - text: Accuracy grows with the dimension
    higher: {system: PLDA, ubm.mixtures: [32, 64, 128]}
    lower: {system: PLDA, ubm.mixtures: [2, 4, 8]}
  - text: More EM iterations help
    higher: {plda.iterations: [3]}
    lower: {plda.iterations: [1]}
