"""Tests of the real-time renderer against the geometry and intensity of the full renderer."""

import zlib
from functools import cache

import numpy as np
import pytest

from weldsight import SeamTracker
from weldsight.geometry.transforms import build_transform
from weldsight.simulation.laser import Look
from weldsight.simulation.realtime_renderer import RealtimeRenderer
from weldsight.simulation.sightings import TRACKING_SENSOR, sight
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece

SENSOR_POSITION_MM = np.array([1.0, 10, -1])


@cache
def get_renderer(joint_name="v-groove"):
    return RealtimeRenderer(Workpiece(DEFAULT_JOINTS[joint_name]), look=Look())


@pytest.mark.parametrize("joint_name", ["v-groove", "lap"])
def test_tracker_recovers_true_point_at_any_sensor_position(joint_name):
    renderer, rng = get_renderer(joint_name), np.random.default_rng(1)
    tracker = SeamTracker(joint_name, TRACKING_SENSOR.rig(), threads=1)
    errors_mm = []
    for y_mm in (-190, 20, 1030, 72_040.5, 1e6):
        expected_mm = renderer.workpiece.compute_seam_point_mm(y_mm)
        position_mm = expected_mm + rng.uniform(-5, 5, 3) * (1, 0, 1)
        tracker.reset()
        seam = tracker(renderer(position_mm, arc=False), build_transform(np.eye(3), position_mm))
        errors_mm.append(np.linalg.norm(seam.base_point_mm - expected_mm))
    assert np.median(errors_mm) < 0.02  # A third of a pixel.


def test_tacks_and_glare_repeat_along_seam():
    renderer = get_renderer()

    def is_root_lit(y_mm):
        frame = renderer(renderer.workpiece.compute_seam_point_mm(y_mm), arc=False)
        return np.ptp(frame[:, 720]) > 60

    # The root gap is dark, except where a tack weld closes it.
    assert [is_root_lit(y_mm) for y_mm in (50, 64, 664, 680)] == [False, True, True, False]
    assert renderer(np.array([0, 910.0, 0])).min() > 200


def test_stripe_energy_matches_full_renderer():
    renderer, rng = get_renderer(), np.random.default_rng(2)
    joint = renderer.workpiece.joint
    shift_mm = renderer.workpiece.compute_shift_mm(SENSOR_POSITION_MM)

    def sum_stripe_intensity(frame):
        return (frame - np.median(frame[:100]))[400:700, :400].sum()

    actual = [sum_stripe_intensity(renderer(SENSOR_POSITION_MM, arc=False)) for _ in range(60)]
    expected = [
        sum_stripe_intensity(sight(rng, joint, shift_mm=shift_mm, look=Look()).frame)
        for _ in range(16)
    ]
    # Frames vary by 30%, so the mean of 16 has a standard error of 8%.
    assert np.mean(actual) == pytest.approx(np.mean(expected), rel=0.25)


@pytest.mark.parametrize("options", [{}, {"arc": False, "laser": False}])
def test_frames_never_repeat(options):
    checksums = {zlib.crc32(get_renderer()(SENSOR_POSITION_MM, **options)) for _ in range(100)}
    assert len(checksums) == 100


def test_spatter_fades_out_at_layer_borders():
    layers = get_renderer()._spatter_layers
    assert layers.max() == 255
    assert layers[:, [0, -1]].max() < 8
    assert layers[:, :, [0, -1]].max() < 8


def test_same_seed_gives_same_frame():
    workpiece = get_renderer().workpiece
    first, second = (RealtimeRenderer(workpiece, seed=5)(SENSOR_POSITION_MM) for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize(("x_mm", "z_mm"), [(500, 0), (0, 120), (0, -400), (0, 1e4)])
def test_distant_sensor_sees_no_stripe(x_mm, z_mm):
    frame = get_renderer()(np.array([x_mm, 10.0, z_mm]), arc=False)
    assert np.ptp(frame) < 50
