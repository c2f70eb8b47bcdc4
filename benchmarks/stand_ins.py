"""Write scikit-learn's digits as OUT/digits.mat, saved as the licensed PIE is: python benchmarks/stand_ins.py OUT"""

import sys
from pathlib import Path

import scipy.io
from sklearn.datasets import load_digits

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    vectors, labels = load_digits(return_X_y=True)
    scipy.io.savemat(folder / "digits.mat", {"fea": vectors, "gnd": labels[:, None]})
