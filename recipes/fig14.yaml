title: "Jiang and Leung, Fig. 14: the time of the PLDA transform"
notes:
  - The paper's corpus is DCASE2013. The classifier is a GMM of 16 mixtures for each class.
  - "Chosen here: audio at 44.1 kHz. The transform's time is that of training it and applying it to the training
    frames."
config: paper
set: {classifier: gmm, gmm.mixtures: 16, latent.frames: true, mfcc.sample_rate: 44100}
systems:
  - name: Latent
    sweep:
      frames.concatenate: [1, 2, 4, 8]
      latent.ratio: [0.5, 1, 2]
symbols: {frames.concatenate: L, latent.ratio: H/D}
figures:
  - name: fig14
    title: The transform's time beside the GMMs'
    x: frames.concatenate
    x_label: Frames concatenated, L (D = 20 L)
    log_x: true
    y: [latent_seconds, classifier_seconds]
    series: latent.ratio
claims:
  - text: The transform's time grows with the dimension
    higher: {frames.concatenate: [8]}
    lower: {frames.concatenate: [1]}
    measure: latent_seconds
