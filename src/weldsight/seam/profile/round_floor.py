"""The fit of a U-groove's floor to the pixels, next to one edge of its root."""

import numpy as np

from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.surfaces import EDGE_MARGIN_PX, Surface

FLOOR_FRACTION = 0.3  # Of the distance from the edge to the rim. A parabola fits this much.


def fit_round_floor(
    profile: Profile, wall: Surface, edge_px: float, rim_px: float, level_slope: float
) -> Surface | None:
    """Return the curve next to `edge_px` that has the plates' `level_slope` there, if it is clear.

    A parabola is least accurate at the end of its points. Mirroring them about the edge moves
    the edge to its center.
    """
    direction = np.sign(rim_px - edge_px)
    ends_px = edge_px + direction * EDGE_MARGIN_PX, edge_px + FLOOR_FRACTION * (rim_px - edge_px)
    points = wall.measure_raw_points(profile, *sorted(ends_px))
    if not points:
        return None
    along_px, across_px, weights = points
    mirrored = 2 * edge_px - along_px, across_px + 2 * level_slope * (edge_px - along_px), weights
    halves = np.array(points), np.array(mirrored)[:, ::-1]
    along_px, across_px, weights = np.hstack(halves[::-1] if direction > 0 else halves)
    # Each point occurs twice, so it gets half of its weight.
    floor = Surface.fit_raw_points((along_px, across_px, weights / 2), edge_px, wall.width_px, True)
    return floor if floor and floor.is_tight else None
