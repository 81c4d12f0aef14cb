"""Random stripe geometry, from a random workpiece under a random sensor."""

import math

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation.joints import sample_joint
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
)
from weldsight.simulation.sensor import Sensor

_MIN_LIT_FRACTION = 0.55  # Of the columns; a sample with fewer is rejected. Empirical.


def sample_trace(rng: Generator, size: Size) -> Floats:
    """Return the (W,) row of a random stripe in each column; NaN where it is absent."""
    width, height = size
    center_row = (height - 1) / 2
    while True:
        joint = sample_joint(rng)
        field_width_mm = max(12.0, joint.thickness_mm * sample_log_uniform(rng, 1.8, 9))
        x_mm: Floats = np.linspace(-field_width_mm, field_width_mm, 4 * width)
        if sample_bernoulli(rng, 0.3):
            z_mm = _sample_sheet_metal(rng, x_mm)
        else:
            z_mm = joint.compute_height_mm(x_mm)
        x_mm, z_mm = _apply_random_pose(rng, x_mm, z_mm + _sample_deformation(rng, x_mm))
        sensor = Sensor(
            size,
            mm_per_px=field_width_mm / width,
            standoff_mm=field_width_mm * rng.uniform(2, 6),
            triangulation_deg=rng.uniform(12, 70),
            roll_deg=rng.uniform(-48, 48) if sample_bernoulli(rng, 0.08) else rng.normal(0, 2),
        )
        rows_px = sensor.trace_surface(x_mm, z_mm)
        rows_px = center_row + sample_sign(rng) * (rows_px - center_row)
        rows_px += rng.uniform(-0.45, 0.45) * height  # The offset of a cropped sensor window.
        rows_px[(rows_px < 0) | (rows_px > height - 1)] = np.nan
        if np.isfinite(rows_px).mean() > _MIN_LIT_FRACTION:
            return rows_px[:: sample_sign(rng)].copy()


def _sample_sheet_metal(rng: Generator, x_mm: Floats) -> Floats:
    """Return z of a pressed part with flats, bends and overlaps, as in a car body."""
    half_width_mm = x_mm[-1]
    slope = np.full_like(x_mm, rng.normal(0, 0.3))
    steps = np.zeros_like(x_mm)  # In half widths.
    for bend_x_mm in rng.uniform(-0.5, 0.5, rng.integers(1, 6)) * half_width_mm:
        is_sharp = sample_bernoulli(rng, 0.5)
        bend_width_mm = half_width_mm * (1e-4 if is_sharp else rng.uniform(0.02, 0.2))
        blend = np.clip((x_mm - bend_x_mm) / bend_width_mm + 0.5, 0, 1)
        slope += (rng.normal(0, 0.6) - slope) * blend
        if sample_bernoulli(rng, 0.4):
            steps += (x_mm > bend_x_mm) * sample_sign(rng) * sample_log_uniform(rng, 0.015, 0.4)
    z_mm = np.cumsum(slope) * (x_mm[1] - x_mm[0]) + steps * half_width_mm
    return np.asarray(z_mm - z_mm[len(z_mm) // 2])


def _sample_deformation(rng: Generator, x_mm: Floats) -> Floats:
    """Return z offsets for warping, pipe curvature, and the step from a plate edge to the table."""
    half_width_mm = x_mm[-1]
    z_mm = np.zeros_like(x_mm)
    if sample_bernoulli(rng, 0.4):
        amplitude_mm = half_width_mm * sample_log_uniform(rng, 3e-4, 6e-3)
        z_mm += amplitude_mm * sample_smooth_curve(rng, len(x_mm), rng.uniform(4, 30))
    if sample_bernoulli(rng, 0.2):
        z_mm += rng.normal(0, 0.3) * x_mm**2 / half_width_mm
    for side in (-1, 1):
        if sample_bernoulli(rng, 0.27):
            is_off_plate = side * x_mm > rng.uniform(0.2, 0.45) * half_width_mm
            if sample_bernoulli(rng, 0.2):  # No table is in view.
                z_mm[is_off_plate] = np.nan
            else:
                z_mm[is_off_plate] -= sample_log_uniform(rng, 0.06, 0.5) * half_width_mm
    return z_mm


def _apply_random_pose(rng: Generator, x_mm: Floats, z_mm: Floats) -> tuple[Floats, Floats]:
    """Rotate a profile about the origin and shift it along x."""
    tilt_sigma_deg = 14 if sample_bernoulli(rng, 0.5) else 2
    tilt_rad = math.radians(rng.normal(0, tilt_sigma_deg))
    shift_mm = rng.uniform(-0.3, 0.3) * x_mm[-1]
    return (
        x_mm * math.cos(tilt_rad) - z_mm * math.sin(tilt_rad) + shift_mm,
        x_mm * math.sin(tilt_rad) + z_mm * math.cos(tilt_rad),
    )
