"""A log-linear model that locates a line's endpoints on a curve that extends beyond them."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats
from weldsight.inspection.stereo.measurement.ridge_filter import SLOPE_COUNT, RidgeResponse
from weldsight.numerics.statistics import compute_median

# Fitted to simulated welds by benchmarks/line_ends.py. The three rows weight the cumulative sums
# of the features, their steps at the endpoint, and the endpoint's position.
ENDPOINT_WEIGHTS = {
    "crack": (
        *(-0.52, 0.33, 0.04, 0.18, 0.08, 0.31, -0.08, -0.65),
        *(1.14, 3.36, -0.15, 0.12, -1.74, -1.33, -2.37),
        *(-0.77, 5.33),
    ),
    "lack_of_fusion": (
        *(-1.42, -0.22, 0.14, 1.13, 1.26, -0.73, -0.29, -0.14),
        *(4.45, 3.81, 1.65, 0.65, 4.99, -2.74, 2.94),
        *(-0.18, 3.48),
    ),
}
_PROFILE_OFFSETS_PX = np.arange(-6, 7)
_STEP_WINDOW_ROWS = 3  # A step is the difference between the means of two such windows.


class LineEndpoint(NamedTuple):
    """The posterior of one endpoint, in rows outward from the line's center."""

    row: int  # The median.
    sigma_rows: float
    continuation_probability: float  # That the line continues beyond the curve.


def compute_endpoint_features(
    response: RidgeResponse,
    curve: NDArray[np.int64],
    seed_rows: slice,
    box_distances: Floats,
    angle_sines: Floats,
) -> tuple[Floats, Floats]:
    """Compute the features of each candidate endpoint.

    The weights depend on the constants here: refit `ENDPOINT_WEIGHTS` after any change.

    Args:
        response: The ridge response around the curve.
        curve: (K, 3) indices into the response.
        seed_rows: The rows that are known to be on the line. They define its appearance.
        box_distances: (K,) distances outside the detector's box, as fractions of its side.
        angle_sines: (K,) sines of the curve's angle to the seed.

    Returns:
        A (rows, 17) array for each half of the curve, ordered outward from the seed's center.
    """
    slopes, rows, columns = indices = tuple(curve.T)
    intensity, strengths = response.intensity, response.strength[indices]
    depths = cv2.blur(intensity, (31, 11))[rows, columns] - intensity[rows, columns]
    seed_depth = max(compute_median(depths[seed_rows]), 3)
    profile_columns = (columns[:, None] + _PROFILE_OFFSETS_PX).clip(0, intensity.shape[1] - 1)
    profiles = intensity[rows[:, None], profile_columns]
    profiles -= profiles.mean(1, keepdims=True)
    template = profiles[seed_rows].sum(0)
    profile_norms = np.sqrt((profiles * profiles).sum(1)) + 3
    features = np.column_stack(
        [
            np.ones(len(curve)),
            np.log(response.saliency[indices] + 0.5),
            np.log(strengths / (compute_median(strengths[seed_rows]) + 1e-6) + 0.1).clip(max=0.3),
            (depths / seed_depth).clip(-0.5, 1.2),
            profiles @ template / (profile_norms * (np.sqrt(template @ template) + 1e-6)),
            abs(slopes - SLOPE_COUNT // 2) / (SLOPE_COUNT // 2),
            abs(response.offsets_px[columns]) / 10,
            angle_sines,
        ]
    )
    box_penalties = np.log1p((12 * box_distances) ** 2)
    center = (seed_rows.start + seed_rows.stop) // 2
    backward, forward = slice(center, None, -1), slice(center, None)
    return (
        _accumulate_features(features[backward], box_penalties[backward]),
        _accumulate_features(features[forward], box_penalties[forward]),
    )


def estimate_endpoint(features: Floats, line_type: str) -> LineEndpoint:
    """Estimate the endpoint from one half of the result of `compute_endpoint_features`."""
    logits = features @ ENDPOINT_WEIGHTS[line_type]
    cdf = np.exp(logits - logits.max()).cumsum()
    cdf /= cdf[-1]
    lower, median, upper = cdf.searchsorted((0.025, 0.5, 0.975)).tolist()
    return LineEndpoint(
        row=median,
        sigma_rows=max(median - lower, upper - median) / 2,
        continuation_probability=1 - cdf[max(len(cdf) - 4, 0)],
    )


def _accumulate_features(features: Floats, box_penalties: Floats) -> Floats:
    """Return each row's cumulative features, their steps there, and its position features."""
    row_count, window = len(features), _STEP_WINDOW_ROWS
    padded_sums = features[np.arange(-window, row_count + window).clip(0, row_count - 1)].cumsum(0)
    sums = padded_sums[window:-window]
    steps = (2 * sums - padded_sums[: -2 * window] - padded_sums[2 * window :]) / window
    is_last_row = np.arange(row_count) == row_count - 1
    return np.column_stack([sums, steps[:, 1:], box_penalties, is_last_row])
