"""Rendering of a calibration board for printing at true scale."""

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from weldsight.array_types import Floats
from weldsight.calibration.target import CalibrationTarget

PAPER_SIZES_MM = {"A4": (297, 210), "A3": (420, 297), "A2": (594, 420), "A1": (841, 594)}
MARGIN_MM = 14.0
RULER_LENGTH_MM = 100
MM_PER_INCH = 25.4


def draw_board_page(board: CalibrationTarget) -> tuple[Figure, str]:
    """Return a page with `board` and a ruler, and the name of the smallest paper that fits."""
    size_mm = np.array([board.columns + 1, board.rows + 1]) * board.square_mm
    paper_name, page_mm = _select_paper(size_mm + 2 * MARGIN_MM, board.columns >= board.rows)
    figure = Figure(figsize=tuple(page_mm / MM_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, page_mm[0]), ylim=(page_mm[1], 0))
    axes.set_axis_off()
    unit_square = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    polygons_mm = [
        (page_mm - size_mm) / 2 + (left_mm, top_mm) + unit_square * side_mm
        for left_mm, top_mm, side_mm in _list_black_squares(board)
    ]
    # Separate patches would show hairlines where they touch, so all form one path.
    path = Path.make_compound_path_from_polys(np.array(polygons_mm))
    axes.add_artist(PathPatch(path, linewidth=0, facecolor="k"))
    ruler_y_mm = page_mm[1] - 6
    axes.plot((10, 10 + RULER_LENGTH_MM), (ruler_y_mm, ruler_y_mm), "k|-", linewidth=0.6)
    caption = f" This line is {RULER_LENGTH_MM} mm.   {board.format_options()}"
    axes.text(10, ruler_y_mm - 1.5, caption, fontsize=7)
    return figure, paper_name


def _select_paper(min_size_mm: Floats, is_landscape: bool) -> tuple[str, Floats]:
    """Return the name and the (2,) size of the smallest standard paper, else of a custom one."""
    for name, landscape_mm in PAPER_SIZES_MM.items():
        size_mm = np.array(landscape_mm if is_landscape else landscape_mm[::-1], float)
        if (size_mm >= min_size_mm).all():
            return name, size_mm
    return f"{min_size_mm[0]:.0f} x {min_size_mm[1]:.0f} mm", min_size_mm


def _list_black_squares(board: CalibrationTarget) -> list[tuple[float, float, float]]:
    """Return the left, top and side, in millimeters, of each black square and marker bit."""
    side_mm = board.square_mm
    squares = [
        (column * side_mm, row * side_mm, side_mm)
        for row, column in np.ndindex(board.rows + 1, board.columns + 1)
        if (row + column) % 2 == 0
    ]
    if board.charuco:
        pattern = board.build_charuco_board()
        dictionary = pattern.getDictionary()
        bit_count = dictionary.markerSize + 2  # along one side, including the border
        bit_mm = pattern.getMarkerLength() / bit_count
        for marker_id, corners_mm in zip(pattern.getIds(), pattern.getObjPoints(), strict=True):
            left_mm, top_mm = np.reshape(corners_mm, (4, 3))[0, :2]
            bits = cv2.aruco.generateImageMarker(dictionary, int(marker_id), bit_count)
            squares += [
                (left_mm + x * bit_mm, top_mm + y * bit_mm, bit_mm)
                for y, x in np.argwhere(bits == 0)
            ]
    return squares
