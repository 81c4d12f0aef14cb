"""Calibration targets: chessboards and ChArUco boards."""

from dataclasses import dataclass

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError

DEFAULT_DICTIONARY = "5x5_1000"
DEFAULT_MARKER_RATIO = 0.75  # Of a marker's side to a square's.
MIN_MARKER_RATIO = 0.2
MIN_SQUARE_MM = 0.2  # A smaller value is most likely in meters.
MAX_SQUARE_MM = 500
CORNER_COUNT_RANGE = range(3, 51)  # Inner corners along one side.


@dataclass(frozen=True)
class CalibrationTarget:
    """A chessboard or ChArUco board. Errors name the command-line option of the invalid field."""

    columns: int  # inner corners
    rows: int
    square_mm: float
    charuco: bool = False
    dictionary: str = DEFAULT_DICTIONARY
    marker_mm: float | None = None  # None selects DEFAULT_MARKER_RATIO

    def __post_init__(self) -> None:
        if self.columns not in CORNER_COUNT_RANGE or self.rows not in CORNER_COUNT_RANGE:
            raise WeldsightError(
                f"--board {self}: each side must have {CORNER_COUNT_RANGE[0]} to "
                f"{CORNER_COUNT_RANGE[-1]} inner corners."
            )
        if not MIN_SQUARE_MM <= self.square_mm <= MAX_SQUARE_MM:
            raise WeldsightError(
                f"--square {self.square_mm:g}: give a square's side in millimeters, "
                f"{MIN_SQUARE_MM} to {MAX_SQUARE_MM}."
            )
        marker_mm = self.marker_mm
        if marker_mm is not None and not MIN_MARKER_RATIO < marker_mm / self.square_mm < 1:
            raise WeldsightError(
                f"--marker {marker_mm:g}: a marker's side must be between {MIN_MARKER_RATIO:.0%} "
                f"and 100% of --square {self.square_mm:g}."
            )

    def __str__(self) -> str:
        return f"{self.columns}x{self.rows}"

    @property
    def corner_count(self) -> int:
        """The number of inner corners."""
        return self.columns * self.rows

    @property
    def dictionary_name(self) -> str:
        """`dictionary` in OpenCV's spelling, without the prefix."""
        return self.dictionary.upper().removeprefix("DICT_")

    def format_options(self) -> str:
        """Return the command-line options that describe this board."""
        options = f"--board {self} --square {self.square_mm:g}"
        if self.charuco:
            options += f" --charuco --dictionary {self.dictionary}"
        if self.marker_mm:
            options += f" --marker {self.marker_mm:g}"
        return options

    def matches_size(self, specified: CalibrationTarget) -> bool:
        """Return whether `specified` has this board's corner counts, in either order.

        Other tools miss the outer corners of a board without a margin, so `specified` may omit
        them.
        """
        own_counts = np.sort((self.columns, self.rows))
        difference = own_counts - np.sort((specified.columns, specified.rows))
        return difference.tolist() in ([0, 0], [2, 2])

    def compute_corners_mm(self) -> Floats:
        """Return the (rows * columns, 3) corners in row-major order, relative to their center."""
        x, y = np.meshgrid(*(np.arange(n) - (n - 1) / 2 for n in (self.columns, self.rows)))
        return np.asarray(
            np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]) * self.square_mm
        )

    def build_charuco_board(self) -> cv2.aruco.CharucoBoard:
        """Return OpenCV's model of this board. Raise WeldsightError if `dictionary` is invalid."""
        dictionary_id = getattr(cv2.aruco, f"DICT_{self.dictionary_name}", None)
        if dictionary_id is None:
            raise WeldsightError(
                f"--dictionary {self.dictionary}: unknown. Use one of OpenCV's, such as 4x4_50."
            )
        dictionary = cv2.aruco.getPredefinedDictionary(dictionary_id)
        square_counts = (self.columns + 1, self.rows + 1)
        if square_counts[0] * square_counts[1] // 2 > len(dictionary.bytesList):
            raise WeldsightError(f"--dictionary {self.dictionary}: too few markers for {self}.")
        marker_mm = self.marker_mm or DEFAULT_MARKER_RATIO * self.square_mm
        return cv2.aruco.CharucoBoard(square_counts, self.square_mm, marker_mm, dictionary)
