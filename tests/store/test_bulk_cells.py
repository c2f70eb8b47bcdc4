import numpy as np
import pytest

from acoustic_plda.store.table_writer import TableWriter


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
def test_bulk_lines_are_the_ordinary_ones(suffix):
    writer, names = TableWriter(suffix, ["name", "100%"]), ["a", "", "é, ÿ", "=1+1", 'x"\0y', None]
    columns = dict(zip(writer.names, [writer.bulk(names), writer.bulk(range(6))], strict=True))
    assert writer.bulk_lines(columns) == writer.rows(zip(names, range(6), strict=True))


@pytest.mark.parametrize("odd", [0.0, -1e-9, 9.9999999, 1e30, np.inf, np.nan])
def test_bulk_decimals_are_pythons(odd):
    random, writer = np.random.default_rng(0), TableWriter(".csv", ["x"])
    numbers = np.append(random.normal(size=500) * 10.0 ** random.integers(-7, 5, 500), odd)
    lines = writer.bulk_lines({"x": writer.bulk_decimals(numbers, places=6)}).decode().split("\n")[:-1]
    assert lines == [f"{number:.6f}".replace("nan", "") for number in numbers]
