"""Simulated frames for the benchmarks. Their seeds differ from those of training."""

from dataclasses import replace

import numpy as np

from weldsight.simulation.scenes import Scene, sample_laser_light, simulate
from weldsight.simulation.sightings import (
    JointSample,
    sample_prepared_joint,
    sample_tracking_look,
    sight,
)


def simulate_tracking_scene(seed: int, arc: bool, size: tuple[int, int] = (1440, 1080)) -> Scene:
    """Render a random joint under a seam-tracking sensor that is focused and exposed for it."""
    rng = np.random.default_rng([seed, arc, 7])
    appearance = sample_tracking_look(rng, size[1])
    appearance = replace(
        appearance, breaks=int(rng.integers(2)), reflections=int(rng.integers(2)) * arc
    )
    return simulate(
        rng, size, laser=sample_laser_light(rng, size, appearance), arc=arc, workshop=False
    )


def simulate_random_scene(seed: int, extended: bool = False, **choices: bool) -> Scene:
    """Render a scene from the basic or the extended range; both include invisible stripes."""
    return simulate(np.random.default_rng([seed, 2, 7]), extended=extended, **choices)


def render_random_joint(name: str, seed: int, arc: bool) -> JointSample:
    """Render a joint of the type `name` at a random position near the center of the view."""
    rng = np.random.default_rng([seed, arc, 15, *name.encode()])
    joint, shift_mm = sample_prepared_joint(rng, name), (rng.uniform(-12, 12), rng.uniform(-8, 8))
    return sight(rng, joint, shift_mm=shift_mm, roll_deg=rng.uniform(-3, 3), arc=arc)
