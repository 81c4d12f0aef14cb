"""A height map on a plate or around a pipe, and ray tracing against it.

The weld frame has its origin on the plate under the bead's center, with x along the bead and z out
of the metal. A pipe's axis is parallel to y, at z = -radius. Texel coordinates are pixel indices
of the height map.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.transforms import rotvec_to_transform
from weldsight.jit import jit_compile

TEXEL_MM = 0.06

# Empirical parameters of the ray marcher.
_HIT_TOLERANCE_MM = 0.002
_MAX_STEP_COUNT = 60
_MAX_SECANT_STEP_COUNT = 4  # Later steps bisect, because a pore's wall stalls the secant method.
_MAX_DEPTH_MM = 1e5


class RayHits(NamedTuple):
    """The first intersection of each pixel's ray with a surface."""

    texels_px: Floats  # (H, W, 2)
    depth_mm: Floats  # (H, W) z in the camera frame; NaN where the ray misses
    view_directions: Floats  # (H, W, 2) x, y of the unit vector to the camera, in the local frame


@dataclass(frozen=True, eq=False)
class HeightMapSurface:
    """A weld surface, given as heights above a plate or a pipe."""

    height_mm: Floats  # (H, W) float32, mirrored beyond its borders
    pipe_radius_mm: float | None  # None for a plate.

    @property
    def center_px(self) -> Floats:
        """The (2,) texel coordinates of the weld frame's origin."""
        return np.asarray((np.array(self.height_mm.shape[::-1]) - 1) / 2)

    def interpolate_heights_mm(self, texels_px: Floats) -> Floats:
        """Return the (N,) heights at (N, 2) texel coordinates."""
        return np.array(
            [_interpolate_height(self.height_mm, float(x), float(y)) for x, y in texels_px]
        )

    def compute_points_mm(self, texels_px: Floats, heights_mm: Floats | None = None) -> Floats:
        """Convert (N, 2) texel coordinates to (N, 3) points in the weld frame.

        The points lie on the surface, unless (N,) `heights_mm` are given.
        """
        x, y = ((texels_px - self.center_px) * TEXEL_MM).T
        z = self.interpolate_heights_mm(texels_px) if heights_mm is None else heights_mm
        if radius_mm := self.pipe_radius_mm:
            distance_mm, angle_rad = radius_mm + z, x / radius_mm
            x, z = distance_mm * np.sin(angle_rad), distance_mm * np.cos(angle_rad) - radius_mm
        return np.column_stack([x, y, z])

    def compute_weld_from_local(self, along_mm: float) -> Floats:
        """Return the (4, 4) pose of the local frame: the weld frame moved along the bead."""
        texel_px = self.center_px + np.array([[along_mm / TEXEL_MM, 0]])
        origin_mm = self.compute_points_mm(texel_px, heights_mm=np.zeros(1))
        angle_rad = along_mm / self.pipe_radius_mm if self.pipe_radius_mm else 0
        return rotvec_to_transform(np.array([0.0, angle_rad, 0]), origin_mm)

    def trace_rays(self, rays: Floats, weld_from_camera: Floats) -> RayHits:
        """Intersect (H, W, 2) camera rays, given as x and y at z = 1, with the surface."""
        hits = RayHits(
            texels_px=np.zeros_like(rays),
            depth_mm=np.full(rays.shape[:2], np.nan, np.float32),
            view_directions=np.zeros_like(rays),
        )
        max_height_mm, radius_mm = float(self.height_mm.max()), float(self.pipe_radius_mm or 0)
        pose = np.ascontiguousarray(weld_from_camera)
        _march_rays(self.height_mm, max_height_mm, radius_mm, rays, pose, *hits)
        return hits


@jit_compile
def _reflect_coordinate(coordinate: float, length: int) -> float:
    """Mirror `coordinate` into the range [0, length - 1)."""
    last = length - 1.0
    if 0 <= coordinate < last:
        return coordinate
    return min(abs((coordinate + last) % (2 * last) - last), last - 1e-6)


@jit_compile
def _interpolate_height(heights: Floats, x: float, y: float) -> float:
    x, y = _reflect_coordinate(x, heights.shape[1]), _reflect_coordinate(y, heights.shape[0])
    column, row = int(x), int(y)
    x_weight, y_weight = x - column, y - row
    upper = heights[row, column] * (1 - x_weight) + heights[row, column + 1] * x_weight
    lower = heights[row + 1, column] * (1 - x_weight) + heights[row + 1, column + 1] * x_weight
    return float(upper * (1 - y_weight) + lower * y_weight)


@jit_compile
def _march_rays(
    heights: Floats,
    max_height_mm: float,
    radius_mm: float,
    rays: Floats,
    pose: Floats,
    texels_px: Floats,
    depth_mm: Floats,
    view_directions: Floats,
) -> None:
    """Fill the three arrays of `RayHits`. `pose` is weld_from_camera; `radius_mm` 0 is a plate.

    A ray is parameterized by its height above the plate or pipe. It descends by its clearance
    until it brackets the surface, and the bracket is then refined.
    """
    center_x, center_y = (heights.shape[1] - 1) / 2, (heights.shape[0] - 1) / 2
    x0, y0, z0 = pose[0, 3], pose[1, 3], pose[2, 3] + radius_mm
    for row in range(rays.shape[0]):
        start_height = math.inf
        for column in range(rays.shape[1]):
            ray_x, ray_y = rays[row, column, 0], rays[row, column, 1]
            dx = pose[0, 0] * ray_x + pose[0, 1] * ray_y + pose[0, 2]
            dy = pose[1, 0] * ray_x + pose[1, 1] * ray_y + pose[1, 2]
            dz = pose[2, 0] * ray_x + pose[2, 1] * ray_y + pose[2, 2]
            height = min(start_height, max_height_mm)
            upper_height = lower_height = upper_clearance = lower_clearance = 0.0
            depth = x = y = 0.0
            sin, cos = 0.0, 1.0
            for step in range(_MAX_STEP_COUNT):
                if radius_mm:  # Intersect the ray with the cylinder at this height.
                    a, b, radius = dx * dx + dz * dz, x0 * dx + z0 * dz, radius_mm + height
                    discriminant = b * b - a * (x0 * x0 + z0 * z0 - radius * radius)
                    depth = (-b - math.sqrt(discriminant)) / a if discriminant > 0 else -1.0
                    sin, cos = (x0 + depth * dx) / radius, (z0 + depth * dz) / radius
                    x = radius_mm * math.atan2(sin, cos)
                else:
                    depth = (height - z0) / dz
                    x = x0 + depth * dx
                if not 0 < depth < _MAX_DEPTH_MM:
                    break
                x, y = x / TEXEL_MM + center_x, (y0 + depth * dy) / TEXEL_MM + center_y
                clearance = height - _interpolate_height(heights, x, y)
                if abs(clearance) < _HIT_TOLERANCE_MM:
                    break
                if clearance > 0:
                    upper_height, upper_clearance = height, clearance
                else:
                    lower_height, lower_clearance = height, clearance
                if upper_clearance and lower_clearance:
                    if step < _MAX_SECANT_STEP_COUNT:
                        fraction = upper_clearance / (upper_clearance - lower_clearance)
                    else:
                        fraction = 0.5
                    height = upper_height + (lower_height - upper_height) * fraction
                else:
                    height -= min(clearance, 0.1 + clearance / 2)
            if not 0 < depth < _MAX_DEPTH_MM:
                start_height = math.inf
                continue
            # Start the next ray near this hit, but descend slowly so as not to skip a pore's rim.
            if start_height < math.inf:
                start_height = max(height + 0.02, start_height - 0.002)
            else:
                start_height = height
            depth_mm[row, column] = depth
            texels_px[row, column, 0], texels_px[row, column, 1] = x, y
            scale = -1 / math.sqrt(dx * dx + dy * dy + dz * dz)
            view_directions[row, column, 0] = (dx * cos - dz * sin) * scale
            view_directions[row, column, 1] = dy * scale
