"""Close-up backgrounds: the workpiece under ambient light, with edges where the stripe has them."""

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation.background import WorkshopBackground
from weldsight.simulation.extended.traces import Trace
from weldsight.simulation.sampling import (
    make_gaussian_window,
    make_trapezoid_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_curve,
    sample_smooth_field,
    sample_white_noise,
)

_CONTRAST_TOLERANCE = 2.0  # These surfaces have no bright lines that a stripe must outshine.


def sample_surfaces(
    rng: Generator, size: Size, trace: Trace, trace_height: int
) -> WorkshopBackground:
    """Render the faces that `trace`, from a frame of `trace_height` rows, crosses."""
    width, height = size
    lit_columns = np.flatnonzero(np.isfinite(trace.rows_px))
    joint_y = 0.5
    if len(lit_columns):
        column = lit_columns[np.abs(lit_columns - trace.joint_column).argmin()]
        joint_y = trace.rows_px[column] / trace_height
    y = np.linspace(0, 1, height) - joint_y
    kink, curvature = rng.normal(0, (0.15, 0.3)) * (rng.random(2) < 0.4)
    seam_shift = rng.normal(0, 0.15) * y + kink * np.abs(y) + curvature * y**2
    albedo = _sweep_profile(_sample_face_profile(rng, width, trace), width * seam_shift)

    log_texture = rng.uniform(0.05, 0.4) * sample_smooth_field(rng, size, (4, 3))
    grid_size = (int(sample_log_uniform(rng, 3, 200)), int(sample_log_uniform(rng, 3, 120)))
    log_texture += sample_log_uniform(rng, 0.01, 0.12) * sample_smooth_field(rng, size, grid_size)
    if sample_bernoulli(rng, 0.35):  # Soft highlights along a tube or a rolled plate.
        bands = sample_smooth_curve(rng, height, rng.uniform(6, 30)) * rng.uniform(0.08, 0.35)
        x = np.linspace(0, 1, width) - trace.joint_column / len(trace.rows_px)
        shift = np.where(x < 0, *rng.normal(0, 0.25, 2)) * x
        log_texture += _sweep_profile(bands, height * shift).T
    albedo *= cv2.exp(log_texture)
    if sample_bernoulli(rng, 0.25):
        albedo += _sample_glints(rng, size)
    if sample_bernoulli(rng, 0.35):
        _paint_blurred_surroundings(rng, albedo, joint_y)
    intensity = albedo * sample_log_uniform(rng, 6, 170)
    return WorkshopBackground(intensity, np.ones_like(intensity), _CONTRAST_TOLERANCE)


def _sample_face_profile(rng: Generator, width: int, trace: Trace) -> Floats:
    """Return the (width,) albedo across the seam: faces, their edges, and dark intervals."""
    face_indices = np.searchsorted(np.sort(trace.edges), np.arange(width) / width)
    face_albedos = np.exp(rng.normal(0, rng.uniform(0.05, 0.5), len(trace.edges) + 1))
    profile = face_albedos[face_indices] / face_albedos.max()
    for edge in trace.edges:
        if sample_bernoulli(rng, 0.6):
            line = make_gaussian_window(width, edge, sample_log_uniform(rng, 0.0015, 0.012))
            profile *= 1 + rng.uniform(-0.9, 0.9) * line
    for start, end in trace.dark_intervals:
        ramp = sample_log_uniform(rng, 0.002, 0.02)
        profile *= 1 - rng.uniform(0.3, 0.95) * make_trapezoid_window(width, start, end, ramp)
    return np.asarray(profile, np.float32)


def _sweep_profile(profile: Floats, shifts_px: Floats) -> Floats:
    """Return (N, M) copies of the (M,) `profile`, each shifted by one of the (N,) `shifts_px`."""
    map_x = np.arange(len(profile), dtype=np.float32) - shifts_px.astype(np.float32)[:, None]
    swept = cv2.remap(
        profile[None], map_x, np.zeros_like(map_x), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    return np.asarray(swept, np.float32)


def _sample_glints(rng: Generator, size: Size) -> Floats:
    """Return an (H, W) patch of bright grains, as on blasted or cast metal."""
    width, height = size
    grain_px = rng.uniform(1, 4)
    noise = sample_white_noise(rng, (int(width / grain_px) + 1, int(height / grain_px) + 1))
    grains = cv2.resize(np.maximum(noise - rng.uniform(0, 2), 0), size) * rng.uniform(0.1, 0.7)
    grains *= make_gaussian_window(height, rng.random(), rng.uniform(0.08, 0.4))[:, None]
    grains *= make_gaussian_window(width, rng.random(), rng.uniform(0.08, 0.4))
    return np.asarray(grains, np.float32)


def _paint_blurred_surroundings(rng: Generator, albedo: Floats, joint_y: float) -> None:
    """Replace one side of `albedo`, beyond the part's outline, by a defocused room."""
    height, width = albedo.shape
    grid_size = (int(rng.integers(4, 24)), int(rng.integers(3, 12)))
    room = cv2.exp(rng.uniform(0.05, 0.6) * sample_smooth_field(rng, (width, height), grid_size))
    room = room * sample_log_uniform(rng, 0.2, 1.8)
    side = 1 if joint_y < 0.5 else -1
    distance = sample_log_uniform(rng, 0.003, 0.5)  # The stripe may run right beside the edge.
    outline = joint_y + distance * (side + 0.3 * sample_smooth_curve(rng, width, 3))
    y = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    sharpness = side / sample_log_uniform(rng, 0.004, 0.05)
    albedo += (room - albedo) * np.clip((y - outline.astype(np.float32)) * sharpness, 0, 1)
