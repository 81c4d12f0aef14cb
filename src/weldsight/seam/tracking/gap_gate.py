"""Rejection of a sudden change of the gap that moves the tracking point.

A spot on the cover glass that occludes one edge of a gap widens the gap, and moves its center by
half as much. It does so in every frame, so a second frame cannot confirm the measurement.
"""

from typing import NamedTuple

from weldsight.seam.joints.result import JointFit
from weldsight.sensor.profile_plane import ProfilePlane

# A jump is a change by more than the larger of these limits. If one edge causes a smaller change,
# the point moves by under 0.25 mm. They are about equal on the simulated sensor.
MIN_JUMP_MM = 0.5
MIN_JUMP_PX = 8 + 0j  # Along the stripe.
# Per frame or millimeter without a measurement, as a fraction of that limit. It allows a gap to
# taper by 1 in 20 under a tack.
JUMP_LIMIT_GROWTH = 0.1
MIN_SHIFT_TO_JUMP_RATIO = 0.25  # A smaller shift of the point, 0.125 mm or 2 px, is harmless.


class GapGate(NamedTuple):
    """The gap that a track expects. The state is immutable."""

    expected_gap: float | None = None  # In the profile plane's unit. None until one is measured.
    has_jumped: bool = False  # Since the last accepted fit.

    @classmethod
    def from_fit(cls, fit: JointFit) -> GapGate:
        """Return a gate that expects the gap of `fit`. A butt joint without one is closed."""
        return cls(0.0 if fit.gap is None and fit.joint_names[0] == "butt" else fit.gap)

    def is_jump(
        self, fit: JointFit, plane: ProfilePlane, predicted_px: complex, coasted_distance: float
    ) -> bool:
        """Return whether `fit` shows a jump of the gap that moves the point, or continues one."""
        if self.expected_gap is None or fit.gap is None:
            return False
        change, limit = abs(fit.gap - self.expected_gap), _compute_jump_limit(fit, plane)
        if self.has_jumped:  # The prediction drifts while coasting, and could reach the point.
            return change > limit
        if change <= limit * (1 + JUMP_LIMIT_GROWTH * coasted_distance):
            return False
        shift = plane.map_to_plane(fit.point.px) - plane.map_to_plane(predicted_px)
        return abs(shift.real) > MIN_SHIFT_TO_JUMP_RATIO * limit

    def record_accepted_fit(self, fit: JointFit, plane: ProfilePlane) -> GapGate:
        """Move the expected gap toward that of `fit`, by at most the limit of a jump.

        The return to the true gap after one outlier is therefore not a jump.
        """
        if fit.gap is None:
            return GapGate(self.expected_gap)
        if self.expected_gap is None:
            return GapGate(fit.gap)
        limit = _compute_jump_limit(fit, plane)
        return GapGate(min(max(fit.gap, self.expected_gap - limit), self.expected_gap + limit))


def _compute_jump_limit(fit: JointFit, plane: ProfilePlane) -> float:
    """Return the largest change of the gap that is not a jump, in the unit of `plane`."""
    if not plane.is_metric:
        return abs(MIN_JUMP_PX)
    return max(MIN_JUMP_MM, plane.propagate_sigma(fit.point.px, MIN_JUMP_PX))
