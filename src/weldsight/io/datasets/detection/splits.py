"""Discovery of a data set's training and validation splits from its directory layout."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.class_names import ClassList, find_class_list
from weldsight.io.datasets.detection.coco import read_coco_samples
from weldsight.io.datasets.detection.data_yaml import YAML_SUFFIXES, DataYaml, find_data_yaml
from weldsight.io.datasets.detection.format_detection import (
    MAX_IMAGE_LIST_SIZE_MIB,
    TEST_SPLIT_NOTE,
    find_coco_files,
    read_image_list,
    read_label_files,
    read_split_directory,
)
from weldsight.io.datasets.detection.path_resolution import (
    LABEL_DIRECTORY_NAMES,
    DirectoryListing,
    parse_split_name,
    read_content_lines,
)
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.io.datasets.detection.validation import DatasetValidator
from weldsight.io.datasets.detection.yolo import list_yolo_labels
from weldsight.io.directories import IMAGE_DIRECTORY_NAMES, find_subdirectory, list_subdirectories

type SplitSamples = Iterator[tuple[str, list[DetectionSample]]]

_MAX_WRAPPER_DEPTH = 2  # As in `download/VOCdevkit/VOC2007`.


def read_splits(path: Path, validator: DatasetValidator) -> SplitSamples:
    """Yield ("train" or "validation", samples) pairs. A split may occur more than once.

    `path` is a directory, a `data.yaml` or a COCO file. Test splits within it are skipped.
    """
    if path.is_dir():
        yield from _read_directory_splits(_find_dataset_root(path), validator)
    elif path.suffix.lower() in YAML_SUFFIXES:
        yield from _read_yaml_splits(DataYaml.read(path), validator)
    elif path.suffix.lower() == ".json":
        yield "train", read_coco_samples(path, validator)
    else:
        raise WeldsightError(
            f"{path}: not a data set. Give a directory (extract an archive first), a data.yaml "
            "or a COCO .json file."
        )


def _find_dataset_root(directory: Path) -> Path:
    """Descend through directories that only wrap the data set, as extracted archives have."""
    for _ in range(_MAX_WRAPPER_DEPTH):
        subdirectories = list_subdirectories(directory)
        if len(subdirectories) != 1:
            break
        child = subdirectories[0]
        if (
            parse_split_name(child.name) == "test"
            or DirectoryListing(directory).paths
            or DirectoryListing(directory, (*YAML_SUFFIXES, ".xml", ".json")).paths
            or child.name.casefold() in IMAGE_DIRECTORY_NAMES + LABEL_DIRECTORY_NAMES
        ):
            break
        directory = child
    return directory


def _read_directory_splits(root: Path, validator: DatasetValidator) -> SplitSamples:
    if (data_yaml := find_data_yaml(root)) and data_yaml.list_split_sources():
        return _read_yaml_splits(data_yaml, validator)
    image_sets = find_subdirectory(root, ("imagesets",))
    if image_sets and (list_directory := find_subdirectory(image_sets, ("main",))):
        return _read_voc_splits(root, list_directory, validator)
    return _read_named_splits(root, validator)


def _read_yaml_splits(data_yaml: DataYaml, validator: DatasetValidator) -> SplitSamples:
    """Yield the splits that `data_yaml` defines, else those that its directory has."""
    root = data_yaml.path.parent
    if not (sources := data_yaml.list_split_sources()):
        yield from _read_named_splits(root, validator)
        return
    names = data_yaml.parse_class_names()
    classes = ClassList(data_yaml.path, names) if names else None
    for split, node in sources:
        with validator.collect_errors():
            if split == "test":
                validator.add_note(TEST_SPLIT_NOTE, data_yaml.format_location(node))
            else:
                yield split, _read_source(data_yaml.resolve_source(node), root, classes, validator)


def _read_named_splits(root: Path, validator: DatasetValidator) -> SplitSamples:
    """Yield the splits that are named by COCO files, directories or image lists.

    Without such names, all samples are one training split.
    """
    text_paths = [path for path in DirectoryListing(root, {".txt"}).paths if path.stem.isalpha()]
    image_root = find_subdirectory(root, IMAGE_DIRECTORY_NAMES)
    coco_paths = find_coco_files(root, find_subdirectory(root, ("annotations",)))
    layouts = (  # In order of precedence.
        coco_paths if len(coco_paths) > 1 else [],
        list_subdirectories(root),
        list_subdirectories(image_root) if image_root else [],
        text_paths if text_paths and image_root and list_yolo_labels(image_root).paths else [],
    )
    for sources in layouts:
        if {parse_split_name(path.stem) for path in sources} & {"train", "validation"}:
            break
    else:
        yield "train", read_split_directory(root, root, None, validator)
        return
    for path in sources:
        with validator.collect_errors():
            split = parse_split_name(path.stem)
            if split == "test":
                validator.add_note(TEST_SPLIT_NOTE, path)
            elif split is not None:
                yield split, _read_source(path, root, None, validator)
            elif path in coco_paths or (
                path.is_dir() and find_subdirectory(path, IMAGE_DIRECTORY_NAMES)
            ):
                validator.add_note("Labeled data outside any split, skipped", path)


def _read_source(
    path: Path, root: Path, classes: ClassList | None, validator: DatasetValidator
) -> list[DetectionSample]:
    """Read a split's directory, COCO file or image list."""
    if path.is_dir():
        return read_split_directory(path, root, classes, validator)
    if path.suffix.lower() == ".json":
        return read_coco_samples(path, validator)
    return read_image_list(path, root, classes, validator)


def _read_voc_splits(root: Path, list_directory: Path, validator: DatasetValidator) -> SplitSamples:
    """Yield the splits that Pascal VOC's `ImageSets/Main` lists."""
    images = DirectoryListing(find_subdirectory(root, IMAGE_DIRECTORY_NAMES) or root)
    label_directory = find_subdirectory(root, ("annotations",)) or images.directory
    labels = DirectoryListing(label_directory, {".xml"})
    if classes := find_class_list([label_directory, root], validator):
        validator.declare_classes(classes.path, classes.defect_names)

    paths_by_split = _read_voc_image_sets(list_directory, labels, validator)
    validation_paths = paths_by_split["validation"]
    trainval_paths = paths_by_split["trainval"] or labels.paths
    remaining_paths = [path for path in trainval_paths if path not in validation_paths]
    train_paths = [
        path
        for path in paths_by_split["train"] or remaining_paths
        if path not in paths_by_split["test"]
    ]
    yield "train", read_label_files(train_paths, images, classes, validator)
    yield "validation", read_label_files(list(validation_paths), images, classes, validator)


def _read_voc_image_sets(
    list_directory: Path, labels: DirectoryListing, validator: DatasetValidator
) -> defaultdict[str, dict[Path, None]]:
    """Return the XML files of each split and of "trainval", as ordered sets."""
    paths_by_split: defaultdict[str, dict[Path, None]] = defaultdict(dict)
    for path in DirectoryListing(list_directory, {".txt"}).paths:
        split = "trainval" if path.stem.casefold() == "trainval" else parse_split_name(path.stem)
        if not split or not path.stem.isalpha():  # `crack_train.txt` is for classification.
            continue
        if split == "test":
            validator.add_note(TEST_SPLIT_NOTE, path)
        for location, line in read_content_lines(path, MAX_IMAGE_LIST_SIZE_MIB):
            entry = Path(line.replace("\\", "/"))
            if label_path := labels.find_file(entry.name) or labels.find_file(entry.stem):
                paths_by_split[split][label_path] = None
            elif split != "test":
                validator.errors.append(
                    f"{location}: {line!r:.200} has no XML file in {labels.directory}. "
                    "Add it, or remove this line."
                )
    return paths_by_split
