"""The robot manufacturers' pose formats. Each is x, y and z, followed by a rotation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from weldsight.array_types import Floats
from weldsight.geometry.transforms import build_transform


@dataclass(frozen=True)
class PoseConvention:
    """Conversion between one manufacturer's pose rows and 4 x 4 transforms."""

    rotation_fields: tuple[str, ...]  # in the manufacturer's order
    unit_suffix: str  # appended to `rotation_fields` in column names
    decode_rotation: Callable[[Floats], Rotation]
    encode_rotation: Callable[[Rotation], Floats]

    @property
    def column_names(self) -> list[str]:
        """The names of the columns that `to_rows` returns."""
        rotation_names = [field + self.unit_suffix for field in self.rotation_fields]
        return ["x_mm", "y_mm", "z_mm", *rotation_names]

    def to_transforms(self, rows: Floats) -> Floats:
        """Convert (N, 6) or (N, 7) rows, with positions in millimeters, to (N, 4, 4) transforms."""
        return build_transform(self.decode_rotation(rows[:, 3:]).as_matrix(), rows[:, :3])

    def to_rows(self, transforms: Floats) -> Floats:
        """Convert (N, 4, 4) transforms to rows. This is the inverse of `to_transforms`."""
        rotations = self.encode_rotation(Rotation.from_matrix(transforms[:, :3, :3]))
        return np.column_stack([transforms[:, :3, 3], rotations])


def _build_euler_convention(axes: Literal["xyz", "ZYX"], *fields: str) -> PoseConvention:
    """Uppercase `axes` are intrinsic and lowercase ones extrinsic, as in SciPy."""
    return PoseConvention(
        rotation_fields=fields,
        unit_suffix="_deg",
        decode_rotation=partial(Rotation.from_euler, axes, degrees=True),
        encode_rotation=lambda rotation: rotation.as_euler(
            axes, degrees=True, suppress_warnings=True
        ),
    )


POSE_CONVENTIONS = {
    "abb": PoseConvention(
        rotation_fields=("q1", "q2", "q3", "q4"),
        unit_suffix="",
        decode_rotation=partial(Rotation.from_quat, scalar_first=True),
        encode_rotation=lambda rotation: rotation.as_quat(scalar_first=True),
    ),
    "kuka": _build_euler_convention("ZYX", "a", "b", "c"),
    "fanuc": _build_euler_convention("xyz", "w", "p", "r"),
    "yaskawa": _build_euler_convention("xyz", "rx", "ry", "rz"),
    "ur": PoseConvention(
        rotation_fields=("rx", "ry", "rz"),
        unit_suffix="_rad",
        decode_rotation=Rotation.from_rotvec,
        encode_rotation=Rotation.as_rotvec,
    ),
}
