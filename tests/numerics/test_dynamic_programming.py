"""The dynamic program against an exhaustive search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.numerics.dynamic_programming import find_best_curve

BEND_COST = 0.3


@given(st.integers(0, 1000), st.booleans())
def test_best_curve_matches_exhaustive_search(seed, spans_all_rows):
    scores = np.random.default_rng(seed).normal(size=(3, 4, 4)).astype(np.float32)

    def compute_total(curve):
        slope_changes = abs(np.diff(curve, axis=0)[:, 0])
        return sum(scores[step] for step in curve) - BEND_COST * slope_changes.sum()

    curves = [[step] for step in np.ndindex(scores.shape)]
    for curve in curves:  # Grows until it holds every curve.
        _, row, column = curve[-1]
        if row < 3:
            next_steps = [(slope, row + 1, column + slope - 1) for slope in range(3)]
            curves += [[*curve, step] for step in next_steps if 0 <= step[2] < 4]
    expected = max(
        compute_total(curve) for curve in curves if len(curve) == 4 or not spans_all_rows
    )
    best_curve, _ = find_best_curve(scores, BEND_COST, spans_all_rows)
    assert compute_total([tuple(step) for step in best_curve]) == pytest.approx(expected, abs=1e-5)
