"""Writing of an image with draft labels, for manual correction in LabelMe."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from weldsight.array_types import Floats, Image
from weldsight.io.images import encode_image
from weldsight.io.output.staging import stage_files

_LABELME_VERSION = "5.0.0"  # Later versions of LabelMe read this layout too.


@dataclass(frozen=True, eq=False)
class DraftShape:
    """A labeled polyline or rectangle."""

    label: str
    shape_type: Literal["linestrip", "rectangle"]
    points_px: Floats  # (N, 2) vertices, or two opposite corners of a rectangle.


def write_labelme(path: Path, image: Image, shapes: Sequence[DraftShape]) -> None:
    """Write a LabelMe file at `path`, and `image` next to it as PNG.

    `image` must be 8-bit, as LabelMe opens no deeper PNG. Existing files are never replaced.
    """
    image_path = path.with_suffix(".png")
    document = {
        "version": _LABELME_VERSION,
        "flags": {},
        "shapes": [
            {
                "label": shape.label,
                "points": shape.points_px.astype(float).round(1).tolist(),
                "group_id": None,
                "shape_type": shape.shape_type,
                "flags": {},
            }
            for shape in shapes
        ],
        "imagePath": image_path.name,
        "imageData": None,
        "imageHeight": image.shape[0],
        "imageWidth": image.shape[1],
    }
    content_by_name = {path.name: json.dumps(document, indent=2).encode() + b"\n"}
    encoded_image = encode_image(image, ".png")
    # The image already exists if the user deleted a draft to get a new one.
    if not (image_path.is_file() and image_path.read_bytes() == encoded_image):
        content_by_name[image_path.name] = encoded_image
    with stage_files(path.parent, content_by_name, replace=False) as staging:
        for name, content in content_by_name.items():
            (staging.path / name).write_bytes(content)
