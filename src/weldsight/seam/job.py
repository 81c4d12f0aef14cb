"""Jobs: the user's knowledge of one kind of seam on one part. docs/tracking.md defines the keys."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from weldsight.errors import WeldsightError
from weldsight.io.toml_config import Hyphenated, TomlTable, format_toml_errors, load_toml
from weldsight.seam.joint_names import JointChoice

if TYPE_CHECKING:  # The cell's settings import this module, and the templates are slow to import.
    from weldsight.seam.joints.result import JointFit
    from weldsight.sensor.profile_plane import ProfilePlane

FORMAT_VERSION: Final = 1
MAX_NAME_LENGTH = 80
MAX_OFFSET_MM = 50  # Wider than any weld, so a larger offset has the wrong unit.

_METRIC_KEYS = ("search_window_mm", "gap_mm", "depth_mm", "offset_mm")
_JOINTS_WITHOUT_DIMENSION = {"gap_mm": ("bead",), "depth_mm": ("butt", "fillet", "outside-corner")}


def _check_pair(value: object) -> object:
    items = value if isinstance(value, list | tuple) else ()
    if len(items) != 2 or any(isinstance(item, bool | str) for item in items):
        raise ValueError(f"expected two numbers, such as [0.5, 2], got {value!r:.60}")
    return value


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    low, high = bounds
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"expected a finite [min, max] with min < max, got [{low:g}, {high:g}]")
    return bounds


def _check_offset(offset_mm: tuple[float, float]) -> tuple[float, float]:
    if not all(abs(value) <= MAX_OFFSET_MM for value in offset_mm):
        raise ValueError(f"must be within {MAX_OFFSET_MM} mm of 0, got {list(offset_mm)}")
    return offset_mm


_Pair = Annotated[tuple[float, float], BeforeValidator(_check_pair)]
_Range = Annotated[_Pair, AfterValidator(_check_range)]


class Job(TomlTable):
    """One kind of seam on one part. Each range is [min, max], and None does not restrict."""

    name: Annotated[str, Field(max_length=MAX_NAME_LENGTH)] = ""
    joint: Annotated[JointChoice, Hyphenated]
    search_window_mm: _Range | None = None  # Of the tracking point's lateral position.
    gap_mm: _Range | None = None
    depth_mm: _Range | None = None  # Of a groove, or the height of a lap's step or of a bead.
    # Added to the reported point: along the profile's lateral axis, then along the joint's normal.
    offset_mm: Annotated[_Pair, AfterValidator(_check_offset)] | None = None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a job file, which has the keys at its top level or in a single `[jobs.N]` table.

        Raises:
            WeldsightError: With a list of all errors in the file.
        """
        path = Path(path)
        table = load_toml(path, "job", FORMAT_VERSION)
        table.pop("format_version", None)
        try:
            return cls.model_validate(_unwrap_numbered_table(path, table))
        except ValidationError as error:
            messages = [f"{path}: {message}" for message in format_toml_errors(error, cls)]
            raise WeldsightError("\n".join(messages)) from None

    @property
    def metric_keys(self) -> list[str]:
        """The keys that are set and are in millimeters, and thus require a rig."""
        return [key for key in _METRIC_KEYS if getattr(self, key) is not None]

    @field_validator("gap_mm", "depth_mm")
    @classmethod
    def _check_dimension(
        cls, bounds_mm: tuple[float, float] | None, info: ValidationInfo
    ) -> tuple[float, float] | None:
        """Reject a range that no joint of the job's type can meet."""
        if bounds_mm is None:
            return None
        joint, key, min_mm = info.data.get("joint"), str(info.field_name), bounds_mm[0]
        if joint in _JOINTS_WITHOUT_DIMENSION[key]:
            raise ValueError(f"the joint {joint!r} has no such dimension. Remove the key")
        if min_mm < 0:
            raise ValueError(f"min must be >= 0, got {min_mm:g}")
        if (joint, key) == ("lap", "gap_mm") and min_mm > 0:
            raise ValueError(
                f"min must be 0 for a lap, got {min_mm:g}. Its gap is not visible, and adds to "
                "its step: set depth_mm"
            )
        return bounds_mm


def is_in_search_window(job: Job | None, point_px: complex, plane: ProfilePlane) -> bool:
    """Return whether a tracking point, without the offset, is in the job's window."""
    return job is None or _is_in_range(plane.map_to_plane(point_px).real, job.search_window_mm)


def is_in_tolerance(job: Job | None, fit: JointFit) -> bool:
    """Return whether the gap and the depth of `fit` are in the job's ranges.

    A gap that is not visible counts as 0, so it meets only a range that allows a closed joint.
    A depth that is not measured meets no range.
    """
    return job is None or (
        _is_in_range(fit.gap or 0.0, job.gap_mm) and _is_in_range(fit.depth, job.depth_mm)
    )


def apply_offset(
    job: Job | None, point_px: complex, normal: complex, plane: ProfilePlane
) -> complex:
    """Return the image point that lies at the job's offset from `point_px` in `plane`."""
    if job is None or job.offset_mm is None:
        return point_px
    lateral_mm, normal_mm = job.offset_mm
    return plane.map_to_image(plane.map_to_plane(point_px) + lateral_mm + normal_mm * normal)


def resolve_joint(joint: JointChoice, job: Job | None) -> JointChoice:
    """Return the joint type to track. Raise `WeldsightError` if `joint` contradicts `job`."""
    if job is None:
        return joint
    if joint not in ("auto", job.joint):
        raise WeldsightError(
            f"joint is {joint!r}, but the job's joint is {job.joint!r}. Omit joint, or use "
            "another job."
        )
    return job.joint


def _is_in_range(value: float | None, bounds: tuple[float, float] | None) -> bool:
    return bounds is None or (value is not None and bounds[0] <= value <= bounds[1])


def _unwrap_numbered_table(path: Path, table: dict[str, Any]) -> object:
    """Return the only `[jobs.N]` table of a file that consists of one, and otherwise `table`."""
    jobs = table.get("jobs")
    if not isinstance(jobs, dict):
        return table
    if len(jobs) != 1 or len(table) != 1 or not isinstance(job := next(iter(jobs.values())), dict):
        raise WeldsightError(
            f"{path}: expected the keys of one job, or a single [jobs.N] table and nothing else. "
            "Copy one job into a file of its own."
        )
    return job
