"""Resolution of a data set's paths, which may come from another machine or operating system."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.sample import OCCLUSION_MASK_DIRECTORY
from weldsight.io.datasets.detection.validation import normalize_name
from weldsight.io.directories import (
    IMAGE_DIRECTORY_NAMES,
    find_subdirectory,
    list_files,
    list_subdirectories,
)
from weldsight.io.skipped_files import list_dataset_images
from weldsight.io.text import read_text

LABEL_DIRECTORY_NAMES = ("labels", "annotations", "xmls", "xml", "json")
MAX_DIRECTORY_DEPTH = 8  # Within a split.
_KEYWORDS_BY_SPLIT = {
    "train": {"train", "training"},
    "validation": {"val", "valid", "validation"},
    "test": {"test", "testing"},
}


def parse_split_name(name: str) -> str | None:
    """Return "train", "validation" or "test" for a name such as `instances_val2017`, or None."""
    words = set(re.findall("[a-z]+", name.casefold()))
    return next((split for split, keywords in _KEYWORDS_BY_SPLIT.items() if words & keywords), None)


def walk_image_directories(directory: Path, max_depth: int = MAX_DIRECTORY_DEPTH) -> Iterator[Path]:
    """Yield `directory` and its descendants, except label and mask directories."""
    if max_depth < 0:
        raise WeldsightError(
            f"{directory}: over the limit of {MAX_DIRECTORY_DEPTH} directory levels. "
            "Flatten the tree, or remove symbolic link cycles."
        )
    yield directory
    for subdirectory in list_subdirectories(directory):
        if subdirectory.name.casefold() not in (*LABEL_DIRECTORY_NAMES, OCCLUSION_MASK_DIRECTORY):
            yield from walk_image_directories(subdirectory, max_depth - 1)


def find_parallel_directories(
    directory: Path, source_names: tuple[str, ...], target_names: tuple[str, ...]
) -> list[Path]:
    """Replace the nearest of `source_names` in `directory` by each of `target_names` next to it.

    For example, `set/images/train` gives `set/labels/train` if `set/labels` exists.
    """
    for ancestor in (directory, *directory.parents)[: MAX_DIRECTORY_DEPTH + 2]:
        if ancestor.name.casefold() in source_names:
            siblings = (find_subdirectory(ancestor.parent, (name,)) for name in target_names)
            return [sibling / directory.relative_to(ancestor) for sibling in siblings if sibling]
    return []


def list_label_directories(image_directory: Path) -> list[Path]:
    """Return the directories that may contain the labels, ending with `image_directory`."""
    directories = find_parallel_directories(
        image_directory, IMAGE_DIRECTORY_NAMES, LABEL_DIRECTORY_NAMES
    )
    if image_directory.is_dir() and (
        subdirectory := find_subdirectory(image_directory, LABEL_DIRECTORY_NAMES)
    ):
        directories.append(subdirectory)
    return [*directories, image_directory]


def list_path_tails(path_text: str) -> list[Path]:
    """Return a POSIX or Windows path, then its tails: `a/b/c`, `b/c` and `c`."""
    path = Path(PureWindowsPath(path_text.strip().replace("\0", "")).as_posix())
    if path.parts[:1] == ("~",):
        path = path.expanduser()
    parts = path.parts[-2 * MAX_DIRECTORY_DEPTH :]
    return [path, *(Path(*parts[start:]) for start in range(1, len(parts)))]


def normalize_path(path: Path) -> Path:
    """Return `path` as an absolute path without `..`.

    Symbolic links are not resolved, as the labels of a linked image are next to the link.
    """
    return Path(os.path.normpath(path.absolute()))


def _index_entry_names(directory: Path) -> dict[str, str]:
    """Return the names of the entries in `directory`, by normalized name."""
    names = sorted(entry.name for entry in directory.iterdir())
    return {normalize_name(name): name for name in names}


def resolve_case(
    path: Path, index_entry_names: Callable[[Path], dict[str, str]] = _index_entry_names
) -> Path:
    """Return the absolute `path` in the letter case that it has on disk, if it exists.

    A path written on Windows may differ in case. `index_entry_names` can add a cache.
    """
    resolved = Path(path.anchor)
    for part in path.parts[1:]:
        if not resolved.is_dir() or not os.access(resolved, os.X_OK):
            return path
        if not (resolved / part).exists() and os.access(resolved, os.R_OK):
            part = index_entry_names(resolved).get(normalize_name(part), part)
        resolved /= part
    return resolved


def read_content_lines(path: Path, max_size_mib: int) -> Iterator[tuple[str, str]]:
    """Yield (`file:line`, stripped text) for each line that is neither blank nor a comment."""
    for line_number, line in enumerate(read_text(path, max_size_mib).split("\n"), start=1):
        if (line := line.strip()) and not line.startswith("#"):
            yield f"{path}:{line_number}", line


class DirectoryListing:
    """The files with `suffixes` in a directory, with case-insensitive lookup.

    With `suffixes=None`, it lists the images. A missing directory has no files.
    """

    def __init__(self, directory: Path, suffixes: Collection[str] | None = None) -> None:
        self.directory = directory
        self.paths: list[Path] = []
        if directory.is_dir():
            self.paths = (
                list_files(directory, suffixes) if suffixes else list_dataset_images(directory)
            )

    @cached_property
    def _paths_by_key(self) -> dict[str, list[Path]]:
        paths_by_key: dict[str, list[Path]] = {}
        for path in self.paths:
            for name in (path.name, path.stem):
                paths_by_key.setdefault(normalize_name(name), []).append(path)
        return paths_by_key

    def find_file(self, name: str) -> Path | None:
        """Return the file whose name or stem is `name`, or None. An exact match is preferred."""
        matches = self._paths_by_key.get(normalize_name(name), [])
        matches = [path for path in matches if name in (path.name, path.stem)] or matches
        if len(matches) > 1:
            raise WeldsightError(
                f"{matches[0]}: {matches[1].name} also matches the name {name!r}, so images and "
                "labels cannot be paired. Rename or remove one."
            )
        return matches[0] if matches else None


class ImageResolver:
    """Resolves the image paths in an image list or a COCO file against base directories."""

    def __init__(self, *base_directories: Path) -> None:
        self._base_directories = list(dict.fromkeys(base_directories))
        self._listing_by_directory: dict[Path, DirectoryListing] = {}
        self._index_entry_names = cache(_index_entry_names)

    def resolve_path(self, location: str, path_text: str) -> Path:
        """Return the image that matches the longest tail of `path_text`, found at `location`."""
        for tail in list_path_tails(path_text):
            for base in self._base_directories:
                if path := self._get_listing(base / tail.parent).find_file(tail.name):
                    return path
        raise WeldsightError(
            f"{location}: the image {path_text!r:.200} is missing from "
            f"{' and '.join(map(str, self._base_directories[:2]))}. Add it, or remove this entry."
        )

    def _get_listing(self, directory: Path) -> DirectoryListing:
        directory = normalize_path(directory)
        if directory not in self._listing_by_directory:
            resolved = resolve_case(directory, self._index_entry_names)
            self._listing_by_directory[directory] = DirectoryListing(resolved)
        return self._listing_by_directory[directory]
