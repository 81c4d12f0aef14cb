"""Non-maximum suppression and box voting, which merge the candidates of one class."""

import cv2
import numpy as np

from weldsight.defects.candidates import Candidates
from weldsight.defects.crack_linking import LINK_SCORE_RATIO
from weldsight.geometry.boxes import (
    compute_box_areas,
    compute_box_sizes,
    compute_intersection_areas,
    compute_iou,
)

MAX_DETECTIONS = 1000  # Per class and image; empirical.
_MAX_NMS_CANDIDATES = 10 * MAX_DETECTIONS
_VOTE_GROUP_SIZE = 32  # Boxes. It affects only the speed.

# Empirical IoU thresholds. A small defect's boxes agree less well across scales than within one.
_SINGLE_SCALE_NMS_IOU = 0.5
_SINGLE_SCALE_VOTE_IOU = 0.6
_MULTI_SCALE_NMS_IOU = 0.4
_MULTI_SCALE_VOTE_IOU = 0.4

_MIN_FRAGMENT_OVERLAP = 0.6  # Fraction of a fragment's area inside the larger box; empirical.


def vote_boxes(candidates: Candidates, *, is_single_scale: bool) -> Candidates:
    """Apply non-maximum suppression, then move each kept box to the mean of its supporters.

    A supporter overlaps the kept box and has a comparable score; its weight is its score squared.
    """
    if is_single_scale:
        nms_iou, vote_iou = _SINGLE_SCALE_NMS_IOU, _SINGLE_SCALE_VOTE_IOU
    else:
        nms_iou, vote_iou = _MULTI_SCALE_NMS_IOU, _MULTI_SCALE_VOTE_IOU
    kept = _suppress_non_maxima(candidates, nms_iou)
    voted_boxes_px = np.empty_like(kept.boxes_px)
    # Each group of boxes is compared only with the candidates in its own rows.
    order = np.argsort(kept.boxes_px[:, 1])
    for start in range(0, len(order), _VOTE_GROUP_SIZE):
        indices = order[start : start + _VOTE_GROUP_SIZE]
        boxes_px = kept.boxes_px[indices]
        voters = candidates.select(
            (candidates.boxes_px[:, 3] > boxes_px[:, 1].min())
            & (candidates.boxes_px[:, 1] < boxes_px[:, 3].max())
        )
        is_supporter = compute_iou(boxes_px, voters.boxes_px) > vote_iou
        is_supporter &= voters.scores >= LINK_SCORE_RATIO * kept.scores[indices, None]
        weights = is_supporter * voters.scores**2
        voted_boxes_px[indices] = weights @ voters.boxes_px / weights.sum(1, keepdims=True)
    return _suppress_non_maxima(kept._replace(boxes_px=voted_boxes_px), nms_iou)


def merge_fragments(detections: Candidates) -> Candidates:
    """Remove each box that lies inside a larger one with a comparable score.

    The larger box takes the highest score of its fragments, if that exceeds its own.
    """
    areas_px2 = compute_box_areas(detections.boxes_px)
    intersections_px2 = compute_intersection_areas(detections.boxes_px, detections.boxes_px)
    scores = detections.scores[:, None]
    # Element [i, j] is true if box i is a fragment of box j.
    is_fragment = (
        (intersections_px2 > _MIN_FRAGMENT_OVERLAP * areas_px2[:, None])
        & (areas_px2[:, None] < areas_px2)
        & (LINK_SCORE_RATIO * scores <= scores.T)
    )
    fragment_scores = (is_fragment * scores).max(0, initial=0)
    rescored = detections._replace(scores=np.maximum(detections.scores, fragment_scores))
    return rescored.select(~is_fragment.any(1))


def _suppress_non_maxima(candidates: Candidates, iou_threshold: float) -> Candidates:
    boxes_xywh = np.hstack([candidates.boxes_px[:, :2], compute_box_sizes(candidates.boxes_px)])
    kept_indices = cv2.dnn.NMSBoxes(
        boxes_xywh.tolist(),
        candidates.scores.tolist(),
        score_threshold=0,
        nms_threshold=iou_threshold,
        top_k=_MAX_NMS_CANDIDATES,
    )
    return candidates.select(np.array(kept_indices[:MAX_DETECTIONS], int))
