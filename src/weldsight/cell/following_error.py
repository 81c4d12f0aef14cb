"""Monitoring of a robot's actual position against its commanded one, for any robot link."""

import math
from collections import deque
from itertools import islice, pairwise

from weldsight.geometry.vector3 import (
    ZERO,
    Vector,
    add_scaled,
    dot,
    move_toward,
    remove_component,
    subtract,
)
from weldsight.guidance.motion_limiter import CorrectionTarget

MAX_FOLLOWING_ERROR_MM = 1.0  # About a wire's diameter.
_FOLLOWING_TIMEOUT_S = 0.4  # With the default max_lag_s, a stalled robot is reported after 0.5 s.
_MIN_TRAVEL_MM_PER_S = 1.0  # Below the slowest welding speed.
_STANDSTILL_RADIUS_MM = 0.05  # Noise of a stationary robot's position.
_UNAPPLIED_TOLERANCE_MM = 0.05  # The same noise, in the measured correction.
_MAX_STANDSTILL_LEAD_MM = 0.2  # Leaves a margin to the 0.3 mm that may be pending on resume.
_HISTORY_S = 1.0  # Covers a stop ramp, during which a controller may already ignore corrections.


class FollowingMonitor:
    """Detects a robot that leaves the path commanded during the last `max_lag_s`."""

    def __init__(self, cycle_s: float, max_lag_s: float) -> None:
        self._cycle_s = cycle_s
        self._deviation_s = 0.0
        self._commands_mm = deque[Vector](maxlen=math.ceil(max_lag_s / cycle_s))  # Newest first.

    @property
    def is_following(self) -> bool:
        """Whether any current deviation has lasted less than the timeout."""
        return self._deviation_s < _FOLLOWING_TIMEOUT_S

    def update(self, actual_mm: Vector, commanded_mm: Vector, *, is_stationary: bool) -> None:
        """Process one cycle. A stopped robot may rest anywhere within its lag before the stop."""
        is_near = any(
            _compute_segment_distance(actual_mm, *segment) <= MAX_FOLLOWING_ERROR_MM
            for segment in pairwise((commanded_mm, commanded_mm, *self._commands_mm))
        )
        self._deviation_s = 0.0 if is_near else self._deviation_s + self._cycle_s
        if not is_stationary:
            self._commands_mm.appendleft(commanded_mm)


class StandstillGuard:
    """Keeps corrections from accumulating while the programmed position is stationary.

    A waiting program applies corrections. A stopped one applies none, and then all of them at
    once on resume. Only the actual position distinguishes the two. So the correction brakes, and
    then leads the measured one by at most 0.2 mm. If the robot does not follow within
    `max_lag_s`, the correction returns to the measured one and stays there.
    """

    def __init__(self, cycle_s: float, max_lag_s: float) -> None:
        self._lag_cycle_count = math.ceil(max_lag_s / cycle_s) + 1
        history_length = self._lag_cycle_count + round(_HISTORY_S / cycle_s)
        self._corrections_mm = deque[Vector](maxlen=history_length)  # Newest first.
        self._programmed_mm: Vector | None = None
        self._standstill_mm: Vector | None = None
        self._applied_mm = ZERO
        self._ignored_mm: Vector | None = None  # The correction when it was detected as ignored.

    @property
    def is_stationary(self) -> bool:
        """Whether the programmed position is at a standstill."""
        return self._standstill_mm is not None

    def update(
        self,
        actual_mm: Vector,
        programmed_mm: Vector,
        correction_mm: Vector,
        direction: Vector,
        elapsed_s: float,
    ) -> None:
        """Process one cycle, given the last correction sent and the direction of travel."""
        self._corrections_mm.appendleft(correction_mm)
        self._detect_standstill(programmed_mm, elapsed_s)
        if not self.is_stationary:
            return
        # The error along `direction` is servo lag. Clamping rejects sag and path deviation.
        error_mm = remove_component(
            subtract(subtract(actual_mm, programmed_mm), correction_mm), direction
        )
        measured_mm = _clamp_to_bounds(
            add_scaled(correction_mm, error_mm, 1.0), *self._corrections_mm
        )
        if self._ignored_mm is None:
            self._applied_mm = measured_mm
            recent_mm = islice(self._corrections_mm, self._lag_cycle_count)
            unapplied_mm = math.dist(measured_mm, _clamp_to_bounds(measured_mm, *recent_mm))
            if unapplied_mm > _UNAPPLIED_TOLERANCE_MM:
                self._ignored_mm = correction_mm
        elif math.dist(measured_mm, self._ignored_mm) < math.dist(
            self._applied_mm, self._ignored_mm
        ):
            # The servos are settling. Following them in the other direction would integrate a bias.
            self._applied_mm = measured_mm

    def constrain_target(self, target: CorrectionTarget | None) -> CorrectionTarget | None:
        """Return the target for the motion limiter: `target`, or a closer one at a standstill."""
        if not self.is_stationary:
            return target
        if self._ignored_mm is not None:
            return CorrectionTarget(self._applied_mm)
        lead_mm = math.dist(self._applied_mm, self._corrections_mm[0])
        if target is None or lead_mm > _MAX_STANDSTILL_LEAD_MM + _UNAPPLIED_TOLERANCE_MM:
            return None
        return CorrectionTarget(
            move_toward(self._applied_mm, target.position_mm, _MAX_STANDSTILL_LEAD_MM)
        )

    def _detect_standstill(self, programmed_mm: Vector, elapsed_s: float) -> None:
        previous_mm = self._programmed_mm or programmed_mm
        self._programmed_mm = programmed_mm
        standstill_mm = self._standstill_mm
        if standstill_mm and math.dist(programmed_mm, standstill_mm) <= _STANDSTILL_RADIUS_MM:
            return
        is_slow = math.dist(programmed_mm, previous_mm) < _MIN_TRAVEL_MM_PER_S * elapsed_s
        self._standstill_mm = programmed_mm if is_slow else None
        self._ignored_mm = None


def _clamp_to_bounds(point_mm: Vector, *points_mm: Vector) -> Vector:
    """Return the nearest point in the axis-aligned bounding box of `points_mm`."""
    axes = zip(point_mm, zip(*points_mm, strict=True), strict=True)
    return tuple([min(max(value, min(values)), max(values)) for value, values in axes])


def _compute_segment_distance(point_mm: Vector, start_mm: Vector, end_mm: Vector) -> float:
    """Return the distance from `point_mm` to the line segment from `start_mm` to `end_mm`."""
    segment_mm, offset_mm = subtract(end_mm, start_mm), subtract(point_mm, start_mm)
    squared_length = dot(segment_mm, segment_mm)
    fraction = dot(offset_mm, segment_mm) / squared_length if squared_length else 0.0
    return math.hypot(*add_scaled(offset_mm, segment_mm, -min(max(fraction, 0.0), 1.0)))
