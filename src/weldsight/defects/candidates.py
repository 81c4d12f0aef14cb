"""Scored candidate boxes, and their decoding from the networks' outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Mask

# A pyramid level yields at most the larger of these two numbers of candidates. Only a score
# threshold near 0 reaches the limit. Both are empirical.
_MAX_CANDIDATES_PER_CELL = 0.2
_MIN_CANDIDATE_LIMIT = 2000


class Candidates(NamedTuple):
    """N scored boxes, before or after non-maximum suppression."""

    boxes_px: Floats  # (N, 4) x0, y0, x1, y1
    scores: Floats  # (N,)
    class_ids: NDArray[np.int64]  # (N,)
    anchors_px: Floats  # (N, 2) x, y of the location that predicted each box

    def select(self, selection: Mask | NDArray[np.int64]) -> Candidates:
        """Return the candidates that a boolean mask or an index array selects."""
        return Candidates._make(column[selection] for column in self)


def concatenate_candidates(groups: Sequence[Candidates]) -> Candidates:
    """Return the candidates of all `groups` in order. `groups` must not be empty."""
    return Candidates(*map(np.concatenate, zip(*groups, strict=True)))


def decode_rows(rows: Floats, min_scores: Floats) -> Candidates:
    """Decode the output of the `paper` detector.

    `rows` is (N, 4 + classes): a box and a probability per class. `min_scores` is (classes,).
    """
    indices, class_ids = np.nonzero(rows[:, 4:] >= np.maximum(min_scores, 1e-9))
    boxes_px = rows[indices, :4]
    centers_px = (boxes_px[:, :2] + boxes_px[:, 2:]) / 2
    return Candidates(boxes_px, rows[indices, 4 + class_ids], class_ids, centers_px)


def decode_level(maps: Floats, stride_px: int, min_scores: Floats) -> Candidates:
    """Decode one pyramid level of the `fast` detector.

    `maps` is (4 + classes, h, w): the arcsinh of each cell's distance to the four box sides, in
    strides, and a logit per class. `min_scores` is (classes,).
    """
    min_odds = np.maximum(min_scores, 1e-9) / np.maximum(1 - min_scores, 1e-9)
    min_logits = np.log(min_odds).astype(np.float32)
    logits = maps[4:].ravel()
    indices = np.flatnonzero(maps[4:] >= min_logits[:, None, None])
    max_count = max(_MIN_CANDIDATE_LIMIT, int(_MAX_CANDIDATES_PER_CELL * maps[0].size))
    if len(indices) > max_count:
        indices = indices[np.argpartition(-logits[indices], max_count)[:max_count]]

    class_ids, rows, columns = np.unravel_index(indices, maps[4:].shape)
    anchors_px = (np.column_stack([columns, rows]) + 0.5) * stride_px
    distances_px = stride_px * np.sinh(maps[:4, rows, columns].T.clip(-6, 6))
    top_left_px = anchors_px - distances_px[:, :2]
    bottom_right_px = np.maximum(anchors_px + distances_px[:, 2:], top_left_px + 1)
    scores = 1 / (1 + np.exp(-logits[indices]))
    return Candidates(np.hstack([top_left_px, bottom_right_px]), scores, class_ids, anchors_px)
