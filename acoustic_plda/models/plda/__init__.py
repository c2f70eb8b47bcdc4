"""PLDA: the model, its training and its criteria; and its local, mixture, dense and Kaldi forms."""
