"""Weighted polynomial regression on many windows at once, with shrinkage of single terms.

Arrays are (W, n, ...): W windows of n samples. In a basis that is orthonormal on the samples,
each coefficient is one dot product, has unit variance, and can shrink without changing the others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats


class BasisPolynomial(NamedTuple):
    """One polynomial for each window, evaluated at that window's samples."""

    values: Floats
    derivatives: Floats
    leading_coefficients: Floats  # Of the highest power of x; constant within a window.


def compute_weighted_dot(a: Floats, b: Floats, variances: Floats) -> Floats:
    """Return the (W, 1, ...) sums of `a * b / variances` over each window."""
    return np.asarray((a * b / variances).sum(axis=1, keepdims=True))


def iterate_orthonormal_polynomials(x: Floats, variances: Floats) -> Iterator[BasisPolynomial]:
    """Yield the polynomials of degree 0 to n - 1 that `compute_weighted_dot` makes orthonormal.

    They follow from the three-term recurrence, and have the shape of `variances`. A sample whose
    variance is infinite has no weight, so it can pad a short window.
    """
    previous_values = previous_derivatives = derivatives = np.zeros_like(variances)
    values = leading_coefficients = np.ones_like(variances)
    for _ in range(x.shape[1]):
        norms = np.sqrt(compute_weighted_dot(values, values, variances))
        values, derivatives = values / norms, derivatives / norms
        leading_coefficients = leading_coefficients / norms
        yield BasisPolynomial(values, derivatives, leading_coefficients)
        centered_x = x - compute_weighted_dot(x * values, values, variances)
        next_values = centered_x * values - norms * previous_values
        next_derivatives = values + centered_x * derivatives - norms * previous_derivatives
        previous_values, values = values, next_values
        previous_derivatives, derivatives = derivatives, next_derivatives


def compute_garrote_factor(
    coefficients: Floats, variances: Floats | float, min_sigmas: float, epsilon: float
) -> Floats:
    """Return the nonnegative garrote's shrinkage factor for each coefficient.

    It is 0 for a coefficient within `min_sigmas` standard deviations of zero, and approaches 1 for
    a large one. `epsilon` is added to the squared coefficients to avoid a division by zero.
    """
    factors = 1 - min_sigmas**2 * variances / (coefficients**2 + epsilon)
    return np.asarray(np.maximum(factors, 0))
