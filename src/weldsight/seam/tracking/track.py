"""One track over time: prediction, gating of measurements, and the limits on coasting."""

import math
from dataclasses import replace
from typing import NamedTuple

from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Window
from weldsight.seam.result import Cause
from weldsight.seam.tracking.coordinate_spaces import ImageSpace, TrackingSpace
from weldsight.seam.tracking.gap_gate import GapGate
from weldsight.seam.tracking.kalman_filter import KalmanFilter
from weldsight.sensor.profile_plane import ProfilePlane

# The gates are empirical. A point within the inner gate is accepted at once. One within the outer
# gate is accepted when a second frame confirms it.
INNER_GATE_SIGMAS = 5.0
MIN_INNER_GATE_FRACTION = 0.005  # Of the frame's length.
OUTER_GATE_FRACTION = 0.02  # Likewise, after one step.
MAX_OUTER_GATE_GROWTH = 2  # While coasting.
# The maximum change of a dimension between two live frames is the larger of these limits. Those in
# pixels equal 0.2 mm on the simulated sensor; 0.2 mm is below the noise of a wide-angle sensor.
MAX_DIMENSION_JUMP_MM = 0.2
MAX_GAP_JUMP_PX = 3 + 0j  # Along the stripe.
MAX_MISMATCH_JUMP_PX = 2j  # Across it.
IMAGE_VELOCITY_VARIANCE_PX2 = 1.0  # Of the difference between two filtered points. Empirical.
MIN_STEP_MM = 0.05  # The travel that a frame counts as, so that a stationary robot stops coasting.

_IMAGE_SPACE = ImageSpace()


class CoastingLimits(NamedTuple):
    """How long a track survives without an accepted measurement."""

    frame_count: int  # Without poses.
    travel_mm: float  # With poses.

    def get_limit(self, is_base_frame: bool) -> float:
        """Return the limit in the steps of the given space."""
        return self.travel_mm if is_base_frame else self.frame_count


class SeamTrack(NamedTuple):
    """The immutable state of one track. Each method that advances it returns a new one."""

    fit: JointFit  # The last accepted fit.
    filter: KalmanFilter
    frame_length_px: int  # Along the stripe.
    limits: CoastingLimits
    predicted_px: complex  # For the current frame.
    # The last filtered point and its change per frame, which predict a frame without a pose.
    last_px: complex
    gap_gate: GapGate
    velocity_px: complex = 0j
    suspended_filter: KalmanFilter | None = None  # In the base frame, while poses are missing.
    is_suspended_filter_stale: bool = False  # A point was accepted since the suspension.
    # These three describe the time since the last accepted fit.
    coasted_distance: float = 0.0  # In frames or millimeters.
    has_searched_whole_frame: bool = False
    pending_jump_px: complex | None = None  # An innovation that awaits confirmation.
    last_step: float = 0.0  # The part of `coasted_distance` that the latest prediction added.

    @classmethod
    def from_fit(
        cls, fit: JointFit, space: TrackingSpace, frame_length_px: int, limits: CoastingLimits
    ) -> SeamTrack:
        """Start a track at the tracking point of `fit`."""
        point_px = fit.point.px
        position, velocity = space.map_from_image(point_px), space.get_initial_velocity()
        kalman_filter = KalmanFilter(position, velocity, fit.sigma_px**2)
        return cls(
            fit,
            kalman_filter,
            frame_length_px,
            limits,
            predicted_px=point_px,
            last_px=point_px,
            gap_gate=GapGate.from_fit(fit),
        )

    @property
    def is_in_base_frame(self) -> bool:
        """Whether the filter runs in the robot's base frame, as opposed to the image."""
        return len(self.filter.position) == 3

    @property
    def window_px(self) -> Window:
        """The interval along the stripe that the outer gate covers."""
        along_px, gate_px = self.predicted_px.real, self._outer_gate_px
        return along_px - gate_px, along_px + gate_px

    @property
    def is_whole_frame_search_due(self) -> bool:
        """Whether half of the coasting limit has passed, so the stripe may have left the band."""
        limit = self.limits.get_limit(self.is_in_base_frame)
        return not self.has_searched_whole_frame and self.coasted_distance > limit / 2

    @property
    def is_lost(self) -> bool:
        """Whether the track has coasted past its limit, or far outside the frame."""
        is_near_frame = -self.frame_length_px < self.predicted_px.real < 2 * self.frame_length_px
        limit = self.limits.get_limit(self.is_in_base_frame)
        return self.coasted_distance > limit or not is_near_frame

    def predict(self, space: TrackingSpace) -> SeamTrack:
        """Return the track advanced to a new frame, switching to that frame's `space`."""
        if space.is_base_frame == self.is_in_base_frame:
            return self._advance_filter(space)
        old_limit = self.limits.get_limit(self.is_in_base_frame)
        scale = self.limits.get_limit(space.is_base_frame) / old_limit if old_limit else 1
        track = self._replace(coasted_distance=self.coasted_distance * scale)
        if space.is_base_frame:
            return track._resume_base_filter(space)
        return track._suspend_base_filter()._advance_filter(space)

    def correct(
        self, fit: JointFit, plane: ProfilePlane, space: TrackingSpace, *, gates_dimensions: bool
    ) -> tuple[SeamTrack, Cause | None]:
        """Return the track after gating the measurement `fit`, and the cause if it was rejected.

        With `gates_dimensions`, any jump of the gap or the mismatch needs a second frame.
        """
        if fit.is_filled and not self.fit.is_filled:  # A tack.
            return self, "no_joint"
        if self.gap_gate.is_jump(fit, plane, self.predicted_px, self.coasted_distance):
            return self._replace(gap_gate=self.gap_gate._replace(has_jumped=True)), "uncertain"
        if gates_dimensions and not self._has_consistent_dimensions(fit, plane):
            return self._record_dimensions(fit), "uncertain"
        track, cause = self._gate_position(fit, space)
        if cause is None:
            return track._replace(gap_gate=track.gap_gate.record_accepted_fit(fit, plane)), None
        return track._record_dimensions(fit) if gates_dimensions else track, cause

    def record_image_point(self, space: TrackingSpace) -> SeamTrack:
        """Return the track with this frame's filtered point, in case the next has no pose."""
        point_px = space.map_to_image(self.filter.position)
        return self._replace(last_px=point_px, velocity_px=point_px - self.last_px)

    def _gate_position(self, fit: JointFit, space: TrackingSpace) -> tuple[SeamTrack, Cause | None]:
        """Accept the point of `fit`, hold it for confirmation, or reject it."""
        innovation_px, outer_gate_px = fit.point.px - self.predicted_px, self._outer_gate_px
        if self.fit.is_filled and not fit.is_filled and abs(innovation_px.real) < outer_gate_px:
            return self._restart(fit, space), None  # The track started on a tack, which has ended.
        if abs(innovation_px) > outer_gate_px:
            return self, "no_joint"
        inner_gate_px = step_gate_px = self._compute_inner_gate_px(self.filter.sigma_px)
        if self.coasted_distance > self.last_step:
            # Coasting widens the inner gate until it admits outliers, as at the end of a tack. A
            # single frame may deviate only by as much as the seam can in one step.
            step_sigma_px = self.last_step * math.sqrt(self.filter.velocity_variance)
            step_gate_px = min(inner_gate_px, self._compute_inner_gate_px(step_sigma_px))
        pending_px = self.pending_jump_px
        is_confirmed = pending_px is not None and abs(innovation_px - pending_px) < step_gate_px
        if abs(innovation_px) >= step_gate_px and not is_confirmed:
            return self._replace(pending_jump_px=innovation_px), "uncertain"
        if abs(innovation_px) >= inner_gate_px:
            return self._restart(fit, space), None
        position = space.map_from_image(fit.point.px)
        corrected = self._replace(
            fit=fit,
            filter=self.filter.correct(position, fit.sigma_px, abs(innovation_px)),
            is_suspended_filter_stale=True,
            coasted_distance=0.0,
            has_searched_whole_frame=False,
            pending_jump_px=None,
        )
        return corrected, None

    def _compute_inner_gate_px(self, sigma_px: float) -> float:
        return max(INNER_GATE_SIGMAS * sigma_px, MIN_INNER_GATE_FRACTION * self.frame_length_px)

    def _has_consistent_dimensions(self, fit: JointFit, plane: ProfilePlane) -> bool:
        """Return whether the gap and the mismatch of `fit` are close to the recorded ones.

        Spatter that displaces the point also changes them, but not by the same amount twice.
        """
        if fit.is_filled != self.fit.is_filled:
            return True
        dimensions = (
            (self.fit.gap, fit.gap, MAX_GAP_JUMP_PX),
            (self.fit.mismatch, fit.mismatch, MAX_MISMATCH_JUMP_PX),
        )
        return all(
            previous is None
            or current is None
            or abs(current - previous) < MAX_DIMENSION_JUMP_MM
            or abs(current - previous) < plane.propagate_sigma(fit.point.px, max_jump_px)
            for previous, current, max_jump_px in dimensions
        )

    def _record_dimensions(self, fit: JointFit) -> SeamTrack:
        """Return the track with the gap and the mismatch of `fit`, unless its filling differs."""
        if fit.is_filled != self.fit.is_filled:
            return self
        return self._replace(fit=replace(self.fit, gap=fit.gap, mismatch=fit.mismatch))

    @property
    def _outer_gate_px(self) -> float:
        growth: float = min(max(self.coasted_distance, 1) ** 0.25, MAX_OUTER_GATE_GROWTH)
        return OUTER_GATE_FRACTION * self.frame_length_px * growth

    def _restart(self, fit: JointFit, space: TrackingSpace) -> SeamTrack:
        track = SeamTrack.from_fit(fit, space, self.frame_length_px, self.limits)
        return track._replace(last_px=self.last_px, velocity_px=self.velocity_px)

    def _advance_filter(self, space: TrackingSpace) -> SeamTrack:
        step = space.compute_step(self.filter.position, self.filter.velocity)
        return self._apply_prediction(self.filter.predict(step), step, space)

    def _apply_prediction(
        self, predicted: KalmanFilter, step: float, space: TrackingSpace
    ) -> SeamTrack:
        distance = max(abs(step), MIN_STEP_MM)
        return self._replace(
            filter=predicted,
            predicted_px=space.map_to_image(predicted.position),
            coasted_distance=self.coasted_distance + distance,
            last_step=distance,
        )

    def _suspend_base_filter(self) -> SeamTrack:
        """Return the track with a filter in the image, which continues from its last points."""
        image_filter = KalmanFilter(
            position=_IMAGE_SPACE.map_from_image(self.last_px),
            velocity=_IMAGE_SPACE.map_from_image(self.velocity_px),
            position_variance=self.filter.sigma_px**2,
            velocity_variance=IMAGE_VELOCITY_VARIANCE_PX2,
        )
        return self._replace(
            filter=image_filter, suspended_filter=self.filter, is_suspended_filter_stale=False
        )

    def _resume_base_filter(self, space: TrackingSpace) -> SeamTrack:
        """Predict in the base frame from the latest measurement, whichever filter received it."""
        image_filter, base_filter = self.filter.predict(1.0), self.suspended_filter
        position_mm = space.map_from_image(_IMAGE_SPACE.map_to_image(image_filter.position))
        if base_filter is None:
            velocity = space.get_initial_velocity()
            base_filter = KalmanFilter(position_mm, velocity, image_filter.sigma_px**2)
        else:
            base_filter = base_filter.predict(
                space.compute_step(base_filter.position, base_filter.velocity)
            )
            if self.is_suspended_filter_stale:
                base_filter = base_filter.reset_position(position_mm, image_filter.sigma_px)
        # The travel since the last pose was counted in frames, so this frame is too.
        step = self.limits.travel_mm / max(self.limits.frame_count, 1)
        return self._replace(suspended_filter=None)._apply_prediction(base_filter, step, space)
