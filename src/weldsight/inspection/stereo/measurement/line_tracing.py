"""Tracing of a dark or bright line between its endpoints, in one image."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.geometry.transforms import normalize_vectors
from weldsight.inspection.stereo.measurement.line_endpoints import (
    compute_endpoint_features,
    estimate_endpoint,
)
from weldsight.inspection.stereo.measurement.ridge_filter import (
    ROW_STRIDE_PX,
    SLOPE_COUNT,
    RidgeResponse,
)
from weldsight.numerics.dynamic_programming import find_best_curve
from weldsight.numerics.polyline import (
    compute_arc_lengths,
    compute_normals,
    resample_polyline,
    smooth_polyline,
)
from weldsight.numerics.statistics import compute_median

# Tuned values are empirical, as are the weights of the score terms below.
_MAX_LINE_WIDTH_MM = 0.9
_MIN_KERNEL_WIDTH_PX = 7
_MIN_VERTEX_COUNT = 5

# Seed search.
_MAX_BAND_AREA_PX2 = 80_000  # A larger band is searched at half resolution.
_SEED_SALIENCY = 2.3  # The saliency that scores 1.
_SEED_BEND_COST = 0.25
_MIN_DARK_SCORE_PER_PX = 0.35  # Of the box's side. Below it, a bright crack is tried.
_MIN_BRIGHT_SCORE_RATIO = 2  # Of the dark seed's score, for the bright seed to replace it.

# Extension.
_INITIAL_EXTENSION_MM = 3.0
_MIN_EXTENSION_PX = 20
_EXTENSION_GROWTH = 1.5  # Per iteration.
_MAX_ITERATION_COUNT = 5
_BEND_COST = 0.15
_SLOPE_COSTS = 0.03 * abs(np.arange(SLOPE_COUNT, dtype=np.float32) - SLOPE_COUNT // 2)
_MIN_CONTINUATION_PROBABILITY = 0.2
_BAND_EDGE_RATIO = 0.7  # Of the line width. Beyond this offset, the line may leave the band.


class TracedLine(NamedTuple):
    """A line in an image, with the data from which its endpoints were estimated."""

    path_px: Floats  # (K, 2)
    endpoint_sigmas_px: Floats  # (2,)
    is_bright: bool  # Brighter than the metal, rather than darker.
    endpoint_features: tuple[Floats, Floats]  # For each half, one row per candidate endpoint.
    candidates_px: tuple[Floats, Floats]  # For each half, the (N, 2) candidate endpoints.


class _Band(NamedTuple):
    guide_px: Floats  # (K, 2) points on a straight line, 1 px apart.
    half_width_px: float


class _Seed(NamedTuple):
    score: float
    path_px: Floats
    strengths: Floats
    is_bright: bool


def trace_lines(
    gray: Image, line_type: str, box_px: Floats, outlines_px: tuple[Floats, ...], mm_per_px: float
) -> Iterator[TracedLine]:
    """Yield successive estimates of the most salient line in a box. The last one is final.

    Each iteration searches further beyond the endpoints, so the line may leave the box.
    `outlines_px` are the polygons of the detector's mask, and may be empty.
    """
    box_side_px = float((box_px[2:] - box_px[:2]).max())
    max_width_px = max(_MAX_LINE_WIDTH_MM / mm_per_px, box_side_px / 20, _MIN_KERNEL_WIDTH_PX)
    bands = _build_search_bands(box_px, outlines_px)
    seed = _find_best_seed(gray, bands, max_width_px, is_bright=False)
    if seed.score < _MIN_DARK_SCORE_PER_PX * box_side_px and line_type == "crack":
        # A crack may expose bright metal under oxide scale.
        bright_seed = _find_best_seed(gray, bands, max_width_px, is_bright=True)
        if bright_seed.score > _MIN_BRIGHT_SCORE_RATIO * seed.score:
            seed = bright_seed

    path_px = seed.path_px
    extension_px = max(
        _INITIAL_EXTENSION_MM / mm_per_px,
        (box_side_px - compute_arc_lengths(path_px)[-1]) / 2,
        _MIN_EXTENSION_PX,
    )
    for _ in range(_MAX_ITERATION_COUNT):
        if len(path_px) < _MIN_VERTEX_COUNT:
            return
        guide_px = _extend_path(path_px, extension_px)
        response = RidgeResponse(gray, guide_px, max_width_px + 2, max_width_px, seed.is_bright)
        curve = _trace_curve(response, seed)
        points_px = response.get_points_px(curve)

        seed_ends_px = seed.path_px[[0, -1]]
        nearest_rows = np.square(points_px - seed_ends_px[:, None]).sum(2).argmin(1)
        first_row, last_row = sorted(nearest_rows.tolist())
        center_row = (first_row + last_row + 1) // 2
        seed_direction = normalize_vectors(seed_ends_px[1] - seed_ends_px[0])
        outside_px = np.maximum(box_px[:2] - points_px, points_px - box_px[2:]).max(1) + 5
        features = compute_endpoint_features(
            response,
            curve,
            seed_rows=slice(first_row, last_row + 1),
            box_distances=outside_px / (box_side_px + 50),
            angle_sines=abs(compute_normals(smooth_polyline(points_px, 2)) @ seed_direction),
        )
        start, end = (estimate_endpoint(half, line_type) for half in features)
        line_rows = slice(center_row - start.row, center_row + end.row + 1)
        path_px = points_px[line_rows]
        yield TracedLine(
            path_px=path_px,
            endpoint_sigmas_px=ROW_STRIDE_PX * np.array([start.sigma_rows, end.sigma_rows]),
            is_bright=seed.is_bright,
            endpoint_features=features,
            candidates_px=(points_px[center_row::-1], points_px[center_row:]),
        )

        probabilities = np.array([start.continuation_probability, end.continuation_probability])
        end_offsets_px = abs(response.offsets_px[curve[line_rows][[0, -1], 2]])
        may_continue = probabilities > _MIN_CONTINUATION_PROBABILITY
        may_continue |= end_offsets_px > _BAND_EDGE_RATIO * max_width_px
        is_in_frame = ((path_px[[0, -1]] > 0) & (path_px[[0, -1]] < gray.shape[::-1])).all(1)
        if not (may_continue & is_in_frame).any():
            return
        extension_px *= _EXTENSION_GROWTH


def _build_search_bands(box_px: Floats, outlines_px: tuple[Floats, ...]) -> list[_Band]:
    """Return bands along the box's long axes, or along the principal axis of an elongated mask."""
    box_center_px, half_size_px = (box_px[:2] + box_px[2:] - 1) / 2, (box_px[2:] - box_px[:2]) / 2
    candidates = [
        (box_center_px, axis, axis[::-1] @ half_size_px)
        for axis in np.eye(2)
        if axis @ half_size_px > 0.6 * half_size_px.max()
    ]
    if outlines_px:
        vertices_px = np.vstack(outlines_px) - box_center_px
        minor_axis, major_axis = np.linalg.eigh(np.cov(vertices_px.T))[1].T
        offsets_px = vertices_px @ minor_axis
        if np.ptp(vertices_px @ major_axis) > max(1.2 * half_size_px.max(), 2 * np.ptp(offsets_px)):
            center_px = box_center_px + minor_axis * (offsets_px.max() + offsets_px.min()) / 2
            candidates = [(center_px, major_axis, np.ptp(offsets_px) / 2 + 3)]
    bands = []
    for center_px, axis, half_width_px in candidates:
        half_length_px = float(abs(axis) @ half_size_px) + 2
        guide_px = center_px + np.arange(-half_length_px, half_length_px)[:, None] * axis
        bands.append(_Band(guide_px, float(half_width_px)))
    return bands


def _find_best_seed(
    gray: Image, bands: list[_Band], max_width_px: float, *, is_bright: bool
) -> _Seed:
    seeds = (_find_seed(gray, band, max_width_px, is_bright) for band in bands)
    return max(seeds, key=lambda seed: seed.score)


def _find_seed(gray: Image, band: _Band, max_width_px: float, is_bright: bool) -> _Seed:
    """Return the highest-scoring line segment in `band`."""
    guide_px, half_width_px = band
    if 2 * half_width_px * len(guide_px) > _MAX_BAND_AREA_PX2:
        coarse_band = _Band(guide_px[::2] / 2, half_width_px / 2)
        coarse_width_px = max(max_width_px / 2, _MIN_KERNEL_WIDTH_PX)
        coarse = _find_seed(cv2.pyrDown(gray), coarse_band, coarse_width_px, is_bright)
        return coarse._replace(score=2 * coarse.score, path_px=2 * coarse.path_px)
    response = RidgeResponse(gray, guide_px, half_width_px + 10, max_width_px, is_bright)
    mean_strength = float(response.strength[SLOPE_COUNT // 2].mean())
    scores = np.minimum(response.saliency / _SEED_SALIENCY, 2.5)
    scores += response.strength * (0.125 / (mean_strength + 0.003))
    # The constant cost ends the seed where the line fades. The others keep it inside the band.
    offsets_px = abs(response.offsets_px)
    outside_px = np.maximum(offsets_px - half_width_px, 0)
    scores -= 1.5 + outside_px / 6 + 0.3 * (offsets_px / (half_width_px + 1)) ** 2
    curve, score = find_best_curve(scores, _SEED_BEND_COST, False)
    return _Seed(score, response.get_points_px(curve), response.strength[tuple(curve.T)], is_bright)


def _trace_curve(response: RidgeResponse, seed: _Seed) -> NDArray[np.int64]:
    """Return the (H, 3) indices of the best curve through every row of `response`."""
    scores = np.minimum(response.saliency / 3, 1.2) - _SLOPE_COSTS[:, None, None]
    scores += np.minimum(response.strength / (compute_median(seed.strengths) + 1e-6), 1.5)
    scores -= 0.01 * abs(response.offsets_px)
    return find_best_curve(scores, _BEND_COST, True)[0]


def _extend_path(path_px: Floats, extension_px: float) -> Floats:
    """Smooth the path, extrapolate it linearly at both ends, and resample it at 1 px."""
    smoothed_px = smooth_polyline(path_px, 6)
    lag = min(15, len(smoothed_px) - 1)
    ends_px = smoothed_px[[0, -1]]
    outward_px = ends_px - smoothed_px[[lag, -1 - lag]]
    tips_px = ends_px + extension_px * outward_px / (np.hypot(*outward_px.T)[:, None] + 1e-9)
    return resample_polyline(np.vstack([tips_px[0], smoothed_px, tips_px[1]]), 1)
