"""Visibility of points in the left frame."""

import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.stereo.stereo_pair import StereoPair

_MIN_SATURATED_INTENSITY = 251  # Of 255; empirical.
_NEIGHBOR_OFFSETS_PX = np.array([(0, 0), (-2, -2), (-2, 2), (2, -2), (2, 2)])


def find_invisible_points(pair: StereoPair, raw_px: Floats) -> Mask:
    """Return an (N,) mask of the (N, 2) raw left pixels that cannot be inspected.

    A point is invisible if part of its neighborhood is occluded or outside the frame, or if all
    of it is saturated.
    """
    gray, occluded = pair.gray["left"], pair.left_occlusion_mask
    neighbors_px = np.rint(raw_px).astype(int) + _NEIGHBOR_OFFSETS_PX[:, None]
    clipped_px = np.minimum(np.maximum(neighbors_px, 0), np.array(gray.shape[::-1]) - 1)
    indices = clipped_px[..., 1], clipped_px[..., 0]
    is_outside = (clipped_px != neighbors_px).any((0, 2))
    is_invisible = is_outside | (gray[indices].min(0) >= _MIN_SATURATED_INTENSITY)
    if occluded is not None:
        is_invisible |= occluded[indices].any(0)
    return np.asarray(is_invisible)
