"""Export of simulated weld images as a dataset in YOLO format."""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Size
from weldsight.io.atomic_write import write_atomically
from weldsight.io.images import write_image
from weldsight.io.output.staging import stage_run
from weldsight.simulation.defects.scenes import DEFECT_CLASSES, add_disturbances, simulate_weld
from weldsight.simulation.defects.sequences import pass_over

_DATA_YAML = f"train: train/images\nval: val/images\nnames: [{', '.join(DEFECT_CLASSES)}]\n"
_VALIDATION_PERIOD = 5  # Every fifth weld goes to the validation split.


def write_defect_dataset(
    output_directory: Path, indices: Iterable[int], size: Size, seed: int, frame_count: int = 1
) -> list[Path]:
    """Write `train/`, `val/` and `data.yaml`, and return their paths.

    There is one weld per index, which depends only on `seed` and that index. If `frame_count`
    exceeds 1, each weld is a sequence in which a torch passes over it.
    """
    with stage_run(output_directory, "simulate") as staging:
        paths = [staging.reserve_permanent(name) for name in ("train", "val", "data.yaml")]
        train_directory, validation_directory, yaml_path = paths
        for directory, name in product(
            (train_directory, validation_directory), ("images", "labels")
        ):
            (directory / name).mkdir(parents=True)
        for index in indices:
            is_validation = (index + 1) % _VALIDATION_PERIOD == 0
            split_directory = validation_directory if is_validation else train_directory
            for stem, image in _render_frames(index, size, seed, frame_count):
                _write_sample(split_directory, stem, image)
        write_atomically(yaml_path, _DATA_YAML.encode())
    return staging.get_final_paths(paths)


def _render_frames(
    weld_index: int, size: Size, seed: int, frame_count: int
) -> Iterator[tuple[str, AnnotatedImage]]:
    """Yield the file stem and the image of each frame of one weld."""
    rng = np.random.default_rng([seed, weld_index, 5])
    image = simulate_weld(rng, size)
    if frame_count == 1:
        add_disturbances(rng, image)
        yield f"{weld_index:05d}", image
    else:
        for frame_index, frame in enumerate(pass_over(rng, image, frame_count)):
            yield f"{weld_index:05d}_{frame_index:04d}", frame


def _write_sample(split_directory: Path, stem: str, image: AnnotatedImage) -> None:
    lines = []
    for annotation in image.marks:
        assert annotation.outline_px is not None  # Every painter provides an outline.
        coordinates = (annotation.outline_px / image.pixels.shape[1::-1]).ravel()
        polygon = " ".join(f"{coordinate:.6f}" for coordinate in coordinates)
        lines.append(f"{DEFECT_CLASSES.index(annotation.label)} {polygon}\n")
    write_atomically(split_directory / "labels" / f"{stem}.txt", "".join(lines).encode())
    if image.hidden.any():
        mask_path = split_directory / "hidden" / f"{stem}.png"
        write_image(mask_path, image.hidden * np.uint8(255))
    write_image(split_directory / "images" / f"{stem}.jpg", image.pixels)
