"""Path corrections along lines, circles and corners, with the default motion limits."""

import math

import numpy as np
import pytest

from weldsight.guidance.motion_limiter import MotionLimiter, MotionLimits
from weldsight.guidance.path_correction import PathCorrector

CYCLE_S = 0.004
SENSOR_LEAD_MM = 30


class SteeredRobot:
    """A path corrector and a motion limiter. Paths and seams map a station in mm to a point."""

    def __init__(self, cycle_s=CYCLE_S, **options):
        self.corrector = PathCorrector(**options)
        self._limiter = MotionLimiter(MotionLimits(), cycle_s)
        self._cycle_s = cycle_s

    def run_cycle(self, programmed_mm):
        """Return whether there is a target, and the correction."""
        target = self.corrector.compute_target(programmed_mm, self._cycle_s)
        return target is not None, self._limiter.advance(target)

    def follow_path(self, path, seam, stations_mm, is_occluded=lambda station_mm: False):
        """Return (N,) `is_steered` and (N, 3) corrections. A `seam` of None gives no points."""
        rng, results = np.random.default_rng(0), []
        for station_mm in np.asarray(stations_mm, float).tolist():
            sensor_mm = station_mm + SENSOR_LEAD_MM
            if seam and not is_occluded(sensor_mm):
                point_mm = seam(sensor_mm) + rng.normal(0, 0.01, 3)
                self.corrector.add_point(tuple(point_mm.tolist()), 0.02)
            results.append(self.run_cycle(path(station_mm)))
        is_steered, corrections_mm = zip(*results, strict=True)
        return np.array(is_steered), np.array(corrections_mm)


def evaluate_line(station_mm):
    return 0.0, station_mm, 0.0


def evaluate_circle(station_mm, offset_mm=0.0):
    """Return a point of a circle with a 30 mm radius, moved outward and up by `offset_mm`."""
    radius_mm, angle = 30 + offset_mm, station_mm / 30
    return radius_mm * math.cos(angle), radius_mm * math.sin(angle), offset_mm


def make_corner(angle_deg):
    """Return a path that turns by `angle_deg` after 60 mm."""
    angle = math.radians(angle_deg)

    def evaluate_corner(station_mm):
        if station_mm < 60:
            return evaluate_line(station_mm)
        return (station_mm - 60) * math.sin(angle), 60 + (station_mm - 60) * math.cos(angle), 0.0

    return evaluate_corner


def translate_path(path, offset_mm):
    return lambda station_mm: tuple(np.add(path(station_mm), offset_mm).tolist())


def compute_errors_mm(path, seam, stations_mm, corrections_mm):
    """Return the distance from each corrected position to the seam, as a polyline."""
    seam_stations_mm = np.arange(stations_mm[0] - 10, stations_mm[-1] + 10, 2.0)
    vertices_mm = np.array(list(map(seam, seam_stations_mm)))
    torch_mm = np.array(list(map(path, stations_mm))) + corrections_mm
    edges_mm, offsets_mm = np.diff(vertices_mm, axis=0), torch_mm[:, None] - vertices_mm[:-1]
    fractions = (np.vecdot(offsets_mm, edges_mm) / np.vecdot(edges_mm, edges_mm)).clip(0, 1)
    return np.linalg.norm(offsets_mm - fractions[..., None] * edges_mm, axis=2).min(axis=1)


PARALLEL_SEAM = translate_path(evaluate_line, (2, 0, 0))


def test_correction_is_bounded_and_held_where_seam_is_unknown():
    robot, stations_mm = SteeredRobot(cycle_s=0.01), np.arange(0, 90, 0.5)
    seam = translate_path(evaluate_line, (20, 0, 0))
    is_steered, corrections_mm = robot.follow_path(
        evaluate_line, seam, stations_mm, is_occluded=lambda station_mm: station_mm > 60
    )
    assert is_steered[(stations_mm > 32) & (stations_mm < 59)].all()
    assert not is_steered[(stations_mm < 30) | (stations_mm > 61)].any()
    assert np.linalg.norm(np.diff(corrections_mm, axis=0), axis=1).max() == pytest.approx(0.4)
    assert np.linalg.norm(corrections_mm, axis=1).max() == pytest.approx(5)
    assert corrections_mm[-1] == pytest.approx([5, 0, 0], abs=0.01)
    assert robot.corrector.unsteered_mm == pytest.approx(30, abs=1)


@pytest.mark.parametrize("sign", [1, -1])
def test_circle_is_followed_for_several_laps_across_tacks(sign):
    def evaluate_path(station_mm):
        return evaluate_circle(sign * station_mm)

    def evaluate_seam(station_mm):
        return evaluate_circle(sign * station_mm, offset_mm=2.0)

    stations_mm = np.arange(0, 400, 0.4)
    is_steered, corrections_mm = SteeredRobot().follow_path(
        evaluate_path, evaluate_seam, stations_mm, lambda station_mm: station_mm % 90 > 82
    )
    is_settled = stations_mm > 55
    assert is_steered[is_settled].all()
    x_mm, y_mm, z_mm = (list(map(evaluate_path, stations_mm)) + corrections_mm)[is_settled].T
    assert np.hypot(np.hypot(x_mm, y_mm) - 32, z_mm - 2).max() < 0.03
    quarter_turn_mm = 47.12
    tangents = np.array(list(map(evaluate_path, stations_mm + quarter_turn_mm))) / 30
    assert np.abs(np.vecdot(corrections_mm, tangents)[is_settled]).max() < 0.05


@pytest.mark.parametrize("angle_deg", [15, 45, 70, 90, -135])
@pytest.mark.parametrize("dropout_mm", [(0, 0), (56, 64), (55, 85)])
def test_torch_stays_near_seam_at_corner(angle_deg, dropout_mm):
    path, stations_mm = make_corner(angle_deg), np.arange(0, 110, 0.25)
    seam = translate_path(path, (0, 0, 1.5))
    is_steered, corrections_mm = SteeredRobot().follow_path(
        path, seam, stations_mm, lambda station_mm: dropout_mm[0] < station_mm < dropout_mm[1]
    )
    assert is_steered[(stations_mm > 32) & (stations_mm < 50) | (stations_mm > 95)].all()
    # A slight kink within a dropout is fitted as an arc, which cuts the corner.
    # The speed is 62 mm/s, so braking adds up to 0.16 mm.
    max_error_mm = 0.5 if (angle_deg, dropout_mm) == (15, (56, 64)) else 0.35
    errors_mm = compute_errors_mm(path, seam, stations_mm, corrections_mm)
    assert errors_mm[stations_mm > 42].max() < max_error_mm


@pytest.mark.parametrize(("pause_s", "keeps_points"), [(2, True), (11, False)])
def test_only_long_pause_clears_seam_points(pause_s, keeps_points):
    robot = SteeredRobot()
    robot.follow_path(
        evaluate_line, PARALLEL_SEAM, np.r_[0:50:0.5, [50] * round(pause_s / CYCLE_S)]
    )
    is_steered, corrections_mm = robot.follow_path(evaluate_line, PARALLEL_SEAM, np.r_[50:75:0.5])
    assert set(is_steered) == {keeps_points}
    assert np.abs(corrections_mm - [2, 0, 0]).max() < 0.03


RETURN_PATHS = {
    "reverse": [evaluate_line(station_mm) for station_mm in np.arange(45, 0, -0.4)],
    "jump": [],
    "lifted": [
        (0.0, 22.5 + 22.5 * math.cos(angle), 9 * math.sin(angle))
        for angle in np.arange(0, 3.14, 0.02)
    ],
}


@pytest.mark.parametrize("return_path", RETURN_PATHS)
def test_points_of_previous_part_do_not_steer_next_part(return_path):
    robot = SteeredRobot(max_speed_mm_per_s=250)
    is_steered, _ = robot.follow_path(evaluate_line, PARALLEL_SEAM, np.arange(0, 45, 0.4))
    assert is_steered[-1]
    for position_mm in RETURN_PATHS[return_path]:
        robot.run_cycle(position_mm)
    is_steered, corrections_mm = robot.follow_path(evaluate_line, None, np.arange(0, 80, 0.4))
    assert not is_steered.any()
    assert np.ptp(corrections_mm[15:], axis=0).max() == 0  # After braking.


def test_fast_move_is_not_steered_and_buffers_no_points():
    robot = SteeredRobot(max_speed_mm_per_s=250)
    is_steered, _ = robot.follow_path(evaluate_line, PARALLEL_SEAM, np.arange(0, 200, 2))
    assert not is_steered.any()
    stations_mm = np.arange(200, 240, 0.4)
    is_steered, _ = robot.follow_path(evaluate_line, PARALLEL_SEAM, stations_mm)
    assert not is_steered[stations_mm < 229].any()
    assert is_steered[stations_mm > 233].all()


def test_buffer_overflow_and_outliers_do_not_disturb_correction():
    def evaluate_seam(station_mm):
        outliers_mm = {0: 4.0, 1: math.nan}
        return outliers_mm.get(round(station_mm * 8) % 97, 2.0), station_mm, 0.0

    stations_mm = np.arange(0, 1080, 0.125)
    is_steered, corrections_mm = SteeredRobot().follow_path(
        evaluate_line, evaluate_seam, stations_mm
    )
    assert is_steered[stations_mm > 32].all()
    assert np.abs(corrections_mm[stations_mm > 42] - [2, 0, 0]).max() < 0.02
