title: "Jiang and Leung, Fig. 8: EM iterations, on scenes"
notes:
  - The paper's corpus is DCASE2013.
  - "Chosen here: audio at 44.1 kHz; 1 to 10 iterations; 2, 8 and 32 mixtures; OrdinCond."
config: paper
set: {mfcc.sample_rate: 44100}
systems:
  - name: PLDA
    sweep:
      ubm.mixtures: [2, 8, 32]
      plda.iterations: [1, 2, 3, 5, 7, 10]
symbols: {ubm.mixtures: mixtures, plda.iterations: EM iterations}
figures:
  - name: fig08
    title: PLDA (OrdinCond) as EM goes on
    x: plda.iterations
    x_label: PLDA EM iterations
    series: ubm.mixtures
claims:
  - text: On scenes, more EM iterations do harm
    higher: {plda.iterations: [1]}
    lower: {plda.iterations: [7, 10]}
