"""Workshop backgrounds under ambient light: plates, chessboards, cables and lamps.

They serve as hard negatives, because several of these objects resemble a stripe.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image, Size
from weldsight.simulation.ridges import Ridge
from weldsight.simulation.sampling import (
    make_gaussian_window,
    make_trapezoid_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_curve,
    sample_smooth_field,
)


@dataclass(frozen=True, eq=False)
class WorkshopBackground:
    """The background layer of a frame."""

    intensity: Floats  # (H, W)
    reflectance: Floats  # (H, W) from 0 to 1; it attenuates the stripe on dark surfaces
    contrast_tolerance: float = 1.0  # Scales the limit on its contrast relative to the stripe's.


def sample_background(rng: Generator, size: Size) -> WorkshopBackground:
    """Render a random workshop background for a frame of `size`."""
    width, height = size
    canvas = np.full((height, width), rng.uniform(30, 200), np.uint8)
    for _ in range(rng.integers(1, 5)):
        _paint_plate(rng, canvas)
    if sample_bernoulli(rng, 0.45):
        _paint_chessboard(rng, canvas)
    cable_count = int(rng.integers(1, 7)) * sample_bernoulli(rng, 0.75)
    for _ in range(cable_count):
        _paint_cable(rng, canvas)
    blur_sigma_px = max(0.5, height * sample_log_uniform(rng, 0.0006, 0.004))
    albedo = cv2.GaussianBlur(canvas, (0, 0), blur_sigma_px).astype(np.float32) / 255

    log_texture = rng.uniform(0, 0.35) * sample_smooth_field(rng, size, (4, 3))
    for _ in range(2):  # Stains, wood grain and brushed metal.
        grid_size = (int(sample_log_uniform(rng, 4, 250)), int(sample_log_uniform(rng, 4, 200)))
        amplitude = sample_log_uniform(rng, 0.01, 0.14)
        log_texture += amplitude * sample_smooth_field(rng, size, grid_size)
    ambient_intensity = sample_log_uniform(rng, 12, 230)
    intensity = albedo * cv2.exp(log_texture) * ambient_intensity
    if sample_bernoulli(rng, 0.3):  # Vignetting.
        intensity *= np.outer(
            make_gaussian_window(height, 0.5, rng.uniform(0.3, 1)),
            make_gaussian_window(width, 0.5, rng.uniform(0.3, 1)),
        )
    lamp_count = int(rng.integers(1, 4)) * sample_bernoulli(rng, 0.55)
    for _ in range(lamp_count):
        _paint_lamp(rng, intensity, ambient_intensity)
    if sample_bernoulli(rng, 0.3):
        _paint_specular_band(rng, intensity)

    reflectance = (albedo / max(float(albedo.max()), 0.01)) ** rng.uniform(0.1, 1.2)
    return WorkshopBackground(intensity, reflectance)


def _sample_quadrilateral(rng: Generator, canvas: Image, half_size: tuple[float, float]) -> Floats:
    """Return the (4, 2) corners of a rectangle in perspective. `half_size` is in frame heights."""
    height, width = canvas.shape
    angle_rad = rng.normal(0, 0.06) if sample_bernoulli(rng, 0.5) else rng.uniform(0, math.pi)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half_size
    corners += rng.normal(0, 0.1 * min(half_size), (4, 2))
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    rotation = np.array([[cos, sin], [-sin, cos]])
    center_px = rng.uniform(0.2, 0.8, 2) * (width, height)
    return np.asarray(corners @ rotation * height + center_px)


def _paint_plate(rng: Generator, canvas: Image) -> None:
    half_size = (sample_log_uniform(rng, 0.1, 1), sample_log_uniform(rng, 0.04, 0.6))
    corners_px = _sample_quadrilateral(rng, canvas, half_size).astype(int)
    intensity = rng.uniform(10, 230)
    cv2.fillPoly(canvas, [corners_px], intensity, cv2.LINE_AA)
    if sample_bernoulli(rng, 0.25):  # A cut edge reflects the light or casts a shadow.
        edge_intensity = intensity * rng.uniform(0.3, 1.4)
        cv2.polylines(canvas, [corners_px], True, edge_intensity, 2, cv2.LINE_AA)


def _paint_chessboard(rng: Generator, canvas: Image) -> None:
    column_count, row_count = (int(count) for count in rng.integers(4, 12, 2))
    dark, bright = rng.uniform(8, 60), rng.uniform(130, 255)
    squares = np.where(np.indices((row_count, column_count)).sum(axis=0) % 2, bright, dark)
    board = np.kron(squares, np.ones((40, 40)))
    board = np.pad(board, rng.integers(1, 50), constant_values=rng.choice([dark, bright]))
    height, width = board.shape
    half_width = rng.uniform(0.25, 0.55)
    source_px = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    target_px = _sample_quadrilateral(rng, canvas, (half_width, half_width * height / width))
    cv2.warpPerspective(
        board.astype(np.uint8),
        cv2.getPerspectiveTransform(source_px, target_px.astype(np.float32)),
        canvas.shape[::-1],
        dst=canvas,
        borderMode=cv2.BORDER_TRANSPARENT,
    )


def _paint_cable(rng: Generator, canvas: Image) -> None:
    """Paint a cable, scratch or straight edge that is darker or slightly brighter than `canvas`."""
    height, width = canvas.shape
    angle_rad = rng.uniform(0, 2 * math.pi) if sample_bernoulli(rng, 0.5) else rng.normal(0, 0.2)
    bend_rad = rng.uniform(0, 0.8) * sample_bernoulli(rng, 0.6)
    angles_rad = angle_rad + bend_rad * sample_smooth_curve(rng, 32, rng.uniform(3, 6))
    directions = np.stack([np.cos(angles_rad), np.sin(angles_rad)], axis=1)
    path_px = np.cumsum(directions * width * rng.uniform(0.002, 0.024), axis=0)
    points_px = (path_px - path_px[16] + rng.random(2) * (width, height)).astype(int)
    mask = np.zeros_like(canvas)
    thickness_px = max(1, round(height * sample_log_uniform(rng, 0.001, 0.012)))
    cv2.polylines(mask, [points_px], False, 255, thickness_px, cv2.LINE_AA)

    if sample_bernoulli(rng, 0.75):
        # A bright, straight cable would be indistinguishable from a stripe.
        contrast = rng.uniform(0.04, 0.3 + 0.5 * bend_rad)
    else:
        contrast = -rng.uniform(0.05, 0.4)
    cv2.addWeighted(canvas, 1, mask, contrast * np.ptp(canvas[::16, ::16]) / 255, 0, dst=canvas)


def _paint_lamp(rng: Generator, intensity: Floats, ambient_intensity: float) -> None:
    """Add a wide, bright band: a lamp, a fluorescent tube or sunlight."""
    is_vertical = sample_bernoulli(rng, 0.4)
    canvas = intensity.T if is_vertical else intensity
    height, width = canvas.shape
    x = np.linspace(-0.5, 0.5, width)
    rows_px = height * (rng.random() + rng.normal(0, 0.3) * x + rng.normal(0, 0.3) * x**2)
    if sample_bernoulli(rng, 0.6):
        peak = ambient_intensity * sample_log_uniform(rng, 0.15, 1.2)
    else:
        peak = sample_log_uniform(rng, 60, 600)
    # Only a faint band may be both long and narrow: a bright one would look like a thick stripe.
    is_faint = peak < 0.6 * ambient_intensity
    start, length = rng.uniform(-0.1, 0.9), rng.uniform(0.04, 0.9 if is_faint else 0.35)
    envelope = make_trapezoid_window(width, start, start + length, rng.uniform(0.02, 0.2))
    envelope *= np.exp(rng.uniform(0, 0.4) * sample_smooth_curve(rng, width, rng.uniform(10, 70)))
    sigma_px = height * sample_log_uniform(rng, 0.007 if is_faint else 0.01, 0.04)
    Ridge(rows_px, np.full(width, sigma_px), peak * envelope, rng.uniform(2, 5)).paint(canvas)


def _paint_specular_band(rng: Generator, intensity: Floats) -> None:
    """Add a lamp's reflection in rolled metal: a long, wide band that brings out stains."""
    is_vertical = sample_bernoulli(rng, 0.4)
    canvas = intensity.T if is_vertical else intensity
    height, width = canvas.shape
    x = np.linspace(-0.5, 0.5, width)
    rows_px = height * (rng.uniform(0.15, 0.85) + rng.normal(0, 0.5) * x)
    start = rng.uniform(-0.1, 0.6)
    end = start + rng.uniform(0.25, 0.9)
    envelope = make_trapezoid_window(width, start, end, sample_log_uniform(rng, 0.01, 0.3))
    typical_sigma_px = height * sample_log_uniform(rng, 0.01, 0.035)
    sigma_px = typical_sigma_px * np.exp(0.15 * sample_smooth_curve(rng, width, 8))
    band = np.zeros((height, width), np.float32)
    Ridge(rows_px, sigma_px, envelope, rng.uniform(1.5, 3)).paint(band)

    knot_count = int(sample_log_uniform(rng, 30, 300))
    contrast = rng.uniform(0.03, 0.3)
    stains = cv2.exp(contrast * sample_smooth_field(rng, (width, height), (knot_count, knot_count)))
    canvas *= 1 + sample_log_uniform(rng, 0.3, 2) * band * stains
