"""Part extents in scans along y of surfaces z(x, y), with the seam at x = 0 under the sensor."""

import numpy as np
import pytest

from weldsight.guidance.part_extent import build_scan_profiles, find_part_runs, summarize_profile

AXES = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])
X_MM = np.linspace(-25, 25, 51)


def find_run_positions(surface, spacing_mm, is_tracked=None, width_px=None, seam_x_mm=None):
    """Return the y of each run's frames, and of all tracked frames."""
    rng = np.random.default_rng(0)
    y_mm = np.arange(rng.uniform(0, spacing_mm), 100, spacing_mm)
    tracked = np.ones(len(y_mm), bool) if is_tracked is None else is_tracked(y_mm)
    errors_mm = rng.normal(0, 0.05, (len(y_mm), 2))  # of the pose, and of the seam point
    summaries, points_mm = [], []
    for y, (pose_error_mm, point_error_mm) in zip(y_mm, errors_mm, strict=True):
        z_mm = surface(X_MM, y) + pose_error_mm + rng.normal(0, 0.05, len(X_MM))
        summaries.append(summarize_profile(np.c_[X_MM, 0 * X_MM + y, z_mm], AXES[2]))
        x = seam_x_mm(y) if seam_x_mm else 0.0
        points_mm.append([x, y, surface(x, y) + pose_error_mm + point_error_mm])
    centroids_mm, heights_mm = map(np.array, zip(*summaries, strict=True))
    widths_px = width_px(y_mm) if width_px else np.full(len(y_mm), 3.0)
    axes = np.tile(AXES, (len(y_mm), 1, 1))
    profiles = build_scan_profiles(
        centroids_mm, axes, heights_mm, widths_px, tracked.astype(int), np.array(points_mm)
    )
    return [y_mm[run] for run in find_part_runs(profiles)], y_mm[tracked]


def compute_groove_height_mm(x_mm):
    return np.minimum(abs(x_mm) - 8, 0)


# The surface, and the intervals of y in which the seam lies on a part.
SURFACES_WITH_EDGES = {
    "table after the part": (lambda x, y: -2.0 * (y > 92), [(0, 92)]),
    "table before the part": (lambda x, y: -6.0 * (y < 20), [(20, 100)]),
    "table at both ends of thin sheet": (lambda x, y: -1.2 * (abs(y - 50) > 40), [(10, 90)]),
    "oblique edge": (lambda x, y: -3.0 * (y + x > 85), [(0, 85)]),
    "tilted part": (lambda x, y: 0.3 * y + 0.2 * x - 3.0 * (y > 85), [(0, 85)]),
    "clamp on the end": (lambda x, y: 12.0 * (y > 88), [(0, 88)]),
    "joggle": (lambda x, y: -3.0 * (y > 55), [(0, 55), (55, 100)]),
    "two parts": (lambda x, y: 6.0 * (y < 55) + 3.0 * (y > 75), [(0, 55), (75, 100)]),
}


@pytest.mark.parametrize("spacing_mm", [0.5, 4])
@pytest.mark.parametrize("name", SURFACES_WITH_EDGES)
def test_runs_end_at_the_edges_of_the_part(name, spacing_mm):
    surface, intervals_mm = SURFACES_WITH_EDGES[name]
    runs, _ = find_run_positions(surface, spacing_mm)
    assert len(runs) == len(intervals_mm)
    for y_mm, (start_mm, end_mm) in zip(runs, intervals_mm, strict=True):
        assert start_mm <= y_mm[0] <= start_mm + spacing_mm + 1
        assert end_mm - spacing_mm - 1.3 <= y_mm[-1] <= end_mm


# The surface, and the predicate of y for a tracked frame; None if all frames are tracked.
CONTINUOUS_SURFACES = {
    "45 degree ridge": (lambda x, y: -abs(y - 60) * 0.42 + 0 * x, None),
    "pipe": (lambda x, y: np.sqrt(80**2 - (y - 50) ** 2), None),
    "corrugation": (lambda x, y: 5 * np.sin(y / 10), None),
    "clamp beside the seam": (lambda x, y: 10.0 * (x > 8) * (y > 85), None),
    "tack": (
        lambda x, y: compute_groove_height_mm(x) * (not 80 < y < 90),
        lambda y: abs(y - 85) > 5,
    ),
    "bar across the seam": (lambda x, y: 9.0 * (75 < y < 90), lambda y: abs(y - 82.5) > 7.5),
    "glare": (lambda x, y: (80 < y < 90) * 20 * np.sin(x * y + y), lambda y: abs(y - 85) > 5),
}


@pytest.mark.parametrize("spacing_mm", [0.5, 4])
@pytest.mark.parametrize("name", CONTINUOUS_SURFACES)
def test_continuous_seam_keeps_every_frame(name, spacing_mm):
    surface, is_tracked = CONTINUOUS_SURFACES[name]
    runs, tracked_mm = find_run_positions(surface, spacing_mm, is_tracked)
    assert np.array_equal(np.concatenate(runs), tracked_mm)
    assert len(runs) == 1


@pytest.mark.parametrize(
    "table_properties",
    [{"width_px": lambda y: 3.0 + 3 * (y > 55)}, {"seam_x_mm": lambda y: 9 * (y > 55)}],
)
def test_long_track_on_the_table_is_off_the_part(table_properties):
    runs, _ = find_run_positions(SURFACES_WITH_EDGES["joggle"][0], 1.3, **table_properties)
    assert len(runs) == 1
    assert runs[0][0] < 2
    assert 53 < runs[0][-1] < 55


def test_jump_of_one_point_does_not_split_the_run():
    def compute_height_mm(x_mm, y_mm):
        return -4.0 * (abs(x_mm) < 0.1) * (89 < y_mm < 90.3)

    (run,), tracked_mm = find_run_positions(compute_height_mm, 1.3)
    assert np.array_equal(run, tracked_mm[(tracked_mm < 89) | (tracked_mm > 90.3)])
