"""Plates in ambient light, with a closed butt joint or with marks that resemble one."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image
from weldsight.simulation.arc_effects import sample_haze, sample_spatter
from weldsight.simulation.extended.recording import apply_jpeg_compression
from weldsight.simulation.laser import Look, shine
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
    sample_smooth_field,
    sample_white_noise,
)

Surface = Literal["plain", "brushed", "scratched", "wood"]

FRAME_SIZE = (512, 720)
_MAX_JOINT_ANGLE_DEG = 30  # From the stripe's normal.
_MIN_JOINT_RADIUS_PX = 350
_MIN_JOINT_DISTANCE_PX = 24  # Between two joints, and from the stripe's ends.


@dataclass(frozen=True, eq=False)
class ClosedButtSample:
    """A frame with a horizontal stripe, and its ground truth."""

    frame: Image  # (H, W) uint8
    first_column: int
    rows_px: Floats  # (N,) the stripe's row in each column from `first_column` on
    stripe_width_px: float  # Full width at half maximum.
    joint_columns: tuple[float, ...]  # Where each joint crosses the stripe or its extension.


def render_closed_butt(
    rng: Generator,
    surface: Surface = "plain",
    *,
    joint_count: int = 1,
    edge_distance_px: float | None = None,
    arc: bool = False,
    jpeg_quality: int | None = None,
) -> ClosedButtSample:
    """Render a stripe on a `surface` that `joint_count` joints of similar appearance cross.

    With `edge_distance_px`, the plate ends that far from the stripe, on a wooden table. If it is
    negative, the stripe lies on the table. `arc` adds haze and spatter.
    """
    width, height = FRAME_SIZE
    first_column, stop_column = int(rng.uniform(0, 125)), int(width - rng.uniform(0, 125))
    x = np.arange(width) - width / 2
    rows_px = height / 2 + rng.normal(0, 10) + rng.normal(0, 0.06) * x + rng.normal(0, 3e-5) * x**2
    ambient_intensity = sample_log_uniform(rng, 25, 140)
    noise_sigma = sample_log_uniform(rng, 0.4, 2.0)

    intensity = ambient_intensity * _sample_reflectance(rng, surface)
    columns = _sample_joint_columns(rng, first_column, stop_column, joint_count)
    contrast = min(noise_sigma * sample_log_uniform(rng, 3, 25), 0.5 * ambient_intensity)
    appearance_seed = rng.integers(2**32)
    for column in columns:
        distance_px = _sample_arc_distance(rng, column, float(np.interp(column, x - x[0], rows_px)))
        intensity += _shade_joint(np.random.default_rng(appearance_seed), distance_px, contrast)
    if edge_distance_px is not None:
        table_gain = rng.uniform(1.1, 2) ** sample_sign(rng)
        table = ambient_intensity * table_gain * _sample_reflectance(rng, "wood")
        offsets_px = sample_sign(rng) * (np.arange(height)[:, None] - rows_px)
        table_fraction = np.clip(offsets_px - edge_distance_px + 0.5, 0, 1).astype(np.float32)
        intensity += table_fraction * (table - intensity)

    look = Look(
        sigma_px=sample_log_uniform(rng, 1.1, 4),
        peak=rng.uniform(100, 300),
        speckle=rng.uniform(0.05, 0.35),
        halo=sample_log_uniform(rng, 0.005, 0.05),
        span=(first_column / width, stop_column / width),
    )
    intensity += shine(rng, rows_px, height, look).intensity
    if arc:
        intensity += sample_haze(rng, FRAME_SIZE).glow + sample_spatter(rng, FRAME_SIZE)
    frame = _record_frame(rng, intensity, noise_sigma, jpeg_quality)
    stripe_rows_px = rows_px[first_column:stop_column]
    return ClosedButtSample(frame, first_column, stripe_rows_px, 2.355 * look.sigma_px, columns)


def _sample_joint_columns(rng: Generator, start: int, stop: int, count: int) -> tuple[float, ...]:
    """Return `count` ascending columns in start..stop, at least the minimum distance apart."""
    free_length_px = stop - start - (count + 1) * _MIN_JOINT_DISTANCE_PX
    offsets_px = np.sort(rng.uniform(0, free_length_px, count))
    return tuple((start + offsets_px + _MIN_JOINT_DISTANCE_PX * np.arange(1, count + 1)).tolist())


def _sample_arc_distance(rng: Generator, x_px: float, y_px: float) -> Floats:
    """Return the (H, W) signed distance from a random arc through a point, across the stripe."""
    angle_rad = math.radians(rng.uniform(-_MAX_JOINT_ANGLE_DEG, _MAX_JOINT_ANGLE_DEG))
    curvature = rng.uniform(-1, 1) / _MIN_JOINT_RADIUS_PX * sample_bernoulli(rng, 0.6)
    dx = np.arange(FRAME_SIZE[0], dtype=np.float32) - x_px
    dy = np.arange(FRAME_SIZE[1], dtype=np.float32)[:, None] - y_px
    # This form of the distance from a circle also holds at a curvature of 0.
    power = 2 * (dx * math.cos(angle_rad) + dy * math.sin(angle_rad)) + curvature * (dx**2 + dy**2)
    return np.asarray(power / (1 + np.sqrt(np.abs(1 + curvature * power))))


def _shade_joint(rng: Generator, distance_px: Floats, contrast: float) -> Floats:
    """Return the (H, W) intensity that a joint adds: a step in shade, or a line.

    Along the line, the lighting turns it from dark to bright, through a pair of both.
    """
    height = len(distance_px)
    u = np.clip(distance_px / sample_log_uniform(rng, 0.6, 1.6), -8, 8)
    if sample_bernoulli(rng, 0.15):
        return np.asarray(sample_sign(rng) * contrast * np.tanh(u) / 2)
    phase_rad = rng.uniform(0, 2 * math.pi) + rng.uniform(0, 0.7) * sample_smooth_curve(
        rng, height, 3
    )
    gain = contrast * np.exp(rng.uniform(0, 0.3) * sample_smooth_curve(rng, height, 12))
    even, odd = (gain * np.cos(phase_rad))[:, None], (gain * np.sin(phase_rad))[:, None]
    return np.asarray((even + odd * u) * np.exp(-0.5 * u**2))


def _sample_reflectance(rng: Generator, surface: Surface) -> Floats:
    """Return an (H, W) reflectance around 1, with shading, stains, and the surface's texture."""
    width, height = FRAME_SIZE
    log_reflectance = rng.uniform(0, 0.1) * sample_smooth_field(rng, FRAME_SIZE, (3, 3))
    stain_size_px = sample_log_uniform(rng, 3, 20)
    stains = sample_smooth_field(
        rng, FRAME_SIZE, (int(width / stain_size_px), int(height / stain_size_px))
    )
    log_reflectance += sample_log_uniform(rng, 0.005, 0.06) * np.maximum(stains - 1, 0)
    if sample_bernoulli(rng, 0.2):  # The soft edge of a shadow.
        distance_px = _sample_arc_distance(rng, rng.uniform(0, width), height / 2)
        log_reflectance += rng.uniform(0, 0.3) * np.tanh(distance_px / rng.uniform(8, 40))
    if surface == "brushed":
        log_reflectance += sample_log_uniform(rng, 0.005, 0.06) * _sample_grain(rng, 1.5, 3)
    if surface == "wood":
        log_reflectance += sample_log_uniform(rng, 0.015, 0.06) * _sample_grain(rng, 2, 10)
        fibers = sample_smooth_field(rng, FRAME_SIZE, (width // 2, height // 2))
        log_reflectance += sample_log_uniform(rng, 0.005, 0.03) * fibers
    if surface in ("scratched", "wood"):
        log_reflectance += _sample_scratches(rng)
    return np.exp(log_reflectance)


def _sample_grain(rng: Generator, min_spacing_px: float, max_spacing_px: float) -> Floats:
    """Return (H, W) parallel streaks with a sigma of about 1, in a random direction."""
    side_px = int(math.hypot(*FRAME_SIZE))
    spacing_px = sample_log_uniform(rng, min_spacing_px, max_spacing_px)
    grid_size = (int(side_px / spacing_px), int(sample_log_uniform(rng, 2, 20)))
    streaks = sample_smooth_field(rng, (side_px, side_px), grid_size)
    if sample_bernoulli(rng, 0.5):  # A few streaks are much stronger than the others.
        streaks *= 0.7 * np.abs(streaks)
    angle_deg = float(rng.choice([rng.uniform(0, 180), rng.normal(0, 3), rng.normal(90, 3)]))
    transform = cv2.getRotationMatrix2D((side_px / 2, side_px / 2), angle_deg, 1)
    transform[:, 2] += (np.array(FRAME_SIZE) - side_px) / 2
    return np.asarray(cv2.warpAffine(streaks, transform, FRAME_SIZE))


def _sample_scratches(rng: Generator) -> Floats:
    """Return the (H, W) log reflectance of straight scratches, 15 to 300 px long."""
    canvas = np.full(FRAME_SIZE[::-1], 128, np.uint8)
    for _ in range(int(sample_log_uniform(rng, 3, 60))):
        center_px, angle_rad = rng.random(2) * FRAME_SIZE, rng.uniform(0, math.pi)
        direction = np.array([math.cos(angle_rad), math.sin(angle_rad)])
        half_px = direction * sample_log_uniform(rng, 15, 300) / 2
        ends = np.rint(16 * np.array([center_px - half_px, center_px + half_px])).astype(np.int32)
        value = 128 + sample_sign(rng) * sample_log_uniform(rng, 10, 100)
        cv2.polylines(canvas, [ends], False, value, int(rng.integers(1, 3)), cv2.LINE_AA, 4)
    return np.asarray(cv2.GaussianBlur((canvas.astype(np.float32) - 128) / 400, (0, 0), 0.6))


def _record_frame(
    rng: Generator, intensity: Floats, noise_sigma: float, jpeg_quality: int | None
) -> Image:
    """Add pixel and column noise, quantize to 8 bits, and compress if `jpeg_quality` is given."""
    column_noise = sample_white_noise(rng, (FRAME_SIZE[0], 1)) * rng.uniform(0, 0.3)
    intensity = intensity + noise_sigma * (sample_white_noise(rng, FRAME_SIZE) + column_noise)
    frame: Image = cv2.convertScaleAbs(np.maximum(intensity, 0))
    return frame if jpeg_quality is None else apply_jpeg_compression(frame, jpeg_quality)
