"""The template of a fillet or an outside corner: two faces, perhaps with a gap or weld metal."""

import cmath
import math

import numpy as np

from weldsight.geometry.profile_labels import BIN_COUNT
from weldsight.seam.joints.proposals import CORNER_NAMES, JointProposal
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.gaps import locate_gap_edges, measure_gap
from weldsight.seam.profile.surfaces import (
    Knot,
    PointEstimate,
    Surface,
    add_sigmas,
    bisect_directions,
    intersect_surfaces,
)

# All values are empirical.
MIN_TURN_DEG = 3.0
FACE_TOLERANCE_TO_WIDTH_RATIO = 0.12  # The faces define the corner, not their ends.
MIN_LONG_FACE_FRACTION = 0.16  # Of the profile. A streak of spatter is seldom as long.
NEXT_FACE_FRACTION = 0.25  # Of the profile. It is fitted beyond a short face.
STREAK_SIGMA_TO_LENGTH_RATIO = 0.01  # Of a corner with a face that may be a streak.
HIDDEN_STEP_SIGMA_RATIO = 0.3  # Of the length by which a face may pass the intersection.
OCCLUDED_RADIUS_SIGMAS = 1.4  # From an occluded edge to the end of the spatter on it.
MIN_STEP_TO_WIDTH_RATIO = 0.75  # A lower step does not separate the stripes on the two faces.


def fit_corner(profile: Profile, proposal: JointProposal) -> JointFit | None:
    """Return the intersection of the faces, or the step at which one occludes the other."""
    proposal, left, right = _fit_faces(profile, proposal)
    if not (left and right):
        return None
    left_rim, right_rim = proposal.rims
    left_direction = left.compute_direction(profile, left_rim.px)
    right_direction = right.compute_direction(profile, right_rim.px)
    turn_deg = math.degrees(cmath.phase(right_direction / left_direction))
    if abs(turn_deg) < MIN_TURN_DEG:  # A flat surface is no corner, and no rival to one.
        return JointFit((), left.estimate_point(*left_rim), 1j, (left_rim.px, right_rim.px))
    corner = intersect_surfaces(left, right, proposal.along_px)
    if corner is None:
        return None
    if proposal.is_filled:
        point, gap = corner, None
    else:
        point, gap = _locate_root(profile, proposal, left, right, corner)
    streak_sigma_px = _estimate_streak_sigma_px(profile, proposal, left, right)
    point = point._replace(sigma_px=add_sigmas(point.sigma_px, streak_sigma_px))
    names = CORNER_NAMES if turn_deg > 0 else CORNER_NAMES[::-1]
    if proposal.is_filled and not left_rim.px < corner.px.real < right_rim.px:
        names = ()  # The surface between the two does not cover their corner.
    return JointFit(
        joint_names=names[:1] if profile.plane.is_metric else names,
        point=point,
        normal=1j * bisect_directions(left_direction, right_direction),
        extent_px=(left_rim.px, right_rim.px),
        is_filled=proposal.is_filled,
        gap=gap,
        angle_deg=180 - abs(turn_deg),
    )


def _fit_faces(
    profile: Profile, proposal: JointProposal
) -> tuple[JointProposal, Surface | None, Surface | None]:
    """Fit both faces, and return them after a proposal whose outer knots are at their ends.

    The center line may leave a face for a streak or a reflection next to the corner. So the
    surface beyond a short face replaces it if that surface's light also reaches the corner.
    """
    faces = list(proposal.fit_plates(profile, FACE_TOLERANCE_TO_WIDTH_RATIO))
    outer, span_px = list(proposal.outer), BIN_COUNT * profile.bin_px
    for side, (rim, end) in enumerate(zip(proposal.rims, proposal.outer, strict=True)):
        opposite, length_px = faces[1 - side], abs(end.px - rim.px)
        if not opposite or length_px >= MIN_LONG_FACE_FRACTION * span_px:
            continue
        far_end = Knot(end.px + (2 * side - 1) * NEXT_FACE_FRACTION * span_px, 0)
        knots = (end, far_end) if side else (far_end, end)
        face = Surface.fit(profile, *knots, rim.px, FACE_TOLERANCE_TO_WIDTH_RATIO)
        if not face or face.end_px - face.start_px < length_px:
            continue
        pair = (opposite, face) if side else (face, opposite)
        edge = locate_gap_edges(profile, *pair, proposal.rims)[side]
        tolerance_px = 3 * rim.sigma_px + 2 * edge.sigma_px + face.width_px
        if abs(edge.px - rim.px) < tolerance_px < length_px + 4 * face.width_px:
            faces[side], outer[side] = face, far_end
    return proposal._replace(outer=(outer[0], outer[1])), faces[0], faces[1]


def _estimate_streak_sigma_px(
    profile: Profile, proposal: JointProposal, left: Surface, right: Surface
) -> float:
    """Return the error of a corner with a short face that may be spatter."""
    first_px, last_px = profile.along_px.item(0), profile.along_px.item(-1)
    for rim, end in zip(proposal.rims, proposal.outer, strict=True):
        is_short = abs(end.px - rim.px) < MIN_LONG_FACE_FRACTION * (last_px - first_px)
        ends_early = first_px + 2 * end.sigma_px < end.px < last_px - 2 * end.sigma_px
        if (
            is_short
            and ends_early
            and profile.has_spatter_near(rim.px, 2 * left.width_px + 2 * right.width_px)
        ):
            return STREAK_SIGMA_TO_LENGTH_RATIO * profile.length_px
    return 0.0


def _estimate_hidden_step_sigma_px(
    profile: Profile, proposal: JointProposal, left: Surface, right: Surface, corner_px: float
) -> float:
    """Return the error from an unseen step, toward which one face would pass the corner.

    Both the center line and the pixels have to leave room for it.
    """
    radius_px = (left.width_px + right.width_px) / 4 + 1
    between = slice(*profile.along_px.searchsorted((left.end_px, right.start_px)))
    along_px, across_px = profile.along_px[between], profile.across_px[between]
    distances_px = [np.abs(across_px - face.compute_across_px(along_px)) for face in (left, right)]
    explained_count = int(np.count_nonzero(np.minimum(*distances_px) < radius_px))
    hidden_px = right.start_px - left.end_px - explained_count - 4 * radius_px
    if hidden_px <= 0:
        return 0.0
    left_edge, right_edge = locate_gap_edges(profile, left, right, proposal.rims)
    overshoot_px = max(
        left_edge.px + OCCLUDED_RADIUS_SIGMAS * left_edge.sigma_px - corner_px,
        corner_px - right_edge.px + OCCLUDED_RADIUS_SIGMAS * right_edge.sigma_px,
    )
    return HIDDEN_STEP_SIGMA_RATIO * min(hidden_px, max(overshoot_px - 2 * radius_px, 0))


def _locate_root(
    profile: Profile, proposal: JointProposal, left: Surface, right: Surface, corner: PointEstimate
) -> tuple[PointEstimate, float | None]:
    """Return the tracking point of a bare corner, and its gap if both edges are sharp."""
    edges = measure_gap(profile, left, right, proposal.rims)
    gap = abs(
        profile.plane.map_to_plane(edges.right.px) - profile.plane.map_to_plane(edges.left.px)
    )
    left_rim, right_rim = proposal.rims
    along_px = corner.px.real
    if edges.is_sharp and edges.left.px.real < along_px < edges.right.px.real:
        return corner, gap
    step_px = abs((edges.right.px - edges.left.px).imag)
    has_step = step_px > MIN_STEP_TO_WIDTH_RATIO * min(left.width_px, right.width_px)
    # A streak along one face also ends in a step, but not where the network expects the joint.
    step_error_px = abs(edges.center.px.real - proposal.along_px)
    is_at_step = step_error_px < min(abs(along_px - proposal.along_px), 3 * profile.bin_px)
    if has_step and is_at_step and (edges.is_sharp or not profile.plane.is_metric):
        return edges.center, gap if edges.is_sharp else None
    excess_px = max(
        left_rim.px - 3 * left_rim.sigma_px - left.width_px - along_px,
        along_px - right_rim.px - 3 * right_rim.sigma_px - right.width_px,
        0,
    )
    sigma_px = add_sigmas(corner.sigma_px, excess_px / 2)
    if not (profile.plane.is_metric or edges.is_sharp):  # A rig makes the intersection exact.
        hidden_px = _estimate_hidden_step_sigma_px(profile, proposal, left, right, along_px)
        sigma_px = add_sigmas(sigma_px, hidden_px)
    point = PointEstimate(corner.px, sigma_px)
    return point, 0.0 if edges.is_sharp and not edges.is_open else None
