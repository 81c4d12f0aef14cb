"""Linking of the grid cells that respond to one crack into a single detection.

A chain is a connected component of cells on the detector's coarse pyramid level.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.defects.candidates import Candidates
from weldsight.defects.masks import compute_occlusion_mask, threshold_outline
from weldsight.runtime.model_card import DETECTOR_STRIDES_PX

_FINE_STRIDE_PX = DETECTOR_STRIDES_PX[0]
_COARSE_STRIDE_PX = DETECTOR_STRIDES_PX[1]
_STRIDE_RATIO = _COARSE_STRIDE_PX // _FINE_STRIDE_PX
_OUTWARD_SIGNS = np.array([-1, -1, 1, 1])  # For x0, y0, x1, y1.

LINK_SCORE_RATIO = 0.55  # Minimum score of a linked cell over the peak score; empirical.
_MAX_CHAIN_COUNT = 40  # Per class and scale; empirical.
_SIDE_WEIGHT_DECAY_PX = 24  # A cell's vote on a box side decays over this distance; empirical.
_OUTLINE_WEIGHT = 0.5  # Of the outline's extent, against the regressed box; empirical.
_MAX_INSET_PX = _COARSE_STRIDE_PX - _FINE_STRIDE_PX  # Keeps a box within a cell of its outline.
_MAX_EXTENSION_RATIO = 1.2  # Length assumed behind an occluder over visible length; empirical.
_MAX_OCCLUDER_GAP_CELLS = 2  # From a chain's end to an occluder that it enters; empirical.


def link_cells(
    cells: Candidates, outline_logits: Floats, occlusion_logits: Floats, min_score: float
) -> Candidates:
    """Return one candidate per chain whose peak score reaches `min_score`.

    `cells` are the coarse-level candidates of one class, in pixels of the network's input.
    `outline_logits` is a map at the fine stride; `occlusion_logits` may have any resolution.
    """
    columns, rows = (cells.anchors_px // _COARSE_STRIDE_PX).astype(int).T
    score_map = np.zeros(np.array(outline_logits.shape) // _STRIDE_RATIO, np.float32)
    score_map[rows, columns] = cells.scores
    occluded = compute_occlusion_mask(occlusion_logits, (score_map.shape[1], score_map.shape[0]))
    local_maxima = cv2.dilate(score_map, np.ones((3, 3), np.uint8))
    is_peak = local_maxima[rows, columns] == score_map[rows, columns]
    peak_indices = np.flatnonzero(is_peak & (cells.scores >= min_score))

    visited = np.zeros(score_map.shape, bool)
    kept_indices, boxes_px = [], []
    for peak_index in sorted(peak_indices, key=lambda index: -cells.scores[index]):
        peak_cell = rows[peak_index], columns[peak_index]
        if visited[peak_cell]:
            continue
        is_linked = score_map >= LINK_SCORE_RATIO * cells.scores[peak_index]
        _, components = cv2.connectedComponents(is_linked.view(np.uint8))
        chain = components == components[peak_cell]
        # A chain that overlaps a visited one is only the low-scoring end of that one.
        if not (chain & visited).any():
            ends_px = []
            for end_cell, (x, y) in _extrapolate_ends(chain & ~occluded, occluded):
                # Join any chain that emerges on the far side of the occluder.
                neighbors = components[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3]
                chain |= np.isin(components, neighbors[neighbors > 0])
                ends_px.append((end_cell + 0.5) * _COARSE_STRIDE_PX)
            box_px = _estimate_box(cells.select(chain[rows, columns]), chain, outline_logits)
            corners_px = np.vstack([box_px.reshape(2, 2), *ends_px])
            boxes_px.append([*corners_px.min(0), *corners_px.max(0)])
            kept_indices.append(peak_index)
            if len(kept_indices) == _MAX_CHAIN_COUNT:
                break
        visited |= chain
    peaks = cells.select(np.array(kept_indices, int))
    return peaks._replace(boxes_px=np.reshape(boxes_px, (-1, 4)))


def _extrapolate_ends(visible_chain: Mask, occluded: Mask) -> Iterator[tuple[Floats, list[int]]]:
    """Extend each end of a chain that enters an occluder along the chain's principal axis.

    Yields the estimated end and the last occluded cell on that line, both as x, y in cells.
    """
    if not occluded.any():
        return
    points = np.argwhere(visible_chain)[:, ::-1]
    if len(points) < 3:
        return
    centroid = points.mean(0)
    principal_axis = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    for direction in (principal_axis, -principal_axis):
        projections = (points - centroid) @ direction
        ray = centroid + np.outer(projections.max() + np.arange(1, sum(occluded.shape)), direction)
        ray = ray[((ray > -0.5) & (ray < np.array(occluded.shape[::-1]) - 0.5)).all(1)]
        is_occluded = occluded[tuple(ray.round().astype(int).T[::-1])]
        if is_occluded[:_MAX_OCCLUDER_GAP_CELLS].any():
            entry_index = is_occluded.argmax()
            exit_index = entry_index + np.append(is_occluded[entry_index:], False).argmin() - 1
            end_index = min(exit_index, round(_MAX_EXTENSION_RATIO * (np.ptp(projections) + 1)))
            yield ray[end_index], ray[exit_index].round().astype(int).tolist()


def _estimate_box(cells: Candidates, chain: Mask, outline_logits: Floats) -> Floats:
    """Return the mean of the regressed box and the outline's extent, whose errors differ."""
    outward_px = np.tile(cells.anchors_px, 2) * _OUTWARD_SIGNS
    side_weights = np.exp((outward_px - outward_px.max(0)) / _SIDE_WEIGHT_DECAY_PX)
    weights = cells.scores[:, None] ** 2 * side_weights
    regressed_box_px = np.average(cells.boxes_px, axis=0, weights=weights)

    outline = chain.repeat(_STRIDE_RATIO, axis=0).repeat(_STRIDE_RATIO, axis=1)
    outline[outline.copy()] = threshold_outline(outline_logits[outline])
    x, y, width, height = cv2.boundingRect(outline.view(np.uint8))
    outline_box_px = _FINE_STRIDE_PX * np.array([x, y, x + width, y + height])

    box_px = regressed_box_px + _OUTLINE_WEIGHT * (outline_box_px - regressed_box_px)
    # At a sharp bend, the many cells behind the apex outweigh the one on it.
    excess_inset_px = np.maximum((outline_box_px - box_px) * _OUTWARD_SIGNS - _MAX_INSET_PX, 0)
    return np.asarray(box_px + excess_inset_px * _OUTWARD_SIGNS)
