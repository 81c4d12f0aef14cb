"""A classical detector for pores that the network misses, and a check of measured candidates."""

import math

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.defects.class_names import is_crack_like
from weldsight.inspection.findings import Sizes
from weldsight.inspection.stereo.measurement.contrast import compute_line_contrasts
from weldsight.inspection.stereo.measurement.cracks import get_line_type
from weldsight.numerics.statistics import compute_median
from weldsight.stereo.stereo_pair import StereoPair

_Blob = tuple[float, float, float, float]  # Score, x, y and radius.

# Tuned values are empirical.
_MIN_DIAMETER_MM = 0.5
_MAX_DIAMETER_MM = 6.0
_MAX_BLOB_COUNT = 32
# The detection threshold is the sum of these three terms.
_TEXTURE_WEIGHT = 1.5  # Of the local mean absolute deviation.
_INTENSITY_WEIGHT = 0.08  # Of the intensity, for stains on bare metal.
_NOISE_THRESHOLD = 3  # Gray levels.
# For each side of the central square, a ring that lies just outside a blob of that size.
_RING_KERNELS = {
    side: cv2.circle(np.zeros((2 * radius + 1,) * 2, np.uint8), (radius, radius), radius, 1)
    for side, radius in ((3, 4), (5, 6))
}

_MIN_VERIFIED_DIAMETER_MM = 0.9 * _MIN_DIAMETER_MM
_MAX_PORE_RELATIVE_SIGMA = 0.08  # A droplet's shadow is a crescent, with a noisier contour.
_MIN_CRACK_CONTRAST = 1.5
_MIN_LACK_OF_FUSION_CONTRAST = 2.2
_MAX_LACK_OF_FUSION_RELATIVE_SIGMA = 0.15  # A sound toe is also dark, but has no distinct ends.


def detect_dark_blobs(pair: StereoPair) -> list[Floats]:
    """Return boxes around the dark, round blobs of the raw left frame, by descending score."""
    mm_per_px, occluded = pair.median_mm_per_px, pair.left_occlusion_mask
    image, stride, candidates = pair.gray["left"], 1, []
    while 5 * stride * mm_per_px < _MAX_DIAMETER_MM and min(image.shape) > 16:
        if 6.7 * stride * mm_per_px > _MIN_DIAMETER_MM:
            candidates += _detect_at_scale(image, stride)
        height, width = (side // 2 for side in image.shape)
        image, stride = cv2.resize(image[: 2 * height, : 2 * width], (width, height)), 2 * stride

    # Non-maximum suppression.
    blobs: list[_Blob] = []
    for candidate in sorted(candidates, reverse=True):
        if len(blobs) == _MAX_BLOB_COUNT:
            break
        _, x, y, radius = candidate
        is_visible = occluded is None or not occluded[int(y), int(x)]
        if is_visible and all(math.hypot(x - u, y - v) > radius + r for _, u, v, r in blobs):
            blobs.append(candidate)
    return [np.array([x - r, y - r, x + r, y + r]) for _, x, y, r in blobs]


def verify_candidate(pair: StereoPair, label: str, sizes: Sizes) -> bool:
    """Return whether the measurement `sizes` confirms a defect of class `label`."""
    size = sizes.diameter or sizes.length
    if size is None or sizes.path_mm is None:
        return False
    if label == "pore":
        is_precise = size.sigma_mm < _MAX_PORE_RELATIVE_SIGMA * size.mm
        return (is_precise and size.mm > _MIN_VERIFIED_DIAMETER_MM) or sizes.depth is not None
    if not is_crack_like(label):
        return True
    path_px = pair.camera.rig.require_camera().project_points(sizes.path_mm)
    mm_per_px = float(sizes.path_mm[0, 2]) / pair.camera.focal_px
    contrast = compute_median(compute_line_contrasts(pair.gray["left"], path_px, mm_per_px))
    if get_line_type(label) == "crack":
        return contrast > _MIN_CRACK_CONTRAST
    has_distinct_ends = size.sigma_mm < _MAX_LACK_OF_FUSION_RELATIVE_SIGMA * size.mm
    return contrast > _MIN_LACK_OF_FUSION_CONTRAST and (sizes.partial or has_distinct_ends)


def _detect_at_scale(image: Image, stride: int) -> list[_Blob]:
    """Return the points of one pyramid level that are darker than every pixel of a ring.

    This rejects ripples and toes, which cross the ring. Results are in full-resolution pixels.
    """
    smoothed = cv2.blur(image, (3, 3))
    texture = cv2.blur(cv2.absdiff(image, cv2.blur(image, (7, 7))), (21, 21))
    thresholds = cv2.addWeighted(
        texture, _TEXTURE_WEIGHT, smoothed, _INTENSITY_WEIGHT, _NOISE_THRESHOLD
    )
    blobs: list[_Blob] = []
    for side, ring in _RING_KERNELS.items():
        center = smoothed if side == 3 else cv2.blur(image, (side, side))
        contrast = cv2.subtract(cv2.erode(smoothed, ring), center)
        points = cv2.findNonZero(cv2.compare(contrast, thresholds, cv2.CMP_GT))
        if points is not None:
            x, y = points.reshape(-1, 2).T.astype(int)
            scores = np.divide(contrast[y, x], thresholds[y, x])
            radii = np.full(len(x), 0.8 * (len(ring) // 2) * stride)
            columns = scores, (x + 0.5) * stride, (y + 0.5) * stride, radii
            blobs += zip(*(column.tolist() for column in columns), strict=True)
    return blobs
