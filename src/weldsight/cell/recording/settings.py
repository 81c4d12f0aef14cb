"""The `recording` table of `cell.toml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from weldsight.cell.config.field_types import ConfigPath, NonNegativeFloat, PositiveFloat
from weldsight.io.toml_config import NormalizedKey, TomlTable

# Fraction of the frame buffer; empirical. A frame this close to being overwritten is skipped,
# because it would be overwritten during the write.
OVERWRITE_MARGIN_FRACTION = 1 / 16
_SUGGESTION_MARGIN = 1.01  # Keeps a suggested value sufficient after rounding.


class RecordingSettings(TomlTable):
    """Settings of the recorder; see docs/recording.md."""

    folder: ConfigPath
    frames: Annotated[Literal["events", "all"], NormalizedKey] = "events"
    before_s: Annotated[NonNegativeFloat, Field(le=600)] = 2.0
    after_s: Annotated[NonNegativeFloat, Field(le=600)] = 1.0
    # Events of one cause that are less than `calm_s` apart get `longest_s` of frames in total.
    longest_s: PositiveFloat = 10.0
    calm_s: NonNegativeFloat = 10.0
    max_gb: Annotated[PositiveFloat, Field(le=1e6)] = 20.0
    reserve_gb: Annotated[NonNegativeFloat, Field(le=1e6)] = 2.0
    memory_mb: PositiveFloat = 1024.0  # Buffer for frames that are not yet written.

    @model_validator(mode="after")
    def _validate_directory(self) -> Self:
        candidates = (self.folder, *self.folder.parents)
        existing_path = next((path for path in candidates if path.exists()), None)
        if existing_path and not existing_path.is_dir():
            raise ValueError(f"folder must be a directory, but {existing_path} is a file")
        return self

    def list_capacity_errors(self, bytes_per_s: float) -> list[str]:
        """Return a message for each of `memory_mb` and `max_gb` that is too small for this rate."""
        rate = f"at the camera's {bytes_per_s / 1e6:.3g} MB/s"
        errors = []
        min_memory_mb = self.before_s * bytes_per_s / (1 - OVERWRITE_MARGIN_FRACTION) / 1e6
        if min_memory_mb > self.memory_mb:
            errors.append(
                f"{rate}, before_s = {self.before_s:g} requires memory_mb >= "
                f"{_SUGGESTION_MARGIN * min_memory_mb:.4g}, got {self.memory_mb:g}. "
                "Raise memory_mb or lower before_s."
            )
        clip_s = self.before_s + self.after_s
        min_capacity_gb = 2 * clip_s * bytes_per_s / 1e9  # One clip may use half of `max_gb`.
        if min_capacity_gb > self.max_gb:
            errors.append(
                f"{rate}, a clip of {clip_s:g} s requires max_gb >= "
                f"{_SUGGESTION_MARGIN * min_capacity_gb:.4g}, got {self.max_gb:g}. "
                "Raise max_gb, or lower before_s or after_s."
            )
        return errors
