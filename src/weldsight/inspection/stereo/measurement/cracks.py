"""Length of a crack or a lack of fusion, measured along the surface."""

import math

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.findings import Measurement, Sizes
from weldsight.inspection.stereo.measurement.contrast import compute_line_contrasts
from weldsight.inspection.stereo.measurement.line_tracing import trace_lines
from weldsight.inspection.stereo.measurement.ridge_filter import ROW_STRIDE_PX
from weldsight.inspection.stereo.measurement.visibility import find_invisible_points
from weldsight.numerics.dynamic_programming import find_best_columns
from weldsight.numerics.least_squares import fit_peak_offset
from weldsight.numerics.polyline import compute_arc_lengths, resample_polyline, smooth_polyline
from weldsight.numerics.statistics import compute_median
from weldsight.stereo.rectified_roi import DISPARITY_SHIFTS_PX, RectifiedRoi
from weldsight.stereo.stereo_pair import StereoPair

# Tuned values are empirical unless a comment gives their origin.
_SMOOTHING_SIGMA_MM = 0.18  # With the tracer's own smoothing, equal to a 1 mm moving average.
_VERTEX_SPACING_PX = 4
_MIN_VERTEX_COUNT = 4
# Distances beyond each endpoint that must be visible for the line to be complete.
_EXTENSIONS_MM = np.array([0.4, 0.8, 1.2])[:, None, None]
_MIN_CONTRAST = 1.0  # Median along the line.
_MAX_GAP_MM = 1.2  # A longer gap may separate two lines.
_GAP_CONTRAST_RATIO = 0.3  # Of the line's upper-quartile contrast; a gap lies below it.
_MAX_SPAN_TO_BOX_RATIO = 2.5  # A longer trace has continued along a weld toe.

# Stereo matching.
_MIN_CORRELATION = 0.2
_DISPARITY_STEP_COST = 0.3
_ROI_MARGIN_PX = 12
_LATERAL_OFFSETS = np.arange(-7, 8, 2)[:, None] / _VERTEX_SPACING_PX  # In vertex spacings.
_DISPARITY_SIGMA_PX = 0.3  # At a correlation of 1.
_MIN_SIGMA_CORRELATION = 0.15  # Bounds the disparity's sigma.

# Length uncertainty.
_TIP_SIGMA_PX = 2.0  # Of a tip within its blur, and of the line within its width.
_TIP_BIAS_PX = 1.0  # Length that blur removes from each tip, from simulation.
_RELATIVE_SIGMAS = {"crack": 0.02, "lack_of_fusion": 0.008}  # For bends too fine to trace.
_BOX_TOLERANCE_RATIO = 0.25  # Of the box's side: a difference in span that adds no sigma.
_BOX_MISMATCH_WEIGHT = 0.4  # Sigma per pixel of further difference.
_MAX_RELATIVE_SIGMA = 0.4  # Above it, no length is reported.


def get_line_type(label: str) -> str:
    """Return "crack" or "lack_of_fusion" for a crack-like class, including user-defined ones."""
    return "lack_of_fusion" if "fusion" in label.casefold() else "crack"


def measure_line(
    pair: StereoPair,
    line_type: str,
    box_px: Floats,
    outlines_px: tuple[Floats, ...],
    mm_per_px: float,
) -> Sizes | None:
    """Measure the length, position and 3D path of the line in a box of the raw left frame.

    Returns None if no line is visible, its endpoints are too uncertain, or the views do not match.
    """
    gray = pair.gray["left"]
    lines = list(trace_lines(gray, line_type, box_px, outlines_px, mm_per_px))
    if not lines or len(lines[-1].path_px) < _MIN_VERTEX_COUNT:
        return None
    line = lines[-1]
    smoothed_px = smooth_polyline(line.path_px, _SMOOTHING_SIGMA_MM / mm_per_px / ROW_STRIDE_PX)
    path_px = resample_polyline(smoothed_px, _VERTEX_SPACING_PX)
    visible = np.flatnonzero(~find_invisible_points(pair, path_px))
    if len(visible) < _MIN_VERTEX_COUNT:
        return None
    is_partial = len(visible) < len(path_px) or _is_end_invisible(pair, path_px, mm_per_px)
    path_px = path_px[visible[0] : visible[-1] + 1]
    contrasts = compute_line_contrasts(
        gray, path_px[visible - visible[0]], mm_per_px, line.is_bright
    )
    if compute_median(contrasts) < _MIN_CONTRAST:
        return None

    triangulated = _triangulate_path(pair, pair.camera.rectify_points("left", path_px))
    if triangulated is None:
        return None
    path_mm, correlations = triangulated
    arc_lengths_mm = compute_arc_lengths(path_mm)
    length_mm = float(arc_lengths_mm[-1])
    midpoint_mm = np.array([np.interp(length_mm / 2, arc_lengths_mm, axis) for axis in path_mm.T])

    # If the trace is much longer or shorter than the detector's box, either may be wrong.
    span_px, box_side_px = np.ptp(path_px, axis=0).max(), max(box_px[2:] - box_px[:2])
    mismatch_px = max(abs(span_px - box_side_px) - _BOX_TOLERANCE_RATIO * box_side_px, 0)
    detached_count = _count_detached(contrasts, _MAX_GAP_MM / mm_per_px / _VERTEX_SPACING_PX)
    endpoint_sigma_mm = mm_per_px * math.hypot(
        *line.endpoint_sigmas_px,
        _BOX_MISMATCH_WEIGHT * mismatch_px,
        _VERTEX_SPACING_PX * detached_count / 2,
        _TIP_SIGMA_PX,
    )
    sigma_mm = math.hypot(endpoint_sigma_mm, _RELATIVE_SIGMAS[line_type] * length_mm)
    if sigma_mm > _MAX_RELATIVE_SIGMA * length_mm or span_px > _MAX_SPAN_TO_BOX_RATIO * box_side_px:
        return None
    correlation = max(correlations[len(correlations) // 2], _MIN_SIGMA_CORRELATION)
    depth_sigma_mm = pair.camera.compute_depth_sigma_mm(
        float(midpoint_mm[2]), float(_DISPARITY_SIGMA_PX / correlation)
    )
    return Sizes(
        point_mm=midpoint_mm,
        point_sigma_mm=math.hypot(sigma_mm / 2, depth_sigma_mm, 0.75 * _TIP_SIGMA_PX * mm_per_px),
        length=Measurement(length_mm + 2 * _TIP_BIAS_PX * mm_per_px, sigma_mm),
        partial=is_partial,
        path_mm=path_mm,
    )


def _is_end_invisible(pair: StereoPair, path_px: Floats, mm_per_px: float) -> bool:
    """Return whether the line could continue into an invisible region at either end."""
    endpoints_px = path_px[[0, -1]]
    outward_px = endpoints_px - path_px[[3, -4]]
    extended_px = endpoints_px + _EXTENSIONS_MM / mm_per_px * outward_px / (3 * _VERTEX_SPACING_PX)
    return bool(find_invisible_points(pair, extended_px.reshape(-1, 2)).any())


def _count_detached(contrasts: Floats, max_gap: float) -> int:
    """Count the vertices outside the longest segment that has no gap of over `max_gap` vertices."""
    upper_quartile = np.sort(contrasts)[3 * len(contrasts) // 4]
    on_line = np.flatnonzero(contrasts > _GAP_CONTRAST_RATIO * upper_quartile)
    breaks = np.flatnonzero(np.diff(on_line) > max_gap)
    segment_lengths = on_line[[*breaks, -1]] - on_line[[0, *breaks + 1]]
    return int(on_line[-1] - on_line[0] - segment_lengths.max())


def _triangulate_path(pair: StereoPair, path_px: Floats) -> tuple[Floats, Floats] | None:
    """Triangulate a (K, 2) rectified path by matching the metal on both sides of it.

    Returns the (K, 3) points in mm and the (K,) correlations, or None if the views do not match.
    """
    initial_px = pair.estimate_disparity_px(path_px)
    is_valid, rows = np.isfinite(initial_px), np.arange(len(path_px))
    if 2 * is_valid.sum() < len(rows):
        return None
    initial_px = np.interp(rows, rows[is_valid], initial_px[is_valid])
    initial_px = smooth_polyline(initial_px[:, None], 4)[:, 0]
    roi = RectifiedRoi(pair, path_px, initial_px, _ROI_MARGIN_PX)
    path_px, initial_px = path_px - roi.origin_px, initial_px - roi.disparity_origin_px

    tangents_px = np.gradient(path_px, axis=0)
    lateral_px = tangents_px[:, None, ::-1] * (-1, 1) * _LATERAL_OFFSETS
    samples_px = np.hstack(
        [(path_px + offset * tangents_px)[:, None] + lateral_px for offset in (-0.25, 0.25)]
    )
    sample_count = samples_px.shape[1]
    products = roi.compute_correlation(samples_px.reshape(-1, 2), initial_px.repeat(sample_count))
    products = products.reshape(len(DISPARITY_SHIFTS_PX), len(rows), sample_count)
    scores = products @ np.full(sample_count, 1 / sample_count, np.float32)
    scores = np.asarray(cv2.GaussianBlur(scores.T.copy(), (1, 7), 1.2), np.float32)

    columns = find_best_columns(scores, _DISPARITY_STEP_COST).clip(1, len(DISPARITY_SHIFTS_PX) - 2)
    before, peaks, after = scores[rows, columns + np.array([[-1], [0], [1]])].astype(float)
    if peaks.mean() < _MIN_CORRELATION:
        return None
    subpixel_px = list(map(fit_peak_offset, before, peaks, after, strict=True))
    shifts_px = DISPARITY_SHIFTS_PX[columns] + subpixel_px
    # Unmatched vertices follow the shape of the coarse surface.
    is_matched = peaks >= _MIN_CORRELATION
    disparities_px = initial_px + np.interp(rows, rows[is_matched], shifts_px[is_matched])
    path_mm = roi.compute_points_mm(path_px, smooth_polyline(disparities_px[:, None], 1)[:, 0])
    return (path_mm, peaks) if np.isfinite(path_mm).all() else None
