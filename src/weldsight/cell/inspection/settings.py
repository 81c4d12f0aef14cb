"""The `inspection` table of `cell.toml`."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from weldsight.cell.config.field_types import ConfigPath, ModelNameOrPath, PositiveFloat
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError
from weldsight.io.toml_config import NormalizedKey, TomlTable
from weldsight.runtime.devices import Device
from weldsight.runtime.openvino_backend import Precision

if TYPE_CHECKING:
    from weldsight.inspection.acceptance.criteria import Criteria


class InspectionSettings(TomlTable):
    """The inspection camera, the detector's options and the acceptance criteria."""

    camera: CameraSettings
    rig: ConfigPath | None = None  # A stereo rig. Without one, findings have no sizes.
    max_per_s: Annotated[PositiveFloat, Field(ge=0.1, le=100)] = 4.0
    thickness_mm: PositiveFloat | None = None
    level: str | None = None
    material: str = "steel"
    joint: Annotated[Literal["butt", "fillet"], NormalizedKey] = "butt"
    weld_thickness_mm: PositiveFloat | None = None
    throat_mm: PositiveFloat | None = None
    limits: ConfigPath | None = None
    torch_mask: ConfigPath | None = None
    min_score: Annotated[float, Field(ge=0, le=1)] | None = None
    model: ModelNameOrPath = "fast"
    device: Annotated[Device, NormalizedKey] = "cpu"
    precision: Annotated[Precision, NormalizedKey] = "auto"

    def build_criteria(self) -> Criteria | None:
        """Return the acceptance criteria, or None without `thickness_mm` and `level`."""
        if self.thickness_mm is None or self.level is None:
            return None
        from weldsight.inspection.acceptance.criteria import Criteria
        from weldsight.inspection.acceptance.limits import Limits

        return Criteria(
            thickness_mm=self.thickness_mm,
            level=self.level,
            material=self.material,
            joint=self.joint,
            weld_thickness_mm=self.weld_thickness_mm,
            throat_mm=self.throat_mm,
            limits=Limits.load(self.limits) if self.limits else None,
        )

    @model_validator(mode="after")
    def _validate_criteria(self) -> Self:
        required = self.thickness_mm, self.level
        if not any((*required, self.weld_thickness_mm, self.throat_mm, self.limits)):
            return self
        if not all(required):
            raise ValueError(
                "a verdict requires both thickness_mm and level, got "
                f"thickness_mm={self.thickness_mm!r} and level={self.level!r}"
            )
        if not self.rig and self.camera.source != "simulator":
            raise ValueError(
                "thickness_mm and level require a stereo `rig` to measure sizes. Set rig, or "
                "remove both keys"
            )
        try:
            self.build_criteria()
        except (WeldsightError, OSError) as error:
            raise ValueError(str(error)) from None
        return self
