"""A flat, searchable view of the small arrays and strings in another tool's calibration file."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.io.calibration.formats import MAX_ELEMENT_COUNT, parse_calibration_file
from weldsight.io.yaml_parser import MAX_ENTRY_COUNT, MAX_NESTING_DEPTH

MAX_LISTED_KEY_COUNT = 6  # In an error message.


@dataclass(frozen=True, eq=False)
class CalibrationEntry:
    """One scalar, vector or matrix of a calibration file."""

    key: str  # the dotted path, as in `left.camera_matrix`
    elements: list[Any]  # in row-major order
    is_matrix: bool  # stored with several rows and several columns

    @cached_property
    def name(self) -> str:
        """The last part of the key, in lower case and without separators."""
        return re.sub(r"[\W_]", "", self.key.rpartition(".")[2].lower())

    @property
    def parent(self) -> str:
        """The key without its last part; empty at the top level."""
        return self.key.rpartition(".")[0]

    @cached_property
    def values(self) -> Floats:
        """The elements as floats, with NaN for a non-numeric one."""
        return np.array([_parse_float(element) for element in self.elements])

    def has_size(self, *sizes: int) -> bool:
        """Return whether it consists of finite numbers, with a count that is one of `sizes`."""
        return len(self.elements) in sizes and bool(np.isfinite(self.values).all())


@dataclass(frozen=True)
class CalibrationFile:
    """The entries of a calibration file, in file order."""

    path: Path
    entries: list[CalibrationEntry]
    preferred_keys: Sequence[str] = ()  # from --key; each also matches the entries below it

    @classmethod
    def read(cls, path: Path, preferred_keys: Sequence[str] = ()) -> CalibrationFile:
        """Parse `path`. Raise WeldsightError if one of `preferred_keys` matches no entry."""
        items = parse_calibration_file(path)
        flattened = (entry for key, value in items for entry in _flatten_entries(key, value))
        entries = list(islice(flattened, MAX_ENTRY_COUNT + 1))
        if len(entries) > MAX_ENTRY_COUNT:
            raise WeldsightError(
                f"{path}: over the limit of {MAX_ENTRY_COUNT:,} entries. Keep only the calibration."
            )
        for key in preferred_keys:
            if not any(_is_under_key(entry, key) for entry in entries):
                raise WeldsightError(
                    f"{path}: --key {key} matches no entry. It has {_format_keys(entries)}."
                )
        return cls(path, entries, preferred_keys)

    def find_by_name(
        self, *names: str, near: CalibrationEntry | None = None
    ) -> CalibrationEntry | None:
        """Return the entry with one of `names` at `near`'s level, else at the closest one above."""
        parent = near.parent if near else ""
        matches = [
            entry
            for entry in self.entries
            if entry.name in names and f"{parent}.".startswith(f"{entry.parent}.".lstrip("."))
        ]
        return min(
            matches, key=lambda entry: (-len(entry.parent), names.index(entry.name)), default=None
        )

    def select_entry(
        self, candidates: list[CalibrationEntry], description: str, common_names: Sequence[str] = ()
    ) -> CalibrationEntry | None:
        """Return the only candidate, after narrowing by --key and then by `common_names`."""
        preferred = [
            entry
            for entry in candidates
            if any(_is_under_key(entry, key) for key in self.preferred_keys)
        ]
        candidates = preferred or candidates
        present_names = {entry.name for entry in candidates}
        if name := next((name for name in common_names if name in present_names), None):
            candidates = [entry for entry in candidates if entry.name == name]
        if len({tuple(entry.values) for entry in candidates}) > 1:
            raise WeldsightError(
                f"{self.path}: holds more than one {description}: {_format_keys(candidates)}. "
                "Choose one with --key."
            )
        return next(iter(candidates), None)

    def require_numbers(self, entry: CalibrationEntry) -> Floats:
        """Return the entry's values; raise WeldsightError if one is not a finite number."""
        for element, value in zip(entry.elements, entry.values, strict=True):
            if not math.isfinite(value):
                raise WeldsightError(
                    f"{self.path}: `{entry.key:.40}` holds {element!r:.40}. Give plain numbers."
                )
        return entry.values


def _flatten_entries(key: str, value: Any, depth: int = 0) -> Iterator[CalibrationEntry]:
    """Yield an entry for each small array or scalar in the nested `value`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist() if value.size <= MAX_ELEMENT_COUNT else None
    if value is None or depth > MAX_NESTING_DEPTH:
        return
    if isinstance(value, dict) and "data" in value and not isinstance(value["data"], dict):
        # OpenCV and ROS store a matrix as a mapping with rows, cols and data.
        is_matrix = all(_parse_float(value.get(side)) > 1 for side in ("rows", "cols"))
        for entry in _flatten_entries(key, value["data"], depth + 1):
            yield CalibrationEntry(entry.key, entry.elements, entry.is_matrix or is_matrix)
    elif isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value)):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten_entries(f"{key}.{name}" if key else str(name), child, depth + 1)
    else:
        elements = list(islice(_iter_scalars(value), MAX_ELEMENT_COUNT + 1))
        if not 0 < len(elements) <= MAX_ELEMENT_COUNT:
            return
        is_matrix = isinstance(value, list) and 1 < len(value) < len(elements)
        is_rectangular = is_matrix and len({len(list(_iter_scalars(row))) for row in value}) == 1
        yield CalibrationEntry(key or "array", elements, is_rectangular)


def _iter_scalars(value: Any) -> Iterator[Any]:
    """Yield the scalars of nested lists. A string of several numbers yields each of them."""
    if isinstance(value, list):
        for item in value:
            yield from _iter_scalars(item)
    elif isinstance(value, str):
        tokens = re.findall(r"[^\s,;\[\]()]+", value)
        is_array = len(tokens) > 1 and math.isfinite(_parse_float(tokens[0]))
        yield from tokens if is_array else [value]
    else:
        yield value


def _parse_float(element: Any) -> float:
    try:
        return float(element)
    except TypeError, ValueError, OverflowError:
        return math.nan


def _is_under_key(entry: CalibrationEntry, key: str) -> bool:
    return f"{entry.key}.".startswith(f"{key}.")


def _format_keys(entries: list[CalibrationEntry]) -> str:
    keys = [f"`{entry.key:.40}`" for entry in entries[:MAX_LISTED_KEY_COUNT]]
    if len(entries) > MAX_LISTED_KEY_COUNT:
        keys.append("...")
    return ", ".join(keys)
