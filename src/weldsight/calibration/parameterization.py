"""Conversion from the flat parameter vectors of bundle adjustment to cameras and transforms."""

import numpy as np

from weldsight.array_types import Floats, Size
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import rotvec_to_transform

INTRINSICS_SIZE = 9  # fx, fy, cx, cy, k1, k2, p1, p2, k3
POSE_SIZE = 6  # a rotation vector and a translation


def unpack_stereo_parameters(parameters: Floats, size_px: Size) -> tuple[Camera, Camera, Floats]:
    """Return the left camera, the right camera and the (4, 4) `right_from_left`.

    `parameters` is (24,): the left intrinsics, the right intrinsics and the relative pose.
    """
    left, right, pose = np.split(parameters, [INTRINSICS_SIZE, 2 * INTRINSICS_SIZE])
    return build_camera(left, size_px), build_camera(right, size_px), unpack_poses(pose[None])[0]


def unpack_poses(poses: Floats) -> Floats:
    """Convert (N, 6) rotation vectors and translations to (N, 4, 4) transforms."""
    return np.array([rotvec_to_transform(pose[:3], pose[3:]) for pose in poses])


def build_camera(intrinsics: Floats, size_px: Size, **uncertainties: float) -> Camera:
    """Return the camera of the first nine `intrinsics`. `uncertainties` are further fields."""
    return Camera(
        width_px=size_px[0],
        height_px=size_px[1],
        matrix=build_camera_matrix(intrinsics).tolist(),
        distortion=tuple(intrinsics[4:INTRINSICS_SIZE].tolist()),
        **uncertainties,
    )


def build_camera_matrix(intrinsics: Floats) -> Floats:
    """Return the (3, 3) camera matrix of the first four `intrinsics`."""
    fx, fy, cx, cy = intrinsics[:4]
    return np.array([(fx, 0, cx), (0, fy, cy), (0, 0, 1)])
