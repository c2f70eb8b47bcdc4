title: "Jiang and Leung, Fig. 13: PLDA reduces concatenated frames"
notes:
  - The paper's corpus is DCASE2013. GMMs have 128 mixtures, and PLDA has 1 EM iteration.
  - "Chosen here: audio at 44.1 kHz; L in powers of two."
  - The paper does not give the units of its MFCCs, on which the transform depends. They are taken both as they
    come and standardised.
config: paper
set: {classifier: gmm, gmm.mixtures: 128, mfcc.sample_rate: 44100}
sweep:
  frames.concatenate: [2, 4, 8, 16, 32]
systems:
  - name: Concatenated MFCC
  - name: Latent
    set: {latent.frames: true}
    sweep: {latent.ratio: [0.25, 0.5, 1]}
  - name: Standardised latent
    set: {latent.frames: true, latent.standardise: true}
    sweep: {latent.ratio: [0.25, 0.5, 1]}
symbols: {frames.concatenate: L, latent.ratio: H/D}
figures:
  - name: fig13
    title: 128-mixture GMMs on concatenated frames
    x: frames.concatenate
    x_label: Frames concatenated, L (D = 20 L)
    log_x: true
    series: [system, latent.ratio]
claims:
  - text: Concatenation degrades GMMs
    higher: {system: Concatenated MFCC, frames.concatenate: [2]}
    lower: {system: Concatenated MFCC, frames.concatenate: [16, 32]}
  - text: The transform helps on concatenated frames
    higher: {system: Latent}
    lower: {system: Concatenated MFCC}
  - text: The transform helps on concatenated frames, if the MFCCs are standardised
    higher: {system: Standardised latent}
    lower: {system: Concatenated MFCC}
