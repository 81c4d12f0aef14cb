"""Hand-eye calibration: the camera's pose on the robot's tool."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from weldsight.array_types import Floats
from weldsight.calibration.camera_check import check_rig_camera
from weldsight.calibration.hand_eye_solver import HandEyeFit, estimate_board_scale, fit_hand_eye
from weldsight.calibration.observations import (
    BoardView,
    detect_views,
    locate_board,
    require_usable_views,
    validate_board_size,
)
from weldsight.calibration.pose_diagnostics import diagnose_poses
from weldsight.calibration.target import MAX_SQUARE_MM, MIN_SQUARE_MM, CalibrationTarget
from weldsight.errors import WeldsightError
from weldsight.io.frames import Frame
from weldsight.io.poses.key_columns import normalize_frame_name
from weldsight.io.poses.reader import PoseTable
from weldsight.sensor.rig import Rig

# The thresholds are empirical unless an origin is given.
MIN_VIEW_COUNT = 5
MIN_ROTATION_SPREAD_DEG = 3.0  # RMS angle by which every direction in the tool frame must vary.
MAX_RELATIVE_SCATTER = 0.008  # The scatter tolerance, as a fraction of the distance to the board.
MIN_SCATTER_TOLERANCE_MM = 2.0  # An uncalibrated robot's error, regardless of that distance.
NEGLIGIBLE_SCATTER_MM = 0.2  # Below it, the search for outliers stops.
MAX_MOUNT_SIGMA_RATIO = 3  # Of the sigma of the camera's position to the scatter tolerance.
MAX_SCALE_ERROR = 0.02  # Relative error of --square that is not reported.
MAX_REINTERPRETED_SCATTER_RATIO = 0.5  # Other poses must reduce the scatter to this fraction.
MAX_RESCALED_SCATTER_RATIO = 0.75  # The same for another square size.
# A pose's influence over the others' sigma. Recorded poses of an uncalibrated robot reach 1.7.
OUTLIER_SIGMAS = 5.0
MAX_DROPPED_FRACTION = 0.25
MIN_VIEWS_AFTER_DROPPING = 7
MAX_OUTLIER_COUNT = 12  # Each one costs a fit.
SWAP_CANDIDATE_COUNT = 5  # The views with the largest scatter are tested for exchanged rows.


@dataclass(frozen=True, eq=False)
class HandEyeCalibration:
    """The result of `calibrate_hand_eye`."""

    fit: HandEyeFit
    views: list[BoardView]  # including the dropped ones
    mount_sigma_mm: float  # the fit's, combined with the effect of the focal length's sigma


@dataclass(frozen=True, eq=False)
class _HandEyeProblem:
    """A subset of the views with their robot poses, and its fit."""

    board: CalibrationTarget
    indices: list[int]  # of the subset, among all views
    camera_from_board: Floats  # (len(indices), 4, 4)
    base_from_tool: Floats  # (all views, 4, 4)

    @property
    def distance_mm(self) -> float:
        """The median distance from the camera to the board."""
        return float(np.median(np.linalg.norm(self.camera_from_board[:, :3, 3], axis=1)))

    @property
    def tolerance_mm(self) -> float:
        """The maximum scatter of a valid fit."""
        return max(MIN_SCATTER_TOLERANCE_MM, MAX_RELATIVE_SCATTER * self.distance_mm)

    @cached_property
    def fit(self) -> HandEyeFit:
        return fit_hand_eye(self.base_from_tool[self.indices], self.camera_from_board, self.board)

    def compute_scatter_mm(self, base_from_tool: Floats) -> float:
        """Return the scatter with other robot poses."""
        return replace(self, base_from_tool=base_from_tool).fit.scatter_mm

    def compute_mirrored_scatter_mm(self) -> float:
        """Return the scatter for mirrored images, which reflect the camera and the board."""
        reflection = np.diag([-1.0, 1, 1, 1])
        mirrored = reflection @ self.camera_from_board @ reflection
        return replace(self, camera_from_board=mirrored).fit.scatter_mm

    def without_view(self, position: int) -> _HandEyeProblem:
        """Return a copy without the view `indices[position]`."""
        return replace(
            self,
            indices=self.indices[:position] + self.indices[position + 1 :],
            camera_from_board=np.delete(self.camera_from_board, position, axis=0),
        )


def calibrate_hand_eye(
    frames: Iterable[Frame], poses: PoseTable, board: CalibrationTarget, rig: Rig
) -> HandEyeCalibration:
    """Estimate `tool_from_camera` from images of a stationary board and one robot pose for each.

    Raises WeldsightError, with the likely cause, if the poses do not fit the images.
    """
    camera = rig.require_camera()
    views = detect_views(frames, board, rig)
    names = [view.name for view in views]
    ordered_poses = poses.reorder_for_frames(names)
    row_numbers = _find_row_numbers(poses, ordered_poses)
    validate_board_size(views, board)
    check_rig_camera(views, rig)
    camera_from_board = {
        view: locate_board(view, camera) for view in require_usable_views(views, MIN_VIEW_COUNT)
    }
    usable_views = require_usable_views(views, MIN_VIEW_COUNT)
    problem = _HandEyeProblem(
        board=usable_views[0].require_corners().board,
        indices=[views.index(view) for view in usable_views],
        camera_from_board=np.array([camera_from_board[view] for view in usable_views]),
        base_from_tool=ordered_poses.base_from_tool,
    )

    inliers, consensus = _find_inliers(problem)
    for index in set(problem.indices) - set(inliers.indices):
        row = f"row {row_numbers[index]} of {ordered_poses.path.name}"
        views[index].drop_reason = f"its pose, {row}, disagrees with the others"
    outliers = sorted(set(problem.indices) - set(consensus.indices), key=row_numbers.__getitem__)
    _validate_poses(inliers, ordered_poses, names, row_numbers, outliers)
    fit = inliers.fit
    if not fit.mount_sigma_mm < MAX_MOUNT_SIGMA_RATIO * inliers.tolerance_mm:
        raise WeldsightError(
            f"the views are too similar: they determine the camera's position on the tool only to "
            f"{fit.mount_sigma_mm:.0f} mm. Add views that tilt the tool about different axes."
        )

    for index, scatter_mm in zip(inliers.indices, fit.view_scatter_mm, strict=True):
        views[index].residual = scatter_mm
    focal_error_mm = camera.relative_focal_sigma * inliers.distance_mm
    return HandEyeCalibration(fit, views, float(np.hypot(fit.mount_sigma_mm, focal_error_mm)))


def _find_row_numbers(original: PoseTable, ordered: PoseTable) -> list[int]:
    """Return the position in the pose file, from 1, of each of the `ordered` poses."""
    if ordered is original:
        return list(range(1, len(original.rows) + 1))
    keys = [normalize_frame_name(name) for name in original.frame_names or ()]
    return [keys.index(normalize_frame_name(name)) + 1 for name in ordered.frame_names or ()]


def _find_inliers(problem: _HandEyeProblem) -> tuple[_HandEyeProblem, _HandEyeProblem]:
    """Remove outlier poses by backward elimination.

    Returns the subset without as many outliers as may be dropped, and the consistent majority,
    which may be smaller. Elimination continues past a view that is no outlier, as several wrong
    poses mask each other.
    """
    view_count = len(problem.indices)
    min_inlier_count = max(MIN_VIEWS_AFTER_DROPPING, (1 - MAX_DROPPED_FRACTION) * view_count)
    min_count = max(MIN_VIEW_COUNT, view_count // 2 + 1, view_count - MAX_OUTLIER_COUNT)
    inliers = consensus = remaining = problem
    while len(remaining.indices) > min_count and remaining.fit.scatter_mm > NEGLIGIBLE_SCATTER_MM:
        influences_mm = remaining.fit.view_influence_mm
        remaining = remaining.without_view(int(influences_mm.argmax()))
        is_outlier = influences_mm.max() > OUTLIER_SIGMAS * remaining.fit.pose_sigma_mm
        if is_outlier and remaining.fit.scatter_mm < remaining.tolerance_mm:
            consensus = remaining
            if len(remaining.indices) >= min_inlier_count:
                inliers = remaining
    return inliers, consensus


def _validate_poses(
    problem: _HandEyeProblem,
    poses: PoseTable,
    names: list[str],
    row_numbers: list[int],
    outliers: list[int],
) -> None:
    """Raise WeldsightError if the poses are degenerate or do not fit the images.

    `outliers` are the indices of the poses without which the others fit.
    """
    scatter_mm = problem.fit.scatter_mm
    is_within_tolerance = scatter_mm < problem.tolerance_mm
    # With small rotations a wrong convention can pass, but the right one still fits far better.
    max_scatter_mm = min(problem.tolerance_mm, MAX_REINTERPRETED_SCATTER_RATIO * scatter_mm)
    cause = diagnose_poses(
        poses, names, lambda candidate: problem.compute_scatter_mm(candidate) < max_scatter_mm
    )
    spread_deg = _compute_min_rotation_spread_deg(problem.base_from_tool[problem.indices])
    if spread_deg < MIN_ROTATION_SPREAD_DEG and (is_within_tolerance or not cause):
        raise WeldsightError(
            f"{poses.path}: the tool rotates about one axis only, or too little "
            f"({spread_deg:.1f} degrees about a second), so the camera's position along that axis "
            "is unknown. Add views that tilt it by 15 to 30 degrees about two different axes."
        )
    if not cause and problem.compute_mirrored_scatter_mm() < max_scatter_mm:
        cause = (
            "They fit if the images are mirrored. Turn off mirroring in the camera or its "
            "software (ReverseX, ReverseY), and repeat every step."
        )
    cause = cause or _diagnose_square_size(problem)
    if cause or not is_within_tolerance:
        cause = cause or _diagnose_wrong_rows(problem, names, row_numbers, outliers)
        raise WeldsightError(
            f"{poses.path}: the poses do not fit the images: the board scatters by "
            f"{scatter_mm:.1f} mm in the robot's base frame. {cause}"
        )


def _compute_min_rotation_spread_deg(base_from_tool: Floats) -> float:
    """Return the RMS angle by which the most constant direction in the tool frame varies."""
    rotations = base_from_tool[:, :3, :3]
    deviations = (rotations - rotations.mean(axis=0)).reshape(-1, 3)
    return float(np.degrees(np.linalg.svdvals(deviations)[-1] / len(rotations) ** 0.5))


def _diagnose_square_size(problem: _HandEyeProblem) -> str | None:
    """Return a message if another square size explains the scatter, else None."""
    board, camera_from_board = problem.board, problem.camera_from_board.copy()
    scale = estimate_board_scale(problem.base_from_tool[problem.indices], camera_from_board, board)
    square_mm = board.square_mm * scale
    if abs(scale - 1) < MAX_SCALE_ERROR or not MIN_SQUARE_MM < square_mm < MAX_SQUARE_MM:
        return None
    camera_from_board[:, :3, 3] *= scale
    scaled_board = replace(board, square_mm=square_mm, marker_mm=None)
    scaled = replace(problem, board=scaled_board, camera_from_board=camera_from_board)
    max_scatter_mm = min(scaled.tolerance_mm, MAX_RESCALED_SCATTER_RATIO * problem.fit.scatter_mm)
    if scaled.fit.scatter_mm > max_scatter_mm:
        return None
    return (
        f"They fit squares of {square_mm:.1f} mm, not {board.square_mm:g}. Check --square; if it "
        "was wrong in the earlier steps too, start again with `weldsight calibrate camera`."
    )


def _diagnose_wrong_rows(
    problem: _HandEyeProblem, names: list[str], row_numbers: list[int], outliers: list[int]
) -> str:
    """Return a message that names two exchanged rows, else the `outliers`, else general causes."""
    worst = np.argsort(-problem.fit.view_scatter_mm)[:SWAP_CANDIDATE_COUNT]
    for first, second in combinations(sorted(problem.indices[position] for position in worst), 2):
        swapped = problem.base_from_tool.copy()
        swapped[[first, second]] = swapped[[second, first]]
        if problem.compute_scatter_mm(swapped) < problem.tolerance_mm:
            return (
                f"Those of {names[first]} and {names[second]}, rows {row_numbers[first]} and "
                f"{row_numbers[second]}, are in the wrong order."
            )
    if outliers:
        rows = ", ".join(f"row {row_numbers[index]} ({names[index]})" for index in outliers)
        return f"They fit without {rows}. Correct those rows, or remove them with their images."
    return (
        "No other convention fits either. Check that they are in the images' order, that the "
        "board did not move, and that the tool's definition did not change."
    )
