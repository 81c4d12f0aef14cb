"""The schema of `cell.toml`. The example file in this package explains each key."""

import re
from typing import Annotated, Final, Literal

from pydantic import BeforeValidator, Field, model_validator

from weldsight.cell.config.field_types import (
    ConfigPath,
    ModelNameOrPath,
    NonNegativeFloat,
    PositiveFloat,
)
from weldsight.cell.console.settings import ConsoleSettings
from weldsight.cell.inspection.settings import InspectionSettings
from weldsight.cell.ipc.messages import MAX_JOB_NUMBER, NO_JOB
from weldsight.cell.modbus.settings import ModbusSettings
from weldsight.cell.recording.settings import RecordingSettings
from weldsight.cell.rsi.settings import RsiSettings
from weldsight.cell.simulator.settings import SimulatorSettings
from weldsight.cell.sources.settings import CameraSettings
from weldsight.io.toml_config import Hyphenated, NormalizedKey, TomlTable
from weldsight.runtime.devices import Device
from weldsight.runtime.openvino_backend import Precision
from weldsight.seam.job import Job
from weldsight.seam.joint_names import JointChoice

FORMAT_VERSION: Final = 1
MAX_JOB_COUNT = 1000  # Keeps the jobs within the header of a recording.


def _check_job_numbers(tables: object) -> object:
    """Reject a key that is not a job number, or that could collide with another, such as 01."""
    for key in map(str, tables if isinstance(tables, dict) else ()):
        if not re.fullmatch(r"[1-9][0-9]{0,4}", key) or int(key) > MAX_JOB_NUMBER:
            raise ValueError(
                f"expected [jobs.N] with N from 1 to {MAX_JOB_NUMBER} and no leading zero, "
                f"got {key!r:.40}"
            )
    return tables


JobsByNumber = Annotated[
    dict[int, Job], Field(max_length=MAX_JOB_COUNT), BeforeValidator(_check_job_numbers)
]


class TrackingSettings(TomlTable):
    """The `tracking` table; see docs/cell.md."""

    joint: Annotated[JointChoice, Hyphenated]
    job: Annotated[int, Field(strict=True)] = NO_JOB  # The number of the initial job.
    rig: ConfigPath | None = None  # The simulator and a recording provide their own rig.
    running: bool = True
    max_age_ms: Annotated[PositiveFloat, Field(le=10_000)] = 40.0
    roi: tuple[int, int, int, int] | None = None
    model: ModelNameOrPath = "fast"
    device: Annotated[Device, NormalizedKey] = "cpu"
    precision: Annotated[Precision, NormalizedKey] = "auto"
    coast_frames: Annotated[int, Field(ge=0)] = 30
    coast_mm: NonNegativeFloat = 25.0
    max_sigma_mm: PositiveFloat | None = None
    laser_tilt_deg: Annotated[float, Field(ge=-70, le=70)] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _default_joint(cls, table: object) -> object:
        """Make `joint` optional if an initial job provides it."""
        return {"joint": "auto"} | table if isinstance(table, dict) and table.get("job") else table


class CellSettings(TomlTable):
    """All tables of `cell.toml`. An optional table that is None disables its process."""

    format_version: Literal[1] = FORMAT_VERSION
    camera: CameraSettings
    tracking: TrackingSettings
    jobs: JobsByNumber = Field(default_factory=dict)
    modbus: ModbusSettings | None = None
    rsi: RsiSettings | None = None
    console: ConsoleSettings | None = None
    recording: RecordingSettings | None = None
    inspection: InspectionSettings | None = None
    simulator: SimulatorSettings = SimulatorSettings()
