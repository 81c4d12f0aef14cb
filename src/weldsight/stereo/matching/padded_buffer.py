"""Images as flat, padded buffers, in which a pixel's neighbor is at a constant index offset."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.stereo.matching.simd import LANE_COUNT

MAX_KERNEL_RADIUS_PX = 16
# A row's right padding adjoins the next row's left padding, so each is half the radius.
HORIZONTAL_PADDING_PX = MAX_KERNEL_RADIUS_PX // 2
VERTICAL_PADDING_PX = MAX_KERNEL_RADIUS_PX + 2

type Buffer = NDArray[Any]  # (..., length), contiguous; usually one value per padded pixel


@dataclass(frozen=True)
class PaddedLayout:
    """The memory layout of the buffers for one image size, and the threads that process them."""

    height: int
    width: int
    executor: Executor | None = None  # a second thread; None runs everything in the caller's

    @cached_property
    def stride(self) -> int:
        """The index offset between two rows."""
        return self.width + 2 * HORIZONTAL_PADDING_PX

    @cached_property
    def start(self) -> int:
        """The index of the first pixel."""
        return VERTICAL_PADDING_PX * self.stride + HORIZONTAL_PADDING_PX

    @cached_property
    def stop(self) -> int:
        """An index past the last pixel, at a multiple of LANE_COUNT from `start`."""
        return self.start + -(-self.height * self.stride // LANE_COUNT) * LANE_COUNT

    def allocate_zeros(self, dtype: type, *leading_shape: int) -> Buffer:
        """Return a zero-filled buffer of shape (*leading_shape, length)."""
        length = (self.height + 2 * VERTICAL_PADDING_PX) * self.stride
        return np.zeros((*leading_shape, length), dtype)

    def pad_image(self, image: NDArray[Any], fill_value: float | None = None) -> Buffer:
        """Copy an (H, W) image to a buffer. With `fill_value` None, its border is replicated."""
        border = cv2.BORDER_REPLICATE if fill_value is None else cv2.BORDER_CONSTANT
        padding = (VERTICAL_PADDING_PX,) * 2 + (HORIZONTAL_PADDING_PX,) * 2
        return cv2.copyMakeBorder(image, *padding, border, value=[fill_value or 0]).ravel()

    def unpad_buffer(self, buffer: Buffer) -> NDArray[Any]:
        """Return a (..., H, W) view of `buffer` without its padding."""
        rows = buffer.reshape(*buffer.shape[:-1], -1, self.stride)
        return rows[
            ...,
            VERTICAL_PADDING_PX:-VERTICAL_PADDING_PX,
            HORIZONTAL_PADDING_PX:-HORIZONTAL_PADDING_PX,
        ]

    def flatten_offsets(self, offsets_px: NDArray[np.int64]) -> NDArray[np.int64]:
        """Convert (..., 2) offsets in x and y to (...,) index offsets."""
        return offsets_px[..., 0] + offsets_px[..., 1] * self.stride

    def run_task_pair[Result](self, task: Callable[[int], Result]) -> tuple[Result, Result]:
        """Return `task(0)` and `task(1)`, which run concurrently if there is an executor."""
        if self.executor is None:
            return task(0), task(1)
        future = self.executor.submit(task, 1)
        return task(0), future.result()

    def run_kernel(self, kernel: Callable[..., None], *arguments: object) -> None:
        """Call `kernel(start, stop, *arguments)` for each half of the image."""
        half_length = (self.stop - self.start) // (2 * LANE_COUNT) * LANE_COUNT
        bounds = self.start, self.start + half_length, self.stop
        self.run_task_pair(lambda half: kernel(bounds[half], bounds[half + 1], *arguments))


def build_ring_offsets(radius_px: int) -> list[tuple[int, int]]:
    """Return the (x, y) offsets of four axial and four diagonal neighbors at about `radius_px`."""
    diagonal_px = round(radius_px * 0.71)
    axial = [(radius_px, 0), (-radius_px, 0), (0, radius_px), (0, -radius_px)]
    diagonal = [(x, y) for x in (-diagonal_px, diagonal_px) for y in (-diagonal_px, diagonal_px)]
    return axial + diagonal
