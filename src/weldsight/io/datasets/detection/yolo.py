"""Reader for YOLO labels: one text file per image, in coordinates normalized to [0, 1]."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from weldsight.annotations import Annotation
from weldsight.array_types import Size
from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.class_names import (
    BACKGROUND_CLASSES,
    CLASS_FILE_NAMES,
    ClassList,
)
from weldsight.io.datasets.detection.path_resolution import (
    DirectoryListing,
    list_label_directories,
    read_content_lines,
)
from weldsight.io.datasets.detection.sample import DetectionSample, build_sample, read_image_size
from weldsight.io.datasets.detection.validation import DatasetValidator
from weldsight.io.text import read_text

_MAX_FILE_SIZE_MIB = 16
_MAX_NORMALIZED_COORDINATE = 2.0  # From twice the image's side, values are taken to be pixels.
_LABEL_FILE_START = re.compile(r"\s*+(\d[\d.]*+[\s,]++[-\d.]|$)")  # Two numbers, or nothing.


def list_yolo_labels(image_directory: Path) -> DirectoryListing:
    """Return the text files of the first candidate label directory that has any."""
    listings = [
        DirectoryListing(directory, {".txt"})
        for directory in list_label_directories(image_directory)
    ]
    return next((listing for listing in listings if listing.paths), listings[-1])


def is_yolo_label_file(path: Path) -> bool:
    """Return whether `path` is a label file, which may be empty, and not a README or a list."""
    if path.name.casefold().startswith((*CLASS_FILE_NAMES, "readme")):
        return False
    return bool(_LABEL_FILE_START.match(read_text(path, _MAX_FILE_SIZE_MIB)))


def read_yolo_samples(
    image_directory: Path,
    classes: ClassList,
    validator: DatasetValidator,
    image_paths: Collection[Path] | None = None,
) -> list[DetectionSample]:
    """Read the labels of `image_paths`, which are in `image_directory`.

    With `image_paths=None`, all its images are read, and a label file without one is an error.
    """
    images, labels = DirectoryListing(image_directory), list_yolo_labels(image_directory)
    samples = []
    for image_path in images.paths if image_paths is None else image_paths:
        with validator.collect_errors():
            samples.append(_read_sample(image_path, labels, classes, validator))
    if image_paths is None:
        for label_path in labels.paths:
            with validator.collect_errors():
                if not images.find_file(label_path.stem) and is_yolo_label_file(label_path):
                    raise WeldsightError(
                        f"{label_path}:1: its image is missing from {image_directory}. "
                        "Add it as JPEG, PNG, TIFF, BMP or WebP, or remove this file."
                    )
    return samples


def _read_sample(
    image_path: Path, labels: DirectoryListing, classes: ClassList, validator: DatasetValidator
) -> DetectionSample:
    size_px = read_image_size(image_path)
    annotations = []
    if label_path := labels.find_file(image_path.stem) or labels.find_file(image_path.name):
        for location, row in read_content_lines(label_path, _MAX_FILE_SIZE_MIB):
            with validator.collect_errors():
                annotations.append(_parse_row(location, row, size_px, classes, validator))
    else:
        validator.add_note("Images with no label file, assumed defect-free", image_path)
    return build_sample(image_path, size_px, annotations)


def _parse_row(
    location: str, row: str, size_px: Size, classes: ClassList, validator: DatasetValidator
) -> Annotation | None:
    """Return the row's box or polygon, or None if it is background or has no area."""
    class_field, *fields = _split_fields(row)
    if len(fields) < 4 or len(fields) % 2:
        raise WeldsightError(
            f"{location}: {len(fields) + 1} fields. Give the class and then center x, center y, "
            "width and height, or three or more x y pairs, with no score."
        )
    try:
        coordinates = np.array(fields, float).reshape(-1, 2)
    except ValueError as error:
        raise WeldsightError(f"{location}: {error!s:.80}. Give numbers from 0 to 1.") from None
    if not np.abs(coordinates).max() < _MAX_NORMALIZED_COORDINATE:  # Also rejects NaN.
        outlier = coordinates.flat[np.abs(coordinates).argmax()]
        raise WeldsightError(
            f"{location}: coordinates must be normalized to [0, 1], got {outlier:g}. "
            "If they are pixels, divide them by the image's width and height."
        )
    label = _resolve_class(location, class_field, classes)
    if label in BACKGROUND_CLASSES:
        return None
    if len(coordinates) > 2:
        return validator.validate_polygon(location, label, coordinates * size_px, size_px)
    center_px, box_size_px = coordinates * size_px
    if box_size_px.min() < 0:
        raise WeldsightError(
            f"{location}: width and height must not be negative, got {fields[2]:.40} and "
            f"{fields[3]:.40}."
        )
    corners_px = (center_px - box_size_px / 2).tolist(), (center_px + box_size_px / 2).tolist()
    return validator.validate_box(location, label, corners_px, size_px)


def _split_fields(row: str) -> list[str]:
    """Split `row` into fields, without a trailing comment.

    A comma is a decimal separator if whitespace or semicolons delimit the fields.
    """
    row = row.partition("#")[0].strip()
    fields = re.split(r"[,;]?\s+|;", row)
    if len(fields) < 5:
        return row.replace(",", " ").split() or [row]
    return [field.replace(",", ".") for field in fields]


def _resolve_class(location: str, class_field: str, classes: ClassList) -> str:
    """Return the class name for a field that is a class ID or a name."""
    try:
        class_id = float(class_field)  # Scripts that save float arrays write 0.0.
    except ValueError:
        classes.check_name(location, class_field)
        return class_field
    if class_id not in classes.name_by_id:
        raise classes.build_unknown_class_error(location, class_field)
    return classes.name_by_id[int(class_id)]
