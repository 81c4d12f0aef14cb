"""Collation of annotated crops into the tensors that the detection losses take."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from weldsight.annotations import AnnotatedImage, Annotation, stack_boxes
from weldsight.geometry.boxes import compute_box_areas, compute_mask_coverage

INSTANCE_MAP_STRIDE_PX = 4
_OCCLUSION_STRIDE_PX = 8
# A defect whose box is more occluded than this has too little evidence to train on. Empirical.
_MAX_OCCLUDED_FRACTION = 0.88
_ELLIPSE_TO_BOX_RATIO = 0.7  # Axes of the ellipse that replaces a missing outline. Empirical.
_SUBPIXEL_BITS = 4  # Fixed-point precision of the vertices for `cv2.fillPoly`.


class DetectionBatch(NamedTuple):
    """B crops with up to N defects each."""

    images: Tensor  # (B, 3, H, W) RGB in [0, 255]
    boxes_px: Tensor  # (B, N, 4), including occluded parts; padded with 0
    class_ids: Tensor  # (B, N); padded with -1
    occlusion: Tensor  # (B, 1, H / 8, W / 8) fraction occluded by a torch or by flying spatter
    instance_map: Tensor  # (B, H / 4, W / 4) index of the defect that contains the cell, or -1
    has_outline: Tensor  # (B, N); if False, `instance_map` has an ellipse inside the box


def collate_crops(crops: Sequence[AnnotatedImage], classes: Sequence[str]) -> DetectionBatch:
    """Convert `crops` of equal size to a batch, omitting defects that are almost fully occluded."""
    batch_size = len(crops)
    height, width = crops[0].hidden.shape
    annotations_by_crop = [_select_visible_annotations(crop) for crop in crops]
    max_defect_count = max(1, *map(len, annotations_by_crop))
    boxes_px = np.zeros((batch_size, max_defect_count, 4), np.float32)
    class_ids = np.full((batch_size, max_defect_count), -1)
    has_outline = np.zeros((batch_size, max_defect_count), bool)
    instance_shape = (height // INSTANCE_MAP_STRIDE_PX, width // INSTANCE_MAP_STRIDE_PX)
    instance_map = np.full((batch_size, *instance_shape), -1, np.int32)
    occlusion_shape = (height // _OCCLUSION_STRIDE_PX, width // _OCCLUSION_STRIDE_PX)
    occlusion = np.zeros((batch_size, 1, *occlusion_shape), np.float32)
    for crop_index, (crop, annotations) in enumerate(zip(crops, annotations_by_crop, strict=True)):
        boxes_px[crop_index, : len(annotations)] = stack_boxes(annotations)
        for defect_index, annotation in enumerate(annotations):
            class_ids[crop_index, defect_index] = classes.index(annotation.label)
            has_outline[crop_index, defect_index] = annotation.outline_px is not None
            _draw_instance(instance_map[crop_index], annotation, defect_index)
        if crop.hidden.any():
            occlusion[crop_index, 0] = cv2.resize(
                crop.hidden.astype(np.float32),
                None,
                fx=1 / _OCCLUSION_STRIDE_PX,
                fy=1 / _OCCLUSION_STRIDE_PX,
                interpolation=cv2.INTER_AREA,
            )
    return DetectionBatch(
        images=torch.from_numpy(np.stack([crop.pixels for crop in crops])).permute(0, 3, 1, 2),
        boxes_px=torch.from_numpy(boxes_px),
        class_ids=torch.from_numpy(class_ids),
        occlusion=torch.from_numpy(occlusion),
        instance_map=torch.from_numpy(instance_map.astype(np.int64)),
        has_outline=torch.from_numpy(has_outline),
    )


def _select_visible_annotations(crop: AnnotatedImage) -> list[Annotation]:
    """Return the visible annotations by descending area, so small defects are drawn on top."""
    boxes_px = stack_boxes(crop.marks)
    occluded_fractions = compute_mask_coverage(boxes_px, crop.hidden)
    return [
        crop.marks[index]
        for index in np.argsort(-compute_box_areas(boxes_px))
        if occluded_fractions[index] < _MAX_OCCLUDED_FRACTION
    ]


def _draw_instance(instance_map: np.ndarray, annotation: Annotation, index: int) -> None:
    if annotation.outline_px is None:
        start_px, end_px = annotation.box_px[:2], annotation.box_px[2:]
        center = (start_px + end_px) / 2 / INSTANCE_MAP_STRIDE_PX - 0.5
        axes = _ELLIPSE_TO_BOX_RATIO * (end_px - start_px) / INSTANCE_MAP_STRIDE_PX
        cv2.ellipse(instance_map, (center.tolist(), axes.tolist(), 0), index, cv2.FILLED)
    else:
        vertices = annotation.outline_px / INSTANCE_MAP_STRIDE_PX - 0.5
        fixed_point_vertices = (vertices * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(instance_map, [fixed_point_vertices], index, shift=_SUBPIXEL_BITS)
