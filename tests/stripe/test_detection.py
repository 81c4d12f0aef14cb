"""The finder's full result: smoothed points, raw points and the gray image."""

import gc
import weakref

import numpy as np
import pytest
from support import draw_gaussian_line

from weldsight import StripeFinder

ROWS_PX = 200 + np.arange(1200) / 50


def test_raw_points_use_frame_coordinates_with_roi():
    detection = StripeFinder(roi=(100, 50, 1100, 400)).detect(draw_gaussian_line(ROWS_PX, 800))
    x, y = detection.measure_raw_points_px().T
    assert detection.gray.shape == (350, 1000)
    assert detection.stripe.roi_origin_px == (100, 50)
    assert (x[0], x[-1]) == (100, 1099)
    assert y == pytest.approx(ROWS_PX[x.astype(int)], abs=0.1)


def test_stripe_does_not_keep_frame_alive(finder):
    frame = draw_gaussian_line(ROWS_PX, 800)
    frame_reference = weakref.ref(frame)
    stripe = finder(frame)
    del frame
    gc.collect(0)
    assert stripe.status == "ok"
    assert frame_reference() is None
