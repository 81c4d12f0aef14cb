"""Placement of painted or pasted defects in a real image."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats, Image
from weldsight.simulation.defects.copy_paste import DefectCutout
from weldsight.simulation.defects.cracks import paint_crack
from weldsight.simulation.defects.distractors import paint_distractor
from weldsight.simulation.defects.pores import paint_pores
from weldsight.simulation.defects.spatter import paint_spatter
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform

_CELL_PX = 16  # Resolution of the contrast map from which positions are sampled.
_CANDIDATE_COUNT = 16  # Positions among which a crack's end is chosen.
_MIN_INTENSITY = 35  # In gray levels. A defect is invisible on a darker surface; empirical.
_MIN_CRACK_LENGTH_PX = 30  # Empirical.


def add_defects(
    rng: Generator,
    image: AnnotatedImage,
    classes: Collection[str],
    cutouts: Sequence[DefectCutout],
    scale: float,
) -> None:
    """Add annotated defects, and sometimes a distractor, to the textured parts of `image`.

    The `cutouts` are pasted at about `scale`. If there are none, a crack, pores or spatter is
    chosen at random, and painted if its label is in `classes`.
    """
    points_px = _sample_textured_points(rng, image.pixels, _CANDIDATE_COUNT + len(cutouts))
    if not len(points_px):
        return
    if sample_bernoulli(rng, 0.4):
        paint_distractor(rng, image)
    if cutouts:
        for cutout, center_px in zip(cutouts, points_px, strict=False):
            cutout.paste(rng, image, center_px, scale * sample_log_uniform(rng, 0.7, 1.3))
        return

    label = rng.choice(["crack", "pore", "spatter"], p=[0.7, 0.2, 0.1])
    if label not in classes:
        return
    start_px, short_side_px = points_px[0], min(image.pixels.shape[:2])
    if label == "crack":
        # Two textured points often lie on the same bead, and so does a crack between them.
        target_length_px = short_side_px * sample_log_uniform(rng, 0.15, 1)
        distances_px = np.linalg.norm(points_px - start_px, axis=1)
        end_px = points_px[np.abs(distances_px - target_length_px).argmin()]
        if np.linalg.norm(end_px - start_px) > _MIN_CRACK_LENGTH_PX:
            paint_crack(rng, image, start_px, end_px)
        return

    paint_spots, sigma_in_diameters = (paint_pores, 2) if label == "pore" else (paint_spatter, 8)
    diameter_px = sample_log_uniform(rng, 6, 24)
    count = int(sample_log_uniform(rng, 1, 9))
    centers_px = start_px + rng.normal(0, sigma_in_diameters * diameter_px, (count, 2))
    is_inside = ((centers_px > 0) & (centers_px < short_side_px)).all(1)
    paint_spots(rng, image, centers_px[is_inside], diameter_px)


def _sample_textured_points(rng: Generator, rgb: Image, count: int) -> Floats:
    """Return (count, 2) points weighted by local contrast, which peaks on a bead.

    The result is empty if the whole image is dark or flat.
    """
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    grid_size = (gray.shape[1] // _CELL_PX, gray.shape[0] // _CELL_PX)
    high_pass = cv2.absdiff(gray, cv2.blur(gray, (5, 5)))
    contrast = cv2.resize(high_pass, grid_size, interpolation=cv2.INTER_AREA)
    is_bright = cv2.resize(gray, grid_size, interpolation=cv2.INTER_AREA) > _MIN_INTENSITY
    weights = (cv2.medianBlur(contrast, 3).astype(float) ** 1.5 * is_bright).ravel()
    if not weights.any():
        return np.empty((0, 2))
    cell_indices = rng.choice(len(weights), count, p=weights / weights.sum())
    rows, columns = np.divmod(cell_indices, grid_size[0])
    return np.asarray(_CELL_PX * (np.column_stack([columns, rows]) + rng.random((count, 2))))
