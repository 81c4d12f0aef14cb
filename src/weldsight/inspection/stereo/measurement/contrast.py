"""Contrast of a dark blob or line against the surrounding metal, in one image."""

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.imaging.interpolation import sample_bilinear
from weldsight.numerics.polyline import compute_normals, smooth_polyline

# Tuned values are empirical.
_NOISE_SIGMA = 3.0  # Gray levels. It bounds the contrast on a uniform background.
_INNER_RADIUS_RATIOS = np.array([0.12, 0.3, 0.48, 0.66])  # Samples inside a blob's contour.
_OUTER_RADIUS_RATIOS = np.array([1.05, 1.25, 1.5])  # Samples outside it.
_EDGE_BLUR_PX = 1.5  # The outer samples are moved outward by this distance.
_INTERIOR_QUANTILE = 0.4  # Of the inner samples: the blob's intensity.
_PROFILE_HALF_WIDTH_MM = 1.5  # Of the intensity profile across a line.
_MIN_PROFILE_HALF_WIDTH_PX = 12
_PROFILE_OFFSETS = np.linspace(-1, 1, 49)  # In half widths.
_SIDE_SAMPLE_COUNT = 18  # At each end of the profile: the background.
_CENTER_SAMPLES = slice(22, 27)  # Of the profile: the line.


def compute_blob_contrast(gray: Image, contour_px: Floats) -> float:
    """Return how much darker a blob is than its surroundings, relative to their spread.

    `contour_px` is (K, 2). The reference is the darkest eighth of the directions around it.
    """
    ray_count, inner_count = len(contour_px), len(_INNER_RADIUS_RATIOS)
    center_px = contour_px.sum(0) / ray_count
    rays_px = contour_px - center_px
    blur_ratio = _EDGE_BLUR_PX * ray_count / (np.hypot(*rays_px.T).sum() + 1)
    ratios = np.concatenate([_INNER_RADIUS_RATIOS, _OUTER_RADIUS_RATIOS + blur_ratio])
    samples = sample_bilinear(gray, *(center_px[:, None, None] + rays_px.T[..., None] * ratios))
    inner = np.sort(samples[:, :inner_count], axis=None)
    interior = float(inner[int(_INTERIOR_QUANTILE * ray_count * inner_count)])
    # In a cluster, the maximum along a ray is the wall between two pores.
    outer = np.sort(samples[:, inner_count:].max(1)) * 1.0
    outer_low, outer_high = outer[ray_count // 8 - 1], outer[3 * ray_count // 4]
    return float((outer_low - interior) / (outer_high - outer_low + _NOISE_SIGMA))


def compute_line_contrasts(
    gray: Image, path_px: Floats, mm_per_px: float, is_bright: bool = False
) -> Floats:
    """Return the (K,) contrasts of a line along a (K, 2) path.

    Each is how much darker the line is than its darker side, relative to the sides' standard
    deviation. With `is_bright`, the intensities are negated first.
    """
    half_width_px = max(_PROFILE_HALF_WIDTH_MM / mm_per_px, _MIN_PROFILE_HALF_WIDTH_PX)
    normals = compute_normals(smooth_polyline(path_px, 3))
    points_px = path_px.T[..., None] + normals.T[..., None] * (half_width_px * _PROFILE_OFFSETS)
    profiles = sample_bilinear(gray, *points_px) * np.float32(-1 if is_bright else 1)
    sides = np.array([profiles[:, :_SIDE_SAMPLE_COUNT], profiles[:, -_SIDE_SAMPLE_COUNT:]])
    side_means = sides.mean(2)
    depths = side_means.min(0) - profiles[:, _CENTER_SAMPLES].min(1)
    return np.asarray(depths / ((sides - side_means[..., None]).std() + _NOISE_SIGMA), float)
