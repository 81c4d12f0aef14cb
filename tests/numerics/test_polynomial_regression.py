"""Windowed polynomial regression, against NumPy's least-squares fit."""

from itertools import islice

import numpy as np
import pytest

from weldsight.numerics.polynomial_regression import (
    compute_garrote_factor,
    compute_weighted_dot,
    iterate_orthonormal_polynomials,
)


def test_projection_matches_weighted_polyfit_and_ignores_padding():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 4, 9))
    variances = rng.uniform(0.5, 2, x.shape)
    variances[0, 6:] = np.inf
    values, derivatives = np.zeros_like(x), np.zeros_like(x)
    for polynomial in islice(iterate_orthonormal_polynomials(x, variances), 3):
        coefficients = compute_weighted_dot(y, polynomial.values, variances)
        values += coefficients * polynomial.values
        derivatives += coefficients * polynomial.derivatives
    quadratic_coefficients = coefficients * polynomial.leading_coefficients
    for window in range(len(x)):
        expected = np.polyfit(x[window], y[window], 2, w=variances[window] ** -0.5)
        assert values[window] == pytest.approx(np.polyval(expected, x[window]))
        assert derivatives[window] == pytest.approx(np.polyval(np.polyder(expected), x[window]))
        assert quadratic_coefficients[window] == pytest.approx(expected[0])


def test_garrote_zeroes_insignificant_coefficients_and_keeps_large_ones():
    factors = compute_garrote_factor(np.array([0, 5, -12, 1e6]), 4.0, min_sigmas=3, epsilon=1e-12)
    assert factors == pytest.approx([0, 0, 0.75, 1])
