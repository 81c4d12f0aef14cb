"""The `simulator` table of `cell.toml`."""

from typing import Annotated, Literal

from pydantic import Field

from weldsight.cell.config.field_types import NonNegativeFloat, PositiveFloat
from weldsight.io.toml_config import Hyphenated, TomlTable
from weldsight.seam.joint_names import JointName

FaultKind = Literal["unplugged", "frozen", "laser-off", "glare"]


class CameraFault(TomlTable):
    """A fault to inject into the tracking camera. `start_s` counts from the tracker's start."""

    kind: Annotated[FaultKind, Hyphenated]
    start_s: NonNegativeFloat
    duration_s: PositiveFloat


class SimulatorSettings(TomlTable):
    """Settings of the simulated robot, workpiece and tracking camera."""

    speed_mm_per_s: PositiveFloat = 20.0
    seed: Annotated[int, Field(ge=0)] = 0
    joint: Annotated[JointName | None, Hyphenated] = None  # None uses the initial joint.
    repeat_mm: Annotated[PositiveFloat, Field(ge=100)] = 200.0  # Each has 2 tacks and a glare.
    faults: Annotated[tuple[CameraFault, ...], Field(max_length=1000)] = ()
