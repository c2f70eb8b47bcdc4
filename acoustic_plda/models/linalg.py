"""Linear algebra that several models share. NumPy only: it releases the interpreter lock, and imports quickly."""

from collections.abc import Callable

import numpy as np

from acoustic_plda.arrays import Array, slices

_LEAF, _PANEL = 12, 40


def eigh_descending(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues, largest first and not below zero, and eigenvectors with a sign that rounding cannot flip."""
    values, vectors = np.linalg.eigh(matrix)
    vectors = vectors[:, ::-1]
    signs = np.where(np.cos(np.arange(len(vectors))) @ vectors < 0, -1.0, 1.0)
    return np.maximum(values[::-1], 0), vectors * signs


def whitener(covariance: Array) -> Array:
    """The triangular V with V' covariance V = I."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def diagonalise(between: Array, within: Array) -> tuple[Array, Array]:
    """Solve between v = psi within v: psi, largest first, and V with V' within V = I."""
    white = whitener(within)
    psi, rotation = eigh_descending(white.T @ between @ white)
    return psi, white @ rotation


def invert_in_place(stack: Array) -> Array:
    """Overwrite a stack of positive definite matrices with their inverses; return their log determinants.

    Block elimination spends its time in matrix products, and so beats LAPACK's potri at i-vector sizes.
    """
    size = stack.shape[-1]
    if size <= _LEAF:
        return invert_stably(stack)
    half = size // 2
    top, side, bottom = stack[:, :half, :half], stack[:, :half, half:], stack[:, half:, half:]
    log_det = invert_in_place(top)
    solved = top @ side
    bottom -= stack[:, half:, :half] @ solved
    log_det += invert_in_place(bottom)
    np.negative(solved, out=solved)
    np.matmul(solved, bottom, out=side)
    stack[:, half:, :half] = side.mT
    top += solved @ stack[:, half:, :half]
    return log_det


def solve_in_place(stack: Array, right: Array) -> Array:
    """Solve a stack of positive definite systems, (n, size, size) and (n, size), in half the time of inverting it."""
    size, solution = stack.shape[-1], right[:, :, None].astype(stack.dtype)
    panels, eliminated = list(slices(size, _PANEL)), []
    for rows in panels:
        pivot, side, rest = stack[:, rows, rows], stack[:, rows, rows.stop :], slice(rows.stop, size)
        invert_in_place(pivot)
        eliminated.append(solved := pivot @ side)
        for later in panels[len(eliminated) :]:  # only the upper triangle is read again
            first, last = later.start - rows.stop, later.stop - rows.stop
            stack[:, later, later.start :] -= side[:, :, first:last].mT @ solved[:, :, first:]
        solution[:, rest] -= solved.mT @ solution[:, rows]
        solution[:, rows] = pivot @ solution[:, rows]
    for rows, solved in zip(panels[::-1], eliminated[::-1], strict=True):
        solution[:, rows] -= solved @ solution[:, rows.stop :]
    return solution[:, :, 0]


def invert_stably(stack: Array) -> Array:
    """The same by LAPACK: slower, but sound for ill-conditioned matrices too."""
    log_det = np.linalg.slogdet(stack)[1].astype(np.float64)
    stack[...] = np.linalg.inv(stack)
    return log_det


def conjugate_gradients(multiply: Callable[[Array], Array], right: Array, scale: Array, tolerance: float) -> Array:
    """Solve one positive definite system a row, with the diagonal preconditioner ``scale``.

    Each row stops at its own tolerance, so its answer does not depend on the other rows.
    """
    solution, residual = np.zeros_like(right), right.copy()
    direction = residual * scale
    energy = np.vecdot(residual, direction)
    target = energy * tolerance**2
    for _ in range(10 * right.shape[1] + 50):
        active = energy > target
        if not active.any():
            break
        product = multiply(direction)
        step = np.divide(energy, np.vecdot(direction, product), out=np.zeros_like(energy), where=active)[:, None]
        solution += step * direction
        residual -= step * product
        preconditioned = residual * scale
        energy, previous = np.vecdot(residual, preconditioned), energy
        direction *= np.divide(energy, previous, out=np.zeros_like(energy), where=active)[:, None]
        direction += preconditioned
    return solution
