"""Geometry that grooves and beads share: coordinates that are level with the plates, and areas."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from weldsight.array_types import ComplexPoints, Floats
from weldsight.jit import jit_compile
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.surface_fit import search_sorted
from weldsight.seam.profile.surfaces import Surface, bisect_directions
from weldsight.sensor.profile_plane import ProfilePlane

MIN_OUTLINE_WEIGHT = 0.3  # A point with less may be spatter. Empirical.


class JointFrame(NamedTuple):
    """Coordinates in the profile plane's unit: along the plates + 1j * out of the joint."""

    plane: ProfilePlane
    origin: complex  # Midway between the rims or the toes, in the plane.
    level: complex  # The plates' mean direction, in the plane.
    sign: float = 1.0  # -1 if the joint opens toward the plane's negative heights.

    @classmethod
    def from_plates(
        cls, profile: Profile, plates: Sequence[Surface], ends_px: tuple[complex, complex]
    ) -> Self:
        """Build the frame of two `plates`, which end at `ends_px`."""
        left, right = (
            plate.compute_direction(profile, end_px.real)
            for plate, end_px in zip(plates, ends_px, strict=True)
        )
        plane = profile.plane
        origin = (plane.map_to_plane(ends_px[0]) + plane.map_to_plane(ends_px[1])) / 2
        return cls(plane, origin, bisect_directions(left, right))

    @property
    def up(self) -> complex:
        """The unit vector out of the joint, in the plane."""
        return 1j * self.sign * self.level

    def invert_height(self) -> Self:
        """Return the frame upside down. Without a rig, only the joint's shape tells which is up."""
        return self._replace(sign=-self.sign)

    def map_from_image(self, point_px: complex) -> complex:
        """Return the coordinates of an image point."""
        point = (self.plane.map_to_plane(point_px) - self.origin) / self.level
        return complex(point.real, self.sign * point.imag)

    def map_to_image(self, point: complex) -> complex:
        """Return the image point of a point in this frame."""
        return self.plane.map_to_image(self.origin + point.real * self.level + point.imag * self.up)

    def intersect_surface(self, surface: Surface, point: complex, direction: complex) -> float:
        """Return the position along the stripe at which `surface` meets a line in this frame."""
        point_px = self.map_to_image(point)
        return surface.intersect_line(point_px, self.map_to_image(point + direction) - point_px)


def measure_area(profile: Profile, intervals_px: Sequence[tuple[complex, complex]]) -> float:
    """Return the area in the plane of a polygon that follows the profile within each interval.

    An interval is given by its first and its last image point.
    """
    ends_px = np.array(intervals_px)
    outline_px = _collect_outline(profile.along_px, profile.across_px, profile.weights, ends_px)
    return _compute_polygon_area(profile.plane.map_points_to_plane(outline_px))


@jit_compile
def _collect_outline(
    along_px: Floats, across_px: Floats, weights: Floats, ends_px: ComplexPoints
) -> Floats:
    """Return (2, M) points: both of the (K, 2) `ends_px` of each interval, and those between."""
    outline_px, count = np.empty((2, len(ends_px) * (len(along_px) + 2))), 0
    for interval in range(len(ends_px)):
        start_px, end_px = ends_px[interval, 0], ends_px[interval, 1]
        outline_px[0, count], outline_px[1, count] = start_px.real, start_px.imag
        count += 1
        for index in range(
            search_sorted(along_px, start_px.real), search_sorted(along_px, end_px.real)
        ):
            outline_px[0, count], outline_px[1, count] = along_px[index], across_px[index]
            count += weights[index] > MIN_OUTLINE_WEIGHT
        outline_px[0, count], outline_px[1, count] = end_px.real, end_px.imag
        count += 1
    return outline_px[:, :count]


@jit_compile
def _compute_polygon_area(points: Floats) -> float:
    """Apply the shoelace formula to (M, 2) `points`."""
    total = 0.0
    for index in range(len(points)):
        total += points[index - 1, 0] * points[index, 1] - points[index, 0] * points[index - 1, 1]
    return abs(total) / 2
