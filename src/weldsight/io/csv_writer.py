"""Streaming writer for CSV tables whose first column is `frame`."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from weldsight.array_types import Floats
from weldsight.io.atomic_write import replace_atomically

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", " ")


class FrameCsvWriter:
    """Writes the header `frame, *columns` to `file`, then rows keyed by frame name."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._file = file
        file.write(_format_row(["frame", *columns]))

    def write_row(self, frame: str, *cells: object) -> None:
        """Write one row for the frame named `frame`. None becomes an empty cell."""
        self._file.write(_format_row([escape_formula(frame), *cells]))

    def write_numeric_rows(self, frame: str, values: Floats) -> None:
        """Write each row of the (N, C) array `values`, with three decimals.

        This is several times faster than N calls of `write_row`.
        """
        frame_cell = _format_row([escape_formula(frame)]).removesuffix("\r\n").replace("%", "%%")
        row_format = frame_cell + ",%.3f" * values.shape[1] + "\r\n"
        self._file.write(row_format * len(values) % tuple(values.ravel().tolist()))


@contextmanager
def open_frame_csv(path: Path, columns: Sequence[str]) -> Iterator[FrameCsvWriter]:
    """Yield a writer for a UTF-8 table, which replaces `path` if the block succeeds."""
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield FrameCsvWriter(file, columns)


def escape_formula(text: str) -> str:
    """Prefix `text` with `./` if a spreadsheet would evaluate it as a formula.

    An escaped file name still refers to the same file.
    """
    return f"./{text}" if text.startswith(_FORMULA_PREFIXES) else text


def _format_row(cells: Sequence[object]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow(cells)
    return buffer.getvalue()
