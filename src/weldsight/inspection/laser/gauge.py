"""`BeadGauge`, which runs the whole pipeline from laser frames to a weld's dimensions."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.errors import WeldsightError
from weldsight.inspection.continuity import FrameLog, count_missing_frames
from weldsight.inspection.laser.duplicate_detection import is_same_exposure
from weldsight.inspection.laser.measurement import (
    ProfileMeasurement,
    WeldTypeChoice,
    check_weld_type,
    measure_profile,
)
from weldsight.inspection.laser.result import BeadScan
from weldsight.inspection.laser.scan_assembly import ScanRow, assemble_scan, resample_heights
from weldsight.inspection.laser.scan_distance import compute_scan_distances_mm
from weldsight.runtime.devices import Device
from weldsight.sensor.profile_plane import MetricProfilePlane, check_laser_tilt, is_stripe_vertical
from weldsight.sensor.rig import Rig, check_rig_type
from weldsight.stripe.finder import OrientationChoice, StripeFinder


class BeadGauge:
    """Measures one finished weld from successive laser frames.

    `joint` is "butt", "fillet" or "auto". The other options are those of `SeamTracker`.
    """

    def __init__(
        self,
        rig: Rig,
        joint: WeldTypeChoice = "auto",
        laser_tilt_deg: float = 0.0,
        orientation: OrientationChoice = "auto",
        roi: Sequence[int] | None = None,
        model: str | Path = "fast",
        device: Device = "cpu",
    ) -> None:
        check_weld_type(joint)
        check_rig_type(rig)
        check_laser_tilt(laser_tilt_deg)
        if orientation == "auto":
            orientation = "vertical" if is_stripe_vertical(rig) else "horizontal"
        self.rig = rig
        self.joint = joint
        self._laser_tilt_deg = laser_tilt_deg
        self._plane = MetricProfilePlane(rig, orientation == "vertical", laser_tilt_deg)
        self._finder = StripeFinder(orientation, roi, model, device)
        self._rows: list[ScanRow] = []
        self._frame_log = FrameLog()
        self._previous_points_mm: Floats = np.empty((0, 2))

    def add(self, frame: Image, name: str, base_from_tool: Floats | None = None) -> None:
        """Measure the next frame. Pass the tool's 4 x 4 pose with every frame, or with none."""
        if np.ndim(frame) >= 2:
            self.rig.check_frame_size(np.shape(frame)[1::-1])
        plane = self._plane
        points_px = self._finder.detect(frame).measure_raw_points_px()
        points_px = np.ascontiguousarray(points_px[:, ::-1] if plane.is_vertical else points_px)
        if plane.undistortion:
            undistorted_px = plane.undistortion.undistort_points(points_px)
        else:
            undistorted_px = points_px.T
        self.add_profile(plane.map_points_to_plane(undistorted_px), name, base_from_tool)

    def add_profile(
        self, points_mm: Floats, name: str, base_from_tool: Floats | None = None
    ) -> None:
        """Measure the next profile, given as (N, 2) points in the format of `measure_profile`."""
        base_from_camera = self._compute_camera_pose(name, base_from_tool)
        measurement = measure_profile(points_mm, self.joint)
        finite_points_mm = np.asarray(points_mm, float)[np.isfinite(points_mm).all(1)]
        is_repeated = self._frame_log.add(
            name,
            [finite_points_mm] if len(finite_points_mm) else [],
            base_from_camera,
            matches_previous=is_same_exposure(self._previous_points_mm, finite_points_mm),
        )
        self._previous_points_mm = finite_points_mm
        if is_repeated:
            measurement = ProfileMeasurement("unseen")
        center_mm, heights_mm = np.full(3, np.nan), None
        if measurement.center_mm is not None:
            center_mm = self._plane.triangulate(self._plane.map_to_image(measurement.center_mm))
        if measurement.toe_line is not None:
            heights_mm = resample_heights(points_mm, measurement.toe_line)
        self._rows.append(ScanRow(name, measurement, heights_mm, center_mm, base_from_camera))

    def result(self, step_mm: float | None = None) -> BeadScan:
        """Return the scan of all frames that were added.

        `step_mm` is the travel from one frame to the next, which is required only without poses.
        A frame number that is missing from the names also counts as a step.
        """
        rows, laser_plane = self._rows, self._plane.laser_plane
        if not rows:
            raise WeldsightError("the scan has no frames. Call add() before result().")
        has_poses = rows[0].base_from_camera is not None
        if has_poses:
            poses = np.array([row.base_from_camera for row in rows])
            points_mm = np.array([row.point_mm for row in rows])
            distances_mm = compute_scan_distances_mm(
                poses, points_mm, laser_plane, self._laser_tilt_deg
            )
        elif step_mm is not None and 0 < step_mm < math.inf:
            missing_counts = count_missing_frames(self._frame_log.names, is_periodic=True)
            distances_mm = (np.arange(len(rows)) + np.cumsum(missing_counts, dtype=float)) * step_mm
        else:
            raise WeldsightError(
                f"step_mm must be finite and > 0 for a scan without poses, got {step_mm!r}. "
                "Pass the robot's poses, or the travel between frames in millimeters."
            )
        # An error in the laser plane's distance scales everything that is measured in it.
        scale_sigma = (laser_plane.sigma_mm or 0) / abs(laser_plane.distance_mm)
        frame_gaps = self._frame_log.describe_gaps("laser frames", is_periodic=not has_poses)
        return assemble_scan(rows, distances_mm, scale_sigma, frame_gaps)

    def _compute_camera_pose(self, name: str, base_from_tool: Floats | None) -> Floats | None:
        if self._rows and (self._rows[0].base_from_camera is None) != (base_from_tool is None):
            raise WeldsightError(
                f"base_from_tool is {'missing' if base_from_tool is None else 'given'} for frame "
                f"{name!r}, unlike for the first frame. Pass a pose with every frame, or with none."
            )
        return None if base_from_tool is None else self.rig.compute_base_from_camera(base_from_tool)
