"""The rig file, which stores the calibration of one sensor on one robot."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Final, Literal

import numpy as np
from pydantic import AfterValidator, Field, PrivateAttr, ValidationError

from weldsight.array_types import Floats, Size
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera, RigPart
from weldsight.geometry.hand_eye_error import HandEyeErrorModel
from weldsight.geometry.plane import LaserPlane
from weldsight.geometry.transforms import is_rigid
from weldsight.io.atomic_write import write_atomically
from weldsight.io.error_formatting import check_format_version, format_first_error
from weldsight.io.text import read_text

FORMAT_VERSION: Final = 1
MIN_Y_AXIS_COSINE = 0.7  # Between the y axes of a stereo pair's cameras; about 45 degrees.

_Row = tuple[float, float, float, float]
_Matrix = tuple[_Row, _Row, _Row, _Row]


def _validate_rigid(matrix: _Matrix) -> _Matrix:
    if not is_rigid(np.array(matrix)):
        raise ValueError("expected a rotation, a translation in the last column, and 0 0 0 1 below")
    return matrix


_Transform = Annotated[_Matrix, AfterValidator(_validate_rigid)]


class BoardGeometry(RigPart):
    """The calibration board that the last step used. Later steps default to it."""

    columns: int  # inner corners
    rows: int
    square_mm: float
    charuco: bool = False
    dictionary: str = "5x5_1000"
    marker_mm: float | None = None


class Rig(RigPart):
    """The calibration of one sensor. A part that is not calibrated is None."""

    format_version: Literal[1] = FORMAT_VERSION
    camera: Camera | None = None
    laser_plane: LaserPlane | None = None
    tool_from_camera: _Transform | None = None
    hand_eye_error_model: HandEyeErrorModel | None = None
    right_camera: Camera | None = None
    right_from_left: _Transform | None = None
    baseline_sigma_mm: float | None = Field(default=None, ge=0)
    stereo_scale_share: float | None = Field(default=None, ge=0)  # relative sigma of a length
    board_geometry: BoardGeometry | None = None
    _name: str = PrivateAttr("the rig")

    @classmethod
    def load(cls, path: str | Path) -> Rig:
        """Read a rig file. Raise WeldsightError if it is unreadable or invalid."""
        text = read_text(Path(path), max_size_mib=1)
        try:
            rig = cls.model_validate_json(text)
        except ValidationError as error:
            inputs = {detail["loc"]: detail["input"] for detail in error.errors(include_url=False)}
            check_format_version(path, "rig", inputs.get(("format_version",)), FORMAT_VERSION)
            raise WeldsightError(
                f"{path}: not a valid rig file ({format_first_error(error)}). Fix it, or calibrate "
                "into a new file; `weldsight calibrate import` reads other tools' files."
            ) from None
        json.loads(text, parse_int=str, object_pairs_hook=partial(_check_unique_keys, path))
        if "format_version" not in rig.model_fields_set:
            raise WeldsightError(f'{path}: not a rig file, as it has no "format_version": 1.')
        rig._name = str(path)
        return rig

    @property
    def name(self) -> str:
        """The name for error messages: the path that it was loaded from, else "the rig"."""
        return self._name

    def save(self, path: str | Path) -> None:
        """Write the rig file atomically."""
        text = self.model_dump_json(indent=2, exclude_none=True) + "\n"
        write_atomically(Path(path).resolve(), text.encode())

    def with_parts(self, **parts: object) -> Rig:
        """Return a validated copy in which the fields named in `parts` are replaced."""
        return Rig.model_validate(dict(self) | parts)

    def require_camera(self) -> Camera:
        """Return `camera`. Raise WeldsightError if it is not calibrated."""
        return self._require_part(self.camera, "camera", step="camera")

    def require_laser_plane(self) -> LaserPlane:
        """Return `laser_plane`. Raise WeldsightError if it is not calibrated."""
        return self._require_part(self.laser_plane, "laser plane", step="laser")

    def require_tool_from_camera(self) -> Floats:
        """Return `tool_from_camera` as a (4, 4) array. Raise WeldsightError if there is none."""
        return np.array(
            self._require_part(self.tool_from_camera, "hand-eye calibration", step="hand-eye")
        )

    def require_right_camera(self) -> tuple[Camera, Floats]:
        """Return `right_camera` and the (4, 4) `right_from_left`.

        Raises WeldsightError unless both cameras are calibrated and mounted side by side.
        """
        camera = self._require_part(self.right_camera, "second camera", step="stereo")
        right_from_left = np.array(
            self._require_part(self.right_from_left, "pose of its second camera", step="stereo")
        )
        self._require_part(self.camera, "left camera", step="stereo")
        if message := diagnose_stereo_mounting(right_from_left):
            raise WeldsightError(
                f"in {self._name}, {message}, and run `weldsight calibrate stereo` again."
            )
        return camera, right_from_left

    def compute_base_from_camera(self, base_from_tool: Floats) -> Floats:
        """Return the camera's (4, 4) pose in the robot's base frame at the given tool pose."""
        if not is_rigid(pose := np.asarray(base_from_tool, float)):
            raise WeldsightError(
                "base_from_tool must be a rigid 4 x 4 matrix in millimeters, got "
                f"{pose.round(3).tolist()!s:.160}."
            )
        return np.asarray(pose @ self.require_tool_from_camera())

    def compute_hand_eye_sigma_mm(self, point_mm: Floats) -> float:
        """Return the radial sigma that the hand-eye calibration adds in the base frame.

        `point_mm` is a (3,) point in the camera frame. The result is 0.0 if the rig stores no
        `hand_eye_error_model`.
        """
        model = self.hand_eye_error_model
        return 0.0 if model is None else model.compute_sigma_mm(point_mm)

    def check_frame_size(self, size_px: Size) -> None:
        """Raise WeldsightError unless `size_px` is the camera's calibrated width and height."""
        camera = self.require_camera()
        if size_px != camera.size_px:
            raise WeldsightError(
                f"this frame is {size_px[0]} x {size_px[1]} px, but {self._name} was made for "
                f"{camera.width_px} x {camera.height_px}. Restore the camera's resolution, or "
                "calibrate at the new one."
            )

    def _require_part[Part](self, part: Part | None, description: str, step: str) -> Part:
        if part is None:
            raise WeldsightError(
                f"{self._name} has no {description}. Run `weldsight calibrate {step}` first."
            )
        return part


def check_rig_type(rig: object) -> None:
    """Raise WeldsightError unless `rig` is a Rig."""
    if not isinstance(rig, Rig):
        raise WeldsightError(f"expected a rig, got {type(rig).__name__}. Use Rig.load(path).")


def diagnose_stereo_mounting(right_from_left: Floats) -> str | None:
    """Return why two cameras are not a left-right pair, with the remedy; None if they are one."""
    # The right camera's position in the left camera's frame.
    x_mm, y_mm, z_mm = -right_from_left[:3, :3].T @ right_from_left[:3, 3]
    if right_from_left[1, 1] < MIN_Y_AXIS_COSINE:
        return "one camera is on its side or upside down. Mount both in the same orientation"
    if abs(z_mm) >= np.hypot(x_mm, y_mm):
        return "the cameras coincide, or one is behind the other. Mount them side by side"
    if abs(y_mm) > abs(x_mm):
        return (
            "the cameras are above one another. Rotate both cameras, or their images, by 90 degrees"
        )
    if x_mm < 0:
        return "the cameras are swapped: the right one is on the left. Exchange left and right"
    return None


def _check_unique_keys(path: str | Path, pairs: list[tuple[str, object]]) -> None:
    """Reject a duplicate key, of which JSON parsers would silently keep the last value."""
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise WeldsightError(f"{path}: {key!r:.40} is given twice. Remove one.")
