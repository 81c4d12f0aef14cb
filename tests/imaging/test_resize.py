"""Area resizing."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from weldsight.imaging.grayscale import convert_to_gray
from weldsight.imaging.resize import resize_area


@given(st.integers(0, 1000), st.integers(64, 300), st.integers(64, 300), st.booleans())
def test_resize_matches_opencv_area_interpolation(seed, width, height, transposed):
    rng = np.random.default_rng(seed)
    gray = convert_to_gray(rng.integers(0, 4096, (height, width), np.uint16))
    source = (gray.T if transposed else gray).astype(np.float32)
    expected = cv2.resize(source, (64, 32), interpolation=cv2.INTER_AREA)
    actual = resize_area(gray, (64, 32), transposed)
    assert np.abs(actual - expected).max() < 2  # Of 4096 levels.
