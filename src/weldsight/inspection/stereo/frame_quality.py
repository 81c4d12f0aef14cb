"""Whole-frame checks of resolution, sharpness and saturation."""

import cv2
import numpy as np

from weldsight.array_types import Image, Mask

# Tuned values are empirical unless a comment gives their origin.
_MAX_MM_PER_PX = 0.2
_MIN_SHARPNESS = 0.27  # Reached at a blur of about 0.13 mm.
_FINE_STEP_MM = 0.15  # Sharpness compares intensity differences over this distance...
_COARSE_STEP_COUNT = 6  # ...with those over this many times that distance.
_EDGE_QUANTILE = 0.995  # Of the differences: the strongest edges.
_SCANLINE_STRIDE_PX = 16
_SATURATED_INTENSITY = 250  # Of 255. This level always counts as saturated.
_CLIPPING_TOLERANCE = 1  # Gray levels, for rounding in the conversion from color.
_MIN_SATURATED_WIDTH_MM = 1.0
_SATURATION_STRIDE_PX = 4


def describe_frame_issues(gray: Image, mm_per_px: float | None) -> list[str]:
    """Return the reasons why a defect could be missed anywhere in the frame.

    `mm_per_px` is None if the stereo pair has no matched surface.
    """
    if mm_per_px is None:
        return ["no surface is visible to both cameras"]
    if mm_per_px > _MAX_MM_PER_PX:
        return [f"a pixel covers over {_MAX_MM_PER_PX} mm, too much for fine cracks"]
    if _compute_sharpness(gray, mm_per_px) < _MIN_SHARPNESS:
        return ["the image is too blurred for fine cracks (focus or motion)"]
    return []


def find_saturated_regions(gray: Image, mm_per_px: float | None) -> Mask:
    """Return an (H, W) mask of the clipped regions that are wide enough to cover a pore.

    A camera may clip at any intensity, so a region at the frame's maximum counts as clipped.
    """
    width_px = _MIN_SATURATED_WIDTH_MM / (mm_per_px or _MAX_MM_PER_PX)
    side = 2 * round(width_px / _SATURATION_STRIDE_PX / 2) + 1
    samples = gray[::_SATURATION_STRIDE_PX, ::_SATURATION_STRIDE_PX]
    # The maximum must cover half a region, which excludes hot pixels.
    counts_from_white = np.bincount(samples.ravel(), minlength=256)[::-1].cumsum()
    max_intensity = 255 - int(counts_from_white.searchsorted(side * side / 2))
    threshold = min(max_intensity - _CLIPPING_TOLERANCE if side > 1 else 255, _SATURATED_INTENSITY)
    kernel = np.ones((side, side), np.uint8)
    regions = cv2.morphologyEx((samples >= threshold).view(np.uint8), cv2.MORPH_OPEN, kernel)
    if not regions.any():
        return np.zeros(gray.shape, bool)
    return np.asarray(cv2.resize(regions, gray.shape[::-1])).view(bool)


def _compute_sharpness(gray: Image, mm_per_px: float) -> float:
    """Return the fraction of the strongest edges' rise within one fine step, on the worse axis."""
    max_step_px = min(gray.shape) // (_COARSE_STEP_COUNT + 1)
    step_px = min(max(round(_FINE_STEP_MM / mm_per_px), 1), max_step_px)
    rows, columns = gray[::_SCANLINE_STRIDE_PX, ::step_px], gray[::step_px, ::_SCANLINE_STRIDE_PX]
    ratios = []
    for scanlines in map(np.ascontiguousarray, (rows, columns.T)):
        fine, coarse = (_compute_edge_rise(scanlines, lag) for lag in (1, _COARSE_STEP_COUNT))
        ratios.append(fine / max(coarse, 1))
    return float(min(ratios))


def _compute_edge_rise(scanlines: Image, lag: int) -> int:
    """Return the `_EDGE_QUANTILE` of the absolute differences between samples `lag` apart."""
    differences: Image = cv2.absdiff(scanlines[:, lag:], scanlines[:, :-lag])
    counts = np.bincount(differences.ravel()).cumsum()
    return int(counts.searchsorted(_EDGE_QUANTILE * counts[-1]))
