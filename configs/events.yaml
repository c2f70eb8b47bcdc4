# For annotated sounds: a track for each class, at time scales that the annotations give. Of the settings, those of
# mfcc, events and encoder act, with seed and validation.folds.
extends: scene
mfcc: {channels: mix}
companions: []
events: {tag: true}
