"""Small least-squares solvers that compiled kernels can call."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile


@jit_compile
def solve_ridge_regression(
    design: Floats, values: Floats, weights: Floats, regularization: Floats
) -> tuple[Floats, Floats]:
    """Solve a weighted least-squares problem with an L2 penalty on each coefficient.

    It uses Gauss-Jordan elimination, because Numba's `np.linalg.solve` imports SciPy.

    Args:
        design: (N, M) design matrix.
        values: (N,) observations.
        weights: (N,) weight of each observation.
        regularization: (M,) penalty weight of each coefficient.

    Returns:
        The (M,) coefficients and their (M, M) covariance.
    """
    size = design.shape[1]
    # The normal matrix, the identity and the right-hand side, side by side.
    augmented = np.zeros((size, 2 * size + 1))
    for sample in range(len(values)):
        for i in range(size):
            weighted = weights[sample] * design[sample, i]
            augmented[i, -1] += weighted * values[sample]
            for j in range(size):
                augmented[i, j] += weighted * design[sample, j]
    for i in range(size):
        augmented[i, i] += regularization[i] + 1e-9
        augmented[i, size + i] = 1
    for pivot in range(size):
        scale = 1 / augmented[pivot, pivot]
        for j in range(2 * size + 1):
            augmented[pivot, j] *= scale
        for i in range(size):
            factor = augmented[i, pivot] * (i != pivot)
            for j in range(2 * size + 1):
                augmented[i, j] -= factor * augmented[pivot, j]
    return augmented[:, -1], augmented[:, size:-1]


@jit_compile
def fit_peak_offset(before: float, peak: float, after: float) -> float:
    """Return the vertex of the parabola through three samples, from -1 to 1 around `peak`."""
    return min(max((after - before) / max(2 * (2 * peak - before - after), 1e-3), -1.0), 1.0)


@jit_compile
def compute_dot_product(first: Floats, second: Floats) -> float:
    """Return the dot product of two (N,) vectors. Numba's `np.dot` imports SciPy."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
