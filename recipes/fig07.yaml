title: "Jiang and Leung, Fig. 7: i-vector dimensions, on scenes"
notes:
  - The paper's corpus is DCASE2013. An i-vector has 20 dimensions for each mixture, from 40 to 2,560.
  - "Chosen here: audio at 44.1 kHz, with its channels mixed; C = 10; 3 PLDA iterations; a linear SVM with C = 1."
config: paper
max_exact_hours: 1
set: {mfcc.sample_rate: 44100}
sweep:
  ubm.mixtures: [2, 4, 8, 16, 32, 64, 128]
systems:
  - name: PLDA
    criteria: [OrdinCond, CmaxCond]
  - name: SVM
    set: {classifier: svm}
symbols: {ubm.mixtures: mixtures}
figures:
  - name: fig07
    title: PLDA and SVM, with few training clips
    x: ubm.mixtures
    x_label: UBM mixtures (20 i-vector dimensions each)
    log_x: true
    series: [system, criterion]
claims:
  - text: On scenes, PLDA beats the SVM at 40 dimensions
    higher: {system: PLDA, ubm.mixtures: [2]}
    lower: {system: SVM, ubm.mixtures: [2]}
  - text: PLDA degrades as the dimension grows
    higher: {system: PLDA, ubm.mixtures: [2]}
    lower: {system: PLDA, ubm.mixtures: [32, 64, 128]}
  - text: The SVM improves with the dimension
    higher: {system: SVM, ubm.mixtures: [32, 64, 128]}
    lower: {system: SVM, ubm.mixtures: [2]}
