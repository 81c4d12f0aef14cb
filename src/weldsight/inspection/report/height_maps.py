"""Rendering of height maps and coverage maps as images of bounded size."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.imaging.conversion import convert_to_rgb8
from weldsight.inspection.acceptance.scan_series import exceeds_max_spacing
from weldsight.inspection.laser.result import BeadScan
from weldsight.inspection.stereo.sequence_result import SurfaceMap
from weldsight.io.images import encode_data_uri, swap_red_and_blue

_MAX_SIDE_PX = 1000
_MAX_MESH_SIDE_CELLS = 110  # Of the 3D view.
_COLOR_RANGE_PERCENTILES = [0.1, 99.9]
_MIN_COLOR_RANGE_MM = 0.1
# RGB. The legend in report.css repeats the first three.
_UNKNOWN_COLOR = (222, 226, 231)
_OCCLUDED_COLOR = (235, 104, 52)
_UNUSABLE_COLOR = (150, 70, 190)
_HATCH_COLOR = (255, 222, 200)


@dataclass(frozen=True, eq=False)
class HeightMapFigure:
    """A color-mapped RGB image of heights, with the range of its colorbar."""

    image: Image
    low_mm: float
    high_mm: float

    @property
    def uri(self) -> str:
        """The image as a data URI."""
        return encode_data_uri(self.image)


@dataclass(frozen=True)
class SurfaceFigure:
    """The report's data for one `SurfaceMap`.

    Attributes:
        height_map: None if no height was measured.
        coverage_uri: The coverage map, as a data URI.
        aspect_ratio: Width over height.
        scale_bar_mm: The length of the scale bar.
        scale_bar_percent: The same, in percent of the image's width.
        inspected_mm2: The area that was visible and usable.
        occluded_mm2: The area behind the torch or glare.
        unusable_mm2: The area with insufficient image quality.
        markers_percent: The x and y of each finding in the image, by the finding's index.
        mesh_heights: The 3D view's grid, in units of its own cells; None where unknown.
    """

    height_map: HeightMapFigure | None
    coverage_uri: str
    aspect_ratio: float
    scale_bar_mm: float
    scale_bar_percent: float
    inspected_mm2: float
    occluded_mm2: float
    unusable_mm2: float
    markers_percent: dict[int, tuple[float, float]]
    mesh_heights: list[list[float | None]]


def encode_image_uri(image: Image, max_side_px: int = _MAX_SIDE_PX) -> str:
    """Return `image` as a data URI, downscaled to at most `max_side_px`."""
    return encode_data_uri(_downscale_image(convert_to_rgb8(image), max_side_px, cv2.INTER_AREA))


def encode_colorbar_uri() -> str:
    """Return the height maps' colorbar as a data URI."""
    return encode_data_uri(_apply_colormap(np.linspace(0, 1, 256)[None]), ".png")


def round_down_to_step(value: float) -> float:
    """Round a positive `value` down to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next((factor * power for factor in (5, 2) if factor * power <= value), power)


def build_surface_figure(surface: SurfaceMap) -> SurfaceFigure:
    """Render a surface map's heights, coverage and 3D mesh."""
    row_count, column_count = surface.visible.shape
    width_mm, cell_mm2 = column_count * surface.cell_mm, surface.cell_mm**2
    heights_mm = surface.heights_mm.astype(np.float32)
    heights_mm = _downscale_image(heights_mm, _MAX_SIDE_PX, cv2.INTER_NEAREST)
    mesh_mm = _downscale_image(heights_mm, _MAX_MESH_SIDE_CELLS, cv2.INTER_NEAREST).astype(float)
    mesh = (mesh_mm * mesh_mm.shape[1] / width_mm).round(2).tolist()
    scale_bar_mm = round_down_to_step(width_mm / 3)
    return SurfaceFigure(
        height_map=_render_height_map(heights_mm, width_mm / heights_mm.shape[1]),
        coverage_uri=encode_data_uri(render_coverage_map(surface)),
        aspect_ratio=column_count / row_count,
        scale_bar_mm=scale_bar_mm,
        scale_bar_percent=100 * scale_bar_mm / width_mm,
        inspected_mm2=float((surface.visible & ~surface.unusable).sum()) * cell_mm2,
        occluded_mm2=float(surface.occluded.sum()) * cell_mm2,
        unusable_mm2=float(surface.unusable.sum()) * cell_mm2,
        markers_percent={
            index: (100 * (column + 0.5) / column_count, 100 * (row + 0.5) / row_count)
            for index, (column, row) in surface.finding_cells.items()
            if -0.5 <= column < column_count and -0.5 <= row < row_count
        },
        mesh_heights=[[None if math.isnan(cell) else cell for cell in row] for row in mesh],
    )


def render_scan_height_map(scan: BeadScan) -> HeightMapFigure | None:
    """Render a laser scan with distance from left to right, and the left toe at the bottom.

    Returns None if it has no heights.
    """
    if len(scan.across_mm) < 2:
        return None
    distances_mm = scan.distances_mm
    columns_mm = np.linspace(distances_mm[0], distances_mm[-1], _MAX_SIDE_PX)
    nearest = np.interp(columns_mm, distances_mm, np.arange(len(distances_mm))).round().astype(int)
    heights_mm = scan.heights_mm[nearest, ::-1].T.astype(np.float32)
    heights_mm[:, exceeds_max_spacing(2 * abs(distances_mm[nearest] - columns_mm))] = np.nan
    return _render_height_map(heights_mm, float(scan.across_mm[1] - scan.across_mm[0]))


def render_coverage_map(surface: SurfaceMap) -> Image:
    """Return the surface's RGB mosaic, with its occluded and unusable regions hatched."""
    image = _downscale_image(convert_to_rgb8(surface.rgb), _MAX_SIDE_PX, cv2.INTER_AREA).copy()
    image[~_downscale_mask(surface.visible)] = _UNKNOWN_COLOR
    hatch_width_px = max(max(image.shape) // 250, 1)
    for mask, color in ((surface.unusable, _UNUSABLE_COLOR), (surface.occluded, _OCCLUDED_COLOR)):
        rows, columns = np.nonzero(_downscale_mask(mask))
        is_hatch = (rows + columns) // hatch_width_px % 4 == 0
        image[rows, columns] = np.where(is_hatch[:, None], _HATCH_COLOR, color)
    return image


def _render_height_map(heights_mm: Floats, cell_mm: float) -> HeightMapFigure | None:
    is_valid = np.isfinite(heights_mm)
    if not is_valid.any():
        return None
    low_mm, high_mm = np.percentile(heights_mm[is_valid], _COLOR_RANGE_PERCENTILES).tolist()
    high_mm = max(high_mm, low_mm + _MIN_COLOR_RANGE_MM)
    image = _apply_colormap(np.nan_to_num((heights_mm - low_mm) / (high_mm - low_mm)))
    # Hillshading from the top shows a groove that is too shallow to change the color.
    slopes = np.nan_to_num(np.diff(heights_mm, axis=0, prepend=heights_mm[:1]) / cell_mm)
    shading = 1 + 0.3 * np.tanh(cv2.GaussianBlur(slopes, (0, 0), 0.8))
    image = (image * shading[..., None]).clip(0, 255).astype(np.uint8)
    image[~is_valid] = _UNKNOWN_COLOR
    return HeightMapFigure(image, low_mm, high_mm)


def _apply_colormap(fractions: Floats) -> Image:
    indices = (fractions.clip(0, 1) * 255).astype(np.uint8)
    return swap_red_and_blue(cv2.applyColorMap(indices, cv2.COLORMAP_VIRIDIS))


def _downscale_mask(mask: Mask) -> Mask:
    """Downscale `mask` so that a pixel is set if any of its cells is."""
    return np.asarray(_downscale_image(mask.astype(np.float32), _MAX_SIDE_PX, cv2.INTER_AREA) > 0)


def _downscale_image(image: Image, max_side_px: int, interpolation: int) -> Image:
    scale = max_side_px / max(image.shape[:2])
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return image if scale >= 1 else cv2.resize(image, size, interpolation=interpolation)
