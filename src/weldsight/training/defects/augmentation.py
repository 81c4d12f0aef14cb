"""Geometric augmentation: random rotated, flipped and scaled crops of annotated images."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage, Annotation, stack_boxes
from weldsight.array_types import Floats, Size
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_sign

# A defect that the crop truncates stays labeled if it exceeds either of these two limits.
_MIN_REMAINING_AREA_FRACTION = 0.35  # Empirical.
_MIN_REMAINING_LENGTH_PX = 32  # Empirical.
_MIN_REMAINING_WIDTH_PX = 2  # Shorter side of any truncated box that stays labeled. Empirical.


def sample_crop(
    rng: Generator,
    image: AnnotatedImage,
    scale: float,
    size_px: Size,
    target: Annotation | None,
) -> AnnotatedImage:
    """Return a random crop of `size_px` from `image`, magnified by approximately `scale`.

    The crop includes `target`, unless that is None. A non-square crop is rotated only by 0 or 180
    degrees, because it is used for elongated images that it would not fit otherwise.
    """
    if size_px[0] == size_px[1]:
        all_outlined = all(annotation.outline_px is not None for annotation in image.marks)
        quarter_turns = _sample_quarter_turns(rng, allow_any_angle=all_outlined)
    else:
        quarter_turns = float(2 * rng.integers(2))
    linear = _sample_linear_transform(rng, scale, quarter_turns)
    crop_center_px = np.array(size_px) / 2
    half_extent_px = (np.abs(np.linalg.inv(linear)) * crop_center_px).max(1)
    source_center_px = _sample_crop_center(rng, image, half_extent_px, target)
    translation_px = crop_center_px - linear @ source_center_px

    pixels, occlusion_mask = image.pixels, image.hidden.view(np.uint8)
    octave_count = int(math.log2(0.9 / scale))
    if octave_count > 0:  # Anti-aliasing: `warpAffine` does not filter.
        pixels = cv2.blur(pixels, (2**octave_count + 1,) * 2)
    # OpenCV maps pixel centers, while annotations use pixel corners.
    affine = np.column_stack([linear, translation_px + linear.sum(1) / 2 - 0.5])
    border_color = (int(rng.choice([0, 255, rng.integers(256)])),) * 3
    crop = AnnotatedImage.from_pixels(
        cv2.warpAffine(pixels, affine, size_px, borderValue=border_color)
    )
    if occlusion_mask.any():
        warped_mask = cv2.warpAffine(occlusion_mask, affine, size_px, flags=cv2.INTER_NEAREST)
        crop.hidden = warped_mask > 0
    crop.marks += _transform_annotations(image.marks, linear, translation_px, size_px)
    return crop


def _sample_quarter_turns(rng: Generator, allow_any_angle: bool) -> float:
    """Sample a rotation. Oblique angles need outlines, because they would inflate a plain box."""
    if allow_any_angle and sample_bernoulli(rng, 0.4):
        return float(rng.uniform(0, 4))
    return float(rng.integers(4))


def _sample_linear_transform(rng: Generator, scale: float, quarter_turns: float) -> Floats:
    """Return a 2 x 2 matrix of the rotation, with a random flip and aspect ratio jitter."""
    cos, sin = math.cos(quarter_turns * math.pi / 2), math.sin(quarter_turns * math.pi / 2)
    aspect_jitter = sample_log_uniform(rng, 0.87, 1.15)
    axis_scales = np.array([sample_sign(rng) * scale * aspect_jitter, scale / aspect_jitter])
    return np.asarray(axis_scales * [[cos, -sin], [sin, cos]])


def _sample_crop_center(
    rng: Generator, image: AnnotatedImage, half_extent_px: Floats, target: Annotation | None
) -> Floats:
    """Return the (x, y) center, in `image`, of a crop that spans `half_extent_px` to each side."""
    image_size_px = np.array(image.pixels.shape[1::-1])
    center_px = rng.random(2) * image_size_px
    if target is not None:
        start_px, end_px = target.box_px[:2], target.box_px[2:]
        max_offset_px = np.maximum(half_extent_px - (end_px - start_px) / 2, half_extent_px / 5)
        center_px = (start_px + end_px) / 2 + rng.uniform(-1, 1, 2) * max_offset_px
    # Keep the crop inside the image or, if the image is smaller, the image inside the crop.
    lower_px, upper_px = np.sort([half_extent_px, image_size_px - half_extent_px], axis=0)
    return np.asarray(np.clip(center_px, lower_px, upper_px))


def _transform_annotations(
    annotations: list[Annotation], linear: Floats, translation_px: Floats, size_px: Size
) -> list[Annotation]:
    """Map `annotations` into the crop, and return those that remain after clipping."""
    corners_px = stack_boxes(annotations)[:, [[0, 1], [2, 3], [0, 3], [2, 1]]] @ linear.T
    corners_px = np.sort(corners_px, axis=1)
    boxes_px = np.hstack([corners_px[:, 0] + translation_px, corners_px[:, 3] + translation_px])
    overlaps_crop = (boxes_px[:, 2:] > 0).all(1) & (boxes_px[:, :2] < size_px).all(1)
    clipped_annotations = []
    for index in np.flatnonzero(overlaps_crop):
        label, outline_px = annotations[index].label, annotations[index].outline_px
        if outline_px is None:
            transformed = Annotation(label, boxes_px[index])
        else:
            transformed = Annotation.from_outline(label, outline_px @ linear.T + translation_px)
        if clipped := _clip_annotation(transformed, size_px):
            clipped_annotations.append(clipped)
    return clipped_annotations


def _clip_annotation(annotation: Annotation, size_px: Size) -> Annotation | None:
    """Clip the box of `annotation` to the crop. Return None if too little of it remains."""
    box_px = annotation.box_px.clip(0, (*size_px, *size_px))
    if (box_px == annotation.box_px).all():
        return annotation
    if annotation.outline_px is not None:
        mask = np.zeros(size_px[::-1], np.uint8)
        cv2.fillPoly(mask, [annotation.outline_px.astype(np.int32)], 1)
        x, y, width, height = cv2.boundingRect(mask)
        box_px = np.array([x, y, x + width, y + height], float)
    sides_px = box_px[2:] - box_px[:2]
    full_sides_px = annotation.box_px[2:] - annotation.box_px[:2]
    is_recognizable = (
        sides_px.max() > _MIN_REMAINING_LENGTH_PX
        or sides_px.prod() > _MIN_REMAINING_AREA_FRACTION * full_sides_px.prod()
    )
    if is_recognizable and sides_px.min() >= _MIN_REMAINING_WIDTH_PX:
        return Annotation(annotation.label, box_px, annotation.outline_px)
    return None
