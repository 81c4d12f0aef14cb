"""Board detection in stereo pairs, and rejection of pairs whose images do not correspond."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from weldsight.calibration.camera import (
    MIN_VIEW_COUNT,
    drop_duplicate_views,
    translate_solver_errors,
)
from weldsight.calibration.camera_solver import estimate_initial_camera
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.calibration.observations import (
    BoardView,
    detect_view,
    drop_mismatched_sizes,
    require_usable_views,
    validate_board_size,
)
from weldsight.calibration.target import CalibrationTarget
from weldsight.concurrency import map_parallel
from weldsight.errors import WeldsightError
from weldsight.geometry.transforms import transform_points
from weldsight.io.frames import Frame

# All thresholds are empirical.
SAME_IMAGE_TOLERANCE_PX = 0.3  # Left and right corners closer than this come from one image.
# Tolerance on the error of left corners transferred to the right image, as a fraction of the
# frame's width. Each camera alone locates the board far more accurately.
RELATIVE_TRANSFER_TOLERANCE = 0.01
MAX_MEDIAN_TRANSFER_RATIO = 3  # Of the median error to that tolerance; above it, all is rejected.
OUTLIER_TRANSFER_RATIO = 4  # Of one pair's error to the median error.


@dataclass(eq=False)
class StereoBoardView(BoardView):
    """A left view with its right view. `drop_reason` and `residual` apply to the pair."""

    right: BoardView = field(kw_only=True)


def detect_stereo_views(
    frames: Iterable[tuple[Frame, Frame]], board: CalibrationTarget
) -> list[StereoBoardView]:
    """Detect the board in (left, right) `frames`, and mark the unusable pairs as dropped."""
    detections = map_parallel(lambda pair: [detect_view(frame, board) for frame in pair], frames)
    pairs = [StereoBoardView(**vars(left), right=right) for left, right in detections]
    views = [*pairs, *(pair.right for pair in pairs)]
    drop_mismatched_sizes(views)
    validate_board_size(views, board)
    for pair in pairs:
        if pair.is_dropped or pair.right.is_dropped:
            side, dropped = ("left", pair) if pair.is_dropped else ("right", pair.right)
            suffix = "" if dropped.is_unreadable else f" in the {side} view"
            pair.is_unreadable = dropped.is_unreadable
            pair.drop_reason = f"{dropped.drop_reason}{suffix}"
            continue
        left, right = pair.require_corners(), pair.right.require_corners()
        if left.coincides_with(right, SAME_IMAGE_TOLERANCE_PX):
            pair.drop_reason = "the same image is on both sides"
        else:
            pair.right.corners = align_corner_ids(right, left)
    drop_duplicate_views(pairs)
    _drop_unsynchronized_pairs(require_usable_views(pairs, MIN_VIEW_COUNT))
    return pairs


def align_corner_ids(corners: BoardCorners, reference: BoardCorners) -> BoardCorners:
    """Renumber the corners of a rotationally symmetric chessboard to agree with `reference`."""
    board = corners.board
    if board.charuco or (board.columns + board.rows) % 2:
        return corners
    grid = np.arange(board.corner_count).reshape(board.rows, board.columns)
    candidates = [
        replace(corners, ids=np.rot90(grid, quarter_turns).ravel()[corners.ids])
        for quarter_turns in range(0, 4, 1 if board.columns == board.rows else 2)
    ]
    # The cross-covariance of board and image coordinates gives the board's axes in the image.
    reference_axes, *candidate_axes = (
        np.cov(view.points_mm[:, :2].T, view.points_px.T)[:2, 2:]
        for view in (reference, *candidates)
    )
    return candidates[np.argmax(np.sum(candidate_axes * reference_axes, axis=(1, 2)))]


def _drop_unsynchronized_pairs(pairs: Sequence[StereoBoardView]) -> None:
    """Drop the pairs that disagree with the least-median estimate of `right_from_left`."""
    size_px, board = pairs[0].size_px, pairs[0].require_corners().board
    with translate_solver_errors():
        _, left_from_board = estimate_initial_camera(
            [pair.require_corners() for pair in pairs], size_px
        )
        right_camera, right_from_board = estimate_initial_camera(
            [pair.right.require_corners() for pair in pairs], size_px
        )
    outer_corners_mm = board.compute_corners_mm()[[0, board.columns - 1, -1]]
    left_mm = transform_points(left_from_board, outer_corners_mm).reshape(-1, 3)
    right_mm = transform_points(right_from_board, outer_corners_mm).reshape(-1, 3)
    right_px = right_camera.project_points(right_mm)
    # Each pair gives one hypothesis for right_from_left, which is scored on all pairs.
    hypotheses = right_from_board @ np.linalg.inv(left_from_board)
    residuals_px = np.array(
        [
            right_camera.project_points(transform_points(right_from_left, left_mm)) - right_px
            for right_from_left in hypotheses
        ]
    )
    norms_px = np.linalg.norm(residuals_px.reshape(len(hypotheses), len(pairs), -1), axis=2)
    errors_px = norms_px[np.median(norms_px, axis=1).argmin()] / len(outer_corners_mm) ** 0.5
    median_px, tolerance_px = np.median(errors_px), RELATIVE_TRANSFER_TOLERANCE * size_px[0]
    if median_px > MAX_MEDIAN_TRANSFER_RATIO * tolerance_px:
        raise WeldsightError(
            "the left and right images do not correspond: the board is not in the same pose in "
            "both. Check that they are in the same order, that each pair was taken "
            "simultaneously, and that the cameras are fixed to each other, in the same orientation "
            "and not mirrored."
        )
    is_outlier = errors_px > max(tolerance_px, OUTLIER_TRANSFER_RATIO * median_px)
    for index in np.flatnonzero(is_outlier).tolist():
        pairs[index].drop_reason = "its two views were not taken simultaneously"
