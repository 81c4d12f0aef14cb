"""Laser scans along a finished weld: frames or profiles, poses, and true dimensions."""

import cmath
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator

from weldsight.array_types import ComplexPoints, Floats, Image
from weldsight.concurrency import prefetch
from weldsight.errors import WeldsightError
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.geometry.transforms import rotvec_to_transform
from weldsight.io.csv_writer import open_frame_csv
from weldsight.io.images import write_image
from weldsight.io.output.staging import stage_run
from weldsight.sensor.rig import Rig
from weldsight.simulation.joints import Joint
from weldsight.simulation.laser import Look
from weldsight.simulation.sensor import Sensor
from weldsight.simulation.sightings import TRACKING_SENSOR, sample_tracking_look, sight
from weldsight.simulation.stereo.bead_profiles import (
    SIZE_NAMES,
    ParametricWeld,
    sample_weld,
)

POSE_FORMAT = "kuka"
_MAX_FRAME_COUNT = 20_000


@dataclass(frozen=True)
class _PolylineJoint(Joint):
    """An adapter that lets `sight` render an arbitrary cross-section."""

    points_mm: ComplexPoints = field(kw_only=True)

    def compute_height_mm(self, x_mm: Floats) -> Floats:
        return np.interp(x_mm, self.points_mm.real, self.points_mm.imag, left=np.nan, right=np.nan)


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    """A scan of N frames along the base frame's y axis, rendered on demand and reproducibly."""

    weld: ParametricWeld
    sensor: Sensor
    look: Look
    along_mm: Floats  # (N,) position of each frame along the weld
    shifts_mm: ComplexPoints  # (N,) x + iz of the weld's origin in the laser plane
    roll_deg: float  # Of the weld about its axis.
    seed: int

    @property
    def rig(self) -> Rig:
        """The sensor's exact calibration."""
        return self.sensor.rig()

    @property
    def frame_names(self) -> list[str]:
        """The file name of each frame."""
        return [f"{index:05}.png" for index in range(len(self.along_mm))]

    @property
    def base_from_tool(self) -> Floats:
        """The (N, 4, 4) pose of each frame."""
        rotation_vector = np.array([0, math.radians(-self.roll_deg), 0])
        translations_mm = np.c_[self.shifts_mm.real, -self.along_mm, self.shifts_mm.imag]
        tool_from_base = [
            rotvec_to_transform(rotation_vector, translation_mm)
            for translation_mm in translations_mm
        ]
        return np.linalg.inv(tool_from_base)

    def compute_truth_mm(self) -> dict[str, Floats]:
        """Return the (N,) true values of each size; NaN if not applicable, or outside the weld."""
        rows = [self.weld.compute_section(along_mm).sizes_mm for along_mm in self.along_mm]
        return {name: np.array([row[name] for row in rows]) for name in SIZE_NAMES}

    def render_frames(self, arc: bool = False) -> Iterator[Image]:
        """Yield each camera frame. `arc` adds haze and flying spatter."""
        rng = np.random.default_rng(self.seed)
        for surface in self._iter_lit_surfaces():
            yield sight(rng, surface, self.sensor, arc=arc, look=self.look).frame

    def sample_profiles(self, noise_mm: float = 0.015) -> Iterator[Floats]:
        """Yield each frame's noisy (M, 2) x and z, which is much faster than rendering it."""
        rng, width = np.random.default_rng(self.seed), self.sensor.size_px[0]
        x_mm = (np.arange(width) - width / 2) * self.sensor.mm_per_px
        for surface in self._iter_lit_surfaces():
            z_mm = surface.compute_height_mm(x_mm) + rng.normal(0, noise_mm, width)
            yield np.c_[x_mm, z_mm][np.isfinite(z_mm)]

    def _iter_lit_surfaces(self) -> Iterator[_PolylineJoint]:
        """Yield each frame's cross-section, without the points that an overhang shadows."""
        rotation = cmath.rect(1, math.radians(self.roll_deg))
        for along_mm, shift_mm in zip(self.along_mm, self.shifts_mm, strict=True):
            points_mm = self.weld.compute_section(along_mm).points_mm * rotation + shift_mm
            left_x_mm, right_x_mm = np.split(points_mm.real, [len(points_mm) // 2])
            is_left_lit = left_x_mm >= np.maximum.accumulate(left_x_mm)
            is_right_lit = right_x_mm <= np.minimum.accumulate(right_x_mm[::-1])[::-1]
            yield _PolylineJoint("butt", points_mm=points_mm[np.r_[is_left_lit, is_right_lit]])


def simulate_scan(
    rng: Generator,
    weld: ParametricWeld | None = None,
    *,
    step_mm: float = 0.5,
    run_on_mm: float = 0.0,
    sensor: Sensor = TRACKING_SENSOR,
) -> SimulatedScan:
    """Return a scan of `weld`, or of a random weld if None, with one frame every `step_mm`.

    The scan also covers `run_on_mm` of unwelded joint at each end.
    """
    weld = weld or sample_weld(rng)
    if not step_mm > 0:
        raise WeldsightError(f"step_mm must be > 0, got {step_mm}.")
    span_mm = weld.length_mm + 2 * run_on_mm
    if not 0 <= span_mm / step_mm < _MAX_FRAME_COUNT:
        raise WeldsightError(
            f"a scan must have 1 to {_MAX_FRAME_COUNT} frames, got a length of {span_mm:g} mm "
            f"with a step of {step_mm:g} mm. Change the length or the step."
        )
    along_mm = step_mm * np.arange(int(span_mm / step_mm + 1e-9) + 1) - run_on_mm
    mean_x_mm, mean_z_mm = rng.uniform(-4, 4), rng.uniform(-2, 2)
    if weld.joint == "fillet":
        mean_z_mm -= 10
    mean_shift_mm = complex(mean_x_mm, mean_z_mm)
    return SimulatedScan(
        weld,
        sensor,
        look=sample_tracking_look(rng, TRACKING_SENSOR.size_px[1]),
        along_mm=along_mm,
        shifts_mm=mean_shift_mm + np.sin(along_mm / 40) + 0.5j * np.sin(along_mm / 55),
        seed=int(rng.integers(2**63)),
        roll_deg=rng.normal(0, 3),
    )


def write_scan_dataset(
    output_directory: Path,
    scan: SimulatedScan,
    track_progress: Callable[[Iterable[Image]], Iterable[Image]] = iter,
) -> list[Path]:
    """Write `frames/`, `rig.json`, `poses.csv` and `truth.csv`, and return their paths.

    The poses are in `POSE_FORMAT`. `track_progress` wraps the iteration over the frames.
    """
    with stage_run(output_directory, "simulate") as staging:
        names = ("frames", "rig.json", "poses.csv", "truth.csv")
        paths = [staging.reserve_permanent(name) for name in names]
        frame_directory, rig_path, pose_path, truth_path = paths

        frames = track_progress(prefetch(scan.render_frames()))
        for name, frame in zip(scan.frame_names, frames, strict=True):
            write_image(frame_directory / name, frame)
        scan.rig.save(rig_path)

        convention = POSE_CONVENTIONS[POSE_FORMAT]
        pose_rows = convention.to_rows(scan.base_from_tool)
        _write_frame_rows(pose_path, convention.column_names, scan.frame_names, pose_rows)
        truth_columns = [f"{name}_mm" for name in ("along", *SIZE_NAMES)]
        truth_rows = np.column_stack([scan.along_mm, *scan.compute_truth_mm().values()])
        _write_frame_rows(truth_path, truth_columns, scan.frame_names, truth_rows)
    return staging.get_final_paths(paths)


def _write_frame_rows(
    path: Path, columns: Sequence[str], frame_names: list[str], rows: Floats
) -> None:
    """Write one CSV row per frame, with empty cells for NaN."""
    with open_frame_csv(path, columns) as writer:
        for name, row in zip(frame_names, rows, strict=True):
            writer.write_row(name, *("" if math.isnan(value) else f"{value:z.5f}" for value in row))
