"""Reflections of the laser that can be brighter than the stripe, but are less sharp."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats
from weldsight.simulation.reflections import add_textured_blob
from weldsight.simulation.ridges import SATURATION_LEVEL, Ridge
from weldsight.simulation.sampling import (
    make_gaussian_window,
    make_trapezoid_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
)
from weldsight.simulation.sensor import compute_slope

_RAY_REDUCTION = 4  # Rays are blurred, so they are drawn at this fraction of the resolution.


def paint_specular_branches(
    rng: Generator, canvas: Floats, stripe: Ridge, joint_column: int, max_gain: float
) -> None:
    """Add broad, wavy lines that branch off at the joint, up to `max_gain` times as bright."""
    height, width = canvas.shape
    column = _find_nearest_lit_column(stripe, joint_column)
    intensity, stripe_sigma_px = _measure_stripe(stripe)
    offsets_px = np.arange(width) - column
    slopes = compute_slope(stripe.rows_px)
    for side in ((-1, 1), (-1, 1), (-1,), (1,))[rng.integers(4)]:
        distance = side * offsets_px / width
        slope = slopes[np.clip(column + 8 * side, 0, width - 1)]
        slope += sample_sign(rng) * rng.uniform(0.12, 0.8)
        if sample_bernoulli(rng, 0.4) and abs(slopes[column]) > 0.15:  # Along the tube's axis.
            slope = rng.normal(0, 0.06)
        sigma_px = max(stripe_sigma_px * rng.uniform(2.3, 5), height * rng.uniform(0.002, 0.008))
        rows_px = stripe.rows_px[column] + offsets_px * (slope + rng.normal(0, 0.15) * distance)
        if sample_bernoulli(rng, 0.25):  # A highlight that does not touch the joint.
            rows_px += rng.normal(0, 0.08) * height
        waves = sample_smooth_curve(rng, width, sample_log_uniform(rng, 8, 60))
        rows_px += sigma_px * rng.uniform(0.1, 0.6) * waves
        envelope = np.exp(-((distance / sample_log_uniform(rng, 0.06, 1.5)) ** 2)) * (distance > 0)
        envelope *= np.exp(rng.uniform(0.1, 0.6) * sample_smooth_curve(rng, width, 10))
        envelope *= np.exp(rng.uniform(0, 0.3) * sample_smooth_curve(rng, width, 150))
        peak = envelope * min(intensity * sample_log_uniform(rng, 0.4, max_gain), 400)
        sigmas_px = sigma_px * np.exp(0.2 * sample_smooth_curve(rng, width, 12))
        sigmas_px = sigmas_px.clip(max=0.025 * height)
        Ridge(rows_px, sigmas_px, peak, rng.uniform(1.3, 2.2)).paint(canvas)
        if sample_bernoulli(rng, 0.5):  # Brushed metal spreads part of the light much farther.
            skirt_sigmas_px = (sigmas_px * rng.uniform(2, 6)).clip(max=0.04 * height)
            Ridge(rows_px, skirt_sigmas_px, peak * rng.uniform(0.05, 0.3)).paint(canvas)


def paint_bright_bar(rng: Generator, canvas: Floats, stripe: Ridge) -> None:
    """Add the thick, often saturated image of a short stripe in a torch or a housing."""
    height, width = canvas.shape
    lit_columns = np.flatnonzero(stripe.peak > 0)
    row = stripe.rows_px[lit_columns[len(lit_columns) // 2]]
    row = (row + rng.uniform(0.1, 0.9) * height) % height
    center = lit_columns.mean() / width + rng.normal(0, 0.04)
    half_length = np.ptp(lit_columns) / width * rng.uniform(0.35, 0.8)
    x = np.arange(width) / width - center
    rows_px = row + width * x * (rng.normal(0, 0.08) + rng.normal(0, 0.2) * x)
    sigma_px = max(_measure_stripe(stripe)[1] * rng.uniform(3, 8), height * 0.003)
    ramp = sample_log_uniform(rng, 0.01, 0.1)
    peak = make_trapezoid_window(width, center - half_length, center + half_length, ramp)
    peak *= np.exp(rng.uniform(0, 0.3) * sample_smooth_curve(rng, width, rng.uniform(15, 120)))
    peak *= sample_log_uniform(rng, 70, 600)
    sigmas_px = np.full(width, min(sigma_px, 0.02 * height))
    Ridge(rows_px, sigmas_px, peak, rng.uniform(1.6, 3.5)).paint(canvas)


def paint_corner_rays(rng: Generator, canvas: Floats, stripe: Ridge, joint_column: int) -> None:
    """Add faint, blurred rays from the joint in any direction, as along the root of a fillet."""
    height, width = canvas.shape
    column = _find_nearest_lit_column(stripe, joint_column)
    start = np.array([column, stripe.rows_px[column]]) / _RAY_REDUCTION
    rays = np.zeros((height // _RAY_REDUCTION + 1, width // _RAY_REDUCTION + 1), np.uint8)
    for angle_rad in rng.uniform(0, 2 * math.pi, rng.integers(1, 6)):
        direction = np.array([math.cos(angle_rad), math.sin(angle_rad)])
        end = start + direction * rays.shape[1] * rng.uniform(0.1, 0.7)
        points = np.rint([start, end]).astype(np.int32)
        cv2.polylines(rays, [points], False, rng.uniform(80, 255), 1, cv2.LINE_AA)
    blurred = cv2.GaussianBlur(rays.astype(np.float32), (0, 0), rng.uniform(0.7, 2.5))
    blurred = blurred * make_gaussian_window(rays.shape[1], column / width, rng.uniform(0.1, 0.4))
    gain = _measure_stripe(stripe)[0] * sample_log_uniform(rng, 0.04, 0.3) / (blurred.max() + 1)
    canvas += cv2.resize(blurred * gain, (width, height))


def paint_hot_spot(rng: Generator, canvas: Floats, stripe: Ridge, joint_column: int) -> None:
    """Add a saturated spot at the joint, or anywhere: the zeroth order of a diffractive lens."""
    height, width = canvas.shape
    column = _find_nearest_lit_column(stripe, joint_column)
    center_px = (float(column), float(stripe.rows_px[column]))
    if sample_bernoulli(rng, 0.35):
        center_px = (rng.uniform(0, width), rng.uniform(0, height))
    half_height_px = min(height * sample_log_uniform(rng, 0.012, 0.07), 0.04 * width)
    half_size_px = (half_height_px * sample_log_uniform(rng, 0.8, 3), half_height_px)
    add_textured_blob(rng, canvas, center_px, half_size_px, (3, 3), rng.uniform(100, 700))


def _find_nearest_lit_column(stripe: Ridge, column: int) -> int:
    lit_columns = np.flatnonzero(stripe.peak > 0)
    return int(lit_columns[np.abs(lit_columns - column).argmin()])


def _measure_stripe(stripe: Ridge) -> tuple[float, float]:
    """Return the median recorded peak and the median sigma in pixels of the bright columns."""
    is_bright = stripe.peak > 0.1 * stripe.peak.max()
    intensity = min(float(np.median(stripe.peak[is_bright])), SATURATION_LEVEL)
    return intensity, float(np.median(stripe.sigma_px[is_bright]))
