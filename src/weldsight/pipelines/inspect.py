"""The processing of `weldsight inspect`: stereo pairs and laser frames from disk to measurements.

A frame that fails stops the inspection, since a verdict on the rest would pass for the whole weld.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from weldsight.array_types import Floats
from weldsight.concurrency import prefetch
from weldsight.errors import WeldsightError
from weldsight.io.frames import Frame, require_sources
from weldsight.io.images import read_occlusion_mask
from weldsight.io.pose_matching.matcher import PoseMatchOptions
from weldsight.io.pose_matching.posed_frames import attach_poses, read_posed_frames
from weldsight.io.poses.reader import PoseTable
from weldsight.io.stereo_pairs import StereoPairReader, find_stereo_pairs
from weldsight.pipelines.runner import ProgressCallback, get_frame_count, prefix_errors
from weldsight.runtime.devices import Device
from weldsight.sensor.rig import Rig

if TYPE_CHECKING:  # The gauge and the inspector are slow to import, and a run may need only one.
    from weldsight.inspection.laser.gauge import BeadGauge
    from weldsight.inspection.laser.result import BeadScan
    from weldsight.inspection.stereo.inspector import Inspector
    from weldsight.inspection.stereo.pair_result import StereoPairResult
    from weldsight.inspection.stereo.sequence_result import SequenceResult


@dataclass(frozen=True, kw_only=True)
class StereoInputs:
    """The stereo pairs of a weld, and the settings of their inspector."""

    left: Sequence[Path]
    right: Sequence[Path] | None  # None: each frame of `left` holds both views, side by side.
    rig: Rig
    poses: PoseTable | None
    torch_mask_path: Path | None
    min_score: float | None
    model: str


@dataclass(frozen=True, kw_only=True)
class LaserInputs:
    """The laser frames of a weld, and the settings of their gauge."""

    frames: Sequence[Path]
    rig: Rig
    poses: PoseTable | None
    step_mm: float | None  # Travel between frames, if there are no poses.
    laser_tilt_deg: float
    roi: Sequence[int] | None
    model: str


def measure_weld(
    stereo: StereoInputs | None,
    laser: LaserInputs | None,
    match_options: PoseMatchOptions,
    device: Device,
    show_progress: ProgressCallback,
) -> tuple[SequenceResult | None, BeadScan | None]:
    """Return the stereo and laser measurements that `judge` takes; None for an absent input."""
    if stereo:  # Opened first, so that an error in these inputs does not wait for the laser scan.
        from weldsight.inspection.stereo.inspector import Inspector

        pairs = find_stereo_pairs(stereo.left, stereo.right)
        torch_mask = read_occlusion_mask(stereo.torch_mask_path) if stereo.torch_mask_path else None
        inspector = Inspector(stereo.rig, stereo.min_score, stereo.model, device, torch_mask)
    bead_scan = _measure_bead(laser, match_options, device, show_progress) if laser else None
    if not stereo:
        return None, bead_scan
    results = prefetch(_inspect_pairs(inspector, pairs, stereo.poses, match_options))
    return inspector.survey(show_progress(results, "Pairs", get_frame_count(pairs.left))), bead_scan


def gauge_frames(gauge: BeadGauge, posed_frames: Iterable[tuple[Frame, Floats | None]]) -> None:
    """Add each frame to `gauge`, with its (4, 4) `base_from_tool` pose or None."""
    for frame, base_from_tool in posed_frames:
        with prefix_errors(frame):
            gauge.add(frame.pixels, frame.name, base_from_tool)


def require_end_frames[Item](
    posed_items: Iterable[tuple[Item, Floats | None]], poses: PoseTable | None
) -> Iterator[tuple[Item, Floats | None]]:
    """Pass `posed_items` through, then raise if `poses` extend a whole step beyond either end.

    Frames that were lost at an end leave no gap in the numbering. A log with timestamps is exempt,
    since it need not start or end with the recording.
    """
    used_poses = []
    for item, base_from_tool in posed_items:
        used_poses.append(base_from_tool)
        yield item, base_from_tool
    if poses is None or poses.time_column:
        return
    used_keys = {pose.tobytes() for pose in used_poses if pose is not None}
    used_rows = np.flatnonzero([pose.tobytes() in used_keys for pose in poses.base_from_tool])
    leading_count = used_rows[0]
    trailing_count = len(poses.rows) - 1 - used_rows[-1]
    rows_per_frame = max(np.ptp(used_rows) // max(len(used_poses) - 1, 1), 1)
    if max(leading_count, trailing_count) >= rows_per_frame:
        raise WeldsightError(
            f"{poses.path}: has {leading_count} poses before the first frame and {trailing_count} "
            "after the last, so frames are missing and the weld was not seen there. Restore those "
            "frames, or remove their rows."
        )


def _measure_bead(
    inputs: LaserInputs,
    match_options: PoseMatchOptions,
    device: Device,
    show_progress: ProgressCallback,
) -> BeadScan:
    from weldsight.inspection.laser.gauge import BeadGauge

    sources = require_sources(inputs.frames)
    gauge = BeadGauge(
        inputs.rig,
        laser_tilt_deg=inputs.laser_tilt_deg,
        roi=inputs.roi,
        model=inputs.model,
        device=device,
    )
    posed_frames = read_posed_frames(sources, inputs.poses, match_options)
    posed_frames = require_end_frames(posed_frames, inputs.poses)
    gauge_frames(gauge, show_progress(posed_frames, "Laser frames", get_frame_count(sources)))
    return gauge.result(inputs.step_mm)


def _inspect_pairs(
    inspector: Inspector,
    pairs: StereoPairReader,
    poses: PoseTable | None,
    match_options: PoseMatchOptions,
) -> Iterator[StereoPairResult]:
    posed_pairs = attach_poses(pairs, pairs.left, poses, match_options)
    for (left, right), base_from_tool in require_end_frames(posed_pairs, poses):
        with prefix_errors(left):
            yield inspector(left.pixels, right.pixels, base_from_tool, left.name)
