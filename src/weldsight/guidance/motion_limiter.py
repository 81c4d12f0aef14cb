"""Bounds on the length, speed, acceleration and jerk of a robot's path correction."""

import math
from collections import deque
from typing import NamedTuple

from weldsight.geometry.vector3 import ZERO, Vector, add_scaled, move_toward, subtract

SMOOTHING_S = 0.036  # Three 12 ms cycles. Jerk is at most 2 * max_acceleration / SMOOTHING_S.
# Maximum speed per unit of acceleration. It bounds the time to brake and return, and so the
# shortest program stop after which no correction is pending, whatever the limits are.
MAX_BRAKING_S = 0.1
_APPROACH_ACCELERATION_RATIO = 0.9  # The remainder absorbs the target's own acceleration.
# From a simulated sweep: less lags on a wavy seam, and more overshoots at a corner.
_FEEDFORWARD_ACCELERATION_RATIO = 0.4
_TOLERANCE_MM = 1e-9  # Floating-point error of a point on the length limit.


class MotionLimits(NamedTuple):
    """Upper bounds on the Euclidean norms of a correction and of its derivatives."""

    max_correction_mm: float = 5.0
    max_rate_mm_per_s: float = 40.0
    max_acceleration_mm_per_s2: float = 500.0

    @property
    def max_speed_mm_per_s(self) -> float:
        """The rate limit, reduced to the speed from which braking takes `MAX_BRAKING_S`."""
        return min(self.max_rate_mm_per_s, self.max_acceleration_mm_per_s2 * MAX_BRAKING_S)

    @property
    def settling_s(self) -> float:
        """An upper bound on the time from zero, at rest, to any stationary target."""
        braking_mm_per_s2 = _APPROACH_ACCELERATION_RATIO * self.max_acceleration_mm_per_s2
        speed_mm_per_s = self.max_speed_mm_per_s
        cruise_s = self.max_correction_mm / speed_mm_per_s
        return cruise_s + speed_mm_per_s / braking_mm_per_s2 + SMOOTHING_S


class CorrectionTarget(NamedTuple):
    """The correction for the next cycle, and its rate of change."""

    position_mm: Vector
    velocity_mm_per_s: Vector = ZERO


class MotionLimiter:
    """An online trajectory generator: call `advance` once every `cycle_s`.

    An acceleration-limited stage feeds a moving average, which bounds jerk and, as a convex
    combination, preserves every other bound. Feedforward of the target's velocity cancels the
    average's delay.
    """

    def __init__(self, limits: MotionLimits, cycle_s: float) -> None:
        self._cycle_s = cycle_s
        self._max_length_mm = limits.max_correction_mm
        # Velocities are stored as steps, in mm per cycle.
        self._max_step_mm = limits.max_speed_mm_per_s * cycle_s
        self._max_step_change_mm = limits.max_acceleration_mm_per_s2 * cycle_s**2
        self._tap_count = max(round(SMOOTHING_S / cycle_s), 1)
        self._feedforward_mm = ZERO  # The target's own step, with its change bounded.
        self.reset(ZERO)

    def reset(self, position_mm: Vector) -> None:
        """Continue from rest at `position_mm`."""
        self.position_mm = position_mm
        self._step_mm = ZERO
        self._unfiltered_mm = deque([position_mm] * self._tap_count, self._tap_count)

    def advance(self, target: CorrectionTarget | None) -> Vector:
        """Return the next correction. Without a `target`, brake and hold."""
        start_mm = self._unfiltered_mm[-1]
        if target is None:
            requested_mm = self._feedforward_mm = ZERO
        else:
            requested_mm = self._compute_step(start_mm, target)
        step_mm = move_toward(self._step_mm, requested_mm, self._max_step_change_mm)
        self._step_mm = self._constrain_to_length_limit(start_mm, step_mm)
        self._unfiltered_mm.append(add_scaled(start_mm, self._step_mm, 1.0))
        axes = zip(*self._unfiltered_mm, strict=True)
        self.position_mm = tuple([sum(values) / self._tap_count for values in axes])
        return self.position_mm

    def _compute_step(self, start_mm: Vector, target: CorrectionTarget) -> Vector:
        """Return the target's own step, plus the fastest approach that does not overshoot it."""
        feedforward_mm = self._update_feedforward(target.velocity_mm_per_s)
        predicted_mm = add_scaled(target.position_mm, feedforward_mm, (self._tap_count - 1) / 2)
        goal_mm = move_toward(ZERO, predicted_mm, self._max_length_mm)
        previous_goal_mm = move_toward(
            ZERO, subtract(predicted_mm, feedforward_mm), self._max_length_mm
        )
        error_mm = subtract(previous_goal_mm, start_mm)
        approach_mm = _compute_max_step(
            math.hypot(*error_mm), _APPROACH_ACCELERATION_RATIO * self._max_step_change_mm
        )
        goal_step_mm = subtract(goal_mm, previous_goal_mm)
        step_mm = add_scaled(goal_step_mm, move_toward(ZERO, error_mm, approach_mm), 1.0)
        return move_toward(ZERO, step_mm, self._max_step_mm)

    def _update_feedforward(self, velocity_mm_per_s: Vector) -> Vector:
        """Return the target's step per cycle, with its change bounded."""
        step_mm = add_scaled(ZERO, velocity_mm_per_s, self._cycle_s)
        step_mm = move_toward(ZERO, step_mm, self._max_step_mm)
        max_change_mm = _FEEDFORWARD_ACCELERATION_RATIO * self._max_step_change_mm
        self._feedforward_mm = move_toward(self._feedforward_mm, step_mm, max_change_mm)
        return self._feedforward_mm

    def _constrain_to_length_limit(self, start_mm: Vector, step_mm: Vector) -> Vector:
        """Return a step near `step_mm` after which braking ends within the limit."""
        # `reset` may have set a position beyond the limit.
        radius_mm = max(self._max_length_mm, math.hypot(*start_mm))
        if math.hypot(*(stop_mm := self._predict_stop(start_mm, step_mm))) <= radius_mm:
            return step_mm
        # Aiming at the nearest allowed stop turns the motion along the limit.
        chord_mm = subtract(move_toward(ZERO, stop_mm, self._max_length_mm), start_mm)
        length_mm = _compute_max_step(math.hypot(*chord_mm), self._max_step_change_mm)
        # Half of the acceleration is reserved for the turn.
        max_length_mm = math.hypot(*self._step_mm) + self._max_step_change_mm / 2
        turned_mm = move_toward(ZERO, chord_mm, min(length_mm, max_length_mm, self._max_step_mm))
        step_mm = move_toward(self._step_mm, turned_mm, self._max_step_change_mm)
        if math.hypot(*self._predict_stop(start_mm, step_mm)) <= radius_mm + _TOLERANCE_MM:
            return step_mm
        # Full braking is feasible, because the previous step passed the same check.
        return move_toward(self._step_mm, ZERO, self._max_step_change_mm)

    def _predict_stop(self, start_mm: Vector, step_mm: Vector) -> Vector:
        """Return the position at rest after `step_mm` and full braking."""
        if not (length_mm := math.hypot(*step_mm)):
            return start_mm
        distance_mm = _compute_stopping_distance(length_mm, self._max_step_change_mm)
        return add_scaled(start_mm, step_mm, distance_mm / length_mm)


def _compute_stopping_distance(step_mm: float, decrement_mm: float) -> float:
    """Return the sum of `step_mm` and all later steps, each shorter by `decrement_mm`."""
    later_step_count = step_mm // decrement_mm
    return (later_step_count + 1) * (step_mm - decrement_mm * later_step_count / 2)


def _compute_max_step(distance_mm: float, decrement_mm: float) -> float:
    """Return the step whose stopping distance is `distance_mm`."""
    later_step_count = (math.sqrt(1 + 8 * distance_mm / decrement_mm) - 1) // 2
    return distance_mm / (later_step_count + 1) + decrement_mm * later_step_count / 2
