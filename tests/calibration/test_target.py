from dataclasses import replace

import pytest
from boards import CHARUCO

from weldsight import WeldsightError
from weldsight.calibration.corner_detection import find_corners
from weldsight.calibration.target import CalibrationTarget
from weldsight.calibration.target_printing import draw_board_page
from weldsight.io.figures import render_figure


@pytest.mark.parametrize(
    ("board", "expected_paper"),
    [
        (CalibrationTarget(9, 6, 25), "A4"),
        (CalibrationTarget(5, 8, 40, charuco=True, dictionary="4x4_50"), "A3"),
    ],
)
def test_printed_board_has_true_scale(board, expected_paper):
    page, paper = draw_board_page(board)
    page.set_dpi(101.6)  # 4 px per millimeter
    corners = find_corners(render_figure(page), board)
    assert paper == expected_paper
    assert (corners.board, len(corners.ids)) == (board, board.columns * board.rows)
    actual_mm = (corners.points_px - corners.points_px.mean(axis=0)) / 4
    assert actual_mm == pytest.approx(board.compute_corners_mm()[corners.ids, :2], abs=0.02)


def test_printed_caption_lists_all_options():
    board = CalibrationTarget(3, 4, 20, charuco=True, dictionary="4x4_50", marker_mm=12)
    page, _ = draw_board_page(board)
    expected = "--board 3x4 --square 20 --charuco --dictionary 4x4_50 --marker 12"
    assert page.axes[0].texts[0].get_text().endswith(expected)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"columns": 2}, "--board"),
        ({"square_mm": 0.025}, "--square"),
        ({"square_mm": float("nan")}, "--square"),
        ({"marker_mm": 18}, "--marker"),
        ({"dictionary": "9x9"}, "--dictionary"),
        ({"dictionary": "4x4_50", "columns": 20}, "too few markers"),
    ],
)
def test_invalid_board_is_rejected(fields, message):
    with pytest.raises(WeldsightError, match=message):
        replace(CHARUCO, **fields).build_charuco_board()
