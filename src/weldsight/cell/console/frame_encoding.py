"""Encoding of the live frame as a JPEG preview, and of the overlays that the browser draws."""

import math
from typing import Any

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.cell.console.profile_view import ProfileProjector
from weldsight.cell.ipc.messages import CaptureMetadata, Point, StripeMessage, TrackerOutputs
from weldsight.cell.ipc.ring_buffer import FrameRing
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import convert_to_gray8

# JSON with `points` (x0, y0, x1, y1, ...), `seam`, `predicted` and, for a frame, `size_px`.
Overlay = dict[str, Any]

_MAX_PREVIEW_SIDE_PX = 480
_JPEG_QUALITY = 70
_MAX_FRAME_OVERLAY_POINTS = 384
_MAX_FRAME_AGE_S = 0.5  # Older frames are not shown, unless `max_age_ms` is longer.


def encode_live_frame(shared_state: SharedState, now_s: float) -> tuple[bytes, Overlay | None]:
    """Return a JPEG preview and its overlay in pixels, or (b"", None) without a recent frame.

    A stripe is only drawn on the frame in which it was detected.
    """
    frames = shared_state.camera.frames
    sample = _get_recent_sample(shared_state, now_s)
    if sample and (jpeg := _encode_preview(frames, sample.measurement.capture)):
        stride = 1 + len(sample.points_px) // _MAX_FRAME_OVERLAY_POINTS
        outputs = _get_displayed_outputs(shared_state, sample, now_s)
        overlay = _build_overlay(sample.points_px[::stride], outputs.point_px, outputs, decimals=1)
        return jpeg, overlay | {"size_px": sample.measurement.capture.frame_ref.shape[1::-1]}

    capture = shared_state.camera.captures.get_latest()
    if (
        capture
        and _is_recent(shared_state, capture, now_s)
        and (jpeg := _encode_preview(frames, capture))
    ):
        return jpeg, {"size_px": capture.frame_ref.shape[1::-1], "points": []}
    return b"", None


def build_profile_overlay(
    shared_state: SharedState, projector: ProfileProjector, now_s: float
) -> Overlay | None:
    """Return the stripe and seam point in the profile plane in mm, or None if not recent."""
    sample = _get_recent_sample(shared_state, now_s)
    if sample is None:
        return None
    points_mm = projector.project_stripe(sample.points_px)
    outputs = _get_displayed_outputs(shared_state, sample, now_s)
    seam_mm = outputs.point_mm and projector.project_point(outputs.point_mm)
    is_finite = np.isfinite(points_mm).all(axis=1)
    return _build_overlay(points_mm[is_finite], seam_mm, outputs, decimals=2)


def _is_recent(shared_state: SharedState, capture: CaptureMetadata, now_s: float) -> bool:
    return now_s - capture.arrival_time_s <= max(_MAX_FRAME_AGE_S, shared_state.max_age_s)


def _get_recent_sample(shared_state: SharedState, now_s: float) -> StripeMessage | None:
    """Return the latest stripe sample, if it is recent and belongs to the current commands."""
    sample = shared_state.stripe_samples.get_latest()
    if sample is None or sample.measurement.commands != shared_state.controls.commands:
        return None
    return sample if _is_recent(shared_state, sample.measurement.capture, now_s) else None


def _get_displayed_outputs(
    shared_state: SharedState, sample: StripeMessage, now_s: float
) -> TrackerOutputs:
    """Return the sample's outputs, downgraded if the robot currently gets a worse status."""
    outputs = sample.measurement.outputs
    status = shared_state.read_snapshot(now_s).outputs.status
    if status == "lost":
        return TrackerOutputs(status)
    return outputs._replace(status=status) if status == "coasting" else outputs


def _build_overlay(
    points: Floats, seam_point: Point | None, outputs: TrackerOutputs, decimals: int
) -> Overlay:
    coordinates = points.astype(float).round(decimals).ravel().tolist()
    return {"points": coordinates, "seam": seam_point, "predicted": outputs.status == "coasting"}


def _encode_preview(frames: FrameRing, capture: CaptureMetadata) -> bytes | None:
    """Return a downscaled gray JPEG, or None if the frame is overwritten or cannot be converted."""
    height, width = capture.frame_ref.shape[:2]
    factor = math.ceil(max(width, height) / _MAX_PREVIEW_SIDE_PX)
    size_px = (math.ceil(width / factor), math.ceil(height / factor))
    frame = frames.get_view(capture.frame_ref)
    preview = cv2.resize(frame, size_px, interpolation=cv2.INTER_LINEAR)
    if not frames.contains(capture.frame_ref):
        return None
    try:
        gray = convert_to_gray8(preview)
    except WeldsightError:  # The tracker reports the error for such a frame.
        return None
    return cv2.imencode(".jpg", gray, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].tobytes()
