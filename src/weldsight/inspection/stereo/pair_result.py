"""The result of inspecting one stereo pair."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.defects.occlusion.compositing import dilate_occlusion
from weldsight.defects.optical_flow import FlowImage
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import transform_points
from weldsight.imaging.interpolation import sample_bilinear
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.image_quality import find_quality_issues
from weldsight.stereo.stereo_pair import StereoPair

_WARP_GRID_SIZE = (40, 30)  # Left pixels projected into the right frame; others are interpolated.
# The quadric that fills holes in the depth map. These values are empirical.
_MAX_FIT_SAMPLE_COUNT = 500
_FIT_ITERATION_COUNT = 3
_INLIER_QUANTILE = 0.85  # Of the residuals, in each iteration.
_MIN_DEPTH_RATIO = 0.8  # Of the nearest inlier.
_MAX_DEPTH_RATIO = 1.25  # Of the farthest inlier.


@dataclass(frozen=True, eq=False)
class StereoPairResult:
    """The findings and the surface of one pair. Pixels are those of the raw left frame.

    Attributes:
        name: Identifies the pair in findings and messages.
        findings: The verified detections.
        occluded: (H, W) pixels that were not inspected: behind the torch, or saturated.
        warnings: Reasons why a defect could be missed anywhere in the frame.
        mm_per_px: The median pixel size, or None if the views have no surface in common.
        base_from_camera: The left camera's 4 x 4 pose, or None without a robot pose.
        rgb: The left frame.
        stereo: Both frames and their coarse disparity map.
    """

    name: str
    findings: list[Finding]
    occluded: Mask
    warnings: list[str]
    mm_per_px: float | None
    base_from_camera: Floats | None
    rgb: Image = field(repr=False)
    stereo: StereoPair = field(repr=False)

    @property
    def camera(self) -> Camera:
        """The left camera."""
        return self.stereo.camera.rig.require_camera()

    @cached_property
    def flow_image(self) -> FlowImage:
        """The left frame, prepared for optical flow."""
        return FlowImage.from_image(self.rgb, self.occluded)

    @cached_property
    def dilated_occlusion(self) -> Mask:
        """`occluded` with a margin: the pixels that must not be copied into another frame."""
        return dilate_occlusion(self.occluded)

    @cached_property
    def quality_issues(self) -> Image:
        """A `QualityIssue` for each cell of a grid over the left frame, from either camera.

        Both count, because the left frame detects a defect and the right frame verifies it.
        """
        rig = self.stereo.camera.rig
        assert self.mm_per_px
        assert rig.right_camera
        left_issues = find_quality_issues(
            cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY), self.mm_per_px
        )
        right_issues = find_quality_issues(self.stereo.gray["right"], self.mm_per_px)
        grid_px = self.camera.compute_cell_centers_px(_WARP_GRID_SIZE)
        left_mm = self.sample_surface_mm(grid_px.reshape(-1, 2))
        right_mm = transform_points(np.array(rig.right_from_left), left_mm)
        right_px = rig.right_camera.project_points(right_mm).reshape(grid_px.shape)
        cells = (right_px + 0.5) / rig.right_camera.size_px * right_issues.shape[::-1] - 0.5
        cells = cv2.resize(cells.astype(np.float32), left_issues.shape[::-1])
        warped_issues = cv2.remap(right_issues, cells, None, cv2.INTER_NEAREST)
        return np.where(left_issues, left_issues, warped_issues)

    def sample_depths_mm(self, points_px: Floats) -> Floats:
        """Return the depths at (..., N, 2) pixels.

        Unmatched regions are extrapolated, which is accurate enough for maps but not for sizes.
        """
        cells = (points_px + 0.5) / self.stereo.cell_size_px - 0.5
        cells = np.reshape(cells, (-1, points_px.shape[-2], 2))
        depths_mm = sample_bilinear(self._filled_depths_mm, cells[..., 0], cells[..., 1])
        return depths_mm.reshape(points_px.shape[:-1])

    def sample_surface_mm(self, points_px: Floats) -> Floats:
        """Return the (N, 3) camera-frame points of (N, 2) pixels, at `sample_depths_mm`."""
        return self.camera.unproject_points(points_px) * self.sample_depths_mm(points_px)[:, None]

    @cached_property
    def _filled_depths_mm(self) -> Floats:
        """The coarse depth map with its holes filled by a quadric, which fits plates and pipes."""
        depths_mm = self.stereo.coarse_points_mm[..., 2]
        is_valid = np.isfinite(depths_mm)
        y, x = np.indices(is_valid.shape) / max(is_valid.shape)
        basis = np.dstack([np.ones_like(x), x, y, x * x, x * y, y * y])
        stride = np.count_nonzero(is_valid) // _MAX_FIT_SAMPLE_COUNT + 1
        design, samples_mm = basis[is_valid][::stride], depths_mm[is_valid][::stride]
        for _ in range(_FIT_ITERATION_COUNT):  # Trims false matches and unmasked torch pixels.
            coefficients = np.linalg.lstsq(design, samples_mm)[0]
            residuals_mm = np.abs(design @ coefficients - samples_mm)
            is_inlier = residuals_mm <= np.quantile(residuals_mm, _INLIER_QUANTILE)
            design, samples_mm = design[is_inlier], samples_mm[is_inlier]
        fitted_mm = (basis @ coefficients).clip(
            _MIN_DEPTH_RATIO * samples_mm.min(), _MAX_DEPTH_RATIO * samples_mm.max()
        )
        filled_mm = np.where(is_valid, depths_mm, fitted_mm).astype(np.float32)
        return np.asarray(cv2.medianBlur(filled_mm, 3))
