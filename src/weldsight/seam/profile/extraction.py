"""`Profile`, the input of the joint model: points from a camera frame or from any other sensor."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.profile_labels import BIN_COUNT, FEATURE_COUNT
from weldsight.jit import jit_compile
from weldsight.seam.profile.features import STRAY_LIGHT_FEATURE, compute_features, resample_points
from weldsight.seam.profile.stripe_image import StripeImage, sample_intensities
from weldsight.sensor.profile_plane import ProfilePlane, ScaledProfilePlane
from weldsight.stripe.detection import StripeDetection

# Between two bins of `STRAY_LIGHT_FEATURE`. Glare and ambient light change more slowly. Empirical.
MIN_SPATTER_CONTRAST = 0.35

Window = tuple[float, float]  # Start and end along the profile, in pixels.


@dataclass(slots=True, eq=False)
class Profile:
    """N points in ascending order along the stripe, about a pixel apart unless there is a hole.

    Coordinates are undistorted pixels, which `plane` maps to the profile plane.
    """

    along_px: Floats
    across_px: Floats
    weights: Floats  # (N,) in 0..1.
    plane: ProfilePlane
    length_px: int  # Of the searched region.
    image: StripeImage | None
    features: Floats  # The joint network's input.
    bin_widths_px: Floats  # (BIN_COUNT,) the stripe's width.
    noise_px: float  # Sigma of `across_px`.

    @classmethod
    def from_detection(cls, detection: StripeDetection, plane: ProfilePlane) -> Self:
        """Build the profile of a stripe that has at least two points."""
        stripe, gray = detection
        axis_order = slice(None, None, -1 if plane.is_vertical else 1)
        distorted_px = np.ascontiguousarray(stripe.points_px[:, axis_order], float)
        undistorted_px: Floats = np.empty((2, 0))
        if plane.undistortion:
            undistorted_px = plane.undistortion.undistort_points(distorted_px)
        first_column, first_row = list(stripe.roi_origin_px)[axis_order]
        values, offsets_px, weights = _collect_points(
            distorted_px,
            undistorted_px,
            stripe.width_px,
            stripe.uncertainty,
            first_column,
            first_row,
        )
        grid = resample_points(values[2], values)
        intensities = sample_intensities(gray, plane.is_vertical, grid[3], grid[4], grid[1])
        image = StripeImage(gray, plane.is_vertical, values[2], offsets_px)
        return cls._build(values, grid, intensities, weights, plane, image.column_count, image)

    @classmethod
    def from_points(cls, points_mm: Floats) -> Self:
        """Build a profile from finite (N, 2) points: across the seam, and toward the sensor.

        They may be in any order. At least half of them must differ in their first coordinate.
        """
        x_mm, z_mm = points_mm[np.argsort(points_mm[:, 0], kind="stable")].T
        # The upper quartile, so that a denser part of the profile does not turn the rest to holes.
        quartile = 3 * (len(x_mm) - 1) // 4
        pixel_mm = float(np.partition(np.diff(x_mm), quartile)[quartile])
        values = np.stack([z_mm / pixel_mm, np.ones(len(x_mm)), x_mm / pixel_mm])
        grid, no_intensities = resample_points(values[2], values), np.empty((2, 0), np.float32)
        plane, length_px = ScaledProfilePlane(pixel_mm, pixel_mm), round(np.ptp(values[2])) + 1
        return cls._build(values, grid, no_intensities, values[1], plane, length_px, None)

    @classmethod
    def _build(
        cls,
        values: Floats,
        grid: Floats,
        intensities: Floats,
        weights: Floats,
        plane: ProfilePlane,
        length_px: int,
        image: StripeImage | None,
    ) -> Self:
        across_px, along_px, middle = values[0], values[2], values.shape[1] // 2
        height_scale = 0.0
        if plane.is_metric:
            center_px = complex(along_px.item(middle), across_px.item(middle))
            center = plane.map_to_plane(center_px)
            step = plane.map_to_plane(center_px + 1) - center
            height_scale = ((plane.map_to_plane(center_px + 1j) - center) / step).imag
        features = np.empty((FEATURE_COUNT, BIN_COUNT), np.float32)
        span_px = along_px.item(-1) - along_px.item(0)
        noise_px = compute_features(
            grid[0], grid[1], grid[-1], intensities, span_px, height_scale, features
        )
        bin_widths_px = grid[1, :: grid.shape[1] // BIN_COUNT]
        return cls(
            along_px, across_px, weights, plane, length_px, image, features, bin_widths_px, noise_px
        )

    @property
    def bin_px(self) -> float:
        """The length of one of the network's bins."""
        return (self.along_px.item(-1) - self.along_px.item(0)) / BIN_COUNT

    def find_bin(self, along_px: float) -> int:
        """Return the index of the bin that is nearest to `along_px`."""
        return min(max(int((along_px - self.along_px.item(0)) / self.bin_px), 0), BIN_COUNT - 1)

    def get_next_point_px(self, along_px: float) -> complex:
        """Return the first point at or after `along_px`, or else the last point."""
        index = min(int(self.along_px.searchsorted(along_px)), len(self.along_px) - 1)
        return complex(self.along_px.item(index), self.across_px.item(index))

    def measure_hole_px(self, first_px: float, second_px: float) -> float:
        """Return the length without points between two positions, which may be in any order."""
        first, second = self.along_px.searchsorted((first_px, second_px)).tolist()
        return max(abs(second_px - first_px) - abs(int(second - first)), 0.0)

    def has_spatter_near(self, along_px: float, radius_px: float) -> bool:
        """Return whether stray light lies next to the stripe within `radius_px` of `along_px`."""
        bins = slice(self.find_bin(along_px - radius_px), self.find_bin(along_px + radius_px) + 1)
        levels = self.features[STRAY_LIGHT_FEATURE, bins].tolist()
        return any(abs(after - before) > MIN_SPATTER_CONTRAST for before, after in pairwise(levels))


@jit_compile
def _collect_points(
    distorted_px: Floats,
    undistorted_px: Floats,
    widths_px: Floats,
    uncertainties: Floats,
    first_column: int,
    first_row: int,
) -> tuple[Floats, Floats, Floats]:
    """Return (5, N) values, the (2, N) offsets of `StripeImage`, and (N,) weights.

    The values are across, width, along, column and row. `distorted_px` is (N, 2).
    `undistorted_px` is (2, N), or (2, 0) without lens distortion.
    """
    count = len(distorted_px)
    values, offsets_px, weights = np.empty((5, count)), np.empty((2, count)), np.empty(count)
    for index in range(count):
        along_px, across_px = distorted_px[index, 0], distorted_px[index, 1]
        column, row = along_px - first_column, across_px - first_row
        if undistorted_px.shape[1]:
            along_px, across_px = undistorted_px[0, index], undistorted_px[1, index]
        values[0, index], values[1, index] = across_px, widths_px[index]
        values[2, index], values[3, index], values[4, index] = along_px, column, row
        offsets_px[0, index], offsets_px[1, index] = column - along_px, row - across_px
        weights[index] = 1.02 - uncertainties[index]  # Positive even at an uncertainty of 1.
    return values, offsets_px, weights
