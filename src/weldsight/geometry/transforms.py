"""Rigid transforms as 4 x 4 arrays, with translations in millimeters."""

import math

import cv2
import numpy as np

from weldsight.array_types import Floats

ORTHONORMALITY_TOLERANCE = 3e-3  # Allows a rotation matrix that is rounded to three decimals.


def build_transform(rotation: Floats, translation_mm: Floats) -> Floats:
    """Return (..., 4, 4) transforms from (..., 3, 3) rotations and (..., 3) translations."""
    transform = np.zeros((*rotation.shape[:-2], 4, 4))
    transform[..., :3, :3], transform[..., :3, 3] = rotation, translation_mm
    transform[..., 3, 3] = 1
    return transform


def rotvec_to_transform(rotation_rad: Floats, translation_mm: Floats) -> Floats:
    """Return the (4, 4) transform of a rotation vector and a translation, as OpenCV gives them."""
    rotation = np.asarray(cv2.Rodrigues(rotation_rad)[0], float)
    return build_transform(rotation, translation_mm.ravel())


def transform_points(a_from_b: Floats, points_mm: Floats) -> Floats:
    """Apply (..., 4, 4) transforms to (..., N, 3) points, or one transform to one (3,) point."""
    translation_mm = a_from_b[:3, 3] if a_from_b.ndim == 2 else a_from_b[..., None, :3, 3]
    return np.asarray(points_mm @ a_from_b[..., :3, :3].mT + translation_mm)


def is_rigid(transform: Floats) -> bool:
    """Return whether `transform` is a (4, 4) proper rotation with a finite translation."""
    if transform.shape != (4, 4):
        return False
    # Live tracking checks each pose, and Python floats are ten times faster than NumPy here.
    (a, b, c, x), (d, e, f, y), (g, h, i, z), last_row = transform.tolist()
    norm_errors = (a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, g * g + h * h + i * i - 1)
    dot_products = (a * d + b * e + c * f, a * g + b * h + c * i, d * g + e * h + f * i)
    determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    return (
        all(abs(error) < ORTHONORMALITY_TOLERANCE for error in (*norm_errors, *dot_products))
        and determinant > 0
        and math.isfinite(x + y + z)
        and last_row == [0, 0, 0, 1]
    )


def compute_nearest_rotation(matrix: Floats) -> Floats:
    """Return the proper rotation that is nearest to a (3, 3) matrix in the Frobenius norm."""
    u, _, vt = np.linalg.svd(matrix)
    return np.asarray(u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt)


def compute_rotation_angle_deg(rotations: Floats) -> Floats:
    """Return the (...,) angles of (..., 3, 3) rotations, from 0 to 180 degrees."""
    return np.asarray(np.degrees(np.arccos(np.clip((np.linalg.trace(rotations) - 1) / 2, -1, 1))))


def normalize_vectors(vectors: Floats) -> Floats:
    """Scale the vectors along the last axis to unit length."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
