"""The search strategy of a live tracker, which keeps the time per frame short and uniform."""

from weldsight.array_types import Image
from weldsight.seam.joints.result import JointFit
from weldsight.seam.tracking.coordinate_spaces import TrackingSpace
from weldsight.seam.tracking.state import SearchLevel, TrackerState
from weldsight.seam.tracking.update import (
    MIN_FULL_COVERAGE,
    TrackerConfig,
    TrackerUpdate,
    measure_joint,
    update_tracker,
)
from weldsight.stripe.finder import StripeFinder

# The radius around the prediction that must be free of spatter, as a fraction of the region's
# length. With the arc on, so long an interval is seldom clean.
CLEAN_RADIUS_FRACTION = 0.25
MAX_SAME_POINT_DISTANCE_PX = 0.65  # Between two searches of one frame that agree. Empirical.


def track_live(
    finder: StripeFinder,
    config: TrackerConfig,
    state: TrackerState | None,
    frame: Image,
    space: TrackingSpace,
) -> TrackerUpdate:
    """Update `state` from the smallest part of `frame` that has proved sufficient for its track.

    `state` must be None or have the size of `frame`.
    """
    if state and finder.supports_bands and state.search.level > SearchLevel.WHOLE_FRAME:
        update = _track_in_band(finder, config, state, frame, space)
    else:
        update = update_tracker(
            config, state, finder.detect(frame, hint=state.band if state else None), space
        )
    if update.seam.status != "tracking" or not finder.supports_bands:
        return update
    return update._replace(state=_narrow_search(finder, config, update, frame))


def _track_in_band(
    finder: StripeFinder,
    config: TrackerConfig,
    state: TrackerState,
    frame: Image,
    space: TrackingSpace,
) -> TrackerUpdate:
    """Search the band, and then the whole frame if that gives no point and the budget allows."""
    state = state._replace(search=state.search.record_frame())
    in_band = update_tracker(config, state, finder.detect(frame, state.band), space)
    if in_band.state is None or in_band.seam.status == "tracking":
        return in_band
    (profile, fit, _), band_track = in_band.measurement, in_band.state.track
    is_due, is_clean = band_track.is_whole_frame_search_due, False
    if profile and not fit:
        radius_px = CLEAN_RADIUS_FRACTION * profile.length_px
        is_clean = not profile.has_spatter_near(band_track.predicted_px.real, radius_px)
    if not (is_due or state.search.can_fall_back(is_clean)):
        return in_band

    fallback = update_tracker(config, state, finder.detect(frame, hint=state.band), space)
    if fallback.state is None:
        return fallback
    found_point = fallback.seam.status == "tracking"
    track, band = fallback.state.track, fallback.state.band
    if not found_point:
        if is_due:
            track = track._replace(has_searched_whole_frame=True)
        elif in_band.seam.stripe.status != "lost":
            band = in_band.state.band  # A line elsewhere without a joint may be spatter.
    search = state.search.record_fallback(is_clean, found_point)
    return fallback._replace(state=fallback.state._replace(track=track, band=band, search=search))


def _narrow_search(
    finder: StripeFinder, config: TrackerConfig, update: TrackerUpdate, frame: Image
) -> TrackerState:
    """Return the state after a measured point, with the band for the next frame.

    A smaller search level is checked on this frame before it is used.
    """
    state, profile, stripe = update.state, update.measurement.profile, update.seam.stripe
    assert state is not None  # Both exist after a measured point.
    assert profile is not None
    track, band, search = state.track, state.band, state.search.record_point()
    if search.level < SearchLevel.HALF_BAND:
        band = band._replace(half_start_knot=None)

    next_band = band
    if search.level > SearchLevel.WHOLE_FRAME:  # The plates' far ends cost time and add little.
        origin_px = stripe.roi_origin_px[state.is_vertical]
        joint_px = (*track.fit.extent_px, track.fit.point.px.real)
        start_px, end_px = min(joint_px) - origin_px, max(joint_px) - origin_px
        next_band = band.select_half(start_px, end_px, profile.length_px)
    if search.level == SearchLevel.HALF_BAND:
        return state._replace(band=next_band, search=search)
    has_half = next_band.half_start_knot is not None
    if search.level == SearchLevel.BAND and (search.retry_frames or not has_half):
        search = search._replace(retry_frames=max(search.retry_frames - 1, 0))
        return state._replace(band=band, search=search)

    detection = finder.detect(frame, next_band)
    fit = measure_joint(config, detection, profile.plane, track).fit
    # As in an offline tracker, a band that contains the whole stripe is always sufficient.
    has_full_coverage = min(detection.stripe.coverage, stripe.coverage) >= MIN_FULL_COVERAGE
    agrees = fit is not None and (has_full_coverage or _is_same_fit(fit, track.fit))
    return state._replace(
        band=next_band if agrees else band, search=search.record_level_check(agrees)
    )


def _is_same_fit(fit: JointFit, expected: JointFit) -> bool:
    """Compare the points, and `is_filled`: a filled joint after a bare one counts as a tack."""
    distance_px = abs(fit.point.px - expected.point.px)
    return fit.is_filled == expected.is_filled and distance_px < MAX_SAME_POINT_DISTANCE_PX
