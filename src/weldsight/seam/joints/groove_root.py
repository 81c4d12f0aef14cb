"""Localization of a groove's root: open, closed, partly occluded, or covered by weld metal."""

import cmath
import math
from typing import NamedTuple, Self

from weldsight.seam.joints.cross_section import JointFrame
from weldsight.seam.joints.proposals import JointProposal
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.gaps import MAX_SHARP_EDGE_SIGMA_PX, ProfileGap, measure_gap
from weldsight.seam.profile.round_floor import fit_round_floor
from weldsight.seam.profile.surfaces import (
    PointEstimate,
    Surface,
    add_sigmas,
    compute_midpoint,
)

# All values are empirical.
MAX_DEPTH_DIFFERENCE_RATIO = 0.12  # Between the two edges of a root, relative to their depth.
MIRROR_SIGMA_TO_DEPTH_RATIO = 0.005  # Of a root whose occluded edge is mirrored from the other.
UNCALIBRATED_MIRROR_SIGMA_TO_DEPTH_RATIO = 0.02  # Without a rig, perspective skews the groove.
UNCALIBRATED_WALL_SIGMA_TO_DEPTH_RATIO = 0.04  # Of the unlit foot of a square wall, likewise.
MAX_WELD_METAL_TILT_RAD = math.radians(25)  # A steeper surface is a sidewall.
# Of the distance between one edge and the mirror image of the other.
ASYMMETRY_SIGMA_RATIO = 0.2
UNCALIBRATED_ASYMMETRY_SIGMA_RATIO = 0.04
ROOT_STEP_SIGMA_RATIO = 0.3  # Of a step between the edges, where one wall may end in a streak.
MAX_UNSEEN_STEP_PX = 2.2  # A smaller mismatch hardly shows in a closed root.
MAX_SHADOW_PX = 7.0  # Of a bevel's square wall, up to which the root is assumed to be closed.
MAX_SYMMETRIC_DIFFERENCE_DEG = 8.0  # Between the sidewalls' angles.


class Groove(NamedTuple):
    """A groove's fitted sides. Each pair is left and right."""

    profile: Profile
    proposal: JointProposal
    frame: JointFrame
    plates: tuple[Surface | None, Surface | None]
    rims: tuple[PointEstimate, PointEstimate]
    walls: tuple[Surface | None, Surface | None]  # Fitted at their lower ends.
    metal: Surface | None
    angles_deg: tuple[float | None, float | None]
    is_round: bool

    @property
    def has_both_plates(self) -> bool:
        """Whether a plate was fitted on each side."""
        return all(self.plates)

    @property
    def axis(self) -> complex:
        """The direction in `frame` that bisects the sidewalls."""
        left_deg, right_deg = self.angles_deg
        if left_deg is None or right_deg is None or self.is_round:
            return 1j
        is_symmetric = abs(left_deg - right_deg) < MAX_SYMMETRIC_DIFFERENCE_DEG
        return 1j if is_symmetric else cmath.rect(1, math.radians(90 + (left_deg - right_deg) / 2))

    def measure_depth(self, side: int, point_px: complex) -> float:
        """Return the depth of an image point below the rim of one side."""
        map_from_image = self.frame.map_from_image
        return (map_from_image(self.rims[side].px) - map_from_image(point_px)).imag


class GrooveRoot(NamedTuple):
    """The tracking point of a groove."""

    point: PointEstimate
    edges_px: tuple[complex, complex]  # The lower ends of the sidewalls.
    axis: complex
    gap: float | None  # None if it is not visible.
    model_sigma_px: float = 0.0

    def add_sigma(self, sigma_px: complex) -> Self:
        """Return the root with a further error of its point."""
        point = self.point._replace(sigma_px=add_sigmas(self.point.sigma_px, sigma_px))
        return self._replace(point=point)


def locate_root(groove: Groove) -> GrooveRoot | None:
    """Return the point midway between the root's edges, in a V or a U.

    Both edges are expected at the same depth below their plates. That locates an occluded edge,
    and shows when something other than the gap has cut a sidewall short.
    """
    (left, right), frame = groove.walls, groove.frame
    if not (left and right):
        return None
    edges = measure_gap(groove.profile, left, right, groove.proposal.inner)
    if not groove.has_both_plates:
        return _build_root(groove, edges, edges.is_sharp)
    if groove.is_round:
        return _locate_round_root(groove, edges)
    if not edges.is_open and (root := _locate_closed_root(groove, left, right, edges)):
        if None in groove.angles_deg:  # A wall that does not reach its plate may be a streak.
            middle_px = compute_midpoint(*groove.rims).px.real
            root = root.add_sigma(abs(root.point.px.real - middle_px) / 4)
        return root

    sigmas_px = [edge.sigma_px.real for edge in edges]
    side = sigmas_px.index(min(sigmas_px))
    seen, other = edges[side], edges[1 - side]
    mirrored = _mirror_edge(groove, side, seen, left if side else right)
    deviation_px = mirrored.px - other.px
    depths = [groove.measure_depth(side, edge.px) for side, edge in enumerate(edges)]
    is_sharp = other.sigma_px.real < MAX_SHARP_EDGE_SIGMA_PX
    root = _build_root(groove, edges, is_gap_visible=is_sharp)
    is_significant = frame.plane.is_metric and abs(deviation_px) > 3 * abs(mirrored.sigma_px)
    if is_significant and abs(depths[0] - depths[1]) > MAX_DEPTH_DIFFERENCE_RATIO * max(depths):
        root = root.add_sigma(deviation_px / 2)._replace(gap=None)
    elif frame.plane.is_metric:
        root = root._replace(model_sigma_px=ASYMMETRY_SIGMA_RATIO * abs(deviation_px))
    else:
        # Perspective may explain the asymmetry, but not a step that exceeds the gap.
        offset = frame.map_from_image(edges.right.px) - frame.map_from_image(edges.left.px)
        root = root._replace(
            model_sigma_px=UNCALIBRATED_ASYMMETRY_SIGMA_RATIO * abs(deviation_px)
            + ROOT_STEP_SIGMA_RATIO * max(abs(offset.imag) - abs(offset.real), 0)
        )
    if is_sharp:
        return root

    edges = ProfileGap(mirrored, seen) if side else ProfileGap(seen, mirrored)
    symmetric = _build_root(groove, edges, is_gap_visible=False)
    depth_px = abs(frame.map_to_image(0j) - symmetric.point.px)
    # The mirror image shares the error of its edge, and should lie in the occluded interval.
    excess = max(1 - 3 * other.sigma_px.real / (abs(deviation_px.real) + 1e-9), 0)
    sigma_px = add_sigmas(0.85j * seen.sigma_px.imag, excess * deviation_px / 2)
    if not frame.plane.is_metric:
        sigma_px = add_sigmas(sigma_px, UNCALIBRATED_MIRROR_SIGMA_TO_DEPTH_RATIO * depth_px)
    symmetric = symmetric.add_sigma(sigma_px)._replace(
        model_sigma_px=MIRROR_SIGMA_TO_DEPTH_RATIO * depth_px
    )
    return min(root, symmetric, key=lambda root: abs(root.point.sigma_px))


def _locate_round_root(groove: Groove, edges: ProfileGap) -> GrooveRoot:
    """Return the center of a U's gap if it is clear, and else the floor midway between the rims."""
    frame, center = groove.frame, edges.center
    along_px = frame.map_to_image(1j * frame.map_from_image(center.px).imag).real
    if edges.is_sharp and edges.is_open:
        edges = ProfileGap(
            *(
                _locate_floor_edge(groove, side, edge.px.real, edge.sigma_px.real)
                for side, edge in enumerate(edges)
            )
        )
        root = _build_root(groove, edges, is_gap_visible=True)
        offset_px = complex(along_px - center.px.real, _measure_step_px(groove, edges))
        return root._replace(model_sigma_px=abs(offset_px) / 3)
    # The floor is level at the edges, so their heights hardly depend on their positions.
    half_gap_px = max(min(along_px - edges.left.px.real, edges.right.px.real - along_px), 0)
    floor = (
        _locate_floor_edge(groove, 0, along_px - half_gap_px, 0),
        _locate_floor_edge(groove, 1, along_px + half_gap_px, 0),
    )
    root = _build_root(groove, ProfileGap(*floor), is_gap_visible=not edges.is_open)
    step_px = _measure_step_px(groove, ProfileGap(*floor))
    return root.add_sigma(
        complex(_estimate_axis_sigma_px(groove, along_px, groove.proposal.along_px), step_px / 3)
    )


def _locate_floor_edge(groove: Groove, side: int, edge_px: float, sigma_px: float) -> PointEstimate:
    """Return the point at `edge_px` on one side of a U's floor, which is level there."""
    wall, frame = groove.walls[side], groove.frame
    assert wall, "a root lies between two walls"
    edge = frame.map_from_image(wall.evaluate(edge_px))
    level_px = frame.map_to_image(edge + 1) - frame.map_to_image(edge)
    rim_px, level_slope = groove.rims[side].px.real, level_px.imag / level_px.real
    floor = fit_round_floor(groove.profile, wall, edge_px, rim_px, level_slope)
    return (floor or wall).estimate_point(edge_px, sigma_px)


def _measure_step_px(groove: Groove, edges: ProfileGap) -> float:
    """Return the step between a root's edges that the rims' mismatch does not explain."""
    step = groove.measure_depth(0, edges.left.px) - groove.measure_depth(1, edges.right.px)
    return abs(groove.frame.map_to_image(1j * step) - groove.frame.map_to_image(0j))


def _locate_closed_root(
    groove: Groove, left: Surface, right: Surface, edges: ProfileGap
) -> GrooveRoot | None:
    """Return the point at which both sidewalls are equally deep, if the edges agree with it."""
    center = edges.center
    axis_sigma_px = compute_midpoint(*groove.rims).sigma_px.real
    along_px = center.px.real
    before, after = (
        groove.measure_depth(0, left.evaluate(x_px)) - groove.measure_depth(1, right.evaluate(x_px))
        for x_px in (along_px, along_px + 1)
    )
    along_px -= before / ((after - before) or 1e-9)
    shift_px = abs(along_px - center.px.real)
    step_px = abs(edges.left.px - edges.right.px)
    is_step_sharp = step_px > left.width_px / 2 and center.sigma_px.real < MAX_SHARP_EDGE_SIGMA_PX
    if is_step_sharp and shift_px > MAX_UNSEEN_STEP_PX:
        return None
    sigma_px = math.hypot(axis_sigma_px, shift_px / 4)
    edges = ProfileGap(left.estimate_point(along_px, 0), right.estimate_point(along_px, 0))
    root = _build_root(groove, edges, center.sigma_px.real < MAX_SHARP_EDGE_SIGMA_PX)
    # Spatter on the root may hide a gap, whose edges would be higher.
    slope = abs(left.compute_slope(along_px))
    hidden_px = max(center.sigma_px.real - 0.3, 0) * slope
    return root.add_sigma(complex(sigma_px, hidden_px))


def _mirror_edge(groove: Groove, side: int, edge: PointEstimate, wall: Surface) -> PointEstimate:
    """Return the point on the opposite `wall` that corresponds to the `edge` of one side."""
    frame = groove.frame
    point = frame.map_from_image(edge.px)
    rim = frame.map_from_image(groove.rims[1 - side].px)
    height = rim.imag - groove.measure_depth(side, edge.px)
    along_px = frame.intersect_surface(wall, complex(-point.real, height), 1)
    return wall.estimate_point(along_px, 2 * compute_midpoint(*groove.rims).sigma_px.real)


def _estimate_axis_sigma_px(groove: Groove, along_px: float, expected_px: float) -> float:
    """Return the sigma of a point on the axis, which the network expects at `expected_px`."""
    excess_px = max(abs(along_px - expected_px) - groove.profile.bin_px / 2, 0)
    return math.hypot(compute_midpoint(*groove.rims).sigma_px.real, excess_px / 2)


def _build_root(groove: Groove, edges: ProfileGap, is_gap_visible: bool) -> GrooveRoot:
    left, right = (groove.frame.map_from_image(edge.px) for edge in edges)
    gap = max(right.real - left.real, 0.0) * edges.is_open if is_gap_visible else None
    return GrooveRoot(edges.center, (edges.left.px, edges.right.px), groove.axis, gap)


def locate_bevel_root(groove: Groove) -> GrooveRoot | None:
    """Return the point midway between the sloped face's lower edge and the square wall."""
    profile, frame, side = groove.profile, groove.frame, int(groove.walls[0] is None)
    wall, plate = groove.walls[side], groove.plates[1 - side]
    if not (wall and plate):
        return None
    inner, rims = groove.proposal.inner, groove.proposal.rims
    if side:
        edges = measure_gap(profile, plate, wall, (rims[0], inner[1]))
    else:
        edges = measure_gap(profile, wall, plate, (inner[0], rims[1]))
    edge, rim = edges[side], edges[1 - side]
    end, top = frame.map_from_image(edge.px), frame.map_from_image(rim.px)
    foot_px = frame.map_to_image(complex(top.real, end.imag))
    if not profile.plane.is_metric:  # Depth then runs across the stripe, as in triangulation.
        foot_px = complex(rim.px.real, foot_px.imag)
    shadow_px = abs(foot_px.real - edge.px.real)
    gap: float | None = max((end.real - top.real) * (2 * side - 1), 0.0)
    model_sigma_px, end_px = 0.0, edge.px
    sigma_px = complex(edges.center.sigma_px.real, edge.sigma_px.imag)
    if not edges.is_open and gap and shadow_px > 1:
        # The square edge hides the root from the camera. A gap that fits behind it is small.
        foot_px = end_px = wall.evaluate(
            frame.intersect_surface(wall, complex(top.real, end.imag), 1j)
        )
        model_sigma_px, gap = shadow_px / 3, None
        sigma_px += 1j * model_sigma_px * (shadow_px > MAX_SHADOW_PX)
    if not profile.plane.is_metric:
        model_sigma_px += UNCALIBRATED_WALL_SIGMA_TO_DEPTH_RATIO * abs(rim.px - foot_px)
    if max(edge.sigma_px.real, rim.sigma_px.real) > MAX_SHARP_EDGE_SIGMA_PX:
        gap = None
    edges_px = (foot_px, end_px) if side else (end_px, foot_px)
    point = PointEstimate((foot_px + end_px) / 2, sigma_px)
    return GrooveRoot(point, edges_px, groove.axis, gap, model_sigma_px)


def locate_filled_root(groove: Groove) -> GrooveRoot | None:
    """Return the point of the weld metal on the bisector of the sidewalls."""
    metal, frame, axis = groove.metal, groove.frame, groove.axis
    if metal is None:
        return None
    left, right = (frame.map_from_image(rim.px) for rim in groove.rims)
    left_deg, right_deg = groove.angles_deg
    fraction = 0.5  # The bisector divides the opening like the cosines of the sidewalls' angles.
    if axis != 1j and left_deg is not None and right_deg is not None:
        left_cos, right_cos = math.cos(math.radians(left_deg)), math.cos(math.radians(right_deg))
        fraction = right_cos / (left_cos + right_cos)
    origin = left + fraction * (right - left)
    along_px = frame.intersect_surface(metal, origin, axis)
    left_toe, right_toe = groove.proposal.inner
    tilt_rad = cmath.phase(metal.compute_direction(groove.profile, along_px) / frame.level)
    if not left_toe.px < along_px < right_toe.px or abs(tilt_rad) > MAX_WELD_METAL_TILT_RAD:
        return None
    point = metal.estimate_point(
        along_px,
        _estimate_axis_sigma_px(
            groove, along_px, left_toe.px + fraction * (right_toe.px - left_toe.px)
        ),
    )
    edges_px = metal.evaluate(left_toe.px), metal.evaluate(right_toe.px)
    # A V is seldom skewed, so its skew may be a streak that was taken for a sidewall.
    skew_px = 0.0 if 0 in groove.angles_deg else (fraction - 0.5) * (right_toe.px - left_toe.px)
    return GrooveRoot(point, edges_px, axis, gap=None, model_sigma_px=abs(skew_px) / 2)
