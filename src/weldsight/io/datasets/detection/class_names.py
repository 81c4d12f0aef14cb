"""Lookup of a data set's class names, in `data.yaml` or in a text file."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.data_yaml import find_data_yaml
from weldsight.io.datasets.detection.path_resolution import read_content_lines
from weldsight.io.datasets.detection.validation import DatasetValidator, normalize_name
from weldsight.io.directories import list_files

CLASS_FILE_NAMES = ("classes.txt", "labels.txt", "class_names.txt", "obj.names", "_darknet.labels")
BACKGROUND_CLASSES = ("__ignore__", "_background_", "__background__")  # Reserved by LabelMe.
_MAX_FILE_SIZE_MIB = 1


@dataclass(frozen=True)
class ClassList:
    """The classes that the file at `path` declares."""

    path: Path
    name_by_id: dict[int, str]

    @property
    def defect_names(self) -> list[str]:
        """The class names, without the background classes."""
        return [name for name in self.name_by_id.values() if name not in BACKGROUND_CLASSES]

    @cached_property
    def _normalized_names(self) -> set[str]:
        return set(map(normalize_name, self.name_by_id.values()))

    def check_name(self, location: str, name: str) -> None:
        """Raise WeldsightError if the class `name`, used at `location`, is not declared."""
        if normalize_name(name) not in self._normalized_names:
            raise self.build_unknown_class_error(location, repr(name))

    def build_unknown_class_error(self, location: str, class_text: str) -> WeldsightError:
        """Return the error for an undeclared class name or ID."""
        declared = ", ".join(f"{class_id} {name}" for class_id, name in self.name_by_id.items())
        return WeldsightError(
            f"{location}: unknown class {class_text:.40}; {self.path.name} has "
            f"{declared or 'none':.200}. Fix it, or add the class there."
        )


def find_class_list(directories: Iterable[Path], validator: DatasetValidator) -> ClassList | None:
    """Return the class list of the first of `directories` that has one, or None."""
    for directory in directories:
        if directory.is_dir() and (classes := validator.call_cached(_read_class_list, directory)):
            return classes
    return None


def _read_class_list(directory: Path) -> ClassList | None:
    if (data_yaml := find_data_yaml(directory)) and (names := data_yaml.parse_class_names()):
        return ClassList(data_yaml.path, names)
    for path in list_files(directory, (".txt", ".names", ".labels")):
        if path.name.casefold() in CLASS_FILE_NAMES:
            lines = read_content_lines(path, _MAX_FILE_SIZE_MIB)
            return ClassList(path, dict(enumerate(name for _, name in lines)))
    return None
