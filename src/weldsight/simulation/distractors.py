"""Joints with a clamp, a hole, a plate's edge or a marker line beside them."""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats
from weldsight.simulation.joints import Joint
from weldsight.simulation.sampling import sample_sign


@dataclass(frozen=True)
class DistractedJoint(Joint):
    """A joint whose surface is raised by `step_mm` in `interval_mm`, or is dark there if NaN."""

    interval_mm: tuple[float, float] = (0.0, 0.0)
    step_mm: float = np.nan

    def compute_height_mm(self, x_mm: Floats) -> Floats:
        """Return the surface's z at each of `x_mm`; NaN where no light returns."""
        is_inside = (x_mm > self.interval_mm[0]) & (x_mm < self.interval_mm[1])
        return super().compute_height_mm(x_mm) + np.where(is_inside, self.step_mm, 0)


def add_distractor(rng: Generator, joint: Joint, min_distance_mm: float) -> DistractedJoint:
    """Add one random distractor, up to 12 mm beyond `min_distance_mm` from the joint's center."""
    length_mm, step_mm = (
        (rng.uniform(8, 40), rng.uniform(4, 15)),  # A clamp.
        (np.inf, -rng.uniform(3, 12)),  # The plate's edge, and the table.
        (rng.uniform(3, 8), np.nan),  # A hole.
        (rng.uniform(0.8, 2.5), np.nan),  # A marker line.
    )[rng.integers(4)]
    distance_mm, sign = min_distance_mm + rng.uniform(0, 12), sample_sign(rng)
    start_mm, end_mm = sorted((sign * distance_mm, sign * (distance_mm + length_mm)))
    return DistractedJoint(**asdict(joint), interval_mm=(start_mm, end_mm), step_mm=step_mm)
