"""Write the stand-ins for two licensed corpora: python benchmarks/stand_ins.py OUT

OUT/digits.mat is scikit-learn's digits, saved as PIE is. OUT/synthetic-timit is a generated tree with TIMIT's names.
"""

import sys
from pathlib import Path

import scipy.io
from sklearn.datasets import load_digits

from acoustic_plda.corpora.synthetic import write_phones

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_phones(folder / "synthetic-timit", speakers=60, sentences=8)
    vectors, labels = load_digits(return_X_y=True)
    scipy.io.savemat(folder / "digits.mat", {"fea": vectors, "gnd": labels[:, None]})
