"""Helpers that several test modules share."""

import contextlib
import csv
import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from weldsight.cli.main import app
from weldsight.simulation.defects.scenes import simulate_weld
from weldsight.simulation.joints import Joint
from weldsight.simulation.laser import Look, shine
from weldsight.simulation.scenes import simulate
from weldsight.simulation.sensor import Sensor
from weldsight.simulation.sightings import TRACKING_SENSOR, sight

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
requires_real_data = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the real frames are not beside the checkout"
)
requires_chromium = pytest.mark.skipif(
    not shutil.which("chromium"), reason="Chromium is not installed"
)
GROOVE = Joint("v-groove", gap_mm=0, bevel_deg=40)
RIG = TRACKING_SENSOR.rig()


def simulate_stripe_scene(joint=GROOVE, size=(960, 720), arc=False, seed=0, **look):
    """Render `joint` under a laser. The remaining keywords are fields of Look."""
    rng = np.random.default_rng(seed)
    rows_px = Sensor(size, mm_per_px=55 / size[0], triangulation_deg=45).view(joint)
    laser = shine(rng, rows_px, size[1], Look(**{"sigma_px": max(1, size[1] / 300)} | look))
    return simulate(rng, size, laser=laser, arc=arc, workshop=False)


def simulate_weld_image(*defects, seed=1, size=(512, 384)):
    """Render a steel weld with the named defects."""
    return simulate_weld(np.random.default_rng([seed, 41]), size, "steel", defects)


def draw_gaussian_line(rows_px, height, sigma_px=2.0, peak=200.0):
    """Draw a noiseless Gaussian line without the simulator. Columns with a NaN row stay dark."""
    offset = (np.arange(height)[:, None] - rows_px) / sigma_px
    return np.nan_to_num(peak * np.exp(-0.5 * offset**2)).clip(0, 255).round().astype(np.uint8)


def build_command(*arguments):
    """Return the argument list that runs `weldsight` in a subprocess."""
    return [sys.executable, "-m", "weldsight", *map(str, arguments)]


def run_cli(*arguments, **options):
    """Run `weldsight` in a subprocess, and assert that it prints no traceback."""
    result = subprocess.run(
        build_command(*arguments), capture_output=True, text=True, check=False, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def invoke_cli(*arguments, cwd="."):
    """Like `run_cli`, but in this process, which saves two seconds of imports."""
    with contextlib.chdir(cwd):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


def evaluate_in_browser(page, expression, directory, *flags):
    """Load `page` in Chromium, and return the value of a JavaScript `expression` and the DOM."""
    probe = f"addEventListener('load', () => document.title = JSON.stringify({expression}))"
    (directory / "probed.html").write_bytes(
        page.read_bytes() + f"<script>{probe}</script>".encode()
    )
    flags += ("--headless", "--disable-gpu", "--no-first-run", "--enable-logging=stderr")
    flags += ("--disable-background-networking", "--disable-component-update")
    flags += ("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={directory / 'profile'}")
    if os.geteuid() == 0:
        flags += ("--no-sandbox",)
    result = subprocess.run(
        ["chromium", *flags, "--dump-dom", directory / "probed.html"],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    assert not re.findall(".*:CONSOLE.*", result.stderr)
    return json.loads(
        html.unescape(re.search("<title>(.*)</title>", result.stdout)[1])
    ), result.stdout


def read_csv_rows(path):
    """Return the rows of a CSV file as dictionaries."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def render_joint(joint, seed=0, **options):
    """Render `joint` under the tracking sensor, with its ground truth point."""
    return sight(np.random.default_rng(seed), joint, **{"look": Look(sigma_px=2.5)} | options)


def compute_error_mm(seam, sample):
    """Return the distance between the tracked point and the ground truth."""
    return np.linalg.norm(seam.point_mm - sample.point_mm)
