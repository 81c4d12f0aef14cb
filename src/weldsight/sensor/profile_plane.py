"""The plane in which a profile is measured: the laser plane with a rig, otherwise the image.

Single points are complex numbers. An image point is along the stripe + 1j * across it, in
undistorted pixels. A plane point is across the seam + 1j * toward the sensor.
"""

import math

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.geometry.transforms import normalize_vectors
from weldsight.jit import jit_compile
from weldsight.sensor.rig import Rig
from weldsight.sensor.undistortion_lut import UndistortionLut

MAX_LASER_TILT_DEG = 70

Homography = tuple[float, ...]  # The nine elements, row by row.


class ProfilePlane:
    """A plane in pixels. Height increases toward the top, or toward the left if `is_vertical`."""

    is_metric = False
    undistortion: UndistortionLut | None = None

    def __init__(self, is_vertical: bool) -> None:
        self.is_vertical = is_vertical
        self._set_homography(np.diag([1.0, -1.0, 1.0]))

    def map_to_plane(self, point_px: complex) -> complex:
        """Return the plane point of an image point."""
        return _apply_homography(self._plane_from_image, point_px)

    def map_points_to_plane(self, points_px: Floats) -> Floats:
        """Return (N, 2) plane points of (2, N) image points; NaN beyond the plane's horizon."""
        return _map_points(self._plane_from_image, np.ascontiguousarray(points_px, float))

    def map_to_image(self, point: complex) -> complex:
        """Return the image point of a plane point."""
        return _apply_homography(self._image_from_plane, point)

    def map_to_frame(self, point_px: complex) -> Floats:
        """Return an image point as x and y in the camera's frame, with lens distortion."""
        if self.undistortion:
            point_px = self.undistortion.distort_point(point_px)
        along_px, across_px = point_px.real, point_px.imag
        return np.array((across_px, along_px) if self.is_vertical else (along_px, across_px))

    def is_visible(self, point_px: complex) -> bool:
        """Return whether the ray through an image point meets the plane in front of the camera."""
        return True

    def propagate_sigma(self, point_px: complex, sigma_px: complex) -> float:
        """Return the radial sigma in the plane of an image point with the per-axis `sigma_px`."""
        point = self.map_to_plane(point_px)
        along_scale = abs(self.map_to_plane(point_px + 1) - point)
        across_scale = abs(self.map_to_plane(point_px + 1j) - point)
        return math.hypot(along_scale * sigma_px.real, across_scale * sigma_px.imag)

    def _set_homography(self, plane_from_image: Floats) -> None:
        # For a single point, arithmetic on a tuple is faster than NumPy.
        self._plane_from_image: Homography = tuple(plane_from_image.ravel().tolist())
        self._image_from_plane: Homography = tuple(np.linalg.inv(plane_from_image).ravel().tolist())


class ScaledProfilePlane(ProfilePlane):
    """The plane of a profile that is given in millimeters, in which a pixel has a fixed size."""

    is_metric = True

    def __init__(self, along_mm: float, across_mm: float) -> None:
        self.is_vertical = False
        self._set_homography(np.diag([along_mm, across_mm, 1.0]))


class MetricProfilePlane(ProfilePlane):
    """A rig's laser plane, in millimeters.

    A plane that is tilted along the seam by `laser_tilt_deg` stretches heights. The mapping
    compensates for that.
    """

    is_metric = True

    def __init__(self, rig: Rig, is_vertical: bool, laser_tilt_deg: float = 0.0) -> None:
        camera = rig.require_camera()
        self.laser_plane = rig.require_laser_plane()
        self.rig = rig
        self.is_vertical = is_vertical
        self.undistortion = UndistortionLut(camera, is_vertical) if any(camera.distortion) else None

        normal, distance_mm = np.array(self.laser_plane.normal), self.laser_plane.distance_mm
        up = normalize_vectors(normal * normal[2] - (0, 0, normal @ normal))
        lateral = normalize_vectors(np.cross(up, normal))
        lateral *= math.copysign(1, lateral[int(is_vertical)])
        self._axes_in_camera: list[list[float]] = np.c_[lateral, up].tolist()

        xy_from_image = np.eye(3)[[1, 0, 2] if is_vertical else [0, 1, 2]]
        ray_from_image = np.linalg.inv(camera.matrix) @ xy_from_image
        self._ray_from_image: list[list[float]] = ray_from_image.tolist()
        self._image_from_ray = np.linalg.inv(ray_from_image)
        scaled_up = up * math.cos(math.radians(laser_tilt_deg))
        self._set_homography(np.array([lateral, scaled_up, normal / distance_mm]) @ ray_from_image)
        self._inverse_depth_row: list[float] = (normal @ ray_from_image / distance_mm).tolist()

    def is_visible(self, point_px: complex) -> bool:
        """Return whether an image point is below the horizon, so that it can be laser light."""
        return self._compute_inverse_depth(point_px) > 0

    def triangulate(self, point_px: complex) -> Floats:
        """Return the (3,) point on the laser plane, in millimeters in the camera frame."""
        along, across = point_px.real, point_px.imag
        inverse_depth = self._compute_inverse_depth(point_px) or 1e-12
        return np.array(
            [(a * along + b * across + c) / inverse_depth for a, b, c in self._ray_from_image]
        )

    def compute_calibration_sigma_mm(self, point_mm: Floats) -> float:
        """Return the sigma along the ray to `point_mm` that the laser plane's own sigma causes."""
        range_mm = math.hypot(*point_mm.tolist())
        return (self.laser_plane.sigma_mm or 0) * range_mm / abs(self.laser_plane.distance_mm)

    def project(self, point_mm: Floats) -> complex:
        """Return the image point of a (3,) point in the camera frame."""
        along, across, depth = (self._image_from_ray @ point_mm).tolist()
        return complex(along / depth, across / depth)

    def rotate_to_camera(self, direction: complex) -> Floats:
        """Return a direction in the plane as a (3,) vector in the camera frame."""
        return np.array(
            [lateral * direction.real + up * direction.imag for lateral, up in self._axes_in_camera]
        )

    def _compute_inverse_depth(self, point_px: complex) -> float:
        along_factor, across_factor, constant = self._inverse_depth_row
        return along_factor * point_px.real + across_factor * point_px.imag + constant


def check_laser_tilt(laser_tilt_deg: float) -> None:
    """Raise `WeldsightError` if `laser_tilt_deg` is out of range or NaN."""
    if not abs(laser_tilt_deg) <= MAX_LASER_TILT_DEG:
        raise WeldsightError(
            f"laser_tilt_deg must be within {MAX_LASER_TILT_DEG} degrees of 0, "
            f"got {laser_tilt_deg!r}."
        )


def is_stripe_vertical(rig: Rig) -> bool:
    """Return whether the rig's stripe is closer to vertical than to horizontal in the image."""
    normal = rig.require_laser_plane().normal
    return abs(normal[0]) > abs(normal[1])


def _apply_homography(homography: Homography, point: complex) -> complex:
    a, b, c, d, e, f, g, h, i = homography
    x, y = point.real, point.imag
    return complex(a * x + b * y + c, d * x + e * y + f) / (g * x + h * y + i or 1e-12)


@jit_compile
def _map_points(homography: Homography, points_px: Floats) -> Floats:
    a, b, c, d, e, f, g, h, i = homography
    points = np.empty((points_px.shape[1], 2))
    for index in range(len(points)):
        x, y = points_px[0, index], points_px[1, index]
        divisor = g * x + h * y + i
        scale = 1 / divisor if divisor > 0 else np.nan
        points[index, 0], points[index, 1] = (
            (a * x + b * y + c) * scale,
            (d * x + e * y + f) * scale,
        )
    return points
