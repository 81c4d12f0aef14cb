"""Parser for OpenCV's FileStorage formats (YAML, XML and JSON), based on cv2.FileStorage."""

import base64
import math
import re
from pathlib import Path
from typing import Any

import cv2

from weldsight.errors import WeldsightError
from weldsight.io.yaml_parser import MAX_NESTING_DEPTH

MAX_BRACKET_COUNT = 10_000
MAX_KEY_COUNT = 1000  # Of one mapping. OpenCV's lookup of a key is linear in their number.
MAX_SEQUENCE_LENGTH = 19  # Longer sequences hold detected corners, not parameters.
_BASE64_START = re.compile(r"""(?:[!^:]binary\b[ |]*|["']binary["']\s*>|\$base64\$)\s*(.{0,32})""")
# OpenCV hangs on base64 data that does not begin with a valid element type.
_VALID_BASE64_HEADERS = {
    base64.b64encode(f"{count}{type_code}".ljust(24).encode()).decode()
    for count in ("", 1, 2, 3, 4)
    for type_code in "ucwsifd"
}


def parse_opencv_storage(path: Path, text: str) -> Any:
    """Return the numbers, strings and short lists in `text` as nested dicts.

    `path` names the file in errors.
    """
    if sum(map(text.count, "[{<")) > MAX_BRACKET_COUNT:
        raise _build_parse_error(path, f"over the limit of {MAX_BRACKET_COUNT:,} brackets")
    if not _VALID_BASE64_HEADERS.issuperset(_BASE64_START.findall(text)):
        raise _build_parse_error(path, "its base64 data is corrupt")
    try:
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _convert_node(storage.root())
    except OverflowError:
        raise _build_parse_error(path, f"over the limit of {MAX_KEY_COUNT:,} keys") from None
    except (cv2.error, SystemError, ValueError) as error:
        if match := re.search(r"\((\d+)\): (.*)'\s*$", str(error.__cause__ or error)):
            cause = f"line {match[1]}: {match[2].rstrip('!.'):.100}"
        else:
            cause = "it does not begin as OpenCV writes it"
        raise _build_parse_error(path, cause) from None


def _convert_node(node: cv2.FileNode, depth: int = 0) -> Any:
    """Return nested dicts and lists. A list that is too long or too deep becomes None."""
    if depth > MAX_NESTING_DEPTH or node.isNone():
        return None
    if node.isMap():
        if len(keys := node.keys()) > MAX_KEY_COUNT:
            raise OverflowError
        return {key: _convert_node(node.getNode(key), depth + 1) for key in keys}
    if not node.isSeq():
        return _convert_scalar(node)
    if node.size() > MAX_SEQUENCE_LENGTH:
        return None
    return [_convert_node(node.at(index), depth + 1) for index in range(node.size())]


def _convert_scalar(node: cv2.FileNode) -> float | str:
    if node.isString():
        return node.string()
    # For any other type, `real` would return the largest float.
    return node.real() if node.isInt() or node.isReal() else math.nan


def _build_parse_error(path: Path, cause: str) -> WeldsightError:
    return WeldsightError(f"{path}: not a readable OpenCV file: {cause}. Fix it, or save it again.")
