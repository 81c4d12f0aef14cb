"""Reading of stripe data sets: LabelMe files, or the directories `images` and `masks`."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from weldsight.array_types import Image, Mask
from weldsight.errors import WeldsightError
from weldsight.io.datasets.labelme import read_labelme
from weldsight.io.datasets.masks import read_mask
from weldsight.io.directories import IMAGE_DIRECTORY_NAMES, find_subdirectory, list_files
from weldsight.io.error_formatting import raise_collected_errors
from weldsight.io.images import IMAGE_SUFFIXES, read_image
from weldsight.io.skipped_files import list_dataset_images

type _SampleLoader = Callable[[], tuple[Image, Mask]]

_MASK_DIRECTORY_NAMES = ("masks", "labels", "annotations", "segmentationclass")

_logger = logging.getLogger(__name__)


def read_stripe_dataset(directory: Path) -> Iterator[tuple[Image, Mask]]:
    """Yield each image with its (H, W) stripe mask.

    Invalid files are reported together, in one WeldsightError after the last valid sample.
    """
    errors = []
    for load_sample in _build_sample_loaders(directory):
        try:
            yield load_sample()
        except WeldsightError as error:
            errors.append(str(error))
    raise_collected_errors(errors)


def _build_sample_loaders(directory: Path) -> list[_SampleLoader]:
    image_directory = find_subdirectory(directory, IMAGE_DIRECTORY_NAMES)
    mask_directory = find_subdirectory(directory, _MASK_DIRECTORY_NAMES)
    loaders: list[_SampleLoader]
    if (
        image_directory
        and mask_directory
        and (mask_paths := list_files(mask_directory, IMAGE_SUFFIXES))
    ):
        mask_path_by_key = {_get_pairing_key(path): path for path in mask_paths}
        loaders = [
            partial(_read_image_and_mask, path, mask_path_by_key.get(_get_pairing_key(path)))
            for path in list_dataset_images(image_directory)
        ]
    else:
        label_directories = filter(None, (directory, image_directory, mask_directory))
        label_paths = [
            path for parent in label_directories for path in list_files(parent, {".json"})
        ]
        loaders = [partial(read_labelme, path) for path in label_paths]
        if loaders:
            _log_unlabeled_images(image_directory or directory, label_paths)
    if not loaders:
        raise WeldsightError(
            f"{directory}: no labeled frames. Give a directory of LabelMe files, "
            "or one that contains the directories `images` and `masks`."
        )
    return loaders


def _log_unlabeled_images(directory: Path, label_paths: list[Path]) -> None:
    label_stems = {path.stem.casefold() for path in label_paths}
    image_paths = list_dataset_images(directory)
    if unlabeled := [path for path in image_paths if path.stem.casefold() not in label_stems]:
        _logger.warning(
            "%s: %d image(s), such as %s, have no LabelMe file of the same name. An image that no "
            "LabelMe file refers to is skipped.",
            directory,
            len(unlabeled),
            unlabeled[0].name,
        )


def _get_pairing_key(path: Path) -> str:
    """Return the lowercase stem without an ending such as `_mask` or `.png`."""
    return re.sub(r"[_.-](mask|label|gt|png|jpe?g|bmp|tiff?)$", "", path.stem.casefold())


def _read_image_and_mask(image_path: Path, mask_path: Path | None) -> tuple[Image, Mask]:
    if mask_path is None:
        raise WeldsightError(f"{image_path}: no mask of this name. Add one, or remove the image.")
    image, mask = read_image(image_path), read_mask(mask_path)
    if image.shape[:2] != mask.shape:
        raise WeldsightError(
            f"{mask_path}: {mask.shape[1]} x {mask.shape[0]} px, but its image is "
            f"{image.shape[1]} x {image.shape[0]}. Save the mask at the image's size."
        )
    return image, mask
