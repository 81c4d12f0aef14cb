"""Parsing of YAML into nodes, which keep their line numbers and do not expand aliases."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from weldsight.errors import WeldsightError

# Limits on the time and memory that parsing may take.
MAX_NESTING_DEPTH = 16
MAX_ALIAS_COUNT = 16
MAX_ENTRY_COUNT = 100_000


def parse_yaml_documents(path: Path, text: str) -> list[yaml.Node]:
    """Return the root node of each document in `text`. `path` is used in error messages.

    Tabs, and the no-break spaces of text copied from a web page, count as spaces.
    """
    text = text.replace("\N{NO-BREAK SPACE}", " ").expandtabs(2)
    try:
        _check_limits(path, text)
        return list(yaml.compose_all(text, yaml.SafeLoader))
    # An invalid escape sequence raises ValueError or OverflowError.
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it contains a forbidden character"
        raise WeldsightError(
            f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem:.200}. "
            "Fix it; a Windows path needs single quotes or none."
        ) from None


def get_top_level_entries(path: Path, documents: Iterable[yaml.Node]) -> dict[str, yaml.Node]:
    """Return the non-empty top-level values of `documents` by key. Duplicate keys are errors."""
    entries: dict[str, yaml.Node] = {}
    for document in documents:
        if not isinstance(document, yaml.MappingNode):
            continue
        for key, node in document.value:
            if isinstance(key, yaml.ScalarNode) and node.value and not node.tag.endswith(":null"):
                if key.value in entries:  # PyYAML's loaders would silently keep the last value.
                    raise WeldsightError(
                        f"{format_yaml_location(path, key)}: {key.value!r:.40} is given twice. "
                        "Remove one."
                    )
                entries[key.value] = node
    return entries


def format_yaml_location(path: Path, element: yaml.Node | yaml.Event) -> str:
    """Return `path:line` for the start of `element`."""
    return f"{path}:{element.start_mark.line + 1 if element.start_mark else 1}"


def _check_limits(path: Path, text: str) -> None:
    depth = alias_count = 0
    for event_count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            alias_count += 1

        if depth > MAX_NESTING_DEPTH:
            limit = f"{MAX_NESTING_DEPTH} levels"
        elif alias_count > MAX_ALIAS_COUNT:
            limit = f"{MAX_ALIAS_COUNT} aliases"
        elif event_count > MAX_ENTRY_COUNT:
            limit = f"{MAX_ENTRY_COUNT:,} entries"
        else:
            continue
        raise WeldsightError(
            f"{format_yaml_location(path, event)}: over the limit of {limit}. "
            "Remove the entries that weldsight does not read."
        )
