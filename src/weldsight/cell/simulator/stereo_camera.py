"""A simulated side-by-side stereo camera that moves back and forth over one sample weld."""

import time
from collections.abc import Callable, Iterator
from itertools import cycle

import cv2
import numpy as np

from weldsight.array_types import Image
from weldsight.cell.context import CellContext
from weldsight.cell.simulator.frame_clock import generate_ticks
from weldsight.cell.simulator.rigs import build_inspection_rig
from weldsight.cell.sources.base import CapturedFrame
from weldsight.simulation.stereo.scenes import Flaw, make_weld, pass_along

_FLAWS = (
    Flaw("pore", diameter_mm=1.1, along_mm=-24, side=0.2),
    Flaw("crack", length_mm=9, angle_deg=10, along_mm=18, side=0),
)
_WELD_LENGTH_MM = 140
_WELD_SEED = 0  # Gives a weld on which the detector finds exactly those flaws.
_VIEW_COUNT = 11
_DEFAULT_FRAMES_PER_S = 1.0


def capture_frames(
    context: CellContext,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[CapturedFrame]:
    """Yield side-by-side stereo frames in real time."""
    assert context.settings.inspection
    cv2.setNumThreads(1)
    frames_per_s = context.settings.inspection.camera.frames_per_s or _DEFAULT_FRAMES_PER_S
    pairs = generate_sample_pairs(context.settings.simulator.seed)
    for pixels, tick in zip(pairs, generate_ticks(frames_per_s, clock, sleep), strict=True):
        yield CapturedFrame(pixels, tick.timestamp_s, tick.missed_count)


def generate_sample_pairs(seed: int = 0) -> Iterator[Image]:
    """Yield side-by-side pairs endlessly. Each view is rendered once, and gets new noise."""
    rng = np.random.default_rng(seed)
    for pair in cycle(_render_round_trip()):
        yield cv2.add(pair, rng.integers(2, size=pair.shape, dtype=np.uint8))


def _render_round_trip() -> Iterator[Image]:
    """Yield the pairs of a pass along the weld, and then the inner ones in reverse order."""
    rng = np.random.default_rng([_WELD_SEED, 72])
    weld = make_weld(rng, _WELD_LENGTH_MM, "steel", flaws=_FLAWS)
    # `pass_along` requires a hand-eye transform.
    rig = build_inspection_rig().with_parts(tool_from_camera=np.eye(4).tolist())
    pairs = []
    for scene in pass_along(rng, weld, rig, _VIEW_COUNT):
        pairs.append(np.hstack([scene.left, scene.right]))
        yield pairs[-1]
    yield from pairs[-2:0:-1]
