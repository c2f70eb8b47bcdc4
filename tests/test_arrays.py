import numpy as np
import pytest

from acoustic_plda.arrays import order_by_id


@pytest.mark.parametrize("largest", [0, 255, 256, 65_535, 65_536])
def test_ids_are_ordered_stably_at_the_limits_of_each_type(largest):
    ids = np.random.default_rng(0).choice([0, largest // 2, largest], 200)
    assert order_by_id(ids).tolist() == sorted(range(200), key=ids.__getitem__)


def test_no_ids_have_an_empty_order():
    assert order_by_id(np.empty(0, np.int64)).tolist() == []
