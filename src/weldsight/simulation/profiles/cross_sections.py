"""Random cross-sections of all joint types, in far more proportions than a shop would prepare."""

import cmath
import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from weldsight.geometry.profile_labels import SurfaceLabel
from weldsight.simulation.profiles.outline import Outline, OutlineJoint, OutlineSurface
from weldsight.simulation.profiles.plates import MAX_BUTT_STEP, MIN_CORNER_TURN_RAD, add_plate
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_sign


def sample_cross_section(rng: Generator, min_height: float) -> Outline:
    """Return an outline from left to right, usually with a joint near the origin.

    `min_height` is the smallest step or bead that the sensor resolves, in view widths.
    """
    builders, weights = zip(*_BUILDER_WEIGHTS.items(), strict=True)
    outline: Outline = builders[rng.choice(len(builders), p=np.divide(weights, sum(weights)))](
        rng, min_height
    )
    return outline


def _join_sides(
    left: Outline, center: list[OutlineSurface], right: Outline, joint: OutlineJoint | None
) -> Outline:
    """Return the whole outline. Both sides were drawn to the right, and `left` is mirrored here."""
    left.mirror_horizontally()
    joints = left.joints + right.joints
    return Outline(
        surfaces=left.surfaces + center + right.surfaces,
        joints=[joint, *joints] if joint else joints,
    )


def _add_plates(
    rng: Generator, sides: tuple[Outline, Outline], tube_probability: float = 0.1
) -> tuple[list[OutlineSurface], ...]:
    """Continue both sides with plates that are flat, warped, or parts of tubes."""
    curvatures = np.zeros(2)
    if sample_bernoulli(rng, tube_probability):
        curvatures += sample_sign(rng) * sample_log_uniform(rng, 0.3, 2.5)
        curvatures *= rng.uniform(-1, 1.5, 2) if sample_bernoulli(rng, 0.5) else 1
    elif sample_bernoulli(rng, 0.4):
        curvatures += rng.normal(0, 0.12, 2)
    for side in sides:
        side.angle_rad += rng.normal(0, 0.03) * sample_bernoulli(rng, 0.5)
    return tuple(
        add_plate(rng, side, curvature)
        for side, curvature in zip(sides, curvatures.tolist(), strict=True)
    )


def _sample_weld_face(
    rng: Generator, left_toe: complex, right_toe: complex, crown_ratio: float
) -> OutlineSurface:
    """Return weld metal whose height above the toes' chord is `crown_ratio` times its length."""
    positions = np.linspace(-1, 1, 65)
    heights = 1 - positions**2
    if sample_bernoulli(rng, 0.6):
        heights = (1 - np.abs(positions) ** rng.uniform(1.2, 4)) ** rng.uniform(0.6, 1.6)
        heights *= 1 + rng.uniform(-0.5, 0.5) * positions
    if sample_bernoulli(rng, 0.3):  # Ripples, or several passes side by side.
        phases = rng.uniform(1.5, 7) * positions + rng.uniform(0, math.pi)
        heights *= 1 - rng.uniform(0.05, 0.4) * (1 - np.abs(np.sin(phases)))
    offsets = (positions + 1) / 2 + 1j * crown_ratio * heights
    if sample_bernoulli(rng, 0.12):  # A spatter drop.
        radius = sample_log_uniform(rng, 0.02, 0.09)
        offsets += 1j * np.sqrt(np.maximum(radius**2 - (offsets.real - rng.random()) ** 2, 0))
    return OutlineSurface(left_toe + (right_toe - left_toe) * offsets, SurfaceLabel.WELD_METAL)


def _sample_opening(
    rng: Generator, left_edge: complex, right_edge: complex, depth: float
) -> list[OutlineSurface]:
    """Return the gap between two edges, sometimes with a lit floor `depth` below them."""
    if not sample_bernoulli(rng, 0.45):
        return [OutlineSurface(np.array([left_edge, right_edge]), SurfaceLabel.OPENING, 0.0)]
    insets = rng.uniform(0, 0.3, 2) * (right_edge - left_edge).real * sample_bernoulli(rng, 0.5)
    height = min(left_edge.imag, right_edge.imag) - depth
    start, end = left_edge.real + insets[0] + 1j * height, right_edge.real - insets[1] + 1j * height
    floor_reflectance = sample_log_uniform(rng, 0.15, 1.2)
    return [
        OutlineSurface(np.array([left_edge, start]), SurfaceLabel.OPENING, 0.0),
        OutlineSurface(np.array([start, end]), SurfaceLabel.OPENING, floor_reflectance),
        OutlineSurface(np.array([end, right_edge]), SurfaceLabel.OPENING, 0.0),
    ]


def _add_undercut(rng: Generator, side: Outline, bead_width: float) -> None:
    if sample_bernoulli(rng, 0.27):
        width, positions = bead_width * rng.uniform(0.04, 0.25), np.linspace(0, 1, 13)[1:]
        depths = sample_log_uniform(rng, 0.05, 1.5) * (1 - (2 * positions - 1) ** 2)
        side.add_offsets(
            np.asarray(width * (positions - 1j * depths), complex), SurfaceLabel.SIDEWALL
        )


def _sample_plain_plate(rng: Generator, min_height: float) -> Outline:
    left, right = Outline(), Outline()
    _add_plates(rng, (left, right), tube_probability=0.35)
    return _join_sides(left, [], right, None)


def _sample_butt(rng: Generator, min_height: float) -> Outline:
    gap = sample_log_uniform(rng, 0.001, 0.3)
    mismatch = rng.normal(0, 0.006 + 0.1 * gap) * sample_bernoulli(rng, 0.6)
    left, right = Outline(gap / 2 + 0j), Outline(complex(gap / 2, mismatch))
    center = _sample_opening(rng, -gap / 2, right.position, sample_log_uniform(rng, 0.015, 0.4))
    if sample_bernoulli(rng, 0.25):  # Sheared or ground edges.
        for side in (left, right):
            side.angle_rad = rng.uniform(0.2, 1)
            side.add_arc(sample_log_uniform(rng, 0.003, 0.02), -side.angle_rad)
    plates = _add_plates(rng, (left, right))
    names = ("butt", "lap") if abs(mismatch) > max(gap, min_height) else ("butt",)
    return _join_sides(left, center, right, OutlineJoint(names, 0.5j * mismatch, plates, gap))


def _sample_lap(rng: Generator, min_height: float) -> Outline:
    height = sample_log_uniform(rng, min_height, max(0.35, 2 * min_height))
    lower, upper = Outline(), Outline()
    if sample_bernoulli(rng, 0.3):
        run = min(height * rng.uniform(0.1, 1), 0.04)
        upper.add_offsets(np.array([complex(run, height)]), SurfaceLabel.SIDEWALL)
    else:
        upper.add_shadow(complex(height * rng.uniform(0, 0.4) * sample_bernoulli(rng, 0.3), height))
    point = upper.position / 2
    if sample_bernoulli(rng, 0.25):  # A pressed sheet curls at its edge.
        upper.angle_rad = rng.uniform(-0.3, 0.7) * min(1, 0.2 + 10 * height)
        turn_rad = -upper.angle_rad * rng.uniform(0.5, 1.3)
        curl = [upper.add_arc(sample_log_uniform(rng, 0.01, 0.25), turn_rad)]
    else:
        curl = []
    plates = _add_plates(rng, (lower, upper))
    plates[1].extend(curl)
    names = ("lap", "butt") if height < MAX_BUTT_STEP else ("lap",)
    return _join_sides(lower, [], upper, OutlineJoint(names, point, plates))


def _sample_corner(rng: Generator, min_height: float) -> Outline:
    turn_rad = rng.normal(math.pi / 2, 0.08)
    if sample_bernoulli(rng, 0.3):
        turn_rad = rng.uniform(1.1 * MIN_CORNER_TURN_RAD, 2.1)
    sign = 1 if sample_bernoulli(rng, 0.65) else -1
    tilt_rad = rng.uniform(-1, 1) * max(1.3 - turn_rad / 2, 0) * sample_bernoulli(rng, 0.6)
    angles_rad = (sign * turn_rad / 2 - tilt_rad, sign * turn_rad / 2 + tilt_rad)
    left, right = (Outline(angle_rad=angle_rad) for angle_rad in angles_rad)
    center, width, variant = [], 0.0, rng.random()
    if variant < 0.25:  # Weld metal.
        leg = sample_log_uniform(rng, 0.03, 0.28)
        for side in (left, right):
            side.position = cmath.rect(leg * rng.uniform(0.8, 1.2), side.angle_rad)
        toes = -left.position.conjugate(), right.position
        crown_ratio = rng.uniform(-0.12, 0.22) if sign > 0 else rng.uniform(0.05, 0.3)
        center, width = [_sample_weld_face(rng, *toes, crown_ratio)], abs(toes[1] - toes[0])
        for side in (left, right):
            _add_undercut(rng, side, width)
    elif variant < 0.65:  # A gap on one side or on both, or a plate that occludes the corner.
        width = sample_log_uniform(rng, 0.004, 0.07)
        right.position = cmath.rect(width, right.angle_rad)
        left.position = cmath.rect(width * rng.choice((0, 1)), left.angle_rad)
        if variant < 0.38:
            left.position, right.position = 0j, 1j * sample_sign(rng) * width
        edges = np.array([-left.position.conjugate(), right.position])
        center = [OutlineSurface(edges, SurfaceLabel.OPENING, 0.0)]
    plates = _add_plates(rng, (left, right), tube_probability=0.25)
    names = ("fillet" if sign > 0 else "outside-corner",)
    return _join_sides(left, center, right, OutlineJoint(names, 0j, plates, width, 0.05))


def _sample_bead(rng: Generator, min_height: float) -> Outline:
    width = sample_log_uniform(rng, 0.028, 0.1 if sample_bernoulli(rng, 0.35) else 0.6)
    crown_ratio = min(max(sample_log_uniform(rng, 0.02, 0.45), min_height / width), 1.0)
    if sample_bernoulli(rng, 0.2):  # Underfill.
        crown_ratio = -min(crown_ratio, rng.uniform(0.02, 0.15))
    mismatch = rng.normal(0, 0.1) * width * sample_bernoulli(rng, 0.5)
    left, right = Outline(width / 2 + 0j), Outline(complex(width / 2, mismatch))
    face = _sample_weld_face(rng, -width / 2, right.position, crown_ratio)
    for side in (left, right):
        _add_undercut(rng, side, width)
    plates = _add_plates(rng, (left, right), tube_probability=0.2)
    point = complex(face.points[len(face.points) // 2])
    return _join_sides(
        left, [face], right, OutlineJoint(("bead",), point, (*plates, [face]), width)
    )


def _sample_groove(rng: Generator, min_height: float) -> Outline:
    name = ("v-groove", "u-groove", "bevel")[rng.choice(3, p=(0.42, 0.33, 0.25))]
    bevel_rad = math.radians(rng.uniform(7, 25) if name == "u-groove" else rng.uniform(18, 60))
    width = sample_log_uniform(rng, 0.07, 0.85) * (0.6 if name == "bevel" else 1)
    gap = width * sample_log_uniform(rng, 0.015, 0.35) * sample_bernoulli(rng, 0.7)
    radius_ratio = rng.uniform(0.25, 0.6) * (name == "u-groove")  # Of the depth.
    depth = (width - gap) / (1 if name == "bevel" else 2) / (math.tan(bevel_rad) + radius_ratio)
    is_filled = sample_bernoulli(rng, 0.27)
    if is_filled:
        fill_ratio = rng.uniform(0.1, 0.85)
        gap, depth = gap + fill_ratio * (width - gap), depth * (1 - fill_ratio)
    mismatch = rng.normal(0, 0.05 * depth) * sample_bernoulli(rng, 0.5)
    sides = left, right = Outline(gap / 2 + 0j), Outline(complex(gap / 2, mismatch))
    root_edges = -gap / 2 + 0j, right.position
    walls = []
    for side in sides:
        side_depth = depth * (1 + rng.normal(0, 0.04) * sample_bernoulli(rng, 0.4))
        if name == "bevel" and side is left:
            side.add_shadow(1j * side_depth)
            continue
        slope_rad = math.pi / 2 - bevel_rad + rng.normal(0, 0.12) * sample_bernoulli(rng, 0.35)
        radius = 0 if is_filled else radius_ratio * depth
        walls.append([_add_sidewall(rng, side, side_depth, min(slope_rad, 1.47), radius)])
    if is_filled:
        center = [_sample_weld_face(rng, *root_edges, rng.uniform(-0.15, 0.2))]
    else:
        center = _sample_opening(rng, *root_edges, depth * sample_log_uniform(rng, 0.03, 0.5))
    plates = _add_plates(rng, sides)
    names: tuple[str, ...] = (name,)
    if is_filled and name != "bevel":  # Weld metal hides the floor that tells these apart.
        names = ("v-groove", "u-groove") if bevel_rad < math.radians(26) else names
    # One plate is enough to tell a groove from a corner. The walls of a U are often too steep.
    required = (plates[0] + plates[1], *walls) if name == "v-groove" else plates
    joint = OutlineJoint(names, 0.5j * mismatch, required, max(gap, 0.3 * width), 0.012)
    return _join_sides(left, center, right, joint)


def _add_sidewall(
    rng: Generator, side: Outline, depth: float, slope_rad: float, root_radius: float
) -> OutlineSurface:
    """Continue `side` up a groove's face, which starts level if it has a `root_radius`."""
    top = side.position.imag + depth
    if root_radius:
        wall = side.add_arc(root_radius * slope_rad, slope_rad, SurfaceLabel.SIDEWALL)
    else:  # A ground or melted edge curves toward the root.
        curl_rad = min(rng.uniform(-0.2, 0.6) * sample_bernoulli(rng, 0.25), 1.45 - slope_rad)
        side.angle_rad = slope_rad + curl_rad
        wall = side.add_arc(depth * rng.uniform(0.05, 0.4), -curl_rad, SurfaceLabel.SIDEWALL)
    length = max(top - side.position.imag, 0.1 * depth) / math.sin(slope_rad)
    side.extend_surface(length, rng.normal(0, 0.1) * sample_bernoulli(rng, 0.2))
    if sample_bernoulli(rng, 0.2):
        side.extend_surface(length * rng.uniform(0.02, 0.15), -side.angle_rad)
    side.angle_rad = 0
    return wall


_BUILDER_WEIGHTS: dict[Callable[[Generator, float], Outline], int] = {
    _sample_plain_plate: 12,
    _sample_butt: 15,
    _sample_lap: 13,
    _sample_corner: 20,
    _sample_bead: 17,
    _sample_groove: 29,
}
