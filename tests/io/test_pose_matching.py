"""Matching of frames to poses. Each row's x encodes the index of its frame."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from weldsight import WeldsightError
from weldsight.geometry.transforms import build_transform
from weldsight.io.frames import SourceFile, require_sources
from weldsight.io.images import write_image
from weldsight.io.pose_matching.interpolation import interpolate_poses
from weldsight.io.pose_matching.matcher import PoseMatchOptions, match_poses
from weldsight.io.pose_matching.posed_frames import attach_poses, read_posed_frames
from weldsight.io.poses.reader import read_poses
from weldsight.io.video import open_video_writer

UNIX_TIME_S = 1_772_368_245  # 2026-03-01 12:30:45 UTC
X_OFFSET_MM = 1000  # Added to the index, so that positions are not taken for meters.


def format_table(indices, key_name=None, format_key=str):
    """Return a KUKA pose table with a row for each index.

    With a `key_name`, the rows start with `format_key(index)`; "" omits the header.
    """
    lines = [f"{key_name},x,y,z,a,b,c\n"] if key_name else []
    for index in indices:
        key = "" if key_name is None else f"{format_key(index)},"
        lines.append(f"{key}{X_OFFSET_MM + index},0,0,0,0,0\n")
    return "".join(lines)


def make_frame_names(indices):
    return [f"cam2_{index}.png" for index in indices]


@pytest.fixture
def read_table(tmp_path):
    def read_table(text):
        (tmp_path / "poses.csv").write_text(text)
        return read_poses(tmp_path / "poses.csv", "kuka")

    return read_table


@pytest.fixture
def match_frames(tmp_path, read_table):
    """Return a function that gives the (interpolated) row index that each frame is matched to."""

    def match_frames(names, text, **options):
        sources = [SourceFile(tmp_path / name, name) for name in names]
        posed_frames = attach_poses(names, sources, read_table(text), PoseMatchOptions(**options))
        return [pose[0, 3] - X_OFFSET_MM for _, pose in posed_frames]

    return match_frames


@pytest.mark.parametrize(
    ("frame_indices", "table"),
    [
        ([3, 4, 9], format_table(range(50), "frame", "cam2_{}.jpg".format)),
        ([3, 4, 9], format_table(range(50), "Frame No.")),
        ([3, 4, 9], format_table([9, 3, 4], "frame", "{:.3e}".format)),
        ([3, 4, 9], format_table([2, 3, 4, 7, 9], "")),
        (range(1, 20), format_table(range(1, 21), "index")),
        (range(1, 158, 6), format_table(range(1, 160))),
        (range(1, 158, 6), format_table(range(1, 160), "", lambda index: index - 1)),
        (range(145, 160), format_table(range(1, 160))),
        ([0, 1, 2, 5, 6], format_table(range(7))),
    ],
)
def test_frames_match_by_name_or_index(match_frames, frame_indices, table):
    assert match_frames(make_frame_names(frame_indices), table) == list(frame_indices)


@pytest.mark.parametrize(
    ("frame_indices", "table", "message"),
    [
        (range(1, 20), format_table(range(20)), "--first-frame-index"),
        (range(19), format_table(range(20)), "--first-frame-index"),
        (range(1, 21), format_table(range(19)), "--first-frame-index"),
        (range(1, 20, 2), format_table(range(20)), "--first-frame-index"),
        (range(145, 159), format_table(range(159), ""), "--first-frame-index"),
        (range(100), format_table(range(125), "index"), "--match-by index"),
        (range(0, 20, 2), format_table(range(20), "time"), "--match-by timestamp"),
        ([1, 2, 3], format_table([1, 2, 4], "frame"), "--match-by order"),
        ([1, 2, 3], format_table([1, 2, 2, 3], "frame"), "line 4: the index 2 is also on line 3"),
        ([1, 2, 3], format_table([1, 3], "frame"), r"1 of 3 frames \(cam2_2.png\)"),
        ([1, 2], format_table([1, 2, 2], "frame", "cam2_{}.png".format), "cam2_2 twice"),
    ],
)
def test_ambiguous_or_incomplete_match_is_an_error(match_frames, frame_indices, table, message):
    with pytest.raises(WeldsightError, match=rf"poses\.csv.*{message}"):
        match_frames(make_frame_names(frame_indices), table)


def test_options_resolve_an_ambiguous_match(match_frames):
    names = make_frame_names([1, 2, 3])
    assert match_frames(names, format_table(range(9)), first_frame_index=0) == [1, 2, 3]
    assert match_frames(names, format_table(range(9)), first_frame_index=1) == [0, 1, 2]
    assert match_frames(names, format_table(range(9), "index"), method="index") == [1, 2, 3]
    assert match_frames(names, format_table([1, 2, 4], "frame"), method="order") == [1, 2, 4]
    with pytest.raises(WeldsightError, match="by index and by timestamp"):
        PoseMatchOptions(first_frame_index=0, time_offset_s=1)


@pytest.mark.parametrize("key_name", [None, "", "index", "frame", "time"])
def test_equal_counts_match_in_row_order(match_frames, key_name):
    assert match_frames(make_frame_names([1, 7, 13]), format_table(range(3), key_name)) == [0, 1, 2]


TIME_FORMAT_BY_COLUMN = {  # Row N is at N / 100 s.
    "timestamp": lambda row: f"{UNIX_TIME_S + row / 100:.3f}",
    "Time [ms]": lambda row: 1000 * UNIX_TIME_S + 10 * row,
    "%time": lambda row: 10**9 * UNIX_TIME_S + 10**7 * row,
    "time": lambda row: f"2026-03-01 13:30:45.{row:02d}+01:00",
}


@pytest.mark.parametrize("column", TIME_FORMAT_BY_COLUMN)
@pytest.mark.parametrize(
    "name_template",
    [
        f"{UNIX_TIME_S}.{{ms:03d}}.png",
        f"cam1_{{index}}_{UNIX_TIME_S}{{ms:03d}}000000.png",
        "2026-03-01_12-30-45.{ms:03d}.png",
        "img_20260301_123045_{ms:03d}.png",
    ],
)
def test_frames_match_by_the_timestamp_in_their_names(match_frames, column, name_template):
    names = [name_template.format(index=index, ms=ms) for index, ms in enumerate([0, 33, 67, 190])]
    table = format_table(range(20), column, TIME_FORMAT_BY_COLUMN[column])
    assert match_frames(names, table) == pytest.approx([0, 3.3, 6.7, 19], abs=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "5.015\n5.125\n",
        "# timestamp filename\n5.125 b.png\n5.0 z.png\n5.015 a.png\n",
        "\ufeffIndex;Time (ms)\r\n1;5015,0\r\n2;5125,0\r\n;\r\n",
        "#timestamp [ns],filename\n5015000000,a.png\n5125000000,b.png\n",
    ],
)
def test_frame_times_are_read_from_a_file(match_frames, tmp_path, text):
    (path := tmp_path / "times.csv").write_text(text)
    table = format_table(range(20), "time_ms", lambda row: 10 * row)
    actual = match_frames(["a.png", "b.png"], table, frame_times=path, time_offset_s=-5)
    assert actual == pytest.approx([1.5, 12.5])


def test_pose_is_not_interpolated_across_a_gap_or_extrapolated(match_frames):
    table = format_table([0, 10, 50, 60], "time", lambda row: row / 100)
    with pytest.raises(WeldsightError, match=r"\(0.30.png\).*0.400 s for --max-pose-gap 0.15"):
        match_frames(["0.05.png", "0.30.png", "0.50.png"], table)
    assert match_frames(["0.30.png", "0.50.png"], table, max_gap_s=0.5) == pytest.approx([30, 50])
    with pytest.raises(WeldsightError, match=r"span 0.610 to 0.700 s.*--time-offset"):
        match_frames(["0.61.png", "0.70.png"], table)
    with pytest.raises(WeldsightError, match=r"line 4: the timestamp 0\.0 is not after 0\.1"):
        match_frames(
            ["0.01.png", "0.02.png"], format_table([0, 1, 0], "time", lambda row: row / 10)
        )


def test_timestamps_that_contradict_row_order_are_an_error(match_frames):
    table = format_table(range(3), "time", lambda row: row / 10)
    assert match_frames(["0.01.png", "0.12.png", "0.21.png"], table) == [0, 1, 2]
    with pytest.raises(WeldsightError, match="--match-by timestamp or --match-by order"):
        match_frames(["0.11.png", "0.15.png", "0.19.png"], table)


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1))
def test_interpolation_is_exact_at_constant_linear_and_angular_velocity(seed):
    rng = np.random.default_rng(seed)
    start, angular_rad_per_s, linear_mm_per_s = Rotation.random(rng=rng), *rng.normal(0, 3, (2, 3))

    def compute_poses(times_s):
        rotations = Rotation.from_rotvec(np.outer(times_s, angular_rad_per_s)) * start
        return build_transform(rotations.as_matrix(), np.outer(times_s, linear_mm_per_s))

    pose_times_s = rng.uniform(0.01, 0.1, 40).cumsum()
    frame_times_s = rng.uniform(pose_times_s[0], pose_times_s[-1], 10)
    actual = interpolate_poses(pose_times_s, compute_poses(pose_times_s), frame_times_s, 0.15)
    assert actual == pytest.approx(compute_poses(frame_times_s), abs=1e-9)


def test_frames_are_read_in_time_order(tmp_path, read_table):
    for name in ("0.125", "0.15", "0.2"):
        write_image(tmp_path / f"{name}.png", np.zeros((16, 16), np.uint8))
    poses = read_table(format_table(range(30), "t", lambda row: row / 100))
    posed_frames = list(read_posed_frames(require_sources([tmp_path]), poses))
    assert [frame.name for frame, _ in posed_frames] == ["0.125.png", "0.15.png", "0.2.png"]
    assert [pose[0, 3] - X_OFFSET_MM for _, pose in posed_frames] == pytest.approx([12.5, 15, 20])


def test_video_matches_by_order_index_or_its_own_timestamps(tmp_path, read_table):
    with open_video_writer(tmp_path / "scan1.mp4") as append_frame:  # 25 frames per second.
        for _ in range(3):
            append_frame(np.zeros((32, 32, 3), np.uint8))
    sources = require_sources([tmp_path])
    poses = read_table(format_table(range(20), "time", lambda row: row / 100))
    with pytest.raises(WeldsightError, match="20 poses, but there are 3"):
        list(read_posed_frames(sources, poses))
    match = match_poses(sources, poses, PoseMatchOptions(time_offset_s=0.01))
    assert match.base_from_tool[:, 0, 3] - X_OFFSET_MM == pytest.approx([1, 5, 9])
    match = match_poses(sources, poses, PoseMatchOptions(first_frame_index=-2))
    assert match.base_from_tool[:, 0, 3] - X_OFFSET_MM == pytest.approx([2, 3, 4])
