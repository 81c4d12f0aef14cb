"""Camera frames of a true profile, from which a stripe finder gives its own errors."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Image
from weldsight.simulation.extended.reflections import (
    paint_corner_rays,
    paint_hot_spot,
    paint_specular_branches,
)
from weldsight.simulation.laser import LaserLight, finish_layer, sample_look, sample_stripe
from weldsight.simulation.profiles.projection import TrueProfile, sample_true_profile
from weldsight.simulation.reflections import paint_random_reflection
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform
from weldsight.simulation.scenes import simulate
from weldsight.simulation.sightings import sample_tracking_look

_WIDTH_TO_SIGMA_RATIO = 2.5  # Of a Gaussian stripe that is slightly saturated.


def render_random_profile(rng: Generator) -> tuple[Image, TrueProfile, float]:
    """Return a frame of a random cross-section, its true profile, and the stripe's width."""
    width = int(sample_log_uniform(rng, 450, 1500))
    height = int(width * rng.uniform(*((0.35, 0.8), (0.15, 0.35))[sample_bernoulli(rng, 0.15)]))
    look = sample_tracking_look(rng, round(0.75 * width))
    if sample_bernoulli(rng, 0.6):
        look = replace(sample_look(rng, height), span=(-1.0, 2.0), breaks=0)
        look = replace(look, peak=max(look.peak, 60), unevenness=min(look.unevenness, 0.6))
        look = replace(look, sigma_px=sample_log_uniform(rng, 0.6, 1 + 0.011 * width))
    is_specular = sample_bernoulli(rng, 0.12)
    if is_specular:  # A thin, dim stripe beside brighter reflections.
        sigma_px = max(0.6, width * sample_log_uniform(rng, 0.0005, 0.002))
        look = replace(look, sigma_px=sigma_px, peak=sample_log_uniform(rng, 25, 160))
    stripe_width_px = _WIDTH_TO_SIGMA_RATIO * look.sigma_px
    truth = sample_true_profile(rng, (width, height), stripe_width_px)

    stripe = sample_stripe(rng, np.where(truth.reflectances > 0, truth.rows_px, np.nan), look)
    stripe = replace(stripe, peak=stripe.peak * truth.reflectances)
    intensity = np.zeros((height, width), np.float32)
    stripe.paint(intensity)
    for _ in range(min(look.reflections, 2)):
        paint_random_reflection(rng, intensity, stripe)
    column = round(truth.joints[0].column) if truth.joints else width // 2
    if is_specular:
        paint_specular_branches(rng, intensity, stripe, column, max_gain=6)
    for paint_reflection in (paint_corner_rays, paint_hot_spot):
        if sample_bernoulli(rng, 0.1):
            paint_reflection(rng, intensity, stripe, column)
    laser = LaserLight(finish_layer(rng, intensity, look), stripe)
    arc, workshop = sample_bernoulli(rng, 0.6), sample_bernoulli(rng, 0.1)
    extended = sample_bernoulli(rng, 0.2)
    scene = simulate(
        rng, (width, height), laser=laser, arc=arc, workshop=workshop, extended=extended
    )
    return scene.frame, truth, stripe_width_px
