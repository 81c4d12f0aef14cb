"""The projection of a random cross-section into the columns of a random sensor."""

import cmath
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from weldsight.array_types import Floats, Mask
from weldsight.jit import jit_compile
from weldsight.simulation.profiles.cross_sections import sample_cross_section
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_sign

_MIN_GAP_PX = 0.9  # A narrower gap may fall between two columns.
_MIN_LIT_FRACTION = 0.45  # Of the columns; a sample with fewer is rejected.


class ProjectedJoint(NamedTuple):
    """An `OutlineJoint` in the image. Each side is a list of surface indices."""

    names: tuple[str, ...]
    column: float
    width_px: float
    sides: list[list[int]]
    min_side_fraction: float


class TrueProfile(NamedTuple):
    """What a sensor would see in each of its W columns, without noise."""

    rows_px: Floats  # (W,), also where there is no light.
    reflectances: Floats  # (W,), 0 where there is no light.
    labels: NDArray[np.intp]  # (W,) `SurfaceLabel`.
    surface_indices: NDArray[np.intp]  # (W,)
    is_outlier: Mask  # (W,) on a spatter drop.
    joints: list[ProjectedJoint]
    height_scale: float  # The height of a row over the width of a column, positive upward.


def sample_true_profile(
    rng: Generator, size_px: tuple[int, int], stripe_width_px: float
) -> TrueProfile:
    """Return a random cross-section in a frame of `size_px`, whose stripe runs left to right."""
    while True:
        profile = _project_cross_section(rng, size_px, stripe_width_px)
        if np.count_nonzero(profile.reflectances) > _MIN_LIT_FRACTION * size_px[0]:
            return profile


def _project_cross_section(
    rng: Generator, size_px: tuple[int, int], stripe_width_px: float
) -> TrueProfile:
    width, height = size_px
    # Rows per column on a slope of 45 degrees. It is small at a narrow triangulation angle.
    foreshortening = sample_log_uniform(rng, *((0.3, 1.3), (0.08, 1.8))[rng.integers(2)])
    min_height = max(1.0, 0.2 * stripe_width_px) / (foreshortening * width)
    outline = sample_cross_section(rng, min_height)
    rotation = cmath.rect(1, rng.normal(0, 0.2 if sample_bernoulli(rng, 0.35) else 0.03))
    parallax = rng.normal(0, 0.12) * sample_bernoulli(rng, 0.6)  # Lateral shift per height.
    shear = rng.normal(0, 0.25 if sample_bernoulli(rng, 0.3) else 0.02)
    mirror, flip, center = sample_sign(rng), sample_sign(rng), 0.06 + 0.88 * rng.beta(2, 2)

    def project(points: NDArray[np.complex128]) -> tuple[Floats, Floats]:
        points = points * rotation
        x = mirror * (points.real + parallax * points.imag)
        return (x + center) * width, (foreshortening * points.imag + shear * x) * width

    surfaces = outline.surfaces
    counts = [len(surface.points) for surface in surfaces]
    x_px, heights_px = project(np.concatenate([surface.points for surface in surfaces]))
    vertex_surfaces = np.repeat(np.arange(len(surfaces)), counts)
    rows_px, indices, slopes = _rasterize_upper_envelope(x_px, heights_px, vertex_surfaces, width)
    is_lit = (indices >= 0) & (np.abs(slopes) < rng.uniform(4, 9))
    # Keep the joint's origin in the frame, and as much of the rest as fits.
    offset_px = rng.uniform(0.2, 0.8) * height - np.clip(
        np.median(rows_px) * flip / 2, -height, height
    )
    rows_px = flip * rows_px + np.clip(offset_px, 0.08 * height, 0.92 * height)
    is_lit &= (rows_px > 0) & (rows_px < height - 1)

    index_of = {id(surface): index for index, surface in enumerate(surfaces)}
    joints = [
        ProjectedJoint(
            joint.names,
            float(project(np.array([joint.point]))[0][0]),
            joint.width * width,
            [[index_of[id(surface)] for surface in side] for side in joint.sides],
            joint.min_side_fraction,
        )
        for joint in outline.joints
        if not (joint.names == ("butt",) and joint.width * width < _MIN_GAP_PX)
    ]
    return TrueProfile(
        rows_px=rows_px,
        reflectances=np.array([surface.reflectance for surface in surfaces])[indices] * is_lit,
        labels=np.array([surface.label for surface in surfaces])[indices],
        surface_indices=indices,
        is_outlier=np.array([surface.is_outlier for surface in surfaces])[indices],
        joints=joints,
        height_scale=flip / foreshortening,
    )


@jit_compile
def _rasterize_upper_envelope(
    x_px: Floats, heights_px: Floats, vertex_surfaces: NDArray[np.intp], width: int
) -> tuple[Floats, NDArray[np.intp], Floats]:
    """Return the height, index and slope of the uppermost surface in each column.

    The index is -1 in a column without a surface.
    """
    envelope_px, slopes = np.zeros(width), np.zeros(width)
    indices = np.full(width, -1)
    for vertex in range(len(x_px) - 1):
        start_px, end_px = x_px[vertex], x_px[vertex + 1]
        if vertex_surfaces[vertex] != vertex_surfaces[vertex + 1] or start_px == end_px:
            continue
        slope = (heights_px[vertex + 1] - heights_px[vertex]) / (end_px - start_px)
        first, stop = np.ceil(min(start_px, end_px)), np.ceil(max(start_px, end_px))
        for x in range(max(int(first), 0), min(int(stop), width)):
            height_px = heights_px[vertex] + slope * (x - start_px)
            if indices[x] < 0 or height_px > envelope_px[x]:
                envelope_px[x], indices[x], slopes[x] = height_px, vertex_surfaces[vertex], slope
    return envelope_px, indices, slopes
