"""Torch poses along the seam points of a scan, in the robot's base frame."""

from dataclasses import dataclass, fields
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from weldsight.array_types import Floats
from weldsight.geometry.transforms import build_transform, normalize_vectors
from weldsight.guidance.curve_smoothing import REVERSAL_COSINE, fit_curve
from weldsight.guidance.path_outliers import find_inliers
from weldsight.numerics.polynomial_regression import (
    compute_garrote_factor,
    compute_weighted_dot,
    iterate_orthonormal_polynomials,
)

MIN_PATH_LENGTH_MM = 2.0  # The minimum travel of the laser plane for a path. Empirical.
_MIN_NODE_SPACING_MM = 0.75  # About a stripe's width: closer frames measure the same surface.
_MIN_NODE_COUNT = 3  # A line through fewer nodes has no residuals.
_ROLL_WINDOW_MM = 50.0  # Shorter variations of the roll are smoothed out. Empirical.
_MIN_ROLL_SLOPE_SIGMAS = 3.0  # A less significant slope of the roll is noise.


@dataclass(frozen=True, eq=False)
class SeamSegment:
    """The N measurements from a seam's start to its end, in the base frame."""

    frame_names: NDArray[np.str_]  # (N,)
    points_mm: Floats  # (N, 3)
    normals: Floats  # (N, 3) out of the joint
    travel_mm: Floats  # (N,) of the laser plane along its normal
    random_sigmas_mm: Floats  # (N,) without the rig's errors, which neighboring frames share
    total_sigmas_mm: Floats  # (N,)

    def select(self, indices: NDArray[np.intp]) -> SeamSegment:
        """Return the measurements at `indices`."""
        return SeamSegment(*(getattr(self, field.name)[indices] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class TorchPath:
    """A torch pose for each of the N measurements of `segment`."""

    segment: SeamSegment  # without its outliers
    distances_mm: Floats  # (N,) arc lengths along the path
    base_from_torch: Floats  # (N, 4, 4): x along the seam, z into the joint
    residual_mm: float  # RMS distance of the measured points from the path


def compute_torch_path(segment: SeamSegment) -> TorchPath | None:
    """Return a smooth path through the inliers of `segment`, or None if they span too little."""
    starts = find_node_starts(segment.travel_mm, _MIN_NODE_SPACING_MM)
    if len(starts) < _MIN_NODE_COUNT:
        return None
    # A node is the median of its frames, so that a stationary robot adds no weight or direction.
    groups = [np.arange(*bounds) for bounds in pairwise([*starts, len(segment.frame_names)])]
    points_mm, normals, sigmas_mm = (
        np.array([np.median(values[group], axis=0) for group in groups])
        for values in (segment.points_mm, segment.normals, segment.random_sigmas_mm)
    )
    inliers = np.flatnonzero(find_inliers(points_mm, normals, sigmas_mm))
    if len(inliers) < _MIN_NODE_COUNT:
        return None
    segment = segment.select(np.concatenate([groups[index] for index in inliers]))
    if np.ptp(segment.travel_mm) < MIN_PATH_LENGTH_MM:
        return None
    curve = fit_curve(points_mm[inliers], normals[inliers], sigmas_mm[inliers])
    rotations = _compute_rotations(curve.points_mm, curve.tangents, normals[inliers])

    # Project each frame's point onto the tangent of its node.
    nodes = np.repeat(np.arange(len(inliers)), [len(groups[index]) for index in inliers])
    offsets_mm = np.vecdot(segment.points_mm - curve.points_mm[nodes], curve.tangents[nodes])
    offsets_mm = offsets_mm[np.lexsort((offsets_mm, nodes))]  # The path never runs backward.
    smoothed_mm = curve.points_mm[nodes] + offsets_mm[:, None] * curve.tangents[nodes]
    return TorchPath(
        segment=segment,
        distances_mm=_compute_arc_lengths_mm(smoothed_mm),
        base_from_torch=build_transform(rotations[nodes], smoothed_mm),
        residual_mm=float(np.sqrt(((segment.points_mm - smoothed_mm) ** 2).sum(axis=1).mean())),
    )


def find_node_starts(travel_mm: Floats, spacing_mm: float) -> list[int]:
    """Return index 0, and each index that is at least `spacing_mm` from the last one returned."""
    starts, values_mm = [0], travel_mm.tolist()
    for index, value_mm in enumerate(values_mm):
        if abs(value_mm - values_mm[starts[-1]]) >= spacing_mm:
            starts.append(index)
    return starts


def _compute_arc_lengths_mm(points_mm: Floats) -> Floats:
    """Return the (N,) distances along a polyline of (N, 3) points."""
    return np.asarray(np.r_[0, np.linalg.norm(np.diff(points_mm, axis=0), axis=1).cumsum()])


def _compute_rotations(points_mm: Floats, tangents: Floats, normals: Floats) -> Floats:
    """Return (N, 3, 3) torch rotations.

    The roll is smoothed in a rotation-minimizing frame, where a plane curve or corner leaves it
    constant.
    """
    references = [normalize_vectors(np.cross(tangents[0], np.cross(normals[0], tangents[0])))]
    for previous, tangent in pairwise(tangents):
        reference, cosine = references[-1], previous @ tangent
        if cosine > REVERSAL_COSINE:
            reference = reference - (reference @ tangent) / (1 + cosine) * (previous + tangent)
        references.append(normalize_vectors(reference - (reference @ tangent) * tangent))
    outward = np.array(references)
    lateral = np.cross(tangents, outward)
    roll_rad = np.unwrap(np.arctan2(np.vecdot(normals, lateral), np.vecdot(normals, outward)))
    roll_rad = _smooth_roll(_compute_arc_lengths_mm(points_mm), roll_rad)[:, None]
    inward = -np.cos(roll_rad) * outward - np.sin(roll_rad) * lateral
    return np.stack([tangents, np.cross(inward, tangents), inward], axis=2)


def _smooth_roll(distances_mm: Floats, roll_rad: Floats) -> Floats:
    """Smooth (N,) angles by local linear regression, keeping only significant slopes.

    Near an end, the window is shifted inward so that it keeps its length.
    """
    filtered_rad = np.asarray(median_filter(roll_rad, size=3, mode="mirror"))
    radius_mm = min(_ROLL_WINDOW_MM, distances_mm[-1]) / 2
    centers_mm = distances_mm.clip(radius_mm, distances_mm[-1] - radius_mm)
    # The margin keeps a node on a window's boundary inside it.
    starts, ends = distances_mm.searchsorted(
        [centers_mm - 1.01 * radius_mm, centers_mm + 1.01 * radius_mm]
    )
    nodes = np.flatnonzero(ends - starts >= _MIN_NODE_COUNT)
    if not len(nodes):
        return filtered_rad
    starts, counts = starts[nodes, None], (ends - starts)[nodes, None]
    offsets = np.arange(counts.max())
    indices = starts + np.minimum(offsets, counts - 1)
    variances = np.where(offsets < counts, 1.0, np.inf)  # Infinite where a window is padded.

    constant, linear = islice(iterate_orthonormal_polynomials(distances_mm[indices], variances), 2)
    intercepts = compute_weighted_dot(filtered_rad[indices], constant.values, variances)
    slopes = compute_weighted_dot(filtered_rad[indices], linear.values, variances)
    means_rad, trends_rad = intercepts * constant.values, slopes * linear.values
    residuals_rad = roll_rad[indices] - means_rad - trends_rad
    noise_variances = compute_weighted_dot(residuals_rad, residuals_rad, variances) / (counts - 2)
    shrinkage = compute_garrote_factor(
        slopes, noise_variances, _MIN_ROLL_SLOPE_SIGMAS, epsilon=1e-30
    )
    lines_rad = means_rad + shrinkage * trends_rad
    smoothed_rad = filtered_rad.copy()
    smoothed_rad[nodes] = lines_rad[np.arange(len(nodes)), nodes - starts[:, 0]]
    return smoothed_rad
