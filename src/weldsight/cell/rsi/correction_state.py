"""The correction that the controller holds, which after a lost reply is not the one last sent."""

import math

from weldsight.cell.following_error import MAX_FOLLOWING_ERROR_MM
from weldsight.cell.rsi.protocol import REPLY_DECIMALS, RsiRequest
from weldsight.cell.rsi.settings import RsiSettings
from weldsight.geometry.vector3 import (
    ZERO,
    Vector,
    add_scaled,
    move_toward,
    remove_component,
    subtract,
)

_SERVO_SETTLING_S = 0.2  # For the actual position to reach a constant correction. Empirical.
_POSITION_NOISE_MM = 0.05  # Of a stationary robot. Empirical.


class CorrectionState:
    """Tracks the total correction, so that no reply is more than one step from the accepted one.

    Attributes:
        sent_mm: The total correction after the last reply, if the controller accepts it.
        next_mm: The total correction for the next reply. The caller sets it once a cycle.
    """

    def __init__(self, settings: RsiSettings, initial_mm: Vector = ZERO) -> None:
        self._settings = settings
        self._is_relative = settings.mode == "relative"
        self._accepted_mm = self.sent_mm = self.next_mm = initial_mm
        self._time_to_verify_s = 0.0

    @property
    def is_verified(self) -> bool:
        """False from the recovery of a correction until the servos have settled on it."""
        return self._time_to_verify_s <= 0

    def record_reply_result(self, is_accepted: bool, has_missed_cycles: bool) -> None:
        """Record whether the last reply was accepted, and whether datagrams were lost since."""
        if is_accepted:
            self._accepted_mm = self.sent_mm
        if has_missed_cycles or not is_accepted:
            self.next_mm = self._accepted_mm  # The controller held it, so motion starts from rest.

    def resume_motion(
        self, request: RsiRequest, previous_programmed_mm: Vector, is_same_motion: bool
    ) -> None:
        """Keep or zero the correction after an interruption.

        Unless `is_same_motion`, it is kept only if it explains the robot's position better than
        zero does.
        """
        travel_mm = subtract(request.programmed_mm, previous_programmed_mm)
        measured_mm = _measure_correction_mm(request, travel_mm)
        residual_mm = math.dist(measured_mm, remove_component(self.sent_mm, travel_mm))
        if is_same_motion or residual_mm < math.hypot(*measured_mm) - _POSITION_NOISE_MM:
            self._reset_correction(self.sent_mm, needs_verification=True)
        else:
            self._reset_correction(ZERO, needs_verification=False)

    def adopt_measured_correction(
        self, request: RsiRequest, previous_programmed_mm: Vector
    ) -> None:
        """Take the correction from the robot's position, to join a motion without a record."""
        travel_mm = subtract(request.programmed_mm, previous_programmed_mm)
        measured_mm = _measure_correction_mm(request, travel_mm)
        bounded_mm = move_toward(ZERO, measured_mm, self._settings.max_correction_mm)
        self._reset_correction(bounded_mm, needs_verification=True)

    def commit_next_correction(self) -> Vector:
        """Mark `next_mm` as sent, and return RKorr: the total, or in relative mode the step."""
        # Round as the reply does. Otherwise the controller's sum of relative steps would drift.
        self.sent_mm = tuple([round(value, REPLY_DECIMALS) for value in self.next_mm])
        return subtract(self.sent_mm, self._accepted_mm) if self._is_relative else self.sent_mm

    def verify_correction(self, request: RsiRequest, direction: Vector) -> None:
        """Reconcile a recovered correction with the robot's settled position. Call once a cycle."""
        if self.is_verified:
            return
        self._time_to_verify_s -= self._settings.cycle_s
        # An absolute reply overwrites the controller's value, but a lost relative step stays lost.
        if self._time_to_verify_s <= 0 and self._is_relative:
            measured_mm = _measure_correction_mm(request, ZERO)
            error_mm = remove_component(subtract(measured_mm, self._accepted_mm), direction)
            if math.hypot(*error_mm) <= MAX_FOLLOWING_ERROR_MM:
                self._accepted_mm = self.sent_mm = add_scaled(self._accepted_mm, error_mm, 1.0)

    def _reset_correction(self, correction_mm: Vector, needs_verification: bool) -> None:
        self._accepted_mm = self.sent_mm = self.next_mm = correction_mm
        self._time_to_verify_s = _SERVO_SETTLING_S if needs_verification else 0.0


def _measure_correction_mm(request: RsiRequest, travel_mm: Vector) -> Vector:
    """Return RIst minus RSol without its component along `travel_mm`, which is servo lag."""
    return remove_component(subtract(request.actual_pose, request.programmed_mm), travel_mm)
