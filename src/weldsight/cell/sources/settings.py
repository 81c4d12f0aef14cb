"""The `camera` tables of `cell.toml`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from weldsight.cell.config.field_types import ConfigPath, NonNegativeFloat, PositiveFloat
from weldsight.cell.sources.pixel_formats import normalize_pixel_format
from weldsight.imaging.conversion import MAX_SIDE_PX, MIN_SIDE_PX
from weldsight.io.toml_config import NormalizedKey, TomlTable

_SidePx = Annotated[int, Field(ge=MIN_SIDE_PX, le=MAX_SIDE_PX)]
_OffsetPx = Annotated[int, Field(ge=0, le=MAX_SIDE_PX)]
_CAMERA_KEYS = {"device", "size_px", "exposure_us", "gain", "latency_ms"}
_ALLOWED_KEYS = {
    "aravis": _CAMERA_KEYS | {"offset_px", "pixel_format", "features"},
    "usb": _CAMERA_KEYS | {"codec"},
    "video": {"path", "loop"},
    "recording": {"path", "loop"},
    "simulator": set(),
}
# By source: the key that it requires, and a hint for the error message.
_REQUIRED_KEYS = {
    "aravis": ("device", "the camera's address, or its name from `arv-tool-0.8`"),
    "usb": ("device", "such as /dev/video0"),
    "video": ("path", "a video or a directory of images"),
    "recording": ("path", "the recording to play"),
}


class CameraSettings(TomlTable):
    """Settings of one frame source. docs/cameras.md describes each key."""

    source: Annotated[Literal["aravis", "usb", "video", "recording", "simulator"], NormalizedKey]
    device: str | None = None
    path: ConfigPath | None = None
    loop: bool = False
    frames_per_s: Annotated[PositiveFloat, Field(ge=0.1, le=10_000)] | None = None
    size_px: tuple[_SidePx, _SidePx] | None = None  # Of a whole frame. None uses the rig's.
    offset_px: tuple[_OffsetPx, _OffsetPx] = (0, 0)
    exposure_us: Annotated[PositiveFloat, Field(le=1e6)] | None = None
    gain: NonNegativeFloat | None = None  # In the camera's own unit.
    pixel_format: Annotated[str, AfterValidator(normalize_pixel_format)] = "Mono8"
    features: str = ""
    codec: Annotated[Literal["mjpg", "yuyv", "grey"], NormalizedKey] = "mjpg"
    latency_ms: Annotated[NonNegativeFloat, Field(le=1000)] = 0.0
    timeout_s: Annotated[PositiveFloat, Field(le=3600)] = 2.0

    @property
    def is_camera(self) -> bool:
        """Whether the source is a physical camera."""
        return self.source in ("aravis", "usb")

    @property
    def frame_timeout_s(self) -> float:
        """The time without a frame that is a fault: `timeout_s`, but at least three periods."""
        return max(self.timeout_s, 3 / self.frames_per_s if self.frames_per_s else 0)

    @model_validator(mode="after")
    def _validate_source_keys(self) -> Self:
        problems = []
        if self.source in _REQUIRED_KEYS:
            key, hint = _REQUIRED_KEYS[self.source]
            if not getattr(self, key):
                problems.append(f"requires `{key}`, {hint}")
        other_keys = set().union(*_ALLOWED_KEYS.values()) - _ALLOWED_KEYS[self.source]
        fields = type(self).model_fields
        unused = [key for key in sorted(other_keys) if getattr(self, key) != fields[key].default]
        if unused:
            problems.append(f"does not use {', '.join(unused)}")
        if problems:
            raise ValueError(f'source = "{self.source}" {"; it ".join(problems)}')
        return self
