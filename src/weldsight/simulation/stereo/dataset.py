"""Export of simulated stereo sequences, in the layout that `weldsight inspect` reads."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats
from weldsight.concurrency import map_parallel, prefetch
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.geometry.transforms import transform_points
from weldsight.io.csv_writer import open_frame_csv
from weldsight.io.images import write_image
from weldsight.io.output.staging import stage_run
from weldsight.sensor.rig import Rig
from weldsight.simulation.stereo.flaws import ProjectedFlaw, sample_flaws
from weldsight.simulation.stereo.rig import compute_field_width_mm
from weldsight.simulation.stereo.scenes import StereoScene, make_weld_for_rig, pass_along

_POSE_CONVENTION = POSE_CONVENTIONS["kuka"]
_OUTPUT_NAMES = ("left", "right", "rig.json", "poses.csv", "truth.csv")
_TRUTH_COLUMNS = (
    *("flaw", "label", "length_mm", "diameter_mm", "depth_mm", "x_mm", "y_mm", "z_mm"),
    *("base_x_mm", "base_y_mm", "base_z_mm", "x0_px", "y0_px", "x1_px", "y1_px", "hidden_share"),
)
_FRAMES_PER_FIELD_WIDTH = 5
_MAX_TRAVEL_MM = 600.0
_MAX_PIPE_TRAVEL_RAD = 6  # Just under one revolution.
_TRAVEL_PER_EXTRA_FLAW_MM = 40


def write_stereo_dataset(
    output_directory: Path,
    indices: Iterable[int],
    rig: Rig,
    seed: int,
    *,
    single_weld: bool,
    frame_count: int = 1,
    pipe_radius_mm: float | None = None,
    fillet: bool = False,
    glare: bool = False,
    torch: bool = False,
) -> list[Path]:
    """Write `frame_count` stereo pairs of one weld per index, and return the paths written.

    A weld depends only on `seed` and its index. Each gets a numbered subdirectory, except with
    `single_weld`, which writes directly into `output_directory`.
    """
    max_travel_mm = _MAX_TRAVEL_MM
    if pipe_radius_mm:
        max_travel_mm = min(max_travel_mm, _MAX_PIPE_TRAVEL_RAD * pipe_radius_mm)

    def write_weld(index: int) -> list[Path]:
        rng = np.random.default_rng([seed, index, 7])
        travel_mm = (frame_count - 1) * compute_field_width_mm(rig) / _FRAMES_PER_FIELD_WIDTH
        travel_mm = min(travel_mm, max_travel_mm)
        flaws = sample_flaws(rng, int(rng.integers(1, 4) + travel_mm / _TRAVEL_PER_EXTRA_FLAW_MM))
        weld = make_weld_for_rig(
            rng, rig, flaws, pipe_radius_mm=pipe_radius_mm, fillet=fillet, travel_mm=travel_mm
        )
        scenes = pass_along(rng, weld, rig, frame_count, glare=glare, torch=torch)
        if single_weld:
            paths = [staging.reserve_permanent(name) for name in _OUTPUT_NAMES]
        else:
            paths = [staging.reserve_permanent(f"{index:05d}")]
        _write_sequence(staging.path if single_weld else paths[0], rig, prefetch(scenes))
        return paths

    with stage_run(output_directory, "simulate") as staging:
        if frame_count == 1:
            path_lists = map_parallel(write_weld, indices, buffer_per_worker=1)
        else:  # Long welds need too much memory to be rendered in parallel.
            path_lists = map(write_weld, indices)
        return staging.get_final_paths(path for paths in path_lists for path in paths)


def _write_sequence(directory: Path, rig: Rig, scenes: Iterable[StereoScene]) -> None:
    """Write the scenes of `pass_along`, with poses in KUKA's convention."""
    left_directory, right_directory, rig_path, pose_path, truth_path = (
        directory / name for name in _OUTPUT_NAMES
    )
    with (
        open_frame_csv(pose_path, _POSE_CONVENTION.column_names) as pose_writer,
        open_frame_csv(truth_path, _TRUTH_COLUMNS) as truth_writer,
    ):
        for frame_index, scene in enumerate(scenes):
            name = f"{frame_index:04d}.png"
            write_image(left_directory / name, scene.left)
            write_image(right_directory / name, scene.right)
            assert scene.base_from_tool is not None
            (pose_row,) = _POSE_CONVENTION.to_rows(scene.base_from_tool[None])
            pose_writer.write_row(name, *pose_row.round(5))
            base_from_camera = rig.compute_base_from_camera(scene.base_from_tool)
            for flaw_id, flaw in enumerate(scene.flaws, start=1):
                cells = _format_truth_cells(flaw, base_from_camera)
                truth_writer.write_row(name, flaw_id, flaw.label, *cells)
        rig.save(rig_path)


def _format_truth_cells(flaw: ProjectedFlaw, base_from_camera: Floats) -> list[str]:
    """Return the numeric cells of `_TRUTH_COLUMNS`. A size that does not apply is empty."""
    values = (
        flaw.length_mm,
        flaw.diameter_mm,
        flaw.depth_mm,
        *flaw.point_mm,
        *transform_points(base_from_camera, flaw.point_mm),
        *flaw.box_px,
        flaw.occluded_fraction,
    )
    return ["" if value is None else f"{value:.3f}" for value in values]
