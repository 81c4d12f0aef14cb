"""Compare a live tracker with an offline one on real sequences and on repeated real frames."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weldsight import Rig, SeamTracker
from weldsight.io.frames import read_frames, require_sources
from weldsight.io.poses.reader import read_poses

REPEAT_COUNT = 6
SAME_POINT_PX = 2.0  # Two points within this distance agree.
JOINT_BY_PREFIX = {
    "butt": "butt",
    "lap": "lap",
    "v-": "v-groove",
    "valley": "v-groove",
    "corner": "outside-corner",
}


@dataclass
class FrameSequence:
    """Frames to track, with a rig and (N, 4, 4) robot poses if it has them."""

    name: str
    joint: str
    frames: list[np.ndarray]
    rig: Rig | None = None
    poses: np.ndarray | None = None


def load_frames(path: Path) -> list[np.ndarray]:
    """Return the frames of an image, a video or a directory."""
    return [frame.pixels for source in require_sources([path]) for frame in read_frames(source)]


def load_scans(data_directory: Path, abb_rig: Path | None) -> Iterator[FrameSequence]:
    """Yield each recorded sequence in pixels, with its rig, and with its rig and poses."""
    for directory, joint in (
        ("robot-rig/scan", "butt"),
        ("robot-scans/curved-butt/frames", "butt"),
        ("robot-scans/plate-end/frames", "butt"),
        ("robot-scans/dim-fillet/frames", "fillet"),
        ("stripe/cylinder-beads/frames", "bead"),
        ("stripe/unlabelled/fillet-vertical.avi", "fillet"),
    ):
        path = data_directory / directory
        name = directory.removesuffix("/frames").split("/")[-1]
        frames = load_frames(path)
        rig_path = abb_rig if name == "scan" else path.parent / "rig.json"
        poses_path = path.parent / ("scan-poses.txt" if name == "scan" else "poses.txt")
        yield FrameSequence(name, joint, frames)
        if rig_path and rig_path.exists():
            rig = Rig.load(rig_path)
            yield FrameSequence(f"{name}, rig", joint, frames, rig)
            if poses_path.exists():
                poses = read_poses(poses_path, "yaskawa").base_from_tool
                yield FrameSequence(f"{name}, poses", joint, frames, rig, poses)


def load_repeated_frames(data_directory: Path) -> Iterator[FrameSequence]:
    """Yield each single frame as a sequence of `REPEAT_COUNT` copies."""
    for path in sorted(data_directory.glob("stripe/*/*.[pj][np]g")):
        joints = (joint for key, joint in JOINT_BY_PREFIX.items() if path.name.startswith(key))
        yield FrameSequence(path.name, next(joints, "fillet"), load_frames(path) * REPEAT_COUNT)


def track_sequence(
    sequence: FrameSequence, joint: str, live: bool, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 2) tracked points, NaN where there is none, and (N,) times in ms."""
    tracker = SeamTracker(joint, sequence.rig, threads=1, live=live)
    poses = [None] * len(sequence.frames) if sequence.poses is None else sequence.poses
    points_px, times_ms = [], []
    for frame, pose in zip(sequence.frames[::step], poses[::step], strict=True):
        start_s = time.perf_counter()
        seam = tracker(frame, pose)
        times_ms.append(1e3 * (time.perf_counter() - start_s))
        points_px.append(seam.point_px if seam.status == "tracking" else (np.nan, np.nan))
    return np.array(points_px), np.array(times_ms)


def compare_modes(name: str, sequences: list[FrameSequence], options: argparse.Namespace) -> None:
    """Track `sequences` offline and live, and print one table row."""
    offline, live = [], []
    for sequence in sequences:
        joint = "auto" if options.auto else sequence.joint
        step = -1 if options.reverse else 1
        offline.append(track_sequence(sequence, joint, live=False, step=step))
        live.append(track_sequence(sequence, joint, live=True, step=step))
        distances_px = np.linalg.norm(offline[-1][0] - live[-1][0], axis=1)
        differs = np.isfinite(offline[-1][0][:, 0]) & ~(distances_px <= SAME_POINT_PX)
        if options.verbose and differs.any():
            print(sequence.name, "differs in frames", np.flatnonzero(differs))
    (offline_px, offline_ms), (live_px, live_ms) = (
        map(np.concatenate, zip(*runs, strict=True)) for runs in (offline, live)
    )
    distances_px = np.linalg.norm(offline_px - live_px, axis=1)
    is_tracked = np.isfinite(offline_px[:, 0])
    cells = (
        len(offline_px),
        np.count_nonzero(is_tracked),
        np.count_nonzero(np.isfinite(live_px[:, 0])),
        np.count_nonzero(distances_px <= SAME_POINT_PX),
        f"{np.nanmax(distances_px, initial=0):.1f}",
        *(f"{np.median(ms[is_tracked]):.1f}" for ms in (offline_ms, live_ms) if is_tracked.any()),
    )
    print(f"| {name}", *cells, sep=" | ", end=" |\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--abb-rig", type=Path, help="the rig calibrated from robot-rig/")
    parser.add_argument("--auto", action="store_true", help="do not name the joint")
    parser.add_argument("--reverse", action="store_true", help="play each sequence backward")
    parser.add_argument("--verbose", action="store_true", help="list the frames that differ")
    options = parser.parse_args()
    print("| real frames | count | offline | live | live, at the same point", end=" ")
    print("| largest distance, px | offline, ms | live, ms |", "| --- " * 8 + "|", sep="\n")
    for sequence in load_scans(options.data, options.abb_rig):
        compare_modes(sequence.name, [sequence], options)
    compare_modes("repeated frames", list(load_repeated_frames(options.data)), options)


if __name__ == "__main__":
    main()
