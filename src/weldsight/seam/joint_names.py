"""Names of the trackable joints, separate from their templates, which are slow to import."""

from typing import Literal, get_args

from weldsight.geometry.joint_types import PlateJointType

JointName = Literal[PlateJointType, "bead"]
JointChoice = Literal[JointName, "auto"]
# The index is the joint's number on Modbus and in serialized tracker states, so only append.
JOINT_CHOICES: tuple[JointChoice, ...] = ("auto", *get_args(JointName))
