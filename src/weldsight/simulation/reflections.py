"""Secondary laser light: ghost lines, mirror images, glints and slag flares.

Each `_paint_*` function adds one reflection of `stripe` to the (H, W) `canvas`. It is placed near
the lit `column`, and scaled by the stripe's typical `intensity`.
"""

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation.ridges import SATURATION_LEVEL, Ridge
from weldsight.simulation.sampling import (
    make_gaussian_window,
    make_trapezoid_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
    sample_smooth_field,
)
from weldsight.simulation.sensor import compute_slope

_MIN_MIRROR_SLOPE_DIFFERENCE = 0.15  # A closer mirror image would overlap the stripe; empirical.


def paint_random_reflection(rng: Generator, canvas: Floats, stripe: Ridge) -> None:
    """Add one reflection of a random type to `canvas`, unless `stripe` is entirely dark."""
    lit_columns = np.flatnonzero(stripe.peak > 0.1 * stripe.peak.max())
    if len(lit_columns) == 0:
        return
    intensity = min(float(np.median(stripe.peak[lit_columns])), 1.5 * SATURATION_LEVEL)
    painters = (
        _paint_ghost_line,
        _paint_mirror_image,
        _paint_mirror_image,
        _paint_diffuse_patch,
        _paint_diffuse_patch,
        _paint_grinding_marks,
        _paint_slag_flare,
    )
    paint_reflection = painters[rng.integers(len(painters))]
    paint_reflection(rng, canvas, stripe, int(rng.choice(lit_columns)), intensity)


def paint_blurred_copy(rng: Generator, canvas: Floats, stripe: Ridge) -> None:
    """Add the stripe's defocused image in a torch or clamp, which can outshine the stripe."""
    height, width = canvas.shape
    sigma_px = float(np.median(stripe.sigma_px)) * rng.uniform(3.5, 9)
    if sigma_px < 0.02 * height:
        shift_px = sample_sign(rng) * rng.uniform(0.1, 0.55) * height
        rows_px = stripe.rows_px + shift_px + sigma_px / 2 * sample_smooth_curve(rng, width, 10)
        kernel_width = int(rng.integers(1, width // 8 + 2))
        kernel = np.ones(kernel_width) / kernel_width
        peak = np.convolve(np.minimum(stripe.peak, SATURATION_LEVEL), kernel, "same")
        peak *= sample_log_uniform(rng, 0.15, 2)
        Ridge(rows_px, np.full(width, sigma_px), peak, rng.uniform(2, 4)).paint(canvas)


def _paint_ghost_line(
    rng: Generator, canvas: Floats, stripe: Ridge, column: int, intensity: float
) -> None:
    """Add a faint parallel line, as reflected between the surfaces of the cover glass."""
    shift_px = sample_sign(rng) * stripe.sigma_px[column] * sample_log_uniform(rng, 5, 30)
    peak = np.minimum(stripe.peak, intensity) * sample_log_uniform(rng, 0.04, 0.4)
    Ridge(stripe.rows_px + shift_px, stripe.sigma_px * rng.uniform(0.7, 1.6), peak).paint(canvas)


def _paint_mirror_image(
    rng: Generator, canvas: Floats, stripe: Ridge, column: int, intensity: float
) -> None:
    """Add the image of one face's stripe in the other: a ray from the corner that fades out."""
    height, width = canvas.shape
    slope = compute_slope(stripe.rows_px)
    if sample_bernoulli(rng, 0.75):  # Start at the sharpest lit corner.
        column = int(np.argmax(np.abs(np.diff(slope, append=slope[-1])) * stripe.peak.clip(0, 1)))
    for side in ((-1, 1), (-1,), (1,))[rng.integers(3)]:
        face_columns = np.clip([column + 8 * side, column - 8 * side], 0, width - 1)
        face_slope, opposite_slope = slope[face_columns]
        if sample_bernoulli(rng, 0.6):
            mirror_slope = opposite_slope + rng.normal(0, 0.1)
        else:
            mirror_slope = face_slope + rng.normal(0, 0.6)
        if abs(mirror_slope - face_slope) < _MIN_MIRROR_SLOPE_DIFFERENCE:
            continue
        offsets_px = np.arange(width) - column
        distance = np.maximum(side * offsets_px / (rng.uniform(0.1, 0.6) * width), 0)  # Normalized.
        curved_slope = mirror_slope + rng.normal(0, 0.04) * distance
        rows_px = stripe.rows_px[column] + offsets_px * curved_slope
        sigma_px = stripe.sigma_px[column] * (rng.uniform(1, 2) + rng.uniform(0, 2) * distance)
        start_intensity = intensity * sample_log_uniform(rng, 0.05, 0.5)
        peak = start_intensity * np.exp(-(distance**2)) * (distance > 0)
        if sample_bernoulli(rng, 0.5):  # Glints, which can be brighter than the stripe.
            contrast = rng.uniform(0.5, 1.4)
            peak *= np.exp(contrast * sample_smooth_curve(rng, width, rng.uniform(40, 200)))
            rows_px += 0.5 * sigma_px * sample_smooth_curve(rng, width, 90)
        Ridge(rows_px, sigma_px.clip(0, 0.03 * height), peak).paint(canvas)


def _paint_diffuse_patch(
    rng: Generator, canvas: Floats, stripe: Ridge, column: int, intensity: float
) -> None:
    """Add textured light, as scattered onto the opposite sidewall of a groove."""
    height, width = canvas.shape
    half_width_px = width * sample_log_uniform(rng, 0.02, 0.16)
    half_height_px = height * sample_log_uniform(rng, 0.02, 0.14)
    row = stripe.rows_px[column] + sample_sign(rng) * half_height_px * rng.uniform(0.5, 1.5)
    grid_size = (int(rng.integers(3, 20)), int(rng.integers(3, 24)))
    peak = intensity * sample_log_uniform(rng, 0.08, 0.8)
    add_textured_blob(rng, canvas, (column, row), (half_width_px, half_height_px), grid_size, peak)


def _paint_grinding_marks(
    rng: Generator, canvas: Floats, stripe: Ridge, column: int, intensity: float
) -> None:
    """Add bright parallel scratches on one side of the stripe."""
    height, width = canvas.shape
    half_width_px = width * rng.uniform(0.04, 0.2)
    half_height_px = height * rng.uniform(0.02, 0.08)
    row = stripe.rows_px[column] + sample_sign(rng) * half_height_px * rng.uniform(0.4, 1)
    grid_size = (int(rng.integers(30, 120)), int(rng.integers(3, 9)))
    peak = intensity * rng.uniform(0.2, 1)
    add_textured_blob(rng, canvas, (column, row), (half_width_px, half_height_px), grid_size, peak)


def _paint_slag_flare(
    rng: Generator, canvas: Floats, stripe: Ridge, column: int, intensity: float
) -> None:
    """Add a bright spot where the stripe crosses glassy slag or a sharp edge."""
    height, width = canvas.shape
    radius_px = min(stripe.sigma_px[column] * rng.uniform(1.5, 4), 0.025 * height)
    center = column / width
    support = make_trapezoid_window(width, center - 0.05, center + 0.05, 0.01)
    envelope = make_gaussian_window(width, center, radius_px / width) * support
    rows_px = np.full(width, stripe.rows_px[column] + rng.normal(0, 0.4) * radius_px)
    peak = envelope * intensity * rng.uniform(1, 5)
    Ridge(rows_px, np.full(width, radius_px), peak).paint(canvas)


def add_textured_blob(
    rng: Generator,
    canvas: Floats,
    center_px: tuple[float, float],
    half_size_px: tuple[float, float],
    grid_size: Size,
    peak: float,
) -> None:
    """Add a Gaussian blob times a log-normal texture, cropped to `canvas`."""
    width, height = (int(2 * half_side) + 2 for half_side in half_size_px)
    left, top = round(center_px[0] - half_size_px[0]), round(center_px[1] - half_size_px[1])
    contrast = rng.uniform(0.4, 1.2)
    blob = np.exp(contrast * sample_smooth_field(rng, (width, height), grid_size)) * peak
    blob *= np.outer(
        make_gaussian_window(height, 0.5, 0.17), make_gaussian_window(width, 0.5, 0.17)
    )
    target = canvas[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    target += blob[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
