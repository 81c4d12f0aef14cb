"""One dimension of a laser scan as a smoothed series along the weld, with detection limits."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Mask
from weldsight.inspection.acceptance.finding_evaluation import GUARD_BAND_SIGMAS
from weldsight.inspection.laser.result import BeadScan, Dimension

Span = tuple[float, float]  # Start and end along the scan.

# Tuned values are empirical.
MAX_PROFILE_SPACING_MM = 2.0  # A short imperfection could lie between profiles farther apart.
_SMOOTHING_RADIUS_MM = 1.0  # Of the moving average.
_DETECTION_LIMIT_SIGMAS = 3
_DISTANCE_TOLERANCE_MM = 1e-3  # For rounding errors in distances that equal a threshold.


@dataclass(frozen=True, eq=False)
class ScanSeries:
    """The K profiles in which a dimension was measured. Arrays are (K,), except `breaks`.

    Attributes:
        rows: Each profile's row in the scan.
        distances_mm: Along the weld.
        raw_mm: The measured sizes.
        sizes_mm: The smoothed sizes.
        sigmas_mm: Their uncertainties, inflated for taking the maximum over K profiles.
        detection_limits_mm: A size up to this value is indistinguishable from 0.
        is_lower_bound: The bottom was in shadow, so the true size may be larger.
        breaks: (K - 1,) whether an unmeasured interval follows the profile.
    """

    rows: NDArray[np.intp]
    distances_mm: Floats
    raw_mm: Floats
    sizes_mm: Floats
    sigmas_mm: Floats
    detection_limits_mm: Floats
    is_lower_bound: Mask
    breaks: Mask

    @property
    def is_detected(self) -> Mask:
        """Whether both sizes exceed the detection limit. The smoothed one rises beside a notch."""
        return np.minimum(self.sizes_mm, self.raw_mm) > self.detection_limits_mm

    def compute_spans_mm(self, firsts: NDArray[np.intp], lasts: NDArray[np.intp]) -> Floats:
        """Return the (R, 2) spans of runs of profiles. Each extends halfway to its neighbors."""
        half_steps_mm = np.minimum(np.diff(self.distances_mm), MAX_PROFILE_SPACING_MM) / 2
        starts_mm = self.distances_mm[firsts] - np.r_[0, half_steps_mm][firsts]
        ends_mm = self.distances_mm[lasts] + np.r_[half_steps_mm, 0][lasts]
        return np.column_stack([starts_mm, ends_mm])


def exceeds_max_spacing(steps_mm: Floats) -> Mask:
    """Return which steps between profiles are longer than `MAX_PROFILE_SPACING_MM`."""
    return steps_mm > MAX_PROFILE_SPACING_MM + _DISTANCE_TOLERANCE_MM


def find_measured_profiles(scan: BeadScan, dimension: Dimension) -> Mask:
    """Return an (N,) mask of the profiles with a finite size and sigma for `dimension`."""
    if dimension not in scan.sizes_mm:
        return np.zeros(len(scan.frame_names), bool)
    return np.isfinite(scan.sizes_mm[dimension] + scan.sigmas_mm[dimension])


def interpolate_widths_mm(scan: BeadScan) -> Floats:
    """Return (N, 2) bead widths and sigmas, from the nearest profile within 1 mm, or else NaN."""
    distances_mm = scan.distances_mm
    rows = np.flatnonzero(find_measured_profiles(scan, "width"))
    if not len(rows):
        return np.full((len(distances_mm), 2), np.nan)
    positions = np.interp(distances_mm, distances_mm[rows], np.arange(len(rows)))
    nearest = rows[positions.round().astype(int)]
    nearest[rows] = rows  # Several profiles may have the same distance.
    widths_mm = np.column_stack([scan.sizes_mm["width"], scan.sigmas_mm["width"]])[nearest]
    offsets_mm = abs(distances_mm[nearest] - distances_mm)
    widths_mm[offsets_mm > _SMOOTHING_RADIUS_MM + _DISTANCE_TOLERANCE_MM] = np.nan
    return np.asarray(widths_mm)


def build_series(scan: BeadScan, dimension: Dimension) -> ScanSeries | None:
    """Return the smoothed series of `dimension`, or None if no profile has it.

    The maximum of many noisy sizes is biased upward, so sizes are averaged with their neighbors.
    To preserve a narrow notch, a size that noise cannot explain is not smoothed, and smoothing
    lowers no size by more than the guard band.
    """
    is_measured = find_measured_profiles(scan, dimension)
    lower_bounds_mm = scan.lower_bounds_mm.get(dimension, np.full(len(is_measured), np.nan))
    rows = np.flatnonzero(is_measured | np.isfinite(lower_bounds_mm))
    if not len(rows):
        return None
    distances_mm, is_lower_bound = scan.distances_mm[rows], ~is_measured[rows]
    raw_mm = np.where(is_lower_bound, lower_bounds_mm[rows], scan.sizes_mm[dimension][rows])
    raw_sigmas_mm = np.where(is_lower_bound, 0, scan.sigmas_mm[dimension][rows])

    starts = distances_mm.searchsorted(distances_mm - _SMOOTHING_RADIUS_MM - _DISTANCE_TOLERANCE_MM)
    ends = distances_mm.searchsorted(distances_mm + _SMOOTHING_RADIUS_MM + _DISTANCE_TOLERANCE_MM)
    sums_mm = np.r_[0, np.cumsum(raw_mm, dtype=float)]
    means_mm = (sums_mm[ends] - sums_mm[starts]) / (ends - starts)
    is_outlier = abs(raw_mm - means_mm) > _compute_max_z_score(len(rows)) * raw_sigmas_mm
    z_scores = _compute_max_z_score(len(rows)) / np.sqrt(ends - starts)
    z_scores[is_outlier] = _compute_max_z_score(max(int(is_outlier.sum()), 1))
    # Neighboring errors are correlated, so a mean gets no smaller sigma than a single size.
    sigmas_mm = raw_sigmas_mm * np.maximum(1, z_scores / GUARD_BAND_SIGMAS)
    margins_mm = GUARD_BAND_SIGMAS * sigmas_mm
    detection_limits_mm = np.maximum(_DETECTION_LIMIT_SIGMAS * raw_sigmas_mm, margins_mm)
    detection_limits_mm[is_lower_bound] = np.median(detection_limits_mm)
    return ScanSeries(
        rows=rows,
        distances_mm=distances_mm,
        raw_mm=raw_mm,
        sizes_mm=np.where(is_outlier, raw_mm, np.maximum(means_mm, raw_mm - margins_mm)),
        sigmas_mm=sigmas_mm,
        detection_limits_mm=detection_limits_mm,
        is_lower_bound=is_lower_bound,
        breaks=exceeds_max_spacing(np.diff(distances_mm)) & (np.diff(rows) > 1),
    )


def _compute_max_z_score(sample_count: int) -> float:
    """Return the z-score that the maximum of so many normal samples has a 1% chance to exceed."""
    return math.sqrt(2 * math.log(10 * sample_count))
