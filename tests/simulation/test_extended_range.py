"""The extended range of simulated stripe frames, and its ground truth."""

import numpy as np
import pytest

from weldsight.simulation.extended.cover_glass import add_cover_glass_spots
from weldsight.simulation.extended.lasers import sample_extended_laser
from weldsight.simulation.extended.traces import sample_extended_trace
from weldsight.simulation.laser import Look, shine
from weldsight.simulation.scenes import compose_scene, simulate
from weldsight.simulation.sensor import compute_slope

SIZE_PX = (400, 300)


def sample_lasers(kind, count):
    rng = np.random.default_rng(0)
    return [sample_extended_laser(rng, SIZE_PX, kind)[0] for _ in range(count)]


@pytest.mark.parametrize("size_px", [(16, 16), (514, 88), (88, 514), (1000, 16)])
def test_any_aspect_ratio_has_true_points_inside_frame(size_px):
    rng = np.random.default_rng(0)
    scenes = [simulate(rng, size_px, laser=True, extended=True) for _ in range(20)]
    assert {scene.frame.shape for scene in scenes} == {size_px[::-1]}
    points_px = np.concatenate([scene.points_px for scene in scenes])
    assert len(points_px) > 5 * size_px[0]
    assert ((points_px >= 0) & (points_px <= np.array(size_px) - 1)).all()


def test_traces_include_steep_faces_steps_and_dark_intervals():
    rng = np.random.default_rng(0)
    traces = [sample_extended_trace(rng, SIZE_PX) for _ in range(60)]
    assert any((np.abs(compute_slope(trace.rows_px)) > 2).sum() > 20 for trace in traces)
    assert any(np.nanmax(np.abs(np.diff(trace.rows_px))) > 30 for trace in traces)
    assert any(trace.dark_intervals for trace in traces)


def test_every_line_of_multi_line_laser_is_labeled():
    rng = np.random.default_rng(0)
    scenes = [
        compose_scene(rng, SIZE_PX, laser, None, None, None)
        for laser in sample_lasers("multiple", 10)
    ]
    for scene in scenes:
        columns, rows = np.rint(scene.points_px).astype(int).T
        assert (scene.compute_coverage()[rows, columns] > 0.5).all()
        assert len(scene.widths_px) == len(columns)
    assert sum(np.bincount(scene.points_px[:, 0].astype(int)).max() > 1 for scene in scenes) >= 8


def test_specular_reflection_outshines_stripe():
    def count_outshone_columns(laser):
        direct = np.zeros_like(laser.intensity)
        laser.truth.paint(direct)
        is_lit = laser.truth.peak > 8
        return (laser.intensity.max(axis=0) > 2 * direct.max(axis=0))[is_lit].sum()

    assert sum(count_outshone_columns(laser) > 40 for laser in sample_lasers("specular", 20)) >= 5


def test_cover_glass_spots_attenuate_part_of_frame():
    transmission = add_cover_glass_spots(np.random.default_rng(0), SIZE_PX, None).transmission
    assert transmission.min() < 0.7
    assert np.median(transmission) == pytest.approx(1, abs=0.01)


def test_given_laser_defaults_to_basic_range():
    laser = shine(np.random.default_rng(0), np.full(160, 60.0), 120, Look())
    for seed in range(5):
        default, basic = (
            simulate(np.random.default_rng(seed), (160, 120), laser=laser, extended=extended).frame
            for extended in (None, False)
        )
        assert np.array_equal(default, basic)
