"""Registration of a frame sequence, to fill each frame's occlusion from nearby frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.defects.masks import Window
from weldsight.defects.occlusion.compositing import SourceFrame, dilate_occlusion, fill_occlusion
from weldsight.defects.optical_flow import FlowImage, estimate_homography

_SOURCE_OFFSETS = (1, 2, 4, 8, 16, 32)  # In frames, both backward and forward.
_MAX_BUFFERED_PIXELS = 150_000_000  # Memory limit, which shortens the buffer for large frames.
_MAX_UNMATCHED_FRAMES = 3  # Consecutive frames that a segment can bridge; empirical.

# Returns the filled image, and the mask of the occluded pixels that were filled.
FillTask = Callable[[], tuple[Image, Mask]]


@dataclass(eq=False)
class _BufferedFrame[Payload]:
    """A frame whose registration is deferred until some buffered frame has an occlusion."""

    index: int
    rgb: Image
    occluded: Mask
    payload: Payload
    segment_id: int | None = None  # The frames of a segment are registered to each other.
    frame_from_segment: Floats = field(default_factory=lambda: np.eye(3))

    @cached_property
    def invalid_mask(self) -> Mask:
        return dilate_occlusion(self.occluded)

    @cached_property
    def flow_image(self) -> FlowImage:
        return FlowImage.from_image(self.rgb, self.occluded)


def iter_fill_tasks[Payload](
    frames: Iterable[tuple[Image, Mask, Payload]],
) -> Iterator[tuple[FillTask, Payload]]:
    """Yield a `FillTask` for each frame, in order. A task may run on any thread.

    Each item of `frames` is an 8-bit RGB image, its occlusion mask, and a payload that is yielded
    with the task.
    """
    buffer: deque[_BufferedFrame[Payload]] = deque()
    target_position = 0  # Position in `buffer` of the next frame to yield.
    for index, (rgb, occluded, payload) in enumerate(frames):
        buffer.append(_BufferedFrame(index, rgb, occluded, payload))
        radius = min(_SOURCE_OFFSETS[-1], max(1, _MAX_BUFFERED_PIXELS // (2 * occluded.size)))
        while len(buffer) - target_position > radius:
            yield _create_fill_task(buffer, target_position)
            target_position += 1
            while target_position > radius:
                buffer.popleft()
                target_position -= 1
    for position in range(target_position, len(buffer)):
        yield _create_fill_task(buffer, position)


def _register_frames[Payload](frames: Sequence[_BufferedFrame[Payload]]) -> None:
    """Add each unregistered frame to the segment of a recent frame, or start a new segment."""
    for position, frame in enumerate(frames):
        if frame.segment_id is not None:
            continue
        frame.segment_id = frame.index
        recent_frames = frames[max(0, position - _MAX_UNMATCHED_FRAMES - 1) : position]
        # Try older segments first: a frame that started a new one may be just an arc flash.
        for earlier in sorted(recent_frames, key=lambda other: (other.segment_id, -other.index)):
            frame_from_earlier = estimate_homography(earlier.flow_image, frame.flow_image)
            if frame_from_earlier is not None:
                frame.segment_id = earlier.segment_id
                frame.frame_from_segment = frame_from_earlier @ earlier.frame_from_segment
                break


def _create_fill_task[Payload](
    buffer: deque[_BufferedFrame[Payload]], target_position: int
) -> tuple[FillTask, Payload]:
    target = buffer[target_position]
    if not target.occluded.any():
        return lambda: (target.rgb, target.occluded), target.payload
    _register_frames(list(buffer))
    positions = (target_position + sign * offset for offset in _SOURCE_OFFSETS for sign in (-1, 1))
    neighbors = (buffer[position] for position in positions if 0 <= position < len(buffer))
    sources = [
        _create_source(neighbor, target)
        for neighbor in neighbors
        if neighbor.segment_id == target.segment_id
    ]
    return partial(fill_occlusion, target.rgb, target.occluded, sources), target.payload


def _create_source[Payload](
    source: _BufferedFrame[Payload], target: _BufferedFrame[Payload]
) -> SourceFrame:
    source_from_target = source.frame_from_segment @ np.linalg.inv(target.frame_from_segment)

    def warp_image(image: Image, window: Window, interpolation: int, border_mode: int) -> Image:
        y, x = window
        target_from_window = [[x.step, 0, x.start], [0, y.step, y.start], [0, 0, 1]]
        return cv2.warpPerspective(
            image,
            source_from_target @ target_from_window,
            target.occluded[window].shape[::-1],
            flags=interpolation | cv2.WARP_INVERSE_MAP,
            borderMode=border_mode,
        )

    return SourceFrame(source.rgb, source.invalid_mask, warp_image)
