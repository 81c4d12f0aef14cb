"""Rejection of joint fits whose tracking point is too uncertain."""

import math
from dataclasses import replace

from weldsight.seam.joints.proposals import SHAPED_JOINT_NAMES
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.extraction import Profile

# All values are empirical. With a rig, the default limit on sigma is the largest of:
MAX_SIGMA_PX = 2.0
MAX_SIGMA_TO_LENGTH_RATIO = 1 / 720  # The length is the searched region's.
MAX_SIGMA_TO_NOISE_RATIO = 5
MODEL_SIGMA_WEIGHT = 0.8  # The sigma of an assumption is itself cautious.
MAX_UNCALIBRATED_SIGMA_TO_LENGTH_RATIO = 0.005  # Without a rig, along the stripe only.
SPATTER_SIGMA_PX = 2.0
SPATTER_RADIUS_BINS = 4


def add_spatter_sigma(profile: Profile, fit: JointFit) -> JointFit:
    """Return a groove or a bead with a larger sigma if spatter lies on its point or its rims.

    A streak there can bend a short surface without raising its scatter.
    """
    if not (profile.plane.is_metric and fit.joint_names[0] in SHAPED_JOINT_NAMES):
        return fit
    positions_px, radius_px = (
        (fit.point.px.real, *fit.extent_px),
        SPATTER_RADIUS_BINS * profile.bin_px,
    )
    if not any(profile.has_spatter_near(position_px, radius_px) for position_px in positions_px):
        return fit
    return replace(fit, model_sigma_px=math.hypot(fit.model_sigma_px, SPATTER_SIGMA_PX))


def is_precise(profile: Profile, fit: JointFit, max_sigma_mm: float | None) -> bool:
    """Return whether the sigma of the tracking point is within `max_sigma_mm`, or the default."""
    if not profile.plane.is_metric:
        max_sigma_px = MAX_UNCALIBRATED_SIGMA_TO_LENGTH_RATIO * profile.length_px
        if fit.joint_names == ("bead",):  # A low bead has no sharp toes.
            max_sigma_px *= 2
        return math.hypot(fit.point.sigma_px.real, fit.model_sigma_px) < max_sigma_px
    if max_sigma_mm is not None:
        sigma_mm = profile.plane.propagate_sigma(fit.point.px, fit.split_sigma(fit.sigma_px))
        return sigma_mm <= max_sigma_mm
    max_sigma_px = max(
        MAX_SIGMA_PX,
        MAX_SIGMA_TO_LENGTH_RATIO * profile.length_px,
        MAX_SIGMA_TO_NOISE_RATIO * profile.noise_px,
    )
    sigma_px = max(abs(fit.point.sigma_px), MODEL_SIGMA_WEIGHT * fit.model_sigma_px)
    return sigma_px < max_sigma_px and profile.plane.is_visible(fit.point.px)
