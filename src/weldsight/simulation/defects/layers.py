"""Transparent paint layers, and their alpha compositing onto an annotated image."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage, Annotation
from weldsight.array_types import Floats, Image, Mask, Size
from weldsight.simulation.sampling import sample_white_noise

BLACK = np.zeros(3)
RUST = np.array([115.0, 62.0, 32.0])


class PaintLayer:
    """A premultiplied RGBA layer of `shape` (H, W), or a batch of them with shape (N, H, W)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._rgba = np.zeros((4, *shape), np.float32)

    def paint(self, opacity: Floats, color: Floats) -> None:
        """Blend a color in with per-pixel `opacity`. `color` is (3,) RGB, or (N, 3) for a batch."""
        rgba = np.full((*self._rgba.shape[:-2], 1, 1), 255, np.float32)
        rgba[:3, ..., 0, 0].T[:] = color.clip(0, 255)
        opacity = opacity.clip(0, 1)
        for plane, value in zip(self._rgba, rgba, strict=True):
            difference = value - plane
            difference *= opacity
            plane += difference

    def render_rgba(self, blur_sigma_px: float) -> Image:
        """Return the layer as (..., H, W, 4) uint8, with Gaussian lens blur."""
        _, *leading_shape, width = self._rgba.shape
        rgba = cv2.merge(list(self._rgba.astype(np.uint8).reshape(4, -1, width)))
        return cv2.GaussianBlur(rgba, (5, 5), blur_sigma_px).reshape(*leading_shape, width, 4)


class OrientedLayer:
    """A paint layer on the minimum-area rectangle around `points_px`, plus `margin_px`.

    The rotation keeps the layer small for a long defect at any angle. Its x axis is the long side.
    """

    def __init__(self, image: AnnotatedImage, points_px: Floats, margin_px: float) -> None:
        self._image = image
        (x, y), (width, height), angle_deg = cv2.minAreaRect(points_px.astype(np.float32))
        if height > width:
            width, height, angle_deg = height, width, angle_deg + 90
        cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
        self.size = (math.ceil(width + 2 * margin_px), math.ceil(height + 2 * margin_px))
        self._rotation = np.array([[cos, -sin], [sin, cos]])
        self._origin_px = np.array([x, y]) - self._rotation @ self.size / 2
        self._layer = PaintLayer(self.size[::-1])

    def rasterize_polygons(self, *polygons_px: Floats) -> Floats:
        """Return the fraction of each layer pixel covered by polygons in image coordinates."""
        # Supersample by 2, because OpenCV's own anti-aliasing widens a hairline to 2 px.
        supersampled = np.zeros((2 * self.size[1], 2 * self.size[0]), np.uint8)
        for polygon_px in polygons_px:
            vertices = 2 * (polygon_px - self._origin_px) @ self._rotation
            cv2.fillPoly(supersampled, [vertices.astype(np.int32)], 255)
        coverage = cv2.resize(supersampled, self.size, interpolation=cv2.INTER_AREA)
        return coverage.astype(np.float32) / 255

    def paint(self, opacity: Floats, color: Floats) -> None:
        """Blend the (3,) RGB `color` into the layer with per-pixel `opacity`."""
        self._layer.paint(opacity, color)

    def composite(self, blur_sigma_px: float) -> None:
        """Blur the layer and composite it onto the image."""
        image_from_layer = np.column_stack([self._rotation, self._origin_px])
        composite_rgba(self._image, self._layer.render_rgba(blur_sigma_px), image_from_layer)


def composite_rgba(image: AnnotatedImage, rgba: Image, image_from_layer: Floats) -> None:
    """Composite premultiplied `rgba` onto `image`, through a (2, 3) affine transform.

    The transform is between coordinates whose origin is the outer corner of the first pixel.
    """
    x_row, y_row = image_from_layer.tolist()  # Python floats are faster than arrays at this size.
    left, right = _compute_extent(x_row, rgba.shape)
    top, bottom = _compute_extent(y_row, rgba.shape)
    patch = image.pixels[top:bottom, left:right]
    if patch.size == 0:
        return
    for row, origin in ((x_row, left), (y_row, top)):
        row[2] += (row[0] + row[1] - 1) / 2 - origin  # OpenCV's origin is the pixel center.
    warped = cv2.warpAffine(rgba, np.array([x_row, y_row]), patch.shape[1::-1])
    transparency = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(warped, 3)), cv2.COLOR_GRAY2RGB)
    attenuated = cv2.multiply(patch, transparency, scale=1 / 255)
    patch[:] = cv2.add(attenuated, cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB))


def is_inside_image(image: AnnotatedImage, points_px: Floats) -> Mask:
    """Return which of the (..., 2) points are inside `image`."""
    return np.asarray(((points_px >= 0) & (points_px <= image.pixels.shape[1::-1])).all(-1))


def get_pixel_colors(image: AnnotatedImage, points_px: Floats) -> Floats:
    """Return the (..., 3) RGB values at (..., 2) points, which are clamped to `image`."""
    indices = points_px.astype(int).clip(0, np.array(image.pixels.shape[1::-1]) - 1)
    return np.asarray(image.pixels[indices[..., 1], indices[..., 0]], np.float32)


def add_annotation(image: AnnotatedImage, label: str, outline_px: Floats) -> None:
    """Append an annotation whose (K, 2) outline is clipped to `image`."""
    clipped_px = outline_px.clip(0, image.pixels.shape[1::-1]).astype(np.float32)
    image.marks.append(Annotation.from_outline(label, clipped_px))


def sample_texture(rng: Generator, size: Size, cell_px: float) -> Floats:
    """Return (H, W) value noise of about unit variance, with features `cell_px` wide."""
    noise = sample_white_noise(rng, (int(size[0] / cell_px) + 2, int(size[1] / cell_px) + 2))
    return np.asarray(cv2.resize(noise, size), np.float32) * 1.5


def feather_mask(mask: Floats, radius_px: float) -> Floats:
    """Blur `mask` by up to `radius_px` with two box filters, at a cost independent of radius."""
    kernel_size = (2 * int(radius_px / 2) + 1,) * 2
    return np.asarray(cv2.blur(cv2.blur(mask, kernel_size), kernel_size), np.float32)


def _compute_extent(transform_row: list[float], layer_shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the start and stop pixel of a transformed layer along one image axis."""
    per_column, per_row, offset_px = transform_row
    width_px, height_px = per_column * layer_shape[1], per_row * layer_shape[0]
    start_px = offset_px + min(width_px, 0) + min(height_px, 0)
    return max(0, int(start_px)), max(0, int(start_px + abs(width_px) + abs(height_px)) + 1)
