"""Rendering of surface-breaking gas pores."""

from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.layers import BLACK, RUST, is_inside_image
from weldsight.simulation.defects.spots import SpotBatch
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform


def paint_pores(
    rng: Generator, image: AnnotatedImage, centers_px: Floats, diameter_px: float
) -> None:
    """Paint and annotate a pore of about `diameter_px` at each (N, 2) center inside `image`."""
    centers_px = centers_px[is_inside_image(image, centers_px)]
    if len(centers_px) == 0:
        return
    irregularity = sample_log_uniform(rng, 0.04, 0.13)
    pores = SpotBatch.sample(rng, image, centers_px, diameter_px, irregularity)
    shade_pores(rng, pores, max_softness=0.5)
    pores.composite("pore", blur_sigma_px=sample_log_uniform(rng, 0.35, 0.8), margin_px=1)


def shade_pores(rng: Generator, pores: SpotBatch, max_softness: float) -> None:
    """Paint the layers of `pores` as pits whose edges are up to `max_softness` radii wide."""
    highlight_color = pores.surface_colors * rng.uniform(1.3, 2) + rng.uniform(20, 70)
    mask = pores.compute_mask(softness=rng.uniform(0, max_softness))

    # The surface slopes down toward a pore, so the side nearer the light is in shadow.
    depression = (1 - (pores.radius - 1) / pores.sample_uniform(rng, 0.2, 0.65)).clip(0, 1)
    shadow = depression * (pores.toward_light + 0.4)
    pores.layers.paint(shadow * pores.sample_uniform(rng, 0.05, 0.4), BLACK)
    rim = depression * (1 - mask) * (0.25 - 0.6 * pores.toward_light + 0.5 * pores.texture)
    pores.layers.paint(rim * pores.sample_uniform(rng, 0.2, 1.4), highlight_color)

    oxide_color = RUST * rng.uniform(0, 0.25) * sample_bernoulli(rng, 0.4)
    darkness = pores.sample_uniform(rng, 0.6 if sample_bernoulli(rng, 0.5) else 0.85, 1.05)
    floor_opacity = darkness + (1.05 - darkness) * (pores.toward_light + 0.4 * pores.texture)
    floor_color = pores.surface_colors * rng.uniform(0.03, 0.2) + oxide_color
    pores.layers.paint(mask * floor_opacity, floor_color)

    if sample_bernoulli(rng, 0.6):  # Slag and a rough wall.
        wall = pores.texture - 0.4 * pores.toward_light - 0.2
        wall_opacity = wall * pores.sample_uniform(rng, 0.05, 0.35)
        pores.layers.paint(mask * wall_opacity, highlight_color * 0.8 + oxide_color)
    if sample_bernoulli(rng, 0.6):
        highlight = pores.sample_highlight(
            rng,
            toward_light=rng.uniform(-0.85, -0.35),
            across_light=0,
            radius=rng.uniform(0.2, 0.45),
        )
        strength = pores.sample_uniform(rng, -0.4, 0.9).clip(0, None)
        pores.layers.paint(mask * highlight * strength, highlight_color)
