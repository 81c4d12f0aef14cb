"""The template of a groove: two plates, their sidewalls, and a root or weld metal between them."""

import cmath
import math

from weldsight.seam.joint_names import JointName
from weldsight.seam.joints.cross_section import JointFrame, measure_area
from weldsight.seam.joints.groove_root import (
    Groove,
    locate_bevel_root,
    locate_filled_root,
    locate_root,
)
from weldsight.seam.joints.proposals import GROOVE_NAMES, JointProposal
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.gaps import measure_gap
from weldsight.seam.profile.steep_walls import fit_steep_wall
from weldsight.seam.profile.surfaces import PointEstimate, Surface, intersect_at_knot

STRAIGHT_WALL_FRACTION = 0.25  # Of the width of a U's wall. Empirical.


def fit_groove(profile: Profile, proposal: JointProposal, joint: JointName) -> JointFit | None:
    """Return the root of a groove of the type `joint`, or the point on the weld metal in it."""
    groove = _fit_sides(profile, proposal, joint)
    if groove is None:
        return None
    if proposal.is_filled:
        root = locate_filled_root(groove)
    else:
        root = locate_bevel_root(groove) if joint == "bevel" else locate_root(groove)
    if root is None:
        return None
    frame, (left_rim, right_rim) = groove.frame, groove.rims
    depth = -frame.map_from_image(root.point.px).imag
    chord = frame.map_from_image(right_rim.px) - frame.map_from_image(left_rim.px)
    if depth <= abs(chord.imag) * groove.has_both_plates:  # One "plate" is no higher than the root.
        return None
    names = (
        joint,
        *(name for name in proposal.joint_names if name in GROOVE_NAMES and name != joint),
    )
    fit = JointFit(
        joint_names=names,
        point=root.point,
        normal=root.axis.real * frame.level + root.axis.imag * frame.up,
        extent_px=(left_rim.px.real, right_rim.px.real),
        is_filled=proposal.is_filled,
        model_sigma_px=root.model_sigma_px,
        gap=root.gap,
        depth=depth,
    )
    left_deg, right_deg = fit.left_deg, fit.right_deg = groove.angles_deg
    if left_deg is not None and right_deg is not None:
        fit.angle_deg = left_deg + right_deg
    if groove.has_both_plates:
        fit.width, fit.mismatch = chord.real, chord.imag
        intervals_px = [(left_rim.px, root.edges_px[0]), (root.edges_px[1], right_rim.px)]
        if proposal.is_filled:
            intervals_px.insert(1, root.edges_px)
        fit.area = measure_area(profile, intervals_px)
    return fit


def _fit_sides(profile: Profile, proposal: JointProposal, joint: JointName) -> Groove | None:
    """Fit the plates and the sidewalls, and locate the rims between them."""
    left, right = proposal.fit_plates(profile)
    plates = left or right, right or left  # One plate gives the level of a V.
    if not (plates[0] and plates[1] and ((left and right) or joint == "v-groove")):
        return None
    lengths_px = [
        abs(rim.px - inner.px) for rim, inner in zip(proposal.rims, proposal.inner, strict=True)
    ]
    square_side = lengths_px.index(min(lengths_px)) if joint == "bevel" else None
    walls = [
        None if side == square_side else proposal.fit_sidewall(profile, side, knot.px)
        for side, knot in enumerate(proposal.inner)
    ]
    metal = Surface.fit(profile, *proposal.inner, proposal.along_px) if proposal.is_filled else None
    rims: list[PointEstimate] = []
    upper_walls: list[Surface | None] = []
    for side, (plate, knot) in enumerate(zip((plates[0], plates[1]), proposal.rims, strict=True)):
        wall = None
        if side != square_side and (metal or joint == "u-groove"):
            wall = _fit_steep_sidewall(profile, proposal, side, plate, metal)
        wall = wall or (walls[side] and proposal.fit_sidewall(profile, side, knot.px))
        rim = intersect_at_knot(plate, wall, knot) if wall else None
        upper_walls.append(wall if rim else None)
        inside = wall or metal or walls[1 - side]
        if inside is None:
            return None
        if not (left, right)[side]:
            rim = rim or inside.estimate_point(*knot)
        elif rim is None:  # The wall is square, or too steep to be seen up to the plate.
            knots = (proposal.inner[side], knot) if side else (knot, proposal.inner[side])
            pair = (inside, plate) if side else (plate, inside)
            rim = measure_gap(profile, *pair, knots)[side]
        rims.append(rim)
    if rims[0].px.real >= rims[1].px.real:
        return None

    frame = JointFrame.from_plates(profile, (plates[0], plates[1]), (rims[0].px, rims[1].px))
    bottom = metal or walls[0] or walls[1]
    assert bottom is not None  # Each rim has a surface inside it.
    bottom_px = bottom.evaluate(min(max(proposal.along_px, bottom.start_px), bottom.end_px))
    if not profile.plane.is_metric and frame.map_from_image(bottom_px).imag > 0:
        frame = frame.invert_height()
    left_deg, right_deg = (
        0.0 if side == square_side else _measure_angle_deg(profile, frame, wall, rims[side])
        for side, wall in enumerate(upper_walls)
    )
    return Groove(
        profile=profile,
        proposal=proposal,
        frame=frame,
        plates=(left, right),
        rims=(rims[0], rims[1]),
        walls=(walls[0], walls[1]),
        metal=metal,
        angles_deg=(left_deg, right_deg),
        is_round=joint == "u-groove",
    )


def _fit_steep_sidewall(
    profile: Profile, proposal: JointProposal, side: int, plate: Surface, metal: Surface | None
) -> Surface | None:
    """Fit a wall from `plate` down to the weld metal, or the straight upper part of a U's wall."""
    if profile.image is None:
        return None
    rim_px, inner_px = proposal.rims[side].px, proposal.inner[side].px
    if metal:
        bottom_px = metal.evaluate(inner_px)
    else:
        bottom_px = profile.get_next_point_px(rim_px + STRAIGHT_WALL_FRACTION * (inner_px - rim_px))
    return fit_steep_wall(profile.image, plate.evaluate(rim_px), bottom_px, plate.width_px)


def _measure_angle_deg(
    profile: Profile, frame: JointFrame, wall: Surface | None, rim: PointEstimate
) -> float | None:
    """Return the angle between a sidewall at its rim and the plates' normal."""
    if wall is None:
        return None
    direction = wall.compute_direction(profile, rim.px.real)
    return 90 - abs(math.degrees(cmath.phase(direction / frame.level)))
