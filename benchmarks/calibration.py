"""Compare calibration with plain OpenCV on real images, and with ground truth on rendered ones."""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from weldsight import Rig
from weldsight.calibration.camera import calibrate_camera
from weldsight.calibration.hand_eye import calibrate_hand_eye
from weldsight.calibration.laser_plane import calibrate_laser
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.stereo import calibrate_stereo_views
from weldsight.calibration.stereo_observations import StereoBoardView, detect_stereo_views
from weldsight.calibration.target import CalibrationTarget
from weldsight.geometry.transforms import transform_points
from weldsight.io.stereo_pairs import find_stereo_pairs
from weldsight.stereo.rectification import StereoCamera

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import boards

SIMULATED_QUANTITIES = (
    "camera, lateral",
    "laser, depth",
    "camera position",
    "point in tool frame",
)


def run_calibrate_command(*arguments: object) -> tuple[dict, float]:
    """Run `weldsight calibrate` in a subprocess. Return its JSON output and its duration in s."""
    command = [sys.executable, "-m", "weldsight", "calibrate", *map(str, arguments), "--json"]
    start_s = time.perf_counter()
    output = json.loads(subprocess.check_output(command))
    return output, time.perf_counter() - start_s


def run_opencv_baseline(directory: Path, corner_counts: tuple[int, int]) -> str:
    """Calibrate as OpenCV's tutorial does, and return the table cells. Imports are not timed."""
    start_s, detections_px = time.perf_counter(), []
    for path in sorted(directory.iterdir()):
        gray = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        found, corners_px = cv2.findChessboardCorners(gray, corner_counts)
        if found:
            refined_px = cv2.cornerSubPix(gray, corners_px, (11, 11), (-1, -1), (3, 30, 1e-3))
            detections_px.append(refined_px)
    residual = "-"
    if len(detections_px) > 2:
        grid = np.indices((*corner_counts, 1), np.float32).T.reshape(-1, 3)
        rms_px, *_ = cv2.calibrateCamera(
            [grid] * len(detections_px), detections_px, gray.shape[::-1], None, None
        )
        residual = f"{rms_px:.3f} px"
    return f"{len(detections_px)} | {residual} | - | {time.perf_counter() - start_s:.1f}"


def benchmark_real_rig(directory: Path, rig_path: Path) -> None:
    """Print the residual, reported accuracy and duration of each step on recorded images."""
    board_images, poses_path = directory / "boards", directory / "board-poses.csv"
    steps = {
        "camera": (
            ("camera", board_images),
            "{rms_px:.3f} px ({plain_rms_px:.3f} with an exact board) | {accuracy_mm:.3f} mm",
        ),
        "laser": (
            ("laser", "--on", directory / "laser-on", "--off", directory / "laser-off"),
            "{rms_mm:.3f} mm (bow {bow_mm:.3f}) | {depth_accuracy_mm:.2f} mm",
        ),
        "laser without `--off`": (
            ("laser", "--on", directory / "laser-on"),
            "{rms_mm:.3f} mm | {depth_accuracy_mm:.2f} mm",
        ),
        "hand-eye": (
            ("hand-eye", board_images, "--poses", poses_path, "--pose-format=abb"),
            "{scatter_mm:.2f} mm | {accuracy_mm:.2f} mm",
        ),
    }
    print("| step | `--board` | views | residual, RMS | reported accuracy | seconds |")
    print("| --- " * 6 + "|")
    for corner_counts in ((6, 7), (4, 5)):
        board = "{}x{}".format(*corner_counts)
        for name, (arguments, template) in steps.items():
            output, elapsed_s = run_calibrate_command(
                *arguments, "--board", board, "--square", 30, "--rig", rig_path
            )
            cells = f"{len(output['used'])} | {template.format_map(output)} | {elapsed_s:.1f}"
            print(f"| {name} | {board} | {cells} |")
        cells = run_opencv_baseline(board_images, corner_counts)
        print(f"| camera, plain OpenCV | {board} | {cells} |")


def compute_row_length_errors_mm(camera: StereoCamera, pair: StereoBoardView) -> np.ndarray:
    """Return the triangulated length error of each corner row whose ends are in both views."""
    board = pair.corners.board
    grids_px = np.full((2, board.corner_count, 2), np.nan)
    for grid_px, view in zip(grids_px, (pair, pair.right), strict=True):
        grid_px[view.corners.ids] = view.corners.points_px
    ends_px = grids_px.reshape(2, board.rows, board.columns, 2)[:, :, [0, -1]]
    ends_px = ends_px[:, np.isfinite(ends_px).all(axis=(0, 2, 3))]
    ends_mm = camera.triangulate_points(*ends_px.reshape(2, -1, 2))
    lengths_mm = np.linalg.norm(ends_mm[::2] - ends_mm[1::2], axis=1)
    return lengths_mm - (board.columns - 1) * board.square_mm


def benchmark_real_stereo(directory: Path, rig_path: Path) -> None:
    """Print the stereo calibration's result, and its leave-one-out length errors."""
    left, right = directory / "left", directory / "right"
    output, elapsed_s = run_calibrate_command(
        "stereo", "--left", left, "--right", right, "--board=9x6", "--square=25", "--rig", rig_path
    )
    print(
        f"stereo: {len(output['used'])} pairs, {output['rms_px']:.3f} px RMS "
        f"({output['plain_rms_px']:.3f} with an exact board), "
        f"baseline {output['baseline_mm']:.2f} mm, sigma {output['baseline_sigma_mm']:.2f}, "
        f"{elapsed_s:.1f} s"
    )
    pairs = detect_stereo_views(find_stereo_pairs([left], [right]), CalibrationTarget(9, 6, 25))
    errors_by_name = {}
    for pair in pairs:
        if not pair.is_dropped:
            others = [copy.copy(other) for other in pairs if other is not pair]
            camera = calibrate_stereo_views(others).camera
            errors_by_name[pair.name] = compute_row_length_errors_mm(camera, pair)
    worst = max(errors_by_name, key=lambda name: compute_rms(errors_by_name[name]))
    print("\n| 200 mm rows of the pair left out | mean, mm | RMS | worst | within 0.5 mm |")
    print("| --- " * 5 + "|")
    groups = {"all": errors_by_name, worst: [worst], "the others": errors_by_name.keys() - {worst}}
    for title, names in groups.items():
        errors_mm = np.concatenate([errors_by_name[name] for name in names])
        print(
            f"| {title} | {errors_mm.mean():+.2f} | {compute_rms(errors_mm):.2f} "
            f"| {np.abs(errors_mm).max():.2f} "
            f"| {np.sum(np.abs(errors_mm) <= 0.5)} of {len(errors_mm)} |"
        )


def simulate_calibration(board: CalibrationTarget, seed: int) -> list[tuple[float, float]]:
    """Return the (true, reported) error of each of SIMULATED_QUANTITIES, in millimeters.

    Each step uses the previous step's estimate, not the ground truth.
    """
    rng = np.random.default_rng([seed, 7])
    poses = boards.sample_board_poses(rng, 20)
    options = {"noise_sigma": 4, "stretch": rng.normal(1, 0.0005)}
    board_frames = boards.build_frames(
        [boards.render_board(rng, pose, board, **options) for pose in poses[:12]]
    )
    laser_frames = boards.build_frames(
        [boards.render_board(rng, pose, board, laser=300, **options) for pose in poses[12:]]
    )
    intrinsics = calibrate_camera(board_frames, board)
    rig = Rig(camera=intrinsics.fit.camera)
    laser = calibrate_laser(laser_frames, None, board, rig)
    pose_table = boards.build_pose_table(boards.compute_tool_poses(poses[:12]))
    hand_eye = calibrate_hand_eye(board_frames, pose_table, board, rig)

    points_px = rig.camera.project_points(np.concatenate(laser.lines_mm))
    actual_mm = laser.plane.intersect_rays(rig.camera.unproject_points(points_px))
    expected_mm = boards.PLANE.intersect_rays(boards.CAMERA.unproject_points(points_px))
    range_errors_mm = np.linalg.norm(actual_mm, axis=1) - np.linalg.norm(expected_mm, axis=1)
    mount_error_mm = (hand_eye.fit.tool_from_camera - boards.TOOL_FROM_CAMERA)[:3, 3]
    actual_on_tool_mm = transform_points(hand_eye.fit.tool_from_camera, actual_mm)
    expected_on_tool_mm = transform_points(boards.TOOL_FROM_CAMERA, expected_mm)
    combined_accuracy_mm = float(np.hypot(laser.depth_accuracy_mm, hand_eye.fit.accuracy_mm))
    return [
        (boards.compute_lateral_error_mm(intrinsics), intrinsics.accuracy_mm),
        (float(range_errors_mm.std()), laser.depth_accuracy_mm),
        (float(np.linalg.norm(mount_error_mm)), hand_eye.mount_sigma_mm),
        (compute_rms(actual_on_tool_mm - expected_on_tool_mm), combined_accuracy_mm),
    ]


def benchmark_simulated(count: int) -> None:
    """Print the true and reported errors over `count` simulated calibrations of each board."""
    print("\n| board | error | true, mm RMS | reported, mm RMS | within twice the reported |")
    print("| --- " * 5 + "|")
    for name, board in {"chess": boards.CHESSBOARD, "ChArUco": boards.CHARUCO}.items():
        errors_mm = np.array([simulate_calibration(board, seed) for seed in range(count)]).T
        for quantity, true_mm, reported_mm in zip(SIMULATED_QUANTITIES, *errors_mm, strict=True):
            print(
                f"| {name} | {quantity} | {compute_rms(true_mm):.3f} "
                f"| {compute_rms(reported_mm):.3f} "
                f"| {np.sum(true_mm < 2 * reported_mm)} of {count} |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--real",
        type=Path,
        help="a directory with boards/, laser-on/, laser-off/ and board-poses.csv",
    )
    parser.add_argument(
        "--stereo", type=Path, help="a directory with left/ and right/, of a 9x6 board at 25 mm"
    )
    parser.add_argument("--count", type=int, default=20, help="simulated calibrations per board")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.real:
            benchmark_real_rig(options.real, Path(directory) / "rig.json")
        if options.stereo:
            benchmark_real_stereo(options.stereo, Path(directory) / "stereo.json")
    if options.count:
        benchmark_simulated(options.count)


if __name__ == "__main__":
    main()
