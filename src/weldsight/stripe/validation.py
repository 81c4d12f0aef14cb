"""Tests that separate the laser stripe from spatter streaks, cables and reflections."""

import math

import numpy as np

from weldsight.array_types import Floats
from weldsight.stripe.viterbi_path import StripePath

# The thresholds were set on simulated frames with and without a laser.
# These bound `StripePath.confidence`, a fraction of the columns.
MIN_CONFIDENCE = 0.015
MIN_AMBIGUOUS_CONFIDENCE = 0.15  # Among competing lines.
MIN_SPECKLE_FREE_CONFIDENCE = 0.55  # Longer than a streak, so speckle is not required.
MIN_DECISIVE_CONFIDENCE = 0.45  # The other orientation is not tried.
# These bound the ratio of ambiguity to confidence, in a path that is shorter than those.
MAX_SHORT_AMBIGUITY_RATIO = 0.25
MAX_SPECKLE_FREE_AMBIGUITY_RATIO = 0.06
MIN_SPECKLE = 0.0035
# A path is unambiguous and complete, so that it needs no verifier, within both of these.
MAX_UNVERIFIED_AMBIGUITY = 0.01
MIN_UNVERIFIED_COVERAGE = 0.95

# A path with fewer columns and a steeper mean slope may be one face of a transposed corner.
MIN_COMPLETE_FRACTION = 0.9
MAX_DECISIVE_SLOPE = 0.25

MIN_COVERAGE = 0.05  # Fraction of the columns that have a point.
MAX_MEAN_UNCERTAINTY = 0.75  # A diffuse reflection has no measurable center, and exceeds it.

# A logistic regression scores whether a path is the stripe. These are its coefficients.
CONFIDENCE_WEIGHT = 5.51  # Of its square root, as is the next.
AMBIGUITY_WEIGHT = -6.78
SPECKLE_WEIGHT = 0.67  # Of its logarithm, as is the next.
CONTRAST_WEIGHT = 5.77
MIN_SCORE = 10.2  # The odds are even at 10.45. Real frames with a dim stripe lie near that.
# Beyond these ranges, a value adds no evidence. Real stripes have a speckle of 0.008 to 0.3.
SPECKLE_RANGE = (3e-4, 0.03)
# In 8-bit gray levels. The network's input is normalized, so it cannot tell a cable in a dark
# frame from a stripe.
CONTRAST_RANGE = (2.0, 10.0)


def needs_verification(path: StripePath) -> bool:
    """Return whether `path` may lack a part of the stripe, or contain spatter."""
    coverage = int(np.count_nonzero(path.segment_ids)) / len(path.segment_ids)
    return path.ambiguity > MAX_UNVERIFIED_AMBIGUITY or coverage < MIN_UNVERIFIED_COVERAGE


def is_decisive(path: StripePath, cell_size_px: tuple[float, float]) -> bool:
    """Return whether the other orientation can be skipped, for network cells of `cell_size_px`."""
    if path.confidence < MIN_DECISIVE_CONFIDENCE:
        return False
    rows = path.rows[path.segment_ids > 0]
    if len(rows) == 0:
        return False
    if len(rows) >= MIN_COMPLETE_FRACTION * len(path.rows):
        return True
    cell_width_px, cell_height_px = cell_size_px
    net_rise_px = abs(rows[-1] - rows[0]) * cell_height_px
    return bool(net_rise_px < MAX_DECISIVE_SLOPE * len(rows) * cell_width_px)


def is_valid_stripe(
    path: StripePath, coverage: float, uncertainties: Floats, speckle: float, contrast: float
) -> bool:
    """Return whether `path` is the stripe, given the measurements of its points."""
    if coverage < MIN_COVERAGE or uncertainties.mean() > MAX_MEAN_UNCERTAINTY:
        return False
    if path.confidence < MIN_AMBIGUOUS_CONFIDENCE and _is_ambiguous(
        path, MAX_SHORT_AMBIGUITY_RATIO
    ):
        return False
    is_streak = speckle < MIN_SPECKLE and path.confidence < MIN_SPECKLE_FREE_CONFIDENCE
    if is_streak and _is_ambiguous(path, MAX_SPECKLE_FREE_AMBIGUITY_RATIO):
        return False
    score = (
        CONFIDENCE_WEIGHT * math.sqrt(path.confidence)
        + AMBIGUITY_WEIGHT * math.sqrt(path.ambiguity)
        + SPECKLE_WEIGHT * _compute_bounded_log(speckle, SPECKLE_RANGE)
        + CONTRAST_WEIGHT * _compute_bounded_log(contrast, CONTRAST_RANGE)
    )
    return score > MIN_SCORE


def _is_ambiguous(path: StripePath, max_ratio: float) -> bool:
    return path.ambiguity >= max_ratio * path.confidence


def _compute_bounded_log(value: float, bounds: tuple[float, float]) -> float:
    return math.log(min(max(value, bounds[0]), bounds[1]))
