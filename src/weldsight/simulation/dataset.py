"""Export of simulated stripe frames as a training dataset."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats, Size
from weldsight.concurrency import map_parallel
from weldsight.io.csv_writer import open_frame_csv
from weldsight.io.images import write_image
from weldsight.io.output.staging import stage_run
from weldsight.simulation.scenes import simulate

# Larger frames are rendered one at a time, because each needs many float32 layers in memory.
_MAX_PARALLEL_FRAME_PIXELS = 2**23


def write_stripe_dataset(
    output_directory: Path, indices: Iterable[int], size: Size, seed: int
) -> list[Path]:
    """Write `images/`, `masks/` and `truth.csv`, and return their paths.

    There is one frame per index, which depends only on `seed` and that index.
    """
    with stage_run(output_directory, "simulate") as staging:
        paths = [staging.reserve_permanent(name) for name in ("images", "masks", "truth.csv")]
        _write_frames(paths, indices, size, seed)
    return staging.get_final_paths(paths)


def _write_frames(paths: list[Path], indices: Iterable[int], size: Size, seed: int) -> None:
    image_directory, mask_directory, truth_path = paths

    def write_frame(index: int) -> tuple[str, Floats]:
        scene = simulate(np.random.default_rng([seed, index, 3]), size)
        name = f"{index:05d}.png"
        write_image(image_directory / name, scene.frame)
        write_image(mask_directory / name, (scene.compute_coverage() > 0.5) * np.uint8(255))
        return name, np.column_stack([scene.points_px, scene.widths_px])

    worker_count = 1 if size[0] * size[1] > _MAX_PARALLEL_FRAME_PIXELS else 0  # 0: all cores.
    with open_frame_csv(truth_path, ("x_px", "y_px", "width_px")) as truth_writer:
        for name, rows in map_parallel(write_frame, indices, worker_count):
            truth_writer.write_numeric_rows(name, rows)
