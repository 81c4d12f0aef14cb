"""Polyline geometry for painting and annotating linear defects."""

import math

import cv2
import numpy as np

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.layers import add_annotation, is_inside_image

_TANGENT_RADIUS = 3  # In points. A wide difference keeps a jagged path's normals stable.


def make_unit_vector(angle_rad: float) -> Floats:
    """Return (cos, sin) of `angle_rad`."""
    return np.array([math.cos(angle_rad), math.sin(angle_rad)])


def make_taper(count: int, exponent: float) -> Floats:
    """Return (count,) weights that are 0 at both ends and 1 in the middle.

    A smaller `exponent` gives blunter ends.
    """
    return np.asarray((1 - np.linspace(-1, 1, count) ** 2) ** exponent)


def compute_left_normals(path_px: Floats) -> Floats:
    """Return the (K, 2) unit normals (dy, -dx) of a (K, 2) path."""
    indices = np.arange(len(path_px))
    following = path_px[np.minimum(indices + _TANGENT_RADIUS, indices[-1])]
    preceding = path_px[np.maximum(indices - _TANGENT_RADIUS, 0)]
    tangents = following - preceding
    return np.asarray(tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-6))


def build_ribbon(path_px: Floats, left_px: Floats | float, right_px: Floats | float) -> Floats:
    """Return the (2 K, 2) polygon that extends `left_px` and `right_px` from a (K, 2) path."""
    normals = compute_left_normals(path_px).T
    left_edge_px = path_px + (normals * left_px).T
    right_edge_px = path_px - (normals * right_px).T
    return np.vstack([left_edge_px, right_edge_px[::-1]])


def annotate_path(image: AnnotatedImage, label: str, path_px: Floats, radius_px: float) -> None:
    """Annotate the part of a dense path that is inside `image`, with a margin of `radius_px`."""
    visible_px = path_px[is_inside_image(image, path_px)]
    if len(visible_px) < 4:
        return
    # Subsample the path, because the offset curve of a jagged path intersects itself.
    count = max(4, int(2.5 * len(visible_px) / radius_px))
    visible_px = visible_px[np.linspace(0, len(visible_px) - 1, count).astype(int)]
    ribbon_px = build_ribbon(visible_px, radius_px, radius_px)
    outward_tangents = compute_left_normals(visible_px)[[0, -1], ::-1] * [[1, -1], [-1, 1]]
    start_cap_px, end_cap_px = visible_px[[0, -1]] + 0.6 * radius_px * outward_tangents
    outline_px = np.vstack([start_cap_px, ribbon_px[:count], end_cap_px, ribbon_px[count:]])
    simplified_px = cv2.approxPolyDP(outline_px.astype(np.float32), 1.5, closed=True)
    add_annotation(image, label, np.asarray(simplified_px[:, 0], np.float32))
