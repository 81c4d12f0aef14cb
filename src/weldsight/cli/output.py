"""Terminal output of the commands: progress, errors, and the summary as text or JSON."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from weldsight.errors import WeldsightError

if TYPE_CHECKING:
    from weldsight.io.frames import Frame, SourceFile
    from weldsight.pipelines.runner import TwoPhaseStep

MAX_LISTED_COUNT = 5  # Items of one list in a text summary. The JSON summary has all of them.
_METRIC_LABELS = {"miou": "mIoU", "macc": "mAcc", "stripe_iou": "stripe IoU", "f1": "F1"}


@dataclass
class CommandResult:
    """What a command prints when it ends: `summary` as text, or `data` with `--json`."""

    summary: str = ""
    data: dict[str, object] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def add_error(self, error: object) -> None:
        """Print `error` now. The command continues, and exits with status 1."""
        self.errors.append(str(error))
        print_stderr(f"error: {error}")


@contextmanager
def report_result(as_json: bool) -> Iterator[CommandResult]:
    """Provide a result for the command to fill in, and print it when the block ends.

    A WeldsightError or OSError is printed without a traceback, and discards the summary.
    """
    result = CommandResult()
    try:
        with _forward_log(result):
            yield result
    except (WeldsightError, OSError) as error:
        result = CommandResult(errors=result.errors)
        result.add_error(_format_os_error(error) if isinstance(error, OSError) else error)
    if as_json and (result.summary or result.errors):
        fields = result.data | {"files": result.files, "errors": result.errors}
        print(json.dumps(fields, default=str))
    elif result.summary:
        file_line = f"\nWrote {', '.join(map(str, result.files))}" if result.files else ""
        print(_escape_control_characters(result.summary + file_line))
    if result.errors:
        raise typer.Exit(1)


def print_stderr(text: str) -> None:
    """Print `text` to standard error, with control characters escaped."""
    print(_escape_control_characters(text), file=sys.stderr)


def show_progress[Item](items: Iterable[Item], label: str, total: int | None) -> Iterable[Item]:
    """Pass `items` through, with a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)


def find_valid_sources(result: CommandResult, inputs: Sequence[Path]) -> list[SourceFile]:
    """Return the images and videos of `inputs`, and add an error for each invalid input."""
    from weldsight.io.frames import find_sources

    sources, errors = find_sources(inputs)
    for error in errors:
        result.add_error(error)
    return sources


def process_with_progress[Output](
    result: CommandResult, sources: Sequence[SourceFile], step: TwoPhaseStep[Output]
) -> Iterable[tuple[Frame, Output]]:
    """Run `step` on each frame of `sources`, and add an error for each file that fails."""
    from weldsight.pipelines.runner import get_frame_count, process_frames

    outputs = process_frames(step, sources, result.add_error)
    return show_progress(outputs, "Frames", get_frame_count(sources))


def format_count(count: int, noun: str) -> str:
    """Return "1 frame" or "2 frames"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_status_counts[Status: str](status_counts: Mapping[Status, int]) -> str:
    """Return a list such as "16 tracking, 4 coasting"."""
    return ", ".join(f"{count} {status}" for status, count in status_counts.items())


def format_percentages(scores: Mapping[str, float | None]) -> str:
    """Return a list such as "mIoU 73.0%, F1 -" from fractions by name. None becomes a dash."""
    return ", ".join(
        f"{_METRIC_LABELS.get(name, name)} {'-' if value is None else f'{value:.1%}'}"
        for name, value in scores.items()
    )


class _ResultLogHandler(logging.Handler):
    """Prints each distinct log message once. An error record also fails the command."""

    def __init__(self, result: CommandResult) -> None:
        super().__init__()
        self._result = result
        self._seen_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message in self._seen_messages:
            return
        self._seen_messages.add(message)
        if record.levelno >= logging.ERROR:
            self._result.add_error(message)
        else:
            print_stderr(f"warning: {message}" if record.levelno == logging.WARNING else message)


@contextmanager
def _forward_log(result: CommandResult) -> Iterator[None]:
    logger = logging.getLogger("weldsight")
    handler = _ResultLogHandler(result)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Training libraries add handlers to the root logger.
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def _format_os_error(error: OSError) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    return f"{cause}. Check the path, its permissions and the free space."


def _escape_control_characters(text: str) -> str:
    """Escape unprintable characters, so that a file name cannot inject terminal commands."""
    return "".join(
        char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text
    )
