"""Run and measure subprocesses on chosen cores.

This module imports no large library, since a child inherits its parent's peak memory.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

BENCHMARK_DIRECTORY = Path(__file__).resolve().parents[1]
INPUT_CACHE_DIRECTORY = BENCHMARK_DIRECTORY.parent / "runs/commands"
CORES = sorted(os.sched_getaffinity(0))


class ProcessResult(NamedTuple):
    """The duration, peak memory and output of one process."""

    elapsed_s: float
    peak_mb: float
    output: str  # Includes Numba's cache log.

    @property
    def rows(self) -> list[list]:
        """The lines that are JSON arrays."""
        lines = self.output.splitlines()
        return [json.loads(line) for line in lines if line[:1] == "[" and line[:7] != "[cache]"]

    @property
    def uses_kernels(self) -> bool:
        """Whether the process loaded compiled kernels from the cache."""
        return "[cache] data loaded" in self.output

    @property
    def has_compiled(self) -> bool:
        """Whether the process compiled a kernel."""
        return "[cache] data saved" in self.output


def get_input_directory(kind: str, size: int) -> Path:
    """Return the directory that `write_<kind>` in `inputs.py` fills, creating it on first use."""
    if not (directory := INPUT_CACHE_DIRECTORY / f"{kind}-{size}").exists():
        with _create_work_directory() as work_directory:
            (work_directory / "inputs").mkdir()
            _run_process(["timing.inputs", kind, size], CORES, work_directory / "inputs")
            (work_directory / "inputs").rename(directory)
    return directory


def run_warm(
    arguments: Sequence[object], cores: Sequence[int], input_directory: Path | None = None
) -> ProcessResult:
    """Run `python -m ARGUMENTS` in a copy of `input_directory`; repeat if it had to compile."""
    for _ in range(3):
        with _create_work_directory(input_directory) as directory:
            if not (result := _run_process(arguments, cores, directory)).has_compiled:
                return result
    raise ChildProcessError(f"{arguments} compiles in every run. Is the source being edited?")


def run_cold(
    arguments: Sequence[object], cores: Sequence[int], input_directory: Path | None = None
) -> ProcessResult:
    """Run `python -m ARGUMENTS` in a copy of `input_directory`, with an empty Numba cache."""
    with (
        _create_work_directory(input_directory) as directory,
        _create_work_directory() as cache_directory,
    ):
        return _run_process(arguments, cores, directory, NUMBA_CACHE_DIR=str(cache_directory))


def _run_process(
    arguments: Sequence[object], cores: Sequence[int], directory: Path, **variables: str
) -> ProcessResult:
    taskset = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    search_path = os.pathsep.join([str(BENCHMARK_DIRECTORY), *sys.path])
    start_s = time.perf_counter()
    with subprocess.Popen(
        [*taskset, sys.executable, "-m", *map(str, arguments)],
        cwd=directory,
        env=os.environ | variables | {"NUMBA_DEBUG_CACHE": "1", "PYTHONPATH": search_path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        lines = [line for line in output.splitlines() if not line.startswith("[cache]")]
        raise ChildProcessError("\n".join([f"{arguments} failed:", *lines]))
    return ProcessResult(time.perf_counter() - start_s, usage.ru_maxrss / 1024, output)


@contextmanager
def _create_work_directory(input_directory: Path | None = None) -> Iterator[Path]:
    """Provide a temporary directory with hard links to the files of `input_directory`.

    Links are safe, since weldsight replaces files and never writes into one.
    """
    INPUT_CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="scratch-", dir=INPUT_CACHE_DIRECTORY) as directory:
        if input_directory:
            shutil.copytree(input_directory, directory, copy_function=os.link, dirs_exist_ok=True)
        yield Path(directory)
