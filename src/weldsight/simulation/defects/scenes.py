"""Complete weld images: a bead, its defects, and optional disturbances."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Size
from weldsight.simulation.defects.beads import (
    BeadPath,
    WeldRelief,
    add_excess_metal,
    sample_bead_path,
    sample_relief,
)
from weldsight.simulation.defects.cracks import paint_crack
from weldsight.simulation.defects.distractors import paint_distractor
from weldsight.simulation.defects.lack_of_fusion import paint_lack_of_fusion
from weldsight.simulation.defects.lighting import paint_glare, paint_sparks, randomize_lighting
from weldsight.simulation.defects.pores import paint_pores
from weldsight.simulation.defects.shading import render_relief
from weldsight.simulation.defects.spatter import paint_spatter
from weldsight.simulation.defects.surface_finish import sample_metal
from weldsight.simulation.defects.welding_torch.occlusion import occlude_box, paint_random_torch
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_sign

DEFECT_CLASSES = ("crack", "pore", "spatter", "excess_metal", "lack_of_fusion")


def simulate_weld(
    rng: Generator, size: Size, metal: str | None = None, defects: Collection[str] | None = None
) -> AnnotatedImage:
    """Render an unoccluded image of one weld, with its annotations.

    `metal` is "steel", "stainless" or "aluminium". `defects` is a subset of `DEFECT_CLASSES`.
    Either is chosen at random if None.
    """
    if metal is None:
        metal = sample_metal(rng)
    if defects is None:
        class_count = rng.choice(4, p=(0.25, 0.35, 0.25, 0.15))
        defects = rng.choice(DEFECT_CLASSES, class_count, replace=False).tolist()
    if unknown := sorted(set(defects) - set(DEFECT_CLASSES)):
        raise ValueError(f"defects must be among {', '.join(DEFECT_CLASSES)}, got {unknown}")

    bead = sample_bead_path(rng, size)
    stacked_dimes = sample_bernoulli(rng, 0.2 if metal == "steel" else 0.7)
    relief = sample_relief(rng, bead, stacked_dimes)
    if "excess_metal" in defects:
        _add_lumps(rng, relief)
    image = AnnotatedImage.from_pixels(render_relief(rng, relief, metal), relief.annotations)
    if sample_bernoulli(rng, 0.25):
        paint_distractor(rng, image)
    for label, add_defect in _DEFECT_PAINTERS.items():
        if label in defects:
            add_defect(rng, image, bead)
    return image


def add_disturbances(rng: Generator, image: AnnotatedImage) -> None:
    """Randomize the lighting of `image`, and add a torch, sparks and glare at random."""
    if sample_bernoulli(rng, 0.5):
        if image.marks and sample_bernoulli(rng, 0.7):
            annotation = image.marks[rng.integers(len(image.marks))]
            occlude_box(rng, image, annotation.box_px, fraction=rng.uniform(0.1, 0.8))
        else:
            paint_random_torch(rng, image)
    if sample_bernoulli(rng, 0.25):
        paint_sparks(rng, image)
    if sample_bernoulli(rng, 0.25):
        paint_glare(rng, image)
    randomize_lighting(rng, image)


def _add_lumps(rng: Generator, relief: WeldRelief) -> None:
    # Use at most one lump per third of the bead: merged lumps would get two annotations.
    thirds = rng.permutation(3)[: rng.integers(1, 4)]
    start_px, end_px = relief.bead.compute_visible_span_px()
    length_px = end_px - start_px
    max_count = max(1, int(length_px / relief.bead.width_px / 2.5))
    for third in thirds[:max_count]:
        add_excess_metal(rng, relief, start_px + length_px * (third + rng.uniform(0.3, 0.7)) / 3)


def _add_lack_of_fusion(rng: Generator, image: AnnotatedImage, bead: BeadPath) -> None:
    side = sample_sign(rng)
    along_px = np.linspace(*_sample_interval_px(rng, bead, rng.uniform(0.8, 3.5)), 48)
    # Reverse the path on one toe, so that the bead is always on its left.
    paint_lack_of_fusion(rng, image, bead.compute_points_px(along_px[::side], side))


def _add_crack(rng: Generator, image: AnnotatedImage, bead: BeadPath) -> None:
    along_px = np.array(_sample_interval_px(rng, bead, rng.uniform(1, 4)))
    sides = rng.normal(0, 0.15, 2)
    if bead.has_crater and sample_bernoulli(rng, 0.6):  # A crater crack.
        _, crater_px = bead.compute_visible_span_px()
        along_px = crater_px - np.array([0, rng.uniform(0.5, 2)]) * bead.width_px
        sides[0] = 0
    elif sample_bernoulli(rng, 0.35):  # A transverse crack, which often extends into the plate.
        along_px = along_px.mean() + rng.normal(0, 0.12 * bead.width_px, 2)
        sides = rng.uniform(0.7, 1.6, 2) * (-1, 1)
    start_px, end_px = bead.compute_points_px(along_px, sides)
    paint_crack(rng, image, start_px, end_px)


def _add_pores(rng: Generator, image: AnnotatedImage, bead: BeadPath) -> None:
    if sample_bernoulli(rng, 0.6):  # Clustered porosity.
        count = int(sample_log_uniform(rng, 4, 25))
        length_in_widths, diameter_ratio_range = count * 0.12 + 0.3, (0.06, 0.16)
    else:
        count = int(rng.integers(1, 4))
        length_in_widths, diameter_ratio_range = 8, (0.09, 0.26)
    along_px = rng.uniform(*_sample_interval_px(rng, bead, length_in_widths), count)
    diameter_px = max(4.0, bead.width_px * sample_log_uniform(rng, *diameter_ratio_range))
    centers_px = bead.compute_points_px(along_px, rng.triangular(-0.8, 0, 0.8, count))
    paint_pores(rng, image, centers_px, diameter_px)


def _add_spatter(rng: Generator, image: AnnotatedImage, bead: BeadPath) -> None:
    count = int(sample_log_uniform(rng, 3, 30))
    sides = rng.choice((-1, 1), count) * (1.1 + rng.exponential(1.2, count))
    sides *= np.where(rng.random(count) < 0.06, 0.3, 1)  # A few drops land on the bead.
    span_px = bead.compute_visible_span_px()
    along_px = rng.uniform(*span_px, count)
    along_px[0], sides[0] = np.mean(span_px), 1.3 * sample_sign(rng)  # Keep one drop in view.
    diameter_px = max(4.0, bead.width_px * sample_log_uniform(rng, 0.07, 0.18))
    paint_spatter(rng, image, bead.compute_points_px(along_px, sides), diameter_px)


def _sample_interval_px(
    rng: Generator, bead: BeadPath, length_in_widths: float
) -> tuple[float, float]:
    """Return a random `along` interval, limited to 75% of the bead's visible length."""
    span_start_px, span_end_px = bead.compute_visible_span_px()
    span_px = span_end_px - span_start_px
    length_px = min(length_in_widths * bead.width_px, 0.75 * span_px)
    start_px = span_start_px + rng.uniform(0.08 * span_px, 0.92 * span_px - length_px)
    return start_px, start_px + length_px


# In painting order. Spatter comes last, because it lands on top of other defects.
_DEFECT_PAINTERS: dict[str, Callable[[Generator, AnnotatedImage, BeadPath], None]] = {
    "lack_of_fusion": _add_lack_of_fusion,
    "crack": _add_crack,
    "pore": _add_pores,
    "spatter": _add_spatter,
}
