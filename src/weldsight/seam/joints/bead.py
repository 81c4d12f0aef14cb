"""The template of a finished bead: a weld face between two toes."""

import math
from typing import NamedTuple

from weldsight.seam.joints.cross_section import JointFrame, measure_area
from weldsight.seam.joints.proposals import JointProposal
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.surface_fit import MIN_CLEAN_WEIGHT
from weldsight.seam.profile.surfaces import (
    PointEstimate,
    Surface,
    add_sigmas,
    compute_midpoint,
    intersect_at_knot,
)

TILTED_CROWN_SIGMA_PX = 12.0  # Per radian of tilt, under spatter. Empirical.


class BeadTemplate(NamedTuple):
    """The plates on both sides of weld metal, and the toes on them."""

    plates: tuple[Surface, Surface]
    toes: tuple[PointEstimate, PointEstimate]


def fit_bead_template(profile: Profile, proposal: JointProposal) -> BeadTemplate | None:
    """Intersect each plate with the weld face. If they barely cross, the toe is the knot."""
    left, right = proposal.fit_plates(profile)
    if not (left and right and proposal.is_filled):
        return None
    toes = []
    for plate, knot in zip((left, right), proposal.inner, strict=True):
        face = Surface.fit(profile, *proposal.inner, knot.px)
        toe = intersect_at_knot(plate, face, knot) if face else None
        toes.append(toe or plate.estimate_point(*knot))
    return BeadTemplate((left, right), (toes[0], toes[1]))


def fit_bead(profile: Profile, proposal: JointProposal) -> JointFit | None:
    """Return the point on the weld face midway between its toes."""
    if not proposal.is_filled:  # The flanks of a small bead may be labeled as sidewalls.
        proposal = proposal._replace(is_filled=True, inner=proposal.rims)
    template = fit_bead_template(profile, proposal)
    if template is None:
        return None
    (left_toe, right_toe), middle = template.toes, compute_midpoint(*template.toes)
    face = Surface.fit(profile, *proposal.inner, middle.px.real)
    if face is None or left_toe.px.real >= right_toe.px.real:
        return None
    frame = JointFrame.from_plates(profile, template.plates, (left_toe.px, right_toe.px))
    if not profile.plane.is_metric and frame.map_from_image(face.evaluate(middle.px.real)).imag < 0:
        frame = frame.invert_height()
    crown_px = frame.intersect_surface(face, 0j, 1j)
    knot_error_px = abs(middle.px.real - sum(knot.px for knot in proposal.inner) / 2)
    excess_px = max(knot_error_px - profile.bin_px / 2, 0)
    crown = face.estimate_point(crown_px, math.hypot(middle.sigma_px.real, excess_px / 2))
    weights = profile.weights[slice(*profile.along_px.searchsorted((face.start_px, face.end_px)))]
    is_disturbed = weights.sum() < MIN_CLEAN_WEIGHT * len(weights)
    # A streak tilts the fitted crown, and so does interpolation under glare.
    if is_disturbed or profile.has_spatter_near(crown_px, face.half_length_px):
        tilt = abs((face.compute_direction(profile, crown_px) / frame.level).imag)
        crown = crown._replace(
            sigma_px=add_sigmas(crown.sigma_px, 1j * tilt * TILTED_CROWN_SIGMA_PX)
        )
    chord = frame.map_from_image(right_toe.px) - frame.map_from_image(left_toe.px)
    return JointFit(
        joint_names=("bead",),
        point=crown,
        normal=frame.up,
        extent_px=(left_toe.px.real, right_toe.px.real),
        is_filled=True,
        mismatch=math.copysign(1, frame.sign) * chord.imag,
        width=chord.real,
        depth=frame.map_from_image(crown.px).imag,
        area=measure_area(profile, [(left_toe.px, right_toe.px)]),
    )
