"""The views of a calibration: each image's corners, or the reason why it is dropped."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from weldsight.array_types import Floats, Size
from weldsight.calibration.corner_detection import BoardCorners, find_corners
from weldsight.calibration.image_loading import UnreadableFrame
from weldsight.calibration.target import CalibrationTarget
from weldsight.concurrency import map_parallel
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import rotvec_to_transform, transform_points
from weldsight.io.frames import Frame
from weldsight.sensor.rig import Rig

MIN_SIDE_PX = 32  # No smaller image can show a board.
MAX_PIXEL_COUNT = 64_000_000
# The thresholds below are empirical.
MIN_PARTIAL_BOARD_FRACTION = 0.4  # Of a chessboard's corners; enough to estimate its plane.
MIN_SIZE_FREQUENCY_RATIO = 0.4  # Of the most frequent size's count; a rarer size is spurious.
MIN_DETECTION_FRACTION = 0.25  # Of the views. Any texture yields a few false detections.
MIN_POSE_TOLERANCE_PX = 1.5  # On a view's median reprojection error with the rig's camera.
POSE_TOLERANCE_RATIO = 3  # That tolerance, as a multiple of the camera's `rms_px`.
OUTLIER_CORNER_RATIO = 3  # Of a corner's reprojection error to its view's median.
MIN_OUTLIER_CORNER_ERROR_PX = 0.1


@dataclass(eq=False)
class BoardView:
    """One image of the board. The checks of a calibration step update it in place."""

    name: str
    size_px: Size
    corners: BoardCorners | None
    drop_reason: str | None = None  # None while the view is in use
    residual: float | None = None  # RMS, in the unit of the calibration step
    is_unreadable: bool = False  # `drop_reason` then holds the error
    is_mirrored: bool = False  # its ChArUco markers decode only when it is flipped

    @property
    def is_dropped(self) -> bool:
        """Whether the view is excluded from the calibration."""
        return self.drop_reason is not None

    def require_corners(self) -> BoardCorners:
        """Return `corners`, which every view that `validate_board_size` retains has."""
        assert self.corners is not None
        return self.corners


def detect_views(
    frames: Iterable[Frame], board: CalibrationTarget, rig: Rig | None = None
) -> list[BoardView]:
    """Detect the board in `frames` in parallel, and drop the views of a mismatched size."""
    views = list(map_parallel(lambda frame: detect_view(frame, board, rig), frames))
    drop_mismatched_sizes(views, rig)
    return views


def detect_view(frame: Frame, board: CalibrationTarget, rig: Rig | None = None) -> BoardView:
    """Detect the board in `frame`. A frame of another size than the rig's is not searched."""
    height, width = frame.pixels.shape[:2]
    view = BoardView(frame.name, (width, height), corners=None)
    if width * height > MAX_PIXEL_COUNT:
        raise WeldsightError(
            f"{frame.source.path}: over {MAX_PIXEL_COUNT // 10**6} million pixels "
            f"({width} x {height}). Use the camera at a lower resolution."
        )
    if isinstance(frame, UnreadableFrame):
        view.drop_reason, view.is_unreadable = frame.error, True
    elif min(view.size_px) < MIN_SIDE_PX:
        view.drop_reason = f"a broken image of {width} x {height} px"
    elif rig is None or view.size_px == rig.require_camera().size_px:
        view.corners = find_corners(frame.pixels, board)
        if board.charuco and view.corners is None:
            view.is_mirrored = find_corners(frame.pixels[:, ::-1].copy(), board) is not None
    return view


def drop_mismatched_sizes(views: Sequence[BoardView], rig: Rig | None = None) -> None:
    """Drop the views whose size is not the rig's or, without a rig, the most frequent one.

    Raises WeldsightError unless they are a minority.
    """
    views = [view for view in views if not view.is_dropped]
    if not views:
        return
    size_counts = Counter(view.size_px for view in views)
    size_px = rig.require_camera().size_px if rig else max(size_counts, key=size_counts.__getitem__)
    mismatched = [view for view in views if view.size_px != size_px]
    if 2 * len(mismatched) >= len(views):
        actual = "{} is {} x {} px".format(mismatched[0].name, *mismatched[0].size_px)
        expected = "{} x {} px".format(*size_px)
        if rig:
            raise WeldsightError(
                f"{actual}, but {rig.name} was made for {expected}. Restore the camera's "
                "resolution, or calibrate at the new one."
            )
        name = next(view.name for view in views if view.size_px == size_px)
        raise WeldsightError(f"{actual}, but {name} is {expected}. Give images of one size.")
    for view in mismatched:
        view.corners = None
        view.drop_reason = "its size is {} x {} px, not {} x {}".format(*view.size_px, *size_px)


def validate_board_size(
    views: Sequence[BoardView], specified: CalibrationTarget, *, allow_partial: bool = False
) -> None:
    """Raise WeldsightError unless `views` show the `specified` board.

    Drops the views without a board and, unless `allow_partial`, those with only part of it.
    """
    views = [view for view in views if not view.is_dropped]
    if not views:
        return
    board_counts = Counter(view.corners.board for view in views if view.corners)
    mirrored_count = sum(view.is_mirrored for view in views)
    if mirrored_count > board_counts.total():
        raise WeldsightError(
            f"{mirrored_count} of {len(views)} images are mirrored: their markers decode only "
            "when flipped. Turn off mirroring in the camera or its software (ReverseX, ReverseY), "
            "check that the board was not printed mirrored, and take the images again."
        )
    detected = find_full_board(board_counts.elements()) if board_counts else specified
    if not board_counts or not detected.matches_size(specified):
        raise _build_board_error(specified, detected, board_counts, len(views))
    min_corner_count = MIN_PARTIAL_BOARD_FRACTION * detected.columns * detected.rows
    for view in views:
        if view.corners is None:
            view.drop_reason = "the image is mirrored" if view.is_mirrored else "no board found"
        elif view.corners.board != detected and (
            not allow_partial or len(view.corners.ids) < min_corner_count
        ):
            view.drop_reason = f"shows {view.corners.board} corners, not the whole {detected}"


def find_full_board(boards: Iterable[CalibrationTarget]) -> CalibrationTarget:
    """Return the largest of the frequent `boards`: a partly visible one is detected smaller."""
    counts = Counter(boards)
    min_count = MIN_SIZE_FREQUENCY_RATIO * max(counts.values())
    frequent = [board for board, count in counts.items() if count >= min_count]
    return max(frequent, key=lambda board: board.corner_count)


def _build_board_error(
    specified: CalibrationTarget,
    detected: CalibrationTarget,
    board_counts: Counter[CalibrationTarget],
    view_count: int,
) -> WeldsightError:
    detected_count = board_counts[detected]
    if detected_count < MIN_DETECTION_FRACTION * view_count:
        board_type = "ChArUco board" if specified.charuco else "chessboard"
        remedy = "--dictionary" if specified.charuco else "--charuco if it has markers"
        return WeldsightError(
            f"no {board_type} of {specified} inner corners in these {view_count} images. Check "
            f"--board (corners, not squares), {remedy}, and that the board is sharp, in view and "
            "not occluded by glare or a saturated laser line."
        )
    occlusion_hint = (
        "a saturated laser line, glare or the frame's edge occludes corners: lower the exposure or "
        "the laser's power, or add --off in the laser step."
    )
    is_smaller = detected.corner_count < specified.corner_count
    if is_smaller and 2 * detected_count <= board_counts.total():  # The views disagree on the size.
        sizes = ", ".join(map(str, board_counts))
        return WeldsightError(
            f"only parts of the {specified} board were found ({sizes:.60}), as {occlusion_hint}"
        )
    message = (
        f"the board size is wrong: {detected_count} of {view_count} images show {detected} inner "
        f"corners, not {specified}. Use --board {detected}; it counts corners, not squares."
    )
    if is_smaller:
        message += f" If {specified} is right, {occlusion_hint}"
    return WeldsightError(message)


def require_usable_views[View: BoardView](views: Sequence[View], min_count: int) -> list[View]:
    """Return the views that are not dropped. Raise WeldsightError if fewer than `min_count`."""
    usable = [view for view in views if not view.is_dropped]
    if len(usable) < min_count:
        reasons = Counter(view.drop_reason for view in views if view.is_dropped).most_common(3)
        details = "".join(f"; {count} dropped: {reason}" for reason, count in reasons)
        raise WeldsightError(
            f"too few views: {len(usable)} of {len(views)} can be used, and at least {min_count} "
            f"are needed{details}. Take more images, from different poses."
        )
    return usable


def locate_board(view: BoardView, camera: Camera) -> Floats:
    """Return the (4, 4) `camera_from_board`, and drop `view` if it does not fit `camera`."""
    camera_from_board, errors_px = estimate_board_pose(view.require_corners(), camera)
    tolerance_px = max(MIN_POSE_TOLERANCE_PX, POSE_TOLERANCE_RATIO * (camera.rms_px or 0))
    if not np.median(errors_px) < tolerance_px:
        view.drop_reason = "its corners do not fit the rig's camera"
    return camera_from_board


def estimate_board_pose(corners: BoardCorners, camera: Camera) -> tuple[Floats, Floats]:
    """Return the (4, 4) `camera_from_board` and each corner's (N,) reprojection error in pixels."""
    points_mm, points_px = corners.points_mm, corners.points_px
    is_inlier = np.ones(len(points_px), bool)
    for _ in range(2):  # The second pass omits corners that a laser line or highlight displaced.
        _, rotation, translation = cv2.solvePnP(
            points_mm[is_inlier], points_px[is_inlier], *camera.intrinsics
        )
        camera_from_board = rotvec_to_transform(
            np.asarray(rotation, float), np.asarray(translation, float)
        )
        projected_px = camera.project_points(transform_points(camera_from_board, points_mm))
        errors_px = np.hypot(*(projected_px - points_px).T)
        tolerance_px = OUTLIER_CORNER_RATIO * float(np.median(errors_px))
        is_inlier = errors_px <= max(tolerance_px, MIN_OUTLIER_CORNER_ERROR_PX)
    return camera_from_board, errors_px
