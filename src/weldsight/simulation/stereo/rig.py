"""A simulated close-range stereo head, and its pose above a weld."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import build_transform, normalize_vectors, rotvec_to_transform
from weldsight.sensor.rig import Rig
from weldsight.simulation.stereo.surfaces import HeightMapSurface

_DEFAULT_DISTANCE_MM = 150.0
_RIGHT_MOUNTING_ERROR_RAD = np.array([0.002, 0.001, -0.004])  # A rotation vector.
_RAY_GRID_STEP_PX = 4  # Distortion is smooth, so rays are computed on a grid and interpolated.


def stereo_rig(
    size: Size = (1280, 720),
    *,
    distance_mm: float = _DEFAULT_DISTANCE_MM,
    baseline_mm: float | None = None,
    parallel: bool = False,
    mm_per_px: float = 0.06,
) -> Rig:
    """Return the exact calibration of two slightly different cameras with lens distortion.

    The cameras converge at `distance_mm`, unless they are `parallel`. If `baseline_mm` is None, it
    is 40 mm for converging cameras and 12 mm for parallel ones.
    """
    if baseline_mm is None:
        baseline_mm = 12.0 if parallel else 40.0
    max_baseline_mm = 0.75 * size[0] * mm_per_px if parallel else distance_mm
    if not 0 < baseline_mm <= max_baseline_mm:
        raise ValueError(f"baseline_mm must be > 0 and <= {max_baseline_mm:g}, got {baseline_mm}")
    focal_px = distance_mm / mm_per_px
    toe_in_rad = 0.0 if parallel else math.atan(baseline_mm / 2 / distance_mm)
    left_from_head, right_from_head = (
        rotvec_to_transform(np.array([0, side * toe_in_rad, 0]) + error_rad, np.zeros(3))
        @ build_transform(np.eye(3), np.array([-side * baseline_mm / 2, 0, 0]))
        for side, error_rad in ((-1, 0.0), (1, _RIGHT_MOUNTING_ERROR_RAD))
    )
    left_camera = _build_camera(
        size, focal_px, center_offset_px=(4.3, -2.6), distortion=(-0.12, 0.09, 4e-4, -3e-4, 0)
    )
    right_camera = _build_camera(
        size,
        focal_px * 1.006,
        center_offset_px=(-5.1, 3.4),
        distortion=(-0.1, 0.06, -2e-4, 5e-4, 0),
    )
    tool_from_camera = rotvec_to_transform(np.array([0.05, -0.1, 1.5]), np.array([60.0, -20, -130]))
    return Rig().with_parts(
        camera=left_camera,
        right_camera=right_camera,
        right_from_left=(right_from_head @ np.linalg.inv(left_from_head)).tolist(),
        tool_from_camera=tool_from_camera.tolist(),
        working_distance_mm=distance_mm,
    )


def get_cameras(rig: Rig) -> list[tuple[Camera, Floats]]:
    """Return (camera, camera_from_left) for the left and the right camera."""
    if rig.right_camera is None or rig.right_from_left is None:
        raise ValueError("rig must have right_camera and right_from_left. Use stereo_rig().")
    return [(rig.require_camera(), np.eye(4)), (rig.right_camera, np.array(rig.right_from_left))]


def get_working_distance_mm(rig: Rig) -> float:
    """Return the working distance stored in `rig`, or the default if it has none."""
    return float(getattr(rig, "working_distance_mm", _DEFAULT_DISTANCE_MM))


def compute_field_width_mm(rig: Rig) -> float:
    """Return the width of the left camera's field of view at the working distance."""
    camera = rig.require_camera()
    return camera.width_px * get_working_distance_mm(rig) / camera.matrix[0][0]


def sample_head_pose(
    rng: Generator,
    surface: HeightMapSurface,
    rig: Rig,
    along_mm: float = 0,
    roll_deg: float | None = None,
) -> Floats:
    """Return a (4, 4) camera_from_weld that views the bead at `along_mm`, with random errors.

    At a `roll_deg` of 0, the bead is parallel to the image rows. If it is None, it is random.
    """
    _, (_, right_from_left) = get_cameras(rig)
    left_from_right = np.linalg.inv(right_from_left)
    x_axis = normalize_vectors(left_from_right[:3, 3])
    optical_axis_sum = left_from_right[:3, 2] + (0, 0, 1)
    y_axis = normalize_vectors(np.cross(optical_axis_sum, x_axis))
    axes = np.column_stack([x_axis, y_axis, np.cross(x_axis, y_axis)])
    camera_from_head = build_transform(axes, left_from_right[:3, 3] / 2)

    azimuth_rad, tilt_rad = rng.uniform(0, math.tau), math.radians(rng.uniform(0, 12))
    distance_mm = get_working_distance_mm(rig) * rng.uniform(0.9, 1.1)
    tilt = rotvec_to_transform(
        tilt_rad * np.array([math.cos(azimuth_rad), math.sin(azimuth_rad), 0]),
        np.array([*rng.uniform(-1.5, 1.5, 2), distance_mm]),
    )
    roll_rad = math.radians(rng.uniform(-15, 15) if roll_deg is None else roll_deg)
    roll = rotvec_to_transform(np.array([0, 0, roll_rad]), np.zeros(3))
    flip_z = np.diag([1.0, -1, -1, 1])  # The head's z points into the metal.
    local_from_weld = np.linalg.inv(surface.compute_weld_from_local(along_mm))
    return np.asarray(camera_from_head @ tilt @ roll @ flip_z @ local_from_weld)


@lru_cache(maxsize=4)
def compute_pixel_rays(camera: Camera) -> Floats:
    """Return (H, W, 2) float32: x and y of each pixel's ray at z = 1."""
    step = _RAY_GRID_STEP_PX
    x, y = ((np.arange(-1, side // step + 2) + 0.5) * step - 0.5 for side in camera.size_px)
    grid_px = np.dstack(np.meshgrid(x, y))
    grid_rays = camera.unproject_points(grid_px.reshape(-1, 2))[:, :2].reshape(grid_px.shape)
    rays = cv2.resize(grid_rays, None, fx=step, fy=step)
    return np.array(rays[step : step + camera.height_px, step : step + camera.width_px], np.float32)


def _build_camera(
    size: Size,
    focal_px: float,
    center_offset_px: tuple[float, float],
    distortion: tuple[float, ...],
) -> Camera:
    center_x, center_y = np.subtract(size, 1) / 2 + center_offset_px
    matrix = ((focal_px, 0, center_x), (0, focal_px, center_y), (0, 0, 1))
    return Camera(width_px=size[0], height_px=size[1], matrix=matrix, distortion=distortion)
