"""Extent of defects other than pores and lines: spatter, excess metal and user-defined classes."""

import math
from dataclasses import replace

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.findings import Measurement, Sizes
from weldsight.inspection.stereo.measurement.contrast import compute_blob_contrast
from weldsight.inspection.stereo.measurement.pore_contour import (
    RAY_COUNT,
    UNIT_CIRCLE,
    find_contour,
    fit_ellipse,
)
from weldsight.inspection.stereo.measurement.surface_fit import fit_local_surface
from weldsight.inspection.stereo.measurement.visibility import find_invisible_points
from weldsight.numerics.polyline import compute_diameter, resample_polyline
from weldsight.numerics.statistics import compute_median
from weldsight.stereo.stereo_pair import StereoPair

# Tuned values are empirical.
MAX_SPATTER_SIZE_MM = 6.0  # A larger box is not treated as a single droplet.
_MIN_SPATTER_CONTRAST = 0.4
_SPATTER_RELATIVE_SIGMA = 0.12  # A droplet's shadow and fume deposit are measured with it.
_OUTLINE_RELATIVE_SIGMA = 0.15  # Of the detector's outline.
_MIN_VALID_OUTLINE_FRACTION = 0.5  # Of its vertices, which must have a depth.
_COARSE_DISPARITY_SIGMA_CELLS = 0.25


def measure_spatter(pair: StereoPair, box_px: Floats) -> Sizes | None:
    """Measure a droplet by the contour of the region that differs from the surrounding metal.

    Returns None if its contrast is too low, or if the views do not match around it.
    """
    radius_px = int(max(box_px[2:] - box_px[:2])) + 4
    origin_px = np.maximum((box_px[:2] + box_px[2:]) // 2 - radius_px, 0)
    x0, y0 = origin_px.astype(int)
    crop = pair.gray["left"][y0 : y0 + 2 * radius_px, x0 : x0 + 2 * radius_px]
    background = np.float32(compute_median(crop[::2, ::2].ravel()))
    # Closing joins the droplet's highlight to its dark body.
    kernel = np.ones((radius_px // 4 | 1,) * 2, np.uint8)
    difference = cv2.morphologyEx(abs(crop - background), cv2.MORPH_CLOSE, kernel)
    max_difference = 1.5 * difference[difference > difference.mean()].mean()
    blob_image = np.asarray(255 - np.minimum(difference, max_difference), np.float32)
    contour = find_contour(blob_image, box_px - np.tile(origin_px, 2))
    if not compute_blob_contrast(blob_image, contour.points_px) > _MIN_SPATTER_CONTRAST:
        return None

    raw_contour_px = contour.points_px + origin_px
    surface = fit_local_surface(pair, raw_contour_px)
    if surface is None:
        return None
    contour_px = surface.contour_px
    contour_mm = surface.roi.compute_points_mm(contour_px, surface.compute_disparity_px(contour_px))
    point_mm, depth_sigma_mm = surface.triangulate_point(fit_ellipse(contour_px).sum(0) / RAY_COUNT)
    length_mm = compute_diameter(contour_mm)
    sigma_mm = math.hypot(
        _SPATTER_RELATIVE_SIGMA * length_mm, 2 * contour.sigma_px * surface.mm_per_px
    )
    return Sizes(
        point_mm=point_mm,
        point_sigma_mm=math.hypot(depth_sigma_mm, 0.8 * sigma_mm),
        length=Measurement(length_mm, sigma_mm),
        partial=bool(find_invisible_points(pair, raw_contour_px).any()),
        path_mm=contour_mm,
    )


def measure_outline(pair: StereoPair, box_px: Floats, outlines_px: tuple[Floats, ...]) -> Sizes:
    """Measure the detector's outline on the coarse surface, for a class without an edge model.

    The outline is the convex hull of `outlines_px`, or the box's inscribed ellipse if it is empty.
    """
    size_px = box_px[2:] - box_px[:2]
    if outlines_px:
        hull_px = cv2.convexHull(np.vstack(outlines_px).astype(np.float32))[:, 0].astype(float)
        outline_px = resample_polyline(np.vstack([hull_px, hull_px[:1]]), max(size_px) / 12)
    else:
        outline_px = (box_px[:2] + box_px[2:] - 1 + UNIT_CIRCLE * size_px) / 2
    position, outline_mm = locate_box(pair, box_px), pair.sample_points_mm(outline_px)
    is_valid = np.isfinite(outline_mm[:, 2])
    if is_valid.mean() < _MIN_VALID_OUTLINE_FRACTION:
        return position
    length_mm = compute_diameter(outline_mm[is_valid])
    sigma_mm = math.hypot(_OUTLINE_RELATIVE_SIGMA * length_mm, position.point_sigma_mm or 0)
    return replace(
        position,
        length=Measurement(length_mm, sigma_mm),
        partial=bool((~is_valid | find_invisible_points(pair, outline_px)).any()),
        path_mm=outline_mm[is_valid],
    )


def locate_box(pair: StereoPair, box_px: Floats) -> Sizes:
    """Return sizes that hold only the box center's position on the coarse surface, if known."""
    center_px = (box_px[:2] + box_px[2:] - 1) / 2
    half_size_px = (box_px[2:] - box_px[:2]) / 2
    ellipse_px = center_px + UNIT_CIRCLE * 0.7 * half_size_px
    is_partial = bool(find_invisible_points(pair, ellipse_px).any())
    point_mm = pair.sample_points_mm(center_px[None])[0]
    if np.isnan(point_mm).any():
        return Sizes(partial=is_partial)
    depth_mm, camera = float(point_mm[2]), pair.camera
    lateral_sigma_mm = _OUTLINE_RELATIVE_SIGMA * max(half_size_px) * depth_mm / camera.focal_px
    disparity_sigma_px = _COARSE_DISPARITY_SIGMA_CELLS * pair.cell_size_px
    depth_sigma_mm = camera.compute_depth_sigma_mm(depth_mm, disparity_sigma_px)
    return Sizes(point_mm, math.hypot(depth_sigma_mm, lateral_sigma_mm), partial=is_partial)
