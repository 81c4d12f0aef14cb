"""Selection of the measurement method for a detected defect."""

import math
from dataclasses import replace

import numpy as np

from weldsight.array_types import Floats
from weldsight.defects.class_names import is_crack_like
from weldsight.inspection.findings import Measurement, Sizes
from weldsight.inspection.stereo.measurement.area_defects import (
    MAX_SPATTER_SIZE_MM,
    locate_box,
    measure_outline,
    measure_spatter,
)
from weldsight.inspection.stereo.measurement.cracks import get_line_type, measure_line
from weldsight.inspection.stereo.measurement.pores import measure_pore
from weldsight.stereo.stereo_pair import StereoPair

_MIN_BOX_SIDE_PX = 3  # A smaller box gets only a position; empirical.
# Where the disparity is sampled, in fractions of the box.
_BOX_SAMPLE_POINTS = np.array([(0.5, 0.5), (0.2, 0.2), (0.8, 0.2), (0.2, 0.8), (0.8, 0.8)])


def measure_defect(
    pair: StereoPair, label: str, box_px: Floats, outlines_px: tuple[Floats, ...] = ()
) -> Sizes:
    """Measure a defect in both views.

    Args:
        pair: The stereo pair.
        label: The defect's class.
        box_px: An approximate x0, y0, x1, y1 in the raw left frame.
        outlines_px: The (K, 2) polygons of the detector's mask, if it has one.

    Returns:
        The sizes. If no such defect is visible in the box, they hold at most a position.
    """
    corners_px = np.asarray(box_px, float).reshape(2, 2).clip(0, pair.gray["left"].shape[::-1])
    box_px, size_px = corners_px.ravel(), corners_px[1] - corners_px[0]
    if not size_px.min() > 0:
        return Sizes()
    if size_px.max() < _MIN_BOX_SIDE_PX:
        sizes = None
    elif label == "pore":
        sizes = measure_pore(pair, box_px)
    else:
        points_px = pair.camera.rectify_points("left", corners_px[0] + _BOX_SAMPLE_POINTS * size_px)
        max_disparity_px = float(np.fmax.reduce(pair.estimate_disparity_px(points_px)))
        mm_per_px = pair.compute_mm_per_px(max_disparity_px)
        if not mm_per_px > 0:  # Also if it is NaN.
            sizes = None
        elif is_crack_like(label):
            sizes = measure_line(pair, get_line_type(label), box_px, outlines_px, mm_per_px)
        elif label == "spatter" and size_px.max() * mm_per_px < MAX_SPATTER_SIZE_MM:
            sizes = measure_spatter(pair, box_px)
        else:
            sizes = measure_outline(pair, box_px, outlines_px)
    return _add_scale_sigma(sizes or locate_box(pair, box_px), pair.camera.relative_scale_sigma)


def _add_scale_sigma(sizes: Sizes, relative_sigma: float) -> Sizes:
    """Add the calibration's relative scale uncertainty to every sigma, in quadrature."""

    def inflate_sigma(size: Measurement | None) -> Measurement | None:
        if size is None:
            return None
        return Measurement(size.mm, math.hypot(size.sigma_mm, relative_sigma * size.mm))

    if sizes.point_mm is not None:
        scale_sigma_mm = relative_sigma * math.hypot(*sizes.point_mm)
        sizes = replace(sizes, point_sigma_mm=math.hypot(sizes.point_sigma_mm or 0, scale_sigma_mm))
    return replace(
        sizes,
        length=inflate_sigma(sizes.length),
        diameter=inflate_sigma(sizes.diameter),
        depth=inflate_sigma(sizes.depth),
    )
