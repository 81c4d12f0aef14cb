"""The spaces in which a seam is filtered: the image, or the robot's base frame given a pose."""

from typing import Protocol

import numpy as np

from weldsight.array_types import Floats
from weldsight.sensor.profile_plane import MetricProfilePlane

# Floor on the velocity's component along the laser plane's normal. It bounds the step for a seam
# that is almost parallel to that plane. Empirical.
MIN_NORMAL_VELOCITY = 0.2


class TrackingSpace(Protocol):
    """The mapping between one frame's image and the space in which the filter runs."""

    is_base_frame: bool

    def map_from_image(self, point_px: complex) -> Floats:
        """Return the position in this space of an image point."""

    def map_to_image(self, position: Floats) -> complex:
        """Return the image point of a position in this space."""

    def get_initial_velocity(self) -> Floats:
        """Return the velocity, per step, with which a new track starts."""

    def compute_step(self, position: Floats, velocity: Floats) -> float:
        """Return the number of steps at `velocity` that bring `position` into this frame."""


class ImageSpace:
    """Pixels along and across the stripe. A step is one frame."""

    is_base_frame = False

    def map_from_image(self, point_px: complex) -> Floats:
        """Return the image point as a (2,) array."""
        return np.array([point_px.real, point_px.imag])

    def map_to_image(self, position: Floats) -> complex:
        """Return a (2,) position as an image point."""
        return complex(*position.tolist())

    def get_initial_velocity(self) -> Floats:
        """Return zero."""
        return np.zeros(2)

    def compute_step(self, position: Floats, velocity: Floats) -> float:
        """Return one frame."""
        return 1.0


class RobotBaseSpace:
    """Millimeters in the robot's base frame, where the robot's corrections do not move the seam.

    A step is one millimeter of travel.
    """

    is_base_frame = True

    def __init__(self, plane: MetricProfilePlane, base_from_camera: Floats) -> None:
        self._plane = plane
        self._rotation, self._translation_mm = base_from_camera[:3, :3], base_from_camera[:3, 3]
        self._normal = self._rotation @ plane.laser_plane.normal

    def map_from_image(self, point_px: complex) -> Floats:
        """Triangulate an image point, and return it as (3,) in the base frame."""
        return self._rotation @ self._plane.triangulate(point_px) + self._translation_mm

    def map_to_image(self, position: Floats) -> complex:
        """Project a (3,) position in the base frame into the image."""
        return self._plane.project((position - self._translation_mm) @ self._rotation)

    def get_initial_velocity(self) -> Floats:
        """Return the laser plane's normal, which assumes that the seam is perpendicular to it."""
        return np.asarray(self._normal)

    def compute_step(self, position: Floats, velocity: Floats) -> float:
        """Return the travel along `velocity` from `position` to the laser plane."""
        offset_mm = self._normal @ (position - self._translation_mm)
        distance_mm = self._plane.laser_plane.distance_mm - offset_mm
        return float(distance_mm / max(float(self._normal @ velocity), MIN_NORMAL_VELOCITY))
