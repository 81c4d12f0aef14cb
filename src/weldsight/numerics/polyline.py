"""Lengths, resampling, smoothing and normals of polylines."""

import cv2
import numpy as np

from weldsight.array_types import Floats


def compute_arc_lengths(polyline: Floats) -> Floats:
    """Return the (K,) cumulative distances along a (K, D) polyline, starting at 0."""
    steps = polyline[1:] - polyline[:-1]
    return np.concatenate([[0.0], np.sqrt((steps * steps).sum(1)).cumsum()])


def resample_polyline(polyline: Floats, spacing: float) -> Floats:
    """Return a (K, D) polyline with evenly spaced vertices, about `spacing` apart.

    The endpoints are preserved.
    """
    arc_lengths = compute_arc_lengths(polyline)
    segment_count = max(round(arc_lengths[-1] / spacing), 1)
    positions = np.arange(segment_count + 1) * (arc_lengths[-1] / segment_count)
    return np.column_stack([np.interp(positions, arc_lengths, axis) for axis in polyline.T])


def smooth_polyline(polyline: Floats, sigma: float) -> Floats:
    """Smooth a (K, D) polyline with a Gaussian of `sigma` vertices.

    It is padded by point reflection through its endpoints, so it does not shrink.
    """
    radius = min(int(3 * sigma) + 1, len(polyline) - 1)
    head = 2 * polyline[0] - polyline[radius:0:-1]
    tail = 2 * polyline[-1] - polyline[::-1][1:][:radius]
    kernel = cv2.getGaussianKernel(2 * radius + 1, sigma)
    return np.asarray(cv2.filter2D(np.vstack([head, polyline, tail]), -1, kernel)[radius:-radius])


def compute_normals(polyline: Floats) -> Floats:
    """Return the (K, 2) unit normals of a (K, 2) polyline."""
    padded = np.concatenate([polyline[:1], polyline, polyline[-1:]])
    tangents = padded[2:] - padded[:-2]
    return np.asarray(tangents[:, ::-1] * (-1, 1) / (np.hypot(*tangents.T)[:, None] + 1e-9))


def compute_diameter(points: Floats) -> float:
    """Return the maximum distance between any two of (K, D) points."""
    offsets = points - points[0]
    squared_norms = np.vecdot(offsets, offsets)
    return float((squared_norms[:, None] + squared_norms - 2 * offsets @ offsets.T).max() ** 0.5)
