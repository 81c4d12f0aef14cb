"""Tests of the command timing benchmark."""

import importlib
import inspect

import pytest
import typer
from support import ROOT

import weldsight
from weldsight.cli.main import app


@pytest.fixture
def import_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def test_every_command_has_valid_benchmark_case(import_benchmark):
    lines = [
        case.line for group in import_benchmark("timing.cases").COMMANDS.values() for case in group
    ]
    for name, group in typer.main.get_command(app).commands.items():
        for subcommand, command in getattr(group, "commands", {"": group}).items():
            prefix = [name, *subcommand.split()]
            matching_lines = [line.format(size=100).split() for line in lines]
            matching_lines = [
                arguments[len(prefix) :]
                for arguments in matching_lines
                if arguments[: len(prefix)] == prefix
            ]
            assert matching_lines or name == "bench", prefix  # `bench` runs for a fixed duration.
            assert all(command.make_context(name, arguments).params for arguments in matching_lines)


def test_every_public_call_is_timed(import_benchmark):
    source, results = (
        inspect.getsource(import_benchmark("timing.calls")),
        {"Defects", "Seam", "Stripe"},
    )
    assert {name for name in weldsight.__all__ if name not in source} <= {
        *results,
        "WeldsightError",
    }


def test_efficiency_ratio_excludes_startup(import_benchmark, monkeypatch):
    commands, make_result = (
        import_benchmark("commands"),
        import_benchmark("timing.processes").ProcessResult,
    )
    monkeypatch.setattr(commands, "get_input_directory", lambda kind, size: size)
    # Each of two baseline processes takes 3 s for the 90 extra frames: 60 per second in all.
    monkeypatch.setattr(
        commands, "run_warm", lambda *_: make_result(0, 0, "[cache] data\n[1, 4]\n[2, 5]")
    )
    runs = {(10, (0, 1)): make_result(5.0, 0, ""), (100, (0, 1)): make_result(7.0, 0, "")}
    timed = commands.TimedCommand(commands.Command("case", ""), [10, 100], runs)
    assert timed.format_efficiency_row([(0, 1)], repeats=2) == ["case", "45.0", "60.0", "**75%**"]
