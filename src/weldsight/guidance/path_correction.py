"""Corrections from a robot's programmed path onto the measured seam.

The sensor runs ahead of the torch, so seam points are buffered until the torch reaches them.
"""

import math

import numpy as np

from weldsight.geometry.vector3 import ZERO, Vector, add_scaled, dot, remove_component, subtract
from weldsight.guidance.arc_regression import MAX_DROPOUT_MM, SeamArc, fit_local_arc
from weldsight.guidance.motion_limiter import CorrectionTarget

# All thresholds are empirical.
_MIN_POINT_SPACING_MM = 0.1  # Keeps a stationary robot from filling the buffer.
_RETAINED_POINT_COUNT = 4096  # A full buffer keeps this many of its newest points.
_MIN_SIGMA_MM = 1e-3  # Bounds the weight of a point.
_MAX_TRAILING_MM = 2 * MAX_DROPOUT_MM  # A point farther behind the torch is discarded.
_DIRECTION_BASELINE_MM = 0.5  # From the trailing point to the robot, which gives the direction.
_DIRECTION_UPDATE_MM = 1.01 * _DIRECTION_BASELINE_MM  # A stationary robot does not exceed it.
_REFIT_INTERVAL_MM = 1.0  # The maximum travel between two fits.
_RETRY_INTERVAL_MM = 0.25  # The travel after a fit that failed.
_REFIT_COSINE = math.cos(math.radians(3))  # A larger turn since the last fit triggers another.
_MAX_PAUSE_S = 10.0  # In a longer pause, the part may have been changed.

# Columns of the buffer. _DIRECTION is the direction of travel when the point was measured.
_POINT = slice(0, 3)
_DIRECTION = slice(3, 6)
_SIGMA = 6


class PathCorrector:
    """Computes corrections orthogonal to any programmed path. All vectors are in the base frame.

    Args:
        max_speed_mm_per_s: A faster move is not a weld, and clears the seam points.
        lead_s: The time from a call of `compute_target` until its correction takes effect.

    Attributes:
        direction: The unit direction of travel; zero until the robot has moved.
        unsteered_mm: The path length since the last target.
    """

    def __init__(self, max_speed_mm_per_s: float = math.inf, lead_s: float = 0.0) -> None:
        self._max_speed_mm_per_s = max_speed_mm_per_s
        self._lead_s = lead_s
        self.direction = ZERO
        self.unsteered_mm = 0.0
        self._programmed_mm: Vector | None = None
        self._trailing_point_mm = ZERO
        self._pause_s = 0.0
        self._buffer = np.zeros((2 * _RETAINED_POINT_COUNT, _SIGMA + 1))
        self._start = self._end = 0  # The rows of the buffer that are in use.
        self._newest_point_mm = ZERO
        self._arc: SeamArc | None = None
        self._direction_at_fit = ZERO
        self._distance_to_refit_mm = 0.0

    def clear_points(self) -> None:
        """Discard the seam points, and the arc that was fitted to them."""
        self._start = self._end = 0
        self._arc = None

    def reset(self) -> None:
        """Discard the seam points, and the robot's position and direction."""
        self.clear_points()
        self._programmed_mm = None
        self.direction = ZERO
        self.unsteered_mm = 0.0

    def add_point(self, point_mm: Vector, sigma_mm: float) -> None:
        """Buffer a measured seam point, unless it does not advance on the previous one.

        Pass no predicted points: interpolating a dropout from both sides is more accurate.
        """
        advance_mm = dot(subtract(point_mm, self._newest_point_mm), self.direction)
        if self.direction == ZERO or not math.isfinite(advance_mm + sigma_mm):
            return
        if self._end > self._start and advance_mm < _MIN_POINT_SPACING_MM:
            return
        if self._end == len(self._buffer):
            retained = self._buffer[max(self._start, _RETAINED_POINT_COUNT) :]
            self._buffer[: len(retained)] = retained
            self._start, self._end = 0, len(retained)
        self._buffer[self._end] = (*point_mm, *self.direction, max(sigma_mm, _MIN_SIGMA_MM))
        self._end += 1
        self._newest_point_mm = point_mm

    def compute_target(self, programmed_mm: Vector, elapsed_s: float) -> CorrectionTarget | None:
        """Return the unbounded correction onto the seam, or None where the seam is unknown.

        Call it once a cycle, with the time since the previous call as `elapsed_s`.
        """
        previous_direction = self.direction
        step_mm = self._update_motion(programmed_mm, elapsed_s)
        predicted_mm = add_scaled(programmed_mm, step_mm, self._lead_s / elapsed_s)
        if (
            self._distance_to_refit_mm <= 0
            or dot(self.direction, self._direction_at_fit) < _REFIT_COSINE
        ):
            self._refit_arc(predicted_mm)
        if (arc := self._arc) is None:
            return None
        self.unsteered_mm = 0.0
        offset_mm = _compute_offset(arc, predicted_mm, self.direction)
        # Both offsets come from one arc, so that a refit does not appear as velocity.
        previous_mm = _compute_offset(arc, subtract(predicted_mm, step_mm), previous_direction)
        velocity_mm_per_s = add_scaled(ZERO, subtract(offset_mm, previous_mm), 1 / elapsed_s)
        return CorrectionTarget(offset_mm, velocity_mm_per_s)

    def compute_seam_offset_mm(self, position_mm: Vector) -> Vector | None:
        """Return the offset across the path from `position_mm` to the seam; None if unknown.

        `position_mm` must be near the position that `compute_target` last received.
        """
        if self._arc is None:
            return None
        return _compute_offset(self._arc, position_mm, self.direction)

    def _update_motion(self, programmed_mm: Vector, elapsed_s: float) -> Vector:
        """Update the direction of travel and the distance counters, and return the robot's step."""
        if self._programmed_mm is None:
            self._programmed_mm = self._trailing_point_mm = programmed_mm
        step_mm = subtract(programmed_mm, self._programmed_mm)
        step_length_mm = math.hypot(*step_mm)
        self._programmed_mm = programmed_mm
        self._distance_to_refit_mm -= step_length_mm
        self.unsteered_mm += step_length_mm
        self._pause_s += elapsed_s
        baseline_mm = math.dist(programmed_mm, self._trailing_point_mm)
        if baseline_mm > _DIRECTION_UPDATE_MM:
            chord_mm = subtract(programmed_mm, self._trailing_point_mm)
            self.direction = direction = add_scaled(ZERO, chord_mm, 1 / baseline_mm)
            self._trailing_point_mm = add_scaled(programmed_mm, direction, -_DIRECTION_BASELINE_MM)
            self._pause_s = 0.0
        if step_length_mm > self._max_speed_mm_per_s * elapsed_s or self._pause_s > _MAX_PAUSE_S:
            self.clear_points()
        return step_mm

    def _refit_arc(self, torch_mm: Vector) -> None:
        """Discard stale points, and fit an arc to the others around `torch_mm`."""
        self._arc = None
        self._direction_at_fit = self.direction
        self._distance_to_refit_mm = _RETRY_INTERVAL_MM
        if self._start == self._end:
            return
        rows, direction = self._buffer[self._start : self._end], np.array(self.direction)
        is_passed = rows[:, _POINT] @ direction < dot(torch_mm, self.direction) - _MAX_TRAILING_MM
        # A path cannot return to a position without reversing its direction on the way. So this
        # test alone excludes the points of the previous lap, pass or part.
        is_reversed = rows[:, _DIRECTION] @ direction < 0
        stale_indices = (is_passed | is_reversed).nonzero()[0]
        if len(stale_indices):
            self._start += int(stale_indices[-1]) + 1
            rows = self._buffer[self._start : self._end]
        if arc := fit_local_arc(rows[:, _POINT], rows[:, _SIGMA], torch_mm, self.direction):
            self._arc = arc
            self._distance_to_refit_mm = min(arc.valid_length_mm, _REFIT_INTERVAL_MM)


def _compute_offset(arc: SeamArc, position_mm: Vector, direction: Vector) -> Vector:
    """Return the offset from `position_mm` to `arc` that is orthogonal to `direction`."""
    return remove_component(subtract(arc.project_point(position_mm), position_mm), direction)
