"""Rendering of a laser stripe's appearance: width, brightness, breaks, speckle and halo."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation.reflections import paint_blurred_copy, paint_random_reflection
from weldsight.simulation.ridges import SATURATION_LEVEL, Ridge
from weldsight.simulation.sampling import (
    make_gaussian_window,
    make_trapezoid_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_curve,
    sample_white_noise,
)
from weldsight.simulation.sensor import compute_slope

_MIN_SIGMA_PX = 0.6
_MAX_HALO_INTENSITY = 130  # A saturated halo would leave no stripe to detect.


@dataclass(frozen=True)
class Look:
    """Appearance parameters of a stripe, as set by the laser, the optics and the metal."""

    sigma_px: float = 2.5
    peak: float = 220.0  # Intensity at the center, in gray levels.
    squareness: float = 2.0  # Exponent of the cross-section: 2 is Gaussian, 4 flat-topped.
    speckle: float = 0.15  # Standard deviation of the log intensity between speckle grains.
    unevenness: float = 0.3  # The same along the stripe, from facets, mill scale and stains.
    halo: float = 0.02  # Fraction of the light that is scattered widely.
    span: tuple[float, float] = (-1.0, 2.0)  # Start and end of the stripe, in frame widths.
    breaks: int = 0  # Number of dark intervals.
    reflections: int = 0  # Number of random reflections.
    blurred_copy: bool = False  # Whether a defocused mirror image is added.


@dataclass(frozen=True, eq=False)
class LaserLight:
    """The laser layer of a frame."""

    intensity: Floats  # (H, W) including reflections, clipped at saturation
    truth: Ridge  # The direct stripe only.
    other_lines: tuple[Ridge, ...] = ()  # Lines that are as plausible as `truth`.


def sample_look(rng: Generator, height: int, wide_view: bool = False) -> Look:
    """Return random appearance parameters for a frame with `height` rows.

    With `wide_view` the stripe is short and thin; otherwise it crosses most of the frame.
    """
    span, max_sigma_ratio = (-1.0, 2.0), 0.012
    if wide_view:
        length = rng.uniform(0.14, 0.5)
        start = rng.triangular(0, 0.5, 1) * (1 - length)
        span, max_sigma_ratio = (start, start + length), 0.0028
    elif sample_bernoulli(rng, 0.5):
        span = (rng.uniform(-0.2, 0.3), rng.uniform(0.7, 1.2))
    sigma_px = max(_MIN_SIGMA_PX, height * sample_log_uniform(rng, 0.0007, max_sigma_ratio))
    peak_range = (32, 300) if sample_bernoulli(rng, 0.55) else (150, 1500)
    return Look(
        sigma_px=sigma_px,
        peak=sample_log_uniform(rng, *peak_range),
        squareness=2.0 if sample_bernoulli(rng, 0.6) else rng.uniform(1.5, 4),
        speckle=0.0 if sample_bernoulli(rng, 0.15) else sample_log_uniform(rng, 0.04, 0.6),
        unevenness=0.0 if sample_bernoulli(rng, 0.08) else sample_log_uniform(rng, 0.1, 0.9),
        halo=sample_log_uniform(rng, 0.01, 0.7) * sample_bernoulli(rng, 0.6),
        span=span,
        breaks=int(rng.integers(1, 5)) * sample_bernoulli(rng, 0.3),
        reflections=int(rng.integers(1, 4)) * sample_bernoulli(rng, 0.25 if wide_view else 0.55),
        blurred_copy=sample_bernoulli(rng, 0.35 if wide_view else 0.03),
    )


def shine(rng: Generator, rows_px: Floats, height: int, look: Look) -> LaserLight:
    """Render a stripe into a (height, W) layer.

    `rows_px` is the (W,) row of the stripe's center in each column, or NaN where it is unlit.
    """
    truth = sample_stripe(rng, rows_px, look)
    intensity = np.zeros((height, len(rows_px)), np.float32)
    truth.paint(intensity)
    for _ in range(look.reflections):
        paint_random_reflection(rng, intensity, truth)
    if look.blurred_copy:
        paint_blurred_copy(rng, intensity, truth)
    return LaserLight(finish_layer(rng, intensity, look), truth)


def sample_stripe(rng: Generator, rows_px: Floats, look: Look) -> Ridge:
    """Return a line along the (W,) `rows_px` whose width and brightness vary as `look` sets."""
    slope = compute_slope(rows_px)
    focus_noise = sample_smooth_curve(rng, len(rows_px), 5)
    focus_noise = focus_noise + _sample_facet_noise(rng, rows_px, slope)
    defocus = np.exp(0.3 * look.unevenness * focus_noise)
    slope_widening = np.hypot(1, slope) ** rng.uniform(0.3, 1)
    sigma_px = np.maximum(look.sigma_px * defocus, _MIN_SIGMA_PX) * slope_widening
    return Ridge(rows_px, sigma_px, _sample_peaks(rng, rows_px, slope, look), look.squareness)


def finish_layer(rng: Generator, intensity: Floats, look: Look) -> Floats:
    """Apply the halo and speckle of `look` and saturation to the (H, W) `intensity`, in place."""
    height, width = intensity.shape
    if look.halo:
        intensity += _sample_halo(rng, intensity, look)
    if look.speckle:
        intensity *= sample_speckle(rng, (width, height), look.speckle)
    np.minimum(intensity, SATURATION_LEVEL, out=intensity)
    return intensity


def sample_speckle(rng: Generator, size: Size, contrast: float) -> Floats:
    """Return (H, W) log-normal gains with mean 1. `contrast` is the sigma of their logarithm."""
    grain_px = sample_log_uniform(rng, 1, 2.5)
    noise = sample_white_noise(rng, (int(size[0] / grain_px) + 1, int(size[1] / grain_px) + 1))
    return np.asarray(cv2.resize(cv2.exp(contrast * noise - contrast**2 / 2), size), np.float32)


def _sample_facet_noise(rng: Generator, rows_px: Floats, slope: Floats) -> Floats:
    """Return (W,) unit-variance noise that varies with the surface angle and jumps at steps."""
    angle_noise = np.interp(np.arctan(slope), np.linspace(-1.4, 1.4, 9), rng.normal(size=9))
    is_continuous = np.abs(np.diff(rows_px, prepend=0) - slope) < 2
    segment_ids = np.cumsum(~is_continuous)
    segment_noise = rng.normal(size=segment_ids[-1] + 1)[segment_ids]
    return np.asarray(0.85 * angle_noise + 0.5 * segment_noise)


def _sample_peaks(rng: Generator, rows_px: Floats, slope: Floats, look: Look) -> Floats:
    """Return the (W,) peak intensity in each column, which is 0 where the stripe is absent."""
    width = len(rows_px)
    texture = 0.5 * sample_smooth_curve(rng, width, rng.uniform(3, 12))
    fine_amplitude = sample_log_uniform(rng, 0.04, 0.6)
    texture += fine_amplitude * sample_smooth_curve(rng, width, sample_log_uniform(rng, 25, 250))
    gain = np.exp(look.unevenness * (0.8 * _sample_facet_noise(rng, rows_px, slope) + texture))

    start, end = look.span
    ramp = sample_log_uniform(rng, 0.004, 0.3) * min(end - start, 1)
    gain *= make_trapezoid_window(width, start, end, ramp) ** 2
    if look.unevenness > 0.2 and sample_bernoulli(rng, 0.35):  # A Gaussian beam dims at its ends.
        gain *= 1.5 * make_gaussian_window(width, rng.uniform(0.3, 0.7), rng.uniform(0.15, 0.45))
    for _ in range(look.breaks):
        break_start = rng.random()
        break_end = break_start + sample_log_uniform(rng, 0.006, 0.08)
        break_window = make_trapezoid_window(width, break_start, break_end, 0.004)
        gain *= 1 - break_window * min(1.0, rng.uniform(0.6, 1.4))
    return np.where(np.isfinite(rows_px), look.peak * gain, 0).astype(np.float32)


def _sample_halo(rng: Generator, intensity: Floats, look: Look) -> Floats:
    """Return a wide blur of the (H, W) `intensity`, computed at reduced resolution."""
    height, width = intensity.shape
    reduced_size = (max(width // 8, 1), max(height // 4, 1))
    reduced = cv2.resize(intensity, reduced_size, interpolation=cv2.INTER_AREA)
    sigma_px = min(look.sigma_px * sample_log_uniform(rng, 2.5, 25), 0.12 * height)
    halo = cv2.GaussianBlur(reduced, (0, 0), sigmaX=sigma_px / 8, sigmaY=sigma_px / 4)
    gain = min(2 * look.halo, _MAX_HALO_INTENSITY / (float(halo.max()) + 1e-6))
    return np.asarray(cv2.resize(halo * gain, (width, height)), np.float32)
