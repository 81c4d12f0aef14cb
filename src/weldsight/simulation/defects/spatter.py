"""Rendering of spatter drops that adhere to the plate."""

import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.layers import BLACK, RUST, is_inside_image
from weldsight.simulation.defects.spots import SpotBatch
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform

_STEEL_COLOR = np.array([62.0, 64.0, 72.0])


def paint_spatter(
    rng: Generator, image: AnnotatedImage, centers_px: Floats, diameter_px: float
) -> None:
    """Paint and annotate a drop of about `diameter_px` at each (N, 2) center inside `image`."""
    centers_px = centers_px[is_inside_image(image, centers_px)]
    if len(centers_px) == 0:
        return
    irregularity = sample_log_uniform(rng, 0.03, 0.1)
    drops = SpotBatch.sample(rng, image, centers_px, diameter_px, irregularity)
    shade_spatter(rng, drops)
    drops.composite("spatter", blur_sigma_px=sample_log_uniform(rng, 0.35, 0.8), margin_px=0.8)


def shade_spatter(rng: Generator, drops: SpotBatch) -> None:
    """Paint the layers of `drops` as glossy spheres with cast shadows."""
    mask = drops.compute_mask(softness=rng.uniform(0, 0.2))

    if sample_bernoulli(rng, 0.5):  # A halo of condensed fume.
        fume_color = drops.surface_colors * (RUST / 170 if sample_bernoulli(rng, 0.6) else 0.4)
        halo = (1.7 - drops.radius).clip(0, 1) * (1 + 0.2 * drops.texture)
        drops.layers.paint(halo * drops.sample_uniform(rng, 0.1, 0.9), fume_color)
    shadow_radius = np.hypot(drops.toward_light + rng.uniform(0.1, 0.55), drops.across_light)
    drops.layers.paint(((1.25 - shadow_radius) * 2).clip(0, 1) * rng.uniform(0.2, 0.7), BLACK)

    # A drop reflects the plate around its edge, so it takes on much of the plate's color.
    steel_weight = rng.uniform(0, 0.7)
    color = (1 - steel_weight) * drops.surface_colors + steel_weight * _STEEL_COLOR
    drops.layers.paint(mask, color * drops.sample_uniform(rng, 0.65, 1.15)[:, 0])
    shading = 0.3 * drops.radius**2 - 0.35 * drops.toward_light + 0.2 * drops.texture + 0.2
    drops.layers.paint(mask * shading * rng.uniform(0.6, 1.5), color * 0.15)

    brightness, warmth = rng.uniform(140, 230), rng.uniform(-12, 12)
    highlight_color = drops.surface_colors * 0.6 + brightness + warmth * np.array([1, 0, -1])
    highlight = drops.sample_highlight(
        rng, toward_light=rng.uniform(0.1, 0.5), across_light=0, radius=rng.uniform(0.3, 0.7)
    )
    if sample_bernoulli(rng, 0.65):  # A second light source.
        highlight += drops.sample_highlight(
            rng,
            toward_light=rng.uniform(-0.6, 0.3),
            across_light=rng.uniform(-0.6, 0.6),
            radius=0.28,
        )
    highlight -= rng.uniform(0, 0.35)  # A smoother drop has a sharper highlight.
    drops.layers.paint(mask * highlight * drops.sample_uniform(rng, 0.5, 1.4), highlight_color)
