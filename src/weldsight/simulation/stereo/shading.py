"""Shading for stereo views: a shared diffuse texture, view-dependent highlights, and the camera."""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image
from weldsight.simulation.defects.beads import WeldRelief
from weldsight.simulation.defects.shading import (
    compute_normal_slopes,
    sample_reflectance_maps,
    sample_shadow_map,
)
from weldsight.simulation.defects.surface_finish import sample_finish
from weldsight.simulation.sampling import sample_log_uniform, sample_white_noise

# The inverse of `_apply_tone_curve`, as a lookup table for 8-bit values.
_RADIANCE_TABLE = -np.log(1 - (np.arange(256, dtype=np.float32) / 256) ** 2)


@dataclass(frozen=True, eq=False)
class WeldTexture:
    """Texture maps that are aligned with a weld's height map."""

    diffuse_rgb: Image  # (H, W, 3) 8-bit RGB, shaded without highlights
    gloss: Floats  # (H, W) from 0 (diffuse) to 1 (mirror)
    normals: Image  # (H, W, 2) x and y of the unit normals, including fine roughness
    specular_gain: Floats  # (S, S, 3) specular over diffuse reflectance, indexed by the normal

    def replace_diffuse(self, diffuse_rgb: Image) -> Self:
        """Return a copy with `diffuse_rgb`, and with less gloss where a flaw has changed it."""
        change = cv2.cvtColor(cv2.absdiff(diffuse_rgb, self.diffuse_rgb), cv2.COLOR_RGB2GRAY)
        gloss_gain = cv2.LUT(change, np.clip(1 - np.arange(256, dtype=np.float32) / 60, 0.1, 1))
        return replace(self, diffuse_rgb=diffuse_rgb, gloss=self.gloss * gloss_gain)

    def compute_radiance(
        self, texels_px: Floats, view_directions: Floats, specular_weight: float
    ) -> Floats:
        """Return (H, W, 3) linear radiance for the (H, W, 2) maps of `RayHits`."""
        diffuse_rgb, gloss, normals = (
            cv2.remap(texture, texels_px, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)
            for texture in (self.diffuse_rgb, self.gloss, self.normals)
        )
        # A facet reflects a light into the camera if its normal bisects the two directions.
        center = (len(self.specular_gain) - 1) / 2
        map_coordinates = cv2.addWeighted(normals, center, view_directions, -center / 2, center)
        # Compute diffuse * (1 + gloss * weight * (specular_gain - 1)) in place.
        radiance: Image = cv2.remap(
            (self.specular_gain - 1) * specular_weight,
            map_coordinates,
            None,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        radiance *= cv2.cvtColor(gloss, cv2.COLOR_GRAY2RGB)
        radiance += 1
        radiance *= cv2.LUT(diffuse_rgb, _RADIANCE_TABLE)
        return radiance


@dataclass(frozen=True)
class CameraResponse:
    """The imaging parameters that both cameras of a head share."""

    blur_sigma_px: float
    noise_sigma: float  # In gray levels.
    contrast: float

    @classmethod
    def sample(cls, rng: Generator) -> Self:
        """Return random parameters."""
        return cls(
            blur_sigma_px=rng.uniform(0.45, 0.85),
            noise_sigma=sample_log_uniform(rng, 0.8, 3),
            contrast=rng.uniform(1.05, 1.3),
        )

    def expose_image(self, rng: Generator, radiance: Floats, exposure: float) -> Image:
        """Convert (H, W, 3) linear `radiance` to noise-free 8-bit RGB."""
        channel_gains = exposure * np.exp(rng.normal(0, 0.015, 3))
        blurred = cv2.GaussianBlur(radiance, (5, 5), self.blur_sigma_px * rng.uniform(0.9, 1.1))
        values = _apply_tone_curve(cv2.transform(blurred, np.diag(channel_gains)))
        offset = 255 * 0.2 * (1 - self.contrast)
        return cv2.addWeighted(values, 255 * self.contrast, values, 0, offset, dtype=cv2.CV_8U)

    def add_noise(self, rng: Generator, rgb: Image) -> Image:
        """Return 8-bit `rgb` plus monochrome Gaussian noise."""
        noise = sample_white_noise(rng, (rgb.shape[1], rgb.shape[0]))
        noise_rgb = cv2.cvtColor(noise, cv2.COLOR_GRAY2RGB)
        return cv2.addWeighted(rgb, 1, noise_rgb, self.noise_sigma, 0, dtype=cv2.CV_8U)


def sample_weld_texture(rng: Generator, relief: WeldRelief, metal: str) -> WeldTexture:
    """Return the texture maps of `relief`, with a random finish and lighting."""
    finish = sample_finish(rng, relief, metal)
    slope_x, slope_y = compute_normal_slopes(relief.height_px + finish.roughness_px)
    normal_z = 1 / np.sqrt(1 + slope_x * slope_x + slope_y * slope_y)
    normals = cv2.merge([slope_x * normal_z, slope_y * normal_z])
    key_light_angle_rad = rng.uniform(0, math.tau)
    diffuse_map, specular_map = (
        reflectance_map.astype(np.float32)
        for reflectance_map in sample_reflectance_maps(rng, key_light_angle_rad)
    )
    map_coordinates = (normals + 1) * ((len(diffuse_map) - 1) / 2)
    shadow_map = sample_shadow_map(rng, relief, key_light_angle_rad)
    radiance: Image = cv2.remap(diffuse_map, map_coordinates, None, cv2.INTER_LINEAR)
    radiance *= cv2.merge([channel * shadow_map for channel in finish.albedo])
    radiance *= float(sample_log_uniform(rng, 0.5, 1.1) / np.quantile(radiance[::8, ::8, 1], 0.99))
    return WeldTexture(
        diffuse_rgb=cv2.convertScaleAbs(_apply_tone_curve(radiance), alpha=255),
        gloss=finish.gloss,
        normals=normals,
        specular_gain=specular_map / diffuse_map,
    )


def _apply_tone_curve(radiance: Image) -> Image:
    """Overwrite `radiance` with sqrt(1 - exp(-radiance)), which is from 0 to 1, and return it."""
    np.exp(np.negative(radiance, out=radiance), out=radiance)
    return np.sqrt(np.subtract(1, radiance, out=radiance), out=radiance)
