"""User-facing messages for invalid input files."""

from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from weldsight.errors import WeldsightError

_MAX_LISTED_ERRORS = 10
_CAUSE_BY_ERROR_TYPE = {"extra_forbidden": "unknown key", "missing": "missing"}


def format_error_cause(details: ErrorDetails) -> str:
    """Return pydantic's message for one error, without its Python-specific parts."""
    message = details["msg"].removeprefix("Value error, ").partition(" or instance of ")[0]
    return _CAUSE_BY_ERROR_TYPE.get(details["type"], message)


def format_first_error(error: ValidationError) -> str:
    """Return the field and cause of the first error, and its value if that is a scalar."""
    details = error.errors(include_url=False)[0]
    field, cause = ".".join(map(str, details["loc"])), format_error_cause(details)
    if not field:
        return cause
    is_scalar = isinstance(details["input"], str | float | int | None)
    return f"{field:.100}: {cause}" + (f" (found {details['input']!r:.40})" if is_scalar else "")


def check_format_version(path: str | Path, kind: str, version: object, max_version: int) -> None:
    """Raise WeldsightError if `version` is an integer above `max_version`.

    `kind` names the file format in the message, such as "rig".
    """
    if isinstance(version, int) and version > max_version:
        raise WeldsightError(
            f"{path}: {kind} format {version} is newer than this release reads ({max_version}). "
            "Upgrade weldsight."
        )


def raise_collected_errors(messages: list[str]) -> None:
    """Raise one WeldsightError that lists the first `messages` and counts the rest, if any."""
    if not messages:
        return
    lines = messages[:_MAX_LISTED_ERRORS]
    if omitted_count := len(messages) - len(lines):
        lines.append(f"and {omitted_count} more.")
    raise WeldsightError("\n".join(lines))
