import json
from pathlib import Path

import numpy as np
import pytest

from weldsight import Rig, WeldsightError

# Do not edit this fixture: it represents files that users already have.
VERSION_1_PATH = Path(__file__).with_name("rig-version-1.json")


def test_version_1_file_round_trips(tmp_path):
    rig = Rig.load(VERSION_1_PATH)
    assert rig.camera.matrix[1] == (0, 2401, 536.5)
    assert rig.laser_plane.sigma_mm == 0.01
    assert rig.require_tool_from_camera()[:3, 3].tolist() == [45, -3.5, -150]
    assert (rig.right_camera.rms_px, rig.right_from_left[0][3]) == (0.05, -60)
    rig.with_parts().save(tmp_path / "rig.json")
    assert json.loads((tmp_path / "rig.json").read_text()) == json.loads(VERSION_1_PATH.read_text())


def test_file_with_bom_and_crlf_loads(tmp_path):
    (tmp_path / "rig.json").write_text(VERSION_1_PATH.read_text(), "utf-8-sig", newline="\r\n")
    assert Rig.load(tmp_path / "rig.json").model_dump() == Rig.load(VERSION_1_PATH).model_dump()


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "format 2 is newer"),
        ('"format_version": 1,', "", "not a rig file"),
        ("\n}", "", "EOF"),
        ('"format_version": 1', '"format_version": "1"', "found '1'"),
        ('"right_camera"', '"camera"', "'camera' is given twice"),
        ('"cell": ', '"cell": ' + "[" * 100_000, "recursion limit"),
        ("2400.5", "NaN", "camera.matrix.0.0"),
        ("2400.5, 0.0", "2400.5, 3.0", "fx 0 cx"),
        ("-0.11, 0.17,", "", "4, 5, 8, 12 or 14"),
        ("0.8, 0.6", "0.8, 0.7", "length 1"),
        ("90.0", "0.09", "not in millimeters"),
        ("-1.0, 0.0, 45.0", "1.0, 0.0, 45.0", "tool_from_camera: expected a rotation"),
        ("its user", "x" * 2**20, "limit of 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_file_is_rejected_with_field_name(tmp_path, original, replacement, message):
    (tmp_path / "rig.json").write_text(VERSION_1_PATH.read_text().replace(original, replacement))
    with pytest.raises(WeldsightError, match=rf"rig\.json: .*{message}"):
        Rig.load(tmp_path / "rig.json")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_value_is_rejected(value):
    tool_from_camera = np.eye(4)
    tool_from_camera[2, 3] = value
    with pytest.raises(ValueError, match="finite"):
        Rig().with_parts(tool_from_camera=tool_from_camera.tolist())


@pytest.mark.parametrize(
    ("require_part", "step"),
    [
        (Rig.require_camera, "camera"),
        (Rig.require_laser_plane, "laser"),
        (Rig.require_tool_from_camera, "hand-eye"),
    ],
)
def test_missing_part_error_names_calibration_step(require_part, step):
    with pytest.raises(WeldsightError, match=f"weldsight calibrate {step}"):
        require_part(Rig())
