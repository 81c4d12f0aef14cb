"""Properties of polyline operations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.numerics.polyline import smooth_polyline


@given(st.integers(2, 60), st.floats(0.3, 20))
def test_smoothing_preserves_endpoints(vertex_count, sigma):
    polyline = np.random.default_rng(vertex_count).normal(size=(vertex_count, 3))
    assert smooth_polyline(polyline, sigma)[[0, -1]] == pytest.approx(polyline[[0, -1]])
