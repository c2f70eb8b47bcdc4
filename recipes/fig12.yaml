title: "Jiang and Leung, Fig. 12: PLDA expands the frames, on scenes"
notes:
  - The paper's corpus is DCASE2013. PLDA has 1 EM iteration, and GMMs decide by summed log-likelihood.
  - "Chosen here: audio at 44.1 kHz; 2 to 128 mixtures; H/D of 1, 2 and 3."
  - The paper does not give the units of its MFCCs, on which the transform depends. They are taken both as they
    come and standardised.
config: paper
set: {classifier: gmm, mfcc.sample_rate: 44100}
sweep:
  gmm.mixtures: [2, 4, 8, 16, 32, 64, 128]
systems:
  - name: MFCC
  - name: Latent
    set: {latent.frames: true}
    sweep: {latent.ratio: [1, 2, 3]}
  - name: Standardised latent
    set: {latent.frames: true, latent.standardise: true}
    sweep: {latent.ratio: [1, 2, 3]}
symbols: {gmm.mixtures: mixtures, latent.ratio: H/D}
figures:
  - name: fig12
    title: GMMs on MFCCs and on PLDA latents
    x: gmm.mixtures
    x_label: Mixtures in each class's GMM
    log_x: true
    series: [system, latent.ratio]
claims:
  - text: On scenes, H = D is best
    higher: {system: Latent, latent.ratio: [1]}
    lower: {system: Latent, latent.ratio: [2, 3]}
  - text: On scenes, H = D is best, if the MFCCs are standardised
    higher: {system: Standardised latent, latent.ratio: [1]}
    lower: {system: Standardised latent, latent.ratio: [2, 3]}
  - text: Latents gain from more mixtures
    higher: {system: Latent, gmm.mixtures: [64, 128]}
    lower: {system: Latent, gmm.mixtures: [2, 4]}
  - text: Latents gain from more mixtures, if the MFCCs are standardised
    higher: {system: Standardised latent, gmm.mixtures: [64, 128]}
    lower: {system: Standardised latent, gmm.mixtures: [2, 4]}
