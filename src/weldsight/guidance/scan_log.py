"""Per-frame records of a scan, and the torch paths that are computed from them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.transforms import normalize_vectors, transform_points
from weldsight.guidance.part_extent import build_scan_profiles, find_part_runs, summarize_profile
from weldsight.guidance.torch_path import SeamSegment, TorchPath, compute_torch_path
from weldsight.seam.result import Seam
from weldsight.sensor.profile_plane import MetricProfilePlane, is_stripe_vertical
from weldsight.sensor.rig import Rig


@dataclass(frozen=True)
class ScanPaths:
    """The torch paths of a scan, and the tracked frames that belong to none of them."""

    paths: list[TorchPath]
    excluded_frames: dict[str, list[str]]  # Frame names by cause.
    excluded_points_mm: Floats  # (N, 3) seam points of those frames.


class _FrameRecord(NamedTuple):
    name: str
    centroid_mm: Floats
    axes: Floats  # (3, 3): rows along the laser plane's normal, lateral, and up
    surface_heights_mm: Floats
    stripe_width_px: float
    segment_number: int = 0  # From 1. This field and the rest are set for tracked frames only.
    point_mm: Floats = np.full(3, np.nan)
    normal: Floats = np.full(3, np.nan)
    random_sigma_mm: float = math.nan
    total_sigma_mm: float = math.nan


class ScanLog:
    """Accumulates a fixed-size record of each frame with a stripe, in the robot's base frame."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._plane = MetricProfilePlane(rig, is_stripe_vertical(rig))
        lateral, up = self._plane.rotate_to_camera(1), self._plane.rotate_to_camera(1j)
        self._camera_axes = np.array([normalize_vectors(np.cross(lateral, up)), lateral, up])
        self._records: list[_FrameRecord] = []
        self._segment_number = 0

    def add_frame(self, name: str, seam: Seam, base_from_tool: Floats) -> Floats:
        """Record a frame, and return its stripe as (N, 3) points in the base frame."""
        base_from_camera = base_from_tool @ self._rig.require_tool_from_camera()
        rays = self._rig.require_camera().unproject_points(seam.stripe.points_px)
        points_mm = self._plane.laser_plane.intersect_rays(rays)
        points_mm = transform_points(base_from_camera, points_mm[np.isfinite(points_mm[:, 0])])
        self._segment_number += seam.event == "start"
        if not len(points_mm):
            return points_mm
        rotation = base_from_camera[:3, :3]
        axes = self._camera_axes @ rotation.T
        centroid_mm, heights_mm = summarize_profile(points_mm, axes[2])
        record = _FrameRecord(
            name, centroid_mm, axes, heights_mm, float(np.median(seam.stripe.width_px))
        )
        if seam.status == "tracking":
            assert seam.point_mm is not None
            assert seam.base_point_mm is not None
            assert seam.base_sigma_mm is not None
            assert seam.normal is not None
            assert seam.sigma_mm is not None
            plane_sigma_mm = self._plane.compute_calibration_sigma_mm(seam.point_mm)
            record = record._replace(
                segment_number=self._segment_number,
                point_mm=seam.base_point_mm,
                normal=rotation @ seam.normal,
                random_sigma_mm=math.sqrt(max(seam.sigma_mm**2 - plane_sigma_mm**2, 0)),
                total_sigma_mm=seam.base_sigma_mm,
            )
        self._records.append(record)
        return points_mm

    def compute_paths(self) -> ScanPaths:
        """Return a torch path for each run of consecutive frames on the part."""
        if not self._records:
            return ScanPaths([], {}, np.empty((0, 3)))
        (
            names,
            centroids_mm,
            axes,
            heights_mm,
            widths_px,
            segment_numbers,
            points_mm,
            normals,
            *sigmas_mm,
        ) = map(np.array, zip(*self._records, strict=True))
        profiles = build_scan_profiles(
            centroids_mm, axes, heights_mm, widths_px, segment_numbers, points_mm
        )
        whole_scan = SeamSegment(names, points_mm, normals, profiles.travel_mm, *sigmas_mm)
        paths = []
        cause_by_frame = dict.fromkeys(names[segment_numbers > 0].tolist(), "off_part")
        for run in find_part_runs(profiles):
            path = compute_torch_path(whole_scan.select(run))
            cause_by_frame |= dict.fromkeys(names[run].tolist(), "outlier" if path else "too_short")
            if path:
                paths.append(path)
                for name in path.segment.frame_names.tolist():
                    del cause_by_frame[name]
        excluded_frames: dict[str, list[str]] = {}
        for name, cause in cause_by_frame.items():
            excluded_frames.setdefault(cause, []).append(name)
        return ScanPaths(paths, excluded_frames, points_mm[np.isin(names, list(cause_by_frame))])
