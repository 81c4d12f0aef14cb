"""The size of stripe overlays."""

import numpy as np
import pytest
from support import simulate_stripe_scene

from weldsight.io.frames import find_sources
from weldsight.pipelines.runner import choose_overlay_side_px
from weldsight.stripe.visualization import draw_stripe


@pytest.mark.parametrize(
    ("file_names", "full_size", "expected_side_px"),
    [
        ([f"{number}.png" for number in range(25)], False, np.inf),
        ([f"{number}.png" for number in range(26)], False, 1024),
        (["weld.mp4"], False, 1024),
        (["weld.mp4"], True, np.inf),
    ],
)
def test_only_long_runs_get_downscaled_overlays(tmp_path, file_names, full_size, expected_side_px):
    for name in file_names:
        (tmp_path / name).touch()
    assert choose_overlay_side_px(find_sources([tmp_path])[0], full_size) == expected_side_px


def test_center_line_stays_on_stripe_in_downscaled_overlay(finder):
    frame = simulate_stripe_scene().frame
    stripe = finder(frame)
    overlay = draw_stripe(frame, stripe, max_side_px=frame.shape[1] / 2).astype(int)
    assert overlay.shape[:2] == (frame.shape[0] // 2, frame.shape[1] // 2)
    x, y = np.rint((stripe.points_px - 0.5) / 2).astype(int).T
    assert (np.ptp(overlay[y, x], axis=1) > 0).all()  # Only the center line is colored.
