"""Tests of `weldsight track`, `scan` and `simulate weld`."""

import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import RIG, SHARED, invoke_cli, read_csv_rows, requires_real_data, run_cli

from weldsight import WeldsightError
from weldsight.cell.simulator.closed_loop import UNWELDED_JOINTS
from weldsight.geometry.transforms import build_transform
from weldsight.io.pose_matching.matcher import PoseMatch
from weldsight.pipelines.scan import check_robot_moved
from weldsight.simulation.laser import Look
from weldsight.simulation.sightings import sight
from weldsight.simulation.workpiece import Workpiece

WORKPIECE = Workpiece(UNWELDED_JOINTS["v-groove"], length_mm=100)
STATIONS_MM = np.arange(0, 50, 2.5)  # a tack lies from 30 to 38 mm
BASE_FROM_PART = Rotation.from_euler("ZYX", [30, 20, 10], degrees=True)
ORIGIN_MM = np.array([800, -100, 400])


@pytest.fixture(scope="module")
def scan_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("cell"), np.random.default_rng(0)
    (directory / "frames").mkdir()
    rows = ["X;Y;Z;A;B;C"]
    for number, y_mm in enumerate(STATIONS_MM, start=1):
        shift_mm = WORKPIECE.compute_shift_mm(np.array([0, y_mm, 0]))
        frame = sight(
            rng, WORKPIECE.get_joint(y_mm), shift_mm=shift_mm, arc=False, look=Look()
        ).frame
        cv2.imwrite(directory / f"frames/{number}.png", frame)
        rows.append(
            ";".join(map(str, [*BASE_FROM_PART.apply([0, y_mm, 0]) + ORIGIN_MM, 30, 20, 10]))
        )
    (directory / "poses.csv").write_text("\n".join(rows))
    (directory / "short.csv").write_text("\n".join(rows[:-1]))
    RIG.save(directory / "rig.json")
    return directory


def read_columns(rows, *columns):
    return np.array([[float(row[column]) for column in columns] for row in rows])


def run_scan(
    scan_directory,
    output_directory,
    *extra_arguments,
    poses="poses.csv",
    joint="v-groove",
    rig="rig.json",
):
    options = ["--rig", rig, "--poses", poses, "--pose-format", "kuka", "--joint", joint]
    return invoke_cli(
        "scan",
        "frames",
        *options,
        *extra_arguments,
        "-o",
        output_directory,
        "--json",
        cwd=scan_directory,
    )


def test_track_with_rig_gives_millimeters(scan_directory, tmp_path):
    options = ["--joint", "v-groove", "--rig", "rig.json", "-o", tmp_path, "--json"]
    summary = json.loads(invoke_cli("track", "frames", *options, cwd=scan_directory).stdout)
    assert (summary["tracking"], summary["coasting"]) == (16, 4)
    assert {cause: count for cause, count in summary["causes"].items() if count} == {"no_joint": 4}
    assert summary["stretches"] == [{"start": "1.png", "end": "20.png"}]
    rows = read_csv_rows(tmp_path / "seam.csv")
    assert len(list((tmp_path / "overlays").iterdir())) == len(rows) == 20
    for row, y_mm in zip(rows, STATIONS_MM, strict=True):
        point_mm = RIG.require_tool_from_camera() @ [
            *read_columns([row], "x_mm", "y_mm", "z_mm")[0],
            1,
        ]
        error_mm = np.linalg.norm(
            point_mm[:3] + np.array([0, y_mm, 0]) - WORKPIECE.compute_seam_point_mm(y_mm)
        )
        assert row["cause"] == ("" if row["status"] == "tracking" else "no_joint")
        if row["status"] == "tracking":
            assert error_mm < 0.05
            assert float(row["gap_mm"]) == pytest.approx(1.5, abs=0.1)
        else:
            assert error_mm < 2 * float(row["sigma_mm"])
            assert row["gap_mm"] == row["area_mm2"] == ""


def test_wrong_joint_gives_empty_cells_and_corrupt_file_is_reported(scan_directory, tmp_path):
    (tmp_path / "truncated.png").write_bytes(b"\x89PNG")
    frames = [tmp_path / "truncated.png", scan_directory / "frames/1.png"]
    result = run_cli("track", *frames, "--joint", "lap", "-o", tmp_path / "out")
    assert (result.returncode, "truncated.png" in result.stderr) == (1, True)
    (row,) = read_csv_rows(tmp_path / "out/seam.csv")
    assert (row["status"], row["x_px"], row["y_px"]) == ("lost", "", "")
    assert "x_mm" not in row


def test_frame_size_must_match_rig(scan_directory, tmp_path):
    cv2.imwrite(tmp_path / "small.png", cv2.imread(scan_directory / "frames/1.png")[::2, ::2])
    result = invoke_cli(
        "track", "small.png", "--rig", scan_directory / "rig.json", "-o", "out", cwd=tmp_path
    )
    assert result.returncode == 1
    assert all(word in result.stderr for word in ("small.png", "720", "1440"))
    assert not (tmp_path / "out/seam.csv").exists()


def test_scan_writes_path_and_cloud_in_base_frame(scan_directory, tmp_path):
    summary = json.loads(run_scan(scan_directory, tmp_path).stdout)
    rows = read_csv_rows(tmp_path / "path.csv")
    path_mm = BASE_FROM_PART.inv().apply(read_columns(rows, "x_mm", "y_mm", "z_mm") - ORIGIN_MM)
    assert len(path_mm) == 16
    assert path_mm == pytest.approx(
        np.array([WORKPIECE.compute_seam_point_mm(y) for y in path_mm[:, 1]]), abs=0.05
    )
    torch = Rotation.from_euler("ZYX", read_columns(rows, "a_deg", "b_deg", "c_deg"), degrees=True)
    travel_axes, _, torch_axes = (BASE_FROM_PART.inv() * torch).as_matrix().transpose(2, 0, 1)
    assert travel_axes[:, 1].min() > 0.99
    assert torch_axes[:, 2].max() < -0.99

    header, body = (tmp_path / "cloud.ply").read_bytes().split(b"end_header\n")
    cloud_mm = np.frombuffer(body, "<f4").reshape(-1, 3)
    assert int(header.split(b"vertex")[1].split()[0]) == len(cloud_mm) == summary["cloud_points"]
    x_mm, y_mm, z_mm = BASE_FROM_PART.inv().apply(cloud_mm - ORIGIN_MM).T
    plate_mm = [WORKPIECE.compute_seam_point_mm(y)[2] + 11 for y in y_mm[np.abs(x_mm) > 15]]
    assert np.percentile(np.abs(z_mm[np.abs(x_mm) > 15] - plate_mm), 99) < 0.05
    assert cv2.imread(tmp_path / "scan.png").std() > 10

    invoke_cli("track", "frames/1.png", "--no-overlays", "-o", tmp_path, cwd=scan_directory)
    assert len(read_csv_rows(tmp_path / "seam.csv")) == 1
    assert not (tmp_path / "path.csv").exists()


def test_job_offsets_scan_path(scan_directory, tmp_path):
    job_path = tmp_path / "job.toml"
    job_path.write_text('joint = "v-groove"\ngap_mm = [1, 2]\noffset_mm = [1, 3]')
    run_scan(scan_directory, tmp_path / "out", "--job", job_path, joint="auto")
    rows = read_csv_rows(tmp_path / "out/path.csv")
    path_mm = BASE_FROM_PART.inv().apply(read_columns(rows, "x_mm", "y_mm", "z_mm") - ORIGIN_MM)
    seam_mm = np.array([WORKPIECE.compute_seam_point_mm(y_mm) for y_mm in path_mm[:, 1]])
    assert path_mm - seam_mm == pytest.approx(np.tile([1, 0, 3], (16, 1)), abs=0.05)

    result = invoke_cli(
        "track", "frames", "--job", job_path, "-o", tmp_path / "pixels", cwd=scan_directory
    )
    assert (result.returncode, "gap_mm, offset_mm requires a rig" in result.stderr) == (1, True)


def test_scan_reports_missing_pose_and_missing_joint(scan_directory, tmp_path):
    result = run_scan(scan_directory, tmp_path, poses="short.csv")
    assert (result.returncode, "19" in result.stderr, "20" in result.stderr) == (1, True, True)
    assert not list(tmp_path.iterdir())
    result = run_scan(scan_directory, tmp_path, joint="lap")
    assert (result.returncode, "no path" in result.stderr) == (1, True)


def test_scan_interpolates_a_pose_log_and_includes_the_hand_eye_sigma(scan_directory, tmp_path):
    """The robot moves at 25 mm/s. Its log starts after the first frame."""
    times_s = np.arange(0.05, 2, 0.008)
    positions_mm = BASE_FROM_PART.apply(np.outer(25 * times_s, [0, 1, 0])) + ORIGIN_MM
    log = np.c_[times_s, positions_mm, np.tile([30, 20, 10], (len(times_s), 1))]
    np.savetxt(tmp_path / "log.txt", log, header="timestamp x y z a b c")
    np.savetxt(tmp_path / "times.txt", STATIONS_MM / 25)
    model = {"covariance": np.diag([0, 0, 0, 0, 0, 9]).tolist(), "pose_sigma_mm": 4}
    RIG.with_parts(hand_eye_error_model=model).save(rig := tmp_path / "rig.json")
    options = ("--frame-times", tmp_path / "times.txt")
    result = run_scan(
        scan_directory, tmp_path / "out", *options, poses=tmp_path / "log.txt", rig=rig
    )
    summary = json.loads(result.stdout)
    assert (summary["matched_by"], summary["frames_without_pose"]) == ("timestamp", ["1.png"])
    assert (result.returncode, "1.png" in result.stderr) == (0, True)
    rows = read_csv_rows(tmp_path / "out/path.csv")
    path_mm = BASE_FROM_PART.inv().apply(read_columns(rows, "x_mm", "y_mm", "z_mm") - ORIGIN_MM)
    stations_mm = [STATIONS_MM[int(row["frame"].removesuffix(".png")) - 1] for row in rows]
    assert path_mm == pytest.approx(
        np.array([WORKPIECE.compute_seam_point_mm(y) for y in stations_mm]), abs=0.05
    )
    assert read_columns(rows, "sigma_mm") == pytest.approx(np.full((15, 1), 5), abs=0.01)


def test_robot_that_did_not_move_is_an_error(scan_directory, tmp_path):
    (tmp_path / "poses.txt").write_text("800,-100,400,30,20,10\n" * 20)
    result = run_scan(scan_directory, tmp_path / "out", poses=tmp_path / "poses.txt")
    assert (result.returncode, "the robot did not move: " in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


def test_motion_within_the_laser_plane_is_an_error(tmp_path):
    poses = build_transform(np.tile(np.eye(3), (20, 1, 1)), np.outer(range(20), [1, 0, 1]))
    with pytest.raises(WeldsightError, match="did not move along the seam"):
        check_robot_moved(PoseMatch("order", poses), RIG, tmp_path)


@requires_real_data
def test_real_path_ends_on_plate_with_stable_orientation(tmp_path):
    options = ["--rig", "rig.json", "--poses", "poses.txt", "--pose-format", "yaskawa"]
    directory = SHARED / "data/robot-scans/plate-end"
    run_cli("scan", "frames", *options, "--joint", "butt", "-o", tmp_path, cwd=directory)
    rows = read_csv_rows(tmp_path / "path.csv")
    assert (rows[0]["frame"], rows[-1]["frame"]) == ("weldseam_145.jpg", "weldseam_157.jpg")
    assert np.ptp(read_columns(rows, "z_mm")) < 0.5
    assert np.ptp(read_columns(rows, "rx_deg", "ry_deg", "rz_deg"), axis=0).max() < 2


def test_simulate_weld_keeps_torch_on_seam(tmp_path):
    options = ["--joint", "lap", "--speed", 200, "--length", 100, "--json"]
    summary = json.loads(invoke_cli("simulate", "weld", "-o", tmp_path, *options).stdout)
    assert summary["worst_error_mm"] < 0.1
    assert len(read_csv_rows(tmp_path / "weld.csv")) == summary["frames"]
