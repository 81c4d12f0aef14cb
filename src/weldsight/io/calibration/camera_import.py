"""Import of camera intrinsics from another tool's file, adjusted for binning and an ROI."""

import re
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from weldsight.array_types import Floats, Size
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.io.calibration.camera_parameters import (
    CameraConvention,
    CameraParameters,
    find_camera_parameters,
)
from weldsight.io.calibration.entries import CalibrationEntry, CalibrationFile
from weldsight.io.error_formatting import format_first_error

# Of the frame's side, from its center. The recorded cameras are within 0.05, and a 1280 px
# calibration on 1920 px frames is at 0.17.
MAX_PRINCIPAL_POINT_OFFSET = 0.15
MIN_FOCAL_TO_WIDTH_RATIO = 0.2  # A field of view of 136 degrees, beyond any pinhole lens.
MAX_PIXEL_ASPECT_RATIO = 2.2  # Allows binning by 2 along one axis.
MAX_SIDE_PX = 100_000
_PINHOLE_MODELS = ("", "plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none")
_FISHEYE_MODEL = re.compile(r"fisheye|equidistant|kannala|^omni$")


@dataclass(frozen=True)
class CameraImportOptions:
    """The values of --size, --convention and --off-center. An omitted one is None."""

    size_px: Size | None = None
    convention: CameraConvention | None = None
    is_off_center: bool = False  # the frames are a window of the sensor


def extract_camera(file: CalibrationFile, options: CameraImportOptions) -> tuple[Camera, list[str]]:
    """Return the camera, and notes for the user on how the file was interpreted."""
    parameters = find_camera_parameters(file, options.convention)
    _check_lens_model(file, parameters.matrix_entry)
    stated_px = _read_stated_size(file, parameters, options)
    if (sensor_px := stated_px or options.size_px) is None:
        raise WeldsightError(f"{file.path}: does not state the frame size. Add --size WxH.")
    if not all(0 < side_px <= MAX_SIDE_PX for side_px in sensor_px):
        raise WeldsightError(
            f"{file.path}: the frame size must be 1 to {MAX_SIDE_PX:,} px, got {sensor_px}."
        )
    binning, roi_px = _read_binning_and_roi(file, parameters.matrix_entry, sensor_px)
    _check_principal_point(file, parameters.matrix, sensor_px, binning, options)
    _check_focal_length(file, parameters.matrix, sensor_px)
    matrix, notes = parameters.matrix.copy(), list(parameters.notes)
    width_px, height_px = map(int, roi_px[2:] // binning)
    if (width_px, height_px) != sensor_px:
        # A binned pixel's center is the centroid of the sensor pixels that it combines.
        matrix[:2, 2] -= roi_px[:2] + (binning - 1) / 2
        matrix[:2] /= binning[:, None]
        notes.append(
            "Applied the file's binning of {:g} x {:g} and its ROI of {:g} x {:g} px at "
            "({:g}, {:g}).".format(*binning, *roi_px[2:], *roi_px[:2])
        )
    if stated_px and options.size_px not in (None, (width_px, height_px)):
        raise WeldsightError(
            f"{file.path}: made for {width_px} x {height_px} px, after any binning and ROI. "
            "Omit --size."
        )
    rms_entry = file.find_by_name("avgreprojectionerror", "rms", near=parameters.matrix_entry)
    try:
        camera = Camera(
            width_px=width_px,
            height_px=height_px,
            matrix=matrix.tolist(),
            distortion=tuple(parameters.distortion.tolist()),
            rms_px=file.require_numbers(rms_entry)[0] if rms_entry else None,
        )
    except ValidationError as error:
        raise WeldsightError(
            f"{file.path}: {format_first_error(error)}. Export it again."
        ) from None
    return camera, notes


def _check_lens_model(file: CalibrationFile, matrix_entry: CalibrationEntry) -> None:
    """Raise WeldsightError if the file names a lens model other than OpenCV's pinhole."""

    def get_text(*names: str) -> str:
        entry = file.find_by_name(*names, near=matrix_entry)
        return str(entry.elements[0]).lower() if entry else ""

    camera_model = get_text("cameramodel", "model", "modeltype", "type")
    if (
        get_text("distortionmodel") not in _PINHOLE_MODELS
        or get_text("fisheyemodel", "fisheye") not in ("", "0", "0.0", "false")
        or _FISHEYE_MODEL.search(camera_model)
    ):
        raise WeldsightError(
            f"{file.path}: a fisheye or other unsupported lens model. "
            "Run `weldsight calibrate camera` instead."
        )


def _read_stated_size(
    file: CalibrationFile, parameters: CameraParameters, options: CameraImportOptions
) -> Size | None:
    """Return the frame's width and height in the file, or None if it states none."""
    near = parameters.matrix_entry
    width = file.find_by_name("imagewidth", "width", "widthpx", "nx", near=near)
    height = file.find_by_name("imageheight", "height", "heightpx", "ny", near=near)
    if width and height:
        return int(file.require_numbers(width)[0]), int(file.require_numbers(height)[0])
    size = file.find_by_name("imagesize", "imgsize", "framesize", "resolution", near=near)
    if size is None or not size.has_size(2):
        return None
    # MATLAB and NumPy put the height first, and OpenCV the width.
    first, second = map(int, size.values)
    if options.size_px in ((first, second), (second, first)):
        return options.size_px
    cx, cy = parameters.matrix[:2, 2]
    is_height_first = (first - second) * (cx - cy) < 0 and not options.is_off_center
    return (second, first) if is_height_first else (first, second)


def _read_binning_and_roi(
    file: CalibrationFile, near: CalibrationEntry, sensor_px: Size
) -> tuple[Floats, Floats]:
    """Return ROS's binning (x, y), and its ROI (x, y, width, height) in unbinned pixels."""
    roi_key = f"{near.parent}.roi".lstrip(".")
    roi_entries = {entry.name: entry for entry in file.entries if entry.parent == roi_key}
    entries = [file.find_by_name(name, near=near) for name in ("binningx", "binningy")]
    entries += [roi_entries.get(name) for name in ("xoffset", "yoffset", "width", "height")]
    values = np.array([file.require_numbers(entry)[0] if entry else 0 for entry in entries], float)
    # In sensor_msgs/CameraInfo, 0 means no binning and the full resolution.
    values = np.where(values == 0, (1, 1, 0, 0, *sensor_px), values)
    binning, roi_px = values[:2], values[2:]
    is_inside = (roi_px[:2] + roi_px[2:] <= sensor_px).all()
    if (values < 0).any() or (values % 1).any() or not is_inside or (roi_px[2:] < binning).any():
        raise WeldsightError(
            f"{file.path}: binning {binning.tolist()} and ROI {roi_px.tolist()} (x, y, width, "
            f"height) do not fit a sensor of {sensor_px[0]} x {sensor_px[1]} px. Correct the file."
        )
    return binning, roi_px


def _check_principal_point(
    file: CalibrationFile,
    matrix: Floats,
    size_px: Size,
    binning: Floats,
    options: CameraImportOptions,
) -> None:
    """Raise WeldsightError if the principal point suggests another frame size."""
    cx, cy = matrix[:2, 2]
    fractions = (matrix[:2, 2] + 0.5) / size_px
    if options.is_off_center or np.abs(fractions - 0.5).max() <= MAX_PRINCIPAL_POINT_OFFSET:
        return
    if np.abs(fractions * binning - 0.5).max() <= MAX_PRINCIPAL_POINT_OFFSET:
        remedy = (
            "The matrix seems to be binned already, but ROS defines it at full resolution. Set "
            "width and height to the binned size, and binning_x and binning_y to 1."
        )
    else:
        remedy = (
            f"It suggests frames of about {2 * cx + 1:.0f} x {2 * cy + 1:.0f} px. Check the size; "
            "if the frames are an off-center window of the sensor, add --off-center."
        )
    raise WeldsightError(
        f"{file.path}: the principal point ({cx:.1f}, {cy:.1f}) lies at {fractions[0]:.0%} of the "
        f"width and {fractions[1]:.0%} of the height of {size_px[0]} x {size_px[1]} px, so the "
        f"matrix belongs to another resolution. {remedy}"
    )


def _check_focal_length(file: CalibrationFile, matrix: Floats, size_px: Size) -> None:
    """Raise WeldsightError if the focal lengths are not plausible values in pixels."""
    fx, fy = matrix[0, 0], matrix[1, 1]
    if min(fx / size_px[0], fy / size_px[1]) < MIN_FOCAL_TO_WIDTH_RATIO:
        raise WeldsightError(
            f"{file.path}: the focal length ({fx:g}, {fy:g}) is too short for frames of "
            f"{size_px[0]} x {size_px[1]} px. Give it in pixels, not in millimeters."
        )
    if max(fx / fy, fy / fx) > MAX_PIXEL_ASPECT_RATIO:
        raise WeldsightError(
            f"{file.path}: the focal lengths fx = {fx:g} and fy = {fy:g} differ by more than a "
            f"factor of {MAX_PIXEL_ASPECT_RATIO}. Calibrate the camera again."
        )
