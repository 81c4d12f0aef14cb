"""Parsing of column names and units from a table's header."""

import re
from itertools import zip_longest

_PATTERN_BY_UNIT = {
    "mm": "mm|millimet(?:er|re)s?",
    "m": "m|met(?:er|re)s?",
    "in": "in|inch|inches",
    "deg": "deg|degrees?|°",
    "rad": "rad|radians?",
}
# Unsupported units are matched too, so that they are rejected and not ignored.
_UNIT = rf"[\[(]?({'|'.join(_PATTERN_BY_UNIT.values())}|[cdnuµμ]m|ft|mils?|mrad|mdeg|gon)[\])]?"
_NAME_AND_UNIT = re.compile(rf"(.*?)(?:[\s_/]?(?:[\s_/]|(?=[\[(])){_UNIT})?")


def parse_unit_row(cells: list[str]) -> list[str]:
    """Return the unit in each cell ("" for none), or an empty list if this is not a row of units.

    A row of units repeats one unit for all three axes. Unlike a header or a comment that mentions
    units, it has other words in less than a third of its cells.
    """
    units = [match[1] if (match := re.fullmatch(_UNIT, cell)) else "" for cell in cells]
    word_count = sum(cell.isalpha() for cell in cells if not re.fullmatch(_UNIT, cell))
    has_unit_per_axis = any(units.count(unit) >= 3 for unit in set(units) - {""})
    return units if has_unit_per_axis and word_count < len(cells) / 3 else []


def has_axis_names(header: list[str]) -> bool:
    """Return whether `header` has column names that end in x, y and z."""
    names, _ = parse_header(header, [])
    return {"x", "y", "z"} <= {name[-1:] for name in names}


def parse_header(header: list[str], unit_row: list[str]) -> tuple[list[str], list[str]]:
    """Return each column's lowercase name and canonical unit ("" for none).

    A unit in `header`, as in `x [mm]`, takes precedence over `unit_row`. Either may be empty.
    """
    names, units = [], []
    for cell, fallback_unit in zip_longest(header, unit_row, fillvalue=""):
        match = _NAME_AND_UNIT.fullmatch(cell.lower())
        name, unit = match.groups("") if match else (cell, "")
        names.append(name)
        units.append(_normalize_unit(unit or fallback_unit))
    return names, units


def _normalize_unit(spelling: str) -> str:
    """Return the canonical symbol of a supported unit, and any other `spelling` unchanged."""
    for unit, pattern in _PATTERN_BY_UNIT.items():
        if re.fullmatch(pattern, spelling):
            return unit
    return spelling
