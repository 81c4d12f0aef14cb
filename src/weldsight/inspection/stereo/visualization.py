"""Overview images and thumbnails of findings, for the report and for alarms."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.defects.visualization import draw_hatching
from weldsight.geometry.boxes import compute_box_sizes
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.pair_result import StereoPairResult

THUMBNAIL_SIDE_PX = 320
MAX_THUMBNAIL_SCALE = 3
_OVERVIEW_SIDE_PX = 1280
_CONFIRMED_COLOR = (255, 60, 60)
_UNCONFIRMED_COLOR = (255, 200, 0)
_PATH_COLOR = (0, 255, 200)
_SUBPIXEL_BITS = 4  # OpenCV's `shift`.
_MARKER_RADIUS = 26  # In those subpixel units.
_MAX_MARKER_COUNT = 40
_CORNER_SIGNS = np.array([[-1], [1]])  # Moves (2, 2) corners outward.


def render_overview(pair: StereoPairResult) -> Image:
    """Return the left frame with its occluded regions hatched and its findings boxed."""
    scale = min(1, _OVERVIEW_SIDE_PX / max(pair.occluded.shape))
    image = cv2.resize(pair.rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if pair.occluded.any():
        draw_hatching(image, cv2.resize(pair.occluded.view(np.uint8), image.shape[1::-1]) > 0, 2)
    for finding in pair.findings:
        corners_px = scale * _compute_bounds_px(finding, pair) + 4 * _CORNER_SIGNS
        start, end = corners_px.round().astype(int).tolist()
        color = _UNCONFIRMED_COLOR if finding.doubtful else _CONFIRMED_COLOR
        cv2.rectangle(image, start, end, color, 2)
    return image


class ThumbnailCrop(NamedTuple):
    """The pixels around a finding. Rendering is deferred, as only a track's best crop is shown."""

    rgb: Image  # No larger than the thumbnail.
    size_px: list[int]  # Width and height of the thumbnail.
    markers_px: Floats  # (K, 2) along the measured path, in the thumbnail.

    @classmethod
    def from_finding(cls, finding: Finding, pair: StereoPairResult) -> ThumbnailCrop:
        """Crop the left frame of `pair` around `finding`."""
        bounds_px = _compute_bounds_px(finding, pair)
        margin_px = 0.15 * compute_box_sizes(bounds_px.ravel()).max() + 24
        padded_px = bounds_px + margin_px * _CORNER_SIGNS
        start, end = np.clip(padded_px, 0, pair.camera.size_px).astype(int)
        crop = pair.rgb[start[1] : end[1], start[0] : end[0]]
        scale = min(THUMBNAIL_SIDE_PX / max(crop.shape[:2]), MAX_THUMBNAIL_SCALE)
        size_px = np.ceil(scale * (end - start)).astype(int).tolist()
        markers_px = np.empty((0, 2))
        if (path_mm := finding.sizes.path_mm) is not None:
            path_px = pair.camera.project_points(path_mm[:: len(path_mm) // _MAX_MARKER_COUNT + 1])
            markers_px = (path_px + 0.5 - start) * scale - 0.5
        return cls(cv2.resize(crop, size_px) if scale < 1 else crop.copy(), size_px, markers_px)

    def render_thumbnail(self) -> Image:
        """Return the thumbnail. The path is dotted, so that the defect under it stays visible."""
        image = cv2.resize(self.rgb, self.size_px)
        for x, y in (self.markers_px * 2**_SUBPIXEL_BITS).astype(int).tolist():
            cv2.circle(image, (x, y), _MARKER_RADIUS, _PATH_COLOR, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
        return image


def attach_thumbnail(finding: Finding, pair: StereoPairResult) -> Finding:
    """Return a copy of `finding` with a thumbnail from `pair`."""
    return replace(finding, thumbnail=ThumbnailCrop.from_finding(finding, pair).render_thumbnail())


def _compute_bounds_px(finding: Finding, pair: StereoPairResult) -> Floats:
    """Return the (2, 2) corners around the box and the measured path, which may leave the box."""
    assert finding.box_px is not None
    points_px = finding.box_px.reshape(2, 2)
    if finding.sizes.path_mm is not None:
        points_px = np.vstack([points_px, pair.camera.project_points(finding.sizes.path_mm)])
    return np.array([points_px.min(0), points_px.max(0)])
