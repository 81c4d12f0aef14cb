"""Detection of a split's label format, and dispatch to that format's reader."""

from collections import defaultdict
from pathlib import Path

from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.class_names import ClassList, find_class_list
from weldsight.io.datasets.detection.coco import is_coco_file, read_coco_samples
from weldsight.io.datasets.detection.labelme_shapes import read_labelme_sample
from weldsight.io.datasets.detection.path_resolution import (
    LABEL_DIRECTORY_NAMES,
    DirectoryListing,
    ImageResolver,
    find_parallel_directories,
    list_label_directories,
    parse_split_name,
    read_content_lines,
    walk_image_directories,
)
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.io.datasets.detection.validation import DatasetValidator
from weldsight.io.datasets.detection.voc import read_voc_sample
from weldsight.io.datasets.detection.yolo import (
    is_yolo_label_file,
    list_yolo_labels,
    read_yolo_samples,
)
from weldsight.io.datasets.labelme import MAX_LABELME_SIZE_MIB
from weldsight.io.directories import IMAGE_DIRECTORY_NAMES, find_subdirectory
from weldsight.io.text import read_text

MAX_IMAGE_LIST_SIZE_MIB = 64
TEST_SPLIT_NOTE = "Test splits, skipped"
_UNLABELED_NOTE = "Images with no label file, skipped"
# Parent directories searched for class names: two from `set/train/images`, plus one.
_CLASS_LIST_SEARCH_DEPTH = 3
_READER_BY_SUFFIX = {".xml": read_voc_sample, ".json": read_labelme_sample}


def read_image_list(
    path: Path, root: Path, classes: ClassList | None, validator: DatasetValidator
) -> list[DetectionSample]:
    """Read the YOLO samples whose image paths a text file lists, one per line.

    `root` is the data set's directory. With `classes=None`, the nearest class list is used.
    """
    image_root = find_subdirectory(root, IMAGE_DIRECTORY_NAMES) or root
    resolver = ImageResolver(path.parent, root, image_root)
    image_paths_by_directory = defaultdict(list)
    for location, line in read_content_lines(path, MAX_IMAGE_LIST_SIZE_MIB):
        with validator.collect_errors():
            image_path = resolver.resolve_path(location, line)
            image_paths_by_directory[image_path.parent].append(image_path)
    samples = []
    for directory, image_paths in image_paths_by_directory.items():
        samples += _read_yolo_directory(directory, classes, validator, image_paths)
    return samples


def read_split_directory(
    directory: Path, root: Path, classes: ClassList | None, validator: DatasetValidator
) -> list[DetectionSample]:
    """Read one split in any format, given its own directory or that of its images or labels.

    `root` is the data set's directory. With `classes=None`, the nearest class list is used.
    """
    if any(path.name.casefold() in LABEL_DIRECTORY_NAMES for path in (directory, directory.parent)):
        candidates = find_parallel_directories(
            directory, LABEL_DIRECTORY_NAMES, IMAGE_DIRECTORY_NAMES
        )
        directory = next(filter(Path.is_dir, candidates), directory)
    image_root = find_subdirectory(directory, IMAGE_DIRECTORY_NAMES) or directory
    if coco_path := _find_split_coco_file(directory, image_root):
        return read_coco_samples(coco_path, validator)

    samples, unlabeled_paths = [], []
    for image_directory in walk_image_directories(image_root):
        path_parts = map(str.casefold, image_directory.relative_to(image_root).parts)
        if not {"test", "testing"}.isdisjoint(path_parts):
            validator.add_note(TEST_SPLIT_NOTE, image_directory)
            continue
        labeled_samples = _read_image_directory(image_directory, root, classes, validator)
        if labeled_samples is not None:
            samples += labeled_samples
            continue
        image_paths = DirectoryListing(image_directory).paths
        # In a YOLO data set, images without label files are negative samples.
        if image_paths and (classes or _find_yolo_label_directories(image_directory)):
            samples += _read_yolo_directory(image_directory, classes, validator)
        else:
            unlabeled_paths += image_paths
    if not samples and not validator.errors:
        raise WeldsightError(
            f"{directory}: no labeled images. Give a directory of YOLO, COCO, Pascal VOC or "
            "LabelMe labels with their images; a defect-free image may have an empty .txt file."
        )
    for image_path in unlabeled_paths:
        validator.add_note(_UNLABELED_NOTE, image_path)
    return samples


def read_label_files(
    paths: list[Path],
    images: DirectoryListing,
    classes: ClassList | None,
    validator: DatasetValidator,
) -> list[DetectionSample]:
    """Read Pascal VOC or LabelMe files. Invalid ones are recorded in `validator` and skipped."""
    samples = []
    for path in paths:
        read_sample = _READER_BY_SUFFIX[path.suffix.lower()]
        with validator.collect_errors():
            samples.append(read_sample(path, images, classes, validator))
    return samples


def find_coco_files(*directories: Path | None) -> list[Path]:
    """Return the COCO files in `directories`; only those named `instances*`, if there are any."""
    paths = []
    for directory in dict.fromkeys(filter(None, directories)):
        # A JSON file with an image's stem is a LabelMe file, and need not be opened here.
        image_stems = {path.stem for path in DirectoryListing(directory).paths}
        json_paths = DirectoryListing(directory, {".json"}).paths
        paths += [
            path for path in json_paths if path.stem not in image_stems and is_coco_file(path)
        ]
    return [path for path in paths if path.name.startswith("instances")] or paths


def _find_split_coco_file(directory: Path, image_root: Path) -> Path | None:
    """Return the split's COCO file: in `directory`, or in `annotations` up to two levels above."""
    split = parse_split_name(directory.name)
    annotation_directory = find_subdirectory(directory, ("annotations",))
    paths = [
        path
        for path in find_coco_files(directory, annotation_directory, image_root)
        if split == "test" or parse_split_name(path.stem) != "test"
    ]
    if split and not paths:
        shared_paths = find_coco_files(
            *(find_subdirectory(parent, ("annotations",)) for parent in directory.parents[:2])
        )
        paths = [path for path in shared_paths if parse_split_name(path.stem) == split]
    if len(paths) > 1:
        raise WeldsightError(
            f"{directory}: both {paths[0].name} and {paths[1].name} are COCO files. "
            "Give the path of the one to use, or put `train` and `val` in their names."
        )
    return paths[0] if paths else None


def _read_image_directory(
    directory: Path, root: Path, classes: ClassList | None, validator: DatasetValidator
) -> list[DetectionSample] | None:
    """Return the samples of the images directly in `directory`, or None if it has no labels."""
    images = DirectoryListing(directory)
    has_yolo_labels = any(
        images.find_file(path.stem) or is_yolo_label_file(path)
        for path in list_yolo_labels(directory).paths
    )
    if has_yolo_labels and classes:  # A data.yaml declares the format.
        return _read_yolo_directory(directory, classes, validator)
    # Otherwise XML and JSON take precedence, as text files are likely converted from them.
    for label_directory in list_label_directories(directory):
        for suffix in _READER_BY_SUFFIX:
            candidates = DirectoryListing(label_directory, {suffix}).paths
            label_paths = [path for path in candidates if _is_voc_or_labelme_file(path, images)]
            if not label_paths:
                continue
            classes = classes or find_class_list([label_directory, root], validator)
            if classes:
                validator.declare_classes(classes.path, classes.defect_names)
            samples = read_label_files(label_paths, images, classes, validator)
            # These tools write no file for an image that has not been reviewed yet.
            for image_path in sorted(set(images.paths) - {sample.path for sample in samples}):
                validator.add_note(_UNLABELED_NOTE, image_path)
            return samples
    return _read_yolo_directory(directory, classes, validator) if has_yolo_labels else None


def _is_voc_or_labelme_file(path: Path, images: DirectoryListing) -> bool:
    """Return False for unrelated JSON files, such as Label Studio's `notes.json`."""
    if path.suffix.lower() == ".xml" or images.find_file(path.stem):
        return True
    return '"shapes"' in read_text(path, MAX_LABELME_SIZE_MIB)


def _find_yolo_label_directories(image_directory: Path) -> list[Path]:
    return find_parallel_directories(image_directory, IMAGE_DIRECTORY_NAMES, ("labels",))


def _read_yolo_directory(
    directory: Path,
    classes: ClassList | None,
    validator: DatasetValidator,
    image_paths: list[Path] | None = None,
) -> list[DetectionSample]:
    """Call `read_yolo_samples` with `classes` or, if that is None, with the nearest class list."""
    search_directories = [
        list_yolo_labels(directory).directory,
        directory,
        *_find_yolo_label_directories(directory.parent),
        *directory.parents[:_CLASS_LIST_SEARCH_DEPTH],
    ]
    classes = classes or find_class_list(search_directories, validator)
    if not classes:
        raise WeldsightError(
            f"{directory}: no class names for these YOLO labels. Put a data.yaml with `names`, "
            "or a classes.txt with one name per line, in the data set's directory."
        )
    validator.declare_classes(classes.path, classes.defect_names)
    return read_yolo_samples(directory, classes, validator, image_paths)
