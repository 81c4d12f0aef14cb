"""The joint network's input: a profile's shape and brightness in a fixed number of bins.

Heights are relative to the profile's length, noise or stripe width, and are compressed. One
network therefore serves any resolution, and joints of any size.
"""

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.profile_labels import BIN_COUNT, FEATURE_COUNT
from weldsight.jit import jit_compile
from weldsight.numerics.statistics import compute_lower_median

# The shipped weights depend on every value in this module.
MAX_POINT_DISTANCE_PX = 1.9  # A sample between two points that are farther apart is in a hole.
MIN_NOISE_PX = 0.02
MEDIAN_SAMPLE_COUNT = 48
SIGNED_FEATURE_COUNT = 7  # The first features change sign with the height.
ODD_FEATURE_COUNT = 3  # The first features also change sign when the profile is mirrored.
STRAY_LIGHT_FEATURE = 12
IS_METRIC_FEATURE = 13


@jit_compile
def resample_points(along_px: Floats, values: Floats) -> Floats:
    """Interpolate (K, N) `values` at the ascending (N,) `along_px` onto a uniform grid.

    The grid has a whole number of samples per bin, at most a pixel apart. Return (K + 1, samples);
    the last row is 1 next to points, and 0 in holes.
    """
    span_px = along_px[-1] - along_px[0]
    count = BIN_COUNT * (int(span_px) // BIN_COUNT + 1)
    grid, index = np.empty((len(values) + 1, count), np.float32), 0
    for sample in range(count):
        position_px = along_px[0] + (sample + 0.5) * span_px / count
        while index < len(along_px) - 2 and along_px[index + 1] < position_px:
            index += 1
        distance_px = max(along_px[index + 1] - along_px[index], 1e-6)
        fraction = min(max((position_px - along_px[index]) / distance_px, 0.0), 1.0)
        for row in range(len(values)):
            first = values[row, index]
            grid[row, sample] = first + fraction * (values[row, index + 1] - first)
        grid[len(values), sample] = distance_px < MAX_POINT_DISTANCE_PX
    return grid


@jit_compile
def compute_features(
    across_px: Floats,
    widths_px: Floats,
    is_valid: Floats,
    intensities: Floats,
    span_px: float,
    height_scale: float,
    features: Floats,
) -> float:
    """Write (FEATURE_COUNT, BIN_COUNT) `features`, and return the noise of `across_px`.

    The first three arguments are rows from `resample_points`. `intensities` is (2, samples): the
    stripe's contrast, and the brighter of the backgrounds on its two sides. It is (2, 0) for a
    profile without an image. `height_scale` is the height of one pixel across the stripe over
    the length of one along it, positive toward the sensor, or 0 if it is unknown.
    """
    bin_size, bin_px = len(across_px) // BIN_COUNT, span_px / BIN_COUNT
    scale = height_scale if height_scale else 1.0
    sign, width_px = np.sign(scale), max(_sample_median(widths_px, is_valid), 1.0)
    noise_px = _estimate_noise_px(across_px, is_valid)
    heights_px, slopes = np.empty(BIN_COUNT, np.float32), np.empty(BIN_COUNT, np.float32)
    for x in range(BIN_COUNT):
        heights_px[x] = _compute_bin_mean(across_px, x, bin_size)
        features[7, x] = _compute_bin_mean(is_valid, x, bin_size)
        width_ratio = _compute_bin_mean(widths_px, x, bin_size) / width_px
        features[8, x] = features[7, x] * (width_ratio - 1) / (width_ratio + 1) * 3
    for x in range(BIN_COUNT):
        before, after = max(x - 4, 0), min(x + 4, BIN_COUNT - 1)
        slopes[x] = (heights_px[after] - heights_px[before]) / ((after - before) * bin_px)
    median_slope = _sample_median(slopes, features[7])
    for x in range(BIN_COUNT):
        heights_px[x] -= median_slope * bin_px * x
    median_height_px = _sample_median(heights_px, features[7])

    for x in range(BIN_COUNT):
        before, after = max(x - 1, 0), min(x + 1, BIN_COUNT - 1)
        slope = (heights_px[after] - heights_px[before]) / ((after - before) * bin_px)
        features[0, x] = scale * slope / 0.02
        features[1, x] = scale * (slopes[x] - median_slope) / 0.15
        jump_px = 0.0
        for sample in range(max(x * bin_size, 1), (x + 1) * bin_size):
            step_px = across_px[sample] - across_px[sample - 1] - median_slope * bin_px / bin_size
            jump_px = step_px if abs(step_px) > abs(jump_px) else jump_px
        features[2, x] = sign * jump_px / (0.05 * width_px)
        features[3, x] = sign * _compute_relief_px(heights_px, x, 2) / noise_px
        features[4, x] = sign * _compute_relief_px(heights_px, x, 8) / (2 * noise_px)
        features[5, x] = scale * _compute_relief_px(heights_px, x, 24) / (0.002 * span_px)
        features[6, x] = scale * (heights_px[x] - median_height_px) / (0.01 * span_px)
    for row in range(SIGNED_FEATURE_COUNT):
        for x in range(BIN_COUNT):
            features[row, x] = _compress(features[row, x])

    _compute_intensity_features(intensities, is_valid, features[9:13])
    for x in range(BIN_COUNT):
        features[IS_METRIC_FEATURE, x] = height_scale != 0
    noise_feature, width_feature = np.log(1000 * noise_px / span_px), np.log(width_px / bin_px)
    for x in range(BIN_COUNT):
        features[14, x], features[FEATURE_COUNT - 1, x] = noise_feature / 2 + 1, width_feature
    return noise_px


@jit_compile
def _compute_intensity_features(intensities: Floats, is_valid: Floats, features: Floats) -> None:
    """Write each bin's mean, minimum and steepest change of contrast, and its stray light."""
    bin_size, contrasts, backgrounds = len(is_valid) // BIN_COUNT, is_valid, is_valid
    contrast, background, stray_gain = 1.0, 0.0, 0.0
    if intensities.shape[1]:
        contrasts, backgrounds, stray_gain = intensities[0], intensities[1], 1.0
        contrast = max(_sample_median(contrasts, is_valid), 1e-6)
        background = _sample_median(backgrounds, is_valid)
    for x in range(BIN_COUNT):
        minimum, change = np.inf, 0.0
        for sample in range(x * bin_size, (x + 1) * bin_size):
            before = max(contrasts[max(sample - 1, 0)], 0.0)
            after = max(contrasts[min(sample + 1, len(contrasts) - 1)], 0.0)
            minimum = min(minimum, contrasts[sample])
            change = max(change, abs(after - before) / (after + before + 0.2 * contrast))
        mean = max(_compute_bin_mean(contrasts, x, bin_size) / contrast, 0.0)
        minimum = max(minimum / contrast, 0.0)
        stray = max((_compute_bin_mean(backgrounds, x, bin_size) - background) / contrast, 0.0)
        features[0, x] = 3 * (mean - 1) / (mean + 1.5)
        features[1, x] = 3 * (minimum - 1) / (minimum + 1.5)
        features[2, x] = 2 * change
        features[3, x] = 2 * stray_gain * stray / (stray + 0.5)


@jit_compile
def _compress(value: float) -> float:
    """Return a function that is linear near 0, and a fourth root far from it.

    It serves as `arcsinh`, whose logarithm would take most of this module's time.
    """
    root = np.sqrt(np.float32(2) + abs(value))
    return float(np.float32(0.45) * value / (root * np.sqrt(root)))


@jit_compile
def _compute_bin_mean(values: Floats, index: int, bin_size: int) -> float:
    total = 0.0
    for sample in range(index * bin_size, (index + 1) * bin_size):
        total += values[sample]
    return total / bin_size


@jit_compile
def _compute_relief_px(heights_px: Floats, index: int, max_radius: int) -> float:
    """Return the height of one bin above the chord between two neighbors."""
    radius = min(max_radius, index, BIN_COUNT - 1 - index)
    return float(heights_px[index] - (heights_px[index - radius] + heights_px[index + radius]) / 2)


@jit_compile
def _estimate_noise_px(across_px: Floats, is_valid: Floats) -> float:
    """Return the sigma of single samples, from second differences over two bins."""
    lag = 2 * len(across_px) // BIN_COUNT
    stride = (len(across_px) - 2 * lag) // MEDIAN_SAMPLE_COUNT
    differences, count = np.empty(MEDIAN_SAMPLE_COUNT, np.float32), 0
    for x in range(lag, lag + stride * MEDIAN_SAMPLE_COUNT, stride):
        if is_valid[x - lag] and is_valid[x] and is_valid[x + lag]:
            differences[count] = abs(across_px[x - lag] - 2 * across_px[x] + across_px[x + lag])
            count += 1
    # The median magnitude of a second difference is 0.6745 * sqrt(6) = 1.65 sigma.
    return max(compute_lower_median(differences[:count]) / 1.65, MIN_NOISE_PX)


@jit_compile
def _sample_median(values: Floats, is_valid: Floats) -> float:
    """Return the median of evenly spaced valid `values`, or the first value if there are none."""
    samples, count = np.empty(MEDIAN_SAMPLE_COUNT, np.float32), 0
    for sample in range(MEDIAN_SAMPLE_COUNT):
        x = (2 * sample + 1) * len(values) // (2 * MEDIAN_SAMPLE_COUNT)
        if is_valid[x]:
            samples[count] = values[x]
            count += 1
    return compute_lower_median(samples[:count]) if count else float(values[0])
