"""Reading and validation of TOML configuration files, with all errors reported at once."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from weldsight.errors import WeldsightError
from weldsight.io.error_formatting import check_format_version, format_error_cause
from weldsight.io.text import read_text

_MAX_FILE_SIZE_MIB = 1
_MAX_LISTED_ERRORS = 50


def normalize_key(name: str) -> str:
    """Return `name` in snake case: `Lack of fusion` becomes `lack_of_fusion`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


# Field annotation that applies `normalize_key` to a string value.
NormalizedKey = BeforeValidator(
    lambda value: normalize_key(value) if isinstance(value, str) else value
)
# The same with hyphens, which turns "V groove" into "v-groove".
Hyphenated = BeforeValidator(
    lambda value: normalize_key(value).replace("_", "-") if isinstance(value, str) else value
)


class TomlTable(BaseModel):
    """Base class for the schema of a TOML table. It is immutable, and rejects unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True
    )


def read_toml(path: Path, kind: str, max_version: int) -> dict[str, Any]:
    """Return the file's content with normalized keys, after checking its `format_version`.

    `kind` names the file format in error messages. Invalid TOML raises ValueError or
    RecursionError.
    """
    content: dict[str, Any] = _normalize_keys(tomllib.loads(read_text(path, _MAX_FILE_SIZE_MIB)))
    check_format_version(path, kind, content.get("format_version"), max_version)
    return content


def load_toml(path: Path, kind: str, max_version: int) -> dict[str, Any]:
    """Return the result of `read_toml`, or raise `WeldsightError` if the file is not valid TOML."""
    try:
        return read_toml(path, kind, max_version)
    except (ValueError, RecursionError) as error:
        raise WeldsightError(
            f"{path}: not valid TOML ({error}). Use quotes for text, a decimal point for a number, "
            "and / or single quotes for a Windows path."
        ) from None


def format_toml_errors(error: ValidationError, model: type[TomlTable]) -> list[str]:
    """Return a `key: cause` message for each error that validating `model` raised."""
    messages = []
    for details in error.errors()[:_MAX_LISTED_ERRORS]:
        key = _format_key_path(details["loc"])
        is_not_table = details["type"] == "model_type"
        cause = "expected a table" if is_not_table else format_error_cause(details)
        if details["type"] == "extra_forbidden" and (
            similar_key := _find_similar_key(model, details["loc"])
        ):
            cause += f"; is it {similar_key}?"
        if details["type"] == "literal_error":
            cause += f", got {details['input']!r:.40}"
        messages.append(f"{key}: {cause}" if key else cause)
    return messages


def _format_key_path(location: tuple[int | str, ...]) -> str:
    """Return a location such as `spatter.limits row 1.level`, with rows counted from 1."""
    parts = (f" row {part + 1}" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).removeprefix(".")


def _find_similar_key(model: type[TomlTable], location: tuple[int | str, ...]) -> str | None:
    """Return the valid key that is closest to the unknown key at `location`, or None."""
    for part in location[:-1]:
        if isinstance(part, str) and (field := model.model_fields.get(part)):
            table_types = (
                field_type
                for field_type in (field.annotation, *get_args(field.annotation))
                if isinstance(field_type, type) and issubclass(field_type, TomlTable)
            )
            model = next(table_types, TomlTable)
    matches = get_close_matches(str(location[-1]), model.model_fields, n=1)
    return matches[0] if matches else None


def _normalize_keys(value: Any) -> Any:
    """Apply `normalize_key` to the keys of all nested tables."""
    if isinstance(value, list):
        return list(map(_normalize_keys, value))
    if not isinstance(value, dict):
        return value
    normalized = {}
    for key, item in value.items():
        if normalize_key(key) in normalized:
            raise ValueError(f"{key} is given twice, in two spellings")
        normalized[normalize_key(key)] = _normalize_keys(item)
    return normalized
