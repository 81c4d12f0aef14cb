"""Detection behind the torch, by reprojecting earlier pairs into the occluded region."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.defects.masks import Window
from weldsight.defects.occlusion.compositing import SourceFrame, fill_occlusion
from weldsight.geometry.boxes import compute_box_areas, compute_mask_coverage
from weldsight.geometry.transforms import transform_points
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.measurement import measure_defect
from weldsight.inspection.stereo.sequence.registration import RegisteredPair
from weldsight.inspection.stereo.verification import DetectionVerifier

# Tuned values are empirical.
_SOURCE_INDICES = (0, 1, 3, 7, 11)  # Into the keyframes, which are ordered newest first.
MAX_KEYFRAME_COUNT = _SOURCE_INDICES[-1] + 1
_MIN_FILLED_FRACTION = 0.1  # Of a detection's box.
_WARP_GRID_SPACING_CELLS = 3  # Of the coarse disparity map, between reprojected pixels.
_REPROJECTION_ITERATION_COUNT = 3
_BOX_CORNER_INDICES = [[0, 1], [2, 1], [2, 3], [0, 3]]


def recover_occluded_findings(
    current: RegisteredPair, keyframes: Sequence[RegisteredPair], verifier: DetectionVerifier
) -> Iterator[tuple[Finding, RegisteredPair]]:
    """Fill the torch's region from `keyframes`, and yield the defects detected there.

    Each finding is measured in the keyframe that shows most of it, and is yielded with that
    keyframe. Nothing is done unless `current` has both a torch and a partial finding.
    """
    pair = current.pair
    has_partial_finding = any(finding.sizes.partial for finding in pair.findings)
    if pair.stereo.left_occlusion_mask is None or not (keyframes and has_partial_finding):
        return
    sources = [keyframes[index] for index in _SOURCE_INDICES if index < len(keyframes)]
    source_frames = (_build_source_frame(current, source) for source in sources)
    rgb, is_filled = fill_occlusion(pair.rgb, pair.occluded, source_frames)
    if not is_filled.any():
        return
    detections = verifier.detect_with_mask(rgb, pair.occluded & ~is_filled, pair.mm_per_px)
    filled_fractions = compute_mask_coverage(detections.boxes_px, is_filled)
    for index in np.flatnonzero(filled_fractions > _MIN_FILLED_FRACTION):
        corners_px = detections.boxes_px[index][_BOX_CORNER_INDICES] - 0.5
        quads_px = [reproject_points(corners_px, current, source) + 0.5 for source in sources]
        boxes_px = np.array([(*quad_px.min(0), *quad_px.max(0)) for quad_px in quads_px])
        boxes_px = boxes_px.clip(0, pair.camera.size_px * 2)
        visible_areas = [
            (1 - compute_mask_coverage(box_px[None], source.pair.occluded)[0])
            * compute_box_areas(box_px)
            for source, box_px in zip(sources, boxes_px, strict=True)
        ]
        best = int(np.argmax(visible_areas))
        if visible_areas[best] <= 0:
            continue
        source, box_px = sources[best], boxes_px[best]
        label, score = detections.labels[index], float(detections.scores[index])
        sizes = measure_defect(source.pair.stereo, label, box_px)
        finding = verifier.verify_detection(source.pair, label, box_px, score, sizes)
        # A compositing edge may be detected as a crack, but the keyframe cannot confirm it.
        if finding and not finding.doubtful:
            yield replace(finding, carried=True), source


def reproject_points(points_px: Floats, current: RegisteredPair, source: RegisteredPair) -> Floats:
    """Map (N, 2) pixels of `current` to `source`.

    The depths are refined against the source's, because they are occluded in `current`.
    """
    source_from_current = np.linalg.inv(source.weld_from_camera) @ current.weld_from_camera
    rays = current.pair.camera.unproject_points(points_px)
    depths_mm = current.pair.sample_depths_mm(points_px)
    for _ in range(_REPROJECTION_ITERATION_COUNT):
        points_mm = transform_points(source_from_current, rays * depths_mm[:, None])
        source_px = source.pair.camera.project_points(points_mm)
        depths_mm = depths_mm + source.pair.sample_depths_mm(source_px) - points_mm[:, 2]
    return source_px


def _build_source_frame(current: RegisteredPair, source: RegisteredPair) -> SourceFrame:
    """Return the source's left frame, with a function that warps it into the current view."""
    camera = current.pair.camera
    width, height = camera.size_px
    spacing_px = _WARP_GRID_SPACING_CELLS * current.pair.stereo.cell_size_px
    grid_px = camera.compute_cell_centers_px((width // spacing_px + 2, height // spacing_px + 2))
    source_px = reproject_points(grid_px.reshape(-1, 2), current, source).reshape(grid_px.shape)
    flow_px = (source_px - grid_px).astype(np.float32)
    map_px = np.asarray(cv2.resize(flow_px, (width, height)), np.float32)
    map_px[..., 0] += np.arange(width, dtype=np.float32)
    map_px[..., 1] += np.arange(height, dtype=np.float32)[:, None]

    def warp_image(image: Image, window: Window, interpolation: int, border_mode: int) -> Image:
        return cv2.remap(image, map_px[window], None, interpolation, borderMode=border_mode)

    return SourceFrame(source.pair.rgb, source.pair.dilated_occlusion, warp_image)
