"""The time and memory of the largest recipe: python benchmarks/figure.py [FOLDER with train.csv and test.csv]"""

import sys
from pathlib import Path

from common import APLDA, print_table, run, scratch_folder
from wav_files import write_wav_files

if __name__ == "__main__":
    with scratch_folder() as wavs, scratch_folder() as results:
        write_wav_files(Path(sys.argv[1]) if sys.argv[1:] else None, Path(wavs))
        done = run(APLDA, "run", "fig06", "--data", wavs, "-o", results)
        print_table(["Recipe", "Time and memory"], [["fig06", done]])
