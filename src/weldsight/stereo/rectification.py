"""Stereo rectification, and conversion between disparities and 3D points."""

from typing import Literal

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Size
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.sensor.rig import Rig
from weldsight.stereo.remap import Remapper

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")
MAX_SIZE_RATIO = 3  # Of the rectified view's longer side to the frame's; empirical.
MAX_ROUND_TRIP_ERROR_PX = 0.5  # Beyond it, the lens model is not invertible at a pixel.


class StereoCamera:
    """Two calibrated cameras, rectified so that corresponding points lie in the same row.

    Each rectified view has its own principal point, so the disparity is about 0 where the optical
    axes cross. The disparity is left x minus right x. Along the rectified axis,
    depth = focal_px * baseline_mm / (disparity + disparity_offset_px).

    Attributes:
        size_px: The width and height of both rectified views.
        relative_scale_sigma: The relative sigma of a triangulated length; 0 if unknown.
        remappers: Each side's mapping from raw frames to its rectified view.
    """

    def __init__(self, rig: Rig) -> None:
        right, self._right_from_left = rig.require_right_camera()
        self.rig = rig
        self.relative_scale_sigma = rig.stereo_scale_share or 0.0
        self._cameras: dict[Side, Camera] = {"left": rig.require_camera(), "right": right}
        rotation = self._right_from_left[:3, :3]
        baseline_mm = -rotation.T @ self._right_from_left[:3, 3]
        self.baseline_mm = float(np.linalg.norm(baseline_mm))
        self.focal_px = self._cameras["left"].matrix[0][0]

        # The rectified x axis is the baseline, and z is nearest to the mean of the optical axes.
        x_axis = baseline_mm / self.baseline_mm
        y_axis = np.cross(rotation[2] + (0, 0, 1), x_axis)
        y_axis /= np.linalg.norm(y_axis)
        rectified_from_left = np.array([x_axis, y_axis, np.cross(x_axis, y_axis)])
        self._rectified_from = {
            "left": rectified_from_left,
            "right": rectified_from_left @ rotation.T,
        }

        rays = {side: _sample_field_of_view(self._cameras[side]) for side in SIDES}
        min_px, max_px = self._compute_bounds_px(rays)
        size_px = np.ceil((max_px - min_px).max(axis=0) - 1e-3) + 1
        max_side_px = MAX_SIZE_RATIO * max(self._cameras["left"].size_px)
        if not 1 < size_px.min() <= size_px.max() < max_side_px:
            raise WeldsightError(
                f"the optical axes in {rig.name} diverge too much for a stereo pair. Aim them at "
                "the same point, and run `weldsight calibrate stereo` again."
            )
        self.size_px: Size = (int(size_px[0]), int(size_px[1]))
        self._centers_px = dict(zip(SIDES, (size_px - 1 - min_px - max_px) / 2, strict=True))
        self.disparity_offset_px = float((self._centers_px["right"] - self._centers_px["left"])[0])
        self.remappers = {side: self._build_remapper(side, rays[side]) for side in SIDES}

    def check_frame_sizes(self, left: Image, right: Image) -> None:
        """Raise WeldsightError unless both raw frames have their calibrated size."""
        for side, image in zip(SIDES, (left, right), strict=True):
            camera, (height, width) = self._cameras[side], image.shape[:2]
            if (width, height) != camera.size_px:
                raise WeldsightError(
                    f"the {side} frame is {width} x {height} px, but {self.rig.name} was made for "
                    f"{camera.width_px} x {camera.height_px}. Restore the camera's resolution, or "
                    "calibrate at the new one."
                )

    def rectify_points(self, side: Side, points_px: Floats) -> Floats:
        """Map (N, 2) points from one side's raw frame to its rectified view."""
        rays = self._cameras[side].unproject_points(points_px) @ self._rectified_from[side].T
        return np.asarray(self.focal_px * rays[:, :2] / rays[:, 2:] + self._centers_px[side])

    def compute_points_mm(self, rectified_left_px: Floats, disparity_px: Floats) -> Floats:
        """Convert (..., 2) rectified left pixels and (...,) disparities to (..., 3) points.

        The points are in the unrectified left camera's frame, and NaN at or beyond infinity.
        """
        parallax_px = np.asarray(disparity_px, float) + self.disparity_offset_px
        depth_mm = self.focal_px * self.baseline_mm / np.where(parallax_px > 0, parallax_px, np.nan)
        normalized = (rectified_left_px - self._centers_px["left"]) / self.focal_px
        rotation = self._rectified_from["left"]
        return np.asarray((normalized @ rotation[:2] + rotation[2]) * depth_mm[..., None])

    def project_points(self, points_mm: Floats) -> tuple[Floats, Floats]:
        """Return rectified left pixels and disparities: the inverse of `compute_points_mm`."""
        rectified_mm = points_mm @ self._rectified_from["left"].T
        px_per_mm = self.focal_px / rectified_mm[..., 2]
        points_px = rectified_mm[..., :2] * px_per_mm[..., None] + self._centers_px["left"]
        return points_px, self.baseline_mm * px_per_mm - self.disparity_offset_px

    def compute_depth_sigma_mm[T: (float, Floats)](
        self, depth_mm: T, disparity_sigma_px: T | float
    ) -> T:
        """Return the sigma of the depth that `disparity_sigma_px` causes at `depth_mm`."""
        return depth_mm * depth_mm * disparity_sigma_px / (self.focal_px * self.baseline_mm)

    def triangulate_points(self, left_px: Floats, right_px: Floats) -> Floats:
        """Return (N, 3) points in the left camera's frame from (N, 2) pixels of the raw frames."""
        if not len(left_px):
            return np.empty((0, 3))
        left_rays = self._cameras["left"].unproject_points(left_px)
        right_rays = self._cameras["right"].unproject_points(right_px)
        homogeneous = cv2.triangulatePoints(
            np.eye(3, 4), self._right_from_left[:3], left_rays[:, :2].T, right_rays[:, :2].T
        )
        return np.asarray((homogeneous[:3] / homogeneous[3]).T)

    def _compute_bounds_px(self, rays: dict[Side, Floats]) -> tuple[Floats, Floats]:
        """Return the (sides, 2) minima and maxima of the views, relative to their principal points.

        The bounds in y are those of the rows that both cameras see.
        """
        rotated = [rays[side] @ self._rectified_from[side].T for side in SIDES]
        views_px = [self.focal_px * ray[:, :2] / np.maximum(ray[:, 2:], 1e-6) for ray in rotated]
        min_px = np.array([points.min(axis=0, initial=np.inf) for points in views_px])
        max_px = np.array([points.max(axis=0, initial=-np.inf) for points in views_px])
        min_px[:, 1], max_px[:, 1] = min_px[:, 1].max(), max_px[:, 1].min()
        return min_px, max_px

    def _build_remapper(self, side: Side, rays: Floats) -> Remapper:
        matrix = np.diag([self.focal_px, self.focal_px, 1])
        matrix[:2, 2] = self._centers_px[side]
        return Remapper(
            camera=self._cameras[side],
            rectified_from_camera=self._rectified_from[side],
            matrix=matrix,
            size_px=self.size_px,
            max_ray_radius=np.hypot(*rays.T[:2]).max(),
        )


def _sample_field_of_view(camera: Camera) -> Floats:
    """Return the (N, 3) rays of a grid over the frame, where the lens model is invertible."""
    fractions = np.indices((33, 33)).reshape(2, -1).T / 32
    points_px = fractions * np.subtract(camera.size_px, 1)
    rays = camera.unproject_points(points_px)
    errors_px = np.abs(camera.project_points(rays) - points_px).max(axis=1)
    return rays[errors_px < MAX_ROUND_TRIP_ERROR_PX]
