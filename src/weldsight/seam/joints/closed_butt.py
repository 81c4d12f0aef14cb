"""The template of a closed butt joint, which does not break the stripe."""

import cmath
import math

import numpy as np

from weldsight.numerics.statistics import compute_median
from weldsight.seam.joints.closed_butt_search import find_crossing_lines
from weldsight.seam.joints.parallel_plates import get_max_butt_step
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Profile, Window
from weldsight.seam.profile.surfaces import Knot, Surface

FIT_RADIUS_FRACTION = 0.15  # Of the stripe, on each side of the line. Empirical.
MAX_TURN_DEG = 20.0  # Between the plates. The joint network takes 24 degrees for a corner.


def fit_closed_butts(profile: Profile, window_px: Window | None) -> list[JointFit]:
    """Return a fit for each line that crosses the stripe, within `window_px` if it is given."""
    image = profile.image
    if image is None:
        return []
    columns, rows_px = (
        image.offsets_px[0] + profile.along_px,
        image.offsets_px[1] + profile.across_px,
    )
    first_column, is_inlier = round(columns[0]), profile.weights >= profile.weights.mean() / 2
    all_columns = np.arange(first_column, round(columns[-1]) + 1)
    rows_px = np.interp(all_columns, columns[is_inlier], rows_px[is_inlier])
    if window_px:
        offset_px = image.get_offset_px(window_px[0]).real
        window_px = window_px[0] + offset_px, window_px[1] + offset_px
    width_px = compute_median(profile.bin_widths_px)
    lines = find_crossing_lines(
        image.gray, image.is_vertical, first_column, rows_px, width_px, window_px
    )
    fits, radius_px = [], FIT_RADIUS_FRACTION * np.ptp(columns)
    for line in lines:
        along_px = float(np.interp(line.column, columns, profile.along_px))
        ends = Knot(along_px - radius_px, 0), Knot(along_px + radius_px, 0)
        surface = Surface.fit(profile, *ends, along_px)
        if surface and _is_flat(profile, ends, along_px):
            point = surface.estimate_point(along_px, line.sigma_px)
            normal = 1j * surface.compute_direction(profile, along_px)
            fits.append(JointFit(("butt",), point, normal, (along_px, along_px)))
    return fits


def _is_flat(profile: Profile, ends: tuple[Knot, Knot], along_px: float) -> bool:
    """Return whether the surface has no corner or step, whose edge is also a line in the image."""
    knot = Knot(along_px, 0)
    left = Surface.fit(profile, ends[0], knot, along_px)
    right = Surface.fit(profile, knot, ends[1], along_px)
    if not (left and right):  # The line is at the stripe's end.
        return True
    directions = [plate.compute_direction(profile, along_px) for plate in (left, right)]
    points = [profile.plane.map_to_plane(plate.evaluate(along_px)) for plate in (left, right)]
    turn_deg = math.degrees(cmath.phase(directions[1] / directions[0]))
    return abs(turn_deg) < MAX_TURN_DEG and abs(points[1] - points[0]) < get_max_butt_step(profile)
