"""Training samples for the joint network: the features of a measured profile, and its targets."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from weldsight.array_types import Floats, Mask
from weldsight.geometry.profile_labels import BIN_COUNT, FEATURE_COUNT, JOINT_ROW_NAMES
from weldsight.seam.profile.features import compute_features, resample_points
from weldsight.simulation.profiles.degradation import MeasuredProfile, degrade_profile
from weldsight.simulation.profiles.projection import TrueProfile, sample_true_profile
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform
from weldsight.stripe.smoothing import smooth_adaptively

# A sample is one int8 array of features, then a row of surface labels, then rows of probabilities.
LABEL_ROW = FEATURE_COUNT
SAMPLE_ROW_COUNT = LABEL_ROW + 3 + len(JOINT_ROW_NAMES)
FEATURE_SCALE = 32
PROBABILITY_SCALE = 100
IGNORED = -1  # A probability that is not trained.
MIN_POINT_COUNT = 40

# A joint's target is 1 within the larger of these radii, and ignored up to twice as far.
_MIN_JOINT_RADIUS_BINS = 2.0
_JOINT_RADIUS_TO_WIDTH_RATIO = 0.12
_CORNER_NAMES = ("fillet", "outside-corner")

Sample = NDArray[np.int8]


def draw_sample(rng: Generator) -> Sample:
    """Return a sample whose measurement errors are drawn, not rendered."""
    is_metric = sample_bernoulli(rng, 0.5)
    has_image = not (is_metric and sample_bernoulli(rng, 0.35))  # Other sensors give only points.
    is_complete = not has_image and sample_bernoulli(rng, 0.85)
    while True:
        width = int(sample_log_uniform(rng, *((150, 2600), (450, 1600))[rng.integers(2)]))
        stripe_width_px = sample_log_uniform(rng, 1.5, 3 + 0.03 * width)
        size_px = width, int(width * rng.uniform(0.5, 1.5))
        truth = sample_true_profile(rng, size_px, stripe_width_px)
        profile = degrade_profile(rng, truth, stripe_width_px, is_complete)
        columns = np.flatnonzero(profile.is_valid)
        if len(columns) >= max(MIN_POINT_COUNT, 0.3 * width):
            break
    if sample_bernoulli(rng, 0.9 if has_image else 0.25):
        _smooth_like_finder(rng, profile)
    along_px, rows_px = columns.astype(float), profile.rows_px[columns]
    grid = resample_points(along_px, np.stack([rows_px, profile.widths_px[columns], along_px]))
    nearest = np.rint(grid[2]).astype(int)
    intensities = np.stack([profile.contrasts[nearest], profile.stray_light[nearest]])
    if not has_image:
        intensities = np.empty((2, 0))
        grid[1] = 1
    features = np.empty((FEATURE_COUNT, BIN_COUNT), np.float32)
    span_px, height_scale = along_px[-1] - along_px[0], truth.height_scale * is_metric
    intensities = intensities.astype(np.float32)
    compute_features(grid[0], grid[1], grid[3], intensities, span_px, height_scale, features)
    return build_sample(features, truth, columns, rows_px, stripe_width_px, is_metric)


def _smooth_like_finder(rng: Generator, profile: MeasuredProfile) -> None:
    """Apply the finder's filter, which may overestimate the noise and so flatten low shapes."""
    sigma_px = profile.noise_px * sample_log_uniform(rng, 0.8, 4)
    variances = np.where(profile.is_valid, sigma_px**2, 1e8).astype(np.float32)
    rows_px, max_radius = profile.rows_px.astype(np.float32), max(8, len(variances) // 45)
    smooth_adaptively(rows_px, variances, max_radius, np.empty_like(variances))
    profile.rows_px = rows_px.astype(float)


def build_sample(
    features: Floats,
    truth: TrueProfile,
    columns: NDArray[np.intp],
    rows_px: Floats,
    stripe_width_px: float,
    is_metric: bool,
) -> Sample:
    """Add the targets to the `features` of the points at (N,) `columns` and `rows_px`."""
    bin_px = (columns[-1] - columns[0]) / BIN_COUNT
    centers_px = columns[0] + (np.arange(BIN_COUNT) + 0.5) * bin_px
    is_outlier = _find_outliers(truth, columns, rows_px, stripe_width_px)
    bins = np.minimum(((columns - columns[0]) / bin_px).astype(int), BIN_COUNT - 1)
    point_counts = np.bincount(bins, minlength=BIN_COUNT)
    outlier_fractions = np.bincount(bins, is_outlier, BIN_COUNT) / np.maximum(point_counts, 1)

    boundaries_px = _find_boundaries_px(truth)
    distances = np.abs(centers_px[:, None] - boundaries_px).min(1, initial=np.inf) / bin_px
    visible_counts = np.bincount(truth.surface_indices[columns[~is_outlier]] + 1, minlength=200)[1:]
    joints = _compute_joint_targets(truth, visible_counts, centers_px, is_metric)
    probabilities = np.vstack([np.clip(1.5 - distances, 0, 1), outlier_fractions, joints])
    sample = np.empty((SAMPLE_ROW_COUNT, BIN_COUNT), np.int8)
    sample[:LABEL_ROW] = np.rint(features * FEATURE_SCALE).clip(-127, 127)
    sample[LABEL_ROW] = truth.labels[np.rint(centers_px).astype(int)]
    sample[LABEL_ROW + 1 :] = np.rint(probabilities * PROBABILITY_SCALE).clip(IGNORED)
    return sample


def _find_outliers(
    truth: TrueProfile, columns: NDArray[np.intp], rows_px: Floats, stripe_width_px: float
) -> Mask:
    """Return which points are off the true surface, also in the neighboring columns."""
    errors_px = [
        np.abs(rows_px - truth.rows_px.take(columns + shift, mode="clip")) for shift in (-1, 0, 1)
    ]
    is_off_surface = np.minimum.reduce(errors_px) > 1 + 0.35 * stripe_width_px
    return np.asarray(is_off_surface | truth.is_outlier[columns])


def _find_boundaries_px(truth: TrueProfile) -> Floats:
    """Return where two surfaces meet, unless a plate just continues past a drop or a marker."""
    before = np.flatnonzero(np.diff(truth.surface_indices))
    rows_px = np.stack(
        [truth.rows_px.take(before + shift, mode="clip") for shift in (-2, -1, 2, 3)]
    )
    slopes = rows_px[1] - rows_px[0], (rows_px[2] - rows_px[1]) / 3, rows_px[3] - rows_px[2]
    is_boundary = (np.ptp(slopes, axis=0) > 0.02) | (
        truth.labels[before] != truth.labels[before + 1]
    )
    is_boundary &= ~(truth.is_outlier[before] | truth.is_outlier[before + 1])
    return np.asarray(before[is_boundary] + 0.5)


def _compute_joint_targets(
    truth: TrueProfile, visible_counts: NDArray[np.intp], centers_px: Floats, is_metric: bool
) -> Floats:
    """Return (joint types, BIN_COUNT) targets: 1, 0, or `IGNORED`.

    `visible_counts` is the number of points on each surface.
    """
    targets = np.zeros((len(JOINT_ROW_NAMES), BIN_COUNT))
    bin_px = centers_px[1] - centers_px[0]
    for joint in reversed(truth.joints):
        visible_count = min(visible_counts[side].sum() for side in joint.sides)
        visibility = visible_count / (joint.min_side_fraction * BIN_COUNT * bin_px)
        if visibility < 0.5:
            continue
        names = joint.names
        if not is_metric and names[0] in _CORNER_NAMES:  # Which way is up is unknown.
            names = _CORNER_NAMES
        radius_px = max(
            _MIN_JOINT_RADIUS_BINS * bin_px, _JOINT_RADIUS_TO_WIDTH_RATIO * joint.width_px
        )
        distances = np.abs(centers_px - joint.column) / radius_px
        for name in names:
            row = targets[JOINT_ROW_NAMES.index(name)]
            row[(distances < 2) & (row == 0)] = IGNORED
            row[distances < 1] = 1 if visibility >= 1 else IGNORED
    return targets
