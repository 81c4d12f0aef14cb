"""Frame sequences from a still image, with a moving torch, camera shake and flicker."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage, Annotation, stack_boxes
from weldsight.array_types import Floats, Size
from weldsight.simulation.defects.lighting import paint_glare, paint_sparks
from weldsight.simulation.defects.paths import make_unit_vector
from weldsight.simulation.defects.welding_torch.occlusion import paint_torch
from weldsight.simulation.defects.welding_torch.sprites import TorchSprite, sample_torch
from weldsight.simulation.sampling import sample_bernoulli, sample_sign

_SHIFT_AMPLITUDE_RATIO = 0.01  # Of the image's shorter side.
_ROLL_AMPLITUDE_RAD = 0.008


def pass_over(rng: Generator, photo: AnnotatedImage, count: int) -> Iterator[AnnotatedImage]:
    """Yield `count` frames in which a torch passes over the unoccluded image `photo`.

    The frames are magnified by about 3%, so that the camera shake never exposes the border.
    Annotations include their occluded parts. They are clipped to the frame, and dropped if they
    leave it.
    """
    height, width = photo.pixels.shape[:2]
    size = (width, height)
    torch = sample_torch(rng, max(1.0, min(size) * rng.uniform(0.12, 0.26)))
    path_px, travel_angle_rad = _sample_torch_path(rng, photo, count)
    # The body points sideways, so that the torch uncovers everything that it has passed.
    body_angle_rad = travel_angle_rad + sample_sign(rng) * rng.uniform(0.35, 0.65) * math.pi
    # The wire occludes almost nothing, so the nozzle follows the path instead of the tip.
    tips_px = path_px - _compute_nozzle_offset_px(torch, body_angle_rad)
    arc_probability = rng.uniform(0.1, 0.5)

    transforms = _sample_camera_shake(rng, size, count)
    for tip_px, frame_from_image in zip(tips_px, transforms, strict=True):
        frame = _warp_annotated_image(photo, frame_from_image)
        paint_torch(frame, torch, tip_px, body_angle_rad + rng.normal(0, 0.015))
        if sample_bernoulli(rng, arc_probability):
            paint_glare(rng, frame, tip_px)
        if sample_bernoulli(rng, arc_probability):
            paint_sparks(rng, frame)
        channel_gains = np.exp(rng.normal(0, 0.06) + rng.normal(0, 0.015, 3))
        frame.pixels = cv2.transform(frame.pixels, np.diag(channel_gains))
        yield frame


def _sample_torch_path(rng: Generator, image: AnnotatedImage, count: int) -> tuple[Floats, float]:
    """Return (count, 2) points on a line across the image, and the line's angle.

    The line follows the defects' principal axis, and one point is on the largest defect.
    """
    size_px = np.array(image.pixels.shape[1::-1])
    target_px, angle_rad = size_px / 2, rng.uniform(0, math.tau)
    if image.marks:
        corners_px = stack_boxes(image.marks).reshape(-1, 2, 2)
        areas_px2 = np.ptp(corners_px, axis=1).prod(1)
        target_px = corners_px[areas_px2.argmax()].mean(0)
        points_px = np.vstack([_get_vertices_px(annotation) for annotation in image.marks])
        x, y = np.linalg.eigh(np.cov(points_px.T))[1][:, -1] * sample_sign(rng)
        angle_rad = math.atan2(y, x)
    direction = make_unit_vector(angle_rad)
    step_px = 1 / np.abs(direction / size_px).max() / max(count - 1, 1)
    target_index = np.rint((count - 1) / 2 + (target_px - size_px / 2) @ direction / step_px)
    steps = np.arange(count) - np.clip(target_index, 0, count - 1)
    return target_px + np.outer(steps * step_px, direction), angle_rad


def _compute_nozzle_offset_px(torch: TorchSprite, body_angle_rad: float) -> Floats:
    """Return the image vector from the tip to the torch's axis where it has its full width."""
    row_widths_px = torch.rgba[..., 3].sum(1) / 255
    first_wide_row = np.argmax(row_widths_px >= 0.75 * min(torch.width_px, row_widths_px.max()))
    row = min(int(first_wide_row + 0.5 * torch.width_px), len(row_widths_px) - 1)
    weights = torch.rgba[row, :, 3] + 1e-6
    column = np.average(np.arange(len(weights)), weights=weights)
    lateral_px, axial_px = (column, row) - torch.tip_px
    cos, sin = math.cos(body_angle_rad), math.sin(body_angle_rad)
    return np.array([axial_px * cos + lateral_px * sin, axial_px * sin - lateral_px * cos])


def _sample_camera_shake(rng: Generator, size: Size, count: int) -> Iterator[Floats]:
    """Yield `count` (2, 3) transforms from the image to a frame, with sinusoidal shift and roll."""
    zoom = 1 + 2 * _SHIFT_AMPLITUDE_RATIO + _ROLL_AMPLITUDE_RAD * max(size) / min(size)
    center_px = (size[0] / 2, size[1] / 2)
    periods, phases = rng.uniform(10, 24, 3), rng.random(3)
    for frame_index in range(count):
        *shift, roll = np.sin(math.tau * (frame_index / periods + phases))
        roll_deg = math.degrees(roll * _ROLL_AMPLITUDE_RAD)
        frame_from_image = cv2.getRotationMatrix2D(center_px, roll_deg, zoom)
        frame_from_image[:, 2] += np.multiply(shift, _SHIFT_AMPLITUDE_RATIO * min(size))
        yield np.asarray(frame_from_image, float)


def _warp_annotated_image(image: AnnotatedImage, frame_from_image: Floats) -> AnnotatedImage:
    """Return a copy of `image` and its annotations under a (2, 3) affine transform."""
    linear, shift_px = frame_from_image[:, :2], frame_from_image[:, 2]
    size = image.pixels.shape[1::-1]
    # OpenCV's origin is the first pixel's center, and that of annotations is its outer corner.
    pixel_transform = np.column_stack([linear, shift_px + (linear.sum(1) - 1) / 2])
    pixels = cv2.warpAffine(
        image.pixels, pixel_transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    frame = AnnotatedImage.from_pixels(pixels)
    for annotation in image.marks:
        points_px = np.clip(_get_vertices_px(annotation) @ linear.T + shift_px, 0, size)
        if np.ptp(points_px, axis=0).min() >= 1:
            warped = Annotation.from_outline(annotation.label, points_px)
            if annotation.outline_px is None:
                warped = Annotation(annotation.label, warped.box_px)
            frame.marks.append(warped)
    return frame


def _get_vertices_px(annotation: Annotation) -> Floats:
    """Return the outline or, for a box-only annotation, two opposite corners."""
    if annotation.outline_px is None:
        return annotation.box_px.reshape(2, 2)
    return annotation.outline_px
