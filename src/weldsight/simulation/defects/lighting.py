"""Lighting effects on a weld image: sparks, arc glare and illumination changes."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Image, Size
from weldsight.simulation.arc_effects import sample_spatter
from weldsight.simulation.defects.paths import make_unit_vector
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_smooth_field

_UNIT_RAMP = np.linspace(0, 1, 256)  # The input of a lookup table, normalized.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601
_GLARE_GRID_SIDE = 96  # Glare is smooth, so it is rendered at this size and upsampled.
_MIN_OCCLUDING_GLARE = 230  # Of 255: it leaves under 10% of the scene's contrast.
_MIN_OCCLUDING_HEAT = 140  # Of 255: a hotter spark leaves under 25% of the scene's contrast.
_SUBPIXEL_BITS = 4  # Fractional bits of the coordinates passed to OpenCV.


def paint_sparks(rng: Generator, image: AnnotatedImage) -> None:
    """Paint flying sparks, and mark their thick, opaque parts as occluded."""
    height, width = image.pixels.shape[:2]
    size = (width, height)
    if sample_bernoulli(rng, 0.25):
        heat = cv2.convertScaleAbs(sample_spatter(rng, size))
    else:
        heat = _sample_spark_heat(rng, size)

    # Cool edges are orange and translucent. Hot cores are opaque, and yellow or white.
    edge_color = (255, rng.uniform(70, 190), rng.uniform(0, 70))
    core_color = (255, rng.uniform(225, 255), rng.uniform(130, 255))
    if sample_bernoulli(rng, 0.25):
        green = rng.uniform(130, 255)
        edge_color = core_color = (255, green, green * rng.uniform(0.2, 1))
    opacities = np.minimum(_UNIT_RAMP / 0.7, 1)[:, None]
    core_weights = np.clip(2 * _UNIT_RAMP - 1, 0, 1)[:, None]
    colors = edge_color + np.subtract(core_color, edge_color) * core_weights
    heat_rgb = cv2.cvtColor(heat, cv2.COLOR_GRAY2RGB)
    transparency = cv2.LUT(heat_rgb, _make_lookup_table(255 * (1 - opacities)))
    emission = cv2.LUT(heat_rgb, _make_lookup_table(colors * opacities))
    pixels = cv2.add(cv2.multiply(image.pixels, transparency, scale=1 / 255), emission)
    if sample_bernoulli(rng, 0.6):
        reduced_heat = cv2.resize(heat, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
        halo = cv2.GaussianBlur(reduced_heat, (0, 0), rng.uniform(0.8, 3))[..., None]
        halo_rgb = cv2.convertScaleAbs(halo * np.array(edge_color), alpha=rng.uniform(0.3, 1) / 255)
        pixels = cv2.add(pixels, cv2.resize(halo_rgb, size))
    image.pixels[:] = pixels

    # A morphological opening. The kernel's size is even, so the two steps need opposite anchors.
    is_opaque = (heat > _MIN_OCCLUDING_HEAT).view(np.uint8)
    kernel = np.ones((4, 4), np.uint8)
    opened = cv2.dilate(cv2.erode(is_opaque, kernel, anchor=(1, 1)), kernel, anchor=(2, 2))
    image.hidden |= opened > 0


def paint_glare(
    rng: Generator, image: AnnotatedImage, center_px: ArrayLike | None = None, strength: float = 1
) -> None:
    """Paint arc glare around `center_px` (random if None), and mark saturated areas as occluded."""
    height, width = image.pixels.shape[:2]
    size, grid_size = (width, height), (_GLARE_GRID_SIDE, _GLARE_GRID_SIDE)
    center = rng.uniform(-0.1, 1.1, 2) * size if center_px is None else np.asarray(center_px)
    positions = (np.arange(_GLARE_GRID_SIDE, dtype=np.float32) + 0.5) / _GLARE_GRID_SIDE
    scale_px = math.sqrt(width * height)
    x = (positions * width - float(center[0])) / scale_px
    y = (positions[:, None] * height - float(center[1])) / scale_px
    distance = np.hypot(x, y * sample_log_uniform(rng, 0.75, 1.33))
    if sample_bernoulli(rng, 0.3):  # Rays from scratches on the cover glass.
        rays = rng.normal(0, rng.uniform(0.04, 0.15), int(rng.integers(12, 50)))
        ray_angles_rad = np.linspace(0, math.tau, len(rays), endpoint=False)
        distance *= np.exp(np.interp(np.arctan2(y, x), ray_angles_rad, rays, period=math.tau))

    bloom = np.exp(-((distance / sample_log_uniform(rng, 0.1, 0.5)) ** rng.uniform(1, 2)))
    glow = rng.uniform(0.3, 0.9) * bloom + rng.uniform(0, 0.15)
    if sample_bernoulli(rng, 0.4):
        smoke = sample_smooth_field(rng, grid_size, (5, 5))
        smoke += 0.5 * sample_smooth_field(rng, grid_size, (13, 13))
        glow += rng.uniform(0.03, 0.16) * np.maximum(smoke + 0.5, 0) * np.sqrt(bloom)
    glare = np.minimum(glow, 0.85)[..., None] * np.array(_sample_glare_tint(rng), np.float32)
    if sample_bernoulli(rng, 0.5):  # The arc itself is in view.
        arc = np.exp(-((distance / sample_log_uniform(rng, 0.015, 0.1)) ** 2))
        glare += rng.uniform(1, 3) * arc[..., None]

    # Screen blending: the glare also reduces the contrast underneath.
    veil = cv2.resize(cv2.convertScaleAbs(glare, alpha=255 * strength), size)
    image.pixels[:] = cv2.add(cv2.multiply(image.pixels, ~veil, scale=1 / 255), veil)
    image.hidden |= cv2.inRange(veil, np.full(3, _MIN_OCCLUDING_GLARE), np.full(3, 255)) > 0


def randomize_lighting(rng: Generator, image: AnnotatedImage) -> None:
    """Randomly change exposure, gamma, contrast, saturation, white balance and shading."""
    strength = rng.uniform(1.5, 2.5) if sample_bernoulli(rng, 0.15) else rng.uniform(0.3, 1)
    exposure, gamma, contrast, saturation = np.exp(
        strength * rng.uniform((-0.4, -0.3, -0.3, -0.5), (0.25, 0.3, 0.2, 0.35))
    )
    white_balance = np.exp(strength * rng.uniform(-0.09, 0.09, 3))
    pixels = image.pixels
    if sample_bernoulli(rng, 0.08):  # A monochrome camera.
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        white_balance[:] = 1
    elif sample_bernoulli(rng, 0.6):
        pixels = cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) * _LUMA_WEIGHTS)
    if sample_bernoulli(rng, 0.4):
        grid_size = (int(rng.integers(2, 5)), int(rng.integers(2, 5)))
        shading = sample_smooth_field(rng, (48, 48), grid_size)
        if sample_bernoulli(rng, 0.35):  # A shadow with a sharp edge.
            shading = np.tanh(rng.uniform(2, 10) * shading) - 0.7
        coarse_gain = np.exp(np.clip(0.2 * strength * shading, -1, 0.5))
        gain = cv2.resize(cv2.convertScaleAbs(coarse_gain, alpha=128), pixels.shape[1::-1])
        pixels = cv2.multiply(pixels, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), scale=1 / 128)
    tone_curve = (_UNIT_RAMP**gamma - 0.4) * contrast + 0.4
    table = _make_lookup_table(255 * exposure * np.outer(tone_curve, white_balance))
    image.pixels[:] = cv2.LUT(pixels, table)


def _sample_glare_tint(rng: Generator) -> tuple[float, float, float]:
    """Return bluish or orange RGB gains."""
    if sample_bernoulli(rng, 0.7):
        red = rng.uniform(0.5, 0.95)
        return red, rng.uniform(0.9 * red, 0.97), 1.0
    green = rng.uniform(0.65, 0.95)
    return 1.0, green, green * rng.uniform(0.5, 0.95)


def _make_lookup_table(values: Image) -> Image:
    """Convert (256, channels) values to a uint8 table for `cv2.LUT`."""
    return np.asarray(values.clip(0, 255).round()[:, None], np.uint8)


def _sample_spark_heat(rng: Generator, size: Size) -> Image:
    """Return an (H, W) uint8 heat map of streaks and drops, usually radiating from one point."""
    heat = np.zeros(size[::-1], np.uint8)
    scale_px = math.sqrt(heat.size)
    source_px = rng.uniform(0, 1, 2) * size
    mean_angle_rad, angle_sigma_rad = rng.uniform(0, math.tau), sample_log_uniform(rng, 0.4, 4)
    count = int(sample_log_uniform(rng, 3, 60))
    typical_thickness_px = scale_px * sample_log_uniform(rng, 0.0035, 0.075 / math.sqrt(count))
    range_px = scale_px * rng.uniform(0.15, 0.7)
    drop_probability = rng.uniform(0, 0.7)
    is_radial = sample_bernoulli(rng, 0.75)
    gravity = rng.uniform(0, 0.25) * sample_bernoulli(rng, 0.4)
    times = np.linspace(0, 1, 6)[:, None]
    heat_levels = np.minimum(rng.uniform(rng.uniform(70, 255), 400, count), 255)

    for heat_level in np.sort(heat_levels):  # The hottest is drawn last, on top.
        angle_rad = mean_angle_rad + rng.normal(0, angle_sigma_rad)
        direction = make_unit_vector(angle_rad)
        if is_radial:
            start_px = source_px + direction * range_px * rng.random()
        else:
            start_px = rng.random(2) * size
        thickness_px = typical_thickness_px * sample_log_uniform(rng, 0.4, 1.8)
        if sample_bernoulli(rng, drop_probability):
            axes_px = (2 * thickness_px * sample_log_uniform(rng, 1, 2.5), 2 * thickness_px)
            ellipse = (tuple(start_px), axes_px, math.degrees(angle_rad))
            cv2.ellipse(heat, ellipse, heat_level, cv2.FILLED, cv2.LINE_AA)
            continue
        length_px = range_px * rng.uniform(0.08, 0.6)
        path_px = start_px + length_px * (times * direction + times**2 * (0, gravity))
        points = np.rint(2**_SUBPIXEL_BITS * path_px).astype(np.int32)
        thickness = max(1, round(thickness_px))
        cv2.polylines(heat, [points], False, heat_level, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    blur_sigma_px = 0.4 + typical_thickness_px * sample_log_uniform(rng, 0.02, 0.35)
    return cv2.GaussianBlur(heat, (0, 0), blur_sigma_px)
