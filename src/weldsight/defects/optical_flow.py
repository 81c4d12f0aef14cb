"""Estimation of the workpiece's motion between two frames from sparse optical flow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask

# All of these values are empirical. Lengths are in pixels of the downscaled image.
_MAX_SIDE_PX = 640  # Larger frames are downscaled to this.
_HIGH_PASS_KERNEL_SIZE = (65, 65)  # Of the local mean that is subtracted.
_DETAIL_MARGIN_SIZE = (7, 7)  # Dilation of the occlusion within which detail is zeroed.
_FEATURE_MARGIN_SIZE = (21, 21)  # Dilation within which no feature is selected.
_MAX_FEATURE_COUNT = 300
_MIN_FEATURE_QUALITY = 0.01  # Relative to the strongest corner.
_MIN_FEATURE_DISTANCE_PX = 12
_MIN_MATCH_COUNT = 15
_MIN_INLIER_RATIO = 0.2  # Of the selected features.
_MAX_ERROR_PX = 1.5  # For both the forward-backward check and RANSAC.
_MAX_INITIAL_SHIFTS = 3  # Number of correlation peaks that are tried.


@dataclass(frozen=True, eq=False)
class FlowImage:
    """A downscaled, high-pass filtered frame, which is insensitive to changes of illumination."""

    detail: Image  # (h, w) uint8, centered on 128.
    valid_mask: Image  # (h, w) uint8: 255 at a safe distance from all occluded pixels.
    scale: float  # Size relative to the original frame.

    @classmethod
    def from_image(cls, rgb: Image, occluded: Mask) -> FlowImage:
        """Preprocess an 8-bit RGB frame, ignoring its `occluded` pixels."""
        scale = min(1.0, _MAX_SIDE_PX / max(occluded.shape))
        gray, occlusion = (
            cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for image in (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), occluded * np.uint8(255))
        )
        # The torch is static in the image, so it and its halo would bias the flow toward zero.
        visible = cv2.dilate(occlusion, np.ones(_DETAIL_MARGIN_SIZE, np.uint8)) == 0
        weighted_sums = cv2.blur(np.float32(1) * (gray * visible), _HIGH_PASS_KERNEL_SIZE)
        weights = cv2.blur(np.float32(1) * visible, _HIGH_PASS_KERNEL_SIZE)
        high_pass = (gray - weighted_sums / np.maximum(weights, 1e-3)) * visible
        detail = (2 * high_pass + 128).clip(0, 255).astype(np.uint8)
        invalid_mask = cv2.dilate(occlusion, np.ones(_FEATURE_MARGIN_SIZE, np.uint8))
        return cls(detail, cv2.bitwise_not(invalid_mask), scale)


class FlowMatches(NamedTuple):
    """Point correspondences between two frames, in pixels of the original frames."""

    starts_px: Floats  # (N, 2) in the earlier frame
    ends_px: Floats  # (N, 2) in the later frame
    min_inlier_count: float  # Number of matches that a motion model must explain.


def estimate_homography(earlier: FlowImage, later: FlowImage) -> Floats | None:
    """Return the (3, 3) homography from `earlier` to `later`, or None if they do not match."""
    for starts_px, ends_px, min_inlier_count in iter_flow_matches(earlier, later):
        max_error_px = _MAX_ERROR_PX / earlier.scale
        homography, inliers = cv2.findHomography(starts_px, ends_px, cv2.RANSAC, max_error_px)
        if homography is not None and inliers.sum() >= min_inlier_count:
            return np.asarray(homography)
    return None


def iter_flow_matches(earlier: FlowImage, later: FlowImage) -> Iterator[FlowMatches]:
    """Yield alternative sets of matches from `earlier` to `later`, cheapest first."""
    if earlier.detail.shape != later.detail.shape or earlier.scale != later.scale:
        return
    features = cv2.goodFeaturesToTrack(
        earlier.detail,
        _MAX_FEATURE_COUNT,
        _MIN_FEATURE_QUALITY,
        _MIN_FEATURE_DISTANCE_PX,
        mask=earlier.valid_mask,
    )
    if features is None:
        return
    yield from _track_features(earlier, later, features, np.zeros(2, np.float32), max_level=4)
    # The search range of Lucas-Kanade is limited, so retry from the most likely translations.
    for shift_px in _iter_correlation_peaks(earlier, later):
        yield from _track_features(earlier, later, features, shift_px, max_level=2)


def _iter_correlation_peaks(earlier: FlowImage, later: FlowImage) -> Iterator[Floats]:
    """Yield the shifts with the highest cross-correlation, in pixels.

    The peak at zero shift is excluded, because a pipe's silhouette or a lamp produces it.
    """
    template, image = _downsample_detail(earlier), _downsample_detail(later)
    radius_y, radius_x = (2 * side // 3 for side in template.shape)
    padded = np.pad(image, ((radius_y, radius_y), (radius_x, radius_x)))
    correlation = cv2.matchTemplate(padded, template, cv2.TM_CCORR)
    x, y = radius_x, radius_y
    for _ in range(_MAX_INITIAL_SHIFTS):
        cv2.circle(correlation, (x, y), radius=4, color=0, thickness=cv2.FILLED)
        x, y = cv2.minMaxLoc(correlation)[3]
        yield 2 * np.array([x - radius_x, y - radius_y], np.float32)


def _downsample_detail(image: FlowImage) -> Floats:
    """Return the detail at half size, clipped so that surface texture weighs as much as a toe."""
    half_size = cv2.pyrDown(image.detail).astype(np.float32)
    return np.asarray((half_size - cv2.blur(half_size, (9, 9))).clip(-4, 4))


def _track_features(
    earlier: FlowImage, later: FlowImage, features: Image, shift_px: Floats, max_level: int
) -> Iterator[FlowMatches]:
    """Yield one set of matches if enough (N, 1, 2) `features` pass a forward-backward check."""
    track_points = partial(
        cv2.calcOpticalFlowPyrLK, maxLevel=max_level, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    forward, _, _ = track_points(earlier.detail, later.detail, features, features + shift_px)
    backward, _, _ = track_points(later.detail, earlier.detail, forward, forward - shift_px)
    is_consistent = np.abs(backward - features).max((1, 2)) < _MAX_ERROR_PX
    if is_consistent.sum() >= _MIN_MATCH_COUNT:
        starts_px, ends_px = (
            (points[is_consistent, 0] + 0.5) / earlier.scale - 0.5 for points in (features, forward)
        )
        min_inlier_count = max(_MIN_MATCH_COUNT, _MIN_INLIER_RATIO * len(features))
        yield FlowMatches(starts_px, ends_px, min_inlier_count)
