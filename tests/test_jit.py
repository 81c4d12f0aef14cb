"""Tests of the kernel cache, in a copy of the package that each test may edit."""

import ast
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

PACKAGE = ROOT / "src/weldsight"
SOURCES = {
    "constants.py": "FACTOR = 2\n",
    "unrelated.py": "FACTOR = 2\n",
    "callee.py": """
from weldsight import (
    constants,
)
from weldsight.jit import jit_compile

@jit_compile
def scale(value):
    return constants.FACTOR * value
""",
    "caller.py": """
from weldsight.callee import scale
from weldsight.jit import jit_compile

@jit_compile
def compute(value):
    return scale(value) + 1
""",
}
SCRIPT = "from weldsight.caller import compute; print(compute(10), len(compute.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "weldsight"
    directory.mkdir()
    shutil.copy(PACKAGE / "jit.py", directory)
    for name, source in {"__init__.py": "", **SOURCES}.items():
        (directory / name).write_text(source)
    return directory


def run_kernel(package):
    """Return the kernel's result in a new process, and whether it came from the cache."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", SCRIPT]
    output = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    result, hit_count = map(int, output.split())
    return result, bool(hit_count)


def test_kernel_is_recompiled_only_when_an_imported_module_changes(package):
    assert run_kernel(package) == (21, False)
    cache_file_count = len(list(package.rglob("*.nb[ic]")))
    (package / "unrelated.py").write_text("FACTOR = 3\n")
    assert run_kernel(package) == (21, True)
    (package / "constants.py").write_text("FACTOR = 3\n")
    assert run_kernel(package) == (31, False)
    assert len(list(package.rglob("*.nb[ic]"))) == cache_file_count


def test_package_uses_only_imports_that_the_cache_digest_follows():
    """The digest follows `from weldsight... import`, not relative or plain imports."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("weldsight") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
