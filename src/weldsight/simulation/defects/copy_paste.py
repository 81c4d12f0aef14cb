"""Copy-paste augmentation: transfer real defects from annotated images into other images."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage, Annotation
from weldsight.array_types import Floats
from weldsight.simulation.sampling import sample_sign

_MARGIN_PX = 8  # Context that is cropped around the outline.
_INTENSITY_OFFSET = 12  # In gray levels. It keeps the ratio of two dark pixels near 1.


@dataclass(frozen=True, eq=False)
class DefectCutout:
    """A defect, stored as the ratio of its intensity to that of its surroundings."""

    label: str
    outline_px: Floats  # (K, 2) in the cutout's coordinates
    log_ratio: Floats  # (h, w, 3); 0 outside the defect

    @classmethod
    def from_image(cls, image: AnnotatedImage, label: str, outline_px: Floats) -> DefectCutout:
        """Cut the defect with the (K, 2) `outline_px` out of `image`."""
        image_size = np.array(image.pixels.shape[1::-1])
        start = np.maximum(outline_px.min(0) - _MARGIN_PX, 0).astype(int)
        stop = np.minimum(outline_px.max(0) + _MARGIN_PX, image_size).astype(int)
        patch = image.pixels[start[1] : stop[1], start[0] : stop[0]]
        log_intensity = cv2.log(patch.astype(np.float32) + _INTENSITY_OFFSET)
        mask = np.zeros(patch.shape[:2], np.float32)
        cv2.fillPoly(mask, [(outline_px - start).astype(np.int32)], 1)

        # Estimate the background under the defect by normalized convolution.
        inradius_px = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L1, 3).max()
        kernel_size = (2 * int(min(inradius_px, 60)) + 7,) * 2
        weights = (1.001 - mask)[..., None]
        weight_sums = cv2.blur(weights, kernel_size)[..., None]
        log_background = cv2.blur(log_intensity * weights, kernel_size) / weight_sums

        alpha = cv2.blur(cv2.dilate(mask, np.ones((3, 3))), (5, 5))
        return cls(label, outline_px - start, (log_intensity - log_background) * alpha[..., None])

    def paste(self, rng: Generator, image: AnnotatedImage, center_px: Floats, scale: float) -> None:
        """Paste and annotate the defect with a random rotation, flip and aspect ratio.

        It is shrunk below `scale`, or shifted from `center_px`, as far as needed to fit `image`.
        """
        image_size = np.array(image.pixels.shape[1::-1])
        cutout_size = np.array(self.log_ratio.shape[1::-1])
        angle_rad = rng.uniform(0, math.tau)
        cos, sin = math.cos(angle_rad), math.sin(angle_rad)
        linear = np.array([[cos, -sin], [sin, cos]]) * [sample_sign(rng), rng.uniform(0.8, 1.25)]
        unscaled_size = np.abs(linear) @ cutout_size
        scale = min(scale, (image_size / unscaled_size).min())
        linear = scale * linear
        size = np.maximum((scale * unscaled_size).astype(int), 1)
        start = np.clip(center_px - size / 2, 0, image_size - size).astype(int)
        translation = size / 2 - linear @ cutout_size / 2

        warped = cv2.warpAffine(
            self.log_ratio, np.column_stack([linear, translation]), size.tolist()
        )
        ratio = cv2.exp(warped * rng.uniform(0.8, 1.2))
        patch = image.pixels[start[1] : start[1] + size[1], start[0] : start[0] + size[0]]
        blended = (patch + np.float32(_INTENSITY_OFFSET)) * ratio - _INTENSITY_OFFSET
        patch[:] = np.clip(blended, 0, 255)

        outline_px = (self.outline_px - 0.5) @ linear.T + translation + start + 0.5
        annotation = Annotation.from_outline(self.label, outline_px.clip(0, image_size))
        image.marks.append(annotation)
