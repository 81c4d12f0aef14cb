"""Search for the camera matrix and distortion in another tool's file.

The results are converted to OpenCV's conventions.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.io.calibration.entries import CalibrationEntry, CalibrationFile

CameraConvention = Literal["opencv", "matlab"]

# Values of `CalibrationEntry.name`. They only break ties between candidates, in this order.
MATRIX_NAMES = (
    "cameramatrix", "k", "mtx", "intrinsicmatrix", "intrinsic", "intrinsics", "m1", "m", "kk",
)  # fmt: skip
DISTORTION_NAMES = (
    "distortioncoefficients", "d", "dist", "distcoeffs", "distcoeff", "distortion",
    "distortioncoeffs", "distortionmatrix", "d1", "kc",
)  # fmt: skip
DISTORTION_SIZES = (4, 5, 8, 12, 14)
MAX_TYPICAL_TANGENTIAL = 0.01  # The recorded calibrations have |p1| and |p2| of up to 0.002.
MAX_TANGENTIAL = 0.1  # Moves a pixel 30 degrees off the axis by a tenth of the focal length.
MAX_ABS_K1 = 100  # A vector that starts with a larger value is not a distortion; empirical.
MIN_K3_TO_TANGENTIAL_RATIO = 5  # A third coefficient this dominant is k3, not p1; empirical.
_STATISTIC_WORDS = ("err", "rms", "std", "sigma")


@dataclass(frozen=True, eq=False)
class CameraParameters:
    """The lens model in a calibration file, before any binning or ROI is applied."""

    matrix_entry: CalibrationEntry
    matrix: Floats  # (3, 3), with the first pixel's center at (0, 0)
    distortion: Floats  # in OpenCV's order
    notes: list[str]  # for the user: what was read, and how


def find_matrix_entry(file: CalibrationFile) -> CalibrationEntry | None:
    """Return the 3 x 3 camera matrix, possibly transposed or built from scalars, or None."""
    candidates = [entry for entry in file.entries if _is_camera_matrix(entry)]
    candidates = candidates or _assemble_matrices(file)
    return file.select_entry(candidates, "camera matrix", MATRIX_NAMES)


def find_camera_parameters(
    file: CalibrationFile, convention: CameraConvention | None = None
) -> CameraParameters:
    """Return the file's lens model. Without `convention`, the content must determine it."""
    if (matrix_entry := find_matrix_entry(file)) is None:
        raise _build_matrix_error(file)
    matrix = matrix_entry.values.reshape(3, 3).copy()
    radial = file.find_by_name("radialdistortion", near=matrix_entry)
    distortion_entry = (
        _assemble_matlab_distortion(file, radial)
        if radial
        else _find_distortion_entry(file, matrix_entry)
    )
    distortion = distortion_entry.values
    notes = [f"Read `{matrix_entry.key:.40}` and `{distortion_entry.key:.80}`."]
    if is_transposed := bool(matrix[2, :2].any()):
        matrix = matrix.T
        notes.append("The matrix was stored transposed.")
    # Before R2022b, MATLAB names the matrix IntrinsicMatrix and stores it transposed.
    is_from_matlab = bool(radial) or (
        is_transposed
        and (matrix_entry.key.endswith("IntrinsicMatrix") or file.path.suffix.lower() == ".mat")
    )
    if convention:
        is_from_matlab = is_radial_first = convention == "matlab"
    else:
        is_labeled = distortion_entry not in file.entries or file.find_by_name(
            "distortionmodel", near=matrix_entry
        )
        is_radial_first = not is_labeled and _is_radial_first(
            file, distortion_entry, is_from_matlab
        )
    if is_radial_first and len(distortion) == 5 and distortion_entry in file.entries:
        distortion = distortion[[0, 1, 3, 4, 2]]
        notes.append("Read the distortion in MATLAB's order: k1, k2, k3, p1, p2.")
    if is_from_matlab or is_radial_first:
        matrix[:2, 2] -= 1
        notes.append("Subtracted 1 px from the principal point, as MATLAB counts pixels from 1.")
        if not convention:
            notes.append("If the values follow OpenCV's conventions, add --convention opencv.")
    if np.abs(distortion[2:4]).max() > MAX_TANGENTIAL:
        raise WeldsightError(
            f"{file.path}: the tangential distortion in `{distortion_entry.key:.40}` is "
            f"{distortion[2]:g}, {distortion[3]:g}; no lens exceeds {MAX_TANGENTIAL}. Give k1, k2, "
            "p1, p2, k3 in this order. A fisheye model is not supported."
        )
    return CameraParameters(matrix_entry, matrix, distortion, notes)


def _is_camera_matrix(entry: CalibrationEntry) -> bool:
    if not entry.has_size(9):
        return False
    matrix = entry.values.reshape(3, 3)
    is_triangular = not (np.tril(matrix, -1).any() and np.triu(matrix, 1).any())
    is_identity = matrix[0, 0] == matrix[1, 1] == 1  # a rectification matrix
    is_positive = matrix[2, 2] == 1 and matrix.diagonal().min() > 0
    return bool(is_triangular and is_positive and not is_identity)


def _assemble_matrices(file: CalibrationFile) -> list[CalibrationEntry]:
    """Build matrices from scalars, or from Kalibr's `intrinsics: [fx, fy, cx, cy]`."""
    vectors = [entry for entry in file.entries if entry.name == "intrinsics" and entry.has_size(4)]
    vectors += _assemble_vectors(file, ("fx", "fy", "cx", "cy"), min_count=4)
    return [
        CalibrationEntry(vector.key, [fx, 0, cx, 0, fy, cy, 0, 0, 1], is_matrix=True)
        for vector in vectors
        for fx, fy, cx, cy in [vector.values]
    ]


def _assemble_vectors(
    file: CalibrationFile, names: tuple[str, ...], min_count: int
) -> list[CalibrationEntry]:
    """Build a vector from each group of sibling scalars that has the first `min_count` names."""
    groups: dict[str, dict[str, CalibrationEntry]] = {}
    for entry in file.entries:
        if entry.name in names and len(entry.elements) == 1:
            groups.setdefault(entry.parent, {})[entry.name] = entry
    return [
        CalibrationEntry(
            f"{parent}.".lstrip(".") + ", ".join(group),
            [file.require_numbers(group[name])[0] if name in group else 0 for name in names],
            is_matrix=False,
        )
        for parent, group in groups.items()
        if group.keys() >= set(names[:min_count])
    ]


def _assemble_matlab_distortion(
    file: CalibrationFile, radial: CalibrationEntry
) -> CalibrationEntry:
    """Combine MATLAB's radial and tangential vectors in OpenCV's order."""
    tangential = file.find_by_name("tangentialdistortion", near=radial)
    k, p = file.require_numbers(radial), file.require_numbers(tangential) if tangential else (0, 0)
    if len(k) not in (2, 3, 6) or len(p) != 2:
        raise WeldsightError(
            f"{file.path}: expected 2, 3 or 6 radial and 2 tangential coefficients, got {len(k)} "
            f"and {len(p)}. Export the calibration again."
        )
    key = f"{radial.key}, {tangential.key}" if tangential else radial.key
    return CalibrationEntry(key, [*k[:2], *p, *k[2:]], is_matrix=False)


def _find_distortion_entry(
    file: CalibrationFile, matrix_entry: CalibrationEntry
) -> CalibrationEntry:
    """Return the distortion vector that belongs to `matrix_entry`. Raise if there is none."""
    if named_entry := file.find_by_name(*DISTORTION_NAMES, near=matrix_entry):
        file.require_numbers(named_entry)
    # With M1, D1, M2 and D2 side by side, a common name must not pair D1 with M2.
    use_names = matrix_entry.name in MATRIX_NAMES or not file.preferred_keys
    vectors = [
        entry
        for entry in file.entries
        if entry.has_size(*DISTORTION_SIZES)
        and not entry.is_matrix
        and not any(word in entry.name for word in _STATISTIC_WORDS)
        and (
            entry.name in DISTORTION_NAMES
            or "dist" in entry.name
            or (not (named_entry and use_names) and _is_plausible_distortion(entry.values))
        )
    ]
    names = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
    for entry in _assemble_vectors(file, names, min_count=2):
        size = 8 if entry.values[5:].any() else 5
        vectors.append(CalibrationEntry(entry.key, entry.elements[:size], is_matrix=False))
    siblings = [entry for entry in vectors if entry.parent == matrix_entry.parent]
    selected = file.select_entry(
        siblings or vectors, "distortion vector", DISTORTION_NAMES if use_names else ()
    )
    if selected is None:
        actual = (
            f"`{named_entry.key:.40}` has {len(named_entry.elements)} values"
            if named_entry
            else "it has none"
        )
        raise WeldsightError(
            f"{file.path}: not a camera calibration: it needs a distortion vector of 4, 5, 8, 12 "
            f"or 14 values beside `{matrix_entry.key:.40}`, but {actual}. For undistorted frames, "
            "add one of five zeros."
        )
    return selected


def _is_plausible_distortion(values: Floats) -> bool:
    """Return False for other vectors of that length: an ROI, a projection, an identity rotation."""
    is_integral = values.any() and (values == values.round()).all()
    tangential = values[3:4] if len(values) == 5 else values[2:4]  # in either order
    is_small = abs(values[0]) < MAX_ABS_K1 and abs(tangential).max() < MAX_TANGENTIAL
    return bool(is_small and not is_integral)


def _is_radial_first(file: CalibrationFile, entry: CalibrationEntry, is_from_matlab: bool) -> bool:
    """Return whether five coefficients are k1, k2, k3, p1, p2 instead of k1, k2, p1, p2, k3."""
    if len(entry.values) != 5:
        return False
    third, fourth, fifth = np.abs(entry.values[2:])
    if fifth > MAX_TYPICAL_TANGENTIAL or not third or (fourth and not fifth):
        return False
    if third > max(MAX_TYPICAL_TANGENTIAL, MIN_K3_TO_TANGENTIAL_RATIO * max(fourth, fifth)):
        return True
    if is_from_matlab:
        raise WeldsightError(
            f"{file.path}: `{entry.key:.40}` may be k1, k2, p1, p2, k3 or k1, k2, k3, p1, p2. "
            "Add --convention opencv for the first, or --convention matlab for the second."
        )
    return False


def _build_matrix_error(file: CalibrationFile) -> WeldsightError:
    if named_entry := file.find_by_name(*MATRIX_NAMES):
        file.require_numbers(named_entry)
    for entry in file.entries:
        if len(entry.elements) == 9 and np.sum(entry.values == 0) >= 3:
            file.require_numbers(entry)
    remedy = "Check that the file has all nine numbers, with no empty line or text between them."
    if file.path.suffix.lower() == ".mat":
        remedy = "MATLAB objects cannot be read: save toStruct(cameraParams) instead."
    elif file.path.suffix.lower() in (".npy", ".npz"):
        remedy = "Pickled objects are not loaded: save plain arrays with numpy.savez."
    return WeldsightError(
        f"{file.path}: not a camera calibration: no entry is a camera matrix with the rows "
        f"fx 0 cx, 0 fy cy and 0 0 1. {remedy}"
    )
