"""Measurement of the edges at which two surfaces end, on either side of a gap or a step."""

import math
from typing import NamedTuple

import numpy as np

from weldsight.seam.profile.edge_localization import REFERENCE_COLUMN_COUNT, locate_edges
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.features import MAX_POINT_DISTANCE_PX
from weldsight.seam.profile.stripe_image import StripeImage
from weldsight.seam.profile.surfaces import Knot, PointEstimate, Surface, compute_midpoint

# All values are empirical.
MIN_GAP_PX = 0.6
MAX_SHARP_EDGE_SIGMA_PX = 1.0  # A less certain edge is occluded.
EDGE_SIGMA_PX = 0.2  # The error that speckle causes in a pixel's lit fraction.
POINT_EDGE_SIGMA_PX = 0.3  # That of an edge that lies anywhere between two points.
MIN_OCCLUDED_SIGMA_PX = 4.0
MAX_DEVIATION_TO_WIDTH_RATIO = 2.0  # A point that is farther from a surface lies on another line.
MAX_KNOT_SIGMAS = 3  # An edge that is farther from the network's knot is less certain.


class ProfileGap(NamedTuple):
    """The edges of two surfaces. They are in the same column if the surfaces meet."""

    left: PointEstimate
    right: PointEstimate

    @property
    def gap_px(self) -> float:
        """The distance between the edges, along the stripe."""
        return self.right.px.real - self.left.px.real

    @property
    def is_open(self) -> bool:
        """Whether the edges are measurably apart."""
        return self.gap_px > MIN_GAP_PX

    @property
    def is_sharp(self) -> bool:
        """Whether neither edge is occluded."""
        return max(self.left.sigma_px.real, self.right.sigma_px.real) < MAX_SHARP_EDGE_SIGMA_PX

    @property
    def center(self) -> PointEstimate:
        """The point midway between the edges."""
        return compute_midpoint(self.left, self.right)


def measure_gap(
    profile: Profile, left: Surface, right: Surface, knots: tuple[Knot, Knot]
) -> ProfileGap:
    """Locate the end of `left` and the start of `right`, which the network expects at `knots`."""
    edges, points = locate_gap_edges(profile, left, right, knots), []
    for outward, surface, edge, knot in zip((1, -1), (left, right), edges, knots, strict=True):
        if edge.sigma_px > max(knot.sigma_px / 2, MIN_OCCLUDED_SIGMA_PX):  # The pixels add little.
            points.append(_estimate_occluded_edge(profile, surface, knot, outward))
            continue
        excess_px = abs(edge.px - knot.px) - MAX_KNOT_SIGMAS * knot.sigma_px
        if excess_px > 0 and outward * (edge.px - knot.px) > 0:
            # The network cannot place a knot in light that the center line has missed.
            excess_px -= profile.measure_hole_px(knot.px, edge.px)
        sigma_px = math.hypot(edge.sigma_px, max(excess_px, 0) / 2)
        if sigma_px < MAX_SHARP_EDGE_SIGMA_PX:
            surface = surface.extend_to_edge(profile, edge.px)
        points.append(surface.estimate_point(edge.px, sigma_px))
    return ProfileGap(*points)


def _estimate_occluded_edge(
    profile: Profile, surface: Surface, knot: Knot, outward: int
) -> PointEstimate:
    """Return the point at `knot`, which is less certain if a streak may have led the line there."""
    end_px = surface.end_px if outward > 0 else surface.start_px
    unfitted_px = outward * (knot.px - end_px) - 2 * knot.sigma_px - surface.width_px / 2
    inner_px = knot.px - outward * knot.sigma_px
    deviation_px = abs(profile.get_next_point_px(inner_px) - surface.evaluate(inner_px))
    if unfitted_px > 0 and deviation_px > MAX_DEVIATION_TO_WIDTH_RATIO * surface.width_px:
        return surface.estimate_point(knot.px, math.hypot(knot.sigma_px, unfitted_px / 2))
    return surface.estimate_point(*knot)


def locate_gap_edges(
    profile: Profile, left: Surface, right: Surface, knots: tuple[Knot, Knot]
) -> tuple[Knot, Knot]:
    """Return where the light on `left` ends and that on `right` starts, unchecked by `knots`."""
    if profile.image:
        return _locate_edges_in_image(profile.image, left, right, knots)
    return _locate_edges_in_points(profile, left, right, knots)


def _locate_edges_in_image(
    image: StripeImage, left: Surface, right: Surface, knots: tuple[Knot, Knot]
) -> tuple[Knot, Knot]:
    """Return where the light on each surface ends, or `knots` if too few columns are in view."""
    left_offset_px, right_offset_px = (image.get_offset_px(knot.px) for knot in knots)
    margin_px = 1.5 * REFERENCE_COLUMN_COUNT + 0.25 * (left.width_px + right.width_px)
    start_px = max(left.end_px - margin_px, left.start_px - 5) + left_offset_px.real
    end_px = min(right.start_px + margin_px, right.end_px + 5) + right_offset_px.real
    columns = range(max(int(start_px), 0), min(int(end_px) + 1, image.column_count))
    if len(columns) < REFERENCE_COLUMN_COUNT + 2:
        return knots
    left_column, right_column, left_occluded_px, right_occluded_px, fade_px = locate_edges(
        *image.sample_band(
            columns.start, left.compute_rows_px(columns, left_offset_px), left.width_px
        ),
        left.width_px,
        *image.sample_band(
            columns.start, right.compute_rows_px(columns, right_offset_px), right.width_px
        ),
        right.width_px,
    )
    left_px = columns.start + left_column - left_offset_px.real
    right_px = columns.start + right_column - right_offset_px.real
    if left_column == right_column:
        left_px = right_px = (left_px + right_px) / 2
    sharp_sigma_px = math.hypot(EDGE_SIGMA_PX, 0.15 * max(fade_px - 2, 0))
    return (
        Knot(left_px, math.hypot(sharp_sigma_px, 0.35 * left_occluded_px)),
        Knot(right_px, math.hypot(sharp_sigma_px, 0.35 * right_occluded_px)),
    )


def _locate_edges_in_points(
    profile: Profile, left: Surface, right: Surface, knots: tuple[Knot, Knot]
) -> tuple[Knot, Knot]:
    """Return the ends of the runs of points that lie on each surface."""
    first, last = profile.along_px.searchsorted((left.end_px, right.start_px))
    along_px, across_px = profile.along_px[first : last + 1], profile.across_px[first : last + 1]
    errors = np.abs([across_px - surface.compute_across_px(along_px) for surface in (left, right)])
    tolerances_px = [
        [4 * max(surface.scatter_px, profile.noise_px) + 0.1] for surface in (left, right)
    ]
    is_nearer = errors <= errors[::-1] + profile.noise_px  # On level plates, both surfaces fit.
    votes = np.where((errors < tolerances_px) & is_nearer, 1, -1)
    holes_px = 2 * np.maximum(np.diff(along_px) - MAX_POINT_DISTANCE_PX, 0)  # A run ends at one.
    votes = votes - np.stack([np.append(0, holes_px), np.append(holes_px, 0)])
    left_px = along_px.item(votes[0].cumsum().argmax()) + 0.5
    right_px = along_px.item(-1 - votes[1, ::-1].cumsum().argmax()) - 0.5
    if right_px - left_px < MIN_GAP_PX:
        left_px = right_px = (left_px + right_px) / 2
    return Knot(left_px, POINT_EDGE_SIGMA_PX), Knot(right_px, POINT_EDGE_SIGMA_PX)
