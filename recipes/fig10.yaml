title: "Jiang and Leung, Fig. 10: PLDA and GMMs on MFCC frames, on scenes"
notes:
  - The paper's corpus is DCASE2013. Both models decide by the frames' summed log-likelihood.
  - "Chosen here: audio at 44.1 kHz; 1 to 128 mixtures; 3 PLDA iterations."
config: paper
set: {mfcc.sample_rate: 44100}
systems:
  - name: GMM
    set: {classifier: gmm}
    sweep:
      gmm.mixtures: [1, 2, 4, 8, 16, 32, 64, 128]
  - name: PLDA on frames
    set: {embedding: none}
symbols: {gmm.mixtures: mixtures}
figures:
  - name: fig10
    title: PLDA and GMMs on MFCC frames
    x: gmm.mixtures
    x_label: Mixtures in each class's GMM
    log_x: true
claims:
  - text: GMMs do better than PLDA on MFCC frames
    higher: {system: GMM, gmm.mixtures: [16, 32, 64, 128]}
    lower: {system: PLDA on frames}
