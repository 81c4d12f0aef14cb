"""Rigid registration of two stereo pairs from the surface that they have in common."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.defects.optical_flow import FlowMatches, iter_flow_matches
from weldsight.geometry.transforms import build_transform, transform_points
from weldsight.inspection.stereo.pair_result import StereoPairResult

# Tuned values are empirical.
_MAX_REPROJECTION_ERROR_CELLS = 0.5  # In cells of the coarse disparity map.
_MIN_INLIER_COUNT = 10
_MAX_RESIDUAL_TO_MEDIAN_RATIO = 2.5
_MIN_PREDICTED_OVERLAP = 0.25  # Of each side of the frame, to search only the predicted overlap.
_MIN_POSE_OVERLAP = 0.05  # Of the frame, to accept the motion from the robot's poses.
_MAX_RELATIVE_DEPTH_ERROR = 0.05  # For a point to count toward that overlap.


@dataclass(frozen=True, eq=False)
class RegisteredPair:
    """A pair with its pose in the weld frame: the first left camera of its sequence segment."""

    pair: StereoPairResult
    weld_from_camera: Floats  # (4, 4)
    index: int  # In the sequence.


def register_pairs(
    earlier: StereoPairResult, later: StereoPairResult, predicted: Floats | None = None
) -> Floats | None:
    """Return the 4 x 4 transform from the earlier camera frame to the later one.

    Returns None if the pairs do not overlap. A `predicted` transform, such as the previous one,
    only speeds up the search. Image matches take precedence over robot poses, which lag behind
    the frames and miss a positioner's rotation.
    """
    predicted_matches = () if predicted is None else _match_overlap(earlier, later, predicted)
    full_matches = iter_flow_matches(earlier.flow_image, later.flow_image)
    for matches in chain(predicted_matches, full_matches):
        if (later_from_earlier := _estimate_motion(earlier, later, matches)) is not None:
            return later_from_earlier
    return _compute_motion_from_poses(earlier, later)


def _compute_motion_from_poses(earlier: StereoPairResult, later: StereoPairResult) -> Floats | None:
    """Return the motion between the robot's poses, if the surfaces overlap under it."""
    if earlier.base_from_camera is None or later.base_from_camera is None:
        return None
    later_from_earlier = np.linalg.inv(later.base_from_camera) @ earlier.base_from_camera
    earlier_mm = earlier.sample_surface_mm(earlier.camera.build_grid_px())
    points_mm = transform_points(later_from_earlier, earlier_mm)
    points_px = later.camera.project_points(points_mm)
    is_in_frame = ((points_px >= 0) & (points_px < later.camera.size_px)).all(1)
    depth_errors = np.abs(points_mm[:, 2] / later.sample_depths_mm(points_px) - 1)
    overlap = (is_in_frame & (depth_errors < _MAX_RELATIVE_DEPTH_ERROR)).mean()
    return later_from_earlier if overlap >= _MIN_POSE_OVERLAP else None


def _match_overlap(
    earlier: StereoPairResult, later: StereoPairResult, predicted: Floats
) -> Iterator[FlowMatches]:
    """Yield matches within the predicted overlap. Optical flow is slow on points outside it."""
    center_px = np.array([earlier.camera.size_px]) / 2
    center_mm = transform_points(predicted, earlier.sample_surface_mm(center_px))
    scale, size = earlier.flow_image.scale, np.array(earlier.flow_image.detail.shape[::-1])
    shift = np.rint(scale * (later.camera.project_points(center_mm) - center_px)[0])
    if not (abs(shift) < (1 - _MIN_PREDICTED_OVERLAP) * size).all():
        return
    origins = np.maximum([-shift, shift], 0).astype(int)
    width, height = size - origins.sum(0)
    crops = []
    for image, (x, y) in zip((earlier.flow_image, later.flow_image), origins, strict=True):
        window = np.s_[y : y + height, x : x + width]
        detail, valid_mask = image.detail[window].copy(), image.valid_mask[window].copy()
        crops.append(replace(image, detail=detail, valid_mask=valid_mask))
    for starts_px, ends_px, min_inlier_count in islice(iter_flow_matches(*crops), 1):
        yield FlowMatches(
            starts_px + origins[0] / scale, ends_px + origins[1] / scale, min_inlier_count
        )


def _estimate_motion(
    earlier: StereoPairResult, later: StereoPairResult, matches: FlowMatches
) -> Floats | None:
    """Select inliers by PnP RANSAC, and fit a rigid transform to their 3D positions."""
    source_mm = earlier.stereo.sample_points_mm(matches.starts_px)
    target_mm = later.stereo.sample_points_mm(matches.ends_px)
    is_valid = np.isfinite(source_mm + target_mm).all(1)
    # Halved, because a strip of the left frame has no depth.
    min_inlier_count = max(matches.min_inlier_count / 2, _MIN_INLIER_COUNT)
    if is_valid.sum() < min_inlier_count:
        return None
    source_mm, target_mm = source_mm[is_valid], target_mm[is_valid]
    is_solved, _, _, inliers = cv2.solvePnPRansac(
        source_mm,
        matches.ends_px[is_valid].astype(float),
        *later.camera.intrinsics,
        reprojectionError=_MAX_REPROJECTION_ERROR_CELLS * later.stereo.cell_size_px,
    )
    if not is_solved or len(inliers) < min_inlier_count:
        return None
    # With a narrow field of view, PnP confuses rotation with translation. Both depths resolve it.
    indices = inliers.ravel().astype(int)
    source_mm, target_mm = source_mm[indices], target_mm[indices]
    if (transform := fit_rigid_transform(source_mm, target_mm)) is None:
        return None
    residuals_mm = np.linalg.norm(transform_points(transform, source_mm) - target_mm, axis=1)
    is_inlier = residuals_mm <= _MAX_RESIDUAL_TO_MEDIAN_RATIO * np.median(residuals_mm)
    return fit_rigid_transform(source_mm[is_inlier], target_mm[is_inlier])


def fit_rigid_transform(source_mm: Floats, target_mm: Floats) -> Floats | None:
    """Return the least-squares 4 x 4 transform from (N, 3) source to target points.

    Returns None if the points are collinear, as they then leave the rotation undetermined.
    """
    # SciPy takes 0.3 s to import, and a single pair needs no registration.
    from scipy.spatial.transform import Rotation

    source_center_mm, target_center_mm = source_mm.mean(0), target_mm.mean(0)
    source_mm, target_mm = source_mm - source_center_mm, target_mm - target_center_mm
    if np.linalg.matrix_rank(target_mm.T @ source_mm) < 2:
        return None
    rotation = Rotation.align_vectors(target_mm, source_mm)[0].as_matrix()
    return build_transform(rotation, target_center_mm - rotation @ source_center_mm)
