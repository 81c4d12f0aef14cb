"""The result of fitting a joint template to one profile."""

import math
from dataclasses import KW_ONLY, dataclass

from weldsight.seam.joint_names import JointName
from weldsight.seam.profile.surfaces import PointEstimate


@dataclass(slots=True)
class JointFit:
    """A joint's tracking point and dimensions.

    The dimensions are those of `Seam`, in the profile plane's unit. None means that one does not
    apply or is occluded.
    """

    joint_names: tuple[JointName, ...]  # The matching joint types, most likely first.
    point: PointEstimate
    normal: complex  # Unit vector out of the joint, in the profile plane.
    extent_px: tuple[float, float]  # Along the stripe.
    is_filled: bool = False  # With weld metal.
    _: KW_ONLY
    model_sigma_px: float = 0.0  # From an assumption about geometry that is not visible.
    gap: float | None = None
    mismatch: float | None = None
    width: float | None = None
    depth: float | None = None
    area: float | None = None
    left_deg: float | None = None
    right_deg: float | None = None
    angle_deg: float | None = None

    @property
    def sigma_px(self) -> float:
        """The point's radial uncertainty, including `model_sigma_px`."""
        return math.hypot(abs(self.point.sigma_px), self.model_sigma_px)

    def split_sigma(self, radial_sigma_px: float) -> complex:
        """Split a radial sigma into along + 1j * across, in the proportions of the point's own."""
        return self.point.sigma_px * (radial_sigma_px / abs(self.point.sigma_px))
