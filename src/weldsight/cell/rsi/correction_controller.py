"""The control law of the RSI link: seam measurements in, bounded corrections out."""

import math

from weldsight.cell.following_error import FollowingMonitor, StandstillGuard
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.rsi.protocol import REPLY_DECIMALS, RsiRequest, SeamChannels
from weldsight.cell.rsi.settings import RsiSettings
from weldsight.geometry.vector3 import Vector, add_scaled
from weldsight.guidance.motion_limiter import MotionLimiter
from weldsight.guidance.path_correction import PathCorrector

_LEAD_CYCLE_COUNT = 2  # A correction is sent in the next cycle, and applied in the one after.
_MAX_MEASUREMENTS_PER_CYCLE = 16  # Keeps a backlog from delaying the next reply. Empirical.
_ROUNDING_MM = 10.0**-REPLY_DECIMALS  # Exceeds the length of a reply's rounding error.


class CorrectionController:
    """Computes each cycle's correction and status channels from the tracker's measurements.

    Attributes:
        error_mm: The offset from the torch to the seam; None where the seam is unknown.
    """

    def __init__(self, settings: RsiSettings, shared_state: SharedState) -> None:
        self._settings = settings
        self._shared_state = shared_state
        self._commands = shared_state.controls.commands
        cycle_s = settings.cycle_s
        self._corrector = PathCorrector(settings.max_travel_mm_per_s, _LEAD_CYCLE_COUNT * cycle_s)
        # Rounding changes a second difference by up to four times its error.
        acceleration = settings.max_acceleration_mm_per_s2 - 4 * _ROUNDING_MM / cycle_s**2
        limits = settings.motion_limits._replace(max_acceleration_mm_per_s2=acceleration)
        self._limiter = MotionLimiter(limits, cycle_s)
        self.error_mm: Vector | None = None
        self._valid_until_s = -math.inf
        self.reset()

    @property
    def direction(self) -> Vector:
        """The unit direction of travel; zero until the robot has moved."""
        return self._corrector.direction

    @property
    def is_following(self) -> bool:
        """Whether the robot's actual position follows its commanded one."""
        return self._monitor.is_following

    def reset(self) -> None:
        """Discard the seam points, the unread measurements and the robot's position history."""
        cycle_s, max_lag_s = self._settings.cycle_s, self._settings.max_lag_ms / 1000
        self._monitor = FollowingMonitor(cycle_s, max_lag_s)
        self._standstill = StandstillGuard(cycle_s, max_lag_s)
        self._corrector.reset()
        self._is_steered = self._is_limited = False
        self._cursor = self._shared_state.measurements.count

    def get_channels(self, now_s: float) -> SeamChannels:
        """Return the status channels for a reply that is sent at `now_s`."""
        is_valid = now_s <= self._valid_until_s
        has_alarm = self._shared_state.is_alarm_active
        return SeamChannels(
            is_valid, self._is_steered, self._is_limited, has_alarm, self._corrector.unsteered_mm
        )

    def compute_correction_mm(
        self, request: RsiRequest, elapsed_s: float, sent_mm: Vector, can_steer: bool, now_s: float
    ) -> Vector:
        """Return the next total correction, which is at most one step from `sent_mm`.

        Unless `can_steer`, the seam points are discarded, so the correction brakes and is held.
        """
        self._read_measurements(can_steer)
        target = self._corrector.compute_target(request.programmed_mm, elapsed_s)
        self._is_steered = target is not None
        length_mm = 0.0 if target is None else math.hypot(*target.position_mm)
        self._is_limited = length_mm > self._settings.max_correction_mm
        self.error_mm = self._corrector.compute_seam_offset_mm(request.actual_pose)
        snapshot = self._shared_state.read_snapshot(now_s)
        self._valid_until_s = -math.inf
        if snapshot.cause == "none" and snapshot.age_s is not None:
            self._valid_until_s = now_s - snapshot.age_s + self._shared_state.max_age_s
        self._update_monitors(request, elapsed_s, sent_mm)
        if math.dist(sent_mm, self._limiter.position_mm) > _ROUNDING_MM:
            self._limiter.reset(sent_mm)  # After a late reply, a lost datagram or a new RSI_ON.
        return self._limiter.advance(self._standstill.constrain_target(target))

    def _read_measurements(self, can_steer: bool) -> None:
        """Pass the new seam points that were measured under the current commands."""
        commands, ring = self._shared_state.controls.commands, self._shared_state.measurements
        start_index = max(self._cursor, ring.count - _MAX_MEASUREMENTS_PER_CYCLE)
        measurements, self._cursor = ring.read_since(start_index)
        if commands != self._commands or not (commands.is_running and can_steer):
            self._commands = commands
            self._corrector.clear_points()
            return
        for measurement in measurements:
            outputs = measurement.outputs
            is_current = measurement.commands == commands
            if is_current and outputs.status == "tracking" and outputs.base_point_mm:
                self._corrector.add_point(outputs.base_point_mm, outputs.sigma_mm or 0.0)

    def _update_monitors(self, request: RsiRequest, elapsed_s: float, sent_mm: Vector) -> None:
        """Update the standstill guard and the following monitor with the robot's position."""
        actual_mm, programmed_mm = request.actual_pose, request.programmed_mm
        self._standstill.update(actual_mm, programmed_mm, sent_mm, self.direction, elapsed_s)
        commanded_mm = add_scaled(programmed_mm, sent_mm, 1.0)
        self._monitor.update(actual_mm, commanded_mm, is_stationary=self._standstill.is_stationary)
