"""Job files, and the job's tests of a single fit."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import RIG

from weldsight import Job, WeldsightError
from weldsight.geometry.plane import LaserPlane
from weldsight.seam.job import is_in_search_window, is_in_tolerance
from weldsight.sensor.profile_plane import MetricProfilePlane

TEXT = """name = "door sill"
joint = "lap"
search_window_mm = [-10, 10]  # lateral position in the profile
gap_mm = [0, 1]
depth_mm = [1, 2]
offset_mm = [0.5, 0]
"""


def load_text(directory, text):
    (directory / "job.toml").write_bytes(text.encode())
    return Job.load(str(directory / "job.toml"))


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace('"lap"', '" Lap"').replace("gap_mm", "Gap-mm"),
        TEXT.replace("[1, 2]", "[1.0, 2e0,]"),
        "[jobs.12]\n" + TEXT,
        "format_version = 1\n" + TEXT,
    ],
)
def test_saved_variants_give_same_job(tmp_path, text):
    assert load_text(tmp_path, text).model_dump() == {
        "name": "door sill",
        "joint": "lap",
        "search_window_mm": (-10, 10),
        "gap_mm": (0, 1),
        "depth_mm": (1, 2),
        "offset_mm": (0.5, 0),
    }


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "joint: missing"),
        ('joint = "tee"', "joint: .*'v-groove'.*got 'tee'"),
        ("joint = lap", "not valid TOML.*line 1"),
        ("format_version = 2", "job format 2 is newer"),
        (TEXT.replace("[1, 2]", "[2, 1]"), r"depth_mm: .*min < max, got \[2, 1\]"),
        (TEXT.replace("[1, 2]", "[1, 1]"), "depth_mm: .*min < max"),
        (TEXT.replace("[1, 2]", "[1, nan]"), "depth_mm: expected a finite"),
        (TEXT.replace("[1, 2]", "[-2, -1]"), "depth_mm: min must be >= 0, got -2"),
        (TEXT.replace("[1, 2]", "1.5"), "depth_mm: expected two numbers.*got 1.5"),
        (TEXT.replace("[1, 2]", "[1,5, 2]"), "depth_mm: expected two numbers"),
        (TEXT.replace("[1, 2]", "[true, 2]"), "depth_mm: expected two numbers"),
        (TEXT.replace("[0.5, 0]", "[500, 0]"), "offset_mm: must be within 50 mm"),
        (TEXT.replace("depth_mm", "depth"), "depth: unknown key; is it depth_mm"),
        (TEXT.replace("[0, 1]", "[0.2, 1]"), "gap_mm: min must be 0 for a lap"),
        (TEXT.replace("lap", "Outside corner"), "depth_mm: the joint 'outside-corner' has no"),
        (TEXT.replace("lap", "bead"), "gap_mm: the joint 'bead' has no"),
        (f"[jobs.1]\n{TEXT}[jobs.2]\n{TEXT}", r"a single \[jobs.N\] table"),
        (f'joint = "butt"\n[jobs.1]\n{TEXT}', r"a single \[jobs.N\] table"),
    ],
)
def test_invalid_file_names_key_and_cause(tmp_path, text, expected_message):
    with pytest.raises(WeldsightError, match=f"job.toml: .*{expected_message}"):
        load_text(tmp_path, text)


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [({"gap_mm": (0, 1)}, True), ({"gap_mm": (0.5, 1)}, False), ({"depth_mm": (0, 9)}, False)],
)
def test_unmeasured_gap_counts_as_closed_and_unmeasured_depth_fails(ranges, expected):
    fit = SimpleNamespace(gap=None, depth=None)
    assert is_in_tolerance(Job(joint="v-groove", **ranges), fit) is expected


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("axis", [0, 1], ids=["horizontal", "vertical"])
def test_lateral_position_is_camera_coordinate_along_stripe(axis, sign):
    normal = np.array([0.6 * sign, 0.6 * sign, 0.8])
    normal[axis] = 0
    rig = RIG.with_parts(laser_plane=LaserPlane(normal=tuple(normal), distance_mm=160))
    plane = MetricProfilePlane(rig, is_vertical=bool(axis))
    point_px = 900 + 600j
    lateral_mm = plane.triangulate(point_px)[axis]
    for start_mm, expected in ((lateral_mm - 0.01, True), (lateral_mm + 0.01, False)):
        job = Job(joint="butt", search_window_mm=(start_mm, start_mm + 0.02))
        assert is_in_search_window(job, point_px, plane) is expected
