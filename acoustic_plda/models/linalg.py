"""Linear algebra that several models share. NumPy only: it releases the interpreter lock, and imports quickly.

A stack is an array of shape (N, size, size), whose N matrices are symmetric and positive definite.
"""

from collections.abc import Callable

import numpy as np

from acoustic_plda.arrays import Array, slices

_LAPACK_UP_TO = 12  # the size at which block inversion stops dividing
_PANEL_ROWS = 40  # eliminated together


def eigh_descending(matrix: Array) -> tuple[Array, Array]:
    """Of a symmetric matrix: the eigenvalues, largest first and none below zero, and the eigenvectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    vectors = vectors[:, ::-1]
    # LAPACK's signs change with rounding. Turning each vector towards one fixed direction makes them repeatable.
    fixed_direction = np.cos(np.arange(len(vectors)))
    signs = np.where(fixed_direction @ vectors < 0, -1.0, 1.0)
    return np.maximum(values[::-1], 0), vectors * signs


def _invert_lower(lower: Array) -> Array:
    """Of a lower triangular matrix, by blocks. NumPy's inverse does not see the zeros, and does four times the work."""
    size, half = len(lower), len(lower) // 2
    if size <= _PANEL_ROWS:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _invert_lower(lower[:half, :half])
    inverse[half:, half:] = bottom = _invert_lower(lower[half:, half:])
    inverse[half:, :half] = -(bottom @ (lower[half:, :half] @ top))
    return inverse


def whitener(covariance: Array) -> Array:
    """The upper triangular V, (D, D), with V' covariance V = I."""
    return _invert_lower(np.linalg.cholesky(covariance)).T


def diagonalise(between: Array, within: Array) -> tuple[Array, Array]:
    """Solve between v = psi within v. Returns psi (D,), largest first, and V (D, D), with V' within V = I."""
    white = whitener(within)
    psi, rotation = eigh_descending(white.T @ between @ white)
    return psi, white @ rotation


def invert_stably(stack: Array) -> Array:
    """Overwrite a stack with its inverses by LAPACK, which is sound even for ill-conditioned matrices.

    Returns the log determinants, (N,), that the matrices had.
    """
    log_det = np.linalg.slogdet(stack).logabsdet.astype(np.float64)
    stack[...] = np.linalg.inv(stack)
    return log_det


def invert_in_place(stack: Array) -> None:
    """Overwrite a stack with its inverses by blocks. Its time goes into matrix products, so it is faster than LAPACK.

    With X = A^-1 B and S = C - B' X, the inverse of [[A, B], [B', C]] is [[A^-1 + X S^-1 X', -X S^-1], [., S^-1]].
    """
    size = stack.shape[-1]
    if size <= _LAPACK_UP_TO:
        stack[...] = np.linalg.inv(stack)
        return
    half = size // 2
    top_left, top_right = stack[:, :half, :half], stack[:, :half, half:]
    bottom_left, bottom_right = stack[:, half:, :half], stack[:, half:, half:]
    invert_in_place(top_left)  # A^-1
    X = top_left @ top_right
    bottom_right -= bottom_left @ X  # S
    invert_in_place(bottom_right)
    minus_X = np.negative(X, out=X)
    np.matmul(minus_X, bottom_right, out=top_right)
    bottom_left[...] = top_right.mT
    top_left += minus_X @ bottom_left


def solve_in_place(stack: Array, right: Array) -> Array:
    """The x, (N, size), with stack[n] @ x[n] = right[n], in half the time of inverting. The stack is overwritten.

    This is Gaussian elimination, a panel of rows at a time.
    """
    size = stack.shape[-1]
    solution = right[:, :, None].astype(stack.dtype)
    panels = list(slices(size, _PANEL_ROWS))
    multipliers = []
    for number, rows in enumerate(panels):
        pivot, beside_pivot = stack[:, rows, rows], stack[:, rows, rows.stop :]
        invert_in_place(pivot)
        multiplier = pivot @ beside_pivot
        multipliers.append(multiplier)
        for later in panels[number + 1 :]:  # only the upper triangle is read again
            first, last = later.start - rows.stop, later.stop - rows.stop
            stack[:, later, later.start :] -= beside_pivot[:, :, first:last].mT @ multiplier[:, :, first:]
        solution[:, rows.stop :] -= multiplier.mT @ solution[:, rows]
        solution[:, rows] = pivot @ solution[:, rows]
    for rows, multiplier in zip(reversed(panels), reversed(multipliers), strict=True):  # back-substitution
        solution[:, rows] -= multiplier @ solution[:, rows.stop :]
    return solution[:, :, 0]


def conjugate_gradients(
    multiply: Callable[[Array], Array], right: Array, precondition: Callable[[Array], Array], tolerance: float
) -> Array:
    """Solve N positive definite systems A_n x_n = right[n] together. All arrays are (N, size).

    ``multiply`` takes every x_n to A_n x_n, and ``precondition`` to a new array that is near a multiple of A_n^-1 x_n.
    Each system stops when its own residual has fallen by the factor ``tolerance``, so its answer does not depend on
    the others.
    """
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    error = np.vecdot(residual, direction)  # the residual's squared norm, under the preconditioner
    target = error * tolerance**2
    for _ in range(10 * right.shape[1] + 50):
        active = error > target
        if not active.any():
            break
        product = multiply(direction)
        step = np.divide(error, np.vecdot(direction, product), out=np.zeros_like(error), where=active)[:, None]
        solution += step * direction
        residual -= step * product
        preconditioned = precondition(residual)
        previous_error, error = error, np.vecdot(residual, preconditioned)
        direction *= np.divide(error, previous_error, out=np.zeros_like(error), where=active)[:, None]
        direction += preconditioned
    return solution
