"""Shading of a weld's relief with reflectance maps, and a simple camera model.

A reflectance map gives the radiance of a surface as a function of its unit normal's x and y.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image
from weldsight.simulation.defects.beads import WeldRelief
from weldsight.simulation.defects.surface_finish import SurfaceFinish, sample_finish
from weldsight.simulation.sampling import (
    sample_log_uniform,
    sample_sign,
    sample_smooth_field,
    sample_white_noise,
)

_REFLECTANCE_MAP_SIDE = 64
_LOOKUP_TABLE_SIDE = 256  # A map is upsampled to this, so that nearest-neighbor lookup suffices.


def render_relief(rng: Generator, relief: WeldRelief, metal: str) -> Image:
    """Render `relief` as (H, W, 3) 8-bit RGB, with a random finish, lighting and camera."""
    finish = sample_finish(rng, relief, metal)
    return _apply_camera_model(rng, _compute_radiance(rng, relief, finish))


def compute_normal_slopes(height_px: Floats) -> list[Image]:
    """Return the (H, W) x and y components of a height map's normals, scaled to z = 1."""
    return [cv2.Sobel(height_px, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=-0.5) for dx in (1, 0)]


def sample_reflectance_maps(rng: Generator, key_light_angle_rad: float) -> tuple[Floats, Floats]:
    """Return (S, S, 3) diffuse and specular reflectance maps for two to four random lights.

    `key_light_angle_rad` is the azimuth of the brightest light.
    """
    size = (_REFLECTANCE_MAP_SIDE, _REFLECTANCE_MAP_SIDE)
    axis = np.linspace(-1, 1, _REFLECTANCE_MAP_SIDE, dtype=np.float32)
    x, y = np.meshgrid(axis, axis)
    z = np.sqrt(np.maximum(1 - x * x - y * y, 0))
    environment = np.exp(sample_smooth_field(rng, size, (9, 9)) * 0.6) * (0.04 + 0.3 * z**4)
    specular = np.dstack([environment] * 3)
    diffuse = np.dstack([0.25 * z + 0.05] * 3)
    warmth = sample_sign(rng) * rng.uniform(0, 0.3)
    for light_index in range(int(rng.integers(2, 5))):
        is_key_light = light_index == 0
        angle_rad = key_light_angle_rad if is_key_light else rng.uniform(0, math.tau)
        tilt = rng.uniform(0.2, 0.55)
        light_x, light_y = tilt * math.cos(angle_rad), tilt * math.sin(angle_rad)
        warmth *= -1  # Alternate between daylight and warm artificial light.
        brightness = 1 if is_key_light else rng.uniform(0.3, 1)
        color = np.exp(np.array([0.8 * warmth, 0, -1.3 * warmth])) * brightness
        radius_x, radius_y = rng.uniform(0.05, 0.16, 2)
        distance_squared = ((x - light_x) / radius_x) ** 2 + ((y - light_y) / radius_y) ** 2
        specular += (5 / (1 + distance_squared * 0.5) ** 2.5)[..., None] * color
        lambertian = np.maximum((x * light_x + y * light_y) * 1.7 + z * (1 - tilt), 0)
        diffuse += lambertian[..., None] * color * 0.25
    diffuse += cv2.GaussianBlur(specular, (0, 0), _REFLECTANCE_MAP_SIDE * 0.06) * 0.4
    return diffuse, specular


def sample_shadow_map(rng: Generator, relief: WeldRelief, key_light_angle_rad: float) -> Floats:
    """Return an (H, W) attenuation: ambient occlusion, and the bead's shadow from the key light."""
    width_px = relief.bead.width_px
    kernel_side = 2 * round(width_px * 0.09) + 1
    mean_height_px = cv2.blur(relief.height_px, (kernel_side, kernel_side))
    concavity_px = np.clip(mean_height_px - relief.height_px, 0, width_px)
    ambient_occlusion = concavity_px * (rng.uniform(12, 40) / width_px)

    step_px = width_px * rng.uniform(0.08, 0.2)
    dx, dy = -step_px * math.cos(key_light_angle_rad), -step_px * math.sin(key_light_angle_rad)
    blocker_height_px = cv2.warpAffine(
        mean_height_px,
        np.array([[1, 0, dx], [0, 1, dy]]),
        relief.bead.size,
        borderMode=cv2.BORDER_REPLICATE,
    )
    cast_shadow = np.clip((blocker_height_px - relief.height_px) / step_px - 0.2, 0, 0.6)
    # Restrict both to the bead's vicinity, or a fillet's slope would darken the image border.
    vicinity = np.clip(1.5 - relief.toe_distance_px * (3 / width_px), 0, 1)
    return np.asarray((1 - cast_shadow * vicinity) / (1 + ambient_occlusion * vicinity), np.float32)


def _compute_radiance(rng: Generator, relief: WeldRelief, finish: SurfaceFinish) -> Floats:
    """Return the (3, H, W) linear radiance. It reuses the memory of `finish.albedo`."""
    width, height = relief.bead.size
    slope_x, slope_y = compute_normal_slopes(relief.height_px + finish.roughness_px)
    table_center = _LOOKUP_TABLE_SIDE / 2
    slope_scale = table_center / np.sqrt(1 + slope_x * slope_x + slope_y * slope_y)
    # The view direction varies across the image, which spreads a highlight over a flat plate.
    view_shift_per_px = rng.uniform(0.15, 0.4) * table_center / max(width, height)
    x = np.arange(width, dtype=np.float32) - width / 2
    y = np.arange(height, dtype=np.float32)[:, None] - height / 2
    table_x = slope_x * slope_scale + (table_center + x * view_shift_per_px)
    table_y = slope_y * slope_scale + (table_center + y * view_shift_per_px)
    columns = cv2.convertScaleAbs(np.maximum(table_x, 0, out=table_x))
    rows = cv2.convertScaleAbs(np.maximum(table_y, 0, out=table_y))
    indices = rows.astype(np.intp) * _LOOKUP_TABLE_SIDE + columns

    key_light_angle_rad = rng.uniform(0, math.tau)
    table_size = (_LOOKUP_TABLE_SIDE, _LOOKUP_TABLE_SIDE)
    diffuse_tables, specular_tables = (
        [cv2.resize(channel, table_size) for channel in cv2.split(reflectance_map)]
        for reflectance_map in sample_reflectance_maps(rng, key_light_angle_rad)
    )
    diffuse_weight = sample_shadow_map(rng, relief, key_light_angle_rad)
    specular_weight = diffuse_weight * finish.gloss
    diffuse_weight -= specular_weight
    radiance = finish.albedo
    for channel, diffuse, specular in zip(radiance, diffuse_tables, specular_tables, strict=True):
        channel *= (
            diffuse.take(indices, mode="wrap") * diffuse_weight
            + specular.take(indices, mode="wrap") * specular_weight
        )
    return radiance


def _apply_camera_model(rng: Generator, radiance: Floats) -> Image:
    """Convert (3, H, W) `radiance`, which is overwritten, to (H, W, 3) 8-bit RGB."""
    size = (radiance.shape[2], radiance.shape[1])
    coarse_gain = np.exp(sample_smooth_field(rng, (32, 32), (3, 3)) * rng.uniform(0.1, 0.3))
    exposure = float(sample_log_uniform(rng, 0.6, 1.5) / np.quantile(radiance[1, ::8, ::8], 0.99))
    radiance *= cv2.resize(coarse_gain, size) * exposure
    noise = sample_white_noise(rng, size) * sample_log_uniform(rng, 0.002, 0.012)
    blur_sigma_px = sample_log_uniform(rng, 0.4, 1.0)
    contrast = rng.uniform(1.05, 1.35)
    offset = 255 * 0.45 * (1 - contrast)
    white_balance = np.exp(rng.normal(0, 0.015, 3))
    channels = []
    for channel, gain in zip(radiance, white_balance, strict=True):
        blurred = cv2.GaussianBlur(channel, (5, 5), blur_sigma_px)
        tone_mapped = cv2.sqrt(1 - np.exp(blurred * -float(gain)))
        channels.append(
            cv2.addWeighted(tone_mapped, 255 * contrast, noise, 255, offset, dtype=cv2.CV_8U)
        )
    return cv2.merge(channels)
