import json

import numpy as np
import pytest
from boards import CAMERA, PLANE, TOOL_FROM_CAMERA, build_pose

from weldsight import WeldsightError
from weldsight.io.calibration.entries import CalibrationFile
from weldsight.io.calibration.extrinsic_import import extract_laser_plane, extract_tool_from_camera

ROTATION, TRANSLATION_MM = TOOL_FROM_CAMERA[:3, :3], TOOL_FROM_CAMERA[:3, 3]


@pytest.fixture
def make_file(tmp_path):
    def write_and_read_file(**entries):
        (tmp_path / "part.json").write_text(json.dumps(entries, default=np.ndarray.tolist))
        return CalibrationFile.read(tmp_path / "part.json")

    return write_and_read_file


@pytest.mark.parametrize(
    ("entries", "unit"),
    [
        ({"P": [0, -4 / 3, 280]}, None),
        ({"P": [0, 0.8 / 168, 0.6 / 168]}, None),
        ({"P": [0, -8, -6, 1680]}, None),
        ({"normal": [0, 0.8, 0.6], "distance": 168}, None),
        ({"a": 0, "b": 0.8, "c": 0.6, "d": -0.168}, "m"),
        ({"tvec": [1, 2, 3], "laser": [0, 0.8, 0.6, 16.8]}, "cm"),
    ],
)
def test_plane_form_follows_from_visibility(make_file, entries, unit):
    plane, _ = extract_laser_plane(make_file(**entries), CAMERA, None, unit)
    assert (*plane.normal, plane.distance_mm) == pytest.approx((*PLANE.normal, PLANE.distance_mm))


def test_plane_visible_with_either_sign_requires_form(make_file):
    file = make_file(P=[1, 0, 0.05, 48])
    with pytest.raises(WeldsightError, match="Choose one with --plane-form"):
        extract_laser_plane(file, CAMERA, None, None)
    assert extract_laser_plane(file, CAMERA, "ax+by+cz+d=0", None)[0].normal[0] < 0


@pytest.mark.parametrize(
    ("coefficients", "form", "message"),
    [
        ([0, 0.8, 0.6, 0.168], None, "--unit"),
        ([0, 0.8, 0.6, 168], "ax+by+cz+d=0", "out of its view"),
        ([0, 0.8, 0.6, 168], "z=ax+by+c", "has 4 coefficients"),
        ([0, 0, 0, 0], None, "does not determine"),
        ([1, 2], None, "no entry"),
    ],
)
def test_implausible_plane_is_rejected(make_file, coefficients, form, message):
    with pytest.raises(WeldsightError, match=message):
        extract_laser_plane(make_file(P=coefficients), CAMERA, form, None)


@pytest.mark.parametrize(
    "entries",
    [
        {"tool_from_camera": TOOL_FROM_CAMERA},
        {"cam2gripper": TOOL_FROM_CAMERA.T.round(4)},
        {"T_cam_to_flange": TOOL_FROM_CAMERA[:3]},
        {"R_cam2gripper": ROTATION, "t_cam2gripper": TRANSLATION_MM[:, None]},
        {"gripper2cam": np.linalg.inv(TOOL_FROM_CAMERA)},
    ],
    ids=lambda entries: next(iter(entries)),
)
def test_direction_follows_from_key(make_file, entries):
    transform, _ = extract_tool_from_camera(make_file(**entries), None, None)
    assert transform == pytest.approx(TOOL_FROM_CAMERA, abs=1e-3)


def test_random_transforms_round_trip_in_meters(make_file):
    rng = np.random.default_rng(0)
    for _ in range(20):
        expected = build_pose(rng.uniform(-100, 100, 3), rng.uniform(10, 400, 3))
        stored = np.linalg.inv(expected)
        stored[:3, 3] /= 1000
        transform, _ = extract_tool_from_camera(make_file(X=stored), "camera-from-tool", "m")
        assert transform == pytest.approx(expected)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"X": TOOL_FROM_CAMERA}, r"--direction.*\(-60\.0, 25\.0, 110\.0\) mm"),
        ({"R": ROTATION, "t": TRANSLATION_MM / 1000}, "--unit"),
        ({"X": TOOL_FROM_CAMERA * (-1, 1, 1, 1)}, "no entry is a rigid transform"),
        ({"X": TOOL_FROM_CAMERA, "Y": np.eye(4)}, "--key"),
    ],
)
def test_undetermined_hand_eye_is_rejected(make_file, entries, message):
    with pytest.raises(WeldsightError, match=message):
        extract_tool_from_camera(make_file(**entries), None, None)
