"""Detection of two profiles that come from the same exposure."""

import numpy as np

from weldsight.array_types import Floats

MIN_POINT_COUNT = 60
POINT_STRIDE = 3  # Compression changes the noise less at this scale than between adjacent points.
# Of the profile's own noise. Successive frames of three real scans differ by 1.2 times that noise
# or more, and most copies that were saved again as JPEG by under 0.5.
MAX_DIFFERENCE_TO_NOISE_RATIO = 0.6


def is_same_exposure(first_mm: Floats, second_mm: Floats) -> bool:
    """Return whether two (N, 2) profiles have the same point-to-point noise."""
    if min(len(first_mm), len(second_mm)) < MIN_POINT_COUNT:
        return False
    first_mm, second_mm = (points[points[:, 0].argsort()] for points in (first_mm, second_mm))
    differences_mm = second_mm[:, 1] - np.interp(second_mm[:, 0], *first_mm.T)
    signals_mm = np.array([differences_mm, second_mm[:, 1]])[:, ::POINT_STRIDE]
    difference_mm, noise_mm = np.median(abs(np.diff(signals_mm, 2)), axis=1)
    return bool(difference_mm < MAX_DIFFERENCE_TO_NOISE_RATIO * noise_mm)
