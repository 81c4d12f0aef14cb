"""Location of the joint in a profile, by the tracker's joint network and bead template."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from weldsight.array_types import ComplexPoints, Mask
from weldsight.inspection.laser.base_metal import (
    CURVATURE_FIT_LENGTH_MM,
    EDGE_MARGIN_MM,
    PlateRegion,
    find_points_off_plates,
    select_plate,
)
from weldsight.inspection.laser.profile_points import (
    MAX_SPACING_MM,
    MIN_BEAD_WIDTH_MM,
    MIN_SPACING_MM,
    ProfilePoints,
)
from weldsight.numerics.runs import find_runs
from weldsight.seam.joints.bead import fit_bead_template
from weldsight.seam.joints.proposals import JointProposal, propose_joints
from weldsight.seam.joints.selection import MIN_RIVAL_RATIO, MIN_START_PROBABILITY
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.surfaces import Knot, Surface

MAX_NETWORK_POINT_COUNT = 1000  # Typical of the training profiles. A longer one is decimated.
MAX_MEAN_TO_MEDIAN_STEP_RATIO = 50  # Bounds the memory that an outlying coordinate can take.
MIN_SEED_TOLERANCE_PX = 1.0  # Around the template's plate, beyond its scatter. Empirical.

# "missed_weld" is a deviation from the plates in which the network sees no weld metal.
Hypothesis = Literal["weld", "unwelded", "missed_weld"]


class JointLocation(NamedTuple):
    """The plates on both sides of a joint. The right one is in the mirrored profile."""

    left: PlateRegion
    right: PlateRegion
    hypothesis: Hypothesis


def iter_joint_locations(profile: ProfilePoints) -> Iterator[JointLocation]:
    """Yield the hypotheses for `profile`, in the order in which to try them.

    A probable weld is the only hypothesis. An improbable one may be spatter next to a step, so it
    follows those without a weld. Two comparable welds give none.
    """
    points = profile.raw[:: -(-len(profile.raw) // MAX_NETWORK_POINT_COUNT)]
    steps_mm = np.sort(np.diff(np.sort(points.real)))
    median_step_mm = steps_mm[len(steps_mm) // 2]
    is_too_sparse = steps_mm.mean() > MAX_MEAN_TO_MEDIAN_STEP_RATIO * median_step_mm
    if is_too_sparse or not MIN_SPACING_MM < median_step_mm < MAX_SPACING_MM:
        return
    network_input = Profile.from_points(np.column_stack([points.real, points.imag]))
    fitter = _TemplateFitter(profile, network_input, network_input.plane.map_to_plane(1).real)
    proposals = propose_joints(network_input, "auto")
    welds = [proposal for proposal in proposals if fitter.is_weld(proposal)]
    if any(_is_rival(other, welds[0]) for other in welds[1:]):
        return
    outer_plates = None
    if not welds or welds[0].probability < MIN_START_PROBABILITY:
        if proposals and (location := fitter.fit_unwelded_joint(proposals[0])):
            yield location
        if outer_plates := fitter.fit_outer_thirds():
            yield outer_plates
    if welds and (location := fitter.fit_weld(welds[0])):
        yield location
    if outer_plates and (location := _locate_missed_weld(outer_plates.left, outer_plates.right)):
        yield location


def _locate_missed_weld(left: PlateRegion, right: PlateRegion) -> JointLocation | None:
    """Extend two plates to the longest run of points that lies on neither."""
    firsts, lasts = find_runs(find_points_off_plates(left, right))
    if len(firsts) == 0:
        return None
    run, last_index = (lasts - firsts).argmax(), len(left.profile.raw) - 1
    first, second = (
        select_plate(plate.profile, plate.is_on_surface[:end], plate.profile.raw[end].real)
        for plate, end in ((left, firsts[run]), (right, last_index - lasts[run]))
    )
    return JointLocation(first, second, "missed_weld") if first and second else None


def _is_rival(other: JointProposal, best: JointProposal) -> bool:
    """Return whether `other` is a second weld of comparable probability."""
    is_same_weld = best.rims[0].px < other.along_px < best.rims[1].px
    return not is_same_weld and other.probability > MIN_RIVAL_RATIO * best.probability


class _TemplateFitter(NamedTuple):
    """Fits templates in the network's pixels, and converts them to plates in millimeters."""

    profile: ProfilePoints
    network_input: Profile
    pixel_mm: float

    def is_weld(self, proposal: JointProposal) -> bool:
        """Return whether `proposal` has weld metal, and is wider than a spatter drop."""
        width_mm = (proposal.rims[1].px - proposal.rims[0].px) * self.pixel_mm
        return proposal.is_filled and width_mm > MIN_BEAD_WIDTH_MM

    def fit_weld(self, proposal: JointProposal) -> JointLocation | None:
        """Fit the bead template."""
        template = fit_bead_template(self.network_input, self._resize_plates(proposal))
        if template is None:
            return None
        left_px, right_px = (toe.px.real for toe in template.toes)
        return self._build_location(*template.plates, left_px, right_px, "weld")

    def fit_unwelded_joint(self, proposal: JointProposal) -> JointLocation | None:
        """Fit only the plates."""
        left, right = self._resize_plates(proposal).fit_plates(self.network_input)
        left_px, right_px = (rim.px for rim in proposal.rims)
        return self._build_location(left, right, left_px, right_px, "unwelded")

    def fit_outer_thirds(self) -> JointLocation | None:
        """Fit a plate to each outer third of the profile. A closed butt joint has no proposal."""
        along_px = self.network_input.along_px
        start_px, left_px, right_px, end_px = np.linspace(along_px[0], along_px[-1], 4).tolist()
        left = Surface.fit(self.network_input, Knot(start_px, 0), Knot(left_px, 0), left_px)
        right = Surface.fit(self.network_input, Knot(right_px, 0), Knot(end_px, 0), right_px)
        return self._build_location(left, right, left_px, right_px, "unwelded")

    def _resize_plates(self, proposal: JointProposal) -> JointProposal:
        """Shorten each plate by an unlabeled undercut's width, and extend it past spatter."""
        margin_px = EDGE_MARGIN_MM / self.pixel_mm
        length_px = CURVATURE_FIT_LENGTH_MM / self.pixel_mm
        left_px, right_px = proposal.rims[0].px - margin_px, proposal.rims[1].px + margin_px
        start_px = max(left_px - length_px, self.network_input.along_px.item(0))
        end_px = min(right_px + length_px, self.network_input.along_px.item(-1))
        return proposal._replace(
            rims=(Knot(left_px, 0), Knot(right_px, 0)), outer=(Knot(start_px, 0), Knot(end_px, 0))
        )

    def _build_location(
        self,
        left: Surface | None,
        right: Surface | None,
        left_px: float,
        right_px: float,
        hypothesis: Hypothesis,
    ) -> JointLocation | None:
        """Select the points of two surfaces that end near `left_px` and `right_px`."""
        if left is None or right is None:
            return None
        profile, pixel_mm = self.profile, self.pixel_mm
        points_px, mirrored = profile.smoothed / pixel_mm, profile.mirror_horizontally()
        plates = (
            select_plate(profile, _find_inliers(left, points_px), left_px * pixel_mm),
            select_plate(mirrored, _find_inliers(right, points_px)[::-1], -right_px * pixel_mm),
        )
        return JointLocation(plates[0], plates[1], hypothesis) if plates[0] and plates[1] else None


def _find_inliers(surface: Surface, points_px: ComplexPoints) -> Mask:
    """Return which of the (N,) points lie on the fitted interval of `surface`."""
    is_inside = np.abs(points_px.real - surface.center_px) <= surface.half_length_px
    residuals_px = points_px.imag - surface.compute_across_px(points_px.real)
    tolerance_px = MIN_SEED_TOLERANCE_PX + 4 * surface.scatter_px
    return np.asarray(is_inside & (np.abs(residuals_px) < tolerance_px))
