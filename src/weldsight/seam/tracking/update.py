"""The tracker's update: a pure function of the previous state and one frame's detection.

A caller can therefore try several searches of one frame from the same state, and keep one result.
"""

from typing import NamedTuple

from weldsight.seam.job import Job
from weldsight.seam.joint_names import JointChoice
from weldsight.seam.joints.result import JointFit
from weldsight.seam.joints.selection import fit_joint
from weldsight.seam.joints.validation import add_spatter_sigma, is_precise
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.result import Cause, Seam
from weldsight.seam.tracking.coordinate_spaces import TrackingSpace
from weldsight.seam.tracking.result_builder import build_seam
from weldsight.seam.tracking.state import LiveSearchState, TrackerState
from weldsight.seam.tracking.track import CoastingLimits, SeamTrack
from weldsight.sensor.profile_plane import MetricProfilePlane, ProfilePlane
from weldsight.stripe.detection import StripeDetection
from weldsight.stripe.result import Stripe
from weldsight.stripe.search_band import update_search_band

MIN_POINT_COUNT = 24  # Of a stripe that is searched for a joint. Empirical.
# With a point in this fraction of the columns, little of the stripe can be outside the band.
MIN_FULL_COVERAGE = 0.95

_IMAGE_PLANES = {is_vertical: ProfilePlane(is_vertical) for is_vertical in (False, True)}


class TrackerConfig(NamedTuple):
    """The options of `SeamTracker` that the update depends on."""

    joint: JointChoice
    metric_plane: MetricProfilePlane | None  # None without a rig.
    coasting_limits: CoastingLimits
    max_sigma_mm: float | None
    gates_dimensions: bool  # Whether a jump of the gap or the mismatch rejects a measurement.
    job: Job | None = None  # Its joint type is `joint`.

    def get_plane(self, is_vertical: bool) -> ProfilePlane:
        """Return the rig's laser plane, or else the image plane of the given orientation."""
        return self.metric_plane or _IMAGE_PLANES[is_vertical]


class JointMeasurement(NamedTuple):
    """One frame's profile, and the joint in it."""

    profile: Profile | None = None  # None if the stripe is unusable.
    fit: JointFit | None = None  # None if there is no valid joint.
    cause: Cause | None = None  # Why `fit` is None.


class TrackerUpdate(NamedTuple):
    """The result of one update."""

    state: TrackerState | None  # None if the seam is lost.
    seam: Seam
    measurement: JointMeasurement  # Before gating.


def update_tracker(
    config: TrackerConfig,
    state: TrackerState | None,
    detection: StripeDetection,
    space: TrackingSpace,
) -> TrackerUpdate:
    """Return the next state and the seam for one frame, without modifying any argument."""
    if state is None or state.frame_size_px != detection.stripe.frame_size_px:
        return _start_track(config, detection, space)
    return _continue_track(config, state, detection, space)


def measure_joint(
    config: TrackerConfig, detection: StripeDetection, plane: ProfilePlane, track: SeamTrack | None
) -> JointMeasurement:
    """Fit and validate the joint in `detection`, near the prediction of `track` if there is one."""
    stripe = detection.stripe
    is_aligned = (stripe.orientation == "vertical") == plane.is_vertical
    if len(stripe.points_px) < MIN_POINT_COUNT or not is_aligned:
        return JointMeasurement(cause=stripe.cause or "no_stripe")
    profile = Profile.from_detection(detection, plane)
    joint, window_px = config.joint, None
    if track:
        window_px = track.window_px
        if joint == "auto" and not track.fit.is_filled:
            joint = track.fit.joint_names[0]  # A seam keeps its joint type.
    fit = fit_joint(profile, joint, window_px, config.job)
    if isinstance(fit, str):
        return JointMeasurement(profile, cause=fit)
    if track is None:  # Later points are checked against the track instead.
        fit = add_spatter_sigma(profile, fit)
    if not is_precise(profile, fit, config.max_sigma_mm):
        return JointMeasurement(profile, cause="uncertain")
    return JointMeasurement(profile, fit)


def _start_track(
    config: TrackerConfig, detection: StripeDetection, space: TrackingSpace
) -> TrackerUpdate:
    """Start a track if the frame contains the joint."""
    stripe = detection.stripe
    plane = config.get_plane(stripe.orientation == "vertical")
    measurement = measure_joint(config, detection, plane, track=None)
    if measurement.fit is None:
        return TrackerUpdate(None, Seam("lost", stripe, cause=measurement.cause), measurement)
    frame_length_px = stripe.frame_size_px[plane.is_vertical]
    track = SeamTrack.from_fit(measurement.fit, space, frame_length_px, config.coasting_limits)
    band = update_search_band(None, detection, has_seam=True)
    assert band, "a stripe with a joint has an orientation"
    state = TrackerState(stripe.frame_size_px, plane.is_vertical, track, band, LiveSearchState())
    seam = build_seam(stripe, track, plane, space, config.joint, config.job, event="start")
    return TrackerUpdate(state, seam, measurement)


def _continue_track(
    config: TrackerConfig, state: TrackerState, detection: StripeDetection, space: TrackingSpace
) -> TrackerUpdate:
    """Correct the track, let it coast, or end it."""
    stripe, plane = detection.stripe, config.get_plane(state.is_vertical)
    if not plane.is_metric and (stripe.orientation == "vertical") != plane.is_vertical:
        # A line across the tracked stripe, such as a streak of spatter, must not end the track.
        detection = detection._replace(stripe=Stripe.lost(stripe.frame_size_px))

    track = state.track.predict(space)
    measurement = measure_joint(config, detection, plane, track)
    cause = measurement.cause
    if fit := measurement.fit:
        track, cause = track.correct(fit, plane, space, gates_dimensions=config.gates_dimensions)
    if cause and track.is_lost:
        # A joint elsewhere starts a new track, but only after "lost" has been reported.
        return TrackerUpdate(None, Seam("lost", stripe, event="end", cause=cause), measurement)

    seam = build_seam(stripe, track, plane, space, config.joint, config.job, cause=cause)
    band = update_search_band(state.band, detection, has_seam=cause is None) or state.band
    track = track.record_image_point(space)
    state = TrackerState(state.frame_size_px, plane.is_vertical, track, band, state.search)
    return TrackerUpdate(state, seam, measurement)
