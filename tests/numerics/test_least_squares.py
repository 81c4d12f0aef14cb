"""The compiled least-squares solver against NumPy."""

import numpy as np
import pytest

from weldsight.numerics.least_squares import solve_ridge_regression


def test_ridge_regression_matches_numpy():
    rng = np.random.default_rng(0)
    design, values, weights = rng.normal(size=(30, 5)), rng.normal(size=30), rng.random(30)
    regularization = np.arange(5.0)
    coefficients, covariance = solve_ridge_regression(design, values, weights, regularization)
    normal_matrix = design.T * weights @ design + np.diag(regularization)
    expected = np.linalg.solve(normal_matrix, design.T * weights @ values)
    assert coefficients == pytest.approx(expected)
    assert covariance @ normal_matrix == pytest.approx(np.eye(5), abs=1e-6)
