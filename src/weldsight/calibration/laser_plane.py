"""Laser plane calibration from the laser line on a board in several poses."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from weldsight.array_types import Floats
from weldsight.calibration.camera_check import check_rig_camera
from weldsight.calibration.laser_line import detect_laser_line
from weldsight.calibration.observations import (
    BoardView,
    detect_view,
    drop_mismatched_sizes,
    estimate_board_pose,
    locate_board,
    require_usable_views,
    validate_board_size,
)
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.target import CalibrationTarget
from weldsight.concurrency import map_parallel
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.geometry.plane import LaserPlane, fit_plane
from weldsight.geometry.transforms import normalize_vectors
from weldsight.io.frames import Frame
from weldsight.sensor.rig import Rig

MIN_VIEW_COUNT = 3  # Two lines determine a plane, and the third checks it.
# The thresholds below are empirical.
MAX_RMS_PX = 2.0  # The plane's residual, in pixels at the boards' distance.
MIN_LINE_SPREAD_PX = 3.0  # RMS distance of all lines in the image from their common line.
MIN_TRIANGULATION_ANGLE_DEG = 1.5
MAX_BOARD_SHIFT_PX = 1  # Between the two images of a pair; beyond it, the board has moved.
MIN_INLIER_FRACTION = 0.7  # Of the lines. More outliers mean that the inputs are mixed up.
OUTLIER_SIGMAS = 4  # A line's RMS distance from the other lines' plane, over their own.
MIN_LATERAL_ERROR_PX = 0.1  # Lower bound on the reported accuracy along the line.
SEGMENTS_PER_LINE = 5  # Noise is averaged over these to estimate the systematic error.
_NO_LINE_REASON = "no laser line on the board"


@dataclass(frozen=True, eq=False)
class LaserCalibration:
    """The result of `calibrate_laser`."""

    plane: LaserPlane
    views: list[BoardView]  # including the dropped ones
    lines_mm: list[Floats]  # (N, 3) in the camera frame, for each view that was used
    triangulation_deg: float  # the median angle between the plane and the camera's rays
    lateral_accuracy_mm: float  # the expected RMS error along the line
    depth_accuracy_mm: float  # the expected RMS error along the rays
    ignored_off_views: list[BoardView]  # invalid images of --off; their partners were used alone

    @property
    def bow_mm(self) -> float:
        """The RMS of the quadratic residual that all lines share, due to the laser's optics."""
        positions_mm, residuals_mm = self.compute_residuals_mm(np.concatenate(self.lines_mm))
        parabola = np.polynomial.Polynomial.fit(positions_mm, residuals_mm, 2)
        return compute_rms(parabola(positions_mm))

    def compute_residuals_mm(self, points_mm: Floats) -> tuple[Floats, Floats]:
        """Return (N, 3) points' positions along the line, and signed distances from the plane."""
        normal = np.array(self.plane.normal)
        direction = normalize_vectors(np.cross(normal, (0, 0, 1)))
        return points_mm @ direction, points_mm @ normal - self.plane.distance_mm


def calibrate_laser(
    on_frames: Iterable[Frame],
    off_frames: Iterable[Frame] | None,
    board: CalibrationTarget,
    rig: Rig,
) -> LaserCalibration:
    """Estimate the laser plane. Raise WeldsightError if the images do not determine it.

    `on_frames` show the laser line on the board. `off_frames`, unless None, show the same poses
    with the laser off.
    """
    camera = rig.require_camera()
    frame_pairs = _pair_frames(on_frames, off_frames)
    measurements = list(map_parallel(lambda pair: _measure_line(*pair, board, rig), frame_pairs))
    views = [view for view, _, _ in measurements]
    off_views = [off_view for _, off_view, _ in measurements if off_view]
    line_by_view = {view: line_mm for view, _, line_mm in measurements}
    drop_mismatched_sizes(views, rig)
    drop_mismatched_sizes(off_views, rig)
    validate_board_size(views, board, allow_partial=True)
    check_rig_camera(views, rig)
    _drop_unusable_views(line_by_view, camera)

    line_by_view = {
        view: line_by_view[view] for view in require_usable_views(views, MIN_VIEW_COUNT)
    }
    _check_line_spread(list(line_by_view.values()), camera)
    depths_mm = np.concatenate([line_mm[:, 2] for line_mm in line_by_view.values()])
    mm_per_px = float(np.median(depths_mm)) / camera.matrix[0][0]
    _drop_outlier_lines(line_by_view, min_distance_mm=mm_per_px)
    lines_mm = [line_mm for view, line_mm in line_by_view.items() if not view.is_dropped]
    _check_line_spread(lines_mm, camera)

    points_mm = np.concatenate(lines_mm)
    normal, distance_mm = fit_plane(points_mm)
    for view, line_mm in line_by_view.items():
        view.residual = compute_rms(line_mm @ normal - distance_mm)
    rms_mm = compute_rms(points_mm @ normal - distance_mm)
    if rms_mm > MAX_RMS_PX * mm_per_px:
        raise WeldsightError(
            f"the lines lie on no plane: {rms_mm:.2f} mm RMS. Check that the laser was not moved, "
            "that its line falls on the board, and that the images of --on and --off are in pairs."
        )
    triangulation_sine = float(np.median(np.abs(normalize_vectors(points_mm) @ normal)))
    triangulation_deg = float(np.degrees(np.arcsin(triangulation_sine)))
    if triangulation_deg < MIN_TRIANGULATION_ANGLE_DEG:
        raise WeldsightError(
            f"the camera looks along the laser plane, at {triangulation_deg:.1f} degrees, so it "
            "cannot measure depth. Mount them at 15 to 45 degrees to each other."
        )
    sigma_mm = _estimate_systematic_error_mm(lines_mm, normal, distance_mm)
    return LaserCalibration(
        plane=LaserPlane(
            normal=normal.tolist(), distance_mm=distance_mm, rms_mm=rms_mm, sigma_mm=sigma_mm
        ),
        views=views,
        lines_mm=lines_mm,
        triangulation_deg=triangulation_deg,
        lateral_accuracy_mm=mm_per_px * max(camera.rms_px or 0, MIN_LATERAL_ERROR_PX),
        depth_accuracy_mm=sigma_mm / triangulation_sine,
        ignored_off_views=[view for view in off_views if view.is_dropped],
    )


def _pair_frames(
    on_frames: Iterable[Frame], off_frames: Iterable[Frame] | None
) -> Iterator[tuple[Frame, Frame | None]]:
    if off_frames is None:
        yield from ((on_frame, None) for on_frame in on_frames)
        return
    for on_frame, off_frame in zip_longest(on_frames, off_frames):
        if on_frame is None or off_frame is None:
            raise WeldsightError(
                f"--on and --off hold different numbers of images: {(on_frame or off_frame).name} "
                "has no partner. Give both for each pose, or omit --off."
            )
        yield on_frame, off_frame


def _measure_line(
    on_frame: Frame, off_frame: Frame | None, board: CalibrationTarget, rig: Rig
) -> tuple[BoardView, BoardView | None, Floats]:
    """Return the views of both frames, and the line's (N, 3) points; N is 0 without a line."""
    camera, no_line = rig.require_camera(), np.empty((0, 3))
    view = detect_view(on_frame, board, rig)
    off_view = None if off_frame is None else detect_view(off_frame, board, rig)
    if view.size_px != camera.size_px:
        return view, off_view, no_line
    if off_view is None or off_view.size_px != camera.size_px:
        off_frame = None
    elif off_view.corners:
        if view.corners and not view.corners.coincides_with(off_view.corners, MAX_BOARD_SHIFT_PX):
            off_frame = None  # The board moved between the two images.
        else:
            view.corners = off_view.corners
    if view.corners is None:
        return view, off_view, no_line

    camera_from_board, _ = estimate_board_pose(view.corners, camera)
    off_image = off_frame.pixels if off_frame else None
    points_px = detect_laser_line(
        on_frame.pixels, off_image, view.corners, camera, camera_from_board
    )
    if points_px is None:
        return view, off_view, no_line
    board_normal, rays = camera_from_board[:3, 2], camera.unproject_points(points_px)
    depths_mm = board_normal @ camera_from_board[:3, 3] / (rays @ board_normal)
    return view, off_view, rays * depths_mm[:, None]


def _drop_unusable_views(line_by_view: dict[BoardView, Floats], camera: Camera) -> None:
    """Drop the views that do not fit `camera` or have no line. Raise if too few have a line."""
    for view, line_mm in line_by_view.items():
        if view.is_dropped:
            continue
        locate_board(view, camera)
        if not view.is_dropped and not len(line_mm):
            view.drop_reason = _NO_LINE_REASON
    missing_count = sum(view.drop_reason == _NO_LINE_REASON for view in line_by_view)
    if missing_count > max(0, len(line_by_view) - MIN_VIEW_COUNT):
        raise WeldsightError(
            f"too few images show the laser line on the board: {missing_count} of "
            f"{len(line_by_view)} have none. Check that --on has the laser on and that its line "
            "crosses the squares; dim the room if it is faint."
        )


def _drop_outlier_lines(line_by_view: dict[BoardView, Floats], min_distance_mm: float) -> None:
    """Drop lines that are far from the plane of the others, by leave-one-out fits."""
    min_count = max(MIN_VIEW_COUNT, MIN_INLIER_FRACTION * len(line_by_view))
    # A line's (4, 4) moments in homogeneous coordinates are sufficient for a plane fit.
    homogeneous = {view: np.c_[line, np.ones(len(line))] for view, line in line_by_view.items()}
    moments = {view: points.T @ points for view, points in homogeneous.items()}
    while len(moments) > min_count:
        own_moments = list(moments.values())
        other_moments = np.sum(own_moments, axis=0) - own_moments
        other_moments /= other_moments[:, 3:, 3:]
        centroids_mm = other_moments[:, 3:, :3]
        covariances = other_moments[:, :3, :3] - centroids_mm.mT @ centroids_mm
        variances_mm2, axes = np.linalg.eigh(covariances)
        index = int(variances_mm2[:, 0].argmin())  # the line without which the others fit best
        view = list(moments)[index]
        distance_mm = compute_rms((line_by_view[view] - centroids_mm[index]) @ axes[index, :, 0])
        sigma_mm = abs(variances_mm2[index, 0]) ** 0.5
        if distance_mm < max(OUTLIER_SIGMAS * sigma_mm, min_distance_mm):
            return
        view.drop_reason = f"its line lies {distance_mm:.2f} mm off the others' plane"
        del moments[view]


def _check_line_spread(lines_mm: list[Floats], camera: Camera) -> None:
    """Raise WeldsightError if the lines coincide in the image, which determines no plane."""
    points_mm = np.concatenate(lines_mm)
    undistorted_px = points_mm[:, :2] / points_mm[:, 2:] * camera.matrix[0][0]
    if np.linalg.eigvalsh(np.cov(undistorted_px.T))[0] < MIN_LINE_SPREAD_PX**2:
        raise WeldsightError(
            "the views are too similar: the laser line has the same position in all of them. "
            "Move the board nearer and farther, over the whole working range."
        )


def _estimate_systematic_error_mm(
    lines_mm: list[Floats], normal: Floats, distance_mm: float
) -> float:
    """Return the RMS residual after averaging along the lines: their bow and the board's warp."""
    means_mm = [
        segment_mm.mean()
        for line_mm in lines_mm
        for segment_mm in np.array_split(line_mm @ normal - distance_mm, SEGMENTS_PER_LINE)
    ]
    return compute_rms(np.array(means_mm)) * math.sqrt(len(lines_mm) / (len(lines_mm) - 2))
