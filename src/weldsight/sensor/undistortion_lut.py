"""Lens undistortion by lookup table. Iterating for each point would take as long as a joint fit."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.camera import Camera
from weldsight.jit import jit_compile

GRID_CELL_COUNT = 160  # Along the frame's longer side. Interpolation is then accurate to 0.01 px.
INVERSION_ITERATION_COUNT = 12


class UndistortionLut:
    """A bilinear table of undistortion offsets.

    Its coordinates are along the stripe and then across it: (x, y), or (y, x) if `is_vertical`.
    """

    def __init__(self, camera: Camera, is_vertical: bool) -> None:
        self._cell_px = max(camera.size_px) / GRID_CELL_COUNT
        axis_order = slice(None, None, -1 if is_vertical else 1)
        node_counts = [int(side_px / self._cell_px) + 2 for side_px in camera.size_px][axis_order]
        grid_px = np.moveaxis(np.indices(node_counts), 0, -1) * self._cell_px
        grid_xy_px = grid_px.reshape(-1, 2)[:, axis_order].copy()
        undistorted_px = camera.undistort_points(grid_xy_px)[:, axis_order]
        self._offsets_px = np.ascontiguousarray(undistorted_px.reshape(grid_px.shape) - grid_px)

    def undistort_points(self, points_px: Floats) -> Floats:
        """Return the undistorted (2, N) coordinates of (N, 2) points."""
        return _add_offsets(points_px, self._offsets_px, self._cell_px)

    def distort_point(self, point_px: complex) -> complex:
        """Return the distorted position of one undistorted point, as along + 1j * across."""
        return _invert_offsets(point_px, self._offsets_px, self._cell_px)


@jit_compile
def _invert_offsets(point_px: complex, offsets_px: Floats, cell_px: float) -> complex:
    """Invert `_add_offsets` for one point by fixed-point iteration."""
    estimate = np.empty((1, 2))
    estimate[0, 0], estimate[0, 1] = point_px.real, point_px.imag
    for _ in range(INVERSION_ITERATION_COUNT):
        undistorted = _add_offsets(estimate, offsets_px, cell_px)
        estimate[0, 0] += point_px.real - undistorted[0, 0]
        estimate[0, 1] += point_px.imag - undistorted[1, 0]
    return complex(estimate[0, 0], estimate[0, 1])


@jit_compile
def _add_offsets(points_px: Floats, offsets_px: Floats, cell_px: float) -> Floats:
    """Add bilinearly interpolated offsets to (N, 2) points, and return them as (2, N)."""
    result = np.empty((2, len(points_px)))
    for index in range(len(points_px)):
        u, v = points_px[index, 0] / cell_px, points_px[index, 1] / cell_px
        i = min(max(int(u), 0), offsets_px.shape[0] - 2)
        j = min(max(int(v), 0), offsets_px.shape[1] - 2)
        u, v = u - i, v - j
        for axis in range(2):
            lower = (1 - v) * offsets_px[i, j, axis] + v * offsets_px[i, j + 1, axis]
            upper = (1 - v) * offsets_px[i + 1, j, axis] + v * offsets_px[i + 1, j + 1, axis]
            result[axis, index] = points_px[index, axis] + lower + u * (upper - lower)
    return result
