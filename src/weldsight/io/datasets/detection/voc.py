"""Reader for Pascal VOC labels: one XML file per image, in pixels."""

from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from weldsight.annotations import Annotation
from weldsight.array_types import Size
from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.class_names import ClassList
from weldsight.io.datasets.detection.path_resolution import DirectoryListing
from weldsight.io.datasets.detection.sample import DetectionSample, build_sample, read_image_size
from weldsight.io.datasets.detection.validation import DatasetValidator
from weldsight.io.datasets.labelme import check_declared_size
from weldsight.io.text import read_bytes

_MAX_FILE_SIZE_MIB = 16
_MAX_NESTING_DEPTH = 16
_MAX_ELEMENT_COUNT = 200_000


def read_voc_sample(
    path: Path, images: DirectoryListing, classes: ClassList | None, validator: DatasetValidator
) -> DetectionSample:
    """Read one Pascal VOC file. With `classes=None`, any class name is accepted."""
    root = _parse_xml(path)
    if root.tag != "annotation":
        raise WeldsightError(
            f"{_get_location(root)}: not Pascal VOC; the root element is <{root.tag:.40}>, not "
            "<annotation>. Export as Pascal VOC, or move the file out of the directory."
        )
    # The file's own stem takes precedence, as renaming files does not update <filename>.
    declared_path = PureWindowsPath(root.findtext("filename", "").strip())
    image_path = (
        images.find_file(path.stem)
        or images.find_file(declared_path.name)
        or images.find_file(declared_path.stem)
    )
    if image_path is None:
        location = _get_location(next(root.iter("filename"), root))
        raise WeldsightError(
            f"{location}: the image {declared_path.name or path.stem:.200} is missing from "
            f"{images.directory}. Add it, or remove this file."
        )
    size_px = read_image_size(image_path)
    if (size := root.find("size")) is not None:
        width = _parse_child_number(size, "width", default="0")
        height = _parse_child_number(size, "height", default="0")
        check_declared_size(_get_location(size), (width, height), size_px)
    annotations = []
    for element in root.iterfind("object"):
        with validator.collect_errors():
            annotations.append(_parse_object(element, size_px, classes, validator))
    return build_sample(image_path, size_px, annotations)


def _parse_object(
    element: Element, size_px: Size, classes: ClassList | None, validator: DatasetValidator
) -> Annotation | None:
    """Return the annotation of an <object>, or None if it has no area."""
    name, box, polygon = map(element.find, ("name", "bndbox", "polygon"))
    if name is None or box is None:
        missing_tag = "name" if name is None else "bndbox"
        raise WeldsightError(f"{_get_location(element)}: <object> has no <{missing_tag}>. Add it.")
    label = name.text or ""
    if classes:
        classes.check_name(_get_location(name), label)
    if polygon is not None and len(polygon) >= 6:  # Roboflow writes <x1>, <y1>, <x2>, ...
        coordinates_px = [_parse_number(child) for child in polygon[: len(polygon) // 2 * 2]]
        polygon_px = np.reshape(coordinates_px, (-1, 2))
        return validator.validate_polygon(_get_location(polygon), label, polygon_px, size_px)
    x0, y0, x1, y1 = (_parse_child_number(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
    return validator.validate_box(_get_location(box), label, [(x0, y0), (x1, y1)], size_px)


def _parse_child_number(parent: Element, tag: str, default: str = "") -> float:
    """Return the number in the child `tag`, which is required unless `default` is given."""
    if (element := parent.find(tag)) is not None:
        return _parse_number(element, default)
    if not default:
        raise WeldsightError(f"{_get_location(parent)}: <{parent.tag}> has no <{tag}>. Add it.")
    return float(default)


def _parse_number(element: Element, default: str = "") -> float:
    text = (element.text or "").strip() or default
    try:
        return float(text)
    except ValueError:
        raise WeldsightError(
            f"{_get_location(element)}: <{element.tag}> must be a number such as 12.5, "
            f"got {text!r:.40}."
        ) from None


def _get_location(element: Element) -> str:
    return element.attrib["location"]


def _parse_xml(path: Path) -> Element:
    """Return the root element, with lowercase tags and `file:line` as the only attribute.

    ElementTree's own parser neither keeps line numbers nor rejects entity definitions.
    """
    parser, builder = expat.ParserCreate(), TreeBuilder()
    depth = element_count = 0

    def start_element(tag: str, _attributes: object) -> None:
        nonlocal depth, element_count
        depth += 1
        element_count += 1
        location = f"{path}:{parser.CurrentLineNumber}"
        if depth > _MAX_NESTING_DEPTH:
            raise WeldsightError(
                f"{location}: over the limit of {_MAX_NESTING_DEPTH} levels. Export it again."
            )
        if element_count > _MAX_ELEMENT_COUNT:
            raise WeldsightError(
                f"{location}: over the limit of {_MAX_ELEMENT_COUNT:,} elements. Export it again."
            )
        builder.start(tag.lower(), {"location": location})

    def end_element(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    def reject_entity(*_: object) -> None:
        raise WeldsightError(
            f"{path}:{parser.CurrentLineNumber}: defines an XML entity, which can expand without "
            "limit. Remove the DOCTYPE."
        )

    parser.StartElementHandler = start_element
    parser.EndElementHandler = end_element
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = reject_entity
    try:
        parser.Parse(read_bytes(path, _MAX_FILE_SIZE_MIB), True)
    # An unsupported encoding raises ValueError or LookupError.
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise WeldsightError(
            f"{path}:{parser.CurrentLineNumber}: not valid XML: {str(error).partition(':')[0]}. "
            "Fix it, and save it as UTF-8."
        ) from None
    return builder.close()
