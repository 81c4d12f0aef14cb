"""`weldsight stripe` on third-party frames that are not in the training data."""

import re
import subprocess
import sys

import pytest
from support import SHARED, invoke_cli, read_csv_rows, requires_real_data

pytestmark = requires_real_data
DATA = SHARED / "data"


def run_stripe_command(input_path, output_directory):
    """Return the rows of `frames.csv`."""
    assert invoke_cli("stripe", input_path, "-o", output_directory, "--no-overlays").returncode == 0
    return read_csv_rows(output_directory / "frames.csv")


# The bounds are slightly looser than the benchmark's figures, which vary between float32 and bf16.
@pytest.mark.parametrize(
    ("subset", "min_found_percent", "max_stray_percent"), [("clean", 98, 0.7), ("disturbed", 94, 1)]
)
def test_reference_scorer_meets_bounds(tmp_path, subset, min_found_percent, max_stray_percent):
    rows = run_stripe_command(DATA / "stripe" / subset, tmp_path)
    scorer, reference = SHARED / "tools/score_stripe.py", DATA / "stripe/reference.csv"
    output = subprocess.check_output(
        [sys.executable, scorer, reference, tmp_path / "centerline.csv"], text=True
    )
    scores = re.search(r"(\d+) frames: found (.*)%, stray (.*)%", output)
    frame_count, found_percent, stray_percent = scores.groups()
    assert int(frame_count) == len(rows)
    assert float(found_percent) >= min_found_percent
    assert float(stray_percent) <= max_stray_percent


def test_calibration_targets_without_laser_are_lost(tmp_path):
    rows = run_stripe_command(DATA / "robot-rig/laser-off", tmp_path)
    assert {row["status"] for row in rows} == {"lost"}
    assert read_csv_rows(tmp_path / "centerline.csv") == []


@pytest.mark.parametrize("path", ["robot-rig/scan", "stripe/unlabelled/fillet-vertical.avi"])
def test_vertical_orientation_is_detected(tmp_path, path):
    rows = run_stripe_command(DATA / path, tmp_path)
    assert {row["orientation"] for row in rows} == {"vertical"}
