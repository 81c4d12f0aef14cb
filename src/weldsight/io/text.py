"""Size-limited reading of binary and UTF-8 text files, and formatting of lists in messages."""

from collections.abc import Sequence
from pathlib import Path

from weldsight.errors import WeldsightError


def read_bytes(path: Path, max_size_mib: int) -> bytes:
    """Return the file's content. Raise WeldsightError if it is unreadable or too large."""
    max_size = max_size_mib << 20
    try:
        if (size := path.stat().st_size) <= max_size:
            with path.open("rb") as file:
                content = file.read(size or max_size + 1)  # A pipe reports a size of 0.
            if len(content) <= max_size:
                return content
    except OSError as error:
        raise WeldsightError(
            f"{path}: {error.strerror}. Check the path and its permissions."
        ) from error
    raise WeldsightError(
        f"{path}: over the limit of {max_size_mib:,} MiB. Check the path, or split the file."
    )


def read_text(path: Path, max_size_mib: int) -> str:
    """Return the file's UTF-8 text, without a byte-order mark and with LF line endings."""
    try:
        text = read_bytes(path, max_size_mib).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise WeldsightError(
            f"{path}: not UTF-8 text. Save it again as UTF-8, which a spreadsheet calls CSV UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def format_truncated_list(items: Sequence[object], max_count: int = 4) -> str:
    """Join the first `max_count` items with commas, and count the rest: `a, b and 3 more`."""
    text = ", ".join(map(str, items[:max_count]))
    omitted_count = len(items) - max_count
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
