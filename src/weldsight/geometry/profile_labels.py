"""The layout of the joint network's input and output, which training and inference share."""

from enum import IntEnum
from typing import get_args

from weldsight.geometry.joint_types import PlateJointType

BIN_COUNT = 256  # Equal intervals from a profile's first point to its last.
FEATURE_COUNT = 16


class SurfaceLabel(IntEnum):
    """What the laser meets at one position along the profile."""

    PLATE = 0  # Base metal outside a joint's preparation; also a clamp or the table.
    SIDEWALL = 1  # A groove's face, the lit edge of a sheet, or an undercut.
    WELD_METAL = 2
    OPENING = 3  # A gap or a shadow, whether it is dark or has a lit floor.


# Rows of the output, each of them a probability. The first ones are those of `SurfaceLabel`.
BOUNDARY_ROW = len(SurfaceLabel)  # Two surfaces meet here.
OUTLIER_ROW = BOUNDARY_ROW + 1  # The points are spatter or a reflection.
FIRST_JOINT_ROW = OUTLIER_ROW + 1  # The tracking point of a joint of this row's type is near.
JOINT_ROW_NAMES = (*get_args(PlateJointType), "bead")
OUTPUT_ROW_COUNT = FIRST_JOINT_ROW + len(JOINT_ROW_NAMES)
