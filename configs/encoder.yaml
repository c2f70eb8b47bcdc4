# For --encoder alone: the pretrained network's vectors, under the back end of vectors.
extends: vectors
embedding: encoder
mfcc: {window_ms: 32, shift_ms: 10, mel_bands: 64, coefficients: 64, remove_offset: true, measure_quality: true}
wccn: {shrinkage: auto}  # which comes first for the layers of Whisper and wav2vec 2.0
