"""Tests of `weldsight run`, with real processes, sockets and signals."""

import json
import re
import signal
import socket
import subprocess
import urllib.request

import numpy as np
import psutil
import pytest
from cell_helpers import requires_mbpoll, wait_until
from support import RIG, build_command, render_joint, run_cli
from typer.testing import CliRunner

from weldsight.cell.config.loader import load_cell_config
from weldsight.cell.supervisor import Supervisor
from weldsight.cli.main import app
from weldsight.errors import WeldsightError
from weldsight.io.images import write_image
from weldsight.simulation.workpiece import DEFAULT_JOINTS

CELL_TOML = """
[camera]
source = "simulator"
frames_per_s = 50
[tracking]
joint = "fillet"
max_age_ms = 500  # this machine may be busy
[rsi]
mode = "relative"
port = 0
[recording]
folder = "recordings"
before_s = 0.1
after_s = 0.1
memory_mb = 200
reserve_gb = 0
[simulator]
speed_mm_per_s = 40
"""


def start_cell(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(build_command("run", *arguments), **pipes)


def wait_for_log(cell, *patterns):
    """Read standard error until every pattern matches, and return the first group of each."""
    log = ""
    while not all(matches := [re.search(pattern, log) for pattern in patterns]):
        line = cell.stderr.readline()
        assert line, log
        log += line
    return [match[1] for match in matches]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@requires_mbpoll
def test_cell_steers_restarts_killed_camera_and_replays_recording(tmp_path):
    (tmp_path / "cell.toml").write_text(CELL_TOML)
    cell = start_cell(tmp_path / "cell.toml", "--modbus-port", 0, "--http-port", 0, "--json")
    try:
        port, url = wait_for_log(cell, r"modbus at port (\d+)", r"console at (\S+):")

        def get_state():
            with urllib.request.urlopen(f"{url}api/state") as response:
                return json.load(response)

        def poll_status():
            poll = ["mbpoll", "-0", "-1", "-p", port, "-t", "3", "-r", "1", "127.0.0.1"]
            return subprocess.check_output(poll, text=True).split()[-1]

        wait_until(lambda: poll_status() == "1")
        wait_until(lambda: "worst_mm" in json.dumps(get_state()))
        addresses = [
            connection.laddr.ip
            for worker in cell.children()
            for connection in worker.net_connections()
        ]
        assert set(addresses) == {"127.0.0.1"}
        next(worker for worker in cell.children() if worker.name() == "camera").kill()
        wait_until(lambda: poll_status() == "0")
        wait_until(lambda: poll_status() == "1")
        cell.send_signal(signal.SIGINT)
        output, log = cell.communicate(timeout=60)
    finally:
        if cell.poll() is None:
            cell.kill()
    summary = json.loads(output)
    assert (cell.returncode, summary["restarts"], "Traceback" in log) == (0, 1, False)
    assert summary["parts"]["simulated robot"]["facts"]["replies"] > 100
    result = run_cli("replay", tmp_path / "recordings", "-o", tmp_path / "out", "--json")
    replayed = json.loads(result.stdout)
    assert replayed["same"] == replayed["frames"] == summary["parts"]["recorder"]["facts"]["frames"]
    assert replayed["frames"] > 0


def test_color_frame_directory_is_tracked_completely(tmp_path):
    RIG.save(tmp_path / "rig.json")
    for index in range(8):
        frame = render_joint(DEFAULT_JOINTS["butt"], index, shift_mm=(0.1 * index, 0)).frame
        frame[:, :560] = frame[:, 880:] = np.median(frame)  # a short stripe
        write_image(tmp_path / f"frames/{index}.png", np.dstack([frame] * 3))
    settings = "[camera]\nsource = 'video'\npath = 'frames'\n"
    (tmp_path / "cell.toml").write_text(settings + "[tracking]\nrig = 'rig.json'\njoint = 'butt'")
    cell = start_cell(tmp_path / "cell.toml", "--json")
    wait_for_log(cell, r"(has ended)")
    cell.send_signal(signal.SIGINT)
    summary = json.loads(cell.communicate(timeout=60)[0])
    assert (summary["statuses"]["tracking"], summary["dropped"]) == (8, 0)


def test_workers_exit_when_supervisor_is_killed():
    cell = start_cell("--simulate", "--modbus-port", 0, "--http-port", 0)
    wait_for_log(cell, r"modbus at port (\d+)")
    workers = cell.children()
    cell.kill()
    cell.communicate()
    assert len(workers) >= 8
    wait_until(lambda: not any(map(is_running, workers)))


def test_port_in_use_ends_run_with_error(tmp_path):
    RIG.save(tmp_path / "rig.json")
    absent_camera = (
        f"[camera]\nsource = 'usb'\ndevice = '{tmp_path / 'video0'}'\n"  # The cell waits for it.
    )
    (tmp_path / "cell.toml").write_text(
        absent_camera + "[tracking]\nrig = 'rig.json'\njoint = 'lap'"
    )
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = run_cli(
            "run", tmp_path / "cell.toml", "--modbus-port", occupied_socket.getsockname()[1]
        )
    assert result.returncode == 1
    assert "error: modbus: cannot listen on 127.0.0.1" in result.stderr


def test_memory_mb_above_physical_memory_is_rejected(tmp_path):
    (tmp_path / "cell.toml").write_text(CELL_TOML.replace("memory_mb = 200", "memory_mb = 1e9"))
    with pytest.raises(WeldsightError, match="memory_mb: this machine has only"):
        Supervisor(*load_cell_config(tmp_path / "cell.toml"))


@pytest.mark.parametrize("arguments", [(), ("cell.toml", "--simulate"), ("--example",)])
def test_run_requires_either_file_or_simulate(arguments):
    assert CliRunner().invoke(app, ["run", *arguments]).exit_code == 2
