"""Error reporting for optional dependencies that are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from weldsight.errors import WeldsightError


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a ModuleNotFoundError in the block to a WeldsightError that names the pip `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise WeldsightError(
            f"this needs the `{extra}` extra, and {error.name} is not installed. "
            f'In the weldsight checkout, run: pip install ".[{extra}]"'
        ) from error
