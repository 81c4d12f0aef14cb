"""Directory listings in a reproducible order, independent of the file system."""

import os
from collections.abc import Collection
from pathlib import Path

from natsort import natsorted, ns

# Names of a data set's image directory, in order of preference.
IMAGE_DIRECTORY_NAMES = ("images", "jpegimages", "imgs", "img", "obj_train_data")


def list_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the files with one of the lowercase `suffixes`, in natural order (2 before 10).

    Suffixes match case-insensitively. Dot files are skipped.
    """
    suffixes = tuple(suffixes)
    with os.scandir(directory) as entries:
        names = sorted(
            entry.name
            for entry in entries
            if entry.name.lower().endswith(suffixes) and entry.name[0] != "." and not entry.is_dir()
        )
    return [directory / name for name in natsorted(names, alg=ns.IGNORECASE | ns.PATH)]


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the sorted subdirectories, except dot directories and those like `__MACOSX`."""
    names = _list_subdirectory_names(directory)
    return [directory / name for name in names if not name.startswith((".", "__"))]


def find_subdirectory(directory: Path, names: tuple[str, ...]) -> Path | None:
    """Return the first subdirectory among the lowercase `names`, ignoring case, or None."""
    name_by_key = {name.casefold(): name for name in _list_subdirectory_names(directory)}
    return next((directory / name_by_key[name] for name in names if name in name_by_key), None)


def _list_subdirectory_names(directory: Path) -> list[str]:
    with os.scandir(directory) as entries:
        return sorted(entry.name for entry in entries if entry.is_dir())
