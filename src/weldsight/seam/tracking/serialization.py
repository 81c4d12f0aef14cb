"""Binary serialization of a tracker's state.

Recordings store these bytes, so any change to the layout needs a new version. Version 1 is the
head alone, version 2 appends the tail, and version 3 appends the gap gate.
"""

import cmath
import math
import struct
from collections.abc import Sequence

import numpy as np

from weldsight.errors import WeldsightError
from weldsight.seam.joint_names import JOINT_CHOICES, JointChoice
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.surfaces import PointEstimate
from weldsight.seam.tracking.gap_gate import GapGate
from weldsight.seam.tracking.kalman_filter import KalmanFilter
from weldsight.seam.tracking.state import (
    MAX_FALLBACK_CREDIT,
    LiveSearchState,
    SearchLevel,
    TrackerState,
)
from weldsight.seam.tracking.track import CoastingLimits, SeamTrack
from weldsight.stripe.search_band import KNOT_COUNT, SearchBand

VERSION = 3

_HEAD = struct.Struct(
    "<B"  # Version.
    "HH?"  # Frame width and height; is_vertical.
    "?B??"  # is_in_base_frame, joint index, is_filled, has_searched_whole_frame.
    "Hh"  # The band's height, and its half_start_knot or -1.
    "6d"  # Complex: the point's sigma, the normal, and pending_jump_px or NaN.
    "11d"  # coasted_distance; the filter.
    "2d"  # Gap and mismatch, or NaN.
    f"{2 * KNOT_COUNT}s"  # The band's rows, as int16.
)
_TAIL = struct.Struct(
    "<HH"  # The band's extent.
    "BBBd"  # Search level, retry_frames, clean_fallbacks_left, fallback_credit.
    "??"  # Whether a suspended filter exists, and whether it is stale.
    "4d"  # Complex: last_px and velocity_px.
    "10d"  # The suspended filter.
)
_GAP_GATE = struct.Struct("<d?")  # expected_gap or NaN, and has_jumped.
_SIZE_BY_VERSION = {
    1: _HEAD.size,
    2: _HEAD.size + _TAIL.size,
    3: _HEAD.size + _TAIL.size + _GAP_GATE.size,
}
_NO_FILTER = (0.0,) * 10
# Version 1 has no last point. This one is far outside, so a frame without a pose ends the track.
_VERSION_1_LAST_PX = -1e6
_VERSION_1_TAIL = _TAIL.pack(
    *(0, KNOT_COUNT),
    *(SearchLevel.HALF_BAND, 0, 0, MAX_FALLBACK_CREDIT),
    *(False, False),
    *(_VERSION_1_LAST_PX, 0, 0, 0),
    *_NO_FILTER,
)


def serialize_state(state: TrackerState) -> bytes:
    """Return `state` in the current version. It omits what later frames do not use."""
    track, band, search = state.track, state.band, state.search
    fit, suspended_filter = track.fit, track.suspended_filter
    jump_px = complex(math.nan) if track.pending_jump_px is None else track.pending_jump_px
    joint_index = JOINT_CHOICES.index(fit.joint_names[0])
    head = _HEAD.pack(
        VERSION,
        *(*state.frame_size_px, state.is_vertical),
        *(track.is_in_base_frame, joint_index, fit.is_filled, track.has_searched_whole_frame),
        *(band.height_px, -1 if band.half_start_knot is None else band.half_start_knot),
        *_flatten_complex(fit.point.sigma_px, fit.normal, jump_px),
        *(track.coasted_distance, *_flatten_filter(track.filter)),
        *(math.nan if dimension is None else dimension for dimension in (fit.gap, fit.mismatch)),
        band.knot_rows_px.astype("<i2").tobytes(),
    )
    tail = _TAIL.pack(
        *band.extent_knots,
        *(search.level, search.retry_frames, search.clean_fallbacks_left, search.fallback_credit),
        *(suspended_filter is not None, track.is_suspended_filter_stale),
        *_flatten_complex(track.last_px, track.velocity_px),
        *(_NO_FILTER if suspended_filter is None else _flatten_filter(suspended_filter)),
    )
    expected_gap, has_jumped = track.gap_gate
    gap_gate = _GAP_GATE.pack(math.nan if expected_gap is None else expected_gap, has_jumped)
    return head + tail + gap_gate


def deserialize_state(data: bytes, limits: CoastingLimits) -> TrackerState:
    """Return the state in non-empty `data`, or raise `WeldsightError` if it is invalid."""
    version = data[0]
    if len(data) != _SIZE_BY_VERSION.get(version):
        raise _make_invalid_state_error(f"{len(data)} bytes with version {version}")
    if version == 1:
        data += _VERSION_1_TAIL
    head, tail = _HEAD.unpack_from(data), _TAIL.unpack_from(data, _HEAD.size)
    width_px, height_px, is_vertical = head[1:4]
    is_in_base_frame, joint_index, is_filled, has_searched_whole_frame = head[4:8]
    band_height_px, half_start_knot = head[8:10]
    sigma_px, normal, jump_px = complex(*head[10:12]), complex(*head[12:14]), complex(*head[14:16])
    coasted_distance, filter_values = head[16], head[17:27]
    gap, mismatch, knot_rows = head[27:]
    start_knot, stop_knot = tail[:2]
    level, retry_frames, clean_fallbacks_left, fallback_credit = tail[2:6]
    has_suspended_filter, is_suspended_filter_stale = tail[6:8]
    last_px, velocity_px, suspended_values = complex(*tail[8:10]), complex(*tail[10:12]), tail[12:]

    joint: JointChoice = JOINT_CHOICES[joint_index] if joint_index < len(JOINT_CHOICES) else "auto"
    if joint == "auto":
        raise _make_invalid_state_error(f"joint index {joint_index}")
    if not (band_height_px and start_knot < stop_knot <= KNOT_COUNT):
        raise _make_invalid_state_error(
            f"a band of {band_height_px} rows from knot {start_knot} to {stop_knot}"
        )
    if level not in SearchLevel:
        raise _make_invalid_state_error(f"search level {level}")
    if not sigma_px:
        raise _make_invalid_state_error("a sigma of 0")
    if not math.isfinite(sum(head[16:27]) + sum(tail[8:]) + fallback_credit):
        raise _make_invalid_state_error("a value that is NaN or infinite")

    fit = JointFit(
        joint_names=(joint,),
        point=PointEstimate(0j, sigma_px),
        normal=normal,
        extent_px=(0, 0),
        is_filled=is_filled,
        gap=None if math.isnan(gap) else gap,
        mismatch=None if math.isnan(mismatch) else mismatch,
    )
    gap_gate = GapGate.from_fit(fit)
    if version >= 3:
        expected_gap, has_jumped = _GAP_GATE.unpack_from(data, _SIZE_BY_VERSION[2])
        gap_gate = GapGate(expected_gap if math.isfinite(expected_gap) else None, has_jumped)
    track = SeamTrack(
        fit=fit,
        filter=_build_filter(filter_values, 3 if is_in_base_frame else 2),
        frame_length_px=height_px if is_vertical else width_px,
        limits=limits,
        predicted_px=0j,  # The next prediction sets it.
        last_px=last_px,
        gap_gate=gap_gate,
        velocity_px=velocity_px,
        suspended_filter=_build_filter(suspended_values, 3) if has_suspended_filter else None,
        is_suspended_filter_stale=is_suspended_filter_stale,
        coasted_distance=coasted_distance,
        has_searched_whole_frame=has_searched_whole_frame,
        pending_jump_px=None if cmath.isnan(jump_px) else jump_px,
    )
    band = SearchBand(
        is_vertical=is_vertical,
        height_px=band_height_px,
        knot_rows_px=np.frombuffer(knot_rows, "<i2").astype(np.int16),
        half_start_knot=half_start_knot if 0 <= half_start_knot <= KNOT_COUNT / 2 else None,
        extent_knots=(start_knot, stop_knot),
    )
    search = LiveSearchState(
        SearchLevel(level), fallback_credit, clean_fallbacks_left, retry_frames
    )
    return TrackerState((width_px, height_px), is_vertical, track, band, search)


def _flatten_complex(*values: complex) -> list[float]:
    return [part for value in values for part in (value.real, value.imag)]


def _flatten_filter(state: KalmanFilter) -> list[float]:
    """Return 10 numbers: four variances, then the position and the velocity, padded to 3 axes."""
    padding = [0.0] * (3 - len(state.position))
    return [
        *(state.position_variance, state.covariance, state.velocity_variance, state.process_noise),
        *(*state.position.tolist(), *padding),
        *(*state.velocity.tolist(), *padding),
    ]


def _build_filter(values: Sequence[float], axis_count: int) -> KalmanFilter:
    """Invert `_flatten_filter`."""
    position, velocity = values[4 : 4 + axis_count], values[7 : 7 + axis_count]
    return KalmanFilter(np.array(position), np.array(velocity), *values[:4])


def _make_invalid_state_error(actual: str) -> WeldsightError:
    return WeldsightError(
        f"memory must be a serialized tracker state of version 1 to {VERSION}, got {actual}."
    )
