"""Validation of class names and annotations, shared by all detection formats."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np

from weldsight.annotations import Annotation
from weldsight.array_types import Floats, Size
from weldsight.errors import WeldsightError

# A box that exceeds the image by more than this fraction of its side, plus the margin, was
# labeled on another image. Empirical.
MAX_OVERSHOOT_FRACTION = 0.05
_OVERSHOOT_MARGIN_PX = 1
_ROUNDING_TOLERANCE_PX = 0.5  # An overshoot up to this is rounding, and is clipped silently.
MAX_CLASS_COUNT = 1000

type _Points = Sequence[Sequence[float]] | Floats


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores case, outer whitespace and Unicode variants."""
    return unicodedata.normalize("NFKC", name.strip()).casefold()


class DatasetValidator:
    """Collects the classes, errors and notes of one data set while it is read.

    A `location` argument is `file:line`, for messages.
    """

    def __init__(self) -> None:
        self.errors: list[str] = []
        self._class_name_by_key: dict[str, str] = {}
        self._declared_keys: dict[str, None] = {}  # An ordered set.
        self._locations_by_note: defaultdict[str, list[str]] = defaultdict(list)
        self._cache: dict[tuple[object, Path], Any] = {}

    @property
    def classes(self) -> tuple[str, ...]:
        """The declared class names in their order, then all others alphabetically."""
        undeclared_keys = sorted(self._class_name_by_key.keys() - self._declared_keys)
        keys = [*self._declared_keys, *undeclared_keys]
        return tuple(self._class_name_by_key[key] for key in keys)

    @property
    def notes(self) -> list[str]:
        """One line for each distinct note, with its count and its first location."""
        return [
            f"{note}: {len(locations)}, {'first at' if len(locations) > 1 else 'at'} {locations[0]}"
            for note, locations in self._locations_by_note.items()
        ]

    def add_note(self, note: str, location: str | Path) -> None:
        """Record one occurrence of something that was clipped, skipped or assumed."""
        self._locations_by_note[note].append(str(location))

    def call_cached[Result](self, function: Callable[[Path], Result], directory: Path) -> Result:
        """Return `function(directory)`, computed once per data set.

        Without the cache, N subdirectories would each search their parent's N entries.
        """
        if (function, directory) not in self._cache:
            self._cache[function, directory] = function(directory)
        return cast("Result", self._cache[function, directory])

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Suppress a WeldsightError or OSError in the block, and append it to `errors`."""
        try:
            yield
        except WeldsightError as error:
            self.errors.append(str(error))
        except OSError as error:
            self.errors.append(
                f"{error.filename!s:.300}: {error.strerror}. Check the path and its permissions."
            )

    def declare_classes(self, location: str | Path, names: Iterable[str]) -> None:
        """Register the classes that the data set lists, which fixes their order in `classes`."""
        for name in names:
            self._declared_keys[normalize_name(self._register_class(location, name))] = None

    def validate_box(
        self, location: str, label: str, points_px: _Points, size_px: Size
    ) -> Annotation | None:
        """Return the bounding box of (K, 2) points, clipped to an image of `size_px`.

        Returns None if the box has no area. Raises WeldsightError if it is far outside the image.
        """
        # Python floats: NumPy is five times slower per box, and a data set may have millions.
        label = self._register_class(location, label)
        width, height = size_px
        xs, ys = zip(*points_px, strict=True)
        if not all(map(math.isfinite, xs + ys)):
            raise WeldsightError(f"{location}: a coordinate is not a finite number. Fix it.")
        x0, y0, x1, y1 = min(xs), min(ys), max(xs), max(ys)
        overshoot_x, overshoot_y = max(-x0, x1 - width), max(-y0, y1 - height)
        left, top, right, bottom = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
        is_empty = left >= right or top >= bottom
        if (
            overshoot_x > MAX_OVERSHOOT_FRACTION * width + _OVERSHOOT_MARGIN_PX
            or overshoot_y > MAX_OVERSHOOT_FRACTION * height + _OVERSHOOT_MARGIN_PX
            or (is_empty and not any(0 <= x <= width and 0 <= y <= height for x, y in points_px))
        ):
            raise WeldsightError(
                f"{location}: the {label} from ({x0:.5g}, {y0:.5g}) to ({x1:.5g}, {y1:.5g}) px "
                f"extends outside the {width} x {height} px image. "
                "Fix it, or restore the image that was labeled."
            )
        if is_empty:
            self.add_note("Boxes with no area, skipped", location)
            return None
        if max(overshoot_x, overshoot_y) > _ROUNDING_TOLERANCE_PX:
            self.add_note("Boxes slightly outside their image, clipped", location)
        return Annotation(label, np.array([left, top, right, bottom], float))

    def validate_polygon(
        self, location: str, label: str, polygon_px: Floats, size_px: Size
    ) -> Annotation | None:
        """Return the result of `validate_box`, with the clipped (K, 2) polygon as its outline."""
        annotation = self.validate_box(location, label, polygon_px.tolist(), size_px)
        if annotation is None:
            return None
        return Annotation(annotation.label, annotation.box_px, np.clip(polygon_px, 0, size_px))

    def _register_class(self, location: str | Path, name: str) -> str:
        """Return the class's canonical name, which is the first spelling that was registered."""
        if not (key := normalize_name(name)):
            raise WeldsightError(f"{location}: a class name is empty. Name the class.")
        if key in self._class_name_by_key:
            return self._class_name_by_key[key]
        if not {"Cc", "Cs"}.isdisjoint(map(unicodedata.category, key)):
            raise WeldsightError(
                f"{location}: the class {name!r:.60} contains a control character. Rename it."
            )
        if len(self._class_name_by_key) == MAX_CLASS_COUNT:
            raise WeldsightError(
                f"{location}: over the limit of {MAX_CLASS_COUNT} classes. "
                "Use one class for each type of defect, not for each instance."
            )
        return self._class_name_by_key.setdefault(key, unicodedata.normalize("NFC", name.strip()))
