import numpy as np
import pytest
import scipy.linalg

from acoustic_plda.models.linalg import invert_in_place, solve_in_place, whitener

random = np.random.default_rng(0)


@pytest.mark.parametrize("size", [1, 12, 13, 40, 50, 130])
def test_the_stack_inverse_and_solution_equal_numpy(size):
    factors = random.normal(size=(3, size, size + 2))
    stack = factors @ factors.mT + np.eye(size)
    inverse = stack.copy()
    invert_in_place(inverse)
    np.testing.assert_allclose(inverse, np.linalg.inv(stack), atol=1e-10)
    right = random.normal(size=(3, size))
    np.testing.assert_allclose(solve_in_place(stack, right), (inverse @ right[:, :, None])[:, :, 0], atol=1e-10)


@pytest.mark.parametrize("size", [1, 40, 41, 170])
def test_the_whitener_is_the_inverse_of_scipys_cholesky_factor(size):
    factors = random.normal(size=(size, size + 2))
    covariance = factors @ factors.T + np.eye(size)
    np.testing.assert_allclose(whitener(covariance), scipy.linalg.inv(scipy.linalg.cholesky(covariance)), atol=1e-12)
