"""Local image quality: the regions of a frame in which a crack would be undetectable.

A bead's ripples span the same spatial frequencies as a crack, so degradation removes both. Smooth
plate also lacks ripples, so the caller must restrict the result to the bead.
"""

from enum import IntEnum

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask

ANALYSIS_MM_PER_PX = 0.12  # The detector's working scale.
MIN_BINNING = 2  # At full resolution, every lens appears blurred.
CELL_PX = 4  # At the analysis scale, so about 0.5 mm.
WINDOW_CELLS = 7  # The averaging window for contrast: at least one ripple period.
BEAD_WINDOW_CELLS = 13  # A bead's width, over which its ripples run in every direction.
MIN_REGION_CELLS = 5  # Per side. Smaller regions are the bead's own highlights and troughs.
# These lie just under the worst region of 192 well-imaged simulated beads (seeds 0 to 99 of
# benchmarks/image_quality.py). Intensities and contrasts are in 8-bit gray levels.
MIN_INTENSITY = 30
MIN_CONTRAST = 1.9  # RMS of the Laplacian at twice the analysis pixel, without noise.
MIN_CONTRAST_RATIO = 0.17  # Of the frame's 90th percentile: real beads have far more contrast.
MIN_SHARPNESS = 0.55  # That RMS at the analysis pixel, over the contrast.
MIN_DIRECTIONAL_SHARPNESS = 0.58  # The same ratio of gradients, in the worst direction.
# Fine contrast over intensity, across a bead's width, as a ratio of the frame's 80th percentile.
# Motion along a weld erases its ripples, but leaves the remaining edges sharp.
MIN_RIPPLE_RATIO = 0.28
_DIM_INTENSITY = 60  # Below it, low contrast is attributed to shadow, and noise inflates ratios.
# The next three are empirical, and only select which issue is reported.
_CLIPPED_NOISE_SIGMA = 0.25
_CLIPPED_INTENSITY_RATIO = 0.95  # Of the brightest window.
_BLURRED_SHARPNESS = 0.55  # As `MIN_SHARPNESS`, one octave up.
_CONTRAST_QUANTILE = 0.9  # A bead covers more than a tenth of the frame.
_RIPPLE_QUANTILE = 0.8  # Lower, because the wider window spreads a single hard edge.
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)
_LAPLACIAN = np.array([[-1, 0, -1], [0, 4, 0], [-1, 0, -1]], np.float32) / 4
# Each filter's gain on the variance of white noise, on the first levels of a Gaussian pyramid.
_LAPLACIAN_NOISE_GAINS = (1.25, 0.070, 0.013)
_GRADIENT_NOISE_GAINS = (0.1875, 0.021)


class QualityIssue(IntEnum):
    """The reason why an image region cannot be inspected."""

    NONE = 0
    BLUR = 1
    SHADOW = 2
    LOW_CONTRAST = 3
    CLIPPING = 4


def find_quality_issues(gray: Image, mm_per_px: float) -> Image:
    """Return a `QualityIssue` for each cell of a grid over the 8-bit frame, as (h, w) uint8."""
    binning = max(round(ANALYSIS_MM_PER_PX / mm_per_px), MIN_BINNING)
    binning = min(binning, min(gray.shape) // CELL_PX)
    height, width = (side // (binning * CELL_PX) for side in gray.shape)
    gray = gray[: height * binning * CELL_PX, : width * binning * CELL_PX]
    size = width, height
    # Immerkaer 1996: this kernel suppresses image structure, and has a noise variance gain of 36.
    residuals = cv2.sepFilter2D(gray, cv2.CV_16S, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    noise_variance = (
        _average_cells(np.square(residuals[::binning, ::binning], dtype=np.float32), size) / 36
    )
    binned_noise_variance = noise_variance / binning**2
    pyramid = [_average_cells(gray, (CELL_PX * width, CELL_PX * height))]
    for _ in _LAPLACIAN_NOISE_GAINS[1:]:
        pyramid.append(np.asarray(cv2.pyrDown(pyramid[-1]), np.float32))
    variances = [
        _average_cells(np.square(cv2.filter2D(level, -1, _LAPLACIAN)), size)
        - gain * binned_noise_variance
        for level, gain in zip(pyramid, _LAPLACIAN_NOISE_GAINS, strict=True)
    ]
    fine, medium, coarse = map(_compute_contrast, variances)
    intensity = _average_cells(pyramid[0], size)
    mean_intensity = _average_windows(intensity)

    min_contrast = max(
        MIN_CONTRAST, MIN_CONTRAST_RATIO * float(np.quantile(medium, _CONTRAST_QUANTILE))
    )
    is_dark, is_low_contrast = intensity < MIN_INTENSITY, medium < min_contrast
    is_blurred = (fine < MIN_SHARPNESS * medium) | _find_motion_blur(pyramid, binned_noise_variance)
    ripples = _compute_contrast(variances[0], BEAD_WINDOW_CELLS) / np.maximum(
        _average_windows(intensity, BEAD_WINDOW_CELLS), _DIM_INTENSITY
    )
    is_blurred |= ripples < MIN_RIPPLE_RATIO * np.quantile(ripples, _RIPPLE_QUANTILE)
    kernel = np.ones((MIN_REGION_CELLS, MIN_REGION_CELLS), np.uint8)
    is_unusable = cv2.morphologyEx(
        (is_dark | is_low_contrast | is_blurred).view(np.uint8), cv2.MORPH_OPEN, kernel
    )

    is_bright = mean_intensity > _CLIPPED_INTENSITY_RATIO * mean_intensity.max()
    issues = np.select(
        [
            is_dark | (is_low_contrast & (mean_intensity < _DIM_INTENSITY)),
            is_low_contrast
            & is_bright
            & (_average_windows(noise_variance) < _CLIPPED_NOISE_SIGMA**2),
            is_low_contrast & (medium >= _BLURRED_SHARPNESS * coarse),
        ],
        [QualityIssue.SHADOW, QualityIssue.CLIPPING, QualityIssue.LOW_CONTRAST],
        QualityIssue.BLUR,
    )
    return np.asarray(issues * is_unusable, np.uint8)


def _compute_contrast(variances: Floats, side_cells: int = WINDOW_CELLS) -> Floats:
    """Return the RMS over windows, from cells' `variances` that have the noise subtracted."""
    return np.sqrt(np.maximum(_average_windows(variances, side_cells), 0))


def _find_motion_blur(pyramid: list[Floats], noise_variance: Floats) -> Mask:
    """Return the cells whose gradients, in some direction, have too little fine detail.

    Motion blur preserves edges that are parallel to it, so the overall contrast stays high.
    """
    tensors = []
    for level, noise_gain in zip(pyramid, _GRADIENT_NOISE_GAINS, strict=False):
        x, y = (cv2.Sobel(level, -1, order, 1 - order, scale=1 / 8) for order in (1, 0))
        xx, xy, yy = (
            _average_cells(term, noise_variance.shape[::-1]) for term in (x * x, x * y, y * y)
        )
        tensors.append(
            np.array([xx - noise_gain * noise_variance, xy, yy - noise_gain * noise_variance])
        )
    # The ratio holds in every direction where this difference is positive definite.
    differences = tensors[0] - MIN_DIRECTIONAL_SHARPNESS**2 * tensors[1]
    xx, xy, yy = (_average_windows(term, BEAD_WINDOW_CELLS) for term in differences)
    return (xx < 0) | (xx * yy < xy * xy)


def _average_cells(image: Image, size: tuple[int, ...]) -> Floats:
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32)


def _average_windows(cells: Floats, side_cells: int = WINDOW_CELLS) -> Floats:
    return np.asarray(cv2.blur(cells, (side_cells, side_cells)), np.float32)
