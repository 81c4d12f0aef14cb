"""Reader for LabelMe detection labels: one JSON file per image, in pixels."""

import math
from pathlib import Path

import numpy as np

from weldsight.annotations import Annotation
from weldsight.array_types import Floats, Size
from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.class_names import BACKGROUND_CLASSES, ClassList
from weldsight.io.datasets.detection.json_positions import find_item_lines
from weldsight.io.datasets.detection.path_resolution import DirectoryListing
from weldsight.io.datasets.detection.sample import DetectionSample, build_sample, read_image_size
from weldsight.io.datasets.detection.validation import DatasetValidator
from weldsight.io.datasets.labelme import (
    LINE_WIDTH_FRACTION,
    MAX_LABELME_SIZE_MIB,
    LabelMeShape,
    check_declared_size,
    get_image_path,
    parse_labelme,
)
from weldsight.io.text import read_text

_CIRCLE_VERTEX_COUNT = 32  # A multiple of 4, so that the polygon has the circle's bounding box.


def read_labelme_sample(
    path: Path, images: DirectoryListing, classes: ClassList | None, validator: DatasetValidator
) -> DetectionSample:
    """Read one LabelMe file. With `classes=None`, any class name is accepted."""
    labelme = parse_labelme(path)
    declared_path = get_image_path(path, labelme)
    # The file's own stem takes precedence, as renaming files does not update `imagePath`.
    image_path = images.find_file(path.stem) or (
        declared_path if declared_path.is_file() else images.find_file(declared_path.name)
    )
    if image_path is None:
        if not labelme.image_data:
            raise WeldsightError(
                f"{path}:1: the image {declared_path.name:.200} is missing from "
                f"{images.directory}. Add it, or remove this file."
            )
        image_path = path
    size_px = read_image_size(image_path)
    check_declared_size(str(path), (labelme.width_px, labelme.height_px), size_px)

    text = read_text(path, MAX_LABELME_SIZE_MIB)
    line_numbers = find_item_lines(text, "shapes", len(labelme.shapes))
    annotations = []
    for line_number, shape in zip(line_numbers, labelme.shapes, strict=True):
        if shape.label in BACKGROUND_CLASSES:
            continue
        location = f"{path}:{line_number}"
        with validator.collect_errors():
            if classes:
                classes.check_name(location, shape.label)
            annotations.append(_convert_shape(location, shape, size_px, validator))
    return build_sample(image_path, size_px, annotations)


def _convert_shape(
    location: str, shape: LabelMeShape, size_px: Size, validator: DatasetValidator
) -> Annotation | None:
    """Return the shape's annotation, or None if it has no area."""
    points_px = np.array(shape.points)
    match shape.shape_type:
        case "point":
            raise WeldsightError(
                f"{location}: a point has no size. Draw a rectangle or circle around the defect."
            )
        case "rectangle" | "mask":
            return validator.validate_box(location, shape.label, points_px, size_px)
        case "circle":
            angles_rad = np.linspace(0, math.tau, _CIRCLE_VERTEX_COUNT, endpoint=False)
            radius_px = math.dist(shape.points[0], shape.points[-1])
            offsets_px = radius_px * np.c_[np.cos(angles_rad), np.sin(angles_rad)]
            polygon_px = _clip_derived_points(points_px[0] + offsets_px, points_px[:1], size_px)
            return validator.validate_polygon(location, shape.label, polygon_px, size_px)
        case "line" | "linestrip":
            margin_px = max(1, LINE_WIDTH_FRACTION * min(size_px) / 2)
            corners_px = np.array([points_px.min(0) - margin_px, points_px.max(0) + margin_px])
            corners_px = _clip_derived_points(corners_px, points_px, size_px)
            return validator.validate_box(location, shape.label, corners_px, size_px)
        case _:
            return validator.validate_polygon(location, shape.label, points_px, size_px)


def _clip_derived_points(derived_px: Floats, labeled_px: Floats, size_px: Size) -> Floats:
    """Clip `derived_px` to the bounding box of the image and `labeled_px`.

    Only labeled points outside the image then fail validation, not a radius or margin around them.
    """
    min_px, max_px = np.minimum(labeled_px.min(0), 0), np.maximum(labeled_px.max(0), size_px)
    return np.asarray(np.clip(derived_px, min_px, max_px))
