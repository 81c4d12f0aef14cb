"""Accumulation of registered pairs into an orthographic map of heights, color and coverage."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Mask, Size
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import build_transform, normalize_vectors, transform_points
from weldsight.inspection.stereo.image_quality import QualityIssue
from weldsight.inspection.stereo.pair_result import StereoPairResult
from weldsight.inspection.stereo.sequence_result import SurfaceMap

# Tuned values are empirical.
_SAMPLES_PER_DISPARITY_CELL = 2  # Per side.
_SAMPLES_PER_MOSAIC_CELL = 1.6  # Per side, so that a rotated or more distant view leaves no holes.
_MAX_ROTATION_DEG = 40  # Of the optical axis, from the first pair.
_MAX_TRANSLATION_CELLS = 600  # Of the camera, from the first pair.
_MAX_RADIUS_CELLS = 500  # From a frame's center. Farther points are background.
_MAX_HEIGHT_DIFFERENCE_MM = 5  # For a point to lie on the mapped surface.

# The channels of the accumulator. All but the first are sums over samples.
_VIEW_COUNT = 0  # Pairs with a visible sample that has no quality issue.
_VISIBLE = 1
_OCCLUDED = 2
_MATCHED = 3  # Visible, with a measured depth.
_MATCHED_HEIGHT_MM = 4
_FILLED_HEIGHT_MM = 5  # Of all samples, including those with an extrapolated depth.
_RGB = slice(6, 9)
_USABLE = 9  # Visible with `QualityIssue.NONE`. One channel for each other issue follows.
_CHANNEL_COUNT = _USABLE + len(QualityIssue)


class SurfaceMosaic:
    """A growing grid of per-cell sums. A pipe or a long weld needs several mosaics.

    Its x and y axes lie in the plane that fits the first pair, and z points away from the camera.
    """

    def __init__(self, first_pair: StereoPairResult, weld_from_camera: Floats) -> None:
        assert first_pair.mm_per_px
        points_mm = first_pair.sample_surface_mm(first_pair.camera.build_grid_px())
        center_mm = points_mm.mean(0)
        z_axis = np.linalg.svd(points_mm - center_mm, full_matrices=False)[2][2]
        z_axis *= np.sign(z_axis[2])
        y_axis = normalize_vectors(np.cross(z_axis, (1, 0, 0)))
        rotation = np.column_stack([np.cross(y_axis, z_axis), y_axis, z_axis])
        camera_from_mosaic = build_transform(rotation, center_mm)
        self._first_camera_from_weld = np.linalg.inv(weld_from_camera)
        self._mosaic_from_weld = np.linalg.inv(weld_from_camera @ camera_from_mosaic)
        disparity_cell_mm = first_pair.mm_per_px * first_pair.stereo.cell_size_px
        self.cell_mm = disparity_cell_mm / _SAMPLES_PER_DISPARITY_CELL * _SAMPLES_PER_MOSAIC_CELL
        self._origin = np.zeros(2, int)  # The column and row of `_sums[0, 0]`.
        self._sums = np.zeros((1, 1, _CHANNEL_COUNT), np.float32)
        self._latest_window = np.array([(0, 0), (1, 1)])  # Start and end cells of the last pair.

    def accepts_pose(self, weld_from_camera: Floats) -> bool:
        """Return whether a camera pose is close enough to the first one to share this mosaic."""
        motion = self._first_camera_from_weld @ weld_from_camera
        is_near = np.linalg.norm(motion[:3, 3]) < _MAX_TRANSLATION_CELLS * self.cell_mm
        return bool(is_near and motion[2, 2] > math.cos(math.radians(_MAX_ROTATION_DEG)))

    def add_pair(self, pair: StereoPairResult, weld_from_camera: Floats) -> None:
        """Accumulate the pair's surface, growing the grid as necessary."""
        has_depth = np.isfinite(pair.stereo.coarse_points_mm[..., 2])
        has_depth = has_depth.repeat(_SAMPLES_PER_DISPARITY_CELL, 0)
        has_depth = has_depth.repeat(_SAMPLES_PER_DISPARITY_CELL, 1)
        size = (has_depth.shape[1], has_depth.shape[0])
        samples_px, rays = _build_sample_grid(pair.camera, size)
        mosaic_from_camera = self._mosaic_from_weld @ weld_from_camera
        depths_mm = pair.sample_depths_mm(samples_px).ravel()
        points_mm = mosaic_from_camera[:3, :3] @ rays * depths_mm + mosaic_from_camera[:3, 3:]
        occlusion, rgb = (
            cv2.resize(image, size, interpolation=cv2.INTER_AREA).reshape(has_depth.size, -1)
            for image in (pair.occluded * np.uint8(255), pair.rgb)
        )
        is_visible, heights_mm = occlusion[:, 0] < 128, -points_mm[2]
        is_matched = has_depth.ravel() & is_visible

        cells = np.floor(points_mm[:2] / self.cell_mm).astype(int)
        center = cells[:, has_depth.size // 2 + size[0] // 2, None]
        cells = cells.clip(center - _MAX_RADIUS_CELLS, center + _MAX_RADIUS_CELLS)
        start, end = cells.min(1), cells.max(1) + 1
        width, height = end - start
        bins = (cells[1] - start[1]) * width + (cells[0] - start[0])
        channels: tuple[Image, ...] = (
            is_visible,
            ~is_visible,
            is_matched,
            is_matched * heights_mm,
            heights_mm,
            *(color * is_visible for color in rgb.T),
        )
        sums = np.array(
            [np.bincount(bins, channel, width * height) for channel in channels], np.float32
        )
        issues = cv2.resize(pair.quality_issues, size, interpolation=cv2.INTER_NEAREST_EXACT)
        issue_bins = bins * len(QualityIssue) + issues.ravel()
        flat_counts = np.bincount(issue_bins, is_visible, width * height * len(QualityIssue))
        issue_counts = flat_counts.reshape(height, width, -1)
        self._latest_window = np.array([start, end])
        window = self._allocate_window(start, end)
        window[..., _VIEW_COUNT] += issue_counts[..., QualityIssue.NONE] > 0
        window[..., _VISIBLE:_USABLE] += sums.T.reshape(height, width, -1)
        window[..., _USABLE:] += issue_counts

    def crop_to_latest_view(self, weld_points_mm: Floats) -> None:
        """Shrink the grid to the bounding box of the latest pair and of (N, 3) points."""
        xy_mm = transform_points(self._mosaic_from_weld, weld_points_mm)[:, :2]
        cells = np.floor(xy_mm / self.cell_mm).astype(int)
        corners = np.vstack([self._latest_window, cells - 1, cells + 2]) - self._origin
        (left, top), (right, bottom) = np.maximum(corners.min(0), 0), corners.max(0)
        self._sums = self._sums[top:bottom, left:right]  # Copied when the grid next grows.
        self._origin += (left, top)

    def covers_any(self, weld_points_mm: Floats) -> bool:
        """Return whether any of (N, 3) points lies on the mapped surface."""
        return bool(self._sample_sums(weld_points_mm).any())

    def count_views(self, weld_points_mm: Floats) -> NDArray[np.int64]:
        """Return how many pairs had a usable view of each of (N, 3) points."""
        return self._sample_sums(weld_points_mm)[:, _VIEW_COUNT].astype(int)

    def find_occluded_points(self, weld_points_mm: Floats) -> Mask:
        """Return whether each of (N, 3) points was occluded in any pair."""
        return self._sample_sums(weld_points_mm)[:, _OCCLUDED] > 0

    def build_map(self, others: Sequence[SurfaceMosaic], finding_points_mm: Floats) -> SurfaceMap:
        """Return the surface map. Cells without a usable view take their coverage from `others`.

        `finding_points_mm` is (N, 3) in the weld frame, with NaN for a finding without a position.
        """
        is_in_view = self._sums[..., _VISIBLE] + self._sums[..., _OCCLUDED] > 0
        is_uninspected = is_in_view & (self._sums[..., _USABLE] == 0)
        rows, columns = np.nonzero(is_uninspected)
        sums = self._sums.copy()
        if len(rows) and others:
            xy_mm = (np.column_stack([columns, rows]) + self._origin + 0.5) * self.cell_mm
            points_mm = np.column_stack([xy_mm, -_compute_heights_mm(self._sums[is_uninspected])])
            weld_points_mm = transform_points(np.linalg.inv(self._mosaic_from_weld), points_mm)
            sums[is_uninspected] += sum(other._sample_sums(weld_points_mm) for other in others)
        is_visible = sums[..., _VISIBLE] > 0
        issues = np.where(sums[..., _USABLE] > 0, 0, sums[..., _USABLE:].argmax(2))
        with np.errstate(invalid="ignore"):
            heights_mm = self._sums[..., _MATCHED_HEIGHT_MM] / self._sums[..., _MATCHED]
        rgb = sums[..., _RGB] / np.maximum(sums[..., _VISIBLE, None], 1)

        indices = np.flatnonzero(self._sample_sums(finding_points_mm).any(1)).tolist()
        finding_xy_mm = transform_points(self._mosaic_from_weld, finding_points_mm)[:, :2]
        cells = finding_xy_mm / self.cell_mm - self._origin - 0.5
        return SurfaceMap(
            cell_mm=self.cell_mm,
            heights_mm=heights_mm,
            visible=is_visible,
            occluded=is_in_view & ~is_visible,
            rgb=rgb.astype(np.uint8),
            finding_cells={i: (float(cells[i, 0]), float(cells[i, 1])) for i in indices},
            quality_issues=issues.astype(np.uint8),
        )

    def _allocate_window(self, start: NDArray[np.int64], end: NDArray[np.int64]) -> Floats:
        """Return a view of the sums from cell `start` to `end`, padding the grid to include it."""
        before = np.maximum(self._origin - start, 0)
        after = np.maximum(end - self._origin - self._sums.shape[1::-1], 0)
        if before.any() or after.any():
            self._sums = np.pad(self._sums, [*np.column_stack([before, after])[::-1], (0, 0)])
            self._origin -= before
        (left, top), (right, bottom) = start - self._origin, end - self._origin
        return self._sums[top:bottom, left:right]

    def _sample_sums(self, weld_points_mm: Floats) -> Floats:
        """Return the sums at (N, 3) points: 0 for NaN or off the surface, as on a pipe's back."""
        points_mm = transform_points(self._mosaic_from_weld, weld_points_mm)
        cells = points_mm[:, :2] / self.cell_mm - self._origin
        is_inside = ((cells >= 0) & (cells < self._sums.shape[1::-1])).all(1)
        columns, rows = np.where(is_inside[:, None], cells, 0).astype(int).T
        sums = self._sums[rows, columns]
        is_inside &= np.abs(_compute_heights_mm(sums) + points_mm[:, 2]) < _MAX_HEIGHT_DIFFERENCE_MM
        return np.asarray(sums * is_inside[:, None])


def _compute_heights_mm(sums: Floats) -> Floats:
    """Return the mean measured height of each of (N, C) cells, or else the extrapolated one."""
    filled_mm = sums[:, _FILLED_HEIGHT_MM] / np.maximum(sums[:, _VISIBLE] + sums[:, _OCCLUDED], 1)
    counts = sums[:, _MATCHED]
    return np.where(counts > 0, sums[:, _MATCHED_HEIGHT_MM] / np.maximum(counts, 1), filled_mm)


@lru_cache(2)
def _build_sample_grid(camera: Camera, size: Size) -> tuple[Floats, Floats]:
    """Return (h, w, 2) evenly spaced pixels, and their (3, h * w) rays."""
    samples_px = camera.compute_cell_centers_px(size)
    return samples_px, camera.unproject_points(samples_px.reshape(-1, 2)).T.copy()
