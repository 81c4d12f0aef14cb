"""Parse the file formats in which other tools save a calibration, into nested dicts and lists."""

import io
import math
import re
import tomllib
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any
from xml.etree import ElementTree

import numpy as np
from yaml import MappingNode, Node, ScalarNode

from weldsight.errors import WeldsightError
from weldsight.io.calibration.number_blocks import parse_number_blocks
from weldsight.io.calibration.opencv_storage import parse_opencv_storage
from weldsight.io.text import read_bytes, read_text
from weldsight.io.yaml_parser import MAX_NESTING_DEPTH, get_top_level_entries, parse_yaml_documents

MAX_FILE_MIB = 4
MAX_ELEMENT_COUNT = 16  # A 4 x 4 matrix. Larger arrays hold corners or per-view poses.
MAX_ARRAY_BYTES = 1024  # Of an .npy member with MAX_ELEMENT_COUNT values, including its header.
# OpenCV's reader rejects XML that other tools write in its style, so it gets only base64 XML.
_OPENCV_STORAGE = re.compile(
    r"""(%YAML|\{).*opencv-(nd-)?matrix|<.*type_id=["']binary""", re.DOTALL
)
_YAML_CONTENT = re.compile(r"\A(%YAML|---|\{)|^\s*(distortion_model|binning_x|roi):", re.MULTILINE)
# NumPy parses an .npy header as Python source, hence TokenError.
_PARSE_ERRORS = (ValueError, OSError, EOFError, SyntaxError, RecursionError, TokenError, zlib.error)

type TopLevelItem = tuple[str, Any]  # A key, which need not be unique, and its value.


def parse_calibration_file(path: Path) -> list[TopLevelItem]:
    """Return the top-level keys and values. The key is empty where the file is a bare array."""
    suffix = path.suffix.lower()
    if suffix in (".pkl", ".pickle", ".p"):
        raise WeldsightError(
            f"{path}: a pickle file can run code, so it is not opened. Save its arrays with "
            "numpy.savez, and import that file."
        )
    try:
        if suffix in (".npy", ".npz"):
            return _parse_numpy(read_bytes(path, MAX_FILE_MIB))
        if suffix == ".mat":
            return _parse_matlab(read_bytes(path, MAX_FILE_MIB))
        return _parse_text(path, read_text(path, MAX_FILE_MIB))
    except _PARSE_ERRORS as error:
        raise WeldsightError(
            f"{path}: not a readable {suffix} file: {error!s:.200}. Export it again."
        ) from None


def _parse_text(path: Path, text: str) -> list[TopLevelItem]:
    content, suffix = text.lstrip(), path.suffix.lower()
    if _OPENCV_STORAGE.match(content):
        return [("", parse_opencv_storage(path, content))]
    if content.startswith("<"):
        if "<!DOCTYPE" in content:
            raise ValueError("XML with a DOCTYPE is not supported")
        return [("", _convert_xml(ElementTree.fromstring(content)))]
    if suffix == ".toml":
        return [("", tomllib.loads(content))]
    if suffix in (".yaml", ".yml", ".json") or _YAML_CONTENT.search(content):
        # YAML includes JSON. A dump of ROS messages repeats itself, so only the first is read.
        documents = parse_yaml_documents(path, content.removeprefix("%YAML:1.0"))
        return [("", _convert_yaml(path, node, set())) for node in documents[:1]]
    return list(parse_number_blocks(text))


def _convert_yaml(path: Path, node: Node, visited: set[Node]) -> Any:
    """Return nested dicts and lists. An alias of a collection may be recursive, and gives None."""
    if isinstance(node, ScalarNode):
        return node.value
    if node in visited:
        return None
    visited.add(node)
    if isinstance(node, MappingNode):
        children = get_top_level_entries(path, [node])
        return {key: _convert_yaml(path, child, visited) for key, child in children.items()}
    return [_convert_yaml(path, child, visited) for child in node.value]


def _convert_xml(element: ElementTree.Element, depth: int = 0) -> Any:
    if depth > MAX_NESTING_DEPTH:
        raise ValueError(f"over the limit of {MAX_NESTING_DEPTH} levels")
    if not len(element):
        return (element.text or "").strip().strip('"') or element.attrib
    children: dict[str, list[Any]] = {}
    for child in element:
        children.setdefault(child.tag, []).append(_convert_xml(child, depth + 1))
    merged = {tag: values if len(values) > 1 else values[0] for tag, values in children.items()}
    if len(merged) == 1 and len(element) > 1:  # <K><row>...</row><row>...</row></K>
        return next(iter(merged.values()))
    return element.attrib | merged


def _parse_numpy(content: bytes) -> list[TopLevelItem]:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return [("", _parse_npy(content))]
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return [
                (member.filename.removesuffix(".npy"), _parse_npy(archive.read(member)))
                for member in archive.infolist()
                if member.file_size <= MAX_ARRAY_BYTES
            ]
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(error) from None


def _parse_npy(content: bytes) -> Any:
    """Return None for a large array, and for pickled objects, which are never loaded."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if dtype.hasobject or math.prod(shape) > MAX_ELEMENT_COUNT or dtype.itemsize > MAX_ARRAY_BYTES:
        return None
    return np.load(io.BytesIO(content))


def _parse_matlab(content: bytes) -> list[TopLevelItem]:
    from scipy.io import loadmat  # SciPy is slow to import.
    from scipy.io.matlab import MatReadError

    try:
        variables = loadmat(io.BytesIO(content), simplify_cells=True)
    except NotImplementedError:
        raise ValueError("it is in version 7.3; give MATLAB's `save` the option -v7") from None
    except (MatReadError, TypeError, IndexError, MemoryError) as error:
        raise ValueError(error) from None
    return [(name, value) for name, value in variables.items() if not name.startswith("__")]
