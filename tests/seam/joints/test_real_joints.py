"""Joints in third-party recordings. Their positions are model-labeled, to about 4 px."""

import numpy as np
import pytest
from support import SHARED, read_csv_rows, requires_real_data, run_cli

from weldsight.io.images import read_image

pytestmark = requires_real_data
STRIPE_DATA = SHARED / "data/stripe"


@pytest.mark.parametrize(("is_mirrored", "min_point_count"), [(False, 19), (True, 18)])
def test_most_frames_give_point_and_none_is_wrong(first_seam, is_mirrored, min_point_count):
    frame_count = point_count = 0
    for row in read_csv_rows(STRIPE_DATA / "joints.csv"):
        for path in STRIPE_DATA.glob(f"*/{row['frame']}[.~]*"):
            frame, expected_x_px = read_image(path), float(row["seam_px"])
            width_px = frame.shape[1]
            if is_mirrored:
                frame, expected_x_px = frame[:, ::-1], width_px - 1 - expected_x_px
            seam = first_seam(frame, row["joint"], rig=None)
            frame_count += 1
            if seam.point_px is not None:
                point_count += 1
                assert abs(seam.point_px[0] - expected_x_px) < 0.01 * width_px, path
    assert frame_count == 21
    assert point_count >= min_point_count


def test_stepped_fillet_video_gives_stable_point(tmp_path):
    video = STRIPE_DATA / "unlabelled/fillet-vertical.avi"
    run_cli("track", video, "--joint", "fillet", "-o", tmp_path, "--no-overlays")
    rows = [row for row in read_csv_rows(tmp_path / "seam.csv") if row["status"] == "tracking"]
    assert len(rows) > 0.85 * 145
    assert np.abs(np.diff([float(row["y_px"]) for row in rows])).max() < 6


def test_closed_butt_scan_gives_smooth_curve(tmp_path):
    run_cli("track", SHARED / "data/robot-rig/scan", "--joint", "butt", "-o", tmp_path)
    rows = read_csv_rows(tmp_path / "seam.csv")
    indices = np.flatnonzero([row["status"] == "tracking" for row in rows])
    y_px = np.array([float(rows[index]["y_px"]) for index in indices])
    assert len(indices) >= 0.9 * 27
    assert np.abs(np.polynomial.Polynomial.fit(indices, y_px, 4)(indices) - y_px).max() < 4
