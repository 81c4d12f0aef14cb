"""Tests of the occlusion levels."""

import numpy as np

from weldsight.defects.occlusion.levels import classify_occlusion
from weldsight.geometry.boxes import compute_mask_coverage


def test_levels_change_above_25_and_75_percent():
    occluded = np.zeros((100, 200), bool)
    occluded[:, 100:] = True
    boxes_px = np.array([[left, 0, left + 100, 50] for left in (0, 25, 26, 75, 76)], float)
    levels = classify_occlusion(compute_mask_coverage(boxes_px, occluded))
    assert levels == ["none", "light", "medium", "medium", "heavy"]
