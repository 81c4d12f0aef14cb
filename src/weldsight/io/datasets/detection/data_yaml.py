"""Parser for the `data.yaml` file of an Ultralytics data set."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.path_resolution import (
    list_path_tails,
    normalize_path,
    parse_split_name,
    resolve_case,
)
from weldsight.io.directories import list_files
from weldsight.io.text import read_text
from weldsight.io.yaml_parser import (
    format_yaml_location,
    get_top_level_entries,
    parse_yaml_documents,
)

YAML_SUFFIXES = (".yaml", ".yml")
_MAX_FILE_SIZE_MIB = 1
_MAX_INTEGER_DIGITS = 9
_MAX_LISTED_PATHS = 4


@dataclass(frozen=True)
class DataYaml:
    """The top-level entries of a `data.yaml` file, by lowercase key."""

    path: Path
    entries: dict[str, yaml.Node]

    @classmethod
    def read(cls, path: Path) -> DataYaml:
        """Read the file at `path`. Its entries are validated when they are used."""
        documents = parse_yaml_documents(path, read_text(path, _MAX_FILE_SIZE_MIB))
        entries = get_top_level_entries(path, documents)
        return cls(path, {key.casefold(): node for key, node in entries.items()})

    def format_location(self, node: yaml.Node) -> str:
        """Return `path:line` for `node`."""
        return format_yaml_location(self.path, node)

    def parse_class_names(self) -> dict[int, str] | None:
        """Return the class names by class ID, or None if the file has no `names`."""
        if "kpt_shape" in self.entries:
            raise WeldsightError(
                f"{self.format_location(self.entries['kpt_shape'])}: `kpt_shape` declares keypoint "
                "labels, which are not supported. Export boxes or polygons."
            )
        if (node := self.entries.get("names")) is None:
            return None
        if isinstance(node, yaml.MappingNode):
            names = {self._parse_integer(key): self._parse_string(name) for key, name in node.value}
        elif isinstance(node, yaml.SequenceNode):
            names = dict(enumerate(map(self._parse_string, node.value)))
        else:
            raise WeldsightError(
                f"{self.format_location(node)}: `names` must be a list, got {node.value!r:.40}. "
                "Write it as `names: [crack, pore]`."
            )
        if len(names) < len(node.value):
            raise WeldsightError(
                f"{self.format_location(node)}: two `names` have the same class ID. "
                "Give each its own."
            )
        count_node = self.entries.get("nc")
        if count_node and self._parse_integer(count_node) != len(names):
            raise WeldsightError(
                f"{self.format_location(count_node)}: `nc` is {count_node.value}, but `names` has "
                f"{len(names)}. Fix the names, or remove `nc`."
            )
        return dict(sorted(names.items()))

    def list_split_sources(self) -> list[tuple[str, yaml.Node]]:
        """Return (split, path node) for each directory or image list that a split names."""
        return [
            (split, source)
            for key, node in self.entries.items()
            if key.isalpha() and (split := parse_split_name(key))
            for source in (node.value if isinstance(node, yaml.SequenceNode) else [node])
        ]

    def resolve_source(self, source: yaml.Node) -> Path:
        """Return the existing path that a node from `list_split_sources` refers to.

        Roboflow's `../train` and paths from another machine are retried without leading parts.
        """
        directory = self.path.parent
        path_text = self._parse_string(source)
        roots = []
        if "path" in self.entries:
            roots = list_path_tails(self._parse_string(self.entries["path"]))
        bases = [*(directory / root for root in roots), directory]
        tails = list_path_tails(path_text)
        candidates = [normalize_path(base / tail) for tail in tails for base in bases]
        # Roboflow's own directory takes precedence over a neighboring data set's of that name.
        if path_text.startswith("../") and not roots and (directory / path_text[3:]).exists():
            return normalize_path(directory / path_text[3:])
        # The tail `images` of `valid/images` would belong to another split.
        split = _infer_split(tails[0])
        candidates = [path for path in candidates if split in (None, _infer_split(path))]
        for path in map(resolve_case, candidates):
            if path.exists():
                return path
        tried_paths = ", ".join(map(str, list(dict.fromkeys(candidates))[:_MAX_LISTED_PATHS]))
        raise WeldsightError(
            f"{self.format_location(source)}: {path_text!r:.200} is missing; tried {tried_paths}. "
            f"Give its path relative to {directory}."
        )

    def _parse_string(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise WeldsightError(
                f"{self.format_location(node)}: expected a single value, got a list or mapping. "
                "Flatten it."
            )
        return str(node.value)

    def _parse_integer(self, node: yaml.Node) -> int:
        text = self._parse_string(node)
        if not text.isdecimal() or len(text) > _MAX_INTEGER_DIGITS:
            raise WeldsightError(
                f"{self.format_location(node)}: {text!r:.40} is not a class ID or count. "
                "Write `nc: 2` and `names: {0: crack, 1: pore}`."
            )
        return int(text)


def find_data_yaml(directory: Path) -> DataYaml | None:
    """Return `data.yaml` in `directory`, else its only YAML file with `names`, else None."""
    yaml_paths = list_files(directory, YAML_SUFFIXES)
    paths = [path for path in yaml_paths if path.stem.casefold() == "data"] or [
        path for path in yaml_paths if "\nnames:" in "\n" + read_text(path, _MAX_FILE_SIZE_MIB)
    ]
    if len(paths) > 1:
        raise WeldsightError(
            f"{directory}: both {paths[0].name} and {paths[1].name} describe a data set. "
            "Give the path of the one to use."
        )
    return DataYaml.read(paths[0]) if paths else None


def _infer_split(path: Path) -> str | None:
    return parse_split_name(path.name) or parse_split_name(path.parent.name)
