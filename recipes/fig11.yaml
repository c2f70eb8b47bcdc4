title: "Jiang and Leung, Fig. 11: PLDA expands the frames, on speakers"
notes:
  - The paper's corpus is Kingline081. PLDA has 1 EM iteration, and GMMs decide by summed log-likelihood.
  - "Chosen here: 2 to 128 mixtures; H/D of 1, 2 and 3."
config: paper
set: {classifier: gmm}
sweep:
  gmm.mixtures: [2, 4, 8, 16, 32, 64, 128]
systems:
  - name: MFCC
  - name: Latent
    set: {latent.frames: true}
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
  - text: On speakers, latents beat MFCCs
    higher: {system: Latent}
    lower: {system: MFCC}
  - text: Expansion helps more as H grows
    higher: {latent.ratio: [3]}
    lower: {latent.ratio: [1]}
