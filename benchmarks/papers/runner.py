"""A resumable experiment runner, which caches the result of each row and prints Markdown tables."""

import argparse
import json
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from weldsight.io.atomic_write import write_atomically

DATA_ROOT = Path(__file__).parents[3] / "shared/data"

Metrics = dict[str, float | None]  # in percent, by column name


@dataclass(frozen=True)
class ExperimentConfig:
    """The command-line options that all rows of a table share."""

    sample_count: int
    side_px: int
    device: str
    pretrained: bool
    data_directory: Path
    output_directory: Path
    job_count: int


class Variant(Protocol):
    """The method or network in one row of a table."""

    is_trained: bool

    def compute_metrics(self, config: ExperimentConfig, seed: int) -> Metrics:
        """Train the variant if `is_trained`, and evaluate it."""
        ...


@dataclass(frozen=True)
class Study:
    """A set of tables whose rows share their training data and their test data."""

    tables: Mapping[str, Mapping[str, Variant]]  # Rows with the same name share their results.
    prepare_data: Callable[[ExperimentConfig], object]
    describe_training: Callable[[ExperimentConfig], str]  # also names the result directory
    test_data_description: str

    def run_table(
        self, table: str, config: ExperimentConfig, seed_count: int, row_pattern: str
    ) -> None:
        """Run the rows that match `row_pattern` and have no cached result, then print the table.

        The first row runs with `seed_count` seeds if it is trained. The others run with one.
        """
        variants = self.tables[table]
        get_path = partial(self._get_result_path, table, config)
        pending_trials = [
            (name, seed)
            for index, (name, variant) in enumerate(variants.items())
            for seed in range(seed_count if index == 0 and variant.is_trained else 1)
            if re.search(row_pattern, name) and not get_path(name, seed).exists()
        ]
        if any(variants[name].is_trained for name, _ in pending_trials):
            self.prepare_data(config)
        run_jobs(partial(self._run_trial, table, config), pending_trials, config.job_count)
        results = {
            name: [
                json.loads(path.read_text("utf-8"))
                for seed in range(seed_count)
                if (path := get_path(name, seed)).exists()
            ]
            for name in variants
        }
        print(format_table(table, results))
        print(f"\nIn percent, on {self.test_data_description}.")
        if any(variant.is_trained for variant in variants.values()):
            training = self.describe_training(config)
            print(f"Each trained row: {training}, on the device `{config.device}`.")

    def _run_trial(self, table: str, config: ExperimentConfig, trial: tuple[str, int]) -> None:
        name, seed = trial
        start_s = time.process_time()
        metrics = self.tables[table][name].compute_metrics(config, seed)
        result_path = self._get_result_path(table, config, name, seed)
        write_atomically(result_path, json.dumps(metrics).encode())
        print(f"{name}, seed {seed}: {time.process_time() - start_s:.0f} s of CPU", file=sys.stderr)

    def _get_result_path(self, table: str, config: ExperimentConfig, name: str, seed: int) -> Path:
        if self.tables[table][name].is_trained:
            subdirectory = _slugify_text(f"{self.describe_training(config)} {config.device}")
        else:
            subdirectory = "as-is"
        return config.output_directory / subdirectory / f"{_slugify_text(name)}.{seed}.json"


def run_jobs[Item](
    function: Callable[[Item], object], items: Iterable[Item], job_count: int
) -> None:
    """Call `function` on each item, in `job_count` worker processes if that is more than 1."""
    if job_count == 1:
        for item in items:
            function(item)
        return
    with ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn")) as pool:
        for future in [pool.submit(function, item) for item in items]:
            future.result()  # If this raises, the pool still completes the other jobs.


def format_table(title: str, results: Mapping[str, list[Metrics]]) -> str:
    """Return a Markdown table. A row with several seeds shows mean ± standard deviation."""
    columns = list(dict.fromkeys(key for runs in results.values() for run in runs for key in run))
    rows = [[title, *columns], ["---"] * (1 + len(columns))]
    for name, runs in results.items():
        suffix = {0: " (not run)", 1: ""}.get(len(runs), f" ({len(runs)} seeds)")
        cells = [_format_cell([run.get(column) for run in runs]) for column in columns]
        rows.append([name + suffix, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def parse_arguments(
    description: str, tables: Iterable[str], dataset_name: str, default_sample_count: int
) -> tuple[str, ExperimentConfig, int, str]:
    """Parse the command line into the arguments of `Study.run_table`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument(
        "--samples", type=int, default=default_sample_count, help="training samples per row"
    )
    parser.add_argument("--side-px", type=int, default=256, help="width of a training image")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--no-pretrained",
        dest="pretrained",
        action="store_false",
        help="train detectors without ImageNet weights",
    )
    parser.add_argument("--data", type=Path, default=DATA_ROOT / dataset_name)
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("runs/experiments", dataset_name),
        help="directory of the cached results",
    )
    parser.add_argument("--jobs", type=int, default=1, help="rows to run in parallel")
    parser.add_argument("--seeds", type=int, default=3, help="seeds of the first row, if trained")
    parser.add_argument("--rows", default="", help="regular expression for the row names to run")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data}: no such directory. Pass the real dataset with --data.")
    config = ExperimentConfig(
        sample_count=options.samples,
        side_px=options.side_px,
        device=options.device,
        pretrained=options.pretrained,
        data_directory=options.data,
        output_directory=options.output,
        job_count=options.jobs,
    )
    return options.table, config, options.seeds, options.rows


def _format_cell(values: list[float | None]) -> str:
    if not values or None in values:
        return "-"
    if len(values) == 1:
        return f"{values[0]:.1f}"
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"


def _slugify_text(text: str) -> str:
    return "-".join(re.findall(r"\w+", text.lower()))
