"""Selection of the one joint in a profile, from the network's proposals and their fits."""

import math
from dataclasses import replace
from typing import NamedTuple

from weldsight.seam.job import Job, is_in_search_window, is_in_tolerance
from weldsight.seam.joint_names import JointChoice, JointName
from weldsight.seam.joints.bead import fit_bead
from weldsight.seam.joints.closed_butt import fit_closed_butts
from weldsight.seam.joints.corner import fit_corner
from weldsight.seam.joints.groove import fit_groove
from weldsight.seam.joints.parallel_plates import fit_parallel_plates
from weldsight.seam.joints.proposals import SHAPED_JOINT_NAMES, JointProposal, propose_joints
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Profile, Window
from weldsight.seam.result import Cause

# All values are empirical.
MIN_START_PROBABILITY = 0.5  # Of a joint that starts a track.
MIN_TRACKED_PROBABILITY = 0.25  # Of one that is where the track expects it.
MIN_RIVAL_RATIO = 0.3  # Of a second candidate's probability to the best one's.
MIN_PREFERRED_PROBABILITY = 0.8  # Of a groove or a bead, for `auto` to prefer it to other shapes.
RIVAL_LINE_PROBABILITY = 0.4  # A closed butt's weaker rival need not be a joint by itself.
MIN_CERTAIN_GAP_PROBABILITY = 0.85
MAX_NARROW_GAP_PX = 8.0  # Speckle or a stain can feign a gap up to this width.
PROPOSAL_MARGIN_BINS = 12  # The most by which a fit may move a point into the searched interval.


class _Candidate(NamedTuple):
    probability: float
    point_px: complex
    fit: JointFit | None  # None if its template does not fit, which does not rule it out.
    is_line: bool = False  # Whether the closed-butt search found it.

    @property
    def is_clear(self) -> bool:
        """Whether it is probable enough to start a track."""
        return self.probability >= MIN_START_PROBABILITY

    @property
    def is_wide(self) -> bool:
        """Whether its edges are farther apart than those of a narrow gap."""
        return bool(self.fit and self.fit.extent_px[1] - self.fit.extent_px[0] > MAX_NARROW_GAP_PX)


def fit_joint(
    profile: Profile, joint: JointChoice, near_px: Window | None, job: Job | None
) -> JointFit | Cause:
    """Return the only joint of the type that `job` allows, or the cause if there is none.

    If `near_px` is given, only that interval along the stripe is searched.
    """
    candidates = _find_candidates(profile, joint, near_px)
    in_window = [
        candidate
        for candidate in candidates
        if is_in_search_window(job, candidate.point_px, profile.plane)
    ]
    allowed = [
        candidate
        for candidate in in_window
        if candidate.fit is None or is_in_tolerance(job, candidate.fit)
    ]
    if joint == "auto":
        allowed = [candidate for candidate in allowed if _is_preferred(candidate)] or allowed
    min_probability = MIN_TRACKED_PROBABILITY if near_px else MIN_START_PROBABILITY
    if not allowed or allowed[0].probability < min_probability:
        is_rejected = bool(in_window) and in_window[0].probability >= min_probability
        return "out_of_tolerance" if is_rejected else "no_joint"
    if len(allowed) > 1 and allowed[1].probability > MIN_RIVAL_RATIO * allowed[0].probability:
        return "ambiguous"
    return allowed[0].fit or "uncertain"


def _find_candidates(
    profile: Profile, joint: JointChoice, near_px: Window | None
) -> list[_Candidate]:
    """Return all candidates for `joint`, most probable first."""
    candidates: list[_Candidate] = []
    start_px, end_px = near_px or (-math.inf, math.inf)
    margin_px = PROPOSAL_MARGIN_BINS * profile.bin_px
    # Without a track, one frame decides, so it gets a second pass of the network.
    for proposal in propose_joints(profile, joint, with_flip=near_px is None):
        left_knot, right_knot = proposal.inner
        if right_knot.px < start_px - margin_px or left_knot.px > end_px + margin_px:
            continue
        candidate = _build_candidate(profile, proposal, joint)
        if candidate and start_px <= candidate.point_px.real <= end_px:
            distances_px = (abs(candidate.point_px - other.point_px) for other in candidates)
            if min(distances_px, default=math.inf) > profile.bin_px:  # Else it is the same joint.
                candidates.append(candidate)

    clear = [candidate for candidate in candidates if candidate.is_clear]
    if joint == "butt":  # On a track, a wide gap needs no confirmation.
        needs_line_search = not (near_px and any(candidate.is_wide for candidate in clear))
    else:
        needs_line_search = joint == "auto" and not clear
    if needs_line_search:
        for rank, fit in enumerate(fit_closed_butts(profile, near_px)):
            candidates = _merge_closed_butt(candidates, fit, RIVAL_LINE_PROBABILITY if rank else 1)
    return sorted(candidates, key=lambda candidate: -candidate.probability)


def _build_candidate(
    profile: Profile, proposal: JointProposal, joint: JointChoice
) -> _Candidate | None:
    """Fit the template of `proposal`. Return None if the fit shows that it is no such joint."""
    name = proposal.joint_names[0] if joint == "auto" else joint
    fit = _fit_template(profile, proposal, name)
    if fit is None:
        return _Candidate(proposal.probability, profile.get_next_point_px(proposal.along_px), None)
    if joint == "auto" and fit.joint_names and fit.joint_names[0] != name:
        name = fit.joint_names[0]  # The measured step tells a lap from a butt joint.
        fit = _fit_template(profile, proposal, name) or fit
    return _Candidate(proposal.probability, fit.point.px, fit) if name in fit.joint_names else None


def _fit_template(profile: Profile, proposal: JointProposal, joint: JointName) -> JointFit | None:
    match joint:
        case "butt" | "lap":
            return fit_parallel_plates(profile, proposal, joint)
        case "fillet" | "outside-corner":
            return fit_corner(profile, proposal)
        case "bead":
            return fit_bead(profile, proposal)
        case _:
            return fit_groove(profile, proposal, joint)


def _merge_closed_butt(
    candidates: list[_Candidate], line: JointFit, probability: float
) -> list[_Candidate]:
    """Add a line that crosses the stripe, unless it is the shadow of a wide gap.

    A doubtful narrow gap is dropped: in this much ambient light, a real one would be a line too.
    """
    along_px, others = line.point.px.real, []
    for candidate in candidates:
        start_px, end_px = candidate.fit.extent_px if candidate.fit else (math.nan, math.nan)
        if not start_px - MAX_NARROW_GAP_PX < along_px < end_px + MAX_NARROW_GAP_PX:
            if (
                candidate.is_wide
                or candidate.is_line
                or candidate.probability > MIN_CERTAIN_GAP_PROBABILITY
            ):
                others.append(candidate)
        elif (fit := candidate.fit) and candidate.is_clear:
            line = fit if candidate.is_wide else replace(line, gap=fit.gap, mismatch=fit.mismatch)
            probability = 1.0
    return [*others, _Candidate(probability, line.point.px, line, is_line=True)]


def _is_preferred(candidate: _Candidate) -> bool:
    fit, probability = candidate.fit, candidate.probability
    return bool(
        fit and fit.joint_names[0] in SHAPED_JOINT_NAMES and probability > MIN_PREFERRED_PROBABILITY
    )
