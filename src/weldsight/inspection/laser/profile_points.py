"""The points of one laser profile, and filters along them."""

from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import ComplexPoints, Floats

MAX_SPATTER_WIDTH_MM = 2.2  # A wider bump may be a bead. Empirical.
MIN_BEAD_WIDTH_MM = MAX_SPATTER_WIDTH_MM + 0.3
# Limits on the median distance between points.
MIN_SPACING_MM = 1e-3
MAX_SPACING_MM = 0.5
SMOOTHING_WINDOW_SIZE = 5  # Points.


class ProfilePoints(NamedTuple):
    """A profile's N points in millimeters, from left to right."""

    raw: ComplexPoints
    smoothed: ComplexPoints
    steps_mm: Floats  # (N - 1,) distances between successive points.
    spacing_mm: float  # Their approximate median.

    @classmethod
    def from_raw(cls, points: ComplexPoints) -> ProfilePoints:
        """Build a profile from contiguous (N,) points."""
        steps_mm = np.abs(np.diff(points))
        channels = points.view(np.float64).reshape(1, -1, 2)
        smoothed = cv2.blur(channels, (SMOOTHING_WINDOW_SIZE, 1), borderType=cv2.BORDER_REPLICATE)
        spacing_mm = float(np.sort(steps_mm[::7])[len(steps_mm) // 14])
        return cls(points, smoothed.view(np.complex128).ravel(), steps_mm, spacing_mm)

    def mirror_horizontally(self) -> ProfilePoints:
        """Return the mirror image about the vertical axis, again ordered from left to right."""
        raw, smoothed = (-points[::-1].conj() for points in (self.raw, self.smoothed))
        return ProfilePoints(raw, smoothed, self.steps_mm[::-1], self.spacing_mm)

    def count_points(self, length_mm: float) -> int:
        """Return the number of points that span `length_mm`, at least 1."""
        return max(1, round(length_mm / self.spacing_mm))


def compute_moving_average(values: Floats, window_size: int) -> Floats:
    """Return the centered moving average of (N,) values. An even `window_size` is rounded up."""
    kernel_size = (window_size | 1, 1)
    return np.asarray(cv2.blur(values[None], kernel_size, borderType=cv2.BORDER_REPLICATE)[0])
