"""The template of two parallel plates: a butt joint with a gap, or a lap joint with a step."""

import math

from weldsight.seam.joint_names import JointName
from weldsight.seam.joints.proposals import JointProposal
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.gaps import ProfileGap, measure_gap
from weldsight.seam.profile.surfaces import (
    PointEstimate,
    Surface,
    bisect_directions,
    intersect_at_knot,
)

MIN_LAP_STEP_MM = 0.4  # The thinnest sheet that is commonly arc welded.
MAX_BUTT_STEP_MM = 1.5  # A higher step is a butt joint's mismatch only beside a wider gap.
# The other values are empirical.
MAX_BUTT_STEP_TO_LENGTH_RATIO = 0.012  # The same limit without a rig.
MIN_STEP_PX = 1.5  # A stain on one side of the stripe shifts it by less.
MIN_STEP_SIGMAS = 4
MAX_CLEAR_EDGES_SIGMA_PX = 8.0  # Summed over both edges. Beyond it, spatter may hide a gap.
MIN_PLATE_BINS = 7.5  # A shorter surface may be a tack or a drop.
SHADOW_SIGMA_PX = 1.2  # Of the shadow at the foot of an edge that is itself occluded.


def fit_parallel_plates(
    profile: Profile, proposal: JointProposal, joint: JointName
) -> JointFit | None:
    """Return the joint of the type `joint`, "butt" or "lap".

    Its `joint_names` omit that type if the measured step and gap contradict it.
    """
    left, right = proposal.fit_plates(profile)
    lengths_px = (
        abs(end.px - rim.px) for rim, end in zip(proposal.rims, proposal.outer, strict=True)
    )
    if not (left and right) or min(lengths_px) < MIN_PLATE_BINS * profile.bin_px:
        return None
    edges = _intersect_lit_edge(profile, proposal, left, right)
    edges = edges or measure_gap(profile, left, right, proposal.rims)
    plane, (left_px, right_px) = profile.plane, (edge.px for edge in edges)
    directions = (
        left.compute_direction(profile, left_px.real),
        right.compute_direction(profile, right_px.real),
    )
    level = bisect_directions(*directions)
    offset = (plane.map_to_plane(right_px) - plane.map_to_plane(left_px)) / level
    names = _classify_step(profile, left, right, edges, offset)
    extent_px = left_px.real, right_px.real
    if joint == "butt":
        gap = max(offset.real, 0.0)
        return JointFit(names, edges.center, 1j * level, extent_px, gap=gap, mismatch=offset.imag)

    lower_side = int(offset.imag < 0)
    lower, direction = (left, right)[lower_side], directions[lower_side]
    if plane.is_metric:
        foot = _locate_foot(profile, (left, right), edges, lower_side, direction)
    else:  # Which sheet is on top, and so which edge is the real one, is unknown.
        center = edges.center
        foot = lower.estimate_point(
            center.px.real, math.hypot(center.sigma_px.real, edges.gap_px / 4)
        )
    # Into the corner between the lower sheet and the upper one's edge.
    normal = direction * complex(2 * lower_side - 1, 1) / math.sqrt(2)
    return JointFit(names, foot, normal, extent_px, mismatch=offset.imag, depth=abs(offset.imag))


def get_max_butt_step(profile: Profile) -> float:
    """Return the largest mismatch of a butt joint without a wide gap, in the plane's unit."""
    if profile.plane.is_metric:
        return MAX_BUTT_STEP_MM
    return MAX_BUTT_STEP_TO_LENGTH_RATIO * profile.length_px


def _locate_foot(
    profile: Profile,
    plates: tuple[Surface, Surface],
    edges: ProfileGap,
    lower_side: int,
    direction: complex,
) -> PointEstimate:
    """Project a lap's top edge onto the lower plate, which has `direction` in the plane."""
    plane, lower = profile.plane, plates[lower_side]
    top, bottom = edges[1 - lower_side], edges[lower_side]
    fallback_sigma_px = math.hypot(bottom.sigma_px.real, SHADOW_SIGMA_PX)
    is_occluded = top.sigma_px.real > fallback_sigma_px
    if is_occluded:  # The lower plate appears at the foot, or from behind the top edge.
        top = plates[1 - lower_side].estimate_point(bottom.px.real, fallback_sigma_px)
    down_px = plane.map_to_image(plane.map_to_plane(top.px) - 1j * direction) - top.px
    along_px = lower.intersect_line(top.px, down_px)
    if is_occluded:
        along_px = (min if lower_side else max)(along_px, bottom.px.real)
    return lower.estimate_point(along_px, top.sigma_px.real)


def _intersect_lit_edge(
    profile: Profile, proposal: JointProposal, left: Surface, right: Surface
) -> ProfileGap | None:
    """Return the corners of a sheet's edge, if the stripe runs over it from plate to plate."""
    left_rim, right_rim = proposal.rims
    wall = Surface.fit(profile, left_rim, right_rim, proposal.along_px)
    if wall is None:
        return None
    corners = intersect_at_knot(left, wall, left_rim), intersect_at_knot(wall, right, right_rim)
    return ProfileGap(corners[0], corners[1]) if corners[0] and corners[1] else None


def _classify_step(
    profile: Profile, left: Surface, right: Surface, edges: ProfileGap, offset: complex
) -> tuple[JointName, ...]:
    """Return the joint types that fit `offset`, the gap + 1j * the step, most likely first."""
    center_px, step = edges.center.px.real, abs(offset.imag)
    step_px = abs(right.evaluate(center_px) - left.evaluate(center_px))
    step_sigma_px = math.hypot(left.compute_sigma_px(center_px), right.compute_sigma_px(center_px))
    is_high = step >= MIN_LAP_STEP_MM or not profile.plane.is_metric
    hidden_px = sum(edge.sigma_px.real for edge in edges)
    has_wide_gap = offset.real > step and edges.gap_px > left.width_px + 4 * hidden_px
    is_lap = is_high and step_px > MIN_STEP_PX and not has_wide_gap
    is_visible = edges.is_open or step_px > max(MIN_STEP_PX, MIN_STEP_SIGMAS * step_sigma_px)
    may_be_hidden = hidden_px > MAX_CLEAR_EDGES_SIGMA_PX
    is_butt = (is_visible or may_be_hidden) and step <= max(get_max_butt_step(profile), offset.real)
    names: list[JointName] = ["butt"] if is_butt else []
    if is_lap:
        names.insert(int(offset.real > step), "lap")
    return tuple(names)
