"""How many wrong labels aplda review finds: python benchmarks/review.py LIST...

5% of each list's labels are changed at random. The figure is the share of those in the top 7% of --table.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from common import APLDA, print_table, run, scratch_folder


def measure(listing: Path, seed: int, work: Path) -> list[object]:
    with listing.open() as file:
        rows = list(csv.DictReader(file))
    random, names = np.random.default_rng(seed), sorted({row["label"] for row in rows})
    changed = set(random.choice(len(rows), len(rows) // 20, replace=False).tolist())
    for number, row in enumerate(rows):
        row |= {"id": str(number), "path": str(listing.parent.absolute() / row["path"])}
        if number in changed:
            row["label"] = random.choice([name for name in names if name != row["label"]])
    with (work / "changed.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    done = run(APLDA, "review", work / "changed.csv", "-o", work / "page.html", "--table", work / "suspects.csv")
    with (work / "suspects.csv").open() as file:
        top = [int(row["id"]) for row in csv.DictReader(file)][: round(0.07 * len(rows))]
    found = 100 * len(changed.intersection(top)) / len(changed)
    return [f"{listing.parent.name}/{listing.name}", seed, found, done, (work / "page.html").stat().st_size / 1e6]


if __name__ == "__main__":
    with scratch_folder() as scratch:
        results = (measure(Path(listing), seed, Path(scratch)) for listing in sys.argv[1:] for seed in range(3))
        print_table(["List", "Seed", "Found (%)", "Time", "Page (MB)"], results)
