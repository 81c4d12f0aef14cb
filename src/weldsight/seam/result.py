"""The tracker's result for one frame."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args

from weldsight.array_types import Floats
from weldsight.seam.joint_names import JointName
from weldsight.stripe.result import Stripe

SeamStatus = Literal["tracking", "coasting", "lost"]
# Why a frame has no measured point. The order is fixed: a Modbus register holds the position.
Cause = Literal[
    "no_stripe", "multiple_stripes", "no_joint", "ambiguous", "out_of_tolerance", "uncertain"
]
CAUSES: tuple[Cause, ...] = get_args(Cause)


def list_cause_counts(counts: Counter[Cause] | Counter[Cause | None]) -> dict[Cause, int]:
    """Return the count of every cause in their fixed order, including zeros."""
    return {cause: counts[cause] for cause in CAUSES}


@dataclass(frozen=True, eq=False)
class Seam:
    """The tracking point and the joint's dimensions in one frame.

    With the status "coasting", the point is predicted and the dimensions are None. With "lost",
    the point is None too. Each sigma is radial: the root mean square distance from the true point.
    """

    status: SeamStatus
    stripe: Stripe
    event: Literal["start", "end"] | None = None  # On a track's first frame, or after its last.
    joint: JointName | None = None
    point_px: Floats | None = None  # x and y in the frame.
    sigma_px: float | None = None
    # With a rig.
    point_mm: Floats | None = None  # x, y and z in the camera frame.
    sigma_mm: float | None = None
    normal: Floats | None = None  # Unit vector out of the joint, in the camera frame.
    base_point_mm: Floats | None = None  # In the robot's base frame, given a pose.
    base_sigma_mm: float | None = None  # Combines `sigma_mm` and the hand-eye uncertainty.
    filled: bool | None = None  # Whether the joint contains weld metal.
    gap_mm: float | None = None
    mismatch_mm: float | None = None  # Positive if the image's right or bottom plate is higher.
    width_mm: float | None = None
    depth_mm: float | None = None  # Of a groove, or the height of a bead or a lap.
    area_mm2: float | None = None
    left_deg: float | None = None  # Between a groove's face and the plates' normal.
    right_deg: float | None = None
    angle_deg: float | None = None  # Between the two faces.
    # Without a rig.
    gap_px: float | None = None
    mismatch_px: float | None = None
    width_px: float | None = None
    depth_px: float | None = None
    area_px2: float | None = None
    cause: Cause | None = None  # Why the status is not "tracking".
