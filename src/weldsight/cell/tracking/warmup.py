"""Warm-up of the tracker, so that Numba loads no kernel for the first time during a weld."""

from collections.abc import Iterator

import cv2
import numpy as np

from weldsight.array_types import Image
from weldsight.cell.ipc.messages import Commands
from weldsight.cell.tracking.processor import FrameProcessor
from weldsight.seam.joint_names import JointChoice

_PASSES_PER_FRAME = 3  # The tracker searches the whole frame, then a band, then half of the band.

# Stripes as polylines with gaps between them. A vertex is (along, across), in fractions of the ROI.
_STRIPE_POLYLINES: dict[JointChoice, list[list[tuple[float, float]]]] = {
    "v-groove": [[(0, 0), (0.4, 0), (0.49, 0.1)], [(0.51, 0.1), (0.6, 0), (1, 0)]],
    "u-groove": [[(0, 0), (0.4, 0), (0.43, 0.1), (0.5, 0.12), (0.57, 0.1), (0.6, 0), (1, 0)]],
    "bead": [[(0, 0), (0.4, 0), (0.43, 0.02), (0.5, 0.03), (0.57, 0.02), (0.6, 0), (1, 0)]],
    "lap": [[(0, 0), (0.5, 0)], [(0.5, 0.03), (1, 0.03)]],
    "fillet": [[(0, 0), (0.5, 0.2), (1, 0)]],
    "butt": [[(0, 0), (0.49, 0)], [(0.51, 0), (1, 0)]],
    "auto": [[(0, 0), (1, 0)]],
}


def warm_up_processor(processor: FrameProcessor, sample_frame: Image) -> None:
    """Track each joint type in synthetic frames with the shape and dtype of `sample_frame`."""
    for joint, frame in _render_frames(sample_frame, processor.roi, processor.is_stripe_vertical):
        commands = Commands(is_running=True, joint=joint, weld_id=0)
        tracker_state = b""
        for _ in range(_PASSES_PER_FRAME):
            _, tracker_state = processor(frame, None, commands, tracker_state)


def _render_frames(
    sample_frame: Image, roi: tuple[int, int, int, int], is_vertical: bool
) -> Iterator[tuple[JointChoice, Image]]:
    """Yield each joint with a frame of its speckled stripe, in both height directions."""
    origin_px, size_px = np.array(roi[:2]), np.subtract(roi[2:], roi[:2])
    axes = [1, 0] if is_vertical else [0, 1]
    speckle = np.random.default_rng(0).integers(160, 256, sample_frame.shape, np.uint8)
    for joint, polylines in _STRIPE_POLYLINES.items():
        for sign in (1, -1):  # The image direction of height depends on the rig.
            stripe = np.zeros(sample_frame.shape, np.uint8)
            for polyline in polylines:
                fractions = np.array([(x, 0.5 + sign * y) for x, y in polyline])[:, axes]
                points_px = (origin_px + fractions * size_px).astype(np.int32)
                cv2.polylines(stripe, [points_px], False, (255, 255, 255), 3, cv2.LINE_AA)
            frame = cv2.multiply(stripe, speckle, scale=1 / 255)
            yield joint, frame.astype(sample_frame.dtype)

    # The last frame is a plain plate. Add a closed butt joint in ambient light, then a twin stripe.
    ambient = 60 + speckle // 32
    line_px = origin_px + np.array([(0.45, 0), (0.55, 1)])[:, axes] * size_px
    cv2.polylines(ambient, [line_px.astype(np.int32)], False, (45, 45, 45), 2, cv2.LINE_AA)
    yield "butt", np.maximum(frame, ambient).astype(sample_frame.dtype)
    twin = np.roll(frame, size_px[axes[1]] // 30, axis=int(is_vertical))
    yield "butt", np.maximum(frame, twin).astype(sample_frame.dtype)
