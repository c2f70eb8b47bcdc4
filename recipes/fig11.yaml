title: "Jiang and Leung, Fig. 11: PLDA expands the frames, on speakers"
notes:
  - The paper's corpus is Kingline081. PLDA has 1 EM iteration, and GMMs decide by summed log-likelihood.
  - "Chosen here: 2 to 128 mixtures; H/D of 1, 2 and 3."
  - The paper does not give the units of its MFCCs, on which the transform depends. They are taken both as they
    come and standardised.
config: paper
set: {classifier: gmm}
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
  - name: fig11
    title: GMMs on MFCCs and on PLDA latents
    x: gmm.mixtures
    x_label: Mixtures in each class's GMM
    log_x: true
    series: [system, latent.ratio]
claims:
  - text: On speakers, expanded latents beat MFCCs
    higher: {system: Latent, latent.ratio: [2, 3]}
    lower: {system: MFCC}
  - text: On speakers, expanded latents beat MFCCs, if the MFCCs are standardised
    higher: {system: Standardised latent, latent.ratio: [2, 3]}
    lower: {system: MFCC}
  - text: Expansion helps more as H grows
    higher: {system: Latent, latent.ratio: [3]}
    lower: {system: Latent, latent.ratio: [1]}
  - text: Expansion helps more as H grows, if the MFCCs are standardised
    higher: {system: Standardised latent, latent.ratio: [3]}
    lower: {system: Standardised latent, latent.ratio: [1]}
