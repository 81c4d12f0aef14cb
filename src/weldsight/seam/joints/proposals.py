"""The joint network's output as proposals: where a joint may be, and where its surfaces end.

Every joint is a case of one layout, in which any part but the plates may have no length:

    plate | sidewall | gap or weld metal | sidewall | plate
"""

from typing import NamedTuple, cast

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.profile_labels import (
    BIN_COUNT,
    BOUNDARY_ROW,
    FIRST_JOINT_ROW,
    JOINT_ROW_NAMES,
    OUTLIER_ROW,
    SurfaceLabel,
)
from weldsight.jit import jit_compile
from weldsight.seam.joint_names import JointChoice, JointName
from weldsight.seam.joints.network import run_joint_network
from weldsight.seam.profile.extraction import MIN_SPATTER_CONTRAST, Profile
from weldsight.seam.profile.features import STRAY_LIGHT_FEATURE
from weldsight.seam.profile.surfaces import TOLERANCE_TO_WIDTH_RATIO, Knot, Surface

# All values are empirical.
MIN_PROBABILITY = 0.1  # Of a proposal, and of each of its joint types.
MIN_KNOT_SIGMA_BINS = 0.4
MIN_PLATE_BINS = 5  # A boundary that is closer to the joint belongs to the joint.
MAX_SCORE_DEFICIT = 3.0  # Ends the search for a knot; it takes six bins of the other label.
MIN_WELD_METAL_BINS = 1.5
UNEXPECTED_TYPE_PRIOR = 0.2
# The network doubts a shallow corner, because it learned that a slightly shallower bend is none.
EXPECTED_CORNER_ODDS = 1.5
SPATTER_WEIGHT = 0.4
GLARE_RADIUS_BINS = 8  # Stray light that extends this far is glare, not spatter.

CORNER_NAMES: tuple[JointName, ...] = ("fillet", "outside-corner")
GROOVE_NAMES: tuple[JointName, ...] = ("v-groove", "u-groove", "bevel")
# A clamp, a hole, a bend or a plate's edge has none of these shapes.
SHAPED_JOINT_NAMES: tuple[JointName, ...] = (*GROOVE_NAMES, "bead")

_PLATE, _SIDEWALL, _WELD_METAL, _OPENING = map(int, SurfaceLabel)
_JOINT_NAMES = cast(tuple[JointName, ...], JOINT_ROW_NAMES)

KnotPair = tuple[Knot, Knot]  # Left and right.


class JointProposal(NamedTuple):
    """A possible joint, with the knots of the layout above."""

    probability: float
    joint_names: tuple[JointName, ...]  # Most likely first.
    along_px: float
    is_filled: bool  # Whether its center is weld metal.
    inner: KnotPair  # The ends of the center.
    rims: KnotPair  # The inner ends of the plates.
    outer: KnotPair

    def fit_plates(
        self, profile: Profile, tolerance_ratio: float = TOLERANCE_TO_WIDTH_RATIO
    ) -> tuple[Surface | None, Surface | None]:
        """Fit both plates, next to the joint."""
        (left_rim, right_rim), (left_end, right_end) = self.rims, self.outer
        return (
            Surface.fit(profile, left_end, left_rim, left_rim.px, tolerance_ratio),
            Surface.fit(profile, right_rim, right_end, right_rim.px, tolerance_ratio),
        )

    def fit_sidewall(self, profile: Profile, side: int, anchor_px: float) -> Surface | None:
        """Fit the left (0) or the right (1) sidewall."""
        inner, rim = self.inner[side], self.rims[side]
        return Surface.fit(profile, *((inner, rim) if side else (rim, inner)), anchor_px)


def propose_joints(
    profile: Profile, joint: JointChoice, with_flip: bool = False
) -> list[JointProposal]:
    """Return the proposals for `joint`, most probable first, and down-weight outlying points."""
    outputs, start_px = run_joint_network(profile.features, with_flip), profile.along_px.item(0)
    stray_light = profile.features[STRAY_LIGHT_FEATURE]
    _reduce_outlier_weights(outputs[OUTLIER_ROW], stray_light, profile.along_px, profile.weights)
    type_rows = outputs[FIRST_JOINT_ROW:]
    row = type_rows.max(0) if joint == "auto" else type_rows[_JOINT_NAMES.index(joint)]
    proposals, bin_px = [], profile.bin_px
    for peak, center, is_filled, *knot_fields in _decode_peaks(
        outputs, row, joint in CORNER_NAMES
    ).tolist():
        knots = [
            Knot(start_px + position * bin_px, sigma * bin_px + 0.3)
            for position, sigma in zip(knot_fields[::2], knot_fields[1::2], strict=True)
        ]
        probabilities = type_rows[:, int(peak)].tolist()
        ranking = sorted(zip(probabilities, _JOINT_NAMES, strict=True), reverse=True)
        proposal = JointProposal(
            probability=_apply_prior(row.item(int(peak)), probabilities, joint),
            joint_names=tuple(
                name for probability, name in ranking if probability > MIN_PROBABILITY
            ),
            along_px=start_px + center * bin_px,
            is_filled=bool(is_filled),
            inner=(knots[0], knots[3]),
            rims=(knots[1], knots[4]),
            outer=(knots[2], knots[5]),
        )
        proposals.append(proposal)
    return sorted(proposals, reverse=True)


def _apply_prior(probability: float, type_probabilities: list[float], joint: JointChoice) -> float:
    """Return the `probability` of `joint`, given that no other groove or bead is expected."""
    if joint == "auto":
        return probability
    rival = max(
        other
        for name, other in zip(_JOINT_NAMES, type_probabilities, strict=True)
        if name != joint and name in SHAPED_JOINT_NAMES
    )
    probability /= 1 - (1 - UNEXPECTED_TYPE_PRIOR) * min(rival, 1 - probability)
    if joint in CORNER_NAMES:
        return probability / (probability + (1 - probability) / EXPECTED_CORNER_ODDS)
    return probability


@jit_compile
def _reduce_outlier_weights(
    probabilities: Floats, stray_light: Floats, along_px: Floats, weights: Floats
) -> None:
    """Reduce the `weights` of probable outliers, and of points with spatter next to them."""
    factors = np.empty(BIN_COUNT)
    for x in range(BIN_COUNT):
        glare = stray_light[x]
        for neighbor in range(max(x - GLARE_RADIUS_BINS, 0), min(x + GLARE_RADIUS_BINS, BIN_COUNT)):
            glare = min(glare, stray_light[neighbor])
        has_spatter = stray_light[x] - glare > MIN_SPATTER_CONTRAST
        factors[x] = (1 - probabilities[x]) ** 2 * (SPATTER_WEIGHT if has_spatter else 1.0)
    bins_per_px = BIN_COUNT / (along_px[-1] - along_px[0])
    for index in range(len(weights)):
        x = min(int((along_px[index] - along_px[0]) * bins_per_px), BIN_COUNT - 1)
        weights[index] *= factors[x]


@jit_compile
def _decode_peaks(outputs: Floats, probabilities: Floats, is_corner: bool) -> Floats:
    """Return a row for each run of bins with high `probabilities`. Its unit is a bin.

    A row has the most probable bin, the run's center, 1 if that is weld metal, and the position
    and sigma of the inner, rim and outer knots, on the left and then on the right.
    """
    peaks, count, x = np.zeros((BIN_COUNT // 2, 15)), 0, 0
    while x < BIN_COUNT:
        peak, mass, moment = x, 0.0, 0.0
        while x < BIN_COUNT and probabilities[x] > MIN_PROBABILITY:
            # A narrow joint lies at the boundary or the opening within its run.
            feature = outputs[BOUNDARY_ROW, x] + 1 - outputs[_PLATE, x] + 0.01
            weight = probabilities[x] ** 2 * feature
            mass, moment = mass + weight, moment + weight * (x + 0.5)
            peak = x if probabilities[x] > probabilities[peak] else peak
            x += 1
        x += 1
        if mass == 0:
            continue
        fields = peaks[count]
        fields[0], fields[1] = peak, moment / mass
        for is_filled in (True, False):
            _find_knots(outputs, fields[1], -1, is_filled, is_corner, fields[3:9])
            _find_knots(outputs, fields[1], 1, is_filled, is_corner, fields[9:15])
            metal_bins = 0.0
            for inside in range(round(fields[3]), round(fields[9])):
                metal_bins += 2 * outputs[_WELD_METAL, inside] - 1
            if is_filled and metal_bins > MIN_WELD_METAL_BINS:
                fields[2] = 1
                break
        count += 1
    return peaks[:count]


@jit_compile
def _find_knots(
    outputs: Floats, center: float, step: int, is_filled: bool, is_corner: bool, knots: Floats
) -> None:
    """Write the three knots on one side of `center` to `knots`. `step` is -1 or 1."""
    first = round(center) - (step < 0)
    bin_count = BIN_COUNT - first if step > 0 else first + 1
    scores = np.empty((2, bin_count))  # The probabilities of lying inside each knot.
    for offset in range(bin_count):
        x = first + step * offset
        scores[0, offset] = is_filled * outputs[_WELD_METAL, x] + outputs[_OPENING, x]
        scores[1, offset] = 1 - outputs[_PLATE, x]
        if is_corner and not is_filled:  # Its faces start at the gap, whatever their label.
            scores[1, offset] = scores[0, offset]
    rim, rim_sigma = _find_change_point(scores[1])
    inner, inner_sigma = _find_change_point(scores[0, : int(rim) + 3])
    outer = min(int(rim) + MIN_PLATE_BINS, bin_count)
    while (
        outer < bin_count
        and max(outputs[BOUNDARY_ROW, first + step * outer], scores[1, outer]) < 0.5
    ):
        outer += 1
    # Without a whole bin before the plate, the joint's own position is more precise.
    origin = center if rim < 0.5 else float(round(center))
    for index, distance in enumerate((min(inner, rim), rim, float(outer))):
        knots[2 * index] = min(max(origin + step * distance, 0.0), BIN_COUNT)
    knots[1], knots[3], knots[5] = inner_sigma, rim_sigma, 1.0


@jit_compile
def _find_change_point(probabilities: Floats) -> tuple[float, float]:
    """Return the expected length of the leading run of a label, and its sigma."""
    score, best_score, length = 0.0, 0.0, 0
    for x in range(len(probabilities)):
        score += probabilities[x] - 0.5
        if score > best_score:
            best_score, length = score, x + 1
        if score < best_score - MAX_SCORE_DEFICIT:
            break
    expected_length, spread = float(max(length - 2, 0)), 0.0
    for x in range(max(length - 6, 0), min(length + 6, len(probabilities))):
        probability = min(probabilities[x], 1.0)
        expected_length += probability * (-2 <= x - length < 2)
        spread += probability * (1 - probability)
    return expected_length, MIN_KNOT_SIGMA_BINS + spread
