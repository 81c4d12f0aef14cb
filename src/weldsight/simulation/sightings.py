"""Frames of a single joint under a tracking sensor, with the true tracking point."""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image
from weldsight.geometry.transforms import transform_points
from weldsight.simulation.joints import JOINT_KINDS, Joint
from weldsight.simulation.laser import Look, shine
from weldsight.simulation.sampling import sample_bernoulli
from weldsight.simulation.scenes import simulate
from weldsight.simulation.sensor import Sensor

TRACKING_SENSOR = Sensor((1440, 1080), mm_per_px=0.06, standoff_mm=200, triangulation_deg=40)

_SAMPLES_PER_COLUMN = 9
_CENTER_SAMPLE = _SAMPLES_PER_COLUMN // 2
_MAX_NEIGHBOR_DISTANCE_PX = 10  # A sample farther from both neighboring columns gets no light.


@dataclass(frozen=True, eq=False)
class JointSample:
    """A rendered frame of a joint, with its ground truth."""

    frame: Image  # (H, W) uint8
    joint: Joint
    point_mm: Floats  # (3,) tracking point in the camera frame


def sample_tracking_look(rng: Generator, height: int) -> Look:
    """Return a random, well focused and exposed stripe appearance for `height` frame rows."""
    return Look(
        sigma_px=rng.uniform(1.2, 4) * height / 1080,
        peak=rng.uniform(100, 400),
        speckle=rng.uniform(0.05, 0.25),
        unevenness=rng.uniform(0.1, 0.4),
        halo=rng.uniform(0, 0.1),
    )


def sample_prepared_joint(rng: Generator, name: str) -> Joint:
    """Return a joint with a typical random fit-up. `name` is a joint type or "bead"."""
    gap_mm = 0.0 if sample_bernoulli(rng, 0.3) else rng.uniform(0.5, 3)
    mismatch_mm = rng.uniform(-0.6, 0.6) * sample_bernoulli(rng, 0.5)
    thickness_mm, bevel_deg = rng.uniform(8, 18), rng.uniform(28, 45)
    match name:
        case "butt":
            gap_mm = gap_mm or rng.uniform(0.1, 0.3)
            joint = Joint("butt", rng.uniform(2, 6), gap_mm, mismatch_mm)
            return replace(joint, backing=sample_bernoulli(rng, 0.3))
        case "lap":
            return Joint("lap", thickness_mm=rng.uniform(1, 6), gap_mm=0.0)
        case "fillet" | "outside-corner":
            return Joint(name, thickness_mm, gap_mm / 2)
        case "bead":
            return Joint("v-groove", thickness_mm / 2, weld="cap", crown_mm=rng.uniform(1, 3))
        case "v-groove" | "u-groove" | "bevel":
            if name == "u-groove":
                bevel_deg = rng.uniform(12, 22)
            root_face_mm = rng.uniform(1, 2)
            joint = Joint(name, thickness_mm, gap_mm, mismatch_mm, bevel_deg, root_face_mm)
            if sample_bernoulli(rng, 0.25):
                return replace(joint, weld="fill", crown_mm=rng.uniform(0.2, 1), mismatch_mm=0)
            return replace(joint, backing=sample_bernoulli(rng, 0.3))
    raise ValueError(f"name must be one of {', '.join(JOINT_KINDS)} or bead, got {name!r}")


def sight(
    rng: Generator,
    joint: Joint,
    sensor: Sensor = TRACKING_SENSOR,
    *,
    shift_mm: tuple[float, float] = (0, 0),
    roll_deg: float = 0,
    arc: bool = False,
    look: Look | None = None,
) -> JointSample:
    """Render `joint` as `sensor` sees it.

    The joint is rotated about the seam by `roll_deg`, then shifted by `shift_mm` in x and z. `arc`
    adds haze and spatter. If `look` is None, a random one is used.
    """
    # Points in the laser plane are complex numbers, x + iz.
    rotation, translation_mm = cmath.rect(1, math.radians(roll_deg)), complex(*shift_mm)
    width, height = sensor.size_px
    x_mm = np.linspace(-1, 1, 16 * width) * width * sensor.mm_per_px
    surface_mm = (x_mm + 1j * joint.compute_height_mm(x_mm)) * rotation + translation_mm
    rows_px = sensor.trace_surface(surface_mm.real, surface_mm.imag, _SAMPLES_PER_COLUMN)
    rows_px = rows_px.reshape(width, _SAMPLES_PER_COLUMN)
    rows_px[(rows_px < 0) | (rows_px > height - 1)] = np.nan

    look = look or sample_tracking_look(rng, height)
    laser = shine(rng, rows_px[:, _CENTER_SAMPLE], height, look)
    _antialias_step_edges(laser.intensity, rows_px)
    frame = simulate(rng, sensor.size_px, laser=laser, arc=arc, workshop=False).frame

    point_mm = complex(*joint.compute_tracking_point_mm()) * rotation + translation_mm
    laser_point_mm = np.array([point_mm.real, 0, point_mm.imag])
    return JointSample(frame, joint, transform_points(sensor.camera_from_laser, laser_point_mm))


def _antialias_step_edges(intensity: Floats, sampled_rows_px: Floats) -> None:
    """Replace each column that contains a step by an area-weighted mix of its two neighbors.

    `intensity` is (H, W) and modified in place. `sampled_rows_px` is (W, samples).
    """
    rows_px = np.nan_to_num(sampled_rows_px, nan=-1e3)
    columns = 1 + np.flatnonzero((np.abs(np.diff(rows_px[1:-1])) > 1).any(axis=1))
    left_distance_px, right_distance_px = (
        np.abs(rows_px[columns] - rows_px[columns + offset, _CENTER_SAMPLE, None])
        for offset in (-1, 1)
    )
    max_distance_px = np.full_like(left_distance_px, _MAX_NEIGHBOR_DISTANCE_PX)
    nearest_side = np.argmin([left_distance_px, right_distance_px, max_distance_px], axis=0)
    left_weight, right_weight = ((nearest_side == side).mean(axis=1) for side in (0, 1))
    intensity[:, columns] = (
        left_weight * intensity[:, columns - 1] + right_weight * intensity[:, columns + 1]
    )
