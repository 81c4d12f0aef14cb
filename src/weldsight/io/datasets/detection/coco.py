"""Reader for COCO labels: one JSON file for many images, in pixels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from weldsight.annotations import Annotation
from weldsight.array_types import Size
from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.class_names import BACKGROUND_CLASSES
from weldsight.io.datasets.detection.json_positions import find_item_lines
from weldsight.io.datasets.detection.path_resolution import ImageResolver, parse_split_name
from weldsight.io.datasets.detection.sample import DetectionSample, build_sample, read_image_size
from weldsight.io.datasets.detection.validation import DatasetValidator
from weldsight.io.datasets.labelme import check_declared_size
from weldsight.io.directories import IMAGE_DIRECTORY_NAMES, find_subdirectory, list_subdirectories
from weldsight.io.error_formatting import format_first_error
from weldsight.io.text import read_text

_MAX_FILE_SIZE_MIB = 256


class _CocoEntry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # IDs may be numbers or strings.
    id: str | None = None


class _CocoImage(_CocoEntry):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _CocoCategory(_CocoEntry):
    id: str
    name: str
    supercategory: str | None = None


class _CocoAnnotation(_CocoEntry):
    image_id: str
    category_id: str
    bbox: list[float] | None = None
    segmentation: list[list[float]] | list[float] | dict[str, Any] | None = None
    iscrowd: bool | None = None


class _CocoFile(BaseModel):
    """The top-level lists. Their items are validated one by one, to report every invalid one."""

    images: list[Any]
    annotations: list[Any]
    categories: list[Any]


def is_coco_file(path: Path) -> bool:
    """Return whether the JSON file appears to be COCO.

    The file is not parsed, so that a corrupt one is reported as invalid COCO and not ignored.
    """
    text = read_text(path, _MAX_FILE_SIZE_MIB)
    is_truncated = not text.rstrip().endswith(("}", "]"))
    if is_truncated:
        return '"shapes"' not in text  # That key identifies LabelMe.
    return '"images"' in text and ('"annotations"' in text or '"categories"' in text)


def read_coco_samples(path: Path, validator: DatasetValidator) -> list[DetectionSample]:
    """Read a COCO file. Invalid entries are recorded in `validator` and skipped."""
    text = read_text(path, _MAX_FILE_SIZE_MIB)
    try:
        coco = _CocoFile.model_validate_json(text)
    except ValidationError as error:
        raise WeldsightError(_format_schema_error(str(path), error)) from None

    def iter_entries[Entry: _CocoEntry](
        key: str, model: type[Entry]
    ) -> Iterator[tuple[str, Entry]]:
        return _validate_entries(path, text, key, getattr(coco, key), model, validator)

    category_by_id = {entry.id: entry for _, entry in iter_entries("categories", _CocoCategory)}
    image_entries = list(iter_entries("images", _CocoImage))
    image_ids = {entry.id for _, entry in image_entries}
    validator.declare_classes(path, _list_class_names(category_by_id, coco.annotations))
    image_by_id = _resolve_images(path, image_entries, validator)

    annotations_by_id: dict[str, list[Annotation | None]] = {key: [] for key in image_by_id}
    for location, entry in iter_entries("annotations", _CocoAnnotation):
        with validator.collect_errors():
            if entry.category_id not in category_by_id:
                raise WeldsightError(
                    f"{location}: unknown class {entry.category_id:.40}. "
                    "Fix its category_id, or add the class to `categories`."
                )
            if entry.image_id not in image_ids:
                raise WeldsightError(
                    f"{location}: the image {entry.image_id:.40} is missing from `images`. "
                    "Add it, or remove this entry."
                )
            label = category_by_id[entry.category_id].name
            if entry.image_id in image_by_id and label not in BACKGROUND_CLASSES:
                _, size_px = image_by_id[entry.image_id]
                annotation = _convert_annotation(location, label, entry, size_px, validator)
                annotations_by_id[entry.image_id].append(annotation)

    samples = []
    for image_id, (image_path, size_px) in image_by_id.items():
        with validator.collect_errors():
            samples.append(build_sample(image_path, size_px, annotations_by_id[image_id]))
    return samples


def _validate_entries[Entry: _CocoEntry](
    path: Path,
    text: str,
    key: str,
    items: list[Any],
    model: type[Entry],
    validator: DatasetValidator,
) -> Iterator[tuple[str, Entry]]:
    """Yield (location, entry) for each valid item under `key`, lazily: there may be millions."""
    seen_ids = set()
    for line_number, item in zip(find_item_lines(text, key, len(items)), items, strict=True):
        location = f"{path}:{line_number}"
        if isinstance(item, dict) and "id" in item:  # Most files are one long line.
            location += f": id {item['id']!s:.40} of {key}"
        try:
            entry = model.model_validate(item)
        except ValidationError as error:
            validator.errors.append(_format_schema_error(location, error))
            continue
        if entry.id in seen_ids:
            validator.errors.append(f"{location}: this id is used twice. Make each id unique.")
            continue
        if model is not _CocoAnnotation:  # Nothing refers to an annotation's id.
            seen_ids.add(entry.id)
        yield location, entry


def _format_schema_error(location: str, error: ValidationError) -> str:
    return f"{location}: not valid COCO: {format_first_error(error)}. Fix it, or export it again."


def _list_class_names(
    category_by_id: dict[str, _CocoCategory], annotation_items: list[Any]
) -> list[str]:
    """Return the category names, without background classes and unused supercategories.

    Roboflow lists the project itself as the supercategory of all classes.
    """
    used_ids = {str(item.get("category_id")) for item in annotation_items if isinstance(item, dict)}
    supercategories = {
        category.supercategory
        for category in category_by_id.values()
        if category.supercategory != category.name
    }
    return [
        category.name
        for category in category_by_id.values()
        if (category.id in used_ids or category.name not in supercategories)
        and category.name not in BACKGROUND_CLASSES
    ]


def _resolve_images(
    path: Path, entries: list[tuple[str, _CocoImage]], validator: DatasetValidator
) -> dict[str, tuple[Path, Size]]:
    """Return the path and size of each image that exists and has its declared size, by id."""
    resolver = ImageResolver(*_list_image_directories(path))
    image_by_id = {}
    for location, entry in entries:
        with validator.collect_errors():
            image_path = resolver.resolve_path(location, entry.file_name)
            size_px = read_image_size(image_path)
            check_declared_size(location, (entry.width, entry.height), size_px)
            image_by_id[entry.id] = image_path, size_px
    return image_by_id


def _list_image_directories(path: Path) -> list[Path]:
    """Return the directories to search for images; first those named after the file's split."""
    parent, split = path.parent, parse_split_name(path.stem)
    roots = [parent.parent, parent] if parent.name.casefold() == "annotations" else [parent]
    common_directories = []
    for root in roots:
        if image_directory := find_subdirectory(root, (*IMAGE_DIRECTORY_NAMES, "data")):
            common_directories.append(image_directory)
        common_directories.append(root)
    split_roots = [
        subdirectory
        for directory in common_directories
        for subdirectory in list_subdirectories(directory)
        if path.stem.endswith(f"_{subdirectory.name}")
        or (split and parse_split_name(subdirectory.name) == split)
    ]
    split_roots.sort(key=lambda root: not path.stem.endswith(root.name))
    split_directories = [
        find_subdirectory(root, IMAGE_DIRECTORY_NAMES) or root for root in split_roots
    ]
    return [*split_directories, *common_directories, parent.parent]


def _convert_annotation(
    location: str, label: str, entry: _CocoAnnotation, size_px: Size, validator: DatasetValidator
) -> Annotation | None:
    """Return the entry's polygon if it has exactly one, else its box; None if that has no area."""
    if entry.iscrowd:  # Skipping it would train the region as background.
        validator.add_note("Crowd regions, each kept as one defect", location)
    segmentation: list[Any] = entry.segmentation if isinstance(entry.segmentation, list) else []
    is_nested = segmentation and isinstance(segmentation[0], list)
    parts = segmentation if is_nested else [segmentation]
    polygons_px = [np.reshape(xy, (-1, 2)) for xy in parts if len(xy) >= 6 and len(xy) % 2 == 0]
    if len(polygons_px) == len(parts) == 1:
        return validator.validate_polygon(location, label, polygons_px[0], size_px)
    if not entry.bbox and polygons_px:
        return validator.validate_box(location, label, np.concatenate(polygons_px), size_px)
    if not entry.bbox or len(entry.bbox) != 4 or min(entry.bbox[2:]) < 0:
        raise WeldsightError(
            f"{location}: bbox must be left, top, width and height in pixels, "
            f"got {entry.bbox!s:.80}."
        )
    left, top, width, height = entry.bbox
    if min(width, height) > 0 and max(left + width, top + height) <= 1:
        raise WeldsightError(
            f"{location}: bbox {entry.bbox!s:.80} lies within one pixel, so it appears to be "
            "normalized. Give it in pixels."
        )
    corners_px = [(left, top), (left + width, top + height)]
    return validator.validate_box(location, label, corners_px, size_px)
