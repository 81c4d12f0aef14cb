"""Detection of pose columns: matrices, roll-pitch-yaw angles and UR's RTDE log."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from weldsight import WeldsightError
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.geometry.transforms import build_transform
from weldsight.io.poses.reader import read_poses

RPY_DEG = np.array([[170, 20, 30], [-160, -5, 100], [175, 0, -45]])
POSITIONS_MM = np.array([[800.5, -35.25, 410], [790, 0.5, -2], [1200, 10, 300]])
ROTATIONS = Rotation.from_euler("xyz", RPY_DEG, degrees=True)
POSES = build_transform(ROTATIONS.as_matrix(), POSITIONS_MM)
ROTATION_NAMES = ",".join(f"R{row}{column}" for row in "123" for column in "123")


def format_rows(rows, header="", delimiter=","):
    text = io.StringIO()
    np.savetxt(text, rows, "%.7f", delimiter, header=header, comments="")
    return text.getvalue()


@pytest.fixture(scope="module")
def parse_poses(tmp_path_factory):
    directory = tmp_path_factory.mktemp("poses")

    def parse_poses(text, pose_format="kuka", name="poses.txt", **options):
        (directory / name).write_text(text)
        return read_poses(directory / name, pose_format, **options)

    return parse_poses


def format_pandas_rows(poses):
    header = ",".join(["", *map(str, range(16))])
    rows = (f"{index},{format_rows(pose.reshape(1, 16))}" for index, pose in enumerate(poses))
    return "\n".join([header, *rows])


def format_pandas_blocks(poses):
    rows = (f"{index},{format_rows([row])}" for index, row in enumerate(poses.reshape(-1, 4)))
    return ",0,1,2,3\n" + "".join(rows)


def format_matlab(poses):
    matrices = (format_rows(pose, delimiter=" ").strip().replace("\n", "; ") for pose in poses)
    return "".join(f"T{index} = [{matrix}];\n" for index, matrix in enumerate(matrices))


MATRIX_FORMATTERS = {
    "16 by row": lambda poses: format_rows(poses.reshape(-1, 16)),
    "16 by column": lambda poses: format_rows(poses.mT.reshape(-1, 16), delimiter=" "),
    "12 by row": lambda poses: format_rows(poses[:, :3].reshape(-1, 12), delimiter="\t"),
    "after a timestamp": lambda poses: format_rows(
        np.c_[np.arange(3) / 9, poses[:, :3].reshape(-1, 12)]
    ),
    "pandas": format_pandas_rows,
    "named rotation": lambda poses: format_rows(
        np.c_[poses[:, :3, 3] / 1000, poses[:, :3, :3].reshape(-1, 9)],
        f"tx_m,ty_m,tz_m,{ROTATION_NAMES}",
    ),
    "named by column": lambda poses: format_rows(
        poses[:, :3].mT.reshape(-1, 12),
        ",".join(f"m{row}{column}" for column in range(4) for row in range(3)),
    ),
    "nested lists": lambda poses: "\n".join(map(str, poses.tolist())),
    "MATLAB": format_matlab,
    "4 x 4 blocks": lambda poses: format_rows(poses.reshape(-1, 4), delimiter=" "),
    "3 x 4 blocks": lambda poses: format_rows(poses[:, :3].reshape(-1, 4)),
    "transposed blocks": lambda poses: format_rows(poses.mT.reshape(-1, 4)),
    "titled blocks": lambda poses: "\n".join(
        f"Pose {index}:\n{format_rows(pose)}" for index, pose in enumerate(poses)
    ),
    "blocks with decimal commas": lambda poses: format_rows(
        poses.reshape(-1, 4), delimiter=";"
    ).replace(".", ","),
    "pandas blocks": format_pandas_blocks,
    "NumPy str": str,
    "NumPy repr": lambda poses: "\n".join(f"T = {pose!r}" for pose in poses),
}


@pytest.mark.parametrize("form", MATRIX_FORMATTERS)
@settings(max_examples=4, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), pose_format=st.sampled_from(list(POSE_CONVENTIONS)))
def test_matrices_give_the_same_poses_in_any_form(parse_poses, form, seed, pose_format):
    expected = build_transform(Rotation.random(3, rng=seed).as_matrix(), POSITIONS_MM)
    poses = parse_poses(MATRIX_FORMATTERS[form](expected), pose_format)
    assert poses.base_from_tool == pytest.approx(expected, abs=1e-4)


def test_arrays_and_named_blocks_give_the_same_poses(parse_poses, tmp_path):
    np.save(tmp_path / "poses.npy", POSES)
    assert read_poses(tmp_path / "poses.npy", "abb").base_from_tool == pytest.approx(POSES)
    pose_by_name = dict(zip(["c.png", "b.png", "a.png"], POSES.tolist(), strict=True))
    blocks = "".join(f"# {name}\n{format_rows(pose)}" for name, pose in pose_by_name.items())
    for poses in (
        parse_poses(json.dumps(pose_by_name, indent=1), name="poses.json"),
        parse_poses(blocks),
    ):
        actual = poses.reorder_for_frames(sorted(pose_by_name)).base_from_tool
        assert actual == pytest.approx(POSES[::-1], abs=1e-6)


BLOCK_LINES = format_rows(POSES.reshape(-1, 4)).splitlines(keepends=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join(BLOCK_LINES[:5] + BLOCK_LINES[6:]), "line 5: not a rigid matrix"),
        ("".join([*BLOCK_LINES[:5], "0.5,#REF!,0.1,9\n"]), "line 6: '0.5,#REF"),
        ("time,p1,p2,p3,p4,p5\n0.5,800,0,0,0,0", "missing column"),
        ("".join(BLOCK_LINES[:-2]), "line 9: a matrix of 2 rows"),
        (format_rows((POSES * [1, 1, -1, 1]).reshape(-1, 16)), "line 1: 16 numbers, but not"),
        (format_rows(POSES[:, :3].mT.reshape(-1, 12)), "by row or by column"),
        (format_rows(np.c_[POSITIONS_MM, POSES[:, :3, :3].reshape(-1, 9)]), "by row or by column"),
        (
            format_rows(build_transform(POSES[:, :3, :3], POSITIONS_MM / 1000).reshape(-1, 4)),
            "suggests meters",
        ),
    ],
)
def test_ambiguous_or_malformed_matrix_is_an_error(parse_poses, text, message):
    with pytest.raises(WeldsightError, match=message):
        parse_poses(text)


@pytest.mark.parametrize(
    ("pose_format", "header", "angles"),
    [
        ("ur", "x,y,z,roll,pitch,yaw", np.radians(RPY_DEG)),
        ("ur", "x,y,z,roll,pitch,yaw", RPY_DEG),
        ("ur", "X,Y,Z,Yaw [deg],Pitch [deg],Roll [deg]", RPY_DEG[:, ::-1]),
        ("ur", "tcp_x,tcp_y,tcp_z,tcp_yaw,tcp_pitch,tcp_roll", np.radians(RPY_DEG[:, ::-1])),
        ("fanuc", "x,y,z,roll,pitch,yaw", RPY_DEG),
        ("yaskawa", "x,y,z,roll_rad,pitch_rad,yaw_rad", np.radians(RPY_DEG)),
        ("kuka", "x,y,z,yaw,pitch,roll", RPY_DEG[:, ::-1]),
    ],
)
@pytest.mark.parametrize("caller_validates", [False, True])
def test_roll_pitch_yaw_are_euler_angles(
    parse_poses, pose_format, header, angles, caller_validates
):
    poses = parse_poses(
        format_rows(np.c_[POSITIONS_MM, angles], header),
        pose_format,
        caller_validates=caller_validates,
    )
    assert poses.base_from_tool == pytest.approx(POSES, abs=1e-6)


def test_labeled_roll_pitch_yaw_are_euler_angles(parse_poses):
    rows = np.c_[POSITIONS_MM, np.radians(RPY_DEG)]
    text = "".join("x: {} y: {} z: {} roll: {} pitch: {} yaw: {}\n".format(*row) for row in rows)
    assert parse_poses(text, "ur").base_from_tool == pytest.approx(POSES)


@pytest.mark.parametrize(
    ("pose_format", "header", "message"),
    [
        ("yaskawa", "x,y,z,roll,pitch,yaw", "roll_rad or roll_deg"),
        ("fanuc", "x,y,z,yaw,pitch,roll", "name the angles w, p, r"),
        ("kuka", "x,y,z,roll,pitch,yaw", "name the angles a, b, c"),
        ("abb", "x,y,z,roll,pitch,yaw", r"Use --pose-format yaskawa\."),
        ("ur", "x,y,z,roll,pitch,heading", "x, y, z, roll, pitch, yaw"),
    ],
)
def test_ambiguous_roll_pitch_yaw_is_an_error(parse_poses, pose_format, header, message):
    with pytest.raises(WeldsightError, match=message):
        parse_poses(format_rows(np.c_[POSITIONS_MM, np.radians(RPY_DEG)], header), pose_format)


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_rtde_log_gives_the_actual_tcp_pose_and_its_timestamps(parse_poses, delimiter):
    fields = ("target_q", "target_TCP_pose", "actual_TCP_pose", "actual_TCP_speed")
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    vector_names = [f"{field}_{index}" for field in fields for index in range(6)]
    writer.writerow(["timestamp", *vector_names, "robot_mode"])
    for index, pose in enumerate(np.c_[POSITIONS_MM / 1000, ROTATIONS.as_rotvec()].tolist()):
        writer.writerow([5021 + index / 125, *[0.25] * 12, *pose, *[1e-05] * 6, 7])
    poses = parse_poses(text.getvalue(), "ur")
    assert poses.base_from_tool == pytest.approx(POSES)
    assert poses.time_column.cells == ["5021.0", "5021.008", "5021.016"]
    with pytest.raises(WeldsightError, match="Use --pose-format ur"):
        parse_poses(text.getvalue(), "yaskawa")
