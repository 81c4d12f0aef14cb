"""Tests of the built wheel, with no torch, no network and an empty home directory."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from manual import parse_command_lines
from support import ROOT, evaluate_in_browser, read_csv_rows, requires_chromium, run_cli

SITE_CUSTOMIZE = """
import sys

class ExtraBlocker:
    def find_spec(name, *_):
        if name in ("torch", "lightning", "onnx", "safetensors"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, ExtraBlocker)

def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        open("network-was-used", "w").close()
        raise OSError("no network")

sys.addaudithook(block_network)
"""


@pytest.fixture(scope="module")
def wheel_environment(tmp_path_factory):
    site, home = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("home")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", site],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(site.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    # Compiling again takes a minute. Numba ignores what does not match the wheel's source.
    for cache_path in (ROOT / "src").rglob("*.nb[ic]"):
        copy = site / cache_path.relative_to(ROOT / "src")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(cache_path, copy)
    (site / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    # A fresh environment: `CI`, or an inherited opt-out, would silence telemetry for us.
    options = {"cwd": home, "env": {"HOME": str(home), "PYTHONPATH": str(site)}}
    print_location = [sys.executable, "-c", "import weldsight; print(weldsight.__file__)"]
    assert subprocess.check_output(print_location, text=True, **options).startswith(str(site))
    result = run_cli("demo", "-o", "demo", **options)
    assert result.returncode == 0, result.stderr
    return options


def test_demo_writes_only_its_page(wheel_environment):
    home = wheel_environment["cwd"]
    assert [path.relative_to(home).as_posix() for path in sorted(home.rglob("*"))] == [
        "demo",
        "demo/weldsight-demo.html",
    ]


@requires_chromium
def test_browser_loads_every_demo_image(wheel_environment, tmp_path):
    widths = "[...document.images].map(image => image.naturalWidth)"
    widths_px, dom = evaluate_in_browser(
        wheel_environment["cwd"] / "demo/weldsight-demo.html", widths, tmp_path
    )
    assert len(widths_px) == 29
    assert min(widths_px) >= 640
    assert (dom.count("defects found"), dom.count("Verdict: ")) == (6, 4)
    assert (dom.count("mm from the true point"), dom.count("the torch stayed within")) == (5, 1)
    assert (dom.count("px RMS"), dom.count("Lost")) == (5, 1)


def test_readme_first_steps_run_without_input_files(wheel_environment, tmp_path):
    steps = (ROOT / "README.md").read_text("utf-8").split("These need no files of yours")[1]
    for arguments in parse_command_lines(steps):
        result = run_cli(*arguments, **wheel_environment | {"cwd": tmp_path})
        assert result.returncode == 0, result.stderr
    assert {row["status"] for row in read_csv_rows(tmp_path / "out/seam/seam.csv")} == {"tracking"}
    assert read_csv_rows(tmp_path / "out/defects/detections.csv")
    assert read_csv_rows(tmp_path / "out/report/findings.csv")
    assert not (tmp_path / "network-was-used").exists()


def test_version_option_prints_package_version(wheel_environment):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert run_cli("--version", **wheel_environment).stdout == f"weldsight {version}\n"


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["train", "stripe", "simulated", "-o", "model"], "train"),
        (["export", "-o", "model.onnx"], "train"),
        (["demo", "--device", "cuda"], "cuda"),
    ],
)
def test_missing_extra_error_gives_install_command(wheel_environment, arguments, extra):
    result = run_cli(*arguments, **wheel_environment)
    assert result.returncode == 1
    assert f'pip install ".[{extra}]"' in result.stderr


def test_evaluate_requires_no_extra(wheel_environment):
    result = run_cli("evaluate", "simulated", "--count", 2, **wheel_environment)
    assert (result.returncode, result.stdout.split(":")[0]) == (0, "2 frames")
