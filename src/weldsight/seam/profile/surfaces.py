"""Fitted surfaces of a profile, and their intersections with propagated uncertainty."""

import math
from typing import NamedTuple, Self

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.surface_fit import fit_surface_points

# All values are empirical.
MIN_SIGMA_PX = 0.03
MIN_SLOPE_DIFFERENCE = 1e-3  # Below it, two surfaces are parallel.
MAX_INTERSECTION_RESIDUAL_PX = 0.1
MAX_MARGIN_FRACTION = 0.2  # Of a surface's length, at each end.
TOLERANCE_TO_WIDTH_RATIO = 0.02
MIN_FIT_BINS = 4  # An interval does not shrink below the larger of these two.
MIN_FIT_TO_WIDTH_RATIO = 2.2
SMOOTHED_CORRELATION_LENGTH_PX = 12.0
RAW_CORRELATION_LENGTH_PX = 2.5
# Beyond either, a surface is refitted to the pixels.
MAX_SMOOTHED_CURVATURE = 5e-4  # The quadratic coefficient, per pixel.
MAX_SMOOTHED_SLOPE = 1.4
MAX_EXTRAPOLATION_RATIO = 2.5  # Likewise, for the distance of its edge over its half length.
EDGE_MARGIN_PX = 2.0  # The light fades within it.
MIN_REFIT_COLUMN_COUNT = 8
MIN_RAW_NOISE_PX = 0.04
MAX_SCATTER_TO_WIDTH_RATIO = 0.07

RawPoints = tuple[Floats, Floats, Floats]  # Positions along and across the stripe, and weights.


class PointEstimate(NamedTuple):
    """An image point and its standard uncertainty, each as along + 1j * across."""

    px: complex
    sigma_px: complex


class Knot(NamedTuple):
    """The position along the profile at which the network sees one surface end."""

    px: float
    sigma_px: float


class Surface(NamedTuple):
    """A line or a parabola in the image. The fields up to the last are those of `surface_fit`."""

    center_px: float
    half_length_px: float
    scatter_px: float  # Sigma of the residuals.
    misfit_px: float  # Their mean next to the anchor, and the error of a parabola.
    anchor_error_px: float
    start_px: float  # The first and the last inlier.
    end_px: float
    c0: float
    c1: float
    c2: float
    v0: float
    v1: float
    v2: float
    v3: float
    v4: float
    width_px: float  # Of the stripe next to the anchor.

    @classmethod
    def fit(
        cls,
        profile: Profile,
        start: Knot,
        end: Knot,
        anchor_px: float,
        tolerance_ratio: float = TOLERANCE_TO_WIDTH_RATIO,
    ) -> Self | None:
        """Fit the surface between two knots for use near `anchor_px`; None without enough points.

        A margin at each knot is left out, because the stripe's width rounds a corner. The
        fit may deviate from the points by `tolerance_ratio` times that width.
        """
        quarter_px = (end.px - start.px) / 4
        probe_px = min(max(anchor_px, start.px + quarter_px), end.px - quarter_px)
        width_px = profile.bin_widths_px.item(profile.find_bin(probe_px))
        max_margin_px, blur_px = 4 * MAX_MARGIN_FRACTION * quarter_px, 0.4 * width_px + 1
        start_px = start.px + min(start.sigma_px + blur_px, max_margin_px)
        end_px = end.px - min(end.sigma_px + blur_px, max_margin_px)
        min_length_px = max(MIN_FIT_BINS * profile.bin_px, MIN_FIT_TO_WIDTH_RATIO * width_px)
        fields = fit_surface_points(
            *(profile.along_px, profile.across_px, profile.weights, start_px, end_px, anchor_px),
            noise_px=profile.noise_px,
            min_tolerance_px=tolerance_ratio * width_px,
            min_length_px=min_length_px,
            correlation_length_px=SMOOTHED_CORRELATION_LENGTH_PX,
            is_curved=False,
        )
        if len(fields) == 0:
            return None
        surface = cls._make([*fields.tolist(), width_px])
        is_curved = abs(surface.c2) > MAX_SMOOTHED_CURVATURE * surface.half_length_px**2
        is_steep = abs(surface.c1) > MAX_SMOOTHED_SLOPE * surface.half_length_px
        if is_curved or is_steep:
            return surface._refit_to_pixels(profile, anchor_px) or surface
        return surface

    def _refit_to_pixels(self, profile: Profile, anchor_px: float) -> Self | None:
        """Fit the unsmoothed centers in the same interval, unless they are too noisy.

        The finder's smoothing flattens a curve, and distorts a steep wall.
        """
        start_px, end_px = (self.center_px + sign * self.half_length_px for sign in (-1, 1))
        points = self.measure_raw_points(profile, start_px, end_px)
        surface = points and self.fit_raw_points(points, anchor_px, self.width_px, self.c2 != 0)
        return surface if surface and surface.is_tight else None

    def extend_to_edge(self, profile: Profile, edge_px: float) -> Self:
        """Refit to the pixels up to a distant `edge_px`, where the center line has missed them."""
        offset_px = edge_px - self.center_px
        if abs(offset_px) < MAX_EXTRAPOLATION_RATIO * self.half_length_px:
            return self
        ends_px = self.center_px, edge_px - math.copysign(EDGE_MARGIN_PX, offset_px)
        points = self.measure_raw_points(profile, *sorted(ends_px))
        surface = points and self.fit_raw_points(points, edge_px, self.width_px, is_curved=False)
        if surface and surface.compute_sigma_px(edge_px) < self.compute_sigma_px(edge_px):
            return surface if surface.is_tight else self
        return self

    def measure_raw_points(
        self, profile: Profile, start_px: float, end_px: float
    ) -> RawPoints | None:
        """Return the stripe's unsmoothed centers near the surface; None without enough pixels."""
        image = profile.image
        if image is None:
            return None
        offset_px = image.get_offset_px((start_px + end_px) / 2)
        start, stop = round(start_px + offset_px.real), round(end_px + offset_px.real) + 1
        columns = range(max(start, 0), min(stop, image.column_count))
        if len(columns) < MIN_REFIT_COLUMN_COUNT:
            return None
        rows_px = self.compute_rows_px(columns, offset_px)
        offsets_px = image.measure_offsets_px(columns.start, rows_px, self.width_px)
        along_px = np.arange(columns.start, columns.stop) - offset_px.real
        weights = profile.weights.take(profile.along_px.searchsorted(along_px), mode="clip")
        return along_px, rows_px + offsets_px - offset_px.imag, weights

    @classmethod
    def fit_raw_points(
        cls,
        points: RawPoints,
        anchor_px: float,
        width_px: float,
        is_curved: bool,
    ) -> Self | None:
        """Fit all of the unsmoothed `points`."""
        fields = fit_surface_points(
            *(*points, -math.inf, math.inf, anchor_px),
            noise_px=MIN_RAW_NOISE_PX,
            min_tolerance_px=0.0,
            min_length_px=math.inf,
            correlation_length_px=RAW_CORRELATION_LENGTH_PX,
            is_curved=is_curved,
        )
        return cls._make([*fields.tolist(), width_px]) if len(fields) else None

    @property
    def is_tight(self) -> bool:
        """Whether the points scatter no more than those of a clean stripe."""
        return self.scatter_px < MAX_SCATTER_TO_WIDTH_RATIO * self.width_px

    def compute_rows_px(self, columns: range, offset_px: complex) -> Floats:
        """Return the surface's rows in an image, in which it is displaced by `offset_px`."""
        first_t = (columns.start - offset_px.real - self.center_px) / self.half_length_px
        coefficients = self.c0 + offset_px.imag, self.c1, self.c2
        return _sample_parabola(*coefficients, first_t, 1 / self.half_length_px, len(columns))

    def compute_across_px(self, along_px: Floats) -> Floats:
        """Return the surface's position across the stripe at each of `along_px`."""
        t = (along_px - self.center_px) / self.half_length_px
        return self.c0 + t * (self.c1 + t * self.c2)

    def evaluate(self, along_px: float) -> complex:
        """Return the image point on the surface, or on its extrapolation, at `along_px`."""
        t = (along_px - self.center_px) / self.half_length_px
        return complex(along_px, self.c0 + t * (self.c1 + t * self.c2))

    def compute_slope(self, along_px: float) -> float:
        """Return the slope in the image at `along_px`."""
        t = (along_px - self.center_px) / self.half_length_px
        return (self.c1 + 2 * self.c2 * t) / self.half_length_px

    def compute_sigma_px(self, along_px: float) -> float:
        """Return the standard uncertainty across the stripe of the point at `along_px`."""
        t = (along_px - self.center_px) / self.half_length_px
        variance_px2 = self.v0 + t * (self.v1 + t * (self.v2 + t * (self.v3 + t * self.v4)))
        # A curvature that is undetected, or that changes, affects the extrapolation.
        extrapolation_px = 0.1 * max(t * t - 1, 0) + 0.25 * abs(self.c2) * max(abs(t) - 1.2, 0)
        return math.hypot(
            abs(variance_px2) ** 0.5, extrapolation_px, self.misfit_px / 2, MIN_SIGMA_PX
        )

    def estimate_point(self, along_px: float, along_sigma_px: float) -> PointEstimate:
        """Return the point of the surface at a position that is itself uncertain."""
        slope_sigma_px = along_sigma_px * self.compute_slope(along_px)
        across_sigma_px = math.hypot(slope_sigma_px, self.compute_sigma_px(along_px))
        return PointEstimate(self.evaluate(along_px), complex(along_sigma_px, across_sigma_px))

    def compute_direction(self, profile: Profile, along_px: float) -> complex:
        """Return the unit tangent at `along_px` in the profile plane."""
        before, after = self.evaluate(along_px - 0.5), self.evaluate(along_px + 0.5)
        step = profile.plane.map_to_plane(after) - profile.plane.map_to_plane(before)
        return step / abs(step)

    def intersect_line(self, point_px: complex, direction_px: complex) -> float:
        """Return the position at which the surface meets a line, searching from its `point_px`."""
        along_px = point_px.real
        for _ in range(3 if self.c2 else 1):  # Newton's method.
            distance_px = ((self.evaluate(along_px) - point_px) / direction_px).imag
            derivative = (complex(1, self.compute_slope(along_px)) / direction_px).imag
            along_px -= distance_px / (derivative or 1e-9)
        return along_px


@jit_compile
def _sample_parabola(
    c0: float, c1: float, c2: float, first_t: float, step_t: float, count: int
) -> Floats:
    values = np.empty(count)
    for index in range(count):
        t = first_t + index * step_t
        values[index] = c0 + t * (c1 + t * c2)
    return values


def intersect_surfaces(left: Surface, right: Surface, along_px: float) -> PointEstimate | None:
    """Return the intersection that is near `along_px`, or None if the surfaces do not cross."""
    for _ in range(4 if left.c2 or right.c2 else 1):  # Newton's method.
        left_slope, right_slope = left.compute_slope(along_px), right.compute_slope(along_px)
        slope_difference = right_slope - left_slope
        if abs(slope_difference) < MIN_SLOPE_DIFFERENCE:
            return None
        along_px += (left.evaluate(along_px) - right.evaluate(along_px)).imag / slope_difference
    point_px = left.evaluate(along_px)
    if abs(point_px - right.evaluate(along_px)) > MAX_INTERSECTION_RESIDUAL_PX:
        return None
    left_sigma_px, right_sigma_px = (
        left.compute_sigma_px(along_px),
        right.compute_sigma_px(along_px),
    )
    sigma_px = complex(
        math.hypot(left_sigma_px, right_sigma_px),
        math.hypot(left_sigma_px * right_slope, right_sigma_px * left_slope),
    )
    return PointEstimate(point_px, sigma_px / abs(slope_difference))


def intersect_at_knot(left: Surface, right: Surface, knot: Knot) -> PointEstimate | None:
    """Return the intersection of two surfaces if it agrees with `knot` and is more precise."""
    corner = intersect_surfaces(left, right, knot.px)
    if corner is None or corner.sigma_px.real > 2 * knot.sigma_px:
        return None
    tolerance_px = 3 * math.hypot(knot.sigma_px, corner.sigma_px.real) + 0.2 * left.width_px
    distance_px = abs(corner.px.real - knot.px)
    if distance_px > tolerance_px:
        return None
    excess_px = max(distance_px - knot.sigma_px, 0) / 2  # Spatter may have bent one of the two.
    return corner._replace(sigma_px=add_sigmas(corner.sigma_px, excess_px))


def compute_midpoint(first: PointEstimate, second: PointEstimate) -> PointEstimate:
    """Return the mean of two independent points."""
    sum_sigma_px = add_sigmas(first.sigma_px, second.sigma_px)
    return PointEstimate((first.px + second.px) / 2, sum_sigma_px / 2)


def add_sigmas(first_px: complex, second_px: complex) -> complex:
    """Return the sum in quadrature of two per-axis sigmas."""
    return complex(
        math.hypot(first_px.real, second_px.real), math.hypot(first_px.imag, second_px.imag)
    )


def bisect_directions(first: complex, second: complex) -> complex:
    """Return the unit vector that bisects two unit vectors."""
    return (first + second) / abs(first + second)
