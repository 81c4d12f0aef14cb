"""Time every command and public call: cold and warm, at two sizes, on one core and two. For Linux.

Inputs are simulated on the first run, and cached in runs/commands. Delete it to regenerate them.
The group train-defects runs only when it is named.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from queue import SimpleQueue

from timing.cases import CALL_SCRIPTS, COMMANDS, DEFAULT_GROUPS, CallScript, Command
from timing.processes import CORES, ProcessResult, get_input_directory, run_cold, run_warm

TARGET_RATIO = 0.8
HAS_BF16 = "bf16" in Path("/proc/cpuinfo").read_text()
Cores = tuple[int, ...]


@dataclass
class TimedCommand:
    """The measurements of one command, by size and core set."""

    command: Command
    sizes: list[int]  # The base size and ten times that, or only one.
    runs: dict[tuple[int, Cores], ProcessResult]
    cold: ProcessResult | None = None

    def build_job(self, size: int) -> dict:
        """Return the keyword arguments of `run_warm` for `size`."""
        kind, arguments = self.command.input_kind, self.command.line.format(size=size).split()
        input_directory = (
            get_input_directory(kind, self.command.input_size or size) if kind else None
        )
        return {"arguments": ["weldsight", *arguments], "input_directory": input_directory}

    def build_cold_job(self) -> dict | None:
        """Return the keyword arguments of `run_cold`, or None to skip the cold run."""
        uses_kernels = any(run.uses_kernels for run in self.runs.values())
        return (
            self.build_job(self.sizes[0]) if uses_kernels and self.command.is_timed_cold else None
        )

    def format_row(self, core_sets: list[Cores]) -> list[str]:
        """Return the cells of the command table."""
        warm = [
            " / ".join(f"{self.runs[size, cores].elapsed_s:.1f}" for cores in core_sets)
            for size in self.sizes
        ]
        peaks = (f"{self.runs[size, core_sets[-1]].peak_mb:.0f}" for size in self.sizes)
        return [
            self.command.title,
            ", ".join(map(str, self.sizes)) if self.command.base_size else "-",
            f"{self.cold.elapsed_s:.1f}" if self.cold else "-",
            *[*warm, "-"][:2],
            ", ".join(peaks),
        ]

    def format_efficiency_row(self, core_sets: list[Cores], repeats: int) -> list[str]:
        """Return the steady frame rate, the attainable rate and their ratio."""
        (small, large), kind = self.sizes, self.command.input_kind
        extra_s = [
            self.runs[large, cores].elapsed_s - self.runs[small, cores].elapsed_s
            for cores in core_sets
        ]
        directories = get_input_directory(kind, small), get_input_directory(kind, large)
        baseline_s = [
            time_baseline(self.command.baseline, *directories, cores, repeats)
            for cores in core_sets
        ]
        ratios = [baseline / actual for baseline, actual in zip(baseline_s, extra_s, strict=True)]
        return [
            self.command.title,
            *(
                " / ".join(f"{(large - small) / time_s:.1f}" for time_s in times_s)
                for times_s in (extra_s, baseline_s)
            ),
            " / ".join(
                f"{ratio:.0%}" if ratio >= TARGET_RATIO else f"**{ratio:.0%}**" for ratio in ratios
            ),
        ]


@dataclass
class TimedCalls:
    """The measurements of one call script, by core set."""

    script: str
    precision: str
    scale: float
    runs: dict[Cores, ProcessResult]
    cold: ProcessResult | None = None

    def build_job(self, *scales: float) -> dict:
        """Return the keyword arguments of `run_warm` for `scales`."""
        return {"arguments": ["timing.calls", self.script, self.precision, *scales]}

    def build_cold_job(self) -> dict | None:
        """Return the keyword arguments of `run_cold`, or None to skip the cold run."""
        uses_kernels = any(run.uses_kernels for run in self.runs.values())
        return self.build_job(self.scale) if uses_kernels and self.precision != "bf16" else None

    def format_rows(self) -> Iterable[list[str]]:
        """Yield the cells of the call table, one row for each call."""
        warm = [
            {(title, index): rest for title, index, *rest in run.rows} for run in self.runs.values()
        ]
        cold_s = {title: first_s for title, _, first_s, _ in self.cold.rows} if self.cold else {}
        for (title, index), (first_s, median_s) in warm[-1].items():
            if index == 0:
                yield [
                    f"{title}, bf16" if self.precision == "bf16" else title,
                    f"{cold_s[title]:.2f}" if cold_s else "-",
                    f"{first_s:.2f}",
                    *(
                        " / ".join(f"{1000 * times[title, size][1]:.1f}" for times in warm)
                        if median_s
                        else "-"
                        for size in (0, 1)
                    ),
                ]


@cache
def time_baseline(workload: str, small: Path, large: Path, cores: Cores, repeats: int) -> float:
    """Return the baseline's time for the large input's extra frames, split over `cores`."""
    runs = [
        run_warm(["timing.baseline", workload, small, large], cores).rows for _ in range(repeats)
    ]
    small_s, large_s = (
        min(statistics.mean(row[size] for row in rows) for rows in runs) for size in (0, 1)
    )
    return (large_s - small_s) / len(cores)


def time_command(
    command: Command, scale: float, core_sets: list[Cores], repeats: int
) -> TimedCommand:
    """Time `command` with a warm cache, keeping the fastest of `repeats` runs."""
    sizes = {
        max(command.min_size, round((command.base_size or 0) * scale * times)) for times in (1, 10)
    }
    timed = TimedCommand(command, sorted(sizes), {})
    for size in timed.sizes:
        for cores in core_sets:
            runs = [run_warm(cores=cores, **timed.build_job(size)) for _ in range(repeats)]
            timed.runs[size, cores] = min(runs, key=lambda run: run.elapsed_s)
    return timed


def time_calls(calls: CallScript, scale: float, core_sets: list[Cores]) -> Iterable[TimedCalls]:
    """Time a call script at each precision that it and the processor support."""
    precisions = ["f32", "bf16"] if HAS_BF16 else ["f32"]
    for precision in precisions if calls.has_precision else ["auto"]:
        timed = TimedCalls(calls.script, precision, scale, {})
        for cores in core_sets:
            timed.runs[cores] = run_warm(cores=cores, **timed.build_job(scale, 10 * scale))
        yield timed


def time_cold(cases: Sequence[TimedCommand | TimedCalls], cores: Sequence[int]) -> None:
    """Add a cold run to each case. Compilation uses one core, so each core takes one case."""
    idle_cores = SimpleQueue()
    for core in cores:
        idle_cores.put(core)

    def time_case(case: TimedCommand | TimedCalls) -> None:
        if job := case.build_cold_job():
            core = idle_cores.get()
            case.cold = run_cold(cores=[core], **job)
            idle_cores.put(core)

    with ThreadPoolExecutor(len(cores)) as pool:
        list(pool.map(time_case, reversed(cases)))  # The demo is slowest, so it starts first.


def print_table(caption: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a Markdown table under `caption`, unless it has no rows."""
    if rows:
        lines = (f"| {' | '.join(cells)} |" for cells in (headers, ["---"] * len(headers), *rows))
        print(caption, "", *lines, "", sep="\n", flush=True)


@contextmanager
def record_step(name: str, failed: list[str]) -> Iterator[None]:
    """Print the block's duration. A failed subprocess is recorded, and the run continues."""
    start_s = time.perf_counter()
    try:
        yield
    except ChildProcessError as error:
        failed.append(name)
        print(error, file=sys.stderr)
    print(f"{name}: {time.perf_counter() - start_s:.0f} s", file=sys.stderr)


def parse_options() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", choices=list(COMMANDS), default=DEFAULT_GROUPS)
    parser.add_argument("--only", choices=["commands", "calls"])
    parser.add_argument("--scale", type=float, default=1, help="size factor; 0 is the minimum")
    parser.add_argument("--repeats", type=int, default=1, help="runs; the fastest counts")
    counts = range(1, len(CORES) + 1)
    parser.add_argument("--cores", type=int, nargs="+", choices=counts, default=counts[:2])
    parser.add_argument(
        "--cold",
        type=int,
        choices=[0, *counts],
        default=counts[:2][-1],
        help="cold runs at a time; 0 skips them",
    )
    return parser.parse_args()


def main() -> None:
    """Run the selected groups, and print the three tables."""
    options = parse_options()
    core_sets = [tuple(CORES[:count]) for count in sorted(options.cores)]
    commands, calls, efficiency_rows, failed = [], [], [], []
    for group in options.groups:
        for command in COMMANDS[group] if options.only != "calls" else []:
            with record_step(command.title, failed):
                commands.append(
                    timed := time_command(command, options.scale, core_sets, options.repeats)
                )
                if command.baseline and len(timed.sizes) > 1:
                    efficiency_rows.append(timed.format_efficiency_row(core_sets, options.repeats))
        for script in CALL_SCRIPTS.get(group, []) if options.only != "commands" else []:
            with record_step(f"{script.script} in Python", failed):
                calls += time_calls(script, options.scale, core_sets)
    if options.cold:
        with record_step("cold runs", failed):
            time_cold([*calls, *commands], CORES[: options.cold])

    print(
        f"Cells with a slash are for {' / '.join(str(len(cores)) for cores in core_sets)} cores. "
        f"Cold is the first run after installing, on one core, {options.cold} at a time; a dash "
        "means that there is nothing to compile, or the same as in the row above. "
        + (
            "Commands run in bf16, and calls in float32 unless they say bf16 or cannot choose.\n"
            if HAS_BF16
            else "This processor has no bf16, so all is float32.\n"
        )
    )
    print_table(
        "Commands, from start to exit, with their defaults:",
        ["command", "sizes", "cold, s", "base size, s", "ten times, s", "peak memory, MB"],
        [timed.format_row(core_sets) for timed in commands],
    )
    print_table(
        "Frames per second without start-up. Attainable is one process per core that only decodes "
        f"and makes the Python call. Ratios under {TARGET_RATIO:.0%} are bold.",
        ["command", "steady", "attainable", "ratio"],
        efficiency_rows,
    )
    print_table(
        "Python calls. A first call includes its imports. Ten times is in pixels or in frames.",
        ["call", "first, cold, s", "first, warm, s", "base size, ms", "ten times, ms"],
        [row for timed in calls for row in timed.format_rows()],
    )
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
