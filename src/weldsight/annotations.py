"""Defect annotations and annotated images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from weldsight.array_types import Floats, Image, Mask


@dataclass(frozen=True, eq=False, slots=True)
class Annotation:
    """One defect, including its occluded parts. (0, 0) is the image's top left outer corner."""

    label: str
    box_px: Floats  # (4,) x0, y0, x1, y1
    outline_px: Floats | None = None  # (K, 2) polygon; None if only a box was annotated

    @classmethod
    def from_outline(cls, label: str, outline_px: Floats) -> Annotation:
        """Create an annotation from a (K, 2) polygon and its bounding box."""
        return cls(label, np.concatenate([outline_px.min(0), outline_px.max(0)]), outline_px)


@dataclass(eq=False)
class AnnotatedImage:
    """An image with its annotations (`marks`) and occlusion mask (`hidden`).

    Simulators and augmentations modify it in place.
    """

    pixels: Image  # (H, W, 3) 8-bit RGB
    marks: list[Annotation]
    hidden: Mask  # (H, W); True behind a torch or flying spatter

    @classmethod
    def from_pixels(cls, pixels: Image, annotations: Sequence[Annotation] = ()) -> AnnotatedImage:
        """Create an image in which no pixel is occluded."""
        return cls(pixels, list(annotations), np.zeros(pixels.shape[:2], bool))


def stack_boxes(annotations: Sequence[Annotation]) -> Floats:
    """Return the annotations' boxes as an (N, 4) float32 array."""
    return np.array([annotation.box_px for annotation in annotations], np.float32).reshape(-1, 4)
