"""Parsing of LabelMe files, and rasterization of their stripe shapes."""

import base64
import glob
import math
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from weldsight.array_types import Image, Mask, Size
from weldsight.errors import WeldsightError
from weldsight.io.error_formatting import format_first_error
from weldsight.io.images import IMAGE_SUFFIXES, decode_image, read_image
from weldsight.io.text import read_text

# Stroke width of a line, relative to the image's shorter side: the thinnest mask the models know.
LINE_WIDTH_FRACTION = 3 / 256
MAX_LABELME_SIZE_MIB = 256
_SUBPIXEL_BITS = 4
_BACKGROUND_LABELS = {"background", "_background_", "__ignore__"}
_STRIPE_KEYWORDS = ("stripe", "laser")

Coordinate = Annotated[float, Field(gt=-100_000, lt=100_000)]
# An oriented_rectangle lists its four corners in order, so it is read as a polygon.
ShapeType = Literal[
    "polygon", "oriented_rectangle", "linestrip", "line", "rectangle", "circle", "mask", "point"
]


class LabelMeShape(BaseModel):
    """One entry of a LabelMe file's `shapes`."""

    label: str
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1, fail_fast=True)
    shape_type: ShapeType | None = None  # None is a polygon.
    mask: str | None = None  # A base64-encoded image, for the shape type "mask".


class LabelMeFile(BaseModel):
    """The fields of a LabelMe file that weldsight reads."""

    shapes: list[LabelMeShape] = Field(fail_fast=True)
    image_path: str = Field(alias="imagePath")
    image_data: str | None = Field(None, alias="imageData")
    width_px: int | None = Field(None, alias="imageWidth")
    height_px: int | None = Field(None, alias="imageHeight")


def read_labelme(path: Path) -> tuple[Image, Mask]:
    """Return the image and its (H, W) stripe mask, which is empty if the file has no shapes."""
    labelme = parse_labelme(path)
    image = _read_labeled_image(path, labelme)
    height, width = image.shape[:2]
    check_declared_size(str(path), (labelme.width_px, labelme.height_px), (width, height))
    mask = np.zeros((height, width), np.uint8)
    for shape in _select_stripe_shapes(path, labelme.shapes):
        _draw_shape(path, shape, mask)
    return image, mask > 0


def parse_labelme(path: Path) -> LabelMeFile:
    """Read and validate a LabelMe file, without decoding its image."""
    try:
        return LabelMeFile.model_validate_json(read_text(path, MAX_LABELME_SIZE_MIB))
    except ValidationError as error:
        raise WeldsightError(
            f"{path}: not a LabelMe file: {format_first_error(error)}. "
            "Save it again from LabelMe, or move it out of the directory."
        ) from None


def check_declared_size(
    location: str, declared_px: tuple[float | None, float | None], size_px: Size
) -> None:
    """Raise WeldsightError if a label file declares another (width, height) than `size_px`.

    A side that is None or 0 is not checked. `location` is used in the error message.
    """
    width, height = size_px
    declared_width, declared_height = declared_px[0] or width, declared_px[1] or height
    if (declared_width, declared_height) != size_px:
        is_transposed = (declared_height, declared_width) == size_px
        hint = " (was it rotated, or its EXIF orientation ignored?)" if is_transposed else ""
        raise WeldsightError(
            f"{location}: labeled at {declared_width:g} x {declared_height:g} px, but the image is "
            f"{width} x {height}{hint}. Restore the original image, or label it again."
        )


def get_image_path(path: Path, labelme: LabelMeFile) -> Path:
    """Return the path that `imagePath` refers to. The file may not exist."""
    return path.parent / PureWindowsPath(labelme.image_path).as_posix()


def decode_embedded_image(path: Path, base64_text: str) -> Image:
    """Decode an image that is embedded in the LabelMe file at `path`."""
    try:
        return decode_image(base64.b64decode(base64_text), path)
    except ValueError:
        raise WeldsightError(f"{path}: an embedded image is corrupt. Save it again.") from None


def _read_labeled_image(path: Path, labelme: LabelMeFile) -> Image:
    """Read the image at `imagePath`, else the embedded one, else one with the stem of `path`."""
    image_path = get_image_path(path, labelme)
    if image_path.is_file():  # LabelMe may have reduced the embedded copy to 8 bits.
        return read_image(image_path)
    if labelme.image_data:
        return decode_embedded_image(path, labelme.image_data)
    for candidate in _iter_same_stem_paths(path):
        if candidate.suffix.lower() in IMAGE_SUFFIXES and candidate.is_file():
            return read_image(candidate)
    raise WeldsightError(
        f"{path}: its image {image_path} is missing. Put it next to the JSON file."
    )


def _iter_same_stem_paths(path: Path) -> Iterator[Path]:
    """Yield candidate paths with the stem of `path`, ignoring case.

    The likely ones come first, as listing the directory for every file would take quadratic time.
    """
    for suffix in sorted(IMAGE_SUFFIXES):
        yield from (path.with_suffix(suffix), path.with_suffix(suffix.upper()))
    matches = path.parent.glob(f"{glob.escape(path.stem)}.*", case_sensitive=False)
    yield from sorted(match for match in matches if match.stem.casefold() == path.stem.casefold())


def _select_stripe_shapes(path: Path, shapes: list[LabelMeShape]) -> list[LabelMeShape]:
    """Return the shapes of the only label or, among several, of the one with a stripe keyword."""
    labeled_shapes = [
        (shape.label.strip().casefold(), shape) for shape in shapes if shape.shape_type != "point"
    ]
    labels = {label for label, _ in labeled_shapes} - _BACKGROUND_LABELS
    if len(labels) > 1:
        stripe_labels = {
            label for label in labels if any(keyword in label for keyword in _STRIPE_KEYWORDS)
        }
        if len(stripe_labels) != 1:
            raise WeldsightError(
                f"{path}: cannot determine which of {', '.join(sorted(labels))} is the stripe. "
                "Put 'stripe' in the name of that label only."
            )
        labels = stripe_labels
    return [shape for label, shape in labeled_shapes if label in labels]


def _draw_shape(path: Path, shape: LabelMeShape, mask: Image) -> None:
    """Set the pixels of `shape` to 1 in the (H, W) uint8 `mask`."""
    points_px = np.array(shape.points)
    points = np.rint(points_px * 2**_SUBPIXEL_BITS).astype(np.int32)  # OpenCV's fixed point.
    match shape.shape_type:
        case "polygon" | "oriented_rectangle" | None:
            cv2.fillPoly(mask, [points], color=1, shift=_SUBPIXEL_BITS)
        case "linestrip" | "line":
            width_px = max(1, round(LINE_WIDTH_FRACTION * min(mask.shape)))
            cv2.polylines(
                mask, [points], isClosed=False, color=1, thickness=width_px, shift=_SUBPIXEL_BITS
            )
        case "rectangle":
            corners = points.min(axis=0).tolist(), points.max(axis=0).tolist()
            cv2.rectangle(mask, *corners, color=1, thickness=cv2.FILLED, shift=_SUBPIXEL_BITS)
        case "circle":
            center = points[0].tolist()
            radius = round(math.dist(center, points[-1].tolist()))
            cv2.circle(mask, center, radius, color=1, thickness=cv2.FILLED, shift=_SUBPIXEL_BITS)
        case "mask":
            patch_image = decode_embedded_image(path, shape.mask or "")
            patch = np.asarray(np.atleast_3d(patch_image).any(axis=2), np.uint8)
            translation = np.c_[np.eye(2), np.rint(points_px.min(axis=0))]
            warped = cv2.warpAffine(patch, translation, mask.shape[::-1], flags=cv2.INTER_NEAREST)
            mask[warped > 0] = 1
